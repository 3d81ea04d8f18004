#include "tile/check/polls.h"

#include "graph/signals.h"
#include "tile/check/findings.h"

/* Addresses are compared only late in a streak, so that ordinary scalar code pays little. */
enum { UNWATCHED_LOADS = 1 << 13 };

static bool is_scalar_load(const issued *instruction) {
    return instruction->pipe == TR_PIPE_S && instruction->touch_count == 1 &&
           instruction->touches[0].place == PLACE_GLOBAL && !instruction->touches[0].writes;
}

/* Returns false if there are too many addresses for a poll. */
static bool note_address(polls *p, const void *address) {
    for (int i = 0; i < p->count; i++)
        if (p->addresses[i] == address)
            return true;
    if (p->count == MOST_POLLED)
        return false;
    p->addresses[p->count++] = address;
    return true;
}

static void note_addresses(polls *p, const issued *instruction) {
    for (int i = 0; i < instruction->touch_count; i++)
        if (instruction->touches[i].place == PLACE_GLOBAL &&
            !note_address(p, instruction->touches[i].elements.data))
            polls_clear(p);
}

void polls_check(polls *p, tr_ctx *k, const issued *instruction) {
    const bool is_load = is_scalar_load(instruction);
    p->loads += is_load;
    p->streak = is_load ? p->streak + 1 : 0;
    if (p->loads < UNWATCHED_LOADS) {
        p->count = 0;
        return;
    }
    note_addresses(p, instruction);
    if (p->streak == LOOKS_UNTIL_HUNG)
        findings_fail(k, "endless poll",
                      "%s  %s has read the same memory millions of times, with no other "
                      "instruction between\n  a scalar load is cached, and never sees another "
                      "core's write: wait with tr_await or tr_test",
                      instruction->site, instruction->name);
    if (p->streak != 1 || p->loads < 2 * UNWATCHED_LOADS)
        return;
    signal_announce(k, (const int32_t *)instruction->touches[0].elements.data, SIGNAL_LOOKING,
                    instruction->site);
    p->streak = 1; /* which the look has cleared */
}
