#include "tile/math/functions.h"

const math_function MATH_TABLE[TR_OPCODE_COUNT] = {
#define INSTRUCTION(opcode, name, math, ...) [TR_##opcode] = MATH_NAME(math),
#include "tile/instructions.def"
};
