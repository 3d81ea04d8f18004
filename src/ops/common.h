/* What the ops share: checking arguments on the host, and sizing tiles in kernels. */
#ifndef TILERUN_OPS_COMMON_H
#define TILERUN_OPS_COMMON_H

#include <tilerun/ops.h>
#include <tilerun/tile.h>

static inline int64_t smaller(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t larger(int64_t a, int64_t b) { return a > b ? a : b; }
static inline int64_t count_of(int64_t x, int64_t unit) { return (x + unit - 1) / unit; }
static inline int64_t round_up(int64_t x, int64_t unit) { return count_of(x, unit) * unit; }

static inline int64_t float_size(tr_dtype dtype) { return dtype == TR_F32 ? 4 : 2; }

static inline tr_status first_error(tr_status a, tr_status b) { return a != TR_OK ? a : b; }

/* One call of an op. Its errors, and those of its tasks, name the caller's line. */
typedef struct op_call {
    tr_runtime *rt;
    const char *name, *site;
} op_call;

static inline tr_status begin_scope(const op_call *op) {
    return tr_scope_begin_at(op->rt, TR_SCOPE_INFERRED, op->site);
}

static inline tr_status submit_task(const op_call *op, const tr_task *task) {
    return tr_submit_at(op->rt, task, op->site);
}

/* Makes TR_ERR_ARGUMENT stick, and returns it. */
__attribute__((format(printf, 2, 3))) tr_status refuse_call(const op_call *op, const char *format,
                                                            ...);

typedef enum element_kind { FLOATS, ONLY_F32, INDICES } element_kind;

/* Refuses a tensor that is invalid, or has another kind of element or another shape. A size of
 * ANY_SIZE allows any. */
enum { ANY_SIZE = -1 };
tr_status check_tensor(const op_call *op, const char *name, const tr_tensor *t, element_kind kind,
                       tr_shape shape);

/* Refuses an output that shares memory with the input, or among its own elements by a stride of 0.
 */
tr_status check_output(const op_call *op, const char *name, const tr_tensor *output,
                       const char *input_name, const tr_tensor *input);

/* Whether an optional tensor of a struct is there. */
static inline bool is_given(const tr_tensor *t) { return t->dtype || t->fault; }

/* Refuses an epsilon that is negative or not finite. */
tr_status check_epsilon(const op_call *op, double epsilon);

/* How many blocks should share `count` items, of which `least` are just worth a block. */
int blocks_for(const op_call *op, int64_t count, int64_t least);

typedef struct index_range {
    int64_t begin, end;
} index_range;

/* This block's even share of 0..count-1. */
static inline index_range share_of(tr_ctx *k, int64_t count) {
    const int64_t block = tr_block(k), blocks = tr_block_count(k);
    return (index_range){count * block / blocks, count * (block + 1) / blocks};
}

static inline int64_t read_index(tr_ctx *k, const tr_tensor *t, int64_t i) {
    const double index = tr_load_scalar(k, t, 0, i);
    return index < 0x1p63 ? (int64_t)index : INT64_MAX;
}

/* Index i along the first dimension of a [count, rows, cols] tensor. Kernels make a view for every
 * tile, and for small tiles the checks and copies of tr_select would outweigh the arithmetic. */
static inline tr_tensor matrix_of(const tr_tensor *t, int64_t i) {
    return (tr_tensor){.data = (char *)t->data + i * t->stride[0] * tr_dtype_size(t->dtype),
                       .shape = {t->shape[1], t->shape[2]},
                       .stride = {t->stride[1], t->stride[2]},
                       .dtype = t->dtype,
                       .rank = 2,
                       .scope = t->scope};
}

typedef struct tile_size {
    int64_t rows, cols;
} tile_size;

/* A size of UB tile for working through a matrix. It suits f32 and 16-bit tiles, and f32 columns.
 */
static inline tile_size vector_tile_size(int64_t rows, int64_t cols) {
    enum { ELEMENTS = 4096 /* two such tiles fit a CPU's first cache */, ROW_UNIT = 8 };
    cols = smaller(round_up(larger(cols, 1), 16), ELEMENTS / ROW_UNIT);
    return (tile_size){smaller(round_up(rows, ROW_UNIT), ELEMENTS / cols / ROW_UNIT * ROW_UNIT),
                       cols};
}

/* Loads a tensor of any float dtype to an f32 tile. `staging` is a tile of that dtype. */
static inline void load_as(tr_ctx *k, tr_tile *to, const tr_tensor *from, int64_t row, int64_t col,
                           tr_tile *staging) {
    tr_load(k, from->dtype == TR_F32 ? to : staging, from, row, col);
    if (from->dtype != TR_F32)
        tr_convert(k, to, staging);
}

/* The `staging` of load_as() or store_as(), if the tensor needs one. */
static inline tr_tile *staging_for(tr_ctx *k, const tr_tensor *t, tile_size size) {
    return t->dtype == TR_F32 ? NULL : tr_tile_new(k, TR_UB, t->dtype, size.rows, size.cols);
}

/* Stores an f32 tile to a tensor of any float dtype. `staging` is a tile of that dtype. */
static inline void store_as(tr_ctx *k, const tr_tensor *to, int64_t row, int64_t col, tr_tile *from,
                            tr_tile *staging) {
    if (to->dtype != TR_F32)
        tr_convert(k, staging, from);
    tr_store(k, to, row, col, to->dtype == TR_F32 ? from : staging);
}

/* Returns `status`. After an error, tasks that use the output, which may be NULL, do not run. */
tr_status spoil_if_failed(const op_call *op, tr_status status, const tr_tensor *output);

#endif
