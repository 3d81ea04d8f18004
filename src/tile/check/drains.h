/* A manual-sync kernel's traffic with global memory that other cores cannot rely on yet: transfers
 * still on a pipe, and scalar stores still in the cache. */
#ifndef TILERUN_TILE_CHECK_DRAINS_H
#define TILERUN_TILE_CHECK_DRAINS_H

#include "tile/check/access.h"
#include "tile/check/findings.h"
#include "tile/check/spans.h"

typedef struct drains {
    /* Pipes finish in order, so only the last of each matters. Number 0 means none. */
    pipe_access last_store[CORE_PIPES];
    pipe_access last_single_shot; /* the store of a put of one chunk, which is not among those */
    pipe_access last_load;        /* of memory that someone may write */
    span_set cached;
} drains;

void drains_clear(drains *d);

/* Notes a numbered access to global memory, or fails the task if it bypasses a cached store. This
 * and drains_flush() return false if there is no memory. */
bool drains_note(drains *d, tr_ctx *k, const pipe_access *a);
bool drains_flush(drains *d, address_range bytes);

/* That test alone, for an access that no pipe makes. */
void drains_check_bypass(const drains *d, tr_ctx *k, const pipe_access *a);

/* Both fail the task if another core could miss a store. A single-shot put before a signal gets a
 * warning instead, and counts as drained from then on. */
void drains_check_signal(const drains *d, timeline *t, findings *f, tr_ctx *k,
                         const int32_t *signal, const char *site);
void drains_check_exit(const drains *d, const timeline *t, tr_ctx *k);

static inline bool is_in_flight(const timeline *t, const pipe_access *a) {
    return a->number > timeline_known(t, TR_PIPE_S, a->pipe);
}

#endif
