/* One task on x and out. The scalar says whether it is a vector, a cube or a MIX task. */
#include "pto_orchestration_api.h"

extern "C" void submit(const ChipTaskArgs &given) {
    CoreTaskArgs args;
    args.add_input(given.tensor(0).ref());
    args.add_inout(given.tensor(1).ref());
    if (given.scalar(0) == 0)
        rt_submit_aiv_task(0, args);
    else if (given.scalar(0) == 1)
        rt_submit_aic_task(0, args);
    else
        rt_submit_task(MixedKernels{0, 1, 1}, args);
}
