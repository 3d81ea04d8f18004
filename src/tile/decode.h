/* Checks an instruction against its row of the table, and finds the exact elements that it reads
 * and writes. It is all inline, so that the compiler folds each row into the checks. */
#ifndef TILERUN_TILE_DECODE_H
#define TILERUN_TILE_DECODE_H

#include "tile/fit.h"
#include "tile/refusal.h"

#include <string.h>

static const route routes[] = {ROUTES};

/* The part of the tensor that a load or store of this tile touches; with none, one element. */
INLINE matrix tensor_window(tr_ctx *k, const tr_instruction *in, const tr_tile *tile, bool loads) {
    const tr_tensor *t = in->tensor;
    char why[160];
    if (!t)
        refuse(k, in, "the tensor is NULL");
    if (t->fault && !tr_valid(t, why, sizeof why))
        refuse(k, in, "the tensor is an invalid view: %s", why);
    if (t->rank != 1 && t->rank != 2)
        refuse(k, in, "the tensor has %d dimensions, not 1 or 2", t->rank);

    matrix m = {t->data, t->shape[0], t->shape[1], t->stride[0], t->stride[1], t->dtype};
    if (t->rank == 1 && tile && tile->cols == 1)
        m = (matrix){t->data, t->shape[0], 1, t->stride[0], 1, t->dtype};
    else if (t->rank == 1)
        m = (matrix){t->data, 1, t->shape[0], 0, t->stride[0], t->dtype};
    if (in->row < 0 || in->row >= m.rows || in->col < 0 || in->col >= m.cols)
        refuse(k, in, "(%" PRId64 ", %" PRId64 ") is outside the " SIZE " tensor", in->row, in->col,
               m.rows, m.cols);

    if (!tile)
        return window_of(&m, in->row, in->col, 1, 1);
    const int64_t rows = loads ? at_most(tile->rows, m.rows - in->row) : tile->contents.rows;
    const int64_t cols = loads ? at_most(tile->cols, m.cols - in->col) : tile->contents.cols;
    if (rows > m.rows - in->row || cols > m.cols - in->col)
        refuse(k, in, SIZE " elements at (%" PRId64 ", %" PRId64 ") overrun the " SIZE " tensor",
               rows, cols, in->row, in->col, m.rows, m.cols);
    return window_of(&m, in->row, in->col, rows, cols);
}

INLINE void find_tiles(tr_ctx *k, const tr_instruction *in, const instruction_rule *rule,
                       decoded *d) {
    int given = 0;
    UNROLL for (int i = 0; i < TR_MAX_OPERANDS; i++) {
        const operand_rule *operand = &rule->operands[i];
        d->tiles[i] = NULL;
        if (!(operand->places & ANY_BUFFER))
            continue;
        tr_tile *tile = d->tiles[i] = in->tiles[given++];
        if (operand->optional && !tile) {
            d->operands[i] = (matrix){0};
            continue;
        }
        if (!owns_tile(core_state_of(k), tile))
            refuse(k, in, "%s is not a tile that this kernel call made", operand->name);
        if (!(operand->places & BIT(tile->buffer)))
            refuse_buffer(k, in, operand, tile->buffer);
        if (tile->column_major && rule->pipe == TR_PIPE_V)
            refuse(k, in, "%s is column-major, but must be row-major", operand->name);
        if (operand->access & READS && !tile->written && !local_memory_of(k)->shadow)
            refuse_unwritten(k, in, operand);
        d->operands[i] = tile->contents;
    }
}

INLINE void find_tensor(tr_ctx *k, const tr_instruction *in, const instruction_rule *rule,
                        decoded *d) {
    UNROLL for (int i = 0; i < 2; i++) {
        if (rule->operands[i].places == BIT(GLOBAL_MEMORY))
            d->operands[i] =
                tensor_window(k, in, d->tiles[1 - i], rule->operands[i].access == READS);
    }
}

/* A scalar becomes a 1x1 operand of its neighbour's dtype, so that the math treats it like a
 * column. */
INLINE void find_scalar(const tr_instruction *in, const instruction_rule *rule, decoded *d) {
    UNROLL for (int i = 0; i < TR_MAX_OPERANDS; i++) {
        if (rule->operands[i].places != BIT(IMMEDIATE))
            continue;
        const tr_dtype dtype = d->operands[i ? i - 1 : 1].dtype;
        d->operands[i] = (matrix){d->scalar, 1, 1, 0, 0, dtype};
        if (dtype == TR_F32)
            memcpy(d->scalar, &(float){(float)in->scalar}, sizeof(float));
        else if (rule->operands[i].access == READS)
            tr_from_double(dtype, d->scalar, in->scalar);
    }
}

INLINE bool is_given(const instruction_rule *rule, const decoded *d, int i) {
    return rule->operands[i].name && (!rule->operands[i].optional || d->tiles[i]);
}

