#include "ops/cube.h"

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
}

static void multiply_last_step(cube_stream *cube) {
    tr_ctx *k = cube->k;
    if (cube->steps == 0)
        return;
    tr_move(k, cube->a, cube->loaded_a[(cube->steps - 1) % 2]);
    tr_move(k, cube->b, cube->loaded_b[(cube->steps - 1) % 2]);
    if (cube->sum_begun)
        tr_matmul_acc(k, cube->sum, cube->a, cube->b);
    else
        tr_matmul(k, cube->sum, cube->a, cube->b);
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
