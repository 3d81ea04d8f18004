/* Decides where flags and barriers go.
 *
 * Each block is taken as a straight line, in which a loop or a branch is one step that touches all
 * that its regions do. So two operations are ordered in the innermost block that holds both. A
 * vector clock for each pipe says what is ordered already. A block inside a loop is then gone
 * through again, to order its steps after those of earlier passes. */
#include "pto/arith.h"
#include "pto/flags.h"
#include "pto/hazards.h"
#include "pto/passes.h"

#include <string.h>

enum {
    REMEMBERED = 64,  /* footprints for each pipe of a block; older ones are merged */
    VIEWS = 5,        /* of earlier passes: all of them, and those that shared a slot number */
    THRIFTY_IDS = 4,  /* once a block's carried flags between two pipes have so many, they merge */
    MOST_COPIES = 64, /* asynchronous ones that the device lets be outstanding */
    THEN = 1,
    ELSE = 2,
};

/* For each pipe, the position in the block up to which its work has surely finished. */
typedef struct pipe_clock {
    int done[PIPE_COUNT];
} pipe_clock;

typedef struct knowledge {
    pipe_clock views[VIEWS];
} knowledge;

typedef struct contact {
    footprint where;
    tr_pipe pipe;
    int position;
    pipe_clock after; /* what a set behind it would tell */
    /* Two contacts of one step are already ordered inside it, unless they have THEN and ELSE
     * between them. */
    uint8_t branches;
    bool is_unsettled; /* it met NOT_IN_THIS_LOOP */
} contact;

typedef struct step {
    op *op;
    int first_contact, contact_count;
} step;

/* The state of one block. Blocks of the same depth take turns with it. */
typedef struct line {
    const block *block;
    step *steps; /* by position, from 1 */
    contact *contacts;
    int step_count, contact_count, most_steps, most_contacts;

    contact recent[PIPE_COUNT][REMEMBERED]; /* the oldest first */
    int recent_count[PIPE_COUNT];
    knowledge knows[PIPE_COUNT];
    const value *view_slots[VIEWS];
    int view_count;
    bool is_drained;

    const op *copies[MOST_COPIES]; /* asynchronous, and not yet waited for; the oldest first */
    int copy_count;
    bool releases; /* it notifies or calls */

    flag *carried; /* linked by next_set */
} line;

typedef struct planner {
    tr_pto *program;
    function *function;
    marks *marks;
    uint64_t uncached_writes; /* the places that the function changes behind the scalar cache */
    line *lines[MAX_NESTING];
} planner;

/* ---- Clocks ---- */

static void join(pipe_clock *to, const pipe_clock *from) {
    for (int pipe = 0; pipe < PIPE_COUNT; pipe++)
        to->done[pipe] = MAX(to->done[pipe], from->done[pipe]);
}

/* A wait on S holds back every pipe, and what holds of all passes holds in every view. */
static void learn(line *l, tr_pipe pipe, int view, const pipe_clock *news) {
    for (int q = 0; q < PIPE_COUNT; q++)
        for (int v = 0; v < VIEWS && (q == (int)pipe || pipe == TR_PIPE_S); v++)
            if (v == view || view == 0)
                join(&l->knows[q].views[v], news);
}

static void learn_barriers(line *l, unsigned barriers, int position) {
    for (int pipe = 0; pipe < PIPE_COUNT && barriers; pipe++) {
        pipe_clock news = {0};
        news.done[pipe] = position;
        if (barriers & BIT(TR_PIPE_ALL))
            learn(l, TR_PIPE_S, 0, &news);
        else if (barriers & BIT(pipe) && pipe != TR_PIPE_S)
            learn(l, pipe, 0, &news);
    }
}

static int known(const line *l, int view, int pipe, int other) {
    return l->knows[pipe].views[view].done[other];
}

/* ---- Steps and what they touch ---- */

static unsigned own_barriers(const op *o) {
    if (o->kind == OP_BARRIER || o->kind == OP_FENCE)
        return BIT(o->from);
    return o->kind == OP_PRINT ? BIT(TR_PIPE_ALL) : 0;
}

/* Others may rely on all that came before these. */
static bool releases(const op *o) { return o->kind == OP_NOTIFY || o->kind == OP_CALL; }

