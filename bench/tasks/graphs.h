/* The benchmark's graphs: which cells each task reads and updates. Every runner gets the same. */
#ifndef BENCH_GRAPHS_H
#define BENCH_GRAPHS_H

#include <stdint.h>

enum { MAX_READS = 3, MAX_SCALE = 900 };

/* A place in the graph's grid of cells. */
typedef struct cell {
    uint16_t row, column;
} cell;

typedef struct cell_task {
    cell updates;
    cell reads[MAX_READS];
    int read_count;
} cell_task;

typedef struct cell_graph {
    int rows, columns;
    int task_count;
    int passes; /* times that one timed run submits the graph and waits for it */
    cell_task *tasks;
} cell_graph;

/* The graph with `scale` times its usual cells, a square number. A `task_count` of 0 means the
 * usual 200,000 or so, or as many more as it takes to update every cell twice. */
cell_graph graph_make(const char *name, int scale, int task_count);

static inline int graph_cell_count(const cell_graph *graph) { return graph->rows * graph->columns; }

static inline int graph_cell_index(const cell_graph *graph, cell c) {
    return c.row * graph->columns + c.column;
}

#endif
