/* Element types and their conversions. */
#include "harness.h"

#include <float.h>
#include <math.h>

static double round_trip(tr_dtype dtype, double value) {
    uint64_t element = 0;
    tr_from_double(dtype, &element, value);
    return tr_to_double(dtype, &element);
}

TEST(names_and_sizes) {
    const char *names[] = {"f32", "f16", "bf16", "f64", "i8",  "i16",
                           "i32", "i64", "u8",   "u16", "u32", "u64"};
    for (tr_dtype dtype = TR_F32; dtype <= TR_U64; dtype++) {
        const char *name = names[dtype - TR_F32];
        assert_string_equal(tr_dtype_name(dtype), name);
        int64_t size = strtol(strpbrk(name, "1368"), NULL, 10) / 8;
        assert_int_equal(tr_dtype_size(dtype), size);
        uint8_t bytes[16];
        memset(bytes, 0xaa, sizeof bytes);
        tr_from_double(dtype, bytes + 1, 0); /* unaligned, and no byte too many */
        for (int i = 0; i < LENGTH(bytes); i++)
            assert_int_equal(bytes[i], i >= 1 && i <= size ? 0 : 0xaa);
    }
    assert_int_equal(tr_dtype_size((tr_dtype)0), 0);
    assert_int_equal(tr_dtype_size((tr_dtype)(TR_U64 + 1)), 0);
    assert_string_equal(tr_dtype_name((tr_dtype)-1), "invalid");
}

static int half_bits(tr_dtype dtype, double value) {
    uint16_t bits;
    tr_from_double(dtype, &bits, value);
    return bits;
}

/* Counts up through the format, whose spacing doubles at each new exponent after the first. */
static void check_every_half(tr_dtype dtype, int per_exponent, double smallest, int infinity) {
    for (int sign = 0; sign <= 0x8000; sign += 0x8000) {
        double value = sign ? -0.0 : 0.0, spacing = sign ? -smallest : smallest;
        for (int bits = sign; bits < sign + infinity; bits++) {
            if (bits % per_exponent == 0 && bits - sign > per_exponent)
                spacing *= 2;
            double decoded = tr_to_double(dtype, &(uint16_t){(uint16_t)bits});
            assert_true(decoded == value && !signbit(decoded) == !sign);
            double tie = value + spacing / 2;
            assert_int_equal(half_bits(dtype, value), bits);
            assert_int_equal(half_bits(dtype, nextafter(tie, 0)), bits);
            assert_int_equal(half_bits(dtype, tie), bits + bits % 2);
            assert_int_equal(half_bits(dtype, nextafter(tie, 2 * tie)), bits + 1);
            value += spacing;
        }
        double endless = sign ? -INFINITY : INFINITY;
        assert_true(tr_to_double(dtype, &(uint16_t){(uint16_t)(sign + infinity)}) == endless);
        assert_int_equal(half_bits(dtype, endless), sign + infinity);
        assert_int_equal(half_bits(dtype, copysign(DBL_MAX, endless)), sign + infinity);
        assert_int_equal(half_bits(dtype, copysign(DBL_TRUE_MIN, endless)), sign);
        for (int bits = sign + infinity + 1; bits <= sign + 0x7fff; bits++)
            assert_true(isnan(tr_to_double(dtype, &(uint16_t){(uint16_t)bits})));
    }
    assert_true(isnan(round_trip(dtype, NAN)));
}

TEST(every_f16_and_its_rounding_boundaries) { check_every_half(TR_F16, 1024, 0x1p-24, 0x7c00); }
TEST(every_bf16_and_its_rounding_boundaries) { check_every_half(TR_BF16, 128, 0x1p-133, 0x7f80); }

TEST(wide_floats_round_to_nearest_even) {
    assert_true(round_trip(TR_F64, 0.1) == 0.1);
    assert_true(round_trip(TR_F32, 1 + 0x1p-24) == 1);
    assert_true(round_trip(TR_F32, 1 + 0x3p-24) == 1 + 0x1p-22);
    assert_true(round_trip(TR_F32, -1e300) == -INFINITY);
    assert_true(tr_to_double(TR_F32, &(float){2.5F}) == 2.5);
}

TEST(integers_truncate_and_saturate) {
    for (tr_dtype dtype = TR_I8; dtype <= TR_U64; dtype++) {
        bool is_signed = dtype <= TR_I64;
        double bound = ldexp(1, 8 * (int)tr_dtype_size(dtype) - is_signed);
        double least = is_signed ? -bound : 0, most = bound - 1;
        assert_true(round_trip(dtype, 99.9) == 99);
        assert_true(round_trip(dtype, -99.9) == (is_signed ? -99 : 0));
        assert_true(round_trip(dtype, NAN) == 0);
        assert_true(round_trip(dtype, nextafter(bound, 0)) == floor(nextafter(bound, 0)));
        assert_true(round_trip(dtype, bound) == most && round_trip(dtype, INFINITY) == most);
        assert_true(round_trip(dtype, least) == least && round_trip(dtype, least - 1) == least);
        assert_true(round_trip(dtype, -INFINITY) == least);
    }
    uint64_t bits;
    tr_from_double(TR_I64, &bits, 1e30);
    assert_int_equal(bits, INT64_MAX);
    tr_from_double(TR_U64, &bits, 1e30);
    assert_int_equal(bits, UINT64_MAX);
}

RUN_TESTS(CASE(names_and_sizes), CASE(every_f16_and_its_rounding_boundaries),
          CASE(every_bf16_and_its_rounding_boundaries), CASE(wide_floats_round_to_nearest_even),
          CASE(integers_truncate_and_saturate))
