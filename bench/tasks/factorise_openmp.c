/* OpenMP tasks with `depend`. In the variant "window" the submitter waits now and then, since GCC's
 * runtime otherwise lets blocked tasks pile up. */
#include "factorisation.h"

#include <string.h>

enum { WINDOW_TASKS = 1024 };

static bool has_window;
static int submitted;

#define TILE(row, col) (m->data[(row)*m->tile_down + (col)*m->tile_right])

static void submit(const tiled_matrix *m, int i, int j, int k) {
    /* NOLINTBEGIN(bugprone-branch-clone): the branches differ in their pragmas */
    if (i == k) {
#pragma omp task depend(inout : TILE(i, j))
        step_run(m, i, j, k);
    } else if (j == k || i == j) {
#pragma omp task depend(in : TILE(j, k)) depend(inout : TILE(i, j))
        step_run(m, i, j, k);
    } else {
#pragma omp task depend(in : TILE(i, k), TILE(j, k)) depend(inout : TILE(i, j))
        step_run(m, i, j, k);
    }
    /* NOLINTEND(bugprone-branch-clone) */
    if (has_window && ++submitted % WINDOW_TASKS == 0) {
#pragma omp taskwait
    }
}

void runner_open(const char *variant) { has_window = strcmp(variant, "window") == 0; }

void runner_factorise(const tiled_matrix *m) {
#pragma omp parallel
#pragma omp master
    for_each_step(m, submit);
}

void runner_close(void) {}
