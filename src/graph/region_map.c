#include "graph/region_map.h"

#include <stdlib.h>

#define BLOCK_REGIONS 256
#define BUCKETS_PER_REGION 4

static region *pool_at(const region_map *map, size_t index) {
    return &map->blocks.items[index / BLOCK_REGIONS][index % BLOCK_REGIONS];
}

static void hash_in(region_map *map, region *r) {
    region **bucket = region_map_bucket(map, r->low, r->layout);
    r->next = *bucket;
    *bucket = r;
}

static bool rehash(region_map *map, size_t regions) {
    int bits = 64 - __builtin_clzll(BUCKETS_PER_REGION * regions - 1);
    if (64 - bits == map->bucket_shift)
        return true;
    region **buckets = calloc((size_t)1 << bits, sizeof(region *));
    if (!buckets)
        return false;
    free(map->buckets);
    map->buckets = buckets;
    map->bucket_shift = 64 - bits;
    for (size_t i = 0; i < map->count; i++)
        if (pool_at(map, i)->layout)
            hash_in(map, pool_at(map, i));
    return true;
}

static inline void forget(region_map *map, region *r) {
    region **link = region_map_bucket(map, r->low, r->layout);
    while (*link != r)
        link = &(*link)->next;
    *link = r->next;
    if (r->node)
        region_tree_remove(&map->tree, r);
    r->layout = NULL;
    r->generation++;
}

bool region_map_init(region_map *map, ledger *l) {
    map->ledger = l;
    map->limit = REGIONS_KEPT;
    return rehash(map, BLOCK_REGIONS);
}

void region_map_clear(region_map *map) {
    for (size_t i = 0; i < map->count; i++)
        if (pool_at(map, i)->layout)
            forget(map, pool_at(map, i));
    map->tilings.count = 0;
}

void region_map_destroy(region_map *map) {
    region_map_clear(map);
    region_tree_destroy(&map->tree);
    for (size_t i = 0; i < map->count; i++)
        if (pool_at(map, i)->sharer_capacity > INLINE_SHARERS)
            free(pool_at(map, i)->sharers);
    for (size_t i = 0; i < map->blocks.count; i++)
        free(map->blocks.items[i]);
    free(map->blocks.items);
    free(map->scratch.items);
    free(map->buckets);
}

void region_map_mark_layouts(const region_map *map) {
    for (size_t i = 0; i < map->count; i++)
        if (pool_at(map, i)->layout)
            layout_mark(pool_at(map, i)->layout);
    for (int i = 0; i < map->tilings.count; i++)
        for (int j = 0; j < map->tilings.items[i].layout_count; j++)
            layout_mark(map->tilings.items[i].layouts[j]);
}

static tr_task_id last_use(const region *r) {
    return r->sharer_count ? sharer_task(r->sharers[r->sharer_count - 1]) : r->writer;
}

/* Whether no task that used the region matters any more. */
static inline bool is_finished(const region_map *map, const region *r) {
    if (last_use(r) < map->ledger->settled)
        return true;
    for (uint32_t i = r->sharer_count; i-- > 0;)
        if (ledger_matters(map->ledger, sharer_task(r->sharers[i])))
            return false;
    return !ledger_matters(map->ledger, r->writer);
}

bool region_map_visit(region_map *map, region *r) {
    if (!is_finished(map, r) || --r->node->idle_visits_left > 0)
        return true;
    forget(map, r);
    return false;
}

OFF_PATH static region *extend_pool(region_map *map) {
    if (map->count % BLOCK_REGIONS == 0) {
        region *block = NULL;
        if (!rehash(map, map->count + BLOCK_REGIONS) ||
            !vector_reserve(&map->blocks, map->blocks.count + 1) ||
            !(block = malloc(BLOCK_REGIONS * sizeof *block)))
            return NULL;
        map->blocks.items[map->blocks.count++] = block;
    }
    region *r = pool_at(map, map->count++);
    *r = (region){.sharers = r->inline_sharers, .sharer_capacity = INLINE_SHARERS};
    return r;
}

/* Where the region leaves its trace, or NULL if it is not in the sample. */
static region_trace *trace_of(region_map *map, const region *r, uint32_t *hash) {
    const uint64_t plain = region_hash(r->low, r->layout);
    *hash = (uint32_t)(hash_word(plain ^ plain >> 32) >> 32);
    const size_t place = *hash % MOST_REGIONS_KEPT;
    return place < MOST_REGIONS_KEPT / REGION_TRACE_SAMPLE ? &map->traces[place] : NULL;
}

OFF_PATH static void leave_trace(region_map *map, const region *r) {
    uint32_t hash;
    region_trace *trace = trace_of(map, r, &hash);
    if (trace)
        *trace = (region_trace){hash, map->recycled};
}

static void look_for_trace(region_map *map, const region *r) {
    uint32_t hash;
    const region_trace *trace = trace_of(map, r, &hash);
    if (!trace || trace->hash != hash || map->count < map->limit)
        return;
    const size_t to_keep_it = map->limit + (map->recycled - trace->recycled);
    if (MAX(to_keep_it, 2 * map->limit) <= MIN(map->most_kept, MOST_REGIONS_KEPT) &&
        ++map->returns % REGION_RETURNS_TO_GROW == 0)
        map->limit *= 2;
}

static region *free_region(region_map *map) {
    while (map->count == map->limit) {
        if (map->hand == map->count)
            map->hand = map->busy_this_turn = 0;
        region *r = pool_at(map, map->hand++);
        map->recycled++;
        if (r->layout && is_finished(map, r)) {
            if (r->node)
                leave_trace(map, r);
            forget(map, r);
        }
        if (!r->layout)
            return r;
        if (++map->busy_this_turn > map->count / 2)
            map->limit *= 2;
    }
    return extend_pool(map);
}

