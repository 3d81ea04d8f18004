/* The sample of docs/mpi.md: the odd and the even processes each sum their own numbers. */
#include <tilerun/comm.h>

#include <mpi.h>

static int world_rank;
static int32_t total;

static tr_status each_rank(tr_runtime *rt, void *user) {
    (void)user;
    total = world_rank;
    const tr_tensor cell = tr_wrap(&total, TR_I32, TR_SHAPE(1));
    return tr_allreduce(rt, NULL, &cell, &cell, NULL);
}

int main(int argc, char **argv) {
    int level;
    MPI_Comm part;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
    MPI_Comm_rank(MPI_COMM_WORLD, &world_rank);
    MPI_Comm_split(MPI_COMM_WORLD, world_rank % 2, 0, &part);
    tr_status status = tr_run_ranks(&(tr_options){.communicator = &part}, each_rank, NULL);
    MPI_Finalize();

    /* Of four processes. */
    return status != TR_OK || total != (world_rank % 2 ? 1 + 3 : 0 + 2);
}
