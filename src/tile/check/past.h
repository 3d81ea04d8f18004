/* The accesses that a later one could race with, for each byte of global memory: the last write,
 * and the reads and atomic adds since. A zeroed one is empty. */
#ifndef TILERUN_TILE_CHECK_PAST_H
#define TILERUN_TILE_CHECK_PAST_H

#include "tile/check/address_map.h"
#include "tile/check/byte_set.h"
#include "tile/check/order.h"

/* Two accesses conflict unless both are reads or both are adds. */
typedef enum access_kind { ACCESS_WRITE, ACCESS_ADD, ACCESS_READ, ACCESS_KINDS } access_kind;

typedef struct past_access {
    instant when;
    access_kind kind;
    bool is_unflushed;       /* a scalar store that was still cached at a signal */
    const char *name, *site; /* of the instruction */
} past_access;

typedef struct conflict {
    past_access earlier;
    byte_run bytes;
} conflict;

typedef struct access_list access_list;

typedef struct past {
    address_map pages;
    /* The last list that was made, so that the many runs of one access come to share it. */
    struct {
        access_list *from, *to;
    } recent[ACCESS_KINDS];
    size_t size, sweep_at; /* in pages, stretches and list entries; the size is an upper bound */
    uint64_t sweeps;
} past;

void past_clear(past *known);

/* Finds an access to these bytes that conflicts with `kind` and is not ordered before the strand.
 */
bool past_find(past *known, const strand *s, const byte_set *bytes, access_kind kind,
               conflict *found);

/* Adds an access of the strand's, in place of those that it makes redundant. With no strand, the
 * access is from the past, and is merely added. Returns false if memory runs out. */
bool past_add(past *known, const strand *s, const byte_set *bytes, past_access access);

#endif
