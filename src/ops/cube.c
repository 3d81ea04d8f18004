#include "ops/cube.h"

/* A few rows times a transposed matrix, as in a decoder's linear layer, is limited by memory, which
 * serves a few long runs much faster than a square's many short ones. */
cube_step cube_step_for(int64_t rows, const tr_tensor *b) {
    enum { FRACTAL = 16, FEW_ROWS = 32, LINE_ELEMENTS = 32 };
    const int64_t elements = operand_elements(b->dtype);
    if (rows > FEW_ROWS || b->shape[0] <= CUBE_TILE || b->stride[0] != 1)
        return (cube_step){CUBE_TILE, CUBE_TILE, elements / CUBE_TILE};
    /* Several rows of the greatest depth would not stay in a CPU's first cache. */
    const int64_t steps = count_of(b->shape[0], elements / (rows <= 4 ? FRACTAL : FEW_ROWS));
    const int64_t depth = round_up(count_of(b->shape[0], steps), LINE_ELEMENTS);
    return (cube_step){rows <= FRACTAL ? FRACTAL : FEW_ROWS, elements / depth / FRACTAL * FRACTAL,
                       depth};
}

void cube_begin(cube_stream *cube, tr_ctx *k, tr_dtype dtype, cube_step step) {
    cube->k = k;
    cube->step = step;
    for (int i = 0; i < 2; i++) {
        cube->loaded_a[i] = tr_tile_new(k, TR_L1, dtype, step.rows, step.depth);
        cube->loaded_b[i] = tr_tile_new(k, TR_L1, dtype, step.depth, step.cols);
    }
    cube->a = tr_tile_new(k, TR_L0A, dtype, step.rows, step.depth);
    cube->b = tr_tile_new(k, TR_L0B, dtype, step.depth, step.cols);
    cube->sum = tr_tile_new(k, TR_L0C, TR_F32, step.rows, step.cols);
    cube->steps = 0;
    cube->sum_begun = cube->ends_sum = false;
    cube->bias = NULL;
}

void cube_add_bias(cube_stream *cube, const tr_tensor *bias) {
    cube->bias = bias;
    cube->loaded_bias = tr_tile_new(cube->k, TR_L1, TR_F32, 1, cube->step.cols);
    cube->bias_row = tr_tile_new(cube->k, TR_BIAS, TR_F32, 1, cube->step.cols);
}

static void multiply_last_step(cube_stream *cube) {
    tr_ctx *k = cube->k;
    if (cube->steps == 0)
        return;
    tr_move(k, cube->a, cube->loaded_a[(cube->steps - 1) % 2]);
    tr_move(k, cube->b, cube->loaded_b[(cube->steps - 1) % 2]);
    if (cube->sum_begun) {
        tr_matmul_acc(k, cube->sum, cube->a, cube->b);
    } else if (cube->bias) {
        tr_load(k, cube->loaded_bias, cube->bias, 0, cube->bias_col);
        tr_move(k, cube->bias_row, cube->loaded_bias);
        tr_matmul_bias(k, cube->sum, cube->a, cube->b, cube->bias_row);
    } else {
        tr_matmul(k, cube->sum, cube->a, cube->b);
    }
    if (cube->ends_sum)
        tr_store(k, &cube->target, cube->row, cube->col, cube->sum);
    cube->sum_begun = !cube->ends_sum;
    cube->ends_sum = false;
}

void cube_accumulate(cube_stream *cube, const tr_tensor *a, const tr_tensor *b, int64_t row,
                     int64_t col) {
    for (int64_t depth = 0; depth < a->shape[1]; depth += cube->step.depth) {
        /* b first: a product needs all of it at once, but a only a few rows at a time. */
        tr_load(cube->k, cube->loaded_b[cube->steps % 2], b, depth, col);
        tr_load(cube->k, cube->loaded_a[cube->steps % 2], a, row, depth);
        multiply_last_step(cube);
        cube->steps++;
        cube->bias_col = col;
    }
}

void cube_store(cube_stream *cube, const tr_tensor *c, int64_t row, int64_t col) {
    cube->ends_sum = true;
    cube->target = *c;
    cube->row = row;
    cube->col = col;
}

void cube_multiply(cube_stream *cube, const tr_tensor *c, const tr_tensor *a, const tr_tensor *b) {
    for (int64_t row = 0; row < c->shape[0]; row += cube->step.rows) {
        for (int64_t col = 0; col < c->shape[1]; col += cube->step.cols) {
            cube_accumulate(cube, a, b, row, col);
            cube_store(cube, c, row, col);
        }
    }
}

void cube_end(cube_stream *cube) { multiply_last_step(cube); }
