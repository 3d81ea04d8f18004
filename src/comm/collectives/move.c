/* Moves a collective's data along its route. */
#include "base/vector.h"
#include "comm/collectives/exchange.h"
#include "comm/collectives/tuning.h"

static bool reduces(const exchange *x) {
    return x->own.terms.kind == ALLREDUCE || x->own.terms.kind == REDUCE_SCATTER;
}

/* A notice encloses all of the input, except in an all-to-all. */
static elements enclosed_by(const exchange *x, int member) {
    const stretch taken = x->channels[member].taken;
    const int64_t size = tr_dtype_size(x->how.dtype);
    if (x->own.terms.kind == REDUCE_SCATTER)
        return elements_from(mailboxes_data(&x->mail, member, x->own.whole * size), taken.first);
    return mailboxes_data(&x->mail, member, taken.count * size);
}

void move_prepare(exchange *x) {
    const channel *own = &x->channels[x->me];
    /* In place, the output has just been read, and is in the cache anyway. */
    x->how.streams =
        MAX(x->own.whole, x->request.out_count) * tr_dtype_size(x->how.dtype) >= STREAMED_BYTES &&
        !(x->any_in_place && reduces(x));
    x->sources[x->me] = elements_from(x->in, own->taken.first);
    x->targets[0] = elements_from(x->out, own->lands_at);
    for (int step = 1; step < x->size && x->route != IN_ROUNDS; step++) {
        const int i = member_after(x, step);
        if (x->route == ENCLOSED) {
            x->sources[i] = enclosed_by(x, i);
        } else {
            const doorplate *door = door_of(&x->mail, i);
            x->sources[i] =
                elements_from(x->lays_out ? door->out : door->in, x->channels[i].taken.first);
            x->targets[step] = elements_from(door->out, own->lands_at);
        }
    }
    /* Results are made in the first target. Another core's line is best written as it arrives. */
    if (x->lays_out && x->size > 1) {
        const elements mine = x->targets[0];
        x->targets[0] = x->targets[1];
        x->targets[1] = mine;
    }
}

static void copy_part(const exchange *x, int member, stretch part) {
    if (member != x->me || !x->request.is_in_place)
        elements_deliver(&x->how, elements_from(x->out, x->channels[member].lands_at + part.first),
                         elements_from(x->sources[member], part.first), part.count);
}

/* ---- All at once: from the notices, or from tensor to tensor ---- */

static stretch block_part(tr_ctx *k, int64_t count) {
    return k ? stretch_share(count, SHARE_UNIT, tr_block(k), tr_block_count(k))
             : (stretch){0, count};
}

/* An all-to-all in place. The two members of a pair each swap half of what passes between them. */
static void swap_with(tr_ctx *k, const exchange *x, int step) {
    const int member = member_after(x, step);
    const channel *c = &x->channels[member];
    const stretch half = stretch_share(c->sent.count, SHARE_UNIT, x->me > member, 2);
    const stretch part = block_part(k, half.count);
    const int64_t first = half.first + part.first;
    elements_swap(&x->how, elements_from(x->out, c->lands_at + first),
                  elements_from(x->in, c->sent.first + first),
                  elements_from(x->targets[step], first), elements_from(x->sources[member], first),
                  part.count);
}

/* The root writes a first share to everyone, and so has as much to do as the others. */
static void broadcast_directly(tr_ctx *k, const exchange *x) {
    const int root = x->mail.domain->member_of_rank[x->own.terms.root];
    const int64_t pushed = stretch_share(x->own.whole, SHARE_UNIT, 0, x->size).count;
    const stretch part = block_part(k, root == x->me ? pushed : x->own.whole - pushed);
    if (root != x->me)
        copy_part(x, root, (stretch){pushed + part.first, part.count});
    for (int step = 1; root == x->me && step < x->size; step++)
        elements_deliver(&x->how, elements_from(x->targets[step], part.first),
                         elements_from(x->in, part.first), part.count);
}

/* A reducer then reads and overwrites the same cache lines of another member, and that member's
 * input stays in its own cache. Each line crosses between cores twice, and not four times. */
static bool lay_out(tr_ctx *k, exchange *x) {
    for (int step = 1; step < x->size; step++) {
        const stretch sent = x->channels[member_after(x, step)].sent;
        elements_copy(&x->how, elements_from(x->out, sent.first), elements_from(x->in, sent.first),
                      sent.count);
    }
    return exchange_round(k, x, x->in, (stretch){0, 0});
}

static void move_at_once(tr_ctx *k, const exchange *x) {
    if (reduces(x)) {
        elements_reduce(&x->how, x->targets, x->reduces_a_share ? x->size : 1, x->sources, x->size,
                        block_part(k, x->channels[x->me].taken.count));
        return;
    }
    if (x->route == DIRECT && x->own.terms.kind == BROADCAST) {
        broadcast_directly(k, x);
        return;
    }
    const bool swaps = x->route == DIRECT && x->own.terms.kind == ALL_TO_ALL && x->any_in_place;
    for (int step = 0; step < x->size; step++) {
        const int i = member_after(x, step);
        if (swaps && step > 0)
            swap_with(k, x, step);
        else
            copy_part(x, i, block_part(k, x->channels[i].taken.count));
    }
}

/* ---- In rounds ---- */

static void receive_round(exchange *x, stretch round, bool is_reduction) {
    for (int i = 0; i < x->size; i++) {
        const stretch part = stretch_within(round, x->channels[i].taken.count);
        const int64_t bytes = part.count * tr_dtype_size(x->how.dtype);
        if (i != x->me)
            x->sources[i] = elements_from(mailboxes_data(&x->mail, i, bytes), -part.first);
        if (!is_reduction)
            copy_part(x, i, part);
    }
    if (is_reduction)
        elements_reduce(&x->how, x->targets, 1, x->sources, x->size,
                        stretch_within(round, x->channels[x->me].taken.count));
}

static bool move_in_rounds(tr_ctx *k, exchange *x, elements data, bool is_reduction) {
    const int64_t step = elements_in(x->mail.capacity, x->how.dtype);
    for (stretch round = {0, step}; round.first < x->longest; round.first += step) {
        if (!exchange_round(k, x, data, round))
            return false;
        if (!x->writes_nothing)
            receive_round(x, round, is_reduction);
    }
    return true;
}

void move_data(tr_ctx *k, exchange *x) {
    if (x->route == IN_ROUNDS) {
        if (move_in_rounds(k, x, x->in, reduces(x)) && x->reduces_a_share) {
            plan_gathering(x);
            x->request.is_in_place = true; /* this member's share is where it belongs */
            move_in_rounds(k, x, x->out, false);
        }
    } else if (x->writes_nothing) {
        return;
    } else if (x->route == ENCLOSED) {
        move_at_once(k, x);
    } else if (!x->lays_out || lay_out(k, x)) {
        if (mailboxes_begin_visit(&x->mail))
            move_at_once(k, x);
        else
            exchange_fail(x, TR_ERR_PEER, "another rank has given up waiting for it");
        mailboxes_end_visit(&x->mail);
    }
}
