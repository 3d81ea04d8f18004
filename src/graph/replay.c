/* Submits the tasks of a recorded graph. */
#include "graph/profiling.h"
#include "graph/recording.h"

#include <string.h>

const char whole_replay_name[] = "tr_replay";

/* The kernel of a replay's first task. Its arguments are the parameters, and then the graph. */
void replay_patch_params(tr_ctx *k) {
    const call *c = k->call;
    tr_graph *graph = c->args[c->arg_count - 1].as.ptr;
    for (int p = 0; p < graph->param_count; p++) {
        const call_arg *given = &c->args[p];
        bool is_struct = arg_kind(given) == TR_ARG_BYTES;
        if (!is_struct && given->as.i64 == graph->patched_values[p])
            continue;
        graph->patched_values[p] = given->as.i64;
        for (size_t i = p ? graph->patches_end[p - 1] : 0; i < graph->patches_end[p]; i++) {
            const patch *at = &graph->patches.items[i];
            char *to = graph->calls.items + at->offset;
            if (is_struct)
                memcpy(to, (const char *)c + given->as.bytes.offset, given->as.bytes.size);
            else
                ((call_arg *)to)->as.i64 = given->as.i64 + at->distance;
        }
    }
}

/* Lists the edges of the graph taken as one task, and records its accesses unless `id` is 0. */
static void access_boundary(tr_runtime *rt, const tr_graph *graph, const tr_arg *params, int count,
                            tr_task_id id) {
    graph_access_usable(rt, params, count, id);
    if (!graph_has_memory(rt, graph))
        return;
    for (size_t i = 0; i < graph->fixed.count; i++) {
        const fixed_access *fixed = &graph->fixed.items[i];
        graph_access_view(&rt->tracker, tr_arg_of(fixed->kind, &fixed->view, 0), id);
    }
}

static tr_status close_first(tr_runtime *rt, tr_graph *graph, const tr_arg *params, int count,
                             task *t) {
    if (graph->last_replayed != NO_TASK) /* or else a tr_wait has come between */
        ledger_follow(&rt->tracker.ledger, graph->last_replayed);
    access_boundary(rt, graph, params, count, 0);
    return graph_close_task(rt, t, DIRECT_NOT_STARTED);
}

/* A refused replay fails as one behind a failed task does, so that its collectives tell the other
 * ranks and stay in step with them. */
static tr_status submit_refused_first(tr_runtime *rt, tr_graph *graph, const tr_arg *params,
                                      int count, tr_task_id *id) {
    task *t = graph_open_empty(rt);
    if (!t)
        return graph_refuse_untracked(rt);
    if (PROFILING(rt->profiling))
        profiling_replay_first(rt, graph, NULL, t);
    *id = rt->ring.head;
    rt->tracker.ledger.follows_failure = true;
    return close_first(rt, graph, params, count, t);
}

static tr_status submit_first(tr_runtime *rt, tr_graph *graph, const tr_arg *params,
                              const char *site, tr_task_id *id) {
    static const tr_kernel kernel = {.name = "tr_replay", .fn = replay_patch_params};
    tr_arg args[TR_MAX_ARGS];
    int count = graph->param_count;
    for (int i = 0; i < count; i++)
        args[i] = params[i];
    args[count] = tr_ptr(graph);
    tr_task spec = {.kernel = count && !replays_go_whole(rt) ? &kernel : NULL,
                    .args = args,
                    .arg_count = count + 1};
    task *t = graph_reserve(rt);
    if (!t)
        return graph_refuse_untracked(rt);
    tr_status status = graph_encode(rt, &spec, site, t);
    if (status != TR_OK)
        return status;
    if (replays_go_whole(rt))
        ((call *)t->call)->name = whole_replay_name;
    if (PROFILING(rt->profiling))
        profiling_replay_first(rt, graph, params, t);
    *id = rt->ring.head;
    ledger_enter(&rt->tracker.ledger, *id);
    return close_first(rt, graph, params, count, t);
}

HOT_PATH static tr_status submit_nodes(tr_runtime *rt, tr_graph *graph, tr_task_id first) {
    ledger *l = &rt->tracker.ledger;
    tr_status status = TR_OK;
    for (size_t i = 0; i + 1 < graph->nodes.count && status == TR_OK; i++) {
        const node *n = &graph->nodes.items[i];
        task *t = graph_reserve(rt);
        if (!t)
            return graph_refuse_untracked(rt);
        t->call = recorded_call(graph, i);
        graph->ids[i] = 0;
        if (PROFILING(rt->profiling))
            profiling_replay_node(rt, graph, i, t);
        const direct_outcome tried = direct_run(rt, t);
        if (tried == DIRECT_DONE)
            continue;
        graph->ids[i] = rt->ring.head;
        rt->may_run_long |= graph->may_run_long;
        ledger_enter(l, rt->ring.head);
        if (n[0].first_edge == n[1].first_edge)
            ledger_follow(l, first);
        for (size_t e = n[0].first_edge; e < n[1].first_edge; e++)
            ledger_follow(l, graph->ids[graph->edges.items[e]]);
        status = graph_close_task(rt, t, tried);
    }
    return status;
}

