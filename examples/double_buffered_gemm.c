/* A batched GEMM whose cube kernel orders its own pipes, and what a second slot gains. */
#include "double_buffered/compare.h"
#include "double_buffered/gemm.h"

enum { BATCH = 16, PER_TASK = 4, M = 128, N = 128, K = 256 };

static double error_of(const float *c, const float *a, const float *b) {
    double error = 0;
    for (int i = 0; i < M; i++) {
        double row[N] = {0};
        for (int p = 0; p < K; p++)
            for (int j = 0; j < N; j++)
                row[j] += (double)a[i * K + p] * b[p * N + j];
        for (int j = 0; j < N; j++)
            error = worse(error, fabs(c[i * N + j] - row[j]));
    }
    return error;
}

static double run(tr_runtime *rt, sync_style style) {
    const tr_tensor a = random_tensor(rt, TR_F32, TR_SHAPE(BATCH, M, K), 1);
    const tr_tensor b = random_tensor(rt, TR_F32, TR_SHAPE(BATCH, K, N), 1);
    const tr_tensor c = random_tensor(rt, TR_F32, TR_SHAPE(BATCH, M, N), 0);
    for (int i = 0; i < BATCH; i += PER_TASK) {
        const tr_tensor c_i = tr_slice(c, 0, i, i + PER_TASK),
                        a_i = tr_slice(a, 0, i, i + PER_TASK);
        const tr_tensor b_i = tr_slice(b, 0, i, i + PER_TASK);
        tr_submit(rt,
                  &(tr_task){.kernel = KERNEL(gemm_tiles, TR_CUBE, style),
                             TR_ARGS(tr_i64(style.slots), tr_out(&c_i), tr_in(&a_i), tr_in(&b_i))});
    }
    check(rt, tr_wait(rt));

    double error = 0;
    for (int64_t i = 0; i < BATCH; i++)
        error = worse(error, error_of(element(&c, i * M * N), element(&a, i * M * K),
                                      element(&b, i * K * N)));
    return error;
}

int main(void) {
    printf("batched GEMM: %d products of %dx%d and %dx%d, f32\n", BATCH, M, K, K, N);
    return compare_styles(run, 1e-4);
}
