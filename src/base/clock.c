#include "base/clock.h"

#include <errno.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define NS_PER_SECOND 1000000000

enum { BELL_QUIET, BELL_RUNG, BELL_AWAITED };

int64_t clock_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * NS_PER_SECOND + now.tv_nsec;
}

int64_t spin_until(int64_t deadline) {
    int64_t now;
    /* No PAUSE: reading the clock is as gentle, and a hypervisor takes PAUSE loops for a lock's. */
    while ((now = clock_ns()) < deadline) {
    }
    return now;
}

void bell_ring(bell *b) {
    /* Release: pairs with the acquire that ends bell_wait(). */
    if (atomic_exchange_explicit(&b->state, BELL_RUNG, memory_order_release) == BELL_AWAITED)
        syscall(SYS_futex, &b->state, FUTEX_WAKE_PRIVATE, 1, NULL, NULL, 0);
}

bool bell_wait(bell *b, int64_t timeout_ns) {
    struct timespec timeout = {timeout_ns / NS_PER_SECOND, timeout_ns % NS_PER_SECOND};
    uint32_t quiet = BELL_QUIET;
    /* Relaxed, here and in the loop: the exchange below does the ordering. */
    atomic_compare_exchange_strong_explicit(&b->state, &quiet, BELL_AWAITED, memory_order_relaxed,
                                            memory_order_relaxed);
    while (atomic_load_explicit(&b->state, memory_order_relaxed) == BELL_AWAITED) {
        if (syscall(SYS_futex, &b->state, FUTEX_WAIT_PRIVATE, BELL_AWAITED,
                    timeout_ns == FOREVER ? NULL : &timeout, NULL, 0) != 0 &&
            errno == ETIMEDOUT)
            break;
    }
    /* Acquire: pairs with the release in bell_ring(). */
    return atomic_exchange_explicit(&b->state, BELL_QUIET, memory_order_acquire) == BELL_RUNG;
}
