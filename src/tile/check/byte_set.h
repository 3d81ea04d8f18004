/* The exact bytes of an access or an argument, and a walk over their contiguous runs. */
#ifndef TILERUN_TILE_CHECK_BYTE_SET_H
#define TILERUN_TILE_CHECK_BYTE_SET_H

#include "graph/call.h"
#include "tile/extent.h"

typedef byte_range byte_run; /* every byte of it */

typedef struct byte_set {
    uintptr_t low;
    footprint shape;
} byte_set;

static inline byte_set bytes_of_view(const tr_tensor *view) {
    int64_t low_offset;
    const footprint shape = footprint_of(view, &low_offset);
    return (byte_set){(uintptr_t)view->data + (uintptr_t)low_offset, shape};
}

static inline byte_set bytes_of_run(byte_run run) {
    const int64_t length = (int64_t)(run.end - run.begin);
    return (byte_set){run.begin, {.span = length, .run = length}};
}

static inline byte_run bounds_of(const byte_set *set) {
    return (byte_run){set->low, set->low + (uintptr_t)set->shape.span};
}

/* These two are for a tensor argument. */
static inline byte_run bounds_of_arg(const call_arg *arg) {
    const uintptr_t low = (uintptr_t)arg->as.ptr + (uintptr_t)arg_layout(arg)->low_offset;
    return (byte_run){low, low + (uintptr_t)arg_layout(arg)->footprint.span};
}
static inline byte_set bytes_of_arg(const call_arg *arg) {
    return (byte_set){bounds_of_arg(arg).begin, arg_layout(arg)->footprint};
}

static inline int64_t run_count(const footprint *shape) {
    int64_t count = shape->span > 0;
    for (int64_t i = 0; i < shape->repeat_count; i++)
        count *= shape->repeats[i].count;
    return count;
}

typedef struct run_walk {
    byte_run run; /* empty at the end */
    int64_t index[TR_MAX_RANK];
} run_walk;

static inline void next_run(run_walk *w, const footprint *shape) {
    uintptr_t begin = w->run.begin;
    for (int64_t i = 0; i < shape->repeat_count; i++) {
        begin += (uintptr_t)shape->repeats[i].pitch;
        if (++w->index[i] < shape->repeats[i].count) {
            w->run = (byte_run){begin, begin + (uintptr_t)shape->run};
            return;
        }
        begin -= (uintptr_t)(shape->repeats[i].pitch * w->index[i]);
        w->index[i] = 0;
    }
    w->run.end = w->run.begin;
}

#define FOR_RUNS(w, set)                                                                           \
    for (run_walk w = {.run = {(set)->low, (set)->low + (uintptr_t)(set)->shape.run}};             \
         (w).run.begin < (w).run.end; next_run(&(w), &(set)->shape))

#endif
