/* The calls of <tilerun/pto_kernel.h>. */
#include "pto/regions.h"

#include "base/clock.h"
#include "base/vector.h"
#include "tile/check/issued.h"
#include "tile/check/pipes.h"
#include "tile/chip.h"
#include "tile/fifo.h"

#include <inttypes.h>
#include <string.h>
#include <tilerun/pto.h>

/* ---- Views ---- */

/* The context says that rank r's window starts at byte r x 2^WINDOW_BITS. A pointer that a kernel
 * advances by the difference of two then has the difference of the ranks in its high bits. */
enum { WINDOW_BITS = 44, CONTEXT_RANK = 2, CONTEXT_WINDOWS = 4 };

void tr_pto_context(int rank, int rank_count, int64_t context[TR_PTO_CONTEXT_WORDS]) {
    for (int i = 0; i < TR_PTO_CONTEXT_WORDS; i++)
        context[i] = (int64_t)MAX(i - CONTEXT_WINDOWS, 0) << WINDOW_BITS;
    context[CONTEXT_RANK] = (int64_t)((uint64_t)rank_count << 32 | (uint32_t)rank);
}

static bool is_contiguous(const tr_tensor *t) {
    int64_t count = 1;
    for (int d = t->rank - 1; d >= 0; count *= t->shape[d--])
        if (t->shape[d] > 1 && t->stride[d] != count)
            return tr_element_count(t) == 0;
    return true;
}

tr_pto_view tr_pto_pointer(tr_ctx *k, int argument, tr_dtype dtype, const char *site) {
    const tr_tensor *t = tr_arg_tensor(k, argument);
    if (t->dtype != dtype)
        tr_fail(k, "%s: argument %d is %s, but must be %s", site, argument, tr_dtype_name(t->dtype),
                tr_dtype_name(dtype));
    if (!is_contiguous(t))
        tr_fail(k, "%s: argument %d must be contiguous and row-major", site, argument);
    return (tr_pto_view){.argument = argument};
}

static bool is_empty(const tr_pto_view *v) {
    for (int d = 0; d < v->shape.rank; d++)
        if (v->shape.dim[d] < 1)
            return true;
    return false;
}

static void give_shape(tr_tensor *t, const tr_pto_view *v) {
    t->rank = (int16_t)MAX(v->shape.rank, 1);
    for (int d = 0; d < TR_MAX_RANK; d++) {
        t->shape[d] = d < v->shape.rank ? v->shape.dim[d] : d == 0;
        t->stride[d] = t->shape[d] > 1 ? v->stride.dim[d] : d < t->rank;
    }
}

/* In this rank's argument or a peer's. */
static tr_tensor part_of_argument(tr_ctx *k, const tr_pto_view *v, const char *site) {
    const tr_tensor *whole = tr_arg_tensor(k, v->argument);
    const int64_t element = MAX(tr_dtype_size(whole->dtype), 1);
    const int64_t window = (INT64_C(1) << WINDOW_BITS) / element;
    int64_t ranks_on = (v->offset / (window / 2) + (v->offset < 0 ? -1 : 1)) / 2;
    if (ranks_on <= -TR_PTO_CONTEXT_WORDS || ranks_on >= TR_PTO_CONTEXT_WORDS)
        ranks_on = 0;
    const int64_t first = v->offset - ranks_on * window;
    int64_t low = first, high = first;
    bool overflows = false;
    for (int d = 0; d < v->shape.rank; d++) {
        int64_t reach, *end = v->stride.dim[d] < 0 ? &low : &high;
        overflows |= __builtin_mul_overflow(v->shape.dim[d] - 1, v->stride.dim[d], &reach) ||
                     __builtin_add_overflow(*end, reach, end);
    }
    if (overflows || low < 0 || high >= tr_element_count(whole))
        tr_fail(k,
                "%s: it reaches elements %" PRId64 "..%" PRId64
                " of argument %d, which has %" PRId64,
                site, low, high, v->argument, tr_element_count(whole));

    tr_tensor t = *whole;
    t.data = (char *)t.data + first * element;
    give_shape(&t, v);
    return ranks_on ? tr_peer_at(k, &t, tr_my_rank(k) + (int)ranks_on, site) : t;
}

