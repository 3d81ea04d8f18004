/* Checks a replay's parameters against the recording. */
#include "graph/recording.h"
#include "tensor/view.h"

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

tr_status replay_check(tr_runtime *rt, tr_graph *graph, const tr_arg *params, int count,
                       const char *site) {
    if (count != graph->param_count || (count > 0 && !params))
        return graph_refuse(rt, TR_ERR_ARGUMENT,
                            "%s: tr_replay has %d parameters; %d were declared", site,
                            params ? count : 0, graph->param_count);
    if (!graph_has_memory(rt, graph))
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
