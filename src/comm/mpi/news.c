/* How ranks learn that another has failed, left or died. */
#include "comm/mpi/run.h"

#include <errno.h>
#include <linux/futex.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

/* News on its way to another node. */
typedef struct bulletin {
    int rank;
    unsigned news;
    failure failure;
} bulletin;

_Static_assert(sizeof(bulletin) <= MAX_REQUEST_BYTES, "it arrives where requests do");

void news_ring(post *p) {
    atomic_fetch_add_explicit(&p->rings, 1, memory_order_release);
    syscall(SYS_futex, &p->rings, FUTEX_WAKE, 1, NULL, NULL, 0);
}

static void spread(mpi_run *run, int about, unsigned news) {
    post *p = run->peers[about].post;
    bulletin b = {.rank = about, .news = news};
    b.news |= atomic_fetch_or_explicit(&p->news, news, memory_order_acq_rel);
    if (b.news & HAS_FAILED)
        b.failure = p->failure;
    for (int rank = 0; rank < run->size; rank++)
        if (!run->peers[rank].is_far)
            news_ring(run->peers[rank].post);
    if (!spans_nodes(run))
        return;
    pthread_mutex_lock(&run->lock);
    for (int rank = 0; rank < run->size; rank++) {
        MPI_Request sending;
        if (run->peers[rank].is_far && !(news_of(run, rank) & HAS_DIED) &&
            MPI_Isend(&b, sizeof b, MPI_BYTE, rank, TAG_NEWS, run->inbound, &sending) ==
                MPI_SUCCESS)
            listener_await(run, &sending, rank);
    }
    pthread_mutex_unlock(&run->lock);
}

void news_publish(mpi_run *run, tr_status status, const char *text, unsigned more) {
    if (status != TR_OK && !(news_of(run, run->rank) & HAS_FAILED)) {
        failure *f = &own_post(run)->failure;
        f->status = status;
        f->was_first = news_first_failure(run) < 0;
        snprintf(f->text, sizeof f->text, "%s", text);
        more |= HAS_FAILED;
    }
    if (more)
        spread(run, run->rank, more);
}

void news_receive(mpi_run *run, const void *bytes) {
    const bulletin *b = bytes;
    post *p = run->peers[b->rank].post;
    if (b->news & ~news_of(run, b->rank) & HAS_FAILED)
        p->failure = b->failure;
    atomic_fetch_or_explicit(&p->news, b->news, memory_order_release);
}

void news_look_for_deaths(mpi_run *run) {
    for (int rank = 0; rank < run->size; rank++) {
        if (rank == run->rank || run->peers[rank].is_far || news_of(run, rank) & HAS_DIED)
            continue;
        pthread_mutex_t *life = &run->peers[rank].post->life;
        const int result = pthread_mutex_trylock(life);
        if (result == EOWNERDEAD)
            spread(run, rank, HAS_DIED);
        if (result == EOWNERDEAD || result == 0)
            pthread_mutex_unlock(life);
    }
}

int news_first_failure(const mpi_run *run) {
    int found = -1;
    for (int rank = 0; rank < run->size; rank++) {
        const unsigned news = news_of(run, rank);
        if (news & HAS_FAILED ? run->peers[rank].post->failure.was_first : news & HAS_DIED)
            return rank;
        if (news & HAS_FAILED && found < 0)
            found = rank;
    }
    return found;
}

tr_status news_explain(const mpi_run *run, int rank, message *why) {
    if (!(news_of(run, rank) & HAS_FAILED)) {
        message_add(why, "the process of rank %d has died", rank);
        return TR_ERR_PEER;
    }
    const failure *f = &run->peers[rank].post->failure;
    message_add(why, "rank %d failed: %s", rank, f->text);
    return f->status;
}

bool news_all_others_gone(const mpi_run *run) {
    for (int rank = 0; rank < run->size; rank++)
        if (rank != run->rank && !(news_of(run, rank) & (HAS_LEFT | HAS_DIED)))
            return false;
    return true;
}
