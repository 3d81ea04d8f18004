#include "tile/fit.h"

#include "base/vector.h"

#include <string.h>

enum { RUN_MULTIPLE = 64, MAX_MERGES = 255 };

/* Narrows an operand to the part at (row, col). With aliases, all of a tile holds data. */
static void take_part(tr_ctx *k, const tr_instruction *in, decoded *d, int i, int64_t rows,
                      int64_t cols) {
    const tr_tile *tile = d->tiles[i];
    const bool whole = core_state_of(k)->has_aliases;
    const int64_t height = whole ? tile->rows : tile->contents.rows;
    const int64_t width = whole ? tile->cols : tile->contents.cols;
    if (in->row < 0 || in->col < 0 || in->row > height - rows || in->col > width - cols)
        refuse(k, in, "the " SIZE " part at (%" PRId64 ", %" PRId64 ") is outside the " SIZE " %s",
               rows, cols, in->row, in->col, height, width, whole ? "tile" : "valid region");
    d->operands[i] = window_of(&tile->contents, in->row, in->col, rows, cols);
}

static void end_loan(tr_ctx *k, decoded *d, int i) {
    borrow_end(core_state_of(k), d->tiles[i]);
    d->operands[i] = d->tiles[i]->contents;
}

void fit_store_add(tr_ctx *k, const tr_instruction *in, decoded *d) {
    if ((uintptr_t)d->operands[0].data & (uintptr_t)(tr_dtype_size(d->operands[0].dtype) - 1))
        refuse(k, in, "the tensor's elements are misaligned, so adding cannot be atomic");
}

void fit_extract(tr_ctx *k, const tr_instruction *in, decoded *d) {
    take_part(k, in, d, 1, d->operands[0].rows, d->operands[0].cols);
}

void fit_get(tr_ctx *k, const tr_instruction *in, decoded *d) { take_part(k, in, d, 1, 1, 1); }

void fit_set(tr_ctx *k, const tr_instruction *in, decoded *d) {
    end_loan(k, d, 0);
    take_part(k, in, d, 0, 1, 1);
}

void fit_convert(tr_ctx *k, const tr_instruction *in, decoded *d) {
    (void)d;
    if ((unsigned)(in->mode & ~TR_WRAPPING) > TR_ROUND_ODD)
        refuse(k, in, "%d is no rounding", in->mode);
}

void fit_compare(tr_ctx *k, const tr_instruction *in, decoded *d) {
    if ((unsigned)in->mode > TR_LE)
        refuse(k, in, "%d is no comparison", in->mode);
    size_result(k, in, d, d->operands[1].rows, count_of(d->operands[1].cols, 8));
}

void fit_where(tr_ctx *k, const tr_instruction *in, decoded *d) {
    const int64_t cols = d->operands[0].cols, bytes = count_of(cols, 8);
    if (d->operands[1].cols != bytes)
        refuse(k, in, "the mask has %" PRId64 " valid columns, but %" PRId64 " bits need %" PRId64,
               d->operands[1].cols, cols, bytes);
}

void fit_fill_pad(tr_ctx *k, const tr_instruction *in, decoded *d) {
    tr_tile *to = d->tiles[0];
    const matrix *from = &d->operands[1];
    if (from->rows > to->rows || from->cols > to->cols)
        refuse(k, in, "the " SIZE " source does not fit the " SIZE " result", from->rows,
               from->cols, to->rows, to->cols);
    bool by_columns = to->column_major;
    if (to == d->tiles[1]) {
        end_loan(k, d, 1);
        by_columns = is_by_columns(from);
    }
    d->operands[0] = tile_storage(to, to->rows, to->cols, by_columns);
    if (pads_a_load(in)) {
        const int64_t block = 32 / MAX(tr_dtype_size(from->dtype), 1);
        const bool down = by_columns || to->cols == 1;
        matrix *padded = &d->operands[0];
        padded->rows = down ? MIN(to->rows, count_of(from->rows, block) * block) : from->rows;
        padded->cols = down ? from->cols : MIN(to->cols, count_of(from->cols, block) * block);
    }
    if (to->buffer == TR_L1 && !pads_in_place(d))
        refuse(k, in, "a tile in L1 can only be padded in place");
}

void fit_sequence(tr_ctx *k, const tr_instruction *in, decoded *d) {
    if (in->mode != 1 && in->mode != -1)
        refuse(k, in, "the step is %d, but must be 1 or -1", in->mode);
    if (d->tiles[0]->column_major)
        refuse(k, in, "the result is column-major, but must be row-major");
}

void fit_reinterpret(tr_ctx *k, const tr_instruction *in, decoded *d) {
    tr_tile *to = d->tiles[0];
    const tr_tile *from = d->tiles[1];
    if (to->buffer != from->buffer || tile_bytes(to) != tile_bytes(from))
        refuse(k, in,
               "the result is %" PRId64 " bytes of %s, but the source is %" PRId64 " bytes of %s",
               tile_bytes(to), buffer_name(to->buffer), tile_bytes(from),
               buffer_name(from->buffer));
    allow_aliases(core_state_of(k));
    tile_relocate(core_state_of(k), to, from->storage);
}

void fit_concat(tr_ctx *k, const tr_instruction *in, decoded *d) {
    size_result(k, in, d, d->operands[1].rows, d->operands[1].cols + d->operands[2].cols);
}

/* In the tile's own storage, an index is simply an offset. */
void fit_gather(tr_ctx *k, const tr_instruction *in, decoded *d) {
    (void)in;
    end_loan(k, d, 1);
}

