/* Global memory as the checker knows it: what each task declared, what has been written, and which
 * blocks and tasks touch the same bytes with nothing to order them. One for a runtime; those
 * of a world find each other, and share its windows. Only one thread at a time may use any, but for
 * shadow_signal_raising(). */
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
void shadow_condition_met(shadow *s, const task *t, const int32_t *counter, int32_t value);
void shadow_signal_raising(shadow *s, const int32_t *signal, tr_update update, int32_t value);
void shadow_domain_closed(shadow *s, uint64_t serial);

/* All of these run on the kernel's fiber, and may fail its task. Kernels on different cores
 * interleave at their signals. A kernel that fails gets no shadow_kernel_end(). */
void shadow_kernel_begin(shadow *s, tr_ctx *k);
void shadow_instruction(shadow *s, tr_ctx *k, const issued *instruction);
void shadow_signal(shadow *s, tr_ctx *k, const int32_t *signal, signal_use use);
void shadow_kernel_pause(shadow *s, tr_ctx *k); /* before others run, ahead of shadow_signal() */
void shadow_kernel_end(shadow *s, tr_ctx *k);

/* As in dma_order.h. */
void shadow_copy_start(shadow *s, tr_ctx *k, const issued *copy, uint64_t event);
void shadow_copy_seen(shadow *s, tr_ctx *k, uint64_t event);

/* For the library's own kernels: the arguments that the task's instructions leave untouched are
 * not used at all. `s` may be NULL. */
void shadow_vouch(shadow *s, tr_ctx *k);

#endif
