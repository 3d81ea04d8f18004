/* The BLAS calls as kernels. Each takes the tiles that it reads, and then the one that it updates.
 */
#ifndef TILERUN_EXAMPLES_CHOLESKY_KERNELS_H
#define TILERUN_EXAMPLES_CHOLESKY_KERNELS_H

#include "blas_tiles.h"

#include <tilerun/kernel.h>

static inline blas_tile tile_arg(tr_ctx *k, int index) {
    const tr_tensor *t = tr_arg_tensor(k, index);
    return (blas_tile){t->data, (int)t->shape[0], (int)t->shape[1], (int)t->stride[1]};
}

static void potrf(tr_ctx *k) {
    if (tile_potrf(tile_arg(k, 0)) != 0)
        tr_fail(k, "the matrix is not positive definite");
}
static void trsm(tr_ctx *k) { tile_trsm(tile_arg(k, 0), tile_arg(k, 1)); }
static void syrk(tr_ctx *k) { tile_syrk(tile_arg(k, 0), tile_arg(k, 1)); }
static void gemm(tr_ctx *k) { tile_gemm(tile_arg(k, 0), tile_arg(k, 1), tile_arg(k, 2)); }

static const tr_kernel potrf_kernel = {.name = "potrf", .fn = potrf};
static const tr_kernel trsm_kernel = {.name = "trsm", .fn = trsm};
static const tr_kernel syrk_kernel = {.name = "syrk", .fn = syrk};
static const tr_kernel gemm_kernel = {.name = "gemm", .fn = gemm};

#endif