/* The elements of a view that is not empty. */
static tr_tensor tensor_of(tr_ctx *k, const tr_pto_view *v, const char *site) {
    if (!v->dtype)
        return part_of_argument(k, v, site);
    if (!v->base)
        tr_fail(k, "%s: the view's pointer is NULL", site);
    tr_tensor t = {.data = (char *)v->base + v->offset * tr_dtype_size(v->dtype),
                   .dtype = v->dtype};
    give_shape(&t, v);
    return t;
}

/* The same elements, with no dimension before the last that is 1 or merges with the next. */
static tr_pto_view simplified(const tr_pto_view *v) {
    tr_pto_view s = tr_pto_make_view(*v, (tr_shape){0}, (tr_shape){0});
    for (int d = 0; d < v->shape.rank; d++) {
        const int64_t size = v->shape.dim[d], stride = v->stride.dim[d];
        const bool is_last = d == v->shape.rank - 1;
        int n = s.shape.rank;
        int64_t span, merged;
        if (!is_last && size == 1)
            continue;
        if (!is_last && n > 0 && !__builtin_mul_overflow(size, stride, &span) &&
            span == s.stride.dim[n - 1] &&
            !__builtin_mul_overflow(s.shape.dim[n - 1], size, &merged))
            s.shape.dim[--n] = merged;
        else
            s.shape.dim[n] = size;
        s.stride.dim[n] = stride;
        s.shape.rank = s.stride.rank = n + 1;
    }
    return s;
}

/* ---- Tiles ---- */

static bool has_region(const tr_pto_tile *t) { return t->valid_rows > 0 && t->valid_cols > 0; }

static bool is_wide(tr_dtype dtype) { return dtype == TR_I64 || dtype == TR_U64; }

/* A tile of 64-bit integers as one of twice as many halves. */
static tr_pto_tile in_halves(tr_pto_tile t) {
    t.dtype = TR_U32;
    *(t.layout == TR_COLUMN_MAJOR ? &t.rows : &t.cols) *= 2;
    *(t.layout == TR_COLUMN_MAJOR ? &t.valid_rows : &t.valid_cols) *= 2;
    return t;
}

/* It lasts until release_tiles, so no kernel comes near the limit on tiles. */
static tr_tile *place(tr_ctx *k, const tr_pto_tile *t, const char *site) {
    if (t->address == TR_PTO_NO_ADDRESS)
        tr_fail(k, "%s: a %" PRId64 "x%" PRId64 " tile has no address yet: TASSIGN it first", site,
                t->rows, t->cols);
    tr_tile *tile =
        tr_tile_place_at(k, t->buffer, t->dtype, t->rows, t->cols, t->layout, t->address, site);
    tr_set_valid_at(k, tile, t->valid_rows, t->valid_cols, site);
    return tile;
}

static int tiles_made(tr_ctx *k) { return core_state_of(k) ? core_state_of(k)->tile_count : 0; }

static void release_tiles(tr_ctx *k, int kept) {
    if (core_state_of(k))
        core_state_of(k)->tile_count = kept;
}

/* ---- Instructions ---- */

static int64_t end_of(const tr_pto_tile *t) {
    return t->address + t->rows * t->cols * tr_dtype_size(t->dtype);
}

/* It goes to the checker as an instruction of its own that takes no time. One that shares bytes
 * with an operand is left out, since it would seem to race with that. */
static void touch_scratch(tr_ctx *k, const tr_pto_instruction *in, const char *site) {
    tr_pto_tile whole = *in->scratch;
    whole.valid_rows = whole.rows;
    whole.valid_cols = whole.cols;
    const tr_tile *tile = place(k, &whole, site);
    if (!local_memory_of(k)->pipes)
        return;
    for (int i = 0; i < TR_MAX_OPERANDS && in->tiles[i]; i++)
        if (in->tiles[i]->address < end_of(&whole) && whole.address < end_of(in->tiles[i]))
            return;
    const int64_t count = whole.rows * whole.cols;
    const touch all = {TR_UB, .writes = true, .address = whole.address,
                       .elements = {tile->storage, 1, count, count, 1, whole.dtype}};
    check_instruction(k, &(issued){"work in its scratch tile", site, TR_PIPE_V, .touch_count = 1,
                                   .touches = {all}});
}

