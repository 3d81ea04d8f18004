/* What a profile learns of each task as it is submitted. */
#include "graph/profiling.h"
#include "graph/recording.h"

static origin_record origin_of(profile *p, const call *c) {
    const mix *m = call_mix(c);
    origin_record origin = {.site = profile_text(p, c->site),
                            .kernel_count = m ? (uint32_t)m->count : c->fn != NULL,
                            .kernels = {NO_TEXT, NO_TEXT, NO_TEXT}};
    for (uint32_t i = 0; i < origin.kernel_count; i++) {
        origin.kernels[i] = profile_text(p, kernel_name(m ? m->kernels[i].name : c->name));
        origin.on_cube |= (m ? m->kernels[i].core == TR_CUBE : c->flags & CALL_ON_CUBE) << i;
    }
    return origin;
}

OFF_PATH static void look_up_origin(profiling *g, const call *c, cached_line *line) {
    profile *p = g->profile;
    pthread_mutex_lock(&p->lock);
    const origin_record origin = origin_of(p, c);
    line->number = catalogue_number(&p->origins, &origin, sizeof origin);
    p->lacked_memory |= line->number == NOT_CATALOGUED;
    pthread_mutex_unlock(&p->lock);
    line->epoch = c->flags & CALL_MIX ? 0 : g->epoch; /* it has names beside the call's own */
}

OFF_PATH static bool is_dumped(const profile *p, const call *c) {
    const mix *m = call_mix(c);
    for (int i = 0; m && i < m->count; i++)
        if (dump_wants(p, kernel_name(m->kernels[i].name)))
            return true;
    return c->fn != replay_patch_params && dump_wants(p, kernel_name(c->name));
}

/* Returns whether to log its edges, and then to call journal_end_task(). */
static inline bool number_task(tr_runtime *rt, const task *t) {
    profiling *g = rt->profiling;
    profile *p = g->profile;
    const call *c = t->call;
    const uint64_t number = g->next_number++;
    *profiling_note(rt, t) = (slot_note){number, .is_dumped = p->dumped_kernels && is_dumped(p, c)};
    if (!g->is_on)
        return false;
    cached_line *line =
        profiling_line(g, c->name, c->site, (c->flags & (CALL_ON_CUBE | CALL_MIX)) << 1 | !c->fn);
    if (line->epoch != g->epoch)
        look_up_origin(g, c, line);
    pool_write(&p->tasks, task_record, line->number, (uint32_t)rt->scopes.count - 1);
    g->tasks_with_kernels += c->fn != NULL;
    if (number % RING_SAMPLE_TASKS == 0 || number < RING_SAMPLE_TASKS || p->tick_ns)
        profiling_count_unfinished(rt, 1);
    journal_begin_task(&g->journal);
    return profiling_wants_edges(g);
}

HOT_PATH OFF_PATH void profiling_submit(tr_runtime *rt, const tr_task *spec, const task *t) {
    if (!number_task(rt, t))
        return;
    journal *j = &rt->profiling->journal;
    for (int i = 0; i < spec->after_count; i++)
        journal_add(j, JOURNAL_FOLLOW_ID, spec->after[i], 0);
    if (spec->id)
        journal_add(j, JOURNAL_ID, rt->ring.head, 0);
    for (const call_arg *arg = t->call->args, *end = arg + call_tensor_slots(t->call); arg < end;
         arg++)
        journal_access(j, arg);
    journal_end_task(j);
}

/* ---- A replay, whose tasks are numbered one after another ---- */

static void log_view(tr_runtime *rt, tr_arg_kind kind, const tr_tensor *view) {
    const layout *l = layout_of(&rt->tracker.layouts, view);
    const call_arg arg = tensor_arg(kind, view->data, l);
    if (l)
        journal_access(&rt->profiling->journal, &arg);
    else
        profiling_give_up(rt->profiling);
}

/* The first task and the last both stand for the whole graph. A refused one has no `params`. */
static void log_boundary(tr_runtime *rt, const tr_graph *graph, const tr_arg *params) {
    for (int i = 0; params && i < graph->param_count; i++)
        if (kind_is_tensor(params[i].kind))
            log_view(rt, params[i].kind, params[i].as.tensor);
    for (size_t i = 0; i < graph->fixed.count; i++)
        log_view(rt, graph->fixed.items[i].kind, &graph->fixed.items[i].view);
    journal_end_task(&rt->profiling->journal);
}

OFF_PATH void profiling_replay_first(tr_runtime *rt, tr_graph *graph, const tr_arg *params,
                                     const task *t) {
    graph->first_number = rt->profiling->next_number;
    if (!number_task(rt, t))
        return;
    if (graph->last_number)
        journal_add(&rt->profiling->journal, JOURNAL_FOLLOW, graph->last_number, 0);
    log_boundary(rt, graph, params);
}

HOT_PATH OFF_PATH void profiling_replay_node(tr_runtime *rt, const tr_graph *graph, size_t index,
                                             const task *t) {
    if (!number_task(rt, t))
        return;
    journal *j = &rt->profiling->journal;
    const node *n = &graph->nodes.items[index];
    if (n[0].first_edge == n[1].first_edge)
        journal_add(j, JOURNAL_FOLLOW, graph->first_number, 0);
    for (size_t e = n[0].first_edge; e < n[1].first_edge; e++)
        journal_add(j, JOURNAL_FOLLOW, graph->first_number + 1 + graph->edges.items[e], 0);
}

OFF_PATH void profiling_replay_last(tr_runtime *rt, tr_graph *graph, const tr_arg *params,
                                    const task *t) {
    graph->last_number = rt->profiling->next_number;
    if (!number_task(rt, t))
        return;
    journal *j = &rt->profiling->journal;
    journal_add(j, JOURNAL_FOLLOW, graph->first_number, 0);
    for (size_t i = 0; i < graph->sinks.count; i++)
        journal_add(j, JOURNAL_FOLLOW, graph->first_number + 1 + graph->sinks.items[i], 0);
    log_boundary(rt, graph, params);
}
