/* What this process may really use, which in a container is less than the machine has. */
#ifndef TILERUN_BASE_MACHINE_H
#define TILERUN_BASE_MACHINE_H

#include <stddef.h>

/* The CPUs in the affinity mask, capped by every cgroup quota above the process. */
int machine_cpus(void);

/* Physical memory in bytes, capped likewise and by `ulimit -v`. */
size_t machine_memory(void);

#endif
