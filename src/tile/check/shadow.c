/* Follows tasks and kernels, and puts each access to global memory before three judges in turn:
 * declared.h, races.h and unwritten.h. */
#include "tile/check/shadow.h"

#include "graph/graph.h"
#include "tile/check/copies.h"
#include "tile/check/pipes.h"
#include "tile/check/races.h"
#include "tile/check/signal_order.h"
#include "tile/check/unwritten.h"

#include <stdlib.h>
#include <string.h>

typedef struct watched_task {
    declaration declared;
    arg_mask touched; /* by an instruction, or as a signal */
    bool has_transfers, is_vouched_for;
    bool follows_wait_for_room; /* in its manual scope */
    int kernels_begun, kernels_ended;
    task_contents contents;
} watched_task;

typedef struct watched_kernel {
    const tr_ctx *context; /* NULL once it has ended */
    strand strand;
    kept_signal notified; /* since it last paused; otherwise it has no keeper */
    copy_list copies;
} watched_kernel;

/* What the shadows of a world share. */
typedef struct shadow_world {
    attachment attachment;
    run_order order;
    window_past windows;
    size_t live_tasks;
    int count;
    races **races; /* by rank, like these */
    shadow *members[];
} shadow_world;

struct shadow {
    tr_runtime *rt;
    shadow_world *world;
    findings *findings;
    size_t live_tasks;
    VECTOR(watched_task) tasks; /* by slot */
    VECTOR(watched_kernel) kernels;
    size_t last_kernel;
    /* Manual scopes, by their first task: the last in which the submitter waited for room, and
     * that in which it did if it is now in tr_new. */
    tr_task_id cramped_scope, cramped_if_allocating;

    order order;
    signal_order signals;
    races races;
    unwritten unwritten;
};

static void close_world(attachment *a) {
    shadow_world *w = (shadow_world *)a;
    window_past_clear(&w->windows);
    free(w->order.memo);
    free(w->races);
    free(w);
}

static shadow_world *obtain_world(world *of) {
    if (of->attached[ATTACHED_CHECKER])
        return (shadow_world *)of->attached[ATTACHED_CHECKER];
    shadow_world *w = calloc(1, sizeof *w + (size_t)of->count * sizeof(shadow *));
    if (!w)
        return NULL;
    if (!(w->races = calloc((size_t)of->count, sizeof(races *))) ||
        (of->count > 1 && !(w->order.memo = calloc(1, sizeof(clock_memo))))) {
        close_world(&w->attachment);
        return NULL;
    }
    w->attachment.close = close_world;
    w->count = of->count;
    of->attached[ATTACHED_CHECKER] = &w->attachment;
    return w;
}

shadow *shadow_create(tr_runtime *rt, findings *f) {
    shadow_world *w = obtain_world(rt->world);
    shadow *s = w ? calloc(1, sizeof *s) : NULL;
    if (!s)
        return NULL;
    s->rt = rt;
    s->world = w;
    s->cramped_scope = s->cramped_if_allocating = NO_TASK;
    s->findings = s->unwritten.findings = f;
    s->order = (order){.run = &w->order, .rank = rt->rank};
    s->signals = (signal_order){.order = &s->order};
    s->races = (races){.findings = f,
                       .order = &s->order,
                       .windows = &w->windows,
                       .of_ranks = w->races,
                       .has_peers = w->count > 1};
    w->races[rt->rank] = &s->races;
    return w->members[rt->rank] = s;
}

/* With no task left, nothing that has happened can be part of a race, unless with another rank. */
static void forget_the_past(shadow *s, bool wholly) {
    for (size_t i = 0; i < s->kernels.count; i++) {
        knowledge_clear(&s->kernels.items[i].strand.knows);
        free(s->kernels.items[i].copies.started.items);
    }
    s->kernels.count = s->last_kernel = 0;
    signal_order_clear(&s->signals, wholly);
    races_clear(&s->races);
    if (wholly)
        knowledge_clear(&s->order.submitter);
}

/* When memory has run out, and no rank has a task left. */
static void start_afresh(shadow_world *w) {
    window_past_clear(&w->windows);
    for (int rank = 0; rank < w->count; rank++) {
        if (!w->members[rank])
            continue;
        forget_the_past(w->members[rank], true);
        order_destroy(&w->members[rank]->order);
    }
    w->order.is_out_of_memory = false;
}

void shadow_destroy(shadow *s) {
    if (!s)
        return;
    s->world->members[s->order.rank] = NULL;
    forget_the_past(s, true);
    for (size_t i = 0; i < s->tasks.count; i++)
        unwritten_end_task(&s->tasks.items[i].contents);
    races_destroy(&s->races);
    order_destroy(&s->order);
    poison_destroy(&s->unwritten.poison);
    free(s->tasks.items);
    free(s->kernels.items);
    free(s);
}

