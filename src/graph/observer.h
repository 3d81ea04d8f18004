/* What a simulator is told about the graph, beyond the tasks that it runs. While there is an
 * observer, a task is consumed only when the submitter has waited for it or needs its room. */
#ifndef TILERUN_GRAPH_OBSERVER_H
#define TILERUN_GRAPH_OBSERVER_H

#include "graph/task.h"

typedef enum signal_use {
    SIGNAL_SENDING, /* just before a kernel writes it */
    SIGNAL_LOOKING, /* just before a kernel reads it */
    SIGNAL_SEEN,    /* a kernel's wait or test has succeeded; k->wait says which */
    SIGNAL_TAKEN,   /* straight after that, tr_take has subtracted k->wait.value */
} signal_use;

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
    /* Just before tr_raise writes it, on any thread. */
    void (*signal_raising)(observer *o, const int32_t *signal, tr_update update, int32_t value);
    /* A tr_defer's `*counter >= value` holds. The task has yet to complete, and its kernel may be
     * running or not. */
    void (*counter_reached)(observer *o, const task *t, const int32_t *counter, int32_t value);
    /* The last of its members in this process has closed it. */
    void (*domain_closed)(observer *o, uint64_t serial);
};

#endif
