/* Instructions that work on each element by itself. */
#include "tile/math/functions.h"
#include "tile/math/vector.h"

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

/* b has the shape of a, or is a column, or is a scalar (whose strides are zero). */
INLINE void map_as(tr_dtype to_dtype, tr_dtype dtype, const matrix *to, const matrix *a,
                   const matrix *b, vec_operation operation) {
    const bool b_is_scalar = b->col_stride == 0, b_repeats = b_is_scalar || b->cols < to->cols;
    const bool one_row = is_dense(to) && is_dense(a) && (b_repeats ? b_is_scalar : is_dense(b));
    const int64_t rows = one_row ? 1 : to->rows, cols = one_row ? to->rows * to->cols : to->cols;
    const matrix result = *to, left = *a, right = *b; /* copies, which no store can alias */
    for (int64_t row = 0; row < rows; row++) {
        char *to_row = result.data + row * result.row_stride * float_size(to_dtype);
        const char *a_row = left.data + row * left.row_stride * float_size(dtype);
        const char *b_row = right.data + row * right.row_stride * float_size(dtype);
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

/* Each defines an instruction from an expression in the vectors a and b. */
#define ELEMENTWISE(name, a_operand, b_operand, expression)                                        \
    INLINE vec name##_lanes(__attribute__((unused)) vec a, __attribute__((unused)) vec b) {        \
        return expression;                                                                         \
    }                                                                                              \
    MATH(name) { map(&operands[0], &operands[a_operand], &operands[b_operand], name##_lanes); }
#define UNARY(name, expression) ELEMENTWISE(name, 1, 1, expression)
#define BINARY(name, expression) ELEMENTWISE(name, 1, 2, expression)

BINARY(add, (a + b))
BINARY(sub, (a - b))
BINARY(mul, (a * b))
BINARY(div, (a / b))
BINARY(max, vec_max(a, b))
BINARY(min, vec_min(a, b))
UNARY(exp, vec_exp(a))
UNARY(convert, a)
ELEMENTWISE(expand, 0, 1, b)
