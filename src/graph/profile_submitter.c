/* What a profile learns from the submitter: tasks, edges, scopes and its own time. */
#include "graph/profiling.h"
#include "graph/recording.h"

#include <stdlib.h>
#include <sys/mman.h>

static size_t notes_bytes(const tr_runtime *rt) { return rt->ring.most_slots * sizeof(slot_note); }

tr_status profiling_open(tr_runtime *rt, profile_machine machine) {
    const tr_profile_options *o = &rt->options.profile;
    if (!o->swimlane && !o->counters && !o->dump)
        return TR_OK;
    profiling *g = rt->profiling = zeroed_lines(sizeof *g);
    void *notes = g ? mmap(NULL, notes_bytes(rt), PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0)
                    : MAP_FAILED;
    if (notes != MAP_FAILED)
        g->slots = notes;
    if (notes == MAP_FAILED || !lineage_init(&g->lineage))
        return graph_refuse(rt, TR_ERR_MEMORY, "out of memory for the profile");
    machine.place = (rank_place){rt->rank, rt->world->size, rt->world->count == rt->world->size};
    message why = {0};
    tr_status status = profile_open(o, &machine, &g->profile, &why);
    if (status != TR_OK)
        return graph_refuse(rt, status, "%s", why.text);
    g->level = o->swimlane;
    g->is_on = true;
    if (o->dump) /* a task that runs inside tr_submit never completes as others do */
        rt->platform->allows_direct = false;
    g->epoch = 1;
    profiling_scope_begun(rt);
    return TR_OK;
}

void profiling_destroy(tr_runtime *rt) {
    profiling *g = rt->profiling;
    if (g->profile)
        profile_destroy(g->profile);
    if (g->slots)
        munmap(g->slots, notes_bytes(rt));
    lineage_destroy(&g->lineage);
    catalogue_destroy(&g->scope_keys);
    free(g->scopes.items);
    free(g);
    rt->profiling = NULL;
}

static void stop(profiling *g) {
    g->is_on = false;
    g->level = 0;
}

/* Takes the profile's lock. A file with a name or an edge missing would mislead. */
static void give_up(profiling *g) {
    pthread_mutex_lock(&g->profile->lock);
    g->profile->lacked_memory = true;
    pthread_mutex_unlock(&g->profile->lock);
    stop(g);
}

/* With the lock held. */
static uint32_t text_number(profile *p, const char *text) {
    uint32_t number = catalogue_number(&p->texts, text, strlen(text));
    p->lacked_memory |= number == NOT_CATALOGUED;
    return number;
}

/* ---- Scopes ---- */

static scope_record *innermost_record(profiling *g) {
    return &g->scopes.items[g->scopes.count - 1];
}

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

/* The ring's own count includes finished tasks whose slots nobody has needed yet. */
OFF_PATH static void sample_rings(tr_runtime *rt, uint32_t unpublished) {
    profiling *g = rt->profiling;
    uint64_t unfinished = g->tasks_with_kernels - (tasks_done(g->profile) - g->done_before);
    raise_peaks(innermost_record(g),
                &(scope_record){.peak_tasks = MIN(unfinished, rt->ring.live + unpublished),
                                .task_window = rt->ring.capacity,
                                .peak_heap_bytes = rt->heap.held_bytes - rt->heap.free_bytes,
                                .heap_bytes = rt->heap.held_bytes});
}

/* Adds what an open scope has seen to its line's record, and to the scope around it. */
static void report_scope(profiling *g, size_t depth) {
    scope_record *open = &g->scopes.items[depth];
    profile *p = g->profile;
    if (depth > 0)
        raise_peaks(open - 1, open);
    pthread_mutex_lock(&p->lock);
    uint32_t number = catalogue_number(&g->scope_keys, open, offsetof(scope_record, times_opened));
    if (number == p->scopes.count)
        (void)vector_push(&p->scopes, (scope_record){.site = open->site, .depth = open->depth});
    if (number < p->scopes.count) {
        p->scopes.items[number].times_opened += open->times_opened;
        raise_peaks(&p->scopes.items[number], open);
    }
    p->lacked_memory |= number >= p->scopes.count;
    pthread_mutex_unlock(&p->lock);
    open->times_opened = 0;
}

