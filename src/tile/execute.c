/* tr_execute, through which every instruction passes: decode() checks it against its row of the
 * table and finds the exact elements that it reads and writes, and perform() does the work. */
#include "tile/instruction.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

static const instruction_rule rules[TR_OPCODE_COUNT] = {
#define INSTRUCTION(opcode, name, math, pipe, cost, operands)                                      \
    [TR_##opcode] = {"tr_" #name, pipe, cost, {operands}},
#include "tile/instructions.def"
};

static const route routes[] = {
    {GLOBAL_MEMORY, TR_UB, TR_PIPE_MTE2, 100.9F, false},
    {TR_UB, GLOBAL_MEMORY, TR_PIPE_MTE3, 188.46F, false},
    {GLOBAL_MEMORY, TR_L1, TR_PIPE_MTE2, 135, false},
    {TR_L1, TR_L0A, TR_PIPE_MTE1, 441, false},
    {TR_L1, TR_L0B, TR_PIPE_MTE1, 220.5F, false},
    {TR_L0C, GLOBAL_MEMORY, TR_PIPE_FIX, 70, true},
    {TR_UB, TR_UB, TR_PIPE_V, 1024, false},
    {TR_L1, GLOBAL_MEMORY, TR_PIPE_MTE3, 32, false},
    {TR_L1, TR_BIAS, TR_PIPE_MTE1, 220.5F, false},
};

/* ---- Messages ---- */

static __attribute__((noreturn, cold, format(printf, 3, 4))) void
refuse(tr_ctx *k, const tr_instruction *in, const char *format, ...) {
    char cause[256];
    va_list values;
    va_start(values, format);
    (void)vsnprintf(cause, sizeof cause, format, values);
    va_end(values);
    tr_fail(k, "%s at %s: %s", rules[in->opcode].name, in->site ? in->site : "?", cause);
}

/* Refuses with "a is in L1, but must be in L0A or L0B", or the same about dtypes. */
static __attribute__((noreturn, cold)) void refuse_member(tr_ctx *k, const tr_instruction *in,
                                                          const char *operand, unsigned allowed,
                                                          int actual, const char *(*name)(int)) {
    char list[64] = "";
    for (int member = 0, length = 0; allowed >> member; member++)
        if (allowed & BIT(member))
            length += snprintf(list + length, sizeof list - (size_t)length, "%s%s",
                               length ? " or " : "", name(member));
    refuse(k, in, "%s is in %s, but must be in %s", operand, name(actual), list);
}

static __attribute__((noreturn, cold)) void refuse_unwritten(tr_ctx *k, const tr_instruction *in,
                                                             const operand_rule *operand) {
    refuse(k, in, "%s is read, but nothing has written its valid region", operand->name);
}

static const char *name_of_buffer(int buffer) { return buffer_name((tr_buffer)buffer); }
static const char *name_of_dtype(int dtype) { return tr_dtype_name((tr_dtype)dtype); }

#define SIZE "%" PRId64 "x%" PRId64

/* ---- Decoding ---- */

static int64_t smaller(int64_t a, int64_t b) { return a < b ? a : b; }

/* The part of the tensor that a load or store of this tile touches. */
INLINE matrix tensor_window(tr_ctx *k, const tr_instruction *in, const tr_tile *tile, bool loads) {
    const tr_tensor *t = in->tensor;
    char why[160];
    if (!t)
        refuse(k, in, "the tensor is NULL");
    if (t->fault && !tr_valid(t, why, sizeof why))
        refuse(k, in, "the tensor is an invalid view: %s", why);
    if (t->rank != 1 && t->rank != 2)
        refuse(k, in, "the tensor has %d dimensions, not 1 or 2", t->rank);

    matrix m = {t->data, t->shape[0], t->shape[1], t->stride[0], t->stride[1], t->dtype};
    if (t->rank == 1 && tile->cols == 1)
        m = (matrix){t->data, t->shape[0], 1, t->stride[0], 1, t->dtype};
    else if (t->rank == 1)
        m = (matrix){t->data, 1, t->shape[0], 0, t->stride[0], t->dtype};
    if (in->row < 0 || in->row >= m.rows || in->col < 0 || in->col >= m.cols)
        refuse(k, in, "(%" PRId64 ", %" PRId64 ") is outside the " SIZE " tensor", in->row, in->col,
               m.rows, m.cols);

    const int64_t rows = loads ? smaller(tile->rows, m.rows - in->row) : tile->contents.rows;
    const int64_t cols = loads ? smaller(tile->cols, m.cols - in->col) : tile->contents.cols;
    if (rows > m.rows - in->row || cols > m.cols - in->col)
        refuse(k, in, SIZE " elements at (%" PRId64 ", %" PRId64 ") overrun the " SIZE " tensor",
               rows, cols, in->row, in->col, m.rows, m.cols);
    return (matrix){
        matrix_at(&m, in->row, in->col), rows, cols, m.row_stride, m.col_stride, m.dtype};
}

INLINE void find_tiles(tr_ctx *k, const tr_instruction *in, const instruction_rule *rule,
                       decoded *d) {
    int given = 0;
    UNROLL for (int i = 0; i < TR_MAX_OPERANDS; i++) {
        const operand_rule *operand = &rule->operands[i];
        d->tiles[i] = NULL;
        if (!(operand->places & (BIT(BUFFER_COUNT) - 1)))
            continue;
        tr_tile *tile = d->tiles[i] = in->tiles[given++];
        if (!owns_tile(core_state_of(k), tile))
            refuse(k, in, "%s is not a tile that this kernel call made", operand->name);
        if (!(operand->places & BIT(tile->buffer)))
            refuse_member(k, in, operand->name, operand->places, tile->buffer, name_of_buffer);
        if (operand->access & READS && !tile->written && !local_memory_of(k)->shadow)
            refuse_unwritten(k, in, operand);
        d->operands[i] = tile->contents;
    }
}

/* A scalar becomes a 1x1 operand, so that the math treats it like a column. */
INLINE void find_other_operands(tr_ctx *k, const tr_instruction *in, const instruction_rule *rule,
                                decoded *d) {
    UNROLL for (int i = 0; i < TR_MAX_OPERANDS; i++) {
        const operand_rule *operand = &rule->operands[i];
        if (operand->places == BIT(GLOBAL_MEMORY)) {
            d->operands[i] = tensor_window(k, in, in->tiles[0], operand->access == READS);
        } else if (operand->places == BIT(IMMEDIATE)) {
            d->operands[i] = (matrix){(char *)&d->scalar, 1, 1, 0, 0, d->operands[0].dtype};
            d->scalar = (float)in->scalar;
            if (d->operands[i].dtype != TR_F32 && FLOATS & BIT(d->operands[i].dtype))
                tr_from_double(d->operands[i].dtype, &d->scalar, in->scalar);
        }
    }
}

INLINE void check_dtypes(tr_ctx *k, const tr_instruction *in, const instruction_rule *rule,
                         const decoded *d) {
    int first = -1;
    UNROLL for (int i = 0; i < TR_MAX_OPERANDS; i++) {
        const operand_rule *operand = &rule->operands[i];
        if (!operand->name)
            continue;
        const tr_dtype dtype = d->operands[i].dtype;
        if (operand->dtypes != ANY_DTYPE && !(operand->dtypes & BIT(dtype)))
            refuse_member(k, in, operand->name, operand->dtypes, dtype, name_of_dtype);
        if (operand->own_dtype)
            continue;
        if (first < 0)
            first = i;
        if (dtype != d->operands[first].dtype)
            refuse(k, in, "%s is %s, but %s is %s", rule->operands[first].name,
                   tr_dtype_name(d->operands[first].dtype), operand->name, tr_dtype_name(dtype));
    }
}

INLINE void check_route(tr_ctx *k, const tr_instruction *in, decoded *d) {
    const int to = d->tiles[0] ? (int)d->tiles[0]->buffer : GLOBAL_MEMORY;
    const int from = d->tiles[1] ? (int)d->tiles[1]->buffer : GLOBAL_MEMORY;
    const tr_dtype to_dtype = d->operands[0].dtype, from_dtype = d->operands[1].dtype;
    for (const route *r = routes; r < routes + sizeof routes / sizeof *routes; r++) {
        if (r->from != from || r->to != to)
            continue;
        if (to_dtype != from_dtype &&
            !(r->converts && from_dtype == TR_F32 && (to_dtype == TR_F16 || to_dtype == TR_BF16)))
            refuse(k, in, "it cannot turn %s into %s", tr_dtype_name(from_dtype),
                   tr_dtype_name(to_dtype));
        d->route = r;
        return;
    }
    refuse(k, in, "the chip has no path from %s to %s", name_of_buffer(from), name_of_buffer(to));
}

/* Checks that the valid regions agree, and gives the result its own. */
INLINE void match_shapes(tr_ctx *k, const tr_instruction *in, const instruction_rule *rule,
                         decoded *d) {
    int64_t sides[SIDE_COUNT] = {[ONE] = 1};
    UNROLL for (int step = 1; step <= TR_MAX_OPERANDS; step++) {
        const int i = step % TR_MAX_OPERANDS; /* the result last, so that it takes the blame */
        const operand_rule *operand = &rule->operands[i];
        const matrix *m = &d->operands[i];
        if (!operand->name)
            continue;
        if (!sides[operand->rows])
            sides[operand->rows] = m->rows;
        if (!sides[operand->cols])
            sides[operand->cols] = m->cols;
        if (operand->access & READS &&
            (m->rows != sides[operand->rows] || m->cols != sides[operand->cols]))
            refuse(k, in, "the valid region of %s is " SIZE ", but must be " SIZE, operand->name,
                   m->rows, m->cols, sides[operand->rows], sides[operand->cols]);
    }
    const tr_tile *tile = d->tiles[0];
    const int64_t rows = sides[rule->operands[0].rows], cols = sides[rule->operands[0].cols];
    if (!tile)
        return;
    if (rows > tile->rows || cols > tile->cols)
        refuse(k, in, "the " SIZE " result does not fit its " SIZE " tile", rows, cols, tile->rows,
               tile->cols);
    d->operands[0] = tile_storage(tile, rows, cols, false);
}

INLINE bool is_in_cube(const tr_tile *tile) {
    return tile->buffer != TR_UB && tile->buffer != TR_BIAS;
}

INLINE void decode(tr_ctx *k, const tr_instruction *in, const instruction_rule *rule, decoded *d) {
    find_tiles(k, in, rule, d);
    find_other_operands(k, in, rule, d);
    check_dtypes(k, in, rule, d);
    match_shapes(k, in, rule, d);
    if (rule->pipe != PIPE_BY_ROUTE)
        return;
    check_route(k, in, d);
    if (rule->operands[0].rows != rule->operands[1].rows)
        d->operands[1] = transposed(d->operands[1]);
    const tr_tile *tile = d->tiles[0];
    if (tile && is_in_cube(tile) && tile->rows > 1 && is_by_columns(&d->operands[1]))
        d->operands[0] = tile_storage(tile, d->operands[0].rows, d->operands[0].cols, true);
}

/* ---- Performing ---- */

/* Points the result of a load or move at its source, if it may, so that nothing is copied. */
INLINE bool try_borrowing(core_state *core, decoded *d) {
    const tr_tile *tile = d->tiles[0], *source_tile = d->tiles[1];
    const matrix *source = &d->operands[1];
    const bool in_cube = is_in_cube(tile), by_columns = is_by_columns(&d->operands[0]);

    /* A loan must have just the orientation that a copy would, or products would round apart. */
    if (!by_columns && (source->col_stride != 1 || (in_cube && source->row_stride == 1)))
        return false;
    if (source_tile ? source->data == source_tile->storage
                    : !borrow_allowed(&core->lenders, source))
        return false;
    if (!source_tile && tile->buffer == TR_L1)
        prefetch_add(&core->workspace.prefetch, by_columns ? transposed(*source) : *source);
    d->operands[0] = *source;
    return true;
}

/* The checker speaks first, since it knows more. What it lets pass must still run on `cpu`. */
static __attribute__((noinline)) void simulate(tr_ctx *k, const tr_instruction *in,
                                               const instruction_rule *rule, const decoded *d) {
    issue(k, in, rule, d);
    for (int i = 0; i < TR_MAX_OPERANDS; i++)
        if (d->tiles[i] && rule->operands[i].access & READS && !d->tiles[i]->written)
            refuse_unwritten(k, in, &rule->operands[i]);
}

INLINE void perform(tr_ctx *k, const tr_instruction *in, const instruction_rule *rule, decoded *d) {
    core_state *core = core_state_of(k);
    tr_tile *result = d->tiles[0];
    if (local_memory_of(k)->pipes)
        simulate(k, in, rule, d);
    if (!result) {
        const int input = borrow_written_input(k, &core->lenders, &d->operands[0]);
        if (input >= 0)
            refuse(k, in, "it writes to argument %d, which the task declares with tr_in", input);
    }
    if (!(result && rule->pipe == PIPE_BY_ROUTE && try_borrowing(core, d)))
        core->math[in->opcode](d->operands, &core->workspace);
    if (result) {
        result->contents = d->operands[0];
        result->written = true;
    }
}

void tr_execute(tr_ctx *k, const tr_instruction *instruction) {
    decoded d;
    /* A case for each row lets the compiler fold the row into the checks. */
    switch (instruction->opcode) {
#define INSTRUCTION(opcode, ...)                                                                   \
    case TR_##opcode:                                                                              \
        decode(k, instruction, &rules[TR_##opcode], &d);                                           \
        perform(k, instruction, &rules[TR_##opcode], &d);                                          \
        return;
#include "tile/instructions.def"
    case TR_OPCODE_COUNT:
        break;
    }
    tr_fail(k, "tr_execute at %s: %d is no opcode", instruction->site ? instruction->site : "?",
            (int)instruction->opcode);
}
