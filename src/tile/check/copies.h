/* The DMA copies that a kernel has started, and has not yet seen land. A zeroed list is empty. */
#ifndef TILERUN_TILE_CHECK_COPIES_H
#define TILERUN_TILE_CHECK_COPIES_H

#include "tile/check/findings.h"

typedef struct started_copy {
    uint64_t event, tick;
    int to_rank; /* whose window it writes, or -1 */
    const char *name, *site;
} started_copy;

typedef struct copy_list {
    VECTOR(started_copy) started; /* oldest first */
    size_t landed;                /* the first so many have been seen after all */
    bool has_seen_any;
} copy_list;

/* Keeps its memory. */
void copies_clear(copy_list *list);

/* Drops those up to that event. Returns the tick of the newest of them, or 0 if there is none. */
uint64_t copies_see(copy_list *list, uint64_t event);

/* Warns if a signal to that rank seems meant for a copy that it can overtake. */
void copies_check_signal(const copy_list *list, findings *f, tr_ctx *k, int rank);

#endif
