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
    bool manual_sync; /* it orders its own pipes, with sync.h; the simulators hold it to that */
    /* For libraries that must tell other ranks: in a task of one block, it runs although the task
     * has failed by depending on one that did, and it can still wait. */
    bool runs_after_failure;
    /* It always returns or blocks within milliseconds, so a submitter with `on_wait` may run it. */
    bool is_brief;
} tr_kernel;

/* The `fn` of a kernel that has only a device form (device.h). Anywhere else it fails its task. */
TR_API void tr_device_only(tr_ctx *k);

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

/* Which of a MIX task's vector kernels this is, 0 or 1; and 0 for any other kernel. */
TR_API int tr_lane(tr_ctx *k);

/* Names a submitted task for as long as its runtime is open. 0 names none and is ignored. */
typedef uint64_t tr_task_id;

/* This task's id, if it was submitted with `.id`; otherwise one that its blocks share. */
TR_API tr_task_id tr_this_task(tr_ctx *k);

/* Fails the task with a printf-style message and leaves the kernel at once, as longjmp would:
 * release what the kernel holds first. */
TR_API __attribute__((noreturn, format(printf, 2, 3))) void tr_fail(tr_ctx *k, const char *format,
                                                                    ...);

typedef enum tr_compare { TR_EQ, TR_NE, TR_GT, TR_GE, TR_LT, TR_LE } tr_compare;
typedef enum tr_update { TR_SET, TR_ADD } tr_update;

/* "file:line". Each function named _at takes such a site for its messages, and keeps the pointer.
 * The macro of the same name without _at passes the caller's. */
#define TR_HERE __FILE__ ":" TR_QUOTE_VALUE(__LINE__)
#define TR_QUOTE_VALUE(x) TR_QUOTE(x)
#define TR_QUOTE(x) #x

/* A signal is any int32_t; pass its tensor with tr_nodep. Whatever a kernel wrote before
 * tr_notify is visible to a kernel whose tr_await or tr_test sees that value. */
TR_API void tr_notify_at(tr_ctx *k, int32_t *signal, tr_update update, int32_t value,
                         const char *site);
#define tr_notify(...) tr_notify_at(__VA_ARGS__, TR_HERE)

/* Blocks until `*signal compare value` holds. On `cpu` the worker runs other tasks meanwhile; on a
 * chip the kernel keeps its core. If nothing is left that could raise the signal, the task fails
 * with TR_ERR_HANG and this never returns. */
TR_API void tr_await_at(tr_ctx *k, const int32_t *signal, tr_compare compare, int32_t value,
                        const char *site);
#define tr_await(...) tr_await_at(__VA_ARGS__, TR_HERE)

/* Blocks as tr_await does until `*signal >= count`, and subtracts `count` in the same atomic step.
 * Against tr_notify with TR_ADD, one signal then serves round after round with no reset. */
TR_API void tr_take_at(tr_ctx *k, int32_t *signal, int32_t count, const char *site);
#define tr_take(...) tr_take_at(__VA_ARGS__, TR_HERE)

/* Looks once. A loop around it keeps its worker and hides a hang, so wait with tr_await. */
TR_API bool tr_test_at(tr_ctx *k, const int32_t *signal, tr_compare compare, int32_t value,
                       const char *site);
#define tr_test(...) tr_test_at(__VA_ARGS__, TR_HERE)

/* Blocks until every kernel of every block of this task has called it as many times. */
TR_API void tr_barrier_at(tr_ctx *k, const char *site);
#define tr_barrier(k) tr_barrier_at(k, TR_HERE)

#ifdef __cplusplus
}
#endif
#endif
