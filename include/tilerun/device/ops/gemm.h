/* The device forms of the kernels in ops/gemm.c. Their tensors are all [matrices, rows, cols]. */
#ifndef TILERUN_DEVICE_OPS_GEMM_H
#define TILERUN_DEVICE_OPS_GEMM_H

#include "product.h"

TR_LANE_FN matrix matrix_at(const tr_tensor *t, int64_t i) {
    return matrix_in(t, i * t->stride[0], 1, 2);
}

/* c = a b */
TR_LANE_CALLED void gemm_multiply(tr_dev *k) {
    const tr_tensor *c = tr_dev_tensor(k, 0), *a = tr_dev_tensor(k, 1), *b = tr_dev_tensor(k, 2);
    TR_ROLLED
    for (int64_t i = 0; i < c->shape[0]; i++) {
        const bool is_turned = b->stride[1] == 1 && b->stride[2] != 1; /* copy along its memory */
        const product p = {matrix_at(c, i), matrix_at(a, i),
                           matrix_in(b, i * b->stride[0], is_turned ? 2 : 1, is_turned ? 1 : 2),
                           unpaged(), is_turned};
        multiply(k, &p);
    }
}

/* A warp takes several rows at a time, and loads them all before it stores any. Past the last row
 * it loads that one again, so that no branch holds a load up. */
TR_LANE_FN void add_rows(matrix c, tr_dtype dtype, const matrix *part, int64_t first, int64_t col) {
    const int last = (int)at_most(c.rows - first, BATCH) - 1;
    float sums[BATCH];
    c.dtype = dtype;
    TR_UNROLLED
    for (int i = 0; i < BATCH; i++) {
        const int64_t row = first + (i < last ? i : last);
        sums[i] = get(&c, row, col) + ((const float *)part->data)[row * part->row_stride + col];
    }
    TR_UNROLLED
    for (int i = 0; i < BATCH; i++) {
        if (i <= last)
            put(&c, first + i, col, sums[i]);
    }
}

/* c += part, which is the op's own, and so row-major f32 */
TR_LANE_CALLED void gemm_add(tr_dev *k) {
    const tr_tensor *all_c = tr_dev_tensor(k, 0), *parts = tr_dev_tensor(k, 1);
    TR_ROLLED
    for (int64_t i = 0; i < all_c->shape[0]; i++) {
        const matrix c = matrix_at(all_c, i), part = matrix_at(parts, i);
        TR_ROLLED
        for (int64_t row = thread_of(k) / WARP_LANES * BATCH; row < c.rows; row += WARPS * BATCH) {
            TR_ROLLED
            for (int64_t col = thread_of(k) % WARP_LANES; col < c.cols; col += WARP_LANES) {
                if (c.dtype == TR_F32) /* a copy of the code that need not ask at each element */
                    add_rows(c, TR_F32, &part, row, col);
                else
                    add_rows(c, c.dtype, &part, row, col);
            }
        }
    }
}

TR_LANE_CALLED void gemm_zero(tr_dev *k) {
    const tr_tensor *all_c = tr_dev_tensor(k, 0);
    TR_ROLLED
    for (int64_t i = 0; i < all_c->shape[0]; i++) {
        const matrix c = matrix_at(all_c, i);
        TR_ROLLED
        for (int64_t row = thread_of(k) / WARP_LANES; row < c.rows; row += WARPS) {
            TR_ROLLED
            for (int64_t col = thread_of(k) % WARP_LANES; col < c.cols; col += WARP_LANES)
                put(&c, row, col, 0);
        }
    }
}

#endif
