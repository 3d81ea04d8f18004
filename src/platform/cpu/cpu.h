/* The cpu platform: work-stealing workers on the host's cores. */
#ifndef TILERUN_PLATFORM_CPU_CPU_H
#define TILERUN_PLATFORM_CPU_CPU_H

#include "graph/graph.h"

/* Sets rt->platform, or reports to rt->error. */
tr_status cpu_open(tr_runtime *rt);

#endif
