/* Changes of dtype. One with a rounding other than the default first rounds to nearest even, which
 * processors do fast, and then corrects the magnitude by one step. */
#include "tile/math/functions.h"
#include "tile/math/lanes.h"

#define SIGN 0x80000000U

/* How rounding to nearest even treated each lane's magnitude. All are masks. */
typedef struct outcome {
    vec_bits grew, shrank, was_tie, is_negative;
} outcome;

/* `nearest` numbers the magnitudes that the result can have, in order. */
INLINE vec_bits corrected(vec_bits nearest, outcome o, tr_rounding rounding) {
    const vec_bits truncated = nearest + o.grew, inexact = o.grew | o.shrank; /* a mask is -1 */
    switch (rounding) {
    case TR_ROUND_AWAY:
        return nearest - (o.shrank & o.was_tie);
    case TR_ROUND_DOWN:
        return truncated - (inexact & o.is_negative);
    case TR_ROUND_UP:
        return truncated - (inexact & ~o.is_negative);
    case TR_ROUND_TO_ZERO:
        return truncated;
    case TR_ROUND_ODD:
        return truncated | (inexact & 1);
    default:
        return nearest;
    }
}

/* `excess` is what the exact magnitude has over the nearest, and `gap` leads to the next larger. */
INLINE outcome outcome_of(vec x, vec excess, vec gap) {
    return (outcome){(vec_bits)(excess < 0), (vec_bits)(excess > 0),
                     (vec_bits)(excess + excess == gap), (vec_bits)(x < 0)};
}

INLINE vec rounded_to_integer(vec x, tr_rounding rounding) {
    const vec_bits has_fraction = (vec_bits)(vec_abs(x) < 0x1p23F);
    const vec size = (vec)((vec_bits)vec_abs(x) & has_fraction);
    const vec nearest = size + 0x1p23F - 0x1p23F; /* the sum has no room for a fraction */
    const vec_bits whole = corrected((vec_bits) __builtin_convertvector(nearest, vec_int),
                                     outcome_of(x, size - nearest, splat(1)), rounding);
    const vec_bits result = (vec_bits) __builtin_convertvector((vec_int)whole, vec);
    return blend(has_fraction, (vec)(result | ((vec_bits)x & SIGN)), x);
}

INLINE vec nearest_integer(vec x) {
#if defined(__AVX512F__)
    return _mm512_roundscale_ps(x, _MM_FROUND_TO_NEAREST_INT);
#elif defined(__AVX2__)
    return _mm256_round_ps(x, _MM_FROUND_TO_NEAREST_INT);
#else
    return rounded_to_integer(x, TR_ROUND_EVEN);
#endif
}

INLINE vec_bits rounded_to_half(vec x, tr_dtype dtype, tr_rounding rounding) {
    const vec_halves nearest = narrow(vec_abs(x), dtype);
    const vec value = widen(nearest, dtype), gap = widen(nearest + 1, dtype) - value;
    const vec_bits size =
        corrected(zero_extend(nearest), outcome_of(x, vec_abs(x) - value, gap), rounding);
    return size | ((vec_bits)x & SIGN) >> 16;
}

INLINE vec rounded_to_f32(vec_bits integers, tr_rounding rounding) {
    const vec x = __builtin_convertvector((vec_int)integers, vec), nearest = vec_abs(x);
    /* Both parts are exact in f32, and so is their difference from x. */
    const vec high = __builtin_convertvector((vec_int)(integers & ~0xffU), vec);
    const vec error = high - x + __builtin_convertvector((vec_int)(integers & 0xff), vec);
    const vec_bits sign = (vec_bits)x & SIGN;
    const vec gap = (vec)((vec_bits)nearest + 1) - nearest;
    return (vec)(corrected((vec_bits)nearest, outcome_of(x, (vec)((vec_bits)error ^ sign), gap),
                           rounding) |
                 sign);
}

INLINE vec_bits saturated_to_i32(vec x) {
    const vec_bits fits = (vec_bits)(vec_abs(x) < 0x1p31F);
    const vec_bits value = (vec_bits) __builtin_convertvector((vec)((vec_bits)x & fits), vec_int);
    return value | ((vec_bits)(x >= 0x1p31F) & ~SIGN) | ((vec_bits)(x <= -0x1p31F) & SIGN);
}

