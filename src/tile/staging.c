#include "tile/staging.h"

#include "tile/check/pipes.h"
#include "tile/refusal.h"

/* ---- Arguments ---- */

static bool share_storage(const tr_tile *a, const tr_tile *b) {
    return a->storage < b->storage + tile_bytes(b) && b->storage < a->storage + tile_bytes(a);
}

static void check_tile(tr_ctx *k, const staged_copy *c, const tr_tile *tile) {
    if (!owns_tile(core_state_of(k), tile))
        tr_fail(k, "%s at %s: this kernel call did not make the staging tile", c->name, c->site);
    if (tile->buffer != TR_UB)
        tr_fail(k, "%s at %s: the staging tile is in %s, but must be in UB", c->name, c->site,
                buffer_name(tile->buffer));
    if (tile->contents.dtype != c->to->dtype)
        tr_fail(k, "%s at %s: the staging tile is %s, but the views are %s", c->name, c->site,
                tr_dtype_name(tile->contents.dtype), tr_dtype_name(c->to->dtype));
}

void staged_copy_check(tr_ctx *k, const staged_copy *c) {
    const tr_tile *first = c->tiles[0], *second = c->tiles[1];
    check_tile(k, c, first);
    if (second) {
        check_tile(k, c, second);
        if (share_storage(first, second))
            tr_fail(k, "%s at %s: the two staging tiles share bytes", c->name, c->site);
        if (first->contents.rows != second->contents.rows ||
            first->contents.cols != second->contents.cols)
            tr_fail(k, "%s at %s: the staging tiles are " SIZE " and " SIZE ", but must be alike",
                    c->name, c->site, first->contents.rows, first->contents.cols,
                    second->contents.rows, second->contents.cols);
    }
    if (!(rule_of(c->store)->operands[0].dtypes & BIT(c->to->dtype)))
        tr_fail(k, "%s at %s: it cannot add %s", c->name, c->site, tr_dtype_name(c->to->dtype));
    if (c->store == TR_TSTORE_ADD &&
        (uintptr_t)c->to->data & (uintptr_t)(tr_dtype_size(c->to->dtype) - 1))
        tr_fail(k, "%s at %s: the elements are misaligned, so adding cannot be atomic", c->name,
                c->site);
}

/* ---- A view as a stack of matrices, which are its last two dimensions ---- */

static int64_t plane_count(const tr_tensor *t) {
    int64_t count = 1;
    for (int d = 0; d < t->rank - 2; d++)
        count *= t->shape[d];
    return count;
}

static matrix plane_of(const tr_tensor *t, int64_t index) {
    matrix m = {t->data, 1, 1, 0, 1, t->dtype};
    if (t->rank >= 1) {
        m.cols = t->shape[t->rank - 1];
        m.col_stride = t->stride[t->rank - 1];
    }
    if (t->rank >= 2) {
        m.rows = t->shape[t->rank - 2];
        m.row_stride = t->stride[t->rank - 2];
    }
    for (int d = t->rank - 3; d >= 0; d--) {
        m.data += index % t->shape[d] * t->stride[d] * tr_dtype_size(t->dtype);
        index /= t->shape[d];
    }
    return m;
}

/* ---- On `cpu` ---- */

/* Drops dimensions of one element, and joins those that continue each other in both views. */
static void join_dimensions(tr_tensor *a, tr_tensor *b) {
    int kept = 0;
    for (int d = 0; d < a->rank; d++) {
        const int64_t size = a->shape[d];
        if (size == 1)
            continue;
        const bool continues = kept > 0 && a->stride[kept - 1] == size * a->stride[d] &&
                               b->stride[kept - 1] == size * b->stride[d];
        kept += !continues;
        a->shape[kept - 1] = b->shape[kept - 1] = continues ? a->shape[kept - 1] * size : size;
        a->stride[kept - 1] = a->stride[d];
        b->stride[kept - 1] = b->stride[d];
    }
    a->rank = b->rank = kept;
}

static void copy_directly(core_state *core, const staged_copy *c) {
    tr_tensor to = *c->to, from = *c->from;
    join_dimensions(&to, &from);
    for (int64_t i = 0, planes = plane_count(&to); i < planes; i++)
        core->math[c->store]((const matrix[]){plane_of(&to, i), plane_of(&from, i)},
                             &core->workspace);
}

/* ---- On a chip ---- */

static flag_name loaded_flag(int slot) { return (flag_name){TR_PIPE_MTE2, TR_PIPE_MTE3, slot}; }
static flag_name stored_flag(int slot) { return (flag_name){TR_PIPE_MTE3, TR_PIPE_MTE2, slot}; }

static void copy_chunk(tr_ctx *k, const staged_copy *c, int slot, matrix to, matrix from) {
    pipes *p = k->local.pipes;
    const tr_tensor to_view = matrix_view(&to), from_view = matrix_view(&from);
    tr_execute_transfer(k, TR_TLOAD, c->tiles[slot], &from_view, 0, 0, c->site);
    pipes_set_flag(p, k, loaded_flag(slot), c->site);
    pipes_wait_flag(p, k, loaded_flag(slot), c->site);
    tr_execute_transfer(k, c->store, c->tiles[slot], &to_view, 0, 0, c->site);
    pipes_set_flag(p, k, stored_flag(slot), c->site);
}

/* The last waits hold back MTE2 and not S, so the last store is still in flight on return. */
static void copy_in_chunks(tr_ctx *k, const staged_copy *c) {
    pipes *p = k->local.pipes;
    const int64_t rows = c->tiles[0]->contents.rows, cols = c->tiles[0]->contents.cols;
    const matrix first = plane_of(c->to, 0);
    const int64_t across = count_of(first.cols, cols), down = count_of(first.rows, rows);
    const int64_t count = plane_count(c->to) * down * across;
    const int slots = c->tiles[1] && count > 1 ? 2 : 1;
    for (int slot = 0; slot < slots; slot++) {
        pipes_claim_flag(p, k, loaded_flag(slot), c->name, c->site);
        pipes_claim_flag(p, k, stored_flag(slot), c->name, c->site);
    }
    for (int64_t i = 0; i < count; i++) {
        const int64_t plane = i / across / down, row = i / across % down * rows;
        const int64_t col = i % across * cols;
        const int64_t height = MIN(rows, first.rows - row), width = MIN(cols, first.cols - col);
        const matrix to = plane_of(c->to, plane), from = plane_of(c->from, plane);
        if (i >= slots)
            pipes_wait_flag(p, k, stored_flag((int)(i % slots)), c->site);
        core_state_of(k)->chunk = (chunk){c->name, (uint32_t)(i + 1), (uint32_t)count, c->is_put};
        copy_chunk(k, c, (int)(i % slots), window_of(&to, row, col, height, width),
                   window_of(&from, row, col, height, width));
    }
    core_state_of(k)->chunk = (chunk){0};
    for (int slot = 0; slot < slots; slot++) {
        pipes_wait_flag(p, k, stored_flag(slot), c->site);
        c->tiles[slot]->contents =
            tile_storage(c->tiles[slot], rows, cols, c->tiles[slot]->column_major);
    }
}

void staged_copy_run(tr_ctx *k, const staged_copy *c) {
    if (k->local.pipes)
        copy_in_chunks(k, c);
    else
        copy_directly(core_state_of(k), c);
}

void staged_copy_end(tr_ctx *k, const staged_copy *c) {
    for (int i = 0; i < 2 && c->tiles[i]; i++)
        c->tiles[i]->written = core_state_of(k)->has_aliases;
}
