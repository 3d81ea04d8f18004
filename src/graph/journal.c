#include "graph/journal.h"

#include "graph/infer.h"
#include "tensor/view.h"

#include <stdlib.h>

#define BATCH 1024

OFF_PATH void journal_add_high_bits(journal *j, uint64_t value, uint64_t detail) {
    if (value >> JOURNAL_VALUE_BITS)
        pool_write(j->pool, journal_entry, value >> JOURNAL_VALUE_BITS, .op = JOURNAL_HIGH_VALUE);
    if (detail >> JOURNAL_DETAIL_BITS)
        pool_write(j->pool, journal_entry, detail >> JOURNAL_DETAIL_BITS,
                   .op = JOURNAL_HIGH_DETAIL);
}

OFF_PATH void journal_add_layout(journal *j, layout *l) {
    for (int d = 0; d < l->view.rank; d++)
        journal_add(j, JOURNAL_DIMENSION, (uint64_t)l->view.stride[d],
                    (uint64_t)l->view.shape[d] - 1);
    journal_add(j, JOURNAL_LAYOUT, l->view.dtype, 0);
    l->journal_number = ++j->layouts;
}

/* Tasks whose ids and numbers both follow on from each other. */
typedef struct id_run {
    tr_task_id first_id;
    uint64_t first_number, count;
} id_run;

/* An entry with all its bits. */
typedef struct event {
    journal_op op;
    uint64_t value, detail;
} event;

/* The log, as far as it has been read. Running out of memory sets the ledger's lost_track. */
typedef struct history {
    tracker tracker;
    uint64_t tasks;
    uint64_t high_value, high_detail;
    VECTOR(const layout *) layouts;
    tr_tensor next_layout;
    VECTOR(id_run) ids;
    record_channel *channel;
    size_t edge_count;
    edge_record edges[BATCH];
} history;

/* What the tracker knows a task by. No task is consumed, until one MAX_SLOTS later takes its slot.
 */
static tr_task_id tracked_id(uint64_t number) { return MAX_SLOTS + number; }

static void note_id(history *h, tr_task_id id, uint64_t number) {
    if (h->ids.count > 0) {
        id_run *last = &h->ids.items[h->ids.count - 1];
        if (id == last->first_id + last->count && number == last->first_number + last->count) {
            last->count++;
            return;
        }
    }
    if (!vector_push(&h->ids, (id_run){id, number, 1}))
        h->tracker.ledger.lost_track = LOST_FOR_MEMORY;
}

static int compare_to_run(const void *key, const void *item) {
    tr_task_id id = *(const tr_task_id *)key;
    const id_run *run = item;
    return id < run->first_id ? -1 : id >= run->first_id + run->count;
}

static void follow_id(history *h, tr_task_id id) {
    const id_run *run =
        h->ids.count ? bsearch(&id, h->ids.items, h->ids.count, sizeof *run, compare_to_run) : NULL;
    if (run)
        ledger_follow(&h->tracker.ledger, tracked_id(run->first_number + (id - run->first_id)));
}

static void *as_address(uint64_t value) {
    return (void *)(uintptr_t)value; /* NOLINT(performance-no-int-to-ptr) */
}

static tr_tensor view_of(const region *r) {
    tr_tensor view = r->layout->view;
    view.data = as_address(r->low - (uintptr_t)r->layout->low_offset);
    return view;
}

static bool covers(const region *whole, const region *part) {
    if (part->low < whole->low || region_high(part) > region_high(whole))
        return false;
    const tr_tensor outer = view_of(whole), inner = view_of(part);
    return view_contains(&outer, &inner);
}

static void drop(region_map *map, region *r) {
    infer_forget_users(r);
    r->node->idle_visits_left = 0;
    region_map_visit(map, r);
}

/* What is wholly overwritten has no say in later edges, and must not be searched for ever. */
static void drop_overwritten(region_map *map, const region *written) {
    for (size_t i = 0; i < written->node->overlaps.count; i++) {
        region_link link = written->node->overlaps.items[i];
        if (region_link_holds(link) && covers(written, link.region))
            drop(map, link.region);
    }
}

/* Nor has what came before the last write to all of an access's bytes, though it lives on beside
 * them. A chain over a shrinking view would otherwise have an edge for every pair of tasks. */
static void drop_hidden_edges(ledger *l, const region *accessed, uint32_t first_edge) {
    tr_task_id last_cover = 0;
    for (size_t i = accessed->node->overlaps.count; i-- > 0;) {
        region_link link = accessed->node->overlaps.items[i];
        if (region_link_holds(link) && link.region->writer > last_cover &&
            covers(link.region, accessed))
            last_cover = link.region->writer;
    }
    ledger_unfollow(l, first_edge, last_cover);
}

static void touch(history *h, const event *e) {
    const uint32_t first_edge = h->tracker.ledger.edge_count;
    const bool writes = e->op == JOURNAL_WRITE;
    const region *r =
        infer_access(&h->tracker, as_address(e->value), h->layouts.items[e->detail - 1], writes,
                     tracked_id(h->tasks - 1));
    if (!r || !r->node)
        return;
    drop_hidden_edges(&h->tracker.ledger, r, first_edge);
    if (writes && h->tracker.manual_from == NO_TASK)
        drop_overwritten(&h->tracker.regions, r);
}

