/* What a simulator is told about the graph, beyond the tasks that it runs. While there is an
 * observer, a task is consumed only when the submitter has waited for it or needs its room. */
#ifndef TILERUN_GRAPH_OBSERVER_H
#define TILERUN_GRAPH_OBSERVER_H

#include "graph/task.h"

typedef enum signal_use {
    SIGNAL_SENDING, /* just before a kernel writes it */
    SIGNAL_LOOKING, /* just before a kernel reads it */
    SIGNAL_SEEN,    /* a kernel's wait or test has succeeded; k->wait says which */
} signal_use;

/* A copy by the DMA engine. It stays at one address from its start until it has landed. */
typedef struct dma_copy {
    void *to;
    const void *from;
    size_t bytes;
    const char *site;
    uint64_t id; /* its tr_event; one kernel's rise, and land in that order */
    const task *task;
    int block;
} dma_copy;

typedef struct observer observer;
struct observer {
    /* Its call and predecessors are set. Edges to consumed tasks are left out. */
    void (*task_submitted)(observer *o, const task *t, tr_task_id id);
    /* Every task submitted from now on starts after this one has finished. */
    void (*task_consumed)(observer *o, tr_task_id id);
    /* By tr_new, outside a recording or in one. */
    void (*tensor_allocated)(observer *o, const tr_tensor *t);
    /* On the kernel's fiber. Barriers and FIFOs are made of signals too. */
    void (*signal_used)(observer *o, tr_ctx *k, const int32_t *signal, signal_use use,
                        const char *site);
    /* tr_take has subtracted `count`, straight after its SIGNAL_SEEN. */
    void (*signal_taken)(observer *o, tr_ctx *k, const int32_t *signal, int32_t count);
    /* A tr_defer's `*counter >= value` holds. The task has yet to complete, and its kernel may be
     * running or not. */
    void (*counter_reached)(observer *o, const task *t, const int32_t *counter, int32_t value);
    /* On the kernel's fiber, before the copy is queued. It may fail the kernel. */
    void (*copy_started)(observer *o, tr_ctx *k, const dma_copy *copy);
    /* The engine has just moved the bytes, outside any kernel and before the task completes. */
    void (*copy_landed)(observer *o, const dma_copy *copy);
    /* On the kernel's fiber: it now knows that its copies up to this one have landed. */
    void (*copies_awaited)(observer *o, tr_ctx *k, uint64_t id);
};

#endif
