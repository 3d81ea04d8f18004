/* What waits for a signal: a blocked kernel, or a condition that a kernel has left behind. */
#ifndef TILERUN_GRAPH_WAITER_H
#define TILERUN_GRAPH_WAITER_H

#include "graph/task.h"

typedef struct signal_wait {
    const int32_t *signal;
    tr_compare compare;
    int32_t value;
    const char *site;
} signal_wait;

typedef struct heap_branches {
    struct waiter *to[2];
} heap_branches;

typedef struct waiter {
    signal_wait wait;
    tr_runtime *rt;
    task *task;
    const call *call;
    int block;
    tr_ctx *kernel; /* NULL for a condition; see deferral.h */

    bool is_certain; /* its signal will come whatever happens, so it is never cancelled */
    bool takes;      /* it will subtract its value, so only as many wake as the signal can serve */
    bool naps;       /* its kernel polls, and may yet go on with no signal */
    bool cancelled;
    struct waiter *next;                    /* in whichever list holds it */
    struct waiter *below[2];                /* see signal_table.h */
    struct waiter *above;                   /* likewise; NULL for a heap's top */
    heap_branches branches;                 /* likewise, while it is a heap's top */
    struct waiter *sibling, **sibling_link; /* among its task's, unless it is certain */
} waiter;

/* Signals are plain int32_t in the user's tensors, hence the builtins in place of _Atomic. */
static inline int32_t signal_value(const int32_t *signal) {
    return __atomic_load_n(signal, __ATOMIC_SEQ_CST);
}

static inline bool wait_is_over(signal_wait wait) {
    int32_t now = signal_value(wait.signal);
    return COMPARE(now, wait.compare, wait.value);
}

#endif
