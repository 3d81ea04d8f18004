/* Which ready task goes to which core. */
#include "base/planted.h"
#include "platform/chip/model.h"

#include <string.h>

static tr_core kind_of_block(const task *t, int block) {
    const mix *m = call_mix(t->call);
    return m ? m->kernels[block % m->count].core : (tr_core)(t->call->flags & CALL_ON_CUBE);
}

queue_kind dispatch_queue_of(const task *t) {
    if (t->call->flags & CALL_SYNC_START && t->call->blocks > 1)
        return SYNC_QUEUE;
    if (t->call->flags & CALL_MIX)
        return MIX_QUEUE;
    return kind_of_block(t, 0) == TR_CUBE ? CUBE_QUEUE : VECTOR_QUEUE;
}

int dispatch_most_resident(const chip *c, const task *t) {
    int clusters = c->core_count / CORES_PER_CLUSTER;
    return t->call->flags & CALL_MIX || kind_of_block(t, 0) == TR_CUBE ? clusters : 2 * clusters;
}

/* Writes a payload and rings for it. Every dispatch comes through here. */
static void ring_doorbell(scheduler *s, core *c, task *t, int block, bool is_gated) {
    chip *ch = s->chip;
    dispatch d = {++c->last_id, t, block, is_gated};
    ch->dispatches.all++;
    if (PROFILING(c->profile))
        core_profile_dispatched(c, d.id);
    if (c->running.id) {
        ch->dispatches.behind_another++;
        c->pending = d;
    } else {
        ch->idle_cores[c->kind]--;
        c->running = d;
        c->is_held = is_gated;
    }
    c->payloads[d.id % 2] = d;
    c->doorbell = d.id;
    scheduler_use_register(s);
    if (c->phase == CORE_IDLE)
        events_wake(ch->events, &c->actor,
                    s->spent + chip_random(ch, 0, LAUNCH_NS) + chip_stall(ch));
}

static void open_gate(scheduler *s, core *c, uint64_t go) {
    c->is_held = false;
    c->go = go;
    scheduler_use_register(s);
    events_wake(s->chip->events, &c->actor, s->spent);
}

/* Every path to a core makes the task RUNNING here. False if it has nothing to run after all. */
static bool begin(scheduler *s, task *t) {
    if (task_state_of(t) == READY)
        return task_start(s->chip->rt, t);
    chip_fault(s->chip, "a task submitted at %s was dispatched twice", t->call->site);
    return false;
}

static int blocks_dispatched(const task *t) {
    return t->call->blocks > 1
               ? (int)atomic_load_explicit(&t->gang.next_block, memory_order_relaxed)
               : 0;
}

/* Sends the next block of the queue's first task to `cores`, one for each of its kernels and then
 * NULL. */
static void send_block(scheduler *s, task_list *queue, core *const *cores, bool is_gated) {
    task *t = queue->first;
    int block = blocks_dispatched(t), end = block + call_kernels_per_block(t->call);
    bool runs = block == 0 ? begin(s, t) : !task_has_failed(t);
    if (!runs || end == t->call->blocks)
        task_list_pop(queue);
    for (; runs && *cores; cores++)
        ring_doorbell(s, *cores, t, t->call->blocks > 1 ? gang_take_block(t) : 0, is_gated);
    /* The queue's own hold on a gang ends with its last block. */
    if (!runs || (end == t->call->blocks && end > 1))
        scheduler_release(s, t);
}

static core *idle_core(core *from, const core *end, tr_core kind) {
    while (from < end && (from->kind != kind || from->running.id))
        from++;
    return from < end ? from : NULL;
}

/* Finds idle cores in one cluster for each kernel of a block. */
static bool find_in_cluster(core *first, const task *t, core **found) {
    core *from = first;
    for (int i = 0; i < call_kernels_per_block(t->call); i++) {
        if (!(found[i] = idle_core(from, first + CORES_PER_CLUSTER, kind_of_block(t, i))))
            return false;
        from = found[i] + 1;
        found[i + 1] = NULL;
    }
    return true;
}