INLINE vec_bits saturated(vec_bits x, tr_dtype dtype) {
    if (dtype == TR_I32)
        return x;
    const uint32_t most = dtype == TR_I16 ? INT16_MAX : dtype == TR_I8 ? INT8_MAX : UINT8_MAX;
    return integer_max(integer_min(x, splat_bits(most)), splat_bits(dtype == TR_U8 ? 0 : ~most));
}

/* Each of these returns the bits of the result. */
INLINE vec_bits from_integers(vec_bits x, tr_dtype dtype, tr_rounding rounding, bool wraps) {
    if (!is_float(dtype))
        return wraps ? x : saturated(x, dtype);
    /* Rounding to odd first makes the second rounding come out as a single one would. */
    const vec wide = rounded_to_f32(x, dtype == TR_F32 ? rounding : TR_ROUND_ODD);
    return dtype == TR_F32 ? (vec_bits)wide : rounded_to_half(wide, dtype, rounding);
}

INLINE vec_bits from_floats(vec x, tr_dtype dtype, tr_rounding rounding, bool wraps) {
    if (dtype == TR_F16 || dtype == TR_BF16)
        return rounded_to_half(x, dtype, rounding);
    const vec whole = rounded_to_integer(x, rounding);
    if (dtype == TR_F32)
        return (vec_bits)whole;
    return wraps ? saturated_to_i32(whole) : saturated(saturated_to_i32(whole), dtype);
}

/* To nearest even, and saturating. f32 to f32 only copies. */
INLINE vec_bits plainly(vec_bits x, tr_dtype to, tr_dtype from) {
    if (!is_float(to))
        return saturated(is_float(from) ? saturated_to_i32(nearest_integer((vec)x)) : x, to);
    if (is_float(from))
        return x;
    return (vec_bits)(from == TR_I32 && to != TR_F32 ? rounded_to_f32(x, TR_ROUND_ODD)
                                                     : __builtin_convertvector((vec_int)x, vec));
}

INLINE void convert_plainly(matrix to, tr_dtype to_dtype, matrix from, tr_dtype from_dtype) {
    for (int64_t row = 0; row < to.rows; row++)
        ALONG_ROW(to.cols, {
            const vec_bits x =
                load_lanes(element_at(&from, from_dtype, row, col), from_dtype, count);
            store_lanes(element_at(&to, to_dtype, row, col), to_dtype, count,
                        plainly(x, to_dtype, from_dtype));
        });
}

INLINE void convert_from(const matrix *to, const matrix *from, tr_dtype from_dtype){
    SPECIALISE(dtype, NUMBERS, to->dtype, convert_plainly(*to, dtype, *from, from_dtype))}

MATH(convert) {
    matrix to = operands[0], from = operands[1], same = from;
    join_rows(&to, &from, &same);
    SPECIALISE(dtype, NUMBERS, from.dtype, convert_from(&to, &from, dtype))
}

/* The rarer modes have a loop for each source, which tests for the rest. */
INLINE void convert_in_mode(matrix to, matrix from, tr_dtype dtype, tr_rounding rounding,
                            bool wraps) {
    for (int64_t row = 0; row < to.rows; row++)
        ALONG_ROW(to.cols, {
            const vec_bits x = load_lanes(element_at(&from, dtype, row, col), dtype, count);
            store_integers(matrix_at(&to, row, col), to.dtype, count,
                           is_float(dtype) ? from_floats((vec)x, to.dtype, rounding, wraps)
                                           : from_integers(x, to.dtype, rounding, wraps));
        });
}

MATH(convert_rounded) {
    const matrix *to = &operands[0], *from = &operands[1];
    const tr_rounding rounding = (tr_rounding)(workspace->mode & ~TR_WRAPPING);
    const bool wraps = workspace->mode & TR_WRAPPING && !is_float(to->dtype);
    const bool is_exact = to->dtype == TR_F32 ? tr_dtype_size(from->dtype) < 4
                                              : !is_float(to->dtype) && !is_float(from->dtype);
    const bool makes_whole = to->dtype == TR_F32 && from->dtype == TR_F32;
    if (!wraps && (is_exact || rounding <= (makes_whole ? TR_ROUND_DEFAULT : TR_ROUND_EVEN)))
        MATH_NAME(convert)(operands, workspace);
    else
        SPECIALISE(dtype, NUMBERS, from->dtype, convert_in_mode(*to, *from, dtype, rounding, wraps))
}
