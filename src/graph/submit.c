/* tr_submit: find a slot, pack the call, infer its edges, publish it. */
#include "graph/profiling.h"
#include "graph/recording.h"

#include <stdlib.h>

/* Programs whose shapes never repeat would otherwise keep every layout. */
OFF_PATH static void collect_layouts(tr_runtime *rt) {
    for (uint32_t slot = 0; slot < rt->ring.capacity; slot++) {
        const task *t = &rt->ring.slots[slot];
        /* A replayed call's layouts are its graph's. */
        if (rt->tracker.ledger.entries[slot].id == NO_TASK || task_borrows_call(t))
            continue;
        for (int i = 0; i < call_tensor_slots(t->call); i++)
            if (kind_is_tensor(arg_kind(&t->call->args[i])))
                layout_mark(arg_layout(&t->call->args[i]));
    }
    region_map_mark_layouts(&rt->tracker.regions);
    layout_table_collect(&rt->tracker.layouts);
}

void graph_collect_layouts(tr_runtime *rt) {
    if (rt->tracker.layouts.count >= rt->tracker.layouts.collect_at)
        collect_layouts(rt);
}

OFF_PATH tr_status graph_refuse_untracked(tr_runtime *rt) {
    rt->gave_up = TR_OK;
    if (rt->tracker.ledger.lost_track == LOST_FOR_MEMORY)
        graph_refuse(rt, TR_ERR_MEMORY, "out of memory while inferring dependencies");
    return error_status(&rt->error);
}

OFF_PATH static task *reserve_slowly(tr_runtime *rt) {
    if (rt->tracker.ledger.lost_track)
        return NULL;
    graph_collect_layouts(rt);
    if (rt->ring.head >= rt->direct.next_review)
        direct_review(rt);
    task *t = task_ring_reserve(&rt->ring);
    if (t || graph_wait_for_slots(rt) == TR_OK)
        return t ? t : task_ring_reserve(&rt->ring);
    rt->tracker.ledger.lost_track = LOST_TO_REFUSAL;
    return NULL;
}

task *graph_reserve(tr_runtime *rt) {
    const tracker *tr = &rt->tracker;
    bool is_routine = !tr->ledger.lost_track && tr->layouts.count < tr->layouts.collect_at &&
                      rt->ring.head < rt->direct.next_review;
    rt->direct.repeatable = NULL;
    task *t = is_routine ? task_ring_reserve(&rt->ring) : NULL;
    return t ? t : reserve_slowly(rt);
}

task *graph_open_empty(tr_runtime *rt) {
    task *t = graph_reserve(rt);
    if (t) {
        t->call = &call_without_kernel;
        ledger_enter(&rt->tracker.ledger, rt->ring.head);
    }
    return t;
}

OFF_PATH static tr_status encode_spilled(tr_runtime *rt, const tr_task *spec, const char *site,
                                         task *t) {
    size_t size = encoded_size(spec);
    call *c = malloc(size);
    tr_status status = c ? encode_task(rt, &rt->tracker.layouts, spec, site, c, size)
                         : graph_refuse_task(rt, spec, site, TR_ERR_MEMORY, "out of memory");
    t->call = c;
    t->owns_call = status == TR_OK;
    if (status != TR_OK)
        free(c);
    return status;
}

tr_status graph_encode(tr_runtime *rt, const tr_task *spec, const char *site, task *t) {
    call *c = (call *)t->payload;
    t->call = c;
    tr_status status = encode_task(rt, &rt->tracker.layouts, spec, site, c, sizeof t->payload);
    if (status == TR_OK && call_bytes(c) > sizeof t->payload)
        return encode_spilled(rt, spec, site, t);
    return status;
}

region *graph_access(tracker *t, const call_arg *arg, tr_task_id id) {
    if (arg_kind(arg) == TR_ARG_IN)
        return infer_access(t, arg->as.ptr, arg_layout(arg), false, id);
    if (kind_writes(arg_kind(arg)))
        return infer_access(t, arg->as.ptr, arg_layout(arg), true, id);
    return NULL;
}

region *graph_access_view(tracker *t, tr_arg access, tr_task_id id) {
    const layout *l = layout_of(&t->layouts, access.as.tensor);
    if (!l) {
        t->ledger.lost_track = LOST_FOR_MEMORY;
        return NULL;
    }
    call_arg arg = tensor_arg(access.kind, access.as.tensor->data, l);
    return graph_access(t, &arg, id);
}

tr_status graph_close_task(tr_runtime *rt, task *t, direct_outcome tried) {
    if (tried == DIRECT_NOT_STARTED)
        task_ring_publish(&rt->ring, t, PENDING);
    else
        direct_publish(rt, t, tried);
    rt->platform->submitted(rt->platform);
    return rt->tracker.ledger.lost_track ? graph_refuse_untracked(rt) : TR_OK;
}

void graph_access_usable(tr_runtime *rt, const tr_arg *args, int count, tr_task_id id) {
    for (int i = 0; args && i < count; i++)
        if (kind_is_tensor(args[i].kind) && graph_can_use(rt, args[i].as.tensor))
            graph_access_view(&rt->tracker, args[i], id);
}

