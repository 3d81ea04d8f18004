/* Instructions that work on each element by itself. */
#include "tile/math/functions.h"
#include "tile/math/integers.h"

/* to = operation(a, b) along one row. With `b_repeats`, b is a single element. */
INLINE void map_row(char *to, tr_dtype to_dtype, const char *a, const char *b, tr_dtype dtype,
                    int64_t cols, bool b_repeats, vec_operation operation) {
    const int64_t to_size = float_size(to_dtype), size = float_size(dtype);
    const vec repeated = b_repeats ? load_splat(b, dtype) : splat(0);
    int64_t col = 0;
    for (; col + LANES <= cols; col += LANES) {
        const vec y = b_repeats ? repeated : load(b + col * size, dtype, LANES);
        store(to + col * to_size, to_dtype, LANES,
              operation(load(a + col * size, dtype, LANES), y));
    }
    if (col < cols) {
        const vec y = b_repeats ? repeated : load(b + col * size, dtype, cols - col);
        store(to + col * to_size, to_dtype, cols - col,
              operation(load(a + col * size, dtype, cols - col), y));
    }
}

/* b has the shape of a, or is a row, a column or a scalar (whose strides are zero). */
INLINE void map_as(tr_dtype to_dtype, tr_dtype dtype, const matrix *to, const matrix *a,
                   const matrix *b, vec_operation operation) {
    const bool b_is_scalar = b->col_stride == 0, b_repeats = b_is_scalar || b->cols < to->cols;
    const bool one_row = is_dense(to) && is_dense(a) &&
                         (b_repeats ? b_is_scalar : is_dense(b) && b->rows == to->rows);
    const int64_t rows = one_row ? 1 : to->rows, cols = one_row ? to->rows * to->cols : to->cols;
    const matrix result = *to, left = *a, right = *b; /* copies, which no store can alias */
    const int64_t b_stride = right.rows == 1 ? 0 : right.row_stride;
    for (int64_t row = 0; row < rows; row++) {
        char *to_row = result.data + row * result.row_stride * float_size(to_dtype);
        const char *a_row = left.data + row * left.row_stride * float_size(dtype);
        const char *b_row = right.data + row * b_stride * float_size(dtype);
        if (b_repeats)
            map_row(to_row, to_dtype, a_row, b_row, dtype, cols, true, operation);
        else
            map_row(to_row, to_dtype, a_row, b_row, dtype, cols, false, operation);
    }
}

/* f32 gets loops of its own. The other dtypes share loops that test for them. */
INLINE void map(const matrix *to, const matrix *a, const matrix *b, vec_operation operation) {
    if (to->dtype == TR_F32 && a->dtype == TR_F32)
        map_as(TR_F32, TR_F32, to, a, b, operation);
    else
        map_as(to->dtype, a->dtype, to, a, b, operation);
}

/* Integers are rarer still, so all their operations share one loop. */
static __attribute__((noinline)) void map_integers(matrix to, matrix a, matrix b,
                                                   integer_operation operation) {
    FOR_EACH_VECTOR(to) {
        const vec_bits x = load_spread_integers(&a, row, col, count);
        store_integers(matrix_at(&to, row, col), to.dtype, count,
                       operation(x, load_spread_integers(&b, row, col, count)));
    }
}

/* Doubles divide 32-bit integers exactly enough to truncate, and do it in vectors. */
INLINE vec_bits quotient(vec_bits a, vec_bits b) {
    typedef double vec_double __attribute__((vector_size(2 * VECTOR_BYTES)));
    /* Dividing by 0 gives 0. Dividing by -1 is done apart, since it may overflow. */
    const vec_bits by_zero = (vec_bits)(b == 0), negates = (vec_bits)(b == UINT32_MAX);
    const vec_int divisor = (vec_int)blend_bits(by_zero | negates, splat_bits(1), b);
    const vec_double exact = __builtin_convertvector((vec_int)a, vec_double) /
                             __builtin_convertvector(divisor, vec_double);
    return blend_bits(negates, -a, (vec_bits) __builtin_convertvector(exact, vec_int)) & ~by_zero;
}

/* Each defines an instruction from expressions in the vectors a and b. b is the last operand, which
 * is a itself in a unary instruction. */
#define UNUSED __attribute__((unused))
#define OF_FLOATS(name, expression)                                                                \
    INLINE vec name##_floats(vec a, UNUSED vec b) { return expression; }
#define FLOATS_ONLY(name, expression)                                                              \
    OF_FLOATS(name, expression)                                                                    \
    MATH(name) { map(&operands[0], &operands[1], &operands[1], name##_floats); }
#define ELEMENTWISE(name, last, of_floats, of_integers)                                            \
    OF_FLOATS(name, of_floats)                                                                     \
    static vec_bits name##_integers(vec_bits a, UNUSED vec_bits b) { return of_integers; }         \
    MATH(name) {                                                                                   \
        if (is_float(operands[0].dtype))                                                           \
            map(&operands[0], &operands[1], &operands[last], name##_floats);                       \
        else                                                                                       \
            map_integers(operands[0], operands[1], operands[last], name##_integers);               \
    }
#define UNARY(name, ...) ELEMENTWISE(name, 1, __VA_ARGS__)
#define BINARY(name, ...) ELEMENTWISE(name, 2, __VA_ARGS__)

BINARY(add, (a + b), (a + b))
BINARY(sub, (a - b), (a - b))
BINARY(mul, (a * b), (a * b))
BINARY(div, (a / b), quotient(a, b))
BINARY(div_reversed, (b / a), quotient(b, a))
BINARY(max, vec_max(a, b), integer_max(a, b))
BINARY(min, vec_min(a, b), integer_min(a, b))
UNARY(neg, (-a), (-a))
UNARY(abs, vec_abs(a), integer_max(a, -a))
UNARY(recip, (1 / a), quotient(splat_bits(1), a))
FLOATS_ONLY(exp, vec_exp(a))
FLOATS_ONLY(log, vec_log(a))
FLOATS_ONLY(sqrt, vec_sqrt(a))
FLOATS_ONLY(rsqrt, (1 / vec_sqrt(a)))
FLOATS_ONLY(convert, a)
