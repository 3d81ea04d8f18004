#include "graph/task.h"

#define GATE_WATCHER_MASK (((uint64_t)1 << GATE_LAP_SHIFT) - (1U << GATE_WATCHER_SHIFT))

static task *newest_watcher(task *slots, uint64_t gate) {
    uint32_t watcher = (uint32_t)((gate & GATE_WATCHER_MASK) >> GATE_WATCHER_SHIFT);
    return watcher ? &slots[watcher - 1] : NULL;
}

/* The only way to READY and into a queue. A second call does nothing. */
static void make_ready(task *t, task_list *ready) {
    if (task_state_of(t) != PENDING)
        return;
    task_set_state(t, READY);
    task_list_push(ready, t);
}

void task_advance(task *slots, task *t, task_list *ready) {
    for (uint32_t left = t->unchecked; left > 0; left--) {
        tr_task_id id = t->predecessors[left - 1];
        _Atomic uint64_t *gate = &slots[id_slot(id)].gate;
        uint64_t seen = atomic_load_explicit(gate, memory_order_acquire);
        while (gate_is_open(seen, id)) {
            t->unchecked = left - 1;
            t->next = newest_watcher(slots, seen);
            uint64_t watched = (seen & ~GATE_WATCHER_MASK) | (uint64_t)(t - slots + 1)
                                                                 << GATE_WATCHER_SHIFT;
            /* Release hands t to the predecessor's task_complete(). */
            if (atomic_compare_exchange_weak_explicit(gate, &seen, watched, memory_order_acq_rel,
                                                      memory_order_acquire))
                return;
        }
        /* Had its slot been reused after a failure, the submitter would have failed t first. */
        if (gate_shows_failure(seen, id))
            task_fail(t);
    }
    make_ready(t, ready);
}

bool task_complete(task *slots, task *t, task_list *ready) {
    bool failed = task_has_failed(t);
    task_set_state(t, COMPLETED);
    /* Relaxed: only the lap is kept, which is fixed until the exchange. */
    uint64_t lap = atomic_load_explicit(&t->gate, memory_order_relaxed) >> GATE_LAP_SHIFT;
    uint64_t finished = lap << GATE_LAP_SHIFT | GATE_FINISHED | (failed ? GATE_FAILED : 0);
    uint64_t gate = atomic_exchange_explicit(&t->gate, finished, memory_order_acq_rel);

    /* Oldest first, so that slots come free in the order that the ring needs them. */
    task *oldest = NULL;
    for (task *watcher = newest_watcher(slots, gate), *older; watcher; watcher = older) {
        older = watcher->next;
        watcher->next = oldest;
        oldest = watcher;
    }
    for (task *watcher = oldest, *newer; watcher; watcher = newer) {
        newer = watcher->next;
        if (failed)
            task_fail(watcher);
        task_advance(slots, watcher, ready);
    }
    return gate & GATE_AWAITED;
}
