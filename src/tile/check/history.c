/* Each lane is a treap by address. Every node sums up its subtree, so that a search passes over
 * what is too old, too low, or in other columns of the same matrix. */
#include "tile/check/history.h"

#include <stdlib.h>
#include <string.h>

enum { NO_NODE = -1, NODES_KEPT = 1024 /* between kernels; a larger array is freed */ };

/* With memory folded into rows of `pitch` bytes, the columns that some bytes lie in. `last` may
 * pass the pitch, and so wrap around. A pitch of 0 says nothing. */
typedef struct column_band {
    int64_t pitch, first, last;
} column_band;

typedef struct history_node {
    /* Over the subtree. */
    access_number newest;
    double latest_end;
    int64_t highest;
    column_band columns;

    int32_t child[2];
    pipe_access access;
} history_node;

static column_band columns_of(const patch *p) {
    const int64_t pitch = p->rows.pitch;
    if (pitch == 0)
        return (column_band){0};
    const int64_t first = p->start % pitch, width = p->end - p->start - pitch * (p->rows.count - 1);
    return (column_band){pitch, first, first + width - 1};
}

static bool bands_are_apart(column_band a, column_band b) {
    return a.pitch != 0 && a.pitch == b.pitch &&
           ((a.last < b.first && b.last < a.first + a.pitch) ||
            (b.last < a.first && a.last < b.first + a.pitch));
}

static void summarise(history_node *nodes, history_node *n) {
    n->newest = n->access.number;
    n->latest_end = n->access.ends;
    n->highest = n->access.bytes.end;
    n->columns = columns_of(&n->access.bytes);
    for (int side = 0; side < 2; side++) {
        if (n->child[side] == NO_NODE)
            continue;
        const history_node *child = &nodes[n->child[side]];
        n->newest = MAX(n->newest, child->newest);
        n->latest_end = MAX(n->latest_end, child->latest_end);
        n->highest = MAX(n->highest, child->highest);
        n->columns = (column_band){n->columns.pitch == child->columns.pitch ? n->columns.pitch : 0,
                                   MIN(n->columns.first, child->columns.first),
                                   MAX(n->columns.last, child->columns.last)};
    }
}

static uint64_t priority(int32_t index) {
    const uint64_t hash = hash_word((uint64_t)index);
    return hash_word(hash ^ hash >> 32);
}

/* Returns the subtree's new root. */
static int32_t insert(history_node *nodes, int32_t root, int32_t added) {
    if (root == NO_NODE) {
        nodes[added].child[0] = nodes[added].child[1] = NO_NODE;
        summarise(nodes, &nodes[added]);
        return added;
    }
    history_node *n = &nodes[root];
    const int side = patch_compare(&nodes[added].access.bytes, &n->access.bytes) > 0;
    const int32_t child = insert(nodes, n->child[side], added);
    const bool rotates = priority(child) > priority(root);
    n->child[side] = rotates ? nodes[child].child[!side] : child;
    summarise(nodes, n);
    if (!rotates)
        return root;
    nodes[child].child[!side] = root;
    summarise(nodes, &nodes[child]);
    return child;
}

static int32_t *root_for(history *h, const pipe_access *a) {
    const int lane = lane_of(a->kind, a->pipe);
    int32_t *root = &h->roots[a->place][lane];
    if (!(h->lanes_in_use[a->place] >> lane & 1))
        *root = NO_NODE;
    h->lanes_in_use[a->place] |= 1U << lane;
    return root;
}

bool history_add(history *h, const pipe_access *a) {
    if (!vector_reserve(&h->nodes, h->nodes.count + 1))
        return false;
    int32_t *root = root_for(h, a);
    for (int32_t at = *root; at != NO_NODE;) {
        history_node *n = &h->nodes.items[at];
        n->newest = a->number;
        n->latest_end = a->ends;
        const int order = patch_compare(&a->bytes, &n->access.bytes);
        if (order == 0) {
            n->access = *a;
            return true;
        }
        at = n->child[order > 0];
    }
    h->nodes.items[h->nodes.count].access = *a;
    *root = insert(h->nodes.items, *root, (int32_t)h->nodes.count++);
    return true;
}

void history_forget(history *h, access_number through) {
    history_node *nodes = h->nodes.items;
    int32_t kept = 0;
    memset(h->lanes_in_use, 0, sizeof h->lanes_in_use);
    for (size_t i = 0; i < h->nodes.count; i++) {
        if (nodes[i].access.number <= through)
            continue;
        nodes[kept] = nodes[i];
        int32_t *root = root_for(h, &nodes[kept].access);
        *root = insert(nodes, *root, kept++);
    }
    h->nodes.count = (size_t)kept;
}

void history_clear(history *h) {
    if (h->nodes.capacity > NODES_KEPT)
        history_destroy(h);
    h->nodes.count = 0;
    memset(h->lanes_in_use, 0, sizeof h->lanes_in_use);
}

void history_destroy(history *h) {
    free(h->nodes.items);
    *h = (history){0};
}

typedef struct search {
    const history_node *nodes;
    history_query query; /* `after` rises with each find */
    column_band columns;
    const pipe_access *found;
} search;

static bool answers(const search *s, const pipe_access *a) {
    const history_query *q = &s->query;
    if (a->number <= q->after || a->ends < q->ending_from || a->bytes.end <= q->bytes->start)
        return false;
    if (patch_compare(&a->bytes, q->bytes) == 0)
        return !q->skips_same;
    address_range shared;
    return !bands_are_apart(s->columns, columns_of(&a->bytes)) &&
           patches_meet(&a->bytes, q->bytes, &shared);
}

static void visit(search *s, int32_t at) {
    if (at == NO_NODE)
        return;
    const history_node *n = &s->nodes[at];
    if (n->newest <= s->query.after || n->latest_end < s->query.ending_from ||
        n->highest <= s->query.bytes->start || bands_are_apart(s->columns, n->columns))
        return;
    /* Kernels mostly move up through memory, so the higher side is likelier to hold the newest. */
    if (n->access.bytes.start < s->query.bytes->end) {
        visit(s, n->child[1]);
        if (answers(s, &n->access)) {
            s->found = &n->access;
            s->query.after = n->access.number;
        }
    }
    visit(s, n->child[0]);
}

const pipe_access *history_newest(const history *h, int place, int lane, history_query query) {
    search s = {h->nodes.items, query, columns_of(query.bytes), NULL};
    visit(&s, h->roots[place][lane]);
    return s.found;
}
