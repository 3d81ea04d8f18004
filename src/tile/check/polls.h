/* Stops a kernel that polls with tr_load_scalar. Other cores run only at its signals, so the value
 * would never change; nor would it on a device, where the load is cached. */
#ifndef TILERUN_TILE_CHECK_POLLS_H
#define TILERUN_TILE_CHECK_POLLS_H

#include "graph/context.h"
#include "tile/check/issued.h"

enum { MOST_POLLED = 128 }; /* a word for each core */

typedef struct polls {
    uint32_t loads; /* scalar ones in a row; set it to 0 to start afresh */
    int count;
    const void *addresses[MOST_POLLED];
} polls;

/* May fail the kernel's task. */
void polls_check(polls *p, tr_ctx *k, const issued *instruction);

#endif
