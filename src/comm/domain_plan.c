/* From a domain's options to its members and the layout of a window. */
#include "comm/domain_plan.h"

#include "graph/graph.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAX_WINDOW_BYTES ((size_t)1 << 44)

/* Two cache lines, since processors fetch them in pairs and a signal is often polled. */
#define BUFFER_ALIGNMENT 128

static tr_status refuse_for_memory(message *why) {
    message_add(why, "out of memory");
    return TR_ERR_MEMORY;
}

static bool check_list(const void *list, int count, int most, const char *what, message *why) {
    if (count < 0 || count > most)
        message_add(why, "a domain can have at most %d %s, not %d", most, what, count);
    else if (count > 0 && !list)
        message_add(why, "the list of %d %s is NULL", count, what);
    else
        return true;
    return false;
}

/* Sets member_of_rank to 1 for each member. */
static bool mark_members(tr_domain *d, const tr_domain_options *o, message *why) {
    const int size = d->rt->world->size;
    for (int i = 0; i < (o->rank_count ? o->rank_count : size); i++) {
        const int rank = o->rank_count ? o->ranks[i] : i;
        if (rank < 0 || rank >= size) {
            message_add(why, "there is no rank %d; the ranks are 0 to %d", rank, size - 1);
            return false;
        }
        if (d->member_of_rank[rank]++) {
            message_add(why, "rank %d is listed twice", rank);
            return false;
        }
    }
    if (!d->member_of_rank[d->rt->rank])
        message_add(why, "rank %d is not among the ranks listed; only members open a domain",
                    d->rt->rank);
    return d->member_of_rank[d->rt->rank];
}

static tr_status plan_members(tr_domain *d, const tr_domain_options *o, message *why) {
    const size_t size = (size_t)d->rt->world->size;
    d->member_of_rank = calloc(size, sizeof *d->member_of_rank);
    d->members = calloc(size, sizeof *d->members);
    d->near.members = calloc(size, sizeof *d->near.members);
    d->far.members = calloc(size, sizeof *d->far.members);
    if (!d->member_of_rank || !d->members || !d->near.members || !d->far.members)
        return refuse_for_memory(why);
    /* In a list that is too long, the first bad or repeated rank says more than its length. */
    if (!check_list(o->ranks, o->rank_count, INT32_MAX, "ranks", why) || !mark_members(d, o, why))
        return TR_ERR_ARGUMENT;
    for (int rank = 0; rank < (int)size; rank++) {
        d->member_of_rank[rank] = d->member_of_rank[rank] ? d->member_count++ : -1;
        if (d->member_of_rank[rank] >= 0)
            d->members[d->member_count - 1].rank = rank;
    }
    d->me = d->member_of_rank[d->rt->rank];
    return TR_OK;
}

static tr_status add_buffer(tr_domain *d, const tr_window_buffer *all, message *why) {
    const tr_window_buffer *asked = &all[d->buffer_count];
    if (!asked->name || !*asked->name) {
        message_add(why, "buffer %d has no name", d->buffer_count);
        return TR_ERR_ARGUMENT;
    }
    for (int i = 0; i < d->buffer_count; i++) {
        if (strcmp(all[i].name, asked->name) == 0) {
            message_add(why, "two buffers are named \"%s\"", asked->name);
            return TR_ERR_ARGUMENT;
        }
    }
    const tr_tensor view = tr_wrap(d, asked->dtype, asked->shape); /* any pointer will do for now */
    char fault[128];
    if (!tr_valid(&view, fault, sizeof fault)) {
        message_add(why, "buffer \"%s\" is not valid: %s", asked->name, fault);
        return TR_ERR_ARGUMENT;
    }
    const size_t bytes = (size_t)(tr_element_count(&view) * tr_dtype_size(view.dtype));
    if (d->window_bytes + bytes > MAX_WINDOW_BYTES) {
        message_add(why, "with the %zu bytes of buffer \"%s\", the window is past the limit of %zu",
                    bytes, asked->name, MAX_WINDOW_BYTES);
        return TR_ERR_MEMORY;
    }
    char *name = strdup(asked->name);
    if (!name)
        return refuse_for_memory(why);
    d->buffers[d->buffer_count++] = (window_buffer){name, view, d->window_bytes, bytes};
    d->window_bytes += round_up(MAX(bytes, 1), BUFFER_ALIGNMENT);
    return TR_OK;
}

