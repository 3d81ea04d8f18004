/* How work reaches a worker: its own queue and inbox, other workers', and the task ring. */
#include "platform/cpu/pool.h"

static void unlock_inbox(inbox *box) {
    atomic_store_explicit(&box->has_mail, box->tasks.first || box->resumable, memory_order_relaxed);
    pthread_mutex_unlock(&box->lock);
}

OFF_PATH void worker_push(worker *w, task_list ready) {
    int count = ready.count;
    /* Pop first: once a task is in the queue, a thief may run it and its slot may be reused. */
    for (task *t; (t = task_list_pop(&ready));) {
        if (run_queue_push(&w->queue, t))
            continue;
        pthread_mutex_lock(&w->inbox.lock);
        for (; t; t = task_list_pop(&ready))
            task_list_push(&w->inbox.tasks, t);
        unlock_inbox(&w->inbox);
    }
    pool_wake(w->pool, count);
}

void worker_post(worker *w, waiter *resumable) {
    int count = 1;
    waiter *last = resumable;
    for (; last->next; last = last->next)
        count++;
    pthread_mutex_lock(&w->inbox.lock);
    last->next = w->inbox.resumable;
    w->inbox.resumable = resumable;
    unlock_inbox(&w->inbox);
    pool_wake(w->pool, count);
}

/* Takes a kernel to resume, or else tops up the worker's queue with the tasks that overflowed. */
static bool read_inbox(worker *w, inbox *box) {
    if (!atomic_load_explicit(&box->has_mail, memory_order_relaxed))
        return false;
    pthread_mutex_lock(&box->lock);
    bool found = box->resumable || box->tasks.first;
    if (box->resumable) {
        w->to_resume = box->resumable;
        box->resumable = box->resumable->next;
    } else if (found) {
        w->next = run_queue_pop(&w->queue); /* older than any that overflowed */
        while (box->tasks.first && run_queue_length(&w->queue) < RUN_QUEUE_SLOTS / 2)
            run_queue_push(&w->queue, task_list_pop(&box->tasks));
    }
    unlock_inbox(box);
    return found;
}

static bool steal(worker *w) {
    pool *p = w->pool;
    for (int tried = 0; tried < p->count; tried++) {
        worker *victim = &p->workers[w->victim];
        if (victim != w &&
            ((w->next = take_invitation(victim)) || run_queue_steal(&victim->queue, &w->queue) ||
             read_inbox(w, &victim->inbox)))
            return true;
        w->victim = w->victim + 1 < (uint32_t)p->count ? w->victim + 1 : 0;
    }
    return false;
}

static bool admit(worker *w) {
    task_list ready = {0};
    while (!ready.first && task_ring_admit(&w->executor.rt->ring, ADMIT_BATCH, &ready)) {
    }
    w->next = task_list_pop(&ready);
    if (ready.first)
        worker_push(w, ready);
    return w->next != NULL;
}

/* Tiny tasks go faster on one core than on several that pass their cache lines about. A worker
 * that has just raced through a batch takes a short lease, and others keep off while it lasts.
 * One slow task lets it lapse. */
static bool defers_to_soloist(worker *w, int64_t now) {
    pool *p = w->pool;
    int64_t ran = w->tasks_in_batch;
    bool raced = w->batch_began && ran >= SOLO_SAMPLE && now - w->batch_began < ran * SOLO_TASK_NS;
    w->batch_began = w->tasks_in_batch = 0;

    int64_t left = atomic_load_explicit(&p->solo_until, memory_order_relaxed) - now;
    if (left > 0 && atomic_load_explicit(&p->soloist, memory_order_relaxed) != w)
        return true;
    if (raced && left < SOLO_LEASE_NS / 2) {
        atomic_store_explicit(&p->soloist, w, memory_order_relaxed);
        atomic_store_explicit(&p->solo_until, now + SOLO_LEASE_NS, memory_order_relaxed);
    }
    return false;
}

HOT_PATH OFF_PATH bool worker_find_work(worker *w, uint64_t least_batch) {
    if (w->next || w->to_resume || read_inbox(w, &w->inbox) || run_queue_length(&w->queue) > 0)
        return true;
    int64_t now = clock_ns();
    if (defers_to_soloist(w, now))
        return false;
    /* A waiting submitter adds no more tasks, so a larger batch is not worth waiting for. */
    if (least_batch > 1 &&
        (atomic_load_explicit(&w->pool->seat, memory_order_relaxed) != SEAT_FREE ||
         atomic_load_explicit(&w->pool->seat_request, memory_order_relaxed) == SEAT_TAKE))
        least_batch = 1;
    if (steal(w)) {
        int64_t stolen = run_queue_length(&w->queue);
        for (int64_t i = 0; i < MIN(stolen, ADMIT_BATCH); i++)
            task_prefetch(run_queue_peek(&w->queue, i), false);
        if (stolen > 1)
            pool_wake(w->pool, 1);
    } else if (task_ring_backlog(&w->executor.rt->ring) < least_batch || !admit(w)) {
        return false;
    }
    w->batch_began = now;
    return true;
}

/* Its own inbox is a line that nobody else writes without cause, so that can be watched closely. */
static int64_t pause_for_mail(const worker *w, int64_t deadline) {
    int64_t now;
    while ((now = clock_ns()) < deadline &&
           !atomic_load_explicit(&w->inbox.has_mail, memory_order_relaxed)) {
    }
    return now;
}

bool worker_search(worker *w) {
    pool *p = w->pool;
    bool found = false;
    atomic_fetch_add_explicit(&p->searchers, 1, memory_order_relaxed);
    uint64_t least_batch = ADMIT_BATCH;
    for (int64_t began = clock_ns(), now = began, pause = POLL_NS;
         !found && now - began < SPIN_NS && !worker_must_stop(w) &&
         world_give_way(p->rt->world, now - began);) {
        now = pause_for_mail(w, now + pause);
        found = worker_find_work(w, least_batch);
        /* A few tasks are often the start of many, and a batch crosses cores far more cheaply. */
        bool is_filling = !found && task_ring_backlog(&p->rt->ring) > 0;
        least_batch = is_filling ? 1 : ADMIT_BATCH;
        pause = is_filling ? BATCH_WAIT_NS : POLL_NS + (now - began) / 16;
    }
    atomic_fetch_sub_explicit(&p->searchers, 1, memory_order_relaxed);
    /* Nobody was woken while this worker searched, so it passes on what it leaves. */
    if (found && atomic_load_explicit(&p->sleepers, memory_order_relaxed) > 0 && pool_has_work(p))
        pool_wake(p, WAKE_FAN_OUT);
    return found;
}

bool pool_has_work(pool *p) {
    for (worker *w = p->workers; w < p->workers + p->count; w++)
        if (run_queue_length(&w->queue) > 0 ||
            atomic_load_explicit(&w->invitation, memory_order_relaxed) ||
            atomic_load_explicit(&w->inbox.has_mail, memory_order_relaxed))
            return true;
    return task_ring_backlog(&p->rt->ring) > 0;
}
