/* The public calls: they check what one rank can check alone, and submit the steps. */
#include "comm/collectives/exchange.h"
#include "comm/collectives/tuning.h"
#include "graph/graph.h"
#include "tensor/view.h"

#include <inttypes.h>
#include <stdlib.h>

typedef struct collective {
    tr_runtime *rt;
    const char *site;
    collective_kind kind;
    const tr_tensor *out, *in, *counts;
    tr_collective_options options;
    int root;
} collective;

/* ---- A domain's exchange ---- */

static void free_exchange(exchange *x) {
    if (x) {
        free(x->channels);
        free(x->sources);
    }
    free(x);
}

static void close_exchange(tr_domain *d) { free_exchange(d->state); }

OFF_PATH static tr_status open_exchange(const collective *c, tr_domain *d) {
    const size_t size = (size_t)d->member_count;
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
    const tr_status status = mailboxes_open(&x->mail, d);
    if (status != TR_OK) {
        free_exchange(x);
        return status;
    }
    d->state = x;
    d->free_state = close_exchange;
    return TR_OK;
}

/* ---- Checks ---- */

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

static int64_t count_of_valid(const tr_tensor *t) {
    int64_t count = 1;
    for (int d = 0; d < t->rank; d++)
        count *= t->shape[d];
    return count;
}

static bool repeats_elements(const tr_tensor *t) {
    for (int d = 0; d < t->rank; d++)
        if (t->shape[d] > 1 && t->stride[d] == 0)
            return true;
    return false;
}

static bool share_memory(const collective *c, const request *r) {
    const elements in = elements_of(c->in), out = elements_of(c->out);
    if (in.view || out.view || r->in_count == 0 || r->out_count == 0)
        return tr_overlap(c->in, c->out);
    const int64_t size = tr_dtype_size(c->in->dtype);
    const int64_t distance = (int64_t)((uintptr_t)out.dense - (uintptr_t)in.dense);
    return distance < r->in_count * size && -distance < r->out_count * size;
}

static tr_status check_counts(const collective *c, const tr_domain *d) {
    if (c->in->rank == 0)
        return refuse(c, "`in` has no first dimension to cut along");
    if (!c->counts)
        return TR_OK;
    if (!graph_can_use(c->rt, c->counts))
        return refuse_tensor(c, "counts", c->counts);
    if (c->counts->dtype != TR_I64 || c->counts->rank != 1 ||
        c->counts->shape[0] != d->member_count)
        return refuse(c, "`counts` must be i64 of shape [%d], one for each rank", d->member_count);
    return TR_OK;
}

static tr_status check_sizes(const collective *c, request *r) {
    const bool fits = c->kind == ALLREDUCE        ? r->out_count == r->in_count
                      : c->kind == REDUCE_SCATTER ? r->out_count <= r->in_count
                      : c->kind == ALLGATHER      ? r->out_count >= r->in_count
                                                  : true;
    if (!fits)
        return refuse(c, "`out` has %" PRId64 " elements, too %s for the %" PRId64 " of `in`",
                      r->out_count, r->out_count < r->in_count ? "few" : "many", r->in_count);
    r->is_in_place = share_memory(c, r);
    /* Where a share lies is known only once the ranks have met. */
    if (r->is_in_place && (c->kind == ALLREDUCE || c->kind == ALL_TO_ALL) &&
        (r->out_count != r->in_count ||
         !elements_coincide(elements_of(c->in), elements_of(c->out), c->in->dtype, r->in_count)))
        return refuse(c, "`out` overlaps `in`, but is not the same view");
    return TR_OK;
}

static tr_status check(const collective *c, const tr_domain *d, request *r) {
    if (c->kind == BARRIER)
        return TR_OK;
    if (!graph_can_use(c->rt, c->in))
        return refuse_tensor(c, "in", c->in);
    if (!graph_can_use(c->rt, c->out))
        return refuse_tensor(c, "out", c->out);
    if (c->out->dtype != c->in->dtype)
        return refuse(c, "`out` is %s, but `in` is %s", tr_dtype_name(c->out->dtype),
                      tr_dtype_name(c->in->dtype));
    if ((unsigned)c->options.reduction > TR_MIN || (unsigned)c->options.form > TR_FOR_BANDWIDTH)
        return refuse(c, "its options need a tr_reduction and a tr_allreduce_form");
    r->terms = (terms){c->kind, c->in->dtype, c->options.reduction, c->options.form, c->root};
    r->in_count = count_of_valid(c->in);
    r->out_count = count_of_valid(c->out);
    if (c->kind == BROADCAST) {
        if (c->root < 0 || c->root >= c->rt->world->size || d->member_of_rank[c->root] < 0)
            return refuse(c, "the root is %d, which is no rank of the domain", c->root);
        *(c->root == c->rt->rank ? &r->out_count : &r->in_count) = 0;
    }
    if (r->out_count > 0 && repeats_elements(c->out))
        return refuse(c, "its output has a stride of 0, so elements of it share memory");
    const tr_status status = c->kind == ALL_TO_ALL ? check_counts(c, d) : TR_OK;
    return status != TR_OK || c->kind == BROADCAST ? status : check_sizes(c, r);
}

/* ---- Tasks ---- */

/* Except in an all-to-all, members that agree on the call all give the same answer. */
static bool should_enclose(const collective *c, const exchange *x, int64_t bytes) {
    if (c->options.form == TR_FOR_BANDWIDTH || bytes > x->mail.capacity)
        return false;
    if (c->options.form == TR_FOR_LATENCY)
        return true;
    if (x->mail.domain->reach == IN_ONE_PROCESS)
        return bytes <= ENCLOSED_BYTES_IN_PROCESS;
    const bool sends_extra = c->kind == ALLREDUCE || c->kind == REDUCE_SCATTER;
    return !sends_extra || bytes * (x->size - (c->kind == ALLREDUCE ? 2 : 1)) <= MOST_EXTRA_BYTES;
}

