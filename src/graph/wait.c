/* The submitter's waits, and what they say when they cannot end. */
#include "graph/graph.h"
#include "tensor/view.h"

#include <inttypes.h>

#define KERNELS_NAMED 4

static void explain_timeout(tr_runtime *rt) {
    message *m = &rt->last_message;
    m->length = 0;
    message_add(m, "timeout: no kernel finished within %d ms. Still running or blocked:",
                rt->options.timeout_ms);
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
    rt->timed_out = true;
}

wait_result graph_wait(tr_runtime *rt, task *t, wait_purpose purpose) {
    for (;;) {
        wait_result result = rt->platform->wait(rt->platform, t, purpose);
        if (result == WAIT_TIMED_OUT)
            explain_timeout(rt);
        tr_ctx *woken = result == WAIT_STALLED ? signal_table_poll(&rt->world->signals) : NULL;
        if (!woken)
            return result;
        rt->platform->resume(rt->platform, NULL, woken);
    }
}

tr_status graph_refuse_for_timeout(tr_runtime *rt) {
    return graph_refuse(rt, TR_ERR_TIMEOUT, "%s", rt->last_message.text);
}

static bool is_older(const tr_ctx *a, const tr_ctx *b) {
    const tr_runtime *rt = a->executor->rt;
    const ledger_entry *entries = rt->tracker.ledger.entries;
    if (a->task == b->task)
        return a->block < b->block;
    return entries[a->task - rt->ring.slots].id < entries[b->task - rt->ring.slots].id;
}

/* The list's own order follows addresses, and so differs from run to run. */
static const tr_ctx *oldest_after(const tr_ctx *list, const tr_ctx *after) {
    const tr_ctx *oldest = NULL;
    for (const tr_ctx *k = list; k; k = k->next)
        if ((!after || is_older(after, k)) && (!oldest || is_older(k, oldest)))
            oldest = k;
    return oldest;
}

/* Fails every blocked kernel, and so every task behind them. */
static void end_hang(tr_runtime *rt) {
    tr_ctx *blocked = signal_table_cancel(&rt->world->signals, NULL);
    if (!blocked) /* another thread's tr_raise took them just now */
        return;
    message m = {0};
    message_add(&m, "hang: the submitter is waiting and no kernel can go on:");
    int count = 0;
    for (const tr_ctx *k = blocked; k; k = k->next)
        count++;
    const tr_ctx *named = NULL;
    for (int i = 0; i < MIN(count, KERNELS_NAMED); i++) {
        named = oldest_after(blocked, named);
        message_add(&m, "\n  ");
        signal_describe_wait(named, &m);
    }
    if (count > KERNELS_NAMED)
        message_add(&m, "\n  and %d more", count - KERNELS_NAMED);
    if (rt->platform->explain_stall)
        rt->platform->explain_stall(rt->platform, &m);
    graph_report_run(rt, TR_ERR_HANG, &m);
    rt->platform->resume(rt->platform, NULL, blocked);
}

tr_status graph_wait_span(tr_runtime *rt, task_span span, wait_purpose purpose) {
    rt->timed_out = false;
    for (task *t; (t = task_ring_unfinished(&rt->ring, &span));) {
        wait_result result = graph_wait(rt, t, purpose);
        if (result == WAIT_TIMED_OUT)
            return TR_ERR_TIMEOUT;
        if (result == WAIT_STALLED)
            end_hang(rt);
    }
    return TR_OK;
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
    direct_restart(rt);
    return error_take(&rt->error, &rt->last_message);
}

const char *graph_message(tr_runtime *rt) {
    bool sticks = error_status(&rt->error) != TR_OK;
    return sticks && (current_executor || !rt->timed_out) ? rt->error.message.text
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

static tr_status check_array(tr_runtime *rt, const tr_tensor *t, const void *array,
                             const char *function) {
    if (array || tr_element_count(t) == 0)
        return TR_OK;
    return graph_refuse(rt, TR_ERR_ARGUMENT, "%s was given a NULL array", function);
}

tr_status tr_read(tr_runtime *rt, const tr_tensor *t, void *to) {
    tr_status status = wait_for_access(rt, tr_in(t), "tr_read", "the argument of tr_read");
    if (status == TR_OK && (status = check_array(rt, t, to, "tr_read")) == TR_OK)
        view_gather(t, to);
    return status;
}

tr_status tr_write(tr_runtime *rt, const tr_tensor *t, const void *from) {
    tr_status status = wait_for_access(rt, tr_out(t), "tr_write", "the argument of tr_write");
    if (status == TR_OK && (status = check_array(rt, t, from, "tr_write")) == TR_OK)
        view_scatter(t, from);
    return status;
}
