#include "graph/task_ring.h"

#include "base/clock.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define SEGMENT_BYTES (SEGMENT_SLOTS * sizeof(task))

static bool map_slots(task_ring *ring, uint32_t capacity) {
    for (uint32_t i = ring->capacity / SEGMENT_SLOTS; i * SEGMENT_SLOTS < capacity; i++) {
        if (ring->slots.segments[i])
            continue;
        void *segment =
            mmap(NULL, SEGMENT_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (segment == MAP_FAILED)
            return false;
        ring->slots.segments[i] = segment;
    }
    ring->capacity = capacity;
    atomic_store_explicit(&ring->published_capacity, capacity, memory_order_relaxed);
    return true;
}

bool task_ring_init(task_ring *ring, ledger *l, uint32_t capacity) {
    ring->ledger = l;
    ring->head = id_at(1, 0);
    atomic_init(&ring->published, ring->head);
    atomic_init(&ring->admitted, ring->head);
    ledger_drain(l, ring->head);
    return map_slots(ring, capacity);
}

void task_ring_destroy(task_ring *ring) {
    for (size_t i = 0; i < MAX_SLOTS / SEGMENT_SLOTS && ring->slots.segments[i]; i++)
        munmap(ring->slots.segments[i], SEGMENT_BYTES);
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

static inline void release_slot(task_ring *ring, task *t) {
    if (t->owns_call)
        free((void *)t->call);
    if (t->owns_predecessors)
        free(t->predecessors);
    task_set_state(t, CONSUMED);
    ring->ledger->entries[t->slot].id = NO_TASK;
    ring->live--;
}

/* A reused slot looks like a task that succeeded, so fail the successors of failed tasks first. */
static void fail_successors(task_ring *ring) {
    for (uint32_t slot = 0; slot < ring->capacity; slot++) {
        task *t = slot_at(&ring->slots, slot);
        for (uint32_t i = 0; is_live(ring, slot) && i < t->predecessor_count; i++)
            if (!ledger_is_live(ring->ledger, t->predecessors[i]) &&
                (ring->ledger->lost_track || ledger_has_failed(ring->ledger, t->predecessors[i])))
                task_fail(t);
    }
}

static bool finished_badly(const task *t) {
    return atomic_load_explicit(&t->gate, memory_order_acquire) & GATE_FAILED;
}

uint32_t task_ring_sweep(task_ring *ring) {
    bool any_failed = false;
    for (uint32_t slot = 0; slot < ring->capacity; slot++) {
        task *t = slot_at(&ring->slots, slot);
        if (!is_live(ring, slot) || !task_is_finished(t))
            continue;
        if (finished_badly(t)) {
            ledger_add_failure(ring->ledger, ring->ledger->entries[slot].id);
            any_failed = true;
        }
        release_slot(ring, t);
    }
    if (any_failed)
        fail_successors(ring);
    return ring->capacity - ring->live;
}

/* Consumes a live task if it has finished. */
static inline bool try_consume(task_ring *ring, task *t) {
    if (!task_is_finished(t))
        return false;
    if (finished_badly(t))
        task_ring_sweep(ring); /* failures come in crowds, and one sweep serves them all */
    else
        release_slot(ring, t);
    return true;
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

task *task_ring_reserve(task_ring *ring) {
    for (;; advance_head(ring)) {
        uint32_t slot = id_slot(ring->head);
        task *t = slot_at(&ring->slots, slot);
        if (!is_live(ring, slot) || try_consume(ring, t))
            return t;
        if (ring->head >= ring->skip_until)
            return NULL;
    }
}

/* Puts the ledger's edges behind the call if they fit there. */
static inline void store_predecessors(task *t, ledger *l) {
    size_t used = t->call == (const call *)t->payload ? call_bytes(t->call) : 0;
    uint32_t count = l->edge_count;
    t->predecessors = (tr_task_id *)(t->payload + used);
    t->owns_predecessors = false;
    if (used + count * sizeof(tr_task_id) > sizeof t->payload) {
        t->predecessors = malloc(count * sizeof(tr_task_id));
        t->owns_predecessors = true;
        if (!t->predecessors) {
            l->lost_track = true;
            count = 0;
        }
    }
    for (uint32_t i = 0; i < count; i++)
        t->predecessors[i] = l->edges[i];
    t->unchecked = t->predecessor_count = count;
}

void task_ring_publish(task_ring *ring, task *t) {
    ledger *l = ring->ledger;
    store_predecessors(t, l);
    t->slot = id_slot(ring->head);
    task_set_state(t, PENDING);
    atomic_store_explicit(&t->failed, l->follows_failure || l->lost_track, memory_order_relaxed);
    if (t->call->blocks > 1)
        t->gang = (gang){.runners = 1};
    atomic_store_explicit(&t->gate, gate_for(ring->head), memory_order_release);
    ring->live++;
    advance_head(ring);
    atomic_store_explicit(&ring->published, ring->head, memory_order_release);

    uint32_t ahead = t->slot + SLOT_PREFETCH_DISTANCE;
    if (ahead < ring->capacity) {
        /* Tasks resemble their neighbours, so that one will need as many lines as this did. */
        const char *next = (const char *)slot_at(&ring->slots, ahead);
        size_t bytes = (size_t)((char *)(t->predecessors + t->predecessor_count) - (char *)t);
        for (size_t at = 0; at < MIN(bytes, sizeof *t); at += TR_CACHE_LINE)
            prefetch_to_write(next + at);
    }
}

task *task_ring_live_near(const task_ring *ring, uint32_t age) {
    uint32_t slot = (id_slot(ring->head) + age) % ring->capacity;
    while (!is_live(ring, slot))
        slot = (slot + 1) % ring->capacity;
    return slot_at(&ring->slots, slot);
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
        task *t = slot_at(&ring->slots, slot);
        if (id >= span->first && id < span->end && !try_consume(ring, t))
            return t;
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

bool task_ring_admit(task_ring *ring, uint32_t most, task_list *ready) {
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

    for (uint32_t i = 0; i < count; i++) {
        const char *lines = (const char *)slot_at(&ring->slots, id_slot(first + i));
        prefetch_to_write(lines);
        __builtin_prefetch(lines + TR_CACHE_LINE);
        __builtin_prefetch(lines + 2 * TR_CACHE_LINE);
    }
    for (tr_task_id id = first; id < first + count; id++) {
        task *t = slot_at(&ring->slots, id_slot(id));
        /* Relaxed: `published` ordered it. A slot that was stepped over shows another lap. */
        if (gate_is_open(atomic_load_explicit(&t->gate, memory_order_relaxed), id))
            task_advance(&ring->slots, t, ready);
    }
    return true;
}
