#include "pto_orchestration_api.h"

extern "C" void meet(const ChipTaskArgs &args) {
    CoreTaskArgs task;
    for (int i = 0; i < 3; i++)
        task.add_inout(args.tensor(i).ref());
    task.add_scalar(args.scalar(0));
    task.launch_spec.set_block_num(int16_t(args.tensor(0).ref().shapes[0]));
    rt_submit_aiv_task(0, task);
}
