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

static void join_group(signal_bucket *bucket, tr_ctx *k) {
    tr_ctx **group = &bucket->groups;
    while (*group &&
           ((*group)->wait.signal != k->wait.signal || (*group)->wait.compare != k->wait.compare ||
            (*group)->wait.value != k->wait.value))
        group = &(*group)->next_group;
    k->next = k->next_group = NULL;
    *(*group ? &(*group)->last_in_group->next : group) = k;
    (*group)->last_in_group = k;
}

bool signal_table_park(signal_table *table, tr_ctx *k) {
    signal_bucket *bucket = bucket_of(table, k->wait.signal);
    pthread_mutex_lock(&bucket->lock);
    atomic_store_explicit(&bucket->in_use, true, memory_order_seq_cst);
    bool must_wait = !is_over(k->wait);
    if (must_wait)
        join_group(bucket, k);
    pthread_mutex_unlock(&bucket->lock);
    return must_wait;
}

/* Prepends to `taken` the groups whose wait is over, or all of them. */
static tr_ctx *take_groups(signal_bucket *bucket, bool all, tr_ctx *taken) {
    if (!atomic_load_explicit(&bucket->in_use, memory_order_seq_cst))
        return taken;
    pthread_mutex_lock(&bucket->lock);
    for (tr_ctx **link = &bucket->groups, *group; (group = *link);) {
        if (all || is_over(group->wait)) {
            *link = group->next_group;
            group->last_in_group->next = taken;
            taken = group;
        } else {
            link = &group->next_group;
        }
    }
    if (!bucket->groups) /* relaxed: a stale `true` only costs a notifier the lock */
        atomic_store_explicit(&bucket->in_use, false, memory_order_relaxed);
    pthread_mutex_unlock(&bucket->lock);
    return taken;
}

static tr_ctx *take_from_all_buckets(signal_table *table, bool all) {
    tr_ctx *taken = NULL;
    for (int i = 0; i < 1 << SIGNAL_BUCKET_BITS; i++)
        taken = take_groups(&table->buckets[i], all, taken);
    return taken;
}

tr_ctx *signal_table_poll(signal_table *table) { return take_from_all_buckets(table, false); }

tr_ctx *signal_table_cancel(signal_table *table) {
    tr_ctx *all = take_from_all_buckets(table, true);
    for (tr_ctx *k = all; k; k = k->next)
        k->cancelled = true;
    return all;
}

void signal_describe_wait(const tr_ctx *k, message *m) {
    const gang *g = &k->task->gang;
    context_describe(k, m);
    if (k->wait.signal == &g->barriers_passed)
        message_add(m, " waits at a barrier that %d of %d blocks have reached",
                    atomic_load_explicit(&g->arrived, memory_order_relaxed), k->call->blocks);
    else
        message_add(m, " waits for the signal at %p to be %s %d; it is %d",
                    (const void *)k->wait.signal, compare_symbol(k->wait.compare), k->wait.value,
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
    tr_ctx *woken = take_groups(bucket_of(&rt->signals, signal), false, NULL);
    if (woken)
        rt->platform->resume(rt->platform, from, woken);
}

void tr_raise(tr_runtime *rt, int32_t *signal, tr_update update, int32_t value) {
    if (!signal_is_usable(signal) || (unsigned)update > TR_ADD)
        error_report(&rt->error, TR_ERR_ARGUMENT,
                     "tr_raise needs an aligned int32_t, and TR_SET or TR_ADD");
    else
        update_signal(rt, NULL, signal, update, value);
}

static void settle_tiles(tr_ctx *k) {
    if (k->local.in_use && k->local.before_sync)
        k->local.before_sync(k);
}

void tr_notify(tr_ctx *k, int32_t *signal, tr_update update, int32_t value) {
    if (!signal_is_usable(signal) || (unsigned)update > TR_ADD)
        tr_fail(k, "tr_notify needs an aligned int32_t, and TR_SET or TR_ADD");
    settle_tiles(k);
    update_signal(k->executor->rt, k->executor, signal, update, value);
}

bool tr_test(tr_ctx *k, const int32_t *signal, tr_compare compare, int32_t value) {
    if (!signal_is_usable(signal) || !compare_is_valid(compare))
        tr_fail(k, "tr_await and tr_test need an aligned int32_t and a tr_compare");
    settle_tiles(k);
    return is_over((signal_wait){signal, compare, value});
}

void tr_await(tr_ctx *k, const int32_t *signal, tr_compare compare, int32_t value) {
    if (tr_test(k, signal, compare, value))
        return;
    k->wait = (signal_wait){signal, compare, value};
    context_leave(k, LEFT_BLOCKED);
    if (k->cancelled) {
        k->cancelled = false;
        context_abandon(k);
    }
}

OFF_PATH void tr_barrier(tr_ctx *k) {
    if (k->call->blocks == 1)
        return;
    settle_tiles(k);
    gang *g = &k->task->gang;
    int32_t passed = signal_value(&g->barriers_passed);
    if (task_has_failed(k->task)) /* the read above orders this after signal_break_barrier() */
        context_abandon(k);
    if (atomic_fetch_add_explicit(&g->arrived, 1, memory_order_acq_rel) + 1 < k->call->blocks) {
        tr_await(k, &g->barriers_passed, TR_NE, passed);
        if (task_has_failed(k->task))
            context_abandon(k);
        return;
    }
    atomic_store_explicit(&g->arrived, 0, memory_order_relaxed); /* the notify publishes it */
    tr_notify(k, &g->barriers_passed, TR_ADD, 1);
}

void signal_break_barrier(tr_ctx *k) {
    if (k->call->blocks > 1)
        update_signal(k->executor->rt, k->executor, &k->task->gang.barriers_passed, TR_ADD, 1);
}
