/* Tiles and their instructions, for use inside a kernel. docs/tiles.md is the manual.
 *
 * A tile is a small matrix in one of a core's buffers. A TR_VECTOR kernel works in TR_UB. A TR_CUBE
 * kernel multiplies matrices along the path tensor -> TR_L1 -> TR_L0A, TR_L0B -> TR_L0C -> tensor.
 *
 * Only a tile's valid region, its top left corner, holds data. An instruction sets the valid
 * region of its result from those of its sources, so ragged edges need no code of their own.
 *
 * Instructions take effect in program order, and the result may be one of the sources. Misuse
 * fails the task as tr_fail does, naming the instruction and the caller's line. */
#ifndef TILERUN_TILE_H
#define TILERUN_TILE_H

#include <tilerun/tilerun.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Tiles ---- */

/* The sizes are those of `cpu` and a2a3. a5 has larger TR_UB, TR_L0C and TR_BIAS. */
typedef enum tr_buffer {
    TR_UB,      /* 192 KiB; the vector core's only buffer */
    TR_L1,      /* 512 KiB; where the cube core's loads arrive */
    TR_L0A,     /* 64 KiB; left operands */
    TR_L0B,     /* 64 KiB; right operands */
    TR_L0C,     /* 128 KiB; products */
    TR_BIAS,    /* 1 KiB; rows to add to a product */
    TR_SCALE_A, /* 4 KiB; the scales of tr_matmul_mx's left operands. a2a3 has no use for it */
    TR_SCALE_B, /* 4 KiB; those of its right operands */
} tr_buffer;

typedef struct tr_tile tr_tile;

/* tr_tile_new(k, buffer, dtype, rows, cols) makes a tile that lasts until the kernel returns, so
 * make tiles before a loop, not in it. All of it is valid, and nothing is written yet.
 *
 * A row is a multiple of 32 bytes. In TR_L0A, TR_L0B and TR_L0C, rows and cols are multiples of
 * 16 (cols of 8 for f32 operands). A TR_UB tile may instead be one column whose height is a
 * multiple of 32 bytes. */
TR_API tr_tile *tr_tile_new_at(tr_ctx *k, tr_buffer buffer, tr_dtype dtype, int64_t rows,
                               int64_t cols, const char *site);
#define tr_tile_new(k, buffer, dtype, rows, cols)                                                  \
    tr_tile_new_at(k, buffer, dtype, rows, cols, TR_HERE)

/* How a placed tile's elements lie in its buffer. Vector instructions take row-major tiles, and a
 * single row or column counts as one. TR_L0C and TR_BIAS are row-major. */
typedef enum tr_layout { TR_ROW_MAJOR, TR_COLUMN_MAJOR } tr_layout;

/* tr_tile_place(k, buffer, dtype, rows, cols, layout, address) makes a tile at a byte address, a
 * multiple of 32. The rules of shape are those above, turned round for a column-major tile.
 *
 * Once a kernel has placed a tile, its buffers are plain memory, as on the device: tiles that share
 * bytes alias, and data outside a valid region stays. Loads then always copy, and only a simulator
 * notices a read of what nothing wrote. tr_tile_new keeps above every tile placed so far. */
TR_API tr_tile *tr_tile_place_at(tr_ctx *k, tr_buffer buffer, tr_dtype dtype, int64_t rows,
                                 int64_t cols, tr_layout layout, int64_t address, const char *site);
#define tr_tile_place(...) tr_tile_place_at(__VA_ARGS__, TR_HERE)

/* tr_assign(k, tile, address) places any tile anew, as often as wanted. No data moves with it. */
TR_API void tr_assign_at(tr_ctx *k, tr_tile *tile, int64_t address, const char *site);
#define tr_assign(k, tile, address) tr_assign_at(k, tile, address, TR_HERE)

/* The size of the valid region. */
TR_API int64_t tr_tile_rows(const tr_tile *tile);
TR_API int64_t tr_tile_cols(const tr_tile *tile);