/* ---- The submitter's side ---- */

/* Once memory has run out, every kernel fails until no task is left. */
static void note_memory(shadow *s, bool has_memory) {
    s->order.run->is_out_of_memory |= !has_memory;
}

static bool is_in_manual_scope(const tr_runtime *rt) { return rt->tracker.manual_from != NO_TASK; }

static void find_new_args(const shadow *s, watched_task *w, const call *c) {
    const new_args found =
        poison_new_args(&s->unwritten.poison, s->rt, c, declared_tensors(w->declared));
    w->declared.from_new = found.all;
    w->contents.marked = found.marked;
}

static bool watch_task(shadow *s, const task *t, tr_task_id id) {
    while (s->tasks.count <= id_slot(id))
        if (!vector_push(&s->tasks, (watched_task){0}))
            return false;
    /* A replayed task may have been recorded in a manual scope, and its arguments are not set yet.
     */
    const bool is_replayed = task_borrows_call(t);
    const bool lacks_edges = is_replayed || is_in_manual_scope(s->rt);
    const declaration d = declaration_of(t->call);
    watched_task *w = &s->tasks.items[id_slot(id)];
    *w = (watched_task){.declared = d};
    w->follows_wait_for_room =
        is_in_manual_scope(s->rt) && s->rt->tracker.manual_from == s->cramped_scope;
    w->contents.may_have_company = lacks_edges || d.nodep || t->call->blocks > 1;
    if (!is_replayed)
        find_new_args(s, w, t->call);
    const ordered_task *ordered = order_submit(&s->order, t, id);
    return ordered && races_add_task(&s->races, ordered, t->call, lacks_edges);
}

void shadow_task_submitted(shadow *s, const task *t, tr_task_id id) {
    s->live_tasks++;
    s->world->live_tasks++;
    s->cramped_if_allocating = NO_TASK;
    if (!s->order.run->is_out_of_memory)
        note_memory(s, watch_task(s, t, id));
}

/* A wait for room orders tasks that a larger window or heap would let race. */
static void notice_wait_for_room(shadow *s, tr_task_id consumed) {
    const tr_runtime *rt = s->rt;
    if (!is_in_manual_scope(rt) || consumed < rt->tracker.manual_from)
        return;
    if (rt->tracker.ledger.entries[id_slot(rt->ring.head)].id != NO_TASK)
        s->cramped_scope = rt->tracker.manual_from;
    else if (heap_closed_count(&rt->heap) > 0)
        s->cramped_if_allocating = rt->tracker.manual_from;
}

void shadow_task_consumed(shadow *s, tr_task_id id) {
    notice_wait_for_room(s, id);
    if (id_slot(id) < s->tasks.count)
        unwritten_end_task(&s->tasks.items[id_slot(id)].contents);
    signal_order_note_raises(&s->signals);
    if (!s->order.run->is_out_of_memory)
        order_consume(&s->order, order_task_in(&s->order, id_slot(id)), s->rt->ring.capacity);
    if (--s->live_tasks == 0)
        forget_the_past(s, s->world->count == 1);
    if (--s->world->live_tasks == 0 && s->order.run->is_out_of_memory)
        start_afresh(s->world);
}

void shadow_tensor_allocated(shadow *s, const tr_tensor *t) {
    if (s->cramped_if_allocating != NO_TASK)
        s->cramped_scope = s->cramped_if_allocating;
    note_memory(s, poison_tensor(&s->unwritten.poison, s->rt, t));
}

void shadow_signal_raising(shadow *s, const int32_t *signal, tr_update update, int32_t value) {
    raise_log_add(&s->signals.log, signal, update, value);
}

void shadow_domain_closed(shadow *s, uint64_t serial) {
    window_past_forget(&s->world->windows, serial);
    for (int rank = 0; rank < s->world->count; rank++)
        if (s->world->members[rank])
            signal_order_forget(&s->world->members[rank]->signals, serial);
}

/* ---- The kernels' side ---- */

static void require_memory(shadow *s, tr_ctx *k, bool has_memory) {
    note_memory(s, has_memory);
    if (!s->order.run->is_out_of_memory)
        return;
    graph_note_lost_call(s->rt, k->call);
    context_report(k, TR_ERR_MEMORY, "the checker is out of memory");
    context_abandon(k);
}

static uint32_t slot_of(const shadow *s, const tr_ctx *k) {
    return (uint32_t)(k->task - s->rt->ring.slots);
}

/* A failed kernel keeps its entry until its context is used again. */
static watched_kernel *find_kernel(shadow *s, const tr_ctx *k) {
    for (size_t tries = 0; tries < s->kernels.count; tries++) {
        if (s->kernels.items[s->last_kernel].context == k)
            return &s->kernels.items[s->last_kernel];
        s->last_kernel = (s->last_kernel + 1) % s->kernels.count;
    }
    return NULL;
}

