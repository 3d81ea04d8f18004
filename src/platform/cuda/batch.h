/* Ordinary tasks go to the device in batches, each a program of its own.
 *
 * The backlog holds the unfinished tasks in order. A batch takes those whose predecessors have
 * finished or are in it too. A task that waits for a counter stays in the backlog with all that
 * follow it, and joins each later batch as one step for each of its conditions. */
#ifndef TILERUN_PLATFORM_CUDA_BATCH_H
#define TILERUN_PLATFORM_CUDA_BATCH_H

#include "platform/cuda/launch.h"

/* A condition that a launch left unmet. */
typedef struct unmet {
    struct unmet *next;
    tr_dev_condition condition;
    alignas(CALL_ALIGNMENT) char call[sizeof(call) + 2 * sizeof(call_arg)]; /* counter and value */
} unmet;

typedef struct held_task {
    task *task;   /* NULL once it is complete */
    unmet *unmet; /* not NULL means that its kernels have returned */
} held_task;

typedef struct member {
    held_task *held;
    uint32_t step;
} member;

typedef struct batch {
    program program;
    VECTOR(member) members;
    VECTOR(uint32_t) step_of_slot; /* right only if that step is for the slot's task */
    layout counter_layout;
} batch;

typedef enum readiness { FOLLOWS_NOTHING, FOLLOWS_BATCH, FOLLOWS_OTHERS } readiness;

void batch_init(batch *b);
void batch_clear(batch *b);
void batch_destroy(batch *b, gpu *g);

/* What the task still waits for. If a predecessor has failed, this fails the task. */
readiness batch_readiness(const batch *b, tr_runtime *rt, task *t);

/* For a task that does not follow others. False means that memory ran out. */
bool batch_add(batch *b, tr_runtime *rt, held_task *held);

/* Launches it, and completes the tasks that finish. False means that memory ran out, and nothing
 * has run. `*progressed` is set if anything ran or finished. */
bool batch_run(batch *b, launcher *l, bool *progressed);

void held_task_complete(tr_runtime *rt, held_task *held);

#endif
