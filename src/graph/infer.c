#include "graph/infer.h"

#include <stdlib.h>
#include <string.h>

bool tracker_init(tracker *t, uint32_t slots) {
    t->manual_from = NO_TASK;
    return ledger_grow(&t->ledger, slots) && layout_table_init(&t->layouts) &&
           region_map_init(&t->regions, &t->ledger);
}

void tracker_destroy(tracker *t) {
    region_map_destroy(&t->regions);
    layout_table_destroy(&t->layouts);
    ledger_destroy(&t->ledger);
}

/* How many of the region's sharers came before the task `id`. */
OFF_PATH static uint32_t sharers_before(const region *r, tr_task_id id) {
    uint32_t low = 0, high = r->sharer_count;
    while (low < high) {
        uint32_t middle = low + (high - low) / 2;
        if (sharer_task(r->sharers[middle]) < id)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Follows the region's conflicting users, except those up to `implied`. */
static inline void follow_users(tracker *t, const region *r, bool writes, tr_task_id implied) {
    uint32_t end = writes || r->shared_by_writer ? r->sharer_count : 0;
    if (end > 0 && t->manual_from != NO_TASK)
        end = sharers_before(r, t->manual_from);
    /* Every sharer follows the writer, so a task that follows them all need not. */
    if (r->writer > implied && (!(writes && end > 0) || t->lists_every_writer))
        ledger_follow(&t->ledger, r->writer);
    for (; end > 0 && sharer_task(r->sharers[end - 1]) > implied; end--)
        if (writes || sharer_writes(r->sharers[end - 1]))
            ledger_follow(&t->ledger, sharer_task(r->sharers[end - 1]));
}

OFF_PATH static void follow_overlaps(tracker *t, region *r, bool writes) {
    region_link *links = r->node->overlaps.items;
    size_t count = r->node->overlaps.count;
    /* Our own writer followed all that had touched these bytes before it. */
    tr_task_id implied = r->writer;
    if (!writes && r->node->writes_joined > implied)
        ledger_follow(&t->ledger, implied = r->node->writes_joined);
    if (!writes && r->node->is_all_joined)
        return;
    r->node->idle_visits_left = REGION_IDLE_VISITS + REGION_IDLE_VISITS_PER_LINK * (int64_t)count;
    for (size_t i = 0; i < count;) {
        if (region_link_holds(links[i]) &&
            (count <= REGION_FEW_LINKS || region_map_visit(&t->regions, links[i].region))) {
            if (writes && t->has_joins)
                links[i].region->node->is_all_joined = false;
            follow_users(t, links[i++].region, writes, implied);
        } else {
            links[i] = links[--count];
        }
    }
    r->node->overlaps.count = count;
}

/* Drops the sharers that no longer matter, and doubles the list if that frees too little. */
OFF_PATH static bool make_room_for_sharer(const ledger *l, region *r) {
    uint32_t kept = 0;
    for (uint32_t i = 0; i < r->sharer_count; i++) {
        r->sharers[kept] = r->sharers[i];
        kept += ledger_matters(l, sharer_task(r->sharers[i]));
    }
    r->sharer_count = kept;
    if (kept <= r->sharer_capacity / 2)
        return true;
    sharer *grown = malloc(2 * sizeof *grown * r->sharer_capacity);
    if (!grown)
        return false;
    memcpy(grown, r->sharers, kept * sizeof *grown);
    if (r->sharer_capacity > INLINE_SHARERS)
        free(r->sharers);
    r->sharers = grown;
    r->sharer_capacity *= 2;
    return true;
}

static void take_over(region *r, tr_task_id writer) {
    r->writer = writer;
    r->sharer_count = 0;
    r->shared_by_writer = false;
}

region *infer_access(tracker *t, const void *data, const layout *l, bool writes, tr_task_id id) {
    region *r = region_map_find(&t->regions, data, l, writes);
    if (!r)
        return NULL;
    follow_users(t, r, writes, 0);
    if (r->node && r->node->overlaps.count > 0)
        follow_overlaps(t, r, writes);
    if (id == 0)
        return r;
    if (writes && t->manual_from == NO_TASK) {
        take_over(r, id);
    } else if (r->sharer_count < r->sharer_capacity || make_room_for_sharer(&t->ledger, r)) {
        r->sharers[r->sharer_count++] = id << 1 | writes;
        r->shared_by_writer |= writes;
    } else {
        t->ledger.lost_track = LOST_FOR_MEMORY;
    }
    return r;
}

void infer_forget_users(region *r) { take_over(r, 0); }

void infer_renew(region *r) {
    take_over(r, 0);
    for (size_t i = 0; r->node && i < r->node->overlaps.count; i++)
        if (region_link_holds(r->node->overlaps.items[i]))
            take_over(r->node->overlaps.items[i].region, 0);
}
