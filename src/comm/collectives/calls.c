/* The public calls: they check what one rank can check alone. */
#include "comm/collectives/tasks.h"
#include "graph/graph.h"
#include "tensor/view.h"

#include <inttypes.h>

__attribute__((cold)) PRINTF_LIKE(2, 3) static tr_status
    refuse(const collective *c, const char *format, ...) {
    message m = {0};
    va_list args;
    va_start(args, format);
    message_add_list(&m, format, args);
    va_end(args);
    return tr_refuse(c->rt, TR_ERR_ARGUMENT, "%s: %s: %s", c->site, collective_name(c->kind),
                     m.text);
}

__attribute__((cold, noinline)) static tr_status
refuse_tensor(const collective *c, const char *name, const tr_tensor *t) {
    message what = {0};
    message_add(&what, "%s: %s: `%s`", c->site, collective_name(c->kind),
                c->kind == BROADCAST ? "data" : name);
    /* The first error sticks, and the second call fails a recording too. */
    return tr_refuse(c->rt, graph_check_tensor(c->rt, t, what.text), "%s", what.text);
}

/* The length of a view that is plainly valid, dense and in scope; or else 0. It spares the usual
 * call the general checks, which would double its time. */
static int64_t plain_count(const tr_runtime *rt, const tr_tensor *t) {
    if (!t || t->fault || !t->data || !tr_dtype_size(t->dtype) || t->rank > TR_MAX_RANK ||
        t->rank < 0 || (t->scope && !scope_is_open(rt, t->scope)))
        return 0;
    int64_t count = 1;
    for (int d = t->rank - 1; d >= 0; d--)
        if (t->stride[d] != count || (uint64_t)t->shape[d] > INT32_MAX ||
            (count *= t->shape[d]) > INT32_MAX)
            return 0;
    return count;
}

OFF_PATH static tr_status measure_any(const collective *c, const char *name, const tr_tensor *t,
                                      elements *e, int64_t *count) {
    if (!graph_can_use(c->rt, t))
        return refuse_tensor(c, name, t);
    *e = elements_of(t);
    *count = tr_element_count(t);
    return TR_OK;
}

static tr_status measure(const collective *c, const char *name, const tr_tensor *t, elements *e,
                         int64_t *count) {
    if ((*count = plain_count(c->rt, t)) == 0)
        return measure_any(c, name, t, e, count);
    *e = (elements){.dense = t->data};
    return TR_OK;
}

static bool repeats_elements(const tr_tensor *t) {
    for (int d = 0; d < t->rank; d++)
        if (t->shape[d] > 1 && t->stride[d] == 0)
            return true;
    return false;
}

static bool share_memory(const collective *c, const request *r, const operands *o) {
    if (o->in.view || o->out.view || r->in_count == 0 || r->out_count == 0)
        return tr_overlap(c->in, c->out);
    const int64_t size = tr_dtype_size(c->in->dtype);
    const int64_t distance = (int64_t)((uintptr_t)o->out.dense - (uintptr_t)o->in.dense);
    return distance < r->in_count * size && -distance < r->out_count * size;
}

static tr_status check_counts(const collective *c, const tr_domain *d, operands *o) {
    if (c->in->rank == 0)
        return refuse(c, "`in` has no first dimension to cut along");
    o->rows = c->in->shape[0];
    if (!c->counts)
        return TR_OK;
    if (!graph_can_use(c->rt, c->counts))
        return refuse_tensor(c, "counts", c->counts);
    if (c->counts->dtype != TR_I64 || c->counts->rank != 1 ||
        c->counts->shape[0] != d->member_count)
        return refuse(c, "`counts` must be i64 of shape [%d], one for each rank", d->member_count);
    return TR_OK;
}

static tr_status check_sizes(const collective *c, request *r, const operands *o) {
    const bool fits = c->kind == ALLREDUCE        ? r->out_count == r->in_count
                      : c->kind == REDUCE_SCATTER ? r->out_count <= r->in_count
                      : c->kind == ALLGATHER      ? r->out_count >= r->in_count
                                                  : true;
    if (!fits)
        return refuse(c, "`out` has %" PRId64 " elements, too %s for the %" PRId64 " of `in`",
                      r->out_count, r->out_count < r->in_count ? "few" : "many", r->in_count);
    r->is_in_place = share_memory(c, r, o);
    /* Where a share lies is known only once the ranks have met. */
    if (r->is_in_place && (c->kind == ALLREDUCE || c->kind == ALL_TO_ALL) &&
        (r->out_count != r->in_count ||
         !elements_coincide(o->in, o->out, c->in->dtype, r->in_count)))
        return refuse(c, "`out` overlaps `in`, but is not the same view");
    return TR_OK;
}

