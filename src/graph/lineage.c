#include "graph/lineage.h"

#include "graph/graph.h"

#include <stdlib.h>

/* Up to this many edges are sorted without a call or a branch that depends on them. */
#define FEW_EDGES 16

bool lineage_init(lineage *l) {
    l->tracker.ledger.keeps_all = true;
    l->tracker.ledger.settled = 1; /* only a region that has no users is finished with */
    return tracker_init(&l->tracker, 1);
}

void lineage_destroy(lineage *l) {
    tracker_destroy(&l->tracker);
    free(l->named.items);
}

void lineage_name(lineage *l, tr_task_id id, uint64_t number) {
    id_run *last = l->named.count ? &l->named.items[l->named.count - 1] : NULL;
    if (last && id == last->first_id + last->count && number == last->first_number + last->count)
        last->count++;
    else if (!vector_push(&l->named, (id_run){id, number, 1}))
        l->tracker.ledger.lost_track = true;
}

static int compare_to_run(const void *key, const void *item) {
    tr_task_id id = *(const tr_task_id *)key;
    const id_run *run = item;
    return id < run->first_id ? -1 : id >= run->first_id + run->count;
}

void lineage_follow_named(lineage *l, tr_task_id id) {
    const id_run *run =
        l->named.count ? bsearch(&id, l->named.items, l->named.count, sizeof *run, compare_to_run)
                       : NULL;
    if (run)
        lineage_follow(l, run->first_number + (id - run->first_id));
}

static bool covers(const region *whole, const region *part) {
    tr_tensor views[2] = {whole->layout->view, part->layout->view};
    /* NOLINTBEGIN(performance-no-int-to-ptr) */
    views[0].data = (void *)(whole->low - (uintptr_t)whole->layout->low_offset);
    views[1].data = (void *)(part->low - (uintptr_t)part->layout->low_offset);
    /* NOLINTEND(performance-no-int-to-ptr) */
    return view_contains(&views[0], &views[1]);
}

/* What is wholly overwritten has no say in later edges, and must not be searched for ever. */
OFF_PATH static void drop_overwritten(const region *written) {
    for (size_t i = 0; i < written->node->overlaps.count; i++) {
        region_link link = written->node->overlaps.items[i];
        if (region_link_holds(link) && covers(written, link.region))
            infer_forget_users(link.region);
    }
}

void lineage_access(lineage *l, const call *c, uint64_t number) {
    for (const call_arg *arg = c->args, *end = arg + call_tensor_slots(c); arg < end; arg++) {
        const region *r = graph_access(&l->tracker, arg, lineage_id(number));
        if (r && r->node && r->node->overlaps.count > 0 && kind_writes(arg_kind(arg)) &&
            l->tracker.manual_from == NO_TASK)
            drop_overwritten(r);
    }
}

void lineage_renew(lineage *l, const tr_tensor *t) {
    ledger_begin_round(&l->tracker.ledger);
    region *r = graph_access_view(&l->tracker, tr_out(t), 0);
    if (r)
        infer_renew(r);
    l->tracker.ledger.past.count = 0;
}

static int by_id(const void *a, const void *b) {
    tr_task_id x = *(const tr_task_id *)a, y = *(const tr_task_id *)b;
    return (x > y) - (x < y);
}

void lineage_write(lineage *l, uint64_t number, record_pool *edges) {
    tr_task_id *ids = l->tracker.ledger.past.items;
    size_t count = l->tracker.ledger.past.count;
    l->tracker.ledger.past.count = 0;
    /* In order, since the order that they were found in can depend on addresses. */
    if (count > FEW_EDGES)
        qsort(ids, count, sizeof *ids, by_id);
    for (size_t i = 1; i < count && count <= FEW_EDGES; i++) {
        for (size_t j = i; j > 0; j--) {
            tr_task_id low = MIN(ids[j - 1], ids[j]), high = MAX(ids[j - 1], ids[j]);
            ids[j - 1] = low;
            ids[j] = high;
        }
    }
    for (size_t i = 0; i < count; i++)
        if (i == 0 || ids[i] != ids[i - 1])
            pool_write(edges, edge_record, id_lap(ids[i]) - 1, number);
}
