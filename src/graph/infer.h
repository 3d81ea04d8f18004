/* Dependency inference: turns what a task reads and writes into edges in the ledger. */
#ifndef TILERUN_GRAPH_INFER_H
#define TILERUN_GRAPH_INFER_H

#include "graph/region_map.h"

/* All that inference keeps. The running graph has one, and so has a recording. */
typedef struct tracker {
    ledger ledger;
    tr_task_id manual_from;  /* the first task of the open manual scope, or NO_TASK */
    bool has_joins;          /* some region has had is_all_joined */
    bool lists_every_writer; /* even an implied one, for a profile to show where data came from */
    layout_table layouts;
    region_map regions;
} tracker;

/* A zeroed tracker may be destroyed, and so may one whose set-up failed. */
bool tracker_init(tracker *t, uint32_t slots);
void tracker_destroy(tracker *t);

/* Lists an edge to each task that a read, or a write, of the view must follow. Unless `id` is 0,
 * records the access for later tasks to follow. Returns what region_map_find() does. */
region *infer_access(tracker *t, const void *data, const layout *l, bool writes, tr_task_id id);

/* The region is newly allocated memory: whatever failed in its past life no longer counts. */
void infer_renew(region *r);

/* A later write has covered the region, and stands for its users. */
void infer_forget_users(region *r);

#endif
