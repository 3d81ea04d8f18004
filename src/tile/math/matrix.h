/* A strided two-dimensional view: the operand of all tile math. */
#ifndef TILERUN_TILE_MATH_MATRIX_H
#define TILERUN_TILE_MATH_MATRIX_H

#include <tilerun/tensor.h>

/* For code that is written once and specialised by the constants that each caller passes. */
#define INLINE static inline __attribute__((always_inline))
#ifdef TILERUN_SANITIZED
#define UNROLL /* unrolled loops full of checks are very slow to compile */
#elif defined(__clang__)
#define UNROLL _Pragma("clang loop unroll(full)")
#else
#define UNROLL _Pragma("GCC unroll 32")
#endif

INLINE int64_t at_most(int64_t x, int64_t most) { return x < most ? x : most; }
INLINE int64_t count_of(int64_t total, int64_t each) { return (total + each - 1) / each; }

typedef struct matrix {
    char *data;
    int64_t rows, cols;
    int64_t row_stride, col_stride; /* in elements */
    tr_dtype dtype;
} matrix;

static inline char *matrix_at(const matrix *m, int64_t row, int64_t col) {
    return m->data + (row * m->row_stride + col * m->col_stride) * tr_dtype_size(m->dtype);
}

static inline matrix window_of(const matrix *m, int64_t row, int64_t col, int64_t rows,
                               int64_t cols) {
    return (matrix){matrix_at(m, row, col), rows, cols, m->row_stride, m->col_stride, m->dtype};
}

static inline matrix transposed(matrix m) {
    return (matrix){m.data, m.cols, m.rows, m.col_stride, m.row_stride, m.dtype};
}

static inline bool is_by_columns(const matrix *m) {
    return m->row_stride == 1 && m->col_stride != 1;
}

/* Whether the rows follow each other without a gap. */
static inline bool is_dense(const matrix *m) {
    return m->row_stride == m->cols && m->col_stride == 1;
}

#endif