/* tr_set_valid(k, tile, rows, cols). Shrinking keeps the data. Growing leaves the tile unwritten,
 * unless the kernel places tiles. */
TR_API void tr_set_valid_at(tr_ctx *k, tr_tile *tile, int64_t rows, int64_t cols, const char *site);
#define tr_set_valid(k, tile, rows, cols) tr_set_valid_at(k, tile, rows, cols, TR_HERE)

/* A hint that this core will soon use the tensor, in this kernel or in a task that follows it. It
 * changes no result, and the memory need not be an argument. `cpu` fetches it during the next
 * instructions, unless the view has gaps. The simulators give it no cost and no gain. */
TR_API void tr_prefetch(tr_ctx *k, const tr_tensor *tensor);

/* ---- Instructions ----
 * The result comes first. Tensors are `const tr_tensor *` with two dimensions and any strides. One
 * dimension counts as a row, or as a column if the tile is one. A number is first converted to the
 * dtype of its tile, as by tr_from_double. docs/tiles.md lists each instruction's dtypes. */

/* The part of the tensor that starts at (row, col), as far as both tile and tensor reach. */
#define tr_load(k, to, tensor, row, col) TR_TRANSFER(k, TR_TLOAD, to, tensor, row, col)

/* The valid region, which must fit in the tensor. From TR_L0C, it can round to f16 or bf16. */
#define tr_store(k, tensor, row, col, from) TR_TRANSFER(k, TR_TSTORE, from, tensor, row, col)

/* The same from TR_UB or TR_L0C, but each element is added to the tensor's, atomically. */
#define tr_store_add(k, tensor, row, col, from)                                                    \
    TR_TRANSFER(k, TR_TSTORE_ADD, from, tensor, row, col)

/* From TR_UB to TR_UB, from TR_L1 to any buffer that feeds a product, or from TR_L0C to TR_L1. */
#define tr_move(k, to, from) TR_COMPUTE(k, TR_TMOV, to, from, NULL, NULL, 0)

/* The same for the part of `from` that starts at (row, col), as large as the valid region of `to`.
 */
#define tr_extract(k, to, from, row, col) TR_INDEXED(k, TR_TEXTRACT, to, from, NULL, row, col, 0, 0)

/* From TR_L1 to TR_L0A or TR_L0B. */
#define tr_move_transposed(k, to, from) TR_COMPUTE(k, TR_TMOV_TRANS, to, from, NULL, NULL, 0)

/* One element of a TR_UB tile or of a tensor, as a double. tr_set counts as writing the tile. */
#define tr_get(k, tile, row, col) TR_INDEXED(k, TR_TGETVAL, tile, NULL, NULL, row, col, 0, 0)
#define tr_set(k, tile, row, col, x) TR_INDEXED(k, TR_TSETVAL, tile, NULL, NULL, row, col, x, 0)
#define tr_load_scalar(k, tensor, row, col)                                                        \
    TR_INDEXED(k, TR_TLOAD_SCALAR, NULL, NULL, tensor, row, col, 0, 0)
#define tr_store_scalar(k, tensor, row, col, x)                                                    \
    TR_INDEXED(k, TR_TSTORE_SCALAR, NULL, NULL, tensor, row, col, x, 0)

/* c = a b; c += a b; c = a b + bias on each row. Floats sum in f32, and i8 in i32. */
#define tr_matmul(k, c, a, b) TR_COMPUTE(k, TR_TMATMUL, c, a, b, NULL, 0)
#define tr_matmul_acc(k, c, a, b) TR_COMPUTE(k, TR_TMATMUL_ACC, c, a, b, NULL, 0)
#define tr_matmul_bias(k, c, a, b, bias) TR_COMPUTE(k, TR_TMATMUL_BIAS, c, a, b, bias, 0)

/* Floats of 8 bits, and of 4: two to a byte along a row, the first in the low half. */
typedef enum tr_mx_format { TR_E4M3, TR_E5M2, TR_E2M1 } tr_mx_format;
#define TR_MX_FORMATS(of_a, of_b) ((int)(of_a) + 4 * (int)(of_b))

