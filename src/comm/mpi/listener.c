/* The thread that answers for a rank however busy its workers are, and requests to other nodes. */
#include "base/clock.h"
#include "base/vector.h"
#include "comm/mpi/run.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* How soon a death on this node is noticed. */
#define DEATH_WATCH_NS 200000000

/* MPI cannot sleep until a message comes, so it is polled: without a break for this long after the
 * last one, and then with naps that grow with the silence, up to a limit. */
#define EAGER_NS 100000
#define SILENCE_PER_NAP 8
#define LONGEST_NAP_NS 1000000

static int64_t nap_since(int64_t began) {
    const int64_t silence = clock_ns() - began;
    return silence < EAGER_NS ? 0 : MIN(silence / SILENCE_PER_NAP, LONGEST_NAP_NS);
}

void pause_since(int64_t began) {
    const int64_t nap = nap_since(began);
    if (nap)
        nanosleep(&(struct timespec){0, nap}, NULL);
    else
        sched_yield();
}

static int64_t last_traffic(const mpi_run *run) {
    return atomic_load_explicit(&run->last_traffic, memory_order_relaxed);
}

/* More tends to follow, so this cuts the listener's nap short. */
static void note_traffic(mpi_run *run) {
    const bool was_napping = nap_since(last_traffic(run)) > 0;
    atomic_store_explicit(&run->last_traffic, clock_ns(), memory_order_relaxed);
    if (was_napping)
        news_ring(own_post(run));
}

void listener_expect(mpi_run *run) {
    MPI_Irecv(run->inbox, MAX_REQUEST_BYTES, MPI_BYTE, MPI_ANY_SOURCE, MPI_ANY_TAG, run->inbound,
              &run->arrival);
}

/* With the lock held. Returns whether a message had come from another node. */
static bool serve(mpi_run *run) {
    int has_come = 0;
    MPI_Status from;
    if (run->arrival == MPI_REQUEST_NULL ||
        MPI_Test(&run->arrival, &has_come, &from) != MPI_SUCCESS || !has_come)
        return false;
    if (from.MPI_TAG == TAG_NEWS) {
        news_receive(run, run->inbox);
    } else {
        const size_t bytes = run->client.serve(run->inbox, run->outbox);
        /* The asker is ready to receive, so this does not wait long. */
        MPI_Send(run->outbox, (int)bytes, MPI_BYTE, from.MPI_SOURCE, from.MPI_TAG, run->awaited);
    }
    listener_expect(run);
    note_traffic(run);
    /* Sequentially consistent; see signal_table.h. */
    if (from.MPI_TAG == TAG_NEWS ||
        atomic_load_explicit(&own_post(run)->waiters, memory_order_seq_cst) > 0)
        news_ring(own_post(run));
    return true;
}

int listener_await(mpi_run *run, MPI_Request *request, int rank) {
    for (int64_t began = clock_ns();;) {
        int is_done = 0;
        const int code = MPI_Test(request, &is_done, MPI_STATUS_IGNORE);
        if (code != MPI_SUCCESS || is_done)
            return code;
        if (news_of(run, rank) & HAS_DIED) {
            MPI_Cancel(request);
            MPI_Request_free(request);
            return MPI_ERR_OTHER;
        }
        if (serve(run))
            began = clock_ns();
        pthread_mutex_unlock(&run->lock);
        pause_since(began);
        pthread_mutex_lock(&run->lock);
    }
}

tr_status listener_ask(mpi_run *run, int rank, const void *request, size_t request_bytes,
                       void *reply, size_t reply_bytes, message *why) {
    if (news_of(run, rank) & HAS_DIED)
        return news_explain(run, rank, why), TR_ERR_PEER;
    MPI_Request sending = MPI_REQUEST_NULL, receiving = MPI_REQUEST_NULL;
    pthread_mutex_lock(&run->lock);
    const int tag = run->last_tag = run->last_tag % TAG_LIMIT + 1;
    int code = MPI_Irecv(reply, (int)reply_bytes, MPI_BYTE, rank, tag, run->awaited, &receiving);
    if (code == MPI_SUCCESS)
        code = MPI_Isend(request, (int)request_bytes, MPI_BYTE, rank, tag, run->inbound, &sending);
    if (code == MPI_SUCCESS)
        code = listener_await(run, &sending, rank);
    if (code != MPI_SUCCESS && receiving != MPI_REQUEST_NULL)
        MPI_Cancel(&receiving);
    const int reply_code = listener_await(run, &receiving, rank);
    const tr_status status =
        mpi_checked(code != MPI_SUCCESS ? code : reply_code, "reach another node", why);
    pthread_mutex_unlock(&run->lock);
    note_traffic(run);
    return status;
}

static void tell_client(mpi_run *run) {
    message m = {0};
    const int first = news_first_failure(run);
    if (first >= 0)
        news_explain(run, first, &m);
    run->client.heard(run->client.self, first >= 0 ? m.text : NULL, news_all_others_gone(run));
}

/* A thread that holds the lock keeps MPI going itself. */
bool listener_poll_network(mpi_run *run) {
    if (pthread_mutex_trylock(&run->lock) != 0)
        return false;
    const bool has_served = serve(run);
    pthread_mutex_unlock(&run->lock);
    return has_served;
}

void *listener_main(void *argument) {
    mpi_run *run = argument;
    _Atomic uint32_t *rings = &own_post(run)->rings;
    uint32_t answered = 0;
    int64_t last_watched = clock_ns();
    for (;;) {
        const uint32_t rung = atomic_load_explicit(rings, memory_order_acquire);
        if (atomic_load_explicit(&run->is_ending, memory_order_relaxed))
            return NULL;
        if (rung != answered)
            tell_client(run);
        answered = rung;
        if (clock_ns() - last_watched >= DEATH_WATCH_NS) {
            news_look_for_deaths(run);
            last_watched = clock_ns();
        }
        if (spans_nodes(run) && listener_poll_network(run))
            continue;
        const int64_t nap = spans_nodes(run) ? nap_since(last_traffic(run)) : DEATH_WATCH_NS;
        if (nap)
            syscall(SYS_futex, rings, FUTEX_WAIT, answered, &(struct timespec){0, nap}, NULL, 0);
        else
            sched_yield();
    }
}
