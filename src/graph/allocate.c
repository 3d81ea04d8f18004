/* tr_new: finds a block on the heap, and waits for closed scopes when that is full. */
#include "graph/profiling.h"
#include "graph/recording.h"
#include "tensor/view.h"

static bool ring_is_full(const tr_runtime *rt, const heap *h) {
    /* However large they are, keep enough scopes in flight to feed every worker. */
    return h->closed_bytes > h->ring_bytes && heap_closed_count(h) > (size_t)rt->options.threads;
}

/* Looks past the oldest scope, whose tasks are slow or blocked. Returns whether any came free. */
static bool release_any_finished(tr_runtime *rt) {
    heap *h = &rt->heap;
    size_t count = heap_closed_count(h);
    for (size_t i = 0; i < count; i++) {
        if (task_ring_unfinished(&rt->ring, &heap_closed(h, 0)->tasks))
            heap_defer_oldest(h);
        else
            heap_release_oldest(h);
    }
    return heap_closed_count(h) < count;
}

/* Only a few scopes can have a task running, so a few are enough to look at. */
static bool younger_scope_has_finished(tr_runtime *rt) {
    heap *h = &rt->heap;
    for (size_t age = 1; age < heap_closed_count(h) && age <= (size_t)rt->options.threads; age++)
        if (!task_ring_unfinished(&rt->ring, &heap_closed(h, age)->tasks))
            return true;
    return false;
}

/* Whether the block would fit the budget once every closed scope had come free. */
static bool could_ever_fit(const heap *h, size_t bytes) {
    size_t spare = h->budget->limit - h->budget->used + h->free_bytes + h->closed_bytes;
    return bytes <= spare;
}

/* Returns whether to try again. */
static bool wait_for_memory(tr_runtime *rt, task *oldest, bool is_full) {
    if (younger_scope_has_finished(rt) && release_any_finished(rt))
        return true;
    wait_result result = graph_wait(rt, oldest, WAIT_FOR_ROOM);
    if (result == WAIT_FINISHED || (result != WAIT_TIMED_OUT && release_any_finished(rt)))
        return true;
    if (result == WAIT_STALLED)
        result = stall_outwait(rt, is_full ? GROW_RING : REFUSE_CALL);
    if (result == WAIT_TIMED_OUT) {
        graph_refuse_for_timeout(rt);
        return false;
    }
    if (result == WAIT_STALLED && is_full) /* waiting cannot help, so the ring grows */
        rt->heap.ring_bytes = 2 * rt->heap.closed_bytes;
    return result != WAIT_STALLED || is_full;
}

static void *allocate(tr_runtime *rt, block_list *owner, size_t bytes) {
    heap *h = &rt->heap;
    for (;;) {
        void *memory = heap_reuse(h, owner, bytes);
        if (memory)
            return memory;
        if (heap_closed_count(h) == 0 || !could_ever_fit(h, bytes))
            return heap_extend(h, owner, bytes);
        bool is_full = ring_is_full(rt, h);
        if (!is_full && rt->ring.observer && (memory = heap_extend(h, owner, bytes)))
            return memory;
        task *oldest = task_ring_unfinished(&rt->ring, &heap_closed(h, 0)->tasks);
        if (!oldest) {
            heap_release_oldest(h);
            continue;
        }
        if (!is_full && (memory = heap_extend(h, owner, bytes)))
            return memory;
        if (!wait_for_memory(rt, oldest, is_full))
            return NULL;
    }
}

/* Nothing runs while recording, so the ring's size is instead how far apart a block's old users and
 * its new ones are kept. */
static void *allocate_recorded(tr_runtime *rt, block_list *owner, size_t bytes) {
    heap *h = &rt->recorder->graph->heap;
    for (;;) {
        void *memory = heap_reuse(h, owner, bytes);
        if (memory)
            return memory;
        bool fits = heap_make_budget(&rt->heap, bytes);
        if (heap_closed_count(h) == 0 || (fits && !ring_is_full(rt, h)) ||
            !recorder_fence(rt->recorder, heap_closed(h, 0)->tasks.first,
                            heap_closed(h, 0)->tasks.end))
            return heap_extend(h, owner, bytes);
        heap_release_oldest(h);
    }
}

static void refuse_tensor(tr_runtime *rt, size_t bytes) {
    const scope *s = innermost_scope(rt);
    message m = {0};
    message_add(&m, "tr_new cannot allocate %zu bytes ", bytes);
    if (s->site)
        message_add(&m, "in the scope begun at %s", s->site);
    else
        message_add(&m, "outside any scope, where tensors last until tr_close");
    tr_refuse(rt, TR_ERR_MEMORY,
              "%s: tensors there hold %zu bytes, the runtime holds %zu, and memory_limit is %zu",
              m.text, s->blocks.bytes, rt->budget.used, rt->budget.limit);
}

tr_tensor tr_new(tr_runtime *rt, tr_dtype dtype, tr_shape shape) {
    if (called_from_kernel(rt, "tr_new"))
        return VIEW_INVALID(FAULT_REFUSED, 0);
    tr_tensor t = tr_wrap(rt, dtype, shape); /* any pointer will do to check the shape */
    if (t.fault)
        return t;
    size_t bytes = (size_t)tr_dtype_size(dtype);
    for (int d = 0; d < t.rank; d++)
        bytes *= (size_t)t.shape[d];
    scope *s = innermost_scope(rt);
    t.scope = s->serial;
    const timed_phase phase = phase_begin(rt);
    t.data = (rt->recorder ? allocate_recorded : allocate)(rt, &s->blocks, heap_block_bytes(bytes));
    if (PROFILING(rt->profiling) && profiling_wants_edges(rt->profiling) && t.data && !rt->recorder)
        journal_add(&rt->profiling->journal, JOURNAL_NEW, (uintptr_t)t.data, bytes);
    phase_end(rt, PHASE_ALLOCATE, phase);
    if (!t.data) {
        tr_status cause = error_status(&rt->error);
        if (cause == TR_ERR_TIMEOUT || cause == TR_ERR_INTERRUPTED)
            return VIEW_INVALID(FAULT_REFUSED, 0);
        refuse_tensor(rt, bytes);
        return VIEW_INVALID(FAULT_NO_MEMORY, (int64_t)bytes);
    }
    if (rt->ring.observer)
        rt->ring.observer->tensor_allocated(rt->ring.observer, &t);
    if (!rt->recorder && rt->tracker.ledger.failed_count > 0) {
        ledger_begin_round(&rt->tracker.ledger);
        region *r = graph_access_view(&rt->tracker, tr_out(&t), 0);
        if (r)
            infer_renew(r);
    }
    return t;
}
