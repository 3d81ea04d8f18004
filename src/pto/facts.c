#include "pto/facts.h"

#include "pto/arith.h"

#include <stdlib.h>

/* ---- Ranges ---- */

static const range anything = {INT64_MIN, INT64_MAX};

int64_t saturating_add(int64_t a, int64_t b) {
    int64_t sum;
    return __builtin_add_overflow(a, b, &sum) ? (a < 0 ? INT64_MIN : INT64_MAX) : sum;
}

int64_t saturating_multiply(int64_t a, int64_t b) {
    int64_t product;
    if (__builtin_mul_overflow(a, b, &product))
        return (a < 0) != (b < 0) ? INT64_MIN : INT64_MAX;
    return product;
}

static range hull(range a, range b) { return (range){MIN(a.low, b.low), MAX(a.high, b.high)}; }

static range range_sum(range a, range b) {
    return (range){saturating_add(a.low, b.low), saturating_add(a.high, b.high)};
}

static range range_scaled(range a, int64_t scale) {
    const int64_t x = saturating_multiply(a.low, scale), y = saturating_multiply(a.high, scale);
    return (range){MIN(x, y), MAX(x, y)};
}

static range range_product(range a, range b) {
    return hull(range_scaled(a, b.low), range_scaled(a, b.high));
}

static range range_of_type(const type *t) {
    const int64_t high = (int64_t)(UINT64_MAX >> (64 - t->bits) >> 1);
    return t->bits == 1 ? (range){0, 1} : (range){-high - 1, high};
}

static bool holds(range outer, range inner) {
    return outer.low <= inner.low && inner.high <= outer.high;
}

/* ---- Linear forms ---- */

static linear constant(int64_t n) { return (linear){.constant = n, .range = {n, n}}; }

static linear atom(const value *v, range r) {
    return r.low == r.high && r.low > INT64_MIN && r.high < INT64_MAX
               ? constant(r.low)
               : (linear){.terms = {{v, 1}}, .count = 1, .range = r};
}

bool have_same_terms(const linear *a, const linear *b) {
    for (int i = 0; i < a->count && i < b->count; i++)
        if (a->terms[i].atom != b->terms[i].atom || a->terms[i].scale != b->terms[i].scale)
            return false;
    return a->count == b->count;
}

static bool add_term(linear *sum, const value *v, int64_t scale) {
    int i = 0;
    while (i < sum->count && sum->terms[i].atom->id < v->id)
        i++;
    if (i < sum->count && sum->terms[i].atom == v)
        return !__builtin_add_overflow(sum->terms[i].scale, scale, &sum->terms[i].scale);
    if (sum->count == MAX_TERMS)
        return false;
    for (int j = sum->count++; j > i; j--)
        sum->terms[j] = sum->terms[j - 1];
    sum->terms[i] = (struct term){v, scale};
    return true;
}

/* a + scale x b; or, if that takes too many terms, `v` itself. */
static linear combine(const value *v, linear a, int64_t scale, const linear *b) {
    const range r = range_sum(a.range, range_scaled(b->range, scale));
    int64_t scaled;
    bool fits = !__builtin_mul_overflow(b->constant, scale, &scaled) &&
                !__builtin_add_overflow(a.constant, scaled, &a.constant);
    for (int i = 0; fits && scale && i < b->count; i++)
        fits = b->terms[i].atom != v &&
               !__builtin_mul_overflow(b->terms[i].scale, scale, &scaled) &&
               add_term(&a, b->terms[i].atom, scaled);
    /* A sum that has become `v` once must not be taken for a constant step from another. */
    for (int i = 0; i < a.count; i++)
        fits &= a.terms[i].atom != v;
    a.range = r;
    return fits ? a : atom(v, r);
}

/* ---- Integers ---- */

static range range_of_quotient(const op *o, range a, range b) {
    if (a.low < 0 || b.low < 1)
        return anything;
    const bool rounds_up = o->code == ARITH_ceildivsi || o->code == ARITH_ceildivui;
    return (range){a.low / b.high, saturating_add(a.high / b.low, rounds_up)};
}

