/* The sets of dtypes and the forms of operand list that rows of instructions.def share. */
#ifndef TILERUN_TILE_OPERANDS_H
#define TILERUN_TILE_OPERANDS_H

#include "tile/instruction.h"

#define REALS (BIT(TR_F32) | BIT(TR_F16))
#define FLOATS (REALS | BIT(TR_BF16))
#define NUMBERS (REALS | BIT(TR_I32) | BIT(TR_I16))
#define DIVIDENDS (REALS | A5_ONLY(BIT(TR_I32) | BIT(TR_I16)))
#define FACTORS (NUMBERS | A5_ONLY(BIT(TR_BF16)))
#define SUMMANDS (FACTORS | A5_ONLY(BIT(TR_I8)))
#define SIGNED (NUMBERS | BIT(TR_BF16) | BIT(TR_I8))
#define INDICES (BIT(TR_I32) | BIT(TR_U32))
#define COUNTERS (INDICES | BIT(TR_I16) | BIT(TR_U16))
#define COMPARABLE (REALS | BIT(TR_I32) | A5_ONLY(BIT(TR_BF16) | BIT(TR_I16) | BIT(TR_I8)))
#define SUMS (BIT(TR_F32) | BIT(TR_I32))

/* For instructions that only move bits. */
#define UP_TO_32_BITS (FLOATS | COUNTERS | BIT(TR_I8) | BIT(TR_U8))
#define PICKABLE (FLOATS | COUNTERS | A5_ONLY(BIT(TR_I8)))

/* clang-format off */
#define UB BIT(TR_UB)
#define L1 BIT(TR_L1)
#define L0 (BIT(TR_L0A) | BIT(TR_L0B))
#define L0C BIT(TR_L0C)
#define SCALES (BIT(TR_SCALE_A) | BIT(TR_SCALE_B))
#define TENSOR BIT(GLOBAL_MEMORY)

/* After the columns of an operand come any of its flags, by name. */
#define OPERAND(text, how, where, types, height, ...) \
    {.name = (text), .access = (how), .places = (where), .dtypes = (types), .rows = (height), .cols = __VA_ARGS__}
#define RESULT(dtypes, ...) OPERAND("the result", WRITES, UB, dtypes, __VA_ARGS__)
#define INPUT(name, dtypes, ...) OPERAND(name, READS, UB, dtypes, __VA_ARGS__)
#define SHUFFLED(name, dtypes, ...) INPUT(name, dtypes, __VA_ARGS__, .shuffled = true)
#define SOURCE(dtypes) INPUT("the source", dtypes, M, N)
#define NUMBER(access) OPERAND("the scalar", access, BIT(IMMEDIATE), ANY_DTYPE, ONE, ONE, .own_dtype = true)
#define SCALAR NUMBER(READS)
#define COPY_END(name, access, places, ...) OPERAND(name, access, places, ANY_DTYPE, __VA_ARGS__, .own_dtype = true)

#define LOAD COPY_END("the tile", WRITES, UB | L1, M, N), COPY_END("the tensor", READS, TENSOR, M, N)
#define STORE COPY_END("the tensor", WRITES, TENSOR, M, N), COPY_END("the tile", READS, UB | L1 | L0C, M, N)
#define STORE_ADD OPERAND("the tensor", UPDATES, TENSOR, SIGNED, M, N, .own_dtype = true), \
                  OPERAND("the tile", READS, UB | L0C, SIGNED, M, N, .own_dtype = true)
#define MOVE COPY_END("the result", WRITES, UB | L1 | L0 | BIT(TR_BIAS) | SCALES, M, N), \
             COPY_END("the source", READS, UB | L1 | L0C, M, N)
#define MOVE_TRANSPOSED COPY_END("the result", WRITES, L0, N, M), COPY_END("the source", READS, L1, M, N)
#define EXTRACTION COPY_END("the result", WRITES, UB | L1 | L0 | SCALES, M, N), \
                   COPY_END("the source", READS, UB | L1 | L0C, PART, PART, .shuffled = true)

#define ELEMENT_READ NUMBER(WRITES), INPUT("the tile", ANY_DTYPE, PART, PART)
#define ELEMENT_WRITE OPERAND("the tile", WRITES, UB, ANY_DTYPE, PART, PART), SCALAR
#define LOAD_SCALAR NUMBER(WRITES), COPY_END("the tensor", READS, TENSOR, ONE, ONE)
#define STORE_SCALAR COPY_END("the tensor", WRITES, TENSOR, ONE, ONE), SCALAR

#define PRODUCT(access) OPERAND("c", access, L0C, SUMS, M, N, .own_dtype = true), \
                        OPERAND("a", READS, BIT(TR_L0A), FLOATS | BIT(TR_I8), M, K), \
                        OPERAND("b", READS, BIT(TR_L0B), FLOATS | BIT(TR_I8), K, N)
