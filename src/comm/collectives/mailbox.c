#include "comm/collectives/mailbox.h"

#include "comm/collectives/tuning.h"
#include "comm/window.h"
#include "graph/graph.h"
#include "graph/signals.h"
#include "graph/world.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tilerun/dma.h>

/* A mailbox is one line that starts with its notice, and then the data. */
enum { ROOM_BESIDE_NOTICE = TR_CACHE_LINE - sizeof(notice) };
_Static_assert(ROOM_BESIDE_NOTICE == 16, "a few numbers cross in the notice's own cache line");

static int64_t data_offset(int64_t bytes) {
    return bytes <= ROOM_BESIDE_NOTICE ? (int64_t)sizeof(notice) : TR_CACHE_LINE;
}

tr_status mailboxes_open(mailboxes *m, tr_domain *parent) {
    static const int64_t budgets[] = {[IN_ONE_PROCESS] = MAILBOX_BYTES_IN_PROCESS,
                                      [ON_ONE_NODE] = MAILBOX_BYTES_ON_NODE,
                                      [ACROSS_NODES] = MAILBOX_BYTES_ACROSS_NODES};
    if (!(m->waits = malloc((size_t)parent->member_count * sizeof *m->waits)))
        return tr_refuse(parent->rt, TR_ERR_MEMORY, "out of memory for a collective's mailboxes");
    for (int i = 0; i < parent->member_count; i++)
        snprintf(m->waits[i].text, sizeof m->waits[i].text, "its meeting with rank %d",
                 parent->members[i].rank);
    const int64_t count = 2 * (int64_t)parent->member_count;
    m->capacity =
        MAX(budgets[parent->reach] / count / TR_CACHE_LINE * TR_CACHE_LINE, MAILBOX_LEAST_BYTES);
    const int64_t bytes = (int64_t)sizeof(doorplate) + count * (TR_CACHE_LINE + m->capacity);
    const tr_window_buffer buffer = {"collectives", TR_U8, TR_SHAPE(bytes)};
    const tr_status status = domain_open_private(parent, &buffer, 1, &m->domain);
    if (status == TR_OK)
        m->door = m->domain->buffers[0].view.data;
    return status;
}

void mailboxes_close(mailboxes *m) { free(m->waits); }

/* This turn's, in this rank's window. */
static notice *mailbox_from(const mailboxes *m, int member) {
    const int64_t index = 2 * (int64_t)member + m->turn % 2;
    return (notice *)((char *)(m->door + 1) + index * (TR_CACHE_LINE + m->capacity));
}

static notice *mailbox_to(const mailboxes *m, int member) {
    return domain_peer(m->domain, mailbox_from(m, m->domain->me), member);
}

const notice *mailboxes_notice(const mailboxes *m, int member) { return mailbox_from(m, member); }

elements mailboxes_data(const mailboxes *m, int member, int64_t bytes) {
    return (elements){.dense = (char *)mailbox_from(m, member) + data_offset(bytes)};
}

static void signal_turn(tr_ctx *k, const mailboxes *m, int member) {
    int32_t *signal = &mailbox_to(m, member)->turn;
    if (k)
        tr_notify_at(k, signal, TR_SET, (int32_t)m->turn, k->call->site);
    else
        tr_raise(m->domain->rt, signal, TR_SET, (int32_t)m->turn);
}

/* Everything but the signal. */
OFF_PATH static void put_far(tr_ctx *k, tr_runtime *rt, notice *to, notice *from, int64_t bytes) {
    const tr_shape shape = TR_SHAPE(bytes - (int64_t)offsetof(notice, terms));
    const tr_tensor far = tr_wrap(&to->terms, TR_U8, shape);
    const tr_tensor local = tr_wrap(&from->terms, TR_U8, shape);
    window_place place;
    window_find_view(rt, &far, &place);
    message why = {0};
    const tr_status status = window_move_far(&place, FAR_PUT, &far, &local, &why);
    if (status != TR_OK && k) { /* a farewell that cannot arrive is not needed */
        context_report(k, status, "%s", why.text);
        context_abandon(k);
    }
}

