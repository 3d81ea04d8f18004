/* The past of every window, which all ranks share. A zeroed one is empty. */
#ifndef TILERUN_TILE_CHECK_WINDOW_PAST_H
#define TILERUN_TILE_CHECK_WINDOW_PAST_H

#include "tile/check/past.h"
#include "tile/remote.h"

/* Of one buffer of one rank's window. */
typedef struct buffer_past {
    map_entry entry;
    uint64_t domain;
    past seen, lines; /* as in races.h */
} buffer_past;

typedef struct window_past {
    address_map buffers, sites;
} window_past;

void window_past_clear(window_past *w);
void window_past_forget(window_past *w, uint64_t domain);

/* Returns NULL if memory runs out. */
buffer_past *window_past_of(window_past *w, const window_part *part);

/* A copy that lasts until the clearing, or NULL. A rank may free its texts once it has waited for
 * its tasks, and another can race with those long after. */
const char *window_past_keep(window_past *w, const char *site);

#endif
