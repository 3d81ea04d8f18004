#include "graph/deferral.h"

#include "graph/graph.h"
#include "graph/signals.h"

#include <stdlib.h>
#include <tilerun/dma.h>

/* A task's `holds`. Every change is acquire-release, so the last to let go has seen all writes. */
#define HAS_DEFERRED 1U
#define HAS_REST 2U
#define KERNELS_LEFT 4U
#define ONE_CONDITION 8U

condition *condition_create(tr_ctx *k, size_t bytes, const char *site) {
    /* Relaxed: each block may add one more past this, and there is room for that. */
    uint32_t waiting = atomic_load_explicit(&k->task->holds, memory_order_relaxed) / ONE_CONDITION;
    signal_leave_submitter(k, site);
    condition *c = waiting < MAX_CONDITIONS ? malloc(bytes) : NULL;
    if (!c) {
        context_report(k, TR_ERR_MEMORY,
                       "no memory to defer at %s: the task has %d conditions, and may have %d",
                       site, (int)waiting, MAX_CONDITIONS);
        context_abandon(k);
    }
    return c;
}

void condition_add(tr_ctx *k, condition *c) {
    tr_runtime *rt = k->executor->rt;
    atomic_fetch_or_explicit(&k->task->holds, HAS_DEFERRED, memory_order_acq_rel);
    atomic_fetch_add_explicit(&k->task->holds, ONE_CONDITION, memory_order_acq_rel);
    if (!signal_table_park(&rt->world->signals, &c->waiter))
        rt->platform->resume(rt->platform, k->executor, &c->waiter);
}

static bool was_last(task *t, uint32_t holds) {
    if (holds >= ONE_CONDITION || !(holds & KERNELS_LEFT))
        return false;
    atomic_store_explicit(&t->holds, 0, memory_order_relaxed); /* nobody else has the task */
    return true;
}

OFF_PATH bool deferral_leave(task *t, const call *rest) {
    uint32_t flags = KERNELS_LEFT | (rest ? HAS_REST : 0);
    if (rest)
        t->rest = rest;
    return was_last(t, atomic_fetch_add_explicit(&t->holds, flags, memory_order_acq_rel) + flags);
}

task *condition_settle(waiter *w, const call **rest) {
    task *t = w->task;
    if (w->cancelled)
        task_fail(t);
    ((condition *)w)->retire((condition *)w);
    uint32_t holds =
        atomic_fetch_sub_explicit(&t->holds, ONE_CONDITION, memory_order_acq_rel) - ONE_CONDITION;
    if (!was_last(t, holds))
        return NULL;
    *rest = holds & HAS_REST ? t->rest : NULL;
    return t;
}

/* ---- Counters ---- */

static void note_reached(tr_runtime *rt, const task *t, signal_wait wait) {
    observer *o = rt->ring.observer;
    if (o)
        o->counter_reached(o, t, wait.signal, wait.value);
}

static void retire_counter(condition *c) {
    if (!c->waiter.cancelled)
        note_reached(c->waiter.rt, c->waiter.task, c->waiter.wait);
    free(c);
}

void tr_defer_at(tr_ctx *k, const int32_t *counter, int32_t value, const char *site) {
    signal_wait wait = {counter, TR_GE, value, site};
    signal_check_wait(k, wait, "tr_defer");
    signal_announce(k, counter, SIGNAL_LOOKING, site);
    if (wait_is_over(wait)) {
        note_reached(k->executor->rt, k->task, wait);
        return;
    }
    condition *c = condition_create(k, sizeof *c, site);
    *c = (condition){waiter_for(k, wait), retire_counter};
    condition_add(k, c);
}
