#include "graph/task_ring.h"

#include "base/clock.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* With the extra slots, the address of a prefetch stays inside the mapping. */
static size_t slot_space(uint32_t most_slots) {
    return round_up((most_slots + SLOT_PREFETCH_DISTANCE) * sizeof(task), (size_t)getpagesize());
}

static size_t address_space(uint32_t most_slots) {
    return slot_space(most_slots) + most_slots * sizeof(struct waiter *);
}

static bool map_slots(task_ring *ring, uint32_t capacity) {
    if (mprotect(ring->slots, capacity * sizeof(task), PROT_READ | PROT_WRITE) != 0 ||
        mprotect(ring->waiters, capacity * sizeof(struct waiter *), PROT_READ | PROT_WRITE) != 0)
        return false;
    ring->capacity = capacity;
    atomic_store_explicit(&ring->published_capacity, capacity, memory_order_relaxed);
    return true;
}

bool task_ring_init(task_ring *ring, ledger *l, uint32_t capacity, uint32_t most_slots) {
    ring->ledger = l;
    ring->head = id_at(1, 0);
    atomic_init(&ring->published, ring->head);
    atomic_init(&ring->admitted, ring->head);
    ledger_drain(l, ring->head);
    void *slots = mmap(NULL, address_space(most_slots), PROT_NONE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (slots == MAP_FAILED)
        return false;
    ring->slots = slots;
    ring->waiters = (struct waiter **)((char *)slots + slot_space(most_slots));
    ring->most_slots = most_slots;
    return map_slots(ring, capacity);
}

void task_ring_destroy(task_ring *ring) {
    if (ring->slots)
        munmap(ring->slots, address_space(ring->most_slots));
}

bool task_ring_grow(task_ring *ring, uint32_t capacity) {
    uint32_t first_new = ring->capacity;
    if (!ledger_grow(ring->ledger, capacity) || !map_slots(ring, capacity))
        return false;
    ring->head = id_at(id_lap(ring->head), first_new);
    ring->skip_until = ring->head; /* the rest of this lap was stepped over */
    return true;
}

static bool is_live(const task_ring *ring, uint32_t slot) {
    return ring->ledger->entries[slot].id != NO_TASK;
}

OFF_PATH static void free_spills(task *t) {
    if (t->owns_call)
        free((void *)t->call);
    if (t->owns_predecessors)
        free(t->predecessors);
    t->owns_call = t->owns_predecessors = false;
}

static inline void release_slot(task_ring *ring, uint32_t slot) {
    task *t = &ring->slots[slot];
    if (t->owns_call || t->owns_predecessors)
        free_spills(t);
    if (ring->observer)
        ring->observer->task_consumed(ring->observer, ring->ledger->entries[slot].id);
    task_set_state(t, CONSUMED);
    ring->ledger->entries[slot].id = NO_TASK;
    ring->live--;
}

/* A reused slot looks like a task that succeeded, so fail the successors of failed tasks first. */
static void fail_successors(task_ring *ring) {
    for (uint32_t slot = 0; slot < ring->capacity; slot++) {
        task *t = &ring->slots[slot];
        for (uint32_t i = 0; is_live(ring, slot) && i < t->predecessor_count; i++)
            if (!ledger_is_live(ring->ledger, t->predecessors[i]) &&
                (ring->ledger->lost_track || ledger_has_failed(ring->ledger, t->predecessors[i])))
                task_fail(t);
    }
}

static bool finished_badly(const task *t) {
    return atomic_load_explicit(&t->gate, memory_order_acquire) & GATE_FAILED;
}

OFF_PATH uint32_t task_ring_sweep(task_ring *ring) {
    bool any_failed = false;
    for (uint32_t slot = 0; slot < ring->capacity; slot++) {
        task *t = &ring->slots[slot];
        if (!is_live(ring, slot) || !task_is_finished(t))
            continue;
        if (finished_badly(t)) {
            ledger_add_failure(ring->ledger, ring->ledger->entries[slot].id);
            any_failed = true;
        }
        release_slot(ring, slot);
    }
    if (any_failed)
        fail_successors(ring);
    return ring->capacity - ring->live;
}

/* Consumes a live task if it has finished. */
static inline bool try_consume(task_ring *ring, uint32_t slot) {
    uint64_t gate = atomic_load_explicit(&ring->slots[slot].gate, memory_order_acquire);
    if (gate & GATE_FAILED)
        task_ring_sweep(ring); /* failures come in crowds, and one sweep serves them all */
    else if (gate & GATE_FINISHED)
        release_slot(ring, slot);
    return gate & GATE_FINISHED;
}

static inline void advance_head(task_ring *ring) {
    if (id_slot(ring->head) + 1 < ring->capacity) {
        ring->head++;
        return;
    }
    tr_task_id lap_start = id_at(id_lap(ring->head), 0);
    if (ring->skip_until <= lap_start && ring->ledger->failed_count == 0)
        ring->ledger->settled = MAX(ring->ledger->settled, lap_start);
    ring->head = lap_start + MAX_SLOTS;
}

void task_ring_skip_busy(task_ring *ring) { ring->skip_until = ring->head + MAX_SLOTS; }

static inline bool free_head(task_ring *ring) {
    uint32_t slot = id_slot(ring->head);
    return !is_live(ring, slot) || try_consume(ring, slot);
}

OFF_PATH static bool skip_to_free_slot(task_ring *ring) {
    while (ring->head < ring->skip_until) {
        advance_head(ring);
        if (free_head(ring))
            return true;
    }
    return false;
}

task *task_ring_reserve(task_ring *ring) {
    return free_head(ring) || skip_to_free_slot(ring) ? &ring->slots[id_slot(ring->head)] : NULL;
}

OFF_PATH static tr_task_id *spill_predecessors(task_ring *ring, task *t) {
    /* So many edges are worth a look at which are still needed, for this task and its like. */
    ledger *l = ring->ledger;
    uint32_t kept = 0;
    for (uint32_t i = 0; i < l->edge_count; i++) {
        uint32_t slot = id_slot(l->edges[i]);
        if (l->edge_count >= MANY_EDGES && !ring->observer &&
            task_is_finished(&ring->slots[slot]) && !finished_badly(&ring->slots[slot]))
            release_slot(ring, slot);
        else
            l->edges[kept++] = l->edges[i];
    }
    l->edge_count = kept;
    tr_task_id *list = malloc(MAX(kept, 1) * sizeof *list);
    t->owns_predecessors = true;
    if (!list) {
        l->lost_track = LOST_FOR_MEMORY;
        l->edge_count = 0;
    }
    return list;
}

void task_ring_publish(task_ring *ring, task *t, task_state state) {
    ledger *l = ring->ledger;
    /* The edges go behind the call if they fit there. */
    size_t used = t->call == (const call *)t->payload ? call_bytes(t->call) : 0;
    bool fits = used + l->edge_count * sizeof(tr_task_id) <= sizeof t->payload;
    tr_task_id *list = fits ? (tr_task_id *)(t->payload + used) : spill_predecessors(ring, t);
    size_t count = l->edge_count;
    for (size_t i = 0; i < count; i++)
        list[i] = l->edges[i];
    t->predecessors = list;
    t->unchecked = t->predecessor_count = (uint32_t)count;
    if (t->call->blocks > 1)
        t->gang = (gang){.runners = 1};
    if (ring->observer)
        ring->observer->task_submitted(ring->observer, t, ring->head);
    bool failed = l->follows_failure || l->lost_track;
    uint64_t gate = gate_for(ring->head);
    ring->live++;
    advance_head(ring);
    tr_task_id head = ring->head;

    if (state == RUNNING) /* relaxed: `published` orders it */
        atomic_store_explicit(&ring->admitted, head, memory_order_relaxed);
    task_set_state(t, state);
    atomic_store_explicit(&t->failed, failed, memory_order_relaxed);
    atomic_store_explicit(&t->gate, gate, memory_order_release);
    atomic_store_explicit(&ring->published, head, memory_order_release);
    task_prefetch(t + SLOT_PREFETCH_DISTANCE, true);
}

task *task_ring_live_near(const task_ring *ring, uint32_t age) {
    uint32_t slot = (id_slot(ring->head) + age) % ring->capacity;
    while (!is_live(ring, slot))
        slot = (slot + 1) % ring->capacity;
    return &ring->slots[slot];
}

/* How many slots the head passed from one id to a later one, up to a whole lap. */
static uint32_t slots_between(tr_task_id first, tr_task_id end, uint32_t capacity) {
    uint64_t laps = id_lap(end) - id_lap(first);
    return (uint32_t)MIN(laps * capacity + id_slot(end) - id_slot(first), capacity);
}

task_span task_ring_span(const task_ring *ring, tr_task_id first, tr_task_id end) {
    return (task_span){first, end, id_slot(end), slots_between(first, end, ring->capacity),
                       ring->capacity};
}

task *task_ring_unfinished(task_ring *ring, task_span *span) {
    for (; span->slots_left > 0 && ring->live > 0; span->slots_left--) {
        uint32_t slot = (span->slot > 0 ? span->slot : span->capacity) - 1;
        tr_task_id id = ring->ledger->entries[slot].id;
        if (id >= span->first && id < span->end && !try_consume(ring, slot))
            return &ring->slots[slot];
        span->slot = slot;
    }
    return NULL;
}

uint64_t task_ring_backlog(const task_ring *ring) {
    /* Relaxed: a hint, which task_ring_admit() confirms. */
    tr_task_id first = atomic_load_explicit(&ring->admitted, memory_order_relaxed);
    tr_task_id end = task_ring_published(ring);
    uint32_t capacity = atomic_load_explicit(&ring->published_capacity, memory_order_relaxed);
    return first < end ? slots_between(first, end, capacity) : 0;
}

static inline __attribute__((always_inline)) bool admit(task_ring *ring, uint32_t most,
                                                        task_list *list, bool advances) {
    tr_task_id first = atomic_load_explicit(&ring->admitted, memory_order_relaxed), rest;
    uint32_t count;
    do { /* a batch stays within one lap */
        tr_task_id end = atomic_load_explicit(&ring->published, memory_order_acquire);
        if (first >= end)
            return false;
        uint32_t capacity = atomic_load_explicit(&ring->published_capacity, memory_order_relaxed);
        uint32_t to_lap_end = capacity - MIN(capacity, id_slot(first));
        count = (uint32_t)MIN(end - first, MIN(most, to_lap_end));
        rest = count == to_lap_end ? MIN(end, id_at(id_lap(first) + 1, 0)) : first + count;
    } while (!atomic_compare_exchange_weak_explicit(&ring->admitted, &first, rest,
                                                    memory_order_relaxed, memory_order_relaxed));

    task *batch = &ring->slots[id_slot(first)];
    for (task *t = batch; t < batch + count; t++)
        task_prefetch(t, false);
    for (task *t = batch; t < batch + count; t++)
        /* Relaxed: `published` ordered it. A slot that was stepped over shows another lap. */
        if (atomic_load_explicit(&t->gate, memory_order_relaxed) >> GATE_LAP_SHIFT ==
            gate_for(first) >> GATE_LAP_SHIFT)
            advances ? task_advance(ring->slots, t, list) : task_list_push(list, t);
    return true;
}

bool task_ring_admit(task_ring *ring, uint32_t most, task_list *ready) {
    return admit(ring, most, ready, true);
}

bool task_ring_take(task_ring *ring, uint32_t most, task_list *taken) {
    return admit(ring, most, taken, false);
}
