/* One runner on one graph: the command line, the sequential twin, the clock and the check.
 *
 *     trial *t = trial_open(argc, argv, switches);
 *     while (trial_next(t)) {
 *         trial_start(t);
 *         ... submit the graph and wait, graph.passes times ...
 *         trial_stop(t);
 *     }
 *     trial_close(t, NULL);
 */
#ifndef BENCH_TRIAL_H
#define BENCH_TRIAL_H

#ifdef __cplusplus
extern "C" {
#endif

#include "cells.h"
#include "fatal.h"
#include "graphs.h"

#include <stdbool.h>

typedef struct trial {
    cell_graph graph;
    cell_store cells;
    cell_layout layout;
    int threads;        /* from --threads, or the CPUs of the affinity mask */
    bool threads_given; /* whether it is from --threads */
    /* If set, it brings the cells back from a device, once the clock has stopped. */
    void (*fetch_cells)(const struct trial *);
} trial;

/* `switches` lists what --with accepts, and ends with NULL. This times the twin, so call it before
 * starting a thread that could take the twin's core. */
trial *trial_open(int argc, char **argv, const char *const *switches);

/* Whether --with named this switch. */
bool trial_with(const trial *t, const char *name);

/* Resets the cells for another run, if one is due. The first run is the warm-up. */
bool trial_next(trial *t);
void trial_start(trial *t);

/* Stops the clock, then exits if the cells differ from the twin's. */
void trial_stop(trial *t);

/* Prints the result as a line of JSON. `worker_calls` is NULL or has a count for each thread. */
void trial_close(trial *t, const uint64_t *worker_calls);

#ifdef __cplusplus
}
#endif
#endif
