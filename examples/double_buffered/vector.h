/* A manual-sync vector kernel. */
#ifndef TILERUN_EXAMPLES_DOUBLE_BUFFERED_VECTOR_H
#define TILERUN_EXAMPLES_DOUBLE_BUFFERED_VECTOR_H

#include "slots.h"

enum { VECTOR_ROWS = 8, VECTOR_COLS = 128 };

/* (slots, out, a, b): out = (a + b + 1) (a + b + 2), for f32 rows of at most VECTOR_COLS. */
static inline void polynomial(tr_ctx *k) {
    const int slots = slots_of(k);
    const tr_tensor *out = tr_arg_tensor(k, 1), *a = tr_arg_tensor(k, 2), *b = tr_arg_tensor(k, 3);
    tr_tile *x[MAX_SLOTS], *y[MAX_SLOTS];
    for (int s = 0; s < slots; s++) {
        x[s] = tr_tile_new(k, TR_UB, TR_F32, VECTOR_ROWS, VECTOR_COLS);
        y[s] = tr_tile_new(k, TR_UB, TR_F32, VECTOR_ROWS, VECTOR_COLS);
        tr_set_flag(k, TR_PIPE_MTE3, TR_PIPE_MTE2, s);
    }
    for (int64_t row = 0; row < out->shape[0]; row += VECTOR_ROWS) {
        const int s = (int)(row / VECTOR_ROWS % slots);
        tr_wait_flag(k, TR_PIPE_MTE3, TR_PIPE_MTE2, s);
        tr_load(k, x[s], a, row, 0);
        tr_load(k, y[s], b, row, 0);
        HAND_OVER(k, TR_PIPE_MTE2, TR_PIPE_V, s);

        tr_add(k, x[s], x[s], y[s]);
        tr_pipe_barrier(k, TR_PIPE_V);
        tr_add_scalar(k, y[s], x[s], 2);
        tr_pipe_barrier(k, TR_PIPE_V);
        tr_add_scalar(k, x[s], x[s], 1);
        tr_pipe_barrier(k, TR_PIPE_V);
        tr_mul(k, x[s], x[s], y[s]);

        HAND_OVER(k, TR_PIPE_V, TR_PIPE_MTE3, s);
        tr_store(k, out, row, 0, x[s]);
        tr_set_flag(k, TR_PIPE_MTE3, TR_PIPE_MTE2, s);
    }
    for (int s = 0; s < slots; s++)
        tr_wait_flag(k, TR_PIPE_MTE3, TR_PIPE_MTE2, s);
    tr_pipe_barrier(k, TR_PIPE_ALL);
}

#endif
