/* The summary, as text. Users' names come last on a line, where no width can upset the columns. */
#include "report/run.h"

#include <inttypes.h>
#include <stdlib.h>

enum { MOST_ROWS = 20, PATH_SHOWN = 6 };

typedef struct figure {
    char text[32];
} figure;

static figure with_unit(double value, double step, const char *const units[4]) {
    int unit = 0;
    for (; unit < 3 && value >= 999.5; unit++)
        value /= step;
    figure f;
    snprintf(f.text, sizeof f.text, "%.*f %s",
             unit == 0 || value >= 99.95 ? 0
             : value >= 9.995            ? 1
                                         : 2,
             value, units[unit]);
    return f;
}

#define TIME(ns) with_unit((double)(ns), 1000, (const char *[]){"ns", "us", "ms", "s"}).text
#define BYTES(n) with_unit((double)(n), 1024, (const char *[]){"B", "KiB", "MiB", "GiB"}).text

static double percent(double part, double whole) { return whole > 0 ? 100 * part / whole : 0; }
static const char *plural(size_t count) { return count == 1 ? "" : "s"; }

static void print_plain(FILE *to, const char *text) {
    for (const unsigned char *c = (const unsigned char *)text; *c; c++) {
        if (c[0] == 0xc2 && c[1] >= 0x80 && c[1] < 0xa0)
            fprintf(to, "\\u%04x", *++c);
        else if (*c < ' ' || *c == 0x7f)
            fprintf(to, *c == '\n' ? "\\n" : "\\x%02x", *c);
        else
            fputc(*c, to);
    }
}

static void end_with_name(FILE *to, const char *name) {
    fputs("  ", to);
    print_plain(to, name);
    fputc('\n', to);
}

static void print_rank(FILE *to, const run *r, const rank *k) {
    if (r->ranks.count > 1)
        fprintf(to, "rank %u: ", k->p.header.rank);
}

static void print_heading(FILE *to, const run *r) {
    fprintf(to, "Profile of %zu task%s on %s", r->task_count, plural(r->task_count),
            r->header.platform);
    if (r->ranks.count > 1)
        fprintf(to, ", %zu ranks", r->ranks.count);
    if (r->header.level)
        fprintf(to, ", level %u: %zu kernel call%s in %s%s", r->header.level, r->block_count,
                plural(r->block_count), TIME(r->end - r->begin),
                r->header.flags & PROFILE_MODELLED ? " (modelled)" : "");
    fputc('\n', to);
}

/* Fills `top` with the kernels that took longest, and returns how many. */
static size_t rank_kernels(const run *r, const kernel_totals *top[MOST_ROWS + 1]) {
    size_t count = 0;
    for (const kernel_totals *k = r->kernels; k < r->kernels + r->kernel_names.names.count; k++) {
        if (k->calls == 0 && k->counted_calls == 0)
            continue;
        size_t place = count;
        for (; place > 0 && (k->busy != top[place - 1]->busy ? k->busy > top[place - 1]->busy
                                                             : k->cycles > top[place - 1]->cycles);
             place--)
            top[place] = top[place - 1];
        top[place] = k;
        count = MIN(count + 1, MOST_ROWS);
    }
    return count;
}

static void print_kernels(FILE *to, const run *r) {
    const kernel_totals *top[MOST_ROWS + 1];
    const size_t shown = rank_kernels(r, top);
    double busy = 0, blocked = 0;
    size_t count = 0;
    for (const kernel_totals *k = r->kernels; k < r->kernels + r->kernel_names.names.count; k++)
        busy += k->busy, blocked += k->blocked, count += k->calls > 0;
    fprintf(to, "\nTime per kernel\n%10s%7s%10s%10s%10s%s%s  kernel\n", "total", "share", "calls",
            "mean", "longest", blocked ? "   blocked" : "", r->path.count ? "   on path" : "");
    for (size_t i = 0; i < shown; i++) {
        const kernel_totals *k = top[i];
        fprintf(to, "%10s%6.1f%%%10" PRIu64 "%10s%10s", TIME(k->busy), percent(k->busy, busy),
                k->calls, TIME(k->busy / (double)MAX(k->calls, 1)), TIME(k->longest));
        if (blocked)
            fprintf(to, "%10s", TIME(k->blocked));
        if (r->path.count)
            fprintf(to, "%10s", TIME(k->on_path));
        end_with_name(to, k->name);
    }
    if (count > shown)
        fprintf(to, "  and %zu more; the page lists up to 1,000\n", count - shown);
}

