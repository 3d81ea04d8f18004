/* Memory for runtime tensors. A block belongs to an open scope, then rides with it through a ring
 * of closed scopes until their tasks finish, and then waits on its size class's free list.
 * Reuse by size class keeps addresses steady, so the region map finds the same views again, and
 * lets no long-lived tensor stand in the way of a short-lived one. Private to the submitter. */
#ifndef TILERUN_GRAPH_HEAP_H
#define TILERUN_GRAPH_HEAP_H

#include "graph/task_ring.h"

#define SIZE_CLASSES 400

/* Where a device keeps tensors. NULL means that it has no more memory. */
typedef struct tensor_store tensor_store;
struct tensor_store {
    void *(*allocate)(tensor_store *store, size_t bytes);
    void (*free)(tensor_store *store, void *memory);
};

/* Shared by every heap of a runtime, and by the growth of its task ring. */
typedef struct memory_budget {
    size_t used, limit;
    tensor_store *store; /* or NULL for the host's memory */
} memory_budget;

/* A header of one cache line; the tensor follows it, unless it is in a store. */
typedef struct heap_block {
    alignas(TR_CACHE_LINE) struct heap_block *next;
    size_t bytes;
    void *memory;
} heap_block;

typedef struct block_list {
    heap_block *first;
    size_t bytes;
} block_list;

typedef struct closed_scope {
    block_list blocks;
    task_span tasks;
} closed_scope;

typedef struct heap {
    memory_budget *budget;
    size_t ring_bytes; /* closed scopes may hold this much before allocation waits for them */
    size_t held_bytes, free_bytes, closed_bytes;
    size_t peak_busy_bytes;
    bool is_recorded; /* every replay uses every block, so a free one cannot be given back */

    closed_scope *closed; /* a ring with free-running indices */
    size_t oldest, newest, closed_capacity;
    size_t open_count; /* open scopes with blocks; the ring has room to close them all */

    heap_block *free_lists[SIZE_CLASSES];
} heap;

/* What an allocation of `bytes` takes, its header included. */
size_t heap_block_bytes(size_t bytes);

/* Each adds a block of heap_block_bytes() to an open scope's list and returns its memory: a free
 * one, or a new one. NULL means that there is none, within the budget or at all. */
void *heap_reuse(heap *h, block_list *scope, size_t block_bytes);
void *heap_extend(heap *h, block_list *scope, size_t block_bytes);

/* Whether the budget has `bytes` left, after giving back as many free blocks as that takes. */
bool heap_make_budget(heap *h, size_t bytes);

void heap_close_scope(heap *h, block_list blocks, task_span tasks);

static inline size_t heap_closed_count(const heap *h) { return h->newest - h->oldest; }

/* The closed scope that has `age` older ones before it. */
static inline closed_scope *heap_closed(const heap *h, size_t age) {
    return &h->closed[(h->oldest + age) & (h->closed_capacity - 1)];
}

/* Takes the oldest closed scope off the ring: to free its blocks, or to put it back as newest. */
void heap_release_oldest(heap *h);
void heap_defer_oldest(heap *h);

/* Frees all but the blocks of open scopes. */
void heap_destroy(heap *h);

#endif
