/* Tasks that complete after their kernels have returned.
 *
 * A condition is a word that must reach a value, and something to do once it has. It waits in the
 * signal table as a blocked kernel does, but needs no stack. Each condition has a hold on its task,
 * as do the task's kernels together, and whoever lets go last completes the task. */
#ifndef TILERUN_GRAPH_DEFERRAL_H
#define TILERUN_GRAPH_DEFERRAL_H

#include "graph/waiter.h"

typedef struct condition {
    waiter waiter;
    /* Called once, by a worker or scheduler, when it holds or has been cancelled. It frees. */
    void (*retire)(struct condition *self);
} condition;

/* On the kernel's fiber. The first returns `bytes` from malloc, or fails the task. Once the caller
 * has filled the condition in, the second makes it hold the task back. */
condition *condition_create(tr_ctx *k, size_t bytes, const char *site);
void condition_add(tr_ctx *k, condition *c);

/* For the platform, given a waiter with no kernel to resume. Returns the task if nothing else holds
 * it. The caller then completes it; or, if *rest is set, runs its chain from there and leaves it.
 */
task *condition_settle(waiter *w, const call **rest);

/* Relaxed: the task's own kernels wrote it, and gang.runners orders those. */
static inline bool task_has_deferred(const task *t) {
    return __builtin_expect(atomic_load_explicit(&t->holds, memory_order_relaxed) != 0, false);
}

/* The kernels of a task that has deferred let go. Returns true if the caller keeps the task. */
bool deferral_leave(task *t, const call *rest);

#endif
