/* Opening and closing a rank's domains. */
#include "comm/domain_plan.h"
#include "comm/launch.h"
#include "comm/thread_windows.h"
#include "comm/window.h"
#include "graph/graph.h"
#include "graph/observer.h"
#include "tensor/view.h"

#include <stdlib.h>
#include <string.h>

/* The serial of the domain of all ranks, which no transport hands out. */
#define DEFAULT_SERIAL UINT64_MAX

/* What a runtime keeps beside its list of domains. */
typedef struct rank_domains {
    attachment attachment;
    tr_runtime *rt;
    tr_domain *of_all_ranks; /* it has no windows, and so is not in the list */
} rank_domains;

/* Relaxed: only the submitter changes the list, and only it calls this. */
static tr_domain *linked(_Atomic(tr_domain *) *link) {
    return atomic_load_explicit(link, memory_order_relaxed);
}

static void free_domain(tr_domain *d) {
    if (d->scope)
        scope_close_lasting(d->rt, d->scope);
    domain_plan_free(d);
    free(d);
}

/* No task of the rank is unfinished, so nothing else is walking the list. */
static void close_domain(tr_domain *d) {
    if (d->free_state)
        d->free_state(d);
    _Atomic(tr_domain *) *link = &d->rt->domains;
    for (tr_domain *each; (each = linked(link));) {
        if (each == d) { /* its private domains are younger, so they came before it */
            atomic_store_explicit(link, linked(&d->next), memory_order_release);
            break;
        }
        if (each->parent == d)
            close_domain(each);
        else
            link = &each->next;
    }
    observer *o = d->rt->ring.observer;
    const bool is_last = !d->in_process || thread_windows_close(d);
    if (is_last && o)
        o->domain_closed(o, d->serial);
    if (d->over_mpi)
        mpi_of(d->rt)->calls->close_windows(d->over_mpi);
    d->rt->budget.used -= d->window_bytes;
    free_domain(d);
}

static void close_all(attachment *a) {
    rank_domains *mine = (rank_domains *)a;
    if (mine->of_all_ranks)
        close_domain(mine->of_all_ranks);
    for (tr_domain *d; (d = linked(&mine->rt->domains));)
        close_domain(d->parent ? d->parent : d);
    if (mine->rt->world->outside)
        outside_detach(mine->rt->world->outside);
    free(mine);
}

bool domains_attach(tr_runtime *rt) {
    if (!rt->attached[ATTACHED_WINDOWS]) {
        rank_domains *mine = malloc(sizeof *mine);
        if (mine)
            *mine = (rank_domains){{close_all}, rt, NULL};
        rt->attached[ATTACHED_WINDOWS] = (attachment *)mine;
    }
    return rt->attached[ATTACHED_WINDOWS] != NULL;
}

static void locate_members(tr_domain *d, const mpi_rank *mpi) {
    d->reach = ON_ONE_NODE;
    for (int i = 0; i < d->member_count; i++)
        if ((d->members[i].is_far = mpi->calls->is_far(mpi->run, d->members[i].rank)))
            d->reach = ACROSS_NODES;
}

static tr_status map_windows(tr_domain *d, message *why) {
    tr_runtime *rt = d->rt;
    if (!heap_make_budget(&rt->heap, d->window_bytes)) {
        message_add(why,
                    "the window takes %zu bytes, the runtime holds %zu, and memory_limit is %zu",
                    d->window_bytes, rt->budget.used, rt->budget.limit);
        return TR_ERR_MEMORY;
    }
    if (!(d->scope = scope_open_lasting(rt))) {
        message_add(why, "out of memory");
        return TR_ERR_MEMORY;
    }
    tr_status status = d->reach == IN_ONE_PROCESS
                           ? thread_windows_open(d, why)
                           : mpi_of(rt)->calls->open_windows(mpi_of(rt)->run, d, why);
    if (status != TR_OK)
        return status;
    rt->budget.used += d->window_bytes;
    for (window_buffer *b = d->buffers; b < d->buffers + d->buffer_count; b++) {
        b->view.data = d->members[d->me].window + b->offset;
        b->view.scope = d->scope;
    }
    atomic_init(&d->next, linked(&rt->domains));
    /* Release, both: they pair with the acquires of kernels that are running already. */
    atomic_store_explicit(&rt->domains, d, memory_order_release);
    atomic_store_explicit(&rt->route_signal, window_route_signal, memory_order_release);
    return TR_OK;
}

