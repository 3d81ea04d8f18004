#include "tile/check/signal_order.h"

#include <stdlib.h>
#include <string.h>

/* How far a sender may run ahead of a waiter before the waiter is taken to know too much. */
#define STATES_KEPT 64
#define FIRST_SWEEP 256

/* A value that a signal had, and what its senders had told it by then. */
typedef struct signal_state {
    int32_t value;
    knowledge told;
} signal_state;

typedef struct known_signal {
    map_entry entry;
    uint64_t domain;
    knowledge told;
    knowledge taken; /* by the callers of tr_take, which only a wait for it to fall can need */
    bool has_value;
    int32_t value;                /* as the last notify or take left it */
    uint64_t raises;              /* by then */
    VECTOR(signal_state) earlier; /* oldest first */
} known_signal;

kept_signal signal_order_own(signal_order *so, const strand *s, const tr_ctx *k,
                             const int32_t *signal) {
    kept_signal own = {.keeper = so, .address = signal, .key = (uintptr_t)signal};
    own.is_users = !k->local.in_fifo && signal != &k->task->gang.barriers_passed;
    /* A FIFO's counters are freed with its block, and malloc hands the address to another. */
    const uint64_t block = (uint64_t)(k->block / call_kernels_per_block(k->call));
    if (k->local.in_fifo)
        own.key ^= hash_word(hash_word(s->now.task->submitted) + block);
    return own;
}

/* ---- Forgetting ---- */

static bool drop_signal(map_entry *entry, void *user) {
    (void)user;
    known_signal *signal = (known_signal *)entry;
    knowledge_clear(&signal->told);
    knowledge_clear(&signal->taken);
    for (size_t i = 0; i < signal->earlier.count; i++)
        knowledge_clear(&signal->earlier.items[i].told);
    free(signal->earlier.items);
    return false;
}

static bool keep_other_domains(map_entry *entry, void *domain) {
    return ((known_signal *)entry)->domain != *(uint64_t *)domain || drop_signal(entry, NULL);
}

/* Keeps the signals that know something that the submitter does not. */
static bool keep_if_ahead(map_entry *entry, void *user) {
    const known_signal *signal = (known_signal *)entry;
    const shared_clock *settled = ((const order *)user)->submitter.settled;
    return !shared_clock_covers(settled, signal->told.told) ||
           !shared_clock_covers(settled, signal->taken.told) || drop_signal(entry, NULL);
}

void signal_order_clear(signal_order *so, bool wholly) {
    address_map_filter(&so->signals, drop_signal, NULL);
    knowledge_clear(&so->swept);
    so->sweep_at = 0;
    if (!wholly)
        return;
    address_map_filter(&so->shared, drop_signal, NULL);
    knowledge_clear(&so->at_raise);
}

void signal_order_forget(signal_order *so, uint64_t domain) {
    address_map_filter(&so->shared, keep_other_domains, &domain);
}

/* ---- What the host does ---- */

void raise_log_add(raise_log *log, const int32_t *signal, tr_update update, int32_t value) {
    const uint64_t i =
        atomic_fetch_add_explicit(&log->count, 1, memory_order_relaxed) % RAISES_KEPT;
    const uint32_t before = update == TR_ADD ? (uint32_t)signal_value(signal) : 0;
    atomic_store_explicit(&log->last[i].signal, signal, memory_order_relaxed);
    atomic_store_explicit(&log->last[i].left, (int32_t)(before + (uint32_t)value),
                          memory_order_relaxed);
}

/* Whether a raise after the first `since` left that value. One that is forgotten may have. */
static bool was_raised_to(const signal_order *so, uint64_t since, const int32_t *signal,
                          int32_t value) {
    for (uint64_t n = so->raises; n > since; n--) {
        const uint64_t i = (n - 1) % RAISES_KEPT;
        if (so->raises - n == RAISES_KEPT)
            return true;
        if (atomic_load_explicit(&so->log.last[i].signal, memory_order_relaxed) == signal)
            return atomic_load_explicit(&so->log.last[i].left, memory_order_relaxed) == value;
    }
    return false;
}

void signal_order_note_raises(signal_order *so) {
    const uint64_t raises = atomic_load_explicit(&so->log.count, memory_order_relaxed);
    if (raises != so->raises)
        knowledge_add(so->order, &so->at_raise, &so->order->submitter);
    so->raises = raises;
}

/* A value that no notify or tr_raise left is the host's, which may have passed on all it knows. */
static void notice_plain_write(kept_signal signal, known_signal *known) {
    const signal_order *so = signal.keeper;
    const int32_t value = __atomic_load_n(signal.address, __ATOMIC_RELAXED);
    if (known->has_value && known->value != value &&
        !was_raised_to(so, known->raises, signal.address, value))
        knowledge_add(so->order, &known->told, &so->order->submitter);
    known->value = value;
}

/* ---- Sending ---- */

