/* The chain of dependent tasks with the most kernel time: no number of cores could beat it. */
#include "report/run.h"

/* The submitter's phases, read as far as the task in hand. */
typedef struct submissions {
    size_t next_phase;
    uint64_t tasks;
} submissions;

/* When the submitter's last wait between task t - 1 and task t ended, or -1 if there was none. */
static int64_t wait_before(const profile *p, submissions *s, uint32_t t) {
    int64_t end = -1;
    while (s->tasks <= t && s->next_phase < p->orchestrator.count) {
        const phase_record *phase = &p->orchestrator.items[s->next_phase++];
        if (phase->phase == PHASE_WAIT)
            end = phase->end;
        else if (phase->phase == PHASE_SUBMIT || phase->phase == PHASE_REPLAY)
            s->tasks += phase->tasks;
    }
    return end;
}

/* Returns the last task of the rank's longest chain. */
static uint32_t measure_chains(rank *k) {
    uint32_t last = 0, waited_for = NO_TASK;
    submissions s = {0};
    for (uint32_t t = 0; t < k->p.tasks.count; t++) {
        task_facts *task = &k->tasks[t];
        const int64_t wait_end = wait_before(&k->p, &s, t);
        if (last < t && k->tasks[last].last.track && k->tasks[last].last.slice->end <= wait_end)
            waited_for =
                last; /* the longest chain so far ended before anything later could start */
        int64_t before = waited_for == NO_TASK ? -1 : k->tasks[waited_for].path_work;
        task->path_previous = waited_for;
        EACH_MEMBER(producer, &k->p.producers, t) {
            if (k->tasks[*producer].path_work >= before) {
                before = k->tasks[*producer].path_work;
                task->path_previous = *producer;
            }
        }
        task->path_work = MIN(MAX(before, 0) + task->work, INT64_MAX / 2);
        if (task->first.track && task->path_work >= k->tasks[last].path_work)
            last = t;
    }
    return last;
}

bool find_critical_path(run *r) {
    rank *longest = NULL;
    uint32_t last = NO_TASK;
    EACH(k, &r->ranks) {
        if (k->p.header.level < 2 || k->p.blocks.count == 0)
            continue;
        const uint32_t t = measure_chains(k);
        if (!longest || k->tasks[t].path_work > r->path_work)
            longest = k, last = t, r->path_work = k->tasks[t].path_work;
    }
    r->path_rank = longest;
    for (uint32_t t = last; longest && t != NO_TASK; t = longest->tasks[t].path_previous) {
        task_facts *task = &longest->tasks[t];
        task->is_critical = true;
        if (!task->first.track)
            continue;
        const uint32_t func_id = func_id_of(&longest->p, t, task->last.slice->what);
        r->kernels[longest->kernel_of[func_id]].on_path += (double)task->work;
        if (!vector_push(&r->path, t))
            return false;
    }
    for (size_t i = 0, j = r->path.count; i + 1 < j; i++, j--) {
        const uint32_t later = r->path.items[i];
        r->path.items[i] = r->path.items[j - 1];
        r->path.items[j - 1] = later;
    }
    return true;
}
