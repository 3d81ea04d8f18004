/* Joining a run and leaving it. */
#include "comm/mpi/run.h"

#include "base/clock.h"
#include "base/thread.h"

#include <stdlib.h>
#include <string.h>

/* What keeps a rank from joining. The ranks agree on the worst. */
typedef enum obstacle { NO_OBSTACLE, NO_MEMORY, NO_THREADS } obstacle;

static void free_run(mpi_run *run) {
    if (!run)
        return;
    free(run->peers);
    free(run->far_posts);
    free(run->inbox);
    free(run->outbox);
    free(run);
}

static mpi_run *allocate_run(MPI_Comm comm, MPI_Comm node) {
    mpi_run *run = malloc(sizeof *run);
    if (!run)
        return NULL;
    *run = (mpi_run){.lock = PTHREAD_MUTEX_INITIALIZER, .arrival = MPI_REQUEST_NULL};
    MPI_Comm_rank(comm, &run->rank);
    MPI_Comm_size(comm, &run->size);
    MPI_Comm_size(node, &run->node_size);
    run->peers = calloc((size_t)run->size, sizeof *run->peers);
    if (spans_nodes(run)) {
        run->far_posts = aligned_alloc(alignof(post), (size_t)run->size * sizeof(post));
        run->inbox = malloc(MAX_REQUEST_BYTES);
        run->outbox = malloc(MAX_PAYLOAD_BYTES);
    }
    if (run->peers && (!spans_nodes(run) || (run->far_posts && run->inbox && run->outbox)))
        return run;
    free_run(run);
    return NULL;
}

static tr_status agree_to_join(const mpi_run *run, MPI_Comm comm, message *why) {
    int level, worst = run ? NO_OBSTACLE : NO_MEMORY;
    MPI_Query_thread(&level);
    if (run && spans_nodes(run) && level < MPI_THREAD_SERIALIZED)
        worst = NO_THREADS;
    const int code = MPI_Allreduce(MPI_IN_PLACE, &worst, 1, MPI_INT, MPI_MAX, comm);
    if (code != MPI_SUCCESS)
        return mpi_checked(code, "gather the ranks", why);
    if (worst == NO_THREADS) {
        message_add(why, "ranks on several nodes call MPI from several threads; start it with "
                         "MPI_Init_thread and MPI_THREAD_MULTIPLE, or leave that to tr_run_ranks");
        return TR_ERR_STATE;
    }
    if (worst == NO_MEMORY)
        message_add(why, "a rank is out of memory to join the others");
    return worst == NO_MEMORY || !run ? TR_ERR_MEMORY : TR_OK;
}

