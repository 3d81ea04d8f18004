/* Finding the window that an address lies in, and its twin on another rank. */
#include "comm/window.h"

#include "comm/requests.h"
#include "graph/graph.h"

#include <inttypes.h>

/* The last buffer that starts at or before `offset`, or else the first. */
static const window_buffer *buffer_at(const tr_domain *d, int64_t offset) {
    const window_buffer *b = d->buffers;
    for (int count = d->buffer_count; count > 1; count -= count / 2)
        if ((int64_t)b[count / 2].offset <= offset)
            b += count / 2;
    return b;
}

/* Whose window, with the half of each gap that is next to it, holds `low`; or failing that whose
 * is the first that the bytes run into. */
static const domain_member *owner_in(const tr_domain *d, const window_span *span, uintptr_t low,
                                     size_t bytes) {
    const int64_t offset = (int64_t)(low - (uintptr_t)span->start);
    if (span->count == 0 || offset <= -(int64_t)bytes ||
        offset >= (int64_t)domain_span_bytes(d, span->count))
        return NULL;
    const int64_t index = (offset - (int64_t)WINDOW_GAP / 2) / (int64_t)domain_pitch(d);
    return &d->members[span->members[MIN(MAX(index, 0), span->count - 1)]];
}

static const domain_member *owner_of(const tr_domain *d, uintptr_t low, size_t bytes) {
    const domain_member *owner = &d->members[d->me];
    if (low - (uintptr_t)owner->window < d->window_bytes)
        return owner;
    owner = owner_in(d, &d->near, low, bytes);
    return owner ? owner : owner_in(d, &d->far, low, bytes);
}

window_fit window_find(tr_runtime *rt, const void *low, size_t bytes, window_place *place) {
    /* Acquire: pairs with the releases in domain.c. */
    for (const tr_domain *d = atomic_load_explicit(&rt->domains, memory_order_acquire); d;
         d = atomic_load_explicit(&d->next, memory_order_acquire)) {
        const domain_member *owner = d->buffer_count ? owner_of(d, (uintptr_t)low, bytes) : NULL;
        if (!owner)
            continue;
        const int64_t offset = (int64_t)((uintptr_t)low - (uintptr_t)owner->window);
        const window_buffer *b = buffer_at(d, offset);
        const int64_t first = offset - (int64_t)b->offset, end = first + (int64_t)bytes;
        *place = (window_place){d, owner, b, first, end - 1};
        return first >= 0 && end <= (int64_t)b->bytes ? IN_A_BUFFER : OUT_OF_BOUNDS;
    }
    return NOT_A_WINDOW;
}

window_fit window_find_view(tr_runtime *rt, const tr_tensor *view, window_place *place) {
    /* Unsigned, so that a view that is not valid gives nonsense and no overflow. */
    const uint64_t size = (uint64_t)tr_dtype_size(view->dtype);
    uint64_t below = 0, above = 0;
    for (int d = 0; d < view->rank; d++) {
        const uint64_t reach = ((uint64_t)view->shape[d] - 1) * (uint64_t)view->stride[d];
        if (view->stride[d] < 0)
            below -= reach;
        else
            above += reach;
    }
    return window_find(rt, (const char *)view->data - below * size, (below + above + 1) * size,
                       place);
}

void window_describe(const window_place *place, message *m) {
    message_add(m, "window \"%s\" bytes %" PRId64 "..%" PRId64 " of rank %d", place->buffer->name,
                place->first, place->last, place->owner->rank);
    if (place->first < 0 || place->last >= (int64_t)place->buffer->bytes)
        message_add(m, ", which has %zu bytes", place->buffer->bytes);
}

/* ---- Peers ---- */

static bool is_mine(const window_place *place) {
    return place->owner == &place->domain->members[place->domain->me];
}

static __attribute__((cold, noreturn, noinline)) void refuse_peer(tr_ctx *k, window_fit fit,
                                                                  const window_place *place,
                                                                  int rank, const char *function,
                                                                  const char *site) {
    const int size = k->executor->rt->world->size;
    message m = {0};
    if (rank < 0 || rank >= size) {
        message_add(&m, "there is no rank %d; the ranks are 0 to %d", rank, size - 1);
    } else if (fit == NOT_A_WINDOW) {
        message_add(&m, "the address is in no window; it must come from tr_domain_buffer");
    } else if (fit == OUT_OF_BOUNDS || !is_mine(place)) {
        message_add(&m, "it needs bytes inside this rank's window, not %s",
                    fit == OUT_OF_BOUNDS ? "outside it: " : "");
        window_describe(place, &m);
    } else {
        message_add(&m, "rank %d is not in the domain of %s", rank, place->domain->terms.text);
    }
    tr_fail(k, "%s at %s: %s", function, site ? site : "?", m.text);
}

