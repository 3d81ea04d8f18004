/* A hash table of entries that its user allocates. A zeroed one is empty. */
#ifndef TILERUN_TILE_CHECK_ADDRESS_MAP_H
#define TILERUN_TILE_CHECK_ADDRESS_MAP_H

#include "base/vector.h"

/* The first member of whatever is kept. */
typedef struct map_entry {
    struct map_entry *next;
    uint64_t key;
} map_entry;

typedef struct address_map {
    map_entry **buckets;
    int bucket_bits;
    size_t count;
} address_map;

map_entry *address_map_find(const address_map *map, uint64_t key);

/* Finds the entry, or adds a zeroed one of `bytes`. Returns NULL if there is no memory. */
map_entry *address_map_obtain(address_map *map, uint64_t key, size_t bytes);

/* Frees each entry for which `keep` says false, and the table if none is left. */
void address_map_filter(address_map *map, bool (*keep)(map_entry *entry, void *user), void *user);

#endif
