/* Worker 0: the submitter while it waits, or its stand-in. */
#include "platform/cpu/pool.h"

static bool take_seat(pool *p, seat_holder who) {
    int free_seat = SEAT_FREE;
    return atomic_compare_exchange_strong_explicit(&p->seat, &free_seat, who, memory_order_acquire,
                                                   memory_order_relaxed);
}

static void leave_seat(pool *p) {
    worker *w = p->workers;
    w->until = NULL;
    worker_share_all(w);
    executor_phase(&w->executor, NO_PHASE);
    bool leaves_work = run_queue_length(&w->queue) > 0;
    atomic_store_explicit(&p->seat, SEAT_FREE, memory_order_release);
    /* While this thread searched, pushes counted on it and woke nobody. */
    if (leaves_work ||
        (atomic_load_explicit(&p->sleepers, memory_order_relaxed) > 0 && pool_has_work(p)))
        pool_wake(p, WAKE_FAN_OUT);
}

static void request_seat(pool *p, seat_request request) {
    if (atomic_load_explicit(&p->seat_request, memory_order_relaxed) != (int)request)
        atomic_store_explicit(&p->seat_request, request, memory_order_relaxed);
}

/* Whether the submitter is in a wait that it may not spend on kernels. */
static bool wants_stand_in(pool *p) {
    return atomic_load_explicit(&p->seat_request, memory_order_relaxed) == SEAT_TAKE;
}

static bool submitter_sits(pool *p, const task *until) {
    if (!take_seat(p, SEAT_SUBMITTER)) {
        request_seat(p, SEAT_GIVE_BACK);
        return false;
    }
    p->workers->until = until;
    unsigned turns = atomic_load_explicit(&p->submitter_turns, memory_order_relaxed);
    atomic_store_explicit(&p->submitter_turns, turns + 1, memory_order_relaxed);
    return true;
}

/* A search finds other workers' invitations, but never the worker's own. */
static bool holds_work(const worker *w) {
    return w->next || w->to_resume || atomic_load_explicit(&w->invitation, memory_order_relaxed);
}

/* Runs tasks until `t` has finished, there have been none for a while, or on_wait ends the wait.
 * It may hold a task when that is due, and so goes on without a sleep. */
static void help(worker *w, const task *t) {
    tr_runtime *rt = w->executor.rt;
    executor_phase(&w->executor, PHASE_IDLE);
    for (bool found = worker_find_work(w, 1); !task_is_finished(t) && !graph_is_interrupted(rt);
         found = holds_work(w)) {
        w->stops_at = rt->options.on_wait ? rt->next_on_wait : 0;
        if (found || worker_search(w))
            worker_run(w);
        else if (!worker_is_out_of_time(w))
            return;
    }
}

static void watch_briefly(pool *p, const task *t) {
    /* Spinning only pays if a worker is awake to finish the task. */
    if (atomic_load_explicit(&p->sleepers, memory_order_relaxed) >= p->count - 1)
        return;
    int64_t now = clock_ns();
    for (int64_t began = now; now - began < SPIN_NS && !task_is_finished(t) &&
                              world_give_way(p->rt->world, now - began);) {
        if (now - began > STAND_IN_CALL_NS && wants_stand_in(p) && pool_has_work(p))
            return;
        now = spin_until(now + POLL_NS / 4);
    }
}

/* The opt-in timeout, which any finished kernel starts again. */
typedef struct patience {
    int64_t span_ns, ends;
    uint64_t calls;
} patience;

static int64_t patience_left(pool *p, patience *timeout) {
    if (graph_is_interrupted(p->rt))
        return 0;
    int64_t most = p->rt->options.on_wait ? ON_WAIT_NS : FOREVER;
    if (timeout->span_ns == 0)
        return most;
    uint64_t calls = graph_kernels_finished(p->rt);
    int64_t now = clock_ns();
    if (timeout->ends == 0 || calls != timeout->calls)
        timeout->ends = now + timeout->span_ns;
    timeout->calls = calls;
    return MIN(timeout->ends - now, MIN(timeout->span_ns / 8, most));
}

