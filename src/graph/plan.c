/* Lays a finished recording out for replay: work done once here is saved on every run. */
#include "graph/recording.h"
#include "tensor/view.h"

#include <stdlib.h>
#include <string.h>

#define NONE UINT32_MAX

/* What planning works out for each recorded task. */
typedef struct placement {
    uint32_t successors;
    uint32_t next_in_chain;
    uint32_t chain; /* the node that it becomes part of; NONE before that */
    size_t call_offset;
} placement;

static size_t edge_count(const tr_graph *graph, size_t index) {
    return graph->nodes.items[index + 1].first_edge - graph->nodes.items[index].first_edge;
}

/* A task that follows only one, which nothing else follows, can run right behind it with no trip
 * through the scheduler and no loss of parallelism. */
static void find_chains(const tr_graph *graph, size_t count, placement *places, bool fuses) {
    for (size_t i = 0; i < count; i++)
        places[i] = (placement){.next_in_chain = NONE, .chain = NONE};
    for (size_t i = 0; i < graph->edges.count; i++)
        places[graph->edges.items[i]].successors++;
    for (size_t i = 0; fuses && i < count; i++) {
        if (edge_count(graph, i) != 1)
            continue;
        uint32_t before = graph->edges.items[graph->nodes.items[i].first_edge];
        if (places[before].successors == 1 && call_can_chain(recorded_call(graph, before)) &&
            call_can_chain(recorded_call(graph, i)))
            places[before].next_in_chain = (uint32_t)i;
    }
}

/* Makes each chain one node, with its calls side by side in `calls`. Nodes and edges only move
 * towards the front, so they are rewritten in place; the sinks have room for every task. */
static void fuse_chains(tr_graph *graph, size_t count, placement *places, char *calls) {
    size_t chains = 0, edges = 0, bytes = 0;
    for (size_t head = 0; head < count; head++) {
        if (places[head].chain != NONE)
            continue;
        node fused = {bytes, edges};
        const uint32_t *before = graph->edges.items;
        for (size_t e = graph->nodes.items[head].first_edge, end = e + edge_count(graph, head);
             e < end; e++)
            graph->edges.items[edges++] = places[before[e]].chain;
        for (uint32_t i = (uint32_t)head, length = 0; i != NONE; i = places[i].next_in_chain) {
            graph->may_run_long |= ++length > MOST_BRIEF_IN_A_TASK;
            call *c = recorded_call(graph, i);
            c->flags |= places[i].next_in_chain != NONE ? CALL_CHAINED : 0;
            memcpy(calls + bytes, c, call_bytes(c));
            places[i].chain = (uint32_t)chains;
            places[i].call_offset = bytes;
            bytes += call_bytes(c);
            if (places[i].successors == 0)
                graph->sinks.items[graph->sinks.count++] = (uint32_t)chains;
        }
        graph->nodes.items[chains++] = fused;
    }
    graph->nodes.items[chains] = (node){bytes, edges};
    graph->nodes.count = chains + 1;
    graph->edges.count = edges;
}

#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

static int by_param(const void *a, const void *b) {
    const patch *x = a, *y = b;
    return x->param != y->param ? ORDER(x->param, y->param) : ORDER(x->offset, y->offset);
}

static void place_patches(tr_graph *graph, const placement *places) {
    patch *patches = graph->patches.items;
    for (size_t i = 0; i < graph->patches.count; i++)
        patches[i].offset += places[patches[i].node].call_offset;
    if (patches)
        qsort(patches, graph->patches.count, sizeof *patches, by_param);
    size_t end = 0;
    for (int p = 0; p < graph->param_count; p++) {
        while (end < graph->patches.count && patches[end].param == (uint32_t)p)
            end++;
        graph->patches_end[p] = end;
    }
}

/* Rewrites a run or a 2-D box as rows of bytes, which is the form that merge_fixed() joins. */
static void as_byte_rows(tr_tensor *view) {
    int64_t low;
    footprint f = footprint_of(view, &low);
    if (f.span == 0 || f.repeat_count > 1 || view_is_all_memory(view))
        return;
    *view = tr_wrap_strided((char *)view->data + low, TR_U8,
                            TR_SHAPE(MAX(f.repeats[0].count, 1), f.run),
                            TR_SHAPE(f.repeats[0].pitch, 1));
}

static bool is_byte_rows(const tr_tensor *view) {
    return view->dtype == TR_U8 && view->rank == 2 && view->stride[1] == 1;
}

static int by_kind_and_address(const void *a, const void *b) {
    const fixed_access *x = a, *y = b;
    return x->kind != y->kind ? ORDER(x->kind, y->kind)
                              : ORDER((uintptr_t)x->view.data, (uintptr_t)y->view.data);
}

/* Joins accesses that lie side by side, so that a replay looks up a matrix and not its tiles. */
static void merge_fixed(tr_graph *graph) {
    fixed_access *all = graph->fixed.items;
    for (size_t i = 0; i < graph->fixed.count; i++)
        as_byte_rows(&all[i].view);
    qsort(all, graph->fixed.count, sizeof *all, by_kind_and_address);
    size_t last = 0;
    for (size_t i = 1; i < graph->fixed.count; i++) {
        tr_tensor *left = &all[last].view, *right = &all[i].view;
        int64_t gap = (int64_t)((uintptr_t)right->data - (uintptr_t)left->data);
        if (all[last].kind == all[i].kind && is_byte_rows(left) && is_byte_rows(right) &&
            left->shape[0] == right->shape[0] && left->stride[0] == right->stride[0] &&
            gap <= left->shape[1])
            left->shape[1] = MAX(left->shape[1], gap + right->shape[1]);
        else
            all[++last] = all[i];
    }
    graph->fixed.count = last + 1;
}

bool recording_plan(tr_graph *graph, bool fuses) {
    size_t count = graph->nodes.count;
    placement *places = malloc((count + 1) * sizeof *places);
    char *calls = malloc(graph->calls.count + 1);
    graph->ids = malloc((count + 1) * sizeof *graph->ids);
    if (!places || !calls || !graph->ids || !vector_reserve(&graph->sinks, count) ||
        !vector_push(&graph->nodes, (node){graph->calls.count, graph->edges.count})) {
        free(places);
        free(calls);
        return false;
    }
    find_chains(graph, count, places, fuses);
    fuse_chains(graph, count, places, calls);
    place_patches(graph, places);
    free(places);
    free(graph->calls.items);
    graph->calls.items = calls;
    graph->calls.capacity = graph->calls.count;

    /* Tiles join into bands, and then bands of full rows, now plain runs, join each other. */
    for (int pass = 0; pass < 2 && graph->fixed.count > 0; pass++)
        merge_fixed(graph);
    return true;
}
