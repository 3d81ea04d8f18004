#include "pto/hazards.h"

#include "pto/arith.h"
#include "pto/regions.h"

#include <stdlib.h>

/* ---- What is touched ---- */

static int uses_of_instruction(const op *o, use *uses) {
    const instruction_operands *in = o->instruction;
    int count = 0;
    for (int i = 0; i < TR_MAX_OPERANDS && in->tiles[i]; i++)
        uses[count++] =
            (use){in->tiles[i], in->pipe, .writes = rule_of_tile(o->code, i)->access & WRITES};
    if (o->code == TR_TGETVAL || o->code == TR_TSETVAL)
        uses[0].element = in->col;
    if (in->view)
        uses[count++] = (use){in->view, in->pipe,
                              .writes = rule_of(o->code)->operands[0].places == BIT(GLOBAL_MEMORY)};
    if (in->scratch)
        uses[count++] = (use){in->scratch, in->pipe, .writes = true};
    return count;
}

int uses_of(const op *o, use uses[MAX_USES]) {
    int count = 0;
    switch (o->kind) {
    case OP_INSTRUCTION:
        return uses_of_instruction(o, uses);
    case OP_PUSH:
        uses[count++] = (use){o->operands[0], o->receiver == TR_CUBE ? TR_PIPE_MTE3 : TR_PIPE_FIX,
                              .writes = false};
        break;
    case OP_POP:
        uses[count++] = (use){o->results[0], o->to, .writes = true};
        break;
    case OP_TRANSFER:
        uses[count++] = (use){o->operands[0], TR_PIPE_MTE3, .writes = true};
        uses[count++] = (use){o->operands[1], TR_PIPE_MTE2, .writes = false};
        for (int i = 2; i < o->operand_count; i++) {
            uses[count++] = (use){o->operands[i], TR_PIPE_MTE2, .writes = true};
            uses[count++] = (use){o->operands[i], TR_PIPE_MTE3, .writes = false};
        }
        break;
    case OP_COPY_ASYNC:
        uses[count++] = (use){o->operands[0], TR_PIPE_S, .writes = true};
        uses[count++] = (use){o->operands[1], TR_PIPE_S, .writes = false};
        break;
    case OP_NOTIFY:
    case OP_AWAIT:
    case OP_SESSION:
        uses[count++] = (use){o->operands[0], TR_PIPE_S, .writes = o->kind != OP_AWAIT};
        break;
    default:
        break;
    }
    return count;
}

footprint footprint_of_use(const function *f, use u) {
    const facts *known = facts_of(f, u.of);
    footprint x = {known->places, bytes_covered(known), known->extent ? known : NULL, u.writes};
    if (u.of->type->kind != TYPE_TILE) /* the last few parameters share a bit */
        x.places = x.places << BUFFER_COUNT | (uint64_t)(x.places >> (64 - BUFFER_COUNT) != 0)
                                                  << 63;
    if (u.element && is_constant(u.element) && known->at.count == 0 &&
        known->extent == bytes_of_tile(u.of->type)) {
        const int64_t size = tr_dtype_size(u.of->type->dtype);
        x.bytes.low =
            saturating_add(x.bytes.low, saturating_multiply(u.element->source->integer, size));
        x.bytes.high = saturating_add(x.bytes.low, size);
        x.exact = NULL;
    }
    return x;
}

bool are_same_footprint(const footprint *a, const footprint *b) {
    if (a->bytes.low != b->bytes.low || a->bytes.high != b->bytes.high || a->places != b->places ||
        a->writes != b->writes)
        return false;
    const facts *x = a->exact, *y = b->exact;
    return x == y ||
           (x && y && x->at.constant == y->at.constant && x->extent == y->extent &&
            x->pitch == y->pitch && x->width == y->width && have_same_terms(&x->at, &y->at));
}

/* ---- Whether two can meet ---- */

/* Offsets that are small enough to add and subtract freely. */
static bool is_modest(int64_t n) { return n > -(INT64_C(1) << 56) && n < INT64_C(1) << 56; }

static bool is_measured(const facts *x) {
    if (!x || !is_modest(x->at.constant) || !is_modest(x->extent))
        return false;
    for (int i = 0; i < x->at.count; i++)
        if (!is_modest(x->at.terms[i].scale))
            return false;
    return true;
}

/* With y starting so many bytes after x. */
static bool overlap_at(const facts *x, const facts *y, int64_t shift) {
    if (shift >= x->extent || -shift >= y->extent)
        return false;
    const int64_t pitch = MAX(x->pitch, y->pitch);
    if (!pitch)
        return true;
    const int64_t column = (shift % pitch + pitch) % pitch;
    return column < (x->pitch == pitch ? x->width : x->extent) ||
           column + (y->pitch == pitch ? y->width : y->extent) > pitch;
}

/* Whether it has one value throughout a pass through the block. */
static bool is_fixed_in(const block *b, const value *atom) {
    return atom->block->depth <= b->depth;
}

/* The few places where something can lie. */
typedef struct slots {
    const value *number; /* NULL for a single place */
    range numbers;
    int64_t base, step;
} slots;