static bool overlaps_itself(const tr_pto_view *v) {
    for (int a = 0; a < v->shape.rank; a++) {
        for (int b = 0; b < v->shape.rank; b++) {
            const int64_t near = v->stride.dim[a], far = v->stride.dim[b];
            if (a != b && v->shape.dim[b] > 1 && near > 0 && far > 0 && far % near == 0 &&
                far / near < v->shape.dim[a])
                return true;
        }
    }
    return false;
}

/* Only lines that end within a block get any padding. */
static void pad_load(tr_ctx *k, tr_pto_tile t, double x, const char *site) {
    if (x == 0 && is_wide(t.dtype))
        t = in_halves(t);
    const bool by_columns = t.layout == TR_COLUMN_MAJOR;
    const int64_t length = by_columns ? t.valid_rows : t.valid_cols;
    const tr_pto_instruction pad = {TR_TFILLPAD, {&t, &t}, .scalar = x, .mode = TR_PIPE_MTE2};
    if (length < (by_columns ? t.rows : t.cols) && length * tr_dtype_size(t.dtype) % BLOCK_BYTES)
        tr_pto_execute(k, &pad, site);
}

/* The device would put such matrices side by side. */
static bool has_several_dn(const tr_pto_tile *tile, const tr_pto_view *v) {
    const int last = v->shape.rank - 1;
    for (int d = 0; tile->layout == TR_COLUMN_MAJOR && d < last - 1; d++)
        if (v->shape.dim[d] > 1 && tile->valid_cols > v->shape.dim[last])
            return true;
    return false;
}

/* Copies as much as both reach. The view is a row, a matrix, or several one under the other. */
static void copy(tr_ctx *k, const tr_pto_instruction *in, const char *site) {
    const tr_opcode opcode = in->opcode;
    tr_pto_tile tile = *in->tiles[0];
    if (is_empty(in->view) || !has_region(&tile))
        return;
    if (has_several_dn(&tile, in->view))
        tr_fail(k, "%s: tilerun lacks copies of several DN matrices at once", site);
    const tr_pto_view v = simplified(in->view);
    const int last = v.shape.rank - 1;
    tr_pto_view part = tr_pto_make_view(v, TR_SHAPE(1, 1), TR_SHAPE(0, 0));
    for (int d = MAX(last - 1, 0); d <= last; d++) {
        const int into = last == 0 ? tile.cols > 1 : d == last;
        part.shape.dim[into] = v.shape.dim[d];
        part.stride.dim[into] = v.stride.dim[d];
    }
    const int64_t height = part.shape.dim[0];
    part.shape.dim[1] = tile.valid_cols = MIN(tile.valid_cols, part.shape.dim[1]);
    for (int64_t rows_left = tile.valid_rows, nth = 0;; nth++) {
        int64_t rest = nth;
        part.offset = v.offset;
        for (int d = last - 2; d >= 0; rest /= v.shape.dim[d--])
            part = tr_pto_advance(part,
                                  (int64_t)((uint64_t)(rest % v.shape.dim[d]) * v.stride.dim[d]));
        if (rest > 0)
            return;
        part.shape.dim[0] = tile.valid_rows = MIN(rows_left, height);
        const tr_tensor t = tensor_of(k, &part, site);
        const int kept = tiles_made(k);
        tr_execute_transfer(k, opcode, place(k, &tile, site), &t, 0, 0, site);
        release_tiles(k, kept);
        if (opcode == TR_TLOAD && in->mode == TR_PTO_PADDED)
            pad_load(k, tile, in->scalar, site);
        if ((rows_left -= tile.valid_rows) == 0 || last < 2)
            return;
        if (opcode != TR_TLOAD && overlaps_itself(&v))
            tr_fail(k, "%s: the view that it stores to overlaps itself", site);
        if (tile.layout == TR_COLUMN_MAJOR)
            tr_fail(k, "%s: a column-major tile takes a view of evenly spaced rows", site);
        tile.address += height * tile.cols * tr_dtype_size(tile.dtype);
        tile.rows -= height;
    }
}

