/* Notices a kernel that polls with scalar loads. Other cores run only at its signals, so the value
 * would never change. */
#ifndef TILERUN_TILE_CHECK_POLLS_H
#define TILERUN_TILE_CHECK_POLLS_H

#include "graph/context.h"
#include "tile/check/issued.h"

enum { MOST_POLLED = 128 }; /* a word for each core */

typedef struct polls {
    uint32_t loads;  /* scalar ones, since it last went on to other global memory */
    uint32_t streak; /* the last of those, with nothing between them */
    int count;
    const void *addresses[MOST_POLLED];
} polls;

static inline void polls_clear(polls *p) { p->loads = p->streak = 0; }

/* Lets other cores run, or fails a poll that a device would serve from its cache for ever. */
void polls_check(polls *p, tr_ctx *k, const issued *instruction);

#endif
