#include "tile/owed.h"

#include "base/vector.h"
#include "tile/instruction.h"

/* Less than this is quicker to copy than to keep track of. */
enum { LEAST_OWED_BYTES = 512 };

static void cancel(owed_copies *owed, int i) { owed->items[i] = owed->items[--owed->count]; }

static void settle(core_state *core, int i) {
    const owed_copy *copy = &core->owed.items[i];
    core->math[TR_TMOV]((const matrix[]){copy->to, copy->from}, &core->workspace);
    cancel(&core->owed, i);
}

void owed_settle_all(core_state *core) {
    while (core->owed.count > 0)
        settle(core, 0);
}

/* If `part` is a box of the copy's elements, turned or not, finds that box in the lender. */
static bool find_in_lender(const owed_copy *copy, const matrix *part, matrix *found) {
    const bool is_turned = is_by_columns(part);
    const matrix *to = &copy->to, box = is_turned ? transposed(*part) : *part;
    if (box.dtype != to->dtype || box.col_stride != 1 || box.data < to->data ||
        (box.rows > 1 && box.row_stride != to->row_stride))
        return false;
    int64_t row = 0, col = 0;
    if (box.data != to->data) {
        const int64_t offset = (box.data - to->data) / MAX(tr_dtype_size(to->dtype), 1);
        row = offset / to->row_stride;
        col = offset % to->row_stride;
    }
    if (row + box.rows > to->rows || col + box.cols > to->cols)
        return false;
    *found = window_of(&copy->from, row, col, box.rows, box.cols);
    *found = is_turned ? transposed(*found) : *found;
    return true;
}

static void prepare_source(core_state *core, const instruction_rule *rule, decoded *d, int i) {
    const byte_range bytes = matrix_bytes(&d->operands[i]);
    const bool any_strides = rule->pipe == PIPE_BY_ROUTE;
    const bool either_side = rule->pipe == TR_PIPE_M;
    for (int n = core->owed.count - 1; n >= 0; n--) {
        if (!ranges_meet(core->owed.items[n].bytes, bytes))
            continue;
        matrix lent;
        /* The math of a shuffled source may count on the tile's own strides. */
        if (find_in_lender(&core->owed.items[n], &d->operands[i], &lent) &&
            (any_strides ||
             (!rule->operands[i].shuffled && (either_side || lent.col_stride == 1)))) {
            d->operands[i] = lent;
            return;
        }
        settle(core, n);
    }
}

static bool overwrites(const matrix *result, byte_range bytes, const owed_copy *copy) {
    const matrix runs = is_by_columns(result) ? transposed(*result) : *result;
    if (bytes.begin > copy->bytes.begin || bytes.end < copy->bytes.end)
        return false;
    return is_dense(&runs) ||
           (runs.data == copy->to.data && runs.dtype == copy->to.dtype &&
            runs.row_stride == copy->to.row_stride && runs.cols >= copy->to.cols);
}

void owed_prepare(core_state *core, const instruction_rule *rule, decoded *d) {
    for (int i = 1; i < TR_MAX_OPERANDS; i++)
        if (d->tiles[i] && rule->operands[i].access & READS)
            prepare_source(core, rule, d, i);
    if (!d->tiles[0] || !(rule->operands[0].access & WRITES))
        return;
    const byte_range bytes = matrix_bytes(&d->operands[0]);
    for (int n = core->owed.count - 1; n >= 0; n--) {
        if (!ranges_meet(core->owed.items[n].bytes, bytes))
            continue;
        if (rule->operands[0].access == WRITES &&
            overwrites(&d->operands[0], bytes, &core->owed.items[n]))
            cancel(&core->owed, n);
        else
            settle(core, n);
    }
}

/* Kernels written for the chip give no hints. One that walks through an argument will go on. */
static void fetch_ahead(core_state *core, matrix loaded) {
    prefetch_add(&core->workspace.prefetch, loaded);
    const byte_range bytes = matrix_bytes(&loaded);
    const uintptr_t next_end = 2 * bytes.end - bytes.begin;
    for (int i = 0; i < core->lenders.count && is_dense(&loaded); i++) {
        if (core->lenders.inputs[i].streamed != bytes.begin)
            continue;
        core->lenders.inputs[i].streamed = bytes.end;
        if (next_end <= core->lenders.inputs[i].bytes.end)
            prefetch_add_hint(&core->workspace.prefetch, bytes.end, next_end);
        return;
    }
}

bool owed_add(core_state *core, const decoded *d) {
    const matrix *to = &d->operands[0], *from = &d->operands[1];
    if (to->dtype != from->dtype || d->tiles[0]->buffer == TR_BIAS ||
        to->rows * to->cols * tr_dtype_size(to->dtype) < LEAST_OWED_BYTES ||
        (from->col_stride != 1 && from->row_stride != 1) || !borrow_allowed(&core->lenders, from))
        return false;
    if (core->owed.count == MAX_OWED_COPIES)
        settle(core, 0);
    const bool turns = is_by_columns(to);
    core->owed.items[core->owed.count++] = (owed_copy){
        turns ? transposed(*to) : *to, turns ? transposed(*from) : *from, matrix_bytes(to)};
    if (!d->tiles[1] && d->tiles[0]->buffer == TR_L1)
        fetch_ahead(core, is_by_columns(from) ? transposed(*from) : *from);
    return true;
}
