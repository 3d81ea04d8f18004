/* The part of random_program.h that differs on the cuda platform. No device kernel can block, so a
 * gated job follows a task of its own that defers on the gate. */
#ifndef TILERUN_TESTS_CUDA_DEVICE_JOBS_H
#define TILERUN_TESTS_CUDA_DEVICE_JOBS_H

#include "kernels.h"

/* Each launch on host threads costs a millisecond or so. */
#define ROUNDS(usual) (((usual) + ROUND_DIVISOR - 1) / ROUND_DIVISOR)

static inline void open_random_runtime(void) {
    OPEN(.platform = "cuda", .device_table = test_table(), .threads = PICK(1, 2, 3, 0, 0),
         .task_window = PICK(7, 16, 64, 0, 0, 0), .heap_bytes = PICK(1, 4096, 0, 0));
}

static inline void *allocate_shared(size_t bytes) { return cuda_allocate(bytes, true); }
static inline void free_shared(void *memory) { cuda_free(memory, true); }

static inline tr_status submit_for_job(job *j, const tr_task *task) {
    static const tr_kernel await_gate = {.name = "await_gate", .fn = tr_device_only};
    tr_task own = *task;
    tr_arg args[TR_MAX_ARGS];
    tr_task_id after[MAX_MANUAL_TASKS + 2];
    own.args = memcpy(args, task->args, (size_t)task->arg_count * sizeof *args);
    own.after = memcpy(after, task->after, (size_t)task->after_count * sizeof *after);
    if (j->gated)
        assert_ok(
            tr_submit(rt, &(tr_task){.kernel = &await_gate,
                                     TR_ARGS(tr_struct(&(gate_handle){program.gate}), args[1]),
                                     .id = &after[own.after_count++]}));
    const int workers = tr_get_stats(rt).threads;
    if ((j->needs_barrier || j->sync_start) && own.blocks > workers)
        own.blocks = j->blocks = workers;
    device_job copy = {&j->log, j->count, j->delay_us, j->fails, j->needs_barrier, {0}};
    for (int i = 0; i < j->count; i++)
        copy.kinds[i] = (uint8_t)j->operands[i].kind;
    args[0] = tr_struct(&copy);
    return tr_submit(rt, &own);
}

#endif
