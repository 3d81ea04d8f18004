/* The table's `fit` column: rules of shape and mode that the letters of a row cannot express. */
#ifndef TILERUN_TILE_FIT_H
#define TILERUN_TILE_FIT_H

#include "tile/refusal.h"

#define fit_plain NULL
fit_function fit_store_add, fit_extract, fit_get, fit_set, fit_convert, fit_compare, fit_where,
    fit_fill_pad, fit_sequence, fit_reinterpret, fit_concat, fit_gather, fit_gather_every,
    fit_sort32, fit_merge_runs, fit_merge, fit_matmul_mx;

/* Apart from fit_gather, since it reads data, which the checker must first have passed. */
void check_indices(tr_ctx *k, const tr_instruction *in, const decoded *d);

INLINE void size_result(tr_ctx *k, const tr_instruction *in, decoded *d, int64_t rows,
                        int64_t cols) {
    const tr_tile *tile = d->tiles[0];
    if (rows > tile->rows || cols > tile->cols)
        refuse(k, in, "the " SIZE " result does not fit its " SIZE " tile", rows, cols, tile->rows,
               tile->cols);
    d->operands[0] = tile_storage(tile, rows, cols, tile->column_major);
}

/* The padding that a chip's load adds: on the load's pipe, and only up to the end of each line's
 * last block. */
static inline bool pads_a_load(const tr_instruction *in) {
    return in->opcode == TR_TFILLPAD && in->mode == TR_PIPE_MTE2;
}

static inline bool pads_in_place(const decoded *d) {
    const matrix *to = &d->operands[0], *from = &d->operands[1];
    return to->data == from->data && to->row_stride == from->row_stride &&
           to->col_stride == from->col_stride;
}

#endif
