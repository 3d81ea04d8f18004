/* l2_perf_records.json, with one record on each line. */
#include "profile/export_files.h"

#include <inttypes.h>

enum { DEEPEST_RING = 3 };

typedef struct json_list {
    output *o;
    size_t count;
} json_list;

static inline output *next_line(json_list *list) {
    if (list->count++)
        put(list->o, ",");
    put(list->o, "\n");
    return list->o;
}

static void put_remark(void *list, const char *remark) { put_json_string(next_line(list), remark); }

void put_run_fields(output *o, const profile *p) {
    const profile_header *h = &p->header;
    put_format(o,
               "\"platform\":\"%s\",\"modelled\":%s,\"seed\":%" PRIu64
               ",\"rank\":%u,\"rank_count\":%u,\"may_drop\":%s,\n\"pools\":{",
               h->platform, h->flags & PROFILE_MODELLED ? "true" : "false", h->seed, h->rank,
               h->rank_count, h->flags & PROFILE_MAY_DROP ? "true" : "false");
    json_list pools = {o, 0}, notes = {o, 0};
    EACH(t, &p->totals) {
        put_format(next_line(&pools),
                   "\"%s\":{\"collected\":%" PRIu64 ",\"dropped\":%" PRIu64 ",\"mismatch\":%" PRIu64
                   ",\"device_total\":%" PRIu64 "}",
                   pool_name(t), t->collected, t->dropped, t->mismatch, t->device_total);
    }
    put(o, "},\n\"notes\":[");
    profile_remark_on_model(p, put_remark, &notes);
    profile_remarks(p, put_remark, &notes);
    put(o, "],\n");
}

static void put_fanout(output *o, const profile *p, size_t task) {
    put(o, ",\"fanout\":[");
    EACH_MEMBER(consumer, &p->consumers, task) {
        put_number(o, *consumer);
        put(o, ",");
    }
    o->at -= member_count(&p->consumers, task) > 0; /* the last comma */
    put(o, "],\"fanout_count\":");
    put_number(o, member_count(&p->consumers, task));
    put(o, "}");
}

static void put_block(output *o, const profile *p, const block_record *b) {
    static const char types[][4] = {[CORE_TYPE_VECTOR] = "aiv",
                                    [CORE_TYPE_CUBE] = "aic",
                                    [CORE_TYPE_CPU] = "cpu",
                                    [CORE_TYPE_GPU] = "gpu"};
    const task_record *task = &p->tasks.items[b->task];
    put(o, "{\"task_id\":");
    put_number(o, b->task);
    put(o, ",\"block\":");
    put_number(o, block_number_of(p, b->task, b->block));
    put(o, ",\"func_id\":");
    put_number(o, func_id_of(p, b->task, b->block));
    put(o, ",\"core_id\":");
    put_number(o, b->core);
    put(o, ",\"core_type\":\"");
    put_bytes(o, types[p->cores.items[b->core].type], 3);
    put(o, "\",\"ring_id\":");
    put_number(o, MIN(task->depth, DEEPEST_RING));
    put(o, ",\"start_time_us\":");
    put_us(o, b->start);
    put(o, ",\"end_time_us\":");
    put_us(o, b->end);
    put(o, ",\"duration_us\":");
    put_us(o, b->end - b->start);
    put(o, ",\"dispatch_time_us\":");
    put_us(o, p->header.level >= 2 ? b->dispatch : 0);
    put(o, ",\"finish_time_us\":");
    put_us(o, p->header.level >= 2 ? b->finish : 0);
    put_fanout(o, p, b->task);
}

static void put_tasks(output *o, const profile *p) {
    json_list blocks = {o, 0}, others = {o, 0};
    put(o, "\"tasks\":[");
    for (size_t i = 0; i < p->blocks.count; i++)
        put_block(next_line(&blocks), p, &p->blocks.items[p->blocks_of.members[i]]);
    put(o, "],\n\"tasks_without_blocks\":[");
    for (size_t t = 0; t < p->tasks.count; t++) {
        if (member_count(&p->blocks_of, t))
            continue;
        put(next_line(&others), "{\"task_id\":");
        put_number(o, t);
        put(o, ",\"func_id\":");
        if (origin_of(p, t)->kernel_count)
            put_number(o, func_id_of(p, t, 0));
        else
            put(o, "null");
        put_fanout(o, p, t);
    }
    put(o, "],\n");
}

static void put_phases(output *o, const phase_list *phases, const char *prefix,
                       const char *(*name)(uint32_t)) {
    json_list list = {o, 0};
    put(o, "[");
    EACH(phase, phases) {
        put(next_line(&list), "{\"phase\":\"");
        put(o, prefix);
        put(o, name(phase->phase));
        put(o, "\",\"start_time_us\":");
        put_us(o, phase->start);
        put(o, ",\"end_time_us\":");
        put_us(o, phase->end);
        put(o, ",\"tasks_processed\":");
        put_number(o, phase->tasks);
        put(o, "}");
    }
    put(o, "]");
}

void put_records(output *o, const profile *p) {
    put_format(o, "{\"version\":%u,", p->header.level);
    put_run_fields(o, p);
    json_list names = {o, 0}, threads = {o, 0};
    put(o, "\"callable_id_to_name\":{");
    for (size_t i = 0; i < p->kernels.names.count; i++) {
        put_format(next_line(&names), "\"%zu\":", i);
        put_json_string(o, p->kernels.names.items[i]);
    }
    put(o, "},\n");
    put_tasks(o, p);
    if (p->header.level >= 3) {
        put(o, "\"aicpu_scheduler_phases\":[");
        for (uint32_t i = 0; i < p->header.thread_count; i++)
            put_phases(next_line(&threads), &p->scheduler[i], "", scheduler_phase_name);
        put(o, "],\n");
    }
    if (p->header.level >= 4) {
        put(o, "\"aicpu_orchestrator_phases\":[\n");
        put_phases(o, &p->orchestrator, "orch_", orchestrator_phase_name);
        put(o, "],\n");
    }
    put(o, "\"core_to_thread\":[");
    EACH(core, &p->cores) {
        put_format(o, "%s%u", core == p->cores.items ? "" : ",", core->thread);
    }
    put(o, "]}\n");
}
