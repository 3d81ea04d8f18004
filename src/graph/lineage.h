/* The graph's edges for a profile. The running graph forgets a task once it has finished, and
 * infers nothing for one that runs inside tr_submit, so this infers them again and forgets nothing.
 * Tasks go by their numbers in the profile. Private to the submitter. */
#ifndef TILERUN_GRAPH_LINEAGE_H
#define TILERUN_GRAPH_LINEAGE_H

#include "graph/call.h"
#include "graph/infer.h"
#include "profile/channel.h"

/* Tasks whose ids and numbers both follow on from each other. */
typedef struct id_run {
    tr_task_id first_id;
    uint64_t first_number, count;
} id_run;

typedef struct lineage {
    tracker tracker;
    VECTOR(id_run) named; /* the tasks that TR_AFTER can name */
} lineage;

/* A zeroed one may be destroyed. Running out of memory later sets the ledger's lost_track. */
bool lineage_init(lineage *l);
void lineage_destroy(lineage *l);

/* What the tracker knows a task by. */
static inline tr_task_id lineage_id(uint64_t number) { return id_at(number + 1, 0); }

/* A task's edges are listed between these two. */
static inline void lineage_begin(lineage *l, uint64_t number) {
    ledger_enter(&l->tracker.ledger, lineage_id(number));
}
void lineage_write(lineage *l, uint64_t number, record_pool *edges);

static inline void lineage_follow(lineage *l, uint64_t number) {
    ledger_follow(&l->tracker.ledger, lineage_id(number));
}
void lineage_follow_named(lineage *l, tr_task_id id);
void lineage_access(lineage *l, const call *c, uint64_t number);

void lineage_name(lineage *l, tr_task_id id, uint64_t number);

/* The memory is a new tensor's, which owes nothing to the tasks of an old one. */
void lineage_renew(lineage *l, const tr_tensor *t);

#endif