static const layout *find_layout(history *h, const tr_tensor *view) {
    const layout *l = layout_of(&h->tracker.layouts, view);
    if (!l)
        h->tracker.ledger.lost_track = LOST_FOR_MEMORY;
    return l;
}

static void add_layout(history *h, tr_dtype dtype) {
    h->next_layout.dtype = dtype;
    h->next_layout.data = h; /* any pointer will do */
    if (!vector_push(&h->layouts, find_layout(h, &h->next_layout)))
        h->tracker.ledger.lost_track = LOST_FOR_MEMORY;
    h->next_layout = (tr_tensor){0};
}

/* A new tensor owes nothing to the tasks that used its memory before. */
static void renew(history *h, const event *e) {
    const tr_tensor bytes = tr_wrap(as_address(e->value), TR_U8, TR_SHAPE((int64_t)e->detail));
    const layout *l = find_layout(h, &bytes);
    const uint32_t edges_before = h->tracker.ledger.edge_count;
    region *r = l ? infer_access(&h->tracker, bytes.data, l, true, 0) : NULL;
    if (r)
        infer_renew(r);
    ledger_unfollow(&h->tracker.ledger, edges_before, NO_TASK);
}

static int by_id(const void *a, const void *b) {
    tr_task_id x = *(const tr_task_id *)a, y = *(const tr_task_id *)b;
    return (x > y) - (x < y);
}

static void write_batch(history *h) {
    channel_write(h->channel, CHUNK_EDGES, 0, h->edges, h->edge_count * sizeof *h->edges);
    h->edge_count = 0;
}

/* Sorted, since the order that edges are found in can depend on addresses. */
static void end_task(history *h) {
    ledger *l = &h->tracker.ledger;
    if (l->edge_count > 1)
        qsort(l->edges, l->edge_count, sizeof *l->edges, by_id);
    for (uint32_t i = 0; i < l->edge_count; i++) {
        h->edges[h->edge_count++] = (edge_record){l->edges[i] - tracked_id(0), h->tasks - 1};
        if (h->edge_count == BATCH)
            write_batch(h);
    }
    l->edge_count = 0;
}

static bool begin_task(history *h) {
    ledger *l = &h->tracker.ledger;
    end_task(h);
    if (id_slot(h->tasks) == l->capacity && !ledger_grow(l, 2 * l->capacity)) {
        l->lost_track = LOST_FOR_MEMORY;
        return false;
    }
    ledger_enter(l, tracked_id(h->tasks++));
    return true;
}

static void apply(history *h, journal_entry entry) {
    tracker *t = &h->tracker;
    const event *e = &(event){entry.op, h->high_value | entry.value, h->high_detail | entry.detail};
    h->high_value = h->high_detail = 0;
    if (entry.begins_task && !begin_task(h))
        return;
    switch (e->op) {
    case JOURNAL_NOTHING:
        break;
    case JOURNAL_READ:
    case JOURNAL_WRITE:
        touch(h, e);
        break;
    case JOURNAL_FOLLOW:
        ledger_follow(&t->ledger, tracked_id(e->value));
        break;
    case JOURNAL_FOLLOW_ID:
        follow_id(h, e->value);
        break;
    case JOURNAL_ID:
        note_id(h, e->value, h->tasks - 1);
        break;
    case JOURNAL_NEW:
        renew(h, e);
        break;
    case JOURNAL_MANUAL:
        t->manual_from = e->value ? MIN(t->manual_from, tracked_id(h->tasks)) : NO_TASK;
        break;
    case JOURNAL_DIMENSION:
        h->next_layout.shape[h->next_layout.rank] = (int64_t)e->detail + 1;
        h->next_layout.stride[h->next_layout.rank++] = (int64_t)e->value;
        break;
    case JOURNAL_LAYOUT:
        add_layout(h, (tr_dtype)e->value);
        break;
    case JOURNAL_HIGH_VALUE:
        h->high_value = (uint64_t)entry.value << JOURNAL_VALUE_BITS;
        break;
    case JOURNAL_HIGH_DETAIL:
        h->high_value = e->value - entry.value;
        h->high_detail = (uint64_t)entry.value << JOURNAL_DETAIL_BITS;
        break;
    }
}

bool journal_write_edges(FILE *log, record_channel *to) {
    history h = {.channel = to};
    ledger *l = &h.tracker.ledger;
    h.tracker.lists_every_writer = true;
    if (!tracker_init(&h.tracker, 1))
        l->lost_track = LOST_FOR_MEMORY;
    journal_entry entries[BATCH];
    for (size_t count; !l->lost_track && (count = fread(entries, sizeof *entries, BATCH, log));)
        for (size_t i = 0; i < count && !l->lost_track; i++)
            apply(&h, entries[i]);
    end_task(&h);
    write_batch(&h);
    tracker_destroy(&h.tracker);
    free(h.layouts.items);
    free(h.ids.items);
    return !l->lost_track;
}
