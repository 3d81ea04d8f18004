/* Comparisons, which make masks of a bit for each element, and the choices that use them. */
#include "tile/math/functions.h"
#include "tile/math/lanes.h"

/* Lane i stands for bit i. */
INLINE vec_bits lane_bits(void) { return splat_bits(1) << lane_numbers(); }

INLINE uint32_t bits_of(vec_int mask) {
#if defined(__AVX512F__)
    return _mm512_movepi32_mask((__m512i)mask);
#elif defined(__AVX2__)
    return (uint32_t)_mm256_movemask_ps((__m256)mask);
#else
    const vec_bits bits = (vec_bits)mask & lane_bits();
    return bits[0] | bits[1] | bits[2] | bits[3];
#endif
}

/* Every comparison is a choice among less, equal and greater, and TR_NE the opposite of one. */
typedef struct outcomes {
    int32_t less, equal, greater;
    uint32_t flip;
} outcomes;

static const outcomes outcomes_of[] = {
    [TR_EQ] = {0, -1, 0, 0},  [TR_NE] = {0, -1, 0, ~0U}, [TR_GT] = {0, 0, -1, 0},
    [TR_GE] = {0, -1, -1, 0}, [TR_LT] = {-1, 0, 0, 0},   [TR_LE] = {-1, -1, 0, 0}};

INLINE uint32_t compare_lanes(vec_bits a, vec_bits b, tr_dtype dtype, outcomes o) {
#define HOLDS(x, y) ((((x) < (y)) & o.less) | (((x) == (y)) & o.equal) | (((x) > (y)) & o.greater))
    return bits_of(is_float(dtype) ? HOLDS((vec)a, (vec)b) : HOLDS((vec_int)a, (vec_int)b)) ^
           o.flip;
}

/* Four lanes are half a byte. */
INLINE void store_bits(char *mask, int64_t col, int64_t count, uint32_t word) {
    uint8_t *to = (uint8_t *)mask + col / 8;
    word &= (1U << count) - 1;
    to[0] = (uint8_t)(LANES < 8 && col % 8 ? to[0] | word << 4 : word);
    if (count > 8)
        to[1] = (uint8_t)(word >> 8);
}

INLINE vec_bits load_bits(const char *mask, int64_t col, int64_t count) {
    const uint8_t *from = (const uint8_t *)mask + col / 8;
    const uint32_t word = LANES < 8 ? from[0] >> col % 8 : from[0] | (count > 8 ? from[1] << 8 : 0);
    return (vec_bits)((lane_bits() & word) != 0);
}

INLINE void compare_as(tr_dtype dtype, matrix mask, matrix a, matrix b, outcomes wanted) {
    DOWN_ROWS(a.rows, right, b, dtype, true,
              ALONG_ROW(a.cols,
                        store_bits(
                            element_at(&mask, TR_U8, row, 0), col, count,
                            compare_lanes(load_lanes(element_at(&a, dtype, row, col), dtype, count),
                                          load_along(right, dtype, col, count), dtype, wanted))));
}

MATH(compare){SPECIALISE(dtype, SIGNED, operands[1].dtype,
                         compare_as(dtype, operands[0], operands[1], operands[2],
                                    outcomes_of[workspace->mode]))}

INLINE void where_as(tr_dtype dtype, matrix to, matrix mask, matrix a, matrix b) {
    DOWN_ROWS(
        to.rows, other, b, dtype, true,
        ALONG_ROW(to.cols,
                  store_lanes(element_at(&to, dtype, row, col), dtype, count,
                              blend_bits(load_bits(element_at(&mask, TR_U8, row, 0), col, count),
                                         load_lanes(element_at(&a, dtype, row, col), dtype, count),
                                         load_along(other, dtype, col, count)))));
}

MATH(where) {
    SPECIALISE(dtype, INTEGERS, bits_like(operands[0].dtype),
               where_as(dtype, operands[0], operands[1], operands[2], operands[3]))
}
