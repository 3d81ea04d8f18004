/* The math functions of the build that MATH_ISA names. Each is defined as MATH(name). */
#ifndef TILERUN_TILE_MATH_FUNCTIONS_H
#define TILERUN_TILE_MATH_FUNCTIONS_H

#include "tile/math/math.h"

#define JOIN(a, b) JOIN_EXPANDED(a, b)
#define JOIN_EXPANDED(a, b) a##b
#define MATH_TABLE JOIN(math_, MATH_ISA)
#ifdef MATH_ONLY_PRODUCTS
#define MATH_NAME(name) JOIN(math_avx512, _##name)
#define math_avx512_matmul math_avx512bf16_matmul
#define math_avx512_matmul_acc math_avx512bf16_matmul_acc
#define math_avx512_matmul_bias math_avx512bf16_matmul_bias
#else
#define MATH_NAME(name) JOIN(MATH_TABLE, _##name)
#endif
#define MATH(name)                                                                                 \
    void MATH_NAME(name)(const matrix *operands, __attribute__((unused)) math_workspace *workspace)

#define INSTRUCTION(opcode, name, math, ...) math_signature MATH_NAME(math);
#include "tile/instructions.def"

/* Shared between the files here. `convert` rounds to nearest even, and saturates. */
math_signature MATH_NAME(convert);

/* c (+)= a b, where the rows of a and b are contiguous. */
void MATH_NAME(multiply_i8)(const matrix *c, const matrix *a, const matrix *b, bool accumulate,
                            math_workspace *workspace);

#endif
