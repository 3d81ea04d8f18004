/* What the runners of the Cholesky benchmark share: the matrix, the steps, the clock and the check.
 * A runner defines the three functions at the end, and factorisation.c has main(). */
#ifndef BENCH_FACTORISATION_H
#define BENCH_FACTORISATION_H

#include "examples/cholesky/blas_tiles.h"

#include <stdbool.h>
#include <stdint.h>

typedef struct tiled_matrix {
    double *data;
    int size, tile;
    int leading;                   /* elements from one column of a tile to the next */
    int64_t tile_down, tile_right; /* and from one tile to its neighbours */
} tiled_matrix;

static inline blas_tile tile_at(const tiled_matrix *m, int row, int col) {
    return (blas_tile){m->data + row * m->tile_down + col * m->tile_right, m->tile, m->tile,
                       m->leading};
}

/* Step (i, j, k) updates tile (i, j) from column k of tiles, where i >= j >= k. It is potrf if all
 * are equal, trsm if j == k, syrk if i == j, and otherwise gemm. */
typedef void step_function(const tiled_matrix *m, int i, int j, int k);

/* Makes the step's BLAS call. */
void step_run(const tiled_matrix *m, int i, int j, int k);

/* The textbook order, which looks to the right. */
static inline void for_each_step(const tiled_matrix *m, step_function *step) {
    const int tiles = m->size / m->tile;
    for (int k = 0; k < tiles; k++)
        for (int j = k; j < tiles; j++)
            for (int i = j; i < tiles; i++)
                step(m, i, j, k);
}

/* `variant` is a word from the command line, or "". */
void runner_open(const char *variant);
void runner_factorise(const tiled_matrix *m);
void runner_close(void);

#endif