#define BIASED_PRODUCT PRODUCT(WRITES), OPERAND("the bias", READS, BIT(TR_BIAS), SUMS, ONE, N, .own_dtype = true)
#define MX_BYTES(name, buffer, rows) OPERAND(name, READS, BIT(buffer), A5_ONLY(BIT(TR_U8)), rows, FREE)
#define SCALED_PRODUCT(access) OPERAND("c", access, L0C, BIT(TR_F32), M, FREE, .own_dtype = true), \
                               MX_BYTES("a", TR_L0A, M), MX_BYTES("b", TR_L0B, FREE), \
                               MX_BYTES("a's scales", TR_SCALE_A, FREE), MX_BYTES("b's scales", TR_SCALE_B, FREE)

#define UNARY(dtypes) RESULT(dtypes, M, N), SOURCE(dtypes)
#define BINARY(dtypes) RESULT(dtypes, M, N), INPUT("a", dtypes, M, N), INPUT("b", dtypes, M, N)
#define WITH_SCALAR(dtypes) UNARY(dtypes), SCALAR
#define WITH_COLUMN(dtypes) UNARY(dtypes), SHUFFLED("the column", dtypes, M, ONE)
#define WITH_ROW(dtypes) UNARY(dtypes), SHUFFLED("the row", dtypes, ONE, N)
#define ROW_FILL RESULT(UP_TO_32_BITS, M, N), INPUT("the column", UP_TO_32_BITS, M, ONE)
#define COL_FILL RESULT(UP_TO_32_BITS, M, N), SHUFFLED("the row", UP_TO_32_BITS, ONE, N)
#define ROW_REDUCTION RESULT(NUMBERS, M, ONE), SOURCE(NUMBERS)
#define COL_REDUCTION RESULT(SUMMANDS, ONE, N), SOURCE(SUMMANDS)

#define CONVERSION RESULT(SIGNED | BIT(TR_U8), M, N, .own_dtype = true), SOURCE(SIGNED | BIT(TR_U8))
#define MASK(access) OPERAND("the mask", access, UB, BIT(TR_U8), M, FREE, .own_dtype = true)
#define COMPARISON MASK(WRITES), INPUT("a", COMPARABLE, M, N), INPUT("b", COMPARABLE, M, N)
#define SCALAR_COMPARISON MASK(WRITES), SOURCE(SUMMANDS), SCALAR
#define CHOICE RESULT(PICKABLE, M, N), MASK(READS), INPUT("a", PICKABLE, M, N), INPUT("b", PICKABLE, M, N)
#define SCALAR_CHOICE RESULT(PICKABLE, M, N), MASK(READS), SOURCE(PICKABLE), SCALAR

#define FILL OPERAND("the result", WRITES, UB | L1, UP_TO_32_BITS, M, N), SCALAR
#define PADDING OPERAND("the result", WRITES, UB | L1, UP_TO_32_BITS, FREE, FREE), \
                OPERAND("the source", READS, UB | L1, UP_TO_32_BITS, M, N), SCALAR
#define SEQUENCE RESULT(COUNTERS, ONE, N), SCALAR
#define REINTERPRETATION COPY_END("the result", UNTOUCHED, ANY_BUFFER, FREE, FREE), \
                         COPY_END("the source", UNTOUCHED, ANY_BUFFER, FREE, FREE)
#define TRANSPOSITION RESULT(UP_TO_32_BITS, N, M), SHUFFLED("the source", UP_TO_32_BITS, M, N)
#define CONCATENATION RESULT(UP_TO_32_BITS, M, FREE), \
                      SHUFFLED("a", UP_TO_32_BITS, M, N), SHUFFLED("b", UP_TO_32_BITS, M, K)
#define GATHERING RESULT(PICKABLE, M, N), SHUFFLED("the source", PICKABLE, FREE, FREE), \
                  SHUFFLED("the index tile", INDICES, M, N, .own_dtype = true)
#define THINNING RESULT(PICKABLE, M, FREE, .own_dtype = true), SHUFFLED("the source", PICKABLE, M, N)

#define SORTING RESULT(REALS, M, FREE), SHUFFLED("the source", REALS, M, N), \
                SHUFFLED("the index tile", INDICES, FREE, N, .own_dtype = true)
#define RUN_MERGE RESULT(REALS, ONE, N), SHUFFLED("the source", REALS, ONE, N)
#define LIST_MERGE RESULT(REALS, ONE, FREE), \
                   SHUFFLED("a", REALS, ONE, FREE), SHUFFLED("b", REALS, ONE, FREE), \
                   SHUFFLED("c", REALS, ONE, FREE, .optional = true), SHUFFLED("d", REALS, ONE, FREE, .optional = true)
/* clang-format on */

#endif