static void print_cores(FILE *to, const run *r, const rank *k, core_type type) {
    double busy = 0, least = 100, most = 0;
    size_t count = 0;
    for (size_t core = 0; core < k->p.cores.count; core++) {
        if (k->p.cores.items[core].type != type)
            continue;
        const double share =
            percent((double)core_track(k, core)->busy, (double)(r->end - r->begin));
        busy += share, least = MIN(least, share), most = MAX(most, share), count++;
    }
    if (count == 0)
        return;
    fputs("  ", to);
    print_rank(to, r, k);
    fprintf(to, "%zu %s%s: %.1f%% busy", count, core_type_name(type), plural(count),
            busy / (double)count);
    fprintf(to, count > 1 ? " (from %.1f%% to %.1f%%)\n" : "\n", least, most);
}

static void print_threads(FILE *to, const run *r, const rank *k) {
    const double span = (double)(k->end - k->begin);
    /* A GPU's thread blocks schedule themselves, and record no phases. */
    const bool is_gpu = k->p.cores.count > 0 && k->p.cores.items[0].type == CORE_TYPE_GPU;
    if (r->header.level >= 3 && !is_gpu) {
        fputs("  ", to);
        print_rank(to, r, k);
        fputs("schedulers:", to);
        double rest = 100;
        for (uint32_t phase = 0; phase <= PHASE_IDLE; phase++) {
            double share =
                percent(time_in_phase(k, SCHEDULER_TRACK, phase), span * k->p.header.thread_count);
            /* A chip's scheduler records nothing before its first turn or after its last. */
            if (phase == PHASE_IDLE && r->header.flags & PROFILE_MODELLED)
                share = MAX(rest, 0);
            rest -= share;
            fprintf(to, " %.1f%% %s%c", share, scheduler_phase_name(phase),
                    phase < PHASE_IDLE ? ',' : '\n');
        }
    }
    if (r->header.level >= 4) {
        double calls = 0;
        for (uint32_t phase = 0; phase < PHASE_WAIT_FOR_ROOM; phase++)
            calls += time_in_phase(k, SUBMITTER_TRACK, phase);
        const double room = time_in_phase(k, SUBMITTER_TRACK, PHASE_WAIT_FOR_ROOM);
        const double waits = time_in_phase(k, SUBMITTER_TRACK, PHASE_WAIT);
        fputs("  ", to);
        print_rank(to, r, k);
        fprintf(to,
                "submitter: %.1f%% own code, %.1f%% submitting, %.1f%% on a full ring, %.1f%% "
                "waiting for tasks\n",
                percent(MAX(span - MAX(calls, room) - waits, 0), span),
                percent(MAX(calls - room, 0), span), percent(room, span), percent(waits, span));
    }
}

static void print_utilisation(FILE *to, const run *r) {
    fputs("\nCore utilisation\n", to);
    EACH(k, &r->ranks) {
        print_cores(to, r, k, CORE_TYPE_CUBE);
        print_cores(to, r, k, CORE_TYPE_VECTOR);
        print_cores(to, r, k, CORE_TYPE_CPU);
        print_cores(to, r, k, CORE_TYPE_GPU);
        print_threads(to, r, k);
    }
}

