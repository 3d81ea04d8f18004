/* The resident kernel's workers. Each takes a ready task, runs it, and counts itself off at every
 * successor. It keeps one successor that it has made ready, and queues the rest.
 *
 * One thread takes several cycles over each instruction, so the steps between two kernels must be
 * few. A block therefore takes in a whole run of a chain at once, a unit to each thread, and then
 * needs only a barrier between its tasks: no atomic, no fence, and no trip to memory.
 *
 * All of a block's threads go through these functions together. */
#ifndef TILERUN_DEVICE_SCHEDULER_H
#define TILERUN_DEVICE_SCHEDULER_H

#include <tilerun/device/monitor.h>
#include <tilerun/device/predicate.h>

/* How often a worker in a run spends a trip to L2 on asking whether to stop. */
#define TR_DEV_LOOK_UP_CYCLES 65536

/* Each thread has its own copy. */
typedef struct tr_dev_turn {
    tr_dev *k;
    uint32_t step;
    uint32_t calls, looked_up_at;
} tr_dev_turn;

/* TR_DEV_TABLE's switch. The compiler sees which it is, and inlines it. */
typedef void tr_dev_dispatcher(tr_dev *k);

/* ---- Taking a run in ---- */

TR_DEV_FN void tr_dev_unpack(const tr_dev_launch *launch, uint32_t place, uint32_t index,
                             tr_dev_arg arg) {
    tr_dev_local *here = tr_dev_here();
    if (arg.param) {
        arg.value += launch->params[arg.param - 1];
    } else if (arg.kind == TR_ARG_BYTES) {
        const bool is_near =
            index * sizeof arg + arg.value + arg.detail <= TR_DEV_WINDOW_UNITS * sizeof arg;
        arg.value += (intptr_t)(is_near ? &here->window[index] : &launch->code[place + index]);
    }
    here->window[index].arg.value = arg.value;
    if (arg.kind > TR_ARG_NODEP)
        return;
    if (here->layout_of[index] != arg.detail) {
        here->layout_of[index] = arg.detail;
        here->views[index] = launch->layouts[arg.detail - 1];
    }
    here->views[index].data = tr_dev_address(arg.value);
    /* From here on it says where the view is, which a kernel then finds with one addition. */
    here->window[index].arg.detail =
        (uint32_t)((char *)&here->views[index] - (char *)&here->window[index]);
}

TR_DEV_FN void tr_dev_take_in(const tr_dev_launch *launch, uint32_t place) {
    tr_dev_local *here = tr_dev_here();
    tr_dev_sync(NULL);
    if (tr_dev_leads()) {
        if (launch->stamps)
            here->dispatched_at = tr_dev_now_ns();
        here->window_place = place;
        here->block = here->kept = 0;
        here->is_stopping = tr_dev_load(&launch->counters->stop);
    }
    TR_DEV_EACH(i, TR_DEV_WINDOW_UNITS) {
        const uint32_t run_units = ((const tr_dev *)&launch->code[place])->run_units;
        const tr_dev_unit unit = launch->code[place + i];
        here->window[i] = unit;
        if (i < run_units && unit.arg.kind)
            tr_dev_unpack(launch, place, i, unit.arg);
    }
    tr_dev_sync(NULL);
}

/* ---- Running it ---- */

TR_DEV_FN void tr_dev_before_call(const tr_dev *k, const tr_dev_launch *launch) {
    tr_dev_store(&launch->workers[tr_dev_here()->worker].running, k->task + 1);
    if (launch->stamps)
        tr_dev_here()->started_at = tr_dev_now_ns();
}

TR_DEV_FN void tr_dev_after_call(const tr_dev *k, const tr_dev_launch *launch, tr_dev_turn *t) {
    if (k->kernel == TR_DEV_DEFER_AGAIN)
        return;
    t->calls++;
    if (!launch->stamps || tr_dev_load(&k->events) & TR_DEV_HAS_FAILED)
        return;
    tr_dev_local *here = tr_dev_here();
    const tr_dev_stamp stamp = {k->task,          here->block,    here->worker, here->dispatched_at,
                                here->started_at, tr_dev_now_ns()};
    launch->stamps[tr_dev_add(&launch->counters->stamp_count, 1)] = stamp;
    here->dispatched_at = stamp.end;
}

