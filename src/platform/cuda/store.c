#include "platform/cuda/store.h"

static void note_page(store *s, const void *memory, bool is_held) {
    const uintptr_t page = page_of(memory);
    atomic_store_explicit(&s->pages[page % STORE_PAGES], is_held ? page : 0, memory_order_relaxed);
}

static void *allocate(tensor_store *self, size_t bytes) {
    store *s = (store *)self;
    void *memory = s->gpu->driver->allocate(s->gpu->stream, bytes, false);
    if (memory)
        note_page(s, memory, true);
    return memory;
}

static void release(tensor_store *self, void *memory) {
    store *s = (store *)self;
    note_page(s, memory, false);
    s->gpu->driver->free(s->gpu->stream, memory, false);
}

void store_init(store *s, const gpu *g) {
    s->calls = (tensor_store){allocate, release};
    s->gpu = g;
}
