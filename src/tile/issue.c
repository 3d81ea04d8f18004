/* Describes an instruction to a simulated core: its pipe, its cost and the bytes that it touches.
 */
#include "tile/check/issued.h"
#include "tile/chip.h"
#include "tile/instruction.h"

#pragma weak check_instruction /* check/ is built only once it is whole */

enum { REPEAT_BYTES = 256, RAGGED_CYCLES = 16, FRACTAL_ROW_BYTES = 32 };

static int64_t count_of(int64_t total, int64_t each) { return (total + each - 1) / each; }

/* Where an operand is on the chip, which knows nothing of loans. */
static matrix chip_elements(const decoded *d, int i) {
    const tr_tile *tile = d->tiles[i];
    if (!tile || i == 0)
        return d->operands[i];
    const matrix *held = &tile->contents;
    return tile_storage(tile, held->rows, held->cols, is_by_columns(held));
}

static void add_touches(tr_ctx *k, const instruction_rule *rule, const decoded *d, issued *out) {
    const core_state *core = core_state_of(k);
    out->touch_count = 0;
    for (int i = 0; i < TR_MAX_OPERANDS && rule->operands[i].name; i++) {
        const operand_rule *operand = &rule->operands[i];
        const tr_tile *tile = d->tiles[i];
        if (operand->places == BIT(IMMEDIATE))
            continue;
        const matrix elements = chip_elements(d, i);
        out->touches[out->touch_count++] =
            (touch){.place = tile ? (int)tile->buffer : PLACE_GLOBAL,
                    .reads = operand->access & READS,
                    .writes = operand->access & WRITES,
                    .elements = elements,
                    .address = tile ? elements.data - core->buffers[tile->buffer].start : 0};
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

void issue(tr_ctx *k, const tr_instruction *in, const instruction_rule *rule, const decoded *d) {
    issued out;
    out.name = rule->name;
    out.site = in->site ? in->site : "?";
    out.pipe = rule->pipe == PIPE_BY_ROUTE ? d->route->pipe : rule->pipe;
    out.startup_cycles = rule->cost.startup;
    add_touches(k, rule, d, &out);
    if (rule->pipe == PIPE_BY_ROUTE)
        out.cycles = copy_cycles(k, d->route, &d->operands[0]);
    else if (rule->pipe == TR_PIPE_M)
        out.cycles = (double)(rule->cost.each * fractal_products(&d->operands[1], &d->operands[2]) +
                              rule->cost.tail);
    else
        out.cycles = vector_cycles(rule, &out);
    check_instruction(k, &out);
}