static tr_status plan_buffers(tr_domain *d, const tr_domain_options *o, message *why) {
    if (!check_list(o->buffers, o->buffer_count, TR_MAX_WINDOW_BUFFERS, "buffers", why))
        return TR_ERR_ARGUMENT;
    d->buffers = calloc((size_t)o->buffer_count + 1, sizeof *d->buffers);
    if (!d->buffers)
        return refuse_for_memory(why);
    tr_status status = TR_OK;
    for (int i = 0; i < o->buffer_count && status == TR_OK; i++)
        status = add_buffer(d, o->buffers, why);
    d->window_bytes = round_up(d->window_bytes, WINDOW_PAGE);
    return status;
}

static tr_status plan_memory(tr_domain *d, const tr_domain_options *o, message *why) {
    d->given_memory = o->memory;
    if (o->memory && (d->rt->world->outside || (uintptr_t)o->memory % WINDOW_PAGE)) {
        message_add(why, "the caller's memory must start on a page, with all ranks in one process");
        return TR_ERR_ARGUMENT;
    }
    return TR_OK;
}

static void add_text(domain_terms *terms, const char *text) {
    for (const char *c = text; *c; c++)
        terms->digest = hash_word(terms->digest ^ terms->digest >> 32 ^ (uint8_t)*c);
    const size_t length = strlen(terms->text);
    snprintf(terms->text + length, sizeof terms->text - length, "%s", text);
}

static void add_number(domain_terms *terms, const char *before, int64_t number) {
    char text[32];
    snprintf(text, sizeof text, "%s%" PRId64, before, number);
    add_text(terms, text);
}

/* ranks 0, 2 with "halo" f32[8, 64], "ready" i32[1] */
static void write_terms(tr_domain *d) {
    domain_terms *terms = &d->terms;
    terms->digest = d->parent ? d->parent->terms.digest : 0;
    if (d->member_count == d->rt->world->size)
        add_text(terms, "all ranks");
    else
        for (int i = 0; i < d->member_count; i++)
            add_number(terms, i ? ", " : "ranks ", d->members[i].rank);
    add_text(terms, d->parent ? ", for a collective," : "");
    if (d->given_memory)
        add_number(terms, " at address ", (intptr_t)d->given_memory);
    add_text(terms, d->buffer_count ? " with " : " with no buffers");
    for (const window_buffer *b = d->buffers; b < d->buffers + d->buffer_count; b++) {
        add_text(terms, b == d->buffers ? "\"" : ", \"");
        add_text(terms, b->name);
        add_text(terms, "\" ");
        add_text(terms, tr_dtype_name(b->view.dtype));
        add_text(terms, "[");
        for (int dim = 0; dim < b->view.rank; dim++)
            add_number(terms, dim ? ", " : "", b->view.shape[dim]);
        add_text(terms, "]");
    }
}

tr_status domain_plan(tr_domain *d, const tr_domain_options *options, message *why) {
    tr_status status = plan_members(d, options, why);
    if (status == TR_OK)
        status = plan_memory(d, options, why);
    if (status == TR_OK && (status = plan_buffers(d, options, why)) == TR_OK)
        write_terms(d);
    return status;
}

void domain_plan_free(tr_domain *d) {
    for (int i = 0; i < d->buffer_count; i++)
        free(d->buffers[i].name);
    free(d->buffers);
    free(d->member_of_rank);
    free(d->members);
    free(d->near.members);
    free(d->far.members);
}
