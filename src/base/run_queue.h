/* A bounded first-in, first-out queue. Its owner pushes; the owner and thieves take. */
#ifndef TILERUN_BASE_RUN_QUEUE_H
#define TILERUN_BASE_RUN_QUEUE_H

#include "base/tuning.h"

#include <stdalign.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The indices run freely and are taken modulo the size. */
typedef struct run_queue {
    /* Takers advance it with release, after reading their items. Pairs with the acquire in
     * run_queue_push(), which may then overwrite those items. */
    alignas(TR_CACHE_LINE) _Atomic uint64_t head;
    /* The owner advances it with release. Pairs with the acquire in run_queue_steal(). */
    _Atomic uint64_t tail;
    /* Relaxed: head and tail order them. A thief may read a stale one, and then loses its race. */
    alignas(TR_CACHE_LINE) _Atomic(void *) items[RUN_QUEUE_SLOTS];
} run_queue;

static inline void *run_queue_item(run_queue *q, uint64_t index) {
    return atomic_load_explicit(&q->items[index % RUN_QUEUE_SLOTS], memory_order_relaxed);
}

/* A hint on any thread, so relaxed. */
static inline int64_t run_queue_length(run_queue *q) {
    uint64_t head = atomic_load_explicit(&q->head, memory_order_relaxed);
    return (int64_t)(atomic_load_explicit(&q->tail, memory_order_relaxed) - head);
}

/* A hint likewise: the item may have been taken, and past the length it is any old one, or NULL. */
static inline void *run_queue_peek(run_queue *q, int64_t position) {
    return run_queue_item(q, atomic_load_explicit(&q->head, memory_order_relaxed) +
                                 (uint64_t)position);
}

/* Owner only. Returns false if the queue is full. */
static inline bool run_queue_push(run_queue *q, void *item) {
    uint64_t tail = atomic_load_explicit(&q->tail, memory_order_relaxed);
    if (tail - atomic_load_explicit(&q->head, memory_order_acquire) == RUN_QUEUE_SLOTS)
        return false;
    atomic_store_explicit(&q->items[tail % RUN_QUEUE_SLOTS], item, memory_order_relaxed);
    atomic_store_explicit(&q->tail, tail + 1, memory_order_release);
    return true;
}

/* Owner only. Returns NULL if the queue is empty. */
static inline void *run_queue_pop(run_queue *q) {
    uint64_t tail = atomic_load_explicit(&q->tail, memory_order_relaxed);
    uint64_t head = atomic_load_explicit(&q->head, memory_order_relaxed);
    while (head != tail) {
        void *item = run_queue_item(q, head);
        if (atomic_compare_exchange_weak_explicit(&q->head, &head, head + 1, memory_order_release,
                                                  memory_order_relaxed))
            return item;
    }
    return NULL;
}

/* Moves the older half of `from` to `to`, which the caller owns and has emptied. */
static inline bool run_queue_steal(run_queue *from, run_queue *to) {
    /* Acquire, so that the tail read next is no older than this head. */
    uint64_t head = atomic_load_explicit(&from->head, memory_order_acquire);
    uint64_t length = atomic_load_explicit(&from->tail, memory_order_acquire) - head;
    if (length == 0 || length > RUN_QUEUE_SLOTS)
        return false;
    uint64_t taken = length - length / 2;
    uint64_t tail = atomic_load_explicit(&to->tail, memory_order_relaxed);
    for (uint64_t i = 0; i < taken; i++)
        atomic_store_explicit(&to->items[(tail + i) % RUN_QUEUE_SLOTS],
                              run_queue_item(from, head + i), memory_order_relaxed);
    if (!atomic_compare_exchange_strong_explicit(&from->head, &head, head + taken,
                                                 memory_order_release, memory_order_relaxed))
        return false;
    atomic_store_explicit(&to->tail, tail + taken, memory_order_release);
    return true;
}

#endif