static bool needs_drain(const op *o) {
    return releases(o) || o->kind == OP_COPY_ASYNC || (o->kind == OP_YIELD && !o->block->owner);
}

static bool is_scalar_access(const op *o) {
    return o->kind == OP_INSTRUCTION && (o->code == TR_TLOAD_SCALAR || o->code == TR_TSTORE_SCALAR);
}

static void add_contact(planner *s, line *l, contact t) {
    if (l->contact_count == l->most_contacts)
        APPEND(s->program, l->contacts, l->most_contacts, t);
    l->contacts[l->contact_count++] = t;
}

/* On a5 the other core writes straight into the local slots. A pop then holds back only the pipe
 * that usually reads them, and a free follows only that pipe. */
static void add_slot_contact(planner *s, line *l, const op *o) {
    const pipe_setup *setup = &s->function->pipes[o->receiver];
    if (o->to == TR_PIPE_MTE2 || !setup->local_bytes)
        return;
    const op *slots = slots_of(s->function, o->receiver);
    const footprint all = {
        BIT(slots->buffer), {slots->integer, slots->integer + slots->code}, .writes = true};
    add_contact(s, l, (contact){all, o->to, .branches = THEN | ELSE});
}

/* Merges the older half into one read and one write, which count as the newest of them. */
static int forget(contact *recent) {
    contact merged[2];
    int count = 0;
    for (const contact *t = recent; t < recent + REMEMBERED / 2; t++) {
        const int i = count > 0 && merged[0].where.writes != t->where.writes;
        const footprint so_far = i < count ? merged[i].where : t->where;
        merged[i] = recent[REMEMBERED / 2 - 1];
        merged[i].where = (footprint){.places = so_far.places | t->where.places,
                                      .bytes = {MIN(so_far.bytes.low, t->where.bytes.low),
                                                MAX(so_far.bytes.high, t->where.bytes.high)},
                                      .writes = t->where.writes};
        merged[i].branches = THEN | ELSE;
        merged[i].is_unsettled = true;
        count = MAX(count, i + 1);
    }
    memcpy(recent, merged, (size_t)count * sizeof *recent);
    memmove(recent + count, recent + REMEMBERED / 2, REMEMBERED / 2 * sizeof *recent);
    return count + REMEMBERED / 2;
}

static void remember(line *l, contact t, int position) {
    contact *recent = l->recent[t.pipe];
    int count = l->recent_count[t.pipe], i = count - 1;
    while (i >= 0 && !are_same_footprint(&recent[i].where, &t.where))
        i--;
    if (i >= 0) {
        /* One that moves may have missed this step in its own pass, and meet it in the next. */
        const bool moves = t.where.exact && t.where.exact->at.count > 0;
        t.branches |= recent[i].position == position ? recent[i].branches : moves ? THEN | ELSE : 0;
        t.is_unsettled |= recent[i].is_unsettled;
        memmove(recent + i, recent + i + 1, (size_t)(--count - i) * sizeof *recent);
    } else if (count == REMEMBERED) {
        count = forget(recent);
    }
    t.position = position;
    t.after = l->knows[t.pipe].views[0];
    t.after.done[t.pipe] = position;
    recent[count] = t;
    l->recent_count[t.pipe] = count + 1;
    l->is_drained &= t.pipe == TR_PIPE_S;
}

/* ---- Finding and meeting needs ---- */

/* For one waiting pipe: by view and by earlier pipe, the newest contact that it must follow. */
typedef struct needs {
    const contact *of[VIEWS][PIPE_COUNT];
} needs;

static int view_of(line *l, const value *slot) {
    for (int v = 1; v < l->view_count; v++)
        if (l->view_slots[v] == slot)
            return v;
    if (l->view_count == VIEWS)
        return 0;
    l->view_slots[l->view_count] = slot;
    return l->view_count++;
}

static bool keeps_its_own_order(const planner *s, int pipe) {
    return pipe == TR_PIPE_S || (pipe == TR_PIPE_V && !s->program->chip->needs_vector_barrier);
}

