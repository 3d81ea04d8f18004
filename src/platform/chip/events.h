/* Virtual time. Actors take turns by their wake-up time, and the seed breaks ties. */
#ifndef TILERUN_PLATFORM_CHIP_EVENTS_H
#define TILERUN_PLATFORM_CHIP_EVENTS_H

#include "comm/dma_engine.h"
#include "platform/chip/chip.h"

#define ACTORS_PER_CHIP (MAX_CLUSTERS * CORES_PER_CLUSTER + MAX_SCHEDULERS + DMA_CHANNELS)
#define MAX_ACTORS (MAX_SIMULATED_RANKS * ACTORS_PER_CHIP)

typedef struct actor {
    void (*step)(struct actor *self);
    int64_t wakes_at;
    uint32_t tie;
    int place; /* in the heap, from 1; or 0 while it sleeps */
} actor;

typedef struct event_loop {
    int64_t now; /* in nanoseconds */
    uint64_t random_state;
    int count;
    actor *heap[MAX_ACTORS + 1];
} event_loop;

/* From `least` to `most`, both included. */
int64_t events_random(event_loop *loop, int64_t least, int64_t most);

/* Gives the actor a turn after `delay`, unless it has one coming. An actor that is busy is not
 * hurried by news; it finds the news when its turn comes. */
void events_wake(event_loop *loop, actor *a, int64_t delay);

/* Runs the next turn, if there is one by `deadline`. */
bool events_step(event_loop *loop, int64_t deadline);

#endif
