#include "tile/check/written.h"

/* The first stretch of those bytes that is not in the set; empty if there is none. */
static address_range first_gap(const span_set *set, address_range bytes) {
    const marked_span *span = spans_after(set, bytes.start);
    if (span && span->bytes.start <= bytes.start) {
        bytes.start = MIN(span->bytes.end, bytes.end);
        span = span + 1 < set->items + set->count ? span + 1 : NULL;
    }
    return (address_range){bytes.start, span ? MIN(span->bytes.start, bytes.end) : bytes.end};
}

static bool holds(const span_set *set, address_range bytes) {
    const address_range gap = first_gap(set, bytes);
    return gap.start == gap.end;
}

static __attribute__((cold, noinline)) void report(findings *f, tr_ctx *k, const pipe_access *a,
                                                   address_range gap) {
    message m = {0};
    access_describe(&m, k, a);
    message_add(&m, "\n  nothing in this kernel has written ");
    access_describe_bytes(&m, k, a->place, gap);
    message_add(&m, "\n  load or fill them first, or shrink the tile with tr_set_valid");
    findings_unwritten(f, k, a->site, m.text);
}

void written_check(const span_set *written, findings *f, tr_ctx *k, const pipe_access *a) {
    if (holds(written, (address_range){a->bytes.start, a->bytes.end}))
        return;
    for (int64_t i = 0; i < patch_run_count(&a->bytes); i++) {
        if (!holds(written, patch_run(&a->bytes, i))) {
            report(f, k, a, first_gap(written, patch_run(&a->bytes, i)));
            return;
        }
    }
}

bool written_add(span_set *written, const patch *bytes) {
    if (holds(written, (address_range){bytes->start, bytes->end}))
        return true;
    for (int64_t i = 0; i < patch_run_count(bytes); i++)
        if (!spans_add(written, (marked_span){.bytes = patch_run(bytes, i)}))
            return false;
    return true;
}
