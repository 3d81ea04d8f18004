/* What assembled kernels call: PTO's tiles and views, on top of tile.h. The C that `tilerun as`
 * writes includes this, and kernels from tr_pto_open run through the same functions.
 *
 * Misuse fails the task as tr_fail does, naming `site`. */
#ifndef TILERUN_PTO_KERNEL_H
#define TILERUN_PTO_KERNEL_H

#include <tilerun/comm.h>
#include <tilerun/fifo.h>
#include <tilerun/sync.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A tile as a plain value. As in PTO, only the kernel changes its valid region, and a result's
 * region says how much an instruction does. With an empty one it does nothing. */
typedef struct tr_pto_tile {
    tr_buffer buffer;
    tr_dtype dtype;
    tr_layout layout;
    int64_t rows, cols, address, valid_rows, valid_cols;
} tr_pto_tile;

#define TR_PTO_NO_ADDRESS INT64_MIN /* of a tile that is yet to be given one */

static inline bool tr_pto_covers(const tr_pto_tile *a, const tr_pto_tile *b) {
    return a->valid_rows >= b->valid_rows && a->valid_cols >= b->valid_cols;
}

/* Elements of a tensor argument, from `offset` on. A pointer is a view with no dimensions. Views
 * are checked against their argument when they are used.
 *
 * A kernel that holds plain pointers gives `base` and `dtype` in place of `argument`. Only the
 * checker then knows whether the task may touch the view. */
typedef struct tr_pto_view {
    int argument;
    int64_t offset;
    tr_shape shape, stride;
    void *base;
    tr_dtype dtype;
} tr_pto_view;

/* The start of an argument, which must be contiguous and of that dtype. */
TR_API tr_pto_view tr_pto_pointer(tr_ctx *k, int argument, tr_dtype dtype, const char *site);

static inline tr_pto_view tr_pto_advance(tr_pto_view view, int64_t elements) {
    view.offset = (int64_t)((uint64_t)view.offset + (uint64_t)elements);
    return view;
}

static inline tr_pto_view tr_pto_make_view(tr_pto_view pointer, tr_shape shape, tr_shape stride) {
    pointer.shape = shape;
    pointer.stride = stride;
    return pointer;
}

static inline tr_pto_view tr_pto_partition(tr_pto_view view, tr_shape offsets, tr_shape sizes) {
    for (int d = 0; d < sizes.rank; d++)
        view = tr_pto_advance(view, (int64_t)((uint64_t)offsets.dim[d] * view.stride.dim[d]));
    view.shape = sizes;
    return view;
}

/* As a tr_instruction. The `col` of TR_TGETVAL and TR_TSETVAL counts on across the tile's rows, and
 * a scalar load or store takes a pointer. As on the device:
 * - TR_TLOAD with the mode TR_PTO_PADDED fills up each line's last 32 bytes with `scalar`.
 * - TR_TMOV within UB moves only what both regions hold.
 * - TR_TROWEXPANDADD, TR_TCOLEXPANDADD and their kin repeat the first source if only the second
 *   covers the result. In place of a column, a source may give each row 32 bytes to repeat. */
typedef struct tr_pto_instruction {
    tr_opcode opcode;
    const tr_pto_tile *tiles[TR_MAX_OPERANDS];
    const tr_pto_view *view;
    const tr_pto_tile *accumulator; /* that TR_TMATMUL_ACC adds to; it must be the result */
    int64_t row, col;
    double scalar;
    int mode;
    const tr_pto_tile *scratch; /* which the device overwrites; only the checker takes note */
} tr_pto_instruction;

#define TR_PTO_PADDED 1

TR_API double tr_pto_execute(tr_ctx *k, const tr_pto_instruction *instruction, const char *site);

/* Gets, sets, loads or stores one integer, with x in place of `scalar`: a double would round it. */
TR_API int64_t tr_pto_access(tr_ctx *k, const tr_pto_instruction *instruction, int64_t x,
                             const char *site);

/* What tr_pto_execute returns, as an integer. */
static inline int64_t tr_pto_integer(double x) {
    int64_t n;
    tr_from_double(TR_I64, &n, x);
    return n;
}

/* x, rounded to the dtype. */
static inline double tr_pto_real(tr_dtype dtype, double x) {
    int64_t element;
    tr_from_double(dtype, &element, x);
    return tr_to_double(dtype, &element);
}

