/* The four steps of a collective; see exchange.h. */
#include "comm/collectives/exchange.h"
#include "comm/collectives/tuning.h"
#include "graph/graph.h"
#include "tile/check/shadow.h"

#include <string.h>

static bool has_failed(const exchange *x) {
    return atomic_load_explicit(&x->has_failed, memory_order_relaxed);
}
static void set_failed(exchange *x, bool failed) {
    atomic_store_explicit(&x->has_failed, failed, memory_order_relaxed);
}

/* A failed task cannot wait, so the exchange carries the failure until CONCLUDE. */
static bool take_failure(tr_ctx *k) {
    return task_has_failed(k->task) &&
           atomic_exchange_explicit(&k->task->failed, false, memory_order_relaxed);
}

void exchange_fail(tr_ctx *k, exchange *x, tr_status status, const char *format, ...) {
    message m = {0};
    message_add(&m, "%s: %s on rank %d: ", k->call->site, k->call->name, k->executor->rt->rank);
    va_list args;
    va_start(args, format);
    message_add_list(&m, format, args);
    va_end(args);
    graph_report_run(k->executor->rt, status, &m);
    set_failed(x, true);
}

void exchange_meet(tr_ctx *k, exchange *x, elements data, stretch part, int64_t spin_ns) {
    mailboxes_begin_turn(&x->mail);
    for (int step = 1; step <= x->size; step++) {
        const int i = member_after(x, step);
        const stretch sent = x->channels[i].sent, now = stretch_within(part, sent.count);
        if (x->own.terms.kind == ALL_TO_ALL)
            x->own.share = sent; /* last of all, for this member itself */
        if (i != x->me)
            mailboxes_post(k, &x->mail, i, &x->own, &x->how,
                           elements_from(data, sent.first + now.first), now.count);
    }
    mailboxes_await(k, &x->mail, spin_ns);
}

bool exchange_end_turn(tr_ctx *k, exchange *x) {
    if (mailboxes_end_turn(&x->mail))
        return true;
    /* Whatever cancelled the wait has reported first, so only later collectives show this. */
    exchange_fail(k, x, TR_ERR_STATE,
                  "a collective of this domain was cut short, so its ranks are out of step; open "
                  "another domain");
    x->has_verdict = true;
    x->route = NO_ROUTE;
    return false;
}

/* The view must stay for later tasks, and for other members. */
static elements keep_argument(tr_ctx *k, int index, int64_t count, tr_tensor *kept) {
    elements e = count > 0 ? elements_of(tr_arg_tensor(k, index)) : (elements){0};
    if (e.view) {
        *kept = *e.view;
        e.view = kept;
    }
    return e;
}

/* Writing what is there already would take the cache line from its readers. */
static void publish(elements *to, elements e) {
    if (to->dense != e.dense || to->view != e.view)
        *to = e;
}

static void announce(tr_ctx *k, exchange *x, const request *r) {
    set_failed(x, take_failure(k) || r->is_refused);
    if (!exchange_end_turn(k, x))
        return;
    x->request = *r;
    x->has_verdict = false;
    x->route = NO_ROUTE;
    x->how = (arithmetic){x->how.math ? x->how.math : math_for_this_machine(k), r->terms.dtype,
                          r->terms.reduction};
    x->own = (notice){.terms = r->terms, .encloses = r->encloses, .is_in_place = r->is_in_place};
    if (!has_failed(x)) {
        x->in = keep_argument(k, ARG_IN, r->in_count, &x->in_view);
        x->out = keep_argument(k, ARG_OUT, r->out_count, &x->out_view);
        publish(&x->mail.door->in, x->in);
        publish(&x->mail.door->out, x->out);
        plan_notice(k, x);
    }
    x->own.has_failed = has_failed(x);
    const stretch enclosed = {0, r->encloses && !x->own.has_failed ? r->in_count : 0};
    exchange_meet(k, x, x->in, enclosed, SPIN_FOR_ARRIVAL_NS);
}

/* On `cpu` this ends the task that announces. A simulator has deferred that one, and runs one block
 * at a time, so there it falls to whichever comes next. */
static void reach_verdict(tr_ctx *k, exchange *x) {
    if (x->has_verdict || !exchange_end_turn(k, x))
        return;
    x->has_verdict = true;
    plan_route(k, x);
}

static void release(tr_ctx *k, exchange *x) {
    x->own.has_failed = has_failed(x) && !x->writes_nothing;
    exchange_meet(k, x, x->in, (stretch){0, 0}, SPIN_FOR_PARTNER_NS);
}

static void conclude(tr_ctx *k, exchange *x) {
    if (x->route == DIRECT && exchange_end_turn(k, x))
        plan_heeds_failure(k, x);
    if (has_failed(x))
        task_fail(k->task);
}

HOT_PATH void exchange_run(tr_ctx *k) {
    exchange *x = tr_arg_tensor(k, ARG_EXCHANGE)->data;
    const request *r = tr_arg_struct(k, ARG_REQUEST, request);
    if (k->local.chip)
        shadow_vouch(k->local.shadow, k);
    if (r->steps & ANNOUNCE)
        announce(k, x, r);
    else if (r->steps != MOVE && take_failure(k))
        set_failed(x, true);
    if (!(k->local.chip && r->steps & ANNOUNCE))
        reach_verdict(k, x);
    if (r->steps & MOVE && x->route != NO_ROUTE) {
        if (k->local.chip)
            model_move(k, x);
        move_data(k, x);
    }
    if (r->steps & RELEASE && x->route == DIRECT)
        release(k, x);
    if (r->steps & CONCLUDE)
        conclude(k, x);
}
