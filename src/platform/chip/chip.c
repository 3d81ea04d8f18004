/* A chip as a platform: building it, running its event loop for the submitter, and reporting. */
#include "platform/chip/model.h"
#include "tile/check/shadow.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static chip *chip_of(observer *o) { return (chip *)((char *)o - offsetof(chip, observer)); }

void chip_fault(chip *c, const char *format, ...) {
    message m = {0};
    message_add(&m, "fault in the scheduler of %s: ", c->spec->simulator);
    va_list args;
    va_start(args, format);
    message_add_list(&m, format, args);
    va_end(args);
    graph_report_run(c->rt, TR_ERR_CHECK, &m);
}

static wait_result wait(platform *p, task *t, wait_purpose purpose) {
    chip *c = (chip *)p;
    wait_result result = turns_wait(c, t, purpose);
    if (c->record && purpose == WAIT_FOR_ALL) /* for a program that never closes its runtime */
        run_record_update(c->record, tr_summary(c->rt));
    return result;
}

static void task_submitted(observer *o, const task *t, tr_task_id id) {
    chip *c = chip_of(o);
    /* A replayed graph was built beforehand, and costs the orchestrator nothing. */
    c->submit_ns = task_borrows_call(t)
                       ? 0
                       : chip_random(c, ORCHESTRATION_NS * 9 / 10, ORCHESTRATION_NS * 11 / 10);
    c->simulation->idle_looks = 0;
    dispatch_note_submitted(c, t, id);
    if (c->shadow)
        shadow_task_submitted(c->shadow, t, id);
}

static void task_consumed(observer *o, tr_task_id id) {
    if (chip_of(o)->shadow)
        shadow_task_consumed(chip_of(o)->shadow, id);
}

static void tensor_allocated(observer *o, const tr_tensor *t) {
    if (chip_of(o)->shadow)
        shadow_tensor_allocated(chip_of(o)->shadow, t);
}

static void counter_reached(observer *o, const task *t, const int32_t *counter, int32_t value) {
    if (chip_of(o)->shadow)
        shadow_condition_met(chip_of(o)->shadow, t, counter, value);
}

static void signal_raising(observer *o, const int32_t *signal, tr_update update, int32_t value) {
    if (chip_of(o)->shadow)
        shadow_signal_raising(chip_of(o)->shadow, signal, update, value);
}

static void domain_closed(observer *o, uint64_t serial) {
    if (chip_of(o)->shadow)
        shadow_domain_closed(chip_of(o)->shadow, serial);
}

static uint64_t worker_calls(platform *p, int index) {
    return executor_calls(&((chip *)p)->cores[index].executor);
}

static int64_t modelled_ns(platform *p) { return ((chip *)p)->events->now; }

static void name_waiting(const chip *c, const task *t, const char *what, message *m) {
    message_add(m, "\n  ");
    if (c->rt->world->size > 1)
        message_add(m, "on rank %d, ", c->rt->rank);
    call_describe(t->call, m);
    message_add(m, " %s", what);
}

/* The blocked kernels have been named. On a chip they keep their cores, so name who lacks one. */
static void explain_stall(platform *p, message *m) {
    chip *ch = (chip *)p;
    for (queue_kind kind = 0; kind < QUEUE_KINDS; kind++) {
        if (!ch->ready[kind].first)
            continue;
        name_waiting(ch, ch->ready[kind].first,
                     "is ready, but blocked kernels hold the cores that it needs", m);
        message_add(m, " (the chip has room for %d of its blocks)",
                    dispatch_most_resident(ch, ch->ready[kind].first));
    }
    for (const core *c = ch->cores; c < ch->cores + ch->core_count; c++) {
        if (c->pending.id) {
            name_waiting(ch, c->pending.task,
                         "is ready, but waits for a core behind a blocked kernel", m);
            break;
        }
    }
}

