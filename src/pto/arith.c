/* The arith dialect: parsing it, and computing it. */
#include "pto/arith.h"

#include "pto/parser.h"

#include <stdlib.h>
#include <string.h>

const arith_rule arith_rules[ARITH_COUNT] = {
#define ARITH(name, predicate, operands, result, count, expression)                                \
    {#name, #predicate, #expression, AS_##operands, AS_##result, count},
#include "pto/arith.def"
};

/* ---- Computing ---- */

#define TAKES_INT(n, bits) const int64_t n __attribute__((unused)) = n##_given.integer
#define TAKES_UINT(n, bits)                                                                        \
    const uint64_t n __attribute__((unused)) =                                                     \
        (uint64_t)n##_given.integer << (64 - (bits)) >> (64 - (bits))
#define TAKES_REAL(n, bits) const double n __attribute__((unused)) = n##_given.real
#define GIVES_INT(x)                                                                               \
    { .integer = (int64_t)(x) }
#define GIVES_BOOLEAN(x)                                                                           \
    { .integer = (x) }
#define GIVES_REAL(x)                                                                              \
    { .real = (double)(x) }

#define ARITH(name, predicate, operands, result, count, expression)                                \
    static number compute_##name##predicate(number a_given, number b_given, int bits) {            \
        (void)bits;                                                                                \
        TAKES_##operands(a, bits);                                                                 \
        TAKES_##operands(b, bits);                                                                 \
        return (number)GIVES_##result(expression);                                                 \
    }
#include "pto/arith.def"

number number_as(const type *t, number n) {
    if (t->kind == TYPE_REAL)
        return (number){.real = tr_pto_real(t->dtype, n.real)};
    const int spare = 64 - t->bits;
    return (number){t->bits == 1 ? n.integer & 1
                                 : (int64_t)((uint64_t)n.integer << spare) >> spare};
}

bool negates_booleans(const op *o) {
    return arith_rules[o->code].operands == AS_INT && o->operands[0]->type->bits == 1;
}

number arith_compute(const op *o, number a, number b) {
    static number (*const functions[ARITH_COUNT])(number, number, int) = {
#define ARITH(name, predicate, ...) compute_##name##predicate,
#include "pto/arith.def"
    };
    if (negates_booleans(o)) {
        a.integer = -a.integer;
        b.integer = -b.integer;
    }
    return number_as(o->results[0]->type, functions[o->code](a, b, o->operands[0]->type->bits));
}

value *insert_arith(tr_pto *p, function *f, op *next, arith_code code, value *a, value *b) {
    const text spelling = text_format(p, "arith.%s %%, %% : index", arith_rules[code].name);
    op *o = op_insert(p, next->block, next, OP_ARITH, spelling);
    o->code = code;
    op_add_operand(p, o, a);
    op_add_operand(p, o, b);
    return op_add_result(p, f, o, &index_type);
}

/* ---- Parsing ---- */

/* A float in hex is its bits. */
static double real_in(parser *p, text literal, const type *t) {
    if (!memchr(literal.start, 'x', (size_t)literal.length))
        return strtod(literal.start, NULL);
    const int64_t bits = integer_in(p, literal);
    if (t->bits < 64 && (uint64_t)bits >> t->bits)
        fail_at(p->program, literal.start, "these are more than %d bits", t->bits);
    return tr_to_double(t->dtype, &bits);
}

/* constant = "true" | "false" | (number | "dense" bracketed) ":" type */
static void parse_constant(parser *p) {
    op *o = p->op;
    o->kind = OP_CONSTANT;
    if (is_at(p, "true") || is_at(p, "false")) {
        o->integer = text_is(take_token(p), "true");
        if (take_if(p, ":"))
            expect(p, "i1");
        add_result(p, &i1_type);
        return;
    }
    const bool is_dense = is_at(p, "dense");
    const text literal =
        is_dense ? parse_attribute_value(p) : expect_kind(p, TOKEN_NUMBER, "a number");
    expect(p, ":");
    const type *t = add_result(p, parse_type(p))->type;
    if (is_dense ? t->kind != TYPE_UNUSED : t->kind > TYPE_REAL)
        FAIL_OP(p, "this constant cannot be %s", type_text(p, t));
    if (t->kind == TYPE_REAL) {
        o->real = number_as(t, (number){.real = real_in(p, literal, t)}).real;
    } else if (t->kind == TYPE_INTEGER) {
        const int64_t given = integer_in(p, literal);
        if (t->bits < 64 && given >> t->bits != 0 && given >> (t->bits - 1) != -1)
            fail_at(p->program, literal.start, "this does not fit %d bits", t->bits);
        o->integer = number_as(t, (number){given}).integer;
    }
}

/* select = operand "," operand "," operand ":" type */
static void parse_select(parser *p) {
    op *o = p->op;
    o->kind = OP_SELECT;
    if (parse_operands(p) != 3)
        FAIL_OP(p, "it takes a condition and two values");
    require_type(p, o->at, o->operands[0], &i1_type);
    expect(p, ":");
    const type *t = add_result(p, parse_type(p))->type;
    if (t->kind == TYPE_UNUSED)
        FAIL_OP(p, "it cannot choose between sessions or vectors");
    require_type(p, o->at, o->operands[1], t);
    require_type(p, o->at, o->operands[2], t);
}

static type_kind kind_of(arith_class class) { return class == AS_REAL ? TYPE_REAL : TYPE_INTEGER; }

/* calculation = (predicate ",")? operands (word bracketed)? ":" type ("to" type)? */
static void parse_calculation(parser *p, const arith_rule *rule) {
    op *o = p->op;
    if (*rule->predicate) {
        const char *name = rule->name;
        const text predicate = unquoted(take_token(p));
        while (!text_is(predicate, rule->predicate))
            if (strcmp((++rule)->name, name))
                fail_at(p->program, predicate.start, "this comparison is not supported");
        expect(p, ",");
    }
    o->kind = OP_ARITH;
    o->code = (int)(rule - arith_rules);
    if (parse_operands(p) != MAX(rule->count, 1))
        FAIL_OP(p, "it takes %d operands", MAX(rule->count, 1));
    if (is_at(p, "overflow") || is_at(p, "fastmath"))
        parse_attribute_value(p);
    const type *t = o->operands[0]->type;
    require_kind(p, o->at, o->operands[0], kind_of(rule->operands));
    require_type(p, o->at, o->operands[o->operand_count - 1], t);
    expect(p, ":");
    parse_type_of(p, o->operands[0]);
    if (rule->count == 0) {
        expect(p, "to");
        t = parse_type(p);
    }
    if (rule->result == AS_BOOLEAN)
        t = &i1_type;
    if (t->kind != kind_of(rule->result))
        FAIL_OP(p, "its result cannot be %s", type_text(p, t));
    add_result(p, t);
}

bool parse_arith(parser *p) {
    static const char prefix[] = "arith.";
    const int length = sizeof prefix - 1;
    if (p->op->name.length <= length || memcmp(p->op->name.start, prefix, length))
        return false;
    const text name = {p->op->name.start + length, p->op->name.length - length};
    const arith_rule *rule = arith_rules;
    if (text_is(name, "constant")) {
        parse_constant(p);
    } else if (text_is(name, "select")) {
        parse_select(p);
    } else {
        while (!text_is(name, rule->name))
            if (++rule == arith_rules + ARITH_COUNT)
                return false;
        parse_calculation(p, rule);
    }
    return true;
}
