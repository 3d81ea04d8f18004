/* Where the cells lie in memory, and the one kernel body that every runner calls. */
#ifndef BENCH_CELLS_H
#define BENCH_CELLS_H

#include "graphs.h"

#include <stddef.h>

#define ODD_MULTIPLIER UINT64_C(0x9e3779b97f4a7c15) /* of the hash */

/* A cell is two halves of four words. */
enum { CELL_WORDS = 8 };

typedef enum cell_layout {
    LAYOUT_WRAP,       /* a cache line each, and each a tensor of its own */
    LAYOUT_SLICES,     /* the same memory, as slices of one tensor */
    LAYOUT_TILES,      /* 2 x 4 words of one matrix, so that neighbours share cache lines */
    LAYOUT_WIDE_TILES, /* 2 x 8 words: as strided, but with no false sharing between cores */
} cell_layout;

typedef struct cell_store {
    uint64_t *words;
    ptrdiff_t word_count;
    ptrdiff_t row_pitch, column_pitch; /* words from a cell to the next in the grid */
    ptrdiff_t half_pitch;              /* words from a cell's first half to its second */
    int64_t busy_steps;                /* busy work that each task adds */
} cell_store;

cell_store cells_make(const cell_graph *graph, cell_layout layout);
void cells_reset(const cell_store *cells);
uint64_t cells_checksum(const cell_store *cells);

static inline uint64_t *cell_address(const cell_store *cells, cell c) {
    return cells->words + c.row * cells->row_pitch + c.column * cells->column_pitch;
}

/* The kernel body: mixes the cells read into the one updated, touching both halves of each. It is
 * compiled once, so that no runner's compiler makes more of it than another's. */
void cell_update(const cell_store *cells, uint64_t *updates, const uint64_t *const *reads,
                 int read_count);

/* cell_update on a task's cells, for runners whose kernels are not handed addresses. */
void cell_task_run(const cell_store *cells, const cell_task *task);

/* Takes time in proportion to `steps`, and touches no shared memory. */
void busy_work(int64_t steps);

#endif
