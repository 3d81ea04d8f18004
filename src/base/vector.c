#include "base/vector.h"

#include "base/tuning.h"

#include <stdlib.h>
#include <string.h>

bool vector_grow(void *items_field, size_t *capacity, size_t needed, size_t item_size) {
    size_t grown = MAX(needed, MAX(2 * *capacity, 4));
    void *items;
    memcpy(&items, items_field, sizeof items);
    items = realloc(items, grown * item_size);
    if (!items)
        return false;
    memcpy(items_field, &items, sizeof items);
    *capacity = grown;
    return true;
}

void *zeroed_lines(size_t bytes) {
    void *memory = aligned_alloc(TR_CACHE_LINE, round_up(bytes, TR_CACHE_LINE));
    return memory ? memset(memory, 0, bytes) : NULL;
}
