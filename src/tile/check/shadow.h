/* Global memory as the checker knows it: what each task declared, what has been written, and which
 * blocks and tasks touch the same bytes with nothing to order them. One for a runtime. */
#ifndef TILERUN_TILE_CHECK_SHADOW_H
#define TILERUN_TILE_CHECK_SHADOW_H

#include "graph/observer.h"
#include "tile/check/findings.h"
#include "tile/check/issued.h"

typedef struct shadow shadow;

/* Returns NULL if there is no memory. */
shadow *shadow_create(tr_runtime *rt, findings *f);
void shadow_destroy(shadow *s);

/* As in observer.h. */
void shadow_task_submitted(shadow *s, const task *t, tr_task_id id);
void shadow_task_consumed(shadow *s, tr_task_id id);
void shadow_tensor_allocated(shadow *s, const tr_tensor *t);

/* All of these run on the kernel's fiber, and may fail its task. Kernels on different cores
 * interleave at their signals. A kernel that fails gets no shadow_kernel_end(). */
void shadow_kernel_begin(shadow *s, tr_ctx *k);
void shadow_instruction(shadow *s, tr_ctx *k, const issued *instruction);
void shadow_signal(shadow *s, tr_ctx *k, const int32_t *signal, signal_use use);
void shadow_kernel_pause(shadow *s, tr_ctx *k); /* before others run, ahead of shadow_signal() */
void shadow_kernel_end(shadow *s, tr_ctx *k);

#endif
