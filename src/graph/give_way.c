/* How a thread that spins for another rank lets that rank have a CPU. */
#include "base/thread.h"
#include "graph/world.h"

#include <sched.h>

static void move_off_cpu(world *w, int cpu, int64_t now) {
    int64_t from = atomic_load_explicit(&w->moves_from, memory_order_relaxed);
    if (now >= from &&
        atomic_compare_exchange_strong_explicit(&w->moves_from, &from, now + MOVE_REST_NS,
                                                memory_order_relaxed, memory_order_relaxed))
        thread_leave_cpu(cpu);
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
