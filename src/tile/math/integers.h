/* Integers of up to 32 bits, widened to the lanes of a vector. */
#ifndef TILERUN_TILE_MATH_INTEGERS_H
#define TILERUN_TILE_MATH_INTEGERS_H

#include "tile/math/vector.h"

/* Signed, for comparing and converting. Arithmetic that wraps round is done in vec_bits. */
typedef int32_t vec_int __attribute__((vector_size(VECTOR_BYTES)));
typedef int16_t vec_shorts __attribute__((vector_size(VECTOR_BYTES / 2)));
typedef int8_t vec_bytes __attribute__((vector_size(VECTOR_BYTES / 4)));

typedef vec_bits (*integer_operation)(vec_bits a, vec_bits b);

INLINE bool is_float(tr_dtype dtype) {
    return dtype == TR_F32 || dtype == TR_F16 || dtype == TR_BF16;
}

INLINE vec_bits splat_bits(uint32_t x) { return (vec_bits){0} + x; }
INLINE vec_bits lane_numbers(void) { return (vec_bits){EACH_LANE(INDEX)}; }
INLINE vec_bits blend_bits(vec_bits mask, vec_bits a, vec_bits b) {
    return (mask & a) | (~mask & b);
}

/* memcpy, with a constant size in the usual case. */
INLINE void copy_up_to(void *to, const void *from, int64_t bytes, int64_t usual) {
    if (bytes == usual)
        memcpy(to, from, (size_t)usual);
    else
        memcpy(to, from, (size_t)bytes);
}

/* `count` elements of any dtype of up to 32 bits, with zeros after them. Signs are extended, except
 * from u8, the only unsigned dtype that is ever computed with. */
INLINE vec_bits load_integers(const char *from, tr_dtype dtype, int64_t count) {
    const int64_t size = tr_dtype_size(dtype);
    if (size == 4)
        return (vec_bits)(count == LANES ? load_bytes(from, VECTOR_BYTES)
                                         : load_bytes(from, count * 4));
    vec_shorts shorts = {0};
    if (size == 2) {
        copy_up_to(&shorts, from, count * 2, sizeof shorts);
    } else {
        vec_bytes bytes = {0};
        copy_up_to(&bytes, from, count, sizeof bytes);
        shorts = __builtin_convertvector(bytes, vec_shorts);
    }
    const vec_bits lanes = (vec_bits) __builtin_convertvector(shorts, vec_int);
    return dtype == TR_U8 ? lanes & 0xff : lanes;
}

/* Stores the low bits of each lane. */
INLINE void store_integers(char *to, tr_dtype dtype, int64_t count, vec_bits x) {
    const int64_t size = tr_dtype_size(dtype);
    const vec_shorts shorts = __builtin_convertvector(x, vec_shorts);
    const vec_bytes bytes = __builtin_convertvector(shorts, vec_bytes);
    if (size == 4)
        copy_up_to(to, &x, count * 4, sizeof x);
    else if (size == 2)
        copy_up_to(to, &shorts, count * 2, sizeof shorts);
    else
        copy_up_to(to, &bytes, count, sizeof bytes);
}

/* Lanes of an operand at an element of the result. A column, a row or a scalar is repeated. */
INLINE vec_bits load_spread_integers(const matrix *m, int64_t row, int64_t col, int64_t count) {
    const char *start = matrix_at(m, m->rows == 1 ? 0 : row, m->cols == 1 ? 0 : col);
    return m->cols == 1 ? splat_bits(load_integers(start, m->dtype, 1)[0])
                        : load_integers(start, m->dtype, count);
}

/* The same for floats. */
INLINE vec load_spread(const matrix *m, int64_t row, int64_t col, int64_t count) {
    const char *start = matrix_at(m, m->rows == 1 ? 0 : row, m->cols == 1 ? 0 : col);
    return m->cols == 1     ? load_splat(start, m->dtype)
           : count == LANES ? load(start, m->dtype, LANES)
                            : load(start, m->dtype, count);
}

/* Runs its statement for each vector of a matrix: `count` elements that start at (row, col). */
#define FOR_EACH_VECTOR(m)                                                                         \
    for (int64_t row = 0; row < (m).rows; row++)                                                   \
        for (int64_t col = 0, count; (count = at_most((m).cols - col, LANES)) > 0; col += LANES)

static inline vec_bits integer_add(vec_bits a, vec_bits b) { return a + b; }
static inline vec_bits integer_max(vec_bits a, vec_bits b) {
    return blend_bits((vec_bits)((vec_int)a > (vec_int)b), a, b);
}
static inline vec_bits integer_min(vec_bits a, vec_bits b) {
    return blend_bits((vec_bits)((vec_int)a < (vec_int)b), a, b);
}

#endif
