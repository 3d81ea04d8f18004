/* The state of a run, and what the module's files offer each other.
 *
 * On one node, only the thread that called tr_run_ranks calls MPI, and only as the run and its
 * domains open and end. All else goes through shared memory. Across nodes any thread may call MPI,
 * but only under the run's lock. */
#ifndef TILERUN_COMM_MPI_RUN_H
#define TILERUN_COMM_MPI_RUN_H

#include "base/tuning.h"
#include "comm/mpi/module.h"

#include <mpi.h>
#include <sched.h>
#include <stdalign.h>

/* A rank's news. It only ever gains bits. */
enum { HAS_FAILED = 1, HAS_LEFT = 2, HAS_DIED = 4 };

typedef struct failure {
    tr_status status;
    bool was_first; /* the rank knew of no other's */
    char text[MESSAGE_BYTES];
} failure;

/* What the others know of a rank: in shared memory for one on this node, and else a copy. */
typedef struct post {
    alignas(TR_CACHE_LINE) _Atomic int32_t waiters; /* see signal_table.h */
    /* A futex for its listener. Raised with release by whoever has news for it, which pairs with
     * the listener's acquire. */
    alignas(TR_CACHE_LINE) _Atomic uint32_t rings;
    /* Set with release once `failure` is written; read with acquire. */
    _Atomic unsigned news;
    failure failure;
    pthread_mutex_t life; /* robust, and held for the whole run, so that a death unlocks it */
    cpu_set_t cpus;
} post;

typedef struct peer {
    post *post;
    bool is_far;
} peer;

/* What a member says as it opens a domain. Members agree on a domain's serial, which tells the
 * private domains of two parents apart, however alike those are. */
typedef struct offer {
    domain_terms terms;
    uint64_t parent_serial, last_serial;
} offer;

/* A request and its reply share a tag from 1 to TAG_LIMIT. */
enum { TAG_NEWS = 0, TAG_TERMS = 0, TAG_LIMIT = 32766, TAG_GATHER = 32767 };

struct mpi_run {
    /* Fixed once joined. */
    mpi_client client;
    int rank, size, node_id, node_size;
    peer *peers; /* by rank; this one too */
    post *far_posts;
    MPI_Win near_posts;
    MPI_Comm inbound; /* news and requests */
    MPI_Comm awaited; /* terms and replies */

    pthread_t listener;
    bool is_listening;
    _Atomic bool is_ending; /* relaxed: a ring follows */

    _Atomic int64_t last_traffic; /* when another node was last heard from; relaxed, as a hint */

    pthread_mutex_t lock; /* guards MPI and the rest */
    MPI_Request arrival;  /* into `inbox` */
    void *inbox, *outbox;
    int last_tag;
    offer offered;
    struct mpi_windows *oldest_windows;
    uint64_t last_serial;
};

static inline bool spans_nodes(const mpi_run *run) { return run->node_size < run->size; }

static inline post *own_post(const mpi_run *run) { return run->peers[run->rank].post; }

static inline unsigned news_of(const mpi_run *run, int rank) {
    return atomic_load_explicit(&run->peers[rank].post->news, memory_order_acquire);
}

/* ---- startup.c ---- */

/* Starts MPI if need be, and checks that a run on `comm` can begin. */
tr_status startup_begin_run(MPI_Comm comm, message *why);

/* Not called if a rank has died, since MPI_Finalize would then never return. */
void startup_end_run(void);

/* TR_OK for MPI_SUCCESS; otherwise it explains the code. */
tr_status mpi_checked(int code, const char *doing, message *why);

/* Whether every rank says yes. Collective. */
bool mpi_on_all(MPI_Comm comm, bool mine);

/* Shared memory for the ranks of one node, aligned to WINDOW_PAGE. Collective. */
int mpi_share_memory(MPI_Comm node, size_t bytes, char **memory, MPI_Win *window);

/* ---- news.c ---- */

void news_ring(post *p);

/* Tells every rank that this one HAS_FAILED, unless status is TR_OK; and with `more`, that too. */
void news_publish(mpi_run *run, tr_status status, const char *text, unsigned more);

/* With the lock held: takes in what news_publish() has sent from another node. */
void news_receive(mpi_run *run, const void *bytes);

/* Looks for a rank on this node that has died, and tells all. */
void news_look_for_deaths(mpi_run *run);

/* The rank whose failure or death came first, or -1. news_explain() appends what befell it. */
int news_first_failure(const mpi_run *run);
tr_status news_explain(const mpi_run *run, int rank, message *why);

/* Whether each has left or died. */
bool news_all_others_gone(const mpi_run *run);

/* ---- listener.c ---- */

/* The argument is the run. */
void *listener_main(void *argument);

/* Makes ready for the next message from another node. */
void listener_expect(mpi_run *run);

/* Deals with such a message, if one has come, and returns whether it had. */
bool listener_poll_network(mpi_run *run);

/* With the lock held, which it lets go of now and then: MPI_Wait, unless `rank` dies. */
int listener_await(mpi_run *run, MPI_Request *request, int rank);

/* For a loop that polls since `began`: yields at first, and later sleeps. */
void pause_since(int64_t began);

tr_status listener_ask(mpi_run *run, int rank, const void *request, size_t request_bytes,
                       void *reply, size_t reply_bytes, message *why);

/* ---- windows.c ---- */

tr_status windows_open(mpi_run *run, tr_domain *d, message *why);
void windows_close(struct mpi_windows *w);
tr_status windows_copy(const tr_domain *d, int member, bool is_put, const tr_tensor *far,
                       void *dense, message *why);

/* Collective if `in_mpi` is set. Otherwise MPI keeps its part until the process ends. */
void windows_free_all(mpi_run *run, bool in_mpi);

#endif
