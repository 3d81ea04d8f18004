/* What the instructions compute. The math knows matrices, and nothing of tiles or kernels. */
#ifndef TILERUN_TILE_MATH_MATH_H
#define TILERUN_TILE_MATH_MATH_H

#include "tile/math/matrix.h"
#include "tile/math/prefetch.h"

#include <stdalign.h>
#include <tilerun/tile.h>

/* Sorts work on pairs of a value and an index. */
enum { PAIR_BYTES = 8, SORT_BLOCK = 32, MERGE_WAYS = 4 };

/* The format of a (0) or b (1), from the mode of an MX product. */
static inline tr_mx_format mx_format_of(int mode, int which) {
    return (tr_mx_format)(which ? mode / 4 : mode % 4);
}

typedef struct math_workspace {
    int mode;           /* the running instruction's */
    bool shares_memory; /* another process may add to a tensor */
    prefetch_queue prefetch;
    /* Room for the largest operands, of 64 KiB, transposed and widened to f32. */
    alignas(64) char turned_a[64 * 1024];
    alignas(64) char turned_b[64 * 1024];
    alignas(64) float converted[64 * 1024];
    alignas(64) char aside[256 * 1024]; /* for a result that would overwrite its sources */
} math_workspace;

/* Operands come in the order of the instruction's row, already checked and never empty. Only those
 * of a copy have arbitrary strides. Others are contiguous along rows, or along either side for
 * the factors of a product and the result of a fill. */
typedef void math_signature(const matrix *operands, math_workspace *workspace);
typedef math_signature *math_function;

/* One table for each build of this folder, by opcode. */
extern const math_function math_baseline[], math_avx2[], math_avx512[], math_avx512bf16[];

/* The fastest table that the processor and TILERUN_MAX_ISA allow. */
const math_function *math_for_this_machine(tr_ctx *k);

#endif
