/* The CPU's stand-in for the chip's load pipe. A load that borrows only queues its matrix
 * here, and the next matmul fetches that, evenly spread through its innermost loop. So a kernel
 * that loads its next operands before it multiplies overlaps the two, as on the chip. Bursts
 * between blocks of arithmetic would not do: processors drop prefetches that come too fast.
 *
 * A product of few rows is over as soon as its b has arrived, so it streams: it fetches a short way
 * ahead of itself in the order of memory, through b and on into the next.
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
    PREFETCH_HINTS = 16,
    HINT_KERNELS = 16, /* after so many with no new hint, loads stop looking through the old ones */
    PREFETCH_LOADS = 8,
    STREAM_LEAD =
        80,        /* lines; enough to hide memory's latency, and still stay in the first cache */
    LIST_STEP = 4, /* lines that are listed at a time */
    PAGE_BYTES = 4096,
    EARLY_PAGES = 16,
    TRICKLE_LINES = 20, /* what memory delivers during a small instruction; more would stall it */
};

typedef struct prefetch_hint {
    uintptr_t begin, next, end; /* fetched as far as `next` */
} prefetch_hint;

typedef struct prefetch_queue {
    int64_t count;
    matrix loads[PREFETCH_LOADS]; /* each with contiguous rows */
    const char *streamed;         /* the matrix whose first lines a stream has fetched */
    bool cold; /* no matmul has run yet, so the next one's own operands are at the front */
    uint64_t hints_given, hints_done; /* free-running; a new hint replaces the oldest */
    uint64_t hints_forgotten, kernels_since_hint;
    prefetch_hint hints[PREFETCH_HINTS];
    uintptr_t lines[PREFETCH_CAPACITY + LIST_STEP];
} prefetch_queue;

static inline void prefetch_reset(prefetch_queue *queue) {
    queue->count = 0;
    queue->cold = true;
    if (++queue->kernels_since_hint == HINT_KERNELS)
        queue->hints_forgotten = queue->hints_done = queue->hints_given;
}

/* ---- Hints ---- */

static inline void prefetch_add_hint(prefetch_queue *queue, uintptr_t begin, uintptr_t end) {
    begin -= begin % LINE_BYTES;
    /* Translating a cold page stalls a prefetch, but several are translated in the time of one. */
    for (uintptr_t page = 0; page < EARLY_PAGES && begin + page * PAGE_BYTES < end; page++)
        __builtin_prefetch((const void *)(begin + page * PAGE_BYTES));
    queue->hints[queue->hints_given++ % PREFETCH_HINTS] = (prefetch_hint){begin, begin, end};
    queue->kernels_since_hint = 0;
    if (queue->hints_given - queue->hints_forgotten > PREFETCH_HINTS)
        queue->hints_forgotten++;
    if (queue->hints_done < queue->hints_forgotten)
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
    for (uint64_t index = queue->hints_given; index-- > queue->hints_forgotten;) {
        const prefetch_hint *hint = &queue->hints[index % PREFETCH_HINTS];
        if (address - hint->begin < hint->end - hint->begin) {
            queue->hints_done = index > queue->hints_done ? index : queue->hints_done;
            return true;
        }
    }
    return false;
}

/* ---- Loads ---- */

/* Queues a matrix with contiguous rows, if there is room and no hint sees to it. */
static inline void prefetch_add(prefetch_queue *queue, matrix m) {
    if (catch_up_with_hint(queue, (uintptr_t)m.data))
        queue->cold &= queue->count > 0; /* a product waits only for its first operand */
    else if (queue->count < PREFETCH_LOADS)
        queue->loads[queue->count++] = m;
}

static inline void list_lines(uintptr_t *list, line_run run) {
    typedef uintptr_t several __attribute__((vector_size(8 * LIST_STEP), aligned(8), may_alias));
    several addresses = run.first + (several){0, 1, 2, 3} * LINE_BYTES;
    for (int64_t line = 0; line < run.count; line += LIST_STEP) {
        *(several *)(list + line) = addresses;
        addresses += (uintptr_t)LIST_STEP * LINE_BYTES;
    }
}

