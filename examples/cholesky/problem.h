/* A positive definite matrix, and a check of its factor that takes quadratic time. */
#ifndef TILERUN_EXAMPLES_CHOLESKY_PROBLEM_H
#define TILERUN_EXAMPLES_CHOLESKY_PROBLEM_H

#include <math.h>
#include <stdint.h>
#include <stdlib.h>

#define MOST_FACTOR_ERROR 1e-11

/* For row >= col. The diagonal outweighs the rest of its row, which is in [-1, 1). */
static inline double matrix_entry(int64_t n, int64_t row, int64_t col) {
    const uint64_t mixed = (uint64_t)(row * n + col + 1) * 0x9e3779b97f4a7c15U;
    return row == col ? (double)n : (double)((mixed ^ mixed << 23) >> 11) * 0x1p-52 - 1;
}

/* The error in L L' x against A x, as a share of the diagonal. L is column-major. */
static inline double factor_error(const double *factor, int64_t n) {
    double *error = calloc((size_t)n, sizeof *error), squares = 0;
    if (!error)
        return INFINITY;
    for (int64_t col = 0; col < n; col++) {
        const double *l = factor + col * n;
        double along_x = 0;
        for (int64_t row = col; row < n; row++)
            along_x += l[row] * (double)(1 + row % 3);
        for (int64_t row = col; row < n; row++) {
            const double a = matrix_entry(n, row, col);
            error[row] += l[row] * along_x - a * (double)(1 + col % 3);
            error[col] -= row > col ? a * (double)(1 + row % 3) : 0;
        }
        squares += error[col] * error[col];
    }
    free(error);
    return sqrt(squares) / (double)n;
}

#endif
