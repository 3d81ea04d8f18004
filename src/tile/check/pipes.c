#include "tile/check/pipes.h"

#include "tile/check/drains.h"
#include "tile/check/hazards.h"
#include "tile/check/meter.h"
#include "tile/check/polls.h"
#include "tile/check/shadow.h"
#include "tile/check/written.h"

#include <stdlib.h>

struct pipes {
    const chip_spec *chip;
    findings *findings; /* NULL with the checker off */

    /* The rest starts afresh with each kernel. */
    bool is_manual;
    meter *meter;
    timeline time;
    double transfers_end, fifo_transfer_ends; /* the last with global memory, in cycles */
    history accesses;
    span_set written[PLACE_GLOBAL];
    polls polls;

    /* Only with manual sync. */
    raised_flags flags;
    drains drains;
    moment mte3_barrier, fix_barrier; /* the last on each pipe, for a fence to wait for */
    moment landed;
};

pipes *pipes_create(const chip_spec *chip, findings *f) {
    pipes *p = calloc(1, sizeof *p);
    if (p) {
        p->chip = chip;
        p->findings = f;
    }
    return p;
}

void pipes_destroy(pipes *p) {
    if (!p)
        return;
    history_destroy(&p->accesses);
    for (int buffer = 0; buffer < PLACE_GLOBAL; buffer++)
        free(p->written[buffer].items);
    free(p->flags.items);
    free(p->drains.cached.items);
    free(p);
}

static void require_memory(tr_ctx *k, bool had_memory) {
    if (had_memory)
        return;
    context_report(k, TR_ERR_MEMORY, "no memory to follow its pipes");
    context_abandon(k);
}

static bool checks_sync(const pipes *p) { return p->is_manual && p->findings; }
static double nanoseconds(const pipes *p, double cycles) { return cycles / p->chip->clock_ghz; }

void pipes_begin(pipes *p, tr_ctx *k, meter *m) {
    p->meter = m;
    p->is_manual = context_kernel(k).manual_sync;
    p->time = (timeline){0};
    p->transfers_end = p->fifo_transfer_ends = 0;
    history_clear(&p->accesses);
    for (int buffer = 0; buffer < PLACE_GLOBAL; buffer++)
        p->written[buffer].count = 0;
    polls_clear(&p->polls);
    k->local.pokes = false;
    p->flags.count = 0;
    drains_clear(&p->drains);
    p->mte3_barrier = p->fix_barrier = (moment){0};
}

/* ---- Instructions ---- */

static void remember(pipes *p, tr_ctx *k, const pipe_access *a) {
    if (history_is_full(&p->accesses)) {
        history_forget(&p->accesses, a->number - HISTORY_LIMIT / 2);
        if (p->is_manual)
            findings_warn(p->findings, k, a->site, "partial check",
                          "%s  over %d different regions have been touched since the last "
                          "tr_pipe_barrier(k, TR_PIPE_ALL)\n  accesses more than %d apart are "
                          "not compared",
                          a->site, HISTORY_LIMIT, HISTORY_LIMIT / 2);
    }
    require_memory(k, history_add(&p->accesses, a));
}

static void before_access(pipes *p, tr_ctx *k, const pipe_access *a) {
    if (p->findings && a->reads && a->place != PLACE_GLOBAL)
        written_check(&p->written[a->place], p->findings, k, a);
    if (!p->is_manual)
        hazards_await(&p->accesses, p->chip, &p->time, a);
    else if (p->findings)
        hazards_check(&p->accesses, &p->time, &p->flags, p->findings, k, a);
}

static void after_access(pipes *p, tr_ctx *k, const pipe_access *a) {
    /* With automatic sync only time is at stake, and S has ended before it queues more. */
    if (p->is_manual ? p->findings != NULL : a->pipe != TR_PIPE_S)
        remember(p, k, a);
    if (a->place == PLACE_GLOBAL) {
        p->transfers_end = MAX(p->transfers_end, a->ends);
        if (checks_sync(p))
            require_memory(k, drains_note(&p->drains, k, a));
    } else if (p->findings && !a->reads) {
        require_memory(k, written_add(&p->written[a->place], &a->bytes));
    }
}

void pipes_notice_poll(pipes *p, tr_ctx *k, const issued *instruction) {
    polls_check(&p->polls, k, instruction);
}

void pipes_issue(pipes *p, tr_ctx *k, const issued *instruction) {
    pipe_access accesses[MAX_TOUCHES];
    const int count = accesses_of(instruction, !k->local.in_fifo, accesses);
    for (int i = 0; i < count; i++)
        before_access(p, k, &accesses[i]);
    const double starts = timeline_next_start(&p->time, instruction->pipe);
    const double ends = timeline_run(&p->time, instruction);
    if (PROFILING(p->meter))
        meter_instruction(p->meter, instruction, starts, ends);
    if (k->local.in_fifo)
        p->fifo_transfer_ends = ends;
    for (int i = 0; i < count; i++) {
        accesses[i].number = timeline_number_access(&p->time, instruction->pipe);
        accesses[i].ends = ends;
        after_access(p, k, &accesses[i]);
    }
}

