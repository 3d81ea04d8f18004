/* tr_execute, through which every instruction passes: decode() checks it against its row of the
 * table, and perform() does the work. */
#include "tile/decode.h"
#include "tile/operands.h"
#include "tile/remote.h"

static const instruction_rule rules[TR_OPCODE_COUNT] = {
#define INSTRUCTION(opcode, name, math, pipe, cost, fit, operands)                                 \
    [TR_##opcode] = {"tr_" #name, pipe, cost, fit_##fit, {operands}},
#include "tile/instructions.def"
};

const instruction_rule *rule_of(tr_opcode opcode) { return &rules[opcode]; }

/* Points the result of a load or move at its source, if it may, so that nothing is copied. */
INLINE bool try_borrowing(core_state *core, decoded *d) {
    const tr_tile *tile = d->tiles[0], *source_tile = d->tiles[1];
    const matrix *source = &d->operands[1];
    const bool in_cube = is_in_cube(tile), by_columns = is_by_columns(&d->operands[0]);

    if (core->has_aliases)
        return owed_add(core, d);
    /* A loan must have just the orientation that a copy would, or products would round apart. */
    if (!by_columns && (source->col_stride != 1 || (in_cube && source->row_stride == 1)))
        return false;
    if (source_tile ? source_tile->contents.data == source_tile->storage
                    : !borrow_allowed(&core->lenders, source))
        return false;
    if (!source_tile && tile->buffer == TR_L1)
        prefetch_add(&core->workspace.prefetch, by_columns ? transposed(*source) : *source);
    d->operands[0] = *source;
    return true;
}

static bool are_same_elements(const matrix *a, const matrix *b) {
    return a->data == b->data && a->dtype == b->dtype && a->row_stride == b->row_stride &&
           a->col_stride == b->col_stride;
}

/* Whether writing the result as it is computed could spoil a source. */
static __attribute__((noinline)) bool spoils_a_source(const instruction_rule *rule,
                                                      const decoded *d) {
    const matrix *result = &d->operands[0];
    for (int i = 1; i < TR_MAX_OPERANDS; i++)
        if (d->tiles[i] && matrices_may_overlap(result, &d->operands[i]) &&
            (rule->operands[i].shuffled || !are_same_elements(result, &d->operands[i])))
            return true;
    return false;
}

static __attribute__((noinline)) void compute_aside(core_state *core, tr_opcode opcode,
                                                    decoded *d) {
    const matrix result = d->operands[0];
    d->operands[0].data = core->workspace.aside;
    core->math[opcode](d->operands, &core->workspace);
    core->math[TR_TMOV]((const matrix[]){result, d->operands[0]}, &core->workspace);
    d->operands[0] = result;
}

/* The checker speaks first, since it knows more. What it lets pass must still run on `cpu`. */
static __attribute__((noinline)) void simulate(tr_ctx *k, const tr_instruction *in,
                                               const decoded *d) {
    check_chip_limits(k, in, d);
    issue(k, in, d);
    const operand_rule *operands = rules[in->opcode].operands;
    for (int i = 0; i < TR_MAX_OPERANDS; i++)
        if (d->tiles[i] && operands[i].access & READS && !d->tiles[i]->written)
            refuse_unwritten(k, in, &operands[i]);
}

INLINE void write_tile(core_state *core, tr_opcode opcode, decoded *d) {
    const instruction_rule *rule = &rules[opcode];
    bool may_spoil = core->has_aliases;
    UNROLL for (int i = 1; i < TR_MAX_OPERANDS; i++) {
        may_spoil |= rule->operands[i].shuffled && d->tiles[i] == d->tiles[0];
    }
    if (may_spoil && spoils_a_source(rule, d))
        compute_aside(core, opcode, d);
    else if (rule->pipe != PIPE_BY_ROUTE || !try_borrowing(core, d))
        core->math[opcode](d->operands, &core->workspace);
    if (rule->operands[0].rows != PART)
        d->tiles[0]->contents = d->operands[0];
    d->tiles[0]->written = true;
}

INLINE double perform(tr_ctx *k, const tr_instruction *in, tr_opcode opcode, decoded *d) {
    const operand_rule *result = &rules[opcode].operands[0];
    /* A scalar access to a tensor may come before the kernel has made a tile. */
    core_state *core = core_state_of(k) ? core_state_of(k) : core_state_begin(k);
    UNROLL for (int i = 0; i < 2; i++) {
        if (rules[opcode].operands[i].places == BIT(GLOBAL_MEMORY) &&
            __builtin_expect(core->has_windows, 0) && remote_reach(k, in, d, i))
            return 0;
    }
    if (local_memory_of(k)->pipes)
        simulate(k, in, d);
    if (core->owed.count > 0)
        owed_prepare(core, &rules[opcode], d);
    if (opcode == TR_TGATHER)
        check_indices(k, in, d);
    if (result->places == BIT(GLOBAL_MEMORY)) {
        const int input = borrow_written_input(k, &core->lenders, &d->operands[0]);
        if (input >= 0)
            refuse(k, in, "it writes to argument %d, which the task declares with tr_in", input);
    }
    prefetch_trickle(&core->workspace.prefetch);
    core->workspace.mode = in->mode;
    if (result->places & ANY_BUFFER && result->access & WRITES)
        write_tile(core, opcode, d);
    else
        core->math[opcode](d->operands, &core->workspace);
    return result->places == BIT(IMMEDIATE) ? tr_to_double(d->operands[0].dtype, d->scalar) : 0;
}

/* A function for each row lets the compiler fold the row into the checks. */
#define INSTRUCTION(opcode, name, ...)                                                             \
    static double execute_##name(tr_ctx *k, const tr_instruction *in) {                            \
        decoded d;                                                                                 \
        decode(k, in, &rules[TR_##opcode], &d);                                                    \
        return perform(k, in, TR_##opcode, &d);                                                    \
    }
#include "tile/instructions.def"

static double (*const executors[TR_OPCODE_COUNT])(tr_ctx *, const tr_instruction *) = {
#define INSTRUCTION(opcode, name, ...) [TR_##opcode] = execute_##name,
#include "tile/instructions.def"
};

double tr_execute(tr_ctx *k, const tr_instruction *instruction) {
    if ((unsigned)instruction->opcode >= TR_OPCODE_COUNT)
        tr_fail(k, "tr_execute at %s: %d is no opcode", instruction->site ? instruction->site : "?",
                (int)instruction->opcode);
    return executors[instruction->opcode](k, instruction);
}
