/* A worker's loop. It runs on a fiber and calls kernels directly, so a task that does not block
 * costs no switch. When a kernel blocks, its fiber is put aside with the loop's frames on it, and
 * the worker goes on in a spare one. */
#include "platform/cpu/pool.h"

/* Spare contexts that a worker keeps: enough for a gang's barrier not to map stacks each time. */
#define SPARE_CONTEXTS 256

bool worker_must_stop(const worker *w) {
    if (w->until)
        return task_is_finished(w->until) || worker_is_out_of_time(w);
    return w == w->pool->workers &&
           atomic_load_explicit(&w->pool->seat_request, memory_order_relaxed) == SEAT_GIVE_BACK;
}

static inline void complete_task(worker *w, task *t) {
    task_list ready = {0};
    if (PROFILING(w->executor.profile))
        profiling_dump(w->executor.rt, t, AFTER_COMPLETION);
    if (task_complete(w->slots, t, &ready))
        bell_ring(&w->pool->workers[0].bell);
    if (!w->next)
        w->next = task_list_pop(&ready);
    if (ready.first)
        worker_push(w, ready);
}

static inline void leave_task(worker *w, task *t) {
    if (t && task_leave(t))
        complete_task(w, t);
}

static void queue_again(worker *w, task *t) {
    task_list one = {0};
    task_list_push(&one, t);
    worker_push(w, one);
}

/* The place is free, because a worker takes back its own invitation before any other task. */
static void invite(worker *w, task *t) {
    atomic_store_explicit(&w->invitation, t, memory_order_release);
    pool_wake(w->pool, 1);
}

/* NULL sends the loop back to worker_run(). */
static inline task *next_task(worker *w) {
    for (;;) {
        if (w->to_resume || worker_must_stop(w))
            return NULL;
        task *t = take_invitation(w);
        if (t)
            return t;
        t = w->next;
        w->next = NULL;
        if (t)
            return t;
        if (!atomic_load_explicit(&w->inbox.has_mail, memory_order_relaxed) &&
            (t = run_queue_pop(&w->queue)))
            return t;
        executor_phase(&w->executor, PHASE_SCAN);
        if (!worker_find_work(w, ADMIT_BATCH / 2))
            return NULL;
        executor_phase(&w->executor, PHASE_DISPATCH);
    }
}

HOT_PATH static void run_tasks(tr_ctx *k) {
    for (task *t; (t = next_task(worker_of(k->executor)));) {
        worker_of(k->executor)->tasks_in_batch++;
        if (t->call->blocks == 1) {
            context_run_task(k, t);
        } else {
            if (gang_invite(k->executor->rt, t))
                invite(worker_of(k->executor), t);
            context_run_blocks(k, t);
        }
        leave_task(worker_of(k->executor), k->task);
    }
}

static void keep_spare(worker *w, tr_ctx *k) {
    k->has_no_loop = false;
    if (w->spare_count == SPARE_CONTEXTS) {
        context_destroy(k);
        atomic_fetch_sub_explicit(&w->pool->extra_stacks, 1, memory_order_relaxed);
        return;
    }
    k->next = w->spare;
    w->spare = k;
    w->spare_count++;
}

static tr_ctx *take_spare(worker *w) {
    tr_ctx *k = w->spare;
    w->spare = k->next;
    w->spare_count--;
    return k;
}

static void abandon_kernel(worker *w, tr_ctx *k) {
    leave_task(w, k->task);
    keep_spare(w, k);
}

/* Returns why not, or NULL. */
static const char *add_spare(worker *w) {
    const tr_options *options = &w->executor.rt->options;
    const size_t most = MAX(options->memory_limit / BLOCKED_KERNEL_BYTES, LEAST_BLOCKED_KERNELS);
    if (atomic_load_explicit(&w->pool->extra_stacks, memory_order_relaxed) >= (int64_t)most)
        return "memory_limit allows no more stacks; let fewer kernels block at once, or raise it";
    tr_ctx *spare = context_create(options->stack_bytes);
    if (!spare)
        return "the system gives no more stacks; let fewer kernels block at once, or lower "
               "stack_bytes";
    atomic_fetch_add_explicit(&w->pool->extra_stacks, 1, memory_order_relaxed);
    keep_spare(w, spare);
    return NULL;
}

/* Returns false if the kernel must go on here and now, since the worker has no other context. */
static bool park_kernel(worker *w, tr_ctx *k) {
    tr_runtime *rt = w->executor.rt;
    const char *obstacle = w->spare ? NULL : add_spare(w);
    if (obstacle) {
        context_report(k, TR_ERR_MEMORY, "it cannot block, because %s", obstacle);
        k->waiter.cancelled = true; /* so that it can take leave of other ranks */
        return false;
    }
    if (!signal_table_park(&rt->world->signals, &k->waiter))
        w->to_resume = &k->waiter;
    return true;
}

/* After LEFT_BLOCKED, the kernel has been parked. */
static inline leave_reason enter(worker *w, tr_ctx *k, void (*start)(tr_ctx *)) {
    leave_reason left = executor_enter(&w->executor, k, start);
    while (left == LEFT_BLOCKED && !park_kernel(w, k))
        left = executor_enter(&w->executor, k, NULL);
    return left;
}

/* Settles a condition. Returns a context if the rest of its task's chain must now run. */
static tr_ctx *settle(worker *w, waiter *met) {
    const call *rest;
    task *t = condition_settle(met, &rest);
    if (t && !rest)
        complete_task(w, t);
    if (!t || !rest)
        return NULL;
    tr_ctx *k = take_spare(w);
    k->task = t;
    k->call = rest;
    k->has_no_loop = true;
    return k;
}

void worker_run(worker *w) {
    executor_phase(&w->executor, PHASE_DISPATCH);
    do {
        waiter *woken = w->to_resume;
        w->to_resume = NULL;
        void (*start)(tr_ctx *) = !woken ? run_tasks : woken->kernel ? NULL : context_run_rest;
        tr_ctx *k = !woken ? take_spare(w) : woken->kernel ? woken->kernel : settle(w, woken);
        if (!k)
            continue;
        leave_reason left = enter(w, k, start);
        if (left == LEFT_FAILED) {
            abandon_kernel(w, k);
        } else if (left != LEFT_BLOCKED) {
            if (k->has_no_loop)
                leave_task(w, k->task);
            keep_spare(w, k);
            if (!woken && !w->to_resume)
                break;
        }
    } while (!worker_must_stop(w));
    executor_phase(&w->executor, PHASE_IDLE);
}

void worker_share_all(worker *w) {
    task *gang_task = take_invitation(w);
    if (gang_task)
        queue_again(w, gang_task);
    if (w->next)
        queue_again(w, w->next);
    if (w->to_resume) {
        w->to_resume->next = NULL;
        worker_post(w, w->to_resume);
    }
    w->next = NULL;
    w->to_resume = NULL;
    w->batch_began = 0;
}
