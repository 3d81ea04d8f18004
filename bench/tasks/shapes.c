/* What a task costs for each way of cutting up memory or ordering tasks, at three sizes. The
 * kernels do nothing, every task is made to queue, and one worker runs them, so the process's CPU
 * time is all of the runtime's work.
 *
 *   tasks_shapes [PART OF A NAME] */
#include "fatal.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tilerun/dma.h>
#include <tilerun/tilerun.h>
#include <time.h>

enum { SIZES = 3, PASSES = 4, TILE = 8, MOST_TASKS = 100000 };
static const int64_t sizes[SIZES] = {MOST_TASKS / 100, MOST_TASKS / 10, MOST_TASKS};

static tr_runtime *rt;
static float *memory; /* never touched */
static int32_t counters[MOST_TASKS];
static tr_task_id ids[MOST_TASKS];

static void nothing(tr_ctx *k) { (void)k; }
static const tr_kernel nothing_kernel = {.name = "nothing", .fn = nothing};

#define SUBMIT(...) tr_submit(rt, &(tr_task){.kernel = &nothing_kernel, .id = ids, __VA_ARGS__})

static void update(tr_tensor t) { SUBMIT(TR_ARGS(tr_inout(&t))); }
static void look_at(tr_tensor t) { SUBMIT(TR_ARGS(tr_in(&t))); }
static tr_tensor matrix(int64_t rows, int64_t cols) {
    return tr_wrap(memory, TR_F32, TR_SHAPE(rows, cols));
}
static int64_t side_for(int64_t tiles) { return TILE * llround(sqrt((double)tiles)); }

static void update_tiles(tr_tensor all) {
    for (int64_t row = 0; row < all.shape[0]; row += TILE)
        for (int64_t col = 0; col < all.shape[1]; col += TILE)
            update(tr_box(all, row, col, TILE, TILE));
}

/* ---- Each of these submits about n tasks ---- */

static void tiles(int64_t n) { update_tiles(matrix(side_for(n), side_for(n))); }
static void ragged_tiles(int64_t n) { update_tiles(matrix(side_for(n) - 3, side_for(n) - 3)); }

static void cubes(int64_t n) {
    const int64_t side = TILE * llround(cbrt((double)n));
    const tr_tensor all = tr_wrap(memory, TR_F32, TR_SHAPE(side, side, side));
    for (int64_t i = 0; i < side; i += TILE)
        for (int64_t j = 0; j < side; j += TILE)
            for (int64_t k = 0; k < side; k += TILE)
                update(tr_slice(tr_box(all, i, j, TILE, TILE), 2, k, k + TILE));
}

static void halos(int64_t n) {
    const int64_t side = side_for(n / 2);
    const tr_tensor both = tr_wrap(memory, TR_F32, TR_SHAPE(2, side + 2, side + 2));
    for (int from = 0; from < 2; from++)
        for (int64_t row = 0; row < side; row += TILE)
            for (int64_t col = 0; col < side; col += TILE) {
                const tr_tensor in = tr_box(tr_select(both, 0, from), row, col, TILE + 2, TILE + 2);
                const tr_tensor out =
                    tr_box(tr_select(both, 0, !from), row + 1, col + 1, TILE, TILE);
                SUBMIT(TR_ARGS(tr_in(&in), tr_out(&out)));
            }
}

static void uneven_slices(int64_t n) {
    for (int64_t i = 0, at = 0, length; i < n; i++, at += length)
        update(tr_wrap(memory + at, TR_F32, TR_SHAPE(length = 1 + i * 7919 % 61)));
}

static void prefixes(int64_t n) {
    const tr_tensor cache = matrix(n, TILE);
    for (int64_t i = 0; i < n / 2; i++) {
        update(tr_select(cache, 0, i));
        look_at(tr_slice(cache, 0, 0, i + 1));
    }
}

static void sliding_windows(int64_t n) {
    for (int64_t i = 0; i < n; i++)
        update(tr_box(matrix(n + TILE, TILE), i, 0, TILE, TILE));
}

static void column_blocks(int64_t n) {
    for (int64_t i = 0; i < n; i++)
        update(tr_slice(matrix(64, n * TILE), 1, i * TILE, (i + 1) * TILE));
}

static void strided(int64_t n) {
    for (int64_t i = 0; i < n; i++)
        update(tr_slice_step(tr_wrap(memory, TR_F32, TR_SHAPE(64 * n)), 0, i, 64 * n, n));
}

static void rows_then_columns(int64_t n) {
    const tr_tensor all = matrix(n / 2, n / 2);
    for (int dim = 0; dim < 2; dim++)
        for (int64_t i = 0; i < n / 2; i++)
            update(tr_select(all, dim, i));
}

static void writers_then_readers(int64_t n) {
    tiles(n / 2);
    for (int64_t i = 0; i < n / 2; i++)
        look_at(matrix(side_for(n / 2), side_for(n / 2)));
}

static void readers_then_writer(int64_t n) {
    for (int64_t i = 1; i < n; i++)
        look_at(matrix(TILE, TILE));
    update(matrix(TILE, TILE));
}

static void scopes(int64_t n) {
    for (int64_t i = 0; i < n; i++) {
        tr_scope_begin(rt);
        update(tr_new(rt, TR_F32, TR_SHAPE(1 + i * 7919 % 61)));
        tr_scope_end(rt);
    }
}

