/* Happens-before between tasks and their kernels: what is ordered in every schedule, whatever this
 * one did. Edges and the submitter's waits are here, and signals in signal_order.h.
 *
 * One counter dates all events. A task has a key in the vector clocks, whose entry says that it has
 * finished. A kernel that uses signals gets a key too, whose entry says how far it has come. With
 * manual sync its transfers lag behind that, so each pipe that makes them gets another. Keys are
 * reused, which does no harm, since an old entry is older than all that the new owner does.
 *
 * Each rank has an order of its own. They share the counter and the space of keys, so that
 * knowledge can pass between them. */
#ifndef TILERUN_TILE_CHECK_ORDER_H
#define TILERUN_TILE_CHECK_ORDER_H

#include "graph/task.h"
#include "tile/check/shared_clock.h"
#include "tile/check/timeline.h"

/* A kernel's DMA copies land in order, and so count as one more pipe. */
#define PIPE_DMA ((tr_pipe)CORE_PIPES)
enum { KEYED_PIPES = CORE_PIPES + 1 };

/* All that surely happened before some point. It belongs to one order. */
typedef struct knowledge {
    shared_clock *told;    /* by edges and signals */
    shared_clock *settled; /* what that submitter had waited for, at the tick `settled_at` */
    uint64_t settled_at;
    uint64_t serial; /* equal serials mean equal knowledge */
} knowledge;

typedef struct ordered_task {
    struct order *order;
    uint32_t key;  /* never changes */
    size_t number; /* nor does this: its place in `all`, for tables beside this one */
    uint64_t submitted, consumed;
    int blocks;
    /* By block and pipe. NULL until a kernel uses a signal; 0 for each that needs none yet. */
    uint32_t (*block_keys)[KEYED_PIPES];
    bool *block_ended; /* NULL for a task of one block */

    enum { ORDER_PENDING, ORDER_STARTED, ORDER_FINISHED } stage;
    VECTOR(struct ordered_task *) predecessors; /* those whose knowledge `start` still lacks */
    knowledge start, finish;

    /* Its accesses are forgotten, as no task is left that could race with them. */
    bool is_retired;
    bool meets_ranks; /* it has touched a window, so the tasks of other ranks could too */
    size_t holders;   /* successors that list it, and the order itself until it is retired */
    struct ordered_task *older, *newer; /* in a task_queue */
    struct ordered_task *asker;         /* the successor that waits for its knowledge */
} ordered_task;

typedef struct task_queue {
    ordered_task *oldest, *newest;
    size_t count;
} task_queue;

/* A point in one kernel's run. */
typedef struct instant {
    ordered_task *task;
    uint64_t tick;
    int block;    /* as the call counts them */
    tr_pipe pipe; /* S for all that takes effect in program order */
} instant;

/* A running kernel. */
typedef struct strand {
    instant now;
    uint64_t began; /* tells it from every other */
    knowledge knows;
    /* With manual sync: its last transfer on each pipe, and what its latest signal comes after. */
    access_number queued[CORE_PIPES];
    const moment *landed;
} strand;

/* What the orders of all ranks share. */
typedef struct run_order {
    uint64_t tick;
    uint32_t key_count;
    clock_memo *memo;      /* NULL with one rank */
    bool is_out_of_memory; /* knowledge is missing, so nothing may be concluded */
} run_order;

/* Empty if all is zero but the first two. */
typedef struct order {
    run_order *run;
    int rank;
    knowledge submitter;
    VECTOR(ordered_task *) all, by_slot;
    task_queue live, consumed, spare;
    task_queue lingering; /* would be retired, but that they meet other ranks */
    uint32_t key_count;
    VECTOR(uint32_t) spare_keys; /* a ring with room for every key */
    uint32_t first_spare;
} order;

/* Leaves it empty. */
void order_destroy(order *o);

/* Returns NULL if memory has run out. */
ordered_task *order_submit(order *o, const task *t, tr_task_id id);

static inline ordered_task *order_task_in(const order *o, uint32_t slot) {
    return o->by_slot.items[slot];
}

/* `window` is the runtime's; it bounds how many consumed tasks are remembered. */
void order_consume(order *o, ordered_task *t, size_t window);

/* The strand is zeroed, or one that was used before. */
void order_begin_strand(order *o, strand *s, ordered_task *t, int block);
void order_end_strand(strand *s);

/* Gives the strand a key if it has none. */
void order_give_key(order *o, strand *s);

/* The instant of a transfer that a manual-sync kernel queues on a pipe. */
instant order_queue(order *o, strand *s, tr_pipe pipe, access_number number);

/* A DMA copy that the kernel starts, as a strand of one instant that borrows its knowledge. */
strand order_start_copy(order *o, const strand *s);

/* The kernel learns that its copy of that tick has landed. */
void order_see_copy(order *o, strand *s, uint64_t tick);

/* Adds all that the strand has finished and knows to `to`. That is of the order `o`, which may be
 * another rank's. A rank hears only of its own, as it waits only for its own signals. */
void order_tell(order *o, strand *s, knowledge *to);
void order_hear(order *o, strand *s, const knowledge *from);

void knowledge_add(order *o, knowledge *to, const knowledge *from);
void knowledge_clear(knowledge *k);

static inline bool instant_is_forgotten(instant m) {
    return m.task->is_retired || m.tick < m.task->submitted;
}

static inline bool are_of_one_kernel(instant a, instant b) {
    return a.task == b.task && a.block == b.block;
}

/* Its pipes answer for a kernel's own accesses. Its copies come before only its later copies. */
static inline bool instant_is_own(instant m, const strand *s) {
    return are_of_one_kernel(m, s->now) && (m.pipe != PIPE_DMA || s->now.pipe == PIPE_DMA);
}

static inline uint32_t instant_key(instant m) {
    return m.task->block_keys ? m.task->block_keys[m.block][m.pipe] : 0;
}

static inline bool instant_has_signals(instant m) {
    return m.task->block_keys && m.task->block_keys[m.block][TR_PIPE_S];
}

/* Whether its kernel has ended and never used a signal, so only its task's end can follow it. */
static inline bool instant_is_sealed(instant m) {
    return m.task->block_ended && m.task->block_ended[m.block] && !instant_has_signals(m);
}

/* For an instant that is not forgotten. */
bool knowledge_includes(const knowledge *k, instant m);

#endif