/* Two gangs that each got part of the chip could wait at their barriers for the other's cores. */
static bool must_give_way(const chip *c, queue_kind kind) {
    const task *t = c->ready[kind].first;
    if (t->call->blocks == 1 || blocks_dispatched(t) > 0)
        return false;
    for (queue_kind other = MIX_QUEUE; other < QUEUE_KINDS; other++)
        if ((kind == MIX_QUEUE || other == MIX_QUEUE) && c->ready[other].first &&
            blocks_dispatched(c->ready[other].first) > 0)
            return c->lifted < LIFT_GANG_ORDER;
    return false;
}

static void fill_idle_cores(scheduler *s, queue_kind kind) {
    task_list *queue = &s->chip->ready[kind];
    core *found[MAX_MIX_KERNELS + 1] = {0};
    for (core *first = s->cores; first < s->cores + s->core_count; first += CORES_PER_CLUSTER)
        while (queue->first && !must_give_way(s->chip, kind) &&
               find_in_cluster(first, queue->first, found))
            send_block(s, queue, found, false);
}

/* With no core idle, a core may hold one more dispatch, but only once it has latched the last.
 * Nothing goes behind a gang's block, which may be waiting for its fellows. */
static void fill_pending_slots(scheduler *s, queue_kind kind) {
    chip *ch = s->chip;
    task_list *queue = &ch->ready[kind];
    for (core *c = s->cores; c < s->cores + s->core_count && queue->first && !ch->held_early; c++)
        if (c->kind == kind_of_block(queue->first, 0) && ch->idle_cores[c->kind] == 0 &&
            (c->is_acked || PLANTED(EARLY_PAYLOAD_REUSE)) && !c->pending.id && !c->is_held &&
            c->running.task && c->running.task->call->blocks == 1 && !must_give_way(ch, kind))
            send_block(s, queue, (core *[]){c, NULL}, false);
}

/* ---- sync_start ---- */

static int blocks_that_fit_now(chip *c, const task *t) {
    if (!(t->call->flags & CALL_MIX))
        return c->idle_cores[kind_of_block(t, 0)];
    int count = 0;
    core *found[MAX_MIX_KERNELS + 1] = {0};
    for (int i = 0; i < c->core_count; i += CORES_PER_CLUSTER)
        count += find_in_cluster(&c->cores[i], t, found);
    return count;
}

/* Schedulers stop dispatching and let their cores drain. Once all have stopped and there is room,
 * the one that sees it places every block, each behind a gate. */
static void drain_for_sync_start(scheduler *s) {
    chip *c = s->chip;
    task_list *queue = &c->ready[SYNC_QUEUE];
    task *t = queue->first;
    s->has_joined_drain = true;
    for (scheduler *other = c->schedulers; other < c->schedulers + c->scheduler_count; other++) {
        if (!other->has_joined_drain) {
            events_wake(c->events, &other->actor, s->spent);
            return;
        }
    }
    if (c->gathering ||
        blocks_that_fit_now(c, t) * call_kernels_per_block(t->call) < t->call->blocks)
        return;
    c->gathering = t;
    core *found[MAX_MIX_KERNELS + 1] = {0};
    for (int i = 0; i < c->core_count; i += CORES_PER_CLUSTER)
        while (queue->first == t && find_in_cluster(&c->cores[i], t, found))
            send_block(s, queue, found, true);
    for (int i = 0; i < c->scheduler_count; i++)
        c->schedulers[i].has_joined_drain = false;
    schedulers_wake(c, s->spent);
}

