#include "tensor/view.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define N "%" PRId64

static const char *const fault_messages[FAULT_COUNT] = {
    [FAULT_DTYPE] = N " is not a dtype (was the tensor initialised?)",
    [FAULT_RANK] = "rank " N " is outside 0..5",
    [FAULT_NULL] = "its data pointer is NULL",
    [FAULT_NEGATIVE_SIZE] = "dimension " N " has the negative size " N,
    [FAULT_OVERFLOW] = "its size overflows at dimension " N " (size " N ")",
    [FAULT_STRIDE_COUNT] = "it has " N " strides for " N " dimensions",
    [FAULT_DIMENSION] = "dimension " N " is out of range for a tensor of rank " N,
    [FAULT_RANGE] = "slice " N ":" N " is out of range for dimension " N " of size " N,
    [FAULT_INDEX] = "index " N " is out of range for dimension " N " of size " N,
    [FAULT_STEP] = "slice step " N " is not 1 or more",
    [FAULT_PERMUTATION] = "the order given to permute must name each of " N " dimensions once",
    [FAULT_RESHAPE_COUNT] = "cannot reshape " N " elements into " N,
    [FAULT_RESHAPE_REST] = "cannot reshape " N " elements into rows of " N " to work out size -1",
    [FAULT_RESHAPE_STRIDES] = "its strides cannot express dimension " N
                              " of the reshape; copy it to a dense tensor first",
    [FAULT_NO_MEMORY] = "tr_new found no memory for its " N " bytes",
    [FAULT_REFUSED] = "tr_new was refused",
    [FAULT_NO_BUFFER] = "tr_domain_buffer found no such buffer",
};

__attribute__((cold)) static bool invalidate(tr_tensor *t, view_fault fault, int64_t a, int64_t b) {
    *t = VIEW_INVALID((int16_t)fault, a, b);
    return false;
}

/* Turns a view that is not valid into one that says why. Returns whether it was valid. */
static inline bool check(tr_tensor *t) {
    if (t->fault > FAULT_NONE && t->fault < FAULT_COUNT)
        return false;
    int64_t size = tr_dtype_size(t->dtype), bytes = size, span = size;
    if (size == 0 || t->fault != FAULT_NONE)
        return invalidate(t, FAULT_DTYPE, t->dtype, 0);
    if (t->rank < 0 || t->rank > TR_MAX_RANK)
        return invalidate(t, FAULT_RANK, t->rank, 0);
    bool empty = false;
    for (int d = t->rank - 1; d >= 0; d--) {
        int64_t count = t->shape[d], reach;
        if (count < 0)
            return invalidate(t, FAULT_NEGATIVE_SIZE, d, count);
        empty |= count == 0;
        if (count > 1 && (__builtin_mul_overflow(bytes, count, &bytes) || bytes > VIEW_MAX_BYTES ||
                          __builtin_mul_overflow((count - 1) * size, t->stride[d], &reach) ||
                          reach > VIEW_MAX_BYTES || reach < -VIEW_MAX_BYTES ||
                          (span += imaxabs(reach)) > VIEW_MAX_BYTES))
            return invalidate(t, FAULT_OVERFLOW, d, count);
    }
    return t->data || empty || invalidate(t, FAULT_NULL, 0, 0);
}

static tr_tensor checked(tr_tensor t) {
    check(&t);
    return t;
}

bool tr_valid(const tr_tensor *t, char *why, size_t why_size) {
    tr_tensor c = t ? checked(*t) : VIEW_INVALID(FAULT_NULL, 0);
    if (c.fault && why)
        snprintf(why, why_size, fault_messages[c.fault], c.stride[0], c.stride[1], c.stride[2],
                 c.stride[3]);
    return !c.fault;
}

int64_t tr_element_count(const tr_tensor *t) {
    int64_t count = tr_valid(t, NULL, 0);
    for (int d = 0; count && d < t->rank; d++)
        count *= t->shape[d];
    return count;
}

tr_tensor tr_wrap_strided(const void *data, tr_dtype dtype, tr_shape shape, tr_shape strides) {
    if (shape.rank < 0 || shape.rank > TR_MAX_RANK)
        return VIEW_INVALID(FAULT_RANK, shape.rank);
    if (strides.rank != shape.rank)
        return VIEW_INVALID(FAULT_STRIDE_COUNT, strides.rank, shape.rank);
    tr_tensor t = {.data = (void *)data, .dtype = dtype, .rank = (int16_t)shape.rank};
    for (int d = 0; d < shape.rank; d++) {
        t.shape[d] = shape.dim[d];
        t.stride[d] = strides.dim[d];
    }
    return checked(t);
}

static tr_tensor checked_with_dimension(tr_tensor t, int dim) {
    t = checked(t);
    return t.fault || (dim >= 0 && dim < t.rank) ? t : VIEW_INVALID(FAULT_DIMENSION, dim, t.rank);
}

