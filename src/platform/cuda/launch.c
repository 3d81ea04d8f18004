#include "platform/cuda/launch.h"

#include "platform/cuda/tuning.h"

#include <inttypes.h>

/* Offsets in a program's state. Every launch zeroes what lies before `report`, and a first one the
 * rest. The host reads back from `counters` to `outcomes`, and further if need be. */
typedef struct state_map {
    size_t counters, workers, report, outcomes, conditions, states, junk, end;
    uint32_t condition_room;
} state_map;

static size_t after(size_t offset, size_t count, size_t size) {
    return round_up(offset + count * size, GPU_ALIGNMENT);
}

static state_map map_state(const program *p, uint32_t workers) {
    state_map m = {.condition_room = (uint32_t)p->steps.count + CUDA_SPARE_CONDITIONS};
    m.counters = after(0, p->queue_length, sizeof(uint32_t));
    m.workers = after(m.counters, 1, sizeof(tr_dev_counters));
    m.report = after(m.workers, workers, sizeof(tr_dev_worker));
    m.outcomes = after(m.report, 1, sizeof(tr_dev_report));
    m.conditions = after(m.outcomes, p->steps.count, 1);
    m.states = after(m.conditions, m.condition_room, sizeof(tr_dev_condition));
    m.junk = after(m.states, p->steps.count, sizeof(tr_dev_state));
    m.end = after(m.junk, 1, TR_MAX_STRUCT_BYTES);
    return m;
}

typedef struct flight {
    launcher *launcher;
    const launch_order *order;
    state_map map;
} flight;

/* ---- Starting ---- */

static tr_dev_launch describe_launch(const flight *f) {
    const launcher *l = f->launcher;
    const program *p = f->order->program;
    char *code = p->code.memory, *state = p->state.memory;
    tr_dev_launch launch = {.code = (tr_dev_unit *)code,
                            .layouts = (tr_tensor *)(code + p->layouts_at),
                            .roots = (uint32_t *)(code + p->roots_at),
                            .root_count = f->order->resumes ? 0 : p->root_count,
                            .worker_count = l->workers,
                            .condition_room = f->map.condition_room,
                            .queue = (uint32_t *)state,
                            .counters = (tr_dev_counters *)(state + f->map.counters),
                            .workers = (tr_dev_worker *)(state + f->map.workers),
                            .report = (tr_dev_report *)(state + f->map.report),
                            .outcomes = (uint8_t *)(state + f->map.outcomes),
                            .states = (tr_dev_state *)(state + f->map.states),
                            .conditions = (tr_dev_condition *)(state + f->map.conditions),
                            .stamps = swimlane_stamps(&l->swimlane),
                            .junk = state + f->map.junk,
                            .mailbox = launcher_mailbox(l),
                            .limit_ns = (int64_t)l->rt->options.device_limit_ms * 1000000};
    if (f->order->params)
        memcpy(launch.params, f->order->params, sizeof launch.params);
    return launch;
}

static void *result_at(const flight *f, size_t offset) {
    return f->launcher->results.memory + (offset - f->map.counters);
}

static void download(const flight *f, size_t begin, size_t end) {
    gpu_copy(&f->launcher->gpu, result_at(f, begin), f->order->program->state.memory + begin,
             end - begin);
}

static void queue_launch(const flight *f) {
    launcher *l = f->launcher;
    const launch_order *order = f->order;
    program *p = order->program;
    const tr_dev_launch launch = describe_launch(f);
    /* Relaxed, as every access to these words is. */
    __atomic_store_n(&launch.mailbox->slow_task, 0, __ATOMIC_RELAXED);
    __atomic_store_n(&launch.mailbox->gave_up, 0, __ATOMIC_RELAXED);
    staging_upload(&p->staging, &l->gpu);
    if (order->param_views)
        staging_upload(order->param_views, &l->gpu);
    gpu_zero(&l->gpu, p->state.memory, order->resumes ? f->map.report : f->map.end);
    swimlane_note_launch(&l->swimlane);
    gpu_launch(&l->gpu, l->rt->options.device_table, &launch);
    download(f, f->map.counters, f->map.outcomes);
    staging_download(&p->staging, &l->gpu);
    if (order->param_views)
        staging_download(order->param_views, &l->gpu);
}

/* ---- Reporting ---- */

static const step *slow_step(const flight *f) {
    const program *p = f->order->program;
    const uint32_t slow =
        __atomic_load_n(&launcher_mailbox(f->launcher)->slow_task, __ATOMIC_RELAXED);
    return slow > 0 && slow <= p->steps.count ? &p->steps.items[slow - 1] : NULL;
}

/* So that a wait that times out can name it. */
static void mark_slow_task(void *flight_pointer) {
    const flight *f = flight_pointer;
    const step *slow = slow_step(f);
    if (slow)
        task_set_state(f->order->replay ? f->order->replay : slow->task, RUNNING);
}

