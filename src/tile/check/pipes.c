#include "tile/check/pipes.h"

#include <stdlib.h>

struct pipes {
    const chip_spec *chip;
    findings *findings;
    bool is_manual;
    timeline time;
    raised_flags flags;
    moment fenced;
};

pipes *pipes_create(const chip_spec *chip, findings *f) {
    pipes *p = calloc(1, sizeof *p);
    if (p)
        *p = (pipes){.chip = chip, .findings = f};
    return p;
}

void pipes_destroy(pipes *p) {
    if (p)
        free(p->flags.items);
    free(p);
}

void pipes_begin(pipes *p, tr_ctx *k) {
    p->is_manual = context_kernel(k).manual_sync;
    p->time = (timeline){0};
    p->fenced = (moment){0};
    p->flags.count = 0;
}

void pipes_issue(pipes *p, tr_ctx *k, const issued *instruction) {
    (void)k;
    timeline_run(&p->time, instruction);
    if (!p->is_manual)
        timeline_drain_all(&p->time);
}

void pipes_set_flag(pipes *p, tr_ctx *k, flag_name flag, const char *site) {
    if (p->is_manual && !flags_set(&p->flags, &p->time, p->findings, k, flag, site)) {
        context_report(k, TR_ERR_MEMORY, "no memory to follow its pipes");
        context_abandon(k);
    }
}

void pipes_wait_flag(pipes *p, tr_ctx *k, flag_name flag, const char *site) {
    if (p->is_manual)
        flags_wait(&p->flags, &p->time, p->findings, k, flag, site);
}

void pipes_barrier(pipes *p, tr_pipe pipe) {
    if (pipe == TR_PIPE_ALL) {
        timeline_drain_all(&p->time);
        return;
    }
    const moment drained = timeline_drained(&p->time, pipe);
    timeline_hold(&p->time, pipe, &drained);
    if (pipe == TR_PIPE_MTE3)
        p->fenced = drained;
}

void pipes_store_fence(pipes *p, tr_ctx *k, const char *site) {
    (void)k, (void)site;
    timeline_hold(&p->time, TR_PIPE_S, &p->fenced);
}

void pipes_flush(pipes *p, tr_ctx *k, const void *address, size_t bytes) {
    (void)p, (void)k, (void)address, (void)bytes;
}

double pipes_signal(pipes *p, tr_ctx *k, signal_use use, const char *site, double now) {
    (void)k, (void)site;
    if (use == SIGNAL_SEEN)
        timeline_delay(&p->time, TR_PIPE_S, now * p->chip->clock_ghz);
    return timeline_now(&p->time) / p->chip->clock_ghz;
}

double pipes_end(pipes *p, tr_ctx *k) {
    if (p->findings)
        flags_check_clear(&p->flags, k);
    timeline_drain_all(&p->time);
    return timeline_now(&p->time) / p->chip->clock_ghz;
}
