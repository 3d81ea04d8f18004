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

/* Returns whether the summary has changed. */
static inline bool summarise(region_node *node) {
    region_node now = {.subtree_is_written = node->is_written,
                       .subtree_low = node->low,
                       .subtree_high = node->high,
                       .subtree_columns = node->columns};
    for (int side = 0; side < 2; side++)
        if (node->child[side])
            take_in(&now, node->child[side]);
    const columns was = node->subtree_columns, is = now.subtree_columns;
    const bool has_changed =
        (now.subtree_low ^ node->subtree_low) | (now.subtree_high ^ node->subtree_high) |
        (uint64_t)((was.pitch ^ is.pitch) | (was.begin ^ is.begin) | (was.end ^ is.end)) |
        (now.subtree_is_written ^ node->subtree_is_written);
    node->subtree_is_written = now.subtree_is_written;
    node->subtree_low = now.subtree_low;
    node->subtree_high = now.subtree_high;
    node->subtree_columns = is;
    return has_changed;
}

static region_node **link_to(region_tree *tree, const region_node *node) {
    return node->parent ? &node->parent->child[node->parent->child[1] == node] : &tree->root;
}

/* Puts a node in its parent's place. */
static void rotate_up(region_tree *tree, region_node *node) {
    region_node *parent = node->parent;
    const int side = parent->child[1] == node;
    *link_to(tree, parent) = node;
    node->parent = parent->parent;
    if ((parent->child[side] = node->child[!side]))
        parent->child[side]->parent = parent;
    node->child[!side] = parent;
    parent->parent = node;
    summarise(parent);
    summarise(node);
}

static bool belongs_right_of(const region_node *node, const region_node *at) {
    return node->columns.pitch != at->columns.pitch ? node->columns.pitch > at->columns.pitch
                                                    : node->low >= at->low;
}

static region_node *take_node(region_tree *tree) {
    region_node *node = tree->spare;
    if (!node)
        return calloc(1, sizeof *node);
    tree->spare = node->parent;
    return node;
}

bool region_tree_insert(region_tree *tree, region *r, bool is_written) {
    region_node *node = take_node(tree);
    if (!node)
        return false;
    const uint64_t hash = hash_word(++tree->serial);
    node->priority = (uint32_t)(hash_word(hash ^ hash >> 32) >> 32);
    node->child[0] = node->child[1] = node->parent = NULL;
    node->low = r->low;
    node->high = region_high(r);
    node->columns = columns_of(r, footprint_rows(&r->layout->footprint).pitch);
    node->region = r;
    node->is_written = is_written;
    node->idle_visits_left = REGION_IDLE_VISITS;
    node->overlaps.count = node->writes_joined = 0;
    node->is_all_joined = false;
    summarise(node);
    r->node = node;
    tree->count++;

    region_node **link = &tree->root;
    for (; *link; link = &(*link)->child[belongs_right_of(node, *link)])
        take_in(node->parent = *link, node);
    *link = node;
    while (node->parent && node->priority > node->parent->priority)
        rotate_up(tree, node);
    return true;
}

OFF_PATH void region_tree_remove(region_tree *tree, region *r) {
    region_node *node = r->node;
    while (node->child[0] && node->child[1])
        rotate_up(tree, node->child[node->child[1]->priority > node->child[0]->priority]);
    region_node *heir = node->child[!node->child[0]];
    *link_to(tree, node) = heir;
    if (heir)
        heir->parent = node->parent;
    for (region_node *above = node->parent; above && summarise(above);)
        above = above->parent;
    if (node->overlaps.capacity > REGION_FEW_LINKS) {
        free(node->overlaps.items);
        node->overlaps.items = NULL;
        node->overlaps.capacity = 0;
    }
    node->parent = tree->spare;
    tree->spare = node;
    tree->count--;
    r->node = NULL;
}

void region_tree_destroy(region_tree *tree) {
    while (tree->spare) {
        region_node *node = take_node(tree);
        free(node->overlaps.items);
        free(node);
    }
}

void region_tree_mark_written(region *r) {
    r->node->is_written = true;
    for (region_node *at = r->node; at && !at->subtree_is_written; at = at->parent)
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
static inline bool may_lie_in(search *s, uintptr_t low, uintptr_t high, columns c) {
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

static inline bool is_worth_a_look(search *s, const region_node *node) {
    return node && (node->subtree_is_written || s->filter != REGIONS_WRITTEN) &&
           may_lie_in(s, node->subtree_low, node->subtree_high, node->subtree_columns);
}

static bool search_below(search *s, const region_node *node) {
    const region *wanted = s->wanted;
    while (node) {
        if (may_lie_in(s, node->low, node->high, node->columns) && node->region != wanted &&
            s->filter & (node->is_written ? REGIONS_WRITTEN : REGIONS_ONLY_READ) &&
            footprints_overlap(&wanted->layout->footprint, &node->region->layout->footprint,
                               (int64_t)(node->low - wanted->low)) &&
            !vector_push(s->found, node->region))
            return false;
        const region_node *left = is_worth_a_look(s, node->child[0]) ? node->child[0] : NULL;
        const region_node *right = is_worth_a_look(s, node->child[1]) ? node->child[1] : NULL;
        if (left && right && !search_below(s, left))
            return false;
        node = right ? right : left;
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
