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

#ifdef __cplusplus
}
#endif
#endif
