/* FIFOs carry tiles between the cube kernel and the vector kernels of one block of a MIX task.
 *
 * Every kernel that uses a FIFO passes the same description. The sender pushes; the receiver
 * pops, and frees each slot once it has no more use for it. All that is pushed must be popped and
 * freed before the block ends. Misuse fails the task as tr_fail does. */
#ifndef TILERUN_FIFO_H
#define TILERUN_FIFO_H

#include <tilerun/tile.h>

#ifdef __cplusplus
extern "C" {
#endif

#define TR_MAX_FIFOS 8
#define TR_MAX_FIFO_DEPTH 8

/* How a slot is shared between the two vector kernels. Unsplit, it is all for lane 0, and a tile
 * keeps its valid region. Split, each lane has half, and tiles are whole. Shared, every vector
 * kernel of the task pushes or pops each slot, and reaches all of it. */
typedef enum tr_split { TR_UNSPLIT, TR_SPLIT_ROWS, TR_SPLIT_COLS, TR_SHARED } tr_split;

typedef struct tr_fifo {
    int id;         /* from 0 to TR_MAX_FIFOS - 1 */
    tr_core to;     /* which side receives */
    tr_dtype dtype; /* of a slot, as the cube kernel sees it */
    int64_t rows, cols;
    int depth; /* slots; 0 means TR_MAX_FIFO_DEPTH */
    tr_split split;
} tr_fifo;

/* tr_push(k, &fifo, tile) waits for a free slot and stores the tile there. */
TR_API void tr_push_at(tr_ctx *k, const tr_fifo *fifo, tr_tile *tile, const char *site);
#define tr_push(...) tr_push_at(__VA_ARGS__, TR_HERE)

/* tr_pop(k, &fifo, tile) waits for the next slot and loads the tile from it. */
TR_API void tr_pop_at(tr_ctx *k, const tr_fifo *fifo, tr_tile *tile, const char *site);
#define tr_pop(...) tr_pop_at(__VA_ARGS__, TR_HERE)

/* tr_free(k, &fifo) gives the oldest popped slot back to the sender. */
TR_API void tr_free_at(tr_ctx *k, const tr_fifo *fifo, const char *site);
#define tr_free(...) tr_free_at(__VA_ARGS__, TR_HERE)

#ifdef __cplusplus
}
#endif
#endif