static void report_open_scopes(profiling *g) {
    for (size_t depth = g->scopes.count; depth-- > 0;)
        report_scope(g, depth);
}

static void mirror_manual_scope(tr_runtime *rt, const scope *s) {
    tracker *t = &rt->profiling->lineage.tracker;
    t->manual_from =
        s->is_manual ? MIN(t->manual_from, lineage_id(rt->profiling->next_number)) : NO_TASK;
}

OFF_PATH void profiling_scope_begun(tr_runtime *rt) {
    profiling *g = rt->profiling;
    const scope *s = innermost_scope(rt);
    if (!g->is_on || rt->recorder)
        return;
    mirror_manual_scope(rt, s);
    scope_record opened = {NO_TEXT, (uint32_t)g->scopes.count, .times_opened = 1};
    if (s->site) {
        pthread_mutex_lock(&g->profile->lock);
        opened.site = text_number(g->profile, s->site);
        pthread_mutex_unlock(&g->profile->lock);
    }
    if (!vector_push(&g->scopes, opened))
        give_up(g);
}

OFF_PATH void profiling_scope_ending(tr_runtime *rt) {
    profiling *g = rt->profiling;
    if (!g->is_on || rt->scopes.count != g->scopes.count) /* or it is a recording's */
        return;
    sample_rings(rt, 0);
    report_scope(g, --g->scopes.count);
    mirror_manual_scope(rt, innermost_scope(rt) - 1);
}

OFF_PATH void profiling_allocated(tr_runtime *rt, const tr_tensor *t) {
    if (profiling_wants_edges(rt) && !rt->recorder)
        lineage_renew(&rt->profiling->lineage, t);
}

/* ---- Tasks ---- */

static origin_record origin_of(profile *p, const call *c) {
    const mix *m = call_mix(c);
    origin_record origin = {.site = c->site ? text_number(p, c->site) : NO_TEXT,
                            .kernel_count = m ? (uint32_t)m->count : c->fn != NULL,
                            .kernels = {NO_TEXT, NO_TEXT, NO_TEXT}};
    for (uint32_t i = 0; i < origin.kernel_count; i++) {
        origin.kernels[i] = text_number(p, kernel_name(m ? m->kernels[i].name : c->name));
        origin.on_cube |= (m ? m->kernels[i].core == TR_CUBE : c->flags & CALL_ON_CUBE) << i;
    }
    return origin;
}

static inline uint8_t origin_flags(const call *c) {
    return (c->flags & (CALL_ON_CUBE | CALL_MIX)) | (c->fn ? 0 : CALL_SYNC_START);
}

OFF_PATH static void look_up_origin(profiling *g, const call *c, cached_origin *cached) {
    profile *p = g->profile;
    pthread_mutex_lock(&p->lock);
    origin_record origin = origin_of(p, c);
    uint32_t number = catalogue_number(&p->origins, &origin, sizeof origin);
    p->lacked_memory |= number == NOT_CATALOGUED;
    pthread_mutex_unlock(&p->lock);
    /* The call's own name is not all of a MIX task's. */
    *cached = (cached_origin){c->name, c->site, c->flags & CALL_MIX ? 0 : g->epoch, number,
                              origin_flags(c)};
}

OFF_PATH static bool is_dumped(const profile *p, const call *c) {
    const mix *m = call_mix(c);
    for (int i = 0; m && i < m->count; i++)
        if (dump_wants(p, kernel_name(m->kernels[i].name)))
            return true;
    return c->fn != replay_patch_params && dump_wants(p, kernel_name(c->name));
}

uint64_t profiling_number(tr_runtime *rt, const task *t) {
    profiling *g = rt->profiling;
    profile *p = g->profile;
    const call *c = t->call;
    const uint64_t number = g->next_number++;
    *profiling_note(rt, t) = (slot_note){number, .is_dumped = p->dumped_kernels && is_dumped(p, c)};
    if (!g->is_on)
        return number;
    cached_origin *cached = &g->origins[hash_word((uintptr_t)c->name + 3 * (uintptr_t)c->site) >>
                                        (64 - ORIGIN_CACHE_BITS)];
    if (cached->name != c->name || cached->site != c->site || cached->epoch != g->epoch ||
        cached->flags != origin_flags(c))
        look_up_origin(g, c, cached);
    pool_write(&p->tasks, task_record, number, cached->origin, (uint32_t)rt->scopes.count - 1);
    g->tasks_with_kernels += c->fn != NULL;
    if (number % RING_SAMPLE_TASKS == 0 || number < RING_SAMPLE_TASKS || p->tick_ns)
        sample_rings(rt, 1);
    return number;
}

