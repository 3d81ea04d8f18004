/* Recorded graphs. record.c gathers tasks, plan.c lays them out, and replay.c submits them.
 *
 * A replay goes through the ordinary ring, with its edges known and its calls borrowed. It lies
 * between two tasks of its own: the first waits for what the graph reads and writes and patches in
 * the parameters, and the last stands for the whole graph in the eyes of later tasks. */
#ifndef TILERUN_GRAPH_RECORDING_H
#define TILERUN_GRAPH_RECORDING_H

#include "graph/graph.h"

/* A recorded task, or after planning a chain of them that runs as one. */
typedef struct node {
    size_t call_offset;
    size_t first_edge; /* its edges end where the next node's begin */
} node;

typedef struct param {
    tr_arg_kind kind;
    uint32_t size;
    tr_tensor view; /* a tensor as recorded */
} param;

/* A place in the calls where a parameter goes. */
typedef struct patch {
    uint32_t node, param;
    size_t
        offset; /* of the bytes to overwrite: from the node's call, and after planning from all */
    int64_t distance; /* of a view from its tensor parameter, in bytes */
} patch;

/* Memory that is neither the graph's own nor a parameter. */
typedef struct fixed_access {
    tr_tensor view;
    tr_arg_kind kind;
} fixed_access;

struct tr_graph {
    VECTOR(char) calls;
    VECTOR(node) nodes; /* in order of submission, and one more that ends the last */
    VECTOR(uint32_t) edges;
    VECTOR(uint32_t) sinks; /* nodes that no other follows */
    VECTOR(patch) patches;  /* after planning, by parameter */
    VECTOR(fixed_access) fixed;
    layout_table layouts;
    heap heap;
    size_t charged_bytes; /* to the memory limit, for all but its heap */
    uint64_t task_count;
    bool may_run_long;
    bool takes_turns;         /* with other ranks: it has a kernel that runs after a failure */
    uint64_t needed_scope;    /* the innermost scope outside the recording whose tensors it uses */
    scope_set lasting_scopes; /* that it uses; the first to close becomes needed_scope */

    int param_count;
    param params[TR_MAX_PARAMS];
    size_t patches_end[TR_MAX_PARAMS];

    /* Written by a replay's first task; replays of one graph run one after another. */
    int64_t patched_values[TR_MAX_PARAMS];

    /* The submitter's own. */
    const void *checked_addresses[TR_MAX_PARAMS]; /* that last passed the test for aliasing */
    tr_task_id *ids;                              /* of each node, in the replay being submitted */
    tr_task_id last_replayed; /* the last task of the last replay; NO_TASK if that broke off */
    uint64_t first_number, last_number; /* of those tasks, in a profile */
    void *on_device;                    /* the platform's; see forget_graph */
    tr_runtime *rt;
    tr_graph **link; /* that points at it */
    tr_graph *next;  /* in the runtime's list */
};

struct recorder {
    tr_graph *graph;
    tracker tracker;
    tr_task_id first_id;
    size_t scope_depth;     /* of the recording's own scope */
    tr_status status;       /* the first failure */
    bool may_signal;        /* some task could be waiting for a later one */
    tr_task_id fence;       /* a join that every later task follows, or 0 */
    tr_task_id mapped_from; /* the region map knows of no earlier task */
    size_t crowded_edges;   /* since then, of nodes that have a crowd of them */
    call *declared;         /* the parameters as declared */
};

static inline tr_task_id recorder_next_id(const recorder *r) {
    return r->first_id + r->graph->nodes.count;
}

/* A node is added by making room, writing its call, listing its edges in the ledger, and then
 * recorder_add_node(), which adds an edge to the fence unless those imply it. Each of these returns
 * false when memory runs out. */
bool recorder_make_room(recorder *r, size_t call_size);
call *recording_next_call(const tr_graph *graph);
bool recorder_add_node(recorder *r);

/* Before that, for each valid view of the task. */
bool recorder_join_crowds(recorder *r, tr_arg access);

/* Makes every later task follow first..end-1. Returns false if that is not possible. */
bool recorder_fence(recorder *r, tr_task_id first, tr_task_id end);

/* Call it between tasks. */
void recorder_limit_edges(recorder *r);

/* Spoils the recording, if there is one and `status` is an error. Returns `status`. */
static inline tr_status recorder_fail(tr_runtime *rt, tr_status status) {
    if (rt->recorder && rt->recorder->status == TR_OK)
        rt->recorder->status = status;
    return status;
}

tr_status recorder_submit(tr_runtime *rt, const tr_task *spec, const char *site);
void recorder_discard(tr_runtime *rt);

/* Turns what was recorded into what is replayed. A chip must dispatch each task, and a
 * profile show each, so those fuse none. Returns false if memory runs out. */
bool recording_plan(tr_graph *graph, bool fuses);

/* Whether the platform runs a whole replay when it is given the first task. */
static inline bool replays_go_whole(const tr_runtime *rt) { return rt->platform->forget_graph; }

/* That task has no kernel, but this very text as its name. Its arguments are the parameters, and
 * then the graph. */
extern const char whole_replay_name[];

/* Frees a graph of which no task is left, and takes it off the runtime's list. */
void recording_destroy(tr_graph *graph);

/* Whether the scopes of its fixed tensors are still open. */
static inline bool graph_has_memory(const tr_runtime *rt, const tr_graph *graph) {
    return !graph->needed_scope || scope_is_open(rt, graph->needed_scope);
}

tr_status replay_check(tr_runtime *rt, tr_graph *graph, const tr_arg *params, int count,
                       const char *site);

/* The runtime's only kernel of its own. */
void replay_patch_params(tr_ctx *k);

size_t recordings_heap_bytes(const tr_runtime *rt);

static inline call *recorded_call(const tr_graph *graph, size_t index) {
    return (call *)(graph->calls.items + graph->nodes.items[index].call_offset);
}

#endif
