#include "graph/signal_table.h"

#include "graph/graph.h"

/* Signals are plain int32_t in the user's tensors, hence the builtins in place of _Atomic. */
static int32_t signal_value(const int32_t *signal) {
    return __atomic_load_n(signal, __ATOMIC_SEQ_CST);
}

static bool is_over(signal_wait wait) {
    int32_t now = signal_value(wait.signal);
    return COMPARE(now, wait.compare, wait.value);
}

static signal_bucket *bucket_of(signal_table *table, const int32_t *signal) {
    return &table->buckets[hash_word((uintptr_t)signal) >> (64 - SIGNAL_BUCKET_BITS)];
}

void signal_table_init(signal_table *table) {
    for (int i = 0; i < 1 << SIGNAL_BUCKET_BITS; i++)
        table->buckets[i] = (signal_bucket){.lock = PTHREAD_MUTEX_INITIALIZER};
}

static bool waits_for_fall(const tr_ctx *k) {
    return k->wait.compare == TR_LT || k->wait.compare == TR_LE;
}

/* The least that the signal must be for the wait to end; negated, for a wait for it to fall. */
static int64_t threshold(const tr_ctx *k) {
    if (k->wait.compare == TR_NE)
        return INT64_MIN;
    bool is_strict = k->wait.compare == TR_GT || k->wait.compare == TR_LT;
    return (waits_for_fall(k) ? -(int64_t)k->wait.value : k->wait.value) + is_strict;
}

static tr_ctx *merged(tr_ctx *a, tr_ctx *b) {
    tr_ctx *top = NULL, **place = &top;
    while (a && b) {
        tr_ctx *lower = threshold(a) <= threshold(b) ? a : b, *other = lower == a ? b : a;
        *place = lower;
        a = lower->below[1];
        b = other;
        lower->below[1] = lower->below[0];
        place = &lower->below[0];
    }
    *place = a ? a : b;
    return top;
}

static void add_waiter(signal_bucket *bucket, tr_ctx *k) {
    tr_ctx **heap_link = &bucket->heaps;
    while (*heap_link && ((*heap_link)->wait.signal != k->wait.signal ||
                          waits_for_fall(*heap_link) != waits_for_fall(k)))
        heap_link = &(*heap_link)->next;
    tr_ctx *next_heap = *heap_link ? (*heap_link)->next : NULL;
    k->below[0] = k->below[1] = NULL;
    *heap_link = merged(*heap_link, k);
    (*heap_link)->next = next_heap;
}

/* Which waiters to take from the table. */
typedef struct selection {
    const int32_t *signal; /* those on this signal, or on any */
    bool cancels;          /* all of them, and not just those whose wait is over */
    const task *task;      /* ... of this task, or of any */
} selection;

/* Prepends the selected waiters to *taken, and returns the rest. */
static tr_ctx *take_from_heap(tr_ctx *top, selection which, tr_ctx **taken) {
    int32_t now = signal_value(top->wait.signal);
    int64_t reached = waits_for_fall(top) ? -(int64_t)now : now;
    tr_ctx *passed_over = NULL;
    while (top && (which.cancels || threshold(top) <= reached)) {
        tr_ctx *k = top;
        top = merged(k->below[0], k->below[1]);
        if (which.cancels ? !which.task || k->task == which.task
                          : COMPARE(now, k->wait.compare, k->wait.value)) {
            k->cancelled = which.cancels;
            k->next = *taken;
            *taken = k;
        } else {
            k->below[0] = k->below[1] = NULL;
            passed_over = merged(passed_over, k);
        }
    }
    return merged(top, passed_over);
}

bool signal_table_park(signal_table *table, tr_ctx *k) {
    signal_bucket *bucket = bucket_of(table, k->wait.signal);
    pthread_mutex_lock(&bucket->lock);
    atomic_store_explicit(&bucket->in_use, true, memory_order_seq_cst);
    /* The lock orders this with signal_table_cancel(). */
    k->cancelled = task_has_failed(k->task);
    bool must_wait = !k->cancelled && !is_over(k->wait);
    if (must_wait)
        add_waiter(bucket, k);
    pthread_mutex_unlock(&bucket->lock);
    return must_wait;
}

static tr_ctx *take_waiters(signal_bucket *bucket, selection which, tr_ctx *taken) {
    if (!which.cancels && !atomic_load_explicit(&bucket->in_use, memory_order_seq_cst))
        return taken;
    pthread_mutex_lock(&bucket->lock);
    for (tr_ctx **link = &bucket->heaps; *link;) {
        tr_ctx *next_heap = (*link)->next;
        if (!which.signal || (*link)->wait.signal == which.signal)
            *link = take_from_heap(*link, which, &taken);
        if (*link)
            link = &(*link)->next;
        *link = next_heap;
    }
    if (!bucket->heaps) /* relaxed: a stale `true` only costs a notifier the lock */
        atomic_store_explicit(&bucket->in_use, false, memory_order_relaxed);
    pthread_mutex_unlock(&bucket->lock);
    return taken;
}

static tr_ctx *take_from_all_buckets(signal_table *table, selection which) {
    tr_ctx *taken = NULL;
    for (int i = 0; i < 1 << SIGNAL_BUCKET_BITS; i++)
        taken = take_waiters(&table->buckets[i], which, taken);
    return taken;
}

tr_ctx *signal_table_poll(signal_table *table) {
    return take_from_all_buckets(table, (selection){0});
}

tr_ctx *signal_table_cancel(signal_table *table, const task *t) {
    return take_from_all_buckets(table, (selection){.cancels = true, .task = t});
}

