/* A set of bytes, as sorted ranges that each remember an instruction. A zeroed set is empty. */
#ifndef TILERUN_TILE_CHECK_SPANS_H
#define TILERUN_TILE_CHECK_SPANS_H

#include "base/vector.h"
#include "tile/check/patch.h"

/* Ranges that touch and have the same site are one, which keeps the older one's number. */
typedef struct marked_span {
    address_range bytes;
    const char *name, *site;
    uint64_t number;
} marked_span;

typedef VECTOR(marked_span) span_set;

/* Both return false, and change nothing, if there is no memory. */
bool spans_add(span_set *set, marked_span added);
bool spans_remove(span_set *set, address_range bytes);

/* The first span that ends after this address, or NULL. */
const marked_span *spans_after(const span_set *set, int64_t address);

#endif
