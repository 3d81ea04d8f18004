/* The window of unfinished tasks. The submitter fills slots in order, lap after lap, and publishes
 * them with a plain store; workers admit them in batches. A slot whose task is still unfinished
 * when the ring comes round is stepped over, so one slow or blocked task holds up no others. */
#ifndef TILERUN_GRAPH_TASK_RING_H
#define TILERUN_GRAPH_TASK_RING_H

#include "graph/observer.h"

typedef struct task_ring {
    /* Fixed. Address space is set aside for the ring to grow into, so slots never move. */
    task *slots;
    struct waiter **waiters; /* each slot's; see signal_table.h */
    uint32_t most_slots;
    observer *observer; /* on a simulator */

    /* The submitter's own. */
    alignas(TR_CACHE_LINE) ledger *ledger;
    tr_task_id head; /* the next task */
    uint32_t capacity;
    uint32_t live;         /* tasks not yet consumed */
    tr_task_id skip_until; /* up to here, busy slots are stepped over and not waited for */

    /* The head, stored with release. Pairs with the acquire in task_ring_admit(). */
    alignas(TR_CACHE_LINE) _Atomic tr_task_id published;
    _Atomic uint32_t published_capacity; /* relaxed: `published` orders it */

    /* The first task that no worker has admitted. Relaxed: it only hands out ids. */
    alignas(TR_CACHE_LINE) _Atomic tr_task_id admitted;
} task_ring;

/* ---- For the submitter ---- */

/* The ring starts zeroed, and the ledger has room for `capacity` slots. */
bool task_ring_init(task_ring *ring, ledger *l, uint32_t capacity, uint32_t most_slots);
void task_ring_destroy(task_ring *ring);

/* Adds slots, and moves the head to the first of them. */
bool task_ring_grow(task_ring *ring, uint32_t capacity);

/* The slot for the task `ring->head`, or NULL if the window is full. */
task *task_ring_reserve(task_ring *ring);

/* Hands the reserved slot, its call set and its edges listed in the ledger, to the workers. It
 * is PENDING; or RUNNING, if it was started in an empty ring and is not to be admitted. */
void task_ring_publish(task_ring *ring, task *t, task_state state);

/* Consumes every finished task, and returns the number of free slots. */
uint32_t task_ring_sweep(task_ring *ring);

/* Lets the next lap of task_ring_reserve() step over busy slots. Some slot must be free. */
void task_ring_skip_busy(task_ring *ring);

/* The unconsumed task that is `age` slots younger than the oldest, or the next one after it. */
task *task_ring_live_near(const task_ring *ring, uint32_t age);

/* Some consecutive tasks, as a cursor that moves from the newest to the oldest. */
typedef struct task_span {
    tr_task_id first, end;
    uint32_t slot, slots_left, capacity;
} task_span;

/* The tasks from `first` up to `end`, which is at most the head. */
task_span task_ring_span(const task_ring *ring, tr_task_id first, tr_task_id end);

/* The newest unfinished task of the span, or NULL. Consumes the finished ones on the way. */
task *task_ring_unfinished(task_ring *ring, task_span *span);

/* ---- For workers ---- */

/* Changes whenever a task is submitted. */
static inline tr_task_id task_ring_published(const task_ring *ring) {
    return atomic_load_explicit(&ring->published, memory_order_relaxed); /* a hint */
}

/* About how many tasks await admission; 0 only if none does. */
uint64_t task_ring_backlog(const task_ring *ring);

/* Takes the oldest `most` tasks that await admission and advances each. False if there are none. */
bool task_ring_admit(task_ring *ring, uint32_t most, task_list *ready);

/* The same for a platform that follows the edges itself: they are listed in order, and PENDING. */
bool task_ring_take(task_ring *ring, uint32_t most, task_list *taken);

#endif
