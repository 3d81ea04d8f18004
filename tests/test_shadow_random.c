/* Seeded random programs of manual scopes, blocks, barriers and signals. The checker reports a race
 * exactly where a transitive closure over all of the program's events leaves a conflict unordered.
 */
#include "test_shadow.h"

enum { MOST_TASKS = 14, MOST_BLOCKS = 3, MOST_OWN_STEPS = 4, MOST_EVENTS = 256, MOST_SIGNALS = 64 };

typedef struct event {
    step step; /* END for the start or end of a task, and for a submitter's wait */
    uint64_t after[MOST_EVENTS / 64];
} event;

typedef struct planned_task {
    int blocks, scope; /* the scope is 0 unless it is manual */
    tr_arg_kind kind;
    step declared; /* a box around all that it touches */
    step steps[MOST_BLOCKS][MOST_OWN_STEPS + 2];
    int events[MOST_BLOCKS][MOST_OWN_STEPS + 2];
    int start, end;
    int edge[2], awaited; /* earlier tasks, or -1; the submitter waits for `awaited` first */
    tr_task_id id;
} planned_task;

static struct {
    planned_task tasks[MOST_TASKS];
    event events[MOST_EVENTS];
    int task_count, event_count;
    int32_t signals[MOST_SIGNALS];
    int sent[MOST_SIGNALS][MOST_OWN_STEPS], send_count[MOST_SIGNALS], signal_count;
} plan;

/* ---- The brute-force order. Every edge comes from an earlier event, whose own are complete. ----
 */

static int add_event(step s) {
    plan.events[plan.event_count] = (event){.step = s};
    return plan.event_count++;
}

static void add_edge(int from, int to) {
    for (int i = 0; i < MOST_EVENTS / 64; i++)
        plan.events[to].after[i] |= plan.events[from].after[i];
    plan.events[to].after[from / 64] |= (uint64_t)1 << from % 64;
}

static bool is_access(const step *s) { return s->kind >= LOAD && s->kind <= ADD; }

static bool boxes_meet(const step *a, const step *b) {
    return a->row < b->row + b->rows && b->row < a->row + a->rows && a->col < b->col + b->cols &&
           b->col < a->col + a->cols;
}

/* The later event of some unordered conflict, or -1. */
static int find_race(void) {
    for (int late = 0; late < plan.event_count; late++)
        for (int early = 0; early < late; early++) {
            const step *a = &plan.events[early].step, *b = &plan.events[late].step;
            if (is_access(a) && is_access(b) && (a->kind != b->kind || a->kind == STORE) &&
                boxes_meet(a, b) && !(plan.events[late].after[early / 64] >> early % 64 & 1))
                return late;
        }
    return -1;
}

static bool has_inferred_edge(const planned_task *a, const planned_task *b) {
    return a->kind != TR_ARG_NODEP && b->kind != TR_ARG_NODEP &&
           (a->kind != TR_ARG_IN || b->kind != TR_ARG_IN) && (!a->scope || a->scope != b->scope) &&
           boxes_meet(&a->declared, &b->declared);
}

/* ---- Making a program up ---- */

static step random_box(step_kind kind, const step *within) {
    const int rows = between(1, within->rows), cols = between(1, within->cols);
    return (step){BOX(kind, 0, within->row + below(within->rows - rows + 1), rows,
                      within->col + below(within->cols - cols + 1), cols)};
}

/* A kernel sends on a signal of its own, so a wait for n is ordered after exactly n notifies. */
static void plan_step(planned_task *t, int block, int index, int signal, int *last) {
    const int other = below(plan.signal_count);
    step s = random_box(t->kind == TR_ARG_IN ? LOAD : PICK(LOAD, STORE, STORE, ADD), &t->declared);
    if (one_in(4))
        s = (step){SEND(&plan.signals[signal])};
    else if (plan.send_count[other] > 0 && !one_in(3))
        s = (step){WAIT(&plan.signals[other], between(1, plan.send_count[other]))};
    const int e = t->events[block][index] = add_event(s);
    add_edge(*last, e);
    if (s.kind == NOTIFY)
        plan.sent[signal][plan.send_count[signal]++] = e;
    if (s.kind == AWAIT)
        add_edge(plan.sent[other][s.value - 1], e);
    *last = e;
}

static void plan_kernels(planned_task *t) {
    const int steps = between(0, MOST_OWN_STEPS), first_signal = plan.signal_count;
    const int barrier_at = t->blocks > 1 && one_in(2) ? below(steps + 1) : -1;
    int last[MOST_BLOCKS] = {0};
    plan.signal_count += t->blocks;
    for (int block = 0; block < t->blocks; block++)
        last[block] = t->start;
    for (int i = 0; i < steps + (barrier_at >= 0); i++) {
        const int barrier = i == barrier_at ? add_event((step){.kind = BARRIER}) : -1;
        for (int block = 0; block < t->blocks; block++) {
            if (barrier < 0) {
                plan_step(t, block, i, first_signal + block, &last[block]);
                continue;
            }
            add_edge(last[block], barrier);
            last[block] = t->events[block][i] = barrier;
        }
    }
    t->end = add_event((step){.kind = END});
    for (int block = 0; block < t->blocks; block++)
        add_edge(last[block], t->end);
}