void pipes_check_copy(pipes *p, tr_ctx *k, const issued *copy) {
    pipe_access accesses[MAX_TOUCHES];
    const int count = checks_sync(p) ? accesses_of(copy, true, accesses) : 0;
    for (int i = 0; i < count; i++) {
        hazards_check(&p->accesses, &p->time, &p->flags, p->findings, k, &accesses[i]);
        drains_check_bypass(&p->drains, k, &accesses[i]);
    }
}

/* ---- The calls of sync.h ---- */

void pipes_set_flag(pipes *p, tr_ctx *k, flag_name flag, const char *site) {
    if (p->is_manual)
        require_memory(k, flags_set(&p->flags, &p->time, p->findings, k, flag, site));
}

void pipes_wait_flag(pipes *p, tr_ctx *k, flag_name flag, const char *site) {
    if (p->is_manual)
        flags_wait(&p->flags, &p->time, p->findings, k, flag, site);
}

void pipes_claim_flag(pipes *p, tr_ctx *k, flag_name flag, const char *user, const char *site) {
    if (checks_sync(p))
        flags_claim(&p->flags, k, flag, user, site);
}

void pipes_barrier(pipes *p, tr_pipe pipe) {
    /* S is in order already, and only a flag puts its own accesses before another pipe's. */
    if (!p->is_manual || pipe == TR_PIPE_S)
        return;
    if (pipe == TR_PIPE_ALL) {
        timeline_drain_all(&p->time);
        history_clear(&p->accesses);
        return;
    }
    const moment drained = timeline_drained(&p->time, pipe);
    timeline_hold(&p->time, pipe, &drained);
    if (pipe == TR_PIPE_MTE3)
        p->mte3_barrier = drained;
    if (pipe == TR_PIPE_FIX)
        p->fix_barrier = drained;
}

void pipes_store_fence(pipes *p, tr_ctx *k, const char *site) {
    timeline_hold(&p->time, TR_PIPE_S, &p->mte3_barrier);
    const pipe_access *store = &p->drains.last_store[TR_PIPE_FIX];
    const bool was_in_flight = is_in_flight(&p->time, store);
    timeline_hold(&p->time, TR_PIPE_S, &p->fix_barrier);
    if (was_in_flight && !is_in_flight(&p->time, store))
        findings_warn(
            p->findings, k, site, "store possibly undrained",
            "%s  tr_store_fence is known to drain MTE3, but not FIX:\n  %s  %s, pipe FIX\n"
            "  use tr_pipe_barrier(k, TR_PIPE_ALL)",
            site, store->site, store->name);
}

void pipes_flush(pipes *p, tr_ctx *k, const void *address, size_t bytes) {
    p->polls.streak = 0;
    const int64_t start = (int64_t)(uintptr_t)address;
    const int64_t end = start + (int64_t)MIN(bytes, (size_t)(INT64_MAX - start));
    require_memory(k, drains_flush(&p->drains, (address_range){start, end}));
}

double pipes_read_clock(pipes *p) {
    enum { READ_CYCLES = 10 };
    timeline_delay(&p->time, TR_PIPE_S, timeline_now(&p->time) + READ_CYCLES);
    return nanoseconds(p, timeline_now(&p->time));
}

/* ---- Leaving the core ---- */

access_number pipes_next_access(const pipes *p) { return p->is_manual ? p->time.accesses + 1 : 0; }
const moment *pipes_landed(const pipes *p) { return &p->landed; }
const span_set *pipes_unflushed(const pipes *p) { return &p->drains.cached; }

/* A FIFO's signal queues behind its slot's transfer: a push's store, or a pop's load. */
static tr_pipe sending_pipe(const tr_ctx *k) {
    return k->local.in_fifo ? (tr_pipe)k->local.fifo_pipe : TR_PIPE_S;
}

double pipes_signal(pipes *p, tr_ctx *k, const int32_t *signal, signal_use use, const char *site,
                    double now) {
    p->polls.streak = 0;
    if (use != SIGNAL_LOOKING)
        polls_clear(&p->polls);
    if (k->local.shadow)
        shadow_kernel_pause(k->local.shadow, k);
    if (use == SIGNAL_SEEN)
        timeline_delay(&p->time, TR_PIPE_S, now * p->chip->clock_ghz);
    if (use == SIGNAL_SENDING && !k->local.in_fifo && !k->local.pokes && checks_sync(p))
        drains_check_signal(&p->drains, &p->time, p->findings, k, signal, site);
    if (checks_sync(p)) /* a wait may be part of tr_take, which also sends */
        p->landed = timeline_drained(&p->time, sending_pipe(k));
    if (use != SIGNAL_SENDING)
        return nanoseconds(p, timeline_now(&p->time));
    if (k->local.in_fifo)
        return nanoseconds(p, MAX(timeline_now(&p->time), p->fifo_transfer_ends));
    if (!p->is_manual)
        timeline_delay(&p->time, TR_PIPE_S, p->transfers_end);
    return nanoseconds(p, timeline_now(&p->time));
}

double pipes_end(pipes *p, tr_ctx *k) {
    if (checks_sync(p)) {
        flags_check_clear(&p->flags, k);
        drains_check_exit(&p->drains, &p->time, k);
    }
    timeline_drain_all(&p->time);
    history_clear(&p->accesses);
    return nanoseconds(p, timeline_now(&p->time));
}
