/* Loads the ranks of a run, and adds up what belongs to each task and kernel. */
#include "report/run.h"

#include <stdlib.h>
#include <unistd.h>

#define FURTHEST_APART_NS ((int64_t)1 << 52)

static bool out_of_memory(const char *folder, message *why) {
    message_add(why, "cannot read %s: out of memory", folder);
    return false;
}

static bool add_rank(run *r, const char *folder, message *why) {
    if (!vector_push(&r->ranks, (rank){0}))
        return out_of_memory(folder, why);
    rank *k = &r->ranks.items[r->ranks.count - 1];
    k->folder = strdup(folder);
    return k->folder ? profile_read(&k->p, folder, why) : out_of_memory(folder, why);
}

static bool add_ranks(run *r, const char *folder, message *why) {
    if (access(path_in(folder, PROFILE_FILE).text, F_OK) == 0 ||
        access(path_in(folder, "rank0").text, F_OK) != 0)
        return add_rank(r, folder, why);
    for (uint32_t i = 0; i == 0 || i < r->ranks.items->p.header.rank_count; i++) {
        char name[16];
        snprintf(name, sizeof name, "rank%u", i);
        if (!add_rank(r, path_in(folder, name).text, why))
            return false;
        const profile_header *first = &r->ranks.items->p.header, *h = &r->ranks.items[i].p.header;
        if (h->rank != i || h->rank_count != first->rank_count || h->level != first->level ||
            h->counter_group != first->counter_group || strcmp(h->platform, first->platform)) {
            message_add(why, "%s is not rank %u of the same run as the others",
                        r->ranks.items[i].folder, i);
            return false;
        }
    }
    return true;
}

static bool name_kernels(run *r) {
    EACH(k, &r->ranks) {
        k->kernel_of = calloc(k->p.kernels.names.count + 1, sizeof *k->kernel_of);
        if (!k->kernel_of)
            return false;
        for (size_t i = 0; i < k->p.kernels.names.count; i++)
            if (!name_table_add(&r->kernel_names, k->p.kernels.names.items[i], &k->kernel_of[i]))
                return false;
    }
    r->kernels = calloc(r->kernel_names.names.count + 1, sizeof *r->kernels);
    for (size_t i = 0; r->kernels && i < r->kernel_names.names.count; i++)
        r->kernels[i].name = r->kernel_names.names.items[i];
    return r->kernels;
}

static void add_up_kernels(run *r, rank *k) {
    const profile *p = &k->p;
    k->begin = p->blocks.count ? INT64_MAX : 0;
    EACH(b, &p->blocks) {
        int64_t busy = 0;
        EACH_STRETCH(w, p, b) { busy += w.end - w.start; }
        kernel_totals *kernel = &r->kernels[k->kernel_of[func_id_of(p, b->task, b->block)]];
        kernel->calls++;
        kernel->busy += (double)busy;
        kernel->blocked += (double)(b->end - b->start - busy);
        kernel->longest = MAX(kernel->longest, busy);
        k->blocked += (double)(b->end - b->start - busy);
        k->tasks[b->task].work = MAX(k->tasks[b->task].work, busy);
        k->begin = MIN(k->begin, MIN(b->dispatch, b->start));
        k->end = MAX(k->end, b->end);
    }
    EACH(phase, &p->orchestrator) {
        if (phase->tasks && (phase->phase == PHASE_SUBMIT || phase->phase == PHASE_REPLAY))
            k->begin = MIN(k->begin, phase->start);
    }
    EACH(c, &p->counters) {
        kernel_totals *kernel = &r->kernels[k->kernel_of[func_id_of(p, c->task, c->block)]];
        kernel->counted_calls++;
        kernel->cycles += c->total_cycles;
        for (int i = 0; i < p->counter_count; i++)
            kernel->counters[i] += c->counters[i];
    }
}

/* Producers come before their consumers, so one pass is enough. */
static void find_ready_times(rank *k) {
    for (size_t t = 0; t < k->p.tasks.count; t++) {
        task_facts *task = &k->tasks[t];
        EACH_MEMBER(producer, &k->p.producers, t) {
            const slice_place last = k->tasks[*producer].last;
            if (!last.track || last.slice->end < task->ready)
                continue;
            task->ready = last.slice->end;
            if (!task->first.track)
                task->last = last;
        }
    }
}

static bool analyse(run *r) {
    if (!name_kernels(r))
        return false;
    int64_t epoch_ns = INT64_MAX;
    EACH(k, &r->ranks) { epoch_ns = MIN(epoch_ns, k->p.epoch_ns); }
    EACH(k, &r->ranks) {
        k->offset = MIN(k->p.epoch_ns - epoch_ns, FURTHEST_APART_NS);
        k->tasks = calloc(k->p.tasks.count + 1, sizeof *k->tasks);
        if (!k->tasks || !build_tracks(k))
            return false;
        add_up_kernels(r, k);
        find_ready_times(k);
        if (k->p.blocks.count) {
            r->begin = r->block_count ? MIN(r->begin, k->offset + k->begin) : k->offset + k->begin;
            r->end = MAX(r->end, k->offset + k->end);
        }
        for (size_t t = 0; t < k->p.tasks.count; t++)
            r->has_unfinished |= is_unfinished(k, t);
        r->task_count += k->p.tasks.count;
        r->block_count += k->p.blocks.count;
    }
    return find_critical_path(r) && reach_verdict(r);
}

bool run_load(run *r, const char *folder, message *why) {
    memset(r, 0, sizeof *r);
    if (!add_ranks(r, folder, why))
        return false;
    r->header = r->ranks.items->p.header;
    return analyse(r) || out_of_memory(folder, why);
}

void run_free(run *r) {
    EACH(k, &r->ranks) {
        for (size_t i = 0; i < k->track_count; i++)
            free(k->tracks[i].slices.items);
        free(k->tracks);
        free(k->tasks);
        free(k->kernel_of);
        free(k->folder);
        profile_free(&k->p);
    }
    name_table_free(&r->kernel_names);
    free(r->ranks.items);
    free(r->kernels);
    free(r->path.items);
}