static void plan_start(planned_task *t, int submitter) {
    t->start = add_event((step){.kind = END});
    add_edge(submitter, t->start);
    for (int i = 0; i < 2; i++) {
        t->edge[i] = t > plan.tasks && one_in(2) ? below(t - plan.tasks) : -1;
        if (t->edge[i] >= 0)
            add_edge(plan.tasks[t->edge[i]].end, t->start);
    }
    for (const planned_task *other = plan.tasks; other < t; other++)
        if (has_inferred_edge(other, t))
            add_edge(other->end, t->start);
}

static void plan_program(void) {
    memset(&plan, 0, sizeof plan);
    const step all = {BOX(END, 0, 0, PICK(2, 4, ROWS), 0, PICK(4, COLS))};
    const int wait_odds = PICK(0, 2, 8);
    int submitter = add_event((step){.kind = END}), scope = 0;
    for (const int wanted = between(2, MOST_TASKS); plan.task_count < wanted; plan.task_count++) {
        const int earlier = plan.task_count;
        planned_task *t = &plan.tasks[earlier];
        scope = !one_in(4) ? scope : one_in(3) ? 0 : earlier + 1;
        *t = (planned_task){.blocks = PICK(1, 1, 2, MOST_BLOCKS),
                            .scope = scope,
                            .kind = PICK(TR_ARG_IN, TR_ARG_INOUT, TR_ARG_INOUT, TR_ARG_NODEP),
                            .declared = one_in(2) ? all : random_box(END, &all),
                            .awaited = earlier && one_in(wait_odds) ? below(earlier) : -1};
        if (t->awaited >= 0) {
            const int wait = add_event((step){.kind = END});
            add_edge(submitter, wait);
            add_edge(plan.tasks[t->awaited].end, wait);
            submitter = wait;
        }
        plan_start(t, submitter);
        plan_kernels(t);
    }
}

/* ---- Running it ---- */

static void follow_plan(tr_ctx *k) {
    take_steps(k, plan.tasks[tr_arg_i64(k, 1)].steps[tr_block(k)]);
}

/* Boxes count from the declared one. A step that was struck out is left to no block. */
static void write_steps(planned_task *t) {
    for (int block = 0; block < t->blocks; block++)
        for (int i = 0; t->events[block][i]; i++) {
            step *s = &t->steps[block][i];
            *s = plan.events[t->events[block][i]].step;
            s->row -= t->declared.row;
            s->col -= t->declared.col;
            if (s->kind == END)
                *s = (step){.kind = LOAD, .only = -1};
        }
}

static tr_task_id id_of(int index) { return index < 0 ? 0 : plan.tasks[index].id; }

static tr_status run_plan(void) {
    const tr_tensor x = wrapped_matrix(0);
    int scope = 0;
    OPEN(.platform = one_in(2) ? "a2a3sim" : "a5sim", .seed = random_bits() | 1);
    memset(plan.signals, 0, sizeof plan.signals);
    /* An empty runtime forgets who sent a signal, and then takes it to be the host. */
    int32_t gate;
    closed_gate(&gate);
    for (planned_task *t = plan.tasks; t < plan.tasks + plan.task_count; t++) {
        if (t->scope != scope && scope)
            assert_ok(tr_scope_end(rt));
        if (t->scope != scope && t->scope)
            assert_ok(tr_scope_begin_manual(rt));
        scope = t->scope;
        (void)tr_wait_task(rt, id_of(t->awaited)); /* its error sticks */
        write_steps(t);
        /* Idle tasks spread the others over the checker's tables, and shift them in time. */
        for (int idle = one_in(3) ? below(70) : 0; idle > 0; idle--)
            assert_ok(tr_submit(rt, &(tr_task){NO_ARGS}));
        const step *d = &t->declared;
        const tr_tensor view = box(x, d->row, d->rows, d->col, d->cols);
        SUBMIT(follow_plan, .blocks = t->blocks, .sync_start = t->blocks > 1, .id = &t->id,
               TR_ARGS(tr_arg_of(t->kind, &view, 0), tr_i64(t - plan.tasks)),
               TR_AFTER(id_of(t->edge[0]), id_of(t->edge[1])));
    }
    SUBMIT(count, TR_ARGS(tr_ptr(&gate)));
    return tr_wait(rt);
}

static int races_tried;

/* Strikes out accesses until no race is left, and then puts each back alone. */
static void random_round(void) {
    int struck[MOST_EVENTS], struck_count = 0;
    step_kind kinds[MOST_EVENTS];
    plan_program();
    for (int e; (e = find_race()) >= 0; struck_count++) {
        struck[struck_count] = e;
        kinds[struck_count] = plan.events[e].step.kind;
        plan.events[e].step.kind = END;
    }
    assert_ok(run_plan());
    for (int i = 0; i < struck_count && i < 3; i++, races_tried++) {
        const int which = below(struck_count);
        plan.events[struck[which]].step.kind = kinds[which];
        assert_error(run_plan(), TR_ERR_CHECK, "race in kernel");
        plan.events[struck[which]].step.kind = END;
    }
}

TEST(races_are_those_of_a_brute_force_order) {
    run_rounds(3000, random_round);
    print_message("%d programs had a race\n", races_tried);
}

RUN_TESTS(RANDOM_CASE(races_are_those_of_a_brute_force_order))
