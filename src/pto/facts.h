/* What is known of each value before the kernel runs: an integer's range and how it follows from
 * others, and the bytes that a tile or a view covers. 64-bit sums are taken not to overflow. */
#ifndef TILERUN_PTO_FACTS_H
#define TILERUN_PTO_FACTS_H

#include "pto/ir.h"

enum { MAX_TERMS = 4 };

/* Both ends are included, and stop at those of int64_t. */
typedef struct range {
    int64_t low, high;
} range;

/* constant + the sum of scale x atom. An atom is a value that is no such sum itself. */
typedef struct linear {
    struct term {
        const value *atom;
        int64_t scale;
    } terms[MAX_TERMS]; /* by the atom's id */
    int count;
    int64_t constant;
    range range;
} linear;

typedef struct facts {
    linear at; /* an integer itself, a tile's address, or a view's offset in bytes */

    /* A bit for each buffer, or for each parameter, that a tile or view may be in. */
    uint64_t places;
    int64_t extent; /* the most bytes from `at` to its end; 0 if it may reach anywhere */
    /* If the pitch is not 0, it touches only the first `width` bytes of each `pitch`. */
    int64_t width, pitch;
    range stride[TR_MAX_RANK];
} facts;

/* For sizing a run: the integer parameters, and the number of blocks. Loads give 0. */
typedef struct assumptions {
    const range *params;
    int blocks;
} assumptions;

/* Raises each pointer's `bytes` to the end of its views, or to INT64_MAX if that is unknown.
 * Returns false if memory runs out. */
bool measure_params(const function *f, const assumptions *assumed, int64_t *bytes);

/* Fills in f->facts, with nothing assumed. */
void update_facts(tr_pto *p, function *f);

static inline const facts *facts_of(const function *f, const value *v) { return &f->facts[v->id]; }

int64_t saturating_add(int64_t a, int64_t b);
int64_t saturating_multiply(int64_t a, int64_t b);

/* Whether two differ by a constant. */
bool have_same_terms(const linear *a, const linear *b);

/* All the bytes that a tile or view may cover; `high` is one past the last. */
range bytes_covered(const facts *a);

/* A loop's carried value that takes turns with this one, or -1. */
int swapped_with(const op *loop, int i);

#endif
