/* The host CPU's own counters, for the thread that reads them. */
#ifndef TILERUN_PROFILE_PERF_EVENTS_H
#define TILERUN_PROFILE_PERF_EVENTS_H

#include "base/error.h"
#include "profile/format.h"

/* Those of a group's counters that this machine has. Cycles come first. */
typedef struct perf_plan {
    int count; /* 0 if it cannot even count cycles */
    const struct perf_counter *counters[1 + MAX_COUNTERS];
} perf_plan;

/* Zeroed is closed. */
typedef struct perf_reader {
    int count;
    int files[1 + MAX_COUNTERS];
    const void *thread; /* that they count */
} perf_reader;

/* Returns false if a CPU has nothing like that group. Otherwise adds the counters' names to
 * `names`, and to `note` what the machine lacks. */
bool perf_plan_group(int group, perf_plan *plan, message *names, message *note);

/* Adds `sign` times the calling thread's counts to the record. False if they cannot be read. */
bool perf_add(perf_reader *r, const perf_plan *plan, int sign, counter_record *to);

void perf_close(perf_reader *r);

#endif