OFF_PATH static void follow_explicit_edges(tr_runtime *rt, const tr_task *spec, uint64_t number) {
    for (int i = 0; i < spec->after_count; i++)
        lineage_follow_named(&rt->profiling->lineage, spec->after[i]);
    if (spec->id)
        lineage_name(&rt->profiling->lineage, rt->ring.head, number);
}

HOT_PATH OFF_PATH void profiling_submit(tr_runtime *rt, const tr_task *spec, const task *t) {
    const uint64_t number = profiling_number(rt, t);
    if (!profiling_wants_edges(rt))
        return;
    lineage *l = &rt->profiling->lineage;
    lineage_begin(l, number);
    if (spec->after_count > 0 || spec->id)
        follow_explicit_edges(rt, spec, number);
    lineage_access(l, t->call, number);
    lineage_write(l, number, &rt->profiling->profile->edges);
}

/* ---- Time, waits and the end ---- */

int64_t profiling_now(tr_runtime *rt) {
    int64_t tick_ns = rt->profiling->profile->tick_ns;
    return tick_ns ? rt->platform->modelled_ns(rt->platform) / tick_ns : host_ticks();
}

void profiling_write_phase(tr_runtime *rt, orchestrator_phase kind, timed_phase phase,
                           int64_t end) {
    pool_write(&rt->profiling->profile->orchestrator, phase_record, phase.start, end, kind,
               (uint32_t)(rt->profiling->next_number - phase.first_number));
}

OFF_PATH void profiling_will_wait(tr_runtime *rt) {
    if (rt->profiling->is_on)
        sample_rings(rt, 0);
}

OFF_PATH void profiling_drained(tr_runtime *rt) {
    profiling *g = rt->profiling;
    profile *p = g->profile;
    if (!g->is_on)
        return;
    g->tasks_with_kernels = 0;
    g->done_before = tasks_done(p);
    report_open_scopes(g); /* for a program that exits now */
    if (g->lineage.tracker.ledger.lost_track)
        give_up(g);
    if (error_status(&rt->error) != TR_OK && p->run_error.length == 0) {
        pthread_mutex_lock(&p->lock);
        message_add(&p->run_error, "the run failed: %s", rt->error.message.text);
        pthread_mutex_unlock(&p->lock);
    }
    message why;
    why.length = 0;
    if (profile_check_file(p, &why) != TR_OK) {
        error_report(&rt->error, TR_ERR_FILE, "%s", why.text);
        stop(g);
    }
}

static void wind_up(profiling *g) {
    if (g->is_on)
        report_open_scopes(g);
    if (g->lineage.tracker.ledger.lost_track)
        give_up(g);
    stop(g);
}

void profiling_finish(tr_runtime *rt) {
    if (!rt->profiling->profile)
        return;
    wind_up(rt->profiling);
    profile_finish_unattended(rt->profiling->profile, false);
}

tr_status tr_profile_finish(tr_runtime *rt) {
    tr_status status = graph_check_running(rt, "tr_profile_finish");
    if (status != TR_OK || !rt->profiling || profile_is_finished(rt->profiling->profile))
        return status;
    /* After a wait that gave up, another would too, and what has finished is worth having. */
    bool is_early = rt->gave_up != TR_OK;
    if (!is_early) {
        task_span all = task_ring_span(&rt->ring, rt->tracker.ledger.drained, rt->ring.head);
        is_early = graph_wait_span(rt, all, WAIT_FOR_ALL) != TR_OK;
    }
    if (is_early) {
        pthread_mutex_lock(&rt->profiling->profile->lock);
        message_add(&rt->profiling->profile->run_error, "the run was cut short: %s",
                    rt->last_message.text);
        pthread_mutex_unlock(&rt->profiling->profile->lock);
    } else {
        profiling_drained(rt);
    }
    message why = {0};
    wind_up(rt->profiling);
    status = profile_finish(rt->profiling->profile, is_early, &why);
    return status == TR_OK ? TR_OK : graph_refuse(rt, status, "%s", why.text);
}