static void start_gathered(scheduler *s) {
    chip *ch = s->chip;
    core *end = ch->cores + ch->core_count;
    for (core *c = ch->cores; c < end; c++)
        if (c->is_held && c->running.task == ch->gathering && !c->is_acked)
            return;
    for (core *c = ch->cores; c < end; c++)
        if (c->is_held && c->running.task == ch->gathering)
            open_gate(s, c, GO_RUN(c->running.id));
    ch->gathering = NULL;
}

/* ---- Early dispatch ---- */

static core *core_holding(chip *ch, const task *t) {
    for (core *c = ch->cores; ch->held_early > 0 && c < ch->cores + ch->core_count; c++)
        if (c->is_held && c->running.task == t)
            return c;
    return NULL;
}

static void take_back_early(scheduler *s, core *c) {
    s->chip->held_early--;
    c->running.task = NULL;
    open_gate(s, c, GO_CANCEL(c->running.id));
}

bool dispatch_start_early(scheduler *s, task *t) {
    core *c = core_holding(s->chip, t);
    if (!c)
        return false;
    if (!task_has_work(t)) {
        take_back_early(s, c);
        return false;
    }
    s->chip->held_early--;
    s->chip->dispatches.early++;
    begin(s, t);
    open_gate(s, c, GO_RUN(c->running.id));
    return !PLANTED(DOUBLE_ENQUEUE) || c->scheduler == s;
}

static bool is_running_and_marked(const task *t) {
    return t->call->flags & CALL_EARLY_DISPATCH && task_state_of(t) == RUNNING;
}

static bool may_go_early(const chip *c, const task *t) {
    for (uint32_t i = 0; i < t->predecessor_count; i++) {
        const task *before = &c->rt->ring.slots[id_slot(t->predecessors[i])];
        if (ledger_is_live(&c->rt->tracker.ledger, t->predecessors[i]) &&
            !task_is_finished(before) && !is_running_and_marked(before))
            return false;
    }
    return true;
}

void dispatch_note_submitted(chip *c, const task *t, tr_task_id id) {
    bool follows_marked = false;
    for (uint32_t i = 0; i < t->predecessor_count; i++)
        follows_marked |=
            c->rt->ring.slots[id_slot(t->predecessors[i])].call->flags & CALL_EARLY_DISPATCH;
    /* Without memory, it is just not dispatched early. */
    if (follows_marked && t->call->fn && t->call->blocks == 1)
        (void)vector_push(&c->early_candidates, id);
}

/* Puts the task on a core if it can go early. Returns whether it is still a candidate. */
static bool try_early(scheduler *s, tr_task_id id) {
    chip *ch = s->chip;
    task *t = &ch->rt->ring.slots[id_slot(id)];
    if (!ledger_is_live(&ch->rt->tracker.ledger, id) || task_state_of(t) != PENDING)
        return false;
    /* Half of the chip stays free for tasks that are ready in fact. */
    core *c = ch->held_early < ch->core_count / 2 && may_go_early(ch, t)
                  ? idle_core(s->cores, s->cores + s->core_count, kind_of_block(t, 0))
                  : NULL;
    if (!c)
        return true;
    ch->held_early++;
    ring_doorbell(s, c, t, 0, true);
    return false;
}

/* Looks at the oldest candidates only, and not while any task that is ready waits for a core. */
static void dispatch_early(scheduler *s) {
    chip *ch = s->chip;
    for (const core *c = ch->cores; c < ch->cores + ch->core_count; c++)
        if (c->pending.id)
            return;
    tr_task_id *ids = ch->early_candidates.items;
    size_t count = ch->early_candidates.count, kept = 0, seen = 0;
    for (; seen < count && kept < EARLY_LOOKAHEAD; seen++)
        if (try_early(s, ids[seen]))
            ids[kept++] = ids[seen];
    if (kept < seen)
        memmove(ids + kept, ids + seen, (count - seen) * sizeof *ids);
    ch->early_candidates.count -= seen - kept;
}

/* ---- A turn's dispatching ---- */

