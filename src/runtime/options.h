#ifndef TILERUN_RUNTIME_OPTIONS_H
#define TILERUN_RUNTIME_OPTIONS_H

#include "base/error.h"
#include "graph/world.h"
#include "tile/chip.h"

typedef struct launch {
    /* Given. */
    bool runs_ranks; /* for tr_run_ranks, not tr_open */
    outside *outside;
    /* Worked out. */
    const chip_spec *chip; /* for a simulator */
    bool is_cuda, is_crowded, has_memory_limit;
} launch;

/* Fills each unset option from the environment or its default, or says why one is wrong. `ranks`
 * becomes those in this process, and a simulator's `threads` its cores. */
tr_status options_complete(tr_options *options, launch *how, message *why);

#endif
