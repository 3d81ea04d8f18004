/* Checks every reference between records, turns ticks into nanoseconds, and builds the indexes. */
#include "profile/read.h"

#include <stdlib.h>
#include <string.h>
#include <tilerun/sync.h>

/* 52 days. Sums of two times cannot overflow, and JavaScript holds them exactly. */
#define LATEST_NS 0x1p52

#define COMPARE_FIELD(a, b, field)                                                                 \
    if ((a)->field != (b)->field)                                                                  \
    return (a)->field < (b)->field ? -1 : 1

#define SORT(v, compare)                                                                           \
    ((v)->count ? qsort((v)->items, (v)->count, sizeof *(v)->items, compare) : (void)0)

typedef struct linker {
    profile *p;
    int64_t first_tick;
    double ns_per_tick;
} linker;

static int64_t to_ns(const linker *l, int64_t ticks) {
    const double ns = (double)(int64_t)((uint64_t)ticks - (uint64_t)l->first_tick) * l->ns_per_tick;
    return (int64_t)(MIN(MAX(ns, 0), LATEST_NS) + 0.5);
}

static void link_times(const linker *l, int64_t *start, int64_t *end) {
    *start = to_ns(l, *start);
    *end = to_ns(l, *end);
    *end = MAX(*start, *end);
}

static bool is_task(const linker *l, uint64_t task) { return task < l->p->tasks.count; }

/* For the records that a kernel makes as it runs. */
static bool is_kernel_call(const linker *l, uint64_t task, uint32_t core) {
    return is_task(l, task) && core < l->p->cores.count && origin_of(l->p, task)->kernel_count;
}

/* A counting sort of positions. `task` is a field of the first record. */
static bool index_by_task(by_task *index, size_t tasks, const void *task, size_t stride,
                          size_t count) {
    index->first = calloc(tasks + 2, sizeof *index->first);
    index->members = calloc(count + 1, sizeof *index->members);
    if (!index->first || !index->members)
        return false;
#define TASK_AT(i) (*(const uint64_t *)((const char *)task + (i)*stride))
    for (size_t i = 0; i < count; i++)
        index->first[TASK_AT(i) + 2]++;
    for (size_t t = 0; t < tasks; t++)
        index->first[t + 2] += index->first[t + 1];
    for (size_t i = 0; i < count; i++)
        index->members[index->first[TASK_AT(i) + 1]++] = (uint32_t)i;
    return true;
}

#define INDEX(index, v, field)                                                                     \
    index_by_task(index, p->tasks.count, (v)->count ? &(v)->items->field : NULL,                   \
                  sizeof *(v)->items, (v)->count)

static const char *link_clock_and_cores(linker *l) {
    profile *p = l->p;
    if (p->clocks.count < 2)
        return "is damaged: its clock is missing";
    const clock_record first = p->clocks.items[0], last = p->clocks.items[p->clocks.count - 1];
    if (first.ticks < 0 || first.ns < 0 || last.ticks < first.ticks || last.ns < first.ns)
        return "is damaged: its clock runs backwards";
    p->epoch_ns = first.ns;
    l->first_tick = first.ticks;
    l->ns_per_tick = last.ticks > first.ticks
                         ? (double)(last.ns - first.ns) / (double)(last.ticks - first.ticks)
                         : 1;
    if (p->cores.count != p->header.core_count)
        return "is damaged: its cores are not those that its header counts";
    EACH(core, &p->cores) {
        if (core->type > CORE_TYPE_GPU || core->thread >= p->header.thread_count)
            return "is damaged: a core has an unknown type or scheduler";
    }
    return NULL;
}

static int compare_texts(const void *left, const void *right) {
    const profile_text *a = left, *b = right;
    COMPARE_FIELD(a, b, id);
    return 0;
}

static bool is_site(const profile *p, uint32_t id) { return id == NO_TEXT || id < p->texts.count; }

static const char *link_texts(linker *l) {
    profile *p = l->p;
    SORT(&p->texts, compare_texts);
    EACH(text, &p->texts) {
        if (text->id != text - p->texts.items)
            return "is damaged: a name is missing or repeated";
    }
    char *names = p->counter_lists.count ? p->counter_lists.items->text : NULL;
    while (names && *names && p->counter_count < MAX_COUNTERS)
        p->counter_names[p->counter_count++] = strsep(&names, ",");
    EACH(scope, &p->scopes) {
        if (!is_site(p, scope->site))
            return "is damaged: a scope has an unknown site";
    }
    EACH(origin, &p->origins) {
        bool known = is_site(p, origin->site) && origin->kernel_count <= 3;
        for (uint32_t k = 0; known && k < origin->kernel_count; k++)
            known = is_site(p, origin->kernels[k]);
        if (!known)
            return "is damaged: a task has an unknown kernel or site";
    }
    return NULL;
}

static bool number_kernels(profile *p, origin_record *origin) {
    for (uint32_t k = 0; k < origin->kernel_count; k++)
        if (!name_table_add(&p->kernels, text_of(p, origin->kernels[k]), &origin->kernels[k]))
            return false;
    return true;
}

static const char *link_tasks(linker *l) {
    profile *p = l->p;
    EACH(task, &p->tasks) {
        if (task->origin >= p->origins.count)
            return "is damaged: a task has an unknown origin";
    }
    bool *is_used = calloc(p->origins.count + 1, sizeof *is_used), has_memory = is_used;
    for (size_t t = 0; has_memory && t < p->tasks.count; t++) {
        const uint32_t origin = p->tasks.items[t].origin;
        has_memory = is_used[origin] || number_kernels(p, &p->origins.items[origin]);
        is_used[origin] = true;
    }
    for (size_t i = 0; has_memory && i < p->origins.count; i++)
        if (!is_used[i])
            p->origins.items[i].kernel_count = 0;
    free(is_used);
    return has_memory ? NULL : profile_out_of_memory;
}

