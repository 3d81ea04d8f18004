#include "base/machine.h"

#include <limits.h>
#include <math.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#define MAX_CPUS 8192

/* Word `index` of a cgroup file. "max", -1 and a missing file all mean no limit. */
static double read_limit(const char *folder, const char *name, int index) {
    char path[PATH_MAX + 64], line[128];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    if (!file)
        return INFINITY;
    char *word = fgets(line, sizeof line, file);
    fclose(file);
    if (word && index == 1)
        word = strchr(word, ' ');
    double limit = word ? strtod(word, NULL) : 0;
    return limit > 0 ? limit : INFINITY;
}

/* Each reads a limit under its cgroup v2 and v1 names. fmin() drops the NaN of two absent files. */
static double cpu_limit(const char *folder) {
    return fmin(read_limit(folder, "cpu.max", 0) / read_limit(folder, "cpu.max", 1),
                read_limit(folder, "cpu.cfs_quota_us", 0) /
                    read_limit(folder, "cpu.cfs_period_us", 0));
}

static double memory_limit(const char *folder) {
    return fmin(read_limit(folder, "memory.max", 0),
                read_limit(folder, "memory.limit_in_bytes", 0));
}

/* The tightest limit on the process's cgroups and their ancestors, starting from `limit`. */
static double cgroup_limit(const char *controller, double (*limit_of)(const char *), double limit) {
    FILE *groups = fopen("/proc/self/cgroup", "re");
    if (!groups)
        return limit;
    char line[PATH_MAX - 32], folder[PATH_MAX];
    while (fgets(line, sizeof line, groups)) { /* id:controllers:path, with none listed for v2 */
        char *rest = line;
        strsep(&rest, ":");
        const char *controllers = strsep(&rest, ":");
        if (!rest || (*controllers && !strstr(controllers, controller)))
            continue;
        size_t root = strlen("/sys/fs/cgroup/") + strlen(controllers);
        snprintf(folder, sizeof folder, "/sys/fs/cgroup/%s%s", controllers, strsep(&rest, "\n"));
        for (char *end = strchr(folder, '\0'); end; end = strrchr(folder + root, '/')) {
            *end = '\0';
            limit = fmin(limit, limit_of(folder));
        }
    }
    fclose(groups);
    return limit;
}

int machine_cpus(void) {
    cpu_set_t allowed[MAX_CPUS / CPU_SETSIZE];
    bool known = sched_getaffinity(0, sizeof allowed, allowed) == 0;
    int cpus = known ? CPU_COUNT_S(sizeof allowed, allowed) : 1;
    return (int)ceil(cgroup_limit("cpu", cpu_limit, cpus));
}

size_t machine_memory(void) {
    double physical = (double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE);
    struct rlimit addresses = {RLIM_INFINITY, RLIM_INFINITY};
    getrlimit(RLIMIT_AS, &addresses);
    return (size_t)cgroup_limit("memory", memory_limit, fmin(physical, (double)addresses.rlim_cur));
}