INLINE void check_dtypes(tr_ctx *k, const tr_instruction *in, const instruction_rule *rule,
                         const decoded *d) {
    int first = -1;
    UNROLL for (int i = 0; i < TR_MAX_OPERANDS; i++) {
        const operand_rule *operand = &rule->operands[i];
        if (!is_given(rule, d, i))
            continue;
        const tr_dtype dtype = d->operands[i].dtype;
        if (operand->dtypes != ANY_DTYPE && !(operand->dtypes & BIT(dtype)))
            refuse_dtype(k, in, operand, dtype);
        if (operand->own_dtype)
            continue;
        if (first < 0)
            first = i;
        if (dtype != d->operands[first].dtype)
            refuse(k, in, "%s is %s, but %s is %s", rule->operands[first].name,
                   tr_dtype_name(d->operands[first].dtype), operand->name, tr_dtype_name(dtype));
    }
}

INLINE void check_sums(tr_ctx *k, const tr_instruction *in, const instruction_rule *rule,
                       const decoded *d) {
    const tr_dtype factors = d->operands[1].dtype, sums = factors == TR_I8 ? TR_I32 : TR_F32;
    UNROLL for (int i = 0; i < TR_MAX_OPERANDS; i++) {
        if (rule->operands[i].own_dtype && d->operands[i].dtype != sums)
            refuse(k, in, "%s is %s, but a product of %s sums in %s", rule->operands[i].name,
                   tr_dtype_name(d->operands[i].dtype), tr_dtype_name(factors),
                   tr_dtype_name(sums));
    }
}

INLINE void check_route(tr_ctx *k, const tr_instruction *in, decoded *d) {
    const int to = d->tiles[0] ? (int)d->tiles[0]->buffer : GLOBAL_MEMORY;
    const int from = d->tiles[1] ? (int)d->tiles[1]->buffer : GLOBAL_MEMORY;
    const tr_dtype to_dtype = d->operands[0].dtype, from_dtype = d->operands[1].dtype;
    for (const route *r = routes; r < routes + sizeof routes / sizeof *routes; r++) {
        if (r->from != from || r->to != to)
            continue;
        if (to_dtype != from_dtype &&
            !(r->converts && from_dtype == TR_F32 && (to_dtype == TR_F16 || to_dtype == TR_BF16)))
            refuse(k, in, "it cannot turn %s into %s", tr_dtype_name(from_dtype),
                   tr_dtype_name(to_dtype));
        d->route = r;
        return;
    }
    refuse(k, in, "the chip has no path from %s to %s", buffer_name((tr_buffer)from),
           buffer_name((tr_buffer)to));
}

/* The size that a side must have. The first operand to show a letter fixes it. */
INLINE int64_t size_of_side(int64_t *letters, side s, int64_t actual) {
    if (s > K)
        return actual;
    if (!letters[s])
        letters[s] = actual;
    return letters[s];
}

/* Checks that the valid regions agree, and gives the result its own. */
INLINE void match_shapes(tr_ctx *k, const tr_instruction *in, const instruction_rule *rule,
                         decoded *d) {
    int64_t letters[K + 1] = {[ONE] = 1}, rows = 0, cols = 0;
    UNROLL for (int step = 1; step <= TR_MAX_OPERANDS; step++) {
        const int i = step % TR_MAX_OPERANDS; /* the result last, so that it takes the blame */
        const operand_rule *operand = &rule->operands[i];
        const matrix *m = &d->operands[i];
        if (!is_given(rule, d, i))
            continue;
        rows = size_of_side(letters, operand->rows, m->rows);
        cols = size_of_side(letters, operand->cols, m->cols);
        if (operand->access & READS && (m->rows != rows || m->cols != cols))
            refuse(k, in, "the valid region of %s is " SIZE ", but must be " SIZE, operand->name,
                   m->rows, m->cols, rows, cols);
    }
    if (d->tiles[0] && rule->operands[0].cols <= K)
        size_result(k, in, d, rows, cols);
}

INLINE bool is_in_cube(const tr_tile *tile) {
    return tile->buffer != TR_UB && tile->buffer != TR_BIAS;
}

/* Where no alias could tell, a copy into the cube keeps the orientation of its source. */
INLINE void orient_copy(const core_state *core, decoded *d) {
    const tr_tile *tile = d->tiles[0];
    if (tile && is_in_cube(tile) && tile->rows > 1 && is_by_columns(&d->operands[1]) &&
        !core->has_aliases)
        d->operands[0] = tile_storage(tile, d->operands[0].rows, d->operands[0].cols, true);
}

INLINE void decode(tr_ctx *k, const tr_instruction *in, const instruction_rule *rule, decoded *d) {
    find_tiles(k, in, rule, d);
    find_tensor(k, in, rule, d);
    find_scalar(in, rule, d);
    check_dtypes(k, in, rule, d);
    if (rule->pipe == TR_PIPE_M)
        check_sums(k, in, rule, d);
    match_shapes(k, in, rule, d);
    if (rule->fit)
        rule->fit(k, in, d);
    if (rule->operands[0].rows == N && rule->operands[1].rows == M)
        d->operands[1] = transposed(d->operands[1]);
    if (rule->pipe == PIPE_BY_ROUTE) {
        check_route(k, in, d);
        orient_copy(core_state_of(k), d);
    }
}

#endif
