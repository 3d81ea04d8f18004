/* Element types, one element at a time. */
#include "tensor/dtype.h"

#include "base/vector.h"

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
    union {
        double value;
        uint64_t bits;
    } from = {value};
    int64_t bias = 0x3fff >> fraction_bits, exponent = (int64_t)(from.bits >> 52 & 0x7ff) - 1023;
    uint64_t sign = from.bits >> 48 & 0x8000, infinity = 0x7fffU >> fraction_bits << fraction_bits;
    if (isnan(value))
        return sign | infinity | 1U << (fraction_bits - 1);
    int64_t kept_exponent = MAX(exponent, 1 - bias); /* below that, the result is subnormal */
    int64_t dropped = MIN(52 - fraction_bits + kept_exponent - exponent, 63);
    uint64_t one = (uint64_t)1 << 52, significand = one | (from.bits & (one - 1));
    uint64_t to_nearest_even = ((uint64_t)1 << (dropped - 1)) - 1 + (significand >> dropped & 1);
    /* The leading one, and any carry out of rounding, add themselves to the exponent field. */
    uint64_t bits = ((uint64_t)(kept_exponent + bias - 1) << fraction_bits) +
                    ((significand + to_nearest_even) >> dropped);
    return sign | MIN(bits, infinity);
}

/* The element in the low bytes of a word. A constant size each time spares a call to memcpy. */
static uint64_t load_bits(const void *element, int64_t size) {
    uint64_t bits = 0;
    if (size == 2)
        memcpy(&bits, element, 2);
    else if (size == 4)
        memcpy(&bits, element, 4);
    else
        memcpy(&bits, element, (size_t)size);
    return bits;
}

static double float_value(tr_dtype dtype, const void *element) {
    union {
        uint64_t bits;
        float f32;
        double f64;
    } as = {load_bits(element, tr_dtype_size(dtype))};
    return dtype == TR_F32   ? as.f32
           : dtype == TR_F64 ? as.f64
                             : half_to_double(as.bits, dtypes[dtype].fraction_bits);
}

long double element_value(tr_dtype dtype, const void *element) {
    int64_t size = tr_dtype_size(dtype), unused = 64 - 8 * size;
    if (size == 0)
        return NAN;
    if (dtypes[dtype].kind == BINARY_FLOAT)
        return float_value(dtype, element);
    uint64_t bits = load_bits(element, size);
    return dtypes[dtype].kind == UNSIGNED ? (long double)bits
                                          : (long double)((int64_t)(bits << unused) >> unused);
}

double tr_to_double(tr_dtype dtype, const void *element) {
    if (tr_dtype_size(dtype) == 0)
        return NAN;
    return dtypes[dtype].kind == BINARY_FLOAT ? float_value(dtype, element)
                                              : (double)element_value(dtype, element);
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
