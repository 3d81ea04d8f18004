#include "tile/buffers.h"

#include "tile/chip.h"
#include "tile/remote.h"

#include <inttypes.h>
#include <string.h>

enum {
    KIB = 1024,
    ROW_ALIGNMENT = 32, /* bytes; also that of every address in a buffer */
    MAX_MATMUL_SIDE = 4095,
    BUFFERS_START = (sizeof(core_state) + 4095) / 4096 * 4096,
};

static const char *const names[BUFFER_COUNT] = {"UB",  "L1",   "L0A",     "L0B",
                                                "L0C", "bias", "scale A", "scale B"};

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

core_state *core_state_begin(tr_ctx *k) {
    local_memory *local = local_memory_of(k);
    core_state *core = local->base ? local->base : map_buffers(k);
    if (!core->math)
        core->math = math_for_this_machine(k);
    memset(core->used, 0, sizeof core->used);
    core->tile_count = 0;
    core->has_aliases = false;
    core->owed.count = 0;
    prefetch_reset(&core->workspace.prefetch);
    core->has_windows = remote.has_windows(runtime_of(k));
    core->workspace.shares_memory = core->has_windows;
    core->chunk.count = 0;
    borrow_begin(k, &core->lenders, core->has_windows);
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

static const char *column_major_fault(tr_buffer buffer, int64_t size, int64_t rows, int64_t cols) {
    if (buffer == TR_L0C || buffer == TR_BIAS)
        return "it cannot be column-major";
    if (shape_fault(buffer, size, cols, rows))
        return buffer == TR_L0A || buffer == TR_L0B
                   ? "its sides must be 1 to 4095, a column a multiple of 32 bytes, and the "
                     "columns a multiple of 16"
                   : "its sides must be positive, and a column a multiple of 32 bytes";
    return NULL;
}

const char *tile_shape_fault(tr_buffer buffer, tr_dtype dtype, int64_t rows, int64_t cols,
                             bool column_major) {
    const int64_t size = tr_dtype_size(dtype);
    return column_major ? column_major_fault(buffer, size, rows, cols)
                        : shape_fault(buffer, size, rows, cols);
}

/* A call that makes or places a tile, for messages. */
typedef struct caller {
    tr_ctx *k;
    const char *name, *site;
} caller;

INLINE void check_shape(caller c, tr_buffer buffer, tr_dtype dtype, int64_t rows, int64_t cols,
                        bool column_major) {
    const int64_t size = tr_dtype_size(dtype);
    if ((unsigned)buffer >= BUFFER_COUNT)
        tr_fail(c.k, "%s at %s: %d is no buffer", c.name, c.site, (int)buffer);
    if (!size)
        tr_fail(c.k, "%s at %s: %d is no dtype", c.name, c.site, (int)dtype);
    if (core_with(buffer) != local_memory_of(c.k)->core)
        tr_fail(c.k, "%s at %s: only a kernel that declares .core = %s can use %s", c.name, c.site,
                core_with(buffer) == TR_CUBE ? "TR_CUBE" : "TR_VECTOR", buffer_name(buffer));
    const char *fault = tile_shape_fault(buffer, dtype, rows, cols, column_major);
    if (fault)
        tr_fail(c.k, "%s at %s: %" PRId64 "x%" PRId64 " %s is no tile for %s: %s", c.name, c.site,
                rows, cols, tr_dtype_name(dtype), buffer_name(buffer), fault);
}

INLINE char *checked_storage(caller c, const core_state *core, const tr_tile *tile,
                             int64_t address) {
    const int64_t limit = core->buffers[tile->buffer].bytes;
    if (address < 0 || address % ROW_ALIGNMENT)
        tr_fail(c.k,
                "%s at %s: address %" PRId64
                " of %s is misaligned or negative: it must be a multiple of 32 below %" PRId64,
                c.name, c.site, address, buffer_name(tile->buffer), limit);
    if (address > limit - tile_bytes(tile))
        tr_fail(c.k,
                "%s at %s: %s overflows: %" PRId64 "x%" PRId64 " %s needs %" PRId64
                " bytes at address %" PRId64 ", and the limit is %" PRId64,
                c.name, c.site, buffer_name(tile->buffer), tile->rows, tile->cols,
                tr_dtype_name(tile->contents.dtype), tile_bytes(tile), address, limit);
    return core->buffers[tile->buffer].start + address;
}

/* A tile with no storage yet. */
INLINE tr_tile *add_tile(caller c, tr_buffer buffer, tr_dtype dtype, int64_t rows, int64_t cols,
                         bool column_major) {
    check_shape(c, buffer, dtype, rows, cols, column_major);
    core_state *core = core_state_of(c.k) ? core_state_of(c.k) : core_state_begin(c.k);
    if (core->tile_count == MAX_TILES)
        tr_fail(c.k, "%s at %s: a kernel can make %d tiles; make them outside its loops", c.name,
                c.site, MAX_TILES);
    tr_tile *tile = &core->tiles[core->tile_count++];
    *tile = (tr_tile){.contents = {NULL, rows, cols, cols, 1, dtype},
                      .rows = rows,
                      .cols = cols,
                      .buffer = buffer,
                      .written = core->has_aliases,
                      .column_major = column_major && rows > 1 && cols > 1};
    return tile;
}

void tile_relocate(core_state *core, tr_tile *tile, char *storage) {
    tile->storage = storage;
    tile->contents =
        tile_storage(tile, tile->contents.rows, tile->contents.cols, tile->column_major);
    const int64_t end = storage - core->buffers[tile->buffer].start + tile_bytes(tile);
    if (end > core->used[tile->buffer])
        core->used[tile->buffer] = end;
}

void allow_aliases(core_state *core) {
    if (core->has_aliases)
        return;
    core->has_aliases = true;
    for (tr_tile *tile = core->tiles; tile < core->tiles + core->tile_count; tile++) {
        borrow_end(core, tile);
        tile->column_major |= is_by_columns(&tile->contents);
        tile->written = true; /* any alias may write it */
    }
}

tr_tile *tr_tile_new_at(tr_ctx *k, tr_buffer buffer, tr_dtype dtype, int64_t rows, int64_t cols,
                        const char *site) {
    const caller c = {k, "tr_tile_new", site};
    tr_tile *tile = add_tile(c, buffer, dtype, rows, cols, false);
    core_state *core = local_memory_of(k)->base;
    tile->contents.data = tile->storage = checked_storage(c, core, tile, core->used[buffer]);
    core->used[buffer] += tile_bytes(tile);
    return tile;
}

static void assign(caller c, tr_tile *tile, int64_t address) {
    core_state *core = local_memory_of(c.k)->base;
    char *storage = checked_storage(c, core, tile, address);
    allow_aliases(core);
    tile_relocate(core, tile, storage);
}

tr_tile *tr_tile_place_at(tr_ctx *k, tr_buffer buffer, tr_dtype dtype, int64_t rows, int64_t cols,
                          tr_layout layout, int64_t address, const char *site) {
    const caller c = {k, "tr_tile_place", site};
    if (layout != TR_ROW_MAJOR && layout != TR_COLUMN_MAJOR)
        tr_fail(k, "tr_tile_place at %s: %d is no layout", site, (int)layout);
    tr_tile *tile = add_tile(c, buffer, dtype, rows, cols, layout == TR_COLUMN_MAJOR);
    assign(c, tile, address);
    return tile;
}

void tr_assign_at(tr_ctx *k, tr_tile *tile, int64_t address, const char *site) {
    if (!owns_tile(core_state_of(k), tile))
        tr_fail(k, "tr_assign at %s: this kernel call did not make the tile", site);
    assign((caller){k, "tr_assign", site}, tile, address);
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
    if ((rows > tile->contents.rows || cols > tile->contents.cols) &&
        !core_state_of(k)->has_aliases)
        tile->written = false;
    tile->contents.rows = rows;
    tile->contents.cols = cols;
}