/* The kernel that sets a replay's parameters declares them, but never touches their memory. */
static bool is_replay_opening(const call *c) {
    return c->name && strcmp(c->name, "tr_replay") == 0;
}

static bool begin_task(shadow *s, watched_task *w, tr_ctx *k) {
    if (w->follows_wait_for_room)
        findings_warn(
            s->findings, k, "a manual scope", "partial check",
            "the task window or the heap filled up in its manual scope, so races with the "
            "tasks that had to finish are not seen\n  raise task_window or heap_bytes to check the "
            "whole scope");
    if (is_replay_opening(k->call))
        w->declared = (declaration){0};
    if (task_borrows_call(k->task))
        find_new_args(s, w, k->call);
    w->declared.in_window = declared_in_window(k, declared_tensors(w->declared));
    return unwritten_begin_task(&s->unwritten, &w->contents, k->call, w->declared);
}

void shadow_kernel_begin(shadow *s, tr_ctx *k) {
    require_memory(s, k, vector_reserve(&s->kernels, s->kernels.count + 1));
    watched_kernel *kernel = find_kernel(s, k);
    if (!kernel && !(kernel = find_kernel(s, NULL))) {
        kernel = &s->kernels.items[s->kernels.count++];
        *kernel = (watched_kernel){0};
    }
    kernel->context = k;
    k->local.allocations = NULL;
    k->local.allocation_count = 0;
    kernel->notified.keeper = NULL;
    copies_clear(&kernel->copies);
    order_begin_strand(&s->order, &kernel->strand, order_task_in(&s->order, slot_of(s, k)),
                       k->block);
    kernel->strand.landed = pipes_landed(k->local.pipes);
    watched_task *w = &s->tasks.items[slot_of(s, k)];
    require_memory(s, k, w->kernels_begun++ > 0 || begin_task(s, w, k));
}

/* Returns the rank whose window it touches, or -1. */
static int judge_touch(shadow *s, tr_ctx *k, const strand *own, const issued *instruction, int i,
                       instant when) {
    watched_task *w = &s->tasks.items[slot_of(s, k)];
    const transfer t =
        declared_check(s->findings, k, w->declared, instruction, &instruction->touches[i]);
    w->touched |= t.args | (t.is_in_window ? w->declared.in_window : 0); /* tr_peer takes those */
    w->has_transfers = true;
    require_memory(s, k, races_check(&s->races, own, k, w->declared, &t, when));
    unwritten_check(&s->unwritten, &w->contents, k, w->declared, &t);
    return t.is_in_window ? t.window.rank : -1;
}

void shadow_instruction(shadow *s, tr_ctx *k, const issued *instruction) {
    for (int i = 0; i < instruction->touch_count; i++) {
        if (instruction->touches[i].place != PLACE_GLOBAL)
            continue;
        require_memory(s, k, true);
        strand *own = &find_kernel(s, k)->strand;
        const access_number number = pipes_next_access(k->local.pipes);
        const instant when = number && instruction->pipe != TR_PIPE_S
                                 ? order_queue(&s->order, own, instruction->pipe, number)
                                 : own->now;
        judge_touch(s, k, own, instruction, i, when);
    }
}

void shadow_copy_start(shadow *s, tr_ctx *k, const issued *copy, uint64_t event) {
    require_memory(s, k, true);
    shadow_kernel_pause(s, k); /* a full queue may hold it back */
    watched_kernel *kernel = find_kernel(s, k);
    const strand engine = order_start_copy(&s->order, &kernel->strand);
    require_memory(s, k, true);
    judge_touch(s, k, &engine, copy, 0, engine.now);
    const int to_rank = judge_touch(s, k, &engine, copy, 1, engine.now);
    const started_copy started = {event, engine.now.tick, to_rank, copy->name, copy->site};
    require_memory(s, k, vector_push(&kernel->copies.started, started));
}

void shadow_copy_seen(shadow *s, tr_ctx *k, uint64_t event) {
    require_memory(s, k, true);
    watched_kernel *kernel = find_kernel(s, k);
    const uint64_t tick = copies_see(&kernel->copies, event);
    if (tick)
        order_see_copy(&s->order, &kernel->strand, tick);
    require_memory(s, k, true);
}

void shadow_vouch(shadow *s, tr_ctx *k) {
    if (!s)
        return;
    require_memory(s, k, true);
    s->tasks.items[slot_of(s, k)].is_vouched_for = true;
}

/* No instruction has touched them so far, so if they are used at all, it is by plain pointers. */
static arg_mask untouched_args(const watched_task *w) {
    return w->is_vouched_for ? 0 : declared_tensors(w->declared) & ~w->touched;
}

