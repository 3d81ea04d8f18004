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
        message_add(m, "its partner's count on a FIFO");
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
    int32_t passed = signal_value(&g->barriers_passed);
    /* The read above orders this after any signal_break_barrier() that it saw. */
    if (!task_has_failed(k->task)) {
        if (atomic_fetch_add_explicit(&g->arrived, 1, memory_order_acq_rel) + 1 < k->call->blocks) {
            block_until(k, (signal_wait){&g->barriers_passed, TR_NE, passed, site});
        } else {
            atomic_store_explicit(&g->arrived, 0,
                                  memory_order_relaxed); /* the update publishes it */
            update_signal(k->executor->rt, k->executor, &g->barriers_passed, TR_ADD, 1);
        }
    }
    if (task_has_failed(k->task))
        context_abandon(k);
    announce(k, &g->barriers_passed, SIGNAL_SEEN, site);
}

void signal_break_barrier(tr_ctx *k) {
    if (k->call->blocks > 1)
        update_signal(k->executor->rt, k->executor, &k->task->gang.barriers_passed, TR_ADD, 1);
}
