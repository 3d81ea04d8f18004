#include "platform/cuda/batch.h"

#include <stdlib.h>

void batch_init(batch *b) {
    layout *l = &b->counter_layout;
    l->view = tr_wrap(b, TR_I32, TR_SHAPE(1));
    l->footprint = footprint_of(&l->view, &l->low_offset);
}

void batch_clear(batch *b) {
    program_clear(&b->program);
    b->members.count = 0;
}

void batch_destroy(batch *b, gpu *g) {
    program_destroy(&b->program, g);
    free(b->members.items);
    free(b->step_of_slot.items);
}

static void free_unmet(unmet *list) {
    for (unmet *next; list; list = next) {
        next = list->next;
        free(list);
    }
}

void held_task_complete(tr_runtime *rt, held_task *held) {
    task_list no_watchers = {0};
    free_unmet(held->unmet);
    task_complete(rt->ring.slots, held->task, &no_watchers);
    *held = (held_task){0};
}

/* ---- Filling it ---- */

#define FINISHED UINT32_MAX
#define OUTSIDE (UINT32_MAX - 1)

/* The step that the task `id` is, or one of those two. */
static uint32_t step_of(const batch *b, tr_runtime *rt, tr_task_id id, task *successor) {
    const task *t = &rt->ring.slots[id_slot(id)];
    const uint64_t gate = atomic_load_explicit(&t->gate, memory_order_acquire); /* see task.h */
    if (!gate_is_open(gate, id)) {
        if (gate_shows_failure(gate, id))
            task_fail(successor);
        return FINISHED;
    }
    const uint32_t index =
        id_slot(id) < b->step_of_slot.count ? b->step_of_slot.items[id_slot(id)] : OUTSIDE;
    return index < b->program.steps.count && b->program.steps.items[index].task == t ? index
                                                                                     : OUTSIDE;
}

readiness batch_readiness(const batch *b, tr_runtime *rt, task *t) {
    readiness found = FOLLOWS_NOTHING;
    for (uint32_t i = 0; i < t->predecessor_count && found != FOLLOWS_OTHERS; i++) {
        const uint32_t index = step_of(b, rt, t->predecessors[i], t);
        if (index != FINISHED)
            found = index == OUTSIDE ? FOLLOWS_OTHERS : FOLLOWS_BATCH;
    }
    return found;
}

static bool follow_predecessors(batch *b, tr_runtime *rt, task *t) {
    for (uint32_t i = 0; i < t->predecessor_count; i++) {
        const uint32_t index = step_of(b, rt, t->predecessors[i], t);
        if (index != FINISHED && !program_follow(&b->program, index))
            return false;
    }
    return true;
}

static bool follow_conditions(program *p, const held_task *held) {
    for (const unmet *u = held->unmet; u; u = u->next)
        if (!program_add(p, (const call *)u->call, held->task, TR_DEV_DEFER_AGAIN, 0) ||
            !program_follow(p, (uint32_t)p->steps.count - 1))
            return false;
    return true;
}

bool batch_add(batch *b, tr_runtime *rt, held_task *held) {
    program *p = &b->program;
    task *t = held->task;
    const size_t edges_before = p->edges.count, slot = (size_t)(t - rt->ring.slots);
    if (!vector_reserve(&b->step_of_slot, slot + 1) ||
        !(held->unmet ? follow_conditions(p, held) : follow_predecessors(b, rt, t)))
        return false;
    const uint32_t index = (uint32_t)p->steps.count;
    while (b->step_of_slot.count <= slot)
        b->step_of_slot.items[b->step_of_slot.count++] = OUTSIDE;
    b->step_of_slot.items[slot] = index;
    const uint32_t kernel = task_has_failed(t) ? TR_DEV_REFUSED
                            : held->unmet      ? TR_DEV_NO_KERNEL
                                               : program_find_kernel(p, rt, t->call);
    return program_add(p, t->call, t, kernel, (uint32_t)(p->edges.count - edges_before)) &&
           vector_push(&b->members, (member){held, index});
}

/* ---- Running it ---- */

static unmet *new_unmet(batch *b, const task *t, const tr_dev_condition *left) {
    unmet *u = malloc(sizeof *u);
    if (!u)
        return NULL;
    u->condition = *left;
    call *c = (call *)u->call;
    *c = (call){.fn = t->call->fn,
                .name = t->call->name,
                .site = t->call->site,
                .blocks = 1,
                .units = sizeof u->call / CALL_ALIGNMENT,
                .arg_count = 2};
    const void *counter = staging_host_address(&b->program.staging, left->counter);
    c->args[0] = tensor_arg(TR_ARG_IN, (void *)counter, &b->counter_layout);
    c->args[1] = (call_arg){.as.i64 = left->value, .tag = TR_ARG_I64};
    return u;
}

static int by_step(const void *index, const void *element) {
    const member *m = element;
    const uint32_t wanted = *(const uint32_t *)index;
    return (wanted > m->step) - (wanted < m->step);
}

/* Replaces the members' conditions with those that are still unmet. */
static void keep_unmet(batch *b, tr_runtime *rt, const launch_result *result) {
    for (size_t i = 0; i < b->members.count; i++) {
        free_unmet(b->members.items[i].held->unmet);
        b->members.items[i].held->unmet = NULL;
    }
    for (uint32_t i = 0; i < result->condition_count; i++) {
        const tr_dev_condition *left = &result->conditions[i];
        if (left->phase != TR_DEV_UNMET)
            continue;
        task *t = b->program.steps.items[left->task].task;
        const member *m = bsearch(&b->step_of_slot.items[t - rt->ring.slots], b->members.items,
                                  b->members.count, sizeof *m, by_step);
        unmet *u = new_unmet(b, t, left);
        if (u) {
            u->next = m->held->unmet;
            m->held->unmet = u;
        } else {
            report_unlaunched(rt, t, false);
        }
    }
}

bool batch_run(batch *b, launcher *l, bool *progressed) {
    if (!program_upload(&b->program, &l->gpu, &l->image, NULL, l->workers))
        return false;
    const launch_result result = launcher_run(l, &(launch_order){.program = &b->program});
    if (result.how == LAUNCH_LACKED_MEMORY)
        return false;
    if (result.any_unmet)
        keep_unmet(b, l->rt, &result);
    *progressed |= result.has_run_kernels;
    for (const member *m = b->members.items; m < b->members.items + b->members.count; m++) {
        const int outcome = result.how == LAUNCH_BROKE ? TR_DEV_FAILED
                            : result.outcomes          ? result.outcomes[m->step]
                                                       : TR_DEV_SUCCEEDED;
        if (outcome == TR_DEV_UNFINISHED)
            continue;
        if (outcome == TR_DEV_FAILED)
            task_fail(m->held->task);
        held_task_complete(l->rt, m->held);
        *progressed = true;
    }
    return true;
}
