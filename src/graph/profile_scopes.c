/* The most of each ring that is in use while a scope is open, gathered by the line that opens it.
 */
#include "graph/profiling.h"

static void raise_peaks(scope_record *to, const scope_record *from) {
    to->peak_tasks = MAX(to->peak_tasks, from->peak_tasks);
    to->task_window = MAX(to->task_window, from->task_window);
    to->peak_heap_bytes = MAX(to->peak_heap_bytes, from->peak_heap_bytes);
    to->heap_bytes = MAX(to->heap_bytes, from->heap_bytes);
}

static uint64_t tasks_done(const profile *p) {
    uint64_t done = 0;
    for (int i = 0; i < p->thread_count + !p->tick_ns; i++)
        done += atomic_load_explicit(&p->threads[i].tasks_done, memory_order_relaxed);
    return done;
}

static void note_peaks(tr_runtime *rt) {
    profiling *g = rt->profiling;
    raise_peaks(&g->scopes.items[g->scopes.count - 1].peaks,
                &(scope_record){.peak_tasks = g->unfinished,
                                .task_window = rt->ring.capacity,
                                .peak_heap_bytes = rt->heap.held_bytes - rt->heap.free_bytes,
                                .heap_bytes = rt->heap.held_bytes});
}

/* The ring's own count includes finished tasks whose slots nobody has needed yet. */
OFF_PATH void profiling_count_unfinished(tr_runtime *rt, uint32_t unpublished) {
    profiling *g = rt->profiling;
    if (!g->is_on)
        return;
    const uint64_t done = tasks_done(g->profile), live = (uint64_t)rt->ring.live + unpublished;
    if (live == 0) { /* skipped and failed tasks never count as done */
        g->tasks_with_kernels = 0;
        g->done_before = done;
    }
    g->unfinished = MIN(g->tasks_with_kernels - (done - g->done_before), live);
    note_peaks(rt);
}

/* Adds what an open scope has seen to its line's record, and to the scope around it. */
static void report_scope(profiling *g, size_t depth) {
    open_scope *open = &g->scopes.items[depth];
    raise_peaks(&g->profile->scopes.items[open->record], &open->peaks);
    if (depth > 0)
        raise_peaks(&open[-1].peaks, &open->peaks);
}

void profiling_report_open_scopes(tr_runtime *rt) {
    profiling_count_unfinished(rt, 0);
    for (size_t depth = rt->profiling->scopes.count; rt->profiling->is_on && depth-- > 0;)
        report_scope(rt->profiling, depth);
}

static uint32_t record_for(profiling *g, const char *site, uint32_t depth) {
    profile *p = g->profile;
    pthread_mutex_lock(&p->lock);
    const scope_record key = {.site = profile_text(p, site), .depth = depth};
    uint32_t number = catalogue_number(&g->scope_keys, &key, offsetof(scope_record, times_opened));
    if (number == p->scopes.count && !vector_push(&p->scopes, key))
        number = NOT_CATALOGUED;
    pthread_mutex_unlock(&p->lock);
    return number;
}

/* Entering one manual scope from another changes nothing either. */
static void log_change_of_kind(profiling *g, const scope *from, const scope *to) {
    if (profiling_wants_edges(g) && from->is_manual != to->is_manual)
        journal_add(&g->journal, JOURNAL_MANUAL, to->is_manual, 0);
}

OFF_PATH void profiling_scope_begun(tr_runtime *rt) {
    static const char no_kernel[] = "";
    profiling *g = rt->profiling;
    const scope *s = innermost_scope(rt);
    const uint32_t depth = (uint32_t)g->scopes.count;
    if (!g->is_on || rt->recorder)
        return;
    if (depth > 0)
        log_change_of_kind(g, s - 1, s);
    cached_line *line = profiling_line(g, no_kernel, s->site, depth);
    if (line->epoch != g->epoch)
        line->number = record_for(g, s->site, depth);
    line->epoch = g->epoch;
    if (line->number != NOT_CATALOGUED &&
        vector_push(&g->scopes, (open_scope){.record = line->number}))
        g->profile->scopes.items[line->number].times_opened++;
    else
        profiling_give_up(g);
}

OFF_PATH void profiling_scope_ending(tr_runtime *rt) {
    profiling *g = rt->profiling;
    if (!g->is_on || rt->scopes.count != g->scopes.count) /* or it is a recording's */
        return;
    note_peaks(rt);
    report_scope(g, --g->scopes.count);
    log_change_of_kind(g, innermost_scope(rt), innermost_scope(rt) - 1);
}
