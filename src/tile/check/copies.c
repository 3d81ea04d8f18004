#include "tile/check/copies.h"

void copies_clear(copy_list *list) {
    list->started.count = list->landed = 0;
    list->has_seen_any = false;
}

uint64_t copies_see(copy_list *list, uint64_t event) {
    uint64_t tick = 0;
    while (list->landed < list->started.count && list->started.items[list->landed].event <= event)
        tick = list->started.items[list->landed++].tick;
    list->has_seen_any |= tick != 0;
    if (list->landed == list->started.count)
        list->started.count = list->landed = 0;
    return tick;
}

/* A kernel that awaits some events may be signalling for those copies alone. If it does overtake
 * one that an instruction then reads, that is a race like any other. */
void copies_check_signal(const copy_list *list, findings *f, tr_ctx *k, int rank) {
    const started_copy *first = list->started.items;
    if (list->has_seen_any || list->started.count == 0 || first->to_rank != rank)
        return;
    findings_warn(f, k, first->site, "possible race",
                  "a signal can reach rank %d before this copy has landed there:\n  %s  %s\n"
                  "  add tr_await_event(k, event) before the tr_notify",
                  rank, first->site, first->name);
}
