/* One runtime's profile: which pools it has, and what cores and schedulers write to them.
 *
 * A core puts each kernel's record in a small ring of its own. When its scheduler hears that the
 * kernel has ended, it adds its own times and moves the record to a pool (channel.h). On `cpu` a
 * worker does both. Everything here is set up before any core starts, and never moves. */
#ifndef TILERUN_PROFILE_PROFILE_H
#define TILERUN_PROFILE_PROFILE_H

#include "profile/catalogue.h"
#include "profile/channel.h"
#include "profile/folder.h"
#include "profile/perf_events.h"

#include <string.h>

/* Only a benchmark's baseline is built without the hooks. */
#ifdef TILERUN_WITHOUT_PROFILING
#define PROFILING(pointer) ((void)(pointer), false)
#else
#define PROFILING(pointer) __builtin_expect((pointer) != NULL, false)
#endif

enum { LEVEL_KERNELS = 1, LEVEL_DISPATCH, LEVEL_SCHEDULER, LEVEL_ORCHESTRATOR };
enum { MAX_COUNTER_GROUP = 8, CORE_RING_SLOTS = 4 };

/* Time that is no scheduler's: a kernel's, or that of a thread that is away. */
#define NO_PHASE UINT32_MAX

typedef struct profile profile;

/* A scheduler. Only the pools that the level and the collectors call for have a channel. */
typedef struct profile_thread {
    record_pool blocks, pauses, phases, pipes, counters;
    phase_record phase;          /* the one that it is in */
    _Atomic uint64_t tasks_done; /* see count_one() */
} profile_thread;

typedef struct staged_record {
    block_record block;
    bool has_block, has_counters; /* a kernel that failed or was cancelled has neither */
    counter_record counters;
} staged_record;

typedef struct profile_core {
    alignas(TR_CACHE_LINE) profile *profile;
    profile_thread *thread;
    uint32_t id;
    int level, counter_group;
    bool only_times;
    _Atomic uint64_t blocks_written, counters_written; /* see count_one() */
    staged_record ring[CORE_RING_SLOTS];               /* by dispatch */
    int64_t dispatched_at[CORE_RING_SLOTS];            /* the scheduler's own */
    perf_reader perf;
} profile_core;

/* Edges are worked out after the run, from a log that the graph keeps. Returns false if memory runs
 * out. */
typedef bool edge_source(FILE *log, record_channel *to);
#define JOURNAL_ENTRY_BYTES 8

/* What a platform says of itself. */
typedef struct profile_machine {
    const char *platform;
    const transport *transport;
    int core_count, thread_count;
    const core_record *cores;  /* NULL for CPU workers, each its own scheduler */
    int64_t tick_ns;           /* of a simulator's profiling clock; 0 for real time */
    const char *counter_names; /* of a simulator's model; NULL for the CPU's own */
    uint64_t seed;
    rank_place place;
    edge_source *write_edges;
} profile_machine;

struct profile {
    /* Fixed. */
    int level;
    int64_t tick_ns;
    int64_t date_at_zero_ns; /* of the steady clock */
    int core_count, thread_count;
    bool has_schedulers; /* apart from its cores */
    /* On `cpu`, each has one more at the end: for kernels that run inside tr_submit. */
    profile_core *cores;
    profile_thread *threads;
    perf_plan perf;
    char *dumped_kernels; /* or NULL */
    record_channel *channel;
    char folder[PATH_MAX];
    edge_source *write_edges;
    FILE *log; /* from level 2 */

    /* The submitter's. */
    record_pool tasks, journal, orchestrator;

    /* Written by any thread, in turn. */
    pthread_mutex_t dump_lock;
    record_pool dump;

    /* What is written at the end. A flush at exit may come on any thread, so these
     * grow under the lock. */
    pthread_mutex_t lock;
    catalogue texts, origins;
    VECTOR(scope_record) scopes;
    message counter_note, run_error;
    bool lacked_memory;
    _Atomic bool is_finished; /* relaxed: it only saves work, since the channel has a lock */

    profile *next_open; /* in the list of those to finish at exit */
    int process;
};

/* ---- profile.c ---- */

/* The options are complete and valid. */
tr_status profile_open(const tr_profile_options *options, const profile_machine *machine,
                       profile **opened, message *why);

