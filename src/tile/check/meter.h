/* What a profile learns from a simulated core's instructions: counters, and when pipes are busy. */
#ifndef TILERUN_TILE_CHECK_METER_H
#define TILERUN_TILE_CHECK_METER_H

#include "profile/profile.h"
#include "tile/check/timeline.h"

typedef struct meter {
    profile_core *core;
    staged_record *record; /* of the running kernel */
    int64_t began_ns;
    double clock_ghz;
    double counts[MAX_COUNTERS];
    pipe_record busy[CORE_PIPES]; /* the stretch that each is in */
} meter;

/* With commas between them; or NULL for a group that the model knows nothing of. */
const char *meter_counter_names(int group);

/* The record names its task and core already. */
void meter_begin(meter *m, profile_core *core, staged_record *record, int64_t began_ns,
                 double clock_ghz);

/* Times are in cycles since the kernel began. */
void meter_instruction(meter *m, const issued *instruction, double start, double end);

void meter_end(meter *m, int64_t ended_ns);

#endif
