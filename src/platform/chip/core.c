/* A core: latches a payload, runs its kernel, and answers. A kernel runs at once in host time, up
 * to its next signal; its pipes say how much virtual time that took. */
#include "graph/signals.h"
#include "platform/chip/model.h"
#include "tile/check/pipes.h"
#include "tile/check/shadow.h"

#include <math.h>

static core *core_of(executor *e) { return (core *)e; }

static void answer(core *c, uint64_t status) {
    c->status = status;
    c->chip->simulation->idle_looks = 0;
    int64_t unnoticed = NOTICE_NS - REGISTER_NS_MOST;
    events_wake(c->chip->events, &c->scheduler->actor,
                chip_random(c->chip, unnoticed / 2, unnoticed * 3 / 2));
}

/* Contexts go with kernels, not cores, so a run touches only as much memory as it has kernels
 * blocked at once. */
static tr_ctx *take_context(chip *ch) {
    tr_ctx *k = ch->spare_contexts;
    if (k) {
        ch->spare_contexts = k->next;
        return k;
    }
    if (!(k = context_create(ch->rt->options.stack_bytes)))
        return NULL;
    k->local.chip = ch->spec;
    k->local.shadow = ch->shadow;
    if ((k->local.pipes = pipes_create(ch->spec, ch->shadow ? &ch->findings : NULL)))
        return k;
    context_destroy(k);
    return NULL;
}

void cores_free_contexts(chip *c) {
    for (tr_ctx *k = c->spare_contexts, *next; k; k = next) {
        next = k->next;
        pipes_destroy(k->local.pipes);
        context_destroy(k);
    }
}

static void run_kernel(tr_ctx *k) {
    core *c = core_of(k->executor);
    k->local.in_fifo = false;
    pipes_begin(k->local.pipes, k, c->profile ? &c->meter : NULL);
    if (k->local.shadow)
        shadow_kernel_begin(k->local.shadow, k);
    context_run_block(k);
    int64_t took = llround(pipes_end(k->local.pipes, k));
    if (k->local.shadow)
        shadow_kernel_end(k->local.shadow, k);
    /* Plain C has no cost model, so it takes anything from 50 ns to 6 us, to vary the schedule. */
    c->ends = c->began + (took > 0 ? took : 50 << chip_random(c->chip, 0, 7));
    if (PROFILING(c->profile))
        meter_end(&c->meter, MAX(c->ends, c->chip->events->now));
}

static void drain(core *c) {
    c->phase = CORE_DRAINING;
    events_wake(c->chip->events, &c->actor, c->ends - c->chip->events->now);
}

/* Starts the kernel, or with NULL goes on with it. */
static void enter_kernel(core *c, void (*fn)(tr_ctx *)) {
    chip *ch = c->chip;
    tr_ctx *k = c->context;
    if (ch->record)
        run_record_enter(ch->record, kernel_name(context_kernel(k).name), k->call->site, c->name,
                         ch->rt->options.seed);
    leave_reason left = executor_enter(&c->executor, k, fn);
    if (ch->record)
        ch->record->in_kernel = false;
    if (left == LEFT_BLOCKED) {
        c->blocked_since = ch->events->now;
        if (!(c->is_blocked = signal_table_park(&ch->rt->world->signals, &k->waiter)))
            events_wake(ch->events, &c->actor, 0);
    } else if (left != LEFT_YIELDED) {
        k->next = ch->spare_contexts;
        ch->spare_contexts = k;
        c->context = NULL;
        drain(c);
    }
}

static void start_kernel(core *c) {
    chip *ch = c->chip;
    task *t = c->latched.task;
    c->began = c->ends = ch->events->now;
    if (PROFILING(c->profile) && t)
        core_profile_begin(c);
    if (!t || c->go == GO_CANCEL(c->latched.id) || task_is_called_off(t, t->call)) {
        drain(c);
        return;
    }
    if (task_state_of(t) != RUNNING) {
        chip_fault(ch, "%s was told to start a task that is not RUNNING", c->name);
        task_fail(t);
    } else if (!(c->context = take_context(ch))) {
        error_report(&ch->rt->error, TR_ERR_MEMORY, "%s: out of memory for a kernel's stack",
                     t->call->site);
        graph_note_lost_call(ch->rt, t->call);
        task_fail(t);
    }
    if (!c->context) {
        drain(c);
        return;
    }
    c->context->task = t;
    c->context->call = t->call;
    c->context->block = c->latched.block;
    c->phase = CORE_IN_KERNEL;
    enter_kernel(c, run_kernel);
}

static void latch(core *c) {
    uint64_t expected = c->latched.id + 1;
    c->latched = c->payloads[c->doorbell % 2];
    if (c->latched.id != expected)
        chip_fault(c->chip, "%s never latched dispatch %llu: it was overwritten before its ACK",
                   c->name, (unsigned long long)expected);
    c->phase = CORE_LATCHED;
    answer(c, STATUS_ACK(c->latched.id));
    events_wake(c->chip->events, &c->actor, chip_random(c->chip, 0, LAUNCH_NS));
}

