/* What a row of the instruction table (instructions.def) says. */
#ifndef TILERUN_TILE_INSTRUCTION_H
#define TILERUN_TILE_INSTRUCTION_H

#include "tile/buffers.h"

#include <tilerun/sync.h>

/* Where an operand can be, beyond the buffers of tr_buffer. */
enum { GLOBAL_MEMORY = BUFFER_COUNT, IMMEDIATE };

/* Sets of places and of dtypes. */
#define BIT(member) (1U << (member))
#define ANY_DTYPE (~0U)
#define FLOATS (BIT(TR_F32) | BIT(TR_F16) | BIT(TR_BF16))
#define VECTOR_FLOATS (BIT(TR_F32) | BIT(TR_F16)) /* a2a3 has no vector arithmetic in bf16 */

typedef enum operand_access { READS = 1, WRITES = 2, UPDATES = READS | WRITES } operand_access;

/* One side of an operand's valid region. Sides with the same letter are equal. The operands that
 * are read fix each letter; one that none of them fixes keeps the result's present size. */
typedef enum side { ONE, M, N, K, SIDE_COUNT } side;

typedef struct operand_rule {
    const char *name; /* NULL past the last operand */
    operand_access access;
    unsigned places;
    unsigned dtypes;
    side rows, cols;
    bool own_dtype; /* the operands without this all have one dtype */
} operand_rule;

/* For a copy, whose pipe and cost are those of its route. */
#define PIPE_BY_ROUTE TR_PIPE_ALL

/* Cycles are startup + each x units + tail. A unit is 256 bytes on V, and a fractal product on M.
 */
typedef struct cycle_cost {
    int startup, each, tail;
} cycle_cost;

/* clang-format off */
#define PER_REPEAT(startup, each, tail) {startup, each, tail}
#define PER_FRACTAL(tail) {0, 1, tail}
#define BY_ROUTE {0, 0, 0}
/* clang-format on */

typedef struct instruction_rule {
    const char *name;
    tr_pipe pipe;
    cycle_cost cost;
    operand_rule operands[TR_MAX_OPERANDS]; /* the result first */
} instruction_rule;

/* A path that the chip can copy along. */
typedef struct route {
    int from, to;
    tr_pipe pipe;
    float gib_per_second;
    bool converts; /* from f32 to f16 or bf16, on the way */
} route;

/* An instruction with its operands found, in the order of its rule. */
typedef struct decoded {
    tr_tile *tiles[TR_MAX_OPERANDS]; /* NULL for a tensor or a scalar */
    matrix operands[TR_MAX_OPERANDS];
    const route *route; /* of a copy */
    float scalar;
} decoded;

/* Hands the instruction to a simulated core's pipes and checker, which may fail the task. */
void issue(tr_ctx *k, const tr_instruction *in, const instruction_rule *rule, const decoded *d);

/* The forms of operand list that rows share. */
/* clang-format off */
#define IN_UB(name, access, rows, cols) {name, access, BIT(TR_UB), VECTOR_FLOATS, rows, cols, false}
#define COPY_END(name, access, places, rows, cols) {name, access, places, ANY_DTYPE, rows, cols, true}
#define SCALAR {"the scalar", READS, BIT(IMMEDIATE), FLOATS, ONE, ONE, false}
#define RESULT IN_UB("the result", WRITES, M, N)
#define COLUMN IN_UB("the column", READS, M, ONE)
#define SOURCE IN_UB("the source", READS, M, N)

#define LOAD COPY_END("the tile", WRITES, BIT(TR_UB) | BIT(TR_L1), M, N), \
             COPY_END("the tensor", READS, BIT(GLOBAL_MEMORY), M, N)
#define STORE COPY_END("the tensor", WRITES, BIT(GLOBAL_MEMORY), M, N), \
              COPY_END("the tile", READS, BIT(TR_UB) | BIT(TR_L1) | BIT(TR_L0C), M, N)
#define MOVE COPY_END("the result", WRITES, BIT(TR_UB) | BIT(TR_L0A) | BIT(TR_L0B) | BIT(TR_BIAS), M, N), \
             COPY_END("the source", READS, BIT(TR_UB) | BIT(TR_L1), M, N)
#define MOVE_TRANSPOSED COPY_END("the result", WRITES, BIT(TR_L0A) | BIT(TR_L0B), N, M), \
                        COPY_END("the source", READS, BIT(TR_L1), M, N)

#define PRODUCT(access) {"c", access, BIT(TR_L0C), BIT(TR_F32), M, N, true}, \
                        {"a", READS, BIT(TR_L0A), FLOATS, M, K, false}, \
                        {"b", READS, BIT(TR_L0B), FLOATS, K, N, false}
#define BIASED_PRODUCT PRODUCT(WRITES), {"the bias", READS, BIT(TR_BIAS), BIT(TR_F32), ONE, N, true}

#define UNARY RESULT, SOURCE
#define BINARY RESULT, IN_UB("a", READS, M, N), IN_UB("b", READS, M, N)
#define WITH_SCALAR RESULT, SOURCE, SCALAR
#define WITH_COLUMN RESULT, SOURCE, COLUMN
#define ROW_FILL RESULT, COLUMN
#define ROW_REDUCTION IN_UB("the result", WRITES, M, ONE), SOURCE
#define FILL {"the result", WRITES, BIT(TR_UB), FLOATS, M, N, false}, SCALAR
#define CONVERSION {"the result", WRITES, BIT(TR_UB), FLOATS, M, N, true}, \
                   {"the source", READS, BIT(TR_UB), FLOATS, M, N, true}
/* clang-format on */

#endif
