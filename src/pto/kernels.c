/* How functions become kernels: their cores, their FIFOs, and what they do to their arguments. */
#include "pto/arith.h"
#include "pto/hazards.h"
#include "pto/passes.h"

#include <string.h>

#define BOTH_CORES (BIT(TR_VECTOR) | BIT(TR_CUBE))

/* ---- Cores ---- */

static unsigned cores_needed(const op *o) {
    if (o->kind == OP_OPEN_PIPE)
        return BIT(o->code);
    if (o->kind == OP_FREE)
        return BIT(o->receiver);
    use uses[MAX_USES];
    unsigned cores = o->kind == OP_PRINT ? BIT(TR_VECTOR) : 0;
    for (int i = uses_of(o, uses) - 1; i >= 0; i--)
        if (uses[i].of->type->kind == TYPE_TILE)
            cores |= BIT(core_of(uses[i].of->type->buffer));
    return cores;
}

static const char *core_name(unsigned cores) { return cores == BIT(TR_CUBE) ? "cube" : "vector"; }

static void assign_function(tr_pto *p, function *f) {
    const op *unsectioned = NULL, *call = NULL; /* the last of each that needs a core */
    unsigned cores = f->cores;
    EACH_OP(o, f) {
        const unsigned needed = cores_needed(o);
        const op *section = o->block->section;
        const unsigned given = section ? BIT(section->code) : f->cores;
        if (given && needed & ~given)
            fail_at(p, o->at, "it needs the %s core, but this %s is for the %s core",
                    core_name(~given & BOTH_CORES), section ? "section" : "function",
                    core_name(given));
        if (needed && !given)
            unsectioned = o;
        call = o->kind == OP_CALL ? o : call;
        if (!f->has_core)
            cores |= needed | (section ? given : 0) | (o->kind == OP_CALL ? o->callee->cores : 0);
        if (unsectioned && (cores == BOTH_CORES || call))
            fail_at(
                p, o->at,
                "the function has work for both cores, or starts other kernels, so line %d must "
                "be in a pto.section.%s or a function of its own",
                unsectioned->line, core_name(cores_needed(unsectioned)));
    }
    f->cores = cores ? cores : BIT(TR_VECTOR);
}

void assign_cores(tr_pto *p) {
    for (function *f = p->functions; f; f = f->next)
        assign_function(p, f);
}

/* ---- FIFOs ---- */

/* Tiles of one dtype share an unsplit FIFO, which fits the largest. Split ones need their own. */
static int fifo_for(tr_pto *p, const function *f, const op *o) {
    const tr_core core = o->kind == OP_POP ? o->receiver : !o->receiver;
    const type *t = (o->kind == OP_POP ? o->results[0] : o->operands[0])->type;
    const tr_split split = o->code;
    const int64_t rows = t->shape[0] << (core == TR_VECTOR && split == TR_SPLIT_ROWS);
    const int64_t cols = t->shape[1] << (core == TR_VECTOR && split == TR_SPLIT_COLS);
    for (tr_fifo *fifo = p->fifos; fifo < p->fifos + p->fifo_count; fifo++) {
        if (fifo->to != o->receiver || fifo->dtype != t->dtype || fifo->split != split ||
            (split != TR_UNSPLIT && (fifo->rows != rows || fifo->cols != cols)))
            continue;
        fifo->rows = MAX(fifo->rows, rows);
        fifo->cols = MAX(fifo->cols, cols);
        return fifo->id;
    }
    if (p->fifo_count == TR_MAX_FIFOS)
        fail_at(p, o->at, "the limit is %d kinds of tile in a file's pipes", TR_MAX_FIFOS);
    p->fifos[p->fifo_count] = (tr_fifo){
        p->fifo_count, o->receiver, t->dtype, rows, cols, pipe_depth(&f->pipes[core]), split};
    return p->fifo_count++;
}

