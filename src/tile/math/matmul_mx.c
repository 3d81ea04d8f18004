/* Products of MX matrices: 8-bit or 4-bit floats, with a power of two for each 32 along k. Blocks
 * are widened to f32, which holds them exactly, and go through the ordinary product. */
#include "tile/math/functions.h"

#include <math.h>
#include <string.h>

enum { GROUP = 32, BLOCK = 64 };

/* For an exponent from -127 to 127. ldexpf would take longer than a small product. */
static float power_of_two(int exponent) {
    const uint32_t bits = exponent == -127 ? 1U << 22 : (uint32_t)(exponent + 127) << 23;
    float power;
    memcpy(&power, &bits, sizeof power);
    return power;
}

INLINE float small_float(unsigned bits, int exponent_bits, int mantissa_bits) {
    const int bias = (1 << (exponent_bits - 1)) - 1, one = 1 << mantissa_bits;
    const int exponent = (int)(bits >> mantissa_bits) & ((1 << exponent_bits) - 1);
    const int mantissa = (int)bits & (one - 1);
    const float size = exponent
                           ? (float)(one + mantissa) * power_of_two(exponent - bias - mantissa_bits)
                           : (float)mantissa * power_of_two(1 - bias - mantissa_bits);
    return bits >> (exponent_bits + mantissa_bits) & 1 ? -size : size;
}

static float value_of(tr_mx_format format, unsigned bits) {
    if (format == TR_E2M1)
        return small_float(bits, 2, 1);
    if (format == TR_E4M3)
        return (bits & 0x7f) == 0x7f ? NAN : small_float(bits, 4, 3);
    if ((bits & 0x7c) == 0x7c)
        return bits & 3 ? NAN : bits & 0x80 ? -INFINITY : INFINITY;
    return small_float(bits, 5, 2);
}

typedef struct factor {
    const matrix *bytes, *scales;
    bool is_packed;
    float values[256];
} factor;

static void describe(factor *f, const matrix *operands, int which, int mode) {
    const tr_mx_format format = mx_format_of(mode, which);
    f->bytes = &operands[1 + which];
    f->scales = &operands[3 + which];
    f->is_packed = format == TR_E2M1;
    for (unsigned bits = 0; bits < 256; bits++) /* a packed byte stands for its low half */
        f->values[bits] = value_of(format, bits);
}

INLINE float element_of(const factor *f, int64_t row, int64_t col) {
    const matrix *m = f->bytes;
    const uint8_t byte =
        (uint8_t)m->data[row * m->row_stride + (col >> f->is_packed) * m->col_stride];
    return f->values[f->is_packed && col % 2 ? byte >> 4 : byte];
}

/* `line` is a row of a, or a column of b. */
static float scale_of(const factor *f, int64_t line, int64_t group) {
    const uint8_t bits =
        (uint8_t)*matrix_at(f->scales, line / 16, group / 2 * 32 + line % 16 * 2 + group % 2);
    return bits == 0xff ? NAN : power_of_two(bits - 127);
}

/* Fills `to` from (line, k) on. Its rows are lines, so for b it comes transposed. */
INLINE void widen(const matrix *to, const factor *f, bool is_b, int64_t line, int64_t k) {
    for (int64_t i = 0; i < to->rows; i++) {
        const float scale = scale_of(f, line + i, k / GROUP);
        for (int64_t j = 0; j < to->cols; j++)
            ((float *)to->data)[i * to->row_stride + j * to->col_stride] =
                scale * (is_b ? element_of(f, k + j, line + i) : element_of(f, line + i, k + j));
    }
}

static void multiply(const matrix *operands, bool accumulate, math_workspace *workspace) {
    factor a, b;
    describe(&a, operands, 0, workspace->mode);
    describe(&b, operands, 1, workspace->mode);
    const matrix *c = &operands[0];
    alignas(64) float a_block[BLOCK * GROUP], b_block[GROUP * BLOCK];
    for (int64_t k = 0; k < b.bytes->rows; k += GROUP) {
        const int64_t depth = at_most(b.bytes->rows - k, GROUP);
        for (int64_t col = 0; col < c->cols; col += BLOCK) {
            const int64_t cols = at_most(c->cols - col, BLOCK);
            const matrix b_lines = {(char *)b_block, cols, depth, 1, BLOCK, TR_F32};
            widen(&b_lines, &b, true, col, k);
            for (int64_t row = 0; row < c->rows; row += BLOCK) {
                const int64_t rows = at_most(c->rows - row, BLOCK);
                const matrix part[] = {window_of(c, row, col, rows, cols),
                                       {(char *)a_block, rows, depth, GROUP, 1, TR_F32},
                                       transposed(b_lines)};
                widen(&part[1], &a, false, row, k);
                (accumulate || k > 0 ? MATH_NAME(matmul_acc) : MATH_NAME(matmul))(part, workspace);
            }
        }
    }
}

MATH(matmul_mx) { multiply(operands, false, workspace); }
MATH(matmul_mx_acc) { multiply(operands, true, workspace); }
