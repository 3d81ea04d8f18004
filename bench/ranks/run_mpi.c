/* The bare MPI calls. */
#include "cases.h"

#include <mpi.h>

static MPI_Win window;

static void run(runner *r, const job *j) {
    (void)r;
    const int count = (int)j->count, half = count / RANKS;
    switch (j->operation) {
    case ALLREDUCE:
    case QUEUED_ALLREDUCE:
    case UNWAITED_ALLREDUCE:
        MPI_Allreduce(j->in == j->out ? MPI_IN_PLACE : j->in, j->out, count, MPI_FLOAT, MPI_SUM,
                      MPI_COMM_WORLD);
        break;
    case REDUCE_SCATTER:
        MPI_Reduce_scatter(j->in, j->out, (int[]){half, half}, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
        break;
    case ALLGATHER:
        MPI_Allgather(j->in, half, MPI_FLOAT, j->out, half, MPI_FLOAT, MPI_COMM_WORLD);
        break;
    case BROADCAST:
        MPI_Bcast(j->out, count, MPI_FLOAT, 0, MPI_COMM_WORLD);
        break;
    case ALL_TO_ALL:
        MPI_Alltoall(j->in, half, MPI_FLOAT, j->out, half, MPI_FLOAT, MPI_COMM_WORLD);
        break;
    case BARRIER:
        MPI_Barrier(MPI_COMM_WORLD);
        break;
    default:
        MPI_Put(j->in, count, MPI_FLOAT, 1, 0, count, MPI_FLOAT, window);
        MPI_Win_flush(1, window);
    }
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    runner r = {.run = run};
    MPI_Comm_rank(MPI_COMM_WORLD, &r.rank);
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "alloc_shared_noncontig", "true"); /* which aligns each part to a page */
    MPI_Win_allocate_shared(MOST_BYTES, sizeof(float), info, MPI_COMM_WORLD, &r.window, &window);
    MPI_Info_free(&info);
    MPI_Aint bytes;
    int unit;
    MPI_Win_shared_query(window, 1, &bytes, &unit, &r.peers_window);
    MPI_Win_lock_all(MPI_MODE_NOCHECK, window);
    run_cases(&r, argv + 1);
    MPI_Win_unlock_all(window);
    MPI_Win_free(&window);
    return MPI_Finalize();
}
