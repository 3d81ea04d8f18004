#include "pto/regions.h"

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