void mailboxes_post(tr_ctx *k, mailboxes *m, int member, const notice *n, const arithmetic *how,
                    elements data, int64_t count) {
    const bool is_far = m->domain->members[member].is_far;
    const int64_t bytes = count * tr_dtype_size(how->dtype);
    m->bytes_sent = bytes;
    /* No member posts to itself, which leaves a mailbox free for packing. */
    notice *box = is_far ? mailbox_from(m, m->domain->me) : mailbox_to(m, member);
    elements_copy(how, (elements){.dense = (char *)box + data_offset(bytes)}, data, count);
    memcpy(&box->terms, &n->terms, sizeof *n - offsetof(notice, terms));
    if (is_far)
        put_far(k, m->domain->rt, mailbox_to(m, member), box, data_offset(bytes) + bytes);
    if (is_far || (k && k->local.chip))
        signal_turn(k, m, member);
    else
        __atomic_store_n(&box->turn, (int32_t)m->turn, __ATOMIC_RELEASE);
}

void mailboxes_say_farewell(mailboxes *m) {
    const tr_domain *d = m->domain;
    /* Out of step, the next turn's mailboxes may still be in use. A failure speaks for itself. */
    if (d->reach == IN_ONE_PROCESS || !mailboxes_end_turn(m) ||
        error_status(&d->rt->world->failure) != TR_OK)
        return;
    mailboxes_begin_turn(m);
    for (int i = 0; i < d->member_count; i++) {
        if (i == d->me)
            continue;
        mailboxes_post(NULL, m, i, &(notice){.terms.kind = FAREWELL}, &(arithmetic){.dtype = TR_U8},
                       (elements){0}, 0);
        if (!d->members[i].is_far)
            signal_turn(NULL, m, i);
    }
}

/* The first member from this one on whose post is not there; member_count if none. */
static int next_missing(const mailboxes *m, int member) {
    while (member < m->domain->member_count &&
           (member == m->domain->me ||
            __atomic_load_n(&mailbox_from(m, member)->turn, __ATOMIC_ACQUIRE) == (int32_t)m->turn))
        member++;
    return member;
}

/* Posts are plain stores, which wake nobody. */
static void wake_parked(tr_ctx *k, const mailboxes *m) {
    const tr_domain *d = m->domain;
    __sync_synchronize(); /* a seq_cst fence, in the form that GCC allows under TSan */
    for (int i = 0; i < d->member_count; i++)
        if (i != d->me && !d->members[i].is_far &&
            atomic_load_explicit(&door_of(m, i)->is_parked, memory_order_seq_cst))
            signal_turn(k, m, i);
}

OFF_PATH static void park(tr_ctx *k, mailboxes *m) {
    atomic_store_explicit(&m->door->is_parked, true, memory_order_seq_cst);
    for (int missing = next_missing(m, 0); missing < m->domain->member_count;
         missing = next_missing(m, missing + 1)) {
        const int32_t *signal = &mailbox_from(m, missing)->turn;
        if (!signal_await(k,
                          (signal_wait){signal, TR_EQ, (int32_t)m->turn, m->waits[missing].text}))
            break;
    }
    /* Relaxed: a stale `true` only costs a needless notify. */
    atomic_store_explicit(&m->door->is_parked, false, memory_order_relaxed);
}

/* On the guess that this post is as long as the last one sent. */
static void prefetch_data(const mailboxes *m, const notice *box, bool to_write) {
    const char *data = (const char *)box + TR_CACHE_LINE;
    const int64_t bytes = m->bytes_sent > ROOM_BESIDE_NOTICE ? m->bytes_sent : 0;
    for (int64_t at = 0; at < MIN(bytes, PREFETCHED_BYTES); at += TR_CACHE_LINE) {
        if (to_write)
            prefetch_to_write(data + at);
        else
            __builtin_prefetch(data + at);
    }
}