/* Flushes, completes profile.bin and writes the other files. Only the first call does anything.
 * `is_early` means that kernels may still be running. */
tr_status profile_finish(profile *p, bool is_early, message *why);

/* The same when there is nobody to return an error to, which is then printed. */
void profile_finish_unattended(profile *p, bool is_early);

/* Adds a line to the note on what went wrong. */
void profile_note_error(profile *p, const char *what, const char *why);

/* The number of a text, or NO_TEXT for NULL. The caller holds the lock. */
uint32_t profile_text(profile *p, const char *text);

/* Says why if a write has failed so far. */
tr_status profile_check_file(profile *p, message *why);

void profile_destroy(profile *p);

static inline bool profile_is_finished(const profile *p) {
    return atomic_load_explicit(&p->is_finished, memory_order_relaxed);
}

/* ---- dump.c ---- */

bool dump_wants(const profile *p, const char *kernel);
void dump_argument(profile *p, uint64_t task, dump_stage stage, int index, tr_arg_kind role,
                   const tr_tensor *view);

/* ---- Hooks ---- */

/* The cheapest clock that all of a machine's cores share. */
static inline int64_t host_ticks(void) {
#if defined(__x86_64__)
    return (int64_t)__builtin_ia32_rdtsc();
#else
    return clock_ns();
#endif
}

/* The same, but not read before the loads above it, which may have seen another core's work end.
 */
static inline int64_t host_ticks_in_order(void) {
#if defined(__x86_64__)
    __builtin_ia32_lfence();
#endif
    return host_ticks();
}

static inline staged_record *profile_slot(profile_core *core, uint64_t dispatch) {
    return &core->ring[dispatch % CORE_RING_SLOTS];
}

/* The core, once its slot holds the record of a kernel that has returned. */
static inline void profile_count_staged(profile_core *core, staged_record *slot) {
    if ((slot->has_block = core->level >= LEVEL_KERNELS))
        count_one(&core->blocks_written);
    if (slot->has_counters)
        count_one(&core->counters_written);
}

void profile_commit_counters(profile_core *core, const staged_record *slot);
void profile_count_mismatch(profile_core *core);

/* The scheduler, with what it knows of the dispatch that has ended. */
static inline void profile_commit(profile_core *core, const staged_record *slot, uint64_t number,
                                  uint32_t block, int64_t dispatched, int64_t finished) {
    if (slot->block.task != number || slot->block.block != block) {
        profile_count_mismatch(core);
        return;
    }
    /* Read first, so that on `cpu` they never leave their registers. */
    const uint32_t first_core = slot->block.core;
    const int64_t start = slot->block.start, end = slot->block.end;
    record_pool *pool = &core->thread->blocks;
    block_record *to = slot->has_block ? pool_place(pool) : NULL;
    if (to) {
        to->task = number;
        to->block = block;
        to->core = first_core;
        to->start = start;
        to->end = end;
        if (pool->record_bytes == sizeof *to) {
            to->dispatch = dispatched;
            to->finish = finished;
        }
        pool_commit(pool, to, pool->record_bytes);
    }
    if (slot->has_counters)
        profile_commit_counters(core, slot);
}

void profile_split_phase(record_pool *pool, phase_record whole);

static inline void profile_write_phase(record_pool *pool, phase_record r) {
    if (__builtin_expect((uint64_t)(r.end - r.start) > LONGEST_PACKED_PHASE ||
                             r.tasks > MOST_PACKED_TASKS,
                         false))
        profile_split_phase(pool, r);
    else
        pool_write(pool, packed_phase, r.start, (uint64_t)(r.end - r.start), r.phase, r.tasks);
}

/* Ends the scheduler's present phase and begins another. Only from LEVEL_SCHEDULER. */
static inline void profile_switch(profile_thread *t, uint32_t phase, int64_t now) {
    if (phase == t->phase.phase)
        return;
    if (t->phase.phase != NO_PHASE && now > t->phase.start)
        profile_write_phase(&t->phases,
                            (phase_record){t->phase.start, now, t->phase.phase, t->phase.tasks});
    t->phase = (phase_record){.start = now, .phase = phase};
}

#endif
