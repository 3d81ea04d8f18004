/* Adds nodes to a recording: the user's tasks, and joins that stand for many edges. */
#include "graph/recording.h"

bool recorder_make_room(recorder *r, size_t call_size) {
    tr_graph *graph = r->graph;
    ledger *l = &r->tracker.ledger;
    return graph->nodes.count < MAX_SLOTS - 1 &&
           vector_reserve(&graph->calls, graph->calls.count + MAX(call_size, sizeof(call))) &&
           (graph->nodes.count < l->capacity || ledger_grow(l, 2 * l->capacity));
}

call *recording_next_call(const tr_graph *graph) {
    return (call *)(graph->calls.items + graph->calls.count);
}

bool recorder_add_node(recorder *r) {
    tr_graph *graph = r->graph;
    ledger *l = &r->tracker.ledger;
    tr_task_id newest = 0;
    for (uint32_t i = 0; i < l->edge_count; i++)
        newest = MAX(newest, l->edges[i]);
    if (newest < r->fence)
        ledger_follow(l, r->fence);
    if (l->lost_track || !vector_reserve(&graph->edges, graph->edges.count + l->edge_count) ||
        !vector_push(&graph->nodes, (node){graph->calls.count, graph->edges.count}))
        return false;
    if (l->edge_count >= CROWD_OF_EDGES)
        r->crowded_edges += l->edge_count;
    for (uint32_t i = 0; i < l->edge_count; i++)
        graph->edges.items[graph->edges.count++] = id_slot(l->edges[i]);
    graph->calls.count += call_bytes(recording_next_call(graph));
    return true;
}

/* Begins a task with no kernel, which the user never sees. Returns its id, or 0. */
static tr_task_id open_join(recorder *r) {
    if (!recorder_make_room(r, sizeof(call)))
        return 0;
    *recording_next_call(r->graph) = call_without_kernel;
    ledger_enter(&r->tracker.ledger, recorder_next_id(r));
    return recorder_next_id(r);
}

bool recorder_fence(recorder *r, tr_task_id first, tr_task_id end) {
    /* New edges could hang kernels that signal each other. */
    tr_task_id id = r->may_signal || r->status != TR_OK ? 0 : open_join(r);
    if (id == 0)
        return false;
    for (tr_task_id user = first; user < end; user++)
        ledger_follow(&r->tracker.ledger, user);
    if (!recorder_add_node(r))
        return false;
    r->fence = id;
    return true;
}

/* No join helps where each of many views overlaps many others, as rows and columns do, and edges
 * would grow as the square of the tasks. Behind a fence, the past needs no more of them.
 * A manual scope gets none, since its tasks may signal each other through any argument. */
void recorder_limit_edges(recorder *r) {
    const tr_task_id next = recorder_next_id(r);
    if (r->tracker.manual_from != NO_TASK ||
        r->crowded_edges <
            CROWDED_EDGES_TO_FENCE + CROWDED_EDGES_PER_TASK * (next - r->mapped_from) ||
        !recorder_fence(r, r->mapped_from, next))
        return;
    region_map_clear(&r->tracker.regions);
    r->mapped_from = r->fence;
    r->crowded_edges = 0;
}

/* Lets one join stand for the readers of a region. */
static bool join_readers(recorder *r, region *read) {
    tr_task_id id = open_join(r);
    for (uint32_t i = 0; id && i < read->sharer_count; i++)
        ledger_follow(&r->tracker.ledger, sharer_task(read->sharers[i]));
    if (!id || !recorder_add_node(r))
        return false;
    read->sharers[0] = id << 1;
    read->sharer_count = 1;
    return true;
}

/* No recorded task ever finishes, so each reader of a whole tensor would follow every writer of its
 * parts, and each such writer every reader. Joins stand for them, once there are many. */
bool recorder_join_crowds(recorder *r, tr_arg access) {
    tracker *t = &r->tracker;
    ledger_begin_round(&t->ledger);
    region *bytes = graph_access_view(t, access, 0);
    if (!bytes || !bytes->node || t->ledger.edge_count < MANY_EDGES || t->manual_from != NO_TASK)
        return true;
    if (access.kind == TR_ARG_IN) {
        tr_task_id id = open_join(r);
        graph_access_view(t, access, 0);
        bytes->node->writes_joined = id;
        bytes->node->is_all_joined = t->has_joins = true;
        return id && recorder_add_node(r);
    }
    for (size_t i = 0; i < bytes->node->overlaps.count; i++) {
        region *other = bytes->node->overlaps.items[i].region;
        if (other->sharer_count >= MANY_EDGES && !other->shared_by_writer &&
            !join_readers(r, other))
            return false;
    }
    return true;
}
