/* Starting MPI when the program has not, and then ending it as the process exits, since it cannot
 * start a second time. */
#include "comm/mpi/run.h"

#include <limits.h>
#include <stdlib.h>
#include <sys/statvfs.h>
#include <unistd.h>

static struct {
    pthread_mutex_t lock; /* guards the rest */
    pid_t starter;        /* the process in which this module started MPI, or 0 */
    MPI_Comm everyone;    /* for roll calls */
    int exited_rank;      /* INT_MAX until a roll call finds one */
    int runs;             /* that have begun, and have not ended with every rank alive */
} mpi = {.lock = PTHREAD_MUTEX_INITIALIZER, .exited_rank = INT_MAX};

tr_status mpi_checked(int code, const char *doing, message *why) {
    if (code == MPI_SUCCESS)
        return TR_OK;
    char text[MPI_MAX_ERROR_STRING] = "";
    int length;
    MPI_Error_string(code, text, &length);
    message_add(why, "MPI failed to %s: %s", doing, text);
    return TR_ERR_PEER;
}

/* When Open MPI finds no room, one rank returns an error and the rest wait for it for ever. It asks
 * for a twentieth to spare. */
static bool has_shared_room(size_t bytes) {
    const char *folder = getenv("OMPI_MCA_osc_sm_backing_directory");
    struct statvfs room;
    return statvfs(folder ? folder : "/dev/shm", &room) != 0 ||
           room.f_bavail * room.f_frsize >= bytes + bytes / 16 + WINDOW_GAP;
}

bool mpi_on_all(MPI_Comm comm, bool mine) {
    int all = mine;
    return MPI_Allreduce(MPI_IN_PLACE, &all, 1, MPI_INT, MPI_LAND, comm) == MPI_SUCCESS && all;
}

int mpi_share_memory(MPI_Comm node, size_t bytes, char **memory, MPI_Win *window) {
    int place, sharers, unit;
    MPI_Aint size;
    MPI_Comm_rank(node, &place);
    MPI_Comm_size(node, &sharers);
    if (!mpi_on_all(node, sharers == 1 || has_shared_room(bytes)))
        return MPI_ERR_NO_MEM;
    int code = MPI_Win_allocate_shared(place == 0 ? (MPI_Aint)(bytes + WINDOW_PAGE) : 0, 1,
                                       MPI_INFO_NULL, node, (void *)memory, window);
    if (code == MPI_SUCCESS)
        code = MPI_Win_shared_query(*window, 0, &size, &unit, (void *)memory);
    /* It lies at the same place within a page in every process. */
    if (code == MPI_SUCCESS)
        *memory += -(uintptr_t)*memory % WINDOW_PAGE;
    return code;
}

/* Every process answers before each run on all of them, and as it exits. Otherwise one that exits
 * early would wait in MPI_Finalize for those that wait for it to join a run. */
static void call_the_roll(bool is_exiting) {
    int answer = INT_MAX;
    if (is_exiting)
        MPI_Comm_rank(mpi.everyone, &answer);
    if (mpi.exited_rank == INT_MAX)
        MPI_Allreduce(&answer, &mpi.exited_rank, 1, MPI_INT, MPI_MIN, mpi.everyone);
}

/* A process that exits amid a run does not finalise, which is how mpirun learns to end the job. */
static void finalize_at_exit(void) {
    int is_finalized;
    MPI_Finalized(&is_finalized);
    if (is_finalized || mpi.starter != getpid() || mpi.runs > 0)
        return;
    call_the_roll(true);
    MPI_Finalize();
}

static tr_status start(message *why) {
    int level;
    tr_status status =
        mpi_checked(MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &level), "start", why);
    if (status == TR_OK)
        status = mpi_checked(MPI_Comm_dup(MPI_COMM_WORLD, &mpi.everyone), "start", why);
    if (status == TR_OK && atexit(finalize_at_exit) == 0)
        mpi.starter = getpid();
    return status;
}

static tr_status begin_locked(MPI_Comm comm, message *why) {
    int is_started, is_finalized, is_inter = 0;
    MPI_Initialized(&is_started);
    MPI_Finalized(&is_finalized);
    if (is_finalized) {
        message_add(why, "the program has called MPI_Finalize; call tr_run_ranks before that");
        return TR_ERR_STATE;
    }
    if (!is_started && start(why) != TR_OK)
        return TR_ERR_PLATFORM;
    if (comm != MPI_COMM_NULL)
        MPI_Comm_test_inter(comm, &is_inter);
    if (comm == MPI_COMM_NULL || is_inter) {
        message_add(why, "the communicator is %s, and ranks need an intracommunicator",
                    is_inter ? "an intercommunicator" : "MPI_COMM_NULL");
        return TR_ERR_ARGUMENT;
    }
    if (mpi.starter && comm == MPI_COMM_WORLD) {
        if (mpi.runs > 0) {
            message_add(why, "an earlier tr_run_ranks has not returned, or lost a rank");
            return TR_ERR_STATE;
        }
        call_the_roll(false);
        if (mpi.exited_rank != INT_MAX) {
            message_add(why, "rank %d has exited without joining this run", mpi.exited_rank);
            return TR_ERR_PEER;
        }
    }
    mpi.runs++;
    return TR_OK;
}

tr_status startup_begin_run(MPI_Comm comm, message *why) {
    pthread_mutex_lock(&mpi.lock);
    tr_status status = begin_locked(comm, why);
    pthread_mutex_unlock(&mpi.lock);
    return status;
}

void startup_end_run(void) {
    pthread_mutex_lock(&mpi.lock);
    mpi.runs--;
    pthread_mutex_unlock(&mpi.lock);
}
