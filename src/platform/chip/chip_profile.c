/* What a chip's cores and schedulers write to a profile. None of it takes virtual time, or draws a
 * random number, so the schedule is the same without it. */
#include "platform/chip/model.h"

static int64_t ticks(const chip *c, int64_t ns) { return ns / c->spec->profiling_tick_ns; }

tr_status chip_open_profile(chip *c) {
    const int group = c->rt->options.profile.counters;
    if (group && !meter_counter_names(group))
        return graph_refuse(c->rt, TR_ERR_ARGUMENT,
                            "%s cannot fill counter group %d, since it models no banks or caches; "
                            "it has 1, 2, 4, 5 and 7",
                            c->spec->simulator, group);
    core_record cores[MAX_CLUSTERS * CORES_PER_CLUSTER];
    for (int i = 0; i < c->core_count; i++)
        cores[i] = (core_record){c->cores[i].kind == TR_CUBE ? CORE_TYPE_CUBE : CORE_TYPE_VECTOR,
                                 (uint32_t)(c->cores[i].scheduler - c->schedulers)};
    tr_status status = profiling_open(
        c->rt,
        (profile_machine){.platform = c->spec->simulator,
                          .transport = c->spec->host_maps_memory ? &shared_mapping : &host_shadow,
                          .core_count = c->core_count,
                          .thread_count = c->scheduler_count,
                          .cores = cores,
                          .tick_ns = c->spec->profiling_tick_ns,
                          .counter_names = meter_counter_names(group),
                          .seed = c->rt->options.seed});
    if (status != TR_OK || !c->rt->profiling)
        return status;
    /* The launch arguments: each core finds its ring once, by its place on the chip. */
    profile *p = c->rt->profiling->profile;
    for (int i = 0; i < c->core_count; i++)
        c->cores[i].profile = &p->cores[i];
    for (int i = 0; i < c->scheduler_count && p->level >= LEVEL_SCHEDULER; i++)
        c->schedulers[i].phases = &p->threads[i];
    return TR_OK;
}

static uint64_t number_of(const core *c, const task *t) {
    return profiling_note(c->chip->rt, t)->number;
}

void core_profile_dispatched(core *c, uint64_t dispatch_id) {
    c->profile->dispatched_at[dispatch_id % CORE_RING_SLOTS] = ticks(c->chip, c->chip->events->now);
}

void core_profile_begin(core *c) {
    staged_record *slot = profile_slot(c->profile, c->latched.id);
    *slot = (staged_record){.block = {.task = number_of(c, c->latched.task),
                                      .block = (uint32_t)c->latched.block,
                                      .core = c->profile->id}};
    meter_begin(&c->meter, c->profile, slot, c->began, c->chip->spec->clock_ghz);
}

void core_profile_unblocked(core *c) {
    const block_record *b = &c->meter.record->block;
    if (c->profile->level >= LEVEL_KERNELS)
        pool_write(&c->profile->thread->pauses, pause_record, b->task, b->block, b->core,
                   ticks(c->chip, c->blocked_since), ticks(c->chip, c->chip->events->now));
}

void core_profile_finished(core *c, const dispatch *d) {
    profile_commit(c->profile, profile_slot(c->profile, d->id), number_of(c, d->task),
                   (uint32_t)d->block, c->profile->dispatched_at[d->id % CORE_RING_SLOTS],
                   ticks(c->chip, c->chip->events->now));
    if (d->block + 1 == d->task->call->blocks)
        count_one(&c->profile->thread->tasks_done);
}

void scheduler_profile_turn(scheduler *s, int64_t scan_ns, uint32_t dispatched) {
    const int64_t now = s->chip->events->now;
    profile_switch(s->phases, s->completed ? PHASE_COMPLETE : PHASE_SCAN, ticks(s->chip, now));
    s->phases->phase.tasks = s->completed;
    profile_switch(s->phases, PHASE_DISPATCH, ticks(s->chip, now + scan_ns));
    s->phases->phase.tasks = dispatched;
    profile_switch(s->phases, PHASE_IDLE, ticks(s->chip, now + s->spent));
}
