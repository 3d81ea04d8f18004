/* The running kernel, for instructions and intrinsics that simpler's kernels call without one. */
#ifndef TILERUN_SCENE_CALL_H
#define TILERUN_SCENE_CALL_H

#include <tilerun/kernel.h>

#ifdef __cplusplus
extern "C" {
#endif

#define TR_SCENE_MAX_TENSORS 32
#define TR_SCENE_MAX_SCALARS 16

/* Where a kernel runs. Its `args` point at this, after the room for tensors and scalars. */
typedef struct tr_scene_place {
    int32_t block, block_count, lane;
} tr_scene_place;
#define TR_SCENE_PLACE_INDEX (TR_SCENE_MAX_TENSORS + TR_SCENE_MAX_SCALARS)

/* One call of a kernel_entry. It lies on that kernel's stack. */
typedef struct tr_scene_call {
    tr_ctx *k;
    const tr_kernel *kernel;
    int64_t *args;                             /* as kernel_entry got them */
    const struct tr_scene_descriptor *tensors; /* what the first of them point at */
    int tensor_count;                          /* tensors[i] describes tr_arg_tensor(k, i) */
    uint32_t flushes;                          /* calls of dcci so far */
} tr_scene_call;

/* The call that the caller is part of, or NULL outside a kernel. It stays right when a
 * kernel blocks and resumes on another thread, and so is constant within a function. */
TR_API __attribute__((const)) tr_scene_call *tr_scene_running(void);

static inline tr_ctx *tr_scene_ctx(void) { return tr_scene_running()->k; }

/* The first tensor argument whose span, from its first byte to its last, holds the address; or -1,
 * as for a peer's window or an address that came as a scalar. */
TR_API int tr_scene_argument_at(const tr_scene_call *call, const void *address);

/* "file:line", as the functions named _at take it. Equal places give the same pointer, which lasts
 * as long as the process. `file` must be a string literal, as from __builtin_FILE(). */
TR_API __attribute__((const)) const char *tr_scene_site(const char *file, int line);

/* As a C++ default argument: the site of the call. */
#define TR_SCENE_CALLER tr_scene_site(__builtin_FILE(), __builtin_LINE())

/* Reports misuse at `site`, and leaves the kernel or the orchestration that it happened in. */
TR_API __attribute__((noreturn, format(printf, 2, 3))) void tr_scene_fail(const char *site,
                                                                          const char *format, ...);

#ifdef __cplusplus
}
#endif
#endif