/* A plain instruction for each column of blocks in some rows. */
static void repeat_blocks(tr_ctx *k, expansion e, const tr_pto_tile *whole, int64_t first,
                          int64_t rows, const char *site) {
    const int64_t width = whole[e.repeated].valid_cols;
    tr_pto_tile tiles[] = {whole[0], whole[1], whole[2]};
    for (int i = 0; i < 3; i++) {
        tiles[i].address += first * tiles[i].cols * tr_dtype_size(tiles[i].dtype);
        tiles[i].rows = tiles[i].valid_rows = rows;
        tiles[i].cols = rows == 1 ? width : tiles[i].cols;
    }
    const tr_pto_instruction part = {e.plain, .tiles = {&tiles[0], &tiles[1], &tiles[2]}};
    for (int64_t left = whole[0].valid_cols; left > 0 && rows > 0; left -= width) {
        tiles[0].valid_cols = MIN(left, width);
        tr_pto_execute(k, &part, site);
        tiles[0].address += BLOCK_BYTES;
        tiles[3 - e.repeated].address += BLOCK_BYTES;
    }
}

/* Returns whether the work is done. If not, the tiles are as the table's instruction takes them. */
static bool expand(tr_ctx *k, tr_opcode opcode, tr_pto_tile *tiles, const char *site) {
    const expansion e = arrange_expansion(opcode, tiles);
    if (e.fault)
        tr_fail(k, "%s: %s", site, e.fault);
    if (!e.in_blocks)
        return false;
    const int64_t width = tiles[e.repeated].valid_cols;
    match_regions(e.plain, tiles);
    tiles[e.repeated].valid_cols = width;
    const int kept = tiles_made(k);
    for (int i = 0; i < 3; i++) /* which checks them whole */
        place(k, &tiles[i], site);
    release_tiles(k, kept);
    /* The last row goes alone, or a shifted tile could pass the end of UB. */
    repeat_blocks(k, e, tiles, 0, tiles[0].valid_rows - 1, site);
    repeat_blocks(k, e, tiles, tiles[0].valid_rows - 1, 1, site);
    return true;
}

double tr_pto_execute(tr_ctx *k, const tr_pto_instruction *in, const char *site) {
    tr_instruction made = {in->opcode,     in->mode,       site,
                           .row = in->row, .col = in->col, .scalar = in->scalar};
    if (in->view && in->tiles[0]) {
        copy(k, in, site);
        return 0;
    }
    if (in->view) {
        const tr_tensor element = tensor_of(k, in->view, site);
        made.tensor = &element;
        return tr_execute(k, &made);
    }
    tr_pto_tile tiles[TR_MAX_OPERANDS] = {0};
    for (int i = 0; i < TR_MAX_OPERANDS && in->tiles[i]; i++)
        tiles[i] = *in->tiles[i];
    if (in->accumulator && in->accumulator->address != tiles[0].address)
        tr_fail(k, "%s: the chip adds to a product in place, but the result is at another address",
                site);
    if (in->opcode == TR_TGETVAL || in->opcode == TR_TSETVAL) {
        const bool by_columns = tiles[0].layout == TR_COLUMN_MAJOR;
        const int64_t length = MAX(by_columns ? tiles[0].rows : tiles[0].cols, 1);
        made.row = by_columns ? in->col % length : in->col / length;
        made.col = by_columns ? in->col / length : in->col % length;
    }
    if (is_expansion(in->opcode) && has_region(tiles) && expand(k, in->opcode, tiles, site))
        return 0;
    match_regions(in->opcode, tiles);
    if (in->opcode == TR_TFILLPAD) {
        tiles[0].valid_rows = tiles[0].rows;
        tiles[0].valid_cols = tiles[0].cols;
        if (!has_region(&tiles[1])) {
            made.opcode = TR_TEXPANDS;
            tiles[1].rows = 0;
        }
    }
    for (int i = 0; i < TR_MAX_OPERANDS; i++)
        if (tiles[i].rows && !has_region(&tiles[i]))
            return 0;
    const int kept = tiles_made(k);
    for (int i = 0; i < TR_MAX_OPERANDS && tiles[i].rows; i++)
        made.tiles[i] = place(k, &tiles[i], site);
    const double result = tr_execute(k, &made);
    if (in->scratch)
        touch_scratch(k, in, site);
    release_tiles(k, kept);
    return result;
}

