/* Products of i8 matrices, summed in i32. */
#include "tile/math/functions.h"
#include "tile/math/integers.h"

/* Rows of c in registers. */
enum { BLOCK_ROWS = 8 };

static void multiply_block(const matrix *c, const matrix *a, const matrix *b, int64_t row,
                           int64_t col, bool accumulate) {
    const int64_t rows = at_most(c->rows - row, BLOCK_ROWS), cols = at_most(c->cols - col, LANES);
    const int8_t *a_rows[BLOCK_ROWS];
    vec_bits sums[BLOCK_ROWS];
    UNROLL for (int r = 0; r < BLOCK_ROWS; r++) { /* past the last row, repeat it */
        a_rows[r] = (const int8_t *)matrix_at(a, row + at_most(r, rows - 1), 0);
        sums[r] = splat_bits(0);
    }
    for (int64_t k = 0; k < a->cols; k++) {
        const vec_bits b_row = load_integers(b->data + k * b->row_stride + col, TR_I8, cols);
        UNROLL for (int r = 0; r < BLOCK_ROWS; r++) {
            sums[r] += b_row * (uint32_t)a_rows[r][k * a->col_stride];
        }
    }
    for (int64_t r = 0; r < rows; r++) {
        char *to = matrix_at(c, row + r, col);
        store_integers(to, TR_I32, cols,
                       accumulate ? sums[r] + load_integers(to, TR_I32, cols) : sums[r]);
    }
}

void MATH_NAME(multiply_i8)(const matrix *c, const matrix *a, const matrix *b, bool accumulate) {
    for (int64_t row = 0; row < c->rows; row += BLOCK_ROWS)
        for (int64_t col = 0; col < c->cols; col += LANES)
            multiply_block(c, a, b, row, col, accumulate);
}
