#include "graph/signal_table.h"

#include "graph/graph.h"

static signal_bucket *bucket_of(signal_table *table, const int32_t *signal) {
    return &table->buckets[hash_word((uintptr_t)signal) >> (64 - SIGNAL_BUCKET_BITS)];
}

void signal_table_init(signal_table *table) {
    for (int i = 0; i < 1 << SIGNAL_BUCKET_BITS; i++)
        table->buckets[i] = (signal_bucket){.lock = PTHREAD_MUTEX_INITIALIZER};
    for (int i = 0; i < 1 << SIBLING_LOCK_BITS; i++)
        table->siblings[i].lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
}

/* ---- A task's list ---- */

static pthread_mutex_t *lock_siblings(signal_table *table, const task *t) {
    pthread_mutex_t *lock =
        &table->siblings[hash_word((uintptr_t)t) >> (64 - SIBLING_LOCK_BITS)].lock;
    pthread_mutex_lock(lock);
    return lock;
}

static waiter **siblings_of(tr_runtime *rt, const task *t) {
    return &rt->ring.waiters[t - rt->ring.slots];
}

static void join_siblings(signal_table *table, waiter *w) {
    if (w->is_certain)
        return;
    pthread_mutex_t *lock = lock_siblings(table, w->task);
    w->sibling_link = siblings_of(w->rt, w->task);
    if ((w->sibling = *w->sibling_link))
        w->sibling->sibling_link = &w->sibling;
    *w->sibling_link = w;
    pthread_mutex_unlock(lock);
}

static void leave_siblings(signal_table *table, waiter *w) {
    if (w->is_certain)
        return;
    pthread_mutex_t *lock = lock_siblings(table, w->task);
    if ((*w->sibling_link = w->sibling))
        w->sibling->sibling_link = w->sibling_link;
    pthread_mutex_unlock(lock);
}

/* ---- A signal's heap ---- */

static bool waits_for_fall(const waiter *w) {
    return w->wait.compare == TR_LT || w->wait.compare == TR_LE;
}

/* The least that the signal must be for the wait to end; negated, for a wait for it to fall. */
static int64_t threshold(const waiter *w) {
    if (w->wait.compare == TR_NE)
        return INT64_MIN;
    bool is_strict = w->wait.compare == TR_GT || w->wait.compare == TR_LT;
    return (waits_for_fall(w) ? -(int64_t)w->wait.value : w->wait.value) + is_strict;
}

static waiter *merged(waiter *a, waiter *b) {
    waiter *top = NULL, **place = &top, *above = NULL;
    while (a && b) {
        waiter *lower = threshold(a) <= threshold(b) ? a : b, *other = lower == a ? b : a;
        *place = lower;
        lower->above = above;
        a = lower->below[1];
        b = other;
        lower->below[1] = lower->below[0];
        place = &lower->below[0];
        above = lower;
    }
    if ((*place = a ? a : b))
        (*place)->above = above;
    return top;
}

static bool share_heap(const waiter *a, const waiter *b) {
    return a->wait.signal == b->wait.signal && waits_for_fall(a) == waits_for_fall(b) &&
           a->takes == b->takes;
}

/* The bits of the hash that the choice of bucket has left, to be used from the top. */
static uint64_t path_of(const int32_t *signal) {
    return hash_word((uintptr_t)signal) << SIGNAL_BUCKET_BITS;
}

static void add_waiter(signal_bucket *bucket, waiter *w) {
    waiter **link = &bucket->heaps;
    for (uint64_t path = path_of(w->wait.signal); *link && !share_heap(*link, w); path <<= 1)
        link = &(*link)->branches.to[path >> 63];
    const heap_branches branches = *link ? (*link)->branches : (heap_branches){0};
    w->below[0] = w->below[1] = NULL;
    *link = merged(*link, w);
    (*link)->branches = branches;
}

/* Any heap can stand in for one above it, since their paths begin alike. */
static waiter *pluck_leaf(heap_branches *branches) {
    waiter **link = &branches->to[!branches->to[0]];
    while (*link && ((*link)->branches.to[0] || (*link)->branches.to[1]))
        link = &(*link)->branches.to[!(*link)->branches.to[0]];
    waiter *leaf = *link;
    *link = NULL;
    return leaf;
}

/* Puts what is left of a heap in its place, or else another heap, or none. */
static void replace_heap(waiter **link, heap_branches branches, waiter *rest) {
    if ((*link = rest ? rest : pluck_leaf(&branches)))
        (*link)->branches = branches;
}

static void remove_waiter(signal_bucket *bucket, waiter *w) {
    waiter *rest = merged(w->below[0], w->below[1]), **link = &bucket->heaps;
    if (w->above) {
        w->above->below[w->above->below[1] == w] = rest;
        if (rest)
            rest->above = w->above;
        return;
    }
    for (uint64_t path = path_of(w->wait.signal); *link != w; path <<= 1)
        link = &(*link)->branches.to[path >> 63];
    replace_heap(link, w->branches, rest);
}

/* ---- The table ---- */

/* Which waiters to take from the table. */
typedef struct selection {
    const int32_t *signal; /* those on this signal, or on any */
    cancellation cancels;
} selection;

/* A kernel that runs after a failure may also wait after one, until tr_cancel. */
static bool is_cancelled(const waiter *w, cancellation which) {
    if (w->is_certain || which == CANCEL_NAPS)
        return w->naps;
    return which == CANCEL_ALL || task_is_called_off(w->task, w->call) ||
           (task_has_failed(w->task) &&
            atomic_load_explicit(&w->rt->was_cancelled, memory_order_relaxed));
}