static void find_needs(planner *s, line *l, const contact *later, int position, int pipe,
                       bool same_pass, needs *found) {
    for (int i = l->recent_count[pipe] - 1; i >= 0; i--) {
        contact *earlier = &l->recent[pipe][i];
        if (earlier->position <= known(l, 0, later->pipe, pipe))
            return;
        if (!may_conflict(&earlier->where, &later->where) ||
            (earlier->position == position &&
             (earlier->branches | later->branches) != (THEN | ELSE)))
            continue;
        const hazard h =
            hazard_between(s->function, l->block, &earlier->where, &later->where, same_pass);
        earlier->is_unsettled |= h == NOT_IN_THIS_LOOP;
        if (h < IN_SAME_SLOT)
            continue;
        const int view = h == HAZARD || same_pass
                             ? 0
                             : view_of(l, slot_number(s->function, l->block, &later->where));
        const contact **need = &found->of[view][pipe];
        if (!*need || (*need)->position < earlier->position)
            *need = earlier;
        if (view == 0)
            return;
    }
}

static marks *marks_at(const planner *s, const line *l, int position) {
    return &s->marks[l->steps[position].op->first];
}

static flag *add_wait(planner *s, const line *l, const contact *earlier, tr_pipe to, int position) {
    flag *made = NEW(s->program, flag, 1);
    marks *m = marks_at(s, l, position);
    *made = (flag){earlier->pipe, to, .set_at = earlier->position, .next_wait = m->waits};
    return m->waits = made;
}

static void add_set(const planner *s, const line *l, flag *f) {
    marks *m = marks_at(s, l, f->set_at);
    f->next_set = m->sets;
    m->sets = f;
}

static void add_forward_flag(planner *s, line *l, const contact *earlier, tr_pipe to,
                             int position) {
    flag *made = add_wait(s, l, earlier, to, position);
    /* A pipe that runs a slot ahead must not set a flag that the other has yet to wait for. */
    if (l->block->loop)
        made->slot = slot_number(s->function, l->block, &earlier->where);
    add_set(s, l, made);
}

static void add_carried_flag(planner *s, line *l, const contact *earlier, tr_pipe to, int position,
                             const value *slot) {
    flag *alike = NULL;
    int ids = id_count(s->function, slot), looked_at = 0;
    for (flag *f = l->carried; f && looked_at < REMEMBERED; f = f->next_set, looked_at++) {
        if (f->from != earlier->pipe || f->to != to)
            continue;
        ids += id_count(s->function, f->slot);
        alike = !alike && f->slot == slot ? f : alike;
    }
    if (alike && ids > THRIFTY_IDS) { /* it waits sooner already, and now sets later */
        alike->set_at = MAX(alike->set_at, earlier->position);
        return;
    }
    flag *made = add_wait(s, l, earlier, to, MIN(position, earlier->position));
    made->is_carried = true;
    made->slot = slot;
    made->next_set = l->carried;
    l->carried = made;
}

/* The newest comes first, since its flag may imply the others. */
static const contact *next_need(const line *l, const needs *n, int view, int waiter) {
    const contact *newest = NULL;
    for (int pipe = 0; pipe < PIPE_COUNT; pipe++) {
        const contact *t = n->of[view][pipe];
        if (t && pipe != waiter && t->position > known(l, view, waiter, pipe) &&
            (!newest || t->position > newest->position))
            newest = t;
    }
    return newest;
}

static void meet_needs(planner *s, line *l, const needs *n, tr_pipe waiter, int position,
                       bool same_pass) {
    for (int view = 0; view < l->view_count; view++) {
        for (const contact *t; (t = next_need(l, n, view, waiter));) {
            if (same_pass)
                add_forward_flag(s, l, t, waiter, position);
            else
                add_carried_flag(s, l, t, waiter, position, l->view_slots[view]);
            learn(l, waiter, view, &t->after);
        }
    }
    for (int view = 0; view < l->view_count; view++) {
        const contact *own = n->of[view][waiter];
        if (own && own->position > known(l, view, waiter, waiter)) {
            marks_at(s, l, position)->barriers |= BIT(waiter);
            learn_barriers(l, BIT(waiter), same_pass ? position - 1 : l->step_count);
        }
    }
}

