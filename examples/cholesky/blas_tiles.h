/* The four steps of a tiled Cholesky factorisation, each one BLAS or LAPACK call on column-major
 * tiles of doubles. Only lower triangles are used. */
#ifndef TILERUN_EXAMPLES_CHOLESKY_BLAS_TILES_H
#define TILERUN_EXAMPLES_CHOLESKY_BLAS_TILES_H

#include <cblas.h>
#include <stddef.h>

typedef struct blas_tile {
    double *data;
    int rows, cols, leading;
} blas_tile;

/* NOLINTNEXTLINE(readability-identifier-naming): LAPACK's own name */
void dpotrf_(const char *triangle, const int *n, double *a, const int *leading, int *info,
             size_t triangle_length);

/* a = its own factor. Returns 0, or the order of the first minor that is not positive. */
static inline int tile_potrf(blas_tile a) {
    int info;
    dpotrf_("L", &a.rows, a.data, &a.leading, &info, 1);
    return info;
}

/* b = b / transpose(l) */
static inline void tile_trsm(blas_tile l, blas_tile b) {
    cblas_dtrsm(CblasColMajor, CblasRight, CblasLower, CblasTrans, CblasNonUnit, b.rows, b.cols, 1,
                l.data, l.leading, b.data, b.leading);
}

/* c -= a x transpose(a) */
static inline void tile_syrk(blas_tile a, blas_tile c) {
    cblas_dsyrk(CblasColMajor, CblasLower, CblasNoTrans, c.rows, a.cols, -1, a.data, a.leading, 1,
                c.data, c.leading);
}

/* c -= a x transpose(b) */
static inline void tile_gemm(blas_tile a, blas_tile b, blas_tile c) {
    cblas_dgemm(CblasColMajor, CblasNoTrans, CblasTrans, c.rows, c.cols, a.cols, -1, a.data,
                a.leading, b.data, b.leading, 1, c.data, c.leading);
}

#endif
