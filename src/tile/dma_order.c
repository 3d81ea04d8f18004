#include "tile/dma_order.h"

#include "tile/check/pipes.h"
#include "tile/check/shadow.h"

static touch touch_of(const tr_tensor *view, bool writes) {
    const int64_t count = tr_element_count(view);
    return (touch){.place = PLACE_GLOBAL,
                   .reads = !writes,
                   .writes = writes,
                   .elements = {view->data, 1, count, count, 1, view->dtype}};
}

void dma_order_start(tr_ctx *k, uint64_t event, const tr_tensor *to, const tr_tensor *from,
                     const char *name, const char *site) {
    if (!k->local.shadow || tr_element_count(to) == 0)
        return;
    const issued copy = {.name = name,
                         .site = site ? site : "?",
                         .pipe = TR_PIPE_S,
                         .touch_count = 2,
                         .touches = {touch_of(from, false), touch_of(to, true)}};
    pipes_check_copy(k->local.pipes, k, &copy);
    shadow_copy_start(k->local.shadow, k, &copy, event);
}

void dma_order_seen(tr_ctx *k, uint64_t event) {
    if (k->local.shadow)
        shadow_copy_seen(k->local.shadow, k, event);
}
