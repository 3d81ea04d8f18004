/* Which window an address lies in, and how to reach one on another node. Any thread may call
 * these for a task that has not completed. */
#ifndef TILERUN_COMM_WINDOW_H
#define TILERUN_COMM_WINDOW_H

#include "comm/domain.h"

typedef enum window_fit {
    NOT_A_WINDOW,  /* ordinary memory */
    IN_A_BUFFER,   /* wholly inside one buffer of one window */
    OUT_OF_BOUNDS, /* partly or wholly outside the nearest buffer */
} window_fit;

typedef struct window_place {
    const tr_domain *domain;
    const domain_member *owner;
    const window_buffer *buffer;
    int64_t first, last; /* bytes, counted from the buffer's start */
} window_place;

/* Looks for `bytes` (1 or more) from `low` among rt's domains. Fills `place` unless NOT_A_WINDOW.
 */
window_fit window_find(tr_runtime *rt, const void *low, size_t bytes, window_place *place);

/* The same for a valid view that is not empty. */
window_fit window_find_view(tr_runtime *rt, const tr_tensor *view, window_place *place);

/* Appends `window "halo" bytes 1664..2047 of rank 1`, and the buffer's size if they exceed it. */
void window_describe(const window_place *place, message *m);

typedef enum far_access { FAR_PUT, FAR_ADD, FAR_GET } far_access;

/* Moves elements between `local` and `far`, which have one dtype and shape and any strides. `far`
 * is IN_A_BUFFER at `place`, whose owner is_far. It returns when they have landed, so no later
 * signal can overtake them. It fails with TR_ERR_PEER or TR_ERR_MEMORY. */
tr_status window_move_far(const window_place *place, far_access access, const tr_tensor *far,
                          const tr_tensor *local, message *why);

/* A runtime's signal_route, once it has a domain. */
bool window_route_signal(tr_runtime *rt, tr_ctx *k, int32_t *signal, bool writes, tr_update update,
                         int32_t value);

#endif
