#include "platform/cuda/gpu.h"

#include "base/clock.h"
#include "base/vector.h"
#include "platform/cuda/tuning.h"

#include <sched.h>
#include <time.h>

void gpu_release(gpu *g, gpu_buffer *b) {
    if (b->memory)
        g->driver->free(g->stream, b->memory, b->is_pinned);
    *b = (gpu_buffer){0};
}

void gpu_release_twin(gpu *g, gpu_twin *t) {
    gpu_release(g, &t->device);
    gpu_release(g, &t->host);
}

/* Freeing waits for the whole device, so a buffer that grows takes some room to spare. */
static bool reserve(gpu *g, gpu_buffer *b, size_t bytes, bool is_pinned) {
    if (bytes <= b->bytes)
        return true;
    const size_t roomy = b->bytes + b->bytes / 2;
    gpu_release(g, b);
    char *memory = roomy > bytes ? g->driver->allocate(g->stream, roomy, is_pinned) : NULL;
    if (memory)
        *b = (gpu_buffer){memory, roomy, is_pinned};
    else if ((memory = g->driver->allocate(g->stream, bytes, is_pinned)))
        *b = (gpu_buffer){memory, bytes, is_pinned};
    return memory != NULL;
}

bool gpu_reserve(gpu *g, gpu_buffer *b, size_t bytes) { return reserve(g, b, bytes, false); }
bool gpu_reserve_pinned(gpu *g, gpu_buffer *b, size_t bytes) { return reserve(g, b, bytes, true); }

bool gpu_reserve_twin(gpu *g, gpu_twin *t, size_t bytes) {
    return gpu_reserve(g, &t->device, bytes) && gpu_reserve_pinned(g, &t->host, bytes);
}

void gpu_copy_rows(gpu *g, tr_dev_rows rows) {
    if (!g->error && rows.bytes > 0)
        g->error = g->driver->copy(g->stream, &rows);
}

void gpu_copy(gpu *g, void *to, const void *from, size_t bytes) {
    gpu_copy_rows(g, (tr_dev_rows){to, from, bytes, .count = 1});
}

void gpu_zero(gpu *g, void *memory, size_t bytes) {
    if (!g->error)
        g->error = g->driver->zero(g->stream, memory, bytes);
}

void gpu_launch(gpu *g, const tr_dev_table *table, const tr_dev_launch *launch) {
    if (!g->error)
        g->error = g->driver->launch(g->stream, table, launch);
}

const char *gpu_finish(gpu *g, void (*meanwhile)(void *), void *argument) {
    const int64_t began = clock_ns();
    bool is_done = false;
    int error;
    /* Even after an error, since what was queued before it still uses its memory. */
    while (!(error = g->driver->query(g->stream, &is_done)) && !is_done) {
        const int64_t waited = clock_ns() - began;
        if (meanwhile)
            meanwhile(argument);
        if (waited < CUDA_LAUNCH_SPIN_NS)
            sched_yield();
        else
            nanosleep(&(struct timespec){0, MIN(waited / CUDA_NAP_DIVISOR, CUDA_LONGEST_NAP_NS)},
                      NULL);
    }
    error = g->error ? g->error : error;
    g->error = 0;
    return error ? g->driver->describe(error) : NULL;
}