int64_t tr_pto_access(tr_ctx *k, const tr_pto_instruction *in, int64_t x, const char *site) {
    tr_pto_instruction made = *in;
    made.scalar = (double)x;
    if (in->view) {
        const tr_tensor element = tensor_of(k, in->view, site);
        const double got = tr_pto_execute(k, &made, site);
        if (!is_wide(element.dtype))
            return tr_pto_integer(got);
        if (in->opcode == TR_TSTORE_SCALAR)
            memcpy(element.data, &x, sizeof x);
        else
            memcpy(&x, element.data, sizeof x);
        return x;
    }
    if (!is_wide(in->tiles[0]->dtype))
        return tr_pto_integer(tr_pto_execute(k, &made, site));
    const tr_pto_tile halves = in_halves(*in->tiles[0]);
    made.tiles[0] = &halves;
    uint64_t got = 0;
    for (int half = 0; half < 2; half++) {
        made.col = 2 * MAX(MIN(in->col, INT32_MAX), -1) + half;
        made.scalar = (uint32_t)((uint64_t)x >> 32 * half);
        got |= (uint64_t)tr_pto_execute(k, &made, site) << 32 * half;
    }
    return (int64_t)got;
}

/* Lines count from the argument's start, as the checker's do. */
void tr_pto_flush(tr_ctx *k, const tr_pto_view *view, const char *site) {
    enum { CACHE_LINE = 64 };
    if (!view) {
        tr_flush_at(k, NULL, SIZE_MAX, site);
        return;
    }
    const tr_pto_view first = tr_pto_make_view(*view, (tr_shape){0}, (tr_shape){0});
    const tr_tensor t = tensor_of(k, &first, site);
    const uint64_t into_line = (uint64_t)view->offset * tr_dtype_size(t.dtype) % CACHE_LINE;
    tr_flush_at(k, (char *)t.data - into_line, CACHE_LINE, site);
}

int64_t tr_pto_ticks(tr_ctx *k) {
    const local_memory *local = local_memory_of(k);
    return local->pipes ? (int64_t)pipes_read_clock(local->pipes) / local->chip->profiling_tick_ns
                        : (int64_t)clock_ns() / chips[0].profiling_tick_ns;
}

void tr_pto_print(tr_ctx *k, const tr_pto_tile *tile, const char *site) {
    tr_pipe_barrier_at(k, TR_PIPE_ALL, site);
    printf("%s:\n", site);
    for (int64_t row = 0; row < tile->valid_rows; row++) {
        for (int64_t col = 0; col < tile->valid_cols; col++) {
            const int64_t index =
                tile->layout == TR_COLUMN_MAJOR ? col * tile->rows + row : row * tile->cols + col;
            const tr_pto_instruction get = {TR_TGETVAL, {tile}, .col = index};
            printf(" %g", tr_pto_execute(k, &get, site));
        }
        putchar('\n');
    }
    tr_pipe_barrier_at(k, TR_PIPE_ALL, site);
}

/* ---- FIFOs ---- */

/* A split slot holds whole tiles, and a pop takes whatever region was pushed. */
static void pass_tile(tr_ctx *k, const tr_fifo *fifo, tr_pto_tile tile, bool pops,
                      const char *site) {
    if (pops || fifo->split != TR_UNSPLIT) {
        tile.valid_rows = tile.rows;
        tile.valid_cols = tile.cols;
    }
    const int kept = tiles_made(k);
    (pops ? tr_pop_at : tr_push_at)(k, fifo, place(k, &tile, site), site);
    release_tiles(k, kept);
}

