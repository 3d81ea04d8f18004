#include "graph/profiling.h"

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
    if (notes == MAP_FAILED)
        return graph_refuse(rt, TR_ERR_MEMORY, "out of memory for the profile");
    machine.place = (rank_place){rt->rank, rt->world->size, rt->world->count == rt->world->size};
    machine.write_edges = journal_write_edges;
    message why = {0};
    tr_status status = profile_open(o, &machine, &g->profile, &why);
    if (status != TR_OK)
        return graph_refuse(rt, status, "%s", why.text);
    g->level = o->swimlane;
    g->journal.pool = &g->profile->journal;
    g->is_on = true;
    if (o->dump) /* a task that runs inside tr_submit never completes as others do */
        rt->platform->allows_direct = false;
    g->epoch = 1;
    profiling_scope_begun(rt);
    if (g->is_on)
        return TR_OK;
    profiling_destroy(rt);
    return graph_refuse(rt, TR_ERR_MEMORY, "out of memory for the profile");
}

void profiling_destroy(tr_runtime *rt) {
    profiling *g = rt->profiling;
    if (g->profile)
        profile_destroy(g->profile);
    if (g->slots)
        munmap(g->slots, notes_bytes(rt));
    catalogue_destroy(&g->scope_keys);
    free(g->scopes.items);
    free(g);
    rt->profiling = NULL;
}

static void stop(profiling *g) {
    g->is_on = false;
    g->level = 0;
}

void profiling_give_up(profiling *g) {
    pthread_mutex_lock(&g->profile->lock);
    g->profile->lacked_memory = true;
    pthread_mutex_unlock(&g->profile->lock);
    stop(g);
}

int64_t profiling_now(tr_runtime *rt) {
    int64_t tick_ns = rt->profiling->profile->tick_ns;
    return tick_ns ? rt->platform->modelled_ns(rt->platform) / tick_ns : host_ticks();
}

void profiling_write_phase(tr_runtime *rt, orchestrator_phase kind, timed_phase phase,
                           int64_t end) {
    profile_write_phase(
        &rt->profiling->profile->orchestrator,
        (phase_record){phase.start, end, kind,
                       (uint32_t)(rt->profiling->next_number - phase.first_number)});
}

OFF_PATH void profiling_drained(tr_runtime *rt) {
    profiling *g = rt->profiling;
    profile *p = g->profile;
    if (!g->is_on)
        return;
    /* A wait that had nothing left to wait for is a barrier all the same. */
    if (g->next_number != g->numbers_drained)
        phase_end(rt, PHASE_WAIT, phase_begin(rt));
    g->numbers_drained = g->next_number;
    profiling_report_open_scopes(rt); /* for a program that exits now */
    if (error_status(&rt->error) != TR_OK && !g->has_failed) {
        g->has_failed = true;
        profile_note_error(p, "the run failed", rt->error.message.text);
    }
    message why;
    why.length = 0;
    if (profile_check_file(p, &why) != TR_OK) {
        error_report(&rt->error, TR_ERR_FILE, "%s", why.text);
        stop(g);
    }
}

static void wind_up(tr_runtime *rt) {
    profiling_report_open_scopes(rt);
    stop(rt->profiling);
}

void profiling_finish(tr_runtime *rt) {
    if (!rt->profiling->profile)
        return;
    wind_up(rt);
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
    if (is_early)
        profile_note_error(rt->profiling->profile, "the run was cut short", rt->last_message.text);
    else
        profiling_drained(rt);
    message why = {0};
    wind_up(rt);
    status = profile_finish(rt->profiling->profile, is_early, &why);
    return status == TR_OK ? TR_OK : graph_refuse(rt, status, "%s", why.text);
}
