/* The CPU's stand-in for the chip's load pipe. A load that borrows only queues its cache lines
 * here, and the next matmul fetches them, evenly spread through its innermost loop. So a kernel
 * that loads its next operands before it multiplies overlaps the two, as on the chip. Bursts
 * between blocks of arithmetic would not do: processors drop prefetches that come too fast. */
#ifndef TILERUN_TILE_MATH_PREFETCH_H
#define TILERUN_TILE_MATH_PREFETCH_H

#include "tile/math/matrix.h"

enum {
    LINE_BYTES = 64,
    PREFETCH_CAPACITY = 5 * 1024, /* two unaligned 64 KiB operands, double-buffered */
    /* A kernel's first matmul must fetch its own operands, and waits for this many lines before it
     * starts. Fewer let the arithmetic catch up with the fetching; more overlap less. */
    PREFETCH_LEAD = 128,
    PREFETCH_FRACTION_BITS = 16,
};

typedef struct prefetch_queue {
    int64_t count, lead;
    uintptr_t lines[PREFETCH_CAPACITY + 4]; /* it is filled four at a time */
} prefetch_queue;

static inline void prefetch_reset(prefetch_queue *queue) {
    queue->count = 0;
    queue->lead = PREFETCH_LEAD;
}

/* Queues a matrix with contiguous rows, if there is room. */
static inline void prefetch_add(prefetch_queue *queue, matrix m) {
    typedef uintptr_t pair __attribute__((vector_size(16), aligned(8), may_alias));
    const int64_t size = tr_dtype_size(m.dtype);
    const int64_t rows = is_dense(&m) ? 1 : m.rows;
    const uintptr_t row_bytes = (uintptr_t)((is_dense(&m) ? m.rows : 1) * m.cols * size);
    uintptr_t *next = queue->lines + queue->count, row = (uintptr_t)m.data;
    for (int64_t i = 0; i < rows; i++, row += (uintptr_t)(m.row_stride * size)) {
        const uintptr_t first = row - row % LINE_BYTES;
        const uintptr_t lines = (row + row_bytes - first + LINE_BYTES - 1) / LINE_BYTES;
        if ((uintptr_t)(next - queue->lines) + lines > PREFETCH_CAPACITY)
            break;
        pair addresses = {first, first + LINE_BYTES};
        for (uintptr_t line = 0; line < lines; line += 4) {
            *(pair *)(next + line) = addresses;
            *(pair *)(next + line + 2) = addresses + (uintptr_t)2 * LINE_BYTES;
            addresses += (uintptr_t)4 * LINE_BYTES;
        }
        *next = row; /* so that every address is inside the matrix, and may be read */
        next += lines;
    }
    queue->count = next - queue->lines;
}

/* A walk through the queue in fixed point. It repeats lines when it has ticks to spare. */
typedef struct prefetch_walk {
    const uintptr_t *lines;
    int64_t position, advance;
} prefetch_walk;

/* Empties the queue into a walk of at most `ticks` ticks. Lines that do not fit are dropped. */
static inline prefetch_walk prefetch_begin(prefetch_queue *queue, int64_t ticks) {
    const int64_t lead = queue->count < queue->lead ? queue->count : queue->lead;
    const int64_t rest = queue->count - lead < ticks ? queue->count - lead : ticks;
    for (int64_t i = 0; i < lead; i++)
        (void)*(const volatile char *)queue->lines[i];
    queue->lines[queue->count] = (uintptr_t)queue; /* harmless, for a walk with nothing to fetch */
    queue->count = queue->lead = 0;
    return (prefetch_walk){queue->lines + lead, 0,
                           rest > 0 ? (rest << PREFETCH_FRACTION_BITS) / ticks : 0};
}

INLINE void prefetch_tick(prefetch_walk *walk, int ticks) {
    UNROLL for (int i = 0; i < ticks; i++) {
        __builtin_prefetch((const void *)walk->lines[walk->position >> PREFETCH_FRACTION_BITS]);
        walk->position += walk->advance;
    }
}

#endif
