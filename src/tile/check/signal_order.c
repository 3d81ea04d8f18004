#include "tile/check/signal_order.h"

#include "graph/graph.h"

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
    knowledge told;
    bool has_value;
    int32_t value;                /* as the last notify left it */
    uint64_t raises;              /* by then */
    VECTOR(signal_state) earlier; /* oldest first */
} known_signal;

/* A FIFO's counters are freed with its block, and malloc hands the address to an unrelated one. */
static uint64_t key_of(const strand *s, const tr_ctx *k, const int32_t *signal) {
    const uint64_t block = (uint64_t)(k->block / call_kernels_per_block(k->call));
    return (uintptr_t)signal ^
           (k->local.in_fifo ? hash_word(hash_word(s->now.task->submitted) + block) : 0);
}

/* With an order, keeps the signals that know something that the submitter does not. */
static bool keep_signal(map_entry *entry, void *user) {
    known_signal *signal = (known_signal *)entry;
    const order *o = user;
    if (o && !shared_clock_covers(o->submitter.settled, signal->told.told))
        return true;
    knowledge_clear(&signal->told);
    for (size_t i = 0; i < signal->earlier.count; i++)
        knowledge_clear(&signal->earlier.items[i].told);
    free(signal->earlier.items);
    return false;
}

void signal_order_clear(signal_order *so) {
    address_map_filter(&so->signals, keep_signal, NULL);
    knowledge_clear(&so->swept);
    knowledge_clear(&so->at_raise);
    so->sweep_at = 0;
}

void signal_order_note_raises(signal_order *so, order *o, const tr_runtime *rt) {
    const uint64_t raises = atomic_load_explicit(&rt->raises, memory_order_relaxed);
    if (raises != so->raises)
        knowledge_add(o, &so->at_raise, &o->submitter);
    so->raises = raises;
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
        o->is_out_of_memory = true;
}

/* A value that no notify or tr_raise left is the host's, which may have passed on all it knows. */
static void notice_plain_write(const signal_order *so, order *o, known_signal *known,
                               const int32_t *signal) {
    const int32_t value = __atomic_load_n(signal, __ATOMIC_RELAXED);
    if (known->has_value && known->value != value && known->raises == so->raises)
        knowledge_add(o, &known->told, &o->submitter);
    known->value = value;
}

void signal_order_sent(signal_order *so, const int32_t *signal) {
    known_signal *known = (known_signal *)address_map_find(&so->signals, (uintptr_t)signal);
    if (known) {
        known->has_value = true;
        known->raises = so->raises;
        known->value = __atomic_load_n(signal, __ATOMIC_RELAXED);
    }
}

bool signal_is_users(const tr_ctx *k, const int32_t *signal) {
    return !k->local.in_fifo && signal != &k->task->gang.barriers_passed;
}

void signal_order_send(signal_order *so, order *o, strand *s, const tr_ctx *k,
                       const int32_t *signal) {
    if (so->signals.count >= so->sweep_at + FIRST_SWEEP) {
        address_map_filter(&so->signals, keep_signal, o);
        knowledge_add(o, &so->swept, &o->submitter);
        so->sweep_at = 2 * so->signals.count;
    }
    known_signal *known =
        (known_signal *)address_map_obtain(&so->signals, key_of(s, k, signal), sizeof *known);
    if (!known) {
        o->is_out_of_memory = true;
        return;
    }
    if (known->earlier.count == 0) /* it may have had senders before */
        knowledge_add(o, &known->told, &so->swept);
    notice_plain_write(so, o, known, signal);
    known->has_value = false;
    remember_state(o, known, known->value);
    order_tell(o, s, &known->told);
}

void signal_order_seen(signal_order *so, order *o, strand *s, const tr_ctx *k) {
    const signal_wait wait = k->wait;
    known_signal *known = (known_signal *)address_map_find(&so->signals, key_of(s, k, wait.signal));
    if (!known) { /* the host has written it, or its senders were swept as known to the host */
        order_hear(o, s, &o->submitter);
        return;
    }
    notice_plain_write(so, o, known, wait.signal);
    const knowledge *needed = &known->told;
    for (size_t i = known->earlier.count; i > 0; i--) {
        const signal_state *state = &known->earlier.items[i - 1];
        if (!COMPARE(state->value, wait.compare, wait.value))
            break;
        needed = &state->told;
    }
    order_hear(o, s, needed);
    if (so->at_raise.settled_at > s->knows.settled_at && signal_is_users(k, wait.signal))
        order_hear(o, s, &so->at_raise);
}
