/* profile.bin in memory: checked, indexed, and in nanoseconds. Only dumped bytes stay on disk.
 *
 * The records are those of format.h, but times count nanoseconds from `epoch_ns`. Every
 * reference is in range. */
#ifndef TILERUN_PROFILE_READ_H
#define TILERUN_PROFILE_READ_H

#include "base/error.h"
#include "base/vector.h"
#include "profile/format.h"

#include <limits.h>
#include <stdio.h>

/* Task t has members[first[t]] up to members[first[t + 1]]. */
typedef struct by_task {
    uint32_t *first, *members;
} by_task;

#define EACH_MEMBER(member, index, task)                                                           \
    for (const uint32_t *(member) = (index)->members + (index)->first[task];                       \
         (member) < (index)->members + (index)->first[(task) + 1]; (member)++)

static inline uint32_t member_count(const by_task *index, size_t task) {
    return index->first[task + 1] - index->first[task];
}

/* Valid UTF-8: a byte that was not has become \xNN. */
typedef struct profile_text {
    char *text;
    uint32_t id;
} profile_text;

typedef struct dump_piece {
    dump_record record;
    int64_t position; /* of its bytes in the file */
} dump_piece;

/* Distinct names, numbered in order of first use. It does not own them. */
typedef struct name_table {
    VECTOR(const char *) names;
    void *tree;
} name_table;

typedef VECTOR(phase_record) phase_list;

typedef struct profile {
    profile_header header;
    FILE *file;
    int64_t epoch_ns;
    VECTOR(clock_record) clocks;
    VECTOR(core_record) cores;
    VECTOR(profile_text) texts, notes, counter_lists;
    const char *counter_names[MAX_COUNTERS];
    int counter_count;
    name_table kernels;            /* by func_id */
    VECTOR(origin_record) origins; /* `kernels` holds func_ids */
    VECTOR(task_record) tasks;
    VECTOR(block_record) blocks;
    VECTOR(pause_record) pauses; /* by task, block and time */
    VECTOR(edge_record) edges;
    by_task blocks_of, pauses_of; /* positions in `blocks` and `pauses` */
    by_task producers, consumers; /* tasks, each once */
    phase_list *scheduler;        /* for each thread */
    phase_list orchestrator;
    VECTOR(pipe_record) pipes;
    VECTOR(scope_record) scopes;
    VECTOR(counter_record) counters;
    VECTOR(dump_piece) dumps; /* by task, stage, index and offset */
    VECTOR(totals_record) totals;
} profile;

#define EACH(item, vector)                                                                         \
    for (__typeof__(*(vector)->items) *(item) = (vector)->items;                                   \
         (item) && (item) < (vector)->items + (vector)->count; (item)++)

/* One that was cut to fit is still too long for the system, which refuses it. */
typedef struct file_path {
    char text[PATH_MAX + 1];
} file_path;

file_path path_in(const char *folder, const char *name);

/* Reads the folder's profile.bin. Call profile_free whatever the result. */
bool profile_read(profile *p, const char *folder, message *why);
void profile_free(profile *p);

/* The second half of profile_read. Returns what is wrong, or NULL. */
const char *profile_link(profile *p);
extern const char profile_out_of_memory[];

/* Returns false when memory runs out. */
bool name_table_add(name_table *table, const char *name, uint32_t *number);
void name_table_free(name_table *table);

static inline const origin_record *origin_of(const profile *p, size_t task) {
    return &p->origins.items[p->tasks.items[task].origin];
}

/* These two take the `block` of a record apart. */
static inline uint32_t func_id_of(const profile *p, size_t task, uint32_t block) {
    const origin_record *origin = origin_of(p, task);
    return origin->kernels[origin->kernel_count > 1 ? block % origin->kernel_count : 0];
}

static inline uint32_t block_number_of(const profile *p, size_t task, uint32_t block) {
    const uint32_t kernels = origin_of(p, task)->kernel_count;
    return kernels > 1 ? block / kernels : block;
}

static inline const char *text_of(const profile *p, uint32_t id) {
    return id == NO_TEXT ? "" : p->texts.items[id].text;
}

/* The argument's size, or -1 if its dtype or shape is impossible. */
int64_t dumped_bytes(const dump_record *d);

/* "blocks", "edges" and so on. */
const char *pool_name(const totals_record *totals);
const char *scheduler_phase_name(uint32_t phase);
const char *orchestrator_phase_name(uint32_t phase);

/* These call `say` with what a reader of the figures must know: first that they are modelled, and
 * then that they are incomplete, and the run's own notes. */
typedef void remark_sink(void *to, const char *remark);
void profile_remark_on_model(const profile *p, remark_sink *say, void *to);
void profile_remarks(const profile *p, remark_sink *say, void *to);

#endif
