/* Time, and the two ways to pass it: spinning and sleeping. */
#ifndef TILERUN_BASE_CLOCK_H
#define TILERUN_BASE_CLOCK_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#define FOREVER INT64_MAX

int64_t clock_ns(void);

/* Spins, touching no shared memory, until clock_ns() reaches `deadline`. Returns the time then. */
int64_t spin_until(int64_t deadline);

/* One thread sleeps on a bell and any thread rings it. A ring with nobody asleep is kept. */
typedef struct bell {
    _Atomic uint32_t state;
} bell;

void bell_ring(bell *b);

/* Returns true once rung, or false after timeout_ns. */
bool bell_wait(bell *b, int64_t timeout_ns);

/* Asks for a cache line in order to write it. */
static inline void prefetch_to_write(const void *address) {
#ifdef __x86_64__
    /* The builtin gives a plain prefetch unless the whole build may assume PREFETCHW. */
    __asm__("prefetchw %0" : : "m"(*(const char *)address));
#else
    __builtin_prefetch(address, 1);
#endif
}

#endif
