#include "graphs.h"

#include "fatal.h"

#include <math.h>
#include <string.h>

enum { USUAL_TASKS = 200000 };

static cell at(int row, int column) { return (cell){(uint16_t)row, (uint16_t)column}; }

static cell nth_cell(const cell_graph *graph, int index) {
    return at(index / graph->columns, index % graph->columns);
}

static cell_graph empty_graph(int rows, int columns, int used_cells, int task_count) {
    if (task_count == 0)
        task_count = 2 * used_cells > USUAL_TASKS ? 2 * used_cells : USUAL_TASKS;
    return (cell_graph){rows, columns, task_count, 1, allocate(task_count, sizeof(cell_task))};
}

static cell_graph independent(int zoom, int task_count) {
    int side = 64 * zoom;
    cell_graph graph = empty_graph(side, side, side * side, task_count);
    for (int i = 0; i < graph.task_count; i++)
        graph.tasks[i].updates = nth_cell(&graph, i % (side * side));
    return graph;
}

/* With more cells than one, each has a chain of its own, submitted one after the other. The grid
 * is twice as wide as needed so that even a lone tile is strided. */
static cell_graph chain(int zoom, int task_count) {
    cell_graph graph = empty_graph(zoom, 2 * zoom, zoom * zoom, task_count);
    for (int i = 0; i < graph.task_count; i++)
        graph.tasks[i].updates =
            nth_cell(&graph, (int)((int64_t)i * zoom * zoom / graph.task_count));
    return graph;
}

/* The rows wrap around, so that every task reads three cells. */
static cell_graph stencil(int zoom, int task_count) {
    int width = 64 * zoom * zoom;
    cell_graph graph = empty_graph(2, width, 2 * width, task_count);
    for (int i = 0; i < graph.task_count; i++) {
        int from = i / width % 2, x = i % width;
        graph.tasks[i] =
            (cell_task){at(1 - from, x),
                        {at(from, (x + width - 1) % width), at(from, x), at(from, (x + 1) % width)},
                        3};
    }
    return graph;
}

/* Right-looking, cut off at the task count: all of 960 x 960 tiles would be 148 million tasks. */
static cell_graph cholesky(int zoom, int task_count) {
    int n = 96 * zoom, count = 0;
    cell_graph graph = empty_graph(n, n, n * (n + 1) / 2, task_count);
    int limit = graph.task_count;
    for (int k = 0; k < n && count < limit; k++) {
        graph.tasks[count++] = (cell_task){.updates = at(k, k)};
        for (int i = k + 1; i < n && count < limit; i++)
            graph.tasks[count++] = (cell_task){at(i, k), {at(k, k)}, 1};
        for (int i = k + 1; i < n; i++)
            for (int j = k + 1; j <= i && count < limit; j++)
                graph.tasks[count++] = (cell_task){at(i, j), {at(i, k), at(j, k)}, i == j ? 1 : 2};
    }
    graph.task_count = count;
    return graph;
}

static int next_random(uint64_t *state, int bound) {
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return (int)((*state >> 33) % (uint64_t)bound);
}

/* A task's three cells differ, since not every peer lets one task name a cell twice. */
static cell_graph random_cells(int zoom, int task_count) {
    int side = 32 * zoom, cells = side * side;
    cell_graph graph = empty_graph(side, side, cells, task_count);
    uint64_t state = 1;
    for (int i = 0; i < graph.task_count;) {
        int a = next_random(&state, cells);
        int b = next_random(&state, cells);
        int c = next_random(&state, cells);
        if (a != b && a != c && b != c)
            graph.tasks[i++] =
                (cell_task){nth_cell(&graph, a), {nth_cell(&graph, b), nth_cell(&graph, c)}, 2};
    }
    return graph;
}

/* One task, three that read its cell, and one that reads theirs. It is too short to time once, so
 * more tasks mean more passes. */
static cell_graph diamond(int zoom, int task_count) {
    if (zoom != 1)
        fatal("the diamond has no other scale than 1");
    cell_graph graph = empty_graph(1, 5, 5, 5);
    graph.passes = ((task_count ? task_count : USUAL_TASKS / 10) + 4) / 5;
    graph.tasks[0] = (cell_task){.updates = at(0, 0)};
    for (int i = 1; i <= 3; i++)
        graph.tasks[i] = (cell_task){at(0, i), {at(0, 0)}, 1};
    graph.tasks[4] = (cell_task){at(0, 4), {at(0, 1), at(0, 2), at(0, 3)}, 3};
    return graph;
}

cell_graph graph_make(const char *name, int scale, int task_count) {
    static const struct {
        const char *name;
        cell_graph (*make)(int zoom, int task_count);
    } graphs[] = {{"independent", independent}, {"chain", chain},         {"stencil", stencil},
                  {"cholesky", cholesky},       {"random", random_cells}, {"diamond", diamond}};

    int zoom = (int)lround(sqrt(scale));
    if (zoom * zoom != scale)
        fatal("the scale must be a square number, such as 1, 4 or 100, and %d is not", scale);
    for (size_t i = 0; i < sizeof graphs / sizeof *graphs; i++)
        if (strcmp(name, graphs[i].name) == 0)
            return graphs[i].make(zoom, task_count);
    fatal("no graph is called \"%s\"; see --help", name);
}