/* A view that every task's tensors overlap. */
static tr_tensor all_memory(void) {
    return tr_wrap((void *)TR_CACHE_LINE, TR_U8, TR_SHAPE(VIEW_MAX_BYTES));
}

static tr_status submit_steps(const collective *c, exchange *x, request *r, int steps, int blocks) {
    static const tr_tensor nothing = {.dtype = TR_U8, .rank = 1, .stride = {1}};
    const tr_tensor own = tr_wrap(x, TR_U8, TR_SHAPE(1));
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

static tr_status submit_tasks(const collective *c, exchange *x, request *r) {
    const int64_t bytes = MAX(r->in_count, r->out_count) * tr_dtype_size(r->terms.dtype);
    const bool on_chip = c->rt->platform->modelled_ns != NULL;
    const int most_blocks = x->mail.domain->reach != IN_ONE_PROCESS ? 1
                            : on_chip                               ? MOST_BLOCKS_ON_CHIP
                                                                    : c->rt->options.threads;
    const int blocks = (int)MAX(MIN(bytes / BYTES_PER_BLOCK, most_blocks), 1);
    r->encloses = should_enclose(c, x, bytes);
    if (!on_chip && blocks == 1)
        return submit_steps(c, x, r, ANNOUNCE | MOVE | RELEASE | CONCLUDE, 1);

    static const int all_apart[] = {ANNOUNCE, MOVE, RELEASE, CONCLUDE, 0};
    static const int one_turn[] = {ANNOUNCE, MOVE | CONCLUDE, 0};
    static const int blocks_apart[] = {ANNOUNCE, MOVE, RELEASE | CONCLUDE, 0};
    const int *steps = !on_chip                               ? blocks_apart
                       : r->encloses && c->kind != ALL_TO_ALL ? one_turn
                                                              : all_apart;
    tr_status status = TR_OK;
    for (; *steps; steps++) {
        const tr_status next = submit_steps(c, x, r, *steps, *steps == MOVE ? blocks : 1);
        status = status != TR_OK ? status : next;
    }
    return status;
}

HOT_PATH static tr_status submit_collective(collective c, tr_domain *d) {
    const char *name = collective_name(c.kind);
    c.site = c.site ? c.site : "(unknown)";
    if (called_from_kernel(c.rt, name))
        return TR_ERR_STATE;
    tr_status status = domain_or_default(c.rt, &d, name);
    if (status != TR_OK || (!d->state && (status = open_exchange(&c, d)) != TR_OK)) {
        /* A refused task keeps later ones from reading what was never written. */
        tr_submit_at(c.rt, &(tr_task){TR_ARGS(tr_out(c.out), tr_in(NULL))}, c.site);
        return status;
    }
    request r = {.terms = {.kind = c.kind}};
    if ((status = check(&c, d, &r)) != TR_OK) /* it still takes its turn, to tell the others */
        r = (request){.terms = {.kind = c.kind}, .is_refused = true};

    const bool is_manual = innermost_scope(c.rt)->is_manual &&
                           tr_scope_begin_at(c.rt, TR_SCOPE_INFERRED, c.site) == TR_OK;
    const tr_status submitted = submit_tasks(&c, d->state, &r);
    if (is_manual)
        tr_scope_end(c.rt);
    return status != TR_OK ? status : submitted;
}

tr_status tr_allreduce_at(tr_runtime *rt, tr_domain *domain, const tr_tensor *out,
                          const tr_tensor *in, const tr_collective_options *options,
                          const char *site) {
    collective c = {rt, site, ALLREDUCE, .out = out, .in = in};
    if (options)
        c.options = *options;
    return submit_collective(c, domain);
}

tr_status tr_reduce_scatter_at(tr_runtime *rt, tr_domain *domain, const tr_tensor *out,
                               const tr_tensor *in, const tr_collective_options *options,
                               const char *site) {
    collective c = {rt, site, REDUCE_SCATTER, .out = out, .in = in};
    if (options)
        c.options.reduction = options->reduction;
    return submit_collective(c, domain);
}

tr_status tr_allgather_at(tr_runtime *rt, tr_domain *domain, const tr_tensor *out,
                          const tr_tensor *in, const char *site) {
    return submit_collective((collective){rt, site, ALLGATHER, .out = out, .in = in}, domain);
}

tr_status tr_broadcast_at(tr_runtime *rt, tr_domain *domain, const tr_tensor *data, int root,
                          const char *site) {
    const collective c = {rt, site, BROADCAST, .out = data, .in = data, .root = root};
    return submit_collective(c, domain);
}

tr_status tr_all_to_all_at(tr_runtime *rt, tr_domain *domain, const tr_tensor *out,
                           const tr_tensor *in, const tr_tensor *counts, const char *site) {
    const collective c = {rt, site, ALL_TO_ALL, .out = out, .in = in, .counts = counts};
    return submit_collective(c, domain);
}

tr_status tr_rank_barrier_at(tr_runtime *rt, tr_domain *domain, const char *site) {
    return submit_collective((collective){rt, site, .kind = BARRIER}, domain);
}

tr_tensor tr_share(tr_tensor t, int dim, int index, int count) {
    if (!tr_valid(&t, NULL, 0) || dim < 0 || dim >= t.rank)
        return tr_slice(t, dim, 0, 0); /* which says why */
    if (index < 0 || index >= count)
        return VIEW_INVALID(FAULT_INDEX, index, dim, count);
    const stretch share = stretch_share(t.shape[dim], 1, index, count);
    return tr_slice(t, dim, share.first, share.first + share.count);
}
