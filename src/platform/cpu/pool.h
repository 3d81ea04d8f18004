/* The workers of one runtime.
 *
 * Workers 1 and up each have a thread. Worker 0 is a seat: the submitter takes it while it waits,
 * so `threads` threads share `threads` cores. When work lies about and the submitter stays away,
 * or must not get caught in a kernel, a stand-in thread takes the seat for it.
 *
 * Nothing on a task's path uses a fence to look for sleepers. So a thread can go to sleep just as
 * work appears, and neither sees the other; its first sleep is therefore short, and it looks
 * again. */
#ifndef TILERUN_PLATFORM_CPU_POOL_H
#define TILERUN_PLATFORM_CPU_POOL_H

#include "base/clock.h"
#include "base/run_queue.h"
#include "graph/profiling.h"

typedef struct pool pool;

/* What cannot go in a worker's queue: tasks past its size, and waiters to resume. */
typedef struct inbox {
    alignas(TR_CACHE_LINE) pthread_mutex_t lock;
    task_list tasks;
    waiter *resumable;
    _Atomic bool has_mail; /* relaxed: a hint, which the lock confirms */
} inbox;

typedef struct worker {
    /* Used by whichever thread is this worker. */
    alignas(TR_CACHE_LINE) executor executor;
    pool *pool;
    task *slots;       /* the ring's */
    task *next;        /* a successor of the last task, to run while its inputs are in cache */
    waiter *to_resume; /* comes before any task */
    tr_ctx *spare;     /* contexts between kernels; there is always one */
    int spare_count;
    const task *until;   /* for the seated submitter, the task that it waits for */
    int64_t stops_at;    /* and when it must call on_wait, or 0 */
    uint32_t victim;     /* where the search for work starts */
    int64_t batch_began; /* when it last found work, or 0 if it has been idle since */
    int64_t tasks_in_batch;

    /* Guarded by the pool's sleep_lock. */
    alignas(TR_CACHE_LINE) struct worker *next_sleeper;
    bool is_asleep;
    bool was_woken; /* for work, and counted among the searchers by whoever woke it */
    bell bell;      /* worker 0's is the submitter's, seated or not */
    pthread_t thread;
    bool has_thread;

    /* A gang that others may join. It stays out of the queue, because the gang cannot complete
     * until someone has taken it. Stored with release and taken with acquire. */
    alignas(TR_CACHE_LINE) _Atomic(task *) invitation;
    inbox inbox;
    run_queue queue;
} worker;

typedef enum seat_holder { SEAT_FREE, SEAT_SUBMITTER, SEAT_STAND_IN } seat_holder;

/* What the submitter wants of the stand-in. */
typedef enum seat_request { SEAT_NO_REQUEST, SEAT_TAKE, SEAT_GIVE_BACK } seat_request;

/* All its atomics are relaxed hints, confirmed under a lock or by a later look, unless noted. */
struct pool {
    platform platform;
    tr_runtime *rt;
    int count;
    worker *workers;

    /* Read for every task, and written only when a thread sleeps or wakes. */
    alignas(TR_CACHE_LINE) _Atomic int sleepers; /* workers that a push may wake */
    _Atomic bool stand_in_asleep;
    _Atomic bool closing;

    alignas(TR_CACHE_LINE) _Atomic int searchers; /* idle workers that are still looking */

    /* Made for kernels that block, and not yet destroyed. */
    alignas(TR_CACHE_LINE) _Atomic int64_t extra_stacks;

    /* The worker that is best left alone with tiny tasks, and until when. */
    alignas(TR_CACHE_LINE) _Atomic(worker *) soloist;
    _Atomic int64_t solo_until;

    /* A seat_holder. Taken with acquire and freed with release, which hands over worker 0. */
    alignas(TR_CACHE_LINE) _Atomic int seat;
    _Atomic int seat_request;
    _Atomic unsigned submitter_turns; /* in the seat */
    bell stand_in_bell;

    alignas(TR_CACHE_LINE) pthread_mutex_t sleep_lock;
    worker *sleeping;   /* guarded, like the next two */
    int threads_asleep; /* of workers 1 and up */
    bool submitter_asleep;
};

static inline worker *worker_of(executor *e) { return (worker *)e; }

static inline bool worker_is_out_of_time(const worker *w) {
    return __builtin_expect(w->stops_at != 0, false) && clock_ns() >= w->stops_at;
}

static inline task *take_invitation(worker *from) {
    if (!atomic_load_explicit(&from->invitation, memory_order_relaxed))
        return NULL;
    return atomic_exchange_explicit(&from->invitation, NULL, memory_order_acquire);
}

/* ---- worker.c: running tasks ---- */

/* Runs what the worker holds, and what it finds without waiting, until it must stop or has none. */
void worker_run(worker *w);

/* Makes the tasks and kernels that only this worker could run available to all. */
void worker_share_all(worker *w);

/* Whether the thread in the seat must get up. Always false for other workers. */
bool worker_must_stop(const worker *w);

/* ---- find_work.c ---- */

/* Queues ready tasks on a worker that the caller is, and wakes others for them. */
void worker_push(worker *w, task_list ready);
void worker_post(worker *w, waiter *resumable);

/* Refills an empty worker from its inbox, other workers or the ring. Takes fewer than
 * `least_batch` from the ring only if there are no more. */
bool worker_find_work(worker *w, uint64_t least_batch);

/* Looks for work until there is some, the worker must stop, or SPIN_NS has passed. */
bool worker_search(worker *w);

bool pool_has_work(pool *p);

/* ---- sleep.c ---- */

/* Wakes enough threads for `count` new pieces of work. */
void pool_wake(pool *p, int count);

/* Sleeps as workers 1 and up do, until there may be work. */
void worker_sleep(worker *w);

typedef enum sleep_result { SLEEP_WOKEN, SLEEP_QUIET, SLEEP_STALLED } sleep_result;

/* Sleeps as the submitter does, for at most timeout_ns, unless no other thread is awake. */
sleep_result submitter_sleep(pool *p, task *awaited, bool is_seated, int64_t timeout_ns);

/* Tells a sleeping submitter that a thread has run out of work. */
void pool_note_idle(pool *p);

/* ---- seat.c ---- */

wait_result submitter_wait(platform *self, task *t, wait_purpose purpose);
void *stand_in_main(void *pool_pointer);

#endif
