#include "runner.h"

#include <string.h>

static tr_tensor wrap(const array *a) {
    tr_dtype dtype = TR_F32;
    while (dtype <= TR_U64 && strcmp(tr_dtype_name(dtype), a->dtype) != 0)
        dtype++;
    return tr_wrap_strided(a->data, dtype, a->shape, a->strides);
}

tr_status run_attention(tr_runtime *rt, const array *arrays, int blocks_per_task) {
    tr_paged_attention(rt, &(tr_attention){.out = wrap(&arrays[0]),
                                           .query = wrap(&arrays[1]),
                                           .keys = wrap(&arrays[2]),
                                           .values = wrap(&arrays[3]),
                                           .block_table = wrap(&arrays[4]),
                                           .lengths = wrap(&arrays[5]),
                                           .blocks_per_task = blocks_per_task});
    return tr_wait(rt);
}

tr_status run_gemm(tr_runtime *rt, const array *arrays, bool accumulate, int matrices_per_task,
                   int64_t k_per_task) {
    const tr_tensor c = wrap(&arrays[0]), a = wrap(&arrays[1]), b = wrap(&arrays[2]);
    tr_gemm(rt, &c, &a, &b, &(tr_gemm_options){accumulate, matrices_per_task, k_per_task});
    return tr_wait(rt);
}

int thread_count(tr_runtime *rt) { return tr_get_stats(rt).threads; }
