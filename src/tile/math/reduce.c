/* Instructions that reduce each row, or each column, to one element. */
#include "tile/math/functions.h"
#include "tile/math/lanes.h"

/* Rows, or vectors of columns, in flight: enough chains to hide the latency of combining. */
enum { ROWS_AT_ONCE = 8, VECTORS_AT_ONCE = 4 };

/* reduce_each() takes an operation on floats, and only shuffles them itself. */
#define AS_FLOATS(name, operation)                                                                 \
    INLINE vec name(vec a, vec b) { return (vec)operation((vec_bits)a, (vec_bits)b, TR_I32); }
AS_FLOATS(add_integers, lanes_add)
AS_FLOATS(max_of_integers, lanes_max)
AS_FLOATS(min_of_integers, lanes_min)

INLINE void reduce_rows_as(tr_dtype dtype, matrix to, matrix a, vec identity,
                           vec_operation combine) {
    const int64_t size = tr_dtype_size(dtype), whole = a.cols - a.cols % LANES;
    for (int64_t first = 0; first < a.rows; first += ROWS_AT_ONCE) {
        const int64_t count = at_most(a.rows - first, ROWS_AT_ONCE);
        const char *row[ROWS_AT_ONCE];
        vec partial[ROWS_AT_ONCE];
        UNROLL for (int i = 0; i < ROWS_AT_ONCE; i++) {
            /* Past the last row, repeat the first and drop the result. */
            row[i] = element_at(&a, dtype, first + (i < count ? i : 0), 0);
            partial[i] = identity;
            if (whole < a.cols)
                partial[i] =
                    blend(first_lanes(a.cols - whole),
                          (vec)load_lanes(row[i] + whole * size, dtype, a.cols - whole), identity);
        }
        for (int64_t col = 0; col < whole; col += LANES) {
            UNROLL for (int i = 0; i < ROWS_AT_ONCE; i++) {
                partial[i] =
                    combine(partial[i], (vec)load_lanes(row[i] + col * size, dtype, LANES));
            }
        }
        reduce_each(partial, ROWS_AT_ONCE, combine);

        char results[ROWS_AT_ONCE * 4 + VECTOR_BYTES];
        UNROLL for (int i = 0; i < ROWS_AT_ONCE; i += LANES) {
            store_lanes(results + i * size, dtype, LANES, (vec_bits)partial[i / LANES]);
        }
        for (int64_t i = 0; i < count; i++)
            memcpy(element_at(&to, dtype, first + i, 0), results + i * size, (size_t)size);
    }
}

INLINE void reduce_rows(const matrix *operands, float identity, vec_operation combine,
                        int32_t integer_identity, vec_operation combine_integers) {
    const vec integers = (vec)splat_bits((uint32_t)integer_identity);
    if (operands[0].dtype == TR_F32)
        reduce_rows_as(TR_F32, operands[0], operands[1], splat(identity), combine);
    else if (operands[0].dtype == TR_F16)
        reduce_rows_as(TR_F16, operands[0], operands[1], splat(identity), combine);
    else if (operands[0].dtype == TR_I32)
        reduce_rows_as(TR_I32, operands[0], operands[1], integers, combine_integers);
    else
        reduce_rows_as(TR_I16, operands[0], operands[1], integers, combine_integers);
}

MATH(row_sum) { reduce_rows(operands, -0.0F, vec_add, 0, add_integers); }
MATH(row_max) { reduce_rows(operands, -INFINITY, vec_max, INT32_MIN, max_of_integers); }
MATH(row_min) { reduce_rows(operands, INFINITY, vec_min, INT32_MAX, min_of_integers); }

/* `vectors` vectors of `count` columns, which start at `cols`. */
INLINE void reduce_down(char *to, const matrix *a, tr_dtype dtype, const int64_t *cols, int vectors,
                        int64_t count, lane_operation combine) {
    const char *from = a->data;
    const int64_t size = tr_dtype_size(dtype);
    vec_bits partial[VECTORS_AT_ONCE];
    UNROLL for (int v = 0; v < vectors; v++) {
        partial[v] = load_lanes(from + cols[v] * size, dtype, count);
    }
    for (int64_t row = 1; row < a->rows; row++) {
        from += a->row_stride * size;
        UNROLL for (int v = 0; v < vectors; v++) {
            partial[v] =
                combine(partial[v], load_lanes(from + cols[v] * size, dtype, count), dtype);
        }
    }
    UNROLL for (int v = 0; v < vectors; v++) {
        store_lanes(to + cols[v] * size, dtype, count, partial[v]);
    }
}

/* At a ragged edge, vectors move back over columns that have been done. The result may lie on the
 * source's first row, so it is made aside. */
INLINE void reduce_columns_as(tr_dtype dtype, char *to, matrix a, lane_operation combine) {
    int64_t cols[VECTORS_AT_ONCE] = {0};
    if (a.cols < LANES) {
        reduce_down(to, &a, dtype, cols, 1, a.cols & (LANES - 1), combine);
        return;
    }
    for (int64_t col = 0; col < a.cols; col += (int64_t)VECTORS_AT_ONCE * LANES) {
        UNROLL for (int64_t v = 0; v < VECTORS_AT_ONCE; v++) {
            cols[v] = at_most(col + v * LANES, a.cols - LANES);
        }
        reduce_down(to, &a, dtype, cols, VECTORS_AT_ONCE, LANES, combine);
    }
}

INLINE void reduce_columns(const matrix *operands, math_workspace *workspace,
                           lane_operation combine) {
    const matrix *to = &operands[0];
    char *results = (char *)workspace->converted;
    SPECIALISE(dtype, SIGNED, to->dtype, reduce_columns_as(dtype, results, operands[1], combine))
    memcpy(to->data, results, (size_t)(to->cols * tr_dtype_size(to->dtype)));
}

MATH(col_sum) { reduce_columns(operands, workspace, lanes_add); }
MATH(col_max) { reduce_columns(operands, workspace, lanes_max); }
MATH(col_min) { reduce_columns(operands, workspace, lanes_min); }
