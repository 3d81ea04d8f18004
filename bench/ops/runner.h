/* The calls that native.py makes through ctypes. */
#ifndef TILERUN_BENCH_OPS_RUNNER_H
#define TILERUN_BENCH_OPS_RUNNER_H

#include <tilerun/ops.h>

typedef struct array {
    void *data;
    const char *dtype;
    tr_shape shape, strides;
} array;

/* Each runs its op and waits for it. The arrays are in the order that the op declares them. */
tr_status run_attention(tr_runtime *rt, const array *arrays, int blocks_per_task);
tr_status run_gemm(tr_runtime *rt, const array *arrays, bool accumulate, int matrices_per_task,
                   int64_t k_per_task);

int thread_count(tr_runtime *rt);

/* Seconds that so many threads need just to read the bytes, or just to do the f32 operations. */
double time_reading(int threads, const char *data, int64_t bytes);
double time_arithmetic(int threads, int64_t operations);

#endif
