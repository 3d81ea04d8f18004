/* Ranks that are processes: noticing mpirun, and loading the module that speaks MPI. */
#ifndef TILERUN_COMM_LAUNCH_H
#define TILERUN_COMM_LAUNCH_H

#include "comm/mpi/module.h"
#include "graph/graph.h"

typedef struct mpi_rank {
    outside outside;
    const mpi_module *calls;
    mpi_run *run;
    _Atomic int32_t *waiters;

    pthread_mutex_t lock; /* guards `world`, which is set only while its runtime is open */
    world *world;
} mpi_rank;

/* `options` are as the user gave them. *joined stays NULL if this process holds all the ranks. */
tr_status outside_join(const tr_options *options, outside **joined, message *why);

/* The runtime is closing, so no more news may reach its world. */
void outside_detach(outside *o);

static inline const mpi_rank *mpi_of(const tr_runtime *rt) {
    return (const mpi_rank *)rt->world->outside;
}

#endif
