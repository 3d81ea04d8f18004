/* The submitter's waits, and what they say when they cannot end. */
#include "graph/profiling.h"
#include "graph/signals.h"
#include "tensor/view.h"

#include <inttypes.h>

#define KERNELS_NAMED 4

bool graph_is_interrupted(tr_runtime *rt) {
    if (rt->options.on_wait && !rt->is_interrupted && clock_ns() >= rt->next_on_wait)
        graph_call_on_wait(rt);
    return rt->is_interrupted;
}

OFF_PATH void graph_call_on_wait(tr_runtime *rt) {
    rt->is_interrupted |= rt->options.on_wait();
    rt->next_on_wait = clock_ns() + ON_WAIT_NS;
}

static __attribute__((cold, noinline)) void note_returned(tr_runtime *rt, tr_status status) {
    rt->returned = status;
    rt->returned_message = rt->last_message;
}

void graph_explain_timeout(tr_runtime *rt) {
    message *m = &rt->last_message;
    m->length = 0;
    rt->gave_up = rt->is_interrupted ? TR_ERR_INTERRUPTED : TR_ERR_TIMEOUT;
    if (rt->is_interrupted)
        message_add(m, "the wait was interrupted.");
    else
        message_add(m, "timeout: no kernel finished within %d ms.", rt->options.timeout_ms);
    rt->is_interrupted = false;
    message_add(m, " Still running or blocked:");
    int named = 0;
    for (uint32_t slot = 0; slot < rt->ring.capacity && named < KERNELS_NAMED; slot++) {
        const task *t = &rt->ring.slots[slot];
        if (rt->tracker.ledger.entries[slot].id != NO_TASK && task_state_of(t) == RUNNING) {
            message_add(m, "\n  %s",
                        t->call->flags & CALL_CHAINED ? "a replayed chain that starts with " : "");
            call_describe(t->call, m);
            named++;
        }
    }
    note_returned(rt, rt->gave_up);
}

wait_result graph_wait(tr_runtime *rt, task *t, wait_purpose purpose) {
    if (rt->options.on_wait)
        graph_call_on_wait(rt);
    for (;;) {
        rt->stall.wakeups_seen = atomic_load_explicit(&rt->stall.wakeups, memory_order_acquire);
        if (PROFILING(rt->profiling))
            profiling_count_unfinished(rt, 0);
        const timed_phase phase = phase_begin(rt);
        wait_result result =
            rt->is_interrupted ? WAIT_TIMED_OUT : rt->platform->wait(rt->platform, t, purpose);
        phase_end(rt, purpose == WAIT_FOR_ROOM ? PHASE_WAIT_FOR_ROOM : PHASE_WAIT, phase);
        if (result == WAIT_TIMED_OUT)
            graph_explain_timeout(rt);
        waiter *woken = result == WAIT_STALLED ? signal_table_poll(&rt->world->signals) : NULL;
        if (!woken)
            return result;
        waiters_resume(NULL, woken);
    }
}

tr_status graph_refuse_for_timeout(tr_runtime *rt) {
    tr_status status = rt->gave_up;
    return graph_refuse(rt, status, "%s", rt->last_message.text);
}

/* Whether the span's tasks have finished. Without `waits` it only looks. */
static bool finish_span(tr_runtime *rt, task_span span, bool waits, wait_purpose purpose,
                        stall_remedy remedy) {
    if (PROFILING(rt->profiling))
        rt->profiling->epoch++;
    for (task *t; (t = task_ring_unfinished(&rt->ring, &span));) {
        wait_result result = waits ? graph_wait(rt, t, purpose) : WAIT_TIMED_OUT;
        if (result == WAIT_STALLED)
            result = stall_outwait(rt, remedy);
        if (result == WAIT_TIMED_OUT || (result == WAIT_STALLED && remedy != REPORT_HANG))
            return false;
    }
    rt->may_run_long &= rt->ring.live > 0;
    return true;
}

tr_status graph_wait_span(tr_runtime *rt, task_span span, wait_purpose purpose) {
    rt->gave_up = TR_OK;
    return finish_span(rt, span, true, purpose, REPORT_HANG) ? TR_OK : rt->gave_up;
}

tr_task_id tr_next_task(tr_runtime *rt) { return rt->ring.head; }

bool tr_tasks_finished(tr_runtime *rt, tr_task_id first, tr_task_id end, bool wait) {
    if (called_from_kernel(rt, "tr_tasks_finished"))
        return false;
    end = MIN(end, rt->ring.head);
    return first >= end ||
           finish_span(rt, task_ring_span(&rt->ring, first, end), wait, WAIT_FOR_ROOM, GROW_RING);
}

void tr_cancel(tr_runtime *rt) {
    if (called_from_kernel(rt, "tr_cancel"))
        return;
    graph_refuse(rt, TR_ERR_INTERRUPTED, "tr_cancel ended the tasks that had not finished");
    atomic_store_explicit(&rt->was_cancelled, true, memory_order_relaxed);
    for (uint32_t slot = 0; slot < rt->ring.capacity; slot++)
        if (rt->tracker.ledger.entries[slot].id != NO_TASK)
            task_fail(&rt->ring.slots[slot]);
    waiters_resume(NULL, signal_table_cancel(&rt->world->signals, CANCEL_FAILED));
    if (rt->platform->cancelled)
        rt->platform->cancelled(rt->platform);
}

