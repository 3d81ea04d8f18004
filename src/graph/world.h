/* The ranks of one run, as one process sees them. Every runtime has a world; one from tr_open has
 * it to itself. All its runtimes are opened before any rank starts, and closed after all have
 * ended, one at a time and by one thread. So a rank may touch another's state without pinning it.
 */
#ifndef TILERUN_GRAPH_WORLD_H
#define TILERUN_GRAPH_WORLD_H

#include "graph/signal_table.h"

typedef struct world world;

/* The start of the state that a later layer hangs on a runtime or a world, usually at first use. */
typedef struct attachment {
    void (*close)(struct attachment *self);
} attachment;

/* Closed in this order: a runtime's once its tasks have finished, a world's after its runtimes. */
typedef enum attachment_slot {
    ATTACHED_COLLECTIVES,
    ATTACHED_DMA,
    ATTACHED_WINDOWS,
    ATTACHED_CHECKER,
    ATTACHED_SIMULATION,
    ATTACHMENT_SLOTS
} attachment_slot;

void attachments_close(attachment **attached);

/* The ranks in other processes. With these, this process holds exactly one rank. */
typedef struct outside outside;
struct outside {
    int rank, size;
    int cpu_sharers; /* ranks that run on the CPUs that this process may use, itself included */
    world *world;    /* set before the rank starts */

    /* Sees every notify first. Returns true if the signal is not in this process's memory, having
     * sent the update. `k` is NULL for tr_raise; otherwise it may fail the kernel. */
    bool (*notify)(outside *o, tr_ctx *k, int32_t *signal, tr_update update, int32_t value);
    /* Called often while something waits for a signal, by any thread and by several at once. It
     * must not block. This is the place to call world_fail() for a peer that has failed or died. */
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

    first_error failure; /* of the first rank to fail for good */
    signal_table signals;
};

/* Returns NULL if there is no memory. */
world *world_create(int count, outside *o);
void world_destroy(world *w);

/* A rank has failed for good, and the text says which and why. From now on, a wait that might be
 * for another process ends with TR_ERR_PEER. Any thread may call it, and the first call counts. */
void world_fail(world *w, tr_status status, const char *text);

#endif
