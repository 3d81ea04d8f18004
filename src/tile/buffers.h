/* A running kernel's on-chip buffers, and the tiles in them. */
#ifndef TILERUN_TILE_BUFFERS_H
#define TILERUN_TILE_BUFFERS_H

#include "graph/local_memory.h"
#include "tile/borrow.h"
#include "tile/check/issued.h"
#include "tile/math/math.h"
#include "tile/owed.h"

enum {
    BUFFER_COUNT = TR_SCALE_B + 1,
    FRACTAL_SIDE = 16, /* rows of a fractal, and columns of an accumulator's */
    MAX_TILES = 1024,  /* in one kernel call; only tiles made in a loop come near it */
};

struct tr_tile {
    matrix contents; /* the valid region: in `storage`, or borrowed from an input */
    char *storage;
    int64_t rows, cols; /* as made */
    tr_buffer buffer;
    bool written;
    bool column_major; /* for good; without aliases, the cube lays a tile out as its data arrives */
};

/* Lives at the start of the context's local memory, with the buffers after it. */
typedef struct core_state {
    const math_function *math; /* by opcode, for this machine's vector instructions */
    struct {
        char *start;
        int64_t bytes;
    } buffers[BUFFER_COUNT];
    int64_t used[BUFFER_COUNT];
    int tile_count;
    bool has_aliases; /* a tile has been placed, so every byte must be where the chip has it */
    bool has_windows; /* its rank has a domain open */
    chunk chunk;      /* that is being issued */
    lenders lenders;
    owed_copies owed; /* only with aliases */
    math_workspace workspace;
    tr_tile tiles[MAX_TILES];
} core_state;

/* NULL until the running kernel has made a tile. */
static inline core_state *core_state_of(tr_ctx *k) {
    const local_memory *local = local_memory_of(k);
    return local->in_use ? local->base : NULL;
}

/* Lays out the memory for the running kernel. Kernels without tiles never pay for it. */
core_state *core_state_begin(tr_ctx *k);

static inline bool owns_tile(const core_state *core, const tr_tile *tile) {
    return core && (uintptr_t)tile - (uintptr_t)core->tiles < core->tile_count * sizeof *tile;
}

/* A region of the tile's own storage. Cube operands keep the orientation that they arrive in, so
 * that transposing one moves no data. */
static inline matrix tile_storage(const tr_tile *tile, int64_t rows, int64_t cols,
                                  bool by_columns) {
    return (matrix){.data = tile->storage,
                    .rows = rows,
                    .cols = cols,
                    .row_stride = by_columns ? 1 : tile->cols,
                    .col_stride = by_columns ? tile->rows : 1,
                    .dtype = tile->contents.dtype};
}

static inline int64_t tile_bytes(const tr_tile *tile) {
    return tile->rows * tile->cols * tr_dtype_size(tile->contents.dtype);
}

/* From here on, the kernel's buffers are plain memory. */
void allow_aliases(core_state *core);

/* Moves a tile, without its data, to bytes of its buffer. Aliases must be allowed. */
void tile_relocate(core_state *core, tr_tile *tile, char *storage);

/* The rule of the chip that a tile of a valid buffer and dtype would break, or NULL. */
const char *tile_shape_fault(tr_buffer buffer, tr_dtype dtype, int64_t rows, int64_t cols,
                             bool column_major);

const char *buffer_name(tr_buffer buffer);

#endif
