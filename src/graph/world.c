#include "graph/world.h"

#include "graph/graph.h"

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
}

void world_note_alone(world *w) { atomic_store_explicit(&w->is_alone, true, memory_order_relaxed); }

void world_poll(world *w) {
    tr_ctx *woken = signal_table_poll(&w->signals);
    if (woken)
        w->runtimes[0]->platform->resume(w->runtimes[0]->platform, NULL, woken);
}
