/* A tiled Cholesky factorisation in place, with one BLAS or LAPACK call a task.
 *
 *   cholesky [SIZE [TILE]] */
#include "../example.h"
#include "kernels.h"
#include "problem.h"

static void factorise(tr_runtime *rt, tr_tensor a, int64_t tile) {
    const int64_t n = a.shape[0];
    for (int64_t k = 0; k < n; k += tile) {
        const tr_tensor kk = tr_box(a, k, k, tile, tile);
        tr_submit(rt, &(tr_task){.kernel = &potrf_kernel, TR_ARGS(tr_inout(&kk))});
        for (int64_t i = k + tile; i < n; i += tile) {
            const tr_tensor ik = tr_box(a, i, k, tile, tile);
            tr_submit(rt, &(tr_task){.kernel = &trsm_kernel, TR_ARGS(tr_in(&kk), tr_inout(&ik))});
        }
        for (int64_t j = k + tile; j < n; j += tile) {
            const tr_tensor jk = tr_box(a, j, k, tile, tile), jj = tr_box(a, j, j, tile, tile);
            tr_submit(rt, &(tr_task){.kernel = &syrk_kernel, TR_ARGS(tr_in(&jk), tr_inout(&jj))});
            for (int64_t i = j + tile; i < n; i += tile) {
                const tr_tensor ik = tr_box(a, i, k, tile, tile), ij = tr_box(a, i, j, tile, tile);
                tr_submit(rt, &(tr_task){.kernel = &gemm_kernel,
                                         TR_ARGS(tr_in(&ik), tr_in(&jk), tr_inout(&ij))});
            }
        }
    }
}

int main(int argc, char **argv) {
    int64_t n = 1000, tile = 96;
    if (!read_sizes(argc, argv, (int64_t *[]){&n, &tile, NULL})) {
        (void)fprintf(stderr, "usage: cholesky [SIZE [TILE]]\n");
        return 2;
    }
    openblas_set_num_threads(1); /* the tasks are the parallelism */
    tr_runtime *rt;
    check(NULL, tr_open(NULL, &rt));
    const tr_tensor a = tr_transpose(tr_new(rt, TR_F64, TR_SHAPE(n, n)), 0, 1); /* column-major */
    check(rt, tr_wait_for(rt, tr_out(&a)));
    double *entries = a.data;
    for (int64_t col = 0; col < n; col++)
        for (int64_t row = col; row < n; row++)
            entries[col * n + row] = matrix_entry(n, row, col);

    const double start = seconds();
    factorise(rt, a, tile);
    check(rt, tr_wait(rt));
    const double elapsed = seconds() - start, error = factor_error(entries, n);

    const bool is_right = error <= MOST_FACTOR_ERROR;
    printf("%s: %lld x %lld in tiles of %lld, %llu tasks, %.1f ms, %.0f GFLOP/s, error %.1e\n",
           is_right ? "ok" : "WRONG", (long long)n, (long long)n, (long long)tile,
           (unsigned long long)tr_get_stats(rt).tasks, elapsed * 1e3,
           pow((double)n, 3) / 3 / elapsed * 1e-9, error);
    tr_close(rt);
    return is_right ? EXIT_SUCCESS : EXIT_FAILURE;
}
