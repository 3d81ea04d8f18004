/* The regions that recent tasks have named. A view seen before is found by hash. A new one joins
 * a tiling, or else the tree, which links it to the regions that it overlaps. Regions whose tasks
 * have finished are recycled, oldest first. Private to the submitter. */
#ifndef TILERUN_GRAPH_REGION_MAP_H
#define TILERUN_GRAPH_REGION_MAP_H

#include "graph/region_tree.h"
#include "graph/tiling.h"

typedef struct region_trace {
    uint32_t hash;
    uint32_t recycled; /* the map's count, when it was forgotten */
} region_trace;

typedef struct region_map {
    region **buckets;
    int bucket_shift;
    ledger *ledger;

    /* The pool. Once it holds `limit` regions, a hand goes round it to find finished ones. */
    region_list blocks;
    size_t count, limit, hand;
    size_t busy_this_turn;

    region_tree tree;
    size_t searches; /* of the tree, since it was last examined for tilings */
    int fruitless_looks;
    region_list scratch;
    tiling_set tilings;

    /* Of some forgotten regions. If those come back, the limit rises, up to most_kept. */
    region_trace traces[MOST_REGIONS_KEPT / REGION_TRACE_SAMPLE];
    uint32_t recycled, returns;
    size_t most_kept;
} region_map;

bool region_map_init(region_map *map, ledger *l);
void region_map_destroy(region_map *map);

/* Marks the layouts that the map holds. */
void region_map_mark_layouts(const region_map *map);

region *region_map_add(region_map *map, uintptr_t low, const layout *l, bool writes);
region *region_map_first_write(region_map *map, region *r);

/* Called when a region overlapping r looks at it. Returns false if r was forgotten for having
 * been of no use too often. */
bool region_map_visit(region_map *map, region *r);

static inline uint64_t region_hash(uintptr_t low, const layout *l) {
    return hash_word(low) + l->footprint_hash;
}

static inline region **region_map_bucket(const region_map *map, uintptr_t low, const layout *l) {
    return &map->buckets[region_hash(low, l) >> map->bucket_shift];
}

static inline region *region_map_known(const region_map *map, uintptr_t low, const layout *l) {
    region *r = *region_map_bucket(map, low, l);
    while (r && !(r->low == low && layouts_cover_alike(r->layout, l)))
        r = r->next;
    return r;
}

/* The region of a view, or NULL if the view is empty or the ledger has lost track. Running out of
 * memory makes it so, and the map is then unreliable until region_map_clear(). */
static inline region *region_map_find(region_map *map, const void *data, const layout *l,
                                      bool writes) {
    uintptr_t low = (uintptr_t)data + (uintptr_t)l->low_offset;
    region *r = region_map_known(map, low, l);
    if (!r)
        return region_map_add(map, low, l, writes);
    return writes && r->node && !r->node->is_written ? region_map_first_write(map, r) : r;
}

/* Forgets every region. */
void region_map_clear(region_map *map);

#endif