/* By argument where it can be, since an address differs from run to run. */
static void describe_signal(const tr_ctx *k, const int32_t *signal, message *m) {
    for (int i = 0; i < k->call->arg_count; i++) {
        const call_arg *arg = &k->call->args[i];
        uintptr_t offset = (uintptr_t)signal - (uintptr_t)arg->as.ptr;
        if (kind_is_tensor(arg_kind(arg)) ? offset < (uintptr_t)arg_layout(arg)->footprint.span
                                          : arg_kind(arg) == TR_ARG_PTR && offset == 0) {
            message_add(m, "the signal at byte %zu of argument %d", (size_t)offset, i);
            return;
        }
    }
    message_add(m, "the signal at %p", (const void *)signal);
}

void signal_describe_wait(const tr_ctx *k, message *m) {
    const gang *g = &k->task->gang;
    context_describe(k, m);
    message_add(m, " waits at %s for ", k->wait.site);
    if (k->wait.signal == &g->barriers_passed) {
        message_add(m, "a barrier that %d of %d blocks have reached",
                    atomic_load_explicit(&g->arrived, memory_order_relaxed), k->call->blocks);
        return;
    }
    if (k->local.in_fifo)
        message_add(m, "its partner to push to a FIFO or free a slot of it: for its count");
    else
        describe_signal(k, k->wait.signal, m);
    message_add(m, " to be %s %d; it is %d", compare_symbol(k->wait.compare), k->wait.value,
                signal_value(k->wait.signal));
}

static bool signal_is_usable(const int32_t *signal) {
    return signal && (uintptr_t)signal % alignof(int32_t) == 0;
}

static void update_signal(tr_runtime *rt, executor *from, int32_t *signal, tr_update update,
                          int32_t value) {
    if (update == TR_ADD)
        __atomic_fetch_add(signal, value, __ATOMIC_SEQ_CST);
    else
        __atomic_store_n(signal, value, __ATOMIC_SEQ_CST);
    tr_ctx *woken =
        take_waiters(bucket_of(&rt->world->signals, signal), (selection){.signal = signal}, NULL);
    if (woken)
        rt->platform->resume(rt->platform, from, woken);
}

void tr_raise(tr_runtime *rt, int32_t *signal, tr_update update, int32_t value) {
    atomic_fetch_add_explicit(&rt->raises, 1, memory_order_relaxed);
    if (!signal_is_usable(signal) || (unsigned)update > TR_ADD)
        error_report(&rt->error, TR_ERR_ARGUMENT,
                     "tr_raise needs an aligned int32_t, and TR_SET or TR_ADD");
    else
        update_signal(rt, NULL, signal, update, value);
}

static void announce(tr_ctx *k, const int32_t *signal, signal_use use, const char *site) {
    observer *o = k->executor->rt->ring.observer;
    if (k->local.in_use && k->local.before_sync)
        k->local.before_sync(k);
    if (o)
        o->signal_used(o, k, signal, use, site);
}

void tr_notify_at(tr_ctx *k, int32_t *signal, tr_update update, int32_t value, const char *site) {
    if (!signal_is_usable(signal) || (unsigned)update > TR_ADD)
        tr_fail(k, "tr_notify at %s needs an aligned int32_t, and TR_SET or TR_ADD", site);
    announce(k, signal, SIGNAL_SENDING, site);
    update_signal(k->executor->rt, k->executor, signal, update, value);
}

static void block_until(tr_ctx *k, signal_wait wait) {
    k->wait = wait;
    context_leave(k, LEFT_BLOCKED);
    if (k->cancelled) {
        k->cancelled = false;
        context_abandon(k);
    }
}

static bool look(tr_ctx *k, signal_wait wait, bool blocks) {
    if (!signal_is_usable(wait.signal) || !compare_is_valid(wait.compare))
        tr_fail(k, "tr_await or tr_test at %s needs an aligned int32_t and a tr_compare",
                wait.site);
    announce(k, wait.signal, SIGNAL_LOOKING, wait.site);
    bool holds = is_over(wait);
    if (!holds && blocks)
        block_until(k, wait);
    else if (!holds && k->executor == &k->executor->rt->direct.executor)
        /* It may be polling for a later task, so it must get out of the submitter's way. */
        block_until(k, (signal_wait){wait.signal, TR_GE, INT32_MIN, wait.site});
    k->wait = wait;
    if (holds || blocks)
        announce(k, wait.signal, SIGNAL_SEEN, wait.site);
    return holds;
}

bool tr_test_at(tr_ctx *k, const int32_t *signal, tr_compare compare, int32_t value,
                const char *site) {
    return look(k, (signal_wait){signal, compare, value, site}, false);
}

void tr_await_at(tr_ctx *k, const int32_t *signal, tr_compare compare, int32_t value,
                 const char *site) {
    look(k, (signal_wait){signal, compare, value, site}, true);
}

OFF_PATH void tr_barrier_at(tr_ctx *k, const char *site) {
    if (k->call->blocks == 1)
        return;
    gang *g = &k->task->gang;
    announce(k, &g->barriers_passed, SIGNAL_SENDING, site);
    signal_wait next_pass = {&g->barriers_passed, TR_NE, signal_value(&g->barriers_passed), site};
    if (atomic_fetch_add_explicit(&g->arrived, 1, memory_order_acq_rel) + 1 < k->call->blocks) {
        block_until(k, next_pass);
    } else {
        atomic_store_explicit(&g->arrived, 0, memory_order_relaxed); /* the update publishes it */
        update_signal(k->executor->rt, k->executor, &g->barriers_passed, TR_ADD, 1);
    }
    k->wait = next_pass;
    announce(k, &g->barriers_passed, SIGNAL_SEEN, site);
}
