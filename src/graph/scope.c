/* The stack of scopes, and the lasting ones beside it. */
#include "graph/profiling.h"
#include "graph/recording.h"

/* A recording has its own tracker, heap and task ids, and uses the runtime's stack of scopes. */
static tracker *active_tracker(tr_runtime *rt) {
    return rt->recorder ? &rt->recorder->tracker : &rt->tracker;
}
static heap *active_heap(tr_runtime *rt) {
    return rt->recorder ? &rt->recorder->graph->heap : &rt->heap;
}
static tr_task_id next_task(const tr_runtime *rt) {
    return rt->recorder ? recorder_next_id(rt->recorder) : rt->ring.head;
}

uint64_t scope_open_lasting(tr_runtime *rt) {
    return vector_push(&rt->lasting_scopes, rt->last_lasting_serial + 1) ? ++rt->last_lasting_serial
                                                                         : 0;
}

void scope_close_lasting(tr_runtime *rt, uint64_t serial) {
    scope_set *open = &rt->lasting_scopes;
    const size_t at = scope_set_find(open, serial);
    open->items[at] = open->items[--open->count];
    for (tr_graph *graph = rt->graphs; graph; graph = graph->next)
        if (scope_set_find(&graph->lasting_scopes, serial) < graph->lasting_scopes.count)
            graph->needed_scope = serial;
}

bool scope_is_open(const tr_runtime *rt, uint64_t serial) {
    if (serial <= rt->last_lasting_serial)
        return scope_set_find(&rt->lasting_scopes, serial) < rt->lasting_scopes.count;
    size_t low = 0, high = rt->scopes.count - 1;
    while (rt->scopes.items[high].serial != serial && low < high) {
        size_t middle = low + (high - low) / 2;
        if (rt->scopes.items[middle].serial < serial)
            low = middle + 1;
        else
            high = middle;
    }
    return rt->scopes.items[high].serial == serial;
}

/* The innermost scope decides. Tasks of a manual scope ignore each other from where it was last
 * entered from an ordinary one, so that ready-made graphs keep their edges inside it. */
static void enter_mode_of(tr_runtime *rt, const scope *s) {
    tracker *t = active_tracker(rt);
    t->manual_from = s->is_manual ? MIN(t->manual_from, next_task(rt)) : NO_TASK;
}

tr_status scope_push(tr_runtime *rt, tr_scope_kind kind, const char *site) {
    scope s = {.serial = ++rt->last_scope_serial,
               .site = site,
               .first_task = next_task(rt),
               .is_manual = kind == TR_SCOPE_MANUAL};
    if (rt->scopes.count > MAX_SCOPE_DEPTH)
        return graph_refuse(rt, TR_ERR_SCOPE,
                            "%s: %d scopes are open already; is a tr_scope_end missing?", site,
                            MAX_SCOPE_DEPTH);
    if (!vector_push(&rt->scopes, s))
        return graph_refuse(rt, TR_ERR_MEMORY, "%s: out of memory for another scope", site);
    enter_mode_of(rt, &s);
    if (PROFILING(rt->profiling))
        profiling_scope_begun(rt);
    return TR_OK;
}

void scope_pop(tr_runtime *rt) {
    scope *s = innermost_scope(rt);
    if (s->blocks.first)
        heap_close_scope(active_heap(rt), s->blocks,
                         task_ring_span(&rt->ring, s->first_task, next_task(rt)));
    if (--rt->scopes.count > 0)
        enter_mode_of(rt, innermost_scope(rt));
}

tr_status tr_scope_begin_at(tr_runtime *rt, tr_scope_kind kind, const char *site) {
    if (called_from_kernel(rt, "tr_scope_begin"))
        return TR_ERR_STATE;
    site = site ? site : "(unknown)";
    if ((unsigned)kind > TR_SCOPE_MANUAL)
        return tr_refuse(rt, TR_ERR_ARGUMENT, "%s: %d is not a tr_scope_kind", site, (int)kind);
    return recorder_fail(rt, scope_push(rt, kind, site));
}

tr_status tr_scope_end(tr_runtime *rt) {
    if (called_from_kernel(rt, "tr_scope_end"))
        return TR_ERR_STATE;
    if (rt->scopes.count <= (rt->recorder ? rt->recorder->scope_depth : 1))
        return tr_refuse(rt, TR_ERR_SCOPE, "tr_scope_end has no tr_scope_begin to match%s",
                         rt->recorder ? " in this recording" : "");
    const timed_phase phase = phase_begin(rt);
    if (PROFILING(rt->profiling))
        profiling_scope_ending(rt);
    scope_pop(rt);
    phase_end(rt, PHASE_SCOPE_END, phase);
    return TR_OK;
}
