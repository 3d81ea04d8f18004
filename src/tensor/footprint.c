#include "tensor/footprint.h"

#include "base/tuning.h"
#include "base/vector.h"

#include <inttypes.h>
#include <string.h>

/* NOLINTBEGIN(clang-analyzer-core.DivideZero): every pitch is at least 1 */

/* Sorts by pitch, and folds each repeat into a finer one that leaves it no gap to jump. The set of
 * offsets that they add up to stays the same. Returns how many are left. */
static int simplify(repeat *repeats, int count) {
    for (int i = 1; i < count; i++)
        for (int j = i; j > 0 && repeats[j].pitch < repeats[j - 1].pitch; j--) {
            repeat lower = repeats[j];
            repeats[j] = repeats[j - 1];
            repeats[j - 1] = lower;
        }
    int kept = 0;
    for (int i = 0; i < count; i++) {
        repeat r = repeats[i];
        repeat *finer = repeats;
        while (finer < repeats + kept &&
               (r.pitch > finer->pitch * finer->count || r.pitch % finer->pitch != 0))
            finer++;
        if (finer < repeats + kept)
            finer->count += repeat_reach(r) / finer->pitch;
        else
            repeats[kept++] = r;
    }
    return kept;
}

footprint footprint_of(const tr_tensor *t, int64_t *low_offset) {
    int64_t size = tr_dtype_size(t->dtype);
    repeat all[1 + TR_MAX_RANK] = {{1, size}};
    int count = 1;
    footprint f = {.span = size};
    *low_offset = 0;
    for (int d = 0; d < t->rank; d++) {
        if (t->shape[d] == 0)
            return (footprint){0};
        if (t->shape[d] == 1 || t->stride[d] == 0)
            continue;
        all[count] = (repeat){imaxabs(t->stride[d]) * size, t->shape[d]};
        f.span += repeat_reach(all[count]);
        *low_offset -= t->stride[d] < 0 ? repeat_reach(all[count]) : 0;
        count++;
    }
    f.repeat_count = simplify(all, count) - 1;
    f.run = all[0].count;
    memcpy(f.repeats, all + 1, (size_t)f.repeat_count * sizeof(repeat));
    return f;
}

OFF_PATH bool footprint_equal(const footprint *a, const footprint *b) {
    return memcmp(a, b, sizeof *a) == 0;
}

/* Whether one offset from each repeat can add up to `target`: a bounded knapsack, searched from
 * the coarsest pitch down. Boxes of one array leave at most three candidates at each level. */
static bool can_sum_to(const repeat *repeats, int count, int64_t target, int *steps) {
    if (count == 1) /* the run, of pitch 1 */
        return target < repeats[0].count;
    repeat coarsest = repeats[count - 1];
    int64_t finer_reach = 0;
    for (int i = 0; i < count - 1; i++)
        finer_reach += repeat_reach(repeats[i]);
    for (int64_t n = MIN(target / coarsest.pitch, coarsest.count - 1);
         n >= 0 && target - n * coarsest.pitch <= finer_reach; n--)
        if (--*steps < 0 || can_sum_to(repeats, count - 1, target - n * coarsest.pitch, steps))
            return true;
    return false;
}

/* NOLINTEND(clang-analyzer-core.DivideZero) */

/* Boxes of one array have the same pitches, and need no sorting. Uses up `steps` for any others. */
static bool boxes_overlap(const footprint *a, const footprint *b, int64_t target, int *steps) {
    repeat all[1 + TR_MAX_RANK] = {{1, a->run + b->run - 1}};
    int count = 1;
    for (int i = 0; i < MAX(a->repeat_count, b->repeat_count); i++) {
        if (a->repeats[i].pitch != b->repeats[i].pitch) {
            *steps = -1;
            return true;
        }
        all[count++] = (repeat){a->repeats[i].pitch, a->repeats[i].count + b->repeats[i].count - 1};
    }
    return can_sum_to(all, count, target, steps);
}

