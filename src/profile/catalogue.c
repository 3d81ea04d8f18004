#include "profile/catalogue.h"

#include <stdlib.h>
#include <string.h>

const char *catalogue_entry(const catalogue *c, uint32_t number, size_t *size) {
    size_t start = number > 0 ? c->ends.items[number - 1] : 0;
    *size = c->ends.items[number] - start;
    return c->bytes.items + start;
}

static uint32_t *place_of(const catalogue *c, const char *bytes, size_t size) {
    uint64_t hash = size;
    for (size_t i = 0; i < size; i++)
        hash = hash_word(hash ^ (unsigned char)bytes[i]);
    for (size_t i = hash >> 32;; i++) {
        uint32_t *place = &c->places[i & (c->place_count - 1)];
        if (*place == 0)
            return place;
        size_t held_size;
        const char *held = catalogue_entry(c, *place - 1, &held_size);
        if (held_size == size && memcmp(held, bytes, size) == 0)
            return place;
    }
}

static bool grow_places(catalogue *c) {
    size_t count = MAX(2 * c->place_count, 64);
    uint32_t *places = calloc(count, sizeof *places);
    if (!places)
        return false;
    free(c->places);
    c->places = places;
    c->place_count = count;
    for (uint32_t number = 0; number < c->ends.count; number++) {
        size_t size;
        const char *bytes = catalogue_entry(c, number, &size);
        *place_of(c, bytes, size) = number + 1;
    }
    return true;
}

uint32_t catalogue_number(catalogue *c, const void *bytes, size_t size) {
    if (2 * c->ends.count >= c->place_count && !grow_places(c))
        return NOT_CATALOGUED;
    uint32_t *place = place_of(c, bytes, size);
    if (*place == 0) {
        if (!vector_reserve(&c->bytes, c->bytes.count + size + 1) ||
            !vector_push(&c->ends, c->bytes.count + size))
            return NOT_CATALOGUED;
        memcpy(c->bytes.items + c->bytes.count, bytes, size);
        c->bytes.count += size;
        *place = (uint32_t)c->ends.count;
    }
    return *place - 1;
}

void catalogue_destroy(catalogue *c) {
    free(c->bytes.items);
    free(c->ends.items);
    free(c->places);
}
