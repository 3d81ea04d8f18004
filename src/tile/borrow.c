#include "tile/borrow.h"

#include "tile/buffers.h"
#include "tile/remote.h"

bool matrices_may_overlap(const matrix *a, const matrix *b) {
    return ranges_meet(matrix_bytes(a), matrix_bytes(b));
}

void borrow_end(core_state *core, tr_tile *tile) {
    const matrix loan = tile->contents;
    if (loan.data == tile->storage)
        return;
    tile->contents = tile_storage(tile, loan.rows, loan.cols, is_by_columns(&loan));
    if (tile->written)
        core->math[TR_TMOV]((const matrix[]){tile->contents, loan}, &core->workspace);
}

static void end_loans(tr_ctx *k) {
    core_state *core = core_state_of(k);
    prefetch_reset(&core->workspace.prefetch);
    owed_settle_all(core);
    for (tr_tile *tile = core->tiles; tile < core->tiles + core->tile_count; tile++)
        borrow_end(core, tile);
}

void borrow_begin(tr_ctx *k, lenders *found, bool has_windows) {
    byte_range writable[TR_MAX_ARGS];
    int writable_count = 0, input_count = 0;
    for (int i = 0, count = tr_arg_count(k); i < count; i++) {
        const tr_arg_kind kind = local_arg_kind(k, i);
        if (kind == TR_ARG_IN) {
            found->inputs[input_count].bytes = tensor_bytes(tr_arg_tensor(k, i));
            found->inputs[input_count].streamed = found->inputs[input_count].bytes.begin;
            found->inputs[input_count++].argument = i;
        } else if (kind == TR_ARG_OUT || kind == TR_ARG_INOUT || kind == TR_ARG_NODEP) {
            writable[writable_count++] = tensor_bytes(tr_arg_tensor(k, i));
        }
    }
    /* Bounding ranges are cheap to compare, and a false alarm costs only a copy. */
    found->count = 0;
    for (int i = 0; i < input_count; i++) {
        window_part part;
        bool constant = !has_windows || !found->inputs[i].bytes.end ||
                        !remote.find(runtime_of(k), found->inputs[i].bytes, &part);
        for (int w = 0; w < writable_count; w++)
            constant &= !ranges_meet(found->inputs[i].bytes, writable[w]);
        if (constant)
            found->inputs[found->count++] = found->inputs[i];
    }
    local_memory_of(k)->before_sync = end_loans;
}

int borrow_viewed_input(tr_ctx *k, const lenders *from, const tr_tensor *target) {
    const byte_range written = tensor_bytes(target);
    for (int i = 0; i < from->count; i++)
        if (ranges_meet(from->inputs[i].bytes, written) &&
            tr_overlap(target, tr_arg_tensor(k, from->inputs[i].argument)))
            return from->inputs[i].argument;
    return -1;
}

void tr_prefetch(tr_ctx *k, const tr_tensor *tensor) {
    core_state *core = core_state_of(k);
    if (!core || !tensor || tensor->fault)
        return;
    const byte_range bytes = tensor_bytes(tensor);
    if (bytes.end - bytes.begin <=
        (uintptr_t)(tr_element_count(tensor) * tr_dtype_size(tensor->dtype)))
        prefetch_add_hint(&core->workspace.prefetch, bytes.begin, bytes.end);
}
