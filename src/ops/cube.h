/* A double-buffered stream of tile products, for cube kernels. Each step's operands are loaded
 * while the step before it is multiplied, even where the two belong to different matrices. */
#ifndef TILERUN_OPS_CUBE_H
#define TILERUN_OPS_CUBE_H

#include "ops/common.h"

enum { CUBE_TILE = 128 }; /* the largest square of f32 that L0A and L0B hold */

/* What L0A or L0B holds. */
static inline int64_t operand_elements(tr_dtype dtype) { return 64 * 1024 / float_size(dtype); }

/* One step multiplies rows x depth by depth x cols. */
typedef struct cube_step {
    int64_t rows, cols, depth;
} cube_step;

#define SQUARE_STEP ((cube_step){CUBE_TILE, CUBE_TILE, CUBE_TILE})

/* The best step for so many rows times the matrix b. */
cube_step cube_step_for(int64_t rows, const tr_tensor *b);

typedef struct cube_stream {
    tr_ctx *k;
    cube_step step;
    tr_tile *loaded_a[2], *loaded_b[2], *a, *b, *sum;
    int64_t steps;  /* loaded so far; the last of them is not multiplied yet */
    bool sum_begun; /* the next product adds to `sum` */
    bool ends_sum;  /* after the last step, `sum` goes to `target` at (row, col) */
    tr_tensor target;
    int64_t row, col;
    const tr_tensor *bias; /* or NULL */
    tr_tile *loaded_bias, *bias_row;
    int64_t bias_col; /* of the last step */
} cube_stream;

void cube_begin(cube_stream *cube, tr_ctx *k, tr_dtype dtype, cube_step step);

/* Makes every sum start from its columns of an f32 row. */
void cube_add_bias(cube_stream *cube, const tr_tensor *bias);

/* Adds the tile of the product a b at (row, col) to the running sum. */
void cube_accumulate(cube_stream *cube, const tr_tensor *a, const tr_tensor *b, int64_t row,
                     int64_t col);

/* Stores the running sum to c at (row, col), and starts another. */
void cube_store(cube_stream *cube, const tr_tensor *c, int64_t row, int64_t col);

/* c = a b, for matrices of any size but empty. */
void cube_multiply(cube_stream *cube, const tr_tensor *c, const tr_tensor *a, const tr_tensor *b);

/* Finishes what the calls above have left in flight. */
void cube_end(cube_stream *cube);

#endif