/* c = a b and c += a b, where a and b are u8 tiles that hold the TR_MX_FORMATS. Along k, each group
 * of 32 elements is scaled by 2^(s - 127). For group g of row i of a, or of column i of b, the byte
 * s lies at (i / 16, g / 2 x 32 + i % 16 x 2 + g % 2) of a u8 tile of scales. */
#define tr_matmul_mx(k, c, a, b, a_scales, b_scales, formats)                                      \
    TR_WITH_MODE(k, TR_TMATMUL_MX, c, a, b, a_scales, b_scales, 0, formats)
#define tr_matmul_mx_acc(k, c, a, b, a_scales, b_scales, formats)                                  \
    TR_WITH_MODE(k, TR_TMATMUL_MX_ACC, c, a, b, a_scales, b_scales, 0, formats)

/* Element by element. A maximum or minimum is NaN if either side is. Integers wrap round, and
 * their quotients are truncated, with x / 0 = 0. */
#define tr_add(k, to, a, b) TR_COMPUTE(k, TR_TADD, to, a, b, NULL, 0)
#define tr_sub(k, to, a, b) TR_COMPUTE(k, TR_TSUB, to, a, b, NULL, 0)
#define tr_mul(k, to, a, b) TR_COMPUTE(k, TR_TMUL, to, a, b, NULL, 0)
#define tr_div(k, to, a, b) TR_COMPUTE(k, TR_TDIV, to, a, b, NULL, 0)
#define tr_max(k, to, a, b) TR_COMPUTE(k, TR_TMAX, to, a, b, NULL, 0)
#define tr_min(k, to, a, b) TR_COMPUTE(k, TR_TMIN, to, a, b, NULL, 0)
#define tr_neg(k, to, a) TR_COMPUTE(k, TR_TNEG, to, a, NULL, NULL, 0)
#define tr_abs(k, to, a) TR_COMPUTE(k, TR_TABS, to, a, NULL, NULL, 0)
#define tr_exp(k, to, a) TR_COMPUTE(k, TR_TEXP, to, a, NULL, NULL, 0)
#define tr_log(k, to, a) TR_COMPUTE(k, TR_TLOG, to, a, NULL, NULL, 0)
#define tr_sqrt(k, to, a) TR_COMPUTE(k, TR_TSQRT, to, a, NULL, NULL, 0)
#define tr_rsqrt(k, to, a) TR_COMPUTE(k, TR_TRSQRT, to, a, NULL, NULL, 0)
#define tr_recip(k, to, a) TR_COMPUTE(k, TR_TRECIP, to, a, NULL, NULL, 0)

/* The same against a number. tr_scalar_div is x / a. */
#define tr_add_scalar(k, to, a, x) TR_COMPUTE(k, TR_TADDS, to, a, NULL, NULL, x)
#define tr_sub_scalar(k, to, a, x) TR_COMPUTE(k, TR_TSUBS, to, a, NULL, NULL, x)
#define tr_mul_scalar(k, to, a, x) TR_COMPUTE(k, TR_TMULS, to, a, NULL, NULL, x)
#define tr_div_scalar(k, to, a, x) TR_COMPUTE(k, TR_TDIVS, to, a, NULL, NULL, x)
#define tr_scalar_div(k, to, x, a) TR_COMPUTE(k, TR_TRDIVS, to, a, NULL, NULL, x)
#define tr_max_scalar(k, to, a, x) TR_COMPUTE(k, TR_TMAXS, to, a, NULL, NULL, x)
#define tr_min_scalar(k, to, a, x) TR_COMPUTE(k, TR_TMINS, to, a, NULL, NULL, x)

/* Each row of a, reduced to one element of a column. */
#define tr_row_sum(k, column, a) TR_COMPUTE(k, TR_TROWSUM, column, a, NULL, NULL, 0)
#define tr_row_max(k, column, a) TR_COMPUTE(k, TR_TROWMAX, column, a, NULL, NULL, 0)
#define tr_row_min(k, column, a) TR_COMPUTE(k, TR_TROWMIN, column, a, NULL, NULL, 0)

