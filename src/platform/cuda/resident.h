/* A recording on the device. Its code goes over at the first replay, and each replay is then one
 * launch with the parameters as arguments. One that waits for a counter stays there as it is, and
 * later launches resume it. */
#ifndef TILERUN_PLATFORM_CUDA_RESIDENT_H
#define TILERUN_PLATFORM_CUDA_RESIDENT_H

#include "platform/cuda/launch.h"

static inline bool task_is_replay(const task *t) { return t->call->name == whole_replay_name; }

/* Runs or resumes a replay whose predecessors have finished. Returns whether it is over, having
 * failed the task if need be. `*progressed` is set if any kernel ran. */
bool resident_replay(launcher *l, task *replay, bool *progressed);

/* Whether that has left it waiting. If so, this adds to a hang's report. */
bool resident_describe_wait(const task *replay, message *m);

void resident_destroy(gpu *g, tr_graph *graph);

#endif
