/* What libtilerun_mpi.so offers the library that loads it. No MPI type appears here. */
#ifndef TILERUN_COMM_MPI_MODULE_H
#define TILERUN_COMM_MPI_MODULE_H

#include "comm/domain.h"

/* The most bytes in a request to a far rank, and in its reply. */
#define MAX_PAYLOAD_BYTES ((size_t)1 << 20)
#define MAX_REQUEST_BYTES (MAX_PAYLOAD_BYTES + 256)

/* This process's part in one call of tr_run_ranks. */
typedef struct mpi_run mpi_run;

typedef struct mpi_seat {
    int rank, size;
    int node_sharers, cpu_sharers; /* ranks on this node, and those that share a CPU with this */
    _Atomic int32_t *waiters;      /* wake() does nothing for a rank while its count is 0 */
} mpi_seat;

typedef struct mpi_client {
    void *self;
    /* On the module's own thread: a signal may have changed, a rank has failed (if `failure` is
     * not NULL), or all others have left. What has been said once may be said again. */
    void (*heard)(void *self, const char *failure, bool is_alone);
    /* On any thread: carries out a far rank's request. Returns the size of the reply. */
    size_t (*serve)(const void *request, void *reply);
} mpi_client;

/* join, fail, leave and open_windows are for the thread that calls tr_run_ranks. */
typedef struct mpi_module {
    const char *version;

    tr_status (*join)(const void *communicator, const mpi_client *client, mpi_run **run,
                      mpi_seat *seat, message *why);
    void (*fail)(mpi_run *run, tr_status status, const char *text);
    /* Waits for every rank, frees the run, and returns the error that came first. */
    tr_status (*leave)(mpi_run *run, tr_status status, message *why);

    bool (*is_far)(const mpi_run *run, int rank);
    /* After a write to a signal of a rank on this node. */
    void (*wake)(mpi_run *run, int rank);
    /* Serves a far rank's request, if one has come, sooner than the module's thread would. */
    bool (*poll)(mpi_run *run);
    /* Has heard() called soon. */
    void (*repeat)(mpi_run *run);

    /* Waits for the other members, and places the domain's spans. Closing waits for nobody. */
    tr_status (*open_windows)(mpi_run *run, tr_domain *d, message *why);
    void (*close_windows)(struct mpi_windows *windows);

    /* Each returns once the far rank's memory has been read or written. The first needs has_rma,
     * and a view with positive strides of no more than MAX_PAYLOAD_BYTES. */
    tr_status (*copy)(const tr_domain *d, int member, bool is_put, const tr_tensor *far,
                      void *dense, message *why);
    tr_status (*ask)(mpi_run *run, int rank, const void *request, size_t request_bytes, void *reply,
                     size_t reply_bytes, message *why);
} mpi_module;

/* The module's one exported symbol. */
#define MPI_MODULE_SYMBOL "tr_mpi_module"

#endif
