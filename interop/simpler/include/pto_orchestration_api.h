/* What a simpler orchestration calls, for both of its runtimes and both chips. */
#pragma once

#include "pto_runtime_status.h"
#include "pto_types.h"

#include <algorithm> /* generated orchestrations count on std::min coming with this header */
#include <exception>

/* ---- Tasks ---- */

namespace tr_simpler {
__attribute__((noinline)) inline TaskOutputTensors
submit(const int32_t *func_ids, const CoreTaskArgs &args, const char *site) {
    const tr_scene_task task = args.task();
    return TaskOutputTensors(tr_scene_submit_task(func_ids, &task, site));
}
} // namespace tr_simpler

inline TaskOutputTensors rt_submit_task(const MixedKernels &kernels, const CoreTaskArgs &args,
                                        const char *site = TR_SCENE_CALLER) {
    const int32_t ids[] = {kernels.aic_kernel_id, kernels.aiv0_kernel_id, kernels.aiv1_kernel_id};
    return tr_simpler::submit(ids, args, site);
}
inline TaskOutputTensors rt_submit_aic_task(int32_t func_id, const CoreTaskArgs &args,
                                            const char *site = TR_SCENE_CALLER) {
    return rt_submit_task({func_id}, args, site);
}
inline TaskOutputTensors rt_submit_aiv_task(int32_t func_id, const CoreTaskArgs &args,
                                            const char *site = TR_SCENE_CALLER) {
    return rt_submit_task({INVALID_KERNEL_ID, func_id}, args, site);
}
inline TaskOutputTensors rt_submit_dummy_task(const CoreTaskArgs &args,
                                              const char *site = TR_SCENE_CALLER) {
    return tr_simpler::submit(nullptr, args, site);
}

inline int32_t rt_available_cluster_count() { return tr_scene_clusters(); }
inline int32_t rt_available_aiv_count() { return 2 * tr_scene_clusters(); }

/* Tasks start as they are submitted, so there is nothing to hand over. */
inline void rt_orchestration_done() {}
inline void rt_graph_commit() {}

/* ---- Tensors ---- */

namespace tr_simpler {
/* A first argument that notes the caller's site, where a parameter pack must come last. */
template <class T> struct Located {
    Located(const T &given, const char *where = TR_SCENE_CALLER) : value(given), site(where) {}
    const T &value;
    const char *site;
};
} // namespace tr_simpler

inline TaskOutputTensors alloc_tensors(const CoreTaskArgs &args,
                                       const char *site = TR_SCENE_CALLER) {
    const tr_scene_task task = args.task();
    return TaskOutputTensors(tr_scene_allocate(&task, site));
}
inline TaskOutputTensors alloc_tensors(const TensorCreateInfo infos[], uint32_t count,
                                       const char *site = TR_SCENE_CALLER) {
    CoreTaskArgs args;
    for (uint32_t i = 0; i < count; i++)
        args.add_output(infos[i]);
    return alloc_tensors(args, site);
}
template <class... Info>
inline TaskOutputTensors alloc_tensors(tr_simpler::Located<TensorCreateInfo> first,
                                       const Info &...rest) {
    CoreTaskArgs args;
    args.add_output(first.value, rest...);
    return alloc_tensors(args, first.site);
}

template <class T = uint64_t>
inline T get_tensor_data(const ChipTensor &t, uint32_t ndims, const uint32_t indices[],
                         const char *site = TR_SCENE_CALLER) {
    return from_u64<T>(tr_scene_get(&t, ndims, indices, site));
}
template <class T = uint64_t>
inline void set_tensor_data(const ChipTensor &t, uint32_t ndims, const uint32_t indices[], T value,
                            const char *site = TR_SCENE_CALLER) {
    tr_scene_set(&t, ndims, indices, to_u64(value), site);
}

/* ---- Scopes ---- */

inline void rt_scope_begin(PTO2ScopeMode mode = PTO2ScopeMode::AUTO,
                           const char *site = TR_SCENE_CALLER) {
    tr_scene_begin_scope(mode == PTO2ScopeMode::MANUAL, site);
}
inline void rt_scope_end(const char *site = TR_SCENE_CALLER) { tr_scene_end_scope(site); }

class PTO2ScopeGuard {
  public:
    explicit PTO2ScopeGuard(PTO2ScopeMode mode = PTO2ScopeMode::AUTO,
                            const char *site = TR_SCENE_CALLER)
        : site_(site) {
        rt_scope_begin(mode, site);
    }
    PTO2ScopeGuard(const PTO2ScopeGuard &) = delete;
    ~PTO2ScopeGuard() { rt_scope_end(site_); }