static void print_path(FILE *to, const run *r) {
    fputs("\nCritical path\n", to);
    if (r->path.count == 0) {
        fputs("  unknown: dependencies are recorded from level 2\n", to);
        return;
    }
    const rank *k = r->path_rank;
    fputs("  ", to);
    print_rank(to, r, k);
    fprintf(to, "%zu task%s with %s in kernels, %.1f%% of the run\n", r->path.count,
            plural(r->path.count), TIME(r->path_work),
            percent((double)r->path_work, (double)(r->end - r->begin)));
    for (size_t i = 0; i < r->path.count; i++) {
        if (i == PATH_SHOWN / 2 && r->path.count > PATH_SHOWN + 1) {
            fprintf(to, "%10s  %zu more\n", "...", r->path.count - PATH_SHOWN);
            i = r->path.count - PATH_SHOWN / 2;
        }
        const uint32_t t = r->path.items[i];
        const task_facts *task = &k->tasks[t];
        fprintf(to, "%10s  task %u  ", TIME(task->work), t);
        print_plain(to, slice_name(k, task->last.track, task->last.slice));
        end_with_name(to, text_of(&k->p, origin_of(&k->p, t)->site));
    }
}

static void print_scopes(FILE *to, const run *r) {
    bool has_heading = false;
    EACH(k, &r->ranks) {
        EACH(s, &k->p.scopes) {
            if (!has_heading)
                fprintf(to, "\nRing peaks per scope\n%10s%10s%10s%10s%10s%7s  scope\n", "tasks",
                        "window", "heap", "heap size", "opened", "depth");
            has_heading = true;
            fprintf(to, "%10" PRIu64 "%10" PRIu64 "%10s%10s%10" PRIu64 "%7u  ", s->peak_tasks,
                    s->task_window, BYTES(s->peak_heap_bytes), BYTES(s->heap_bytes),
                    s->times_opened, s->depth);
            print_rank(to, r, k);
            print_plain(to, s->site == NO_TEXT ? "the whole run" : text_of(&k->p, s->site));
            fputc('\n', to);
        }
    }
}

static void print_counters(FILE *to, const run *r) {
    const profile *p = &r->ranks.items->p;
    const kernel_totals *top[MOST_ROWS + 1];
    const size_t shown = rank_kernels(r, top);
    if (p->counters.count == 0)
        return;
    fprintf(to, "\nCounters of group %u, mean per call%s\n%12s", p->header.counter_group,
            p->header.flags & PROFILE_MODELLED ? " (modelled)" : "", "cycles");
    int widths[MAX_COUNTERS] = {0};
    for (int c = 0; c < p->counter_count; c++) {
        const int length = (int)strnlen(p->counter_names[c], 64);
        widths[c] = MAX(length + 2, 12);
        fprintf(to, "%*s", widths[c] - length, "");
        print_plain(to, p->counter_names[c]);
    }
    end_with_name(to, "kernel");
    for (size_t i = 0; i < shown; i++) {
        const double calls = (double)MAX(top[i]->counted_calls, 1);
        fprintf(to, "%12.0f", (double)top[i]->cycles / calls);
        for (int c = 0; c < p->counter_count; c++)
            fprintf(to, "%*.0f", widths[c], (double)top[i]->counters[c] / calls);
        end_with_name(to, top[i]->name);
    }
}

typedef struct remarks {
    FILE *to;
    const run *r;
    const rank *k; /* or NULL for a remark on all of them */
    size_t count;
} remarks;

/* A run's error is several lines, which stay so. */
static void print_remark(void *state, const char *remark) {
    remarks *list = state;
    char *lines = strdup(remark);
    fputs(list->count++ ? "  " : "\nNotes\n  ", list->to);
    if (list->k)
        print_rank(list->to, list->r, list->k);
    for (char *rest = lines; rest && *rest;) {
        fputs(rest == lines ? "" : "\n  ", list->to);
        print_plain(list->to, strsep(&rest, "\n"));
    }
    fputc('\n', list->to);
    free(lines);
}

