/* The submitter's private account of tasks: which may still be unfinished, which have failed, and
 * which the next task must follow. No atomics: it lags behind the workers, which costs at most an
 * edge to a task that has already finished. */
#ifndef TILERUN_GRAPH_LEDGER_H
#define TILERUN_GRAPH_LEDGER_H

#include <tilerun/tilerun.h>

/* An id is a lap of the task ring, from 1, above a slot. Later tasks have larger ids. */
#define SLOT_BITS 24
#define MAX_SLOTS ((uint32_t)1 << SLOT_BITS)
#define NO_TASK UINT64_MAX

static inline uint32_t id_slot(tr_task_id id) { return (uint32_t)id & (MAX_SLOTS - 1); }
static inline uint64_t id_lap(tr_task_id id) { return id >> SLOT_BITS; }
static inline tr_task_id id_at(uint64_t lap, uint32_t slot) { return (lap << SLOT_BITS) + slot; }

/* Whether an id from the user is 0, or could be one of first..end-1 in a ledger of `slots`. */
static inline bool id_is_known(tr_task_id id, tr_task_id first, tr_task_id end, uint32_t slots) {
    return id == 0 || (id >= first && id < end && id_slot(id) < slots);
}

typedef struct ledger_entry {
    tr_task_id id;  /* the task in this slot, or NO_TASK once it is consumed */
    uint64_t round; /* the last round that listed it, so that no edge is listed twice */
} ledger_entry;

/* Why an access, a task or a failure went unrecorded, so that no later task is safe to run. */
typedef enum track_loss {
    ON_TRACK,
    LOST_FOR_MEMORY, /* the only one that is yet to be reported */
    LOST_TO_REFUSAL, /* of a call that could not even take its turn as a failed task */
    LOST_TO_FAILURES /* more than MAX_FAILED_TASKS */
} track_loss;

typedef struct ledger {
    ledger_entry *entries;
    uint32_t capacity;

    /* The edges of this round. There is room for one to every slot. */
    tr_task_id *edges;
    uint32_t edge_count;
    uint64_t round;
    bool follows_failure;

    tr_task_id settled; /* no task below this matters any more */
    tr_task_id drained; /* the first task since the last tr_wait */

    /* Consumed tasks that failed: an open-addressed set, in which 0 is an empty place. */
    tr_task_id *failed;
    size_t failed_count, failed_capacity;
    track_loss lost_track;
} ledger;

bool ledger_grow(ledger *l, uint32_t capacity);
void ledger_destroy(ledger *l);

bool ledger_has_failed(const ledger *l, tr_task_id id);
void ledger_add_failure(ledger *l, tr_task_id id);

/* Every task below `next` is consumed and its failure reported. */
void ledger_drain(ledger *l, tr_task_id next);

static inline bool ledger_is_live(const ledger *l, tr_task_id id) {
    return l->entries[id_slot(id)].id == id;
}

/* Whether a later task that conflicts with this one could be held up or stopped by it. */
static inline bool ledger_matters(const ledger *l, tr_task_id id) {
    return ledger_is_live(l, id) || (l->failed_count && ledger_has_failed(l, id));
}

/* Starts a new list of edges. */
static inline void ledger_begin_round(ledger *l) {
    l->round++;
    l->edge_count = 0;
    l->follows_failure = false;
}

/* Starts the list for a new task, which never gets an edge to itself. */
static inline void ledger_enter(ledger *l, tr_task_id id) {
    ledger_begin_round(l);
    l->entries[id_slot(id)] = (ledger_entry){id, l->round};
}

/* Takes the edges from `first` on that are to tasks below `end` off the list again. */
void ledger_unfollow(ledger *l, uint32_t first, tr_task_id end);

/* Lists an edge to `id`, unless it is 0, consumed or listed. */
static inline void ledger_follow(ledger *l, tr_task_id id) {
    ledger_entry *entry = &l->entries[id_slot(id)];
    if (entry->id != id) {
        if (l->failed_count && ledger_has_failed(l, id))
            l->follows_failure = true;
    } else if (entry->round != l->round) {
        entry->round = l->round;
        l->edges[l->edge_count++] = id;
    }
}

#endif
