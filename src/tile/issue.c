/* Describes an instruction to a simulated core: its pipe, its cost and the bytes that it touches.
 */
#include "tile/check/issued.h"
#include "tile/chip.h"
#include "tile/fit.h"

enum { REPEAT_BYTES = 256, RAGGED_CYCLES = 16, FRACTAL_ROW_BYTES = 32 };

static void add_touch(tr_ctx *k, issued *out, const tr_tile *tile, operand_access access,
                      matrix elements) {
    const core_state *core = core_state_of(k);
    out->touches[out->touch_count++] =
        (touch){.place = tile ? (int)tile->buffer : PLACE_GLOBAL,
                .reads = access & READS,
                .writes = access & WRITES,
                .is_atomic = !tile && access == UPDATES,
                .elements = elements,
                .address = tile ? elements.data - core->buffers[tile->buffer].start : 0};
}

/* Where a source is on the chip, which knows nothing of loans. */
static matrix on_chip(const tr_tile *tile) {
    const matrix *held = &tile->contents;
    return tile_storage(tile, held->rows, held->cols, is_by_columns(held));
}

/* Padding in place leaves the data alone. */
static void touch_padding(tr_ctx *k, const decoded *d, issued *out) {
    const matrix *all = &d->operands[0], *data = &d->operands[1];
    if (data->cols < all->cols)
        add_touch(k, out, d->tiles[0], WRITES,
                  window_of(all, 0, data->cols, data->rows, all->cols - data->cols));
    if (data->rows < all->rows)
        add_touch(k, out, d->tiles[0], WRITES,
                  window_of(all, data->rows, 0, all->rows - data->rows, all->cols));
}

static void touch_operands(tr_ctx *k, const tr_instruction *in, const decoded *d, issued *out) {
    const instruction_rule *rule = rule_of(in->opcode);
    for (int i = 0; i < TR_MAX_OPERANDS; i++) {
        const operand_rule *operand = &rule->operands[i];
        const tr_tile *tile = d->tiles[i];
        if (operand->access == UNTOUCHED || (!tile && operand->places != BIT(GLOBAL_MEMORY)))
            continue;
        matrix elements = tile && i > 0 ? on_chip(tile) : d->operands[i];
        if (i > 0 && operand->rows == PART)
            elements =
                window_of(&elements, in->row, in->col, d->operands[i].rows, d->operands[i].cols);
        add_touch(k, out, tile, operand->access, elements);
    }
}

static int64_t fractal_products(const matrix *a, const matrix *b) {
    return count_of(a->rows, FRACTAL_SIDE) * count_of(b->cols, FRACTAL_SIDE) *
           count_of(a->cols * tr_dtype_size(a->dtype), FRACTAL_ROW_BYTES) *
           (a->dtype == TR_F32 ? 2 : 1);
}

/* The largest operand sets the count. Rows with gaps between them cannot share a repeat. */
static double vector_cycles(const instruction_rule *rule, const issued *described) {
    int64_t repeats = 1;
    bool is_ragged = false;
    for (const touch *t = described->touches; t < described->touches + described->touch_count;
         t++) {
        const matrix *m = &t->elements;
        const int64_t row_bytes = m->cols * tr_dtype_size(m->dtype);
        const int64_t needed = is_dense(m) ? count_of(m->rows * row_bytes, REPEAT_BYTES)
                                           : m->rows * count_of(row_bytes, REPEAT_BYTES);
        repeats = needed > repeats ? needed : repeats;
        is_ragged |= !is_dense(m) && row_bytes % REPEAT_BYTES;
    }
    const bool is_binary = described->touch_count == 3;
    return (double)(rule->cost.each * repeats + rule->cost.tail +
                    (is_binary && is_ragged ? RAGGED_CYCLES : 0));
}

static double copy_cycles(tr_ctx *k, const route *path, const matrix *to) {
    const chip_spec *chip = local_memory_of(k)->chip ? local_memory_of(k)->chip : &chips[0];
    const double gib = (double)(to->rows * to->cols * tr_dtype_size(to->dtype)) * 0x1p-30;
    return gib / path->gib_per_second * 1e9 * chip->clock_ghz;
}

static tr_pipe pipe_of(const tr_instruction *in, const decoded *d) {
    const instruction_rule *rule = rule_of(in->opcode);
    if (rule->pipe == PIPE_BY_BUFFER)
        return d->tiles[0]->buffer == TR_L1 || pads_a_load(in) ? TR_PIPE_MTE2 : TR_PIPE_V;
    return rule->pipe == PIPE_BY_ROUTE ? d->route->pipe : (tr_pipe)rule->pipe;
}

static double cycles_of(tr_ctx *k, const instruction_rule *rule, const decoded *d,
                        const issued *described) {
    const matrix *result = &d->operands[0];
    switch (rule->pipe) {
    case PIPE_BY_ROUTE:
        return copy_cycles(k, d->route, result);
    case TR_PIPE_M:
        return (double)(rule->cost.each * fractal_products(&d->operands[1], &d->operands[2]) +
                        rule->cost.tail);
    case TR_PIPE_S:
        return (double)(rule->cost.each *
                        (described->touch_count ? result->rows * result->cols : 1));
    default:
        return vector_cycles(rule, described);
    }
}

void issue(tr_ctx *k, const tr_instruction *in, const decoded *d) {
    const instruction_rule *rule = rule_of(in->opcode);
    issued out; /* not cleared as a whole, since most touches stay unused */
    const chunk *part = &core_state_of(k)->chunk;
    out.chunk = part->count ? part : NULL;
    out.name = out.chunk ? part->name : rule->name;
    out.site = in->site ? in->site : "?";
    const local_memory *local = local_memory_of(k);
    out.pipe = local->in_fifo ? (tr_pipe)local->fifo_pipe : pipe_of(in, d);
    out.touch_count = 0;
    if (in->opcode == TR_TFILLPAD && pads_in_place(d))
        touch_padding(k, d, &out);
    else
        touch_operands(k, in, d, &out);
    out.startup_cycles = rule->cost.startup;
    out.cycles = cycles_of(k, rule, d, &out);
    check_instruction(k, &out);
}