/* Each thread looks for itself, since any of them may be the one that was long in the kernel. */
TR_DEV_FN void tr_dev_look_up(tr_dev *k, const tr_dev_launch *launch, tr_dev_turn *t) {
    const uint32_t now = tr_dev_cycles();
    if (__builtin_expect(now - t->looked_up_at < TR_DEV_LOOK_UP_CYCLES, true))
        return;
    t->looked_up_at = now;
    if (tr_dev_leads())
        tr_dev_add(&launch->counters->progress, 1);
    if (k->next && tr_dev_load(&launch->counters->stop))
        tr_dev_or(&k->events, TR_DEV_MUST_STOP);
}

/* Gives a runner the next block of its task, if there is one. */
TR_DEV_FN bool tr_dev_next_block(tr_dev *k, const tr_dev_launch *launch) {
    tr_dev_local *here = tr_dev_here();
    bool has_block = false;
    if (tr_dev_leads()) {
        here->block = tr_dev_add(&launch->states[k->task].next_block, 1);
        here->barriers_passed = 0;
        has_block = here->block < k->blocks && !tr_dev_is_called_off(k) &&
                    (!k->sync_start || tr_dev_meet(k));
    }
    return tr_dev_broadcast(has_block);
}

/* Runs a task's blocks; or a run's tasks, up to its last or one that has an event. */
TR_DEV_FN void tr_dev_call_kernels(const tr_dev_launch *launch, tr_dev_turn *t,
                                   tr_dev_dispatcher *dispatch) {
    const bool joins = t->step == TR_DEV_JOIN;
    while (__builtin_expect(!joins, true) || tr_dev_next_block(t->k, launch)) {
        tr_dev *k = t->k;
        const uint32_t next = k->next;
        if (tr_dev_leads())
            tr_dev_before_call(k, launch);
        dispatch(k);
        tr_dev_look_up(k, launch, t);
        tr_dev_sync(k);
        const bool goes_on = !tr_dev_load(&k->events) & (next != 0);
        if (tr_dev_leads()) {
            tr_dev_after_call(k, launch, t);
            if (goes_on)
                launch->outcomes[k->task] = TR_DEV_SUCCEEDED;
            if (joins) /* the release pairs with tr_dev_meet() */
                tr_dev_add_release(&launch->states[k->task].returned, 1);
        }
        if (!goes_on && !joins)
            break;
        t->k = (tr_dev *)((tr_dev_unit *)k + next);
    }
    if (launch->stamps) /* or a successor could start before the stamp's end */
        tr_dev_sync(NULL);
}

TR_DEV_FN uint32_t tr_dev_outcome(const tr_dev_state *state) {
    return tr_dev_load(&state->failed) ? TR_DEV_FAILED : TR_DEV_SUCCEEDED;
}

/* For a task that other runners or conditions may hold. The last to let go has seen, through
 * `holds`, what all the others wrote. */
TR_DEV_FN uint32_t tr_dev_let_go(const tr_dev *k, const tr_dev_launch *launch) {
    tr_dev_state *state = &launch->states[k->task];
    const bool is_last =
        tr_dev_leads() && tr_dev_add_acq_rel(&state->holds, -1U) - 1 == -tr_dev_runners(k);
    return tr_dev_broadcast(is_last ? tr_dev_outcome(state) : (uint32_t)TR_DEV_UNFINISHED);
}

/* The outcome of a task that needs no kernel call, or else TR_DEV_UNFINISHED. */
TR_DEV_FN uint32_t tr_dev_decide(tr_dev *k, const tr_dev_launch *launch, uint32_t step) {
    if (step == TR_DEV_FINISH)
        return tr_dev_outcome(&launch->states[k->task]);
    if (step == TR_DEV_SKIP || k->kernel == TR_DEV_REFUSED || tr_dev_here()->is_stopping)
        return TR_DEV_FAILED;
    if (k->kernel == TR_DEV_NO_KERNEL ||
        (k->has_predicate && !tr_dev_broadcast(tr_dev_leads() && tr_dev_predicate_holds(k))))
        return TR_DEV_SUCCEEDED;
    return TR_DEV_UNFINISHED;
}

/* Returns the outcome of t->k as it is then, or TR_DEV_UNFINISHED if that is left to others. */
TR_DEV_FN uint32_t tr_dev_run(const tr_dev_launch *launch, tr_dev_turn *t,
                              tr_dev_dispatcher *dispatch) {
    if (t->step != TR_DEV_JOIN) {
        const uint32_t outcome = tr_dev_decide(t->k, launch, t->step);
        if (outcome != TR_DEV_UNFINISHED)
            return outcome;
        /* This worker queues up like any other. Were it to keep a block, tasks with barriers could
         * hold every worker between them. */
        if (t->k->blocks > 1) {
            tr_dev_push_many(launch, TR_DEV_ENTRY(tr_dev_place(t->k), TR_DEV_JOIN),
                             tr_dev_runners(t->k));
            return TR_DEV_UNFINISHED;
        }
    }
    tr_dev_call_kernels(launch, t, dispatch);
    if (t->step == TR_DEV_JOIN || tr_dev_load(&t->k->events))
        return tr_dev_let_go(t->k, launch);
    return TR_DEV_SUCCEEDED;
}

