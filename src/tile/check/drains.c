#include "tile/check/drains.h"

/* Past so many separate ranges, further ones go unrecorded, much as a real cache would evict. */
enum { MAX_CACHED_SPANS = 4096 };

#define FLUSH_MEND "add tr_flush(k, address, bytes) or tr_flush_all(k) after the store"

void drains_clear(drains *d) {
    for (int pipe = 0; pipe < CORE_PIPES; pipe++)
        d->last_store[pipe].number = 0;
    d->last_load.number = 0;
    d->cached.count = 0;
}

static void describe_cached(message *m, const tr_ctx *k, const marked_span *span) {
    message_add(m, "%s  %s, pipe S, writes ", span->site, span->name);
    access_describe_bytes(m, k, PLACE_GLOBAL, span->bytes);
}

static __attribute__((noreturn, cold, noinline)) void report_bypass(tr_ctx *k, const pipe_access *a,
                                                                    const marked_span *span) {
    message m = {0};
    access_describe(&m, k, a);
    message_add(&m, ", while this store is still in the scalar unit's cache:\n  ");
    describe_cached(&m, k, span);
    findings_fail(k, "unflushed scalar store", "%s\n  " FLUSH_MEND, m.text);
}

static void check_bypass(const drains *d, tr_ctx *k, const pipe_access *a) {
    const marked_span *span = spans_after(&d->cached, a->bytes.start);
    for (; span && span < d->cached.items + d->cached.count && span->bytes.start < a->bytes.end;
         span++) {
        const patch cached = patch_of_range(span->bytes);
        address_range shared;
        if (patches_meet(&cached, &a->bytes, &shared))
            report_bypass(k, a, span);
    }
}

bool drains_note(drains *d, tr_ctx *k, const pipe_access *a) {
    if (a->pipe == TR_PIPE_S)
        return a->kind == ACCESS_READ || d->cached.count >= MAX_CACHED_SPANS ||
               spans_add(
                   &d->cached,
                   (marked_span){{a->bytes.start, a->bytes.end}, a->name, a->site, a->number});
    check_bypass(d, k, a);
    if (a->kind != ACCESS_READ)
        d->last_store[a->pipe] = *a;
    else if (argument_holding(k, a->bytes.start, ~(1U << TR_ARG_IN)) >= 0 ||
             argument_holding(k, a->bytes.start, 1U << TR_ARG_IN) < 0)
        d->last_load = *a;
    return true;
}

bool drains_flush(drains *d, address_range bytes) {
    return d->cached.count == 0 || spans_remove(&d->cached, bytes);
}

/* `site` is that of a signal, or NULL at the kernel's end. */
static void describe_event(message *m, const char *site) {
    if (site)
        message_add(m, "%s  this signal can be seen", site);
    else
        message_add(m, "the kernel can end, and the next task start,");
}

static __attribute__((noreturn, cold, noinline)) void
report_store(tr_ctx *k, const pipe_access *store, const char *site) {
    message m = {0};
    describe_event(&m, site);
    message_add(&m, " before this store has landed:\n  ");
    access_describe(&m, k, store);
    findings_fail(k, site ? "race" : "undrained store",
                  "%s\n  add tr_pipe_barrier(k, TR_PIPE_ALL) %s", m.text,
                  site ? "between them" : "before the kernel returns");
}

static __attribute__((noreturn, cold, noinline)) void report_cached(const drains *d, tr_ctx *k,
                                                                    const char *site) {
    /* The oldest, since the order of addresses differs from run to run. */
    const marked_span *oldest = d->cached.items;
    for (size_t i = 1; i < d->cached.count; i++)
        if (d->cached.items[i].number < oldest->number)
            oldest = &d->cached.items[i];
    message m = {0};
    describe_event(&m, site);
    message_add(&m, " while this store is still in the scalar unit's cache:\n  ");
    describe_cached(&m, k, oldest);
    findings_fail(k, "unflushed scalar store", "%s\n  " FLUSH_MEND, m.text);
}

static void check_stores(const drains *d, const timeline *t, tr_ctx *k, const char *site) {
    for (int pipe = 0; pipe < CORE_PIPES; pipe++)
        if (is_in_flight(t, &d->last_store[pipe]))
            report_store(k, &d->last_store[pipe], site);
    if (d->cached.count > 0)
        report_cached(d, k, site);
}

void drains_check_signal(const drains *d, const timeline *t, findings *f, tr_ctx *k,
                         const char *site) {
    check_stores(d, t, k, site);
    if (!is_in_flight(t, &d->last_load))
        return;
    /* Only a warning: the signal may have nothing to do with those bytes. */
    message m = {0};
    describe_event(&m, site);
    message_add(&m, " before this load has finished:\n  ");
    access_describe(&m, k, &d->last_load);
    findings_warn(f, k, site, "possible race",
                  "%s\n  if the signal lets others overwrite those bytes, add "
                  "tr_pipe_barrier(k, TR_PIPE_ALL) between them",
                  m.text);
}

void drains_check_exit(const drains *d, const timeline *t, tr_ctx *k) {
    check_stores(d, t, k, NULL);
}