/* Each column of a, reduced to one element of a row. */
#define tr_col_sum(k, row, a) TR_COMPUTE(k, TR_TCOLSUM, row, a, NULL, NULL, 0)
#define tr_col_max(k, row, a) TR_COMPUTE(k, TR_TCOLMAX, row, a, NULL, NULL, 0)
#define tr_col_min(k, row, a) TR_COMPUTE(k, TR_TCOLMIN, row, a, NULL, NULL, 0)

/* Each row of a against its element of a column. tr_row_expand fills the valid columns of `to`. */
#define tr_row_expand(k, to, column) TR_COMPUTE(k, TR_TROWEXPAND, to, column, NULL, NULL, 0)
#define tr_row_expand_add(k, to, a, column) TR_COMPUTE(k, TR_TROWEXPANDADD, to, a, column, NULL, 0)
#define tr_row_expand_sub(k, to, a, column) TR_COMPUTE(k, TR_TROWEXPANDSUB, to, a, column, NULL, 0)
#define tr_row_expand_mul(k, to, a, column) TR_COMPUTE(k, TR_TROWEXPANDMUL, to, a, column, NULL, 0)
#define tr_row_expand_div(k, to, a, column) TR_COMPUTE(k, TR_TROWEXPANDDIV, to, a, column, NULL, 0)

/* Each column of a against its element of a row. tr_col_expand fills the valid rows of `to`. */
#define tr_col_expand(k, to, row) TR_COMPUTE(k, TR_TCOLEXPAND, to, row, NULL, NULL, 0)
#define tr_col_expand_add(k, to, a, row) TR_COMPUTE(k, TR_TCOLEXPANDADD, to, a, row, NULL, 0)
#define tr_col_expand_sub(k, to, a, row) TR_COMPUTE(k, TR_TCOLEXPANDSUB, to, a, row, NULL, 0)
#define tr_col_expand_mul(k, to, a, row) TR_COMPUTE(k, TR_TCOLEXPANDMUL, to, a, row, NULL, 0)
#define tr_col_expand_div(k, to, a, row) TR_COMPUTE(k, TR_TCOLEXPANDDIV, to, a, row, NULL, 0)

typedef enum tr_rounding {
    TR_ROUND_DEFAULT, /* as the next, except that f32 to f32 only copies */
    TR_ROUND_EVEN,    /* to nearest; ties to even */
    TR_ROUND_AWAY,    /* to nearest; ties away from zero */
    TR_ROUND_DOWN,
    TR_ROUND_UP,
    TR_ROUND_TO_ZERO,
    TR_ROUND_ODD,    /* what is inexact goes to its odd neighbour */
    TR_WRAPPING = 8, /* added to any of these: an integer result keeps the low bits of an i32 */
} tr_rounding;

/* Changes dtype. Integer results saturate, and NaN becomes 0. f32 to f32 rounds to an integer. */
#define tr_convert(k, to, from) TR_COMPUTE(k, TR_TCVT, to, from, NULL, NULL, 0)
#define tr_convert_rounded(k, to, from, rounding)                                                  \
    TR_INDEXED(k, TR_TCVT, to, from, NULL, 0, 0, 0, rounding)

/* A mask is a u8 tile with a bit for each element: column j has bit j % 8 of byte j / 8 of its row.
 * `compare` is a tr_compare, and only TR_NE holds for NaN. */
#define tr_compare_tiles(k, mask, a, compare, b)                                                   \
    TR_WITH_MODE(k, TR_TCMP, mask, a, b, NULL, NULL, 0, compare)
#define tr_compare_scalar(k, mask, a, compare, x)                                                  \
    TR_INDEXED(k, TR_TCMPS, mask, a, NULL, 0, 0, x, compare)

