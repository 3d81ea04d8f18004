#include "platform/cuda/staging.h"

#include "platform/cuda/store.h"
#include "tensor/view.h"

#include <stdlib.h>

void staging_clear(staging *s) {
    catalogue_destroy(&s->keys);
    s->keys = (catalogue){0};
    s->views.count = s->in_order.count = 0;
    s->met_unreachable = false;
    memset(s->starts, 0, sizeof s->starts);
    memset(s->known_pages, 0, sizeof s->known_pages); /* addresses may have changed hands */
}

void staging_destroy(staging *s, gpu *g) {
    catalogue_destroy(&s->keys);
    free(s->views.items);
    free((void *)s->in_order.items);
    gpu_release_twin(g, &s->mirror);
}

/* ---- Gathering views ---- */

static tr_dev_side side_of(staging *s, gpu *g, const void *address) {
    const uintptr_t page = page_of(address);
    if (store_knows(g->store, page))
        return TR_DEV_ON_DEVICE;
    uintptr_t *known = &s->known_pages[page % KNOWN_PAGES];
    if (*known >> 2 != page)
        *known = page << 2 | g->driver->side_of(g->stream, address);
    return (tr_dev_side)(*known & 3);
}

uint32_t staging_add(staging *s, gpu *g, const call_arg *view, view_use use) {
    const layout *l = arg_layout(view);
    if (l->footprint.span == 0 || view_is_all_memory(&l->view))
        return NOT_STAGED;
    const tr_dev_side side = side_of(s, g, view->as.ptr);
    if (side == TR_DEV_ON_DEVICE)
        return NOT_STAGED;
    s->met_unreachable |= side == TR_DEV_UNREACHABLE;
    if (s->met_unreachable || !vector_reserve(&s->views, s->views.count + 1))
        return NOT_CATALOGUED;
    const void *key[] = {view->as.ptr, l};
    const uint32_t number = catalogue_number(&s->keys, (const void *)key, sizeof key);
    if (number == s->views.count)
        s->views.items[s->views.count++] =
            (staged_view){(char *)view->as.ptr + l->low_offset, &l->footprint, 0, use};
    else if (number != NOT_CATALOGUED)
        s->views.items[number].use = MAX(s->views.items[number].use, use);
    return number;
}

/* ---- Placing them ---- */

static uintptr_t begin_of(const staged_view *v) { return (uintptr_t)v->low; }
static uintptr_t end_of(const staged_view *v) { return begin_of(v) + (uintptr_t)v->bytes->span; }

static int by_address(const void *a, const void *b) {
    const uintptr_t x = begin_of(*(staged_view *const *)a), y = begin_of(*(staged_view *const *)b);
    return (x > y) - (x < y);
}

/* Gives a place to each stretch of that use, from `size` on. Returns the mirror's size then. */
static size_t place_stretches(staging *s, view_use wanted, size_t size) {
    staged_view **views = s->in_order.items;
    for (size_t first = 0, next; first < s->in_order.count; first = next) {
        const uintptr_t begin = begin_of(views[first]);
        uintptr_t end = begin + 1;
        view_use use = USE_READ;
        for (next = first; next < s->in_order.count && begin_of(views[next]) < end; next++) {
            end = MAX(end, end_of(views[next]));
            use = MAX(use, views[next]->use);
        }
        if (use != wanted)
            continue;
        size += (begin - size) % GPU_ALIGNMENT;
        for (size_t i = first; i < next; i++)
            views[i]->offset = size + (begin_of(views[i]) - begin);
        size += end - begin;
    }
    return size;
}

static int by_offset(const void *a, const void *b) {
    const size_t x = (*(staged_view *const *)a)->offset, y = (*(staged_view *const *)b)->offset;
    return (x > y) - (x < y);
}

bool staging_place(staging *s, gpu *g) {
    if (s->views.count == 0)
        return true;
    if (!vector_reserve(&s->in_order, s->views.count))
        return false;
    for (s->in_order.count = 0; s->in_order.count < s->views.count; s->in_order.count++)
        s->in_order.items[s->in_order.count] = &s->views.items[s->in_order.count];
    qsort((void *)s->in_order.items, s->in_order.count, sizeof(void *), by_address);
    for (int use = 0; use < VIEW_USES; use++)
        s->starts[use + 1] = place_stretches(s, (view_use)use, s->starts[use]);
    qsort((void *)s->in_order.items, s->in_order.count, sizeof(void *), by_offset);
    const size_t size = s->starts[VIEW_USES];
    return gpu_reserve(g, &s->mirror.device, size) &&
           gpu_reserve_pinned(g, &s->mirror.host, 2 * size - s->starts[USE_WRITTEN]);
}

