/* What a profile's edges are inferred from. The running graph forgets a task once it has finished,
 * and infers nothing for one that runs inside tr_submit. So the submitter logs each task's
 * accesses, and after the run they go through inference again, with nothing forgotten. The log
 * holds addresses, so it is a temporary file and no part of the profile. */
#ifndef TILERUN_GRAPH_JOURNAL_H
#define TILERUN_GRAPH_JOURNAL_H

#include "graph/call.h"
#include "profile/profile.h"

typedef enum journal_op {
    /* About the present task. */
    JOURNAL_NOTHING,
    JOURNAL_READ, /* at an address, with a layout's number as the detail */
    JOURNAL_WRITE,
    JOURNAL_FOLLOW,    /* a task, by its number in the profile */
    JOURNAL_FOLLOW_ID, /* or by its id */
    JOURNAL_ID,        /* its own, for others to follow */

    /* Between tasks. */
    JOURNAL_NEW,       /* a tensor at an address, with its bytes as the detail */
    JOURNAL_MANUAL,    /* whether the innermost scope is now a manual one */
    JOURNAL_DIMENSION, /* a stride, with its size less 1 as the detail */
    JOURNAL_LAYOUT,    /* the next, from 1: a dtype, and the dimensions since the last */

    /* The bits of the next entry's fields that it has no room for. */
    JOURNAL_HIGH_VALUE,
    JOURNAL_HIGH_DETAIL,
} journal_op;

enum { JOURNAL_VALUE_BITS = 48, JOURNAL_DETAIL_BITS = 11 };

typedef struct journal_entry {
    uint64_t value : JOURNAL_VALUE_BITS, detail : JOURNAL_DETAIL_BITS, op : 4, begins_task : 1;
} journal_entry;

_Static_assert(sizeof(journal_entry) == JOURNAL_ENTRY_BYTES, "as the profile's pool has it");

typedef struct journal {
    record_pool *pool;
    uint64_t layouts;
    bool begins_task; /* with the next entry */
} journal;

void journal_add_high_bits(journal *j, uint64_t value, uint64_t detail);

/* A detail has at most 59 bits. */
static inline void journal_add(journal *j, journal_op op, uint64_t value, uint64_t detail) {
    if (__builtin_expect(value >> JOURNAL_VALUE_BITS || detail >> JOURNAL_DETAIL_BITS, false))
        journal_add_high_bits(j, value, detail);
    pool_write(j->pool, journal_entry, value, detail, op, j->begins_task);
    j->begins_task = false;
}

/* Every task that the profile numbers has its entries between these two. */
static inline void journal_begin_task(journal *j) { j->begins_task = true; }
static inline void journal_end_task(journal *j) {
    if (j->begins_task)
        journal_add(j, JOURNAL_NOTHING, 0, 0);
}

void journal_add_layout(journal *j, layout *l);

static inline void journal_access(journal *j, const call_arg *arg) {
    if (arg_kind(arg) != TR_ARG_IN && !kind_writes(arg_kind(arg)))
        return;
    const layout *l = arg_layout(arg);
    if (l->footprint.span == 0)
        return;
    if (l->journal_number == 0)
        journal_add_layout(j, (layout *)l);
    journal_add(j, arg_kind(arg) == TR_ARG_IN ? JOURNAL_READ : JOURNAL_WRITE,
                (uintptr_t)arg->as.ptr, l->journal_number);
}

/* An edge_source: reads the log to its end. */
bool journal_write_edges(FILE *log, record_channel *to);

#endif
