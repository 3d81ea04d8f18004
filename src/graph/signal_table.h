/* Where blocked kernels are kept, by the address of the signal that they await. */
#ifndef TILERUN_GRAPH_SIGNAL_TABLE_H
#define TILERUN_GRAPH_SIGNAL_TABLE_H

#include "graph/context.h"

#define SIGNAL_BUCKET_BITS 8

/* Kernels with the same wait form a group behind the first, so a thousand blocks at one barrier
 * cost a notifier one comparison. Groups are linked by next_group, and their members by next. */
typedef struct signal_bucket {
    alignas(TR_CACHE_LINE) pthread_mutex_t lock;
    tr_ctx *groups;
    /* Sequentially consistent, like every access to a signal: a parker raises this and then reads
     * the signal, a notifier writes the signal and then reads this, and one sees the other. */
    _Atomic bool in_use;
} signal_bucket;

typedef struct signal_table {
    signal_bucket buckets[1 << SIGNAL_BUCKET_BITS];
} signal_table;

void signal_table_init(signal_table *table);

/* Keeps a context that left as LEFT_BLOCKED. Returns false if it need not wait after all. */
bool signal_table_park(signal_table *table, tr_ctx *k);

/* Each of these removes contexts and returns them, linked by `next`, for the platform to resume:
 * those whose wait is over, after a plain write to their signal; and all of them, cancelled. */
tr_ctx *signal_table_poll(signal_table *table);
tr_ctx *signal_table_cancel(signal_table *table);

/* Sends away the other blocks of a task that has just failed, which could never all meet. */
void signal_break_barrier(tr_ctx *k);

/* Appends what a blocked kernel waits for. */
void signal_describe_wait(const tr_ctx *k, message *m);

#endif