/* A sleep that follows a waking is short: it is the second look. WAIT_FINISHED means look again. */
static wait_result sleep_within(pool *p, task *t, bool is_seated, int64_t left,
                                sleep_result *slept) {
    if (left <= 0)
        return WAIT_TIMED_OUT;
    *slept =
        submitter_sleep(p, t, is_seated, *slept == SLEEP_WOKEN ? MIN(left, SECOND_LOOK_NS) : left);
    return *slept == SLEEP_STALLED ? WAIT_STALLED : WAIT_FINISHED;
}

wait_result submitter_wait(platform *self, task *t, wait_purpose purpose) {
    pool *p = (pool *)self;
    patience timeout = {.span_ns = graph_timeout_ns(p->rt)};
    bool may_help = purpose != WAIT_FOR_ONE && graph_submitter_may_work(p->rt), is_seated = false;
    uint64_t calls_before = purpose == WAIT_FOR_ROOM ? graph_kernels_finished(p->rt) : 0;
    wait_result result = WAIT_FINISHED;
    bool has_rung = false;
    if (!may_help)
        request_seat(p, SEAT_TAKE);

    for (sleep_result slept = SLEEP_WOKEN; !task_is_finished(t);) {
        is_seated = is_seated || (may_help && submitter_sits(p, t));
        if (is_seated)
            help(p->workers, t);
        else if (slept == SLEEP_WOKEN)
            watch_briefly(p, t);
        if (task_is_finished(t))
            break;
        if (!may_help && !has_rung) /* it may be in a nap */
            bell_ring(&p->stand_in_bell);
        has_rung = true;
        int64_t left = patience_left(p, &timeout);
        if (purpose == WAIT_FOR_ROOM && graph_kernels_finished(p->rt) != calls_before)
            result = WAIT_PROGRESSED;
        else
            result = sleep_within(p, t, is_seated, left, &slept);
        if (result != WAIT_FINISHED)
            break;
    }
    request_seat(p, SEAT_NO_REQUEST);
    if (is_seated)
        leave_seat(p);
    return result;
}

static void stand_in_works(pool *p) {
    pthread_mutex_lock(&p->sleep_lock); /* so that submitter_sleep() sees seat and work as one */
    bool is_seated = take_seat(p, SEAT_STAND_IN);
    pthread_mutex_unlock(&p->sleep_lock);
    if (!is_seated)
        return;
    worker *w = p->workers;
    while (!worker_must_stop(w) &&
           (worker_find_work(w, 1) || (wants_stand_in(p) && worker_search(w))))
        worker_run(w);
    leave_seat(p);
    bell_ring(&w->bell); /* the submitter may want the seat, or to know that all is still */
}

/* While the submitter keeps using the seat, a look only interrupts a kernel, so looks get rarer. */
static int64_t next_nap_ns(pool *p, int64_t last_nap_ns, bool submitter_has_sat) {
    const bool is_spare =
        submitter_has_sat || atomic_load_explicit(&p->seat, memory_order_relaxed) == SEAT_SUBMITTER;
    return is_spare ? MIN(2 * last_nap_ns, STAND_IN_LONGEST_NAP_NS) : STAND_IN_NAP_NS;
}

void *stand_in_main(void *pool_pointer) {
    pool *p = pool_pointer;
    unsigned turns_seen = 0;
    bool had_work = false;
    uint64_t direct_calls = UINT64_MAX;
    int64_t nap_ns = STAND_IN_NAP_NS;
    for (int quiet_naps = 0; !atomic_load_explicit(&p->closing, memory_order_relaxed);) {
        bool has_work = pool_has_work(p);
        unsigned turns = atomic_load_explicit(&p->submitter_turns, memory_order_relaxed);
        if (has_work && ((had_work && turns == turns_seen) || wants_stand_in(p)))
            stand_in_works(p);
        nap_ns = next_nap_ns(p, nap_ns, turns != turns_seen);
        had_work = has_work;
        turns_seen = turns;
        quiet_naps = direct_watch(&p->rt->direct, &direct_calls) || has_work ? 0 : quiet_naps + 1;
        /* The last quiet nap is the second look after saying that it sleeps. */
        atomic_store_explicit(&p->stand_in_asleep,
                              quiet_naps >= STAND_IN_QUIET_NAPS || wants_stand_in(p),
                              memory_order_relaxed);
        if (bell_wait(&p->stand_in_bell, quiet_naps > STAND_IN_QUIET_NAPS ? FOREVER : nap_ns))
            quiet_naps = 0;
    }
    return NULL;
}
