/* Checks a replay's parameters against the recording, and submits its tasks. */
#include "graph/profiling.h"
#include "graph/recording.h"
#include "tensor/view.h"

#include <stdlib.h>
#include <string.h>

const char whole_replay_name[] = "tr_replay";

static bool same_layout(const tr_tensor *a, const tr_tensor *b) {
    bool same = a->dtype == b->dtype && a->rank == b->rank;
    for (int d = 0; same && d < a->rank; d++)
        same = a->shape[d] == b->shape[d] && (a->shape[d] == 1 || a->stride[d] == b->stride[d]);
    return same;
}

static void describe_layout(const tr_tensor *t, message *m) {
    message_add(m, "%s of shape [", tr_dtype_name(t->dtype));
    for (int d = 0; d < t->rank; d++)
        message_add(m, "%s%lld", d ? ", " : "", (long long)t->shape[d]);
    message_add(m, "] with strides [");
    for (int d = 0; d < t->rank; d++)
        message_add(m, "%s%lld", d ? ", " : "", (long long)t->stride[d]);
    message_add(m, "]");
}

__attribute__((cold, noinline)) static tr_status
refuse_param(tr_runtime *rt, const param *recorded, tr_arg given, int index, const char *site) {
    message m = {0};
    message_add(&m, "%s: tr_replay: parameter %d", site, index);
    if (given.kind != recorded->kind)
        return graph_refuse(rt, TR_ERR_ARGUMENT, "%s is %s, but was recorded as %s", m.text,
                            kind_name(given.kind), kind_name(recorded->kind));
    if (given.kind == TR_ARG_BYTES)
        return graph_refuse(rt, TR_ERR_ARGUMENT, "%s must point at the %u bytes that were recorded",
                            m.text, recorded->size);
    tr_status status = graph_check_tensor(rt, given.as.tensor, m.text);
    if (status != TR_OK)
        return status;
    message_add(&m, " is ");
    describe_layout(given.as.tensor, &m);
    message_add(&m, ", but was recorded as ");
    describe_layout(&recorded->view, &m);
    return graph_refuse(rt, TR_ERR_ARGUMENT, "%s; record a graph for each shape", m.text);
}

static bool param_fits(tr_runtime *rt, const param *recorded, tr_arg given) {
    if (given.kind != recorded->kind)
        return false;
    if (given.kind == TR_ARG_BYTES)
        return given.as.ptr && given.size == recorded->size;
    return !kind_is_tensor(given.kind) ||
           (graph_can_use(rt, given.as.tensor) && same_layout(given.as.tensor, &recorded->view));
}

/* The recorded edges are right only if views overlap exactly where they did. */
static tr_status check_aliasing(tr_runtime *rt, const tr_graph *graph, const tr_arg *params,
                                int moved, const char *site) {
    const tr_tensor *now = params[moved].as.tensor, *then = &graph->params[moved].view;
    for (int i = 0; i < graph->param_count; i++) {
        if (!kind_is_tensor(params[i].kind))
            continue;
        const tr_tensor *other_now = params[i].as.tensor, *other_then = &graph->params[i].view;
        if ((uintptr_t)other_now->data - (uintptr_t)now->data !=
                (uintptr_t)other_then->data - (uintptr_t)then->data &&
            (tr_overlap(now, other_now) || tr_overlap(then, other_then)))
            return graph_refuse(rt, TR_ERR_ARGUMENT,
                                "%s: tr_replay: aliasing has changed: parameters %d and %d do not "
                                "overlap as they did when recorded",
                                site, MIN(i, moved), MAX(i, moved));
    }
    for (size_t i = 0; i < graph->fixed.count; i++)
        if (tr_overlap(now, &graph->fixed.items[i].view) &&
            !view_is_all_memory(&graph->fixed.items[i].view))
            return graph_refuse(rt, TR_ERR_ARGUMENT,
                                "%s: tr_replay: aliasing has changed: parameter %d overlaps a "
                                "tensor that is fixed in the graph",
                                site, moved);
    return TR_OK;
}

static tr_status check_replay(tr_runtime *rt, tr_graph *graph, const tr_arg *params, int count,
                              const char *site) {
    if (count != graph->param_count || (count > 0 && !params))
        return graph_refuse(rt, TR_ERR_ARGUMENT,
                            "%s: tr_replay has %d parameters; %d were declared", site,
                            params ? count : 0, graph->param_count);
    if (graph->needed_scope && !scope_is_open(rt, graph->needed_scope))
        return graph_refuse(rt, TR_ERR_SCOPE,
                            "%s: tr_replay: the graph uses a tensor whose scope has ended; keep "
                            "that scope open, or declare the tensor as a parameter",
                            site);
    for (int i = 0; i < count; i++)
        if (!param_fits(rt, &graph->params[i], params[i]))
            return refuse_param(rt, &graph->params[i], params[i], i, site);
    tr_status status = TR_OK;
    for (int i = 0; i < count && status == TR_OK; i++)
        if (kind_is_tensor(params[i].kind) &&
            params[i].as.tensor->data != graph->checked_addresses[i])
            status = check_aliasing(rt, graph, params, i, site);
    for (int i = 0; i < count && status == TR_OK; i++)
        if (kind_is_tensor(params[i].kind))
            graph->checked_addresses[i] = params[i].as.tensor->data;
    return status;
}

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
    if (graph->needed_scope && !scope_is_open(rt, graph->needed_scope))
        return;
    for (size_t i = 0; i < graph->fixed.count; i++) {
        const fixed_access *fixed = &graph->fixed.items[i];
        graph_access_view(&rt->tracker, tr_arg_of(fixed->kind, &fixed->view, 0), id);
    }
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
    if (graph->last_replayed != NO_TASK) /* or else a tr_wait has come between */
        ledger_follow(&rt->tracker.ledger, graph->last_replayed);
    access_boundary(rt, graph, params, count, 0);
    return graph_close_task(rt, t, DIRECT_NOT_STARTED);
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

/* With no `first`, the replay was refused, and this task fails in its place. */
static tr_status submit_last(tr_runtime *rt, tr_graph *graph, const tr_arg *params, int count,
                             tr_task_id first) {
    ledger *l = &rt->tracker.ledger;
    task *t = graph_open_empty(rt);
    if (!t)
        return graph_refuse_untracked(rt);
    if (first) {
        if (PROFILING(rt->profiling))
            profiling_replay_last(rt, graph, params, t);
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
    tr_task_id first = 0;
    if ((status = check_replay(rt, graph, params, param_count, site)) == TR_OK &&
        (status = submit_first(rt, graph, params, site, &first)) == TR_OK &&
        (status = replays_go_whole(rt) ? number_nodes(rt, graph)
                                       : submit_nodes(rt, graph, first)) == TR_OK)
        rt->task_count += graph->task_count;
    tr_status ended = submit_last(rt, graph, params, param_count, status == TR_OK ? first : 0);
    if (first && (status != TR_OK || ended != TR_OK))
        graph->last_replayed = NO_TASK;
    phase_end(rt, PHASE_REPLAY, phase);
    return status != TR_OK ? status : ended;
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