static range range_of_result(const op *o, range a, range b) {
    switch (o->code) {
    case ARITH_muli:
        return range_product(a, b);
    case ARITH_remui:
        return b.low > 0 ? (range){0, b.high - 1} : anything;
    case ARITH_remsi:
        return b.low > 0 ? (range){a.low < 0 ? 1 - b.high : 0, b.high - 1} : anything;
    case ARITH_andi:
        return a.low >= 0 || b.low >= 0
                   ? (range){0, MIN(a.low < 0 ? INT64_MAX : a.high, b.low < 0 ? INT64_MAX : b.high)}
                   : anything;
    case ARITH_ori:
    case ARITH_xori:
        return holds((range){0, 1}, hull(a, b)) ? (range){0, 1} : anything;
    case ARITH_minsi:
        return (range){MIN(a.low, b.low), MIN(a.high, b.high)};
    case ARITH_maxsi:
        return (range){MAX(a.low, b.low), MAX(a.high, b.high)};
    case ARITH_minui:
    case ARITH_maxui:
        return hull(a, b);
    case ARITH_shrsi:
    case ARITH_shrui:
        return a.low >= 0 ? (range){0, a.high} : anything;
    case ARITH_divsi:
    case ARITH_divui:
    case ARITH_floordivsi:
    case ARITH_ceildivsi:
    case ARITH_ceildivui:
        return range_of_quotient(o, a, b);
    default:
        return anything;
    }
}

static linear linear_result(const op *o, const linear *a, const linear *b) {
    const value *v = o->results[0];
    const arith_rule *rule = &arith_rules[o->code];
    if (rule->operands == AS_REAL)
        return atom(v, anything);
    if (a->count == 0 && b->count == 0)
        return constant(arith_compute(o, (number){a->constant}, (number){b->constant}).integer);
    if (o->code == ARITH_xori && b->count == 0 && b->constant == 1 &&
        holds((range){0, 1}, a->range))
        return combine(v, *b, -1, a);
    if (negates_booleans(o))
        return atom(v, anything);
    if (rule->count == 0 && (rule->operands == AS_INT || a->range.low >= 0))
        return *a;
    if (o->code == ARITH_addi || o->code == ARITH_subi)
        return combine(v, *a, o->code == ARITH_addi ? 1 : -1, b);
    if (o->code == ARITH_muli && (a->count == 0 || b->count == 0))
        return combine(v, constant(0), a->count ? b->constant : a->constant, a->count ? a : b);
    if (o->code == ARITH_shli && b->count == 0 && b->constant >= 0 && b->constant < 32)
        return combine(v, constant(0), INT64_C(1) << b->constant, a);
    return atom(v, range_of_result(o, a->range, b->range));
}

static void find_arith(const op *o, facts *all) {
    const value *v = o->results[0];
    if (v->type->kind != TYPE_INTEGER)
        return;
    const linear result = linear_result(o, &all[o->operands[0]->id].at,
                                        &all[o->operands[o->operand_count - 1]->id].at);
    const range limits = range_of_type(v->type);
    all[v->id].at = holds(limits, result.range) ? result : atom(v, limits);
}

/* ---- Views ---- */

/* From the sizes of a view whose strides are known. */
static void measure_view(facts *view, const type *t, value *const *sizes, const facts *all) {
    const int64_t element = tr_dtype_size(t->dtype);
    int64_t extent = 1, width = 1, pitch = 0;
    bool is_regular = true;
    for (int d = 0; d < t->rank; d++) {
        const int64_t steps = MAX(all[sizes[d]->id].at.range.high, 1) - 1;
        const range stride = view->stride[d];
        if (steps == 0)
            continue;
        extent = saturating_add(extent, stride.low < 0 ? INT64_MAX
                                                       : saturating_multiply(steps, stride.high));
        is_regular &= stride.low == stride.high && stride.low >= 0;
        if (stride.high == 1)
            width = saturating_add(width, steps);
        else if (is_regular)
            pitch = greatest_common_divisor(pitch, stride.high);
    }
    const int64_t bytes = saturating_multiply(extent, element);
    view->extent = bytes < INT64_MAX / 4 ? bytes : 0;
    view->pitch = is_regular && view->extent && width < pitch ? pitch * element : 0;
    view->width = view->pitch ? width * element : 0;
}

