/* A view is an address and a layout. Thousands of views share a few layouts, so each is checked
 * and analysed once, and a tensor argument travels to its worker as two words. */
#ifndef TILERUN_GRAPH_LAYOUT_H
#define TILERUN_GRAPH_LAYOUT_H

#include "base/vector.h"
#include "tensor/footprint.h"

#include <stdalign.h>
#include <string.h>
#include <tilerun/tilerun.h>

typedef struct layout {
    /* The view without its address or scope. Workers read it, and it never changes. */
    alignas(16) tr_tensor view;
    uint64_t serial; /* unique in the process, as its address is not */

    /* For the submitter only. */
    struct layout *next; /* in its bucket */
    int64_t low_offset;  /* from the first element to the lowest byte */
    uint64_t footprint_hash;
    footprint footprint;
    uint64_t journal_number; /* or 0; see journal.h */
    bool marked;
} layout;

typedef struct layout_table {
    layout **buckets;
    int bucket_bits;
    size_t count;
    size_t collect_at; /* the count at which it is worth dropping unused layouts */
    const layout *recent[TR_MAX_ARGS + 1]; /* by position among a task's arguments; may be NULL */
} layout_table;

bool layout_table_init(layout_table *table);
void layout_table_destroy(layout_table *table);

/* Frees every layout that was not marked since the last call. */
void layout_table_collect(layout_table *table);

/* The layout of a view, or NULL if the view is invalid or memory has run out. */
const layout *layout_of(layout_table *table, const tr_tensor *t);

static inline void layout_mark(const layout *l) { ((layout *)l)->marked = true; }

#define DTYPE_RANK_AND_FAULT_BYTES (offsetof(tr_tensor, scope) - offsetof(tr_tensor, dtype))
_Static_assert(DTYPE_RANK_AND_FAULT_BYTES == sizeof(tr_dtype) + 2 * sizeof(int16_t), "no padding");

static inline bool layout_fits(const layout *l, const tr_tensor *t) {
    const tr_tensor *own = &l->view;
    /* Unused dimensions are zero in every view that the API makes, so two are compared blindly. */
    if (own->shape[0] != t->shape[0] || own->shape[1] != t->shape[1] ||
        own->stride[0] != t->stride[0] || own->stride[1] != t->stride[1] ||
        memcmp((const char *)own + offsetof(tr_tensor, dtype),
               (const char *)t + offsetof(tr_tensor, dtype), DTYPE_RANK_AND_FAULT_BYTES) != 0)
        return false;
    return own->rank <= 2 || (own->shape[2] == t->shape[2] && own->shape[3] == t->shape[3] &&
                              own->shape[4] == t->shape[4] && own->stride[2] == t->stride[2] &&
                              own->stride[3] == t->stride[3] && own->stride[4] == t->stride[4]);
}

#endif
