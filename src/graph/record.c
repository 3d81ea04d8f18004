/* Gathers tasks into a graph, with the same checks and inference as tr_submit. */
#include "graph/recording.h"
#include "tensor/view.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define FIRST_RECORDED_SLOTS 256
/* Recorded ids take laps that the ring never reaches, a new one for each recording. */
#define FIRST_RECORDED_LAP ((uint64_t)1 << 38)

enum { UNNOTED, NOTED_READ, NOTED_WRITE };

void recording_destroy(tr_graph *graph) {
    if (graph->on_device)
        graph->rt->platform->forget_graph(graph->rt->platform, graph);
    graph->rt->budget.used -= graph->charged_bytes;
    *graph->link = graph->next;
    if (graph->next)
        graph->next->link = graph->link;
    free(graph->calls.items);
    free(graph->nodes.items);
    free(graph->edges.items);
    free(graph->sinks.items);
    free(graph->patches.items);
    free(graph->fixed.items);
    free(graph->lasting_scopes.items);
    free(graph->ids);
    layout_table_destroy(&graph->layouts);
    heap_destroy(&graph->heap);
    free(graph);
}

size_t recordings_heap_bytes(const tr_runtime *rt) {
    size_t bytes = 0;
    for (const tr_graph *graph = rt->graphs; graph; graph = graph->next)
        bytes += graph->heap.held_bytes;
    return bytes;
}

/* Closes the recording's scopes and frees the recorder, leaving its graph. */
static tr_graph *stop_recording(tr_runtime *rt) {
    recorder *r = rt->recorder;
    tr_graph *graph = r->graph;
    while (rt->scopes.count >= r->scope_depth)
        scope_pop(rt);
    graph->layouts = r->tracker.layouts; /* its calls point at them */
    r->tracker.layouts = (layout_table){0};
    tracker_destroy(&r->tracker);
    free(r->declared);
    free(r);
    rt->recorder = NULL;
    return graph;
}

void recorder_discard(tr_runtime *rt) { recording_destroy(stop_recording(rt)); }

static tr_status out_of_memory(tr_runtime *rt) {
    return graph_refuse(rt, TR_ERR_MEMORY, "out of memory while recording");
}

/* Brings the graph's share of the memory limit up to date. */
static tr_status charge(tr_runtime *rt, tr_graph *graph) {
    const recorder *r = rt->recorder;
    const size_t bytes =
        sizeof *graph + graph->calls.count + graph->edges.count * sizeof(uint32_t) +
        graph->nodes.count * (sizeof(node) + sizeof(ledger_entry)) +
        graph->patches.count * sizeof(patch) + graph->fixed.count * sizeof(fixed_access) +
        (r ? r->tracker.regions.count * sizeof(region) : 0);
    if (bytes > graph->charged_bytes && !heap_make_budget(&rt->heap, bytes - graph->charged_bytes))
        return graph_refuse(rt, TR_ERR_MEMORY,
                            "a recording of %" PRIu64
                            " tasks takes %zu bytes, the runtime holds %zu "
                            "with its other graphs and tensors, and memory_limit is %zu",
                            graph->task_count, bytes, rt->budget.used, rt->budget.limit);
    rt->budget.used += bytes - graph->charged_bytes;
    graph->charged_bytes = bytes;
    return TR_OK;
}

static tr_status declare_params(tr_runtime *rt, const tr_arg *params, int count) {
    static const char site[] = "tr_record_begin";
    recorder *r = rt->recorder;
    if (count < 0 || count > TR_MAX_PARAMS)
        return graph_refuse(rt, TR_ERR_ARGUMENT, "%s takes 0 to %d parameters, not %d", site,
                            TR_MAX_PARAMS, count);
    tr_task spec = {.args = params, .arg_count = count};
    size_t size = encoded_size(&spec);
    if (!(r->declared = malloc(MAX(size, sizeof(call)))))
        return out_of_memory(rt);
    tr_status status = encode_task(rt, &r->tracker.layouts, &spec, site, r->declared, size);
    for (int i = 0; status == TR_OK && i < count; i++) {
        param *p = &r->graph->params[r->graph->param_count++];
        *p = (param){.kind = params[i].kind, .size = params[i].size};
        r->graph->patched_values[i] = r->declared->args[i].as.i64;
        if (kind_is_tensor(p->kind)) {
            p->view = *params[i].as.tensor;
            r->graph->checked_addresses[i] = p->view.data;
        }
    }
    return status;
}