OFF_PATH void graph_submit_refused(tr_runtime *rt, const tr_task *spec) {
    task *t = graph_open_empty(rt);
    if (spec->id)
        *spec->id = t ? rt->ring.head : 0;
    if (!t)
        return;
    graph_access_usable(rt, spec->args, spec->arg_count, rt->ring.head);
    rt->tracker.ledger.follows_failure = true;
    graph_close_task(rt, t, DIRECT_NOT_STARTED);
}

OFF_PATH tr_status graph_check_after(tr_runtime *rt, const tr_task *spec, const char *site,
                                     tr_task_id first, tr_task_id end, uint32_t slots) {
    if (spec->after_count < 0 || (spec->after_count > 0 && !spec->after))
        return graph_refuse_task(rt, spec, site, TR_ERR_ARGUMENT,
                                 "after must point at after_count (%d) ids", spec->after_count);
    for (int i = 0; i < spec->after_count; i++)
        if (!id_is_known(spec->after[i], first, end, slots))
            return graph_refuse_task(rt, spec, site, TR_ERR_ARGUMENT,
                                     "edge %d is not to an earlier task of this %s", i,
                                     rt->recorder ? "recording" : "runtime");
    return TR_OK;
}

HOT_PATH OFF_PATH static tr_status infer_and_publish(tr_runtime *rt, const tr_task *spec, task *t,
                                                     direct_outcome tried) {
    tr_task_id id = rt->ring.head;
    ledger_enter(&rt->tracker.ledger, id);
    for (int i = 0; i < spec->after_count; i++)
        ledger_follow(&rt->tracker.ledger, spec->after[i]);
    const call_arg *arg = t->call->args, *end = arg + call_tensor_slots(t->call);
    for (; arg < end; arg++)
        graph_access(&rt->tracker, arg, id);
    if (spec->id)
        *spec->id = id;
    rt->may_run_long |= spec_may_run_long(spec);
    return graph_close_task(rt, t, tried);
}

static inline tr_status submit(tr_runtime *rt, const tr_task *spec, const char *site) {
    task *t = graph_reserve(rt);
    if (!t)
        return graph_refuse_untracked(rt);
    tr_status status = TR_OK;
    if (spec->after_count != 0)
        status = graph_check_after(rt, spec, site, id_at(1, 0), rt->ring.head, rt->ring.capacity);
    if (status != TR_OK || (status = graph_encode(rt, spec, site, t)) != TR_OK)
        return status;
    rt->task_count++;
    if (PROFILING(rt->profiling))
        profiling_submit(rt, spec, t);
    const direct_outcome tried = spec->id ? DIRECT_NOT_STARTED : direct_run(rt, t);
    return tried == DIRECT_DONE ? TR_OK : infer_and_publish(rt, spec, t, tried);
}

HOT_PATH OFF_PATH static tr_status submit_any(tr_runtime *rt, const tr_task *spec,
                                              const char *site) {
    if (called_from_kernel(rt, "tr_submit"))
        return TR_ERR_STATE;
    site = site ? site : "(unknown)";
    if (!spec)
        return tr_refuse(rt, TR_ERR_ARGUMENT, "%s: tr_submit was given no task", site);
    if (rt->recorder)
        return recorder_submit(rt, spec, site);
    tr_status status = submit(rt, spec, site);
    if (status != TR_OK)
        graph_submit_refused(rt, spec);
    return status;
}

/* The short way, if the task is the last one again with other arguments. */
static inline tr_status submit_repeat(tr_runtime *rt, const tr_task *spec, const char *site,
                                      bool is_profiled) {
    task *t = rt->direct.repeatable;
    if (!spec || !site || !direct_may_repeat(&rt->direct) ||
        !encode_again(rt, spec, site, (call *)t->payload))
        return submit_any(rt, spec, site);
    rt->task_count++;
    if (is_profiled)
        profiling_submit(rt, spec, t);
    const direct_outcome tried = direct_repeat(rt, is_profiled);
    return tried == DIRECT_DONE ? TR_OK : infer_and_publish(rt, spec, t, tried);
}

HOT_PATH OFF_PATH static tr_status submit_again(tr_runtime *rt, const tr_task *spec,
                                                const char *site) {
    return submit_repeat(rt, spec, site, false);
}

HOT_PATH OFF_PATH static tr_status submit_profiled(tr_runtime *rt, const tr_task *spec,
                                                   const char *site) {
    if (called_from_kernel(rt, "tr_submit"))
        return TR_ERR_STATE;
    const timed_phase phase = phase_begin(rt);
    const uint64_t direct_calls = executor_calls(&rt->direct.executor);
    const tr_status status =
        rt->direct.repeatable ? submit_repeat(rt, spec, site, true) : submit_any(rt, spec, site);
    if (phase.is_timed) /* a kernel that ran here is no part of the submitter's time */
        profiling_write_phase(rt, PHASE_SUBMIT, phase,
                              executor_calls(&rt->direct.executor) != direct_calls
                                  ? profile_slot(rt->direct.executor.profile, 0)->block.start
                                  : profiling_now(rt));
    return status;
}

tr_status tr_submit_at(tr_runtime *rt, const tr_task *spec, const char *site) {
    if (PROFILING(rt->profiling))
        return submit_profiled(rt, spec, site);
    return !current_executor && rt->direct.repeatable ? submit_again(rt, spec, site)
                                                      : submit_any(rt, spec, site);
}
