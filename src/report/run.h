/* One run as the report sees it: each rank's profile, and what is worked out from them. */
#ifndef TILERUN_REPORT_RUN_H
#define TILERUN_REPORT_RUN_H

#include "profile/export_output.h"
#include "profile/read.h"

#define NO_TASK UINT32_MAX

static inline const char *core_type_name(core_type type) {
    static const char *const names[] = {[CORE_TYPE_VECTOR] = "vector core",
                                        [CORE_TYPE_CUBE] = "cube core",
                                        [CORE_TYPE_CPU] = "worker",
                                        [CORE_TYPE_GPU] = "thread block"};
    return names[type];
}

typedef enum track_kind { SUBMITTER_TRACK, SCHEDULER_TRACK, CORE_TRACK, PIPE_TRACK } track_kind;

typedef struct slice {
    int64_t start, end;
    uint32_t what; /* a phase; on cores and pipes, the `block` of a block_record */
    uint32_t task; /* on cores and pipes */
} slice;

/* One row of the swimlane. Its slices are in order, and none overlaps another. */
typedef struct track {
    track_kind kind;
    char name[48];
    VECTOR(slice) slices;
    int64_t busy; /* all its slices together */
} track;

/* Where a slice is, or with a NULL track that there is none. */
typedef struct slice_place {
    const track *track;
    const slice *slice;
} slice_place;

typedef struct task_facts {
    slice_place first, last; /* a task that ran nothing has the `last` of its latest producer */
    int64_t ready;           /* when its last producer ended */
    int64_t work;            /* its longest block, without the time that it was blocked */
    int64_t path_work;       /* of the longest chain that ends with it */
    uint32_t path_previous;
    bool is_critical;
} task_facts;

/* Its times are its profile's. Adding `offset` puts them on the timeline of the run. */
typedef struct rank {
    profile p;
    char *folder;
    int64_t offset;
    int64_t begin, end;  /* from its first task's submission or start to its last one's end */
    uint32_t *kernel_of; /* for each func_id, the place in the run's `kernels` */
    track *tracks;       /* in the order shown; some may be empty */
    size_t track_count;
    task_facts *tasks;
    double blocked; /* of all its kernels together */
} rank;

typedef struct kernel_totals {
    const char *name;
    uint64_t calls;
    double busy, blocked, on_path;
    int64_t longest;
    uint64_t counted_calls, cycles, counters[MAX_COUNTERS];
} kernel_totals;

typedef enum limit { BY_KERNELS, BY_DEPENDENCIES, BY_SCHEDULER, BY_SUBMITTER, LIMITS } limit;

enum { MOMENTS = 8192 }; /* equal parts of the run, which are judged one by one */

typedef struct run {
    VECTOR(rank) ranks;
    profile_header header; /* the first rank's */
    name_table kernel_names;
    kernel_totals *kernels; /* in the order of their names */
    size_t task_count, block_count;
    bool has_unfinished;
    int64_t begin, end;

    const rank *path_rank;
    VECTOR(uint32_t) path; /* tasks, first to last */
    int64_t path_work;

    float moments[MOMENTS][LIMITS]; /* what each was lost to, over all ranks */
    double shares[LIMITS];          /* of the whole run */
    limit verdict;
} run;

/* Reads DIR/profile.bin, or those of DIR/rank0 and so on. Call run_free whatever the result. */
bool run_load(run *r, const char *folder, message *why);
void run_free(run *r);

/* The steps of run_load. They return false when memory runs out. */
bool build_tracks(rank *k);
bool find_critical_path(run *r);
bool reach_verdict(run *r);

/* Visits the stretches in which a block ran, between its pauses. */
typedef struct block_walk {
    const pause_record *pause, *last_pause;
    int64_t start, end, block_end;
    uint32_t core;
    bool done;
} block_walk;

block_walk first_stretch(const profile *p, const block_record *b);
void next_stretch(block_walk *w);
#define EACH_STRETCH(w, p, b)                                                                      \
    for (block_walk w = first_stretch(p, b); !(w).done; next_stretch(&(w)))

static inline bool is_unfinished(const rank *k, size_t task) {
    return origin_of(&k->p, task)->kernel_count && !k->tasks[task].first.track;
}

track *core_track(const rank *k, size_t core);

/* The name of its kernel or phase. */
const char *slice_name(const rank *k, const track *t, const slice *s);

/* Nanoseconds that the submitter, or all schedulers, spent in a phase during the rank's run. */
double time_in_phase(const rank *k, track_kind kind, uint32_t phase);

const char *limit_name(limit l);
const char *verdict_doubt(const run *r); /* to follow its name; empty if there is none */
void print_summary(FILE *to, const run *r);

void put_trace(output *o, const run *r);
void put_graph(output *o, const run *r);
void put_page(output *o, const run *r);

#endif