  private:
    const char *site_;
};

#define TR_SCENE_PASTE(a, b) a##b
#define TR_SCENE_NUMBERED(name, number) TR_SCENE_PASTE(name, number)
#define PTO2_SCOPE_GUARD(...)                                                                      \
    PTO2ScopeGuard TR_SCENE_NUMBERED(tr_scene_scope_, __COUNTER__) { __VA_ARGS__ }
#define PTO2_SCOPE(...) if (PTO2_SCOPE_GUARD(__VA_ARGS__); true)

/* ---- Graphs ----
 * The function is called for every submission, so its key is not needed. */

struct GraphSubmitResult {
    bool execute_block = false, recording = false;
    PTO2TaskId task_id = PTO2TaskId::invalid();
};

template <class... Config>
using GraphFunctionWithConfig = void (*)(const GraphTaskArgs &, Config...);
using GraphFunction = GraphFunctionWithConfig<>;

constexpr uint64_t GRAPH_KEY(const char *name) {
    return *name ? 131 * GRAPH_KEY(name + 1) + uint8_t(*name) : 0;
}

template <class... Config>
inline GraphSubmitResult rt_submit_graph(GraphFunctionWithConfig<Config...> function,
                                         tr_simpler::Located<GraphTaskArgs> args,
                                         Config... config) {
    if (!function)
        tr_scene_fail(args.site, "the graph's function is null");
    auto body = [&] { function(args.value, config...); };
    auto call = [](void *closure) { (*static_cast<decltype(body) *>(closure))(); };
    const tr_scene_task boundary = args.value.task();
    return {false, false, tr_scene_submit_graph(&boundary, call, &body, args.site)};
}
template <class... Config>
inline GraphSubmitResult rt_submit_graph(uint64_t, GraphFunctionWithConfig<Config...> function,
                                         tr_simpler::Located<GraphTaskArgs> args,
                                         Config... config) {
    return rt_submit_graph(function, args, config...);
}

/* ---- Reports ---- */

#define rt_report_fatal(code, ...) tr_scene_fatal(code, TR_HERE, __VA_ARGS__)
inline bool rt_is_fatal() { return tr_scene_is_fatal(); }

#define LOG_ERROR(...) tr_scene_log(TR_SCENE_ERROR, TR_HERE, __VA_ARGS__)
#define LOG_WARN(...) tr_scene_log(TR_SCENE_WARN, TR_HERE, __VA_ARGS__)
#define LOG_TIMING(...) tr_scene_log(TR_SCENE_TIMING, TR_HERE, __VA_ARGS__)
#define LOG_INFO(...) tr_scene_log(TR_SCENE_INFO, TR_HERE, __VA_ARGS__)
#define LOG_DEBUG(...) tr_scene_log(TR_SCENE_DEBUG, TR_HERE, __VA_ARGS__)

/* ---- The way in ---- */

struct PTO2OrchestrationConfig {
    int expected_arg_count;
};

/* A tr_scene_enter_function. */
extern "C" __attribute__((used, visibility("default"))) inline void
tr_scene_enter(tr_scene_function *entry, tr_scene_function *config,
               const tr_scene_descriptor *tensors, const tr_scene_args *given, const char *site) {
    ChipTaskArgs args;
    for (int i = 0; i < given->tensor_count; i++)
        args.add_input(static_cast<const ChipTensor &>(tensors[i]));
    args.add_scalars(given->scalars, given->scalar_count);
    const int count = given->tensor_count + given->scalar_count;
    auto configure = reinterpret_cast<PTO2OrchestrationConfig (*)(const ChipTaskArgs &)>(config);
    try {
        const int expected = configure ? configure(args).expected_arg_count : 0;
        if (count < expected)
            tr_scene_fail(site, "it expects %d arguments, but the scene gave %d", expected, count);
        reinterpret_cast<void (*)(const ChipTaskArgs &)>(entry)(args);
    } catch (const std::exception &thrown) {
        tr_scene_fatal(PTO2_ERROR_EXPLICIT_ORCH_FATAL, site, "it threw: %s", thrown.what());
    } catch (...) {
        tr_scene_fatal(PTO2_ERROR_EXPLICIT_ORCH_FATAL, site, "it threw an exception");
    }
}