/* ---- Releasing its successors ---- */

/* Returns the successor's entry if this was its last predecessor, or else 0. */
TR_DEV_FN uint32_t tr_dev_arrive(const tr_dev_launch *launch, tr_dev_edge edge, bool has_failed) {
    if (edge.predecessors > 1) {
        uint32_t *arrivals = &launch->states[edge.task].arrivals;
        if (has_failed)
            tr_dev_or(arrivals, TR_DEV_FOLLOWS_FAILURE);
        /* The last to arrive acquires what every other predecessor released here. */
        const uint32_t before = tr_dev_add_acq_rel(arrivals, 1);
        if ((before & ~TR_DEV_FOLLOWS_FAILURE) + 1 != edge.predecessors)
            return 0;
        has_failed = before & TR_DEV_FOLLOWS_FAILURE;
    }
    return TR_DEV_ENTRY(edge.record, has_failed ? TR_DEV_SKIP : TR_DEV_RUN);
}

/* Returns the entry to go on with, or 0. */
TR_DEV_FN uint32_t tr_dev_finish(tr_dev *k, const tr_dev_launch *launch, uint32_t outcome) {
    tr_dev_local *here = tr_dev_here();
    const bool has_failed = outcome == TR_DEV_FAILED;
    if (tr_dev_leads()) {
        launch->outcomes[k->task] = (uint8_t)outcome;
        if (has_failed)
            tr_dev_store(&launch->report->any_failed, 1);
    }
    if (k->chained)
        return TR_DEV_ENTRY(k->chained, has_failed ? TR_DEV_SKIP : TR_DEV_RUN);
    TR_DEV_EACH(i, k->edge_count) {
        const uint32_t index = tr_dev_index(k) + k->run_units + i;
        const tr_dev_edge edge = index < TR_DEV_WINDOW_UNITS
                                     ? here->window[index].edge
                                     : launch->code[here->window_place + index].edge;
        const uint32_t entry = tr_dev_arrive(launch, edge, has_failed);
        if (entry && !tr_dev_claim(&here->kept, entry))
            tr_dev_push(launch, entry);
    }
    tr_dev_sync(k);
    return here->kept;
}

/* ---- The loop ---- */

TR_DEV_FN void tr_dev_begin(const tr_dev_launch *launch, uint32_t worker) {
    tr_dev_local *here = tr_dev_here();
    TR_DEV_EACH(i, TR_DEV_WINDOW_UNITS) { here->layout_of[i] = 0; }
    if (tr_dev_leads()) {
        memset(&here->no_tensor, 0, sizeof here->no_tensor);
        here->no_tensor.data = launch->junk;
        here->no_tensor.dtype = TR_U8;
        here->no_tensor.rank = 1;
        here->launch = launch;
        here->worker = worker;
    }
}

TR_DEV_FN uint32_t tr_dev_next_entry(const tr_dev_launch *launch) {
    tr_dev_local *here = tr_dev_here();
    if (tr_dev_leads()) {
        tr_dev_store(&launch->workers[here->worker].running, 0);
        here->drawn = tr_dev_draw(launch);
    }
    tr_dev_sync(NULL);
    return here->drawn;
}

/* Every thread of the launch begins here. The last block is the monitor. */
TR_DEV_FN void tr_dev_main(const tr_dev_launch *launch, uint32_t block,
                           tr_dev_dispatcher *dispatch) {
    if (block == launch->worker_count) {
        tr_dev_monitor(launch);
        return;
    }
    tr_dev_begin(launch, block);
    tr_dev_turn t = {NULL, 0, 0, tr_dev_cycles()};
    for (uint32_t entry = 0; entry || (entry = tr_dev_next_entry(launch)) != TR_DEV_END;) {
        tr_dev_take_in(launch, entry >> TR_DEV_STEP_BITS);
        t.k = (tr_dev *)tr_dev_here()->window;
        t.step = entry & ((1U << TR_DEV_STEP_BITS) - 1);
        const uint32_t outcome = tr_dev_run(launch, &t, dispatch);
        entry = outcome == TR_DEV_UNFINISHED ? 0 : tr_dev_finish(t.k, launch, outcome);
    }
    if (tr_dev_leads())
        launch->workers[block].calls = t.calls;
}

#endif
