#include "kernels.h"

#include <math.h>
#include <tilerun/tile.h>

static void embed(tr_ctx *k) {
    enum { COLS = 4096 };
    const tr_tensor *out = tr_arg_tensor(k, 0), *embedding = tr_arg_tensor(k, 1);
    tr_tile *stored = tr_tile_new(k, TR_UB, embedding->dtype, 1, COLS);
    tr_tile *wide = tr_tile_new(k, TR_UB, TR_F32, 1, COLS);
    for (int64_t row = 0; row < out->shape[0]; row++) {
        const int64_t token = (int64_t)tr_load_scalar(k, tr_arg_tensor(k, 2), 0, row);
        for (int64_t col = 0; col < out->shape[1]; col += COLS) {
            tr_load(k, stored, embedding, token, col);
            tr_convert(k, wide, stored);
            tr_store(k, out, row, col, wide);
        }
    }
}

/* Finds the piece with the highest logit, and then its place in that piece. */
static void argmax(tr_ctx *k) {
    enum { ROWS = 16 };
    const tr_tensor pieces = tr_select(*tr_arg_tensor(k, 1), 0, tr_block(k));
    tr_tile *x = tr_tile_new(k, TR_UB, TR_F32, ROWS, LOGIT_PIECE);
    tr_tile *column = tr_tile_new(k, TR_UB, TR_F32, ROWS, 1);
    double highest = -INFINITY;
    int64_t best = 0;
    for (int64_t first = 0; first < pieces.shape[0]; first += ROWS) {
        tr_load(k, x, &pieces, first, 0);
        tr_row_max(k, column, x);
        for (int64_t i = 0; i < tr_tile_rows(column); i++) {
            const double logit = tr_get(k, column, i, 0);
            if (isnan(logit))
                tr_fail(k, "a logit is NaN: a weight is, or the model overflows its dtype");
            if (logit > highest) {
                highest = logit;
                best = first + i;
            }
        }
    }

    tr_tile *is_highest = tr_tile_new(k, TR_UB, TR_U8, 1, LOGIT_PIECE / 8);
    tr_tile *ids = tr_tile_new(k, TR_UB, TR_I32, 1, LOGIT_PIECE);
    tr_tile *token = tr_tile_new(k, TR_UB, TR_I32, ROWS, 1);
    const tr_tensor piece = tr_select(pieces, 0, best);
    tr_load(k, x, &piece, 0, 0);
    tr_compare_scalar(k, is_highest, x, TR_EQ, highest);
    tr_vector_sequence(k, ids, (double)(best * LOGIT_PIECE), 1);
    tr_where_scalar(k, ids, is_highest, ids, INT32_MAX);
    tr_row_min(k, token, ids);
    tr_store(k, tr_arg_tensor(k, 0), tr_block(k), 0, token);
}

const tr_kernel embed_kernel = {.name = "embed", .fn = embed, .core = TR_VECTOR};
const tr_kernel argmax_kernel = {.name = "argmax", .fn = argmax, .core = TR_VECTOR};
