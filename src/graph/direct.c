#include "graph/direct.h"

#include "base/clock.h"
#include "graph/profiling.h"

static void set_on(direct_mode *d, bool on) {
    atomic_store_explicit(&d->is_on, on, memory_order_relaxed);
}

static void schedule_review(tr_runtime *rt, uint64_t tasks_from_now) {
    uint32_t capacity = rt->ring.capacity;
    uint64_t slots = id_slot(rt->ring.head) + tasks_from_now;
    rt->direct.next_review =
        id_at(id_lap(rt->ring.head) + slots / capacity, (uint32_t)(slots % capacity));
}

void direct_restart(tr_runtime *rt) {
    direct_mode *d = &rt->direct;
    set_on(d, false);
    d->reviewed_at = d->kernel_count = 0;
    d->repeatable = NULL;
    if (graph_waits_may_end_early(rt))
        d->next_review = NO_TASK;
    else
        schedule_review(rt, DIRECT_REVIEW_TASKS / 4);
}

static inline int kernel_index(const direct_mode *d, const call *c) {
    int i = 0;
    while (i < d->kernel_count && d->kernels[i] != c->fn)
        i++;
    return i;
}

static inline bool is_tiny(const direct_mode *d, const call *c) {
    for (; kernel_index(d, c) < d->kernel_count && c->blocks == 1; c = call_after(c))
        if (!(c->flags & CALL_CHAINED))
            return !(c->flags & CALL_AFTER_FAILURE); /* which never stands within a chain */
    return false;
}

static void learn(direct_mode *d, const call *c) {
    for (; d->kernel_count < DIRECT_KERNELS; c = call_after(c)) {
        if (kernel_index(d, c) == d->kernel_count)
            d->kernels[d->kernel_count++] = c->fn;
        if (!(c->flags & CALL_CHAINED))
            break;
    }
}

/* The pace is that of finished tasks, so trust only their kernels, the latest first.
 * Returns whether every unfinished task has such a kernel too. */
static bool learn_kernels(tr_runtime *rt) {
    direct_mode *d = &rt->direct;
    task_ring *ring = &rt->ring;
    if (d->kernel_count == DIRECT_KERNELS)
        d->kernel_count = 0;
    for (int pass = 0; pass < 2; pass++) {
        uint32_t slot = id_slot(ring->head);
        for (uint32_t left = ring->live; left > 0;) {
            slot = (slot > 0 ? slot : ring->capacity) - 1;
            if (ring->ledger->entries[slot].id == NO_TASK)
                continue;
            left--;
            const task *t = &ring->slots[slot];
            if (pass == 1 && !task_is_finished(t) && !is_tiny(d, t->call))
                return false;
            if (pass == 0 && task_is_finished(t))
                learn(d, t->call);
        }
    }
    return true;
}

static bool drain(tr_runtime *rt) {
    task_span all = task_ring_span(&rt->ring, rt->tracker.ledger.drained, rt->ring.head);
    for (task *t; (t = task_ring_unfinished(&rt->ring, &all));)
        if (graph_wait(rt, t, WAIT_FOR_ROOM) != WAIT_FINISHED)
            return false;
    return rt->tracker.ledger.failed_count == 0 && !rt->tracker.ledger.lost_track;
}

/* Whether kernels have finished at a pace worth a trial since the last time of asking. */
static bool pace_is_promising(tr_runtime *rt) {
    direct_mode *d = &rt->direct;
    uint64_t calls = graph_kernels_finished(rt);
    int64_t now = clock_ns();
    bool promising = d->reviewed_at &&
                     now - d->reviewed_at < (int64_t)(calls - d->calls_before) * DIRECT_TRIAL_NS;
    d->reviewed_at = now;
    d->calls_before = calls;
    return promising;
}

void direct_review(tr_runtime *rt) {
    direct_mode *d = &rt->direct;
    platform *p = rt->platform;
    set_on(d, false);
    if (p->allows_direct && pace_is_promising(rt)) {
        /* Every trial costs a drain, so they grow rarer unless one pays off. */
        d->patience = MIN(4 * d->patience + 1, DIRECT_MOST_PATIENCE);
        if (learn_kernels(rt) && drain(rt) &&
            (d->context || (d->context = context_create(rt->options.stack_bytes)))) {
            d->executor.rt = rt;
            d->runs = d->time_lost = 0;
            d->until_check = DIRECT_CHECK_TASKS;
            d->checked_at = clock_ns();
            set_on(d, true);
            p->submitted(p);
        }
    }
    schedule_review(rt, (uint64_t)(d->patience + 1) * DIRECT_REVIEW_TASKS);
}

HOT_PATH static void run_on_fiber(tr_ctx *k) { context_run_task(k, k->task); }

