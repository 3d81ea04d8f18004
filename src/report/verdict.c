/* Shares out each moment of the run among kernels, dependencies, scheduler and submitter, by asking
 * what more could have been running. docs/report.md has the rules. */
#include "report/run.h"

#include <stdlib.h>

enum { CORE_TYPES = CORE_TYPE_GPU + 1 };

/* Where submit times are not recorded, a free core that waits this long for a task whose producers
 * have ended is taken to wait for the submitter. A scheduler is quicker. */
#define LONGEST_SCHEDULING_NS 2000

/* How many of something there were, on average, in each moment. An interval is added in constant
 * time: in part to its first and last moments, and as a step up and down to those between. */
typedef struct series {
    double level[MOMENTS + 1], step[MOMENTS + 1];
} series;

typedef struct census {
    int64_t begin; /* of the first moment, on the rank's clock */
    double moments_per_ns;
    double cores[CORE_TYPES];
    series running[CORE_TYPES], blocked[CORE_TYPES];
    series ready[CORE_TYPES];       /* blocks that could have started */
    series unsubmitted[CORE_TYPES]; /* blocks that lacked only their submission */
    series under_way;               /* 1 during the rank's run */
    series tail;                    /* 1 once no task has a producer left to wait for */
    series submitter_waits, first_core_runs;
} census;

static void add_interval(const census *c, series *s, int64_t start, int64_t end) {
    const double from = MAX((double)(start - c->begin) * c->moments_per_ns, 0);
    const double to = MIN((double)(end - c->begin) * c->moments_per_ns, MOMENTS);
    if (from >= to)
        return;
    const int first = (int)from, last = (int)to;
    s->level[first] -= from - first;
    s->level[last] += to - last;
    s->step[first]++;
    s->step[last]--;
}

static void finish_series(series *s) {
    double height = 0;
    for (int m = 0; m < MOMENTS; m++) {
        height += s->step[m];
        s->level[m] = MAX(s->level[m] + height, 0);
    }
}

/* When a task lacked nothing but its submission, and when it got that. */
typedef struct task_times {
    int64_t free, submitted;
} task_times;

/* A task that the program submits after a wait is taken to depend on that wait. */
static void read_submit_times(const rank *k, task_times *times) {
    size_t t = 0;
    int64_t last_wait_end = 0;
    EACH(phase, &k->p.orchestrator) {
        if (phase->phase == PHASE_WAIT)
            last_wait_end = phase->end;
        if (phase->phase != PHASE_SUBMIT && phase->phase != PHASE_REPLAY)
            continue;
        const double each = (double)(phase->end - phase->start) / MAX(phase->tasks, 1);
        for (uint32_t i = 1; i <= phase->tasks && t < k->p.tasks.count; i++, t++) {
            times[t].free = MAX(times[t].free, last_wait_end);
            times[t].submitted = MIN(times[t].submitted, phase->start + (int64_t)(i * each));
        }
    }
}

/* Without their phases, by whether they hear of one block's end before the next has ended. */
static bool do_schedulers_keep_up(const rank *k) {
    if (k->p.header.level < 3) {
        double unnoticed = 0;
        EACH(b, &k->p.blocks) { unnoticed += (double)(b->finish - b->end); }
        return k->p.header.level == 2 && unnoticed < (double)(k->end - k->begin);
    }
    const double working = time_in_phase(k, SCHEDULER_TRACK, PHASE_COMPLETE) +
                           time_in_phase(k, SCHEDULER_TRACK, PHASE_DISPATCH);
    const double looking = time_in_phase(k, SCHEDULER_TRACK, PHASE_SCAN) +
                           time_in_phase(k, SCHEDULER_TRACK, PHASE_IDLE);
    return looking > 2 * working;
}

