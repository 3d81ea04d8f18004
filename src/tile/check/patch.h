/* The exact bytes of a strided matrix, with its dtype and orientation forgotten. */
#ifndef TILERUN_TILE_CHECK_PATCH_H
#define TILERUN_TILE_CHECK_PATCH_H

#include "tensor/footprint.h"
#include "tile/check/issued.h"

typedef struct address_range {
    int64_t start, end;
} address_range;

/* A run of bytes, repeated within a row and then for each row. An unused repeat is {0, 1}, so
 * `within` is used only where neither dimension is contiguous. */
typedef struct patch {
    int64_t start, end; /* addresses within a buffer, or the host's for global memory */
    int64_t run;
    repeat rows, within;
} patch;

patch patch_of(const touch *t);

static inline patch patch_of_range(address_range r) {
    return (patch){r.start, r.end, r.end - r.start, {0, 1}, {0, 1}};
}

static inline bool patch_is_contiguous(const patch *p) { return p->run == p->end - p->start; }
static inline int64_t patch_run_count(const patch *p) { return p->rows.count * p->within.count; }

static inline address_range patch_run(const patch *p, int64_t index) {
    const int64_t row = p->within.count == 1 ? index : index / p->within.count;
    const int64_t start =
        p->start + row * p->rows.pitch + (index - row * p->within.count) * p->within.pitch;
    return (address_range){start, start + p->run};
}

/* Any total order that goes by `start` first; 0 for the same bytes. */
static inline int patch_compare(const patch *a, const patch *b) {
    if (a->start != b->start)
        return a->start < b->start ? -1 : 1;
    return __builtin_memcmp(a, b, sizeof *a);
}

/* Whether they share a byte; if so, `shared` is a run of such bytes. */
bool patches_meet(const patch *a, const patch *b, address_range *shared);

#endif