int64_t staging_device_address(const staging *s, const call_arg *view, uint32_t number) {
    if (number == NOT_STAGED)
        return view->as.i64;
    return (intptr_t)s->mirror.device.memory + (int64_t)s->views.items[number].offset -
           arg_layout(view)->low_offset;
}

const void *staging_host_address(const staging *s, const void *address) {
    const size_t offset = (uintptr_t)address - (uintptr_t)s->mirror.device.memory;
    if (offset >= s->starts[VIEW_USES])
        return address;
    size_t low = 0, high = s->in_order.count;
    while (high - low > 1) { /* the last view that starts at or before it is of its stretch */
        const size_t middle = low + (high - low) / 2;
        *(s->in_order.items[middle]->offset <= offset ? &low : &high) = middle;
    }
    const staged_view *v = s->in_order.items[low];
    return v->low + (offset - v->offset);
}

/* ---- Copying ---- */

typedef void run_mover(const staging *s, char *host, size_t offset, size_t bytes);

/* On the host, what comes back lies behind what went over, so that the two can be compared. */
static char *returned(const staging *s, size_t offset) {
    return s->mirror.host.memory + s->starts[VIEW_USES] + (offset - s->starts[USE_WRITTEN]);
}

static void to_image(const staging *s, char *host, size_t offset, size_t bytes) {
    memcpy(s->mirror.host.memory + offset, host, bytes);
}

static void from_image(const staging *s, char *host, size_t offset, size_t bytes) {
    memcpy(host, returned(s, offset), bytes);
}

/* What no kernel changed may be constant, or may have been changed by the host since. */
static void changes_from_image(const staging *s, char *host, size_t offset, size_t bytes) {
    const char *before = s->mirror.host.memory + offset, *now = returned(s, offset);
    for (size_t i = 0; i < bytes; i++)
        if (now[i] != before[i])
            host[i] = now[i];
}

static void move_runs(const staging *s, const staged_view *v, int64_t level, int64_t at,
                      run_mover *move) {
    if (level == 0) {
        move(s, v->low + at, v->offset + (size_t)at, (size_t)v->bytes->run);
        return;
    }
    const repeat r = v->bytes->repeats[level - 1];
    for (int64_t i = 0; i < r.count; i++)
        move_runs(s, v, level - 1, at + i * r.pitch, move);
}

/* Plain runs that overlap, such as sliding windows, are moved only once. */
static void move_views(const staging *s, view_use least, view_use most, run_mover *move) {
    size_t moved_to = 0;
    for (size_t i = 0; i < s->in_order.count; i++) {
        const staged_view *v = s->in_order.items[i];
        const size_t end = v->offset + (size_t)v->bytes->span, from = MAX(v->offset, moved_to);
        if (v->use < least || v->use > most || end <= moved_to)
            continue;
        if (v->bytes->repeat_count > 0) {
            move_runs(s, v, v->bytes->repeat_count, 0, move);
        } else {
            move(s, v->low + (from - v->offset), from, end - from);
            moved_to = end;
        }
    }
}

void staging_upload(staging *s, gpu *g) {
    move_views(s, USE_READ, USE_SHARED, to_image);
    gpu_copy(g, s->mirror.device.memory, s->mirror.host.memory, s->starts[VIEW_USES]);
}

void staging_download(staging *s, gpu *g) {
    const size_t written = s->starts[USE_WRITTEN], size = s->starts[VIEW_USES];
    if (size > written)
        gpu_copy(g, returned(s, written), s->mirror.device.memory + written, size - written);
}

void staging_write_back(const staging *s, bool any_task_waits) {
    move_views(s, USE_WRITTEN, USE_WRITTEN, any_task_waits ? changes_from_image : from_image);
    move_views(s, USE_SHARED, USE_SHARED, changes_from_image);
}