static inline direct_outcome run_here(direct_mode *d, void (*fn)(tr_ctx *)) {
    if (executor_enter(&d->executor, d->context, fn) == LEFT_BLOCKED)
        return DIRECT_BLOCKED;
    return task_has_failed(d->context->task) ? DIRECT_FAILED : DIRECT_DONE;
}

/* Runs a task and checks the pace. The submitter's own work slows that too, and sharing would not
 * help there, so the bar is lower while the kernels themselves look fast. */
OFF_PATH static direct_outcome run_timed(tr_runtime *rt) {
    direct_mode *d = &rt->direct;
    int64_t began = clock_ns();
    const direct_outcome outcome = run_here(d, run_on_fiber);
    int64_t now = clock_ns();
    /* Profiling costs no less when tasks are shared. */
    int64_t bar = DIRECT_TASK_NS + (rt->profiling ? rt->profiling->level * DIRECT_PROFILING_NS : 0);
    int64_t allowed = now - began > bar ? bar : bar + DIRECT_TRIAL_NS / 2 - DIRECT_TASK_NS;
    d->time_lost = MAX(0, d->time_lost + now - d->checked_at - DIRECT_CHECK_TASKS * allowed);
    d->checked_at = now;
    d->until_check = DIRECT_CHECK_TASKS;
    d->runs += DIRECT_CHECK_TASKS;
    if (d->time_lost > (rt->profiling ? DIRECT_MOST_LOST_PROFILING_NS : DIRECT_MOST_LOST_NS)) {
        set_on(d, false);
        d->kernel_count = 0;
    }
    if (d->runs >= DIRECT_PROVEN_TASKS && d->patience > 0) {
        d->patience = 0;
        schedule_review(rt, DIRECT_REVIEW_TASKS);
    }
    return outcome;
}

/* The task may have a rare kernel that is as tiny as the rest. Look again while it is in the ring,
 * to learn that. */
OFF_PATH static void make_way(tr_runtime *rt) {
    set_on(&rt->direct, false);
    rt->direct.repeatable = NULL;
    if (rt->direct.runs >= DIRECT_REVIEW_TASKS) {
        rt->direct.patience = 0;
        schedule_review(rt, DIRECT_REVIEW_TASKS * 7 / 8);
    }
}

direct_outcome direct_run(tr_runtime *rt, task *t) {
    direct_mode *d = &rt->direct;
    direct_outcome outcome = DIRECT_NOT_STARTED;
    if (!atomic_load_explicit(&d->is_on, memory_order_relaxed))
        return outcome;
    if (rt->ring.live == 0 && !t->owns_call && is_tiny(d, t->call)) {
        atomic_store_explicit(&t->failed, false, memory_order_relaxed); /* no other thread looks */
        d->context->task = t;
        outcome = --d->until_check > 0 ? run_here(d, run_on_fiber) : run_timed(rt);
    }
    if (outcome != DIRECT_DONE) {
        make_way(rt);
        return outcome;
    }
    bool is_plain = t->call == (const call *)t->payload && t->call->fn &&
                    !(t->call->flags & CALL_HAS_PREDICATE);
    d->repeatable = is_plain ? t : NULL;
    return outcome;
}

static void run_profiled(tr_ctx *k) { profiling_run_kernel(k, k->call->fn); }

/* The context is still set up for this call, so the kernel itself is the fiber's function. */
direct_outcome direct_repeat(tr_runtime *rt, bool is_profiled) {
    direct_mode *d = &rt->direct;
    d->until_check--;
    d->context->local.in_use = false;
    const direct_outcome outcome = run_here(d, is_profiled ? run_profiled : d->context->call->fn);
    if (outcome != DIRECT_FAILED)
        executor_count_call(&d->executor);
    if (outcome != DIRECT_DONE)
        make_way(rt);
    return outcome;
}

OFF_PATH void direct_publish(tr_runtime *rt, task *t, direct_outcome outcome) {
    const bool is_blocked = outcome == DIRECT_BLOCKED;
    rt->tracker.ledger.follows_failure = task_has_failed(t); /* so that it does not run again */
    task_ring_publish(&rt->ring, t, is_blocked ? RUNNING : PENDING);
    if (!is_blocked)
        return;
    tr_ctx *k = rt->direct.context;
    k->has_no_loop = true;
    rt->direct.context = NULL; /* it is the platform's from now on */
    if (!signal_table_park(&rt->world->signals, &k->waiter))
        rt->platform->resume(rt->platform, NULL, &k->waiter);
}

bool direct_watch(direct_mode *d, uint64_t *calls_before) {
    bool was_on = atomic_load_explicit(&d->is_on, memory_order_relaxed);
    uint64_t calls = executor_calls(&d->executor);
    if (was_on && calls >= *calls_before && calls - *calls_before < DIRECT_CHECK_TASKS)
        set_on(d, false);
    *calls_before = was_on ? calls : UINT64_MAX;
    return was_on;
}
