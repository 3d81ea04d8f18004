#include "comm/launch.h"

#include "base/module.h"
#include "comm/requests.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MODULE_FILE "libtilerun_mpi.so"

/* What Open MPI, MPICH and its kin, and srun set for the processes that they start. */
static const char *const launcher_variables[] = {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "PMIX_RANK"};

static const char *launcher_variable(void) {
    for (size_t i = 0; i < sizeof launcher_variables / sizeof *launcher_variables; i++)
        if (getenv(launcher_variables[i]))
            return launcher_variables[i];
    return NULL;
}

static const mpi_module *load_module(message *why) {
    const char *cause;
    /* Global, for the plug-ins that MPI loads in its turn. */
    const mpi_module *module = module_symbol(MODULE_FILE, MPI_MODULE_SYMBOL, true, &cause);
    if (module && strcmp(module->version, tr_version()) == 0)
        return module;
    if (module)
        message_add(why, MODULE_FILE " is of tilerun %s, not %s", module->version, tr_version());
    else
        message_add(
            why, "ranks under MPI need " MODULE_FILE "; install MPI and build tilerun again (%s)",
            cause);
    return NULL;
}

static void heard(void *self, const char *failure, bool is_alone) {
    mpi_rank *mpi = self;
    pthread_mutex_lock(&mpi->lock);
    if (mpi->world) {
        world_poll(mpi->world);
        if (failure)
            world_fail(mpi->world, TR_ERR_PEER, failure);
        else if (is_alone)
            world_note_alone(mpi->world);
    }
    pthread_mutex_unlock(&mpi->lock);
}

static void set_world(mpi_rank *mpi, world *w) {
    pthread_mutex_lock(&mpi->lock);
    mpi->world = w;
    pthread_mutex_unlock(&mpi->lock);
}

static void begin(outside *o, world *w) {
    mpi_rank *mpi = (mpi_rank *)o;
    if (!domains_attach(w->runtimes[0])) {
        world_fail(w, TR_ERR_MEMORY, "out of memory to listen to the other ranks");
        return;
    }
    w->signals.waiters = mpi->waiters;
    set_world(mpi, w);
    mpi->calls->repeat(mpi->run);
}

void outside_detach(outside *o) { set_world((mpi_rank *)o, NULL); }

static void progress(outside *o) {
    const mpi_rank *mpi = (mpi_rank *)o;
    mpi->calls->poll(mpi->run);
}

static void failed(outside *o, tr_status status, const char *text) {
    const mpi_rank *mpi = (mpi_rank *)o;
    mpi->calls->fail(mpi->run, status, text);
}

static tr_status leave(outside *o, tr_status status, message *why) {
    mpi_rank *mpi = (mpi_rank *)o;
    status = mpi->calls->leave(mpi->run, status, why);
    free(mpi);
    return status;
}

tr_status outside_join(const tr_options *options, outside **joined, message *why) {
    *joined = NULL;
    if (!options->communicator && !launcher_variable())
        return TR_OK;
    const mpi_module *module = load_module(why);
    if (!module)
        return TR_ERR_PLATFORM;
    mpi_rank *mpi = malloc(sizeof *mpi);
    if (!mpi) {
        message_add(why, "out of memory to join the other ranks");
        return TR_ERR_MEMORY;
    }
    *mpi = (mpi_rank){.calls = module, .lock = PTHREAD_MUTEX_INITIALIZER};
    mpi_seat seat;
    tr_status status = module->join(options->communicator, &(mpi_client){mpi, heard, request_serve},
                                    &mpi->run, &seat, why);
    if (status != TR_OK) {
        free(mpi);
        return status;
    }
    mpi->waiters = seat.waiters;
    mpi->outside = (outside){.rank = seat.rank,
                             .size = seat.size,
                             .cpu_sharers = seat.cpu_sharers,
                             .node_sharers = seat.node_sharers,
                             .begin = begin,
                             .progress = seat.node_sharers < seat.size ? progress : NULL,
                             .failed = failed,
                             .leave = leave};
    if (seat.size == 1)
        return leave(&mpi->outside, TR_OK, why);
    if (options->ranks && options->ranks != seat.size) {
        message_add(why, "the options ask for %d ranks, but MPI has %d processes, of one rank each",
                    options->ranks, seat.size);
        return leave(&mpi->outside, TR_ERR_ARGUMENT, why);
    }
    *joined = &mpi->outside;
    return TR_OK;
}
