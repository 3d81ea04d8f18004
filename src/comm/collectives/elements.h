/* Copies and reductions over the elements of any views, numbered in row-major order. */
#ifndef TILERUN_COMM_COLLECTIVES_ELEMENTS_H
#define TILERUN_COMM_COLLECTIVES_ELEMENTS_H

#include "tile/math/math.h"

#include <tilerun/collectives.h>

typedef struct stretch {
    int64_t first, count;
} stretch;

/* Share `index` of `count`, cut at multiples of `unit`. The larger shares come first. */
stretch stretch_share(int64_t total, int64_t unit, int index, int count);

/* What of the stretch lies in 0..count-1. */
static inline stretch stretch_within(stretch r, int64_t count) {
    return (stretch){r.first, r.first < count ? at_most(r.count, count - r.first) : 0};
}

/* The elements from `first` on, of a dense array or else of a view. */
typedef struct elements {
    char *dense;
    const tr_tensor *view;
    int64_t first;
} elements;

/* The view is valid, and must outlive the result unless that is dense. */
elements elements_of(const tr_tensor *t);

static inline elements elements_from(elements e, int64_t skipped) {
    e.first += skipped;
    return e;
}

/* As many of the first `most` elements as one matrix can hold: at least one. */
matrix elements_piece(elements e, tr_dtype dtype, int64_t most);

/* Whether the first `count` lie at the same addresses. */
bool elements_coincide(elements a, elements b, tr_dtype dtype, int64_t count);

typedef struct arithmetic {
    const math_function *math;
    tr_dtype dtype;
    tr_reduction reduction;
    bool streams; /* results go past the caches, which they would only flush */
} arithmetic;

static inline int64_t elements_in(int64_t bytes, tr_dtype dtype) {
    return bytes >> __builtin_ctzll((uint64_t)tr_dtype_size(dtype));
}

void elements_copy(const arithmetic *how, elements to, elements from, int64_t count);

/* The same for a result, which may be streamed. */
void elements_deliver(const arithmetic *how, elements to, elements from, int64_t count);

/* Moves a's `in` to b's `out` and b's `in` to a's `out`, where an `in` may be its own `out`. */
void elements_swap(const arithmetic *how, elements a_out, elements a_in, elements b_out,
                   elements b_in, int64_t count);

/* Combines that part of the sources, in order, and writes it to the same part of every target. A
 * target may be one of the sources. */
void elements_reduce(const arithmetic *how, const elements *targets, int target_count,
                     const elements *sources, int source_count, stretch part);

#endif
