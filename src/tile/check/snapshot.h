/* Tells whether a task has written the bytes that it reads of a tr_out argument. Its stores are
 * noted, and its plain pointers show as a change from what the argument held at the start. */
#ifndef TILERUN_TILE_CHECK_SNAPSHOT_H
#define TILERUN_TILE_CHECK_SNAPSHOT_H

#include "tile/check/byte_set.h"

typedef struct snapshot snapshot;

/* Whether a snapshot can be taken: each of the view's bytes must have one place in it. */
bool snapshot_suits(const footprint *shape);

/* Returns NULL if there is no memory. Release it with free(). */
snapshot *snapshot_take(const byte_set *argument);

void snapshot_note_store(snapshot *s, const byte_set *stored);

/* The first of the bytes read that the task has not written, or an empty run. Once a plain pointer
 * is seen to have changed any, it may have written the rest with what they held, and all pass.
 * So do all after the first find, since each find costs a look at the whole argument. */
byte_run snapshot_find_unwritten(snapshot *s, const byte_set *read);

#endif