static tr_status check(const collective *c, const tr_domain *d, request *r, operands *o) {
    if (c->kind == BARRIER)
        return TR_OK;
    tr_status status = measure(c, "in", c->in, &o->in, &r->in_count);
    if (status != TR_OK || (status = measure(c, "out", c->out, &o->out, &r->out_count)) != TR_OK)
        return status;
    if (c->out->dtype != c->in->dtype)
        return refuse(c, "`out` is %s, but `in` is %s", tr_dtype_name(c->out->dtype),
                      tr_dtype_name(c->in->dtype));
    if ((unsigned)c->options.reduction > TR_MIN || (unsigned)c->options.form > TR_FOR_BANDWIDTH)
        return refuse(c, "its options need a tr_reduction and a tr_allreduce_form");
    r->terms = (terms){c->kind, c->in->dtype, c->options.reduction, c->options.form, c->root};
    if (c->kind == BROADCAST) {
        if (c->root < 0 || c->root >= c->rt->world->size || d->member_of_rank[c->root] < 0)
            return refuse(c, "the root is %d, which is no rank of the domain", c->root);
        *(c->root == c->rt->rank ? &r->out_count : &r->in_count) = 0;
    }
    if (r->out_count > 0 && o->out.view && repeats_elements(c->out))
        return refuse(c, "its output has a stride of 0, so elements of it share memory");
    status = c->kind == ALL_TO_ALL ? check_counts(c, d, o) : TR_OK;
    return status != TR_OK || c->kind == BROADCAST ? status : check_sizes(c, r, o);
}

HOT_PATH static tr_status submit_collective(collective *c, tr_domain *d) {
    const char *name = collective_name(c->kind);
    c->site = c->site ? c->site : "(unknown)";
    if (called_from_kernel(c->rt, name))
        return TR_ERR_STATE;
    tr_status status = domain_or_default(c->rt, &d, name);
    if (status == TR_ERR_MEMORY) /* there is no domain to remember it */
        atomic_store_explicit(&c->rt->has_lost_a_turn, true, memory_order_relaxed);
    if (status != TR_OK || (!d->state && (status = collective_open_exchange(c, d)) != TR_OK)) {
        /* A refused task keeps later ones from reading what was never written. */
        tr_submit_at(c->rt, &(tr_task){TR_ARGS(tr_out(c->out), tr_in(NULL))}, c->site);
        return status;
    }
    request r = {.terms = {.kind = c->kind}};
    operands o = {.counts = c->counts};
    if ((status = check(c, d, &r, &o)) != TR_OK) /* it still takes its turn, to tell the others */
        r = (request){.terms = {.kind = c->kind}, .is_refused = true};
    const tr_status submitted = collective_start(c, d->state, &r, &o);
    return status != TR_OK ? status : submitted;
}

tr_status tr_allreduce_at(tr_runtime *rt, tr_domain *domain, const tr_tensor *out,
                          const tr_tensor *in, const tr_collective_options *options,
                          const char *site) {
    collective c = {rt, site, ALLREDUCE, .out = out, .in = in};
    if (options)
        c.options = *options;
    return submit_collective(&c, domain);
}

tr_status tr_reduce_scatter_at(tr_runtime *rt, tr_domain *domain, const tr_tensor *out,
                               const tr_tensor *in, const tr_collective_options *options,
                               const char *site) {
    collective c = {rt, site, REDUCE_SCATTER, .out = out, .in = in};
    if (options)
        c.options.reduction = options->reduction;
    return submit_collective(&c, domain);
}

tr_status tr_allgather_at(tr_runtime *rt, tr_domain *domain, const tr_tensor *out,
                          const tr_tensor *in, const char *site) {
    return submit_collective(&(collective){rt, site, ALLGATHER, .out = out, .in = in}, domain);
}

tr_status tr_broadcast_at(tr_runtime *rt, tr_domain *domain, const tr_tensor *data, int root,
                          const char *site) {
    collective c = {rt, site, BROADCAST, .out = data, .in = data, .root = root};
    return submit_collective(&c, domain);
}

tr_status tr_all_to_all_at(tr_runtime *rt, tr_domain *domain, const tr_tensor *out,
                           const tr_tensor *in, const tr_tensor *counts, const char *site) {
    collective c = {rt, site, ALL_TO_ALL, .out = out, .in = in, .counts = counts};
    return submit_collective(&c, domain);
}

tr_status tr_rank_barrier_at(tr_runtime *rt, tr_domain *domain, const char *site) {
    return submit_collective(&(collective){rt, site, .kind = BARRIER}, domain);
}

tr_tensor tr_share(tr_tensor t, int dim, int index, int count) {
    if (!tr_valid(&t, NULL, 0) || dim < 0 || dim >= t.rank)
        return tr_slice(t, dim, 0, 0); /* which says why */
    if (index < 0 || index >= count)
        return VIEW_INVALID(FAULT_INDEX, index, dim, count);
    const stretch share = stretch_share(t.shape[dim], 1, index, count);
    return tr_slice(t, dim, share.first, share.first + share.count);
}
