/* Instructions that reduce each row, or each column, to one element. */
#include "tile/math/functions.h"
#include "tile/math/integers.h"

/* Rows in flight: enough independent chains to hide the latency of combining. */
enum { ROWS_AT_ONCE = 8 };

INLINE void reduce_rows_as(tr_dtype dtype, matrix to, matrix a, float identity,
                           vec_operation combine) {
    const int64_t size = float_size(dtype), whole = a.cols - a.cols % LANES;
    for (int64_t first = 0; first < a.rows; first += ROWS_AT_ONCE) {
        const int64_t count = a.rows - first < ROWS_AT_ONCE ? a.rows - first : ROWS_AT_ONCE;
        const char *row[ROWS_AT_ONCE];
        vec partial[ROWS_AT_ONCE];
        UNROLL for (int i = 0; i < ROWS_AT_ONCE; i++) {
            /* Past the last row, repeat the first and drop the result. */
            row[i] = a.data + (first + (i < count ? i : 0)) * a.row_stride * size;
            partial[i] = splat(identity);
            if (whole < a.cols)
                partial[i] = blend(first_lanes(a.cols - whole),
                                   load(row[i] + whole * size, dtype, a.cols - whole), partial[i]);
        }
        for (int64_t col = 0; col < whole; col += LANES) {
            UNROLL for (int i = 0; i < ROWS_AT_ONCE; i++) {
                partial[i] = combine(partial[i], load(row[i] + col * size, dtype, LANES));
            }
        }
        reduce_each(partial, ROWS_AT_ONCE, combine);

        char results[ROWS_AT_ONCE * 4 + VECTOR_BYTES];
        UNROLL for (int i = 0; i < ROWS_AT_ONCE; i += LANES) {
            store(results + i * size, dtype, LANES, partial[i / LANES]);
        }
        for (int64_t i = 0; i < count; i++)
            memcpy(to.data + (first + i) * to.row_stride * size, results + i * size, (size_t)size);
    }
}

static __attribute__((noinline)) void reduce_integer_rows(matrix to, matrix a, int32_t identity,
                                                          integer_operation combine) {
    for (int64_t row = 0; row < a.rows; row++) {
        vec_bits partial = splat_bits((uint32_t)identity);
        for (int64_t col = 0; col < a.cols; col += LANES) {
            const int64_t count = at_most(a.cols - col, LANES);
            const vec_bits x = load_integers(matrix_at(&a, row, col), a.dtype, count);
            partial = blend_bits(first_lanes(count), combine(partial, x), partial);
        }
        for (int width = LANES; width > 1; width /= 2) { /* neighbours, into the lower half */
            const vec lanes = (vec)partial;
#define EVEN(lane) ((lane)*2)
#define ODD(lane) ((lane)*2 + 1)
            partial = combine((vec_bits)__builtin_shufflevector(lanes, lanes, EACH_LANE(EVEN)),
                              (vec_bits)__builtin_shufflevector(lanes, lanes, EACH_LANE(ODD)));
        }
        store_integers(matrix_at(&to, row, 0), to.dtype, 1, partial);
    }
}

INLINE void reduce_rows(const matrix *operands, float identity, vec_operation combine,
                        int32_t integer_identity, integer_operation combine_integers) {
    if (operands[0].dtype == TR_F32)
        reduce_rows_as(TR_F32, operands[0], operands[1], identity, combine);
    else if (operands[0].dtype == TR_F16)
        reduce_rows_as(TR_F16, operands[0], operands[1], identity, combine);
    else
        reduce_integer_rows(operands[0], operands[1], integer_identity, combine_integers);
}

MATH(row_sum) { reduce_rows(operands, -0.0F, vec_add, 0, integer_add); }
MATH(row_max) { reduce_rows(operands, -INFINITY, vec_max, INT32_MIN, integer_max); }
MATH(row_min) { reduce_rows(operands, INFINITY, vec_min, INT32_MAX, integer_min); }

static __attribute__((noinline)) void reduce_integer_columns(matrix to, matrix a,
                                                             integer_operation combine) {
    FOR_EACH_VECTOR(to) {
        vec_bits partial = load_integers(matrix_at(&a, 0, col), a.dtype, count);
        for (int64_t i = 1; i < a.rows; i++)
            partial = combine(partial, load_integers(matrix_at(&a, i, col), a.dtype, count));
        store_integers(matrix_at(&to, row, col), to.dtype, count, partial);
    }
}

INLINE void reduce_columns(matrix to, matrix a, vec_operation combine,
                           integer_operation combine_integers) {
    if (!is_float(to.dtype)) {
        reduce_integer_columns(to, a, combine_integers);
        return;
    }
    FOR_EACH_VECTOR(to) {
        vec partial = load_spread(&a, 0, col, count);
        for (int64_t i = 1; i < a.rows; i++)
            partial = combine(partial, load_spread(&a, i, col, count));
        store(matrix_at(&to, row, col), to.dtype, count, partial);
    }
}

MATH(col_sum) { reduce_columns(operands[0], operands[1], vec_add, integer_add); }
MATH(col_max) { reduce_columns(operands[0], operands[1], vec_max, integer_max); }
MATH(col_min) { reduce_columns(operands[0], operands[1], vec_min, integer_min); }
