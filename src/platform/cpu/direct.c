/* Tasks that the submitter runs as it submits them; see graph/direct.h. */
#include "platform/cpu/pool.h"

OFF_PATH static void finish_on_worker(tr_ctx *k) {
    worker_leave_task(worker_of(k->executor), k->task);
}

HOT_PATH static void run_one_task(void *context) {
    tr_ctx *k = context;
    const executor *submitter = k->executor;
    context_run_task(k, k->task);
    if (k->executor != submitter) /* the kernel blocked, and a worker has finished it */
        finish_on_worker(k);
}

bool prepare_direct(platform *self) {
    pool *p = (pool *)self;
    if (!p->direct_context)
        p->direct_context = context_create(p->rt->options.stack_bytes);
    pool_wake(p, 0); /* the stand-in must be up to watch */
    return p->direct_context != NULL;
}

HOT_PATH leave_reason run_directly(platform *self, task *t) {
    pool *p = (pool *)self;
    tr_ctx *k = p->direct_context;
    k->task = t;
    leave_reason left = executor_enter(&p->direct, k, run_one_task);
    return left == LEFT_IDLE && task_has_failed(t) ? LEFT_FAILED : left;
}

void take_over(platform *self) {
    pool *p = (pool *)self;
    tr_ctx *k = p->direct_context;
    p->direct_context = NULL;
    k->next = NULL;
    if (!signal_table_park(&p->rt->signals, k))
        worker_post(p->workers, k);
}

bool watch_direct(pool *p, uint64_t *calls_before) {
    _Atomic bool *is_on = &p->rt->direct.is_on;
    bool was_on = atomic_load_explicit(is_on, memory_order_relaxed);
    uint64_t calls = executor_calls(&p->direct);
    /* Slow kernels would hold off the submitter's own check of the pace. */
    if (was_on && calls >= *calls_before && calls - *calls_before < DIRECT_CHECK_TASKS)
        atomic_store_explicit(is_on, false, memory_order_relaxed);
    *calls_before = was_on ? calls : UINT64_MAX;
    return was_on;
}
