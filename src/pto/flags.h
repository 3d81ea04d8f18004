/* The flags and barriers that sync.c decides on, before flags.c gives them ids and adds them. */
#ifndef TILERUN_PTO_FLAGS_H
#define TILERUN_PTO_FLAGS_H

#include "pto/facts.h"

/* Its set and its wait are in one block, so every path that has one has the other.
 *
 * A carried flag waits first and sets later, for the next pass through the block. It is set once
 * before the outermost loop and waited for once after it, which balances at any trip count. */
typedef struct flag {
    tr_pipe from, to;
    bool is_carried;
    const value *slot; /* if not NULL, each of its values may have an id of its own */
    int set_at;        /* a position in the block */
    struct flag *next_set, *next_wait;
    struct knowledge *tells; /* what its set passes on, while a block is gone through again */

    /* For flags.c. */
    unsigned ids;
    value *dynamic_id;
    int set_place; /* the `last` of the operation that it follows */
} flag;

/* What goes around one operation. An array of these is indexed by `first`. */
typedef struct marks {
    flag *waits, *sets;
    unsigned barriers; /* a bit for each tr_pipe, and come after the waits */
    bool flushes;      /* the scalar cache, after those */
    const op **copies; /* asynchronous ones to wait for, before all else */
    int copy_count;
} marks;

static inline int id_count(const function *f, const value *slot) {
    const range numbers = slot ? facts_of(f, slot)->at.range : (range){0, 0};
    return (int)(numbers.high - numbers.low + 1);
}

/* Writes back the scalar cache, and empties it. */
void insert_flush(tr_pto *p, op *next);

void add_flags(tr_pto *p, function *f, const marks *all);

#endif
