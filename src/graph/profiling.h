/* What the graph tells a profile. Each call sits behind PROFILING(rt->profiling). */
#ifndef TILERUN_GRAPH_PROFILING_H
#define TILERUN_GRAPH_PROFILING_H

#include "graph/graph.h"
#include "graph/journal.h"
#include "profile/profile.h"

#define LINE_CACHE_BITS 6

/* The number of an origin or of a scope's record, by the addresses of its texts. A text may change
 * once its tasks have finished, so each wait begins a new epoch. */
typedef struct cached_line {
    const char *name, *site;
    uint64_t epoch;
    uint32_t variant, number;
} cached_line;

typedef struct open_scope {
    uint32_t record;
    scope_record peaks; /* so far */
} open_scope;

/* Written before the slot's task is published, and then only by whoever holds the task. */
typedef struct slot_note {
    uint64_t number : 62;
    bool is_dumped : 1, has_started : 1;
} slot_note;

typedef struct profiling {
    /* Fixed. */
    profile *profile;
    slot_note *slots;

    /* The submitter's own. */
    alignas(TR_CACHE_LINE) uint64_t next_number, epoch;
    uint64_t numbers_drained; /* at the last tr_wait */
    int level;                /* 0 once the profile is finished */
    bool is_on, has_failed;
    journal journal;
    cached_line lines[1 << LINE_CACHE_BITS];

    catalogue scope_keys; /* numbered as the profile's scope records are */
    VECTOR(open_scope) scopes;
    uint64_t unfinished;         /* tasks, at the last count */
    uint64_t tasks_with_kernels; /* since the last tr_wait */
    uint64_t done_before;        /* that wait */
} profiling;

static inline bool profiling_wants_edges(const profiling *g) { return g->level >= LEVEL_DISPATCH; }

/* The cache's place for a line. Unless its epoch is the present one, the caller fills it in. */
static inline cached_line *profiling_line(profiling *g, const char *name, const char *site,
                                          uint32_t variant) {
    cached_line *line = &g->lines[hash_word((uintptr_t)name + 3 * (uintptr_t)site + variant) >>
                                  (64 - LINE_CACHE_BITS)];
    if (line->name != name || line->site != site || line->variant != variant)
        *line = (cached_line){.name = name, .site = site, .variant = variant};
    return line;
}

/* ---- profile_tasks.c: numbering tasks, whose calls are set, and logging their edges ---- */

void profiling_submit(tr_runtime *rt, const tr_task *spec, const task *t);
void profiling_replay_first(tr_runtime *rt, tr_graph *graph, const tr_arg *params, const task *t);
void profiling_replay_node(tr_runtime *rt, const tr_graph *graph, size_t index, const task *t);
void profiling_replay_last(tr_runtime *rt, tr_graph *graph, const tr_arg *params, const task *t);

/* ---- profile_scopes.c: how full the rings get ---- */

void profiling_scope_begun(tr_runtime *rt);
void profiling_scope_ending(tr_runtime *rt);
void profiling_count_unfinished(tr_runtime *rt, uint32_t unpublished);
void profiling_report_open_scopes(tr_runtime *rt);

/* ---- profiling.c: its beginning and end, and the submitter's time ---- */

/* For a platform, before it starts any core. Does nothing unless the options ask for a profile. */
tr_status profiling_open(tr_runtime *rt, profile_machine machine);

/* tr_wait has found every task finished. */
void profiling_drained(tr_runtime *rt);

/* Memory has run out, and a file with a name or an edge missing would mislead. */
void profiling_give_up(profiling *g);

/* For a program that has not called tr_profile_finish. */
void profiling_finish(tr_runtime *rt);
void profiling_destroy(tr_runtime *rt);

int64_t profiling_now(tr_runtime *rt);

/* An orchestrator phase lies between phase_begin() and phase_end(). */
typedef struct timed_phase {
    bool is_timed;
    int64_t start;
    uint64_t first_number;
} timed_phase;

void profiling_write_phase(tr_runtime *rt, orchestrator_phase kind, timed_phase phase, int64_t end);

static inline timed_phase phase_begin(tr_runtime *rt) {
    return PROFILING(rt->profiling) && rt->profiling->level >= LEVEL_ORCHESTRATOR
               ? (timed_phase){true, profiling_now(rt), rt->profiling->next_number}
               : (timed_phase){0};
}

static inline void phase_end(tr_runtime *rt, orchestrator_phase kind, timed_phase phase) {
    if (phase.is_timed)
        profiling_write_phase(rt, kind, phase, profiling_now(rt));
}

/* ---- profile_kernels.c ---- */

static inline slot_note *profiling_note(const tr_runtime *rt, const task *t) {
    return &rt->profiling->slots[t - rt->ring.slots];
}

/* Just before a task's first kernel, and just before it completes. */
void profiling_dump(tr_runtime *rt, const task *t, dump_stage stage);

/* On the fiber, for an executor that has a profile_core: in place of fn(k), and of leaving as
 * LEFT_BLOCKED. */
void profiling_run_kernel(tr_ctx *k, void (*fn)(tr_ctx *));
void profiling_block(tr_ctx *k);

/* A worker goes from one phase of scheduling to another. */
static inline void executor_phase(executor *e, uint32_t phase) {
    if (PROFILING(e->profile) && e->profile->level >= LEVEL_SCHEDULER &&
        e->profile->thread->phase.phase != phase)
        profile_switch(e->profile->thread, phase, host_ticks());
}

#endif
