/* A rank's DMA engine: channels with bounded queues, served by a thread or by a simulator.
 *
 * After a copy's payload the engine writes its event record. The record's flag is a condition of
 * the task, and retiring the record is what frees the queue's entries. */
#ifndef TILERUN_COMM_DMA_ENGINE_H
#define TILERUN_COMM_DMA_ENGINE_H

#include "comm/window.h"
#include "graph/graph.h"

#define DMA_CHANNELS 48
#define DMA_QUEUE_ENTRIES 64

typedef struct event_record {
    uint32_t flag;         /* written last */
    uint32_t sq_tail;      /* the queue's tail just after this copy */
    uint64_t channel_info; /* which channel's */
} __attribute__((aligned(16))) event_record;

_Static_assert(sizeof(event_record) == 16 && alignof(event_record) == 16, "as on the device");
_Static_assert(offsetof(event_record, flag) == 0 && offsetof(event_record, sq_tail) == 4 &&
                   offsetof(event_record, channel_info) == 8,
               "as on the device");

typedef struct dma_copy {
    condition condition;
    event_record record;
    void *to;
    const void *from;
    size_t bytes;
    bool is_put;
    window_place place; /* of a put's `to`, or a fetch's `from` */
} dma_copy;

/* The counts run freely, and number a channel's copies from 1. */
typedef struct dma_channel {
    /* Written under the engine's lock. Stored with release, after the entry. */
    alignas(TR_CACHE_LINE) _Atomic uint64_t queued;
    int32_t committed; /* a signal: the low bits of the count whose entries are free again */
    /* Written by the engine. Stored with release, after the payload. */
    alignas(TR_CACHE_LINE) _Atomic uint64_t landed;
    int32_t landings; /* a signal that changes after that */
    alignas(TR_CACHE_LINE) dma_copy *entries[DMA_QUEUE_ENTRIES];
} dma_channel;

/* On the kernel's fiber. Sets the workspace up on first use, or fails the task. */
dma_channel *dma_channel_of(tr_ctx *k, const char *site);

static inline bool dma_has_room(const dma_channel *channel, int32_t committed) {
    uint64_t queued = atomic_load_explicit(&channel->queued, memory_order_acquire);
    return (uint32_t)queued - (uint32_t)committed < DMA_QUEUE_ENTRIES;
}

/* Queues the copy, and makes it a condition of the task. Returns its number on the channel, or 0 if
 * the queue is full. */
uint64_t dma_queue(tr_ctx *k, dma_channel *channel, const dma_copy *wanted, const char *site);

/* For a simulator: the size of a channel's next copy, if it has one, and carrying that out. */
bool dma_peek(tr_runtime *rt, int index, size_t *bytes);
void dma_serve(tr_runtime *rt, int index);

#endif
