/* What the graph asks of whatever runs its tasks. The platform in turn admits tasks from the ring
 * (task_ring.h), runs them (context.h) and completes them (task.h). */
#ifndef TILERUN_GRAPH_PLATFORM_H
#define TILERUN_GRAPH_PLATFORM_H

#include "graph/context.h"

/* Why the submitter waits, which says what else it may do meanwhile. */
typedef enum wait_purpose {
    WAIT_FOR_ONE,  /* for this task only: it must not get caught in an unrelated kernel */
    WAIT_FOR_ALL,  /* for every task in the end: it may run any */
    WAIT_FOR_ROOM, /* likewise, and other tasks finishing would serve as well as this one */
} wait_purpose;

typedef enum wait_result {
    WAIT_FINISHED,
    WAIT_PROGRESSED, /* only for WAIT_FOR_ROOM: other tasks may have finished */
    WAIT_STALLED,    /* no kernel is running, and none can start or resume */
    WAIT_TIMED_OUT,  /* or graph_is_interrupted() has said so */
} wait_result;

typedef struct platform platform;
struct platform {
    /* Tasks were published, which must start with no further call; or direct_watch() is due. */
    void (*submitted)(platform *p);
    wait_result (*wait)(platform *p, task *t, wait_purpose purpose);
    /* Continues kernels and settles conditions, linked by `next`. Any thread may call it; `from` is
     * the caller, if that is one of this platform's executors. */
    void (*resume)(platform *p, executor *from, waiter *woken);
    uint64_t (*worker_calls)(platform *p, int worker);
    /* Every task has finished. */
    void (*close)(platform *p);

    /* Whether a kernel that spins keeps anything from running. NULL where none may spin. */
    bool (*has_work)(platform *p);

    /* For a simulator; NULL otherwise. Its ranks take turns, so a stall there is every rank's. */
    void (*rank_begins)(platform *p);
    void (*rank_ends)(platform *p);
    void (*copy_queued)(platform *p, int channel); /* for the DMA engine, which it runs */
    /* Adds to the report of a hang. */
    void (*explain_stall)(platform *p, message *m);
    void (*summarise)(platform *p, message *m);
    int64_t (*modelled_ns)(platform *p);

    /* For a device with memory of its own; NULL otherwise. It takes a replay whole, as the first of
     * its tasks, and may keep something in the graph's `on_device` until it is told to forget it.
     */
    void (*forget_graph)(platform *p, tr_graph *graph);
    tr_status (*transfer)(platform *p, const tr_tensor *view, void *array, bool to_view);
    void (*raise)(platform *p, int32_t *signal, tr_update update, int32_t value);
    void (*cancelled)(platform *p); /* tr_cancel has failed every task */

    /* Whether the submitter may run kernels itself; see direct.h. If one of those blocks, the
     * platform is given its context to resume, and must complete its task when it returns. */
    bool allows_direct;
};

#endif
