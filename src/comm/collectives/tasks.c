#include "comm/collectives/tasks.h"

#include "comm/collectives/tuning.h"
#include "graph/graph.h"
#include "tensor/view.h"

#include <stdlib.h>

/* ---- A domain's exchange ---- */

static void free_exchange(exchange *x) {
    if (x) {
        free(x->channels);
        free(x->sources);
        mailboxes_close(&x->mail);
    }
    free(x);
}

static void close_exchange(tr_domain *d) {
    exchange *x = d->state;
    if (x)
        mailboxes_say_farewell(&x->mail);
    free_exchange(x);
}

OFF_PATH tr_status collective_open_exchange(const collective *c, tr_domain *d) {
    const size_t size = (size_t)d->member_count;
    if (d->free_state && size > 1) /* an attempt failed, and so a call missed its turn */
        return tr_refuse(c->rt, TR_ERR_STATE, "%s: %s: %s", c->site, collective_name(c->kind),
                         OUT_OF_STEP);
    d->free_state = close_exchange;
    exchange *x = zeroed_lines(sizeof *x);
    if (!x || !(x->channels = zeroed_lines(size * sizeof(channel))) ||
        !(x->sources = zeroed_lines(2 * size * sizeof(elements)))) {
        free_exchange(x);
        return tr_refuse(c->rt, TR_ERR_MEMORY, "%s: %s: out of memory", c->site,
                         collective_name(c->kind));
    }
    x->targets = x->sources + size;
    x->size = d->member_count;
    x->me = d->me;
    x->site = c->site;
    const tr_status status = mailboxes_open(&x->mail, d);
    if (status != TR_OK) {
        free_exchange(x);
        return status;
    }
    d->state = x;
    return TR_OK;
}

/* ---- Tasks ---- */

/* Except in an all-to-all, members that agree on the call all give the same answer. */
static bool should_enclose(const collective *c, const exchange *x, int64_t bytes) {
    if (c->options.form == TR_FOR_BANDWIDTH || bytes > x->mail.capacity)
        return false;
    if (c->options.form == TR_FOR_LATENCY)
        return true;
    if (x->mail.domain->reach == IN_ONE_PROCESS)
        return bytes * (x->size - 1) <= ENCLOSED_BYTES_IN_PROCESS;
    const bool sends_extra = c->kind == ALLREDUCE || c->kind == REDUCE_SCATTER;
    return !sends_extra || bytes * (x->size - (c->kind == ALLREDUCE ? 2 : 1)) <= MOST_EXTRA_BYTES;
}

/* A view that every task's tensors overlap. */
static tr_tensor all_memory(void) {
    return tr_wrap((void *)TR_CACHE_LINE, TR_U8, TR_SHAPE(VIEW_MAX_BYTES));
}

static tr_status submit_steps(const collective *c, exchange *x, request *r, int steps, int blocks) {
    static const tr_tensor nothing = {.dtype = TR_U8, .rank = 1, .stride = {1}};
    tr_tensor own = tr_wrap(x, TR_U8, TR_SHAPE(1));
    own.scope = x->mail.domain->scope; /* so that no replay outlives the domain */
    tr_tensor everything;
    tr_arg args[] = {[ARG_EXCHANGE] = tr_inout(&own),
                     [ARG_REQUEST] = tr_struct(r),
                     [ARG_OUT] = tr_out(c->out),
                     [ARG_IN] = tr_in(c->in),
                     [ARG_COUNTS] = tr_in(c->counts)};
    int arg_count = c->counts ? ARG_COUNTS + 1 : ARG_IN + 1;
    if (c->kind == BARRIER) {
        everything = all_memory();
        args[ARG_OUT] = tr_inout(&everything);
        arg_count = ARG_OUT + 1;
    } else if (r->is_refused) {
        arg_count = graph_can_use(c->rt, c->out) ? ARG_OUT + 1 : ARG_OUT;
    } else if (c->kind == BROADCAST) {
        args[c->root == c->rt->rank ? ARG_OUT : ARG_IN] = tr_in(&nothing);
    }
    r->steps = (uint8_t)steps;
    const tr_kernel kernel = {
        .name = collective_name(c->kind), .fn = exchange_run, .runs_after_failure = steps != MOVE};
    const tr_task spec = {
        .kernel = &kernel, .args = args, .arg_count = arg_count, .blocks = blocks};
    return tr_submit_at(c->rt, &spec, c->site);
}