/* With NULL options, the domain is of all ranks and has no windows. */
static tr_status open_domain(tr_runtime *rt, tr_domain *parent, const tr_domain_options *options,
                             tr_domain **domain, const char *function) {
    tr_domain *d = domains_attach(rt) ? calloc(1, sizeof *d) : NULL;
    if (!d)
        return tr_refuse(rt, TR_ERR_MEMORY, "%s: out of memory", function);
    d->rt = rt;
    d->parent = parent;
    message why = {0};
    tr_status status = domain_plan(d, options ? options : &(tr_domain_options){0}, &why);
    if (status == TR_OK && rt->world->outside && d->member_count > 1)
        locate_members(d, mpi_of(rt));
    if (status == TR_OK && options)
        status = map_windows(d, &why);
    if (status != TR_OK) {
        free_domain(d);
        return tr_refuse(rt, status, "%s: %s", function, why.text);
    }
    if (!options)
        d->serial = DEFAULT_SERIAL;
    *domain = d;
    return TR_OK;
}

tr_status tr_domain_open(tr_runtime *rt, const tr_domain_options *options, tr_domain **domain) {
    if (domain)
        *domain = NULL;
    tr_status status = graph_check_running(rt, "tr_domain_open");
    if (status != TR_OK)
        return status;
    if (!domain)
        return tr_refuse(rt, TR_ERR_ARGUMENT, "tr_domain_open was given nowhere to put the domain");
    return open_domain(rt, NULL, options ? options : &(tr_domain_options){0}, domain,
                       "tr_domain_open");
}

tr_status domain_open_private(tr_domain *parent, const tr_window_buffer *buffers, int buffer_count,
                              tr_domain **domain) {
    const char *function = "opening a collective's window";
    int *ranks = malloc((size_t)parent->member_count * sizeof *ranks);
    if (!ranks)
        return tr_refuse(parent->rt, TR_ERR_MEMORY, "%s: out of memory", function);
    for (int i = 0; i < parent->member_count; i++)
        ranks[i] = parent->members[i].rank;
    const tr_domain_options options = {buffers, buffer_count, parent->member_count, ranks, NULL};
    tr_status status = open_domain(parent->rt, parent, &options, domain, function);
    free(ranks);
    return status;
}

static tr_status check_open(tr_runtime *rt, const tr_domain *domain, const char *function) {
    for (tr_domain *d = linked(&rt->domains); d; d = linked(&d->next))
        if (d == domain && !d->parent)
            return TR_OK;
    return tr_refuse(rt, TR_ERR_ARGUMENT, "%s: the domain is closed, or is another rank's",
                     function);
}

tr_status domain_or_default(tr_runtime *rt, tr_domain **domain, const char *function) {
    if (*domain)
        return check_open(rt, *domain, function);
    const rank_domains *mine = (rank_domains *)rt->attached[ATTACHED_WINDOWS];
    if (mine && (*domain = mine->of_all_ranks))
        return TR_OK;
    tr_status status = open_domain(rt, NULL, NULL, domain, function);
    if (status == TR_OK)
        ((rank_domains *)rt->attached[ATTACHED_WINDOWS])->of_all_ranks = *domain;
    return status;
}

void tr_domain_close(tr_runtime *rt, tr_domain *domain) {
    if (!domain || graph_check_running(rt, "tr_domain_close") != TR_OK ||
        check_open(rt, domain, "tr_domain_close") != TR_OK)
        return;
    const task_span all = task_ring_span(&rt->ring, rt->tracker.ledger.drained, rt->ring.head);
    if (graph_wait_span(rt, all, WAIT_FOR_ALL) == TR_OK)
        close_domain(domain);
    else
        graph_refuse_for_timeout(rt);
}

tr_tensor tr_domain_buffer(tr_domain *domain, const char *name) {
    if (!domain)
        return VIEW_INVALID(FAULT_NO_BUFFER, 0);
    for (int i = 0; name && i < domain->buffer_count; i++)
        if (strcmp(domain->buffers[i].name, name) == 0)
            return domain->buffers[i].view;
    tr_refuse(domain->rt, TR_ERR_ARGUMENT,
              "tr_domain_buffer: there is no buffer \"%s\" in the domain of %s", name ? name : "",
              domain->terms.text);
    return VIEW_INVALID(FAULT_NO_BUFFER, 0);
}