void core_step(actor *self) {
    core *c = (core *)((char *)self - offsetof(core, actor));
    switch (c->phase) {
    case CORE_IDLE:
        if (c->doorbell != c->latched.id)
            latch(c);
        break;
    case CORE_LATCHED:
        if (!c->latched.is_gated || c->go >= GO_RUN(c->latched.id))
            start_kernel(c);
        break;
    case CORE_IN_KERNEL:
        if (!c->is_blocked)
            enter_kernel(c, NULL);
        break;
    case CORE_DRAINING:
        c->phase = CORE_IDLE;
        answer(c, STATUS_FIN(c->latched.id));
        if (c->doorbell != c->latched.id)
            events_wake(c->chip->events, &c->actor, chip_random(c->chip, 0, LAUNCH_NS));
        break;
    }
}

bool cores_only_wait(const chip *ch) {
    for (const core *c = ch->cores; c < ch->cores + ch->core_count; c++)
        if (c->actor.place && c->phase != CORE_IN_KERNEL)
            return false;
    /* Relaxed: it is the simulation's own thread that changes these. */
    return atomic_load_explicit(&ch->rt->stall.copies_in_flight, memory_order_relaxed) == 0 &&
           !atomic_load_explicit(&ch->met, memory_order_relaxed);
}

static __attribute__((cold, noinline, noreturn)) void end_endless_poll(tr_ctx *k,
                                                                       const char *site) {
    message cause = {0};
    if (hang_find_cause(k->executor->rt->world, &cause))
        signal_end_poll(k, site, &cause);
    context_report(k, TR_ERR_HANG,
                   "hang: it polls a signal at %s, and nothing else has moved for %d looks; "
                   "with tr_await, the report would say more",
                   site, LOOKS_UNTIL_HUNG);
    context_abandon(k);
}

void core_signal_used(observer *o, tr_ctx *k, const int32_t *signal, signal_use use,
                      const char *site) {
    (void)o;
    core *c = core_of(k->executor);
    event_loop *events = c->chip->events;
    if (use == SIGNAL_SENDING)
        c->chip->simulation->idle_looks = 0;
    if (use == SIGNAL_LOOKING && !k->poll.looks_at_news &&
        ++c->chip->simulation->idle_looks > LOOKS_UNTIL_HUNG &&
        turns_only_kernels_look(c->chip->simulation))
        end_endless_poll(k, site);
    double happens =
        pipes_signal(k->local.pipes, k, signal, use, site, (double)(events->now - c->began));
    if (use < SIGNAL_SEEN) { /* other cores must get this far before they meet the signal */
        int64_t ahead = MAX(c->began + llround(happens) - events->now, 0);
        events_wake(events, &c->actor,
                    ahead + chip_random(c->chip, SIGNAL_NS / 2, 3 * SIGNAL_NS / 2));
        context_leave(k, LEFT_YIELDED);
    }
    if (k->local.shadow)
        shadow_signal(k->local.shadow, k, signal, use);
}

void cores_resume(platform *p, executor *from, waiter *woken) {
    (void)from;
    chip *ch = (chip *)p;
    for (waiter *w = woken, *next; w; w = next) {
        next = w->next;
        if (w->kernel) { /* release: pairs with the acquire below, and hands the context back */
            atomic_store_explicit(&core_of(w->kernel->executor)->is_woken, true,
                                  memory_order_release);
            continue;
        }
        w->next = atomic_load_explicit(&ch->met, memory_order_relaxed);
        while (!atomic_compare_exchange_weak_explicit(&ch->met, &w->next, w, memory_order_release,
                                                      memory_order_relaxed)) {
        }
    }
    atomic_store_explicit(&ch->any_woken, true, memory_order_release);
}

/* By core, since the signal table's order follows addresses and so differs from run to run. */
void cores_collect_wakeups(chip *ch) {
    if (!atomic_load_explicit(&ch->any_woken, memory_order_relaxed) ||
        !atomic_exchange_explicit(&ch->any_woken, false, memory_order_acquire))
        return;
    if (atomic_load_explicit(&ch->met, memory_order_relaxed))
        events_wake(ch->events, &ch->schedulers[chip_random(ch, 0, ch->scheduler_count - 1)].actor,
                    chip_random(ch, NOTICE_NS / 2, NOTICE_NS * 3 / 2));
    for (core *c = ch->cores; c < ch->cores + ch->core_count; c++) {
        if (c->is_blocked && atomic_exchange_explicit(&c->is_woken, false, memory_order_acquire)) {
            c->is_blocked = false;
            if (PROFILING(c->profile))
                core_profile_unblocked(c);
            events_wake(ch->events, &c->actor, chip_random(ch, SIGNAL_NS / 2, 3 * SIGNAL_NS / 2));
        }
    }
}
