/* PTO's rule for how much of each tile an instruction works on. The verifier applies it to what
 * the types say, and a running kernel to its tiles. */
#ifndef TILERUN_PTO_REGIONS_H
#define TILERUN_PTO_REGIONS_H

#include "tile/instruction.h"

#include <tilerun/pto_kernel.h>

/* The rule of the instruction's i-th tile, or NULL. */
const operand_rule *rule_of_tile(tr_opcode opcode, int i);

/* Gives each tile, of which the absent ones have no rows, the valid region that is used. */
void match_regions(tr_opcode opcode, tr_pto_tile tiles[TR_MAX_OPERANDS]);

enum { BLOCK_BYTES = 32 };

/* The form that an instruction such as TROWEXPANDADD takes with some tiles. */
typedef struct expansion {
    tr_opcode plain;   /* such as TADD */
    int repeated;      /* which tile */
    bool in_blocks;    /* it gives each row a block in place of one element */
    const char *fault; /* or NULL */
} expansion;

bool is_expansion(tr_opcode opcode);

/* Unless it goes in blocks, this moves the repeated source to second place, as the table has it. */
expansion arrange_expansion(tr_opcode opcode, tr_pto_tile tiles[TR_MAX_OPERANDS]);

#endif
