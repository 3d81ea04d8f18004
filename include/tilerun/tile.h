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

typedef enum tr_buffer {
    TR_UB,   /* 192 KiB; the vector core's only buffer */
    TR_L1,   /* 512 KiB; where the cube core's loads arrive */
    TR_L0A,  /* 64 KiB; left operands */
    TR_L0B,  /* 64 KiB; right operands */
    TR_L0C,  /* 128 KiB; products */
    TR_BIAS, /* 1 KiB; rows to add to a product */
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

/* The size of the valid region. */
TR_API int64_t tr_tile_rows(const tr_tile *tile);
TR_API int64_t tr_tile_cols(const tr_tile *tile);

/* tr_set_valid(k, tile, rows, cols). Shrinking keeps the data; growing leaves the tile unwritten.
 */
TR_API void tr_set_valid_at(tr_ctx *k, tr_tile *tile, int64_t rows, int64_t cols, const char *site);
#define tr_set_valid(k, tile, rows, cols) tr_set_valid_at(k, tile, rows, cols, TR_HERE)

/* ---- Instructions ----
 * The result comes first. Tensors are `const tr_tensor *` with two dimensions and any strides. One
 * dimension counts as a row, or as a column if the tile is one. */

/* The part of the tensor that starts at (row, col), as far as both tile and tensor reach. */
#define tr_load(k, to, tensor, row, col) TR_TRANSFER(k, TR_TLOAD, to, tensor, row, col)

/* The valid region, which must fit in the tensor. From TR_L0C, it can round to f16 or bf16. */
#define tr_store(k, tensor, row, col, from) TR_TRANSFER(k, TR_TSTORE, from, tensor, row, col)

/* From TR_UB to TR_UB, or from TR_L1 to TR_L0A, TR_L0B or TR_BIAS. */
#define tr_move(k, to, from) TR_COMPUTE(k, TR_TMOV, to, from, NULL, NULL, 0)

/* From TR_L1 to TR_L0A or TR_L0B. */
#define tr_move_transposed(k, to, from) TR_COMPUTE(k, TR_TMOV_TRANS, to, from, NULL, NULL, 0)

/* c = a b; c += a b; c = a b + bias on each row. a and b are both f32, f16 or bf16; c is f32. */
#define tr_matmul(k, c, a, b) TR_COMPUTE(k, TR_TMATMUL, c, a, b, NULL, 0)
#define tr_matmul_acc(k, c, a, b) TR_COMPUTE(k, TR_TMATMUL_ACC, c, a, b, NULL, 0)
#define tr_matmul_bias(k, c, a, b, bias) TR_COMPUTE(k, TR_TMATMUL_BIAS, c, a, b, bias, 0)

/* Element by element, in f32 or f16. A maximum or minimum is NaN if either side is. */
#define tr_add(k, to, a, b) TR_COMPUTE(k, TR_TADD, to, a, b, NULL, 0)
#define tr_sub(k, to, a, b) TR_COMPUTE(k, TR_TSUB, to, a, b, NULL, 0)
#define tr_mul(k, to, a, b) TR_COMPUTE(k, TR_TMUL, to, a, b, NULL, 0)
#define tr_div(k, to, a, b) TR_COMPUTE(k, TR_TDIV, to, a, b, NULL, 0)
#define tr_max(k, to, a, b) TR_COMPUTE(k, TR_TMAX, to, a, b, NULL, 0)
#define tr_min(k, to, a, b) TR_COMPUTE(k, TR_TMIN, to, a, b, NULL, 0)
#define tr_exp(k, to, a) TR_COMPUTE(k, TR_TEXP, to, a, NULL, NULL, 0)

/* The same against a number, which is first rounded to the tile's dtype. */
#define tr_add_scalar(k, to, a, x) TR_COMPUTE(k, TR_TADDS, to, a, NULL, NULL, x)
#define tr_sub_scalar(k, to, a, x) TR_COMPUTE(k, TR_TSUBS, to, a, NULL, NULL, x)
#define tr_mul_scalar(k, to, a, x) TR_COMPUTE(k, TR_TMULS, to, a, NULL, NULL, x)
#define tr_div_scalar(k, to, a, x) TR_COMPUTE(k, TR_TDIVS, to, a, NULL, NULL, x)
#define tr_max_scalar(k, to, a, x) TR_COMPUTE(k, TR_TMAXS, to, a, NULL, NULL, x)
#define tr_min_scalar(k, to, a, x) TR_COMPUTE(k, TR_TMINS, to, a, NULL, NULL, x)

/* Sets the valid region of an f32, f16 or bf16 tile to x. */
#define tr_fill(k, to, x) TR_COMPUTE(k, TR_TEXPANDS, to, NULL, NULL, NULL, x)

/* Between f32, f16 and bf16, rounding to nearest even. */
#define tr_convert(k, to, from) TR_COMPUTE(k, TR_TCVT, to, from, NULL, NULL, 0)

/* Each row of a, reduced to one element of a column. */
#define tr_row_sum(k, column, a) TR_COMPUTE(k, TR_TROWSUM, column, a, NULL, NULL, 0)
#define tr_row_max(k, column, a) TR_COMPUTE(k, TR_TROWMAX, column, a, NULL, NULL, 0)
#define tr_row_min(k, column, a) TR_COMPUTE(k, TR_TROWMIN, column, a, NULL, NULL, 0)

/* Each row of a against its element of a column. tr_row_expand fills the valid columns of `to`. */
#define tr_row_expand(k, to, column) TR_COMPUTE(k, TR_TROWEXPAND, to, column, NULL, NULL, 0)
#define tr_row_expand_add(k, to, a, column) TR_COMPUTE(k, TR_TROWEXPANDADD, to, a, column, NULL, 0)
#define tr_row_expand_sub(k, to, a, column) TR_COMPUTE(k, TR_TROWEXPANDSUB, to, a, column, NULL, 0)
#define tr_row_expand_mul(k, to, a, column) TR_COMPUTE(k, TR_TROWEXPANDMUL, to, a, column, NULL, 0)
#define tr_row_expand_div(k, to, a, column) TR_COMPUTE(k, TR_TROWEXPANDDIV, to, a, column, NULL, 0)

/* ---- Instructions as data ----
 * What the macros above expand to. Code generators can fill in a tr_instruction themselves. */

/* Named after the PTO instruction set. */
typedef enum tr_opcode {
    TR_TLOAD,
    TR_TSTORE,
    TR_TMOV,
    TR_TMOV_TRANS,
    TR_TMATMUL,
    TR_TMATMUL_ACC,
    TR_TMATMUL_BIAS,
    TR_TADD,
    TR_TSUB,
    TR_TMUL,
    TR_TDIV,
    TR_TMAX,
    TR_TMIN,
    TR_TEXP,
    TR_TADDS,
    TR_TSUBS,
    TR_TMULS,
    TR_TDIVS,
    TR_TMAXS,
    TR_TMINS,
    TR_TEXPANDS,
    TR_TCVT,
    TR_TROWSUM,
    TR_TROWMAX,
    TR_TROWMIN,
    TR_TROWEXPAND,
    TR_TROWEXPANDADD,
    TR_TROWEXPANDSUB,
    TR_TROWEXPANDMUL,
    TR_TROWEXPANDDIV,
    TR_OPCODE_COUNT
} tr_opcode;

#define TR_MAX_OPERANDS 4

typedef struct tr_instruction {
    tr_opcode opcode;
    const char *site;                /* "file:line", for messages */
    tr_tile *tiles[TR_MAX_OPERANDS]; /* in the order that the macro takes them */
    const tr_tensor *tensor;         /* of a load or store, with the place in it */
    int64_t row, col;
    double scalar;
} tr_instruction;

TR_API void tr_execute(tr_ctx *k, const tr_instruction *instruction);

static inline void tr_execute_transfer(tr_ctx *k, tr_opcode opcode, tr_tile *tile,
                                       const tr_tensor *tensor, int64_t row, int64_t col,
                                       const char *site) {
    const tr_instruction instruction = {opcode, site, {tile}, tensor, row, col, 0};
    tr_execute(k, &instruction);
}
#define TR_TRANSFER(...) tr_execute_transfer(__VA_ARGS__, TR_HERE)

static inline void tr_execute_compute(tr_ctx *k, tr_opcode opcode, tr_tile *to, tr_tile *a,
                                      tr_tile *b, tr_tile *c, double scalar, const char *site) {
    const tr_instruction instruction = {opcode, site, {to, a, b, c}, NULL, 0, 0, scalar};
    tr_execute(k, &instruction);
}
#define TR_COMPUTE(...) tr_execute_compute(__VA_ARGS__, TR_HERE)

#ifdef __cplusplus
}
#endif
#endif
