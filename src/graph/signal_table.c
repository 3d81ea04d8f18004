#include "graph/signal_table.h"

#include "graph/graph.h"

static signal_bucket *bucket_of(signal_table *table, const int32_t *signal) {
    return &table->buckets[hash_word((uintptr_t)signal) >> (64 - SIGNAL_BUCKET_BITS)];
}

void signal_table_init(signal_table *table) {
    for (int i = 0; i < 1 << SIGNAL_BUCKET_BITS; i++)
        table->buckets[i] = (signal_bucket){.lock = PTHREAD_MUTEX_INITIALIZER};
}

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
    waiter *top = NULL, **place = &top;
    while (a && b) {
        waiter *lower = threshold(a) <= threshold(b) ? a : b, *other = lower == a ? b : a;
        *place = lower;
        a = lower->below[1];
        b = other;
        lower->below[1] = lower->below[0];
        place = &lower->below[0];
    }
    *place = a ? a : b;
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
            count_waiters(table, -1);
            w->next = *taken;
            *taken = w;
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
    if ((*link = rest ? rest : pluck_leaf(&branches)))
        (*link)->branches = branches;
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
    /* The lock orders this with signal_table_cancel(). */
    w->cancelled = is_cancelled(w, CANCEL_FAILED);
    w->next = NULL;
    bool must_wait = !w->cancelled && !wait_is_over(w->wait);
    if (must_wait)
        add_waiter(bucket, w);
    else
        count_waiters(table, -1);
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

waiter *signal_table_wake(signal_table *table, const int32_t *signal) {
    return take_waiters(table, bucket_of(table, signal), (selection){.signal = signal}, NULL);
}
