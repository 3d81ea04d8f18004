/* A region is one set of bytes that tasks have named, with the tasks that last touched it. */
#ifndef TILERUN_GRAPH_REGION_H
#define TILERUN_GRAPH_REGION_H

#include "graph/layout.h"
#include "graph/ledger.h"

#define INLINE_SHARERS 4

/* A task that used a region without taking it over: a reader, or a writer in a manual scope. It
 * is the task's id, doubled, plus 1 for a writer. */
typedef uint64_t sharer;

static inline tr_task_id sharer_task(sharer s) { return s >> 1; }
static inline bool sharer_writes(sharer s) { return s & 1; }

typedef struct region {
    uintptr_t low;        /* its lowest byte */
    const layout *layout; /* of the first view that named these bytes; NULL if the region is free */
    struct region *next;  /* in its bucket */
    struct region_node *node; /* its place in the tree, or NULL for a tile of a tiling */
    tr_task_id writer;        /* the last task to take it over, or 0 */
    sharer *sharers;          /* since that writer, oldest first */
    uint32_t sharer_count, sharer_capacity;
    uint32_t generation; /* rises when it is forgotten, which breaks links to it */
    bool shared_by_writer;
    uint8_t note; /* for the map's owner; starts at 0 */
    sharer inline_sharers[INLINE_SHARERS];
} region;

static inline uintptr_t region_high(const region *r) {
    return r->low + (uintptr_t)r->layout->footprint.span;
}

static inline bool layouts_cover_alike(const layout *a, const layout *b) {
    return __builtin_expect(a == b, true) || footprint_equal(&a->footprint, &b->footprint);
}

#endif
