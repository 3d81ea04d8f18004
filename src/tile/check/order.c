#include "tile/check/order.h"

#include <stdlib.h>

/* A consumed task can still race with one that was submitted before it was consumed. That takes a
 * window's worth of memory, unless one task stays parked while others stream past it. */
#define CONSUMED_TASKS_KEPT(window) (2 * (window) + 4096)

/* A rank takes this many keys at once. Its parts of the clocks are then its own, and a rank that
 * hears from it shares them instead of merging them. */
#define KEY_BATCH 64

/* ---- Knowledge ---- */

void knowledge_add(order *o, knowledge *to, const knowledge *from) {
    if (from->serial == to->serial)
        return;
    o->run->is_out_of_memory |= !shared_clock_join(&to->told, from->told, o->run->memo);
    if (from->settled_at > to->settled_at) {
        shared_clock_drop(to->settled);
        to->settled = shared_clock_hold(from->settled);
        to->settled_at = from->settled_at;
    }
    const bool is_same = to->told == from->told && to->settled_at == from->settled_at;
    to->serial = is_same ? from->serial : ++o->run->tick;
}

/* The same between any two orders. One submitter's waits do not supersede another's. */
static void knowledge_pass(order *to_order, knowledge *to, const order *from_order,
                           const knowledge *from) {
    if (to_order == from_order) {
        knowledge_add(to_order, to, from);
        return;
    }
    shared_clock *before = shared_clock_hold(to->told); /* so that its address stays its own */
    run_order *run = to_order->run;
    run->is_out_of_memory |= !shared_clock_join(&to->told, from->told, run->memo) ||
                             !shared_clock_join(&to->told, from->settled, run->memo);
    if (to->told != before)
        to->serial = ++run->tick;
    shared_clock_drop(before);
}

static void knowledge_raise(order *o, knowledge *k, uint32_t key, uint64_t tick) {
    o->run->is_out_of_memory |= !shared_clock_raise(&k->told, key, tick);
    k->serial = ++o->run->tick;
}

void knowledge_clear(knowledge *k) {
    shared_clock_drop(k->told);
    shared_clock_drop(k->settled);
    *k = (knowledge){0};
}

static bool has_reached(const knowledge *k, uint32_t key, uint64_t tick) {
    return shared_clock_at(k->told, key) >= tick || shared_clock_at(k->settled, key) >= tick;
}

bool knowledge_includes(const knowledge *k, instant m) {
    return has_reached(k, m.task->key, m.task->submitted) ||
           (instant_key(m) && has_reached(k, instant_key(m), m.tick));
}

/* ---- Records of tasks ---- */

static void enqueue(task_queue *q, ordered_task *t) {
    t->older = q->newest;
    t->newer = NULL;
    *(q->newest ? &q->newest->newer : &q->oldest) = t;
    q->newest = t;
    q->count++;
}

static ordered_task *dequeue(task_queue *q, ordered_task *t) {
    *(t->older ? &t->older->newer : &q->oldest) = t->newer;
    *(t->newer ? &t->newer->older : &q->newest) = t->older;
    q->count--;
    return t;
}

static void return_key(order *o, uint32_t key) {
    o->spare_keys.items[(o->first_spare + o->spare_keys.count++) % o->key_count] = key;
}

/* Keys go round in order, so that tasks of one age stay neighbours in the clocks, which then share
 * more. Returns 0 if memory runs out. */
static uint32_t take_key(order *o) {
    if (o->spare_keys.count == 0) {
        if (!vector_reserve(&o->spare_keys, (size_t)o->key_count + KEY_BATCH))
            return 0;
        const uint32_t first = o->run->key_count;
        o->key_count += KEY_BATCH;
        o->run->key_count += KEY_BATCH;
        for (uint32_t key = MAX(first, 1); key < first + KEY_BATCH; key++)
            return_key(o, key);
    }
    const uint32_t key = o->spare_keys.items[o->first_spare];
    o->first_spare = (o->first_spare + 1) % o->key_count;
    o->spare_keys.count--;
    return key;
}

static ordered_task *take_record(order *o) {
    if (o->spare.oldest)
        return dequeue(&o->spare, o->spare.oldest);
    ordered_task *t = calloc(1, sizeof *t);
    if (t && (t->key = take_key(o)) && vector_push(&o->all, t)) {
        t->order = o;
        t->number = o->all.count - 1;
        return t;
    }
    free(t);
    return NULL;
}

