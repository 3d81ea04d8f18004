#include "graph/ledger.h"

#include "base/tuning.h"
#include "base/vector.h"

#include <stdlib.h>

bool ledger_grow(ledger *l, uint32_t capacity) {
    ledger_entry *entries = realloc(l->entries, capacity * sizeof *entries);
    if (!entries)
        return false;
    l->entries = entries;
    tr_task_id *edges = realloc(l->edges, capacity * sizeof *edges);
    if (!edges)
        return false;
    l->edges = edges;
    for (; l->capacity < capacity; l->capacity++)
        entries[l->capacity] = (ledger_entry){NO_TASK, 0};
    return true;
}

void ledger_destroy(ledger *l) {
    free(l->entries);
    free(l->edges);
    free(l->failed);
}

void ledger_unfollow(ledger *l, uint32_t first, tr_task_id end) {
    uint32_t kept = first;
    for (uint32_t i = first; i < l->edge_count; i++) {
        if (l->edges[i] >= end)
            l->edges[kept++] = l->edges[i];
        else
            l->entries[id_slot(l->edges[i])].round = 0;
    }
    l->edge_count = kept;
}

static tr_task_id *place_of(tr_task_id *set, size_t capacity, tr_task_id id) {
    size_t i = hash_word(id) >> 32;
    while (set[i & (capacity - 1)] != 0 && set[i & (capacity - 1)] != id)
        i++;
    return &set[i & (capacity - 1)];
}

OFF_PATH bool ledger_has_failed(const ledger *l, tr_task_id id) {
    return l->failed_count && *place_of(l->failed, l->failed_capacity, id) != 0;
}

static bool grow_failed_set(ledger *l) {
    size_t capacity = MAX(2 * l->failed_capacity, 64);
    tr_task_id *set = calloc(capacity, sizeof *set);
    if (!set)
        return false;
    for (size_t i = 0; i < l->failed_capacity; i++)
        if (l->failed[i] != 0)
            *place_of(set, capacity, l->failed[i]) = l->failed[i];
    free(l->failed);
    l->failed = set;
    l->failed_capacity = capacity;
    return true;
}

void ledger_add_failure(ledger *l, tr_task_id id) {
    if (l->failed_count == MAX_FAILED_TASKS ||
        (2 * l->failed_count >= l->failed_capacity && !grow_failed_set(l))) {
        l->lost_track = l->failed_count == MAX_FAILED_TASKS ? LOST_TO_FAILURES : LOST_FOR_MEMORY;
        return;
    }
    *place_of(l->failed, l->failed_capacity, id) = id;
    l->failed_count++;
}

void ledger_drain(ledger *l, tr_task_id next) {
    free(l->failed);
    l->failed = NULL;
    l->failed_count = l->failed_capacity = 0;
    l->lost_track = ON_TRACK;
    l->settled = l->drained = next;
}