tr_tensor tr_slice_step(tr_tensor t, int dim, int64_t begin, int64_t end, int64_t step) {
    t = checked_with_dimension(t, dim);
    if (t.fault)
        return t;
    if (step < 1)
        return VIEW_INVALID(FAULT_STEP, step);
    if (begin < 0 || begin > end || end > t.shape[dim])
        return VIEW_INVALID(FAULT_RANGE, begin, end, dim, t.shape[dim]);
    t.shape[dim] = begin == end ? 0 : (end - begin - 1) / step + 1;
    if (t.shape[dim] > 0 && t.data)
        t.data = (char *)t.data + begin * t.stride[dim] * tr_dtype_size(t.dtype);
    if (t.shape[dim] > 1)
        t.stride[dim] *= step;
    return t;
}

tr_tensor tr_select_general(tr_tensor t, int dim, int64_t index) {
    t = checked_with_dimension(t, dim);
    if (t.fault)
        return t;
    if (index < 0 || index >= t.shape[dim])
        return VIEW_INVALID(FAULT_INDEX, index, dim, t.shape[dim]);
    t = tr_slice(t, dim, index, index + 1);
    t.rank--;
    for (int d = dim; d < t.rank; d++) {
        t.shape[d] = t.shape[d + 1];
        t.stride[d] = t.stride[d + 1];
    }
    t.shape[t.rank] = t.stride[t.rank] = 0;
    return t;
}

tr_tensor tr_permute(tr_tensor t, tr_shape order) {
    t = checked(t);
    if (t.fault)
        return t;
    tr_tensor permuted = t;
    unsigned seen = 0;
    for (int d = 0; d < t.rank && order.dim[d] >= 0 && order.dim[d] < t.rank; d++) {
        seen |= 1U << order.dim[d];
        permuted.shape[d] = t.shape[order.dim[d]];
        permuted.stride[d] = t.stride[order.dim[d]];
    }
    bool complete = order.rank == t.rank && seen == (1U << t.rank) - 1;
    return complete ? permuted : VIEW_INVALID(FAULT_PERMUTATION, t.rank);
}

tr_tensor tr_transpose(tr_tensor t, int dim_a, int dim_b) {
    t = checked_with_dimension(checked_with_dimension(t, dim_a), dim_b);
    if (t.fault)
        return t;
    tr_shape order = {t.rank, {0, 1, 2, 3, 4}};
    order.dim[dim_a] = dim_b;
    order.dim[dim_b] = dim_a;
    return tr_permute(t, order);
}

/* A dense view of t's elements with the new shape, its size of -1 worked out. */
static tr_tensor dense_with_shape(const tr_tensor *t, tr_shape shape) {
    int rest = -1;
    for (int d = 0; d < shape.rank && d < TR_MAX_RANK && rest < 0; d++)
        if (shape.dim[d] == -1)
            shape.dim[rest = d] = 1;
    tr_tensor dense = tr_wrap(t, t->dtype, shape); /* any pointer will do to check the shape */
    if (dense.fault)
        return dense;
    int64_t have = tr_element_count(t), want = tr_element_count(&dense);
    if (rest >= 0 && (want == 0 || have % want != 0))
        return VIEW_INVALID(FAULT_RESHAPE_REST, have, want);
    if (rest < 0 && have != want)
        return VIEW_INVALID(FAULT_RESHAPE_COUNT, have, want);
    if (rest >= 0)
        shape.dim[rest] = have / want;
    dense = tr_wrap(t->data, t->dtype, shape);
    dense.scope = t->scope;
    return dense;
}

tr_tensor tr_reshape(tr_tensor t, tr_shape shape) {
    t = checked(t);
    tr_tensor reshaped = t.fault ? t : dense_with_shape(&t, shape);
    if (tr_element_count(&reshaped) == 0)
        return reshaped;
    /* From the innermost out, carve each new dimension from a run of evenly spaced elements. An
     * old dimension extends the run only if it keeps that spacing. */
    int64_t run = 1, spacing = 1;
    for (int d = reshaped.rank - 1, old = t.rank - 1; d >= 0; d--) {
        for (; run % reshaped.shape[d] != 0; old--) {
            if (t.shape[old] == 1)
                continue;
            if (run == 1)
                spacing = t.stride[old];
            else if (t.stride[old] != spacing * run)
                return VIEW_INVALID(FAULT_RESHAPE_STRIDES, d);
            run *= t.shape[old];
        }
        reshaped.stride[d] = spacing;
        spacing *= reshaped.shape[d];
        run /= reshaped.shape[d];
    }
    return reshaped;
}

/* Copies dimensions `dim` and up of the view at `data`. Returns where the dense array goes on. */
static char *copy(const tr_tensor *t, int dim, char *data, char *dense, bool to_dense) {
    int64_t size = tr_dtype_size(t->dtype);
    if (dim == t->rank || (dim == t->rank - 1 && t->stride[dim] == 1)) {
        size_t bytes = (size_t)(dim == t->rank ? size : size * t->shape[dim]);
        memcpy(to_dense ? dense : data, to_dense ? data : dense, bytes);
        return dense + bytes;
    }
    for (int64_t i = 0; i < t->shape[dim]; i++)
        dense = copy(t, dim + 1, data + i * t->stride[dim] * size, dense, to_dense);
    return dense;
}

void view_gather(const tr_tensor *t, void *to) {
    if (tr_element_count(t) > 0)
        copy(t, 0, t->data, to, true);
}

void view_scatter(const tr_tensor *t, const void *from) {
    if (tr_element_count(t) > 0)
        copy(t, 0, t->data, (char *)from, false);
}
