#include "graph/region_tree.h"

#include "base/tuning.h"

#include <stdlib.h>

static columns columns_of(const region *r, int64_t pitch) {
    int64_t begin = pitch ? (int64_t)(r->low % (uintptr_t)pitch) : 0;
    return (columns){pitch, begin, begin + footprint_width(&r->layout->footprint, pitch)};
}

static columns columns_around(columns a, columns b) {
    return (columns){a.pitch == b.pitch ? a.pitch : 0, MIN(a.begin, b.begin), MAX(a.end, b.end)};
}

static bool columns_meet(columns a, columns b) {
    int64_t a_to_b = b.begin - a.begin + (b.begin < a.begin ? a.pitch : 0);
    return a_to_b < a.end - a.begin || a.pitch - a_to_b < b.end - b.begin;
}

static inline void take_in(region_node *node, const region_node *below) {
    node->subtree_is_written |= below->subtree_is_written;
    node->subtree_low = MIN(node->subtree_low, below->subtree_low);
    node->subtree_high = MAX(node->subtree_high, below->subtree_high);
    node->subtree_columns = columns_around(node->subtree_columns, below->subtree_columns);
}

static inline region_node *summarise(region_node *node) {
    node->subtree_is_written = node->is_written;
    node->subtree_low = node->low;
    node->subtree_high = node->high;
    node->subtree_columns = node->columns;
    for (int side = 0; side < 2; side++)
        if (node->child[side])
            take_in(node, node->child[side]);
    return node;
}

static uint64_t priority(const region_node *node) {
    uint64_t hash = hash_word(node->serial);
    return hash_word(hash ^ hash >> 32);
}

/* 1 if `node` belongs to the right of `at`, else 0. */
static int side_of(const region_node *node, const region_node *at) {
    if (node->columns.pitch != at->columns.pitch)
        return node->columns.pitch > at->columns.pitch;
    return node->low != at->low ? node->low > at->low : node->serial > at->serial;
}

static region_node *with(region_node *root, region_node *node) {
    if (!root)
        return node;
    take_in(root, node);
    int side = side_of(node, root);
    region_node *child = root->child[side] = with(root->child[side], node);
    if (child != node || priority(child) <= priority(root))
        return root;
    root->child[side] = child->child[!side];
    child->child[!side] = summarise(root);
    return summarise(child);
}

static region_node *joined(region_node *left, region_node *right) {
    if (!left || !right)
        return left ? left : right;
    if (priority(left) > priority(right)) {
        left->child[1] = joined(left->child[1], right);
        return summarise(left);
    }
    right->child[0] = joined(left, right->child[0]);
    return summarise(right);
}

static region_node *without(region_node *root, const region_node *node) {
    if (root == node)
        return joined(root->child[0], root->child[1]);
    int side = side_of(node, root);
    root->child[side] = without(root->child[side], node);
    return summarise(root);
}

bool region_tree_insert(region_tree *tree, region *r, bool is_written) {
    region_node *node = malloc(sizeof *node);
    if (!node)
        return false;
    *node = (region_node){.region = r,
                          .is_written = is_written,
                          .idle_visits_left = REGION_IDLE_VISITS,
                          .low = r->low,
                          .high = region_high(r),
                          .columns = columns_of(r, footprint_rows(&r->layout->footprint).pitch),
                          .serial = ++tree->serial};
    r->node = node;
    tree->root = with(tree->root, summarise(node));
    tree->count++;
    return true;
}

OFF_PATH void region_tree_remove(region_tree *tree, region *r) {
    tree->root = without(tree->root, r->node);
    tree->count--;
    free(r->node->overlaps.items);
    free(r->node);
    r->node = NULL;
}

void region_tree_mark_written(region_tree *tree, region *r) {
    r->node->is_written = r->node->subtree_is_written = true;
    for (region_node *at = tree->root; at != r->node; at = at->child[side_of(r->node, at)])
        at->subtree_is_written = true;
}

typedef struct search {
    region_filter filter;
    const region *wanted;
    uintptr_t high;
    columns own;
    columns columns; /* the wanted region's, under the pitch last asked about */
    region_list *found;
} search;

/* Whether the wanted region may have a byte in low..high-1, and in those columns. */
static bool may_lie_in(search *s, uintptr_t low, uintptr_t high, columns c) {
    if (high <= s->wanted->low || low >= s->high)
        return false;
    int64_t pitch = s->own.pitch, span = (int64_t)(high - low);
    if (span < pitch) { /* it may fall between two of the wanted region's rows */
        int64_t begin = (int64_t)(low % (uintptr_t)pitch);
        if (!columns_meet(s->own, (columns){pitch, begin, begin + span}))
            return false;
    }
    if (c.pitch == 0)
        return true;
    if (s->columns.pitch != c.pitch)
        s->columns = columns_of(s->wanted, c.pitch);
    return columns_meet(c, s->columns);
}

static bool search_below(search *s, const region_node *node) {
    const region *wanted = s->wanted;
    for (; node && (node->subtree_is_written || s->filter != REGIONS_WRITTEN) &&
           may_lie_in(s, node->subtree_low, node->subtree_high, node->subtree_columns);
         node = node->child[1]) {
        if (!search_below(s, node->child[0]))
            return false;
        if (s->filter & (node->is_written ? REGIONS_WRITTEN : REGIONS_ONLY_READ) &&
            may_lie_in(s, node->low, node->high, node->columns) && node->region != wanted &&
            footprints_overlap(&wanted->layout->footprint, &node->region->layout->footprint,
                               (int64_t)(node->low - wanted->low)) &&
            !vector_push(s->found, node->region))
            return false;
    }
    return true;
}

bool region_tree_find_overlaps(const region_tree *tree, const region *r, region_filter filter,
                               region_list *found) {
    return search_below(&(search){.filter = filter,
                                  .wanted = r,
                                  .own = r->node->columns,
                                  .high = region_high(r),
                                  .found = found},
                        tree->root);
}

static void list_below(const region_node *node, region_list *all) {
    for (; node; node = node->child[1]) {
        list_below(node->child[0], all);
        all->items[all->count++] = node->region;
    }
}

static int by_address(const void *a, const void *b) {
    uintptr_t x = (*(region *const *)a)->low, y = (*(region *const *)b)->low;
    return (x > y) - (x < y);
}

bool region_tree_list(const region_tree *tree, region_list *all) {
    if (!vector_reserve(all, tree->count))
        return false;
    list_below(tree->root, all);
    if (all->count > 1 &&
        all->items[0]->node->columns.pitch != all->items[all->count - 1]->node->columns.pitch)
        qsort(all->items, all->count, sizeof(region *), by_address);
    return true;
}

static bool add_link(region_node *from, region *to) {
    if (from->overlaps.count == from->overlaps.capacity) {
        size_t kept = 0;
        for (size_t i = 0; i < from->overlaps.count; i++)
            if (region_link_holds(from->overlaps.items[i]))
                from->overlaps.items[kept++] = from->overlaps.items[i];
        from->overlaps.count = kept;
        if (!vector_reserve(&from->overlaps, 2 * kept))
            return false;
    }
    return vector_push(&from->overlaps, (region_link){to, to->generation});
}

bool region_tree_link(region *a, region *b) { return add_link(a->node, b) && add_link(b->node, a); }