/* Lists a matrix's lines from position `count`, as far as `most`. Returns the new count. */
static inline int64_t list_matrix(uintptr_t *list, int64_t count, int64_t most, const matrix *m) {
    const int64_t size = tr_dtype_size(m->dtype), rows = is_dense(m) ? 1 : m->rows;
    const uintptr_t row_bytes = (uintptr_t)((is_dense(m) ? m->rows : 1) * m->cols * size);
    const uintptr_t stride = (uintptr_t)(m->row_stride * size);
    uintptr_t row = (uintptr_t)m->data;
    for (int64_t i = 0; i < rows && count < most; i++, row += stride) {
        const uintptr_t first = row - row % LINE_BYTES;
        const int64_t lines =
            at_most(count_of((int64_t)(row + row_bytes - first), LINE_BYTES), most - count);
        list_lines(list + count, (line_run){first, lines});
        list[count] = row; /* so that every address is inside the matrix, and may be read */
        count += lines;
    }
    return count;
}

/* The same for the lines that hints have yet to fetch. */
static inline int64_t list_hinted(prefetch_queue *queue, int64_t count, int64_t most) {
    for (line_run run; count < most && (run = take_hinted(queue, most - count)).count;
         count += run.count)
        list_lines(queue->lines + count, run);
    return count;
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

/* Empties the queue, and starts a walk of `ticks` ticks over the listed lines begin..end-1. */
static inline prefetch_walk walk_over(prefetch_queue *queue, int64_t begin, int64_t end,
                                      int64_t ticks) {
    queue->lines[end] = (uintptr_t)queue; /* harmless, for a walk with nothing to fetch */
    queue->count = 0;
    queue->cold = false;
    return (prefetch_walk){queue->lines + begin, 0,
                           ticks ? ((end - begin) << PREFETCH_FRACTION_BITS) / ticks : 0};
}

/* A walk over the queue, of at most `ticks` ticks. It first reads the `needed_at_once` lines at the
 * front of a cold queue, and those at the back that the walk has no time for. Ticks to spare go to
 * hints. */
static inline prefetch_walk prefetch_begin(prefetch_queue *queue, int64_t ticks,
                                           int64_t needed_at_once) {
    int64_t count = 0;
    for (int64_t i = 0; i < queue->count; i++)
        count = list_matrix(queue->lines, count, PREFETCH_CAPACITY, &queue->loads[i]);
    const int64_t begin = queue->cold ? at_most(needed_at_once, count) : 0;
    const int64_t room = at_most(begin + ticks, PREFETCH_CAPACITY);
    const int64_t end = at_most(count, room);
    /* Early translations, as for a hint. Rows with gaps put fewer lines on a page. */
    for (int64_t i = 0; i < count; i += PAGE_BYTES / LINE_BYTES / 2)
        __builtin_prefetch((const void *)queue->lines[i]);
    read_lines(queue->lines, begin);
    read_lines(queue->lines + end, count - end);
    return walk_over(queue, begin, list_hinted(queue, end, room), ticks);
}

/* What a stream goes on to after b: the largest other matrix in the queue, or NULL. */
static inline const matrix *next_in_stream(const prefetch_queue *queue, const matrix *b) {
    const matrix *next = NULL;
    for (const matrix *m = queue->loads; m < queue->loads + queue->count; m++)
        if (m->data != b->data && (!next || m->rows * m->cols > next->rows * next->cols))
            next = m;
    return next;
}

/* A walk that keeps ahead of a product with b, of whose contiguous rows it reads `at_once` side by
 * side. If b is some columns of a hint, such as one head of a block, memory serves the hints faster
 * than it would b's short rows. */
static inline prefetch_walk prefetch_stream(prefetch_queue *queue, int64_t ticks, const matrix *b,
                                            int64_t at_once) {
    if (!is_dense(b) && catch_up_with_hint(queue, (uintptr_t)b->data)) {
        const int64_t lines = b->rows * b->cols * tr_dtype_size(b->dtype) / LINE_BYTES;
        return walk_over(queue, 0, list_hinted(queue, 0, at_most(lines, ticks)), ticks);
    }
    const matrix *next = next_in_stream(queue, b);
    const int64_t lead = STREAM_LEAD + at_once * b->cols * tr_dtype_size(b->dtype) / LINE_BYTES;
    int64_t end = list_matrix(queue->lines, 0, PREFETCH_CAPACITY / 2, b);
    const int64_t begin = at_most(lead, end), count = end;
    if (queue->streamed != b->data)
        for (int64_t i = 0; i < begin; i++)
            __builtin_prefetch((const void *)queue->lines[i]);
    if (next)
        end = list_matrix(queue->lines, end, end + begin, next);
    queue->streamed = next ? next->data : NULL;
    for (; end < count + begin; end++) /* keeps the pace */
        queue->lines[end] = (uintptr_t)queue;
    return walk_over(queue, begin, end, ticks);
}

/* The same for a product that reads one row of b at a time. It is over so soon that listing the
 * lines would show, so it fetches whole rows some way ahead. */
typedef struct row_stream {
    matrix b, next;
    int64_t lead; /* rows */
} row_stream;

/* The stream will fetch so many lines of `next`. The instructions between the two products then
 * fetch some more, or memory would stand idle during them. */
static inline void hand_over(prefetch_queue *queue, const matrix *next, int64_t lines) {
    enum { INSTRUCTIONS = 6 };
    queue->streamed = next ? next->data : NULL;
    if (!next || !is_dense(next) || queue->hints_done != queue->hints_given)
        return;
    const int64_t begin = lines * LINE_BYTES;
    const int64_t end = at_most(begin + (int64_t)INSTRUCTIONS * TRICKLE_LINES * LINE_BYTES,
                                next->rows * next->cols * tr_dtype_size(next->dtype));
    const uintptr_t first = (uintptr_t)next->data + (uintptr_t)begin;
    if (begin < end)
        queue->hints[queue->hints_given++ % PREFETCH_HINTS] =
            (prefetch_hint){first, first, (uintptr_t)next->data + (uintptr_t)end};
}

static inline row_stream prefetch_rows(prefetch_queue *queue, const matrix *b) {
    const matrix *next = next_in_stream(queue, b);
    const int64_t row_lines = count_of(b->cols * tr_dtype_size(b->dtype), LINE_BYTES);
    const row_stream stream = {*b, next ? *next : window_of(b, b->rows - 1, 0, 1, b->cols),
                               at_most(count_of(STREAM_LEAD, row_lines), b->rows)};
    for (int64_t row = 0; row < stream.lead && queue->streamed != b->data; row++)
        for (int64_t line = 0; line < row_lines; line++)
            __builtin_prefetch(matrix_at(b, row, 0) + line * LINE_BYTES);
    hand_over(queue, next, stream.lead * row_lines);
    walk_over(queue, 0, 0, 0);
    return stream;
}

/* The row to fetch while reading this one. */
INLINE uintptr_t row_ahead(const row_stream *stream, int64_t row, int64_t element_size) {
    const matrix *m = &stream->b;
    row += stream->lead;
    if (row >= m->rows) {
        row = at_most(row - m->rows, stream->next.rows - 1);
        m = &stream->next;
    }
    return (uintptr_t)m->data + (uintptr_t)(row * m->row_stride * element_size);
}

INLINE void prefetch_tick(prefetch_walk *walk) {
    __builtin_prefetch((const void *)walk->lines[walk->position >> PREFETCH_FRACTION_BITS]);
    walk->position += walk->advance;
}

#endif
