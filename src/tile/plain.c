/* The calls of sync.h for memory that a kernel reaches with no tile instruction. */
#include "graph/graph.h"
#include "graph/signals.h"
#include "tile/check/access.h"
#include "tile/remote.h"

#include <tilerun/binding.h>

static bool is_of_a_peer(tr_ctx *k, const int32_t *word) {
    window_part part;
    return remote_find_signal(runtime_of(k), word, &part) && part.rank != runtime_of(k)->rank;
}

int32_t tr_peek_at(tr_ctx *k, const int32_t *word, const char *site) {
    tr_yield_at(k, word, site);
    const int32_t value = signal_value(word);
    if (k->local.pipes && !is_of_a_peer(k, word))
        signal_note_seen(k, (signal_wait){word, TR_EQ, value, site});
    return value;
}

void tr_poke_at(tr_ctx *k, int32_t *word, tr_update update, int32_t value, const char *site) {
    if (!signal_is_usable(word) || (unsigned)update > TR_ADD)
        tr_fail(k, "tr_poke at %s needs an aligned int32_t, and TR_SET or TR_ADD", site);
    k->local.pokes = true;
    tr_notify_at(k, word, update, value, site);
    k->local.pokes = false;
}

/* A stray store is worth a report, but a stray load is most likely of a constant. */
static bool is_checked(tr_ctx *k, const touch *t) {
    const uintptr_t address = (uintptr_t)t->elements.data;
    window_part part;
    return address - (uintptr_t)k->fiber.stack >= k->fiber.stack_bytes &&
           (t->writes || argument_holding(k, (int64_t)address, ~0U) >= 0 ||
            remote.find(runtime_of(k), matrix_bytes(&t->elements), &part));
}

void tr_note_access_at(tr_ctx *k, const void *address, size_t bytes, bool writes,
                       const char *site) {
    if (bytes > (size_t)1 << 48)
        tr_fail(k, "tr_note_access at %s: no access has %zu bytes", site, bytes);
    if (!k->local.shadow || bytes == 0)
        return;
    const int64_t count = (int64_t)bytes;
    const touch t = {PLACE_GLOBAL, .reads = !writes, .writes = writes,
                     .elements = {(char *)address, 1, count, count, 1, TR_U8}};
    if (is_checked(k, &t))
        check_instruction(k, &(issued){writes ? "a plain store" : "a plain load", site, TR_PIPE_S,
                                       .touch_count = 1, .touches = {t}});
}

void tr_check_as_device(tr_ctx *k, const tr_allocation *allocations, int count) {
    if (count < 0 || count > k->call->arg_count || !allocations)
        tr_fail(k, "tr_check_as_device needs an array, with at most one entry for each argument");
    k->local.allocations = allocations;
    k->local.allocation_count = count;
}