/* For a replay that goes whole: a profile still shows each of its tasks. */
static tr_status number_nodes(tr_runtime *rt, const tr_graph *graph) {
    for (size_t i = 0; PROFILING(rt->profiling) && i + 1 < graph->nodes.count; i++) {
        task *t = graph_reserve(rt);
        if (!t)
            return graph_refuse_untracked(rt);
        t->call = recorded_call(graph, i);
        profiling_replay_node(rt, graph, i, t);
    }
    return TR_OK;
}

/* With no `first`, this task fails in place of the whole replay. */
static tr_status submit_last(tr_runtime *rt, tr_graph *graph, const tr_arg *params, int count,
                             tr_task_id first, bool is_refused) {
    ledger *l = &rt->tracker.ledger;
    task *t = graph_open_empty(rt);
    if (!t)
        return graph_refuse_untracked(rt);
    if (first) {
        if (PROFILING(rt->profiling))
            profiling_replay_last(rt, graph, is_refused ? NULL : params, t);
        ledger_follow(l, first);
        for (size_t i = 0; i < graph->sinks.count && !replays_go_whole(rt); i++)
            ledger_follow(l, graph->ids[graph->sinks.items[i]]);
        graph->last_replayed = rt->ring.head;
    } else {
        l->follows_failure = true;
    }
    access_boundary(rt, graph, params, count, rt->ring.head);
    return graph_close_task(rt, t, DIRECT_NOT_STARTED);
}

/* Then its peers know as much, and it has no collective of another domain to miss. */
static bool has_closed_its_only_domain(const tr_runtime *rt, const tr_graph *graph) {
    return graph->lasting_scopes.count == 1 && !scope_is_open(rt, graph->lasting_scopes.items[0]);
}

static bool owns_graph(const tr_runtime *rt, const tr_graph *graph) {
    return graph && graph->rt == rt;
}

tr_status tr_replay_at(tr_runtime *rt, tr_graph *graph, const tr_arg *params, int param_count,
                       const char *site) {
    tr_status status = graph_check_running(rt, "tr_replay");
    if (status != TR_OK)
        return status;
    site = site ? site : "(unknown)";
    if (!owns_graph(rt, graph)) {
        status = graph_refuse(rt, TR_ERR_ARGUMENT,
                              "%s: tr_replay was not given a graph of this runtime", site);
        graph_submit_refused(rt, &(tr_task){.args = params, .arg_count = param_count});
        return status;
    }
    const timed_phase phase = phase_begin(rt);
    const tr_status refusal = replay_check(rt, graph, params, param_count, site);
    tr_task_id first = 0;
    if (refusal == TR_OK)
        status = submit_first(rt, graph, params, site, &first);
    else if (graph->takes_turns && graph_has_memory(rt, graph))
        status = submit_refused_first(rt, graph, params, param_count, &first);
    else
        status = refusal;
    if (status == TR_OK)
        status = replays_go_whole(rt) ? number_nodes(rt, graph) : submit_nodes(rt, graph, first);
    if (status == TR_OK && refusal == TR_OK)
        rt->task_count += graph->task_count;
    if (status != TR_OK && graph->takes_turns && !has_closed_its_only_domain(rt, graph))
        atomic_store_explicit(&rt->has_lost_a_turn, true, memory_order_relaxed);
    tr_status ended =
        submit_last(rt, graph, params, param_count, status == TR_OK ? first : 0, refusal != TR_OK);
    if (first && (status != TR_OK || ended != TR_OK))
        graph->last_replayed = NO_TASK;
    phase_end(rt, PHASE_REPLAY, phase);
    return refusal != TR_OK ? refusal : status != TR_OK ? status : ended;
}

void tr_graph_free(tr_runtime *rt, tr_graph *graph) {
    if (!graph || graph_check_running(rt, "tr_graph_free") != TR_OK)
        return;
    if (!owns_graph(rt, graph)) {
        graph_refuse(rt, TR_ERR_ARGUMENT, "tr_graph_free was not given a graph of this runtime");
        return;
    }
    tr_task_id last = graph->last_replayed;
    task_span tasks = last == NO_TASK ? task_ring_span(&rt->ring, 0, rt->ring.head)
                                      : task_ring_span(&rt->ring, last, last + 1);
    /* After a timeout its tasks still run, so the graph is left for tr_close. */
    if (graph_wait_span(rt, tasks, WAIT_FOR_ONE) != TR_OK)
        return;
    task_ring_sweep(&rt->ring); /* no live slot may point at its calls */
    recording_destroy(graph);
}
