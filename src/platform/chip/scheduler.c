/* A scheduler's turn: scan its busy cores, settle conditions, admit new tasks, and dispatch. */
#include "platform/chip/model.h"

void schedulers_wake(chip *c, int64_t delay) {
    for (int i = 0; i < c->scheduler_count; i++)
        events_wake(c->events, &c->schedulers[i].actor,
                    delay + chip_random(c, 0, REGISTER_NS_MOST));
}

/* Oldest first. The order that watchers come in depends on addresses, which no seed fixes. */
static task *sorted(const chip *c, task *first, int count) {
    if (count <= 1)
        return first;
    task *middle = first;
    for (int i = 1; i < count / 2; i++)
        middle = middle->next;
    task *b = middle->next;
    middle->next = NULL;
    task *a = sorted(c, first, count / 2), **end = &first;
    for (b = sorted(c, b, count - count / 2); a && b; end = &(*end)->next) {
        task **older = chip_task_id(c, a) < chip_task_id(c, b) ? &a : &b;
        *end = *older;
        *older = (*older)->next;
    }
    *end = a ? a : b;
    return first;
}

static void refuse_too_many_blocks(chip *c, task *t) {
    message m = {0};
    call_describe(t->call, &m);
    error_report(&c->rt->error, TR_ERR_ARGUMENT,
                 "%s has sync_start and %d blocks, but %s can hold only %d of them at once", m.text,
                 t->call->blocks / call_kernels_per_block(t->call), c->spec->simulator,
                 dispatch_most_resident(c, t));
    task_fail(t);
}

/* Queues a batch. Tasks with nothing to run complete here, and so add to it. */
static void enqueue(scheduler *s, task_list batch) {
    chip *c = s->chip;
    while (batch.first) {
        task *t = sorted(c, batch.first, batch.count);
        batch = (task_list){0};
        for (task *next; t; t = next) {
            next = t->next;
            if (dispatch_start_early(s, t))
                continue;
            if (t->call->flags & CALL_SYNC_START && task_has_work(t) &&
                t->call->blocks / call_kernels_per_block(t->call) > dispatch_most_resident(c, t))
                refuse_too_many_blocks(c, t);
            if (task_has_work(t)) {
                task_list_push(&c->ready[dispatch_queue_of(t)], t);
                s->has_news = true;
            } else {
                task_set_state(t, RUNNING);
                task_complete(c->rt->ring.slots, t, &batch);
            }
        }
    }
}

static void complete(scheduler *s, task *t, task_list *ready) {
    if (PROFILING(s->chip->rt->profiling))
        profiling_dump(s->chip->rt, t, AFTER_COMPLETION);
    task_complete(s->chip->rt->ring.slots, t, ready);
}

void scheduler_release(scheduler *s, task *t) {
    task_list ready = {0};
    if (task_leave(t))
        complete(s, t, &ready);
    enqueue(s, ready);
}

static void retire_running(scheduler *s, core *c) {
    task *finished = c->running.task;
    if (PROFILING(c->profile) && finished)
        core_profile_finished(c, &c->running);
    s->completed++;
    c->running = c->pending;
    c->pending = (dispatch){0};
    c->is_acked = false;
    s->chip->idle_cores[c->kind] += !c->running.id;
    if (finished) /* or it was taken back */
        scheduler_release(s, finished);
}

static void scan(scheduler *s, core *c) {
    scheduler_use_register(s);
    /* Statuses only rise, so whatever is seen also stands for those that it overwrote. */
    if (c->pending.id && c->status > STATUS_FIN(c->running.id))
        s->chip->dispatches.overwritten++;
    while (c->running.id && c->status >= STATUS_FIN(c->running.id))
        retire_running(s, c);
    c->is_acked = c->running.id && c->status == STATUS_ACK(c->running.id);
}

/* As one batch, since the list's order follows addresses. No recording is fused on a chip. */
static void settle_conditions(scheduler *s) {
    chip *c = s->chip;
    task_list ready = {0};
    c->simulation->idle_looks = 0;
    for (waiter *w = atomic_exchange_explicit(&c->met, NULL, memory_order_acquire), *next; w;
         w = next) {
        next = w->next;
        s->spent += REGISTER_NS_LEAST;
        const call *rest;
        task *t = condition_settle(w, &rest);
        if (t)
            complete(s, t, &ready);
    }
    enqueue(s, ready);
}

void scheduler_step(actor *self) {
    scheduler *s = (scheduler *)self;
    chip *c = s->chip;
    if (c->events->now < s->busy_until) {
        events_wake(c->events, self, s->busy_until - c->events->now);
        return;
    }
    s->spent = s->completed = 0;
    for (core *at = s->cores; at < s->cores + s->core_count; at++)
        if (at->running.id)
            scan(s, at);
    if (atomic_load_explicit(&c->met, memory_order_relaxed))
        settle_conditions(s);
    task_list admitted = {0};
    while (task_ring_admit(&c->rt->ring, ADMIT_BATCH, &admitted)) {
    }
    enqueue(s, admitted);
    const int64_t scan_ns = s->spent;
    const uint64_t dispatched = c->dispatches.all;
    dispatch_ready(s);
    if (PROFILING(s->phases))
        scheduler_profile_turn(s, scan_ns, (uint32_t)(c->dispatches.all - dispatched));
    s->busy_until = c->events->now + s->spent + chip_stall(c);
}
