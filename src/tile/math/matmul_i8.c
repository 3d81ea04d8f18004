/* Products of i8 matrices, summed in i32. Both are first widened to pairs of i16 along k, which
 * processors multiply and add in one step. */
#include "tile/math/functions.h"
#include "tile/math/lanes.h"

/* A block of c lives in registers. */
enum { BLOCK_ROWS = 4, BLOCK_VECTORS = 2, BLOCK_COLS = BLOCK_VECTORS * LANES };

INLINE vec_bits pair_products(vec_bits a, vec_bits b) {
#if defined(__AVX512F__)
    return (vec_bits)_mm512_madd_epi16((__m512i)a, (__m512i)b);
#elif defined(__AVX2__)
    return (vec_bits)_mm256_madd_epi16((__m256i)a, (__m256i)b);
#elif defined(__x86_64__)
    return (vec_bits)_mm_madd_epi16((__m128i)a, (__m128i)b);
#else
    return (vec_bits)(((vec_int)(a << 16) >> 16) * ((vec_int)(b << 16) >> 16) +
                      ((vec_int)a >> 16) * ((vec_int)b >> 16));
#endif
}

/* The columns of a block, for each two rows of b. Zeros stand for what is past its edges. */
static void pair_rows(vec_bits *pairs, const matrix *b, int64_t first) {
    for (int64_t k = 0; k < b->rows; k += 2) {
        for (int64_t col = first; col < first + BLOCK_COLS; col += LANES) {
            const int64_t count = col < b->cols ? at_most(b->cols - col, LANES) : 0;
            const char *from = element_at(b, TR_I8, k, count ? col : 0);
            const vec_bits next =
                k + 1 < b->rows ? load_i8(from + b->row_stride, count) : splat_bits(0);
            *pairs++ = (load_i8(from, count) & 0xffff) | next << 16;
        }
    }
}

static void multiply_block(matrix c, const matrix *a, const vec_bits *b, int64_t row, int64_t first,
                           bool accumulate) {
    const char *a_rows[BLOCK_ROWS];
    vec_bits sums[BLOCK_ROWS][BLOCK_VECTORS];
    UNROLL for (int r = 0; r < BLOCK_ROWS; r++) { /* past the last row, repeat it */
        a_rows[r] = element_at(a, TR_I16, at_most(row + r, c.rows - 1), 0);
        UNROLL for (int v = 0; v < BLOCK_VECTORS; v++) { sums[r][v] = splat_bits(0); }
    }
    for (int64_t k = 0; k < a->cols; k += 2, b += BLOCK_VECTORS) {
        UNROLL for (int r = 0; r < BLOCK_ROWS; r++) {
            UNROLL for (int v = 0; v < BLOCK_VECTORS; v++) {
                sums[r][v] += pair_products(pattern_of(a_rows[r] + 2 * k, 4), b[v]);
            }
        }
    }
    UNROLL for (int r = 0; r < BLOCK_ROWS; r++) {
        UNROLL for (int64_t v = 0; v < BLOCK_VECTORS; v++) {
            if (row + r >= c.rows || first + v * LANES >= c.cols)
                continue;
            char *to = element_at(&c, TR_I32, row + r, first + v * LANES); /* rows are padded */
            store_integers(to, TR_I32, LANES,
                           accumulate ? sums[r][v] + load_integers(to, TR_I32, LANES) : sums[r][v]);
        }
    }
}

/* After an odd last column of a comes anything, which a zero of b multiplies. */
void MATH_NAME(multiply_i8)(const matrix *c, const matrix *a, const matrix *b, bool accumulate,
                            math_workspace *workspace) {
    const matrix wide = {(char *)workspace->converted, a->rows, a->cols, a->cols, 1, TR_I16};
    vec_bits *pairs = (vec_bits *)workspace->aside; /* free, since c is in a buffer of its own */
    MATH_NAME(convert)((const matrix[]){wide, *a}, workspace);
    for (int64_t col = 0; col < c->cols; col += BLOCK_COLS) {
        pair_rows(pairs, b, col);
        for (int64_t row = 0; row < c->rows; row += BLOCK_ROWS)
            multiply_block(*c, &wide, pairs, row, col, accumulate);
    }
}