static void one_scope(int64_t n) {
    tr_scope_begin(rt);
    for (int64_t i = 0; i < n; i++)
        update(tr_new(rt, TR_F32, TR_SHAPE(TILE)));
    tr_scope_end(rt);
}

static void explicit_edges(int64_t n) {
    tr_scope_begin_manual(rt);
    const tr_tensor all = matrix(TILE, TILE);
    for (int64_t i = 0; i < n; i++)
        tr_submit(rt, &(tr_task){.kernel = &nothing_kernel,
                                 TR_ARGS(tr_inout(&all)),
                                 TR_AFTER(i ? ids[i / 2] : 0, i > 7 ? ids[i - 7] : 0),
                                 .id = &ids[i]});
    tr_scope_end(rt);
}

static void meet(tr_ctx *k) { tr_barrier(k); }

static void gangs(int64_t n) {
    static const tr_kernel kernel = {.name = "meet", .fn = meet};
    for (int64_t i = 0; i < n; i++)
        tr_submit(rt, &(tr_task){.kernel = &kernel, .blocks = 4});
}

static void expect(tr_ctx *k) { tr_defer(k, tr_arg_ptr(k, 0), 1); }
static void notify(tr_ctx *k) { tr_notify(k, tr_arg_ptr(k, 0), TR_SET, 1); }

static void signals(int64_t n) {
    static const tr_kernel kernels[] = {{.name = "expect", .fn = expect},
                                        {.name = "notify", .fn = notify}};
    for (int64_t i = 0; i < n; i++)
        tr_submit(rt, &(tr_task){.kernel = &kernels[i >= n / 2],
                                 TR_ARGS(tr_ptr(&counters[i % (n / 2)])),
                                 .id = ids});
}

static void expect_and_fail(tr_ctx *k) {
    expect(k);
    if (tr_block(k) == 1)
        tr_fail(k, "as planned");
}

static void failures(int64_t n) {
    static const tr_kernel kernels[] = {{.name = "expect", .fn = expect},
                                        {.name = "expect_and_fail", .fn = expect_and_fail},
                                        {.name = "notify", .fn = notify}};
    for (int64_t i = 0; i <= n; i++)
        tr_submit(rt, &(tr_task){
                          .kernel = &kernels[i / (n / 2)], TR_ARGS(tr_ptr(counters)), .blocks = 2});
}

static const struct shape {
    const char *name;
    void (*submit)(int64_t n);
} shapes[] = {{"Tiles", tiles},
              {"Ragged tiles", ragged_tiles},
              {"3-D tiles", cubes},
              {"Tiles read with their halos", halos},
              {"Slices of uneven lengths", uneven_slices},
              {"A new row, then all rows so far", prefixes},
              {"Sliding windows", sliding_windows},
              {"Column blocks", column_blocks},
              {"Every nth element", strided},
              {"All rows, then all columns", rows_then_columns},
              {"Tile writers, then readers of the whole", writers_then_readers},
              {"Readers, then a writer", readers_then_writer},
              {"A scope and a `tr_new` each", scopes},
              {"A `tr_new` each, in one scope", one_scope},
              {"Explicit edges", explicit_edges},
              {"Four blocks and a barrier", gangs},
              {"Deferred waits, then their signals", signals},
              {"Deferred waits, then tasks that fail", failures}};

/* ---- Timing ---- */

static double cpu_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

static void check(tr_status status) {
    if (status != TR_OK && !strstr(tr_error(rt), "as planned"))
        fatal("%s", tr_error(rt));
}

/* Of the first pass, and of the quickest later one. With a graph, the first is its recording. */
static void time_passes(const struct shape *shape, int64_t n, tr_graph **graph, double *ns) {
    check(tr_open(&(tr_options){.threads = 1}, &rt));
    ns[0] = ns[1] = INFINITY;
    for (int pass = 0; pass < PASSES; pass++) {
        memset(counters, 0, sizeof counters);
        const double began = cpu_ns();
        if (!graph) {
            shape->submit(n);
        } else if (pass == 0) {
            tr_record_begin(rt, NULL, 0);
            shape->submit(n);
            tr_record_end(rt, graph);
        } else {
            tr_replay(rt, *graph, NULL, 0);
        }
        check(tr_wait(rt));
        ns[pass > 0] = fmin(ns[pass > 0], cpu_ns() - began);
    }
    const double tasks = (double)tr_get_stats(rt).tasks / (graph ? PASSES - 1 : PASSES);
    ns[0] /= tasks;
    ns[1] /= tasks;
    tr_close(rt);
}

int main(int argc, char **argv) {
    memory = allocate(1, sizeof *memory);
    printf("\n### View shapes: ns of CPU time a task, for 1,000 / 10,000 / 100,000 tasks\n\n"
           "| Shape | First pass | Later passes | Recording | Replay |\n|---|---|---|---|---|\n");
    for (const struct shape *shape = shapes; shape < shapes + sizeof shapes / sizeof *shapes;
         shape++) {
        if (argc > 1 && !strstr(shape->name, argv[1]))
            continue;
        double ns[SIZES][4];
        for (int size = 0; size < SIZES; size++) {
            tr_graph *graph;
            time_passes(shape, sizes[size], NULL, ns[size]);
            time_passes(shape, sizes[size], &graph, ns[size] + 2);
        }
        printf("| %s |", shape->name);
        for (int column = 0; column < 4; column++)
            printf(" %.0f / %.0f / %.0f |", ns[0][column], ns[1][column], ns[2][column]);
        printf("\n");
        (void)fflush(stdout);
    }
    free(memory);
    return 0;
}
