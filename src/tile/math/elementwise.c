/* Instructions that work on each element by itself. */
#include "tile/math/functions.h"
#include "tile/math/lanes.h"

/* to = operation(a, b), where b may be spread. The matrices are copies, which no store can alias.
 */
INLINE void map(matrix to, matrix a, matrix b, tr_dtype dtype, bool is_binary,
                lane_operation operation) {
    join_rows(&to, &a, &b);
    DOWN_ROWS(
        to.rows, right, b, dtype, is_binary,
        ALONG_ROW(to.cols,
                  store_lanes(element_at(&to, dtype, row, col), dtype, count,
                              operation(load_lanes(element_at(&a, dtype, row, col), dtype, count),
                                        load_along(right, dtype, col, count), dtype))));
}

/* Doubles divide 32-bit integers exactly enough to truncate, as floats do smaller ones. */
INLINE vec_bits quotient(vec_bits a, vec_bits b, tr_dtype dtype) {
    typedef double vec_double __attribute__((vector_size(2 * VECTOR_BYTES)));
    /* Dividing by 0 gives 0. Dividing by -1 is done apart, since it may overflow. */
    const vec_bits by_zero = (vec_bits)(b == 0), negates = (vec_bits)(b == UINT32_MAX);
    const vec_int divisor = (vec_int)blend_bits(by_zero | negates, splat_bits(1), b);
#define DIVIDED_AS(type)                                                                           \
    __builtin_convertvector(__builtin_convertvector((vec_int)a, type) /                            \
                                __builtin_convertvector(divisor, type),                            \
                            vec_int)
    /* NOLINTNEXTLINE(bugprone-branch-clone): the types differ */
    const vec_int truncated = dtype == TR_I32 ? DIVIDED_AS(vec_double) : DIVIDED_AS(vec);
    return blend_bits(negates, -a, (vec_bits)truncated) & ~by_zero;
}

/* Each defines an instruction from expressions in the floats a and b, and the integers i and j. b
 * and j are the last operand, which in a unary instruction is the only one. */
#define FROM_LANES(name, set, last)                                                                \
    MATH(name) {                                                                                   \
        SPECIALISE(                                                                                \
            dtype, set, operands[0].dtype,                                                         \
            map(operands[0], operands[1], operands[last], dtype, (last) == 2, lanes_##name))       \
    }
#define ELEMENTWISE(name, set, last, of_floats, of_integers)                                       \
    INLINE vec_bits lanes_##name(vec_bits i, vec_bits j, tr_dtype dtype) {                         \
        __attribute__((unused)) const vec a = (vec)i, b = (vec)j;                                  \
        return is_float(dtype) ? (vec_bits)(of_floats) : (of_integers);                            \
    }                                                                                              \
    FROM_LANES(name, set, last)
#define UNARY(name, ...) ELEMENTWISE(name, SIGNED, 1, __VA_ARGS__)
#define BINARY(name, ...) ELEMENTWISE(name, SIGNED, 2, __VA_ARGS__)
#define REALS_ONLY(name, expression) ELEMENTWISE(name, REALS, 1, expression, i)

FROM_LANES(add, SIGNED, 2)
FROM_LANES(max, SIGNED, 2)
FROM_LANES(min, SIGNED, 2)
BINARY(sub, (a - b), (i - j))
BINARY(mul, (a * b), (i * j))
BINARY(div, (a / b), quotient(i, j, dtype))
BINARY(div_reversed, (b / a), quotient(j, i, dtype))
UNARY(neg, (-a), (-i))
UNARY(abs, vec_abs(a), integer_max(i, -i))
UNARY(recip, (1 / a), quotient(splat_bits(1), i, dtype))
REALS_ONLY(exp, vec_exp(a))
REALS_ONLY(log, vec_log(a))
REALS_ONLY(sqrt, vec_sqrt(a))
REALS_ONLY(rsqrt, (1 / vec_sqrt(a)))
