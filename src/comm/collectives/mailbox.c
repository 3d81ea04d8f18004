#include "comm/collectives/mailbox.h"

#include "comm/collectives/tuning.h"
#include "comm/window.h"
#include "graph/graph.h"
#include "graph/signals.h"
#include "graph/world.h"

#include <sched.h>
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
    tr_notify_at(k, &mailbox_to(m, member)->turn, TR_SET, (int32_t)m->turn, k->call->site);
}

/* Everything but the signal. */
OFF_PATH static void put_far(tr_ctx *k, notice *to, notice *from, int64_t bytes) {
    const tr_shape shape = TR_SHAPE(bytes - (int64_t)offsetof(notice, terms));
    const tr_tensor far = tr_wrap(&to->terms, TR_U8, shape);
    const tr_tensor local = tr_wrap(&from->terms, TR_U8, shape);
    window_place place;
    window_find_view(k->executor->rt, &far, &place);
    message why = {0};
    const tr_status status = window_move_far(&place, FAR_PUT, &far, &local, &why);
    if (status != TR_OK) {
        context_report(k, status, "%s", why.text);
        context_abandon(k);
    }
}

void mailboxes_post(tr_ctx *k, mailboxes *m, int member, const notice *n, const arithmetic *how,
                    elements data, int64_t count) {
    const bool is_far = m->domain->members[member].is_far;
    const int64_t bytes = count * tr_dtype_size(how->dtype);
    /* No member posts to itself, which leaves a mailbox free for packing. */
    notice *box = is_far ? mailbox_from(m, m->domain->me) : mailbox_to(m, member);
    elements_copy(how, (elements){.dense = (char *)box + data_offset(bytes)}, data, count);
    memcpy(&box->terms, &n->terms, sizeof *n - offsetof(notice, terms));
    if (is_far)
        put_far(k, mailbox_to(m, member), box, data_offset(bytes) + bytes);
    if (is_far || k->local.chip)
        signal_turn(k, m, member);
    else
        __atomic_store_n(&box->turn, (int32_t)m->turn, __ATOMIC_RELEASE);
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

OFF_PATH static void park(tr_ctx *k, mailboxes *m, int missing) {
    atomic_store_explicit(&m->door->is_parked, true, memory_order_seq_cst);
    for (; missing < m->domain->member_count; missing = next_missing(m, missing + 1)) {
        const int32_t *signal = &mailbox_from(m, missing)->turn;
        if (!signal_await(k, (signal_wait){signal, TR_EQ, (int32_t)m->turn, k->call->site}))
            break;
    }
    /* Relaxed: a stale `true` only costs a needless notify. */
    atomic_store_explicit(&m->door->is_parked, false, memory_order_relaxed);
}

void mailboxes_await(tr_ctx *k, mailboxes *m, int64_t spin_ns) {
    const int count = m->domain->member_count;
    if (k->local.chip) {
        for (int i = 0; i < count; i++)
            if (i != m->domain->me)
                tr_defer_at(k, &mailbox_from(m, i)->turn, (int32_t)m->turn, k->call->site);
        return;
    }
    int missing = next_missing(m, 0);
    if (missing < count && !m->domain->rt->world->is_crowded)
        for (const int64_t give_up = clock_ns() + spin_ns;
             (missing = next_missing(m, missing)) < count && clock_ns() < give_up;) {
        }
    wake_parked(k, m);
    if (missing < count)
        park(k, m, missing);
}

OFF_PATH static void withdraw(const mailboxes *m) {
    atomic_store_explicit(&m->door->has_withdrawn, true, memory_order_seq_cst);
    if (m->domain->reach != IN_ONE_PROCESS)
        return;
    /* A visit never blocks, so this is short. */
    for (int i = 0; i < m->domain->member_count; i++)
        while (atomic_load_explicit(&door_of(m, i)->visits, memory_order_seq_cst) > 0)
            sched_yield();
}

bool mailboxes_end_turn(mailboxes *m) {
    if (!m->is_mid_turn)
        return true;
    /* Relaxed: only this rank writes it. */
    m->is_mid_turn = next_missing(m, 0) < m->domain->member_count ||
                     atomic_load_explicit(&m->door->has_withdrawn, memory_order_relaxed);
    if (m->is_mid_turn)
        withdraw(m);
    return !m->is_mid_turn;
}

bool mailboxes_begin_visit(const mailboxes *m) {
    atomic_fetch_add_explicit(&m->door->visits, 1, memory_order_seq_cst);
    for (int i = 0; i < m->domain->member_count; i++)
        if (atomic_load_explicit(&door_of(m, i)->has_withdrawn, memory_order_seq_cst))
            return false;
    return true;
}

void mailboxes_end_visit(const mailboxes *m) {
    /* Release pairs with the load in withdraw(). */
    atomic_fetch_sub_explicit(&m->door->visits, 1, memory_order_release);
}
