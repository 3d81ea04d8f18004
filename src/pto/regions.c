#include "pto/regions.h"

#include "base/vector.h"

const operand_rule *rule_of_tile(tr_opcode opcode, int i) {
    const operand_rule *operands = rule_of(opcode)->operands;
    for (int j = 0; j < TR_MAX_OPERANDS; j++)
        if (operands[j].places & ANY_BUFFER && i-- == 0)
            return &operands[j];
    return NULL;
}

static void match_side(int64_t *letters, side s, int64_t *valid, int64_t whole) {
    if (s == PART)
        *valid = whole;
    else if (s <= K && letters[s] == INT64_MIN)
        letters[s] = *valid;
    else if (s <= K)
        *valid = letters[s];
}

void match_regions(tr_opcode opcode, tr_pto_tile tiles[TR_MAX_OPERANDS]) {
    const operand_rule *result = rule_of_tile(opcode, 0);
    if (!result)
        return;
    if (opcode == TR_TMOV && tiles[1].rows && tiles[1].buffer == TR_UB) {
        tiles[0].valid_rows = MIN(tiles[0].valid_rows, tiles[1].valid_rows);
        tiles[0].valid_cols = MIN(tiles[0].valid_cols, tiles[1].valid_cols);
    }
    /* A result with both sides of its own leads. Reductions and products follow their sources. */
    const bool result_leads = rule_of(opcode)->pipe != TR_PIPE_M &&
                              (result->rows == M || result->rows == N) &&
                              (result->cols == M || result->cols == N);
    int64_t letters[K + 1] = {[ONE] = 1, [M] = INT64_MIN, [N] = INT64_MIN, [K] = INT64_MIN};
    for (int step = 0; step < TR_MAX_OPERANDS; step++) {
        const int i = (step + !result_leads) % TR_MAX_OPERANDS;
        if (tiles[i].rows == 0)
            continue;
        const operand_rule *rule = rule_of_tile(opcode, i);
        match_side(letters, rule->rows, &tiles[i].valid_rows, tiles[i].rows);
        match_side(letters, rule->cols, &tiles[i].valid_cols, tiles[i].cols);
    }
    if (opcode == TR_TSEL || opcode == TR_TSELS) /* a bit for each column */
        tiles[1].valid_cols = letters[N] / 8 + (letters[N] % 8 > 0);
}

static const tr_opcode plain_forms[] = {TR_TADD, TR_TSUB, TR_TMUL, TR_TDIV};
_Static_assert(TR_TROWEXPANDDIV - TR_TROWEXPANDADD == 3 && TR_TCOLEXPANDDIV - TR_TCOLEXPANDADD == 3,
               "each family goes add, sub, mul, div");

static bool goes_along_rows(tr_opcode opcode) {
    return opcode >= TR_TROWEXPANDADD && opcode <= TR_TROWEXPANDDIV;
}

bool is_expansion(tr_opcode opcode) {
    return goes_along_rows(opcode) || (opcode >= TR_TCOLEXPANDADD && opcode <= TR_TCOLEXPANDDIV);
}

expansion arrange_expansion(tr_opcode opcode, tr_pto_tile tiles[TR_MAX_OPERANDS]) {
    const bool along_rows = goes_along_rows(opcode);
    const bool is_reversed = !tr_pto_covers(&tiles[1], tiles) && tr_pto_covers(&tiles[2], tiles);
    expansion e = {plain_forms[opcode - (along_rows ? TR_TROWEXPANDADD : TR_TCOLEXPANDADD)],
                   .repeated = is_reversed ? 1 : 2};
    const tr_pto_tile source = tiles[e.repeated];
    e.in_blocks = along_rows && source.layout == TR_ROW_MAJOR && source.valid_cols > 1;
    if (e.in_blocks && source.valid_cols != BLOCK_BYTES / MAX(tr_dtype_size(source.dtype), 1))
        e.fault = "the source to repeat must have one valid column, or 32 bytes a row";
    if (e.in_blocks || !is_reversed)
        return e;
    if (e.plain == TR_TSUB || e.plain == TR_TDIV)
        e.fault = "tilerun lacks differences and quotients that repeat their first source";
    tiles[1] = tiles[2];
    tiles[2] = source;
    e.repeated = 2;
    return e;
}
