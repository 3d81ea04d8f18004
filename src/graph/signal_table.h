/* Where blocked kernels are kept, by the address of the signal that they await. */
#ifndef TILERUN_GRAPH_SIGNAL_TABLE_H
#define TILERUN_GRAPH_SIGNAL_TABLE_H

#include "graph/context.h"

#define SIGNAL_BUCKET_BITS 8

/* The kernels that wait for one signal to rise form a skew heap, with the first to be satisfied on
 * top, so a notifier looks at no more than it wakes; likewise those that wait for it to fall. A
 * bucket's heaps are linked by their tops' `next`. */
typedef struct signal_bucket {
    alignas(TR_CACHE_LINE) pthread_mutex_t lock;
    tr_ctx *heaps;
    /* Sequentially consistent, like every access to a signal: a parker raises this and then reads
     * the signal, a notifier writes the signal and then reads this, and one sees the other. */
    _Atomic bool in_use;
} signal_bucket;

typedef struct signal_table {
    signal_bucket buckets[1 << SIGNAL_BUCKET_BITS];
    /* NULL, or set before any task runs: counts the waiters, for other processes to see. It rises,
     * sequentially consistent, before a waiter reads its signal. */
    _Atomic int32_t *waiters;
} signal_table;

void signal_table_init(signal_table *table);

/* Keeps a context that left as LEFT_BLOCKED. Returns false if it need not wait after all. */
bool signal_table_park(signal_table *table, tr_ctx *k);

/* Each of these removes contexts and returns them, linked by `next`, for the platform to resume:
 * those whose wait is over, after a plain write to their signal; and those of a task, or with NULL
 * all, cancelled. */
tr_ctx *signal_table_poll(signal_table *table);
tr_ctx *signal_table_cancel(signal_table *table, const task *t);

/* Appends what a blocked kernel waits for. */
void signal_describe_wait(const tr_ctx *k, message *m);

#endif
