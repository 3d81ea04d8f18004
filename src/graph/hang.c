/* The report of a hang, or of the failure of a rank that others wait for. */
#include "graph/graph.h"
#include "graph/signals.h"

#include <string.h>

#define NAMED_IN_ONE_RANK 4
#define NAMED_IN_ALL 8

/* Never by address, which differs from run to run. */
static void describe_signal(const call *c, const int32_t *signal, const char *noun, message *m) {
    for (int i = 0; i < c->arg_count; i++) {
        const call_arg *arg = &c->args[i];
        uintptr_t offset = (uintptr_t)signal - (uintptr_t)arg->as.ptr;
        if (kind_is_tensor(arg_kind(arg)) ? offset < (uintptr_t)arg_layout(arg)->footprint.span
                                          : arg_kind(arg) == TR_ARG_PTR && offset == 0) {
            message_add(m, "the %s at byte %zu of argument %d", noun, (size_t)offset, i);
            return;
        }
    }
    message_add(m, "a %s", noun);
}

static void describe_waiter(const waiter *w, message *m) {
    const tr_ctx *k = w->kernel;
    const gang *g = &w->task->gang;
    message_add(m, "\n  ");
    block_describe(w->rt, w->call, w->block, k ? k->executor->name : NULL, m);
    message_add(m, " %s at %s for ", k ? "waits" : "has deferred", w->wait.site);
    if (w->wait.signal == &g->barriers_passed) {
        message_add(m, "a barrier that %d of %d blocks have reached",
                    atomic_load_explicit(&g->arrived, memory_order_relaxed), w->call->blocks);
        return;
    }
    if (k && k->local.in_fifo)
        message_add(m, "its partner to push to a FIFO or free a slot of it: for its count");
    else
        describe_signal(w->call, w->wait.signal, k ? "signal" : "counter", m);
    message_add(m, " to be %s %d; it is %d", compare_symbol(w->wait.compare), w->wait.value,
                signal_value(w->wait.signal));
}

static bool is_older(const waiter *a, const waiter *b) {
    const ledger_entry *entries = a->rt->tracker.ledger.entries;
    const task *slots = a->rt->ring.slots;
    if (a->task != b->task)
        return entries[a->task - slots].id < entries[b->task - slots].id;
    if (a->block != b->block)
        return a->block < b->block;
    if (a->kernel != b->kernel)
        return a->kernel != NULL;
    return a->wait.signal != b->wait.signal ? (uintptr_t)a->wait.signal < (uintptr_t)b->wait.signal
                                            : a->wait.value < b->wait.value;
}

/* The list's own order follows addresses, and so differs from run to run. */
static const waiter *oldest_after(const waiter *list, const tr_runtime *rt, const waiter *after) {
    const waiter *oldest = NULL;
    for (const waiter *w = list; w; w = w->next)
        if (w->rt == rt && (!after || is_older(after, w)) && (!oldest || is_older(w, oldest)))
            oldest = w;
    return oldest;
}

/* Names the oldest few of these ranks' waiters, and counts the rest. */
static void describe_ranks(tr_runtime *const *ranks, int count, const waiter *list, message *m) {
    int each = MIN(MAX(NAMED_IN_ALL / count, 1), NAMED_IN_ONE_RANK), named = 0, waiting = 0;
    for (const waiter *w = list; w; w = w->next)
        waiting += count > 1 || w->rt == ranks[0];
    for (int r = 0; r < count; r++) {
        const waiter *w = NULL;
        for (int i = 0; i < each && named < NAMED_IN_ALL && (w = oldest_after(list, ranks[r], w));
             i++, named++)
            describe_waiter(w, m);
    }
    if (waiting > named)
        message_add(m, "\n  and %d more", waiting - named);
}

/* The tasks behind a failed one have not run, although its rank has carried on. */
static void describe_passed_error(const world *w, message *m) {
    for (int r = 0; r < w->count && w->size > 1; r++) {
        const tr_runtime *rt = w->runtimes[r];
        if (rt->returned == TR_OK || rt->returned == TR_ERR_HANG || rt->returned == TR_ERR_PEER ||
            rt->returned == TR_ERR_TIMEOUT)
            continue;
        const char *text = rt->returned_message.text;
        message_add(m, "\n  perhaps because rank %d went on after this error: %.*s", rt->rank,
                    (int)strcspn(text, "\n"), text);
        return;
    }
}

static void describe_hang(const world *w, const waiter *list, message *m) {
    message_add(m, "hang: %s and no kernel can go on:",
                w->size == 1 ? "the submitter is waiting" : "every rank is waiting or has ended,");
    describe_ranks(w->runtimes, w->count, list, m);
    int ended = 0;
    for (int r = 0; r < w->count; r++)
        if (w->runtimes[r]->stall.phase == RANK_ENDED)
            message_add(m, "%s%d", ended++ ? ", " : "\n  ended without an error: rank ", r);
    if (w->size > w->count)
        message_add(m, "\n  ended without an error: every other rank");
    describe_passed_error(w, m);
    for (int r = 0; r < w->count; r++) {
        platform *p = w->runtimes[r]->platform;
        if (p->explain_stall && m->length < sizeof m->text * 3 / 4)
            p->explain_stall(p, m);
    }
}

/* A rank that holds an error has most likely not run the task that the others wait for. */
bool hang_find_cause(world *w, message *cause) {
    if (error_status(&w->failure) != TR_OK)
        message_add(cause, "%s", w->failure.message.text);
    for (int r = 0; r < w->count && w->count > 1 && cause->length == 0; r++)
        if (error_status(&w->runtimes[r]->error) != TR_OK)
            message_add(cause, "rank %d failed: %s", r, w->runtimes[r]->error.message.text);
    return cause->length > 0;
}

void hang_end(world *w) {
    waiter *napping = signal_table_cancel(&w->signals, CANCEL_NAPS);
    if (napping) {
        waiters_resume(NULL, napping);
        return;
    }
    waiter *list = signal_table_cancel(&w->signals, CANCEL_ALL);
    if (!list) /* another thread's tr_raise took them just now */
        return;
    message report = {0};
    bool has_cause = hang_find_cause(w, &report);
    if (!has_cause)
        describe_hang(w, list, &report);
    for (tr_runtime **rt = w->runtimes; rt < w->runtimes + w->count; rt++) {
        if (!oldest_after(list, *rt, NULL))
            continue;
        if (!has_cause) {
            graph_report_run(*rt, TR_ERR_HANG, &report);
            continue;
        }
        message m = report;
        message_add(&m, "\nand so rank %d cannot go on:", (*rt)->rank);
        describe_ranks(rt, 1, list, &m);
        error_report(&(*rt)->error, TR_ERR_PEER, "%s", m.text);
    }
    waiters_resume(NULL, list);
}
