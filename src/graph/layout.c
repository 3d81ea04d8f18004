#include "graph/layout.h"

#include "base/tuning.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#define FIRST_BUCKET_BITS 8

bool layout_table_init(layout_table *table) {
    *table = (layout_table){.bucket_bits = FIRST_BUCKET_BITS, .collect_at = LAYOUTS_KEPT};
    table->buckets = calloc((size_t)1 << FIRST_BUCKET_BITS, sizeof(layout *));
    return table->buckets != NULL;
}

/* Empties the buckets into one list. */
static layout *take_all(layout_table *table) {
    layout *all = NULL;
    for (size_t i = 0; table->buckets && i < (size_t)1 << table->bucket_bits; i++)
        for (layout *l; (l = table->buckets[i]);) {
            table->buckets[i] = l->next;
            l->next = all;
            all = l;
        }
    table->count = 0;
    return all;
}

static size_t layout_bucket(const layout_table *table, const tr_tensor *t) {
    uint64_t hash = t->dtype;
    for (int d = 0; d < t->rank; d++)
        hash = hash_word(hash + (uint64_t)t->shape[d] + ((uint64_t)t->stride[d] << 24));
    return hash >> (64 - table->bucket_bits);
}

static void insert(layout_table *table, layout *l) {
    layout **bucket = &table->buckets[layout_bucket(table, &l->view)];
    l->next = *bucket;
    *bucket = l;
    table->count++;
}

void layout_table_collect(layout_table *table) {
    for (layout *l = take_all(table), *next; l; l = next) {
        next = l->next;
        if (l->marked) {
            l->marked = false;
            insert(table, l);
        } else {
            free(l);
        }
    }
    memset(table->recent, 0, sizeof table->recent);
    table->collect_at = 2 * table->count + LAYOUTS_KEPT;
}

void layout_table_destroy(layout_table *table) {
    layout_table_collect(table); /* nothing is marked between collections */
    free(table->buckets);
}

static bool add_buckets(layout_table *table) {
    layout **buckets = calloc((size_t)2 << table->bucket_bits, sizeof(layout *));
    if (!buckets)
        return false;
    layout *all = take_all(table);
    free(table->buckets);
    table->buckets = buckets;
    table->bucket_bits++;
    for (layout *next; all; all = next) {
        next = all->next;
        insert(table, all);
    }
    return true;
}

OFF_PATH static const layout *add(layout_table *table, const tr_tensor *t) {
    static _Atomic uint64_t layouts_made; /* relaxed: it only hands out numbers */
    if (!tr_valid(t, NULL, 0) || (table->count >> (table->bucket_bits - 1) && !add_buckets(table)))
        return NULL;
    layout *l = calloc(1, sizeof *l);
    if (!l)
        return NULL;
    l->view = *t;
    l->view.data = NULL;
    l->view.scope = 0;
    l->serial = atomic_fetch_add_explicit(&layouts_made, 1, memory_order_relaxed) + 1;
    l->footprint = footprint_of(t, &l->low_offset);
    l->footprint_hash =
        hash_word(hash_word((uint64_t)l->footprint.span) + (uint64_t)l->footprint.run);
    insert(table, l);
    return l;
}

OFF_PATH const layout *layout_of(layout_table *table, const tr_tensor *t) {
    if ((unsigned)t->rank > TR_MAX_RANK || (!t->data && !tr_valid(t, NULL, 0)))
        return NULL;
    for (const layout *l = table->buckets[layout_bucket(table, t)]; l; l = l->next)
        if (layout_fits(l, t))
            return l;
    return add(table, t);
}
