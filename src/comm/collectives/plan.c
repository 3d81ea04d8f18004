/* Whether the members agree, and who sends what to whom. */
#include "base/vector.h"
#include "comm/collectives/exchange.h"
#include "comm/collectives/tuning.h"

#include <inttypes.h>
#include <string.h>

const char *collective_name(collective_kind kind) {
    static const char *const names[] = {"tr_allreduce", "tr_reduce_scatter", "tr_allgather",
                                        "tr_broadcast", "tr_all_to_all",     "tr_rank_barrier"};
    return names[kind];
}

static int rank_of(const exchange *x, int member) { return x->mail.domain->members[member].rank; }

static const notice *notice_of(const exchange *x, int member) {
    return member == x->me ? &x->own : mailboxes_notice(&x->mail, member);
}

/* ---- Before the first turn ---- */

static void cut_for_all_to_all(exchange *x, int64_t rows, const tr_tensor *counts) {
    const int64_t row_length = rows ? x->request.in_count / rows : 0;
    int64_t row = 0;
    for (int i = 0; i < x->size; i++) {
        const int64_t count = counts ? ((const int64_t *)counts->data)[i * counts->stride[0]]
                                     : stretch_share(rows, 1, i, x->size).count;
        if (count < 0 || count > rows - row || (i == x->size - 1 && count != rows - row)) {
            exchange_fail(x, TR_ERR_ARGUMENT,
                          "count %d is %" PRId64 " and those before it add up to %" PRId64
                          ", but none may be negative and all must add up to %" PRId64
                          ", the first dimension of `in`",
                          i, count, row, rows);
            return;
        }
        x->channels[i].sent = (stretch){row * row_length, count * row_length};
        x->own.longest = MAX(x->own.longest, count * row_length);
        row += count;
    }
    x->own.is_even = !counts && rows % x->size == 0 && x->request.out_count == x->request.in_count;
}

void plan_notice(exchange *x, const operands *tensors) {
    const request *r = &x->request;
    const collective_kind kind = r->terms.kind;
    x->own.whole = kind == ALL_TO_ALL ? 0 : MAX(r->in_count, r->out_count);
    x->own.longest = kind == ALL_TO_ALL ? 0 : x->own.whole;
    if (kind == REDUCE_SCATTER || kind == ALLGATHER)
        x->own.longest = x->own.share.count = MIN(r->in_count, r->out_count);
    /* It takes one more meeting, which only a lone task can hold amid its move. */
    x->own.can_lay_out = r->steps == ALL_STEPS && !r->is_in_place && !x->in.view && !x->out.view &&
                         r->in_count * tr_dtype_size(r->terms.dtype) < STREAMED_BYTES;
    for (int i = 0; i < x->size; i++)
        x->channels[i].sent = (stretch){0, r->in_count};
    if (kind == ALL_TO_ALL)
        cut_for_all_to_all(x, tensors->rows, tensors->counts);
}

/* ---- The verdict ---- */

static void describe_call(const exchange *x, int member, message *m) {
    static const char *const reductions[] = {"TR_SUM", "TR_MAX", "TR_MIN"};
    static const char *const forms[] = {"", ", TR_FOR_LATENCY", ", TR_FOR_BANDWIDTH"};
    const notice *n = notice_of(x, member);
    const terms *t = &n->terms;
    message_add(m, "\n  rank %d: %s", rank_of(x, member), collective_name(t->kind));
    if (t->kind == ALL_TO_ALL)
        message_add(m, " of %s", tr_dtype_name(t->dtype));
    else if (t->kind != BARRIER)
        message_add(m, " of %" PRId64 " %s", n->whole, tr_dtype_name(t->dtype));
    if (t->kind == ALLREDUCE || t->kind == REDUCE_SCATTER)
        message_add(m, ", %s%s", reductions[t->reduction], forms[t->form]);
    if (t->kind == BROADCAST)
        message_add(m, " from root %d", t->root);
}

__attribute__((cold)) static void report_disagreement(exchange *x, int member) {
    message m = {0};
    describe_call(x, 0, &m);
    describe_call(x, member, &m);
    exchange_fail(x, TR_ERR_ARGUMENT,
                  "the ranks disagree:%s\n  every rank must make the same calls in the same order",
                  m.text);
}

bool plan_heeds_failure(exchange *x) {
    for (int i = 0; i < x->size; i++) {
        if (i != x->me && notice_of(x, i)->has_failed) {
            exchange_fail(x, TR_ERR_PEER,
                          "rank %d could not take part: its call failed, or a task before it",
                          rank_of(x, i));
            return true;
        }
    }
    return false;
}

static bool heeds_farewell(exchange *x) {
    for (int i = 0; i < x->size; i++) {
        if (notice_of(x, i)->terms.kind == FAREWELL) {
            exchange_fail(x, TR_ERR_HANG,
                          "rank %d has ended, or closed the domain, without making this call",
                          rank_of(x, i));
            mailboxes_withdraw(&x->mail);
            return true;
        }
    }
    return false;
}

