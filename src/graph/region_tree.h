/* Finds the regions that overlap a new one in O(log n + hits), and remembers the answer.
 *
 * It is a treap ordered by row pitch, then address. A subtree knows how far its bytes reach, as in
 * any interval tree, and also which columns of their matrix they lie in: column blocks and tiles
 * all reach over each other, and only their columns tell them apart. Two regions that have only
 * ever been read cannot conflict, so they are not linked, and a reader's search skips subtrees of
 * such. */
#ifndef TILERUN_GRAPH_REGION_TREE_H
#define TILERUN_GRAPH_REGION_TREE_H

#include "graph/region.h"

/* Bytes begin..end-1 of rows `pitch` bytes long, counted from address 0; `end` may pass the end
 * of a row and wrap around. With pitch 0, any bytes. */
typedef struct columns {
    int64_t pitch, begin, end;
} columns;

typedef struct region_link {
    region *region;
    uint32_t generation; /* the link is broken once the region's differs */
} region_link;

typedef struct region_node {
    /* What a search reads of a subtree that it passes by. */
    uintptr_t subtree_low, subtree_high;
    columns subtree_columns;
    bool subtree_is_written, is_written;
    uint32_t priority;
    struct region_node *child[2];

    struct region_node *parent; /* or the next spare node */
    uintptr_t low, high;
    columns columns;
    region *region;

    VECTOR(region_link) overlaps;
    /* Looks from overlapping regions that may yet find it finished before it is forgotten. */
    int64_t idle_visits_left;
    tr_task_id writes_joined; /* a task that follows every earlier write to it, or 0 */
    bool is_all_joined;       /* and nothing has written over it since */
} region_node;

typedef VECTOR(region *) region_list;

typedef struct region_tree {
    region_node *root;
    region_node *spare; /* removed nodes, which keep their room for links */
    size_t count;
    uint64_t serial; /* of the last node; hashed, it gives the priority */
} region_tree;

static inline bool region_link_holds(region_link link) {
    return link.region->generation == link.generation;
}

/* Those that return bool give false when memory runs out. */
bool region_tree_insert(region_tree *tree, region *r, bool is_written);
void region_tree_remove(region_tree *tree, region *r);

/* For an empty tree. */
void region_tree_destroy(region_tree *tree);

void region_tree_mark_written(region *r);

typedef enum region_filter { REGIONS_WRITTEN = 1, REGIONS_ONLY_READ, REGIONS_ALL } region_filter;

/* Appends the other regions that share a byte with r, which is in the tree. */
bool region_tree_find_overlaps(const region_tree *tree, const region *r, region_filter filter,
                               region_list *found);

/* Fills an empty list with every region, by rising address. */
bool region_tree_list(const region_tree *tree, region_list *all);

/* Notes in both that they overlap. */
bool region_tree_link(region *a, region *b);

#endif
