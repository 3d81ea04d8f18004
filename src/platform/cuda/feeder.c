#include "platform/cuda/feeder.h"

#include "base/thread.h"
#include "platform/cuda/resident.h"
#include "platform/cuda/tuning.h"

#include <errno.h>
#include <sched.h>
#include <stdlib.h>

#define WAITERS_NAMED 4

uint64_t feeder_nudge(feeder *f) {
    const uint64_t nudges = atomic_fetch_add_explicit(&f->nudges, 1, memory_order_release) + 1;
    bell_ring(&f->work);
    return nudges;
}

void feeder_pause(feeder *f) {
    pthread_mutex_lock(&f->turnstile);
    pthread_mutex_lock(&f->lock);
    pthread_mutex_unlock(&f->turnstile);
}

void feeder_resume(feeder *f) { pthread_mutex_unlock(&f->lock); }

/* ---- One pass over the backlog ---- */

static void announce(feeder *f) {
    atomic_fetch_add_explicit(&f->launches, 1, memory_order_relaxed);
    bell_ring(&f->news);
}

/* Returns whether there were any. */
static bool take_new_tasks(feeder *f) {
    task_ring *ring = &f->launcher.rt->ring;
    const size_t before = f->backlog.count;
    /* Without more memory it takes what fits, and the rest wait in the ring. */
    (void)vector_reserve(&f->backlog, before + task_ring_backlog(ring));
    for (task_list taken = {0}; f->backlog.count < f->backlog.capacity;) {
        if (!task_ring_take(ring, (uint32_t)(f->backlog.capacity - f->backlog.count), &taken))
            break;
        for (task *t; (t = task_list_pop(&taken));)
            f->backlog.items[f->backlog.count++] = (held_task){t, NULL};
    }
    return f->backlog.count > before;
}

/* Fills the batch with up to `most` tasks from `first` on, and stops at a replay that only the
 * batch or nothing holds up. Leaves `*next` where it stopped. False means that memory ran out
 * there. */
static bool fill_batch(feeder *f, held_task **next, size_t most, bool *progressed) {
    tr_runtime *rt = f->launcher.rt;
    const held_task *end = f->backlog.items + f->backlog.count;
    batch_clear(&f->batch);
    for (; *next < end && f->batch.members.count < most; ++*next) {
        held_task *held = *next;
        task *t = held->task;
        const readiness r = t ? batch_readiness(&f->batch, rt, t) : FOLLOWS_OTHERS;
        if (r == FOLLOWS_OTHERS)
            continue;
        if (task_is_replay(t))
            break;
        if (r == FOLLOWS_NOTHING && (!t->call->fn || task_has_failed(t))) {
            held_task_complete(rt, held);
            *progressed = true;
        } else if (!batch_add(&f->batch, rt, held)) {
            return false;
        }
    }
    return true;
}

/* Runs one batch, which is smaller if memory is short. Returns where the next begins. */
static held_task *run_batch(feeder *f, held_task *first, bool *progressed) {
    const batch *b = &f->batch;
    for (size_t most = SIZE_MAX;;) {
        launcher_rearm(&f->launcher);
        held_task *next = first;
        const bool is_filled = fill_batch(f, &next, most, progressed);
        if (is_filled && (b->members.count == 0 || batch_run(&f->batch, &f->launcher, progressed)))
            return next;
        const size_t tried = b->members.count + !is_filled;
        if (tried == 1) /* it then completes on the host, as a failed task */
            report_unlaunched(f->launcher.rt, (is_filled ? b->members.items[0].held : next)->task,
                              b->program.staging.met_unreachable);
        most = MAX(tried / 2, 1);
    }
}

static void run_replay(feeder *f, held_task *held, bool *progressed) {
    launcher_rearm(&f->launcher);
    batch_clear(&f->batch);
    if (batch_readiness(&f->batch, f->launcher.rt, held->task) == FOLLOWS_NOTHING &&
        resident_replay(&f->launcher, held->task, progressed)) {
        held_task_complete(f->launcher.rt, held);
        *progressed = true;
    }
}

/* Returns whether anything ran or finished, after which a counter may have risen. */
static bool make_pass(feeder *f) {
    bool progressed = take_new_tasks(f);
    if (f->backlog.count == 0)
        return progressed;
    held_task *all = f->backlog.items, *end = all + f->backlog.count;
    for (held_task *held = all; held < end; announce(f)) {
        if (held->task && task_is_replay(held->task))
            run_replay(f, held++, &progressed);
        else
            held = run_batch(f, held, &progressed);
    }
    f->backlog.count = 0;
    for (const held_task *held = all; held < end; held++)
        if (held->task)
            all[f->backlog.count++] = *held;
    return progressed;
}

/* ---- The thread ---- */

static void await_work(feeder *f, uint64_t nudges) {
    const task_ring *ring = &f->launcher.rt->ring;
    for (const int64_t began = clock_ns(); clock_ns() - began < CUDA_HANDOFF_SPIN_NS; sched_yield())
        if (task_ring_backlog(ring) ||
            atomic_load_explicit(&f->nudges, memory_order_relaxed) != nudges)
            return;
    bell_wait(&f->work, FOREVER);
}

static void *feed(void *feeder_pointer) {
    feeder *f = feeder_pointer;
    f->launcher.gpu.driver->adopt(f->launcher.gpu.stream);
    while (!atomic_load_explicit(&f->is_closing, memory_order_relaxed)) {
        const uint64_t nudges = atomic_load_explicit(&f->nudges, memory_order_acquire);
        feeder_pause(f);
        const bool progressed = make_pass(f);
        feeder_resume(f);
        if (progressed)
            continue;
        atomic_store_explicit(&f->stalled_at, nudges, memory_order_release);
        bell_ring(&f->news);
        await_work(f, nudges);
    }
    return NULL;
}

int feeder_start(feeder *f) {
    f->turnstile = f->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    batch_init(&f->batch);
    if (!vector_reserve(&f->backlog, (size_t)f->launcher.rt->options.task_window))
        return ENOMEM;
    const int error = thread_start(&f->thread, "tilerun-cuda", feed, f);
    f->has_thread = error == 0;
    return error;
}

void feeder_destroy(feeder *f) {
    atomic_store_explicit(&f->is_closing, true, memory_order_relaxed);
    feeder_nudge(f);
    if (f->has_thread)
        pthread_join(f->thread, NULL);
    batch_destroy(&f->batch, &f->launcher.gpu);
    free(f->backlog.items);
}

void feeder_end_hang(feeder *f) {
    message m = {0}, unnamed = {0};
    message_add(&m, "hang: the submitter waits, and nothing is left that could raise a counter.");
    int count = 0;
    feeder_pause(f);
    for (size_t i = 0; i < f->backlog.count; i++) {
        const held_task *held = &f->backlog.items[i];
        message *to = count < WAITERS_NAMED ? &m : &unnamed;
        if (held->unmet)
            describe_unmet(held->task->call, &held->unmet->condition, to);
        else if (!task_is_replay(held->task) || !resident_describe_wait(held->task, to))
            continue;
        count++;
        task_fail(held->task);
    }
    if (count > WAITERS_NAMED)
        message_add(&m, "\n  and %d more", count - WAITERS_NAMED);
    if (count > 0)
        graph_report_run(f->launcher.rt, TR_ERR_HANG, &m);
    feeder_resume(f);
}