/* Every member comes to the same answer. */
static bool members_agree(exchange *x) {
    if (heeds_farewell(x) || x->own.has_failed || plan_heeds_failure(x))
        return false;
    const notice *first = notice_of(x, 0);
    bool are_even = true;
    int64_t shares = 0;
    for (int i = 0; i < x->size; i++) {
        const notice *n = notice_of(x, i);
        if (memcmp(&n->terms, &first->terms, sizeof n->terms) != 0 || n->whole != first->whole) {
            report_disagreement(x, i);
            return false;
        }
        are_even &= n->is_even && n->longest == first->longest;
        shares += n->share.count;
    }
    const collective_kind kind = first->terms.kind;
    if ((kind == REDUCE_SCATTER || kind == ALLGATHER) && shares != first->whole)
        exchange_fail(x, TR_ERR_ARGUMENT,
                      "the ranks disagree: their shares add up to %" PRId64
                      " elements, but `%s` has %" PRId64,
                      shares, kind == ALLGATHER ? "out" : "in", first->whole);
    else if (kind == ALL_TO_ALL && x->any_in_place && !are_even)
        exchange_fail(x, TR_ERR_ARGUMENT,
                      "`out` is `in` on some rank, which needs equal shares on all and no counts");
    else
        return true;
    return false;
}

/* ---- Channels ---- */

static stretch allreduce_share(const exchange *x, int member) {
    return stretch_share(x->own.whole, SHARE_UNIT, member, x->size);
}

static bool wants_bandwidth_form(const exchange *x) {
    const tr_allreduce_form form = x->own.terms.form;
    if (x->own.terms.kind != ALLREDUCE || x->route == ENCLOSED)
        return false;
    /* In place, a rank's result would overwrite what others have yet to read. */
    if (x->route == DIRECT)
        return form != TR_FOR_LATENCY || x->any_in_place;
    return form == TR_FOR_BANDWIDTH || (form == TR_BY_SIZE && x->size > 2);
}

/* Returns how many elements arrive. */
static int64_t connect_channels(exchange *x) {
    const collective_kind kind = x->own.terms.kind;
    int64_t position = 0;
    for (int i = 0; i < x->size; i++) {
        const notice *n = notice_of(x, i);
        channel *c = &x->channels[i];
        c->lands_at = 0;
        if (kind == REDUCE_SCATTER) {
            c->sent = (stretch){position, n->share.count};
        } else if (kind == ALLGATHER || kind == ALL_TO_ALL) {
            c->taken = n->share;
            c->lands_at = position;
        } else if (x->reduces_a_share) {
            c->sent = allreduce_share(x, i);
        } else if (kind == BROADCAST) {
            c->taken = (stretch){0, i != x->me && rank_of(x, i) == n->terms.root ? n->whole : 0};
        }
        position += n->share.count;
    }
    for (int i = 0; (kind == ALLREDUCE || kind == REDUCE_SCATTER) && i < x->size; i++) {
        x->channels[i].taken = x->channels[x->me].sent;
        x->channels[i].lands_at = x->reduces_a_share ? x->channels[x->me].sent.first : 0;
    }
    if (x->reduces_a_share)
        x->longest = x->channels[0].sent.count;
    return position;
}

void plan_gathering(exchange *x) {
    for (int i = 0; i < x->size; i++) {
        const stretch share = allreduce_share(x, i);
        x->channels[i] = (channel){allreduce_share(x, x->me), share, share.first};
    }
}

/* What only this member can see, and what spoils only its own output. */
static bool output_fits(exchange *x, int64_t arriving) {
    const request *r = &x->request;
    const channel *own = &x->channels[x->me];
    const bool gathers = r->terms.kind == ALLGATHER;
    if (r->terms.kind == ALL_TO_ALL && arriving != r->out_count)
        exchange_fail(x, TR_ERR_ARGUMENT,
                      "the ranks disagree: they send this one %" PRId64
                      " elements, but its `out` has %" PRId64,
                      arriving, r->out_count);
    else if (r->is_in_place && (gathers || r->terms.kind == REDUCE_SCATTER) &&
             !elements_coincide(elements_from(x->in, own->sent.first),
                                elements_from(x->out, own->lands_at), x->how.dtype,
                                own->sent.count))
        exchange_fail(x, TR_ERR_ARGUMENT,
                      "`%s` overlaps `%s`, but is not this rank's share of it, which starts at "
                      "element %" PRId64,
                      gathers ? "in" : "out", gathers ? "out" : "in",
                      gathers ? own->lands_at : own->sent.first);
    else
        return true;
    return false;
}

void plan_route(exchange *x) {
    bool all_enclose = true, all_can_lay_out = true;
    x->any_in_place = false;
    x->longest = 0;
    for (int i = 0; i < x->size; i++) {
        const notice *n = notice_of(x, i);
        all_enclose &= n->encloses;
        all_can_lay_out &= n->can_lay_out;
        x->any_in_place |= n->is_in_place;
        x->longest = MAX(x->longest, n->longest);
    }
    if (!members_agree(x) || x->own.terms.kind == BARRIER)
        return;
    x->route = all_enclose                               ? ENCLOSED
               : x->mail.domain->reach == IN_ONE_PROCESS ? DIRECT
                                                         : IN_ROUNDS;
    x->reduces_a_share = wants_bandwidth_form(x);
    x->lays_out = x->route == DIRECT && x->reduces_a_share && all_can_lay_out;
    x->writes_nothing = !output_fits(x, connect_channels(x));
    move_prepare(x);
}