/* A loop's next index, or its end. */
static inline int64_t tr_pto_next(tr_ctx *k, int64_t index, int64_t end, int64_t step,
                                  const char *site) {
    if (step < 1)
        tr_fail(k, "%s: the loop's step is %lld, but must be positive", site, (long long)step);
    return (uint64_t)end - (uint64_t)index > (uint64_t)step ? index + step : end;
}

/* A !pto.eventid_array of `count` ids. */
#define TR_PTO_MAX_IDS 16
typedef struct tr_pto_ids {
    int32_t count, ids[TR_PTO_MAX_IDS];
} tr_pto_ids;

static inline int32_t *tr_pto_id(tr_ctx *k, tr_pto_ids *array, int64_t index, const char *site) {
    if (index < 0 || index >= array->count)
        tr_fail(k, "%s: index %lld is outside the array of ids", site, (long long)index);
    return &array->ids[index];
}

/* tr_flush for the cache line where the view starts, or with NULL for all. */
TR_API void tr_pto_flush(tr_ctx *k, const tr_pto_view *view, const char *site);

/* The chip's counter of time. On a simulator it counts modelled time from the kernel's start, and
 * on `cpu` real time, in a2a3's ticks of 20 ns. */
TR_API int64_t tr_pto_ticks(tr_ctx *k);

/* Writes the valid region to standard output, between two barriers on all pipes. */
TR_API void tr_pto_print(tr_ctx *k, const tr_pto_tile *tile, const char *site);

TR_API void tr_pto_push(tr_ctx *k, const tr_fifo *fifo, const tr_pto_tile *tile, const char *site);
TR_API void tr_pto_pop(tr_ctx *k, const tr_fifo *fifo, const tr_pto_tile *tile, const char *site);

/* A pop as on a5, where the sender has put the tile in place. It holds back the pipe `arrival`. */
TR_API void tr_pto_receive(tr_ctx *k, const tr_fifo *fifo, const tr_pto_tile *tile, tr_pipe arrival,
                           const char *site);

/* A push or a pop, whichever this kernel's side does, of a FIFO whose slots are plain bytes. The
 * valid region lies `offset` bytes into the slot, with its rows `pitch` elements apart. A pop
 * fills the tile on `arrival`: MTE2 loads it, and any other pipe finds it put there by the sender,
 * as on a5. tr_pto_free gives the slot back once that pipe's earlier work is done. */
TR_API void tr_pto_pass(tr_ctx *k, const tr_fifo *fifo, const tr_pto_tile *tile, int64_t offset,
                        int64_t pitch, tr_pipe arrival, const char *site);
TR_API void tr_pto_free(tr_ctx *k, const tr_fifo *fifo, tr_pipe arrival, const char *site);

/* Counting flags between the cube kernel of a block and its vector kernels. One is raised once the
 * earlier work on a pipe is done. The cube names lanes by a bit each; a vector kernel's are
 * ignored. */
#define TR_PTO_CROSS_FLAGS 16
TR_API void tr_pto_set_cross_flag(tr_ctx *k, tr_pipe after, int id, unsigned lanes,
                                  const char *site);
TR_API void tr_pto_wait_cross_flag(tr_ctx *k, int id, unsigned lanes, const char *site);

/* In these, a view may have been advanced to a peer's window by way of tr_pto_context. */
TR_API void tr_pto_transfer(tr_ctx *k, tr_transfer_kind kind, const tr_pto_view *to,
                            const tr_pto_view *from, const tr_pto_tile *staging,
                            const tr_pto_tile *second, const char *site);
TR_API tr_event tr_pto_copy_async(tr_ctx *k, tr_transfer_kind kind, const tr_pto_view *to,
                                  const tr_pto_view *from, const char *site);
TR_API void tr_pto_notify(tr_ctx *k, const tr_pto_view *signal, tr_update update, int64_t value,
                          const char *site);

/* Whether every element compares so. With `blocks`, it waits until they do. */
TR_API bool tr_pto_await(tr_ctx *k, const tr_pto_view *signals, tr_compare compare, int64_t value,
                         bool blocks, const char *site);

static inline bool tr_pto_await_event(tr_ctx *k, tr_event event, bool blocks, const char *site) {
    if (blocks)
        tr_await_event_at(k, event, site);
    return blocks || tr_test_event_at(k, event, site);
}

#ifdef __cplusplus
}
#endif
#endif
