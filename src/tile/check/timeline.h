/* When a core's pipes run, and what each knows to be finished: virtual time and a vector clock. */
#ifndef TILERUN_TILE_CHECK_TIMELINE_H
#define TILERUN_TILE_CHECK_TIMELINE_H

#include "base/vector.h"
#include "tile/check/issued.h"

enum { CORE_PIPES = TR_PIPE_ALL };

/* Accesses are numbered from 1 in program order, across all pipes. */
typedef uint64_t access_number;

/* A point in a kernel's run. The time is one possible schedule's; `done` holds in every one. */
typedef struct moment {
    double cycles;
    access_number done[CORE_PIPES]; /* each pipe's accesses up to this one have finished */
} moment;

/* A zeroed timeline is a kernel's start. */
typedef struct timeline {
    /* What each pipe's next instruction waits for. S queues them all, so its gate holds for all. */
    moment gate[CORE_PIPES];
    moment queued; /* only `done`: the last access queued on each pipe */
    double idle_at[CORE_PIPES];
    access_number accesses;
    access_number before_store_flag; /* S's last, when the last flag that MTE3 took was set */
} timeline;

const char *pipe_label(tr_pipe pipe);

/* The last access on `other` that surely finishes before the next instruction on `pipe` starts. */
static inline access_number timeline_known(const timeline *t, tr_pipe pipe, tr_pipe other) {
    return MAX(t->gate[pipe].done[other], t->gate[TR_PIPE_S].done[other]);
}

static inline double timeline_now(const timeline *t) { return t->gate[TR_PIPE_S].cycles; }

/* Holds back the pipe's later work, in time alone. */
static inline void timeline_delay(timeline *t, tr_pipe pipe, double cycles) {
    t->gate[pipe].cycles = MAX(t->gate[pipe].cycles, cycles);
}

/* The soonest that the pipe's next instruction can start. */
static inline double timeline_next_start(const timeline *t, tr_pipe pipe) {
    const double gate = MAX(t->gate[pipe].cycles, timeline_now(t));
    return MAX(gate, t->idle_at[pipe]);
}

/* Queues the instruction, and returns when it ends. */
double timeline_run(timeline *t, const issued *instruction);

static inline access_number timeline_number_access(timeline *t, tr_pipe pipe) {
    return t->queued.done[pipe] = ++t->accesses;
}

/* When everything queued on the pipe so far has finished. The gate of S need not be part of it,
 * since that holds for whichever pipe waits. */
moment timeline_drained(const timeline *t, tr_pipe pipe);

/* Holds back the pipe's later work until then. */
void timeline_hold(timeline *t, tr_pipe pipe, const moment *until);

void timeline_drain_all(timeline *t);

#endif