static void print_unfinished(remarks *list) {
    const profile *p = &list->k->p;
    size_t count = 0, first = 0;
    for (size_t t = p->tasks.count; t-- > 0;)
        if (is_unfinished(list->k, t))
            count++, first = t;
    if (count == 0)
        return;
    char text[160];
    snprintf(text, sizeof text, "%zu task%s left no record of running: %s. The first:", count,
             plural(count),
             p->header.flags & PROFILE_MAY_DROP ? "dropped, skipped, failed or never finished"
                                                : "skipped, failed or never finished");
    print_remark(list, text);
    fprintf(list->to, "    task %zu  ", first);
    print_plain(list->to, p->kernels.names.items[func_id_of(p, first, 0)]);
    end_with_name(list->to, text_of(p, origin_of(p, first)->site));
}

static void print_notes(FILE *to, const run *r) {
    remarks list = {to, r, NULL, 0};
    profile_remark_on_model(&r->ranks.items->p, print_remark, &list);
    EACH(k, &r->ranks) {
        list.k = k;
        profile_remarks(&k->p, print_remark, &list);
        if (r->header.level)
            print_unfinished(&list);
    }
}

static void print_verdict(FILE *to, const run *r) {
    static const char *const meanings[] = {
        "cores were running kernels",
        "cores were idle while tasks waited for other tasks, signals or a wait of the program",
        "cores were idle while ready tasks waited to be started",
        "cores were idle while tasks that could have run had not been submitted"};
    static const char *const advice[] = {
        "Speed up the kernels at the top of the table, or spread them over more cores.",
        "Shorten the critical path: split its tasks, or let fewer of them share bytes or waits.",
        "Give each task more work, so that fewer are needed.",
        "Submit sooner: do less between submits, use fewer and larger tasks, or replay a graph."};
    static const char *const doubts[] = {
        NULL,
        "Level 1 shows when cores were idle but not why, so the last three shares are guesses.\n"
        "  Level 2 adds dependencies, and level 4 submit times.",
        "Level 2 has no submit times, so the split between scheduler and submitter is a guess.\n"
        "  Level 4 has them.",
        "Level 3 has no submit times, so the split between scheduler and submitter is a guess.\n"
        "  Level 4 has them.",
        NULL};
    fprintf(to, "\nVerdict: limited by %s%s\n", limit_name(r->verdict), verdict_doubt(r));
    for (int l = 0; l < LIMITS; l++)
        fprintf(to, "%7.1f%%  %s\n", 100 * r->shares[l], meanings[l]);
    double on_full_ring = 0, span = 0;
    EACH(k, &r->ranks) {
        on_full_ring += time_in_phase(k, SUBMITTER_TRACK, PHASE_WAIT_FOR_ROOM);
        span += (double)(k->end - k->begin);
    }
    fprintf(to, "  %s\n",
            r->verdict == BY_SUBMITTER && on_full_ring > span / 2
                ? "A full ring held it back for most of the run: raise task_window or heap_bytes."
                : advice[r->verdict]);
    if (r->verdict == BY_SCHEDULER && !(r->header.flags & PROFILE_MODELLED))
        fputs("  A worker that another program keeps off its CPU counts here too.\n", to);
    if (r->has_unfinished)
        fputs("  This covers only the kernels that finished; see the notes.\n", to);
    if (doubts[r->header.level])
        fprintf(to, "  %s\n", doubts[r->header.level]);
}

void print_summary(FILE *to, const run *r) {
    print_heading(to, r);
    if (r->block_count) {
        print_kernels(to, r);
        print_utilisation(to, r);
        print_path(to, r);
    }
    print_scopes(to, r);
    print_counters(to, r);
    print_notes(to, r);
    if (r->block_count)
        print_verdict(to, r);
    else
        fprintf(to, "\nNo verdict: %s.\n",
                r->header.level ? "no kernel finished"
                                : "times are recorded by --enable-l2-swimlane");
}
