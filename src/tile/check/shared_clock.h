/* Vector clocks that never change and share what they have in common, so that a copy is free and a
 * join costs only as much as two clocks differ. NULL is the clock that is 0 at every key. */
#ifndef TILERUN_TILE_CHECK_SHARED_CLOCK_H
#define TILERUN_TILE_CHECK_SHARED_CLOCK_H

#include <stdbool.h>
#include <stdint.h>

typedef struct shared_clock shared_clock;

/* Remembers which parts were found to cover which. Ranks keep passing each other clocks whose old
 * parts say nothing new and yet are not shared, and would walk those every time. It starts zeroed.
 */
#define CLOCK_MEMO_BITS 15
typedef struct clock_memo {
    uint64_t last_name;
    struct {
        uint64_t higher, lower;
    } pairs[1 << CLOCK_MEMO_BITS];
} clock_memo;

/* Each holder counts once. */
shared_clock *shared_clock_hold(shared_clock *c);
void shared_clock_drop(shared_clock *c);

uint64_t shared_clock_at(const shared_clock *c, uint32_t key);

/* Whether `a` is no lower than `b` at any key. */
bool shared_clock_covers(const shared_clock *a, const shared_clock *b);

/* These replace a held clock with a higher one. They return false, and leave one that is too low,
 * if memory runs out. A clock only ever meets one memo, which may be NULL. */
bool shared_clock_raise(shared_clock **c, uint32_t key, uint64_t tick);
bool shared_clock_join(shared_clock **c, shared_clock *other, clock_memo *memo);

/* A join that remembers what it has taken in, and skips that later. Only one clock, and those that
 * replace it, may ever absorb under one number. Those from CLOCK_ABSORBERS on remember nothing. */
#define CLOCK_ABSORBERS 16
bool shared_clock_absorb(shared_clock **c, shared_clock *other, int absorber, clock_memo *memo);

#endif
