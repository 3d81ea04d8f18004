/* Comparisons, which make masks of a bit for each element, and the choices that use them. */
#include "tile/math/functions.h"
#include "tile/math/integers.h"

/* Lane i stands for bit i. */
INLINE vec_bits lane_bits(void) { return splat_bits(1) << lane_numbers(); }

INLINE uint32_t bits_of(vec_bits mask) {
    const vec_bits bits = mask & lane_bits();
    uint32_t word = 0;
    for (int lane = 0; lane < LANES; lane++)
        word |= bits[lane];
    return word;
}

INLINE vec_bits holds(tr_compare compare, vec_int less, vec_int equal, vec_int greater) {
    const vec_int by_comparison[] = {
        [TR_EQ] = equal,           [TR_NE] = ~equal, [TR_GT] = greater,
        [TR_GE] = greater | equal, [TR_LT] = less,   [TR_LE] = less | equal};
    return (vec_bits)by_comparison[compare];
}

INLINE vec_bits compare_lanes(const matrix *a, const matrix *b, int64_t row, int64_t col,
                              int64_t count, tr_compare compare) {
    if (is_float(a->dtype)) {
        const vec x = load_spread(a, row, col, count), y = load_spread(b, row, col, count);
        return holds(compare, x<y, x == y, x> y);
    }
    const vec_int x = (vec_int)load_spread_integers(a, row, col, count);
    const vec_int y = (vec_int)load_spread_integers(b, row, col, count);
    return holds(compare, x<y, x == y, x> y);
}

MATH(compare) {
    const matrix mask = operands[0], a = operands[1], b = operands[2];
    const tr_compare compare = (tr_compare)workspace->mode;
    FOR_EACH_VECTOR(a) {
        const uint32_t word =
            bits_of(compare_lanes(&a, &b, row, col, count, compare) & first_lanes(count));
        uint8_t *to = (uint8_t *)matrix_at(&mask, row, col / 8);
        to[0] =
            (uint8_t)(col % 8 ? to[0] | word << col % 8 : word); /* four lanes are half a byte */
        if (count > 8)
            to[1] = (uint8_t)(word >> 8);
    }
}

MATH(where) {
    const matrix to = operands[0], mask = operands[1], a = operands[2], b = operands[3];
    FOR_EACH_VECTOR(to) {
        const uint8_t *bytes = (const uint8_t *)matrix_at(&mask, row, col / 8);
        const uint32_t word = (uint32_t)(bytes[0] >> col % 8 | (count > 8 ? bytes[1] << 8 : 0));
        const vec_bits chosen = blend_bits((vec_bits)((lane_bits() & word) != 0),
                                           load_spread_integers(&a, row, col, count),
                                           load_spread_integers(&b, row, col, count));
        store_integers(matrix_at(&to, row, col), to.dtype, count, chosen);
    }
}
