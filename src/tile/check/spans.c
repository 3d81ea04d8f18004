#include "tile/check/spans.h"

#include <string.h>

static size_t index_after(const span_set *set, int64_t address) {
    size_t low = 0, high = set->count;
    while (low < high) {
        const size_t middle = (low + high) / 2;
        if (set->items[middle].bytes.end > address)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

const marked_span *spans_after(const span_set *set, int64_t address) {
    const size_t i = index_after(set, address);
    return i < set->count ? &set->items[i] : NULL;
}

/* Drops an empty piece, and joins one that continues the last. */
static void append(marked_span *pieces, size_t *count, marked_span piece) {
    if (piece.bytes.start >= piece.bytes.end)
        return;
    marked_span *last = *count ? &pieces[*count - 1] : NULL;
    if (last && last->bytes.end == piece.bytes.start && last->site == piece.site) {
        last->bytes.end = piece.bytes.end;
        last->number = MIN(last->number, piece.number);
    } else {
        pieces[(*count)++] = piece;
    }
}

/* Clears those bytes, then puts the filling there if there is one. */
static bool replace(span_set *set, address_range bytes, const marked_span *filling) {
    if (!vector_reserve(set, set->count + 2))
        return false;
    /* Spans first..last-1 overlap or touch the bytes, and give way to at most three pieces. */
    const size_t first = index_after(set, bytes.start - 1);
    size_t last = first, count = 0;
    while (last < set->count && set->items[last].bytes.start <= bytes.end)
        last++;
    marked_span pieces[3];
    if (first < last) {
        marked_span before = set->items[first];
        before.bytes.end = bytes.start;
        append(pieces, &count, before);
    }
    if (filling)
        append(pieces, &count, *filling);
    if (first < last) {
        marked_span after = set->items[last - 1];
        after.bytes.start = bytes.end;
        append(pieces, &count, after);
    }
    if (first + count != last)
        memmove(set->items + first + count, set->items + last,
                (set->count - last) * sizeof *pieces);
    for (size_t i = 0; i < count; i++)
        set->items[first + i] = pieces[i];
    set->count += first + count - last;
    return true;
}

bool spans_add(span_set *set, marked_span added) { return replace(set, added.bytes, &added); }
bool spans_remove(span_set *set, address_range bytes) { return replace(set, bytes, NULL); }