static void find_view(const op *o, facts *all) {
    const value *v = o->results[0];
    const int rank = v->type->rank;
    const int64_t element = tr_dtype_size(v->type->dtype);
    facts view = all[o->operands[0]->id];
    if (o->kind == OP_ADVANCE)
        view.at = combine(v, view.at, element, &all[o->operands[1]->id].at);
    for (int d = 0; d < rank; d++) {
        const linear *offset = &all[o->operands[1 + d]->id].at;
        const range stride = range_scaled(view.stride[d], element);
        if (o->kind == OP_VIEW)
            view.stride[d] = all[o->operands[1 + rank + d]->id].at.range;
        else if (stride.low == stride.high || (offset->count == 0 && offset->constant == 0))
            view.at = combine(v, view.at, stride.low, offset);
        else
            view.at = atom(v, range_sum(view.at.range, range_product(stride, offset->range)));
    }
    if (rank > 0)
        measure_view(&view, v->type, o->operands + 1 + (o->kind == OP_PARTITION ? rank : 0), all);
    all[v->id] = view;
}

range bytes_covered(const facts *a) {
    return a->extent ? (range){a->at.range.low, saturating_add(a->at.range.high, a->extent)}
                     : anything;
}

/* ---- Values that are one of two ---- */

static facts either(const value *v, const facts *a, const facts *b) {
    facts both = *a;
    if (!have_same_terms(&a->at, &b->at) || a->at.constant != b->at.constant)
        both.at = atom(v, hull(a->at.range, b->at.range));
    both.at.range = hull(a->at.range, b->at.range);
    both.places |= b->places;
    both.extent = a->extent && b->extent ? MAX(a->extent, b->extent) : 0;
    both.width = MAX(a->width, b->width);
    both.pitch = a->pitch == b->pitch ? a->pitch : 0;
    for (int d = 0; d < TR_MAX_RANK; d++)
        both.stride[d] = hull(a->stride[d], b->stride[d]);
    return both;
}

/* Between two places a constant apart, the condition says which: it numbers their slots. */
static facts choice(const value *v, const linear *condition, const facts *yes, const facts *no) {
    facts chosen = either(v, yes, no);
    int64_t step;
    if (have_same_terms(&yes->at, &no->at) && (no->at.count == 0 || no->at.terms[0].atom != v) &&
        !__builtin_sub_overflow(yes->at.constant, no->at.constant, &step))
        chosen.at = combine(v, no->at, step, condition);
    return chosen;
}

static facts unknown(const value *v) {
    facts nothing = {atom(v, anything), .places = UINT64_MAX};
    for (int d = 0; d < TR_MAX_RANK; d++)
        nothing.stride[d] = anything;
    if (v->type->kind == TYPE_INTEGER)
        nothing.at = atom(v, range_of_type(v->type));
    if (v->type->kind == TYPE_TILE) {
        nothing.places = BIT(v->type->buffer);
        nothing.extent = bytes_of_tile(v->type);
    }
    return nothing;
}

/* ---- Loops ---- */

static int carried_index(const op *loop, const value *v) {
    if (v->source != loop || v->block != loop->regions[0] || v == loop->operands[FOR_INDEX])
        return -1;
    return v->id - carried(loop, 0)->id; /* they were made in a row */
}

int swapped_with(const op *loop, int i) {
    const int other = carried_index(loop, yielded(loop->regions[0], i));
    return other >= 0 && other != i && yielded(loop->regions[0], other) == carried(loop, i) ? other
                                                                                            : -1;
}

/* Whether `v` is always `origin`, however branches and inner loops hand it on. */
static bool is_always(const value *v, const value *origin, int *patience) {
    const op *o = v->source;
    if (v == origin || !o || --*patience < 0 || v->block != o->block)
        return v == origin;
    const int i = v->id - o->results[0]->id;
    if (o->kind == OP_IF)
        return is_always(yielded(o->regions[0], i), origin, patience) &&
               is_always(yielded(o->regions[1], i), origin, patience);
    return o->kind == OP_FOR && is_always(carried_start(o, i), origin, patience) &&
           is_always(yielded(o->regions[0], i), carried(o, i), patience);
}

