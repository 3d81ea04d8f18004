/* The resident kernel's workers. Each takes a ready task, runs it, and counts itself off at every
 * successor. It keeps one successor that it has made ready, and queues the rest. Along a chain it
 * needs neither an atomic nor a fence, and finds most records in shared memory already.
 *
 * All of a block's threads go through these functions together. */
#ifndef TILERUN_DEVICE_SCHEDULER_H
#define TILERUN_DEVICE_SCHEDULER_H

#include <tilerun/device/monitor.h>
#include <tilerun/device/predicate.h>

/* How often a busy worker spends a trip to L2 on asking whether to stop. */
#define TR_DEV_LOOK_UP_CYCLES 32768

#define TR_DEV_RECORD_UNITS ((uint32_t)(sizeof(tr_dev_record) / sizeof(tr_dev_unit)))
#define TR_DEV_HEAD_UNITS (TR_DEV_RECORD_UNITS + TR_DEV_ARG_SLOTS)

TR_DEV_FN void tr_dev_dispatch(tr_dev *k, int kernel); /* TR_DEV_TABLE defines it */

/* The task in hand, of which each thread has a copy. */
typedef struct tr_dev_turn {
    uint32_t place, step;
    uint32_t window_place;
    tr_dev_record record;
} tr_dev_turn;

/* ---- Taking a task in ---- */

/* Copies bytes of the task's code, from the window if it has them. */
TR_DEV_FN tr_dev_unit tr_dev_unit_at(const tr_dev *k, const tr_dev_launch *launch,
                                     const tr_dev_turn *t, uint32_t offset) {
    const uint32_t in_window = t->place - t->window_place + offset;
    if (in_window < TR_DEV_WINDOW_UNITS)
        return k->window[in_window];
    return launch->code[t->place + offset];
}

TR_DEV_FN void tr_dev_fetch(tr_dev *k, const tr_dev_launch *launch, tr_dev_turn *t) {
    if (t->place - t->window_place > TR_DEV_WINDOW_UNITS - TR_DEV_HEAD_UNITS) {
        t->window_place = t->place;
        tr_dev_sync(k);
        TR_DEV_EACH(k, i, TR_DEV_WINDOW_UNITS) { k->window[i] = launch->code[t->place + i]; }
        tr_dev_sync(k);
    }
    const tr_dev_unit *units = &k->window[t->place - t->window_place];
    const tr_dev_unit head[] = {units[0], units[1]};
    memcpy(&t->record, head, sizeof t->record);
}

TR_DEV_FN void tr_dev_unpack(tr_dev *k, const tr_dev_launch *launch, const tr_dev_turn *t,
                             uint32_t index) {
    const uint32_t in_window = t->place - t->window_place;
    const tr_dev_unit unit = k->window[in_window + TR_DEV_RECORD_UNITS + index];
    tr_dev_arg arg;
    memcpy(&arg, &unit, sizeof arg);
    if (arg.param) {
        arg.value += launch->params[arg.param - 1];
    } else if (arg.kind == TR_ARG_BYTES) {
        const bool is_near = in_window * sizeof unit + arg.value + arg.detail <= sizeof k->window;
        arg.value += (intptr_t)(is_near ? &k->window[in_window] : &launch->code[t->place]);
    }
    k->args[index] = arg;
    if (arg.kind > TR_ARG_NODEP)
        return;
    if (k->layout_of[index] != arg.detail) {
        k->layout_of[index] = arg.detail;
        k->views[index] = launch->layouts[arg.detail - 1];
    }
    k->views[index].data = tr_dev_address(arg.value);
}

/* For thread 0. */
TR_DEV_FN void tr_dev_look_up(tr_dev *k, const tr_dev_launch *launch) {
    const int64_t now = tr_dev_cycles();
    /* Unsigned, since a block that was preempted may resume under another clock. */
    if ((uint64_t)(now - k->looked_up_at) < TR_DEV_LOOK_UP_CYCLES)
        return;
    k->looked_up_at = now;
    tr_dev_add(&launch->counters->progress, 1);
    k->is_stopping = tr_dev_load(&launch->counters->stop);
}

