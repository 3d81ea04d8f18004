/* Arithmetic on single numbers, by the rows of arith.def. */
#ifndef TILERUN_PTO_ARITH_H
#define TILERUN_PTO_ARITH_H

#include "pto/ir.h"

typedef enum arith_code {
#define ARITH(name, predicate, ...) ARITH_##name##predicate,
#include "pto/arith.def"
    ARITH_COUNT
} arith_code;

typedef enum arith_class { AS_INT, AS_UINT, AS_REAL, AS_BOOLEAN } arith_class;

typedef struct arith_rule {
    const char *name, *predicate, *expression;
    arith_class operands, result;
    int count; /* of operands; 0 for a cast */
} arith_rule;

extern const arith_rule arith_rules[ARITH_COUNT];

typedef union number {
    int64_t integer;
    double real;
} number;

/* Cuts an integer to its type's width, or rounds a float to its dtype. */
number number_as(const type *t, number n);

/* Whether the operation takes a true i1 as -1. */
bool negates_booleans(const op *o);

number arith_compute(const op *o, number a, number b);

/* Adds an operation on two of type index before `next`. */
value *insert_arith(tr_pto *p, function *f, op *next, arith_code code, value *a, value *b);

#endif
