/* One launch of the resident kernel: it runs a program until none of its tasks can run. */
#ifndef TILERUN_PLATFORM_CUDA_LAUNCH_H
#define TILERUN_PLATFORM_CUDA_LAUNCH_H

#include "platform/cuda/program.h"
#include "platform/cuda/swimlane.h"

/* What every launch of a runtime uses in turn. */
typedef struct launcher {
    tr_runtime *rt;
    gpu gpu;
    uint32_t workers;
    gpu_buffer image, results; /* pinned: for code on its way out, and state on its way back */
    gpu_buffer mailbox;
    swimlane swimlane;
    _Atomic uint64_t *calls; /* by worker. Relaxed: one writer, and readers only count */
} launcher;

typedef struct launch_order {
    program *program;
    task *replay;          /* that all of its steps run for; or NULL */
    staging *param_views;  /* or NULL */
    const int64_t *params; /* likewise */
    bool resumes;          /* from where its last launch left it */
} launch_order;

/* Valid until the next launch. */
typedef struct launch_result {
    enum {
        LAUNCH_ENDED,
        LAUNCH_LACKED_MEMORY, /* before anything ran */
        LAUNCH_BROKE,         /* which has been reported; nothing is known of its tasks */
    } how;
    bool has_run_kernels, any_failed, any_unmet;
    const uint8_t *outcomes; /* by step; NULL if all have succeeded */
    const tr_dev_condition *conditions;
    uint32_t condition_count;
} launch_result;

static inline tr_dev_mailbox *launcher_mailbox(const launcher *l) {
    return (tr_dev_mailbox *)l->mailbox.memory;
}

/* Forgets any stop. Call it before looking at which tasks have failed: the acquire pairs with the
 * release in launcher_stop(), so a cancel shows either there or on the device. */
static inline void launcher_rearm(launcher *l) {
    __atomic_exchange_n(&launcher_mailbox(l)->stop, 0, __ATOMIC_ACQ_REL);
}

static inline void launcher_stop(launcher *l) {
    __atomic_store_n(&launcher_mailbox(l)->stop, 1, __ATOMIC_RELEASE);
}

launch_result launcher_run(launcher *l, const launch_order *order);

/* Fails the task, and says why it could not be launched. */
void report_unlaunched(tr_runtime *rt, task *t, bool met_unreachable);

/* Appends a line of a hang's report. */
void describe_unmet(const call *c, const tr_dev_condition *unmet, message *m);

#endif
