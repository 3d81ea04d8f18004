#include "graph/tiling.h"

#include <string.h>

tiling tiling_of(const region *tile) {
    const footprint *f = &tile->layout->footprint;
    tiling t = {.used_low = tile->low,
                .used_high = region_high(tile),
                .origin = tile->low,
                .width = f->span,
                .layout_count = 1,
                .layouts = {tile->layout}};
    for (int64_t i = f->repeat_count - 1; i >= 0; i--) {
        const repeat rows = f->repeats[i];
        if (t.width - repeat_reach(rows) > rows.pitch) /* they mingle */
            break;
        t.width -= repeat_reach(rows);
        t.levels[t.level_count++] = (tiling_level){rows.pitch, rows.pitch * rows.count, 0, t.width};
    }
    return t;
}

/* Whether `part` is `whole` with some of its dimensions cut short. */
static bool is_ragged_part(const footprint *part, const footprint *whole) {
    int64_t matched = 0;
    for (int64_t i = 0; i < whole->repeat_count; i++)
        matched += part->repeats[matched].pitch == whole->repeats[i].pitch &&
                   part->repeats[matched].count <= whole->repeats[i].count;
    return part->run <= whole->run && matched == part->repeat_count;
}

OFF_PATH static bool admit_ragged(tiling *t, const layout *l) {
    for (int i = 0; i < t->layout_count; i++)
        if (layouts_cover_alike(t->layouts[i], l))
            return true;
    if (t->layout_count == TILING_LAYOUTS ||
        !is_ragged_part(&l->footprint, &t->layouts[0]->footprint))
        return false;
    t->layouts[t->layout_count++] = l;
    return true;
}

bool tiling_admit(tiling *t, const region *r) {
    if (r->layout != t->layouts[0] && !admit_ragged(t, r->layout))
        return false;
    const footprint *f = &r->layout->footprint;
    int64_t column = (int64_t)(r->low - t->origin), width = f->span, outer = f->repeat_count;
    for (tiling_level *level = t->levels; level < t->levels + t->level_count; level++) {
        if (outer > 0 && f->repeats[outer - 1].pitch == level->pitch)
            width -= repeat_reach(f->repeats[--outer]);
        column %= level->band; /* measure from the nearest start of a band */
        if (column >= level->pitch || column <= -level->pitch)
            column += column > 0 ? -level->band : level->band;
        const int64_t left = MIN(level->left, column), right = MAX(level->right, column + width);
        if (right - left > level->pitch)
            return false;
        level->left = left;
        level->right = right;
    }
    if (t->step ? column % t->step != 0 : column != 0) {
        int64_t step = greatest_common_divisor(t->step, column);
        if (step < t->width)
            return false;
        t->step = step;
    }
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

tiling *tiling_set_admit(tiling_set *set, const region *r) {
    tiling *t = tiling_set_from(set, r->low);
    const bool is_claimed =
        t < set->items + set->count && t->claim_low <= r->low && region_high(r) <= t->claim_high;
    return is_claimed && tiling_admit(t, r) ? t : NULL;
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
