/* The order that signals give, barriers and FIFOs included. A wait is ordered after the notifies
 * that it needed, and not after later ones that happened to arrive before it looked.
 *
 * A signal in a window is kept by that window's rank, and any other by the rank that uses it. */
#ifndef TILERUN_TILE_CHECK_SIGNAL_ORDER_H
#define TILERUN_TILE_CHECK_SIGNAL_ORDER_H

#include "graph/context.h"
#include "tile/check/address_map.h"
#include "tile/check/order.h"

#define RAISES_KEPT 64

/* The host's last calls of tr_raise, from any thread. All is relaxed: the signal orders it. */
typedef struct raise_log {
    _Atomic uint64_t count;
    struct {
        _Atomic(const int32_t *) signal;
        _Atomic int32_t left; /* in it */
    } last[RAISES_KEPT];
} raise_log;

void raise_log_add(raise_log *log, const int32_t *signal, tr_update update, int32_t value);

/* Empty if all is zero but the first. */
typedef struct signal_order {
    order *order;
    address_map signals;
    address_map shared; /* those that other ranks can reach, until their domain closes */
    size_t sweep_at;
    knowledge swept; /* no less than the signals that were dropped knew */
    raise_log log;
    uint64_t raises;    /* the log's count, when last seen */
    knowledge at_raise; /* what the submitter knew at the last of them */
} signal_order;

/* A signal, and where it is kept. */
typedef struct kept_signal {
    signal_order *keeper;
    const int32_t *address;
    uint64_t key;
    uint64_t domain; /* whose window holds it, if other ranks can reach it */
    bool is_shared;  /* they can */
    bool is_users;   /* the host could write it: it is no barrier's and no FIFO's */
} kept_signal;

/* A signal that is not shared, as a running kernel uses it. */
kept_signal signal_order_own(signal_order *so, const strand *s, const tr_ctx *k,
                             const int32_t *signal);

/* When the rank has no task left. Only `wholly` also forgets what other ranks may yet hear. */
void signal_order_clear(signal_order *so, bool wholly);
void signal_order_forget(signal_order *so, uint64_t domain);

/* Call it before the submitter learns anything. */
void signal_order_note_raises(signal_order *so);

void signal_order_send(kept_signal signal, strand *s);

/* For a user's signal, after the notify has written it and before anything else can. */
void signal_order_sent(kept_signal signal);

/* A kernel's wait is over; and then, if that was tr_take, it has subtracted `count`. */
void signal_order_seen(kept_signal signal, strand *s, signal_wait wait);
void signal_order_taken(kept_signal signal, strand *s, int32_t count);

/* A counter that the task deferred on has reached `value`. */
void signal_order_reached(kept_signal counter, ordered_task *t, int32_t value);

#endif
