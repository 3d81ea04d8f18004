/* Putting idle threads to sleep, waking them, and noticing that all of them sleep. */
#include "platform/cpu/pool.h"

static void add_sleeper(pool *p, worker *w) {
    w->next_sleeper = p->sleeping;
    w->is_asleep = true;
    p->sleeping = w;
    p->threads_asleep += w != p->workers;
    atomic_fetch_add_explicit(&p->sleepers, 1, memory_order_relaxed);
}

static void remove_sleeper(pool *p, worker *w) {
    if (!w->is_asleep)
        return;
    worker **link = &p->sleeping;
    while (*link != w)
        link = &(*link)->next_sleeper;
    *link = w->next_sleeper;
    w->is_asleep = false;
    p->threads_asleep -= w != p->workers;
    atomic_fetch_sub_explicit(&p->sleepers, 1, memory_order_relaxed);
}

OFF_PATH static void wake_sleepers(pool *p, int count) {
    count = MIN(count, WAKE_FAN_OUT) - atomic_load_explicit(&p->searchers, memory_order_relaxed);
    for (; count > 0; count--) {
        pthread_mutex_lock(&p->sleep_lock);
        worker *w = p->sleeping;
        if (w) {
            remove_sleeper(p, w);
            /* It counts as searching from now, or every push would wake another meanwhile. */
            w->was_woken = true;
            atomic_fetch_add_explicit(&p->searchers, 1, memory_order_relaxed);
        }
        pthread_mutex_unlock(&p->sleep_lock);
        if (w)
            bell_ring(&w->bell);
    }
}

void pool_wake(pool *p, int count) {
    /* Keeps the work published before the look for sleepers, as far as the compiler goes. */
    atomic_signal_fence(memory_order_seq_cst);
    if (atomic_load_explicit(&p->sleepers, memory_order_relaxed) > 0)
        wake_sleepers(p, count);
    if (atomic_load_explicit(&p->stand_in_asleep, memory_order_relaxed) &&
        atomic_exchange_explicit(&p->stand_in_asleep, false, memory_order_relaxed))
        bell_ring(&p->stand_in_bell);
}

/* With the lock held. */
static void get_up(pool *p, worker *w) {
    remove_sleeper(p, w);
    if (w->was_woken)
        atomic_fetch_sub_explicit(&p->searchers, 1, memory_order_relaxed);
    w->was_woken = false;
}

/* Work that is left to a soloist needs one thread to watch the lease, not all of them. */
static bool is_needed(pool *p) {
    return atomic_load_explicit(&p->searchers, memory_order_relaxed) == 0 && pool_has_work(p);
}

void pool_note_idle(pool *p) {
    pthread_mutex_lock(&p->sleep_lock);
    bool tell = p->submitter_asleep;
    pthread_mutex_unlock(&p->sleep_lock);
    if (tell)
        bell_ring(&p->workers[0].bell);
}

void worker_sleep(worker *w) {
    pool *p = w->pool;
    pthread_mutex_lock(&p->sleep_lock);
    add_sleeper(p, w);
    pthread_mutex_unlock(&p->sleep_lock);
    if (!is_needed(p)) {
        pool_note_idle(p);
        if (!bell_wait(&w->bell, SECOND_LOOK_NS) && !is_needed(p))
            bell_wait(&w->bell, FOREVER);
    }
    pthread_mutex_lock(&p->sleep_lock);
    get_up(p, w);
    pthread_mutex_unlock(&p->sleep_lock);
}

sleep_result submitter_sleep(pool *p, task *awaited, bool is_seated, int64_t timeout_ns) {
    worker *w = p->workers;
    task_await(awaited);
    pthread_mutex_lock(&p->sleep_lock);
    /* In this order. Only a running thread makes work, and a sleeper needs this lock to get up;
     * the stand-in needs it to sit down, and shares its work before it frees the seat. */
    bool all_asleep = p->threads_asleep == p->count - 1 &&
                      atomic_load_explicit(&p->seat, memory_order_acquire) != SEAT_STAND_IN;
    bool has_work = pool_has_work(p), finished = task_is_finished(awaited);
    if (finished || (all_asleep && !has_work)) {
        pthread_mutex_unlock(&p->sleep_lock);
        return finished ? SLEEP_WOKEN : SLEEP_STALLED;
    }
    p->submitter_asleep = true;
    if (is_seated)
        add_sleeper(p, w);
    pthread_mutex_unlock(&p->sleep_lock);

    if (!is_seated && has_work) {
        pool_wake(p, 1);
        bell_ring(&p->stand_in_bell);
    }
    bool woken = (is_seated && is_needed(p)) || bell_wait(&w->bell, timeout_ns);

    pthread_mutex_lock(&p->sleep_lock);
    p->submitter_asleep = false;
    get_up(p, w);
    pthread_mutex_unlock(&p->sleep_lock);
    return woken ? SLEEP_WOKEN : SLEEP_QUIET;
}