/* a where the mask's bit is set, and b or x elsewhere. */
#define tr_where(k, to, mask, a, b) TR_COMPUTE(k, TR_TSEL, to, mask, a, b, 0)
#define tr_where_scalar(k, to, mask, a, x) TR_COMPUTE(k, TR_TSELS, to, mask, a, NULL, x)

/* Sets the valid region of a TR_UB or TR_L1 tile to x. */
#define tr_fill(k, to, x) TR_COMPUTE(k, TR_TEXPANDS, to, NULL, NULL, NULL, x)

/* Copies `from`, sets all the rest of `to` to x, and makes all of it valid. In place it writes only
 * the padding, and may be in TR_L1. */
#define tr_fill_pad(k, to, from, x) TR_COMPUTE(k, TR_TFILLPAD, to, from, NULL, NULL, x)

/* Counts along the valid columns of one row, by a step of 1 or -1: on the scalar pipe, or on V. */
#define tr_sequence(k, to, start, step) TR_INDEXED(k, TR_TCI, to, NULL, NULL, 0, 0, start, step)
#define tr_vector_sequence(k, to, start, step)                                                     \
    TR_INDEXED(k, TR_TCI_VECTOR, to, NULL, NULL, 0, 0, start, step)

/* Places `to` on the bytes of `from`, as tr_assign would. They have one buffer and one size. */
#define tr_reinterpret(k, to, from) TR_COMPUTE(k, TR_TRESHAPE, to, from, NULL, NULL, 0)

#define tr_transpose_tile(k, to, from) TR_COMPUTE(k, TR_TTRANS, to, from, NULL, NULL, 0)

/* Each row of a, followed by that of b. */
#define tr_concat(k, to, a, b) TR_COMPUTE(k, TR_TCONCAT, to, a, b, NULL, 0)

/* Picks elements of the valid region of `from`. An index is row x (columns as made) + column. */
#define tr_gather(k, to, from, indices) TR_COMPUTE(k, TR_TGATHER, to, from, indices, NULL, 0)

/* Columns first, first + step, and so on, for a step of 1, 2 or 4. It copies bits, so the dtypes
 * need only have one size. */
#define tr_gather_every(k, to, from, first, step)                                                  \
    TR_INDEXED(k, TR_TGATHER_MASK, to, from, NULL, 0, first, 0, step)

/* Sorts each 32 columns of each row, largest first, NaN before all and ties by index. `indices` has
 * the same rows, or one. The result holds 8-byte pairs: a value, padded with zeros to 4 bytes, and
 * its index. So it has 2 (f32) or 4 (f16) columns for each value. */
#define tr_sort32(k, to, values, indices) TR_COMPUTE(k, TR_TSORT32, to, values, indices, NULL, 0)

/* Merges every four sorted runs of pairs in one row. A run is a multiple of 64 columns. */
#define tr_merge_runs(k, to, from, run_cols)                                                       \
    TR_INDEXED(k, TR_TMRGSORT, to, from, NULL, 0, 0, 0, run_cols)

/* Merges sorted rows of pairs, and keeps as many of the largest as `to` holds. c and d may be NULL.
 * In both merges, the earlier run wins a tie. */
#define tr_merge(k, to, a, b, c, d) TR_WITH_MODE(k, TR_TMRGSORT_LISTS, to, a, b, c, d, 0, 0)

/* ---- Instructions as data ----
 * What the macros above expand to. Code generators can fill in a tr_instruction themselves. */

