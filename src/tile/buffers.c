#include "tile/buffers.h"

#include "tile/chip.h"

#include <inttypes.h>
#include <string.h>

enum {
    KIB = 1024,
    ROW_ALIGNMENT = 32, /* bytes; also that of every address in a buffer */
    MAX_MATMUL_SIDE = 4095,
    BUFFERS_START = (sizeof(core_state) + 4095) / 4096 * 4096,
};

static const char *const names[BUFFER_COUNT] = {"UB", "L1", "L0A", "L0B", "L0C", "bias"};

const char *buffer_name(tr_buffer buffer) { return names[buffer]; }

static tr_core core_with(tr_buffer buffer) { return buffer == TR_UB ? TR_VECTOR : TR_CUBE; }

/* `cpu` has the smaller chip's sizes, so that a kernel that runs there fits both. */
static core_state *map_buffers(tr_ctx *k) {
    const local_memory *local = local_memory_of(k);
    const chip_spec *chip = local->chip ? local->chip : &chips[0];
    size_t starts[BUFFER_COUNT + 1] = {BUFFERS_START};
    for (int b = 0; b < BUFFER_COUNT; b++)
        starts[b + 1] = starts[b] + (size_t)chip->buffer_kib[b] * KIB;
    local_memory_map(k, starts[BUFFER_COUNT]);
    core_state *core = local->base;
    for (int b = 0; b < BUFFER_COUNT; b++) {
        core->buffers[b].start = (char *)core + starts[b];
        core->buffers[b].bytes = (int64_t)chip->buffer_kib[b] * KIB;
    }
    return core;
}

/* Runs when a kernel makes its first tile, so kernels without tiles pay nothing. */
static core_state *begin_kernel(tr_ctx *k) {
    local_memory *local = local_memory_of(k);
    core_state *core = local->base ? local->base : map_buffers(k);
    if (!core->math)
        core->math = math_for_this_machine(k);
    memset(core->used, 0, sizeof core->used);
    core->tile_count = 0;
    prefetch_reset(&core->workspace.prefetch);
    borrow_begin(k, &core->lenders);
    local->in_use = true;
    return core;
}

/* The rule of the chip that this shape breaks, or NULL. */
static const char *shape_fault(tr_buffer buffer, int64_t size, int64_t rows, int64_t cols) {
    if (rows < 1 || cols < 1 || rows > INT32_MAX / 8 || cols > INT32_MAX / 8)
        return "its sides must be positive and fit the buffer";
    if (buffer == TR_UB && cols == 1)
        return rows * size % ROW_ALIGNMENT ? "a column must be a multiple of 32 bytes" : NULL;
    if (cols * size % ROW_ALIGNMENT)
        return "a row must be a multiple of 32 bytes";
    if (buffer != TR_L0A && buffer != TR_L0B && buffer != TR_L0C)
        return NULL;
    if (rows % FRACTAL_SIDE)
        return "it must hold whole fractals, so its rows must be a multiple of 16";
    if (buffer == TR_L0C && cols % FRACTAL_SIDE)
        return "it must hold whole fractals, so its columns must be a multiple of 16";
    return rows > MAX_MATMUL_SIDE || cols > MAX_MATMUL_SIDE ? "its sides must be under 4096" : NULL;
}

tr_tile *tr_tile_new_at(tr_ctx *k, tr_buffer buffer, tr_dtype dtype, int64_t rows, int64_t cols,
                        const char *site) {
    const int64_t size = tr_dtype_size(dtype);
    if ((unsigned)buffer >= BUFFER_COUNT)
        tr_fail(k, "tr_tile_new at %s: %d is no buffer", site, (int)buffer);
    if (!size)
        tr_fail(k, "tr_tile_new at %s: %d is no dtype", site, (int)dtype);
    if (core_with(buffer) != local_memory_of(k)->core)
        tr_fail(k, "tr_tile_new at %s: only a kernel that declares .core = %s can use %s", site,
                core_with(buffer) == TR_CUBE ? "TR_CUBE" : "TR_VECTOR", buffer_name(buffer));
    const char *fault = shape_fault(buffer, size, rows, cols);
    if (fault)
        tr_fail(k, "tr_tile_new at %s: %" PRId64 "x%" PRId64 " %s is no tile for %s: %s", site,
                rows, cols, tr_dtype_name(dtype), buffer_name(buffer), fault);

    core_state *core = core_state_of(k);
    if (!core)
        core = begin_kernel(k);
    const int64_t address = core->used[buffer], bytes = rows * cols * size;
    if (address + bytes > core->buffers[buffer].bytes)
        tr_fail(k,
                "tr_tile_new at %s: %s overflows: %" PRId64 "x%" PRId64 " %s needs %" PRId64
                " bytes at address %" PRId64 ", and the limit is %" PRId64,
                site, buffer_name(buffer), rows, cols, tr_dtype_name(dtype), bytes, address,
                core->buffers[buffer].bytes);
    if (core->tile_count == MAX_TILES)
        tr_fail(k, "tr_tile_new at %s: a kernel can make %d tiles; make them outside its loops",
                site, MAX_TILES);
    core->used[buffer] += bytes;

    tr_tile *tile = &core->tiles[core->tile_count++];
    char *storage = core->buffers[buffer].start + address;
    *tile = (tr_tile){.contents = {storage, rows, cols, cols, 1, dtype},
                      .storage = storage,
                      .rows = rows,
                      .cols = cols,
                      .buffer = buffer};
    return tile;
}

int64_t tr_tile_rows(const tr_tile *tile) { return tile->contents.rows; }
int64_t tr_tile_cols(const tr_tile *tile) { return tile->contents.cols; }

void tr_set_valid_at(tr_ctx *k, tr_tile *tile, int64_t rows, int64_t cols, const char *site) {
    if (!owns_tile(core_state_of(k), tile))
        tr_fail(k, "tr_set_valid at %s: this kernel call did not make the tile", site);
    if (rows < 1 || cols < 1 || rows > tile->rows || cols > tile->cols)
        tr_fail(k,
                "tr_set_valid at %s: %" PRId64 "x%" PRId64 " is no region of a %" PRId64 "x%" PRId64
                " tile",
                site, rows, cols, tile->rows, tile->cols);
    if (rows > tile->contents.rows || cols > tile->contents.cols)
        tile->written = false;
    tile->contents.rows = rows;
    tile->contents.cols = cols;
}
