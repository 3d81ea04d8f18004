/* Running tiny tasks inside tr_submit.
 *
 * A kernel of a few nanoseconds is over sooner than it could be handed to another core. When a long
 * stream of tasks goes by fast enough for that to be likely, the submitter lets the ring drain and
 * tries calling those kernels as they come. With no other task unfinished there is nothing to
 * order, so nothing is inferred. Any other kernel, a failure, a block, a pace at which sharing
 * would pay, or a tr_wait ends this. */
#ifndef TILERUN_GRAPH_DIRECT_H
#define TILERUN_GRAPH_DIRECT_H

#include "graph/context.h"

#define DIRECT_KERNELS 16

typedef struct direct_mode {
    /* Relaxed: only a hint. The platform clears it, from any thread, if a kernel is slow. */
    _Atomic bool is_on;
    executor executor;
    tr_ctx *context;
    task *repeatable; /* the last task, if it ran here and its slot still holds its call */
    void (*kernels[DIRECT_KERNELS])(tr_ctx *);
    int kernel_count;

    tr_task_id next_review;
    uint32_t patience;     /* reviews to skip */
    int64_t reviewed_at;   /* 0 before the first review */
    int64_t checked_at;    /* the pace, while it is on */
    uint64_t calls_before; /* kernels that had finished at the last review */
    int64_t runs;          /* since it was turned on */
    int until_check;
    int64_t time_lost; /* against a pace of DIRECT_TASK_NS */
} direct_mode;

/* Ends it, and begins the count to the next review. */
void direct_restart(tr_runtime *rt);

/* Due once the head reaches next_review. May wait for the ring to drain, and turn it on. */
void direct_review(tr_runtime *rt);

typedef enum direct_outcome {
    DIRECT_DONE,
    DIRECT_NOT_STARTED,
    DIRECT_FAILED,
    DIRECT_BLOCKED
} direct_outcome;

/* Tries the reserved task. Unless it is done, the caller gives it its edges and publishes it; one
 * that has started, with direct_publish(). */
direct_outcome direct_run(tr_runtime *rt, task *t);
void direct_publish(tr_runtime *rt, task *t, direct_outcome outcome);

/* direct_run() for the repeatable task with new arguments, which spares most checks. */
static inline bool direct_may_repeat(direct_mode *d) {
    return d->until_check > 1 && atomic_load_explicit(&d->is_on, memory_order_relaxed);
}
direct_outcome direct_repeat(tr_runtime *rt, bool is_profiled);

/* For a thread of the platform to call every millisecond or so, until it returns false. Slow
 * kernels would hold off the submitter's own check of the pace. */
bool direct_watch(direct_mode *d, uint64_t *calls_before);

#endif