static int queued_count(const chip *c) {
    int count = 0;
    for (queue_kind kind = 0; kind < QUEUE_KINDS; kind++)
        count += c->ready[kind].count;
    return count;
}

void dispatch_ready(scheduler *s) {
    chip *c = s->chip;
    uint64_t dispatched = c->dispatches.all;
    if (c->gathering)
        start_gathered(s);
    if (c->ready[SYNC_QUEUE].first)
        drain_for_sync_start(s);
    if (!c->ready[SYNC_QUEUE].first || c->lifted >= LIFT_DRAIN) {
        for (queue_kind kind = MIX_QUEUE; kind < QUEUE_KINDS; kind++)
            fill_idle_cores(s, kind);
        fill_pending_slots(s, CUBE_QUEUE);
        fill_pending_slots(s, VECTOR_QUEUE);
    }
    /* The others see the shared queues as soon as those have changed. */
    if (queued_count(c) > 0 && (s->has_news || dispatched != c->dispatches.all))
        schedulers_wake(c, s->spent);
    s->has_news = false;
    if (c->early_candidates.count > 0 && queued_count(c) == 0 && c->lifted == LIFT_NOTHING)
        dispatch_early(s);
}

/* A dispatch behind a blocked kernel has not been latched, so it can move to an idle core. */
static void move_pending(scheduler *s, core *from) {
    core *to = idle_core(s->chip->cores, s->chip->cores + s->chip->core_count, from->kind);
    if (!from->pending.id || from->latched.id != from->running.id || !to)
        return;
    dispatch moved = from->pending;
    from->pending = (dispatch){0};
    from->doorbell = from->last_id = from->running.id;
    ring_doorbell(s, to, moved.task, moved.block, false);
}

/* Moves the first task that has room now to the head of its queue. */
static void bring_forward(chip *c, queue_kind kind) {
    task_list *queue = &c->ready[kind], others = {0};
    /* In the other queues every task needs the same, and each hang would search them in vain. */
    if ((kind != SYNC_QUEUE && kind != MIX_QUEUE) || !queue->first ||
        blocks_dispatched(queue->first) > 0 ||
        c->idle_cores[TR_CUBE] + c->idle_cores[TR_VECTOR] == 0)
        return;
    task *chosen = NULL;
    for (task *t; (t = task_list_pop(queue));) {
        int needed = kind == SYNC_QUEUE ? t->call->blocks / call_kernels_per_block(t->call) : 1;
        if (!chosen && blocks_that_fit_now(c, t) >= needed)
            chosen = t;
        else
            task_list_push(&others, t);
    }
    if (chosen)
        task_list_push(queue, chosen);
    for (task *t; (t = task_list_pop(&others));)
        task_list_push(queue, t);
}

bool dispatch_unblock(chip *ch) {
    scheduler *s = ch->schedulers;
    uint64_t dispatched = ch->dispatches.all;
    int held_early = ch->held_early;
    s->spent = 0;
    for (core *c = ch->cores; c < ch->cores + ch->core_count; c++) {
        move_pending(s, c);
        if (c->is_held && c->running.task != ch->gathering && queued_count(ch) > 0)
            take_back_early(s, c);
    }
    bool moved = dispatched != ch->dispatches.all || held_early != ch->held_early;
    /* No more than it takes, since each rule is there to prevent a deadlock of its own. */
    for (ch->lifted = LIFT_DRAIN; ch->lifted <= LIFT_QUEUE_ORDER && !moved; ch->lifted++) {
        for (queue_kind kind = 0; kind < QUEUE_KINDS && ch->lifted == LIFT_QUEUE_ORDER; kind++)
            bring_forward(ch, kind);
        for (int i = 0; i < ch->scheduler_count; i++)
            dispatch_ready(&ch->schedulers[i]);
        moved = dispatched != ch->dispatches.all;
    }
    ch->lifted = LIFT_NOTHING;
    return moved;
}
