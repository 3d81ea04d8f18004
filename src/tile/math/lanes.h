/* Loops that are written once for all dtypes. An element lies in a lane as an f32 or an i32, and
 * the macros repeat a loop so that, within it, the dtype and a whole vector's count are constants.
 */
#ifndef TILERUN_TILE_MATH_LANES_H
#define TILERUN_TILE_MATH_LANES_H

#include "tile/math/integers.h"

#define CASE_OF(name, value, ...)                                                                  \
    case value: {                                                                                  \
        const tr_dtype name = value;                                                               \
        __VA_ARGS__;                                                                               \
    } break;
#define CASES_OF_REALS(name, ...)                                                                  \
    CASE_OF(name, TR_F32, __VA_ARGS__) CASE_OF(name, TR_F16, __VA_ARGS__)
#define CASES_OF_FLOATS(name, ...)                                                                 \
    CASES_OF_REALS(name, __VA_ARGS__) CASE_OF(name, TR_BF16, __VA_ARGS__)
#define CASES_OF_INTEGERS(name, ...)                                                               \
    CASE_OF(name, TR_I32, __VA_ARGS__)                                                             \
    CASE_OF(name, TR_I16, __VA_ARGS__) CASE_OF(name, TR_I8, __VA_ARGS__)
#define CASES_OF_SIGNED(name, ...)                                                                 \
    CASES_OF_FLOATS(name, __VA_ARGS__) CASES_OF_INTEGERS(name, __VA_ARGS__)
#define CASES_OF_NUMBERS(name, ...)                                                                \
    CASES_OF_SIGNED(name, __VA_ARGS__) CASE_OF(name, TR_U8, __VA_ARGS__)

/* Runs the statement with `name` as a constant that equals `dtype`, which is in the set. */
#ifdef TILERUN_SANITIZED /* copies full of checks are very slow to compile */
#define SPECIALISE(name, set, dtype, ...)                                                          \
    {                                                                                              \
        const tr_dtype name = (dtype);                                                             \
        __VA_ARGS__;                                                                               \
    }
#else
#define SPECIALISE(name, set, dtype, ...)                                                          \
    switch (dtype) { CASES_OF_##set(name, __VA_ARGS__) default : break; }
#endif

/* For code that only moves bits: the one of INTEGERS that has the same size. */
INLINE tr_dtype bits_like(tr_dtype dtype) {
    const int64_t size = tr_dtype_size(dtype);
    return size == 4 ? TR_I32 : size == 2 ? TR_I16 : TR_I8;
}

/* Runs the statement for each vector of a row: `count` elements that start at `col`. */
#define ALONG_ROW(cols, ...)                                                                       \
    do {                                                                                           \
        int64_t col = 0;                                                                           \
        for (const int64_t count = LANES; col + LANES <= (cols); col += LANES) {                   \
            __VA_ARGS__;                                                                           \
        }                                                                                          \
        if (col < (cols)) {                                                                        \
            const int64_t count = (cols) & (LANES - 1);                                            \
            __VA_ARGS__;                                                                           \
        }                                                                                          \
    } while (0)

INLINE vec_bits load_lanes(const char *from, tr_dtype dtype, int64_t count) {
    return is_float(dtype) ? (vec_bits)load(from, dtype, count) : load_integers(from, dtype, count);
}

INLINE void store_lanes(char *to, tr_dtype dtype, int64_t count, vec_bits x) {
    if (is_float(dtype))
        store(to, dtype, count, (vec)x);
    else
        store_integers(to, dtype, count, x);
}

/* matrix_at, for contiguous rows of a constant dtype. */
INLINE char *element_at(const matrix *m, tr_dtype dtype, int64_t row, int64_t col) {
    return m->data + (row * m->row_stride + col) * tr_dtype_size(dtype);
}

/* One element's bytes, repeated through a vector. */
INLINE vec_bits pattern_of(const char *element, int64_t size) {
    uint32_t word = 0;
    memcpy(&word, element, (size_t)size);
    return splat_bits(word * (size == 4 ? 1 : size == 2 ? 0x10001U : 0x1010101U));
}

/* An operand along one row of the result. It has the result's shape, or is spread over it: a row,
 * or else a column or a scalar, which repeats one element. */
typedef struct spread_row {
    const char *data;
    bool repeats;
    vec_bits element;
} spread_row;

INLINE spread_row spread(const matrix *m, tr_dtype dtype, int64_t row, bool repeats) {
    const char *data = element_at(m, dtype, row, 0);
    const vec_bits pattern = repeats ? pattern_of(data, tr_dtype_size(dtype)) : splat_bits(0);
    return (spread_row){data, repeats, load_lanes((const char *)&pattern, dtype, LANES)};
}

INLINE vec_bits load_along(spread_row from, tr_dtype dtype, int64_t col, int64_t count) {
    return from.repeats ? from.element
                        : load_lanes(from.data + col * tr_dtype_size(dtype), dtype, count);
}

/* Runs the statement for each row, with `name` as that row of the operand m. */
#define DOWN_ROWS(height, name, m, dtype, may_repeat, ...)                                         \
    do {                                                                                           \
        (m).row_stride *= (m).rows > 1;                                                            \
        if ((may_repeat) && (m).cols == 1) {                                                       \
            for (int64_t row = 0; row < (height); row++) {                                         \
                const spread_row name = spread(&(m), dtype, row, true);                            \
                __VA_ARGS__;                                                                       \
            }                                                                                      \
        } else {                                                                                   \
            for (int64_t row = 0; row < (height); row++) {                                         \
                const spread_row name = spread(&(m), dtype, row, false);                           \
                __VA_ARGS__;                                                                       \
            }                                                                                      \
        }                                                                                          \
    } while (0)

/* Makes one long row of each, if that keeps their elements together. b may be spread. */
INLINE void join_rows(matrix *to, matrix *a, matrix *b) {
    const bool b_is_scalar = b->rows == 1 && b->cols == 1;
    if (!is_dense(to) || !is_dense(a) ||
        !(b_is_scalar || (is_dense(b) && b->rows == to->rows && b->cols == to->cols)))
        return;
    to->cols = a->cols = to->rows * to->cols;
    b->cols *= b->rows;
    to->rows = a->rows = b->rows = 1;
}

typedef vec_bits (*lane_operation)(vec_bits a, vec_bits b, tr_dtype dtype);

INLINE vec_bits lanes_add(vec_bits a, vec_bits b, tr_dtype dtype) {
    return is_float(dtype) ? (vec_bits)((vec)a + (vec)b) : a + b;
}

INLINE vec_bits lanes_max(vec_bits a, vec_bits b, tr_dtype dtype) {
    return is_float(dtype) ? (vec_bits)vec_max((vec)a, (vec)b) : integer_max(a, b);
}

INLINE vec_bits lanes_min(vec_bits a, vec_bits b, tr_dtype dtype) {
    return is_float(dtype) ? (vec_bits)vec_min((vec)a, (vec)b) : integer_min(a, b);
}

#endif