tr_status tr_wait(tr_runtime *rt) {
    ledger *l = &rt->tracker.ledger;
    tr_status status = graph_check_running(rt, "tr_wait");
    if (status == TR_OK)
        status =
            graph_wait_span(rt, task_ring_span(&rt->ring, l->drained, rt->ring.head), WAIT_FOR_ALL);
    if (status != TR_OK)
        return status;
    if (l->lost_track)
        region_map_clear(&rt->tracker.regions);
    ledger_drain(l, rt->ring.head);
    atomic_store_explicit(&rt->was_cancelled, false, memory_order_relaxed);
    direct_restart(rt);
    if (PROFILING(rt->profiling))
        profiling_drained(rt);
    error_take(&rt->task_error, &rt->last_message);
    if ((status = error_take(&rt->error, &rt->last_message)) != TR_OK)
        note_returned(rt, status);
    return status;
}

tr_status graph_wait_to_the_end(tr_runtime *rt) {
    for (;;) {
        tr_status status = tr_wait(rt);
        if (rt->gave_up == TR_OK)
            return status;
        if (status == TR_ERR_INTERRUPTED)
            tr_cancel(rt);
    }
}

const char *graph_message(tr_runtime *rt) {
    bool sticks = error_status(&rt->error) != TR_OK;
    return sticks && (current_executor || rt->gave_up == TR_OK) ? rt->error.message.text
                                                                : rt->last_message.text;
}

/* Waits for the tasks in the ledger's list of edges, and says whether they all succeeded. */
static tr_status wait_for_edges(tr_runtime *rt) {
    ledger *l = &rt->tracker.ledger;
    bool failed = l->follows_failure;
    for (uint32_t i = 0; i < l->edge_count; i++) {
        tr_task_id id = l->edges[i];
        tr_status status = graph_wait_span(rt, task_ring_span(&rt->ring, id, id + 1), WAIT_FOR_ONE);
        if (status != TR_OK)
            return status;
        failed |= ledger_has_failed(l, id);
    }
    if (l->lost_track)
        return graph_refuse_untracked(rt);
    return failed ? error_status(&rt->error) : TR_OK;
}

tr_status tr_wait_task(tr_runtime *rt, tr_task_id id) {
    tr_status status = graph_check_running(rt, "tr_wait_task");
    if (status != TR_OK)
        return status;
    if (!id_is_known(id, id_at(1, 0), rt->ring.head, rt->ring.capacity))
        return graph_refuse(rt, TR_ERR_ARGUMENT,
                            "tr_wait_task: %#" PRIx64 " is not a task of this runtime", id);
    ledger_begin_round(&rt->tracker.ledger);
    ledger_follow(&rt->tracker.ledger, id);
    return wait_for_edges(rt);
}

static tr_status wait_for_access(tr_runtime *rt, tr_arg access, const char *function,
                                 const char *what) {
    tr_status status = graph_check_running(rt, function);
    if (status != TR_OK)
        return status;
    if (access.kind != TR_ARG_IN && !kind_writes(access.kind))
        return graph_refuse(rt, TR_ERR_ARGUMENT, "%s takes tr_in, tr_out or tr_inout, not %s",
                            function, kind_name(access.kind));
    if ((status = graph_check_tensor(rt, access.as.tensor, what)) != TR_OK)
        return status;
    /* The submitter is no task of a manual scope, so it waits for that scope's tasks too. */
    tracker *t = &rt->tracker;
    tr_task_id manual_from = t->manual_from;
    t->manual_from = NO_TASK;
    graph_collect_layouts(rt);
    ledger_begin_round(&t->ledger);
    graph_access_view(t, access, 0);
    t->manual_from = manual_from;
    return wait_for_edges(rt);
}

tr_status tr_wait_for(tr_runtime *rt, tr_arg access) {
    return wait_for_access(rt, access, "tr_wait_for", "the argument of tr_wait_for");
}

static tr_status transfer(tr_runtime *rt, const tr_tensor *t, void *array, bool to_view) {
    if (tr_element_count(t) == 0)
        return TR_OK;
    if (!array)
        return graph_refuse(rt, TR_ERR_ARGUMENT, "%s was given a NULL array",
                            to_view ? "tr_write" : "tr_read");
    if (rt->platform->transfer)
        return rt->platform->transfer(rt->platform, t, array, to_view);
    if (to_view)
        view_scatter(t, array);
    else
        view_gather(t, array);
    return TR_OK;
}

tr_status tr_read(tr_runtime *rt, const tr_tensor *t, void *to) {
    tr_status status = wait_for_access(rt, tr_in(t), "tr_read", "the argument of tr_read");
    return status != TR_OK ? status : transfer(rt, t, to, false);
}

tr_status tr_write(tr_runtime *rt, const tr_tensor *t, const void *from) {
    tr_status status = wait_for_access(rt, tr_out(t), "tr_write", "the argument of tr_write");
    return status != TR_OK ? status : transfer(rt, t, (void *)from, true);
}