static void summarise(platform *p, message *m) {
    chip *c = (chip *)p;
    if (c->rt->world->size > 1)
        message_add(m, "rank %d of %d on ", c->rt->rank, c->rt->world->size);
    message_add(m, "%s, seed %" PRIu64 ": %" PRIu64 " tasks in a modelled %.1f us, checker %s\n",
                c->spec->simulator, c->rt->options.seed, c->rt->task_count,
                (double)c->events->now / 1000, c->shadow ? "on" : "off");
    message_add(m,
                "%" PRIu64 " dispatches: %" PRIu64 " behind a running kernel, %" PRIu64
                " early; %" PRIu64 " statuses overwritten between polls\n",
                c->dispatches.all, c->dispatches.behind_another, c->dispatches.early,
                c->dispatches.overwritten);
    if (c->rt->closed_on_error)
        message_add(m, "error, which the program never asked tr_wait for: %s\n",
                    c->rt->last_message.text);
    findings_summarise(&c->findings, m);
}

static void close_chip(platform *p) {
    chip *c = (chip *)p;
    if (c->record)
        run_record_close(c->record, tr_summary(c->rt), c->rt->closed_on_error);
    cores_free_contexts(c);
    c->rt->ring.observer = NULL;
    if (c->shadow)
        shadow_destroy(c->shadow);
    findings_destroy(&c->findings);
    free(c->early_candidates.items);
    free(c->cores);
    free(c);
}

static void lay_out(chip *c, int clusters) {
    c->core_count = clusters * CORES_PER_CLUSTER;
    for (int i = 0; i < DMA_CHANNELS; i++)
        c->channels[i] = (channel_actor){.actor.step = channel_step, .chip = c};
    c->scheduler_count = MIN(c->spec->schedulers, clusters);
    for (int i = 0; i < c->scheduler_count; i++) {
        int first = clusters * i / c->scheduler_count * CORES_PER_CLUSTER;
        int end = clusters * (i + 1) / c->scheduler_count * CORES_PER_CLUSTER;
        scheduler *s = &c->schedulers[i];
        *s = (scheduler){.actor.step = scheduler_step,
                         .chip = c,
                         .cores = c->cores + first,
                         .core_count = end - first};
        for (core *at = s->cores; at < c->cores + end; at++) {
            int prefix = c->rt->world->size == 1
                             ? 0
                             : snprintf(at->name, sizeof at->name, "rank %d, ", c->rt->rank);
            at->executor = (executor){.rt = c->rt, .name = at->name + prefix};
            at->actor.step = core_step;
            at->chip = c;
            at->scheduler = s;
            at->kind = (at - c->cores) % CORES_PER_CLUSTER == 0 ? TR_CUBE : TR_VECTOR;
            snprintf(at->name + prefix, sizeof at->name - (size_t)prefix, "%s core %d",
                     at->kind == TR_CUBE ? "cube" : "vector", c->idle_cores[at->kind]++);
        }
    }
}

tr_status chip_open(tr_runtime *rt, const chip_spec *spec) {
    chip *c = calloc(1, sizeof *c);
    if (!c)
        return graph_refuse(rt, TR_ERR_MEMORY, "out of memory");
    c->platform = (platform){.submitted = turns_submitted,
                             .wait = wait,
                             .resume = cores_resume,
                             .worker_calls = worker_calls,
                             .close = close_chip,
                             .rank_begins = turns_begin,
                             .rank_ends = turns_end,
                             .copy_queued = channel_copy_queued,
                             .explain_stall = explain_stall,
                             .summarise = summarise,
                             .modelled_ns = modelled_ns};
    c->observer = (observer){.task_submitted = task_submitted,
                             .task_consumed = task_consumed,
                             .tensor_allocated = tensor_allocated,
                             .signal_used = core_signal_used,
                             .signal_raising = signal_raising,
                             .counter_reached = counter_reached,
                             .domain_closed = domain_closed};
    c->rt = rt;
    c->spec = spec;
    rt->platform = &c->platform;
    rt->ring.observer = &c->observer;
    if (!turns_join(c) || !(c->cores = calloc((size_t)rt->options.threads, sizeof(core))) ||
        (!rt->options.unchecked && !(c->shadow = shadow_create(rt, &c->findings))))
        return graph_refuse(rt, TR_ERR_MEMORY, "out of memory");
    lay_out(c, rt->options.clusters);
    c->record = run_record_open();
    return chip_open_profile(c);
}
