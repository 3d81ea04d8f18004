#include "tile/check/address_map.h"

#include <stdlib.h>

#define FIRST_BUCKET_BITS 4

static size_t bucket_count(const address_map *map) {
    return map->buckets ? (size_t)1 << map->bucket_bits : 0;
}

static map_entry **bucket_for(const address_map *map, uint64_t key) {
    return &map->buckets[hash_word(key) >> (64 - map->bucket_bits)];
}

static void link_entry(address_map *map, map_entry *entry) {
    map_entry **bucket = bucket_for(map, entry->key);
    entry->next = *bucket;
    *bucket = entry;
    map->count++;
}

static bool add_buckets(address_map *map) {
    address_map grown = {.bucket_bits = map->buckets ? map->bucket_bits + 1 : FIRST_BUCKET_BITS};
    if (!(grown.buckets = calloc((size_t)1 << grown.bucket_bits, sizeof(map_entry *))))
        return false;
    for (size_t i = 0; i < bucket_count(map); i++)
        for (map_entry *entry = map->buckets[i], *next; entry; entry = next) {
            next = entry->next;
            link_entry(&grown, entry);
        }
    free(map->buckets);
    *map = grown;
    return true;
}

map_entry *address_map_find(const address_map *map, uint64_t key) {
    map_entry *entry = map->buckets ? *bucket_for(map, key) : NULL;
    while (entry && entry->key != key)
        entry = entry->next;
    return entry;
}

map_entry *address_map_obtain(address_map *map, uint64_t key, size_t bytes) {
    map_entry *entry = address_map_find(map, key);
    if (entry)
        return entry;
    if ((map->count >= bucket_count(map) && !add_buckets(map)) || !(entry = calloc(1, bytes)))
        return NULL;
    entry->key = key;
    link_entry(map, entry);
    return entry;
}

void address_map_filter(address_map *map, bool (*keep)(map_entry *entry, void *user), void *user) {
    for (size_t i = 0; i < bucket_count(map); i++)
        for (map_entry **link = &map->buckets[i], *entry; (entry = *link);) {
            if (keep(entry, user)) {
                link = &entry->next;
                continue;
            }
            *link = entry->next;
            free(entry);
            map->count--;
        }
    if (map->count == 0) {
        free(map->buckets);
        *map = (address_map){0};
    }
}
