#include "tile/check/timeline.h"

const char *pipe_label(tr_pipe pipe) {
    static const char *const labels[] = {
        [TR_PIPE_S] = "S",       [TR_PIPE_V] = "V",       [TR_PIPE_M] = "M",
        [TR_PIPE_MTE1] = "MTE1", [TR_PIPE_MTE2] = "MTE2", [TR_PIPE_MTE3] = "MTE3",
        [TR_PIPE_FIX] = "FIX",   [TR_PIPE_ALL] = "ALL"};
    return labels[pipe];
}

static void join(moment *m, const moment *other) {
    m->cycles = MAX(m->cycles, other->cycles);
    for (int pipe = 0; pipe < CORE_PIPES; pipe++)
        m->done[pipe] = MAX(m->done[pipe], other->done[pipe]);
}

double timeline_run(timeline *t, const issued *instruction) {
    const tr_pipe pipe = instruction->pipe;
    const bool is_empty = MAX(t->gate[pipe].cycles, timeline_now(t)) >= t->idle_at[pipe];
    const double end = timeline_next_start(t, pipe) + instruction->cycles +
                       (is_empty ? instruction->startup_cycles : 0);
    if (pipe == TR_PIPE_S)
        timeline_delay(t, pipe, end);
    return t->idle_at[pipe] = end;
}

moment timeline_drained(const timeline *t, tr_pipe pipe) {
    moment m = t->gate[pipe];
    m.cycles = MAX(m.cycles, t->idle_at[pipe]);
    m.done[pipe] = t->queued.done[pipe];
    return m;
}

void timeline_hold(timeline *t, tr_pipe pipe, const moment *until) { join(&t->gate[pipe], until); }

void timeline_drain_all(timeline *t) {
    timeline_hold(t, TR_PIPE_S, &t->queued);
    for (int pipe = 0; pipe < CORE_PIPES; pipe++)
        timeline_delay(t, TR_PIPE_S, t->idle_at[pipe]);
}
