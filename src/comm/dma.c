/* What a kernel sees of the DMA engine. An event is a copy's number on the kernel's channel. */
#include "comm/dma_engine.h"
#include "comm/put.h"
#include "graph/signals.h"
#include "tile/dma_order.h"

#include <tilerun/dma.h>

/* Waits for one of the engine's signals to change, or looks at it. Like a FIFO's, they are the
 * runtime's own, and order nothing for the checker. */
static void watch(tr_ctx *k, const int32_t *signal, int32_t before, bool blocks, const char *site) {
    k->local.in_fifo = true;
    bool goes_on = true;
    if (blocks)
        goes_on = signal_await(k, (signal_wait){signal, TR_NE, before, site});
    else
        signal_announce(k, signal, SIGNAL_LOOKING, site);
    k->local.in_fifo = false;
    if (!goes_on)
        context_abandon(k);
}

/* A context keeps what its last copying kernel left, so that no other kernel pays to clear it. */
static bool has_started_copies(tr_ctx *k) {
    return k->copies.call == k->call && k->copies.block == k->block &&
           k->copies.task == tr_this_task(k);
}

static bool has_landed(const dma_channel *channel, uint64_t number) {
    return atomic_load_explicit(&channel->landed, memory_order_acquire) >= number;
}

static void note_landed(tr_ctx *k, uint64_t number) {
    if (task_has_failed(k->task)) /* perhaps by this very copy */
        context_abandon(k);
    dma_order_seen(k, number);
}

static void await_copy(tr_ctx *k, uint64_t number, const char *site) {
    const dma_channel *channel = dma_channel_of(k, site);
    for (int32_t before; before = signal_value(&channel->landings), !has_landed(channel, number);)
        watch(k, &channel->landings, before, true, site);
    note_landed(k, number);
}

static void await_copies_before_signal(tr_ctx *k, const char *site) {
    k->copies.before_send = NULL;
    if (has_started_copies(k))
        await_copy(k, k->copies.last, site);
}

static void check_view(tr_ctx *k, const tr_tensor *view, const char *name, const char *site) {
    if ((uintptr_t)view->data - (uintptr_t)k->fiber.stack < k->fiber.stack_bytes)
        tr_fail(k, "%s at %s: a copy can outlive its kernel, so it cannot use the kernel's stack",
                name, site);
    int64_t stride = 1;
    for (int d = view->rank - 1; d >= 0 && tr_element_count(view) > 0; stride *= view->shape[d--])
        if (view->shape[d] != 1 && view->stride[d] != stride)
            tr_fail(k, "%s at %s needs contiguous views; tr_put and tr_fetch take any strides",
                    name, site);
}

static tr_event start_copy(tr_ctx *k, bool is_put, const tr_tensor *to, const tr_tensor *from,
                           const char *site) {
    const char *name = is_put ? "tr_put_async" : "tr_fetch_async";
    dma_copy copy = {.is_put = is_put, .place = transfer_check(k, is_put, to, from, name, site)};
    check_view(k, to, name, site);
    check_view(k, from, name, site);
    copy.to = to->data;
    copy.from = from->data;
    copy.bytes = (size_t)(tr_element_count(to) * tr_dtype_size(to->dtype));

    dma_channel *channel = dma_channel_of(k, site);
    watch(k, &channel->committed, 0, false, site); /* what the kernel has stored comes first */
    uint64_t number = 0;
    while (number == 0) {
        for (int32_t before; !dma_has_room(channel, before = signal_value(&channel->committed));)
            watch(k, &channel->committed, before, true, site);
        /* Only a simulator takes notice, and there nobody can take the room first. */
        dma_order_start(k, atomic_load_explicit(&channel->queued, memory_order_relaxed) + 1, to,
                        from, name, site);
        number = dma_queue(k, channel, &copy, site);
    }
    if (!has_started_copies(k))
        k->copies = (kernel_copies){NULL, tr_this_task(k), k->call, k->block, .first = number};
    k->copies.last = number;
    if (!context_kernel(k).manual_sync)
        k->copies.before_send = await_copies_before_signal;
    return (tr_event){number};
}

tr_event tr_put_async_at(tr_ctx *k, const tr_tensor *to, const tr_tensor *from, const char *site) {
    return start_copy(k, true, to, from, site);
}

tr_event tr_fetch_async_at(tr_ctx *k, const tr_tensor *to, const tr_tensor *from,
                           const char *site) {
    return start_copy(k, false, to, from, site);
}

static void check_event(tr_ctx *k, tr_event event, const char *name, const char *site) {
    if (!has_started_copies(k) || event.id < k->copies.first || event.id > k->copies.last)
        tr_fail(k, "%s at %s needs an event of a copy that this kernel has started", name, site);
}

void tr_await_event_at(tr_ctx *k, tr_event event, const char *site) {
    check_event(k, event, "tr_await_event", site);
    await_copy(k, event.id, site);
}

bool tr_test_event_at(tr_ctx *k, tr_event event, const char *site) {
    check_event(k, event, "tr_test_event", site);
    const dma_channel *channel = dma_channel_of(k, site);
    watch(k, &channel->landings, 0, false, site);
    if (!has_landed(channel, event.id))
        return false;
    note_landed(k, event.id);
    return true;
}