/* Moves a tiling's unfinished tiles to the tree. They need no links: none overlaps anything. */
static bool dissolve(region_map *map, tiling *t, const region *intruder) {
    for (size_t i = 0; i < map->count; i++) {
        region *r = pool_at(map, i);
        if (!r->layout || r->node || r == intruder || r->low < t->used_low ||
            r->low >= t->used_high)
            continue;
        if (is_finished(map, r))
            forget(map, r);
        else if (!region_tree_insert(&map->tree, r, true))
            return false;
    }
    tiling_set_remove(&map->tilings, t);
    return true;
}

/* How many of the sorted regions, from the first, fit one tiling clear of all other tilings. */
static size_t fit_tiling(region_map *map, region *const *sorted, size_t count, tiling *t) {
    const tiling *above = tiling_set_from(&map->tilings, sorted[0]->low);
    bool is_last = above == map->tilings.items + map->tilings.count;
    size_t fitted = 1;
    *t = tiling_of(sorted[0]);
    while (fitted < count && (is_last || sorted[fitted]->low < above->claim_low) &&
           sorted[fitted]->low != sorted[fitted - 1]->low && tiling_admit(t, sorted[fitted]))
        fitted++;
    return fitted;
}

/* Turns each stretch of the tree that holds nothing but regular tiles into a tiling. */
static bool find_tilings(region_map *map) {
    map->scratch.count = map->searches = 0;
    if (!region_tree_list(&map->tree, &map->scratch))
        return false;
    region **sorted = map->scratch.items;
    size_t count = map->scratch.count;
    uintptr_t reached = 0;
    map->fruitless_looks = MIN(map->fruitless_looks + 1, TILING_MOST_BACK_OFF);
    for (size_t first = 0, end; first < count && map->tilings.count < MAX_TILINGS; first = end) {
        tiling t;
        end = first + fit_tiling(map, sorted + first, count - first, &t);
        uintptr_t next = end < count ? sorted[end]->low : UINTPTR_MAX;
        if (end - first >= TILING_MIN_TILES && reached <= t.used_low && t.used_high <= next) {
            map->fruitless_looks = 0;
            tiling_set_add(&map->tilings, t, reached, next);
            for (size_t i = first; i < end; i++)
                region_tree_remove(&map->tree, sorted[i]);
        }
        reached = MAX(reached, t.used_high);
    }
    return true;
}

static bool link_overlaps(region_map *map, region *r, region_filter filter) {
    map->scratch.count = 0;
    if (!region_tree_find_overlaps(&map->tree, r, filter, &map->scratch))
        return false;
    for (size_t i = 0; i < map->scratch.count; i++) {
        region *other = map->scratch.items[i];
        /* A crowd last used before a tr_wait is probably an old way to cut up this memory. */
        if (map->scratch.count > REGION_FEW_OVERLAPS && last_use(other) < map->ledger->drained)
            forget(map, other);
        else if (region_map_visit(map, other) && !region_tree_link(r, other))
            return false;
    }
    return true;
}

OFF_PATH static bool add_to_tree(region_map *map, region *r, bool writes) {
    for (tiling *t; (t = tiling_set_vacate(&map->tilings, r->low, region_high(r)));)
        if (!dissolve(map, t, r))
            return false;
    if (!region_tree_insert(&map->tree, r, writes) ||
        !link_overlaps(map, r, writes ? REGIONS_ALL : REGIONS_WRITTEN))
        return false;
    look_for_trace(map, r);
    /* A look goes through the tree, and to dissolve what it finds through the pool. */
    const size_t interval = TILING_SEARCH_INTERVAL + map->tree.count / 2 + map->count / 64;
    if (++map->searches < interval << map->fruitless_looks)
        return true;
    /* A full set makes way, so that the tilings of long ago do not keep out today's. */
    if (map->tilings.count == MAX_TILINGS &&
        !dissolve(map, &map->tilings.items[map->tree.serial % MAX_TILINGS], NULL))
        return false;
    return find_tilings(map);
}

static bool joins_tiling(region_map *map, const region *r) {
    const tiling *t = tiling_set_admit(&map->tilings, r);
    if (!t || t->layout_count == 1)
        return t != NULL;
    for (int i = 0; i < t->layout_count; i++) { /* it may be another cut of a tile that is there */
        const region *known = region_map_known(map, r->low, t->layouts[i]);
        if (known && known != r)
            return false;
    }
    return true;
}

static region *lose_track(region_map *map) {
    map->ledger->lost_track = LOST_FOR_MEMORY;
    return NULL;
}

HOT_PATH OFF_PATH region *region_map_add(region_map *map, uintptr_t low, const layout *l,
                                         bool writes) {
    if (l->footprint.span == 0 || map->ledger->lost_track)
        return NULL;
    region *r = free_region(map);
    if (!r)
        return lose_track(map);
    r->low = low;
    r->layout = l;
    r->writer = 0;
    r->sharer_count = r->note = 0;
    r->shared_by_writer = false;
    hash_in(map, r);
    return joins_tiling(map, r) || add_to_tree(map, r, writes) ? r : lose_track(map);
}

OFF_PATH region *region_map_first_write(region_map *map, region *r) {
    region_tree_mark_written(r);
    return link_overlaps(map, r, REGIONS_ONLY_READ) ? r : lose_track(map);
}
