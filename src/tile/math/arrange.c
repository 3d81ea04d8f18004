/* Instructions that fill a tile or rearrange elements, and care only for their size. */
#include "tile/math/functions.h"
#include "tile/math/lanes.h"

INLINE void fill_rows_as(int64_t size, matrix to, matrix values) {
    const bool one_row = is_dense(&to) && values.row_stride == 0 && values.rows == 1;
    const int64_t rows = one_row ? 1 : to.rows, bytes = (one_row ? to.rows : 1) * to.cols * size;
    for (int64_t row = 0; row < rows; row++) {
        const vec pattern = (vec)pattern_of(values.data + row * values.row_stride * size, size);
        char *target = to.data + row * to.row_stride * size;
        int64_t done = 0;
        for (; done + VECTOR_BYTES <= bytes; done += VECTOR_BYTES)
            store_bytes(target + done, pattern, VECTOR_BYTES);
        if (size == 1 && bytes % 2)
            target[bytes - 1] = (char)((vec_bits)pattern)[0];
        if (done < bytes)
            store_bytes(target + done, pattern, (bytes - done) & ~1);
    }
}

/* `values` is a column, or a scalar (whose strides are zero). */
static void fill_rows(matrix to, matrix values) {
    SPECIALISE(dtype, INTEGERS, bits_like(to.dtype),
               fill_rows_as(tr_dtype_size(dtype), is_by_columns(&to) ? transposed(to) : to, values))
}

static void copy_into(const matrix *to, int64_t col, const matrix *from,
                      math_workspace *workspace) {
    MATH_NAME(copy)
    ((const matrix[]){window_of(to, 0, col, from->rows, from->cols), *from}, workspace);
}

MATH(nothing) { (void)operands; }

MATH(fill) { fill_rows(operands[0], operands[1]); }

MATH(fill_pad) {
    const matrix *to = &operands[0], *from = &operands[1];
    copy_into(to, 0, from, workspace);
    if (from->cols < to->cols)
        fill_rows(window_of(to, 0, from->cols, from->rows, to->cols - from->cols), operands[2]);
    if (from->rows < to->rows)
        fill_rows(window_of(to, from->rows, 0, to->rows - from->rows, to->cols), operands[2]);
}

MATH(repeat_row) {
    matrix repeated = operands[1];
    repeated.rows = operands[0].rows;
    repeated.row_stride = 0;
    copy_into(&operands[0], 0, &repeated, workspace);
}

MATH(concat) {
    copy_into(&operands[0], 0, &operands[1], workspace);
    copy_into(&operands[0], operands[1].cols, &operands[2], workspace);
}

MATH(sequence) {
    const matrix to = operands[0];
    const vec_bits start = splat_bits(load_integers(operands[1].data, to.dtype, 1)[0]);
    const uint32_t step = (uint32_t)workspace->mode;
    SPECIALISE(dtype, INTEGERS, bits_like(to.dtype),
               ALONG_ROW(to.cols, store_integers(element_at(&to, dtype, 0, col), dtype, count,
                                                 start + (lane_numbers() + (uint32_t)col) * step)))
}

INLINE void gather_as(matrix to, const char *from, matrix indices, int64_t size) {
    for (int64_t row = 0; row < to.rows; row++) {
        char *target = matrix_at(&to, row, 0);
        const char *offsets = matrix_at(&indices, row, 0);
        for (int64_t col = 0; col < to.cols; col++) {
            uint32_t offset;
            memcpy(&offset, offsets + col * 4, sizeof offset);
            memcpy(target + col * size, from + offset * size, (size_t)size);
        }
    }
}

MATH(gather) {
    SPECIALISE(dtype, INTEGERS, bits_like(operands[0].dtype),
               gather_as(operands[0], operands[1].data, operands[2], tr_dtype_size(dtype)))
}
