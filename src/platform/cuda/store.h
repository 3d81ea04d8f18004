/* Device memory for tr_new. Most arguments of most graphs are such tensors, and asking the driver
 * where an address lies costs more than the rest of a task, so the store remembers its own pages.
 */
#ifndef TILERUN_PLATFORM_CUDA_STORE_H
#define TILERUN_PLATFORM_CUDA_STORE_H

#include "graph/heap.h"
#include "platform/cuda/gpu.h"

#define STORE_PAGES 65536

/* No page has both the host's memory and the device's. They count from 1. */
static inline uintptr_t page_of(const void *address) { return ((uintptr_t)address >> 12) + 1; }

typedef struct store {
    tensor_store calls;
    const gpu *gpu;
    /* Some of the pages in which a tensor begins. Relaxed: publishing a task orders it. */
    _Atomic uintptr_t pages[STORE_PAGES];
} store;

/* It starts zeroed. */
void store_init(store *s, const gpu *g);

/* False only means that the driver must be asked. */
static inline bool store_knows(const store *s, uintptr_t page) {
    return atomic_load_explicit(&s->pages[page % STORE_PAGES], memory_order_relaxed) == page;
}

#endif
