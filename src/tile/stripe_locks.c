#include "tile/stripe_locks.h"

#include "base/tuning.h"

#include <stdalign.h>
#include <stdint.h>

enum { LOCK_COUNT = 128 };

static struct { alignas(TR_CACHE_LINE) pthread_mutex_t mutex; } locks[LOCK_COUNT];

static void reset_locks(void) {
    for (int i = 0; i < LOCK_COUNT; i++)
        pthread_mutex_init(&locks[i].mutex, NULL);
}

/* A forked child has none of the workers that held a lock. */
__attribute__((constructor)) static void set_up_locks(void) {
    reset_locks();
    pthread_atfork(NULL, NULL, reset_locks);
}

pthread_mutex_t *stripe_lock_for(const void *address) {
    return &locks[(uintptr_t)address / STRIPE_BYTES % LOCK_COUNT].mutex;
}
