#include "tile/check/drains.h"

#include "tile/remote.h"

/* Past so many separate ranges, further ones go unrecorded, much as a real cache would evict. */
enum { MAX_CACHED_SPANS = 4096 };

#define FLUSH_MEND "add tr_flush(k, address, bytes) or tr_flush_all(k) after the store"

void drains_clear(drains *d) {
    for (int pipe = 0; pipe < CORE_PIPES; pipe++)
        d->last_store[pipe].number = 0;
    d->last_load.number = d->last_single_shot.number = 0;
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

void drains_check_bypass(const drains *d, tr_ctx *k, const pipe_access *a) {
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
    drains_check_bypass(d, k, a);
    if (a->kind != ACCESS_READ && a->is_put && a->chunks == 1)
        d->last_single_shot = *a;
    else if (a->kind != ACCESS_READ)
        d->last_store[a->pipe] = *a;
    else if (argument_holding(k, a->bytes.start, ~(1U << TR_ARG_IN)) >= 0 ||
             argument_holding(k, a->bytes.start, 1U << TR_ARG_IN) < 0)
        d->last_load = *a;
    return true;
}

bool drains_flush(drains *d, address_range bytes) {
    return d->cached.count == 0 || spans_remove(&d->cached, bytes);
}

/* A signal that is being sent, or with none the kernel's end. */
typedef struct leaving {
    const int32_t *signal;
    const char *site;
} leaving;

static void describe_event(message *m, const tr_ctx *k, leaving event) {
    window_part part;
    if (!event.signal)
        message_add(m, "the kernel can end, and the next task start,");
    else if (remote_find_signal(runtime_of(k), event.signal, &part))
        message_add(m, "%s  tr_notify can reach rank %d", event.site, part.rank);
    else
        message_add(m, "%s  this signal can be seen", event.site);
}

static void describe_store(message *m, const tr_ctx *k, const pipe_access *store, leaving event) {
    describe_event(m, k, event);
    message_add(m, " before this store has landed:\n  ");
    access_describe(m, k, store);
    message_add(m, "\n  add tr_pipe_barrier(k, TR_PIPE_ALL) %s",
                event.signal ? "between them" : "before the kernel returns");
}

static __attribute__((noreturn, cold, noinline)) void
report_store(tr_ctx *k, const pipe_access *store, leaving event) {
    message m = {0};
    describe_store(&m, k, store, event);
    findings_fail(k, event.signal ? "race" : "undrained store", "%s", m.text);
}

static __attribute__((noreturn, cold, noinline)) void report_cached(const drains *d, tr_ctx *k,
                                                                    leaving event) {
    /* The oldest, since the order of addresses differs from run to run. */
    const marked_span *oldest = d->cached.items;
    for (size_t i = 1; i < d->cached.count; i++)
        if (d->cached.items[i].number < oldest->number)
            oldest = &d->cached.items[i];
    message m = {0};
    describe_event(&m, k, event);
    message_add(&m, " while this store is still in the scalar unit's cache:\n  ");
    describe_cached(&m, k, oldest);
    findings_fail(k, "unflushed scalar store", "%s\n  " FLUSH_MEND, m.text);
}

static void check_stores(const drains *d, const timeline *t, tr_ctx *k, leaving event) {
    for (int pipe = 0; pipe < CORE_PIPES; pipe++)
        if (is_in_flight(t, &d->last_store[pipe]))
            report_store(k, &d->last_store[pipe], event);
    if (d->cached.count > 0)
        report_cached(d, k, event);
}

/* Devices have only been seen to win this race, so the run goes on as if it had been won. */
static void excuse_single_shot(const drains *d, timeline *t, findings *f, tr_ctx *k,
                               leaving event) {
    message m = {0};
    describe_store(&m, k, &d->last_single_shot, event);
    findings_warn(f, k, event.site, "possible race",
                  "%s\n  a put of one chunk passes on the device, but nothing makes it", m.text);
    moment landed = timeline_drained(t, TR_PIPE_MTE3);
    landed.cycles = 0; /* the checker must not change the time */
    timeline_hold(t, TR_PIPE_S, &landed);
}

/* Only a warning: the signal may have nothing to do with those bytes. */
static void warn_of_load(const drains *d, findings *f, tr_ctx *k, leaving event) {
    message m = {0};
    describe_event(&m, k, event);
    message_add(&m, " before this load has finished:\n  ");
    access_describe(&m, k, &d->last_load);
    findings_warn(f, k, event.site, "possible race",
                  "%s\n  if the signal lets others overwrite those bytes, add "
                  "tr_pipe_barrier(k, TR_PIPE_ALL) between them",
                  m.text);
}

void drains_check_signal(const drains *d, timeline *t, findings *f, tr_ctx *k,
                         const int32_t *signal, const char *site) {
    const leaving event = {signal, site};
    check_stores(d, t, k, event);
    if (is_in_flight(t, &d->last_single_shot))
        excuse_single_shot(d, t, f, k, event);
    if (is_in_flight(t, &d->last_load))
        warn_of_load(d, f, k, event);
}

void drains_check_exit(const drains *d, const timeline *t, tr_ctx *k) {
    check_stores(d, t, k, (leaving){0});
    if (is_in_flight(t, &d->last_single_shot))
        report_store(k, &d->last_single_shot, (leaving){0});
}
