#include "graph/world.h"

#include "graph/graph.h"
#include "graph/signals.h"

#include <sched.h>
#include <stdlib.h>

void attachments_close(attachment **attached) {
    for (int slot = 0; slot < ATTACHMENT_SLOTS; slot++) {
        if (attached[slot])
            attached[slot]->close(attached[slot]);
        attached[slot] = NULL;
    }
}

world *world_create(int count, outside *o) {
    world *w = zeroed_lines(sizeof *w + (size_t)count * sizeof(tr_runtime *));
    if (!w)
        return NULL;
    w->size = o ? o->size : count;
    w->count = count;
    w->runtimes = (tr_runtime **)(w + 1);
    w->outside = o;
    w->lock = w->failure.lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    signal_table_init(&w->signals);
    return w;
}

void world_destroy(world *w) {
    attachments_close(w->attached);
    free(w);
}

void world_fail(world *w, tr_status status, const char *text) {
    error_report(&w->failure, status, "%s", text);
    atomic_store_explicit(&w->has_failed, true, memory_order_release);
    stall_note_change(w);
}

void world_fail_rank(tr_runtime *rt, tr_status status, const char *text) {
    world *w = rt->world;
    message m = {0};
    message_add(&m, "rank %d failed: %s", rt->rank, text);
    if (w->outside && !w->has_told_outside) {
        w->has_told_outside = true;
        w->outside->failed(w->outside, status, text);
    }
    world_fail(w, status, m.text);
    atomic_store_explicit(&rt->has_failed, true, memory_order_release);
}

void world_note_alone(world *w) {
    atomic_store_explicit(&w->is_alone, true, memory_order_release);
    stall_note_change(w);
}

/* Linux can leave two spinning threads on one CPU for half a second, beside an idle one. */
static void move_off_cpu(world *w, int cpu, int64_t now) {
    int64_t from = atomic_load_explicit(&w->moves_from, memory_order_relaxed);
    cpu_set_t allowed;
    if (now < from ||
        !atomic_compare_exchange_strong_explicit(&w->moves_from, &from, now + MOVE_REST_NS,
                                                 memory_order_relaxed, memory_order_relaxed) ||
        sched_getaffinity(0, sizeof allowed, &allowed) != 0)
        return;
    cpu_set_t others = allowed;
    CPU_CLR(cpu, &others);
    if (sched_setaffinity(0, sizeof others, &others) == 0)
        sched_setaffinity(0, sizeof allowed, &allowed);
}

/* Returns whether another of the world's threads yielded on this CPU meanwhile. */
static bool yield_to_sibling(world *w, int cpu) {
    const uintptr_t self = (uintptr_t)__builtin_frame_address(0);
    atomic_store_explicit(&w->last_yielder, self, memory_order_relaxed);
    atomic_store_explicit(&w->last_yielders_cpu, cpu, memory_order_relaxed);
    sched_yield();
    return atomic_load_explicit(&w->last_yielder, memory_order_relaxed) != self &&
           atomic_load_explicit(&w->last_yielders_cpu, memory_order_relaxed) == cpu;
}

/* Two ranks that take turns to sleep are woken on one CPU and stay there, while two that yield can
 * be parted. But a yield to a busy stranger costs its whole time slice. */
bool world_give_way(world *w, int64_t spent) {
    if (w->size == 1 || (spent < SIGNAL_LEAST_SPIN_NS && !w->is_crowded))
        return true;
    int64_t before = clock_ns();
    if (before < atomic_load_explicit(&w->yields_from, memory_order_relaxed))
        return !w->is_crowded;
    const int cpu = sched_getcpu();
    const bool shares_cpu = yield_to_sibling(w, cpu);
    int64_t took = clock_ns() - before;
    if (took > SLOW_YIELD_NS)
        atomic_store_explicit(&w->yields_from, before + took + YIELD_REST_NS, memory_order_relaxed);
    else if (shares_cpu && took > SIGNAL_LEAST_SPIN_NS && !w->is_crowded)
        move_off_cpu(w, cpu, before);
    return true;
}

bool world_has_others(const world *w) {
    return w->size > w->count && !atomic_load_explicit(&w->is_alone, memory_order_acquire);
}

void world_poll(world *w) { waiters_resume(NULL, signal_table_poll(&w->signals)); }