void tr_pto_push(tr_ctx *k, const tr_fifo *fifo, const tr_pto_tile *tile, const char *site) {
    pass_tile(k, fifo, *tile, false, site);
}

void tr_pto_pop(tr_ctx *k, const tr_fifo *fifo, const tr_pto_tile *tile, const char *site) {
    pass_tile(k, fifo, *tile, true, site);
}

static void check_arrival(tr_ctx *k, tr_pipe arrival, const char *site) {
    if ((unsigned)arrival >= TR_PIPE_ALL)
        tr_fail(k, "%s: %d is no pipe", site, (int)arrival);
}

void tr_pto_pass(tr_ctx *k, const tr_fifo *fifo, const tr_pto_tile *tile, int64_t offset,
                 int64_t pitch, tr_pipe arrival, const char *site) {
    check_arrival(k, arrival, site);
    const int kept = tiles_made(k);
    fifo_pass(k, fifo, has_region(tile) ? place(k, tile, site) : NULL,
              (slot_place){offset, pitch, arrival}, site);
    release_tiles(k, kept);
}

void tr_pto_receive(tr_ctx *k, const tr_fifo *fifo, const tr_pto_tile *tile, tr_pipe arrival,
                    const char *site) {
    tr_pto_tile whole = *tile;
    whole.valid_rows = whole.rows;
    whole.valid_cols = whole.cols;
    const int64_t half = whole.cols * (fifo->split == TR_SPLIT_ROWS ? whole.rows : 1);
    tr_pto_pass(k, fifo, &whole, tr_lane(k) * half * tr_dtype_size(whole.dtype), fifo->cols,
                arrival, site);
}

void tr_pto_free(tr_ctx *k, const tr_fifo *fifo, tr_pipe arrival, const char *site) {
    check_arrival(k, arrival, site);
    fifo_free(k, fifo, arrival, site);
}

/* ---- Communication ---- */

void tr_pto_transfer(tr_ctx *k, tr_transfer_kind kind, const tr_pto_view *to,
                     const tr_pto_view *from, const tr_pto_tile *staging, const tr_pto_tile *second,
                     const char *site) {
    if (is_empty(to) || is_empty(from))
        return;
    const tr_tensor target = tensor_of(k, to, site), source = tensor_of(k, from, site);
    const int kept = tiles_made(k);
    tr_tile *first = place(k, staging, site);
    tr_transfer_at(k, kind, &target, &source, first, second ? place(k, second, site) : NULL, site);
    release_tiles(k, kept);
}

tr_event tr_pto_copy_async(tr_ctx *k, tr_transfer_kind kind, const tr_pto_view *to,
                           const tr_pto_view *from, const char *site) {
    if (is_empty(to) || is_empty(from))
        tr_fail(k, "%s: an asynchronous copy cannot be empty", site);
    const tr_tensor target = tensor_of(k, to, site), source = tensor_of(k, from, site);
    return (kind == TR_FETCH ? tr_fetch_async_at : tr_put_async_at)(k, &target, &source, site);
}

static tr_tensor signals_of(tr_ctx *k, const tr_pto_view *v, const char *site) {
    if (is_empty(v))
        tr_fail(k, "%s: the view of the signal is empty", site);
    return tensor_of(k, v, site);
}

void tr_pto_notify(tr_ctx *k, const tr_pto_view *signal, tr_update update, int64_t value,
                   const char *site) {
    tr_notify_at(k, signals_of(k, signal, site).data, update, (int32_t)value, site);
}

bool tr_pto_await(tr_ctx *k, const tr_pto_view *signals, tr_compare compare, int64_t value,
                  bool blocks, const char *site) {
    const tr_tensor t = signals_of(k, signals, site);
    for (int64_t i = 0;; i++) {
        const int32_t *signal = t.data;
        int64_t rest = i;
        for (int d = t.rank - 1; d >= 0; rest /= t.shape[d--])
            signal += rest % t.shape[d] * t.stride[d];
        if (rest > 0)
            return true;
        if (blocks)
            tr_await_at(k, signal, compare, (int32_t)value, site);
        else if (!tr_test_at(k, signal, compare, (int32_t)value, site))
            return false;
    }
}