/* On entry, `submitted` is the latest that it can have been. */
static void guess_submit_times(const rank *k, task_times *times) {
    const bool schedulers_keep_up = do_schedulers_keep_up(k);
    int64_t submitted = k->begin, last_dispatch = k->begin, last_end = k->begin;
    for (size_t t = 0; t < k->p.tasks.count; t++) {
        const slice_place first = k->tasks[t].first;
        if (!first.track)
            continue;
        if (k->p.header.level < 2) /* with no edges, any earlier task may be a producer */
            times[t].free = MIN(last_end, first.slice->start);
        const int64_t core_free = first.slice > first.track->slices.items ? first.slice[-1].end : 0;
        const int64_t quiet_since = MAX(MAX(times[t].free, core_free), last_dispatch);
        if (times[t].submitted - quiet_since > LONGEST_SCHEDULING_NS ||
            (schedulers_keep_up && times[t].free <= last_dispatch))
            submitted = times[t].submitted;
        times[t].submitted = submitted;
        last_end = MAX(last_end, k->tasks[t].last.slice->end);
        EACH_MEMBER(b, &k->p.blocks_of, t) {
            last_dispatch = MAX(last_dispatch, k->p.blocks.items[*b].dispatch);
        }
    }
}

static void find_task_times(const rank *k, task_times *times) {
    int64_t latest = k->end; /* a task was submitted before it, or any later one, was dispatched */
    for (size_t t = k->p.tasks.count; t-- > 0;) {
        EACH_MEMBER(b, &k->p.blocks_of, t) { latest = MIN(latest, k->p.blocks.items[*b].dispatch); }
        times[t] = (task_times){MAX(k->tasks[t].ready, k->begin), latest};
    }
    if (k->p.header.level >= 4)
        read_submit_times(k, times);
    else
        guess_submit_times(k, times);
}

static void take_census(census *c, const rank *k, const task_times *times) {
    const profile *p = &k->p;
    int64_t last_free = k->begin;
    EACH(core, &p->cores) { c->cores[core->type]++; }
    EACH(b, &p->blocks) {
        const task_times *t = &times[b->task];
        const uint32_t type = p->cores.items[b->core].type;
        int64_t paused_at = b->start;
        add_interval(c, &c->unsubmitted[type], t->free, MIN(t->submitted, b->start));
        add_interval(c, &c->ready[type], MAX(t->free, t->submitted), b->start);
        EACH_STRETCH(w, p, b) {
            add_interval(c, &c->blocked[type], paused_at, w.start);
            add_interval(c, &c->running[type], w.start, w.end);
            if (w.core == 0)
                add_interval(c, &c->first_core_runs, w.start, w.end);
            paused_at = w.end;
        }
        last_free = MAX(last_free, t->free);
    }
    EACH(pause, &p->pauses) { last_free = MAX(last_free, pause->end); }
    add_interval(c, &c->under_way, k->begin, k->end);
    add_interval(c, &c->tail, last_free, k->end);
    EACH(phase, &p->orchestrator) {
        if (phase->phase == PHASE_WAIT || phase->phase == PHASE_WAIT_FOR_ROOM)
            add_interval(c, &c->submitter_waits, phase->start, phase->end);
    }
    if (p->header.level < 4)
        add_interval(c, &c->submitter_waits, k->begin, k->end);
    for (int type = 0; type < CORE_TYPES; type++) {
        finish_series(&c->running[type]), finish_series(&c->blocked[type]);
        finish_series(&c->ready[type]), finish_series(&c->unsubmitted[type]);
    }
    finish_series(&c->under_way), finish_series(&c->tail);
    finish_series(&c->submitter_waits), finish_series(&c->first_core_runs);
}

/* The cores of one type in one moment: those in use, and the idle ones that had work waiting. */
typedef struct demand {
    double cores, running, held, for_scheduler, for_submitter;
} demand;

static double wanted(demand d) { return d.running + d.held + d.for_scheduler + d.for_submitter; }