TR_DEV_FN void tr_dev_take_in(tr_dev *k, const tr_dev_launch *launch, tr_dev_turn *t) {
    if (launch->stamps && tr_dev_leads(k))
        k->dispatched_at = tr_dev_now_ns();
    tr_dev_fetch(k, launch, t);
    const tr_dev_record *r = &t->record;
    TR_DEV_EACH(k, i, r->arg_count + 2U * r->has_predicate) { tr_dev_unpack(k, launch, t, i); }
    if (tr_dev_leads(k)) {
        k->place = t->place;
        k->task = r->task;
        k->arg_count = r->arg_count;
        k->block = 0;
        k->blocks = r->blocks;
        tr_dev_store(&launch->workers[k->worker].running, r->task + 1);
        tr_dev_look_up(k, launch);
    }
    tr_dev_sync(k);
    if (tr_dev_leads(k))
        k->kept = 0;
}

/* ---- Running it ---- */

/* For thread 0, after each kernel call. */
TR_DEV_FN void tr_dev_count_call(tr_dev *k, const tr_dev_launch *launch) {
    k->calls++;
    if (!launch->stamps || tr_dev_load(&k->events) & TR_DEV_HAS_FAILED)
        return;
    const int64_t end = tr_dev_now_ns();
    const tr_dev_stamp stamp = {k->task, k->block, k->worker, k->dispatched_at, k->started_at, end};
    launch->stamps[tr_dev_add(&launch->counters->stamp_count, 1)] = stamp;
    k->dispatched_at = end;
}

/* Gives a runner the next block of its task, if there is one. */
TR_DEV_FN bool tr_dev_next_block(tr_dev *k, const tr_dev_launch *launch, const tr_dev_turn *t) {
    bool has_block = false;
    if (tr_dev_leads(k)) {
        tr_dev_add(&launch->counters->progress, 1);
        k->block = tr_dev_add(&launch->states[k->task].next_block, 1);
        k->barriers_passed = 0;
        has_block = k->block < k->blocks && !tr_dev_is_called_off(k) &&
                    (!t->record.sync_start || tr_dev_meet(k));
    }
    return tr_dev_broadcast(k, has_block);
}

TR_DEV_FN void tr_dev_run_blocks(tr_dev *k, const tr_dev_launch *launch, const tr_dev_turn *t) {
    while (t->step != TR_DEV_JOIN || tr_dev_next_block(k, launch, t)) {
        if (launch->stamps) {
            if (tr_dev_leads(k))
                k->started_at = tr_dev_now_ns();
            tr_dev_sync(k);
        }
        tr_dev_dispatch(k, t->record.kernel);
        tr_dev_sync(k);
        if (tr_dev_leads(k))
            tr_dev_count_call(k, launch);
        if (t->step != TR_DEV_JOIN)
            return;
        if (tr_dev_leads(k)) /* the release pairs with tr_dev_meet() */
            tr_dev_add_acq_rel(&launch->states[k->task].returned, 1);
    }
}

TR_DEV_FN uint32_t tr_dev_outcome(const tr_dev_state *state) {
    return tr_dev_load(&state->failed) ? TR_DEV_FAILED : TR_DEV_SUCCEEDED;
}

/* For a task that other runners or conditions may hold. The last to let go has seen, through
 * `holds`, what all the others wrote. */
TR_DEV_FN uint32_t tr_dev_let_go(tr_dev *k, const tr_dev_launch *launch) {
    uint32_t outcome = TR_DEV_UNFINISHED;
    tr_dev_sync(k);
    if (tr_dev_leads(k)) {
        tr_dev_state *state = &launch->states[k->task];
        k->events = 0;
        if (tr_dev_add_acq_rel(&state->holds, -1U) - 1 == -tr_dev_runners(k))
            outcome = tr_dev_outcome(state);
    }
    return tr_dev_broadcast(k, outcome);
}

/* Returns the task's outcome, or TR_DEV_UNFINISHED if that is left to others. Every way through has
 * a barrier after its last look at what tr_dev_take_in() wrote. */
