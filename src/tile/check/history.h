/* A kernel's accesses so far, for finding the newest that meets some bytes.
 *
 * A lane holds the accesses of one kind by one pipe to one place. A pipe finishes its work in
 * order, so whatever follows a lane's access also follows its older ones. A lane therefore keeps
 * only the newest access to each patch, and a loop over the same tiles adds nothing. */
#ifndef TILERUN_TILE_CHECK_HISTORY_H
#define TILERUN_TILE_CHECK_HISTORY_H

#include "tile/check/access.h"

enum { LANES_PER_PLACE = ACCESS_KINDS * CORE_PIPES, HISTORY_LIMIT = 1 << 17 };

static inline int lane_of(int kind, int pipe) { return kind * CORE_PIPES + pipe; }

/* A zeroed history is empty. */
typedef struct history {
    VECTOR(struct history_node) nodes;
    uint32_t lanes_in_use[PLACE_GLOBAL + 1]; /* bits by lane; other lanes' roots are stale */
    int32_t roots[PLACE_GLOBAL + 1][LANES_PER_PLACE];
} history;

void history_clear(history *h);
void history_destroy(history *h);

/* The access is the newest so far. Returns false if there is no memory. */
bool history_add(history *h, const pipe_access *a);

static inline bool history_is_full(const history *h) { return h->nodes.count >= HISTORY_LIMIT; }

/* Keeps only the accesses numbered above this. */
void history_forget(history *h, access_number through);

typedef struct history_query {
    const patch *bytes;
    access_number after; /* only accesses numbered above this, */
    double ending_from;  /* that end no sooner than this, */
    bool skips_same;     /* and, if set, that are not to the very same patch */
} history_query;

/* The newest access in a lane in use that shares a byte with the query, or NULL. */
const pipe_access *history_newest(const history *h, int place, int lane, history_query query);

#endif