tr_status tr_record_begin(tr_runtime *rt, const tr_arg *params, int param_count) {
    tr_status status = graph_check_running(rt, "tr_record_begin");
    if (status != TR_OK)
        return status;
    recorder *r = calloc(1, sizeof *r);
    tr_graph *graph = calloc(1, sizeof *graph);
    if (!r || !graph) {
        free(r);
        free(graph);
        rt->tracker.ledger.lost_track = LOST_TO_REFUSAL; /* or the recording's tasks would run */
        direct_restart(rt);
        return out_of_memory(rt);
    }
    graph->heap.budget = &rt->budget;
    graph->heap.is_recorded = true;
    graph->heap.ring_bytes = rt->options.heap_bytes;
    graph->rt = rt;
    graph->link = &rt->graphs;
    if ((graph->next = rt->graphs))
        graph->next->link = &graph->next;
    rt->graphs = r->graph = graph;
    r->first_id = id_at(FIRST_RECORDED_LAP + rt->last_scope_serial % FIRST_RECORDED_LAP, 0);
    r->mapped_from = r->first_id;
    r->scope_depth = rt->scopes.count + 1;
    rt->recorder = r;
    direct_restart(rt);
    if (!tracker_init(&r->tracker, FIRST_RECORDED_SLOTS))
        status = out_of_memory(rt);
    else if ((status = scope_push(rt, TR_SCOPE_INFERRED, "tr_record_begin")) == TR_OK)
        status = declare_params(rt, params, param_count);
    /* Even after a failure the recording stays open, so that its tasks do not run instead. */
    return recorder_fail(rt, status);
}

static bool add_patch(tr_graph *graph, int param_index, const call *c, const void *at,
                      int64_t distance) {
    return vector_push(&graph->patches, (patch){.node = (uint32_t)graph->nodes.count,
                                                .param = (uint32_t)param_index,
                                                .offset = (size_t)((char *)at - (char *)c),
                                                .distance = distance});
}

/* The declared kind must order the replay against others at least as this use would. */
static bool kind_allows(tr_arg_kind declared, tr_arg_kind used) {
    return kind_writes(declared) || used == TR_ARG_NODEP || used == declared;
}

/* Notes a view that is the user's, so that a replay is ordered against its other users. */
static bool note_fixed(tr_runtime *rt, const tr_tensor *view, tr_arg_kind kind, region *r) {
    tr_graph *graph = rt->recorder->graph;
    uint8_t note = kind_writes(kind) ? NOTED_WRITE : NOTED_READ;
    graph->needed_scope = MAX(graph->needed_scope, view->scope);
    scope_set *lasting = &graph->lasting_scopes;
    if (view->scope && view->scope <= rt->last_lasting_serial &&
        scope_set_find(lasting, view->scope) == lasting->count &&
        !vector_push(lasting, view->scope))
        return false;
    if (r && r->note >= note)
        return true;
    if (r)
        r->note = note;
    return vector_push(&graph->fixed,
                       (fixed_access){*view, kind_writes(kind) ? TR_ARG_INOUT : kind});
}

/* Decides whether a view is the graph's own, part of a parameter, or fixed. */
static tr_status bind_tensor(tr_runtime *rt, const tr_task *spec, call *c, int index) {
    recorder *r = rt->recorder;
    const tr_tensor *view =
        index < c->arg_count ? spec->args[index].as.tensor : spec->when->element;
    call_arg *arg = &c->args[index];
    region *bytes = graph_access(&r->tracker, arg, recorder_next_id(r));
    if (view->scope >= rt->scopes.items[r->scope_depth - 1].serial)
        return TR_OK;
    int misfit = -1;
    for (int i = 0; i < r->graph->param_count; i++) {
        const param *p = &r->graph->params[i];
        if (!kind_is_tensor(p->kind) || !args_overlap(&r->declared->args[i], arg))
            continue;
        if (kind_allows(p->kind, arg_kind(arg)) && view_contains(&p->view, view))
            return add_patch(r->graph, i, c, &arg->as, (char *)view->data - (char *)p->view.data)
                       ? TR_OK
                       : out_of_memory(rt);
        misfit = i;
    }
    if (misfit < 0 || view_is_all_memory(view))
        return note_fixed(rt, view, arg_kind(arg), bytes) ? TR_OK : out_of_memory(rt);
    const param *p = &r->graph->params[misfit];
    if (!kind_allows(p->kind, arg_kind(arg)))
        return graph_refuse_task(rt, spec, c->site, TR_ERR_ARGUMENT,
                                 "argument %d is %s, but parameter %d was declared %s", index,
                                 kind_name(arg_kind(arg)), misfit, kind_name(p->kind));
    return graph_refuse_task(rt, spec, c->site, TR_ERR_ARGUMENT,
                             "argument %d overlaps parameter %d without being a slice of it, so a "
                             "replay could not move it; declare the whole tensor",
                             index, misfit);
}

/* Copies the task's arguments to `args`, with each tr_param as it was declared. */
static tr_status resolve_params(tr_runtime *rt, const tr_task *spec, const char *site,
                                tr_arg *args) {
    const recorder *r = rt->recorder;
    for (int i = 0; i < spec->arg_count; i++) {
        args[i] = spec->args[i];
        if (args[i].kind != TR_ARG_PARAM)
            continue;
        int64_t index = args[i].as.i64;
        if (index < 0 || index >= r->graph->param_count ||
            kind_is_tensor(r->graph->params[index].kind))
            return graph_refuse_task(rt, spec, site, TR_ERR_ARGUMENT,
                                     "argument %d is tr_param(%" PRId64 "), which is not a value "
                                     "parameter of this recording",
                                     i, index);
        const call_arg *value = &r->declared->args[index];
        args[i] = (tr_arg){.kind = arg_kind(value), .as.i64 = value->as.i64};
        if (args[i].kind == TR_ARG_BYTES)
            args[i] = tr_bytes((char *)r->declared + value->as.bytes.offset, value->as.bytes.size);
    }
    return TR_OK;
}

