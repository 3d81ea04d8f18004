// An orchestration in simpler's style: each tile goes through scale.cpp twice.
#include "pto_orchestration_api.h"

extern "C" void scale_twice(const ChipTaskArgs &args) {
    const ChipTensor &x = args.tensor(0).ref(), &y = args.tensor(1).ref();
    const uint32_t shape[] = {16, 64};
    const TensorCreateInfo between(shape, 2, DataType::FLOAT32);
    LOG_INFO("scaling %u rows", x.shapes[0]);

    for (uint32_t row = 0; row < x.shapes[0]; row += shape[0]) {
        PTO2_SCOPE() {
            const uint32_t offsets[] = {row, 0};
            const ChipTensor from = x.view(shape, offsets), to = y.view(shape, offsets);

            CoreTaskArgs first;
            first.add_input(from);
            first.add_output(between);
            first.add_scalar(args.scalar(0));
            const TaskOutputTensors made = rt_submit_aiv_task(0, first);

            CoreTaskArgs second;
            second.add_input(made.get_ref(0));
            second.add_output(to);
            second.add_scalar(args.scalar(0));
            rt_submit_aiv_task(0, second);
        }
    }
}