static inline void *twin(tr_ctx *k, const void *mine, window_fit fit, const window_place *place,
                         int rank, const char *function, const char *site) {
    if (fit != IN_A_BUFFER || !is_mine(place) ||
        (unsigned)rank >= (unsigned)k->executor->rt->world->size ||
        place->domain->member_of_rank[rank] < 0)
        refuse_peer(k, fit, place, rank, function, site);
    return domain_peer(place->domain, mine, place->domain->member_of_rank[rank]);
}

/* Whether the view has elements, and none so large a size or stride that it might overflow. */
static bool is_plain(const tr_tensor *t) {
    bool plain = !t->fault && tr_dtype_size(t->dtype) && (unsigned)t->rank <= TR_MAX_RANK;
    for (int d = 0; plain && d < t->rank; d++)
        plain = (uint64_t)t->shape[d] - 1 < 1 << 26 && (uint64_t)t->stride[d] < 1 << 26;
    return plain;
}

static __attribute__((noinline)) window_fit find_any_view(tr_ctx *k, const tr_tensor *view,
                                                          window_place *place, const char *site) {
    char fault[128];
    if (!tr_valid(view, fault, sizeof fault) || !view)
        tr_fail(k, "tr_peer at %s: the view is not valid: %s", site ? site : "?", fault);
    if (tr_element_count(view) > 0)
        return window_find_view(k->executor->rt, view, place);
    /* An empty view needs only to be near its buffer. */
    return window_find(k->executor->rt, view->data, 1, place) ? IN_A_BUFFER : NOT_A_WINDOW;
}

tr_tensor tr_peer_at(tr_ctx *k, const tr_tensor *mine, int rank, const char *site) {
    window_place place;
    const window_fit fit = mine && is_plain(mine) ? window_find_view(k->executor->rt, mine, &place)
                                                  : find_any_view(k, mine, &place, site);
    void *data = twin(k, mine->data, fit, &place, rank, "tr_peer", site);
    tr_tensor theirs = *mine;
    theirs.data = data;
    return theirs;
}

int32_t *tr_peer_signal_at(tr_ctx *k, const int32_t *mine, int rank, const char *site) {
    window_place place;
    const window_fit fit = window_find(k->executor->rt, mine, sizeof *mine, &place);
    return twin(k, mine, fit, &place, rank, "tr_peer_signal", site);
}

/* ---- Signals ---- */

static bool refuse_signal(tr_runtime *rt, tr_ctx *k, tr_status status, const message *why) {
    if (k) {
        context_report(k, status, "%s", why->text);
        context_abandon(k);
    }
    error_report(&rt->error, status, "tr_raise: %s", why->text);
    return true;
}

static __attribute__((cold, noinline)) bool
refuse_place(tr_runtime *rt, tr_ctx *k, const window_place *place, const char *problem) {
    message why = {0};
    message_add(&why, "%s: ", problem);
    window_describe(place, &why);
    return refuse_signal(rt, k, k ? TR_ERR_KERNEL : TR_ERR_ARGUMENT, &why);
}

bool window_route_signal(tr_runtime *rt, tr_ctx *k, int32_t *signal, bool writes, tr_update update,
                         int32_t value) {
    window_place place;
    const window_fit fit = window_find(rt, signal, sizeof *signal, &place);
    if (fit == OUT_OF_BOUNDS)
        return refuse_place(rt, k, &place, "a signal lies outside its window");
    if (fit == NOT_A_WINDOW || is_mine(&place))
        return false;
    /* Refused within a process too, so that what runs there also runs under mpirun. */
    if (!writes)
        return refuse_place(
            rt, k, &place, "a rank can wait for or test only its own signals, and this is not one");
    if (place.domain->reach == IN_ONE_PROCESS)
        return false;
    message why;
    why.length = 0;
    const tr_status status = notify_process(&place, signal, update, value, &why);
    return status == TR_OK || refuse_signal(rt, k, status, &why);
}
