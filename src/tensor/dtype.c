/* Element types, one element at a time. */
#include "tensor/dtype.h"

#include <math.h>
#include <string.h>

typedef enum number_kind { BINARY_FLOAT, SIGNED, UNSIGNED } number_kind;

static const struct {
    const char *name;
    number_kind kind;
    int fraction_bits;
} dtypes[] = {
    [TR_F32] = {"f32", BINARY_FLOAT, 23},  [TR_F16] = {"f16", BINARY_FLOAT, 10},
    [TR_BF16] = {"bf16", BINARY_FLOAT, 7}, [TR_F64] = {"f64", BINARY_FLOAT, 52},
    [TR_I8] = {"i8", SIGNED, 0},           [TR_I16] = {"i16", SIGNED, 0},
    [TR_I32] = {"i32", SIGNED, 0},         [TR_I64] = {"i64", SIGNED, 0},
    [TR_U8] = {"u8", UNSIGNED, 0},         [TR_U16] = {"u16", UNSIGNED, 0},
    [TR_U32] = {"u32", UNSIGNED, 0},       [TR_U64] = {"u64", UNSIGNED, 0},
};

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "an element is the low bytes of a word");

const char *tr_dtype_name(tr_dtype dtype) {
    return tr_dtype_size(dtype) ? dtypes[dtype].name : "invalid";
}

/* The two 16-bit floats differ only in where the exponent ends. */
static double half_to_double(uint64_t bits, int fraction_bits) {
    uint64_t top = 0x7fffU >> fraction_bits, one = (uint64_t)1 << fraction_bits;
    uint64_t exponent = bits >> fraction_bits & top, fraction = bits & (one - 1);
    union {
        uint64_t bits;
        double value;
    } unit = {(1023 + (exponent ? exponent : 1) - top / 2 - (uint64_t)fraction_bits) << 52};
    double magnitude = exponent == top ? (fraction ? NAN : INFINITY)
                                       : (double)(fraction + (exponent ? one : 0)) * unit.value;
    return bits & 0x8000 ? -magnitude : magnitude;
}

static uint64_t half_from_double(double value, int fraction_bits) {
    int bias = 0x3fff >> fraction_bits, infinity = 0x7fff >> fraction_bits << fraction_bits;
    uint64_t sign = signbit(value) ? 0x8000 : 0;
    if (!isfinite(value))
        return sign | (uint64_t)(isnan(value) ? infinity | 1 << (fraction_bits - 1) : infinity);
    int exponent = fabs(value) < ldexp(1, 1 - bias) ? 1 - bias : ilogb(value);
    /* The leading one, and any carry out of rounding, add themselves to the exponent field. */
    double bits = ldexp(exponent + bias - 1, fraction_bits) +
                  nearbyint(ldexp(fabs(value), fraction_bits - exponent));
    return sign | (uint64_t)fmin(bits, infinity);
}

long double element_value(tr_dtype dtype, const void *element) {
    union {
        uint64_t bits;
        float f32;
        double f64;
    } as = {0};
    int size = (int)tr_dtype_size(dtype), unused = 64 - 8 * size;
    if (size == 0)
        return NAN;
    memcpy(&as, element, (size_t)size);
    if (dtypes[dtype].kind == UNSIGNED)
        return (long double)as.bits;
    if (dtypes[dtype].kind == SIGNED)
        return (long double)((int64_t)(as.bits << unused) >> unused);
    if (size == 2)
        return half_to_double(as.bits, dtypes[dtype].fraction_bits);
    return size == 4 ? as.f32 : as.f64;
}

double tr_to_double(tr_dtype dtype, const void *element) {
    return (double)element_value(dtype, element);
}

static uint64_t saturate(double value, int bits, bool is_signed) {
    uint64_t largest = UINT64_MAX >> (64 - bits + is_signed);
    double bound = ldexp(1, bits - is_signed);
    if (isnan(value))
        return 0;
    if (value >= bound)
        return largest;
    if (value < 0)
        return is_signed ? (uint64_t)(int64_t)fmax(value, -bound) : 0;
    return (uint64_t)value;
}

void tr_from_double(tr_dtype dtype, void *element, double value) {
    union {
        uint64_t bits;
        float f32;
        double f64;
    } as = {.f64 = value};
    int size = (int)tr_dtype_size(dtype);
    if (size == 0)
        return;
    if (dtypes[dtype].kind != BINARY_FLOAT)
        as.bits = saturate(value, 8 * size, dtypes[dtype].kind == SIGNED);
    else if (size == 2)
        as.bits = half_from_double(value, dtypes[dtype].fraction_bits);
    else if (size == 4)
        as.f32 = (float)value;
    memcpy(element, &as, (size_t)size);
}
