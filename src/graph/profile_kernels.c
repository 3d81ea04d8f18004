/* Timing and counting kernels on the host's clock, and dumping their arguments. */
#include "graph/profiling.h"
#include "tensor/view.h"

static tr_tensor view_of(const call *c, const call_arg *arg) {
    tr_arg_kind kind = arg_kind(arg);
    if (kind == TR_ARG_BYTES)
        return tr_wrap((const char *)c + arg->as.bytes.offset, TR_U8, TR_SHAPE(arg->as.bytes.size));
    if (!kind_is_tensor(kind))
        return tr_wrap(&arg->as, kind == TR_ARG_F64 ? TR_F64 : TR_I64, (tr_shape){0});
    tr_tensor view = arg_layout(arg)->view;
    view.data = arg->as.ptr;
    return view;
}

OFF_PATH void profiling_dump(tr_runtime *rt, const task *t, dump_stage stage) {
    profile *p = rt->profiling->profile;
    if (!p->dumped_kernels || !t->call->fn || task_has_failed(t) || profile_is_finished(p))
        return;
    slot_note *note = profiling_note(rt, t);
    if (!note->is_dumped || (stage == AFTER_COMPLETION && !note->has_started))
        return;
    note->has_started = true;
    for (int i = 0; i < t->call->arg_count; i++) {
        tr_arg_kind kind = arg_kind(&t->call->args[i]);
        /* An address says nothing afterwards, and differs from run to run. */
        bool is_wanted = stage == BEFORE_DISPATCH ? kind != TR_ARG_OUT && kind != TR_ARG_PTR
                                                  : kind_writes(kind) || kind == TR_ARG_NODEP;
        tr_tensor view = view_of(t->call, &t->call->args[i]);
        if (is_wanted && !view_is_all_memory(&view))
            dump_argument(p, note->number, stage, i, kind, &view);
    }
}

/* A kernel's counts are what its workers' counters rose by while it ran. */
OFF_PATH static void add_counts(tr_ctx *k, int sign) {
    profile_core *core = k->executor->profile;
    k->has_counts = k->has_counts && perf_add(&core->perf, &core->profile->perf, sign, &k->counts);
}

OFF_PATH static void prepare_collectors(tr_ctx *k, const profile_core *core) {
    if (k->call->blocks == 1) /* a gang's arguments were dumped as it started */
        profiling_dump(k->executor->rt, k->task, BEFORE_DISPATCH);
    k->counts = (counter_record){0};
    if ((k->has_counts = core->counter_group && !profile_is_finished(core->profile)))
        add_counts(k, -1);
}

HOT_PATH OFF_PATH void profiling_run_kernel(tr_ctx *k, void (*fn)(tr_ctx *)) {
    tr_runtime *rt = k->executor->rt;
    profile_core *core = k->executor->profile;
    const uint32_t first_core = core->id;
    if (!core->only_times)
        prepare_collectors(k, core);
    /* A kernel that runs inside tr_submit follows nothing on another core. */
    const int64_t start =
        k->executor == &rt->direct.executor ? host_ticks() : host_ticks_in_order();
    if (core->thread->phase.phase != NO_PHASE) {
        core->thread->phase.tasks++;
        profile_switch(core->thread, NO_PHASE, start);
    }
    __builtin_prefetch(profiling_note(rt, k->task));
    k->is_timed = true;
    fn(k);
    k->is_timed = false;
    const int64_t end = host_ticks();

    core = k->executor->profile;
    const uint64_t number = profiling_note(rt, k->task)->number;
    staged_record *slot = profile_slot(core, 0);
    if (k->has_counts)
        add_counts(k, 1);
    if ((slot->has_counters = k->has_counts))
        slot->counters = k->counts;
    profile_count_staged(core, slot);
    const uint32_t block = (uint32_t)k->block;
    slot->block.task = number;
    slot->block.block = block;
    slot->block.core = first_core;
    slot->block.start = start;
    slot->block.end = end;
    /* A worker is its own scheduler, so no time passes between the two. */
    profile_commit(core, slot, number, block, start, end);
    if (k->block + 1 == k->call->blocks)
        count_one(&core->thread->tasks_done);
    if (core->thread->phases.channel) {
        profile_switch(core->thread, PHASE_COMPLETE, end);
        core->thread->phase.tasks = 1;
    }
}

OFF_PATH void profiling_block(tr_ctx *k) {
    if (k->has_counts)
        add_counts(k, 1);
    const int64_t start = host_ticks();
    profile_thread *thread = k->executor->profile->thread;
    if (thread->phases.channel)
        profile_switch(thread, PHASE_DISPATCH, start);

    context_leave(k, LEFT_BLOCKED);

    const int64_t end = host_ticks_in_order();
    profile_core *core = k->executor->profile;
    if (core->thread->phases.channel)
        profile_switch(core->thread, NO_PHASE, end);
    if (core->thread->pauses.channel && !k->waiter.cancelled)
        pool_write(&core->thread->pauses, pause_record,
                   profiling_note(k->executor->rt, k->task)->number, (uint32_t)k->block, core->id,
                   start, end);
    if (k->has_counts)
        add_counts(k, -1);
}
