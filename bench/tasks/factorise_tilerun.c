/* tilerun with its default options; or as the variant "alone", the BLAS calls in a plain loop. */
#include "examples/cholesky/kernels.h"
#include "factorisation.h"
#include "fatal.h"

#include <string.h>
#include <tilerun/tilerun.h>

static tr_runtime *rt;
static tr_tensor tiles; /* by row and column of tiles, and then of elements */

#define TILE(row, col) tr_select(tr_select(tiles, 0, row), 0, col)

static void submit(const tiled_matrix *m, int i, int j, int k) {
    (void)m;
    const tr_tensor ij = TILE(i, j), ik = TILE(i, k), jk = TILE(j, k);
    if (i == k)
        tr_submit(rt, &(tr_task){.kernel = &potrf_kernel, TR_ARGS(tr_inout(&ij))});
    else if (j == k)
        tr_submit(rt, &(tr_task){.kernel = &trsm_kernel, TR_ARGS(tr_in(&jk), tr_inout(&ij))});
    else if (i == j)
        tr_submit(rt, &(tr_task){.kernel = &syrk_kernel, TR_ARGS(tr_in(&jk), tr_inout(&ij))});
    else
        tr_submit(
            rt, &(tr_task){.kernel = &gemm_kernel, TR_ARGS(tr_in(&ik), tr_in(&jk), tr_inout(&ij))});
}

void runner_open(const char *variant) {
    if (strcmp(variant, "alone") != 0 && tr_open(NULL, &rt) != TR_OK)
        fatal("%s", tr_error(NULL));
}

void runner_factorise(const tiled_matrix *m) {
    if (!rt) {
        for_each_step(m, step_run);
        return;
    }
    const int count = m->size / m->tile;
    tiles = tr_wrap_strided(m->data, TR_F64, TR_SHAPE(count, count, m->tile, m->tile),
                            TR_SHAPE(m->tile_down, m->tile_right, 1, m->leading));
    for_each_step(m, submit);
    if (tr_wait(rt) != TR_OK)
        fatal("%s", tr_error(rt));
}

void runner_close(void) { tr_close(rt); }
