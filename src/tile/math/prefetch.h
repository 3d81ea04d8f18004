/* The CPU's stand-in for the chip's load pipe. A load that borrows only queues its cache lines
 * here, and the next matmul fetches them, evenly spread through its innermost loop. So a kernel
 * that loads its next operands before it multiplies overlaps the two, as on the chip. Bursts
 * between blocks of arithmetic would not do: processors drop prefetches that come too fast.
 *
 * Hints, from tr_prefetch, name memory that is needed later than that. They outlive their kernel,
 * so they are only ever prefetched, never read: a little by every instruction, and by a matmul as
 * far as its loads leave it time. */
#ifndef TILERUN_TILE_MATH_PREFETCH_H
#define TILERUN_TILE_MATH_PREFETCH_H

#include "tile/math/matrix.h"

enum {
    LINE_BYTES = 64,
    PREFETCH_CAPACITY = 5 * 1024, /* two unaligned 64 KiB operands, double-buffered */
    PREFETCH_FRACTION_BITS = 16,
    PREFETCH_STREAMS = 4,
    PREFETCH_HINTS = 4,
    PAGE_BYTES = 4096,
    EARLY_PAGES = 16,
    TRICKLE_LINES = 20, /* what memory delivers during a small instruction; more would stall it */
};

typedef struct prefetch_hint {
    uintptr_t begin, next, end; /* fetched as far as `next` */
} prefetch_hint;

typedef struct prefetch_queue {
    int64_t count;
    bool cold; /* no matmul has run yet, so the next one's own operands are at the front */
    uint64_t hints_given, hints_done; /* free-running; a new hint replaces the oldest */
    prefetch_hint hints[PREFETCH_HINTS];
    uintptr_t lines[PREFETCH_CAPACITY + 4]; /* it is filled four at a time */
} prefetch_queue;

static inline void prefetch_reset(prefetch_queue *queue) {
    queue->count = 0;
    queue->cold = true;
}

/* ---- Hints ---- */

static inline void prefetch_add_hint(prefetch_queue *queue, uintptr_t begin, uintptr_t end) {
    begin -= begin % LINE_BYTES;
    /* Translating a cold page stalls a prefetch, but several are translated in the time of one. */
    for (uintptr_t page = 0; page < EARLY_PAGES && begin + page * PAGE_BYTES < end; page++)
        __builtin_prefetch((const void *)(begin + page * PAGE_BYTES));
    queue->hints[queue->hints_given++ % PREFETCH_HINTS] = (prefetch_hint){begin, begin, end};
    if (queue->hints_given - queue->hints_done > PREFETCH_HINTS)
        queue->hints_done++;
}

typedef struct line_run {
    uintptr_t first;
    int64_t count;
} line_run;

/* The next lines of the oldest unfinished hint, which the caller then fetches. */
static inline line_run take_hinted(prefetch_queue *queue, int64_t most) {
    if (queue->hints_done == queue->hints_given)
        return (line_run){0};
    prefetch_hint *hint = &queue->hints[queue->hints_done % PREFETCH_HINTS];
    const int64_t left = (int64_t)((hint->end - hint->next + LINE_BYTES - 1) / LINE_BYTES);
    const line_run run = {hint->next, left < most ? left : most};
    hint->next += (uintptr_t)run.count * LINE_BYTES;
    queue->hints_done += run.count == left;
    return run;
}

/* Every instruction calls this. */
static inline void prefetch_trickle(prefetch_queue *queue) {
    const line_run run = take_hinted(queue, TRICKLE_LINES);
    for (int64_t i = 0; i < run.count; i++)
        __builtin_prefetch((const void *)(run.first + (uintptr_t)i * LINE_BYTES));
}

/* Whether a recent hint holds this address, which is needed now. Hints before it are too late. */
static inline bool catch_up_with_hint(prefetch_queue *queue, uintptr_t address) {
    for (uint64_t age = 1; age <= PREFETCH_HINTS; age++) {
        const uint64_t index = queue->hints_given - age;
        const prefetch_hint *hint = &queue->hints[index % PREFETCH_HINTS];
        if (address - hint->begin < hint->end - hint->begin) {
            queue->hints_done = index > queue->hints_done ? index : queue->hints_done;
            return true;
        }
    }
    return false;
}

