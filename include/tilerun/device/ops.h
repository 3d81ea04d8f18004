/* The device forms of the tasks of tr_paged_attention and tr_gemm. To use those ops beside kernels
 * of your own, put TR_DEV_OPS(X) in your table. */
#ifndef TILERUN_DEVICE_OPS_H
#define TILERUN_DEVICE_OPS_H

#include <tilerun/device.h>

#include <assert.h>
#include <float.h>
#include <math.h>

#ifdef __CUDACC__ /* otherwise a twin of this part comes first, as in the tests */
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#define TR_DEV_OP(name)                                                                            \
    TR_DEV_FN void tr_dev_##name(tr_dev *k) { tr_ops::name(k); }
#define TR_DEV_OPS_SHARED_BYTES sizeof(tr_ops::workspace)

namespace tr_ops { /* which keeps their plain names apart from the program's */
#include "ops/lanes.cuh"
#endif

static_assert(BLOCK_THREADS == 128 || BLOCK_THREADS == 256,
              "the ops need a TR_DEV_THREADS of 128 or 256");

#include "ops/attention.h"
#include "ops/gemm.h"

#ifdef __CUDACC__
}
#endif

TR_DEV_OP(attention_qk)
TR_DEV_OP(attention_softmax)
TR_DEV_OP(attention_pv)
TR_DEV_OP(attention_update)
TR_DEV_OP(gemm_multiply)
TR_DEV_OP(gemm_add)
TR_DEV_OP(gemm_zero)

#define TR_DEV_OPS(X)                                                                              \
    X("attention_qk", tr_dev_attention_qk, TR_DEV_OPS_SHARED_BYTES)                                \
    X("attention_softmax", tr_dev_attention_softmax, 0)                                            \
    X("attention_pv", tr_dev_attention_pv, TR_DEV_OPS_SHARED_BYTES)                                \
    X("attention_update", tr_dev_attention_update, 0)                                              \
    X("gemm_multiply", tr_dev_gemm_multiply, TR_DEV_OPS_SHARED_BYTES)                              \
    X("gemm_add", tr_dev_gemm_add, 0)                                                              \
    X("gemm_zero", tr_dev_gemm_zero, 0)

#endif