static void connect_fifos(tr_pto *p, function *f) {
    int last_popped[2] = {-1, -1};
    EACH_OP(o, f) {
        if (o->kind == OP_PUSH || o->kind == OP_POP) {
            o->fifo = fifo_for(p, f, o);
            f->splits |= BIT(o->code);
        }
        if (o->kind == OP_POP)
            last_popped[o->receiver] = o->fifo;
        if (o->kind == OP_FREE && (o->fifo = last_popped[o->receiver]) < 0)
            fail_at(p, o->at, "no pop comes before this, so it has no slot to free");
    }
}

/* An import also says which function is at the pipe's other end. */
static void resolve_import(tr_pto *p, function *f, op *import) {
    f->peer = import->callee;
    for (int i = 0; i < f->peer->reservation_count; i++) {
        if (text_equal(f->peer->reservations[i]->label, import->label)) {
            import->integer = f->peer->reservations[i]->integer;
            return;
        }
    }
    fail_at(p, import->at, "its peer_func reserves no buffer named \"" TEXT_FORMAT "\"",
            TEXT_VALUES(import->label));
}

/* ---- Arguments ---- */

/* Follows the loop's end back through the first operands of sums, quotients and casts. */
static void note_loop(function *f, const op *loop) {
    int64_t per_trip = MAX(facts_of(f, loop->operands[FOR_STEP])->at.range.low, 1);
    const value *end = loop->operands[FOR_END];
    for (int i = 0; i < MAX_TERMS && end->source && end->source->kind == OP_ARITH; i++) {
        const op *o = end->source;
        if (strstr(arith_rules[o->code].name, "div") && is_constant(o->operands[1]))
            per_trip = saturating_multiply(per_trip, o->operands[1]->source->integer);
        end = o->operands[0];
    }
    if (!end->source && per_trip < INT32_MAX) /* a parameter, whose id is its place */
        f->per_trip[end->id] = MAX(f->per_trip[end->id], per_trip);
}

/* The device would add to whatever the result's bytes hold. */
static void check_in_place(tr_pto *p, const function *f, const op *o) {
    const range from = facts_of(f, o->instruction->accumulator)->at.range;
    const range to = facts_of(f, o->instruction->tiles[0])->at.range;
    if (from.high < to.low || to.high < from.low)
        fail_at(p, o->at,
                "the chip adds to a product in place, but the result is at another address");
}

static void note_uses(tr_pto *p, function *f) {
    if (!f->facts)
        update_facts(p, f);
    f->per_trip = NEW(p, int64_t, f->param_count);
    EACH_OP(o, f) {
        use uses[MAX_USES];
        for (int i = uses_of(o, uses) - 1; i >= 0; i--) {
            const uint64_t params =
                uses[i].of->type->kind == TYPE_TILE ? 0 : facts_of(f, uses[i].of)->places;
            f->signals |= o->kind == OP_NOTIFY || o->kind == OP_AWAIT ? params : 0;
            f->written |= uses[i].writes ? params : 0;
        }
        if (o->kind == OP_FOR)
            note_loop(f, o);
        if (o->instruction && o->instruction->accumulator)
            check_in_place(p, f, o);
        if (o->kind == OP_IMPORT)
            resolve_import(p, f, o);
    }
}

static void add_traits(function *to, const function *from) {
    to->communicates |= from->communicates;
    to->asks_lane |= from->asks_lane;
    to->splits |= from->splits;
}

static void note_calls(function *f) {
    EACH_OP(o, f) {
        if (o->kind != OP_CALL)
            continue;
        o->callee->is_called = true;
        add_traits(f, o->callee);
        for (int i = 0; i < o->operand_count; i++) {
            const uint64_t params = facts_of(f, o->operands[i])->places;
            if (!o->operands[i]->source)
                f->per_trip[o->operands[i]->id] =
                    MAX(f->per_trip[o->operands[i]->id], o->callee->per_trip[i]);
            f->written |= o->callee->written >> i & 1 ? params : 0;
            f->signals |= o->callee->signals >> i & 1 ? params : 0;
        }
    }
}