/* What a counter's next value can be, whatever the counter within that range is. */
static range range_of_counter(const value *counter, const value *next, range start) {
    const op *o = next->source;
    if (!o || o->kind != OP_ARITH || o->operand_count != 2)
        return anything;
    const value *a = o->operands[0], *b = o->operands[1];
    const int64_t n = is_constant(b) ? b->source->integer : 0;
    if (n > 0 && (o->code == ARITH_remui || o->code == ARITH_andi))
        return hull(start, (range){0, n - (o->code == ARITH_remui)});
    const op *step = a->source;
    const bool counts_up = step && step->kind == OP_ARITH && step->code == ARITH_addi &&
                           step->operands[0] == counter && is_constant(step->operands[1]) &&
                           step->operands[1]->source->integer == 1;
    if (n > 0 && o->code == ARITH_remsi)
        return hull(start,
                    (range){counts_up && holds((range){0, n - 1}, start) ? 0 : 1 - n, n - 1});
    const bool toggles =
        (o->code == ARITH_xori && a == counter && n == 1) ||
        (o->code == ARITH_subi && b == counter && is_constant(a) && a->source->integer == 1);
    return toggles && holds((range){0, 1}, start) ? (range){0, 1} : anything;
}

static facts of_carried(const op *loop, int i, const facts *all) {
    const value *v = carried(loop, i), *next = yielded(loop->regions[0], i);
    const facts *start = &all[carried_start(loop, i)->id];
    const int other = swapped_with(loop, i);
    int patience = 4 * MAX_NESTING;
    if (is_always(next, v, &patience))
        return *start;
    if (other >= 0 && loop->phase)
        return choice(v, &(linear){{{loop->phase, 1}}, 1, 0, {0, 1}},
                      &all[carried_start(loop, other)->id], start);
    if (other >= 0)
        return either(v, start, &all[carried_start(loop, other)->id]);
    facts result = unknown(v);
    const value *origin = next;
    while (origin->source &&
           (origin->source->kind == OP_ADVANCE || origin->source->kind == OP_PARTITION) &&
           --patience > 0)
        origin = origin->source->operands[0];
    if (origin == v) /* it moves within its parameter */
        result.places = start->places;
    const range counted = range_of_counter(v, next, start->at.range);
    if (v->type->kind == TYPE_INTEGER && holds(result.at.range, counted))
        result.at = atom(v, counted);
    return result;
}

static void enter_loop(const op *loop, facts *all) {
    const range begin = all[loop->operands[FOR_BEGIN]->id].at.range;
    const range end = all[loop->operands[FOR_END]->id].at.range;
    const range step = all[loop->operands[FOR_STEP]->id].at.range;
    range index = {begin.low, MAX(begin.low, saturating_add(end.high, -1))};
    if (begin.low == begin.high && step.low == step.high && step.low > 0)
        index.high -= (int64_t)(((uint64_t)index.high - (uint64_t)index.low) % (uint64_t)step.low);
    all[loop->operands[FOR_INDEX]->id].at = atom(loop->operands[FOR_INDEX], index);
    for (int i = 0; i < carried_count(loop); i++)
        all[carried(loop, i)->id] = of_carried(loop, i, all);
}

/* Atoms of a region mean nothing outside it. */
static facts seen_from_outside(const value *result, const value *inner, const facts *all) {
    facts seen = all[inner->id];
    for (int i = 0; i < seen.at.count; i++)
        if (seen.at.terms[i].atom->block->depth > result->block->depth)
            seen.at = atom(result, seen.at.range);
    return seen;
}

static void leave_region(const op *o, facts *all) {
    for (int i = 0; i < o->result_count; i++) {
        const value *v = o->results[i];
        const facts first = seen_from_outside(v, yielded(o->regions[0], i), all);
        const facts second = o->regions[1] ? seen_from_outside(v, yielded(o->regions[1], i), all)
                                           : all[carried_start(o, i)->id];
        if (o->kind == OP_FOR)
            all[v->id] = either(v, &first, &second);
        else
            all[v->id] = choice(v, &all[o->operands[0]->id].at, &first, &second);
    }
}

/* ---- The pass ---- */

static void find_tile(const function *f, const op *o, facts *all) {
    facts *tile = &all[o->results[0]->id];
    if (o->kind == OP_POP) { /* it may land in any slot */
        tile->at = constant(slots_of(f, o->receiver)->integer);
        tile->extent = slots_of(f, o->receiver)->code;
    } else if (o->address) {
        tile->at = all[o->address->id].at;
    } else if (o->alias) {
        *tile = all[o->alias->id];
    }
}

