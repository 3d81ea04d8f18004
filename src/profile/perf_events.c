#include "profile/perf_events.h"

#include <errno.h>
#include <linux/perf_event.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

typedef struct perf_counter {
    const char *name;
    uint32_t type;
    uint64_t config;
    unsigned groups; /* a bit for each that it is in */
} perf_counter;

#define GROUP(n) (1U << (n))
#define CACHE_READS(cache, result)                                                                 \
    PERF_TYPE_HW_CACHE, PERF_COUNT_HW_CACHE_##cache | PERF_COUNT_HW_CACHE_OP_READ << 8 |           \
                            PERF_COUNT_HW_CACHE_RESULT_##result << 16

/* The nearest thing to each of the chips' groups. Nothing stands for group 7, the unified buffer.
 */
static const perf_counter counters[] = {
    {"cycles", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES, 0},
    {"instructions", PERF_TYPE_HARDWARE, PERF_COUNT_HW_INSTRUCTIONS, GROUP(1) | GROUP(2)},
    {"branches", PERF_TYPE_HARDWARE, PERF_COUNT_HW_BRANCH_INSTRUCTIONS, GROUP(1)},
    {"branch_misses", PERF_TYPE_HARDWARE, PERF_COUNT_HW_BRANCH_MISSES, GROUP(1) | GROUP(6)},
    {"frontend_stall_cycles", PERF_TYPE_HARDWARE, PERF_COUNT_HW_STALLED_CYCLES_FRONTEND,
     GROUP(2) | GROUP(6)},
    {"backend_stall_cycles", PERF_TYPE_HARDWARE, PERF_COUNT_HW_STALLED_CYCLES_BACKEND,
     GROUP(2) | GROUP(6)},
    {"cache_references", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CACHE_REFERENCES, GROUP(4) | GROUP(8)},
    {"cache_misses", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CACHE_MISSES, GROUP(4) | GROUP(8)},
    {"dtlb_read_misses", CACHE_READS(DTLB, MISS), GROUP(4)},
    {"l1d_reads", CACHE_READS(L1D, ACCESS), GROUP(5)},
    {"l1d_read_misses", CACHE_READS(L1D, MISS), GROUP(5) | GROUP(8)},
};

static bool add_counter(perf_reader *r, const perf_counter *counter) {
    /* A pinned group is never taken off the PMU unnoticed: it fails to read instead. */
    struct perf_event_attr wanted = {.type = counter->type,
                                     .size = sizeof wanted,
                                     .config = counter->config,
                                     .read_format = PERF_FORMAT_GROUP,
                                     .pinned = r->count == 0,
                                     .exclude_kernel = 1,
                                     .exclude_hv = 1};
    long file = syscall(SYS_perf_event_open, &wanted, 0L, -1L,
                        r->count > 0 ? (long)r->files[0] : -1L, PERF_FLAG_FD_CLOEXEC);
    if (file >= 0)
        r->files[r->count++] = (int)file;
    return file >= 0;
}

void perf_close(perf_reader *r) {
    while (r->count > 0)
        close(r->files[--r->count]);
    r->thread = NULL;
}

bool perf_plan_group(int group, perf_plan *plan, message *names, message *note) {
    const perf_counter *end = counters + sizeof counters / sizeof *counters;
    unsigned known = 0;
    for (const perf_counter *c = counters; c < end; c++)
        known |= c->groups;
    if (!(known & GROUP(group)))
        return false;
    perf_reader trial = {0};
    if (!add_counter(&trial, &counters[0])) {
        message_add(note, "no counters were recorded: %s (perf_event_open: %s)",
                    errno == EACCES || errno == EPERM
                        ? "this user may not read them; see /proc/sys/kernel/perf_event_paranoid"
                        : "this machine has no hardware counters",
                    strerror(errno));
        return true;
    }
    plan->counters[plan->count++] = &counters[0];
    for (const perf_counter *c = counters; c < end; c++) {
        if (!(c->groups & GROUP(group)))
            continue;
        if (add_counter(&trial, c)) {
            message_add(names, "%s%s", plan->count > 1 ? "," : "", c->name);
            plan->counters[plan->count++] = c;
        } else {
            message_add(note, "%s%s", note->length ? ", " : "this machine cannot count ", c->name);
        }
    }
    perf_close(&trial);
    return true;
}

bool perf_add(perf_reader *r, const perf_plan *plan, int sign, counter_record *to) {
    /* The submitter and its stand-in take turns as worker 0. */
    static _Thread_local char this_thread;
    if (r->thread != &this_thread) {
        perf_close(r);
        r->thread = &this_thread;
        while (r->count < plan->count && add_counter(r, plan->counters[r->count])) {
        }
    }
    uint64_t read_out[2 + MAX_COUNTERS]; /* how many, then each */
    ssize_t bytes = (ssize_t)sizeof *read_out * (1 + plan->count);
    if (r->count < plan->count || read(r->files[0], read_out, sizeof read_out) != bytes)
        return false;
    to->total_cycles += (uint64_t)sign * read_out[1];
    for (int i = 1; i < plan->count; i++)
        to->counters[i - 1] += (uint64_t)sign * read_out[1 + i];
    return true;
}
