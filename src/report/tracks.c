/* Lays a rank's records out as rows of slices, which the trace, the page and the verdict share. */
#include "report/run.h"

#include <stdlib.h>
#include <tilerun/sync.h>

enum { CALLS_TRACK, ROOM_TRACK, FIRST_SCHEDULER_TRACK };

static void end_stretch(block_walk *w) {
    w->end =
        w->pause < w->last_pause ? MIN(MAX(w->pause->start, w->start), w->block_end) : w->block_end;
}

/* The first of a task's pauses whose block is `block` or later. */
static const pause_record *find_pause(const profile *p, size_t task, uint64_t block) {
    uint32_t low = p->pauses_of.first[task], high = p->pauses_of.first[task + 1];
    while (low < high) {
        const uint32_t middle = low + (high - low) / 2;
        if (p->pauses.items[middle].block < block)
            low = middle + 1;
        else
            high = middle;
    }
    return p->pauses.items + low;
}

block_walk first_stretch(const profile *p, const block_record *b) {
    block_walk w = {.start = b->start, .end = b->end, .block_end = b->end, .core = b->core};
    if (p->pauses.count) {
        w.pause = find_pause(p, b->task, b->block);
        w.last_pause = find_pause(p, b->task, (uint64_t)b->block + 1);
        end_stretch(&w);
    }
    return w;
}

void next_stretch(block_walk *w) {
    w->done = w->pause == w->last_pause;
    if (w->done)
        return;
    w->start = MIN(MAX(w->pause->end, w->end), w->block_end);
    w->core = w->pause++->core;
    end_stretch(w);
}

/* Each core is followed by its pipes, if the profile has any. */
static size_t tracks_per_core(const profile *p) { return p->pipes.count ? 1 + TR_PIPE_ALL : 1; }

track *core_track(const rank *k, size_t core) {
    return &k->tracks[FIRST_SCHEDULER_TRACK + k->p.header.thread_count +
                      core * tracks_per_core(&k->p)];
}

PRINTF_LIKE(3, 4) static void name_track(track *t, track_kind kind, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    t->kind = kind;
    vsnprintf(t->name, sizeof t->name, format, arguments);
    va_end(arguments);
}

static void name_tracks(rank *k) {
    static const char *const pipes[] = {"S", "V", "M", "MTE1", "MTE2", "MTE3", "FIX"};
    name_track(&k->tracks[CALLS_TRACK], SUBMITTER_TRACK, "submitter");
    name_track(&k->tracks[ROOM_TRACK], SUBMITTER_TRACK, "ring full");
    for (uint32_t i = 0; i < k->p.header.thread_count; i++)
        name_track(&k->tracks[FIRST_SCHEDULER_TRACK + i], SCHEDULER_TRACK, "scheduler %u", i);
    for (size_t i = 0; i < k->p.cores.count; i++) {
        const char *type = core_type_name(k->p.cores.items[i].type);
        name_track(core_track(k, i), CORE_TRACK, "%s %zu", type, i);
        for (size_t pipe = 0; pipe + 1 < tracks_per_core(&k->p); pipe++)
            name_track(core_track(k, i) + 1 + pipe, PIPE_TRACK, "%s %zu %s", type, i, pipes[pipe]);
    }
}

static bool add_slice(track *t, int64_t start, int64_t end, uint32_t what, uint64_t task) {
    return vector_push(&t->slices, (slice){start, end, what, (uint32_t)task});
}

/* Which kernel of a MIX task a pipe worked for. */
static uint32_t kernel_on_core(const profile *p, const pipe_record *pipe) {
    const origin_record *origin = origin_of(p, pipe->task);
    if (origin->kernel_count <= 1)
        return 0;
    const bool is_cube = p->cores.items[pipe->core].type == CORE_TYPE_CUBE;
    uint32_t kernel = 0;
    while (kernel + 1 < origin->kernel_count && (origin->on_cube >> kernel & 1) != is_cube)
        kernel++;
    /* The second vector kernel runs on the second of a cluster's two vector cores. */
    const uint32_t *first = p->blocks_of.members + p->blocks_of.first[pipe->task];
    for (uint32_t i = 0; i < MIN(member_count(&p->blocks_of, pipe->task), 256); i++)
        if (p->blocks.items[first[i]].core == pipe->core)
            return p->blocks.items[first[i]].block % origin->kernel_count;
    return kernel;
}