static void open_own_post(post *p) {
    memset(p, 0, sizeof *p);
    pthread_mutexattr_t kind;
    pthread_mutexattr_init(&kind);
    pthread_mutexattr_setpshared(&kind, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&kind, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(&p->life, &kind);
    pthread_mutexattr_destroy(&kind);
    pthread_mutex_lock(&p->life);
    if (sched_getaffinity(0, sizeof p->cpus, &p->cpus) != 0)
        memset(&p->cpus, 0xff, sizeof p->cpus);
}

static int open_posts(mpi_run *run, MPI_Comm node) {
    char *near_posts;
    const int code = mpi_share_memory(node, (size_t)run->node_size * sizeof(post), &near_posts,
                                      &run->near_posts);
    if (code != MPI_SUCCESS)
        return code;
    MPI_Group all, near;
    MPI_Comm_group(run->inbound, &all);
    MPI_Comm_group(node, &near);
    for (int rank = 0; rank < run->size; rank++) {
        int place;
        MPI_Group_translate_ranks(all, 1, &rank, near, &place);
        peer *p = &run->peers[rank];
        p->is_far = place == MPI_UNDEFINED;
        p->post = p->is_far ? &run->far_posts[rank] : (post *)near_posts + place;
        if (p->is_far)
            atomic_init(&p->post->news, 0);
    }
    MPI_Group_free(&all);
    MPI_Group_free(&near);
    open_own_post(own_post(run));
    return MPI_SUCCESS;
}

static int count_cpu_sharers(const mpi_run *run) {
    int count = 0;
    for (const peer *p = run->peers; p < run->peers + run->size; p++) {
        cpu_set_t common;
        if (!p->is_far) {
            CPU_AND(&common, &p->post->cpus, &own_post(run)->cpus);
            count += CPU_COUNT(&common) > 0;
        }
    }
    return count;
}

/* MPI's own split is no more than a hint. Where two hosts have one name, as containers may, Open
 * MPI tells the ranks of one that all share memory, and the others that they do not. */
static int split_by_node(MPI_Comm comm, int *node_id, MPI_Comm *node) {
    const int code = MPI_Comm_split_type(comm, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, node);
    if (code != MPI_SUCCESS)
        return code;
    MPI_Group all, near;
    int size, near_size, lowest;
    MPI_Comm_group(comm, &all);
    MPI_Comm_group(*node, &near);
    MPI_Group_size(all, &size);
    MPI_Group_size(near, &near_size);
    MPI_Group_translate_ranks(near, 1, (const int[]){0}, all, &lowest);
    MPI_Group_free(&all);
    MPI_Group_free(&near);
    MPI_Comm_free(node);
    *node_id = lowest + size * (near_size - 1);
    return MPI_Comm_split(comm, *node_id, 0, node);
}

/* The run has communicators of its own, so that its messages never meet the program's. */
static tr_status meet(MPI_Comm comm, mpi_run **met, message *why) {
    MPI_Comm inbound, awaited, node;
    int node_id = 0, code = MPI_Comm_dup(comm, &inbound);
    if (code == MPI_SUCCESS) {
        MPI_Comm_set_errhandler(inbound, MPI_ERRORS_RETURN);
        code = MPI_Comm_dup(inbound, &awaited);
    }
    if (code == MPI_SUCCESS)
        code = split_by_node(inbound, &node_id, &node);
    if (code != MPI_SUCCESS)
        return mpi_checked(code, "copy the communicator", why);
    mpi_run *run = allocate_run(inbound, node);
    tr_status status = agree_to_join(run, inbound, why);
    if (status == TR_OK) {
        run->node_id = node_id;
        run->inbound = inbound;
        run->awaited = awaited;
        /* This also keeps the others from a post until its owner has set it up. */
        if (!mpi_on_all(inbound, open_posts(run, node) == MPI_SUCCESS)) {
            message_add(why, "the ranks of a node cannot share memory; is /dev/shm full?");
            status = TR_ERR_MEMORY;
        }
    }
    MPI_Comm_free(&node);
    if (status == TR_OK) {
        *met = run;
        return TR_OK;
    }
    MPI_Comm_free(&awaited);
    MPI_Comm_free(&inbound);
    free_run(run);
    return status;
}

static void fail(mpi_run *run, tr_status status, const char *text) {
    news_publish(run, status, text, 0);
}

/* Until every rank has left, any of them may use this one's windows. */
static void outlast_the_others(mpi_run *run) {
    for (const int64_t began = clock_ns(); !news_all_others_gone(run); pause_since(began))
        if (!run->is_listening)
            listener_poll_network(run);
    if (run->is_listening) {
        atomic_store_explicit(&run->is_ending, true, memory_order_relaxed);
        news_ring(own_post(run));
        pthread_join(run->listener, NULL);
    }
    if (run->arrival != MPI_REQUEST_NULL) {
        MPI_Cancel(&run->arrival);
        MPI_Wait(&run->arrival, MPI_STATUS_IGNORE);
    }
}

static tr_status leave(mpi_run *run, tr_status status, message *why) {
    news_publish(run, status, why->text, HAS_LEFT);
    outlast_the_others(run);
    const int first = news_first_failure(run);
    if (first >= 0) {
        why->length = 0;
        status = news_explain(run, first, why);
    }
    bool all_live = true;
    for (int rank = 0; rank < run->size; rank++)
        all_live &= !(news_of(run, rank) & HAS_DIED);
    pthread_mutex_unlock(&own_post(run)->life);
    windows_free_all(run, all_live);
    if (all_live) {
        MPI_Win_free(&run->near_posts);
        MPI_Comm_free(&run->inbound);
        if (first < 0) /* or else unread terms may be on their way, to be taken for a later run's */
            MPI_Comm_free(&run->awaited);
        startup_end_run();
    }
    free_run(run);
    return status;
}

static tr_status join(const void *communicator, const mpi_client *client, mpi_run **joined,
                      mpi_seat *seat, message *why) {
    MPI_Comm comm = communicator ? *(const MPI_Comm *)communicator : MPI_COMM_WORLD;
    tr_status status = startup_begin_run(comm, why);
    if (status != TR_OK)
        return status;
    if ((status = meet(comm, joined, why)) != TR_OK) {
        startup_end_run();
        return status;
    }
    mpi_run *run = *joined;
    run->client = *client;
    *seat = (mpi_seat){run->rank, run->size, run->node_size, count_cpu_sharers(run),
                       &own_post(run)->waiters};
    if (spans_nodes(run))
        listener_expect(run);
    run->is_listening = thread_start(&run->listener, "tilerun-mpi", listener_main, run) == 0;
    if (run->is_listening)
        return TR_OK;
    message_add(why, "rank %d could not start a thread to listen to the others", run->rank);
    return leave(run, TR_ERR_MEMORY, why);
}

static bool is_far(const mpi_run *run, int rank) { return run->peers[rank].is_far; }

static void wake(mpi_run *run, int rank) {
    post *p = run->peers[rank].post;
    /* Sequentially consistent; see signal_table.h. */
    if (atomic_load_explicit(&p->waiters, memory_order_seq_cst) > 0)
        news_ring(p);
}

static void repeat(mpi_run *run) { news_ring(own_post(run)); }

__attribute__((visibility("default")))
const mpi_module tr_mpi_module = {.version = TILERUN_VERSION,
                                  .join = join,
                                  .fail = fail,
                                  .leave = leave,
                                  .is_far = is_far,
                                  .wake = wake,
                                  .poll = listener_poll_network,
                                  .repeat = repeat,
                                  .open_windows = windows_open,
                                  .close_windows = windows_close,
                                  .copy = windows_copy,
                                  .ask = listener_ask};
