#include "platform/cuda/swimlane.h"

#include "graph/profiling.h"

#include <stdlib.h>

tr_status swimlane_open(swimlane *s, tr_runtime *rt) {
    if (!rt->options.profile.swimlane)
        return TR_OK;
    const int workers = rt->options.threads;
    core_record *cores = malloc(((size_t)workers + 1) * sizeof *cores); /* a profile has a spare */
    if (!cores)
        return graph_refuse(rt, TR_ERR_MEMORY, "out of memory for the profile");
    for (int i = 0; i <= workers; i++)
        cores[i] = (core_record){CORE_TYPE_GPU, 0};
    const tr_status status = profiling_open(rt, (profile_machine){.platform = "cuda",
                                                                  .transport = &host_shadow,
                                                                  .core_count = workers,
                                                                  .thread_count = 1,
                                                                  .cores = cores});
    free(cores);
    if (status == TR_OK)
        *s = (swimlane){.rt = rt, .opened_ticks = host_ticks_in_order(), .opened_ns = clock_ns()};
    return status;
}

bool swimlane_reserve(swimlane *s, gpu *g, uint64_t blocks) {
    return !s->rt ||
           (blocks < UINT32_MAX && gpu_reserve_twin(g, &s->stamps, blocks * sizeof(tr_dev_stamp)));
}

void swimlane_note_launch(swimlane *s) {
    if (s->rt)
        s->launched_ticks = host_ticks_in_order();
}

void swimlane_pull(swimlane *s, gpu *g, uint32_t count) {
    gpu_copy(g, s->stamps.host.memory, s->stamps.device.memory, count * sizeof(tr_dev_stamp));
}

/* The two clocks share no zero, so a launch's first dispatch is put where the host queued it. */
void swimlane_commit(const swimlane *s, const program *p, const task *replay, uint32_t count) {
    if (count == 0)
        return;
    const tr_dev_stamp *stamps = (const tr_dev_stamp *)s->stamps.host.memory;
    const double ticks_per_ns =
        (double)(host_ticks_in_order() - s->opened_ticks) / (double)(clock_ns() - s->opened_ns);
    int64_t first = INT64_MAX;
    for (const tr_dev_stamp *at = stamps; at < stamps + count; at++)
        first = MIN(first, at->dispatch);
#define TICKS(ns) (s->launched_ticks + (int64_t)((double)((ns)-first) * ticks_per_ns))
    for (const tr_dev_stamp *at = stamps; at < stamps + count; at++) {
        const step *ran = &p->steps.items[at->task];
        const uint64_t number = replay ? profiling_note(s->rt, replay)->number + 1 + at->task
                                       : profiling_note(s->rt, ran->task)->number;
        profile_core *core = &s->rt->profiling->profile->cores[at->worker];
        staged_record slot = {.block = {.task = number,
                                        .block = at->block,
                                        .core = at->worker,
                                        .start = TICKS(at->start),
                                        .end = TICKS(at->end)}};
        profile_count_staged(core, &slot);
        profile_commit(core, &slot, number, at->block, TICKS(at->dispatch), slot.block.end);
        if (at->block + 1 == (uint32_t)ran->call->blocks)
            count_one(&core->thread->tasks_done);
    }
#undef TICKS
}
