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

/* For a kernel that was written against a device: the checker only warns of what a device forgives,
 * as docs/checker.md lists. The first `count` arguments are views of these allocations, and cache
 * lines count from their starts. The array must last until the kernel returns. */
TR_API void tr_check_as_device(tr_ctx *k, const tr_allocation *allocations, int count);

#ifdef __cplusplus
}
#endif
#endif
