/* The one thread block that runs no kernels. It watches deferred tasks' counters, passes on the
 * host's wish to stop, and ends the launch: when nothing can run, or by force when nothing has
 * finished for too long. */
#ifndef TILERUN_DEVICE_MONITOR_H
#define TILERUN_DEVICE_MONITOR_H

#include <tilerun/device/queue.h>

/* A look at the mailbox crosses the bus, and meanwhile the monitor sees nothing else. */
#define TR_DEV_MAILBOX_NS 50000
#define TR_DEV_SLOW_NS 1000000

/* The clock goes on while a debugger or another process has the GPU, and it may be set. So a gap
 * between two looks counts as no more than this. */
#define TR_DEV_LONGEST_GAP_NS 10000000

typedef struct tr_dev_watch {
    int64_t looked_at, quiet_ns;
    uint32_t progress;
    bool has_named_task;
} tr_dev_watch;

/* Lets go of the task if the condition holds, or no longer matters. */
TR_DEV_FN bool tr_dev_settle(const tr_dev_launch *launch, tr_dev_condition *c) {
    const uint32_t phase = tr_dev_load_acquire(&c->phase);
    if (phase != TR_DEV_UNMET)
        return phase == TR_DEV_MET;
    tr_dev_state *state = &launch->states[c->task];
    if (tr_dev_load(&launch->counters->stop))
        tr_dev_store(&state->failed, 1);
    c->last_seen = (int32_t)tr_dev_load((const uint32_t *)c->counter);
    if (c->last_seen < c->value && !tr_dev_load(&state->failed))
        return false;
    tr_dev_load_acquire((const uint32_t *)c->counter); /* pairs with tr_dev_notify() */
    tr_dev_store(&c->phase, TR_DEV_MET);
    if (tr_dev_add_acq_rel(&state->holds, -1U) - 1 == -c->runners)
        tr_dev_push(launch, TR_DEV_ENTRY(c->record, TR_DEV_FINISH));
    return true;
}

/* One thread's share, from `*oldest`, which moves past those that are met. True if any is not. */
TR_DEV_FN bool tr_dev_settle_share(const tr_dev_launch *launch, uint32_t *oldest) {
    const uint32_t count = tr_dev_load(&launch->report->condition_count);
    bool any_unmet = false;
    for (uint32_t i = *oldest; i < count && i < launch->condition_room; i += TR_DEV_THREADS) {
        any_unmet |= !tr_dev_settle(launch, &launch->conditions[i]);
        if (!any_unmet)
            *oldest = i + TR_DEV_THREADS;
    }
    return any_unmet;
}

TR_DEV_FN void tr_dev_name_slow_task(const tr_dev_launch *launch) {
    uint32_t task = 0;
    for (uint32_t worker = 0; worker < launch->worker_count && !task; worker++)
        task = tr_dev_load(&launch->workers[worker].running);
    tr_dev_store(&launch->mailbox->slow_task, task);
}

TR_DEV_FN void tr_dev_keep_watch(const tr_dev_launch *launch, tr_dev_watch *w) {
    const int64_t now = tr_dev_now_ns();
    const uint64_t gap = (uint64_t)(now - w->looked_at);
    if (gap < TR_DEV_MAILBOX_NS)
        return;
    w->looked_at = now;
    w->quiet_ns += gap < TR_DEV_LONGEST_GAP_NS ? (int64_t)gap : TR_DEV_LONGEST_GAP_NS;
    if (tr_dev_load(&launch->mailbox->stop))
        tr_dev_store(&launch->counters->stop, 1);
    const uint32_t progress =
        tr_dev_load(&launch->counters->progress) + tr_dev_load(&launch->counters->tickets);
    if (progress != w->progress) {
        w->progress = progress;
        w->quiet_ns = 0;
        w->has_named_task = false;
        tr_dev_store(&launch->mailbox->heartbeat, progress);
    } else if (w->quiet_ns >= TR_DEV_SLOW_NS && !w->has_named_task) {
        w->has_named_task = true;
        tr_dev_name_slow_task(launch);
    } else if (w->quiet_ns >= launch->limit_ns) {
        tr_dev_name_slow_task(launch);
        tr_dev_store(&launch->mailbox->gave_up, 1);
        tr_dev_trap();
    }
}

TR_DEV_FN void tr_dev_monitor(const tr_dev_launch *launch) {
    tr_dev_watch watch = {tr_dev_now_ns(), 0, 0, false};
    uint32_t oldest = (uint32_t)tr_dev_thread(NULL), pushed = 0;
    for (bool any_unmet;; tr_dev_relax()) {
        const bool all_waited = tr_dev_leads() && tr_dev_all_wait(launch, &pushed);
        if (tr_dev_leads())
            tr_dev_keep_watch(launch, &watch);
        tr_dev_sync(NULL);
        any_unmet = tr_dev_settle_share(launch, &oldest);
        tr_dev_sync(NULL);
        /* With every worker waiting, only that look at the conditions could have made work. */
        const bool is_over = all_waited && tr_dev_load(&launch->counters->pushed) == pushed;
        if (!tr_dev_broadcast(is_over || tr_dev_has_trapped()))
            continue;
        if (any_unmet)
            tr_dev_store(&launch->counters->any_unmet, 1);
        tr_dev_push_many(launch, TR_DEV_END, launch->worker_count);
        return;
    }
}

#endif
