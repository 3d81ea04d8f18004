/* Each entry gets one tensor of 16 zeros, and one scalar. test_orchestration.c has the results. */
#include "ids.h"
#include "pto_orchestration_api.h"

#include <stdexcept>

namespace {

ChipTensor part(const ChipTaskArgs &given, uint32_t first, uint32_t count = 1) {
    return given.tensor(0).ref().slice(0, first, first + count);
}

TensorCreateInfo ints(uint32_t count, bool manual_dep = false) {
    return {&count, 1, DataType::INT32, manual_dep};
}

const ChipTensor &counting(const TensorCreateInfo &info, int first) {
    CoreTaskArgs args;
    args.add_output(info);
    args.add_scalar(first);
    return rt_submit_aiv_task(FILL, args).get_ref(0);
}

PTO2TaskId append(const ChipTensor &t, int digit, PTO2TaskId after = PTO2TaskId::invalid(),
                  const CoreTaskPredicate &when = {}) {
    CoreTaskArgsWithDeps<1> args;
    args.add_inout(t);
    args.add_scalar(digit);
    args.set_predicate(when);
    if (after.is_valid())
        args.add_dep(after);
    return rt_submit_aiv_task(APPEND, args).task_id();
}

void copy(const ChipTensor &from, const ChipTensor &to) {
    CoreTaskArgs args;
    args.add_input(from);
    args.add_output(to);
    rt_submit_aiv_task(COPY, args);
}

void put(const ChipTensor &t, uint32_t index, int32_t value) {
    set_tensor_data(t, 1, &index, value);
}

/* Its tasks infer no edges, so only the graph's boundary orders them. */
void two_digits(const GraphTaskArgs &args, int second) {
    const ChipTensor t = args.tensor(args.tensor_count() - 1).ref().slice(0, 0, 1, 1, true);
    append(t, second, append(t, int(args.scalar(0))));
}

} // namespace