TR_DEV_FN uint32_t tr_dev_run(tr_dev *k, const tr_dev_launch *launch, const tr_dev_turn *t) {
    const tr_dev_record *r = &t->record;
    if (t->step != TR_DEV_JOIN) {
        uint32_t outcome = TR_DEV_UNFINISHED;
        if (t->step == TR_DEV_FINISH)
            outcome = tr_dev_outcome(&launch->states[r->task]);
        else if (t->step == TR_DEV_SKIP || k->is_stopping)
            outcome = TR_DEV_FAILED;
        else if (r->kernel == TR_DEV_NO_KERNEL || (r->has_predicate && !tr_dev_predicate_holds(k)))
            outcome = TR_DEV_SUCCEEDED;
        if (outcome != TR_DEV_UNFINISHED || r->has_predicate)
            tr_dev_sync(k);
        if (outcome != TR_DEV_UNFINISHED)
            return outcome;
        /* This worker queues up like any other. Were it to keep a block, tasks with barriers could
         * hold every worker between them. */
        if (r->blocks > 1) {
            tr_dev_push_many(k, launch, TR_DEV_ENTRY(t->place, TR_DEV_JOIN), tr_dev_runners(k));
            return TR_DEV_UNFINISHED;
        }
    }
    tr_dev_run_blocks(k, launch, t);
    if (t->step == TR_DEV_JOIN || tr_dev_load(&k->events))
        return tr_dev_let_go(k, launch);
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
TR_DEV_FN uint32_t tr_dev_finish(tr_dev *k, const tr_dev_launch *launch, const tr_dev_turn *t,
                                 uint32_t outcome) {
    const tr_dev_record *r = &t->record;
    const bool has_failed = outcome == TR_DEV_FAILED;
    if (tr_dev_leads(k)) {
        launch->outcomes[r->task] = (uint8_t)outcome;
        if (has_failed)
            tr_dev_store(&launch->report->any_failed, 1);
    }
    if (r->chained)
        return TR_DEV_ENTRY(r->chained, has_failed ? TR_DEV_SKIP : TR_DEV_RUN);
    const uint32_t first_edge = TR_DEV_RECORD_UNITS + r->arg_count + 2U * r->has_predicate;
    TR_DEV_EACH(k, i, r->edge_count) {
        const tr_dev_unit unit = tr_dev_unit_at(k, launch, t, first_edge + i);
        tr_dev_edge edge;
        memcpy(&edge, &unit, sizeof edge);
        const uint32_t entry = tr_dev_arrive(launch, edge, has_failed);
        if (entry && !tr_dev_claim(&k->kept, entry))
            tr_dev_push(launch, entry);
    }
    tr_dev_sync(k);
    return k->kept;
}

/* ---- The loop ---- */

TR_DEV_FN void tr_dev_begin(tr_dev *k, const tr_dev_launch *launch, uint32_t worker) {
    TR_DEV_EACH(k, i, TR_DEV_ARG_SLOTS) { k->layout_of[i] = 0; }
    if (tr_dev_leads(k)) {
        memset(&k->no_tensor, 0, sizeof k->no_tensor);
        k->no_tensor.data = launch->junk;
        k->no_tensor.dtype = TR_U8;
        k->no_tensor.rank = 1;
        k->launch = launch;
        k->worker = worker;
        k->is_stopping = k->calls = k->events = 0;
        k->looked_up_at = tr_dev_cycles();
    }
}

TR_DEV_FN void tr_dev_work(tr_dev *k, const tr_dev_launch *launch) {
    tr_dev_turn t;
    t.window_place = TR_DEV_MAX_UNITS;
    for (uint32_t entry = 0;;) {
        if (!entry) {
            if (tr_dev_leads(k)) {
                tr_dev_store(&launch->workers[k->worker].running, 0);
                k->drawn = tr_dev_draw(launch);
            }
            tr_dev_sync(k);
            entry = k->drawn;
        }
        if (entry == TR_DEV_END)
            break;
        t.place = entry >> TR_DEV_STEP_BITS;
        t.step = entry & ((1U << TR_DEV_STEP_BITS) - 1);
        tr_dev_take_in(k, launch, &t);
        const uint32_t outcome = tr_dev_run(k, launch, &t);
        entry = outcome == TR_DEV_UNFINISHED ? 0 : tr_dev_finish(k, launch, &t, outcome);
    }
    if (tr_dev_leads(k))
        launch->workers[k->worker].calls = k->calls;
}

TR_DEV_FN void tr_dev_main(tr_dev *k, const tr_dev_launch *launch, uint32_t block) {
    if (block == launch->worker_count) {
        tr_dev_monitor(k, launch);
    } else {
        tr_dev_begin(k, launch, block);
        tr_dev_work(k, launch);
    }
}

#endif
