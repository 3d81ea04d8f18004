/* The order that signals give, barriers and FIFOs included. A wait is ordered after the notifies
 * that it needed, and not after later ones that happened to arrive before it looked. */
#ifndef TILERUN_TILE_CHECK_SIGNAL_ORDER_H
#define TILERUN_TILE_CHECK_SIGNAL_ORDER_H

#include "graph/context.h"
#include "tile/check/address_map.h"
#include "tile/check/order.h"

/* A zeroed one is empty. */
typedef struct signal_order {
    address_map signals;
    size_t sweep_at;
    knowledge swept;    /* no less than the signals that were dropped knew */
    uint64_t raises;    /* the runtime's count of tr_raise calls, when last seen */
    knowledge at_raise; /* what the submitter knew at the last of them */
} signal_order;

void signal_order_clear(signal_order *so);

/* Call it before the submitter learns anything, and before each use of a signal. */
void signal_order_note_raises(signal_order *so, order *o, const tr_runtime *rt);

void signal_order_send(signal_order *so, order *o, strand *s, const tr_ctx *k,
                       const int32_t *signal);

/* Whether the host could write it: it is no barrier's and no FIFO's. */
bool signal_is_users(const tr_ctx *k, const int32_t *signal);

/* For such a signal, after the notify has written it and before anything else can. */
void signal_order_sent(signal_order *so, const int32_t *signal);

/* The kernel's `wait` is over. */
void signal_order_seen(signal_order *so, order *o, strand *s, const tr_ctx *k);

#endif