void check_indices(tr_ctx *k, const tr_instruction *in, const decoded *d) {
    const matrix *from = &d->operands[1], *indices = &d->operands[2];
    const uint32_t pitch = (uint32_t)from->row_stride, end = (uint32_t)from->rows * pitch;
    for (int64_t row = 0; row < indices->rows; row++) {
        const char *next = matrix_at(indices, row, 0);
        for (int64_t col = 0; col < indices->cols; col++) {
            uint32_t index;
            memcpy(&index, next + col * 4, sizeof index);
            if (index >= end || (from->cols < pitch && index % pitch >= from->cols))
                refuse(k, in,
                       "index %.0f, at (%" PRId64 ", %" PRId64 "), is outside the " SIZE
                       " valid region of a tile of %" PRIu32 " columns",
                       tr_to_double(indices->dtype, &index), row, col, from->rows, from->cols,
                       pitch);
        }
    }
}

void fit_gather_every(tr_ctx *k, const tr_instruction *in, decoded *d) {
    matrix *from = &d->operands[1];
    const int64_t first = in->col, step = in->mode;
    const tr_dtype dtype = d->operands[0].dtype;
    if (step != 1 && step != 2 && step != 4)
        refuse(k, in, "the step is %" PRId64 ", but must be 1, 2 or 4", step);
    if (first < 0 || first >= at_most(step, from->cols))
        refuse(k, in, "the first column is %" PRId64 ", but must be 0 to %" PRId64, first,
               at_most(step, from->cols) - 1);
    if (tr_dtype_size(dtype) != tr_dtype_size(from->dtype))
        refuse(k, in, "it cannot turn %s into %s", tr_dtype_name(from->dtype),
               tr_dtype_name(dtype));
    *from = (matrix){matrix_at(from, 0, first), from->rows, count_of(from->cols - first, step),
                     from->row_stride,          step,       dtype};
    size_result(k, in, d, from->rows, from->cols);
}

static int64_t cols_per_pair(const matrix *m) { return m->dtype == TR_F32 ? 2 : 4; }

void fit_sort32(tr_ctx *k, const tr_instruction *in, decoded *d) {
    const matrix *values = &d->operands[1];
    matrix *indices = &d->operands[2];
    if (indices->rows != 1 && indices->rows != values->rows)
        refuse(k, in, "the index tile has %" PRId64 " valid rows, but must have 1 or %" PRId64,
               indices->rows, values->rows);
    if (indices->rows == 1)
        indices->row_stride = 0;
    size_result(k, in, d, values->rows, values->cols * cols_per_pair(values));
}

void fit_merge_runs(tr_ctx *k, const tr_instruction *in, decoded *d) {
    const int64_t run = in->mode, cols = d->operands[1].cols;
    if (run < 1 || run % RUN_MULTIPLE)
        refuse(k, in, "a run is %" PRId64 " columns, but must be a positive multiple of 64", run);
    if (cols % (MERGE_WAYS * run) || cols / (MERGE_WAYS * run) > MAX_MERGES)
        refuse(k, in, "%" PRId64 " columns are not 1 to 255 groups of four runs of %" PRId64, cols,
               run);
}

void fit_merge(tr_ctx *k, const tr_instruction *in, decoded *d) {
    const int64_t pair = cols_per_pair(&d->operands[0]);
    int64_t total = 0;
    for (const matrix *list = d->operands + 1; list <= d->operands + MERGE_WAYS; list++) {
        if (list->cols % pair)
            refuse(k, in, "%" PRId64 " columns of %s are not whole pairs", list->cols,
                   tr_dtype_name(list->dtype));
        total += list->cols;
    }
    if (d->tiles[0]->cols < pair)
        refuse(k, in, "the result has no room for a pair");
    size_result(k, in, d, 1, at_most(total, d->tiles[0]->cols));
}

static void check_scales(tr_ctx *k, const tr_instruction *in, const matrix *scales, int64_t lines,
                         int64_t depth) {
    const int64_t rows = count_of(lines, FRACTAL_SIDE), cols = count_of(depth, 64) * 32;
    if (scales->rows < rows || scales->cols < cols)
        refuse(k, in, "a tile of scales has a valid region of " SIZE ", but needs " SIZE,
               scales->rows, scales->cols, rows, cols);
}

void fit_matmul_mx(tr_ctx *k, const tr_instruction *in, decoded *d) {
    const tr_mx_format of_a = mx_format_of(in->mode, 0), of_b = mx_format_of(in->mode, 1);
    if (in->mode < 0 || of_a > TR_E2M1 || of_b > TR_E2M1)
        refuse(k, in, "%d is no pair of formats", in->mode);
    const matrix *c = &d->operands[0], *a = &d->operands[1], *b = &d->operands[2];
    const int64_t depth = a->cols * (of_a == TR_E2M1 ? 2 : 1);
    const int64_t cols = b->cols * (of_b == TR_E2M1 ? 2 : 1);
    if (b->rows != depth)
        refuse(k, in, "a has %" PRId64 " columns, but b has %" PRId64 " rows", depth, b->rows);
    if (in->opcode == TR_TMATMUL_MX_ACC && c->cols != cols)
        refuse(k, in, "c has %" PRId64 " columns, but b has %" PRId64, c->cols, cols);
    check_scales(k, in, &d->operands[3], a->rows, depth);
    check_scales(k, in, &d->operands[4], cols, depth);
    size_result(k, in, d, a->rows, cols);
}
