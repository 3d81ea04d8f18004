/* A task's slot, and its life from admission to completion.
 *
 * The submitter lists a task's predecessors and touches no other task. A pending task then watches
 * one unfinished predecessor at a time; when that finishes, its worker moves the watch on to the
 * next, or finds none and makes the task ready. So there are no counters to decrement, no successor
 * lists to allocate, and an edge to a finished task costs one load. */
#ifndef TILERUN_GRAPH_TASK_H
#define TILERUN_GRAPH_TASK_H

#include "base/clock.h"
#include "base/tuning.h"
#include "graph/call.h"
#include "graph/ledger.h"

#include <stdatomic.h>

#define TASK_SLOT_BYTES 256

typedef enum task_state { PENDING, READY, RUNNING, COMPLETED, CONSUMED } task_state;

/* What the blocks of one task share. */
typedef struct gang {
    _Atomic uint32_t next_block; /* relaxed: it only hands out numbers */
    /* Workers on the task, plus one while it is queued. Acquire-release, so that the last to leave
     * has seen the writes of every block. */
    _Atomic int32_t runners;
    _Atomic int32_t arrived; /* at tr_barrier; acquire-release likewise */
    int32_t barriers_passed; /* a signal */
} gang;

typedef struct task {
    /* The slot's lap, the newest watcher and three flags; see GATE_ below. Written with release
     * by the submitter, by each watcher and by task_complete(), and read with acquire, so seeing
     * a task finished, or its slot reused, shows all that it wrote. */
    alignas(TR_CACHE_LINE) _Atomic uint64_t gate;

    /* Owned by the one thread that holds the task: its admitter, whoever moves its watch, a
     * queue, and then its worker. */
    struct task *next;  /* in a list of watchers, or of ready tasks */
    uint32_t unchecked; /* predecessors not yet seen to be finished */

    /* Fixed at submission. */
    uint32_t predecessor_count;
    tr_task_id *predecessors;
    const call *call;
    bool owns_call, owns_predecessors; /* they did not fit the payload */

    _Atomic uint8_t state;  /* relaxed: the holder writes it, and others only report it */
    _Atomic bool failed;    /* relaxed: the gate orders it, or gang.runners */
    _Atomic uint32_t holds; /* 0 unless a kernel has deferred; see deferral.c */

    alignas(CALL_ALIGNMENT) char payload[TASK_SLOT_BYTES - 48 - sizeof(gang)];
    union {
        gang gang;
        const call *rest; /* of a chain, behind a kernel that has deferred */
    };
} task;

_Static_assert(sizeof(task) == TASK_SLOT_BYTES, "a slot is whole cache lines");

#define GATE_FINISHED 1U
#define GATE_FAILED 2U
#define GATE_AWAITED 4U      /* the submitter sleeps until this task finishes */
#define GATE_WATCHER_SHIFT 3 /* the watcher's slot plus 1, or 0 */
#define GATE_LAP_SHIFT (GATE_WATCHER_SHIFT + SLOT_BITS + 1)

static inline uint64_t gate_for(tr_task_id id) { return id_lap(id) << GATE_LAP_SHIFT; }

/* Whether the gate belongs to that task, and the task has not finished. */
static inline bool gate_is_open(uint64_t gate, tr_task_id id) {
    return (gate & (UINT64_MAX << GATE_LAP_SHIFT | GATE_FINISHED)) == gate_for(id);
}

static inline bool gate_shows_failure(uint64_t gate, tr_task_id id) {
    return gate == (gate_for(id) | GATE_FINISHED | GATE_FAILED);
}

/* Most tasks fill three lines of their slot. A worker writes only the first. */
static inline void task_prefetch(const task *t, bool to_fill) {
    const char *lines = (const char *)t;
    prefetch_to_write(lines);
    for (size_t line = 1; line < 3; line++) {
        if (to_fill)
            prefetch_to_write(lines + line * TR_CACHE_LINE);
        else
            __builtin_prefetch(lines + line * TR_CACHE_LINE);
    }
}

/* Tasks linked by `next`, which a platform queues as one batch. */
typedef struct task_list {
    task *first, *last;
    int count;
} task_list;

static inline void task_list_push(task_list *list, task *t) {
    t->next = NULL;
    *(list->first ? &list->last->next : &list->first) = t;
    list->last = t;
    list->count++;
}

static inline task *task_list_pop(task_list *list) {
    task *t = list->first;
    if (t) {
        list->first = t->next;
        list->count--;
    }
    return t;
}

static inline task_state task_state_of(const task *t) {
    return atomic_load_explicit(&t->state, memory_order_relaxed);
}
static inline void task_set_state(task *t, task_state state) {
    atomic_store_explicit(&t->state, state, memory_order_relaxed);
}

/* A failed task runs no more kernels, and fails its successors in turn. */
static inline bool task_has_failed(const task *t) {
    return atomic_load_explicit(&t->failed, memory_order_relaxed);
}
static inline bool task_is_called_off(const task *t, const call *c) {
    return __builtin_expect(task_has_failed(t), false) &&
           !(c->flags & CALL_AFTER_FAILURE && c->blocks == 1);
}
static inline void task_fail(task *t) {
    atomic_store_explicit(&t->failed, true, memory_order_relaxed);
}

/* For the submitter, which knows that the slot has not been reused. */
static inline bool task_is_finished(const task *t) {
    return atomic_load_explicit(&t->gate, memory_order_acquire) & GATE_FINISHED;
}

/* Asks task_complete() to say that the submitter is waiting. */
static inline void task_await(task *t) {
    /* Relaxed: it meets task_complete() on this one word, and so comes before or after it. */
    atomic_fetch_or_explicit(&t->gate, GATE_AWAITED, memory_order_relaxed);
}

/* Whether the call is a recorded graph's, and not the task's own. */
static inline bool task_borrows_call(const task *t) {
    return !t->owns_call && t->call != (const call *)t->payload;
}

/* Has a pending task watch its next unfinished predecessor, or makes it ready. */
void task_advance(task *slots, task *t, task_list *ready);

/* Finishes the task, after which its slot may be reused at any time, and advances its watchers.
 * Returns whether the submitter must be woken. */
bool task_complete(task *slots, task *t, task_list *ready);

#endif
