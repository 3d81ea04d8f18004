/* Failing a task for a misused instruction, with "tr_add at file:line: " and the cause. */
#ifndef TILERUN_TILE_REFUSAL_H
#define TILERUN_TILE_REFUSAL_H

#include "tile/instruction.h"

#include <inttypes.h>

#define REFUSES __attribute__((noreturn, cold))

/* Rows and columns, in a message. */
#define SIZE "%" PRId64 "x%" PRId64

REFUSES __attribute__((format(printf, 3, 4))) void refuse(tr_ctx *k, const tr_instruction *in,
                                                          const char *format, ...);

/* "a is in L1, but must be in L0A or L0B", and the same about dtypes. */
REFUSES void refuse_buffer(tr_ctx *k, const tr_instruction *in, const operand_rule *operand,
                           tr_buffer actual);
REFUSES void refuse_dtype(tr_ctx *k, const tr_instruction *in, const operand_rule *operand,
                          tr_dtype actual);

REFUSES void refuse_unwritten(tr_ctx *k, const tr_instruction *in, const operand_rule *operand);

#endif
