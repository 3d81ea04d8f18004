#include "pto_orchestration_api.h"

extern "C" void swap_rows(const ChipTaskArgs &args) {
    CoreTaskArgs task;
    task.add_input(args.tensor(0).ref());
    task.add_inout(args.tensor(1).ref());
    task.add_scalar(args.scalar(0));
    task.add_scalar(args.scalar(1));
    rt_submit_aiv_task(0, task);
}
