/* A device kernel of your own, beside a ready-made op: c = a b, with each row then scaled to length
 * 1. The matrices are the host's, so the runtime takes them to the GPU and brings c back. */
#include <tilerun/device/ops.h>
#include <tilerun/ops.h>

#include <math.h>
#include <stdio.h>

/* Each of the task's blocks has one row, and its threads share the row's elements. */
TR_DEV_FN void normalize(tr_dev *k) {
    const tr_tensor *t = tr_dev_tensor(k, 0);
    float *row = (float *)t->data + tr_dev_block(k) * t->stride[0];
    float *squares = (float *)tr_dev_shared(k), own = 0, total = 0;
    for (int64_t i = tr_dev_thread(k); i < t->shape[1]; i += TR_DEV_THREADS)
        own += row[i * t->stride[1]] * row[i * t->stride[1]];
    squares[tr_dev_thread(k)] = own;
    tr_dev_sync(k);
    for (int thread = 0; thread < TR_DEV_THREADS; thread++)
        total += squares[thread];
    if (total == 0) {
        tr_dev_fail(k, "row %d is all zeros", tr_dev_block(k));
        return;
    }
    for (int64_t i = tr_dev_thread(k); i < t->shape[1]; i += TR_DEV_THREADS)
        row[i * t->stride[1]] /= sqrtf(total);
}

#define KERNELS(X) X("normalize", normalize, TR_DEV_THREADS * sizeof(float)) TR_DEV_OPS(X)
TR_DEV_TABLE(kernels, KERNELS)

enum { M = 200, N = 300, K = 50 };
static float a[M][K], b[K][N], c[M][N];

static tr_status compute(tr_runtime *rt) {
    const tr_tensor left = tr_wrap(a, TR_F32, TR_SHAPE(M, K));
    const tr_tensor right = tr_wrap(b, TR_F32, TR_SHAPE(K, N));
    const tr_tensor rows = tr_wrap(c, TR_F32, TR_SHAPE(M, N));
    tr_gemm(rt, &rows, &left, &right, NULL);

    tr_kernel kernel = {};
    kernel.name = "normalize";
    kernel.fn = tr_device_only;
    const tr_arg args[] = {tr_inout(&rows)};
    tr_task task = {};
    task.kernel = &kernel;
    task.args = args;
    task.arg_count = 1;
    task.blocks = M;
    tr_submit(rt, &task);
    return tr_wait(rt);
}

static bool row_is_right(int i) {
    double exact[N] = {0}, total = 0;
    for (int j = 0; j < N; j++) {
        for (int p = 0; p < K; p++)
            exact[j] += (double)a[i][p] * b[p][j];
        total += exact[j] * exact[j];
    }
    for (int j = 0; j < N; j++)
        if (!(fabs(c[i][j] - exact[j] / sqrt(total)) < 1e-5))
            return false;
    return true;
}

int main(void) {
    for (int p = 0; p < K; p++) {
        for (int i = 0; i < M; i++)
            a[i][p] = sinf((float)(i + p * p));
        for (int j = 0; j < N; j++)
            b[p][j] = cosf((float)(j * p));
    }
    tr_options options = {};
    options.platform = "cuda";
    options.device_table = &kernels;
    tr_runtime *rt;
    bool right = tr_open(&options, &rt) == TR_OK && compute(rt) == TR_OK;
    if (!right)
        fprintf(stderr, "%s\n", tr_error(rt));
    tr_close(rt);
    if (!right)
        return 1;
    for (int i = 0; i < M; i++)
        right &= row_is_right(i);
    printf("%s: %d rows against f64\n", right ? "ok" : "WRONG", M);
    return !right;
}
