/* What follows when a rank's submitter waits and none of its kernels can go on. The DMA engine or
 * another rank may yet wake one. Once nothing in the whole world can, the stall is a hang. */
#ifndef TILERUN_GRAPH_STALL_H
#define TILERUN_GRAPH_STALL_H

#include "base/error.h"
#include "graph/platform.h"

struct world;

typedef enum rank_phase { RANK_BUSY, RANK_STALLED, RANK_ENDED } rank_phase;

/* What the submitter does about a stall that nothing else ends. */
typedef enum stall_remedy {
    REPORT_HANG,
    GROW_RING,   /* which is also worth doing when other ranks are merely slow */
    REFUSE_CALL, /* the ring cannot grow */
} stall_remedy;

typedef struct stall_state {
    /* Counts the times that something outside the rank's workers has resumed its waiters. Raised
     * with release after that, and read with acquire. */
    alignas(TR_CACHE_LINE) _Atomic uint32_t wakeups;
    /* Lowered with release after the copy's own wakeups, and read with acquire before them. */
    _Atomic int copies_in_flight;
    bell bell;

    /* Others read these under the world's lock, and `wakeups_seen` only while it is stalled. */
    alignas(TR_CACHE_LINE) rank_phase phase;
    uint32_t wakeups_seen; /* before the platform's last wait */
    stall_remedy remedy;
} stall_state;

void stall_note_wakeup(tr_runtime *rt);
void stall_note_copy_started(tr_runtime *rt);
void stall_note_copy_landed(tr_runtime *rt);
void stall_note_rank_ended(tr_runtime *rt);

/* Makes each stalled submitter think again. */
void stall_note_change(struct world *w);

/* After graph_wait() has stalled. WAIT_PROGRESSED means that something has been woken, if only to
 * fail in a hang. WAIT_STALLED means that it is time for one of the other remedies. */
wait_result stall_outwait(tr_runtime *rt, stall_remedy remedy);

/* Says why the world's `stuck` rank failed, or returns false if there is none by now. */
bool stall_describe_stuck(struct world *w, message *m);

/* ---- hang.c ---- */

/* While no submitter runs: says which rank's error may be why others cannot go on, if any. */
bool hang_find_cause(struct world *w, message *cause);

/* Fails every waiter of every rank, and so every task behind them, and says why. If kernels nap
 * in a poll, it only wakes those. */
void hang_end(struct world *w);

#endif