static void release_record(order *o, ordered_task *t) {
    if (--t->holders > 0)
        return;
    for (int block = 0; t->block_keys && block < t->blocks; block++)
        for (int pipe = 0; pipe < KEYED_PIPES; pipe++)
            if (t->block_keys[block][pipe])
                return_key(o, t->block_keys[block][pipe]);
    free(t->block_keys);
    free(t->block_ended);
    t->block_keys = NULL;
    t->block_ended = NULL;
    knowledge_clear(&t->finish);
    enqueue(&o->spare, t);
}

void order_destroy(order *o) {
    for (size_t i = 0; i < o->all.count; i++) {
        ordered_task *t = o->all.items[i];
        knowledge_clear(&t->start);
        knowledge_clear(&t->finish);
        free(t->predecessors.items);
        free(t->block_keys);
        free(t->block_ended);
        free(t);
    }
    knowledge_clear(&o->submitter);
    free(o->all.items);
    free(o->by_slot.items);
    free(o->spare_keys.items);
    *o = (order){.run = o->run, .rank = o->rank};
}

/* ---- The life of a task ---- */

static int by_submission(const void *a, const void *b) {
    return (*(ordered_task *const *)a)->submitted < (*(ordered_task *const *)b)->submitted ? -1 : 1;
}

ordered_task *order_submit(order *o, const task *t, tr_task_id id) {
    ordered_task *record = take_record(o);
    if (!record || !vector_reserve(&o->by_slot, (size_t)id_slot(id) + 1) ||
        !vector_reserve(&record->predecessors, t->predecessor_count)) {
        o->run->is_out_of_memory = true;
        return NULL;
    }
    for (uint32_t i = 0; i < t->predecessor_count; i++) {
        record->predecessors.items[i] = order_task_in(o, id_slot(t->predecessors[i]));
        record->predecessors.items[i]->holders++;
    }
    record->predecessors.count = t->predecessor_count;
    /* They are taken from the end, and the newest often knows of all the others. */
    if (t->predecessor_count > 1)
        qsort(record->predecessors.items, t->predecessor_count, sizeof(ordered_task *),
              by_submission);
    record->submitted = ++o->run->tick;
    record->blocks = t->call->blocks;
    record->stage = ORDER_PENDING;
    record->is_retired = record->meets_ranks = false;
    record->holders = 1;
    knowledge_add(o, &record->start, &o->submitter);
    enqueue(&o->live, record);
    return o->by_slot.items[id_slot(id)] = record;
}

static void mark_finished(order *o, ordered_task *t) {
    if (t->stage == ORDER_FINISHED)
        return;
    t->stage = ORDER_FINISHED;
    knowledge_add(o, &t->finish, &t->start);
    knowledge_clear(&t->start);
    knowledge_raise(o, &t->finish, t->key, t->submitted);
}

/* Gathers what the task's predecessors knew, now that they have finished. Those that ran no kernel
 * have not gathered theirs yet, and may form a chain too long for the stack. */
static void mark_started(order *o, ordered_task *t) {
    for (t->asker = NULL; t;) {
        if (t->predecessors.count == 0) {
            t->stage = MAX(t->stage, ORDER_STARTED);
            t = t->asker;
            continue;
        }
        ordered_task *before = t->predecessors.items[t->predecessors.count - 1];
        if (before->stage == ORDER_PENDING) {
            before->asker = t;
            t = before;
            continue;
        }
        mark_finished(o, before);
        if (!has_reached(&t->start, before->key, before->submitted))
            knowledge_add(o, &t->start, &before->finish);
        t->predecessors.count--;
        release_record(o, before);
    }
}

static void retire(order *o, ordered_task *t) {
    t->is_retired = true;
    release_record(o, t);
}

/* Its own rank is done with it, but another may have yet to hear of it. */
static void linger(order *o, ordered_task *t, size_t window) {
    if (t->holders == 1)
        knowledge_clear(&t->finish);
    enqueue(&o->lingering, t);
    if (o->lingering.count > CONSUMED_TASKS_KEPT(window))
        retire(o, dequeue(&o->lingering, o->lingering.oldest));
}

