/* What the rest of the library needs of views, beyond the public functions. */
#ifndef TILERUN_TENSOR_VIEW_H
#define TILERUN_TENSOR_VIEW_H

#include <tilerun/tensor.h>

/* No view spans more bytes or holds more elements, so sums over a few views cannot overflow. */
#define VIEW_MAX_BYTES ((int64_t)1 << 56)

/* The view by which a task orders itself against every other. */
static inline bool view_is_all_memory(const tr_tensor *t) {
    return t->rank == 1 && t->shape[0] == VIEW_MAX_BYTES;
}

/* Why a view is invalid. Each has a message in view.c, filled from the view's stride[]. */
typedef enum view_fault {
    FAULT_NONE,
    FAULT_DTYPE,
    FAULT_RANK,
    FAULT_NULL,
    FAULT_NEGATIVE_SIZE,
    FAULT_OVERFLOW,
    FAULT_STRIDE_COUNT,
    FAULT_DIMENSION,
    FAULT_RANGE,
    FAULT_INDEX,
    FAULT_STEP,
    FAULT_PERMUTATION,
    FAULT_RESHAPE_COUNT,
    FAULT_RESHAPE_REST,
    FAULT_RESHAPE_STRIDES,
    FAULT_NO_MEMORY,
    FAULT_REFUSED,
    FAULT_NO_BUFFER,
    FAULT_COUNT
} view_fault;

/* VIEW_INVALID(fault, numbers for its message...) */
#define VIEW_INVALID(cause, ...) ((tr_tensor){.fault = (cause), .stride = {__VA_ARGS__}})

/* Copies a valid view to a dense row-major array, or from one. */
void view_gather(const tr_tensor *t, void *to);
void view_scatter(const tr_tensor *t, const void *from);

#endif
