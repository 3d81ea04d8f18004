/* The simulators: one model of an Ascend chip, run on the submitters' threads in virtual time. */
#ifndef TILERUN_PLATFORM_CHIP_CHIP_H
#define TILERUN_PLATFORM_CHIP_CHIP_H

#include "graph/graph.h"
#include "tile/chip.h"

#define MAX_SIMULATED_RANKS 16

/* Sets rt->platform, or reports to rt->error. */
tr_status chip_open(tr_runtime *rt, const chip_spec *spec);

#endif
