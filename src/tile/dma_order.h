/* Tells the checker of a kernel's DMA copies. Both run on its fiber, and do nothing on `cpu`. */
#ifndef TILERUN_TILE_DMA_ORDER_H
#define TILERUN_TILE_DMA_ORDER_H

#include <tilerun/tilerun.h>

/* Before any byte moves between two contiguous views. It may fail the task. One kernel's events
 * rise, and its copies land in that order. */
void dma_order_start(tr_ctx *k, uint64_t event, const tr_tensor *to, const tr_tensor *from,
                     const char *name, const char *site);

/* The kernel now knows that this copy has landed. The end of its task covers the rest. */
void dma_order_seen(tr_ctx *k, uint64_t event);

#endif
