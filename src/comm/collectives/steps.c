/* The steps of a collective; see exchange.h. */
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

void exchange_fail(exchange *x, tr_status status, const char *format, ...) {
    tr_runtime *rt = x->mail.domain->rt;
    message m = {0};
    message_add(&m, "%s: %s on rank %d: ", x->site, collective_name(x->request.terms.kind),
                rt->rank);
    va_list args;
    va_start(args, format);
    message_add_list(&m, format, args);
    va_end(args);
    graph_report_run(rt, status, &m);
    set_failed(x, true);
}

static void post(tr_ctx *k, exchange *x, elements data, stretch part) {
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
}

static bool end_turn(exchange *x) {
    if (mailboxes_end_turn(&x->mail))
        return true;
    /* Whatever cancelled the wait has reported first, so only later collectives show this. */
    exchange_fail(x, TR_ERR_STATE, OUT_OF_STEP);
    x->has_verdict = true;
    x->route = NO_ROUTE;
    return false;
}

bool exchange_round(tr_ctx *k, exchange *x, elements data, stretch part) {
    post(k, x, data, part);
    mailboxes_await(k, &x->mail, SPIN_FOR_PARTNER_NS);
    return end_turn(x);
}

/* The view must stay for later tasks, and for other members. */
static void keep(elements *to, const elements *e, tr_tensor *kept) {
    to->dense = e->dense;
    to->view = e->view ? memcpy(kept, e->view, sizeof *kept) : NULL;
}

/* Writing what is there already would take the cache line from its readers. */
static void publish(elements *to, elements e) {
    if (to->dense != e.dense || to->view != e.view)
        *to = e;
}

static void announce(tr_ctx *k, exchange *x, const request *r, const operands *tensors) {
    x->request = *r;
    if (!end_turn(x))
        return;
    x->has_verdict = false;
    x->route = NO_ROUTE;
    x->how.dtype = r->terms.dtype;
    x->how.reduction = r->terms.reduction;
    x->own = (notice){.terms = r->terms, .encloses = r->encloses, .is_in_place = r->is_in_place};
    if (!has_failed(x)) {
        keep(&x->in, &tensors->in, &x->in_view);
        keep(&x->out, &tensors->out, &x->out_view);
        /* Others may enclose nothing in an all-to-all, even though this member does. */
        if (!r->encloses || r->terms.kind == ALL_TO_ALL) {
            publish(&x->mail.door->in, x->in);
            publish(&x->mail.door->out, x->out);
        }
        plan_notice(x, tensors);
    }
    x->own.has_failed = has_failed(x);
    post(k, x, x->in, (stretch){0, r->encloses && !x->own.has_failed ? r->in_count : 0});
}

static void announce_task(tr_ctx *k, exchange *x, const request *r) {
    operands tensors = {0};
    if (r->out_count > 0)
        tensors.out = elements_of(tr_arg_tensor(k, ARG_OUT));
    if (r->in_count > 0)
        tensors.in = elements_of(tr_arg_tensor(k, ARG_IN));
    if (r->terms.kind == ALL_TO_ALL && !r->is_refused)
        tensors.rows = tr_arg_tensor(k, ARG_IN)->shape[0];
    if (tr_arg_count(k) > ARG_COUNTS)
        tensors.counts = tr_arg_tensor(k, ARG_COUNTS);
    if (!x->how.math)
        x->how.math = math_for_this_machine(k);
    x->site = k->call->site;
    set_failed(x, task_has_failed(k->task) || r->is_refused);
    announce(k, x, r, &tensors);
}

/* On `cpu` this ends the task that waits. A simulator has deferred that one, and runs one block
 * at a time, so there it falls to whichever comes next. */
static void reach_verdict(exchange *x) {
    if (x->has_verdict || !end_turn(x))
        return;
    x->has_verdict = true;
    plan_route(x);
}

static void release(tr_ctx *k, exchange *x) {
    x->own.has_failed = has_failed(x) && !x->writes_nothing;
    post(k, x, x->in, (stretch){0, 0});
    mailboxes_await(k, &x->mail, SPIN_FOR_PARTNER_NS);
}

static void conclude(tr_ctx *k, exchange *x) {
    if (x->route == DIRECT && end_turn(x))
        plan_heeds_failure(x);
    if (has_failed(x))
        task_fail(k->task);
}

void exchange_run(tr_ctx *k) {
    exchange *x = tr_arg_tensor(k, ARG_EXCHANGE)->data;
    const request *r = tr_arg_struct(k, ARG_REQUEST, request);
    if (k->local.chip)
        shadow_vouch(k->local.shadow, k);
    if (r->steps & ANNOUNCE)
        announce_task(k, x, r);
    else if (task_has_failed(k->task))
        set_failed(x, true);
    if (r->steps & AWAIT && !x->has_verdict)
        mailboxes_await(k, &x->mail, r->steps & ANNOUNCE ? SPIN_FOR_ARRIVAL_NS : 0);
    if (k->local.chip && mailboxes_lost_a_turn(&x->mail)) /* the verdict may be the last call's */
        x->has_verdict = false;
    if (!(k->local.chip && r->steps & AWAIT))
        reach_verdict(x);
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

bool exchange_try_now(exchange *x, const request *r, const operands *tensors, const char *site) {
    x->site = site;
    set_failed(x, false);
    announce(NULL, x, r, tensors);
    if (!x->has_verdict && mailboxes_spin(NULL, &x->mail, SPIN_FOR_ARRIVAL_NS))
        reach_verdict(x);
    if (!x->has_verdict || has_failed(x) || x->route > ENCLOSED)
        return false;
    if (x->route == ENCLOSED)
        move_data(NULL, x);
    return true;
}
