#include "tile/check/polls.h"

#include "tile/check/findings.h"

/* Addresses are compared only late in a streak, so that ordinary scalar code pays little. */
enum { ENDLESS_LOADS = 1 << 22, UNWATCHED_LOADS = ENDLESS_LOADS / 2 };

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

void polls_check(polls *p, tr_ctx *k, const issued *instruction) {
    p->loads = is_scalar_load(instruction) ? p->loads + 1 : 0;
    if (p->loads < UNWATCHED_LOADS)
        p->count = 0;
    else if (!note_address(p, instruction->touches[0].elements.data))
        p->loads = 0;
    else if (p->loads == ENDLESS_LOADS)
        findings_fail(k, "endless poll",
                      "%s  %s has read the same memory millions of times, with no other "
                      "instruction between\n  a scalar load is cached, and never sees another "
                      "core's write: wait with tr_await or tr_test",
                      instruction->site, instruction->name);
}
