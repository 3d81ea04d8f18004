/* Instructions that reduce each row to one element. */
#include "tile/math/functions.h"
#include "tile/math/vector.h"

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

INLINE void reduce_rows(const matrix *operands, float identity, vec_operation combine) {
    if (operands[0].dtype == TR_F32)
        reduce_rows_as(TR_F32, operands[0], operands[1], identity, combine);
    else
        reduce_rows_as(TR_F16, operands[0], operands[1], identity, combine);
}

MATH(row_sum) { reduce_rows(operands, -0.0F, vec_add); }
MATH(row_max) { reduce_rows(operands, -INFINITY, vec_max); }
MATH(row_min) { reduce_rows(operands, INFINITY, vec_min); }
