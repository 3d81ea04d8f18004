#include "graph/tiling.h"

#include <string.h>

tiling tiling_of(const region *tile) {
    repeat rows = footprint_rows(&tile->layout->footprint);
    return (tiling){.used_low = tile->low,
                    .used_high = region_high(tile),
                    .layout = tile->layout,
                    .origin = tile->low,
                    .band = rows.pitch * rows.count,
                    .pitch = rows.pitch,
                    .width = tile->layout->footprint.span - rows.pitch * (rows.count - 1)};
}

bool tiling_admit(tiling *t, const region *r) {
    if (!layouts_cover_alike(t->layout, r->layout))
        return false;
    int64_t column = (int64_t)(r->low - t->origin);
    if (t->band) { /* measure from the nearest start of a band */
        column %= t->band;
        column += column >= t->pitch ? -t->band : column <= -t->pitch ? t->band : 0;
        if (MAX(t->right, column) + t->width - MIN(t->left, column) > t->pitch)
            return false;
    }
    if (t->step ? column % t->step != 0 : column != 0) {
        int64_t step = greatest_common_divisor(t->step, column);
        if (step < t->width)
            return false;
        t->step = step;
    }
    t->left = MIN(t->left, column);
    t->right = MAX(t->right, column);
    t->used_low = MIN(t->used_low, r->low);
    t->used_high = MAX(t->used_high, region_high(r));
    return true;
}

tiling *tiling_set_from(tiling_set *set, uintptr_t address) {
    int low = 0, high = set->count;
    while (low < high) {
        int middle = (low + high) / 2;
        if (set->items[middle].claim_high > address)
            high = middle;
        else
            low = middle + 1;
    }
    return &set->items[low];
}

bool tiling_set_admit(tiling_set *set, const region *r) {
    tiling *t = tiling_set_from(set, r->low);
    return t < set->items + set->count && t->claim_low <= r->low &&
           region_high(r) <= t->claim_high && tiling_admit(t, r);
}

tiling *tiling_set_vacate(tiling_set *set, uintptr_t low, uintptr_t high) {
    for (tiling *t = tiling_set_from(set, low); t < set->items + set->count && t->claim_low < high;
         t++) {
        /* Programs sweep upwards, so the gap between two users goes to the lower one. */
        if (low >= t->used_high)
            t->claim_high = low;
        else if (high <= t->used_low)
            t->claim_low = t->used_low;
        else
            return t;
    }
    return NULL;
}

void tiling_set_add(tiling_set *set, tiling t, uintptr_t low, uintptr_t high) {
    tiling *above = tiling_set_from(set, t.used_low), *end = set->items + set->count;
    t.claim_low = above > set->items ? MAX(low, above[-1].claim_high) : low;
    t.claim_high = above < end ? MIN(high, above->claim_low) : high;
    memmove(above + 1, above, (size_t)(end - above) * sizeof t);
    *above = t;
    set->count++;
}

void tiling_set_remove(tiling_set *set, tiling *t) {
    set->count--;
    memmove(t, t + 1, (size_t)(set->items + set->count - t) * sizeof *t);
}
