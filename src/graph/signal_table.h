/* Where waiters are kept, by the address of the signal that they await. */
#ifndef TILERUN_GRAPH_SIGNAL_TABLE_H
#define TILERUN_GRAPH_SIGNAL_TABLE_H

#include "graph/waiter.h"

#include <pthread.h>

#define SIGNAL_BUCKET_BITS 8
#define SIBLING_LOCK_BITS 6

/* Those that wait for one signal to rise form a skew heap, with the first to be satisfied on
 * top, so a notifier looks at no more than it wakes; likewise those that wait for it to fall, and
 * those that will take from it. A bucket's heaps form a digital search tree on the signal's hash,
 * so any number of signals can be awaited with nothing allocated. */
typedef struct signal_bucket {
    alignas(TR_CACHE_LINE) pthread_mutex_t lock;
    waiter *heaps;
    /* Sequentially consistent, like every access to a signal: a parker raises this and then reads
     * the signal, a notifier writes the signal and then reads this, and one sees the other. */
    _Atomic bool in_use;
} signal_bucket;

typedef struct signal_table {
    signal_bucket buckets[1 << SIGNAL_BUCKET_BITS];
    /* A task's waiters are also listed together, under one of these, taken after a bucket's. */
    struct {
        alignas(TR_CACHE_LINE) pthread_mutex_t lock;
    } siblings[1 << SIBLING_LOCK_BITS];
    /* NULL, or set before any task runs: counts the waiters, for other processes to see. It rises,
     * sequentially consistent, before a waiter reads its signal. */
    _Atomic int32_t *waiters;
} signal_table;

void signal_table_init(signal_table *table);

/* Returns false if it need not wait after all. */
bool signal_table_park(signal_table *table, waiter *w);

/* None, those of tasks that have failed, those that nap, or all. */
typedef enum cancellation { CANCEL_NONE, CANCEL_FAILED, CANCEL_NAPS, CANCEL_ALL } cancellation;

/* Each of these removes waiters and returns them, linked by `next`, for waiters_resume(): those
 * whose wait is over after a write to one signal, or to any; and those that it cancels. */
waiter *signal_table_wake(signal_table *table, const int32_t *signal);
waiter *signal_table_poll(signal_table *table);
waiter *signal_table_cancel(signal_table *table, cancellation which);

/* Likewise for one task, which has failed and cannot complete meanwhile. */
waiter *signal_table_cancel_task(signal_table *table, tr_runtime *rt, const task *t);

#endif
