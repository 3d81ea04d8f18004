#include "tile/check/hazards.h"

/* A vector instruction this long has written its first bytes before the next one reads them. */
enum { CHAINED_BYTES = 16 * 256 };

typedef enum order_need {
    NEEDS_NOTHING,
    MAY_NEED_BARRIER,
    MAY_NEED_FLAG,
    NEEDS_BARRIER,
    NEEDS_FLAG
} order_need;

static order_need need_between(const chip_spec *chip, tr_pipe earlier, tr_pipe later) {
    if (earlier != later)
        return NEEDS_FLAG;
    if (later == TR_PIPE_S || (later == TR_PIPE_V && !chip->needs_vector_barrier))
        return NEEDS_NOTHING;
    return later == TR_PIPE_V || later == TR_PIPE_MTE3 ? NEEDS_BARRIER : MAY_NEED_BARRIER;
}

/* Whether its pipe hands it an earlier result in the very same bytes without a barrier. */
static bool is_chained(const pipe_access *a) {
    if (a->pipe == TR_PIPE_V)
        return a->reads && patch_is_contiguous(&a->bytes) && a->bytes.run >= CHAINED_BYTES;
    return a->reads && a->pipe == TR_PIPE_M; /* an accumulation */
}

/* Devices are seen to win two races. One is a store of a tile that S has filled, behind a later
 * flag from another pipe, which S itself queues. The other is V writing what it has only read. */
static order_need need_on_device(const timeline *t, const pipe_access *earlier,
                                 const pipe_access *later, order_need need) {
    if (earlier->pipe == TR_PIPE_S && later->pipe == TR_PIPE_MTE3 && later->place == TR_UB &&
        earlier->number <= t->before_store_flag)
        return MAY_NEED_FLAG;
    if (earlier->pipe == TR_PIPE_V && later->pipe == TR_PIPE_V && earlier->kind == ACCESS_READ)
        return MAY_NEED_BARRIER;
    return need;
}

static uint32_t conflicting_lanes(const history *h, const pipe_access *a) {
    const uint32_t own_kind = ((1U << CORE_PIPES) - 1) << lane_of(a->kind, 0);
    return h->lanes_in_use[a->place] & ~(a->kind == ACCESS_WRITE ? 0 : own_kind);
}

static history_query query_for(const pipe_access *a, int lane) {
    return (history_query){.bytes = &a->bytes,
                           .skips_same = lane == lane_of(ACCESS_WRITE, a->pipe) && is_chained(a)};
}

void hazards_await(const history *h, const chip_spec *chip, timeline *t, const pipe_access *a) {
    for (uint32_t lanes = conflicting_lanes(h, a); lanes; lanes &= lanes - 1) {
        const int lane = __builtin_ctz(lanes);
        const tr_pipe other = lane % CORE_PIPES;
        history_query query = query_for(a, lane);
        query.ending_from = timeline_next_start(t, a->pipe);
        if (t->idle_at[other] < query.ending_from ||
            need_between(chip, other, a->pipe) < NEEDS_BARRIER)
            continue;
        const pipe_access *earlier = history_newest(h, a->place, lane, query);
        if (earlier)
            timeline_delay(t, a->pipe, earlier->ends);
    }
}

static void add_mend(message *m, const raised_flags *flags, tr_pipe earlier, tr_pipe later) {
    const flag_name flag = {earlier, later, flags_free_id(flags, earlier, later)};
    if (earlier == later)
        message_add(m, "add tr_pipe_barrier(k, TR_PIPE_%s) between them", pipe_label(later));
    else if (flag.id < 0)
        message_add(m,
                    "all %d flags from %s to %s are in use, so add tr_pipe_barrier(k, TR_PIPE_ALL) "
                    "between them",
                    TR_FLAG_IDS, pipe_label(earlier), pipe_label(later));
    else
        message_add(m,
                    "add tr_set_flag" FLAG_ARGUMENTS " and then tr_wait_flag" FLAG_ARGUMENTS
                    " between them",
                    FLAG_VALUES(flag), FLAG_VALUES(flag));
}

static __attribute__((cold, noinline)) void report(const raised_flags *flags, findings *f,
                                                   tr_ctx *k, order_need need,
                                                   const pipe_access *earlier,
                                                   const pipe_access *later) {
    message m = {0};
    access_describe(&m, k, later);
    message_add(&m, ", and can start before this has finished:\n  ");
    access_describe(&m, k, earlier);
    address_range shared;
    if (patch_compare(&earlier->bytes, &later->bytes) &&
        patches_meet(&earlier->bytes, &later->bytes, &shared)) {
        message_add(&m, "\n  both touch ");
        access_describe_bytes(&m, k, later->place, shared);
    }
    message_add(&m, "\n  ");
    add_mend(&m, flags, earlier->pipe, later->pipe);
    if (need == NEEDS_FLAG)
        findings_fail(k, "race", "%s", m.text);
    if (need == NEEDS_BARRIER)
        findings_fail(k, "missing barrier", "%s", m.text);
    if (need == MAY_NEED_FLAG)
        findings_warn(f, k, later->site, "possible race",
                      "%s\n  behind a flag from another pipe it passes on the device, but only one "
                      "from S is sure to work",
                      m.text);
    else
        findings_warn(f, k, later->site, "barrier possibly missing", "%s", m.text);
}

void hazards_check(const history *h, const timeline *t, const raised_flags *flags, findings *f,
                   tr_ctx *k, const pipe_access *a) {
    /* The gravest need, and among equals the newest access, whose mend is likeliest to mend all. */
    const pipe_access *worst = NULL;
    order_need worst_need = NEEDS_NOTHING;
    /* Adds commute, but a pipe is not known to keep two of its own apart. */
    const uint32_t own_adds = h->lanes_in_use[a->place] & (uint32_t)(a->kind == ACCESS_ADD)
                                                              << lane_of(ACCESS_ADD, a->pipe);
    for (uint32_t lanes = conflicting_lanes(h, a) | own_adds; lanes; lanes &= lanes - 1) {
        const int lane = __builtin_ctz(lanes);
        const tr_pipe other = lane % CORE_PIPES;
        order_need need =
            own_adds >> lane & 1 ? MAY_NEED_BARRIER : need_between(k->local.chip, other, a->pipe);
        if (need == NEEDS_NOTHING || need < worst_need)
            continue;
        history_query query = query_for(a, lane);
        query.after = timeline_known(t, a->pipe, other);
        const pipe_access *earlier = history_newest(h, a->place, lane, query);
        if (earlier && is_judged_as_device(k))
            need = need_on_device(t, earlier, a, need);
        if (earlier && need >= worst_need &&
            (!worst || need > worst_need || earlier->number > worst->number)) {
            worst = earlier;
            worst_need = need;
        }
    }
    if (worst)
        report(flags, f, k, worst_need, worst, a);
}