static void order_step(planner *s, line *l, int position, bool same_pass) {
    const step *now = &l->steps[position];
    const contact *first = l->contacts + now->first_contact, *end = first + now->contact_count;
    unsigned pipes = 0;
    for (const contact *t = first; t < end; t++)
        pipes |= BIT(t->pipe);
    for (; pipes; pipes &= pipes - 1) {
        const tr_pipe waiter = __builtin_ctz(pipes);
        needs found = {0};
        for (const contact *t = first; t < end; t++)
            for (int pipe = 0; pipe < PIPE_COUNT && t->pipe == waiter; pipe++)
                if (pipe != (int)waiter || !keeps_its_own_order(s, pipe))
                    find_needs(s, l, t, position, pipe, same_pass, &found);
        meet_needs(s, l, &found, waiter, position, same_pass);
    }
}

/* ---- Asynchronous copies ---- */

static bool meets_copy(const planner *s, const line *l, const step *now, const op *copy) {
    for (int end = 0; end < 2; end++) {
        const footprint moved =
            footprint_of_use(s->function, (use){copy->operands[end], .writes = end == 0});
        for (int i = now->first_contact; i < now->first_contact + now->contact_count; i++) {
            const footprint *touched = &l->contacts[i].where;
            if (may_conflict(&moved, touched) &&
                hazard_between(s->function, l->block, &moved, touched, true) != NO_HAZARD)
                return true;
        }
    }
    return false;
}

/* No barrier completes a copy. Its event is waited for in its own block, at the end at the latest.
 * The copies of one session keep their order. */
static void order_copies(planner *s, line *l, const step *now, bool is_release) {
    const op *o = now->op;
    marks *m = &s->marks[o->first];
    const bool starts = o->kind == OP_COPY_ASYNC;
    int kept = 0;
    for (int i = 0; i < l->copy_count; i++) {
        const op *copy = l->copies[i];
        if (o->kind == OP_AWAIT_EVENT && o->code && o->operands[0] == copy->results[0])
            continue;
        if (is_release || !o->next || (starts && i == 0 && l->copy_count == MOST_COPIES) ||
            (!(starts && o->operands[2] == copy->operands[2]) && meets_copy(s, l, now, copy)))
            APPEND(s->program, m->copies, m->copy_count, copy);
        else
            l->copies[kept++] = copy;
    }
    l->copy_count = kept;
    if (starts)
        l->copies[l->copy_count++] = o;
}

/* ---- Blocks ---- */

static line *order_block(planner *s, const block *b);

/* Returns whether it releases. */
static bool add_region(planner *s, line *l, const op *o, int region) {
    const line *inner = order_block(s, o->regions[region]);
    for (int pipe = 0; pipe < PIPE_COUNT; pipe++) {
        for (int i = 0; i < inner->recent_count[pipe]; i++) {
            contact t = inner->recent[pipe][i];
            t.branches = region ? ELSE : THEN;
            if (o->kind == OP_FOR && t.is_unsettled) {
                t.branches = THEN | ELSE;
                t.is_unsettled = false;
            }
            add_contact(s, l, t);
        }
    }
    return inner->releases;
}

static void take_step(planner *s, line *l, op *o) {
    const int position = ++l->step_count, first = l->contact_count;
    use uses[MAX_USES];
    const int count = uses_of(o, uses);
    for (int i = 0; i < count; i++)
        add_contact(s, l,
                    (contact){footprint_of_use(s->function, uses[i]), uses[i].pipe,
                              .branches = THEN | ELSE});
    if (o->kind == OP_POP || o->kind == OP_FREE)
        add_slot_contact(s, l, o);
    bool is_release = releases(o);
    for (int region = 0; region < 2 && o->regions[region]; region++)
        is_release |= add_region(s, l, o, region);
    l->releases |= is_release;
    while (position >= l->most_steps)
        APPEND(s->program, l->steps, l->most_steps, (step){0});
    l->steps[position] = (step){o, first, l->contact_count - first};

    order_copies(s, l, &l->steps[position], is_release);
    marks *m = marks_at(s, l, position);
    /* A stale line would be read, or with a store written back whole. */
    m->flushes = is_scalar_access(o) && l->contacts[first].where.places & s->uncached_writes;
    if (needs_drain(o) && !l->is_drained)
        m->barriers = BIT(TR_PIPE_ALL);
    const unsigned barriers = m->barriers | own_barriers(o);
    learn_barriers(l, barriers, position - 1);
    l->is_drained |= barriers & BIT(TR_PIPE_ALL);
    order_step(s, l, position, true);
    for (int i = first; i < l->contact_count; i++)
        remember(l, l->contacts[i], position);
}

