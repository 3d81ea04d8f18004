/* What a row of the instruction table (instructions.def) says. */
#ifndef TILERUN_TILE_INSTRUCTION_H
#define TILERUN_TILE_INSTRUCTION_H

#include "tile/buffers.h"

#include <tilerun/sync.h>

/* Where an operand can be, beyond the buffers of tr_buffer. */
enum { GLOBAL_MEMORY = BUFFER_COUNT, IMMEDIATE };

/* Sets of places and of dtypes. The upper half of a set of dtypes says which of them a2a3 lacks. */
#define BIT(member) (1U << (member))
#define ANY_BUFFER (BIT(BUFFER_COUNT) - 1)
#define ANY_DTYPE 0xffffU
#define A5_ONLY(dtypes) ((dtypes) | (dtypes) << 16)
#define LACKING_ON_A2A3(dtypes) ((dtypes) >> 16)

typedef enum operand_access {
    UNTOUCHED,
    READS,
    WRITES,
    UPDATES = READS | WRITES,
} operand_access;

/* One side of an operand's valid region. Sides with the same letter are equal. The operands that
 * are read fix each letter; one that none of them fixes keeps the result's present size. */
typedef enum side {
    ONE,
    M,
    N,
    K,
    FREE, /* any size, or one that the row's fit function works out */
    PART, /* the same, and only a part of the tile is touched: that at (row, col) */
} side;

typedef struct operand_rule {
    const char *name; /* NULL past the last operand */
    operand_access access;
    unsigned places;
    unsigned dtypes;
    side rows, cols;
    bool own_dtype; /* the operands without this all have one dtype */
    bool optional;  /* may be NULL */
    bool shuffled;  /* a source whose elements move, so that the result cannot go over it */
} operand_rule;

/* Pipes that depend on the operands. */
enum {
    PIPE_BY_ROUTE = TR_PIPE_ALL + 1, /* a copy, whose pipe and cost are those of its route */
    PIPE_BY_BUFFER,                  /* V in UB, and MTE2 in L1 */
};

/* Cycles are startup + each x units + tail. A unit is 256 bytes on V, a fractal product on M, and
 * an element on S. */
typedef struct cycle_cost {
    int startup, each, tail;
} cycle_cost;

/* clang-format off */
#define PER_REPEAT(startup, each, tail) {startup, each, tail}
#define PER_FRACTAL(tail) {0, 1, tail}
#define PER_ELEMENT(each) {0, each, 0}
#define BY_ROUTE {0, 0, 0}
/* clang-format on */

/* A path that the chip can copy along. */
typedef struct route {
    int from, to;
    tr_pipe pipe;
    float gib_per_second;
    bool converts; /* from f32 to f16 or bf16, on the way */
} route;

/* clang-format off */
#define ROUTES \
    {GLOBAL_MEMORY, TR_UB, TR_PIPE_MTE2, 100.9F, false}, \
    {TR_UB, GLOBAL_MEMORY, TR_PIPE_MTE3, 188.46F, false}, \
    {GLOBAL_MEMORY, TR_L1, TR_PIPE_MTE2, 135, false}, \
    {TR_L1, TR_L0A, TR_PIPE_MTE1, 441, false}, \
    {TR_L1, TR_L0B, TR_PIPE_MTE1, 220.5F, false}, \
    {TR_L0C, GLOBAL_MEMORY, TR_PIPE_FIX, 70, true}, \
    {TR_UB, TR_UB, TR_PIPE_V, 1024, false}, \
    {TR_L1, GLOBAL_MEMORY, TR_PIPE_MTE3, 32, false}, \
    {TR_L1, TR_BIAS, TR_PIPE_MTE1, 220.5F, false}, \
    {TR_L0C, TR_L1, TR_PIPE_FIX, 128, true}, \
    {TR_L1, TR_SCALE_A, TR_PIPE_MTE1, 441, false}, \
    {TR_L1, TR_SCALE_B, TR_PIPE_MTE1, 220.5F, false}
/* clang-format on */

/* An instruction with its operands found, in the order of its rule. */
typedef struct decoded {
    tr_tile *tiles[TR_MAX_OPERANDS];  /* NULL for a tensor, a scalar or an absent operand */
    matrix operands[TR_MAX_OPERANDS]; /* as the math takes them; an absent one has no rows */
    const route *route;               /* of a copy */
    alignas(8) char scalar[8];        /* one element of the neighbouring operand's dtype */
} decoded;

/* Checks what the letters of a row cannot say, and gives the result its region. */
typedef void fit_function(tr_ctx *k, const tr_instruction *in, decoded *d);

typedef struct instruction_rule {
    const char *name;
    int pipe; /* a tr_pipe, PIPE_BY_ROUTE or PIPE_BY_BUFFER */
    cycle_cost cost;
    fit_function *fit;                      /* NULL where the letters say it all */
    operand_rule operands[TR_MAX_OPERANDS]; /* the result first */
} instruction_rule;

const instruction_rule *rule_of(tr_opcode opcode);

/* Refuses what `cpu` can do but this chip cannot. */
void check_chip_limits(tr_ctx *k, const tr_instruction *in, const decoded *d);

/* Hands the instruction to a simulated core's pipes and checker, which may fail the task. */
void issue(tr_ctx *k, const tr_instruction *in, const decoded *d);

#endif
