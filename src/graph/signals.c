#include "graph/signals.h"

#include "graph/graph.h"
#include "graph/profiling.h"

/* ---- Raising ---- */

void waiters_resume(executor *from, waiter *list) {
    while (list) {
        tr_runtime *rt = list->rt;
        waiter *first = list, *last = list;
        while (last->next && last->next->rt == rt)
            last = last->next;
        list = last->next;
        last->next = NULL;
        bool is_own = from && from->rt == rt && from != &rt->direct.executor;
        rt->platform->resume(rt->platform, is_own ? from : NULL, first);
        if (!is_own)
            stall_note_wakeup(rt);
    }
}

void signal_update(tr_runtime *rt, executor *from, int32_t *signal, tr_update update,
                   int32_t value) {
    if (update == TR_ADD)
        __atomic_fetch_add(signal, value, __ATOMIC_SEQ_CST);
    else
        __atomic_store_n(signal, value, __ATOMIC_SEQ_CST);
    waiters_resume(from, signal_table_wake(&rt->world->signals, signal));
}

static bool is_routed(tr_runtime *rt, tr_ctx *k, const int32_t *signal, bool writes,
                      tr_update update, int32_t value) {
    signal_route *route = atomic_load_explicit(&rt->route_signal, memory_order_acquire);
    return route && route(rt, k, (int32_t *)signal, writes, update, value);
}

static void raise_here(tr_runtime *rt, int32_t *signal, tr_update update, int32_t value) {
    observer *o = rt->ring.observer;
    if (o)
        o->signal_raising(o, signal, update, value);
    signal_update(rt, NULL, signal, update, value);
}

void tr_raise(tr_runtime *rt, int32_t *signal, tr_update update, int32_t value) {
    if (!signal_is_usable(signal) || (unsigned)update > TR_ADD)
        error_report(&rt->error, TR_ERR_ARGUMENT,
                     "tr_raise needs an aligned int32_t, and TR_SET or TR_ADD");
    else if (rt->platform->raise)
        rt->platform->raise(rt->platform, signal, update, value);
    else if (!is_routed(rt, NULL, signal, true, update, value))
        raise_here(rt, signal, update, value);
}

static void await_copies(tr_ctx *k, const char *site) {
    if (k->copies.before_send)
        k->copies.before_send(k, site);
}

void signal_announce(tr_ctx *k, const int32_t *signal, signal_use use, const char *site) {
    observer *o = k->executor->rt->ring.observer;
    if (use == SIGNAL_SENDING && !k->local.in_fifo)
        await_copies(k, site);
    if (k->local.in_use && k->local.before_sync)
        k->local.before_sync(k);
    if (o)
        o->signal_used(o, k, signal, use, site);
}

void tr_notify_at(tr_ctx *k, int32_t *signal, tr_update update, int32_t value, const char *site) {
    if (!signal_is_usable(signal) || (unsigned)update > TR_ADD)
        tr_fail(k, "tr_notify at %s needs an aligned int32_t, and TR_SET or TR_ADD", site);
    signal_announce(k, signal, SIGNAL_SENDING, site);
    if (!is_routed(k->executor->rt, k, signal, true, update, value))
        signal_update(k->executor->rt, k->executor, signal, update, value);
}

/* ---- Waiting ---- */

typedef enum wait_manner { WAITS, TAKES, NAPS } wait_manner;

/* Returns false if the wait was cancelled. */
static bool block_until(tr_ctx *k, signal_wait wait, wait_manner manner) {
    k->wait = wait;
    k->waiter = waiter_for(k, wait);
    k->waiter.kernel = k;
    k->waiter.takes = manner == TAKES;
    k->waiter.naps = manner == NAPS;
    if (k->is_timed)
        profiling_block(k);
    else
        context_leave(k, LEFT_BLOCKED);
    return !k->waiter.cancelled;
}

void signal_leave_submitter(tr_ctx *k, const char *site) {
    static const int32_t anything;
    if (k->executor == &k->executor->rt->direct.executor &&
        !block_until(k, (signal_wait){&anything, TR_EQ, 0, site}, WAITS))
        context_abandon(k);
}

/* Another rank's signal is often a moment away, and seeing it come is far quicker than being woken.
 * A FIFO's partner is of this rank, and may need this very thread. */
static bool spin_for(tr_ctx *k, signal_wait wait) {
    const tr_runtime *rt = k->executor->rt;
    platform *p = rt->platform;
    if (!p->has_work || rt->world->size == 1 || k->local.in_fifo)
        return false;
    for (int64_t began = 0, spent = 0; spent < SIGNAL_SPIN_NS;) {
        for (int look = 0; look < SIGNAL_LOOKS_PER_CLOCK; look++)
            if (wait_is_over(wait))
                return true;
        outside *o = rt->world->outside;
        if (o && o->progress)
            o->progress(o);
        int64_t now = clock_ns();
        began = began ? began : now;
        spent = now - began;
        bool may_wait_on = spent < SIGNAL_LEAST_SPIN_NS && !rt->world->is_crowded;
        if (!may_wait_on && (p->has_work(p) || !world_give_way(rt->world, spent)))
            break;
    }
    return false;
}