/* Where the steps are cut into tasks. On a chip, a task ends with each wait. */
static const int *grouping(const collective *c, const request *r, bool on_chip, int blocks) {
    static const int together[] = {ALL_STEPS, 0};
    static const int blocks_apart[] = {ANNOUNCE | AWAIT, MOVE, RELEASE | CONCLUDE, 0};
    static const int one_wait[] = {ANNOUNCE | AWAIT, MOVE | CONCLUDE, 0};
    static const int two_waits[] = {ANNOUNCE | AWAIT, MOVE, RELEASE, CONCLUDE, 0};
    if (!on_chip)
        return blocks == 1 ? together : blocks_apart;
    return r->encloses && c->kind != ALL_TO_ALL ? one_wait : two_waits;
}

OFF_PATH static tr_status submit_tasks(const collective *c, exchange *x, request *r, int64_t bytes,
                                       int steps_left) {
    tr_runtime *rt = c->rt;
    const bool on_chip = rt->platform->modelled_ns != NULL;
    const int most_blocks = x->mail.domain->reach != IN_ONE_PROCESS ? 1
                            : on_chip                               ? MOST_BLOCKS_ON_CHIP
                                                                    : rt->options.threads;
    const int blocks = (int)MAX(MIN(bytes / BYTES_PER_BLOCK, most_blocks), 1);
    const bool is_manual = innermost_scope(rt)->is_manual;
    tr_status status = is_manual ? tr_scope_begin_at(rt, TR_SCOPE_INFERRED, c->site) : TR_OK;
    const bool has_scope = is_manual && status == TR_OK;
    if (status != TR_OK)
        mailboxes_withdraw(&x->mail);
    for (const int *steps = grouping(c, r, on_chip, blocks); *steps; steps++) {
        const tr_status next =
            submit_steps(c, x, r, *steps & steps_left, *steps == MOVE ? blocks : 1);
        if (next != TR_OK && !rt->recorder) /* a step is missing, which nothing can make up for */
            mailboxes_withdraw(&x->mail);
        status = status != TR_OK ? status : next;
    }
    if (has_scope)
        tr_scope_end(rt);
    return status;
}

/* With no task unfinished or failed there is nothing to order, as in direct.h. The domain's first
 * collective is a task, which picks the math. */
static bool may_start_now(const tr_runtime *rt, const exchange *x, const request *r,
                          int64_t bytes) {
    const ledger *l = &rt->tracker.ledger;
    return rt->ring.live == 0 && l->failed_count == 0 && !l->lost_track && !rt->recorder &&
           !rt->profiling && rt->platform->allows_direct && x->how.math &&
           x->mail.domain->reach != ACROSS_NODES && r->encloses && !r->is_refused &&
           bytes * MAX(x->size - 1, 1) <= AT_ONCE_BYTES;
}

tr_status collective_start(const collective *c, exchange *x, request *r, const operands *o) {
    const int64_t bytes = MAX(r->in_count, r->out_count) * tr_dtype_size(r->terms.dtype);
    r->encloses = should_enclose(c, x, bytes);
    if (!may_start_now(c->rt, x, r, bytes))
        return submit_tasks(c, x, r, bytes, ALL_STEPS);
    if (!exchange_try_now(x, r, o, c->site))
        return submit_tasks(c, x, r, bytes, ALL_STEPS & ~ANNOUNCE);
    c->rt->task_count++;
    return TR_OK;
}
