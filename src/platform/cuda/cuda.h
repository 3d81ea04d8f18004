/* The cuda platform. All of it but module.cu is plain C that reaches the GPU through a table of
 * driver calls, so the library needs no CUDA and tests can stand in for the device. */
#ifndef TILERUN_PLATFORM_CUDA_CUDA_H
#define TILERUN_PLATFORM_CUDA_CUDA_H

#include "graph/graph.h"

/* Makes it rt's platform, which graph_destroy() closes even after a failure. `options.threads` may
 * be 0, and is then filled in. Unless the user has set a memory_limit, it becomes half the GPU's.
 */
tr_status cuda_open(tr_runtime *rt, bool has_memory_limit);

#endif
