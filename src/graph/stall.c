#include "graph/stall.h"

#include "graph/graph.h"

void stall_note_wakeup(tr_runtime *rt) {
    atomic_fetch_add_explicit(&rt->stall.wakeups, 1, memory_order_release);
    bell_ring(&rt->stall.bell);
}

void stall_note_copy_started(tr_runtime *rt) {
    /* Relaxed: the rank cannot stall until the kernel has left, which orders this. */
    atomic_fetch_add_explicit(&rt->stall.copies_in_flight, 1, memory_order_relaxed);
}

void stall_note_copy_landed(tr_runtime *rt) {
    if (atomic_fetch_sub_explicit(&rt->stall.copies_in_flight, 1, memory_order_release) == 1)
        bell_ring(&rt->stall.bell);
}

void stall_note_change(world *w) {
    for (int i = 0; i < w->count; i++)
        if (w->runtimes[i])
            bell_ring(&w->runtimes[i]->stall.bell);
}

void stall_note_rank_ended(tr_runtime *rt) {
    pthread_mutex_lock(&rt->world->lock);
    rt->stall.phase = RANK_ENDED;
    pthread_mutex_unlock(&rt->world->lock);
    stall_note_change(rt->world);
}

static bool is_copying(const stall_state *s) {
    return atomic_load_explicit(&s->copies_in_flight, memory_order_acquire) > 0;
}

static bool was_woken(const stall_state *s) {
    return atomic_load_explicit(&s->wakeups, memory_order_acquire) != s->wakeups_seen;
}

static bool all_are_still(const world *w) {
    for (int i = 0; i < w->count; i++) {
        const stall_state *s = &w->runtimes[i]->stall;
        if (s->phase == RANK_BUSY || (s->phase == RANK_STALLED && (is_copying(s) || was_woken(s))))
            return false;
    }
    return true;
}

/* With the lock held, which a rank needs in order to become busy again. */
static bool nothing_can_move(world *w) {
    if ((world_has_others(w) && error_status(&w->failure) == TR_OK) || !all_are_still(w))
        return false;
    world_poll(w); /* a rank that has ended may have written a signal and woken nobody */
    return all_are_still(w);
}

/* A rank whose ring is full has more to submit, which may be what all are waiting for; but after a
 * failure, it would most likely grow to its limit in vain. */
static bool more_tasks_may_help(world *w) { return error_status(&w->failure) == TR_OK; }

static bool release_cramped_ranks(world *w) {
    bool any = false;
    for (int i = 0; i < w->count; i++) {
        stall_state *s = &w->runtimes[i]->stall;
        if (s->phase == RANK_STALLED && s->remedy != REPORT_HANG) {
            s->phase = RANK_BUSY;
            bell_ring(&s->bell);
            any = true;
        }
    }
    return any;
}

/* Sleeps for a while, with the lock free. Returns false once the wait must be given up. */
static bool doze(tr_runtime *rt, int64_t waited, int64_t most) {
    int64_t timeout = graph_timeout_ns(rt);
    if (timeout > 0 && waited >= timeout)
        return false;
    if (timeout > 0)
        most = MIN(most, timeout - waited);
    if (rt->world->size > 1 && error_status(&rt->error) != TR_OK) {
        if (waited < FAILURE_GRACE_NS)
            most = MIN(most, FAILURE_GRACE_NS - waited);
        else if (world_has_others(rt->world))
            world_fail_rank(rt, error_status(&rt->error), rt->error.message.text);
        else
            atomic_store_explicit(&rt->world->stuck, rt, memory_order_release);
    }
    bell_wait(&rt->stall.bell, rt->options.on_wait ? MIN(most, ON_WAIT_NS) : most);
    return !graph_is_interrupted(rt);
}

static wait_result wait_for_the_world(tr_runtime *rt) {
    world *w = rt->world;
    stall_state *s = &rt->stall;
    int64_t patience = (int64_t)rt->ring.capacity * PEER_PATIENCE_NS_PER_SLOT;
    for (int64_t began = clock_ns(); !was_woken(s);) {
        if (nothing_can_move(w) && !(more_tasks_may_help(w) && release_cramped_ranks(w))) {
            hang_end(w);
            break;
        }
        int64_t waited = clock_ns() - began;
        bool may_grow = s->remedy == GROW_RING && !is_copying(s);
        if (s->phase == RANK_BUSY || (may_grow && waited >= patience))
            return WAIT_STALLED;
        pthread_mutex_unlock(&w->lock);
        bool goes_on = doze(rt, waited, may_grow ? patience - waited : FOREVER);
        pthread_mutex_lock(&w->lock);
        if (!goes_on)
            return WAIT_TIMED_OUT;
    }
    return WAIT_PROGRESSED;
}

wait_result stall_outwait(tr_runtime *rt, stall_remedy remedy) {
    if (rt->platform->rank_begins) {
        if (remedy != REPORT_HANG && more_tasks_may_help(rt->world))
            return WAIT_STALLED;
        hang_end(rt->world);
        return WAIT_PROGRESSED;
    }
    pthread_mutex_lock(&rt->world->lock);
    rt->stall.phase = RANK_STALLED;
    rt->stall.remedy = remedy;
    wait_result result = wait_for_the_world(rt);
    rt->stall.phase = RANK_BUSY;
    if (atomic_load_explicit(&rt->world->stuck, memory_order_relaxed) == rt) {
        atomic_store_explicit(&rt->world->stuck, NULL, memory_order_relaxed);
        stall_note_change(rt->world); /* another may be stuck too */
    }
    pthread_mutex_unlock(&rt->world->lock);
    if (result == WAIT_TIMED_OUT)
        graph_explain_timeout(rt);
    return result;
}

bool stall_describe_stuck(world *w, message *m) {
    pthread_mutex_lock(&w->lock);
    const tr_runtime *rt = atomic_load_explicit(&w->stuck, memory_order_acquire);
    if (rt)
        message_add(m, "rank %d failed: %s", rt->rank, rt->error.message.text);
    pthread_mutex_unlock(&w->lock);
    return rt != NULL;
}