/* Named after the PTO instruction set. */
typedef enum tr_opcode {
    TR_TLOAD,
    TR_TSTORE,
    TR_TSTORE_ADD,
    TR_TMOV,
    TR_TMOV_TRANS,
    TR_TEXTRACT,
    TR_TGETVAL,
    TR_TSETVAL,
    TR_TLOAD_SCALAR,
    TR_TSTORE_SCALAR,
    TR_TMATMUL,
    TR_TMATMUL_ACC,
    TR_TMATMUL_BIAS,
    TR_TADD,
    TR_TSUB,
    TR_TMUL,
    TR_TDIV,
    TR_TMAX,
    TR_TMIN,
    TR_TNEG,
    TR_TABS,
    TR_TEXP,
    TR_TLOG,
    TR_TSQRT,
    TR_TRSQRT,
    TR_TRECIP,
    TR_TADDS,
    TR_TSUBS,
    TR_TMULS,
    TR_TDIVS,
    TR_TRDIVS,
    TR_TMAXS,
    TR_TMINS,
    TR_TROWSUM,
    TR_TROWMAX,
    TR_TROWMIN,
    TR_TCOLSUM,
    TR_TCOLMAX,
    TR_TCOLMIN,
    TR_TROWEXPAND,
    TR_TROWEXPANDADD,
    TR_TROWEXPANDSUB,
    TR_TROWEXPANDMUL,
    TR_TROWEXPANDDIV,
    TR_TCOLEXPAND,
    TR_TCOLEXPANDADD,
    TR_TCOLEXPANDSUB,
    TR_TCOLEXPANDMUL,
    TR_TCOLEXPANDDIV,
    TR_TCVT,
    TR_TCMP,
    TR_TCMPS,
    TR_TSEL,
    TR_TSELS,
    TR_TEXPANDS,
    TR_TFILLPAD,
    TR_TCI,
    TR_TCI_VECTOR,
    TR_TRESHAPE,
    TR_TTRANS,
    TR_TCONCAT,
    TR_TGATHER,
    TR_TGATHER_MASK,
    TR_TSORT32,
    TR_TMRGSORT,
    TR_TMRGSORT_LISTS,
    TR_TMATMUL_MX,
    TR_TMATMUL_MX_ACC,
    TR_OPCODE_COUNT
} tr_opcode;

#define TR_MAX_OPERANDS 5

typedef struct tr_instruction {
    tr_opcode opcode;
    int mode;         /* the macro's rounding, comparison, step, run_cols or formats */
    const char *site; /* "file:line", for messages */
    tr_tile *tiles[TR_MAX_OPERANDS]; /* in the order that the macro takes them */
    const tr_tensor *tensor;         /* of a load or store */
    int64_t row, col;                /* the place in it, or in a tile; col is also `first` */
    double scalar;
} tr_instruction;

/* Returns what tr_get or tr_load_scalar read, and otherwise 0. */
TR_API double tr_execute(tr_ctx *k, const tr_instruction *instruction);

static inline double tr_execute_indexed(tr_ctx *k, tr_opcode opcode, tr_tile *first,
                                        tr_tile *second, const tr_tensor *tensor, int64_t row,
                                        int64_t col, double scalar, int mode, const char *site) {
    const tr_instruction instruction = {opcode, mode, site, {first, second},
                                        tensor, row,  col,  scalar};
    return tr_execute(k, &instruction);
}
#define TR_INDEXED(...) tr_execute_indexed(__VA_ARGS__, TR_HERE)

static inline void tr_execute_transfer(tr_ctx *k, tr_opcode opcode, tr_tile *tile,
                                       const tr_tensor *tensor, int64_t row, int64_t col,
                                       const char *site) {
    tr_execute_indexed(k, opcode, tile, NULL, tensor, row, col, 0, 0, site);
}
#define TR_TRANSFER(...) tr_execute_transfer(__VA_ARGS__, TR_HERE)

static inline void tr_execute_compute(tr_ctx *k, tr_opcode opcode, tr_tile *to, tr_tile *a,
                                      tr_tile *b, tr_tile *c, tr_tile *d, double scalar, int mode,
                                      const char *site) {
    const tr_instruction instruction = {opcode, mode, site, {to, a, b, c, d}, NULL, 0, 0, scalar};
    tr_execute(k, &instruction);
}
#define TR_WITH_MODE(...) tr_execute_compute(__VA_ARGS__, TR_HERE)
#define TR_COMPUTE(k, opcode, to, a, b, c, scalar)                                                 \
    TR_WITH_MODE(k, opcode, to, a, b, c, NULL, scalar, 0)

#ifdef __cplusplus
}
#endif
#endif
