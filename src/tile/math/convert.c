/* Conversions with integers, or with a rounding other than the default. Each first rounds to
 * nearest even, which processors do fast, and then corrects the magnitude by one step. */
#include "tile/math/functions.h"
#include "tile/math/integers.h"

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
static vec_bits from_integers(vec_bits x, tr_dtype dtype, tr_rounding rounding, bool wraps) {
    if (!is_float(dtype))
        return wraps ? x : saturated(x, dtype);
    /* Rounding to odd first makes the second rounding come out as a single one would. */
    const vec wide = rounded_to_f32(x, dtype == TR_F32 ? rounding : TR_ROUND_ODD);
    return dtype == TR_F32 ? (vec_bits)wide : rounded_to_half(wide, dtype, rounding);
}

static vec_bits from_floats(vec x, tr_dtype dtype, tr_rounding rounding, bool wraps) {
    if (dtype == TR_F16 || dtype == TR_BF16)
        return rounded_to_half(x, dtype, rounding);
    const vec whole = rounded_to_integer(x, rounding);
    if (dtype == TR_F32)
        return (vec_bits)whole;
    return wraps ? saturated_to_i32(whole) : saturated(saturated_to_i32(whole), dtype);
}

MATH(convert_rounded) {
    const matrix to = operands[0], from = operands[1];
    const tr_rounding rounding = (tr_rounding)(workspace->mode & ~TR_WRAPPING);
    const bool wraps = workspace->mode & TR_WRAPPING;
    const bool is_plain = to.dtype == TR_F32 ? from.dtype != TR_F32 || rounding == TR_ROUND_DEFAULT
                                             : rounding <= TR_ROUND_EVEN;
    if (is_float(to.dtype) && is_float(from.dtype) && is_plain) {
        MATH_NAME(convert)(operands, workspace);
        return;
    }
    FOR_EACH_VECTOR(to) {
        const vec_bits bits =
            is_float(from.dtype)
                ? from_floats(load_spread(&from, row, col, count), to.dtype, rounding, wraps)
                : from_integers(load_integers(matrix_at(&from, row, col), from.dtype, count),
                                to.dtype, rounding, wraps);
        store_integers(matrix_at(&to, row, col), to.dtype, count, bits);
    }
}