static tr_pto_param describe_param(tr_pto *p, const function *whole, int i) {
    const value *v = whole->params[i];
    tr_arg_kind kind = whole->written >> i & 1 ? TR_ARG_INOUT : TR_ARG_IN;
    if (v->type->kind != TYPE_POINTER)
        kind = v->type->kind == TYPE_REAL ? TR_ARG_F64 : TR_ARG_I64;
    else if (whole->signals >> i & 1)
        kind = TR_ARG_NODEP;
    return (tr_pto_param){text_format(p, "%.*s", v->name.length, v->name.start).start, kind,
                          v->type->dtype, whole->per_trip[i]};
}

/* ---- Entries ---- */

/* Two functions that nothing calls get the same arguments, as far as each takes them. */
static void share_params(tr_pto *p, function *whole, const function *other) {
    for (int i = 0; i < MIN(whole->param_count, other->param_count); i++) {
        const type *a = whole->params[i]->type, *b = other->params[i]->type;
        if (a->kind != b->kind || (a->kind == TYPE_POINTER && a->dtype != b->dtype))
            fail_at(p, other->heading.start,
                    "it shares a pipe, and so its arguments, with @" TEXT_FORMAT ", but their "
                    "parameter %d differs; add a function that calls both",
                    TEXT_VALUES(whole->name), i);
    }
    if (other->param_count > whole->param_count) {
        whole->params = other->params;
        whole->per_trip = other->per_trip;
        whole->param_count = other->param_count;
    }
    whole->written |= other->written;
    whole->signals |= other->signals;
    add_traits(whole, other);
}

static void add_entry(tr_pto *p, const function *f, const function *partner) {
    entry *e = &p->entries[p->entry_count++];
    function whole = *f;
    if (partner)
        share_params(p, &whole, partner);
    if (p->chip != &chips[0] && whole.splits & BIT(TR_UNSPLIT) && whole.splits > BIT(TR_UNSPLIT))
        fail_at(p, f->name.start,
                "on a5 a pipe is split or not throughout, but this one mixes both");
    tr_pto_param *params = NEW(p, tr_pto_param, whole.param_count);
    for (int i = 0; i < whole.param_count; i++)
        params[i] = describe_param(p, &whole, i);
    const char *name = text_format(p, "%.*s", f->name.length, f->name.start).start;
    *e = (entry){{name, params, whole.param_count, whole.communicates, .code = tr_i64((intptr_t)e)},
                 p,
                 .first = f,
                 .lanes = 1};
    for (tr_core core = TR_VECTOR; core <= TR_CUBE; core++) {
        e->parts[core] = f->cores & BIT(core) ? f : partner;
        e->kernels[core] = (tr_kernel){name, core == TR_CUBE ? interpret_cube : interpret_vector,
                                       core, .manual_sync = p->is_manual};
    }
    if (!e->parts[TR_VECTOR] || !e->parts[TR_CUBE]) {
        e->described.kernel = &e->kernels[e->parts[TR_CUBE] ? TR_CUBE : TR_VECTOR];
        return;
    }
    e->lanes += whole.splits > BIT(TR_UNSPLIT) || (!whole.splits && whole.asks_lane);
    e->mix = (tr_mix){&e->kernels[TR_CUBE],
                      {&e->kernels[TR_VECTOR], e->lanes == 2 ? &e->kernels[TR_VECTOR] : NULL}};
    e->described.mix = &e->mix;
}

void make_entries(tr_pto *p) {
    int count = 0;
    for (function *f = p->functions; f; f = f->next, count++) {
        connect_fifos(p, f);
        note_uses(p, f);
    }
    for (function *f = p->functions; f; f = f->next) {
        note_calls(f);
        if (f->peer && (f->cores ^ f->peer->cores) == BOTH_CORES && !f->partner &&
            !f->peer->partner)
            (f->partner = f->peer)->partner = f;
    }
    p->entries = NEW(p, entry, count);
    for (const function *f = p->functions; f; f = f->next) {
        const function *partner = f->partner;
        if (partner ? !f->is_called && !partner->is_called && f->index < partner->index
                    : !f->is_private)
            add_entry(p, f, partner);
    }
}