/* ---- Loads ---- */

static inline void list_lines(uintptr_t *list, line_run run) {
    typedef uintptr_t pair __attribute__((vector_size(16), aligned(8), may_alias));
    pair addresses = {run.first, run.first + LINE_BYTES};
    for (int64_t line = 0; line < run.count; line += 4) {
        *(pair *)(list + line) = addresses;
        *(pair *)(list + line + 2) = addresses + (uintptr_t)2 * LINE_BYTES;
        addresses += (uintptr_t)4 * LINE_BYTES;
    }
}

/* Queues a matrix with contiguous rows, if there is room and no hint sees to it. */
static inline void prefetch_add(prefetch_queue *queue, matrix m) {
    if (catch_up_with_hint(queue, (uintptr_t)m.data)) {
        queue->cold &= queue->count > 0; /* a product waits only for its first operand */
        return;
    }
    const int64_t size = tr_dtype_size(m.dtype);
    const int64_t rows = is_dense(&m) ? 1 : m.rows;
    const uintptr_t row_bytes = (uintptr_t)((is_dense(&m) ? m.rows : 1) * m.cols * size);
    uintptr_t *next = queue->lines + queue->count, row = (uintptr_t)m.data;
    for (int64_t i = 0; i < rows; i++, row += (uintptr_t)(m.row_stride * size)) {
        const uintptr_t first = row - row % LINE_BYTES;
        const uintptr_t lines = (row + row_bytes - first + LINE_BYTES - 1) / LINE_BYTES;
        if ((uintptr_t)(next - queue->lines) + lines > PREFETCH_CAPACITY)
            break;
        list_lines(next, (line_run){first, (int64_t)lines});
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

/* Waits for lines with loads, which are never dropped. Memory serves several streams faster than
 * one. The few lines that are left over are left to the arithmetic. */
static inline void read_lines(const uintptr_t *lines, int64_t count) {
    const int64_t length = count / PREFETCH_STREAMS;
    for (int64_t i = 0; i < length; i++) {
        UNROLL for (int64_t stream = 0; stream < PREFETCH_STREAMS; stream++) {
            (void)*(const volatile char *)lines[stream * length + i];
        }
    }
}

/* Empties the queue into a walk of at most `ticks` ticks. It first reads the `needed_at_once` lines
 * at the front of a cold queue, and those at the back that the walk has no time for. With no
 * ticks it reads nothing: arithmetic that light streams its operands as fast by itself. Ticks to
 * spare go to hints. */
static inline prefetch_walk prefetch_begin(prefetch_queue *queue, int64_t ticks,
                                           int64_t needed_at_once) {
    const int64_t count = ticks ? queue->count : 0;
    const int64_t begin = !queue->cold ? 0 : needed_at_once < count ? needed_at_once : count;
    const int64_t room = at_most(begin + ticks, PREFETCH_CAPACITY);
    int64_t end = at_most(count, room);
    /* Early translations, as for a hint. Rows with gaps put fewer lines on a page. */
    for (int64_t i = 0; i < count; i += PAGE_BYTES / LINE_BYTES / 2)
        __builtin_prefetch((const void *)queue->lines[i]);
    read_lines(queue->lines, begin);
    read_lines(queue->lines + end, count - end);
    for (line_run run; end < room && (run = take_hinted(queue, room - end)).count; end += run.count)
        list_lines(queue->lines + end, run);
    queue->lines[end] = (uintptr_t)queue; /* harmless, for a walk with nothing to fetch */
    queue->count = 0;
    queue->cold = false;
    return (prefetch_walk){queue->lines + begin, 0,
                           ticks ? ((end - begin) << PREFETCH_FRACTION_BITS) / ticks : 0};
}

INLINE void prefetch_tick(prefetch_walk *walk) {
    __builtin_prefetch((const void *)walk->lines[walk->position >> PREFETCH_FRACTION_BITS]);
    walk->position += walk->advance;
}

#endif
