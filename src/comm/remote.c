/* Fills tile/'s table of remote access from the windows. */
#include "tile/remote.h"

#include "comm/window.h"
#include "graph/graph.h"

static bool has_windows(tr_runtime *rt) {
    /* Relaxed: a task that can name a window was published after its domain opened. */
    return atomic_load_explicit(&rt->domains, memory_order_relaxed) != NULL;
}

static window_fit place_of(tr_runtime *rt, byte_range bytes, window_place *place) {
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    return window_find(rt, (const void *)bytes.begin, bytes.end - bytes.begin, place);
}

static bool find(tr_runtime *rt, byte_range bytes, window_part *found) {
    window_place place;
    const window_fit fit = place_of(rt, bytes, &place);
    if (fit == NOT_A_WINDOW)
        return false;
    *found = (window_part){.start = bytes.begin - (uintptr_t)place.first,
                           .domain = place.domain->serial,
                           .rank = place.owner->rank,
                           .is_far = place.owner->is_far,
                           .is_stray = fit == OUT_OF_BOUNDS};
    return true;
}

static bool describe(tr_runtime *rt, byte_range bytes, message *m) {
    window_place place;
    if (place_of(rt, bytes, &place) == NOT_A_WINDOW)
        return false;
    window_describe(&place, m);
    return true;
}

static void move(tr_ctx *k, tr_opcode how, const tr_tensor *far, const tr_tensor *local,
                 const char *name, const char *site) {
    const far_access access = how == TR_TLOAD ? FAR_GET : how == TR_TSTORE ? FAR_PUT : FAR_ADD;
    window_place place;
    window_find_view(runtime_of(k), far, &place);
    message why;
    why.length = 0;
    const tr_status status = window_move_far(&place, access, far, local, &why);
    if (status == TR_OK)
        return;
    context_report(k, status, "%s at %s: %s", name, site, why.text);
    context_abandon(k);
}

const remote_access remote = {has_windows, find, describe, move};
