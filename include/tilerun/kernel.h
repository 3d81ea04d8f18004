/* What a kernel can call. Each function takes the tr_ctx that the kernel was given, and only that
 * kernel may use it, until it returns.
 *
 * A kernel that blocks may resume on another thread, so keep its state in local variables, never
 * in thread-locals or the floating-point mode, and hold no lock across a blocking call.
 *
 * A call that is misused here fails the task as tr_fail does, so kernels check no results. */
#ifndef TILERUN_KERNEL_H
#define TILERUN_KERNEL_H

#include <tilerun/tensor.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct tr_ctx tr_ctx;

/* The kind of core that a kernel is written for. Cube cores multiply matrices. */
typedef enum tr_core { TR_VECTOR, TR_CUBE } tr_core;

typedef struct tr_kernel {
    const char *name; /* for messages; the text must outlive the tasks */
    void (*fn)(tr_ctx *k);
    tr_core core;
} tr_kernel;

/* Arguments, by their position in the task. Pointers stay valid until the kernel returns. */
TR_API int tr_arg_count(tr_ctx *k);
TR_API const tr_tensor *tr_arg_tensor(tr_ctx *k, int index);
TR_API int64_t tr_arg_i64(tr_ctx *k, int index);
TR_API double tr_arg_f64(tr_ctx *k, int index);
TR_API void *tr_arg_ptr(tr_ctx *k, int index);
TR_API const void *tr_arg_bytes(tr_ctx *k, int index, size_t size);

/* The copy of a tr_struct argument: const config *c = tr_arg_struct(k, 2, config); */
#define tr_arg_struct(k, index, type) ((const type *)tr_arg_bytes(k, index, sizeof(type)))

/* Which block of its task this is, from 0, and how many there are. */
TR_API int tr_block(tr_ctx *k);
TR_API int tr_block_count(tr_ctx *k);

/* Fails the task with a printf-style message and leaves the kernel at once, as longjmp would:
 * release what the kernel holds first. */
TR_API __attribute__((noreturn, format(printf, 2, 3))) void tr_fail(tr_ctx *k, const char *format,
                                                                    ...);

typedef enum tr_compare { TR_EQ, TR_NE, TR_GT, TR_GE, TR_LT, TR_LE } tr_compare;
typedef enum tr_update { TR_SET, TR_ADD } tr_update;

/* A signal is any int32_t; pass its tensor with tr_nodep. Whatever a kernel wrote before
 * tr_notify is visible to a kernel whose tr_await or tr_test sees that value. */
TR_API void tr_notify(tr_ctx *k, int32_t *signal, tr_update update, int32_t value);
TR_API bool tr_test(tr_ctx *k, const int32_t *signal, tr_compare compare, int32_t value);

/* Blocks until `*signal compare value` holds. The worker runs other tasks meanwhile. If nothing
 * is left that could raise the signal, the task fails with TR_ERR_HANG and this never returns. */
TR_API void tr_await(tr_ctx *k, const int32_t *signal, tr_compare compare, int32_t value);

/* Blocks until every block of this task has called it as many times. */
TR_API void tr_barrier(tr_ctx *k);

#ifdef __cplusplus
}
#endif
#endif
