/* Copies from one view of global memory to another, which a core makes through staging tiles. */
#ifndef TILERUN_TILE_STAGING_H
#define TILERUN_TILE_STAGING_H

#include "tile/buffers.h"

typedef struct staged_copy {
    const char *name, *site;
    const tr_tensor *to, *from; /* valid, of one dtype and shape */
    tr_opcode store;            /* TR_TSTORE or TR_TSTORE_ADD */
    bool is_put;
    tr_tile *tiles[2]; /* the second may be NULL */
} staged_copy;

/* Fails the task unless the tiles suit the views, and the store suits their dtype. */
void staged_copy_check(tr_ctx *k, const staged_copy *c);

/* For views that are not empty and have memory behind them. A simulator runs each chunk's
 * instructions and flags; `cpu` copies directly. */
void staged_copy_run(tr_ctx *k, const staged_copy *c);

/* Leaves the tiles unwritten, so that no platform lets a kernel depend on what they hold. */
void staged_copy_end(tr_ctx *k, const staged_copy *c);

#endif
