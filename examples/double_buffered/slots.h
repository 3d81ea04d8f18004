/* What the manual-sync kernels share. Each keeps its tiles in one or two slots, so that with two,
 * one pipe can fill a slot while another empties the other. A slot's number is its flags' id.
 *
 * A flag that says "this slot is free" is set once before the loop, as if a trip had just ended,
 * and waited for once after it. Sets and waits then balance at any trip count, even 0. */
#ifndef TILERUN_EXAMPLES_DOUBLE_BUFFERED_SLOTS_H
#define TILERUN_EXAMPLES_DOUBLE_BUFFERED_SLOTS_H

#include <tilerun/sync.h>
#include <tilerun/tile.h>

enum { MAX_SLOTS = 2 };

/* Later work on `to` follows earlier work on `from`. A macro, so that reports name its user. */
#define HAND_OVER(k, from, to, id) (tr_set_flag(k, from, to, id), tr_wait_flag(k, from, to, id))

/* Every kernel's first argument. */
static inline int slots_of(tr_ctx *k) {
    const int64_t slots = tr_arg_i64(k, 0);
    if (slots < 1 || slots > MAX_SLOTS)
        tr_fail(k, "it works with 1 to %d slots", MAX_SLOTS);
    return (int)slots;
}

#endif
