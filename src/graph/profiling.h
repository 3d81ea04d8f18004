/* What the graph tells a profile: the submitter's side in profile_submitter.c, and that of whoever
 * runs tasks in profile_kernels.c. Each call sits behind PROFILING(rt->profiling). */
#ifndef TILERUN_GRAPH_PROFILING_H
#define TILERUN_GRAPH_PROFILING_H

#include "graph/graph.h"
#include "graph/lineage.h"
#include "profile/profile.h"

#define ORIGIN_CACHE_BITS 6

/* Text may change once its tasks have finished, so each wait empties the cache of these. */
typedef struct cached_origin {
    const char *name, *site;
    uint64_t epoch;
    uint32_t origin;
    uint8_t flags;
} cached_origin;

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
    int level; /* 0 once the profile is finished */
    bool is_on;
    cached_origin origins[1 << ORIGIN_CACHE_BITS];
    lineage lineage;

    catalogue scope_keys;        /* numbered as the profile's scope records are */
    VECTOR(scope_record) scopes; /* the open ones, with their peaks so far */
    uint64_t tasks_with_kernels; /* since the last tr_wait, like the next */
    uint64_t done_before;
} profiling;

/* ---- profile_submitter.c ---- */

/* For a platform, before it starts any core. Does nothing unless the options ask for a profile. */
tr_status profiling_open(tr_runtime *rt, profile_machine machine);

/* For a program that has not called tr_profile_finish. */
void profiling_finish(tr_runtime *rt);
void profiling_destroy(tr_runtime *rt);

/* Numbers the task, whose call is set, and returns its number. Its edges are the caller's to list.
 */
uint64_t profiling_number(tr_runtime *rt, const task *t);

/* That and its edges, for a task of the user's. */
void profiling_submit(tr_runtime *rt, const tr_task *spec, const task *t);

static inline bool profiling_wants_edges(const tr_runtime *rt) {
    return rt->profiling->level >= LEVEL_DISPATCH;
}

void profiling_scope_begun(tr_runtime *rt);
void profiling_scope_ending(tr_runtime *rt);
void profiling_allocated(tr_runtime *rt, const tr_tensor *t);

/* The submitter is about to wait. And tr_wait has found every task finished. */
void profiling_will_wait(tr_runtime *rt);
void profiling_drained(tr_runtime *rt);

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
