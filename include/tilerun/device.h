/* Kernels for the cuda platform, and the table that compiles them into one resident kernel.
 *
 *     TR_DEV_FN void scale(tr_dev *k) {
 *         const tr_tensor *x = tr_dev_tensor(k, 0);
 *         for (int64_t i = tr_dev_thread(k); i < x->shape[0]; i += TR_DEV_THREADS)
 *             ((float *)x->data)[i * x->stride[0]] *= (float)tr_dev_f64(k, 1);
 *     }
 *     #define KERNELS(X) X("scale", scale, 0)
 *     TR_DEV_TABLE(my_table, KERNELS)
 *
 * All the threads of one thread block call a kernel together. Compile with nvcc, and give the table
 * to tr_open as `device_table`. A C compiler makes a form for host threads, which tests use.
 *
 * Other tasks write tensors while the resident kernel runs, so never read one through __ldg or a
 * `const __restrict__` pointer: that cache is not kept coherent. docs/cuda.md is the manual. */
#ifndef TILERUN_DEVICE_H
#define TILERUN_DEVICE_H

#ifndef TR_DEV_THREADS
#define TR_DEV_THREADS 128 /* in each thread block; define it before the include to change it */
#endif

#include <tilerun/device/program.h>

#ifdef __CUDACC__
#define TR_DEV_FN static __device__ __forceinline__
#else
#define TR_DEV_FN static inline __attribute__((unused))
#endif

/* Arguments, as in kernel.h. Every address is the device's. Asking for the wrong kind fails the
 * task, and gives 0, an empty tensor, or a pointer to memory that nothing else uses. */
TR_DEV_FN int tr_dev_arg_count(tr_dev *k);
TR_DEV_FN const tr_tensor *tr_dev_tensor(tr_dev *k, int index);
TR_DEV_FN int64_t tr_dev_i64(tr_dev *k, int index);
TR_DEV_FN double tr_dev_f64(tr_dev *k, int index);
TR_DEV_FN void *tr_dev_ptr(tr_dev *k, int index);
TR_DEV_FN const void *tr_dev_bytes(tr_dev *k, int index, size_t size);
#define tr_dev_struct(k, index, type) ((const type *)tr_dev_bytes(k, index, sizeof(type)))
TR_DEV_FN int64_t tr_dev_dtype_size(tr_dtype dtype);

/* Which block of its task this is, and how many there are. blockIdx says nothing about that. */
TR_DEV_FN int tr_dev_block(tr_dev *k);
TR_DEV_FN int tr_dev_block_count(tr_dev *k);

/* threadIdx.x, __syncthreads(), and the shared memory that the table asked for, aligned to 128. */
TR_DEV_FN int tr_dev_thread(tr_dev *k);
TR_DEV_FN void tr_dev_sync(tr_dev *k);
TR_DEV_FN void *tr_dev_shared(tr_dev *k);

/* tr_dev_fail(k, "row %d of %d", row, rows) fails the task, with up to four integers for its %d.
 * Any thread may call it. It returns, so that the threads can leave the kernel together. */
#define tr_dev_fail(k, ...) TR_DEV_REPORT(k, TR_ERR_KERNEL, __VA_ARGS__, 0, 0, 0, 0, 0)

/* For one thread. The task completes only once `*counter >= value`, and holds no block meanwhile.
 */
TR_DEV_FN void tr_dev_defer(tr_dev *k, const int32_t *counter, int32_t value);

/* For one thread. What it wrote before, and what the others wrote before a tr_dev_sync, is visible
 * to the successors of a task that defers on the signal. */
TR_DEV_FN void tr_dev_notify(tr_dev *k, int32_t *signal, tr_update update, int32_t value);

/* For all threads. Waits until every block of the task has called it as many times. False means
 * that the task has failed, and the kernel should return. */
TR_DEV_FN bool tr_dev_barrier(tr_dev *k);

/* Defines `const tr_dev_table table` and its resident kernel; once in a file. KERNELS(X) lists
 * X("name", function, bytes of shared memory). A task runs the entry that has its kernel's name. */
#define TR_DEV_TABLE(table, KERNELS)                                                               \
    enum { KERNELS(TR_DEV_NUMBER) tr_dev_kernel_count };                                           \
    TR_DEV_FN void tr_dev_dispatch(tr_dev *k) {                                                    \
        switch (k->kernel) {                                                                       \
            KERNELS(TR_DEV_CASE)                                                                   \
        default:                                                                                   \
            tr_dev_defer_again(k);                                                                 \
        }                                                                                          \
    }                                                                                              \
    static const char *const tr_dev_names[] = {KERNELS(TR_DEV_NAME) NULL};                         \
    union tr_dev_largest_shared {                                                                  \
        char tr_dev_least[1];                                                                      \
        KERNELS(TR_DEV_SHARED)                                                                     \
    };                                                                                             \
    TR_DEV_DEFINE(table, tr_dev_names, sizeof(union tr_dev_largest_shared) - 1)

#define TR_DEV_NUMBER(name, fn, shared) tr_dev_number_of_##fn,
#define TR_DEV_NAME(name, fn, shared) name,
#define TR_DEV_SHARED(name, fn, shared) char fn[(shared) + 1];
#define TR_DEV_CASE(name, fn, shared)                                                              \
    case tr_dev_number_of_##fn:                                                                    \
        fn(k);                                                                                     \
        break;

#ifdef __CUDACC__
#include <tilerun/device/on_gpu.h>
#else
#include <tilerun/device/on_host.h>
#endif

#include <tilerun/device/scheduler.h>

#endif
