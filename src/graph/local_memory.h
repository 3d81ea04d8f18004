/* The memory that stands for a core's on-chip buffers. */
#ifndef TILERUN_GRAPH_LOCAL_MEMORY_H
#define TILERUN_GRAPH_LOCAL_MEMORY_H

#include <tilerun/tilerun.h>

/* The first member of every tr_ctx, so that tile instructions reach it without a call. */
typedef struct local_memory {
    void *base;   /* NULL until local_memory_map(); then kept for later kernels */
    size_t bytes; /* as mapped */
    bool in_use;  /* cleared before each kernel starts; set by whoever lays out the memory */
    tr_core core; /* what the running kernel declared */
    /* If in_use, called before the kernel signals or waits, after which others may write. */
    void (*before_sync)(tr_ctx *k);

    /* On a simulator; all NULL on `cpu`, and the shadow when the checker is off. */
    const struct chip_spec *chip;
    struct pipes *pipes;
    struct shadow *shadow;
    bool in_fifo;  /* inside a push, pop or free, whose slots and signals are the runtime's own */
    int fifo_pipe; /* ... whose signal queues behind the work on this tr_pipe */
    bool pokes;    /* inside tr_poke */
    const struct tr_allocation *allocations; /* NULL until tr_check_as_device */
    int allocation_count;
} local_memory;

static inline local_memory *local_memory_of(tr_ctx *k) { return (local_memory *)k; }

/* Maps zeroed, page-aligned memory for this context, or fails the task. */
void local_memory_map(tr_ctx *k, size_t bytes);

/* How the task declared one of its arguments. */
tr_arg_kind local_arg_kind(tr_ctx *k, int index);

#endif
