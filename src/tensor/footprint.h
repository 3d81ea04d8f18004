/* The bytes that a view touches, with its dtype, order of dimensions and signs forgotten. */
#ifndef TILERUN_TENSOR_FOOTPRINT_H
#define TILERUN_TENSOR_FOOTPRINT_H

#include <tilerun/tensor.h>

/* `count` copies, `pitch` bytes apart. */
typedef struct repeat {
    int64_t pitch, count;
} repeat;

/* From the first copy to the last. */
static inline int64_t repeat_reach(repeat r) { return r.pitch * (r.count - 1); }

/* A run of bytes, repeated. Repeats that continue each other are merged, so a row block of a
 * matrix is one run, and any other box of it is a run with one repeat. */
typedef struct footprint {
    int64_t span; /* from the lowest byte to just past the highest; 0 for an empty view */
    int64_t run;
    int64_t repeat_count;
    repeat repeats[TR_MAX_RANK]; /* by rising pitch; unused ones are zero */
} footprint;

/* For a valid view. Its lowest byte is at t->data + *low_offset. */
footprint footprint_of(const tr_tensor *t, int64_t *low_offset);

bool footprint_equal(const footprint *a, const footprint *b);

/* Whether they share a byte when b's lowest byte lies `distance` above a's. See tr_overlap(). */
bool footprints_overlap(const footprint *a, const footprint *b, int64_t distance);

/* Seen as rows of a matrix: its outermost repeat, or zeros if it is one run or its rows mingle. */
repeat footprint_rows(const footprint *f);

/* With memory folded into rows of `pitch` bytes, how many columns it spreads over. */
int64_t footprint_width(const footprint *f, int64_t pitch);

/* Whether every byte of `part` is surely a byte of `whole`. Both are valid, and not empty. */
bool view_contains(const tr_tensor *whole, const tr_tensor *part);

#endif
