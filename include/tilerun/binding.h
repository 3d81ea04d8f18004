/* For bindings whose kernels are written for another interface, and so carry no tr_ctx. */
#ifndef TILERUN_BINDING_H
#define TILERUN_BINDING_H

#include <tilerun/kernel.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A pointer that stays with the calling kernel, even when it resumes on another thread. It holds
 * anything until that kernel sets it. NULL outside a kernel. */
TR_API void **tr_kernel_slot(void);

typedef struct tr_allocation {
    const void *start;
    size_t bytes;
} tr_allocation;

/* Tells the checker what the first `count` arguments are views of. The kernel may then load from
 * anywhere in those, as through tr_nodep, and cache lines count from their starts. The array must
 * last until the kernel returns. */
TR_API void tr_note_allocations(tr_ctx *k, const tr_allocation *allocations, int count);

#ifdef __cplusplus
}
#endif
#endif