/* All have posted, and so have finished with the mailboxes of the next turn. */
static void prefetch_mailboxes(const mailboxes *m) {
    mailboxes next = *m;
    next.turn++;
    for (int i = 0; i < m->domain->member_count; i++) {
        if (i != m->domain->me) {
            prefetch_data(m, mailbox_from(m, i), false);
            prefetch_to_write(mailbox_to(&next, i));
            prefetch_data(m, mailbox_to(&next, i), true);
        }
    }
}

bool mailboxes_spin(tr_ctx *k, mailboxes *m, int64_t spin_ns) {
    const int count = m->domain->member_count;
    int missing = next_missing(m, 0);
    wake_parked(k, m);
    world *w = m->domain->rt->world;
    if (w->is_crowded)
        spin_ns = 0;
    for (int64_t looks = 1, began = 0; missing < count && spin_ns > 0; looks++) {
        /* A line or two of data then cross beside the notice, and not after it. */
        if (m->bytes_sent <= POLLED_BYTES)
            prefetch_data(m, mailbox_from(m, missing), false);
        missing = next_missing(m, missing);
        if (looks % LOOKS_PER_CLOCK != 0)
            continue;
        if (w->outside && w->outside->progress)
            w->outside->progress(w->outside);
        const int64_t now = clock_ns();
        began = began ? began : now;
        if (now - began >= spin_ns || !world_give_way(w, now - began))
            break;
    }
    if (missing == count)
        prefetch_mailboxes(m);
    return missing == count;
}

void mailboxes_await(tr_ctx *k, mailboxes *m, int64_t spin_ns) {
    if (!k->local.chip) {
        if (!mailboxes_spin(k, m, spin_ns))
            park(k, m);
        return;
    }
    for (int i = 0; i < m->domain->member_count; i++)
        if (i != m->domain->me)
            tr_defer_at(k, &mailbox_from(m, i)->turn, (int32_t)m->turn, m->waits[i].text);
}

OFF_PATH void mailboxes_withdraw(const mailboxes *m) {
    atomic_store_explicit(&m->door->has_withdrawn, true, memory_order_seq_cst);
    if (m->domain->reach != IN_ONE_PROCESS)
        return;
    /* A visit never blocks, so this is short. */
    for (int i = 0; i < m->domain->member_count; i++)
        while (atomic_load_explicit(&door_of(m, i)->visits, memory_order_seq_cst) > 0)
            sched_yield();
}

static bool has_lost_a_turn(const tr_runtime *rt) {
    return atomic_load_explicit(&rt->has_lost_a_turn, memory_order_relaxed);
}

bool mailboxes_lost_a_turn(const mailboxes *m) {
    return m->domain->member_count > 1 && has_lost_a_turn(m->domain->rt);
}

bool mailboxes_end_turn(mailboxes *m) {
    if (mailboxes_lost_a_turn(m) ||
        (m->is_mid_turn && next_missing(m, 0) < m->domain->member_count))
        mailboxes_withdraw(m);
    m->is_mid_turn = false;
    /* Relaxed: only this rank writes it, and before it submits another collective. */
    return !atomic_load_explicit(&m->door->has_withdrawn, memory_order_relaxed);
}

bool mailboxes_begin_visit(const mailboxes *m) {
    atomic_fetch_add_explicit(&m->door->visits, 1, memory_order_seq_cst);
    const tr_domain *d = m->domain;
    for (int i = 0; i < d->member_count; i++)
        if (atomic_load_explicit(&door_of(m, i)->has_withdrawn, memory_order_seq_cst) ||
            (i != d->me && has_lost_a_turn(d->rt->world->runtimes[d->members[i].rank])))
            return false;
    return true;
}

void mailboxes_end_visit(const mailboxes *m) {
    /* Release pairs with the load in withdraw(). */
    atomic_fetch_sub_explicit(&m->door->visits, 1, memory_order_release);
}