static bool find_slots(const function *f, const facts *x, slots *s) {
    *s = (slots){.base = x->at.constant};
    if (x->at.count != 1)
        return x->at.count == 0;
    s->number = x->at.terms[0].atom;
    s->step = x->at.terms[0].scale;
    s->numbers = facts_of(f, s->number)->at.range;
    return s->number->type->kind == TYPE_INTEGER && s->numbers.low >= -TR_FLAG_IDS &&
           s->numbers.high < 2 * TR_FLAG_IDS && s->numbers.high - s->numbers.low < TR_FLAG_IDS;
}

const value *slot_number(const function *f, const block *b, const footprint *x) {
    slots s;
    return x->exact && find_slots(f, x->exact, &s) && s.number && is_fixed_in(b, s.number)
               ? s.number
               : NULL;
}

/* n, if the value is a remainder by n of something that is not negative; otherwise 0. */
static int64_t modulus_of(const function *f, const value *v) {
    const op *o = v->source;
    if (!o || o->kind != OP_ARITH || o->operand_count != 2 || !is_constant(o->operands[1]))
        return 0;
    const int64_t n = o->operands[1]->source->integer;
    const linear *dividend = &facts_of(f, o->operands[0])->at;
    if (n < 1 || n > TR_FLAG_IDS || dividend->range.low < 0 || !is_modest(dividend->constant))
        return 0;
    if (o->code == ARITH_andi)
        return n & (n + 1) ? 0 : n + 1;
    return o->code == ARITH_remsi || o->code == ARITH_remui ? n : 0;
}

/* Whether two slot numbers can be i and j at once, as (k + 1) mod 2 and k mod 2 can be 1 and 0. */
static bool can_coincide(const function *f, const value *x, int64_t i, const value *y, int64_t j) {
    if (x == y)
        return i == j;
    const int64_t n = modulus_of(f, x);
    if (n == 0 || n != modulus_of(f, y))
        return true;
    const linear *a = &facts_of(f, x->source->operands[0])->at;
    const linear *b = &facts_of(f, y->source->operands[0])->at;
    return !have_same_terms(a, b) || (a->constant - i - b->constant + j) % n == 0;
}

static hazard between_slots(const function *f, const block *b, const facts *x, const slots *xs,
                            const facts *y, const slots *ys, bool same_pass) {
    const bool are_fixed =
        xs->number && ys->number && is_fixed_in(b, xs->number) && is_fixed_in(b, ys->number);
    hazard worst = NO_HAZARD;
    for (int64_t i = xs->numbers.low; i <= xs->numbers.high; i++) {
        for (int64_t j = ys->numbers.low; j <= ys->numbers.high; j++) {
            if (!overlap_at(x, y, ys->base + j * ys->step - xs->base - i * xs->step) ||
                (same_pass && are_fixed && !can_coincide(f, xs->number, i, ys->number, j)))
                continue;
            if (!are_fixed || xs->number != ys->number || i != j)
                return HAZARD;
            worst = IN_SAME_SLOT;
        }
    }
    return worst;
}

/* For two with the same terms: whether every trip of the loop has bytes of its own. */
static bool move_on_each_trip(const function *f, const op *loop, const facts *x, const facts *y) {
    int64_t scale = 0;
    for (const struct term *t = x->at.terms; t < x->at.terms + x->at.count; t++) {
        if (t->atom == loop->operands[FOR_INDEX])
            scale = llabs(t->scale);
        else if (!is_fixed_in(loop->block, t->atom))
            return false;
    }
    const int64_t step = facts_of(f, loop->operands[FOR_STEP])->at.range.low;
    const int64_t per_trip = saturating_multiply(scale, MAX(step, 1));
    const int64_t start = MIN(x->at.constant, y->at.constant);
    if (MAX(x->at.constant + x->extent, y->at.constant + y->extent) - start <= per_trip)
        return true;

    /* Blocks of columns, if the loop does not pass the end of a row. */
    const range index = facts_of(f, loop->operands[FOR_INDEX])->at.range;
    const int64_t width = MAX(x->at.constant + x->width, y->at.constant + y->width) - start;
    return x->pitch && x->pitch == y->pitch && width <= per_trip && is_modest(index.low) &&
           is_modest(index.high) &&
           saturating_multiply(scale, index.high - index.low) <= x->pitch - width;
}

static bool has_fixed_terms(const block *b, const linear *at) {
    for (int i = 0; i < at->count; i++)
        if (!is_fixed_in(b, at->terms[i].atom))
            return false;
    return true;
}

hazard hazard_between(const function *f, const block *b, const footprint *x, const footprint *y,
                      bool same_pass) {
    const facts *p = x->exact, *q = y->exact;
    if (!is_measured(p) || !is_measured(q))
        return HAZARD;
    const bool move_together = have_same_terms(&p->at, &q->at) && has_fixed_terms(b, &p->at);
    if (move_together && !same_pass && move_on_each_trip(f, b->loop, p, q))
        return NOT_IN_THIS_LOOP;
    slots xs, ys;
    if (find_slots(f, p, &xs) && find_slots(f, q, &ys))
        return between_slots(f, b, p, &xs, q, &ys, same_pass);
    return move_together && same_pass && !overlap_at(p, q, q->at.constant - p->at.constant)
               ? NO_HAZARD
               : HAZARD;
}