static tr_status bind_args(tr_runtime *rt, const tr_task *spec, call *c) {
    tr_status status = TR_OK;
    for (int i = 0; i < call_tensor_slots(c) && status == TR_OK; i++) {
        call_arg *arg = &c->args[i];
        tr_arg_kind kind = arg_kind(arg);
        rt->recorder->may_signal |= kind == TR_ARG_NODEP || kind == TR_ARG_PTR;
        if (kind_is_tensor(kind))
            status = bind_tensor(rt, spec, c, i);
        else if (spec->args[i].kind == TR_ARG_PARAM &&
                 !add_patch(rt->recorder->graph, (int)spec->args[i].as.i64, c,
                            kind == TR_ARG_BYTES ? (char *)c + arg->as.bytes.offset : (char *)arg,
                            0))
            status = out_of_memory(rt);
    }
    return status;
}

static tr_status record_task(tr_runtime *rt, const tr_task *spec, const char *site) {
    recorder *r = rt->recorder;
    tr_graph *graph = r->graph;
    ledger *l = &r->tracker.ledger;
    if (graph->nodes.count == MAX_SLOTS - 1)
        return graph_refuse_task(rt, spec, site, TR_ERR_MEMORY,
                                 "a recording holds at most %" PRIu32 " tasks", MAX_SLOTS - 1);
    tr_arg args[TR_MAX_ARGS];
    tr_task resolved = *spec;
    tr_status status = TR_OK;
    if (encoded_size(spec) != 0) {
        resolved.args = args;
        if ((status = resolve_params(rt, spec, site, args)) != TR_OK)
            return status;
    }
    recorder_limit_edges(r);
    size_t size = encoded_size(&resolved);
    for (int i = 0; size != 0 && i < spec->arg_count; i++)
        if (kind_is_tensor(spec->args[i].kind) && graph_can_use(rt, spec->args[i].as.tensor) &&
            !recorder_join_crowds(r, spec->args[i]))
            return out_of_memory(rt);
    if (!recorder_make_room(r, size))
        return out_of_memory(rt);
    call *c = recording_next_call(graph);
    tr_task_id id = recorder_next_id(r);
    if ((status = encode_task(rt, &r->tracker.layouts, &resolved, site, c, size)) != TR_OK ||
        (status = graph_check_after(rt, spec, site, r->first_id, id, l->capacity)) != TR_OK)
        return status;

    ledger_enter(l, id);
    for (int i = 0; i < spec->after_count; i++)
        ledger_follow(l, spec->after[i]);
    if ((status = bind_args(rt, spec, c)) != TR_OK)
        return status;
    if (!recorder_add_node(r))
        return out_of_memory(rt);
    graph->task_count++;
    graph->may_run_long |= spec_may_run_long(spec);
    graph->takes_turns |= (c->flags & CALL_AFTER_FAILURE) != 0;
    if (spec->id)
        *spec->id = id;
    return charge(rt, graph);
}

OFF_PATH tr_status recorder_submit(tr_runtime *rt, const tr_task *spec, const char *site) {
    if (rt->recorder->status == TR_OK && recorder_fail(rt, record_task(rt, spec, site)) == TR_OK)
        return TR_OK;
    if (spec->id)
        *spec->id = 0;
    return rt->recorder->status;
}

tr_status tr_record_end(tr_runtime *rt, tr_graph **graph) {
    if (graph)
        *graph = NULL;
    if (called_from_kernel(rt, "tr_record_end"))
        return TR_ERR_STATE;
    if (!rt->recorder)
        return graph_refuse(rt, TR_ERR_STATE, "tr_record_end has no tr_record_begin to match");
    if (!graph)
        tr_refuse(rt, TR_ERR_ARGUMENT, "tr_record_end was given nowhere to put the graph");
    if (rt->scopes.count > rt->recorder->scope_depth)
        tr_refuse(rt, TR_ERR_SCOPE, "tr_record_end: the scope begun at %s is still open",
                  innermost_scope(rt)->site);
    tr_status status = rt->recorder->status;
    tr_graph *recorded = stop_recording(rt);
    const bool fuses = !rt->ring.observer && !rt->profiling && !replays_go_whole(rt);
    if (status == TR_OK && !recording_plan(recorded, fuses))
        status = out_of_memory(rt);
    if (status == TR_OK)
        status = charge(rt, recorded);
    if (status == TR_OK && graph)
        *graph = recorded;
    else
        recording_destroy(recorded);
    return status;
}
