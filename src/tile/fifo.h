/* FIFOs whose slots the caller lays out, as PTO's kernels do. */
#ifndef TILERUN_TILE_FIFO_H
#define TILERUN_TILE_FIFO_H

#include <tilerun/fifo.h>
#include <tilerun/sync.h>

/* As tr_pto_pass has them. */
typedef struct slot_place {
    int64_t offset, pitch;
    tr_pipe arrival;
} slot_place;

/* Pushes or pops. With no tile, it takes its turn and moves nothing. */
void fifo_pass(tr_ctx *k, const tr_fifo *fifo, tr_tile *tile, slot_place where, const char *site);

/* Frees a slot, behind the earlier work on a pipe. */
void fifo_free(tr_ctx *k, const tr_fifo *fifo, tr_pipe after, const char *site);

#endif
