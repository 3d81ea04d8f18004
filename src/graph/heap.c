#include "graph/heap.h"

#include <stdlib.h>
#include <sys/mman.h>

#define CLASS_STEP_BITS 3 /* eight classes to a doubling waste under an eighth */
#define HUGE_PAGE_BYTES ((size_t)2 << 20)

/* The log2 of the distance between classes, around this size. */
static int step_bits(size_t bytes) {
    size_t finest = (size_t)TR_CACHE_LINE << CLASS_STEP_BITS;
    return 63 - __builtin_clzll((bytes - 1) | finest) - CLASS_STEP_BITS;
}

size_t heap_block_bytes(size_t bytes) {
    bytes = MAX(bytes, 1);
    return ((bytes - 1) | (((size_t)1 << step_bits(bytes)) - 1)) + 1 + sizeof(heap_block);
}

static heap_block **free_list(heap *h, size_t block_bytes) {
    size_t bytes = block_bytes - sizeof(heap_block);
    int bits = step_bits(bytes);
    return &h->free_lists[((size_t)(bits - step_bits(1)) << CLASS_STEP_BITS) + (bytes >> bits)];
}

/* Closing a scope must not fail, so its place on the ring is found with its first block. */
static bool make_room_to_close(heap *h) {
    size_t count = heap_closed_count(h);
    if (count + h->open_count < h->closed_capacity)
        return true;
    size_t capacity = MAX(2 * h->closed_capacity, 16);
    closed_scope *ring = malloc(capacity * sizeof *ring);
    if (!ring)
        return false;
    for (size_t age = 0; age < count; age++)
        ring[age] = *heap_closed(h, age);
    free(h->closed);
    h->closed = ring;
    h->closed_capacity = capacity;
    h->oldest = 0;
    h->newest = count;
    return true;
}

static void *give(heap *h, block_list *scope, heap_block *b) {
    h->open_count += !scope->first;
    b->next = scope->first;
    scope->first = b;
    scope->bytes += b->bytes;
    h->peak_busy_bytes = MAX(h->peak_busy_bytes, h->held_bytes - h->free_bytes);
    return b->memory;
}

void *heap_reuse(heap *h, block_list *scope, size_t block_bytes) {
    heap_block **list = free_list(h, block_bytes), *b = *list;
    if (!b || (!scope->first && !make_room_to_close(h)))
        return NULL;
    *list = b->next;
    h->free_bytes -= block_bytes;
    return give(h, scope, b);
}

/* Gives free blocks back to the system, largest first, until only `keep` bytes of them are left. */
static void trim(heap *h, size_t keep) {
    for (int size_class = SIZE_CLASSES - 1; h->free_bytes > keep;) {
        heap_block *b = h->free_lists[size_class];
        if (!b) {
            size_class--;
            continue;
        }
        h->free_lists[size_class] = b->next;
        h->free_bytes -= b->bytes;
        h->held_bytes -= b->bytes;
        h->budget->used -= b->bytes;
        if (h->budget->store)
            h->budget->store->free(h->budget->store, b->memory);
        free(b);
    }
}

bool heap_make_budget(heap *h, size_t bytes) {
    size_t left = h->budget->limit - h->budget->used;
    if (!h->is_recorded && bytes > left && bytes - left <= h->free_bytes)
        trim(h, h->free_bytes - (bytes - left));
    return bytes <= h->budget->limit - h->budget->used;
}

static heap_block *new_block_on_host(size_t block_bytes) {
    heap_block *b = aligned_alloc(alignof(heap_block), block_bytes);
    if (!b)
        return NULL;
    if (block_bytes >= 2 * HUGE_PAGE_BYTES) { /* advice only, so its result does not matter */
        size_t skipped = -(uintptr_t)b % HUGE_PAGE_BYTES;
        madvise((char *)b + skipped, (block_bytes - skipped) & -HUGE_PAGE_BYTES, MADV_HUGEPAGE);
    }
    b->memory = b + 1;
    return b;
}

static heap_block *new_block_in(tensor_store *store, size_t block_bytes) {
    heap_block *b = aligned_alloc(alignof(heap_block), sizeof *b);
    if (b && (b->memory = store->allocate(store, block_bytes - sizeof *b)))
        return b;
    free(b);
    return NULL;
}

void *heap_extend(heap *h, block_list *scope, size_t block_bytes) {
    /* Keep what a program that alternates between two sets of sizes would ask for again. */
    if (!h->is_recorded)
        trim(h, MAX(h->peak_busy_bytes, h->ring_bytes));
    if (!heap_make_budget(h, block_bytes) || (!scope->first && !make_room_to_close(h)))
        return NULL;
    tensor_store *store = h->budget->store;
    heap_block *b = store ? new_block_in(store, block_bytes) : new_block_on_host(block_bytes);
    if (!b)
        return NULL;
    b->bytes = block_bytes;
    h->held_bytes += block_bytes;
    h->budget->used += block_bytes;
    return give(h, scope, b);
}

void heap_close_scope(heap *h, block_list blocks, task_span tasks) {
    *heap_closed(h, heap_closed_count(h)) = (closed_scope){blocks, tasks};
    h->newest++;
    h->open_count--;
    h->closed_bytes += blocks.bytes;
}

void heap_release_oldest(heap *h) {
    block_list blocks = heap_closed(h, 0)->blocks;
    h->oldest++;
    h->closed_bytes -= blocks.bytes;
    h->free_bytes += blocks.bytes;
    for (heap_block *b = blocks.first, *next; b; b = next) {
        next = b->next;
        heap_block **list = free_list(h, b->bytes);
        b->next = *list;
        *list = b;
    }
}

void heap_defer_oldest(heap *h) {
    *heap_closed(h, heap_closed_count(h)) = *heap_closed(h, 0);
    h->oldest++;
    h->newest++;
}

void heap_destroy(heap *h) {
    while (heap_closed_count(h) > 0)
        heap_release_oldest(h);
    trim(h, 0);
    free(h->closed);
}
