/* Loads, stores and moves, between any strides. */
#include "base/copy.h"
#include "tile/math/functions.h"
#include "tile/math/lanes.h"

/* Past this many bytes, memcpy repays the cost of calling it. */
enum { LONG_ROW_BYTES = 1024 };

/* `rows` runs of bytes. Strides are in bytes. */
static void copy_runs(char *to, int64_t to_stride, const char *from, int64_t from_stride,
                      int64_t rows, int64_t bytes) {
    if (to_stride == bytes && from_stride == bytes) {
        bytes *= rows;
        rows = 1;
    }
    for (int64_t row = 0; row < rows; row++) {
        char *target = to + row * to_stride;
        const char *source = from + row * from_stride;
        if (bytes > LONG_ROW_BYTES) {
            copy_long_run(target, source, (size_t)bytes);
            continue;
        }
        int64_t done = 0;
        for (; done + VECTOR_BYTES <= bytes; done += VECTOR_BYTES)
            store_bytes(target + done, load_bytes(source + done, VECTOR_BYTES), VECTOR_BYTES);
        const int64_t even = (bytes - done) & ~1;
        if (even)
            store_bytes(target + done, load_bytes(source + done, even), even);
        if (bytes % 2)
            target[bytes - 1] = source[bytes - 1];
    }
}

/* Up to LANES x LANES elements, from contiguous columns to contiguous rows. */
INLINE void transpose_square(const matrix *to, const matrix *turned, int64_t row, int64_t col,
                             int64_t rows, int64_t cols, tr_dtype dtype) {
    vec v[LANES];
    UNROLL for (int i = 0; i < LANES; i++) {
        const char *column = element_at(turned, dtype, col + at_most(i, cols - 1), row);
        v[i] = (vec)(dtype == TR_I16 ? zero_extend(load_halves(column, rows))
                                     : load_integers(column, dtype, rows));
    }
    transpose(v);
    UNROLL for (int i = 0; i < LANES; i++) {
        if (i < rows)
            store_integers(element_at(to, dtype, row + i, col), dtype, cols, (vec_bits)v[i]);
    }
}

/* At a ragged edge, the last square moves back if it can. */
INLINE void copy_squares(matrix to, matrix turned, tr_dtype dtype) {
    const int64_t rows = at_most(to.rows, LANES), cols = at_most(to.cols, LANES);
    for (int64_t j = 0; j < to.cols; j += LANES) {
        for (int64_t i = 0; i < to.rows; i += LANES) {
            const int64_t row = at_most(i, to.rows - rows), col = at_most(j, to.cols - cols);
            if (rows == LANES && cols == LANES)
                transpose_square(&to, &turned, row, col, LANES, LANES, dtype);
            else
                transpose_square(&to, &turned, row, col, rows, cols, dtype);
        }
    }
}

/* Down each column in turn. */
INLINE void copy_elements(matrix to, matrix from, int64_t size) {
    for (int64_t col = 0; col < to.cols; col++)
        for (int64_t row = 0; row < to.rows; row++)
            memcpy(to.data + (row * to.row_stride + col * to.col_stride) * size,
                   from.data + (row * from.row_stride + col * from.col_stride) * size,
                   (size_t)size);
}

INLINE void copy_rearranged(const matrix *to, const matrix *from, tr_dtype dtype) {
    const bool has_squares = at_most(to->rows, to->cols) >= 4;
    const bool to_rows = to->col_stride == 1 && from->row_stride == 1;
    if (has_squares && (to_rows || (to->row_stride == 1 && from->col_stride == 1)))
        copy_squares(to_rows ? *to : transposed(*to), to_rows ? transposed(*from) : *from, dtype);
    else if (to->cols == 1)
        copy_elements(*to, *from, tr_dtype_size(dtype));
    else
        copy_elements(transposed(*to), transposed(*from), tr_dtype_size(dtype));
}

static void copy_same_dtype(const matrix *to, const matrix *from) {
    const int64_t size = tr_dtype_size(to->dtype);
    if (to->col_stride == 1 && from->col_stride == 1 && to->cols > 1)
        copy_runs(to->data, to->row_stride * size, from->data, from->row_stride * size, to->rows,
                  to->cols * size);
    else if (to->row_stride == 1 && from->row_stride == 1)
        copy_runs(to->data, to->col_stride * size, from->data, from->col_stride * size, to->cols,
                  to->rows * size);
    else if (size == 8)
        copy_elements(*to, *from, 8);
    else
        SPECIALISE(dtype, INTEGERS, bits_like(to->dtype), copy_rearranged(to, from, dtype))
}

MATH(copy) {
    const matrix *to = &operands[0], *from = &operands[1];
    if (to->dtype == from->dtype) {
        if (to->data != from->data) /* a tile may be moved to itself */
            copy_same_dtype(to, from);
    } else if (to->col_stride == 1) {
        MATH_NAME(convert)(operands, workspace);
    } else {
        const matrix rounded = {
            (char *)workspace->converted, to->rows, to->cols, to->cols, 1, to->dtype};
        MATH_NAME(convert)((const matrix[]){rounded, *from}, workspace);
        copy_same_dtype(to, &rounded);
    }
}