static void report_breakdown(const flight *f, const char *cause) {
    tr_runtime *rt = f->launcher->rt;
    const program *p = f->order->program;
    const bool gave_up = __atomic_load_n(&launcher_mailbox(f->launcher)->gave_up, __ATOMIC_RELAXED);
    const step *slow = gave_up ? slow_step(f) : NULL;
    message m = {0};
    if (gave_up) {
        message_add(&m,
                    "no task finished on the GPU within device_limit_ms (%d), so the resident "
                    "kernel was killed, and this process cannot use the GPU again. If the kernel "
                    "is only slow, raise TILERUN_DEVICE_LIMIT_MS",
                    rt->options.device_limit_ms);
    } else {
        message_add(&m, "the GPU failed (%s) in a launch of %zu tasks", cause, p->steps.count);
        for (size_t i = 0; i < p->steps.count && !slow; i++)
            slow = p->steps.items[i].call->fn ? &p->steps.items[i] : NULL;
    }
    if (slow) {
        message_add(&m, gave_up ? ". Still running: " : ". The first was ");
        call_describe(slow->call, &m);
    }
    graph_report_run(rt, gave_up ? TR_ERR_HANG : TR_ERR_PLATFORM, &m);
}

/* The format is the device's, and its values are all int64_t, so printf must not see it. */
static void format_failure(const tr_dev_report *report, message *m) {
    const int64_t *value = report->values;
    for (const char *at = report->format; *at; at++) {
        const char *letter = at + 1 + strspn(at + 1, "hljzt");
        if (*at == '%' && *letter && strchr("diu", *letter) &&
            value < report->values + TR_DEV_ERROR_VALUES) {
            message_add(m, "%" PRId64, *value++);
            at = letter;
        } else {
            message_add(m, "%c", *at);
            at += at[0] == '%' && at[1] == '%';
        }
    }
}

static void report_failure(const flight *f, const tr_dev_report *report) {
    tr_runtime *rt = f->launcher->rt;
    message m = {0};
    block_describe(rt, f->order->program->steps.items[report->task].call, (int)report->block, NULL,
                   &m);
    message_add(&m, " failed: ");
    format_failure(report, &m);
    graph_report_run(rt, (tr_status)report->status, &m);
}

void describe_unmet(const call *c, const tr_dev_condition *unmet, message *m) {
    message_add(m, "\n  ");
    call_describe(c, m);
    message_add(m, " has deferred until a counter is >= %" PRId32 ", and it is %" PRId32,
                unmet->value, unmet->last_seen);
}

/* ---- Ending ---- */

static bool count_calls(const flight *f) {
    const tr_dev_worker *workers = result_at(f, f->map.workers);
    bool any = false;
    for (uint32_t i = 0; i < f->launcher->workers; i++) {
        _Atomic uint64_t *calls = &f->launcher->calls[i];
        atomic_store_explicit(calls,
                              atomic_load_explicit(calls, memory_order_relaxed) + workers[i].calls,
                              memory_order_relaxed);
        any |= workers[i].calls > 0;
    }
    return any;
}

/* A launch that went well needs only its first copy back. Returns NULL, or what went wrong. */
static const char *collect(const flight *f, launch_result *result) {
    launcher *l = f->launcher;
    const tr_dev_counters *counters = result_at(f, f->map.counters);
    const tr_dev_report *report = result_at(f, f->map.report);
    *result = (launch_result){.has_run_kernels = count_calls(f),
                              .any_failed = report->any_failed,
                              .any_unmet = counters->any_unmet};
    if (report->errors)
        report_failure(f, report);
    if (result->any_failed || result->any_unmet) {
        result->outcomes = result_at(f, f->map.outcomes);
        result->conditions = result_at(f, f->map.conditions);
        result->condition_count = MIN(report->condition_count, f->map.condition_room);
        download(f, f->map.outcomes,
                 f->map.conditions + result->condition_count * sizeof(tr_dev_condition));
    }
    swimlane_pull(&l->swimlane, &l->gpu, counters->stamp_count);
    const char *error =
        result->outcomes || counters->stamp_count ? gpu_finish(&l->gpu, NULL, NULL) : NULL;
    if (!error)
        swimlane_commit(&l->swimlane, f->order->program, f->order->replay, counters->stamp_count);
    return error;
}

launch_result launcher_run(launcher *l, const launch_order *order) {
    program *p = order->program;
    flight f = {l, order, map_state(p, l->workers)};
    const bool has_memory =
        gpu_reserve(&l->gpu, &p->state, f.map.end) &&
        gpu_reserve_pinned(&l->gpu, &l->results, f.map.states - f.map.counters) &&
        swimlane_reserve(&l->swimlane, &l->gpu, p->block_count);
    if (has_memory)
        queue_launch(&f);
    launch_result result = {.how = LAUNCH_LACKED_MEMORY};
    const char *error = gpu_finish(&l->gpu, has_memory ? mark_slow_task : NULL, &f);
    if (has_memory && !error) {
        const tr_dev_counters *counters = result_at(&f, f.map.counters);
        staging_write_back(&p->staging, counters->any_unmet);
        if (order->param_views)
            staging_write_back(order->param_views, counters->any_unmet);
        error = collect(&f, &result);
    }
    if (!error)
        return result;
    report_breakdown(&f, error);
    return (launch_result){.how = LAUNCH_BROKE};
}

void report_unlaunched(tr_runtime *rt, task *t, bool met_unreachable) {
    message m = {0};
    call_describe(t->call, &m);
    if (met_unreachable)
        message_add(&m, " has a tensor on another GPU, or this one has failed");
    else
        message_add(&m,
                    " cannot run: out of memory on the GPU or the host. A host tensor takes its "
                    "whole span there, from its lowest byte to its highest");
    graph_report_run(rt, met_unreachable ? TR_ERR_PLATFORM : TR_ERR_MEMORY, &m);
    task_fail(t);
}
