/* Keeps arrays alive while tasks use them. Each owner is held once, so a count of one reference
 * shows that the program has dropped it: only those cost memory, and only those are swept. */
#include "native.h"

#define FIRST_CAPACITY 16
#define SWEEP_COUNT 1024                 /* new owners between sweeps, at least */
#define SWEEP_BYTES ((size_t)16 << 20)   /* or their bytes */
#define SWEEP_BYTES_PER_OWNER 4096       /* which grow with the work of a sweep */
#define BACKLOG_BYTES ((size_t)64 << 20) /* of dropped arrays, before the submitter waits */
#define BACKLOG_PER_THREAD 2             /* however large they are, to keep the workers fed */

static uint32_t *place_of(const keeper *k, const PyObject *owner) {
    uint32_t mask = 2 * k->capacity - 1;
    uint32_t at = (uint32_t)((uintptr_t)owner * 0x9E3779B97F4A7C15U >> 32) & mask;
    while (k->index[at] && k->items[k->index[at] - 1].owner != owner)
        at = (at + 1) & mask;
    return &k->index[at];
}

static void rebuild_index(keeper *k) {
    memset(k->index, 0, sizeof *k->index * 2 * k->capacity);
    for (uint32_t i = 0; i < k->count; i++)
        *place_of(k, k->items[i].owner) = i + 1;
}

bool keeper_reserve(keeper *k, size_t more) {
    if (k->count + more <= k->capacity)
        return true;
    size_t capacity = FIRST_CAPACITY;
    while (capacity < k->count + more)
        capacity *= 2;
    size_t bytes = capacity * (sizeof *k->items + 2 * sizeof *k->index);
    kept *items = capacity <= INT32_MAX ? PyMem_Realloc(k->items, bytes) : NULL;
    if (!items) {
        PyErr_NoMemory();
        return false;
    }
    k->items = items;
    k->index = (uint32_t *)(items + capacity);
    k->capacity = (uint32_t)capacity;
    rebuild_index(k);
    return true;
}

void keeper_add(keeper *k, const view *v, tr_task_id first, tr_task_id end) {
    uint32_t *place = place_of(k, v->owner);
    if (*place) {
        k->items[*place - 1].end = end;
        return;
    }
    k->items[k->count] = (kept){Py_NewRef(v->owner), v->owner_bytes, first, end, KEPT_SHARED};
    *place = ++k->count;
    k->bytes_since_sweep += v->owner_bytes;
}

const kept *keeper_find(const keeper *k, const PyObject *owner) {
    uint32_t position = k->count ? *place_of(k, owner) : 0;
    return position ? &k->items[position - 1] : NULL;
}

void keeper_clear(keeper *k) {
    keeper old = *k; /* a finalizer may use the keeper again */
    *k = (keeper){0};
    for (uint32_t i = 0; i < old.count; i++)
        Py_DECREF(old.items[i].owner);
    PyMem_Free(old.items);
}

bool keeper_is_due(const keeper *k) {
    return k->count >= 2 * (size_t)k->count_after_sweep + SWEEP_COUNT ||
           k->bytes_since_sweep >= SWEEP_BYTES + (size_t)k->count * SWEEP_BYTES_PER_OWNER;
}

void keeper_mark(keeper *k) {
    for (kept *item = k->items; item < k->items + k->count; item++)
        item->state = Py_REFCNT(item->owner) == 1 ? KEPT_ALONE : KEPT_SHARED;
}

void keeper_settle(keeper *k, tr_runtime *rt) {
    kept *end = k->items + k->count;
    size_t bytes = 0, count = 0;
    for (kept *item = k->items; item < end; item++) {
        if (item->state != KEPT_ALONE)
            continue;
        if (tr_tasks_finished(rt, item->first, item->end, false)) {
            item->state = KEPT_DONE;
        } else {
            bytes += item->bytes;
            count++;
        }
    }
    size_t least = BACKLOG_PER_THREAD * (size_t)tr_get_stats(rt).threads;
    for (kept *item = k->items; item < end && bytes > BACKLOG_BYTES && count > least; item++) {
        if (item->state != KEPT_ALONE)
            continue;
        if (!tr_tasks_finished(rt, item->first, item->end, true))
            return; /* they wait for a task that is yet to come */
        item->state = KEPT_DONE;
        bytes -= item->bytes;
        count--;
    }
}

void keeper_split(keeper *k, keeper *done) {
    if (k->count == 0 || !keeper_reserve(done, k->count)) {
        PyErr_Clear(); /* the next sweep may have more luck */
        return;
    }
    uint32_t count = 0;
    for (uint32_t i = 0; i < k->count; i++) {
        if (k->items[i].state == KEPT_DONE)
            done->items[done->count++] = k->items[i];
        else
            k->items[count++] = k->items[i];
    }
    k->count = k->count_after_sweep = count;
    k->bytes_since_sweep = 0;
    rebuild_index(k);
}