void order_consume(order *o, ordered_task *t, size_t window) {
    mark_started(o, t);
    mark_finished(o, t);
    o->run->is_out_of_memory |=
        !shared_clock_absorb(&o->submitter.settled, t->finish.told, o->rank, o->run->memo);
    /* The task's own key implies these, but only they let a signal be seen to know nothing more. */
    for (int block = 0; t->block_keys && block < t->blocks; block++)
        for (int pipe = 0; pipe < KEYED_PIPES; pipe++)
            if (t->block_keys[block][pipe])
                o->run->is_out_of_memory |= !shared_clock_raise(
                    &o->submitter.settled, t->block_keys[block][pipe], o->run->tick);
    t->consumed = o->submitter.settled_at = o->submitter.serial = ++o->run->tick;
    enqueue(&o->consumed, dequeue(&o->live, t));

    while ((t = o->consumed.oldest) &&
           (!o->live.oldest || o->live.oldest->submitted > t->consumed ||
            o->consumed.count > CONSUMED_TASKS_KEPT(window))) {
        if (dequeue(&o->consumed, t)->meets_ranks)
            linger(o, t, window);
        else
            retire(o, t);
    }
}

/* ---- Kernels ---- */

void order_begin_strand(order *o, strand *s, ordered_task *t, int block) {
    mark_started(o, t);
    if (t->blocks > 1 && !t->block_ended)
        o->run->is_out_of_memory |= !(t->block_ended = calloc((size_t)t->blocks, sizeof(bool)));
    knowledge_clear(&s->knows);
    *s = (strand){.began = ++o->run->tick};
    knowledge_add(o, &s->knows, &t->start);
    s->now = (instant){t, s->began, block, TR_PIPE_S};
}

void order_end_strand(strand *s) {
    if (s->now.task->block_ended)
        s->now.task->block_ended[s->now.block] = true;
    knowledge_clear(&s->knows);
}

static uint32_t obtain_key(order *o, const strand *s, tr_pipe pipe) {
    ordered_task *t = s->now.task;
    if (!t->block_keys)
        t->block_keys = calloc((size_t)t->blocks, sizeof *t->block_keys);
    if (t->block_keys && !t->block_keys[s->now.block][pipe])
        t->block_keys[s->now.block][pipe] = take_key(o);
    const uint32_t key = t->block_keys ? t->block_keys[s->now.block][pipe] : 0;
    o->run->is_out_of_memory |= key == 0;
    return key;
}

void order_give_key(order *o, strand *s) { obtain_key(o, s, TR_PIPE_S); }

instant order_queue(order *o, strand *s, tr_pipe pipe, access_number number) {
    const instant queued = {s->now.task, s->began + number, s->now.block, pipe};
    o->run->tick = MAX(o->run->tick, queued.tick);
    s->queued[pipe] = number;
    return queued;
}

strand order_start_copy(order *o, const strand *s) {
    obtain_key(o, s, PIPE_DMA);
    const instant now = {s->now.task, ++o->run->tick, s->now.block, PIPE_DMA};
    return (strand){.now = now, .began = now.tick, .knows = s->knows};
}

void order_see_copy(order *o, strand *s, uint64_t tick) {
    knowledge_raise(o, &s->knows, obtain_key(o, s, PIPE_DMA), tick);
}

void order_tell(order *o, strand *s, knowledge *to) {
    order *own = s->now.task->order;
    knowledge_pass(o, to, own, &s->knows);
    knowledge_raise(o, to, instant_key(s->now), s->now.tick);
    for (tr_pipe pipe = 0; pipe < TR_PIPE_ALL; pipe++)
        if (s->queued[pipe])
            knowledge_raise(o, to, obtain_key(own, s, pipe),
                            s->began + MIN(s->queued[pipe], s->landed->done[pipe]));
    s->now.tick = ++o->run->tick;
}

void order_hear(order *o, strand *s, const knowledge *from) {
    knowledge *of_all_blocks = &s->now.task->finish;
    knowledge_add(o, &s->knows, from);
    /* Blocks that have heard the same get one serial, and so share what is cached under it. */
    if (s->knows.settled_at == of_all_blocks->settled_at &&
        shared_clock_covers(of_all_blocks->told, s->knows.told) &&
        shared_clock_covers(s->knows.told, of_all_blocks->told)) {
        knowledge_clear(&s->knows);
        knowledge_add(o, &s->knows, of_all_blocks);
    }
    knowledge_add(o, of_all_blocks, &s->knows);
}
