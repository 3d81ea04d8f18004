/* Making and unmaking a runtime's graph, and the calls that only look at it. */
#include "graph/graph.h"

#include "graph/profiling.h"
#include "graph/recording.h"

#include <stdlib.h>
#include <tilerun/ranks.h>

/* A runtime numbers its scopes below these bits, so that another runtime's tensors stand out. */
#define RUNTIME_NUMBER_SHIFT 44
#define MAX_LASTING_SCOPES ((uint64_t)1 << 36)

tr_runtime *graph_create(const tr_options *options, world *w, int rank) {
    static _Atomic uint64_t runtimes_made; /* relaxed: it only hands out numbers */
    tr_runtime *rt = zeroed_lines(sizeof *rt);
    if (!rt)
        return NULL;
    rt->options = *options;
    rt->last_lasting_serial = atomic_fetch_add_explicit(&runtimes_made, 1, memory_order_relaxed)
                              << RUNTIME_NUMBER_SHIFT;
    rt->last_scope_serial = rt->last_lasting_serial + MAX_LASTING_SCOPES;
    rt->budget.limit = options->memory_limit;
    rt->heap.budget = &rt->budget;
    rt->heap.ring_bytes = options->heap_bytes;
    rt->error.lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    rt->task_error.lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    rt->world = w;
    rt->rank = rank;
    uint32_t window = (uint32_t)options->task_window;
    /* Tensors need the address space too, where that is what limits memory. */
    uint32_t most = (uint32_t)MIN(window + options->memory_limit / 4 / sizeof(task), MAX_SLOTS - 1);
    if (tracker_init(&rt->tracker, window) &&
        task_ring_init(&rt->ring, &rt->tracker.ledger, window, most) &&
        scope_push(rt, TR_SCOPE_INFERRED, NULL) == TR_OK) {
        rt->tracker.regions.most_kept = options->memory_limit / LIMIT_BYTES_PER_REGION;
        direct_restart(rt);
        return rt;
    }
    graph_destroy(rt);
    return NULL;
}

void graph_destroy(tr_runtime *rt) {
    if (rt->recorder)
        recorder_discard(rt);
    if (rt->platform) {
        rt->closed_on_error = graph_wait_to_the_end(rt) != TR_OK;
        if (rt->profiling)
            profiling_finish(rt);
        attachments_close(rt->attached);
    }
    /* Before the platform closes, since these may hold its memory. */
    while (rt->graphs)
        recording_destroy(rt->graphs);
    while (rt->scopes.count > 0)
        scope_pop(rt);
    free(rt->scopes.items);
    free(rt->lasting_scopes.items);
    heap_destroy(&rt->heap);
    if (rt->platform)
        rt->platform->close(rt->platform);
    if (rt->profiling)
        profiling_destroy(rt);
    if (rt->direct.context)
        context_destroy(rt->direct.context);
    tracker_destroy(&rt->tracker);
    task_ring_destroy(&rt->ring);
    free(rt);
}

void graph_report_run(tr_runtime *rt, tr_status status, const message *m) {
    first_error *first = &rt->task_error;
    if (rt->ring.observer)
        error_report(first, status, "%s\n  Replay with TILERUN_SEED=%llu", m->text,
                     (unsigned long long)rt->options.seed);
    else
        error_report(first, status, "%s", m->text);
    error_report(&rt->error, error_status(first), "%s", first->message.text);
}

tr_status tr_task_error(tr_runtime *rt, const char **text) {
    tr_status status = error_status(&rt->task_error);
    *text = status == TR_OK ? "" : rt->task_error.message.text;
    return status;
}

OFF_PATH bool graph_catch_kernel(tr_runtime *rt, const char *function) {
    executor *e = current_executor;
    while (e && e->rt != rt)
        e = e->outer;
    if (e)
        context_report(e->running, TR_ERR_STATE,
                       "%s cannot be called from inside a kernel; call it from the submitter",
                       function);
    return e != NULL;
}

tr_status graph_check_running(tr_runtime *rt, const char *function) {
    if (called_from_kernel(rt, function))
        return TR_ERR_STATE;
    if (!rt->recorder)
        return TR_OK;
    return recorder_fail(rt, graph_refuse(rt, TR_ERR_STATE,
                                          "%s cannot be called while recording, when nothing runs; "
                                          "call it before tr_record_begin or after tr_record_end",
                                          function));
}

tr_status tr_refuse(tr_runtime *rt, tr_status status, const char *format, ...) {
    if (called_from_kernel(rt, "tr_refuse"))
        return TR_ERR_STATE;
    message m = {0};
    va_list args;
    va_start(args, format);
    message_add_list(&m, format, args);
    va_end(args);
    return recorder_fail(rt, graph_refuse(rt, status ? status : TR_ERR_ARGUMENT, "%s", m.text));
}

int tr_rank(tr_runtime *rt) { return rt->rank; }
int tr_rank_count(tr_runtime *rt) { return rt->world->size; }
int tr_my_rank(tr_ctx *k) { return tr_rank(k->executor->rt); }
int tr_my_rank_count(tr_ctx *k) { return tr_rank_count(k->executor->rt); }

tr_stats tr_get_stats(tr_runtime *rt) {
    return (tr_stats){.platform = rt->options.platform,
                      .threads = rt->options.threads,
                      .task_window = (int)rt->ring.capacity,
                      .tasks = rt->task_count,
                      .heap_bytes = rt->heap.held_bytes + recordings_heap_bytes(rt),
                      .modelled_ns =
                          rt->platform->modelled_ns ? rt->platform->modelled_ns(rt->platform) : 0};
}

const char *tr_summary(tr_runtime *rt) {
    rt->summary = (message){0};
    if (rt->platform->summarise)
        rt->platform->summarise(rt->platform, &rt->summary);
    return rt->summary.text;
}

uint64_t tr_worker_calls(tr_runtime *rt, int worker) {
    if (worker < 0 || worker >= rt->options.threads)
        return 0;
    return rt->platform->worker_calls(rt->platform, worker) +
           (worker == 0 ? executor_calls(&rt->direct.executor) : 0);
}

uint64_t graph_kernels_finished(tr_runtime *rt) {
    uint64_t calls = 0;
    for (int worker = 0; worker < rt->options.threads; worker++)
        calls += tr_worker_calls(rt, worker);
    return calls;
}
