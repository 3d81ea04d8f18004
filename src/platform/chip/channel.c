/* A DMA channel in virtual time. A copy's bytes all move when it ends, so a read that comes too
 * soon sees none of them. */
#include "platform/chip/model.h"

static void start_next(channel_actor *a) {
    chip *c = a->chip;
    size_t bytes;
    if (dma_peek(c->rt, (int)(a - c->channels), &bytes))
        events_wake(c->events, &a->actor,
                    chip_random(c, DMA_START_NS / 4, DMA_START_NS * 7 / 4) + chip_stall(c) +
                        (int64_t)(bytes / DMA_BYTES_PER_NS));
}

void channel_step(actor *self) {
    channel_actor *a = (channel_actor *)self;
    a->chip->simulation->idle_looks = 0;
    dma_serve(a->chip->rt, (int)(a - a->chip->channels));
    start_next(a);
}

void channel_copy_queued(platform *p, int channel) { start_next(&((chip *)p)->channels[channel]); }