static bool fill_tracks(rank *k) {
    const profile *p = &k->p;
    bool fits = true;
    EACH(phase, &p->orchestrator) {
        track *t = &k->tracks[phase->phase == PHASE_WAIT_FOR_ROOM ? ROOM_TRACK : CALLS_TRACK];
        fits = fits && add_slice(t, phase->start, phase->end, phase->phase, NO_TASK);
    }
    for (uint32_t i = 0; i < p->header.thread_count; i++) {
        track *t = &k->tracks[FIRST_SCHEDULER_TRACK + i];
        EACH(phase, &p->scheduler[i]) {
            fits = fits && add_slice(t, phase->start, phase->end, phase->phase, NO_TASK);
        }
    }
    EACH(b, &p->blocks) {
        EACH_STRETCH(w, p, b) {
            fits = fits && add_slice(core_track(k, w.core), w.start, w.end, b->block, b->task);
        }
    }
    EACH(pipe, &p->pipes) {
        fits = fits && add_slice(core_track(k, pipe->core) + 1 + pipe->pipe, pipe->start, pipe->end,
                                 kernel_on_core(p, pipe), pipe->task);
    }
    return fits;
}

static int compare_slices(const void *left, const void *right) {
    const slice *a = left, *b = right;
    const int64_t order = a->start != b->start ? a->start - b->start
                          : a->end != b->end   ? a->end - b->end
                                               : (int64_t)a->task - b->task;
    return (order > 0) - (order < 0);
}

/* The clocks of a host's cores may differ by a few ticks, so a slice can seem to begin early. */
static void put_in_order(track *t) {
    slice *s = t->slices.items;
    for (size_t i = 1; i < t->slices.count; i++)
        if (s[i].start < s[i - 1].start) {
            qsort(s, t->slices.count, sizeof *s, compare_slices);
            break;
        }
    for (size_t i = 0; i < t->slices.count; i++) {
        s[i].start = MAX(s[i].start, i ? s[i - 1].end : 0);
        s[i].end = MAX(s[i].start, s[i].end);
        t->busy += s[i].end - s[i].start;
    }
}

static void place_tasks(rank *k, const track *t) {
    EACH(s, &t->slices) {
        task_facts *task = &k->tasks[s->task];
        if (!task->first.track || s->start < task->first.slice->start)
            task->first = (slice_place){t, s};
        if (!task->last.track || s->end >= task->last.slice->end)
            task->last = (slice_place){t, s};
    }
}

bool build_tracks(rank *k) {
    const size_t count = FIRST_SCHEDULER_TRACK + k->p.header.thread_count +
                         k->p.cores.count * tracks_per_core(&k->p);
    k->tracks = calloc(count, sizeof *k->tracks);
    if (!k->tracks)
        return false;
    k->track_count = count;
    name_tracks(k);
    if (!fill_tracks(k))
        return false;
    for (size_t i = 0; i < count; i++)
        put_in_order(&k->tracks[i]);
    for (size_t core = 0; core < k->p.cores.count; core++)
        place_tasks(k, core_track(k, core));
    return true;
}

const char *slice_name(const rank *k, const track *t, const slice *s) {
    return t->kind == SUBMITTER_TRACK ? orchestrator_phase_name(s->what)
           : t->kind == SCHEDULER_TRACK
               ? scheduler_phase_name(s->what)
               : k->p.kernels.names.items[func_id_of(&k->p, s->task, s->what)];
}

double time_in_phase(const rank *k, track_kind kind, uint32_t phase) {
    double sum = 0;
    for (const track *t = k->tracks; t < k->tracks + k->track_count; t++)
        for (size_t i = 0; t->kind == kind && i < t->slices.count; i++) {
            const slice *s = &t->slices.items[i];
            if (s->what == phase)
                sum += (double)MAX(MIN(s->end, k->end) - MAX(s->start, k->begin), 0);
        }
    return sum;
}