static bool wait_until(tr_ctx *k, signal_wait wait, wait_manner manner) {
    return wait_is_over(wait) || spin_for(k, wait) || block_until(k, wait, manner);
}

void signal_note_seen(tr_ctx *k, signal_wait wait) {
    k->wait = wait;
    signal_announce(k, wait.signal, SIGNAL_SEEN, wait.site);
}

void signal_check_wait(tr_ctx *k, signal_wait wait, const char *function) {
    if (!signal_is_usable(wait.signal) || !compare_is_valid(wait.compare))
        tr_fail(k, "%s at %s needs an aligned int32_t%s", function, wait.site,
                wait.compare == TR_GE ? "" : " and a tr_compare");
    is_routed(k->executor->rt, k, wait.signal, false, TR_SET, 0);
}

bool signal_await(tr_ctx *k, signal_wait wait) {
    signal_announce(k, wait.signal, SIGNAL_LOOKING, wait.site);
    if (!wait_until(k, wait, WAITS))
        return false;
    signal_note_seen(k, wait);
    return true;
}

void tr_await_at(tr_ctx *k, const int32_t *signal, tr_compare compare, int32_t value,
                 const char *site) {
    signal_wait wait = {signal, compare, value, site};
    signal_check_wait(k, wait, "tr_await");
    if (!signal_await(k, wait))
        context_abandon(k);
}

void signal_end_poll(tr_ctx *k, const char *site, const message *cause) {
    context_report(k, TR_ERR_PEER, "it polls a signal at %s, and %s", site, cause->text);
    context_abandon(k);
}

static __attribute__((cold, noinline)) void end_poll_if_stuck(tr_ctx *k, const char *site) {
    message cause = {0};
    if (stall_describe_stuck(k->executor->rt->world, &cause))
        signal_end_poll(k, site, &cause);
}

/* A loop around tr_test never stalls, so it must hear of a failure by itself. */
static void stop_futile_polling(tr_ctx *k, const char *site) {
    const world *w = k->executor->rt->world;
    if (atomic_load_explicit(&w->has_failed, memory_order_acquire))
        signal_end_poll(k, site, &w->failure.message);
    if (atomic_load_explicit(&w->stuck, memory_order_relaxed)) /* it looks again, with the lock */
        end_poll_if_stuck(k, site);
    if (task_is_called_off(k->task, k->call))
        context_abandon(k);
}

void signal_nap(tr_ctx *k, signal_wait wait) {
    if (!wait_until(k, wait, NAPS))
        stop_futile_polling(k, wait.site);
}

bool tr_test_at(tr_ctx *k, const int32_t *signal, tr_compare compare, int32_t value,
                const char *site) {
    signal_wait wait = {signal, compare, value, site};
    signal_check_wait(k, wait, "tr_test");
    signal_announce(k, signal, SIGNAL_LOOKING, site);
    if (wait_is_over(wait)) {
        signal_note_seen(k, wait);
        return true;
    }
    signal_leave_submitter(k, site); /* it may be polling for a later task */
    stop_futile_polling(k, site);
    return false;
}

void tr_take_at(tr_ctx *k, int32_t *signal, int32_t count, const char *site) {
    signal_wait wait = {signal, TR_GE, count, site};
    signal_check_wait(k, wait, "tr_take");
    if (count < 0)
        tr_fail(k, "tr_take at %s needs a count of 0 or more, not %d", site, count);
    signal_announce(k, signal, SIGNAL_LOOKING, site);
    for (bool is_seen = false;;) {
        int32_t now = signal_value(signal);
        if (now < count) {
            /* A chip's takers all wake, so that the seed picks the winner. */
            if (!wait_until(k, wait, k->executor->rt->ring.observer ? WAITS : TAKES))
                context_abandon(k);
        } else if (!is_seen) {
            /* Only a simulator minds when this comes, and there nobody can take the count first. */
            signal_note_seen(k, wait);
            is_seen = true;
        } else if (__atomic_compare_exchange_n(signal, &now, now - count, false, __ATOMIC_SEQ_CST,
                                               __ATOMIC_SEQ_CST)) {
            break;
        }
    }
    signal_announce(k, signal, SIGNAL_TAKEN, site);
    waiters_resume(k->executor, signal_table_wake(&k->executor->rt->world->signals, signal));
}

OFF_PATH void tr_barrier_at(tr_ctx *k, const char *site) {
    if (k->call->blocks == 1) {
        await_copies(k, site);
        return;
    }
    gang *g = &k->task->gang;
    signal_announce(k, &g->barriers_passed, SIGNAL_SENDING, site);
    signal_wait next_pass = {&g->barriers_passed, TR_NE, signal_value(&g->barriers_passed), site};
    if (atomic_fetch_add_explicit(&g->arrived, 1, memory_order_acq_rel) + 1 == k->call->blocks) {
        atomic_store_explicit(&g->arrived, 0, memory_order_relaxed); /* the update publishes it */
        signal_update(k->executor->rt, k->executor, &g->barriers_passed, TR_ADD, 1);
    } else if (!block_until(k, next_pass, WAITS)) {
        context_abandon(k);
    }
    signal_note_seen(k, next_pass);
}
