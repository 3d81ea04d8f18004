/* A view is an address and a layout. Thousands of views share a few layouts, so each is checked
 * and analysed once, and a tensor argument travels to its worker as two words. */
#ifndef TILERUN_GRAPH_LAYOUT_H
#define TILERUN_GRAPH_LAYOUT_H

#include "base/vector.h"
#include "tensor/footprint.h"

#include <stdalign.h>

typedef struct layout {
    /* The view without its address or scope. Workers read it, and it never changes. */
    alignas(16) tr_tensor view;

    /* For the submitter only. */
    struct layout *next; /* in its bucket */
    int64_t low_offset;  /* from the first element to the lowest byte */
    uint64_t footprint_hash;
    footprint footprint;
    bool marked;
} layout;

typedef struct layout_table {
    layout **buckets;
    int bucket_bits;
    size_t count;
    size_t collect_at; /* the count at which it is worth dropping unused layouts */
} layout_table;

bool layout_table_init(layout_table *table);
void layout_table_destroy(layout_table *table);

/* Frees every layout that was not marked since the last call. */
void layout_table_collect(layout_table *table);

const layout *layout_table_add(layout_table *table, const tr_tensor *t);

static inline void layout_mark(const layout *l) { ((layout *)l)->marked = true; }

static inline size_t layout_bucket(const layout_table *table, const tr_tensor *t) {
    uint64_t hash = t->dtype;
    for (int d = 0; d < t->rank; d++)
        hash = hash_word(hash + (uint64_t)t->shape[d] + ((uint64_t)t->stride[d] << 24));
    return hash >> (64 - table->bucket_bits);
}

static inline bool layout_fits(const layout *l, const tr_tensor *t) {
    if (l->view.dtype != t->dtype || l->view.rank != t->rank)
        return false;
    for (int d = 0; d < t->rank; d++)
        if (l->view.shape[d] != t->shape[d] || l->view.stride[d] != t->stride[d])
            return false;
    return true;
}

/* The layout of a view, or NULL if the view is invalid or memory has run out. */
static inline const layout *layout_of(layout_table *table, const tr_tensor *t) {
    if (t->fault || (unsigned)t->rank > TR_MAX_RANK || (!t->data && !tr_valid(t, NULL, 0)))
        return NULL;
    for (const layout *l = table->buckets[layout_bucket(table, t)]; l; l = l->next)
        if (layout_fits(l, t))
            return l;
    return layout_table_add(table, t);
}

#endif
