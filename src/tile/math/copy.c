/* Loads, stores and moves, between any strides. */
#include "tile/math/functions.h"
#include "tile/math/vector.h"

/* Past this many bytes, memcpy repays the cost of calling it. */
enum { LONG_ROW_BYTES = 1024 };

static void copy_rows(matrix to, matrix from) {
    const int64_t size = tr_dtype_size(to.dtype);
    const bool one_row = is_dense(&to) && is_dense(&from);
    const int64_t rows = one_row ? 1 : to.rows, bytes = (one_row ? to.rows : 1) * to.cols * size;
    for (int64_t row = 0; row < rows; row++) {
        char *target = to.data + row * to.row_stride * size;
        const char *source = from.data + row * from.row_stride * size;
        int64_t done = 0;
        for (; bytes <= LONG_ROW_BYTES && done + VECTOR_BYTES <= bytes; done += VECTOR_BYTES)
            store_bytes(target + done, load_bytes(source + done, VECTOR_BYTES), VECTOR_BYTES);
        if (done < bytes)
            memcpy(target + done, source + done, (size_t)(bytes - done));
    }
}

INLINE void copy_elements(matrix to, matrix from, int64_t size) {
    for (int64_t row = 0; row < to.rows; row++)
        for (int64_t col = 0; col < to.cols; col++)
            memcpy(to.data + (row * to.row_stride + col * to.col_stride) * size,
                   from.data + (row * from.row_stride + col * from.col_stride) * size,
                   (size_t)size);
}

static void copy_same_dtype(matrix to, matrix from) {
    const int64_t size = tr_dtype_size(to.dtype);
    if (to.col_stride == 1 && from.col_stride == 1 && to.cols > 1)
        copy_rows(to, from);
    else if (to.row_stride == 1 && from.row_stride == 1)
        copy_rows(transposed(to), transposed(from));
    else if (size == 4)
        copy_elements(to, from, 4);
    else if (size == 2)
        copy_elements(to, from, 2);
    else
        copy_elements(to, from, size);
}

MATH(copy) {
    const matrix to = operands[0], from = operands[1];
    if (to.dtype == from.dtype) {
        if (to.data != from.data) /* a tile may be moved to itself */
            copy_same_dtype(to, from);
    } else if (to.col_stride == 1) {
        MATH_NAME(convert)(operands, workspace);
    } else {
        const matrix rounded = {
            (char *)workspace->repacked_a, to.rows, to.cols, to.cols, 1, to.dtype};
        MATH_NAME(convert)((const matrix[]){rounded, from}, workspace);
        copy_same_dtype(to, rounded);
    }
}
