/* The device stamps each kernel call into its own memory. After the launch the host copies those to
 * a shadow, and passes them on to the profile's channel as a chip's scheduler would. */
#ifndef TILERUN_PLATFORM_CUDA_SWIMLANE_H
#define TILERUN_PLATFORM_CUDA_SWIMLANE_H

#include "platform/cuda/program.h"

/* Without a profile it stays zeroed, and does nothing. */
typedef struct swimlane {
    tr_runtime *rt;
    gpu_twin stamps;
    int64_t opened_ticks, opened_ns, launched_ticks;
} swimlane;

tr_status swimlane_open(swimlane *s, tr_runtime *rt);

static inline tr_dev_stamp *swimlane_stamps(const swimlane *s) {
    return (tr_dev_stamp *)s->stamps.device.memory;
}

/* In this order for each launch, with a gpu_finish() after the pull. */
bool swimlane_reserve(swimlane *s, gpu *g, uint64_t blocks);
void swimlane_note_launch(swimlane *s);
void swimlane_pull(swimlane *s, gpu *g, uint32_t count);
void swimlane_commit(const swimlane *s, const program *p, const task *replay, uint32_t count);

#endif
