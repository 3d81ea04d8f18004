/* The locks under which floats are added to memory: one for each stripe of addresses. */
#ifndef TILERUN_TILE_STRIPE_LOCKS_H
#define TILERUN_TILE_STRIPE_LOCKS_H

#include <pthread.h>

enum { STRIPE_BYTES = 32 * 1024 };

pthread_mutex_t *stripe_lock_for(const void *address);

#endif
