/* Loads, stores and moves, between any strides. */
#include "base/copy.h"
#include "tile/math/functions.h"
#include "tile/math/vector.h"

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
        if (bytes > LONG_ROW_BYTES || bytes % 2) {
            copy_long_run(target, source, (size_t)bytes);
            continue;
        }
        int64_t done = 0;
        for (; done + VECTOR_BYTES <= bytes; done += VECTOR_BYTES)
            store_bytes(target + done, load_bytes(source + done, VECTOR_BYTES), VECTOR_BYTES);
        if (done < bytes)
            store_bytes(target + done, load_bytes(source + done, bytes - done), bytes - done);
    }
}

/* A square of LANES x LANES elements of 2 or 4 bytes. Strides are in bytes. */
INLINE void transpose_square(char *to, int64_t to_stride, const char *from, int64_t from_stride,
                             int64_t size) {
    vec v[LANES];
    UNROLL for (int i = 0; i < LANES; i++) { /* loading as bf16 only shifts the bits */
        v[i] = load(from + i * from_stride, size == 4 ? TR_F32 : TR_BF16, LANES);
    }
    transpose(v);
    UNROLL for (int i = 0; i < LANES; i++) {
        const vec_halves halves = __builtin_convertvector((vec_bits)v[i] >> 16, vec_halves);
        if (size == 4)
            store(to + i * to_stride, TR_F32, LANES, v[i]);
        else
            memcpy(to + i * to_stride, &halves, sizeof halves);
    }
}

/* From contiguous columns to contiguous rows. At a ragged edge, the last square moves back. */
INLINE void copy_squares(matrix to, matrix from, int64_t size) {
    for (int64_t j = 0; j < to.cols; j += LANES) {
        for (int64_t i = 0; i < to.rows; i += LANES) {
            const int64_t row = i + LANES > to.rows ? to.rows - LANES : i;
            const int64_t col = j + LANES > to.cols ? to.cols - LANES : j;
            transpose_square(to.data + (row * to.row_stride + col) * size, to.row_stride * size,
                             from.data + (col * from.col_stride + row) * size,
                             from.col_stride * size, size);
        }
    }
}

INLINE void copy_elements(matrix to, matrix from, int64_t size) {
    for (int64_t col = 0; col < to.cols; col++)
        for (int64_t row = 0; row < to.rows; row++)
            memcpy(to.data + (row * to.row_stride + col * to.col_stride) * size,
                   from.data + (row * from.row_stride + col * from.col_stride) * size,
                   (size_t)size);
}

INLINE void copy_rearranged(const matrix *to, const matrix *from, int64_t size) {
    const bool has_squares = (size == 2 || size == 4) && to->rows >= LANES && to->cols >= LANES;
    const bool to_rows = to->col_stride == 1 && from->row_stride == 1;
    if (has_squares && (to_rows || (to->row_stride == 1 && from->col_stride == 1)))
        copy_squares(to_rows ? *to : transposed(*to), to_rows ? *from : transposed(*from), size);
    else if (to->cols == 1)
        copy_elements(*to, *from, size);
    else
        copy_elements(transposed(*to), transposed(*from), size);
}

static void copy_same_dtype(const matrix *to, const matrix *from) {
    const int64_t size = tr_dtype_size(to->dtype);
    if (to->col_stride == 1 && from->col_stride == 1 && to->cols > 1)
        copy_runs(to->data, to->row_stride * size, from->data, from->row_stride * size, to->rows,
                  to->cols * size);
    else if (to->row_stride == 1 && from->row_stride == 1)
        copy_runs(to->data, to->col_stride * size, from->data, from->col_stride * size, to->cols,
                  to->rows * size);
    else if (size == 4)
        copy_rearranged(to, from, 4);
    else if (size == 2)
        copy_rearranged(to, from, 2);
    else
        copy_elements(*to, *from, size);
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
