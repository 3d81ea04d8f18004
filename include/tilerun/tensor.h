/* Tensors: strided views of memory. Everything here is a pure function, safe on any thread. */
#ifndef TILERUN_TENSOR_H
#define TILERUN_TENSOR_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#if __has_attribute(noplt) /* saves a jump on each call */
#define TR_API __attribute__((visibility("default"), noplt))
#else
#define TR_API __attribute__((visibility("default")))
#endif

#ifdef __cplusplus
extern "C" {
#endif

#define TR_MAX_RANK 5

typedef enum tr_dtype {
    TR_F32 = 1,
    TR_F16,
    TR_BF16,
    TR_F64,
    TR_I8,
    TR_I16,
    TR_I32,
    TR_I64,
    TR_U8,
    TR_U16,
    TR_U32,
    TR_U64,
} tr_dtype;

/* Bytes in one element, or 0 for a value that is no dtype. */
static inline int64_t tr_dtype_size(tr_dtype dtype) {
    static const uint8_t sizes[] = {0, 4, 2, 2, 8, 1, 2, 4, 8, 1, 2, 4, 8};
    return (size_t)dtype < sizeof sizes ? sizes[dtype] : 0;
}

/* "f32", "bf16", "i8" and so on. */
TR_API const char *tr_dtype_name(tr_dtype dtype);

/* One element to and from a double. Floats round to nearest even; integers truncate and
 * saturate, and NaN becomes 0. */
TR_API double tr_to_double(tr_dtype dtype, const void *element);
TR_API void tr_from_double(tr_dtype dtype, void *element, double value);

/* One number per dimension: sizes, strides or an order of dimensions. */
typedef struct tr_shape {
    int rank;
    int64_t dim[TR_MAX_RANK];
} tr_shape;

/* TR_SHAPE(8, 64) is a tr_shape, in C and in C++. */
#define TR_SHAPE(...)                                                                              \
    TR_SHAPE_PADDED(TR_NINTH(__VA_ARGS__, 8, 7, 6, 5, 4, 3, 2, 1, 0), __VA_ARGS__, 0, 0, 0, 0, 0)
#define TR_NINTH(a, b, c, d, e, f, g, h, ninth, ...) ninth
#define TR_SHAPE_PADDED(rank, a, b, c, d, e, ...) tr_shape_of(rank, a, b, c, d, e)

static inline tr_shape tr_shape_of(int rank, int64_t a, int64_t b, int64_t c, int64_t d,
                                   int64_t e) {
    tr_shape shape = {rank, {a, b, c, d, e}};
    return shape;
}

/* A view, passed by value; it owns nothing. A call that cannot make its view returns an invalid
 * one. Views of an invalid view keep its cause, and tr_submit reports it. */
typedef struct tr_tensor {
    void *data; /* the first element */
    int64_t shape[TR_MAX_RANK];
    int64_t stride[TR_MAX_RANK]; /* in elements; may be zero or negative */
    tr_dtype dtype;
    int16_t rank;
    int16_t fault;  /* private: why the view is invalid, or 0 */
    uint64_t scope; /* private: the scope that owns the memory, or 0 for the caller's own */
} tr_tensor;

/* The caller's memory, which must stay allocated until the tasks that use it finish. A column-major
 * m x n matrix has strides TR_SHAPE(1, ld). */
TR_API tr_tensor tr_wrap_strided(const void *data, tr_dtype dtype, tr_shape shape,
                                 tr_shape strides);

/* The same, row-major. */
static inline tr_tensor tr_wrap(const void *data, tr_dtype dtype, tr_shape shape);

/* Every step-th index of begin..end-1 along dim. The step is 1 or more; the range may be empty. */
TR_API tr_tensor tr_slice_step(tr_tensor t, int dim, int64_t begin, int64_t end, int64_t step);

/* Indices begin..end-1 along dim. */
static inline tr_tensor tr_slice(tr_tensor t, int dim, int64_t begin, int64_t end);

/* `rows` by `cols` of the first two dimensions, from (row, col). It stops at the tensor's edges, so
 * the last tiles of a sweep come out ragged. */
static inline tr_tensor tr_box(tr_tensor t, int64_t row, int64_t col, int64_t rows, int64_t cols);

/* One index along dim, with that dimension removed. */
static inline tr_tensor tr_select(tr_tensor t, int dim, int64_t index);

/* Swaps two dimensions. */
TR_API tr_tensor tr_transpose(tr_tensor t, int dim_a, int dim_b);

/* Dimension i of the result is dimension order.dim[i] of t. */
TR_API tr_tensor tr_permute(tr_tensor t, tr_shape order);

/* The same elements in row-major order under another shape, of which one size may be -1 for
 * "the rest". It never copies: a shape that strides cannot express gives an invalid view. */
TR_API tr_tensor tr_reshape(tr_tensor t, tr_shape shape);

/* How many elements the view has; 0 if it is invalid. */
TR_API int64_t tr_element_count(const tr_tensor *t);

/* Whether the view is valid. If it is not and `why` is not NULL, the cause is written there. */
TR_API bool tr_valid(const tr_tensor *t, char *why, size_t why_size);

/* Whether two views share a byte: the test that orders tasks. It is exact for boxes of one array.
 * For exotic pairs of strides it may say yes when they do not, and never the reverse. */
TR_API bool tr_overlap(const tr_tensor *a, const tr_tensor *b);

/* ---- Inline, because programs make a view or two for every argument of every task ----
 * Each handles the plain case and leaves the rest, errors included, to the general function. */

#define TR_INLINE static inline __attribute__((always_inline))

#ifdef __CUDACC__ /* nvcc warns of the pragma */
#define TR_EACH_DIMENSION
#else
#define TR_EACH_DIMENSION _Pragma("GCC unroll 5")
#endif

/* A copy by fields, which lets a view stay in registers where a copy of the whole would not. */
TR_INLINE tr_tensor tr_by_fields(const tr_tensor *t) {
    tr_tensor copy = {t->data,
                      {t->shape[0], t->shape[1], t->shape[2], t->shape[3], t->shape[4]},
                      {t->stride[0], t->stride[1], t->stride[2], t->stride[3], t->stride[4]},
                      t->dtype,
                      t->rank,
                      t->fault,
                      t->scope};
    return copy;
}

TR_INLINE tr_tensor tr_wrap(const void *data, tr_dtype dtype, tr_shape shape) {
    tr_tensor t = {(void *)data, {0}, {0}, dtype, (int16_t)shape.rank, 0, 0};
    bool is_plain = data && tr_dtype_size(dtype) && shape.rank >= 0 && shape.rank <= TR_MAX_RANK;
    int64_t count = 1;
    TR_EACH_DIMENSION
    for (int d = TR_MAX_RANK - 1; d >= 0; d--) {
        if (d >= shape.rank)
            continue;
        t.shape[d] = shape.dim[d];
        t.stride[d] = count;
        is_plain &= shape.dim[d] > 0 && !__builtin_mul_overflow(count, shape.dim[d], &count);
    }
    if (__builtin_expect(!is_plain || count > INT32_MAX, 0)) {
        tr_tensor general = tr_wrap_strided(data, dtype, shape,
                                            tr_shape_of(shape.rank, t.stride[0], t.stride[1],
                                                        t.stride[2], t.stride[3], t.stride[4]));
        t = tr_by_fields(&general);
    }
    return tr_by_fields(&t);
}

TR_INLINE tr_tensor tr_slice(tr_tensor t, int dim, int64_t begin, int64_t end) {
    tr_tensor part = tr_by_fields(&t);
    if (__builtin_expect(dim >= 0 && dim < part.rank && dim < TR_MAX_RANK && begin >= 0 &&
                             begin < end && end <= part.shape[dim] && part.data,
                         1)) {
        part.data = (char *)part.data + begin * part.stride[dim] * tr_dtype_size(part.dtype);
        part.shape[dim] = end - begin;
    } else {
        tr_tensor general = tr_slice_step(tr_by_fields(&part), dim, begin, end, 1);
        part = tr_by_fields(&general);
    }
    return tr_by_fields(&part);
}

TR_API tr_tensor tr_select_general(tr_tensor t, int dim, int64_t index);

TR_INLINE tr_tensor tr_select(tr_tensor t, int dim, int64_t index) {
    tr_tensor part = tr_by_fields(&t);
    if (__builtin_expect(dim >= 0 && dim < part.rank && dim < TR_MAX_RANK && index >= 0 &&
                             index < part.shape[dim] && part.data,
                         1)) {
        part.data = (char *)part.data + index * part.stride[dim] * tr_dtype_size(part.dtype);
        part.rank--;
        TR_EACH_DIMENSION
        for (int d = 0; d < TR_MAX_RANK; d++) {
            if (d < dim)
                continue;
            part.shape[d] = d + 1 < TR_MAX_RANK ? part.shape[d + 1] : 0;
            part.stride[d] = d + 1 < TR_MAX_RANK ? part.stride[d + 1] : 0;
        }
    } else {
        tr_tensor general = tr_select_general(tr_by_fields(&part), dim, index);
        part = tr_by_fields(&general);
    }
    return tr_by_fields(&part);
}

TR_INLINE int64_t tr_clipped_end(int64_t begin, int64_t count, int64_t size) {
    int64_t end;
    return __builtin_add_overflow(begin, count, &end) ? (count < 0 ? count : size)
           : end < size                               ? end
                                                      : size;
}

TR_INLINE tr_tensor tr_box(tr_tensor t, int64_t row, int64_t col, int64_t rows, int64_t cols) {
    return tr_slice(tr_slice(t, 0, row, tr_clipped_end(row, rows, t.shape[0])), 1, col,
                    tr_clipped_end(col, cols, t.shape[1]));
}

#ifdef __cplusplus
}
#endif
#endif