bool footprints_overlap(const footprint *a, const footprint *b, int64_t distance) {
    if (a->span == 0 || b->span == 0 || distance >= a->span || -distance >= b->span)
        return false;
    if (a->repeat_count + b->repeat_count == 0)
        return true;
    /* A byte counted up from a's bottom meets one counted down from b's top. */
    int64_t target = distance + b->span - 1;
    int steps = OVERLAP_BOX_STEPS;
    const bool as_boxes = boxes_overlap(a, b, target, &steps);
    if (steps >= 0)
        return as_boxes;
    repeat all[1 + 2 * TR_MAX_RANK] = {{1, a->run + b->run - 1}};
    int count = 1;
    for (int i = 0; i < a->repeat_count; i++)
        all[count++] = a->repeats[i];
    for (int i = 0; i < b->repeat_count; i++)
        all[count++] = b->repeats[i];
    count = simplify(all, count);
    /* Interleaved steps, such as every 4th against every 6th, part here without a search. */
    int64_t common = 0;
    for (int i = 1; i < count; i++)
        common = greatest_common_divisor(all[i].pitch, common);
    if (common != 0 && target % common >= all[0].count)
        return false;
    steps = OVERLAP_STEPS;
    return can_sum_to(all, count, target, &steps);
}

static int64_t bytes_between(const tr_tensor *from, const tr_tensor *to) {
    return (int64_t)((uintptr_t)to->data - (uintptr_t)from->data);
}

bool tr_overlap(const tr_tensor *a, const tr_tensor *b) {
    if (!tr_valid(a, NULL, 0) || !tr_valid(b, NULL, 0))
        return false;
    int64_t low_a, low_b;
    footprint of_a = footprint_of(a, &low_a), of_b = footprint_of(b, &low_b);
    return footprints_overlap(&of_a, &of_b, bytes_between(a, b) + low_b - low_a);
}

repeat footprint_rows(const footprint *f) {
    repeat rows = f->repeat_count ? f->repeats[f->repeat_count - 1] : (repeat){0};
    return f->span - repeat_reach(rows) <= rows.pitch ? rows : (repeat){0};
}

int64_t footprint_width(const footprint *f, int64_t pitch) {
    int64_t width = f->run;
    for (int i = 0; i < f->repeat_count; i++)
        if (f->repeats[i].pitch != pitch && (pitch == 0 || f->repeats[i].pitch % pitch != 0))
            width += repeat_reach(f->repeats[i]);
    return width;
}

/* Writes `bytes` in the footprint's own coordinates, and adds that `times` over to `corner`,
 * whose last entry is the byte within a run. */
static void add_coordinates(const footprint *f, int64_t bytes, int64_t times, int64_t *corner) {
    for (int64_t i = f->repeat_count - 1; i >= 0; i--) {
        corner[i] += bytes / f->repeats[i].pitch * times;
        bytes %= f->repeats[i].pitch;
    }
    corner[TR_MAX_RANK] += bytes * times;
}

bool view_contains(const tr_tensor *whole, const tr_tensor *part) {
    int64_t low_whole, low_part, size = tr_dtype_size(part->dtype);
    footprint f = footprint_of(whole, &low_whole);
    footprint_of(part, &low_part);
    int64_t start = bytes_between(whole, part) + low_part - low_whole;
    if (start < 0)
        return false;
    /* No coordinate falls as an index of the part rises, so its far corner decides. */
    int64_t corner[TR_MAX_RANK + 1] = {[TR_MAX_RANK] = size - 1};
    add_coordinates(&f, start, 1, corner);
    for (int d = 0; d < part->rank; d++)
        if (part->shape[d] > 1)
            add_coordinates(&f, imaxabs(part->stride[d]) * size, part->shape[d] - 1, corner);
    for (int i = 0; i < f.repeat_count; i++)
        if (corner[i] >= f.repeats[i].count)
            return false;
    return corner[TR_MAX_RANK] < f.run;
}
