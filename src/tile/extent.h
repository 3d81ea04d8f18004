/* Where in memory a view or a matrix lies. */
#ifndef TILERUN_TILE_EXTENT_H
#define TILERUN_TILE_EXTENT_H

#include "tile/math/matrix.h"

/* Bytes begin..end-1, by host address. */
typedef struct byte_range {
    uintptr_t begin, end;
} byte_range;

static inline bool ranges_meet(byte_range a, byte_range b) {
    return a.begin < b.end && b.begin < a.end;
}

/* Widens a range that holds one element to hold `count` of them, `stride` bytes apart. */
static inline void extend_range(byte_range *range, int64_t count, int64_t stride) {
    const int64_t reach = (count - 1) * stride;
    range->begin += (uintptr_t)(reach < 0 ? reach : 0);
    range->end += (uintptr_t)(reach < 0 ? 0 : reach);
}

static inline byte_range tensor_bytes(const tr_tensor *t) {
    const int64_t size = tr_dtype_size(t->dtype);
    byte_range range = {(uintptr_t)t->data, (uintptr_t)t->data + (uintptr_t)size};
    for (int d = 0; d < t->rank; d++) {
        if (t->shape[d] == 0)
            return (byte_range){0, 0};
        extend_range(&range, t->shape[d], t->stride[d] * size);
    }
    return range;
}

INLINE byte_range matrix_bytes(const matrix *m) {
    const int64_t size = tr_dtype_size(m->dtype);
    byte_range range = {(uintptr_t)m->data, (uintptr_t)m->data + (uintptr_t)size};
    extend_range(&range, m->rows, m->row_stride * size);
    extend_range(&range, m->cols, m->col_stride * size);
    return range;
}

static inline tr_tensor matrix_view(const matrix *m) {
    return (tr_tensor){.data = m->data,
                       .shape = {m->rows, m->cols},
                       .stride = {m->row_stride, m->col_stride},
                       .dtype = m->dtype,
                       .rank = 2};
}

#endif
