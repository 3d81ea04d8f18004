/* The host's own reads and writes of memory that may be the device's. Each returns NULL, or what
 * went wrong. */
#ifndef TILERUN_PLATFORM_CUDA_TRANSFER_H
#define TILERUN_PLATFORM_CUDA_TRANSFER_H

#include "platform/cuda/gpu.h"

/* Between a view that is not empty and a dense row-major array. */
const char *transfer_view(gpu *g, const tr_tensor *view, void *array, bool to_view);

/* While no launch runs. */
const char *transfer_raise(gpu *g, int32_t *signal, tr_update update, int32_t value);

#endif
