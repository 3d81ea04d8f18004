#include "profile/transport.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

static bool map_shared(mirror *m, size_t bytes) { return (m->host = m->device = calloc(1, bytes)); }
static void free_shared(mirror *m) { free(m->device); }

static const void *pull_shared(const mirror *m, size_t offset, size_t bytes) {
    (void)bytes;
    return m->host + offset;
}

static bool allocate_with_shadow(mirror *m, size_t bytes) {
    m->device = calloc(1, bytes);
    m->host = calloc(1, bytes);
    return m->device && m->host;
}

static void free_with_shadow(mirror *m) {
    free(m->device);
    free(m->host);
}

static const void *copy_to_shadow(const mirror *m, size_t offset, size_t bytes) {
    return memcpy(m->host + offset, m->device + offset, bytes);
}

/* A copy of one aligned word is the same as an access through a mapping. The orders pair with
 * those in channel.c. */
static uint64_t pull_index(const mirror *m, size_t offset) {
    return atomic_load_explicit((_Atomic uint64_t *)(m->device + offset), memory_order_acquire);
}

static void push_index(const mirror *m, size_t offset, uint64_t value) {
    atomic_store_explicit((_Atomic uint64_t *)(m->device + offset), value, memory_order_release);
}

const transport shared_mapping = {map_shared, free_shared, pull_shared, pull_index, push_index};
const transport host_shadow = {allocate_with_shadow, free_with_shadow, copy_to_shadow, pull_index,
                               push_index};