static range range_of_query(query q, const assumptions *assumed) {
    const range blocks =
        assumed ? (range){assumed->blocks, assumed->blocks} : (range){1, INT32_MAX};
    const range count = q == QUERY_BLOCK || q == QUERY_BLOCK_COUNT ? blocks : (range){1, 2};
    return q == QUERY_BLOCK || q == QUERY_LANE ? (range){0, count.high - 1} : count;
}

static void find_results(const function *f, const op *o, const assumptions *assumed, facts *all) {
    const value *v = o->results[0];
    all[v->id] = unknown(v);
    switch (o->kind) {
    case OP_CONSTANT:
        all[v->id].at = constant(o->integer);
        break;
    case OP_ARITH:
        find_arith(o, all);
        break;
    case OP_QUERY:
        all[v->id].at = atom(v, range_of_query(o->code, assumed));
        break;
    case OP_SELECT:
        all[v->id] = choice(v, &all[o->operands[0]->id].at, &all[o->operands[1]->id],
                            &all[o->operands[2]->id]);
        break;
    case OP_ADVANCE:
    case OP_VIEW:
    case OP_PARTITION:
        find_view(o, all);
        break;
    case OP_TILE:
    case OP_POP:
        find_tile(f, o, all);
        break;
    case OP_INSTRUCTION:
        if (assumed)
            all[v->id].at = constant(0);
        break;
    default:
        break;
    }
}

static void find_facts(const function *f, const assumptions *assumed, facts *all) {
    for (int i = 0; i < f->param_count; i++) {
        const value *v = f->params[i];
        all[v->id] = unknown(v);
        if (v->type->kind == TYPE_POINTER)
            all[v->id] =
                (facts){constant(0), UINT64_C(1) << i, .extent = tr_dtype_size(v->type->dtype)};
        else if (v->type->kind == TYPE_INTEGER && assumed &&
                 holds(all[v->id].at.range, assumed->params[i]))
            all[v->id].at = atom(v, assumed->params[i]);
    }
    EACH_OP(o, f) {
        const op *owner = o->block->owner;
        if (o->kind == OP_FOR)
            enter_loop(o, all);
        else if (o->kind != OP_IF && o->result_count > 0)
            find_results(f, o, assumed, all);
        else if (!o->next && owner && o->block == owner->regions[owner->regions[1] != NULL])
            leave_region(owner, all);
    }
}

void update_facts(tr_pto *p, function *f) {
    f->facts = NEW(p, facts, f->value_count);
    find_facts(f, NULL, f->facts);
}

/* ---- Sizes ---- */

static void reach(const facts *start, int64_t extent, int64_t *bytes) {
    const int64_t end = extent ? saturating_add(start->at.range.high, extent) : INT64_MAX;
    for (int i = 0; i < MAX_PARAMS; i++)
        if (start->places >> i & 1)
            bytes[i] = MAX(bytes[i], end > INT64_MAX / 4 ? INT64_MAX : end);
}

static bool measure_call(const op *call, const facts *all, int blocks, int64_t *bytes) {
    range integers[MAX_PARAMS] = {0};
    int64_t inner[MAX_PARAMS] = {0};
    for (int i = 0; i < call->operand_count; i++)
        integers[i] = all[call->operands[i]->id].at.range;
    if (!measure_params(call->callee, &(assumptions){integers, blocks}, inner))
        return false;
    for (int i = 0; i < call->operand_count; i++)
        if (inner[i])
            reach(&all[call->operands[i]->id], inner[i], bytes);
    return true;
}

bool measure_params(const function *f, const assumptions *assumed, int64_t *bytes) {
    facts *all = calloc((size_t)f->value_count + 1, sizeof *all);
    if (!all)
        return false;
    find_facts(f, assumed, all);
    bool had_memory = true;
    EACH_OP(o, f) {
        const value *v = o->kind == OP_VIEW ? o->results[0] : NULL;
        if (o->instruction && o->instruction->view && !o->instruction->tiles[0])
            v = o->instruction->view;
        if (v)
            reach(&all[v->id], all[v->id].extent, bytes);
        /* A part may pass its view's end. Its bound may also be far too high, and is then left. */
        if (o->kind == OP_PARTITION && bytes_covered(&all[o->results[0]->id]).high < INT32_MAX)
            reach(&all[o->results[0]->id], all[o->results[0]->id].extent, bytes);
        if (o->kind == OP_CALL)
            had_memory &= measure_call(o, all, assumed->blocks, bytes);
    }
    free(all);
    return had_memory;
}