extern "C" {

PTO2OrchestrationConfig aicpu_orchestration_config(const ChipTaskArgs &) { return {2}; }

void outputs(const ChipTaskArgs &given) {
    copy(counting(ints(3), 5), part(given, 0, 3));
    TensorCreateInfo sevens = ints(3), zeros = ints(1);
    sevens.set_initial_value(7);
    zeros.set_initial_value(0);
    const ChipTensor &prefilled = [&]() -> const ChipTensor & {
        CoreTaskArgs args;
        args.add_output(sevens);
        args.add_scalar(1);
        return rt_submit_aiv_task(APPEND, args).get_ref(0);
    }();
    copy(prefilled, part(given, 3, 3));
    const TaskOutputTensors allocated = alloc_tensors(zeros, sevens);
    append(allocated.get_ref(0), 4, allocated.task_id());
    copy(allocated.get_ref(0), part(given, 6));
    copy(allocated.get_ref(1), part(given, 7, 3));
    copy(counting(ints(2, true), 40), part(given, 10, 2));
}

void views(const ChipTaskArgs &given) {
    const uint32_t shape[] = {3, 4}, box[] = {2, 2}, at[] = {1, 2}, order[] = {1, 0};
    const uint32_t none[] = {0, 4}, far[] = {99, 0};
    const ChipTensor grid = counting(ints(12), 0).reshape(shape, 2);
    copy(grid.view(box, at), part(given, 0, 4));
    copy(grid.view(box, at).transpose(0, 1), part(given, 4, 4));
    copy(grid.permute(order).slice(0, 1, 4, 2), part(given, 8, 6));
    copy(grid.view(none, far), part(given, 14));
    /* The same bytes under another base address. */
    const uint32_t one = 1;
    append(make_tensor_external(given.tensor(0).ref().data_as<int32_t>() + 13, &one, 1,
                                DataType::INT32),
           9);
}

void descriptors(const ChipTaskArgs &given) {
    const uint32_t count = 40;
    const TensorCreateInfo info(&count, 1, DataType::FP8E8M0);
    const ChipTensor every_third = alloc_tensors(info).get_ref(0).slice(0, 4, 19, 3);
    const ChipTensor out = part(given, 0, 8);
    CoreTaskArgs args;
    args.add_no_dep(every_third);
    args.add_output(out);
    args.add_scalar(1.5F, int32_t{-1});
    rt_submit_aiv_task(DESCRIBE, args);
}

void edges(const ChipTaskArgs &given) {
    const ChipTensor t = part(given, 0);
    append(t, 1);
    PTO2_SCOPE(PTO2ScopeMode::MANUAL) {
        const PTO2TaskId both[] = {append(t, 3, append(t, 2)), append(part(given, 1), 8)};
        CoreTaskArgs join;
        join.set_dependencies(both, 2);
        append(t, 4, rt_submit_dummy_task(join).task_id());
    }
    copy(t, part(given, 2));
    append(t, 5);
}

void predicates(const ChipTaskArgs &given) {
    const ChipTensor &gate = counting(ints(4), 1);
    uint32_t out = 0;
    for (int64_t target : {2, 3})
        for (int op = int(PredicateOp::EQ); op <= int(PredicateOp::LE); op++)
            append(part(given, out++), 1, PTO2TaskId::invalid(),
                   {{&gate, 1, {2}}, PredicateOp(op), target});
}

void elements(const ChipTaskArgs &given) {
    const ChipTensor &t = counting(ints(4), 20);
    const uint32_t index = 2;
    put(given.tensor(0).ref(), 0, get_tensor_data<int32_t>(t, 1, &index));
    copy(t, part(given, 1, 4));
    put(t, 1, -1);
    copy(t, part(given, 5, 4));
}

void blocks(const ChipTaskArgs &given) {
    const ChipTensor all = part(given, 0, 9), second_lane = part(given, 9, 3);
    CoreTaskArgs args;
    args.add_inout(all);
    args.launch_spec.set_block_num(3);
    args.launch_spec.set_require_sync_start(true);
    args.set_allow_early_resolve();
    rt_submit_task({PLACE_CUBE, PLACE_VECTOR, PLACE_VECTOR}, args);
    args.reset();
    args.add_inout(second_lane);
    args.launch_spec.set_core_num(1);
    rt_submit_task({PLACE_CUBE, INVALID_KERNEL_ID, PLACE_VECTOR}, args);
}

void core_counts(const ChipTaskArgs &given) {
    put(given.tensor(0).ref(), 0, rt_available_cluster_count());
    put(given.tensor(0).ref(), 1, rt_available_aiv_count());
}

void blocking(const ChipTaskArgs &given) {
    CoreTaskArgs args;
    args.add_output(given.tensor(0).ref());
    args.launch_spec.set_block_num(16);
    args.launch_spec.set_require_sync_start(true);
    rt_submit_aiv_task(MEET, args);
}

void graphs(const ChipTaskArgs &given) {
    const ChipTensor t = part(given, 0), unused = part(given, 15);
    append(t, 1);
    for (int first : {2, 4, 6}) {
        GraphTaskArgs args;
        for (int i = 0; i < 100; i++)
            args.add_input(unused);
        args.add_inout(t);
        args.add_scalar(first);
        const GraphSubmitResult result = rt_submit_graph(two_digits, args, first + 1);
        always_assert(result.task_id.is_valid());
    }
    copy(t, part(given, 1));
}

/* More scopes than the descriptors that are kept of ended ones. */
void many_scopes(const ChipTaskArgs &given) {
    const ChipTensor &outer = counting(ints(1), 3);
    for (int i = 0; i < 5000; i++) {
        PTO2_SCOPE_GUARD();
        copy(counting(ints(1), i), part(given, 0));
    }
    copy(outer, part(given, 1));
}

void logging(const ChipTaskArgs &) {
    LOG_DEBUG("debug");
    LOG_INFO("info %d", 1);
    LOG_WARN("warn %s", "100%");
    LOG_ERROR("error");
}

/* The scalar picks the mistake. */
void misuse(const ChipTaskArgs &given) {
    const ChipTensor &all = given.tensor(0).ref();
    const uint32_t big[] = {17, 1, 1, 1, 1, 1};
    const PTO2TaskId invalid = PTO2TaskId::invalid();
    ChipTensor t = all;
    CoreTaskArgs args;
    PTO2_SCOPE_GUARD();
    switch (given.scalar(0)) {
    case 0:
        return (void)given.tensor(1);
    case 1:
        return (void)rt_submit_aiv_task(99, args);
    case 2:
        return (void)rt_submit_aic_task(FILL, args);
    case 3:
        return (void)rt_submit_task({}, args);
    case 4:
        return (void)rt_submit_dummy_task(args).get_ref(0);
    case 5:
        return (void)all.view(big, big + 1);
    case 6:
        return (void)all.reshape(big, 6);
    case 7:
        return put(all, 16, 0);
    case 8:
        return (void)alloc_tensors(TensorCreateInfo(big, 1, DataType(77)));
    case 9:
        return always_assert(all.ndims == 2);
    case 10:
        throw std::runtime_error("no luck");
    case 11:
        rt_report_fatal(PTO2_ERROR_EXPLICIT_ORCH_FATAL, "gave up at %d", 3);
        return put(all, 0, rt_is_fatal());
    case 12:
        return rt_scope_end();
    case 13:
        args.add_scalar(1);
        args.add_input(all);
        break;
    case 14:
        for (int i = 0; i <= MAX_TENSOR_ARGS; i++)
            args.add_input(all);
        break;
    case 15:
        args.launch_spec.set_block_num(0);
        break;
    case 16:
        args.set_dependencies(&invalid, 1);
        break;
    case 17:
        t.start_offset = 1;
        args.add_input(t);
        break;
    case 18:
        PTO2_SCOPE() { args.add_input(counting(ints(1), 0)); }
        counting(ints(1), 0);
        break;
    case 19:
        args.set_predicate({{}, PredicateOp::EQ, 0});
        break;
    default:
        args.add_input(all);
    }
    rt_submit_aiv_task(BAD_VIEW, args);
}
}
