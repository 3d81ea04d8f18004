/* The tests' side of kernels.c, which either a C compiler or nvcc builds. */
#ifndef TILERUN_TESTS_CUDA_KERNELS_H
#define TILERUN_TESTS_CUDA_KERNELS_H

#include <tilerun/tilerun.h>

#ifdef __cplusplus
extern "C" {
#endif

const tr_dev_table *test_table(void);

#define DEVICE_KERNEL(text) .kernel = (&(const tr_kernel){.name = (text), .fn = tr_device_only})

/* On the device; or pinned, where both sides reach it. */
void *cuda_allocate(size_t bytes, bool is_pinned);
void cuda_free(void *memory, bool is_pinned);

/* What the kernel "job" needs of a job of random_program.h. */
typedef struct device_job {
    uint64_t *log;
    int count, delay_us;
    bool fails, needs_barrier;
    uint8_t kinds[12];
} device_job;

typedef struct gate_handle {
    int32_t *gate;
} gate_handle;

typedef struct large_struct {
    int32_t words[TR_MAX_STRUCT_BYTES / sizeof(int32_t)];
} large_struct;

#ifdef __cplusplus
}
#endif
#endif
