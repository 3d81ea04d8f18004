/* Whose turn it is among the ranks' submitters. Virtual time alone decides, never the host. */
#include "graph/signals.h"
#include "platform/chip/model.h"

#include <stdlib.h>

/* Events between looks at the host's clock for on_wait. */
#define STEPS_PER_ON_WAIT 16

static void free_simulation(attachment *a) { free(a); }

bool turns_join(chip *c) {
    world *w = c->rt->world;
    simulation *s = (simulation *)w->attached[ATTACHED_SIMULATION];
    if (!s) {
        if (!(s = calloc(1, sizeof *s)))
            return false;
        s->attachment.close = free_simulation;
        s->events.random_state = hash_word(c->rt->options.seed);
        w->attached[ATTACHED_SIMULATION] = &s->attachment;
    }
    s->chips[s->count++] = c;
    c->simulation = s;
    c->events = &s->events;
    if (w->count > 1) {
        c->orchestrator.phase = PREPARING;
        c->orchestrator.until = chip_random(c, 0, RANK_SKEW_NS);
    }
    return true;
}

bool turns_only_kernels_look(const simulation *s) {
    for (int i = 0; i < s->count; i++)
        if (s->chips[i]->orchestrator.phase == PREPARING || !cores_only_wait(s->chips[i]))
            return false;
    return true;
}

static bool wait_has_ended(const orchestrator *o) {
    return o->phase == WAITING && (task_is_finished(o->awaited) || o->is_stalled ||
                                   atomic_load_explicit(&o->is_interrupted, memory_order_relaxed));
}

/* Nothing moves but kernels that poll, if that. Those may yet give up, so they can only make the
 * rings grow. */
static void handle_stall(simulation *s) {
    waiter *woken = signal_table_poll(&s->chips[0]->rt->world->signals); /* by plain stores */
    waiters_resume(NULL, woken);
    bool has_moved = woken != NULL;
    for (int i = 0; i < s->count; i++)
        has_moved |= dispatch_unblock(s->chips[i]) || wait_has_ended(&s->chips[i]->orchestrator);
    orchestrator *first = NULL;
    for (int i = s->count - 1; i >= 0 && !has_moved; i--) {
        orchestrator *o = &s->chips[i]->orchestrator;
        if (o->phase != WAITING)
            continue;
        o->is_stalled = o->purpose == WAIT_FOR_ROOM;
        if (!first || !first->is_stalled)
            first = o;
    }
    if (first && s->events.count == 0)
        first->is_stalled = true;
}

static void look_for_interrupt(chip *c) {
    if (graph_is_interrupted(c->rt))
        atomic_store_explicit(&c->orchestrator.is_interrupted, true, memory_order_relaxed);
}

/* One whose wait has ended, else the first to have its task prepared, else any that waits. */
static chip *next_in_line(const simulation *s) {
    chip *soonest = NULL, *waiting = NULL;
    for (int i = 0; i < s->count; i++) {
        const orchestrator *o = &s->chips[i]->orchestrator;
        if (wait_has_ended(o))
            return s->chips[i];
        if (o->phase == WAITING)
            waiting = s->chips[i];
        if (o->phase == PREPARING && (!soonest || o->until < soonest->orchestrator.until))
            soonest = s->chips[i];
    }
    return soonest ? soonest : waiting;
}

/* Runs the chips until a submitter can go on. Returns its chip, or NULL once all have ended. */
static chip *run_to_next_turn(chip *own) {
    simulation *s = own->simulation;
    bool own_rank_waits = own->orchestrator.phase == WAITING;
    for (uint64_t looks_seen = s->idle_looks, steps = 1;; steps++) {
        chip *next = next_in_line(s);
        if (!next || wait_has_ended(&next->orchestrator))
            return next;
        chip *soonest = next->orchestrator.phase == PREPARING ? next : NULL;
        for (int i = 0; i < s->count; i++)
            cores_collect_wakeups(s->chips[i]);
        bool has_moved = events_step(&s->events, soonest ? soonest->orchestrator.until : INT64_MAX);
        if (!has_moved && soonest) {
            s->events.now = soonest->orchestrator.until;
            return soonest;
        }
        if (own_rank_waits && steps % STEPS_PER_ON_WAIT == 0)
            look_for_interrupt(own);
        looks_seen = MIN(looks_seen, s->idle_looks);
        if (has_moved && s->idle_looks - looks_seen < LOOKS_UNTIL_STALLED)
            continue;
        looks_seen = s->idle_looks;
        if (turns_only_kernels_look(s))
            handle_stall(s);
    }
}

/* With `calls_on_wait`, for a submitter inside a call of the program's. Its binding may hold a lock
 * that the next rank needs, which is what on_wait lets go of. */
static void pass_turn(chip *c, bool calls_on_wait) {
    orchestrator *o = &c->orchestrator;
    chip *next = run_to_next_turn(c);
    if (next != c) {
        calls_on_wait = calls_on_wait && c->rt->options.on_wait;
        if (calls_on_wait)
            graph_call_on_wait(c->rt);
        bell_ring(&next->orchestrator.turn);
        while (!bell_wait(&o->turn, calls_on_wait ? ON_WAIT_NS : FOREVER))
            look_for_interrupt(c);
    }
    o->phase = HAS_TURN_OR_ENDED;
}

void turns_begin(platform *p) {
    chip *c = (chip *)p;
    if (c->simulation->count == 1)
        return;
    if (c == c->simulation->chips[0])
        pass_turn(c, false);
    else
        bell_wait(&c->orchestrator.turn, FOREVER);
    c->orchestrator.phase = HAS_TURN_OR_ENDED;
}

void turns_end(platform *p) {
    chip *next = run_to_next_turn((chip *)p);
    if (next)
        bell_ring(&next->orchestrator.turn);
}

/* The chip runs on while its orchestrator prepares the next task. */
void turns_submitted(platform *p) {
    chip *c = (chip *)p;
    c->orchestrator.phase = PREPARING;
    c->orchestrator.until = c->events->now + c->submit_ns;
    schedulers_wake(c, c->submit_ns);
    pass_turn(c, true);
}

wait_result turns_wait(chip *c, const task *t, wait_purpose purpose) {
    orchestrator *o = &c->orchestrator;
    o->phase = WAITING;
    o->awaited = t;
    o->purpose = purpose;
    o->is_stalled = false;
    atomic_store_explicit(&o->is_interrupted, false, memory_order_relaxed);
    pass_turn(c, true);
    return task_is_finished(t) ? WAIT_FINISHED : o->is_stalled ? WAIT_STALLED : WAIT_TIMED_OUT;
}