static void excuse_plain_outputs(shadow *s, const watched_task *w, const call *c) {
    poison_excuse(&s->unwritten.poison, c, untouched_args(w) & ~w->declared.in);
}

/* Hands a signal that other ranks can reach to the rank of its window. */
static kept_signal with_keeper(const shadow *s, kept_signal signal) {
    window_part part;
    if (s->world->count > 1 && remote_find_signal(s->rt, signal.address, &part)) {
        signal.keeper = &s->world->members[part.rank]->signals;
        signal.domain = part.domain;
        signal.is_shared = true;
    }
    return signal;
}

void shadow_condition_met(shadow *s, const task *t, const int32_t *counter, int32_t value) {
    const kept_signal own = {
        .keeper = &s->signals, .address = counter, .key = (uintptr_t)counter, .is_users = true};
    if (!s->order.run->is_out_of_memory)
        signal_order_reached(with_keeper(s, own),
                             order_task_in(&s->order, (uint32_t)(t - s->rt->ring.slots)), value);
}

static void send_signal(shadow *s, tr_ctx *k, watched_kernel *kernel, kept_signal signal) {
    const watched_task *w = &s->tasks.items[slot_of(s, k)];
    if (!w->has_transfers) /* a waiter may read them before this kernel ends */
        excuse_plain_outputs(s, w, k->call);
    if (signal.is_shared)
        copies_check_signal(&kernel->copies, s->findings, k, signal.keeper->order->rank);
    signal_order_send(signal, &kernel->strand);
    if (signal.is_users)
        kernel->notified = signal;
    const span_set *unflushed = pipes_unflushed(k->local.pipes);
    for (size_t i = 0; i < unflushed->count; i++)
        require_memory(
            s, k, races_postpone(&s->races, &kernel->strand, k, w->declared, &unflushed->items[i]));
}

void shadow_signal(shadow *s, tr_ctx *k, const int32_t *signal, signal_use use) {
    require_memory(s, k, true);
    watched_task *w = &s->tasks.items[slot_of(s, k)];
    watched_kernel *kernel = find_kernel(s, k);
    const byte_set bytes = bytes_of_run((byte_run){(uintptr_t)signal, (uintptr_t)(signal + 1)});
    w->touched |= declared_sharing(k->call, w->declared.nodep & ~w->touched, &bytes);
    order_give_key(&s->order, &kernel->strand);
    require_memory(s, k, true);

    const kept_signal kept =
        with_keeper(s, signal_order_own(&s->signals, &kernel->strand, k, signal));
    if (kept.is_shared) /* tr_peer_signal takes those */
        w->touched |= w->declared.in_window & w->declared.nodep;
    if (use == SIGNAL_SENDING)
        send_signal(s, k, kernel, kept);
    else if (use == SIGNAL_SEEN)
        signal_order_seen(kept, &kernel->strand, k->wait);
    else if (use == SIGNAL_TAKEN)
        signal_order_taken(kept, &kernel->strand, k->wait.value);
    require_memory(s, k, true);
}

void shadow_kernel_pause(shadow *s, tr_ctx *k) {
    watched_kernel *kernel = find_kernel(s, k);
    if (kernel->notified.keeper)
        signal_order_sent(kernel->notified);
    kernel->notified.keeper = NULL;
}

static bool takes_bare_pointer(const call *c) {
    for (int i = 0; i < c->arg_count; i++)
        if (arg_kind(&c->args[i]) == TR_ARG_PTR)
            return true;
    return false;
}

/* A MIX task's kernels share their arguments, so any of them may be the one. */
static void note_unseen_kernels(shadow *s, tr_ctx *k) {
    const int block = k->block;
    for (k->block = 0; k->block < call_kernels_per_block(k->call); k->block++)
        findings_note_unseen(s->findings, k);
    k->block = block;
}

static bool end_task(shadow *s, watched_task *w, const strand *last, tr_ctx *k) {
    unwritten_end_task(&w->contents);
    const bool is_trusted = w->is_vouched_for || is_replay_opening(k->call);
    if (untouched_args(w) || (takes_bare_pointer(k->call) && !is_trusted))
        note_unseen_kernels(s, k);
    excuse_plain_outputs(s, w, k->call);
    /* What a task declares of a window says little of which bytes it uses. */
    return races_presume(&s->races, last, k,
                         untouched_args(w) & ~w->declared.nodep & ~w->declared.in_window);
}

void shadow_kernel_end(shadow *s, tr_ctx *k) {
    require_memory(s, k, true);
    shadow_kernel_pause(s, k);
    watched_task *w = &s->tasks.items[slot_of(s, k)];
    watched_kernel *kernel = find_kernel(s, k);
    require_memory(s, k,
                   ++w->kernels_ended < k->call->blocks || end_task(s, w, &kernel->strand, k));
    order_end_strand(&kernel->strand);
    kernel->context = NULL;
}
