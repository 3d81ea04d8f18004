#include "tile/check/shared_clock.h"

#include "base/vector.h"

#include <stdlib.h>
#include <string.h>

#define FAN_BITS 3
#define FAN (1 << FAN_BITS)

/* A radix tree. A part may be lower than its place, and then stands for that place's first keys. */
struct shared_clock {
    uint32_t holders;
    uint8_t height;
    uint16_t absorbed_by; /* a bit for each absorber */
    uint64_t name;        /* in the memo; 0 until it is there, and again once it changes */
    union {
        uint64_t ticks[FAN]; /* at height 0 */
        shared_clock *parts[FAN];
    };
};

static bool has_room_for(int height, uint64_t key) { return key >> FAN_BITS * (height + 1) == 0; }

/* Part i of the clock, seen as one of that height. */
static shared_clock *part_of(const shared_clock *c, int height, int i) {
    if (c && c->height == height)
        return c->parts[i];
    return i == 0 ? (shared_clock *)c : NULL;
}

shared_clock *shared_clock_hold(shared_clock *c) {
    if (c)
        c->holders++;
    return c;
}

static void drop_parts(shared_clock *c) {
    for (int i = 0; c->height > 0 && i < FAN; i++)
        shared_clock_drop(c->parts[i]);
}

void shared_clock_drop(shared_clock *c) {
    if (!c || --c->holders > 0)
        return;
    drop_parts(c);
    free(c);
}

uint64_t shared_clock_at(const shared_clock *c, uint32_t key) {
    while (c && has_room_for(c->height, key)) {
        if (c->height == 0)
            return c->ticks[key];
        const int shift = FAN_BITS * c->height;
        c = c->parts[key >> shift];
        key &= ((uint32_t)1 << shift) - 1;
    }
    return 0;
}

bool shared_clock_covers(const shared_clock *a, const shared_clock *b) {
    if (!b || a == b)
        return true;
    if (!a)
        return false;
    const int height = MAX(a->height, b->height);
    for (int i = 0; i < FAN; i++)
        if (height == 0 ? a->ticks[i] < b->ticks[i]
                        : !shared_clock_covers(part_of(a, height, i), part_of(b, height, i)))
            return false;
    return true;
}

/* Makes *c a node of that height that nobody else holds, and so may be changed. */
static bool make_own(shared_clock **c, int height) {
    shared_clock *old = *c;
    if (old && old->holders == 1 && old->height == height) {
        old->absorbed_by = 0;
        old->name = 0;
        return true;
    }
    shared_clock *own = malloc(sizeof *own);
    if (!own)
        return false;
    *own = (shared_clock){.holders = 1, .height = (uint8_t)height};
    if (height == 0 && old)
        memcpy(own->ticks, old->ticks, sizeof own->ticks);
    for (int i = 0; height > 0 && i < FAN; i++)
        own->parts[i] = shared_clock_hold(part_of(old, height, i));
    shared_clock_drop(old);
    *c = own;
    return true;
}

bool shared_clock_raise(shared_clock **c, uint32_t key, uint64_t tick) {
    for (;;) {
        int height = *c ? (*c)->height : 0;
        while (!has_room_for(height, key))
            height++;
        if (!make_own(c, height))
            return false;
        if (height == 0) {
            (*c)->ticks[key] = MAX((*c)->ticks[key], tick);
            return true;
        }
        c = &(*c)->parts[key >> FAN_BITS * height];
        key &= ((uint32_t)1 << FAN_BITS * height) - 1;
    }
}

static bool same_contents(const shared_clock *a, const shared_clock *b) {
    return a->height == b->height && memcmp(a->ticks, b->ticks, sizeof a->ticks) == 0;
}

static size_t memo_place(const shared_clock *higher, const shared_clock *lower) {
    return hash_word(hash_word(higher->name) ^ lower->name) >> (64 - CLOCK_MEMO_BITS);
}

static bool is_known_to_cover(const clock_memo *memo, const shared_clock *higher,
                              const shared_clock *lower) {
    if (!higher->name || !lower->name)
        return false;
    const size_t i = memo_place(higher, lower);
    return memo->pairs[i].higher == higher->name && memo->pairs[i].lower == lower->name;
}

/* Leaves are quicker to compare than to look up. */
static void note_cover(clock_memo *memo, shared_clock *higher, shared_clock *lower) {
    if (!memo || higher == lower || lower->height == 0)
        return;
    higher->name = higher->name ? higher->name : ++memo->last_name;
    lower->name = lower->name ? lower->name : ++memo->last_name;
    const size_t i = memo_place(higher, lower);
    memo->pairs[i].higher = higher->name;
    memo->pairs[i].lower = lower->name;
}

typedef struct join_state {
    clock_memo *memo;
    uint16_t absorber; /* its bit, or 0 */
    bool has_failed;
} join_state;

/* Returns a held clock, which is `a` or `b` itself wherever that will do. */
static shared_clock *joined(shared_clock *a, shared_clock *b, join_state *state) {
    if (!b || a == b || state->absorber & b->absorbed_by)
        return shared_clock_hold(a);
    if (!a)
        return shared_clock_hold(b);
    if (is_known_to_cover(state->memo, a, b))
        return shared_clock_hold(a);
    if (is_known_to_cover(state->memo, b, a))
        return shared_clock_hold(b);
    shared_clock both = {.holders = 1, .height = MAX(a->height, b->height)};
    for (int i = 0; i < FAN; i++)
        if (both.height == 0)
            both.ticks[i] = MAX(a->ticks[i], b->ticks[i]);
        else
            both.parts[i] = joined(part_of(a, both.height, i), part_of(b, both.height, i), state);
    b->absorbed_by |= state->absorber; /* only now, as a low clock is its own first part */

    /* Between equals the choice is always the same, so that equal clocks come to share. */
    const bool is_a = same_contents(&both, a), is_b = same_contents(&both, b);
    shared_clock *made = is_a || is_b ? NULL : malloc(sizeof *made);
    if (made) {
        *made = both;
        return made;
    }
    state->has_failed |= !is_a && !is_b;
    drop_parts(&both);
    shared_clock *higher = is_b && (!is_a || (uintptr_t)b < (uintptr_t)a) ? b : a;
    if (!state->has_failed)
        note_cover(state->memo, higher, higher == a ? b : a);
    return shared_clock_hold(higher);
}

static bool join_into(shared_clock **c, shared_clock *other, join_state state) {
    shared_clock *result = joined(*c, other, &state);
    shared_clock_drop(*c);
    *c = result;
    return !state.has_failed;
}

bool shared_clock_join(shared_clock **c, shared_clock *other, clock_memo *memo) {
    return join_into(c, other, (join_state){.memo = memo});
}

bool shared_clock_absorb(shared_clock **c, shared_clock *other, int absorber, clock_memo *memo) {
    const uint16_t bit = absorber < CLOCK_ABSORBERS ? (uint16_t)(1U << absorber) : 0;
    return join_into(c, other, (join_state){.memo = memo, .absorber = bit});
}
