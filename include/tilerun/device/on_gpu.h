/* All that the scheduler asks of a GPU. on_host.h has the same for threads. */
#ifndef TILERUN_DEVICE_ON_GPU_H
#define TILERUN_DEVICE_ON_GPU_H

#include <cuda_runtime.h>
#include <tilerun/device/local.h>

#define TR_DEV_COLD static __device__ __noinline__ __attribute__((unused))
#define TR_DEV_ROLLED _Pragma("unroll 1")

/* Relaxed. A volatile access has system scope, as the mailbox needs. */
TR_DEV_FN uint32_t tr_dev_load(const uint32_t *p) { return *(const volatile uint32_t *)p; }
TR_DEV_FN void tr_dev_store(uint32_t *p, uint32_t value) { *(volatile uint32_t *)p = value; }
TR_DEV_FN uint32_t tr_dev_add(uint32_t *p, uint32_t value) { return atomicAdd(p, value); }
TR_DEV_FN void tr_dev_or(uint32_t *p, uint32_t bits) { atomicOr(p, bits); }
TR_DEV_FN bool tr_dev_claim(uint32_t *p, uint32_t value) { return atomicCAS(p, 0, value) == 0; }

/* At device scope. With a block's barrier on the near side, they order all of its threads. */
TR_DEV_FN uint32_t tr_dev_load_acquire(const uint32_t *p) {
    uint32_t value;
    asm volatile("ld.acquire.gpu.u32 %0, [%1];" : "=r"(value) : "l"(p) : "memory");
    return value;
}

TR_DEV_FN void tr_dev_store_release(uint32_t *p, uint32_t value) {
    asm volatile("st.release.gpu.u32 [%0], %1;" : : "l"(p), "r"(value) : "memory");
}

TR_DEV_FN uint32_t tr_dev_add_release(uint32_t *p, uint32_t value) {
    uint32_t old;
    asm volatile("atom.release.gpu.add.u32 %0, [%1], %2;"
                 : "=r"(old)
                 : "l"(p), "r"(value)
                 : "memory");
    return old;
}

TR_DEV_FN uint32_t tr_dev_add_acq_rel(uint32_t *p, uint32_t value) {
    uint32_t old;
    asm volatile("atom.acq_rel.gpu.add.u32 %0, [%1], %2;"
                 : "=r"(old)
                 : "l"(p), "r"(value)
                 : "memory");
    return old;
}

/* The device's clock, and one that is quicker to read but only its multiprocessor's own. */
TR_DEV_FN int64_t tr_dev_now_ns(void) {
    int64_t ns;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(ns));
    return ns;
}
TR_DEV_FN uint32_t tr_dev_cycles(void) {
    uint32_t cycles;
    asm volatile("mov.u32 %0, %%clock;" : "=r"(cycles));
    return cycles;
}

TR_DEV_FN void tr_dev_relax(void) {}
TR_DEV_FN void tr_dev_nap(void) { __nanosleep(100); }

/* Ends every thread of the launch, and with them the process's CUDA context. */
TR_DEV_FN void tr_dev_trap(void) {
    __threadfence_system();
    __trap();
}
TR_DEV_FN bool tr_dev_has_trapped(void) { return false; }

static __shared__ __attribute__((unused)) tr_dev_local tr_dev_local_memory;
extern __shared__ __align__(128) unsigned char tr_dev_shared_memory[];

TR_DEV_FN tr_dev_local *tr_dev_here(void) { return &tr_dev_local_memory; }
TR_DEV_FN int tr_dev_thread(tr_dev *) { return (int)threadIdx.x; }
TR_DEV_FN void tr_dev_sync(tr_dev *) { __syncthreads(); }
TR_DEV_FN void *tr_dev_shared(tr_dev *) { return tr_dev_shared_memory; }

/* On one multiprocessor. This keeps a thread to 128 registers. */
#ifndef TR_DEV_LEAST_BLOCKS
#define TR_DEV_LEAST_BLOCKS ((511 + TR_DEV_THREADS) / TR_DEV_THREADS)
#endif

/* A cooperative launch starts only once all of its blocks can be resident together. */
#define TR_DEV_DEFINE(table, names, shared_bytes)                                                  \
    static __global__ void __launch_bounds__(TR_DEV_THREADS, TR_DEV_LEAST_BLOCKS)                  \
        table##_resident(const __grid_constant__ tr_dev_launch launch) {                           \
        tr_dev_main(&launch, blockIdx.x, tr_dev_dispatch);                                         \
    }                                                                                              \
    static int tr_dev_prepare(int *blocks) {                                                       \
        cudaError_t error = cudaFuncSetAttribute(                                                  \
            table##_resident, cudaFuncAttributeMaxDynamicSharedMemorySize, (int)(shared_bytes));   \
        return error ? error                                                                       \
                     : cudaOccupancyMaxActiveBlocksPerMultiprocessor(                              \
                           blocks, table##_resident, TR_DEV_THREADS, shared_bytes);                \
    }                                                                                              \
    static int tr_dev_start(const tr_dev_launch *launch, void *stream) {                           \
        void *args[] = {(void *)launch};                                                           \
        return cudaLaunchCooperativeKernel((const void *)table##_resident,                         \
                                           dim3(launch->worker_count + 1), dim3(TR_DEV_THREADS),   \
                                           args, shared_bytes, (cudaStream_t)stream);              \
    }                                                                                              \
    extern "C" __attribute__((visibility("default")))                                              \
    const tr_dev_table table = {TR_DEV_FORMAT, false, names, tr_dev_prepare, tr_dev_start, NULL};

#endif
