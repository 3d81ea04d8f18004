#include "graph/world.h"

#include "graph/graph.h"
#include "graph/signals.h"

#include <stdlib.h>

void attachments_close(attachment **attached) {
    for (int slot = 0; slot < ATTACHMENT_SLOTS; slot++) {
        if (attached[slot])
            attached[slot]->close(attached[slot]);
        attached[slot] = NULL;
    }
}

world *world_create(int count, outside *o) {
    world *w = zeroed_lines(sizeof *w + (size_t)count * sizeof(tr_runtime *));
    if (!w)
        return NULL;
    w->size = o ? o->size : count;
    w->count = count;
    w->runtimes = (tr_runtime **)(w + 1);
    w->outside = o;
    w->lock = w->failure.lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    signal_table_init(&w->signals);
    return w;
}

void world_destroy(world *w) {
    attachments_close(w->attached);
    free(w);
}

void world_fail(world *w, tr_status status, const char *text) {
    error_report(&w->failure, status, "%s", text);
    atomic_store_explicit(&w->has_failed, true, memory_order_release);
    stall_note_change(w);
}

void world_fail_rank(tr_runtime *rt, tr_status status, const char *text) {
    world *w = rt->world;
    message m = {0};
    message_add(&m, "rank %d failed: %s", rt->rank, text);
    if (w->outside && !w->has_told_outside) {
        w->has_told_outside = true;
        w->outside->failed(w->outside, status, text);
    }
    world_fail(w, status, m.text);
    atomic_store_explicit(&rt->has_failed, true, memory_order_release);
}

void world_note_alone(world *w) {
    atomic_store_explicit(&w->is_alone, true, memory_order_release);
    stall_note_change(w);
}

bool world_has_others(const world *w) {
    return w->size > w->count && !atomic_load_explicit(&w->is_alone, memory_order_acquire);
}

void world_poll(world *w) { waiters_resume(NULL, signal_table_poll(&w->signals)); }