static demand demand_of(const census *c, int type, int m) {
    const double present = c->under_way.level[m], ready = c->ready[type].level[m] / present;
    const double unsubmitted = c->unsubmitted[type].level[m] / present;
    demand d = {.cores = c->cores[type]};
    d.running = MIN(c->running[type].level[m] / present, d.cores);
    if (type == CORE_TYPE_CPU) { /* worker 0 is the submitter, and cannot do both at once */
        const double away = MAX(c->submitter_waits.level[m], c->first_core_runs.level[m]) / present;
        d.for_submitter = MIN(MAX(1 - away, 0), MIN(ready + unsubmitted, d.cores - d.running));
    } else { /* a blocked kernel keeps its core */
        d.held = MIN(c->blocked[type].level[m] / present, d.cores - d.running);
    }
    d.for_scheduler = MIN(MAX(ready - d.for_submitter, 0), MAX(d.cores - wanted(d), 0));
    d.for_submitter += MIN(unsubmitted, MAX(d.cores - wanted(d), 0));
    return d;
}

/* The type of core that is most in demand decides. Of two that are wholly wanted, the busier. */
static demand greatest_demand(const census *c, int m) {
    demand greatest = {.cores = 1};
    double highest = -1;
    for (int type = 0; type < CORE_TYPES; type++) {
        const demand d = demand_of(c, type, m);
        const double height = d.cores ? (wanted(d) + d.running) / d.cores : -1;
        if (height > highest)
            highest = height, greatest = d;
    }
    return greatest;
}

static void judge_moment(const census *c, int m, float *lost) {
    const double present = c->under_way.level[m];
    if (present < 1e-6)
        return;
    const demand d = greatest_demand(c, m);
    const double whole = MAX(wanted(d), 1), tail = MIN(c->tail.level[m] / present, 1);
    const double kernels = d.running * (tail / whole + (1 - tail) / d.cores);
    const double scheduler = d.for_scheduler / whole, submitter = d.for_submitter / whole;
    lost[BY_KERNELS] += (float)(present * kernels);
    lost[BY_SCHEDULER] += (float)(present * scheduler);
    lost[BY_SUBMITTER] += (float)(present * submitter);
    lost[BY_DEPENDENCIES] += (float)(present * MAX(1 - kernels - scheduler - submitter, 0));
}

static bool judge_rank(run *r, const rank *k) {
    census *c = calloc(1, sizeof *c);
    task_times *times = calloc(k->p.tasks.count + 1, sizeof *times);
    const bool has_memory = c && times;
    if (has_memory) {
        c->begin = r->begin - k->offset;
        c->moments_per_ns = MOMENTS / (double)MAX(r->end - r->begin, 1);
        find_task_times(k, times);
        take_census(c, k, times);
        for (int m = 0; m < MOMENTS; m++)
            judge_moment(c, m, r->moments[m]);
    }
    free(times);
    free(c);
    return has_memory;
}

bool reach_verdict(run *r) {
    EACH(k, &r->ranks) {
        if (k->p.blocks.count && !judge_rank(r, k))
            return false;
    }
    double total = 0;
    for (int m = 0; m < MOMENTS; m++)
        for (int l = 0; l < LIMITS; l++)
            r->shares[l] += r->moments[m][l], total += r->moments[m][l];
    /* Kernels must lead by two to one: a chain of tasks on two cores keeps half of them busy. */
    double greatest = r->shares[BY_KERNELS] / 2;
    for (int l = BY_DEPENDENCIES; l < LIMITS; l++)
        if (r->shares[l] > greatest)
            greatest = r->shares[l], r->verdict = l;
    for (int l = 0; total > 0 && l < LIMITS; l++)
        r->shares[l] /= total;
    return true;
}

const char *verdict_doubt(const run *r) {
    static const uint32_t needed_levels[] = {
        [BY_KERNELS] = 1, [BY_DEPENDENCIES] = 2, [BY_SCHEDULER] = 4, [BY_SUBMITTER] = 4};
    return r->header.level < needed_levels[r->verdict] ? " (a guess at this level)" : "";
}

const char *limit_name(limit l) {
    static const char *const names[] = {"kernels", "dependencies", "the scheduler",
                                        "the submitter"};
    return names[l];
}
