/* Follows tasks and kernels, and puts each access to global memory before three judges in turn:
 * declared.h, races.h and unwritten.h. */
#include "tile/check/shadow.h"

#include "graph/graph.h"
#include "tile/check/pipes.h"
#include "tile/check/races.h"
#include "tile/check/signal_order.h"
#include "tile/check/unwritten.h"

#include <stdlib.h>
#include <string.h>

typedef struct watched_task {
    declaration declared;
    arg_mask touched; /* by an instruction, or as a signal */
    bool has_transfers;
    bool follows_wait_for_room; /* in its manual scope */
    int kernels_begun, kernels_ended;
    task_contents contents;
} watched_task;

typedef struct watched_kernel {
    const tr_ctx *context; /* NULL once it has ended */
    strand strand;
    const int32_t *notified; /* since it last paused, or NULL */
} watched_kernel;

struct shadow {
    tr_runtime *rt;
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

shadow *shadow_create(tr_runtime *rt, findings *f) {
    shadow *s = calloc(1, sizeof *s);
    if (!s)
        return NULL;
    s->rt = rt;
    s->cramped_scope = s->cramped_if_allocating = NO_TASK;
    s->findings = s->races.findings = s->unwritten.findings = f;
    s->races.order = &s->order;
    return s;
}

/* With no task left, nothing that has happened can be part of a race. */
static void forget_the_past(shadow *s) {
    for (size_t i = 0; i < s->kernels.count; i++)
        knowledge_clear(&s->kernels.items[i].strand.knows);
    s->kernels.count = s->last_kernel = 0;
    signal_order_clear(&s->signals);
    races_clear(&s->races);
    knowledge_clear(&s->order.submitter);
    if (s->order.is_out_of_memory)
        order_destroy(&s->order);
}

void shadow_destroy(shadow *s) {
    if (!s)
        return;
    forget_the_past(s);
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
static void note_memory(shadow *s, bool has_memory) { s->order.is_out_of_memory |= !has_memory; }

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
    s->cramped_if_allocating = NO_TASK;
    if (!s->order.is_out_of_memory)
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
    signal_order_note_raises(&s->signals, &s->order, s->rt);
    if (!s->order.is_out_of_memory)
        order_consume(&s->order, order_task_in(&s->order, id_slot(id)), s->rt->ring.capacity);
    if (--s->live_tasks == 0)
        forget_the_past(s);
}

void shadow_tensor_allocated(shadow *s, const tr_tensor *t) {
    if (s->cramped_if_allocating != NO_TASK)
        s->cramped_scope = s->cramped_if_allocating;
    note_memory(s, poison_tensor(&s->unwritten.poison, s->rt, t));
}

/* ---- The kernels' side ---- */

static void require_memory(shadow *s, tr_ctx *k, bool has_memory) {
    note_memory(s, has_memory);
    if (!s->order.is_out_of_memory)
        return;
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
    kernel->notified = NULL;
    order_begin_strand(&s->order, &kernel->strand, order_task_in(&s->order, slot_of(s, k)),
                       k->block);
    kernel->strand.landed = pipes_landed(k->local.pipes);
    watched_task *w = &s->tasks.items[slot_of(s, k)];
    require_memory(s, k, w->kernels_begun++ > 0 || begin_task(s, w, k));
}

void shadow_instruction(shadow *s, tr_ctx *k, const issued *instruction) {
    for (int i = 0; i < instruction->touch_count; i++) {
        if (instruction->touches[i].place != PLACE_GLOBAL)
            continue;
        require_memory(s, k, true);
        watched_task *w = &s->tasks.items[slot_of(s, k)];
        const transfer t = declared_check(k, w->declared, instruction, &instruction->touches[i]);
        w->touched |= t.args;
        w->has_transfers = true;
        strand *own = &find_kernel(s, k)->strand;
        const access_number number = pipes_next_access(k->local.pipes);
        const instant when = number && instruction->pipe != TR_PIPE_S
                                 ? order_queue(&s->order, own, instruction->pipe, number)
                                 : own->now;
        require_memory(s, k, races_check(&s->races, own, k, w->declared, &t, when));
        unwritten_check(&s->unwritten, &w->contents, k, w->declared, &t);
    }
}

/* No instruction has touched them so far, so if they are used at all, it is by plain pointers. */
static arg_mask untouched_args(const watched_task *w) {
    return declared_tensors(w->declared) & ~w->touched;
}

static void excuse_plain_outputs(shadow *s, const watched_task *w, const call *c) {
    poison_excuse(&s->unwritten.poison, c, untouched_args(w) & ~w->declared.in);
}

void shadow_signal(shadow *s, tr_ctx *k, const int32_t *signal, signal_use use) {
    require_memory(s, k, true);
    watched_task *w = &s->tasks.items[slot_of(s, k)];
    watched_kernel *kernel = find_kernel(s, k);
    const byte_set bytes = bytes_of_run((byte_run){(uintptr_t)signal, (uintptr_t)(signal + 1)});
    w->touched |= declared_sharing(k->call, w->declared.nodep & ~w->touched, &bytes);
    order_give_key(&s->order, &kernel->strand);
    signal_order_note_raises(&s->signals, &s->order, s->rt);
    require_memory(s, k, true);

    if (use == SIGNAL_SENDING) {
        if (!w->has_transfers) /* a waiter may read them before this kernel ends */
            excuse_plain_outputs(s, w, k->call);
        signal_order_send(&s->signals, &s->order, &kernel->strand, k, signal);
        kernel->notified = signal_is_users(k, signal) ? signal : NULL;
        const span_set *unflushed = pipes_unflushed(k->local.pipes);
        for (size_t i = 0; i < unflushed->count; i++)
            require_memory(
                s, k,
                races_postpone(&s->races, &kernel->strand, k, w->declared, &unflushed->items[i]));
    } else if (use == SIGNAL_SEEN) {
        signal_order_seen(&s->signals, &s->order, &kernel->strand, k);
    }
    require_memory(s, k, true);
}

void shadow_kernel_pause(shadow *s, tr_ctx *k) {
    watched_kernel *kernel = find_kernel(s, k);
    if (kernel->notified)
        signal_order_sent(&s->signals, kernel->notified);
    kernel->notified = NULL;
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
    if (untouched_args(w) || (takes_bare_pointer(k->call) && !is_replay_opening(k->call)))
        note_unseen_kernels(s, k);
    excuse_plain_outputs(s, w, k->call);
    return races_presume(&s->races, last, k, untouched_args(w) & ~w->declared.nodep);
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