/* Now the clocks speak of earlier passes, all of whose work a set or a barrier follows. */
static void take_step_again(planner *s, line *l, int position) {
    const marks *m = marks_at(s, l, position);
    for (const flag *f = m->waits; f; f = f->next_wait)
        for (int view = 0; view < l->view_count; view++)
            learn(l, f->to, view, &f->tells->views[view]);
    learn_barriers(l, m->barriers | own_barriers(l->steps[position].op), l->step_count);
    order_step(s, l, position, false);
    for (flag *f = m->sets; f; f = f->next_set) {
        f->tells = NEW(s->program, knowledge, 1);
        *f->tells = l->knows[f->from];
        f->tells->views[0].done[f->from] = l->step_count;
    }
}

static line *order_block(planner *s, const block *b) {
    line *l = s->lines[b->depth];
    if (!l) {
        l = s->lines[b->depth] = NEW(s->program, line, 1);
        APPEND(s->program, l->contacts, l->most_contacts, (contact){0});
    }
    l->block = b;
    l->step_count = l->contact_count = 0;
    memset(l->recent_count, 0, sizeof l->recent_count);
    memset(l->knows, 0, sizeof l->knows);
    l->view_count = 1;
    l->is_drained = !b->owner;
    l->releases = false;

    for (op *o = b->first; o; o = o->next)
        take_step(s, l, o);
    for (int position = 1; b->loop && position <= l->step_count; position++)
        take_step_again(s, l, position);
    for (flag *f; (f = l->carried);) {
        l->carried = f->next_set;
        add_set(s, l, f);
    }
    return l;
}

/* ---- Preparing ---- */

/* Tiles that a loop swaps are two slots, but have no number until this adds one. */
static void add_phase(tr_pto *p, function *f, op *loop) {
    bool swaps = false;
    for (int i = 0; i < carried_count(loop); i++)
        swaps |= swapped_with(loop, i) >= 0;
    if (!swaps || !loop->operands[FOR_INDEX]->type->is_index)
        return;
    op *first = loop->regions[0]->first;
    value *const *bounds = loop->operands;
    value *gone = insert_arith(p, f, first, ARITH_subi, bounds[FOR_INDEX], bounds[FOR_BEGIN]);
    value *trips = insert_arith(p, f, first, ARITH_divui, gone, bounds[FOR_STEP]);
    loop->phase =
        insert_arith(p, f, first, ARITH_remui, trips, insert_constant(p, f, first, &index_type, 2));
}

/* A scalar store stays in the cache, and what others wrote before a signal passes the cache by. */
static void prepare(tr_pto *p, function *f) {
    bool uses_cache = false;
    EACH_OP(o, f) { uses_cache |= is_scalar_access(o); }
    EACH_OP(o, f) {
        if (o->kind == OP_FOR)
            add_phase(p, f, o);
        const bool needs_flush = (is_scalar_access(o) && o->code == TR_TSTORE_SCALAR) ||
                                 (uses_cache && o->kind == OP_AWAIT);
        if (needs_flush && (o->next->kind != OP_FLUSH || o->next->operand_count > 0))
            insert_flush(p, o->next);
    }
    update_facts(p, f);
}

static uint64_t find_uncached_writes(const function *f) {
    uint64_t places = 0;
    EACH_OP(o, f) {
        use uses[MAX_USES];
        for (int i = is_scalar_access(o) ? 0 : uses_of(o, uses); i-- > 0;)
            places |= uses[i].writes ? footprint_of_use(f, uses[i]).places : 0;
    }
    return places;
}

void insert_sync(tr_pto *p) {
    planner s = {.program = p};
    for (s.function = p->functions; s.function; s.function = s.function->next) {
        prepare(p, s.function);
        s.uncached_writes = find_uncached_writes(s.function);
        s.marks = NEW(p, marks, number_ops(s.function) + 1);
        order_block(&s, s.function->body);
        add_flags(p, s.function, s.marks);
    }
}