static int compare_pauses(const void *left, const void *right) {
    const pause_record *a = left, *b = right;
    COMPARE_FIELD(a, b, task);
    COMPARE_FIELD(a, b, block);
    COMPARE_FIELD(a, b, start);
    COMPARE_FIELD(a, b, end);
    return 0;
}

static const char *link_blocks(linker *l) {
    profile *p = l->p;
    EACH(b, &p->blocks) {
        if (!is_kernel_call(l, b->task, b->core))
            return "is damaged: a block has an unknown task or core";
        link_times(l, &b->start, &b->end);
        b->dispatch = to_ns(l, b->dispatch);
        b->finish = to_ns(l, b->finish);
    }
    EACH(pause, &p->pauses) {
        if (!is_kernel_call(l, pause->task, pause->core))
            return "is damaged: a pause has an unknown task or core";
        link_times(l, &pause->start, &pause->end);
    }
    EACH(pipe, &p->pipes) {
        if (!is_kernel_call(l, pipe->task, pipe->core) || pipe->pipe >= TR_PIPE_ALL)
            return "is damaged: a pipe's record has an unknown task, core or pipe";
        link_times(l, &pipe->start, &pipe->end);
    }
    EACH(c, &p->counters) {
        if (!is_kernel_call(l, c->task, c->core))
            return "is damaged: counters have an unknown task or core";
    }
    SORT(&p->pauses, compare_pauses);
    return INDEX(&p->blocks_of, &p->blocks, task) && INDEX(&p->pauses_of, &p->pauses, task)
               ? NULL
               : profile_out_of_memory;
}

static int compare_consumers(const void *left, const void *right) {
    const edge_record *a = left, *b = right;
    COMPARE_FIELD(a, b, consumer);
    COMPARE_FIELD(a, b, producer);
    return 0;
}

static const char *link_edges(linker *l) {
    profile *p = l->p;
    bool in_order = true;
    EACH(edge, &p->edges) {
        if (!is_task(l, edge->consumer) || !is_task(l, edge->producer))
            return "is damaged: an edge has an unknown task";
        if (edge->producer >= edge->consumer)
            return "is damaged: a task depends on a later one";
        in_order &= edge == p->edges.items || edge[-1].consumer <= edge->consumer;
    }
    if (!in_order)
        SORT(&p->edges, compare_consumers);

    uint32_t *last_consumer = calloc(p->tasks.count + 1, sizeof *last_consumer);
    if (!last_consumer)
        return profile_out_of_memory;
    size_t distinct = 0;
    EACH(edge, &p->edges) {
        if (last_consumer[edge->producer] != edge->consumer)
            p->edges.items[distinct++] = *edge;
        last_consumer[edge->producer] = (uint32_t)edge->consumer;
    }
    p->edges.count = distinct;
    free(last_consumer);

    if (!INDEX(&p->producers, &p->edges, consumer) || !INDEX(&p->consumers, &p->edges, producer))
        return profile_out_of_memory;
    for (size_t i = 0; i < p->edges.count; i++) {
        p->producers.members[i] = (uint32_t)p->edges.items[p->producers.members[i]].producer;
        p->consumers.members[i] = (uint32_t)p->edges.items[p->consumers.members[i]].consumer;
    }
    return NULL;
}

static bool link_phase_list(const linker *l, phase_list *list, uint32_t last_phase) {
    EACH(phase, list) {
        if (phase->phase > last_phase)
            return false;
        link_times(l, &phase->start, &phase->end);
    }
    return true;
}

static const char *link_phases(linker *l) {
    bool known = link_phase_list(l, &l->p->orchestrator, PHASE_WAIT);
    for (uint32_t i = 0; known && i < l->p->header.thread_count; i++)
        known = link_phase_list(l, &l->p->scheduler[i], PHASE_IDLE);
    return known ? NULL : "is damaged: it has a phase of an unknown kind";
}

int64_t dumped_bytes(const dump_record *d) {
    int64_t bytes = tr_dtype_size(d->dtype);
    if (bytes == 0 || d->rank > TR_MAX_RANK)
        return -1;
    for (uint32_t i = 0; i < d->rank; i++)
        if (d->shape[i] < 0 || __builtin_mul_overflow(bytes, d->shape[i], &bytes))
            return -1;
    return bytes;
}

static int compare_pieces(const void *left, const void *right) {
    const dump_piece *a = left, *b = right;
    COMPARE_FIELD(a, b, record.task);
    COMPARE_FIELD(a, b, record.stage);
    COMPARE_FIELD(a, b, record.index);
    COMPARE_FIELD(a, b, record.offset);
    COMPARE_FIELD(a, b, position);
    return 0;
}

static const char *link_dumps(linker *l) {
    EACH(piece, &l->p->dumps) {
        dump_record *d = &piece->record;
        if (!is_task(l, d->task) || d->stage > AFTER_COMPLETION || d->role < TR_ARG_IN ||
            d->role > TR_ARG_PARAM || dumped_bytes(d) < 0 ||
            d->bytes & (uint64_t)(tr_dtype_size(d->dtype) - 1))
            return "is damaged: a dumped argument is impossible";
    }
    SORT(&l->p->dumps, compare_pieces);
    return NULL;
}

const char *profile_link(profile *p) {
    const char *(*const steps[])(linker *) = {
        link_clock_and_cores, link_texts,  link_tasks, link_blocks,
        link_edges,           link_phases, link_dumps};
    linker l = {.p = p};
    const char *fault = NULL;
    for (size_t i = 0; !fault && i < sizeof steps / sizeof *steps; i++)
        fault = steps[i](&l);
    return fault;
}