/* Sequentially consistent: another process writes the signal and then reads the count. */
static void count_waiters(signal_table *table, int change) {
    if (table->waiters)
        atomic_fetch_add_explicit(table->waiters, change, memory_order_seq_cst);
}

/* For a waiter that has left its heap. */
static void dismiss(signal_table *table, waiter *w, waiter **taken) {
    leave_siblings(table, w);
    count_waiters(table, -1);
    w->next = *taken;
    *taken = w;
}

/* Prepends the selected waiters to *taken, and returns the rest. */
static waiter *take_from_heap(signal_table *table, waiter *top, selection which, waiter **taken) {
    int32_t now = signal_value(top->wait.signal);
    int64_t reached = waits_for_fall(top) ? -(int64_t)now : now;
    waiter *passed_over = NULL;
    while (top && (which.cancels || threshold(top) <= reached)) {
        waiter *w = top;
        top = merged(w->below[0], w->below[1]);
        if (which.cancels ? is_cancelled(w, which.cancels)
                          : COMPARE(now, w->wait.compare, w->wait.value)) {
            w->cancelled = which.cancels != CANCEL_NONE;
            reached -= w->takes ? w->wait.value : 0;
            dismiss(table, w, taken);
        } else {
            w->below[0] = w->below[1] = NULL;
            passed_over = merged(passed_over, w);
        }
    }
    return merged(top, passed_over);
}

/* Returns false if that has emptied the heap, so that another has its place, or none. */
static bool take_at(signal_table *table, waiter **link, selection which, waiter **taken) {
    heap_branches branches = (*link)->branches;
    waiter *rest = take_from_heap(table, *link, which, taken);
    replace_heap(link, branches, rest);
    return rest != NULL;
}

static void take_along_path(signal_table *table, waiter **link, selection which, waiter **taken) {
    for (uint64_t path = path_of(which.signal); *link;) {
        if ((*link)->wait.signal == which.signal && !take_at(table, link, which, taken))
            continue;
        link = &(*link)->branches.to[path >> 63];
        path <<= 1;
    }
}

static void take_from_tree(signal_table *table, waiter **link, selection which, waiter **taken) {
    if (!*link)
        return;
    take_from_tree(table, &(*link)->branches.to[0], which, taken);
    take_from_tree(table, &(*link)->branches.to[1], which, taken);
    take_at(table, link, which, taken);
}

bool signal_table_park(signal_table *table, waiter *w) {
    signal_bucket *bucket = bucket_of(table, w->wait.signal);
    pthread_mutex_lock(&bucket->lock);
    atomic_store_explicit(&bucket->in_use, true, memory_order_seq_cst);
    count_waiters(table, 1);
    join_siblings(table, w);
    /* The bucket's lock orders this with signal_table_cancel(), and the siblings' with a task's. */
    w->cancelled = is_cancelled(w, CANCEL_FAILED);
    bool must_wait = !w->cancelled && !wait_is_over(w->wait);
    if (must_wait)
        add_waiter(bucket, w);
    else
        dismiss(table, w, &(waiter *){NULL});
    pthread_mutex_unlock(&bucket->lock);
    return must_wait;
}

static waiter *take_waiters(signal_table *table, signal_bucket *bucket, selection which,
                            waiter *taken) {
    if (!which.cancels && !atomic_load_explicit(&bucket->in_use, memory_order_seq_cst))
        return taken;
    pthread_mutex_lock(&bucket->lock);
    (which.signal ? take_along_path : take_from_tree)(table, &bucket->heaps, which, &taken);
    if (!bucket->heaps) /* relaxed: a stale `true` only costs a notifier the lock */
        atomic_store_explicit(&bucket->in_use, false, memory_order_relaxed);
    pthread_mutex_unlock(&bucket->lock);
    return taken;
}

static waiter *take_from_all_buckets(signal_table *table, selection which) {
    waiter *taken = NULL;
    for (int i = 0; i < 1 << SIGNAL_BUCKET_BITS; i++)
        taken = take_waiters(table, &table->buckets[i], which, taken);
    return taken;
}

waiter *signal_table_poll(signal_table *table) {
    return take_from_all_buckets(table, (selection){0});
}

waiter *signal_table_cancel(signal_table *table, cancellation which) {
    return take_from_all_buckets(table, (selection){.cancels = which});
}

waiter *signal_table_cancel_task(signal_table *table, tr_runtime *rt, const task *t) {
    waiter *taken = NULL;
    /* A waiter stays in the list while its bucket is locked, but that lock must be taken first. */
    for (signal_bucket *held = NULL;;) {
        pthread_mutex_t *lock = lock_siblings(table, t);
        waiter *w = *siblings_of(rt, t);
        signal_bucket *bucket =
            w && is_cancelled(w, CANCEL_FAILED) ? bucket_of(table, w->wait.signal) : NULL;
        pthread_mutex_unlock(lock);
        if (bucket && bucket == held) {
            remove_waiter(bucket, w);
            w->cancelled = true;
            dismiss(table, w, &taken);
            continue;
        }
        if (held)
            pthread_mutex_unlock(&held->lock);
        if (!(held = bucket))
            return taken;
        pthread_mutex_lock(&held->lock);
    }
}

waiter *signal_table_wake(signal_table *table, const int32_t *signal) {
    return take_waiters(table, bucket_of(table, signal), (selection){.signal = signal}, NULL);
}