static address_map *map_of(kept_signal signal) {
    return signal.is_shared ? &signal.keeper->shared : &signal.keeper->signals;
}

static known_signal *find_signal(kept_signal signal) {
    signal_order_note_raises(signal.keeper);
    return (known_signal *)address_map_find(map_of(signal), signal.key);
}

/* Returns NULL if memory runs out. */
static known_signal *obtain_signal(kept_signal signal) {
    known_signal *known = find_signal(signal);
    if (known)
        return known;
    signal_order *so = signal.keeper;
    order *o = so->order;
    if (so->signals.count >= so->sweep_at + FIRST_SWEEP) {
        address_map_filter(&so->signals, keep_if_ahead, o);
        knowledge_add(o, &so->swept, &o->submitter);
        so->sweep_at = 2 * so->signals.count;
    }
    if (!(known = (known_signal *)address_map_obtain(map_of(signal), signal.key, sizeof *known))) {
        o->run->is_out_of_memory = true;
        return NULL;
    }
    known->domain = signal.domain;
    if (!signal.is_shared) /* it may have had senders before */
        knowledge_add(o, &known->told, &so->swept);
    return known;
}

static void remember_state(order *o, known_signal *signal, int32_t value) {
    signal_state *states = signal->earlier.items;
    if (signal->earlier.count > 0 && states[signal->earlier.count - 1].value == value)
        return; /* as at a barrier, whose count moves only with the last arrival */
    if (signal->earlier.count == STATES_KEPT) {
        knowledge_clear(&states[0].told);
        memmove(states, states + 1, --signal->earlier.count * sizeof *states);
    }
    if (vector_push(&signal->earlier, (signal_state){.value = value}))
        knowledge_add(o, &signal->earlier.items[signal->earlier.count - 1].told, &signal->told);
    else
        o->run->is_out_of_memory = true;
}

void signal_order_send(kept_signal signal, strand *s) {
    known_signal *known = obtain_signal(signal);
    if (!known)
        return;
    notice_plain_write(signal, known);
    known->has_value = false;
    remember_state(signal.keeper->order, known, known->value);
    order_tell(signal.keeper->order, s, &known->told);
}

static void note_value(kept_signal signal, known_signal *known) {
    known->has_value = true;
    known->raises = signal.keeper->raises;
    known->value = __atomic_load_n(signal.address, __ATOMIC_RELAXED);
}

void signal_order_sent(kept_signal signal) {
    known_signal *known = find_signal(signal);
    if (known)
        note_value(signal, known);
}

void signal_order_taken(kept_signal signal, strand *s, int32_t count) {
    const bool is_hosts = !find_signal(signal);
    known_signal *known = obtain_signal(signal);
    if (!known)
        return;
    order *o = signal.keeper->order;
    if (is_hosts) /* so that the next to take hears what this one did */
        knowledge_add(o, &known->told, &o->submitter);
    /* What the early notifies gave is used up, so the next wait needs later ones. */
    for (size_t i = 0; i < known->earlier.count; i++) {
        int32_t *value = &known->earlier.items[i].value;
        *value = (int32_t)MAX((int64_t)*value - count, INT32_MIN);
    }
    note_value(signal, known);
    order_tell(o, s, &known->taken);
}

/* ---- Waiting ---- */

/* What a wait that is over comes after. Parts may be NULL. */
enum { NEWS_PARTS = 3 };
typedef struct news {
    const knowledge *parts[NEWS_PARTS];
} news;

static news news_for(kept_signal signal, tr_compare compare, int32_t value) {
    const signal_order *so = signal.keeper;
    known_signal *known = find_signal(signal);
    if (!known) /* the host has written it, or its senders were swept as known to the host */
        return (news){{signal.is_users ? &so->order->submitter : &so->swept}};
    notice_plain_write(signal, known);
    const knowledge *needed = &known->told;
    for (size_t i = known->earlier.count; i > 0; i--) {
        const signal_state *state = &known->earlier.items[i - 1];
        if (!COMPARE(state->value, compare, value))
            break;
        needed = &state->told;
    }
    const bool may_need_takes = known->taken.serial && compare != TR_GE && compare != TR_GT;
    return (news){{needed, may_need_takes ? &known->taken : NULL,
                   signal.is_users && so->at_raise.serial ? &so->at_raise : NULL}};
}

void signal_order_seen(kept_signal signal, strand *s, signal_wait wait) {
    const news heard = news_for(signal, wait.compare, wait.value);
    for (size_t i = 0; i < NEWS_PARTS; i++)
        if (heard.parts[i])
            order_hear(signal.keeper->order, s, heard.parts[i]);
}

void signal_order_reached(kept_signal counter, ordered_task *t, int32_t value) {
    const news heard = news_for(counter, TR_GE, value);
    for (size_t i = 0; i < NEWS_PARTS; i++)
        if (heard.parts[i])
            knowledge_add(t->order, &t->finish, heard.parts[i]);
}
