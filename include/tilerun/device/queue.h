/* The queue of ready tasks. A worker draws a ticket and waits at that place, so nobody retries and
 * no two workers poll one word. */
#ifndef TILERUN_DEVICE_QUEUE_H
#define TILERUN_DEVICE_QUEUE_H

#include <tilerun/device/context.h>

/* An acquire empties the multiprocessor's L1 cache, which a worker that stays idle must spare. */
#define TR_DEV_EAGER_POLLS 256

/* The release pairs with tr_dev_draw(). */
TR_DEV_FN void tr_dev_push(const tr_dev_launch *launch, uint32_t entry) {
    tr_dev_store_release(&launch->queue[tr_dev_add(&launch->counters->pushed, 1)], entry);
}

/* For all threads. The copies lie side by side. */
TR_DEV_FN void tr_dev_push_many(const tr_dev_launch *launch, uint32_t entry, uint32_t count) {
    const uint32_t first =
        tr_dev_broadcast(tr_dev_leads() ? tr_dev_add(&launch->counters->pushed, count) : 0);
    TR_DEV_EACH(i, count) { tr_dev_store_release(&launch->queue[first + i], entry); }
}

/* The monitor bounds this wait: it ends the launch when all workers wait, or at the limit. */
TR_DEV_FN uint32_t tr_dev_draw(const tr_dev_launch *launch) {
    /* The release pairs with tr_dev_all_wait(). */
    const uint32_t ticket = tr_dev_add_release(&launch->counters->tickets, 1);
    if (ticket < launch->root_count)
        return launch->roots[ticket];
    const uint32_t *place = &launch->queue[ticket - launch->root_count];
    TR_DEV_ROLLED for (int poll = 0; poll < TR_DEV_EAGER_POLLS; poll++, tr_dev_relax()) {
        const uint32_t entry = tr_dev_load_acquire(place);
        if (entry)
            return entry;
    }
    for (; !tr_dev_load(place); tr_dev_nap())
        if (tr_dev_has_trapped())
            return TR_DEV_END;
    return tr_dev_load_acquire(place);
}

/* A worker draws one ticket at first and one after each entry, so this count means that none has
 * an entry, and none is left. */
TR_DEV_FN bool tr_dev_all_wait(const tr_dev_launch *launch, uint32_t *pushed) {
    const uint32_t tickets = tr_dev_load_acquire(&launch->counters->tickets);
    *pushed = tr_dev_load(&launch->counters->pushed);
    return tickets == launch->worker_count + launch->root_count + *pushed;
}

#endif
