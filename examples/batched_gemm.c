/* c += a b over a batch, as cube tasks that multiply and vector tasks that add up their parts. */
#include "example.h"

#include <tilerun/ops.h>

enum { BATCH = 1000, M = 128, N = 128, K = 256, RUNS = 5 };

/* The largest error in c x against RUNS a (b x) in f64, for a random x. A wrong element of c shows
 * in it, and it takes a hundredth of the time of the whole product. */
static double error_of(const float *c, const float *a, const float *b) {
    double x[N], bx[K] = {0}, error = 0;
    for (int j = 0; j < N; j++)
        x[j] = 1 + random_fraction();
    for (int p = 0; p < K; p++)
        for (int j = 0; j < N; j++)
            bx[p] += b[p * N + j] * x[j];
    for (int i = 0; i < M; i++) {
        double difference = 0;
        for (int j = 0; j < N; j++)
            difference += c[i * N + j] * x[j] / RUNS;
        for (int p = 0; p < K; p++)
            difference -= a[i * K + p] * bx[p];
        error = worse(error, fabs(difference));
    }
    return error;
}

static void read_matrix(tr_runtime *rt, tr_tensor batch, int64_t i, float *to) {
    const tr_tensor matrix = tr_select(batch, 0, i);
    check(rt, tr_read(rt, &matrix, to));
}

int main(void) {
    tr_runtime *rt;
    check(NULL, tr_open(NULL, &rt));
    const tr_tensor a = random_tensor(rt, TR_F32, TR_SHAPE(BATCH, M, K), 1);
    const tr_tensor b = random_tensor(rt, TR_F32, TR_SHAPE(BATCH, K, N), 1);
    const tr_tensor c = random_tensor(rt, TR_F32, TR_SHAPE(BATCH, M, N), 0);
    const tr_gemm_options options = {.accumulate = true, .matrices_per_task = 4, .k_per_task = 128};

    double best = INFINITY;
    for (int run = 0; run < RUNS; run++) {
        const double start = seconds();
        check(rt, tr_gemm(rt, &c, &a, &b, &options));
        check(rt, tr_wait(rt));
        best = fmin(best, seconds() - start);
    }

    double error = 0;
    for (int64_t i = 0; i < BATCH; i++) {
        static float c_i[M * N], a_i[M * K], b_i[K * N];
        read_matrix(rt, c, i, c_i);
        read_matrix(rt, a, i, a_i);
        read_matrix(rt, b, i, b_i);
        error = worse(error, error_of(c_i, a_i, b_i));
    }
    const bool right = error < 1e-3;
    const tr_stats stats = tr_get_stats(rt);
    const double tasks = (double)stats.tasks / RUNS;
    printf("batched GEMM: %d products of %dx%d and %dx%d, f32\n", BATCH, M, K, K, N);
    printf("%.0f tasks on %d threads in %.2f ms (best of %d): %.0f tasks a second, %.0f GFLOP/s\n",
           tasks, stats.threads, best * 1e3, RUNS, tasks / best, 2e-9 * BATCH * M * N * K / best);
    printf("%s: error %.1e against f64\n", right ? "ok" : "WRONG", error);
    tr_close(rt);
    return !right;
}
