/* What the submitter does when the window is full: wait, step over busy slots, or grow it. */
#include "graph/graph.h"

#include <inttypes.h>

static bool try_to_grow(tr_runtime *rt) {
    uint32_t have = rt->ring.capacity, added = MIN(have, rt->ring.most_slots - have);
    size_t slot_bytes = sizeof(task) + sizeof(ledger_entry) + sizeof(tr_task_id);
    while (added > 0 && !heap_make_budget(&rt->heap, added * slot_bytes))
        added /= 2;
    rt->cramped_from = 0;
    if (added == 0 || !task_ring_grow(&rt->ring, have + added))
        return false;
    rt->budget.used += added * slot_bytes;
    return true;
}

/* Whether a window's worth of tasks has squeezed through the few free slots while most of the rest
 * stayed as they were, so that waiting for those evidently does not help. */
static bool is_clogged(tr_runtime *rt) {
    const task_ring *ring = &rt->ring;
    if (rt->cramped_from > rt->tracker.ledger.drained) {
        if (rt->task_count - rt->tasks_before_cramped < ring->capacity)
            return false;
        uint32_t stayed = 0;
        for (uint32_t slot = 0; slot < ring->capacity; slot++)
            stayed += ring->ledger->entries[slot].id < rt->cramped_from;
        if (stayed >= ring->capacity / 2)
            return true;
    }
    rt->cramped_from = ring->head;
    rt->tasks_before_cramped = rt->task_count;
    return false;
}

/* Waits for a good part of the window to come free, since chasing the workers slot by slot would
 * fight them for every cache line. */
OFF_PATH tr_status graph_wait_for_slots(tr_runtime *rt) {
    task_ring *ring = &rt->ring;
    for (stall_remedy remedy = GROW_RING;;) {
        task *middle = task_ring_live_near(ring, ring->capacity / 2);
        wait_result result = graph_wait(rt, middle, WAIT_FOR_ROOM);
        if (result == WAIT_TIMED_OUT)
            return graph_refuse_for_timeout(rt);
        if (result == WAIT_FINISHED && task_ring_reserve(ring))
            return TR_OK;
        uint32_t free_slots = task_ring_sweep(ring);
        if (result == WAIT_STALLED && free_slots < ring->capacity / 4 &&
            (result = stall_outwait(rt, remedy)) == WAIT_TIMED_OUT)
            return graph_refuse_for_timeout(rt);
        if (free_slots >= ring->capacity / 4)
            rt->cramped_from = 0;
        else if (result == WAIT_FINISHED || (result == WAIT_PROGRESSED && free_slots == 0))
            continue;
        /* After a stall, every task left waits for one that is yet to be submitted. */
        else if ((result == WAIT_STALLED || is_clogged(rt)) && try_to_grow(rt))
            return TR_OK;
        if (free_slots == 0 && remedy == GROW_RING) { /* a slow peer may yet make room */
            remedy = REFUSE_CALL;
            continue;
        }
        if (free_slots == 0)
            return graph_refuse(
                rt, TR_ERR_MEMORY,
                "the task window cannot grow past %" PRIu32 " tasks, all held up by "
                "blocked kernels (memory_limit is %zu bytes); submit what they wait "
                "for sooner",
                ring->capacity, rt->budget.limit);
        task_ring_skip_busy(ring);
        return TR_OK;
    }
}
