/* The ranks of one run, as one process sees them. Every runtime has a world; one from tr_open has
 * it to itself. All its runtimes are opened before any rank starts, and closed after all have
 * ended, one at a time and by one thread. So a rank may touch another's state without pinning it.
 */
#ifndef TILERUN_GRAPH_WORLD_H
#define TILERUN_GRAPH_WORLD_H

#include "base/error.h"
#include "graph/signal_table.h"

typedef struct world world;

/* The start of the state that a later layer hangs on a runtime or a world, usually at first use. */
typedef struct attachment {
    void (*close)(struct attachment *self);
} attachment;

/* Closed in this order: a runtime's once its tasks have finished, a world's after its runtimes. */
typedef enum attachment_slot {
    ATTACHED_DMA,
    ATTACHED_WINDOWS,
    ATTACHED_CHECKER,
    ATTACHED_SIMULATION,
    ATTACHMENT_SLOTS
} attachment_slot;

void attachments_close(attachment **attached);

/* The ranks in other processes. With these, this process holds exactly one rank, and a stall is no
 * hang: it lasts until world_poll() or world_fail() ends it, or world_note_alone() is called. */
typedef struct outside outside;
struct outside {
    int rank, size;
    int cpu_sharers;  /* ranks that run on the CPUs that this process may use, itself included */
    int node_sharers; /* and those that share its memory */

    /* The runtime is open, and the rank is about to start. Not called if opening failed. */
    void (*begin)(outside *o, world *w);
    /* For a loop that spins on a signal: takes in what other nodes have sent. NULL on one node. */
    void (*progress)(outside *o);
    /* This rank has failed, and others may be waiting for it. Called once at most. */
    void (*failed)(outside *o, tr_status status, const char *text);
    /* The runtime has closed, with this status and message. Returns the whole run's, and frees. */
    tr_status (*leave)(outside *o, tr_status status, message *why);
};

struct world {
    /* Fixed while ranks run. */
    int size;              /* ranks in all */
    int count;             /* ranks in this process: all of them, or one */
    tr_runtime **runtimes; /* `count` of them, by rank */
    outside *outside;      /* or NULL */
    bool is_crowded;       /* more threads than CPUs, so spinning only delays the awaited one */

    pthread_mutex_t lock; /* guards `attached` and what hangs there; never held across a wait */
    attachment *attached[ATTACHMENT_SLOTS];

    _Atomic bool is_alone;       /* stored with release, after the others' last signals */
    bool has_told_outside;       /* the submitter's */
    _Atomic int64_t yields_from; /* relaxed: a hint, for world_give_way() */
    first_error failure;         /* of the first rank to fail for good */
    _Atomic bool has_failed;     /* stored with release once that is set */
    /* A rank that has long been stalled and holds an error, or NULL. Stored with release, and
     * cleared under the lock before it can take that error. */
    _Atomic(tr_runtime *) stuck;
    signal_table signals;

    /* Relaxed: hints, for world_give_way(). */
    alignas(TR_CACHE_LINE) _Atomic uintptr_t last_yielder; /* an address on its stack */
    _Atomic int last_yielders_cpu;
    _Atomic int64_t moves_from;
};

/* Returns NULL if there is no memory. */
world *world_create(int count, outside *o);
void world_destroy(world *w);

/* A rank has failed for good, and the text says which and why. From now on, a wait that might be
 * for another process ends with TR_ERR_PEER. Any thread may call it, and the first call counts. */
void world_fail(world *w, tr_status status, const char *text);

/* The same for the submitter of a rank that has itself failed, which also tells the outside. */
void world_fail_rank(tr_runtime *rt, tr_status status, const char *text);

/* For a thread that has spun for `spent` ns, waiting for what another rank may bring about. That
 * rank may need this very CPU, so it offers it. Returns false if the thread had better sleep. */
bool world_give_way(world *w, int64_t spent);

/* Whether a rank in another process may still act. */
bool world_has_others(const world *w);

/* Every other process has ended and its signals have arrived, so a stall is a hang again. */
void world_note_alone(world *w);

/* Wakes whatever waits for a signal that another process has written. Any thread may call it, from
 * the rank's start until its runtime's attachments have closed. */
void world_poll(world *w);

#endif
