/* Conversions between every two dtypes, in every rounding mode. */
#include "test_tile_trial.h"

static void convert(tr_ctx *k) {
    const tr_tensor *out = tr_arg_tensor(k, 0), *in = tr_arg_tensor(k, 1);
    tr_tile *to = tr_tile_new(k, TR_UB, out->dtype, 1, 1008);
    tr_tile *from = tr_tile_new(k, TR_UB, in->dtype, 1, 1008);
    for (int64_t i = 0; i < in->shape[0]; i += tr_tile_cols(from)) {
        tr_load(k, from, in, 0, i);
        tr_convert(k, to, from);
        tr_store(k, out, 0, i, to);
    }
}

/* Every 16-bit pattern; in f32, every upper half with a lower half at or beside a tie. */
static void conversions_round_to_nearest_even(void **state) {
    (void)state;
    enum { COUNT = 65536 + 5 };
    static const uint32_t lows[] = {0,      1,      0xfff,  0x1000, 0x1001,
                                    0x3000, 0x7fff, 0x8000, 0x8001, 0xf000};
    for (int pair = 0; pair < 9; pair++) {
        const tr_tensor in = random_tensor(float_dtypes[pair / 3], TR_SHAPE(COUNT));
        const tr_tensor out = random_tensor(float_dtypes[pair % 3], TR_SHAPE(COUNT));
        for (uint32_t i = 0; i < COUNT; i++) {
            if (in.dtype == TR_F32)
                ((uint32_t *)in.data)[i] = i << 16 | lows[random_below(COUNT_OF(lows))];
            else
                ((uint16_t *)in.data)[i] = (uint16_t)i;
        }
        if (is_simulated() && in.dtype != TR_F32 && out.dtype != TR_F32)
            continue; /* the chips lack most of these */
        RUN(convert, TR_VECTOR, tr_out(&out), tr_in(&in));
        expect_success();
        for (int64_t i = 0; i < COUNT; i++)
            if (!is_close(GET(out, i), rounded(out.dtype, GET(in, i)), 0))
                fail_msg("%a in %s became %a", GET(in, i), tr_dtype_name(out.dtype), GET(out, i));
        free_tensors();
    }
}

static const tr_dtype dtypes[] = {TR_F32, TR_F16, TR_BF16, TR_I32, TR_I16, TR_I8, TR_U8};

static double whole_number(double x, int rounding) {
    switch (rounding) {
    case TR_ROUND_AWAY:
        return round(x);
    case TR_ROUND_DOWN:
        return floor(x);
    case TR_ROUND_UP:
        return ceil(x);
    case TR_ROUND_TO_ZERO:
        return trunc(x);
    case TR_ROUND_ODD:
        return fmod(floor(x), 2) != 0 ? floor(x) : ceil(x);
    default:
        return rint(x);
    }
}

/* Scales x so that the last place of its dtype is 1, and rounds it to a whole number. */
static double float_reference(tr_dtype dtype, double x, int rounding) {
    const int digits = dtype == TR_F32 ? 24 : dtype == TR_F16 ? 11 : 8;
    const int most_exponent = dtype == TR_F16 ? 15 : 127;
    if (x == 0 || !isfinite(x))
        return x;
    const int exponent = ilogb(x) < 1 - most_exponent ? 1 - most_exponent : ilogb(x);
    const double place = ldexp(1, exponent - digits + 1),
                 result = whole_number(x / place, rounding) * place;
    const double largest = ldexp(2 - ldexp(1, 1 - digits), most_exponent);
    const bool stays_finite = rounding == TR_ROUND_TO_ZERO || rounding == TR_ROUND_ODD ||
                              rounding == (x > 0 ? TR_ROUND_DOWN : TR_ROUND_UP);
    return fabs(result) <= largest ? result : copysign(stays_finite ? largest : INFINITY, x);
}

static double reference(tr_dtype to, tr_dtype from, double x, int mode) {
    const int rounding = mode & ~TR_WRAPPING;
    if (to == TR_F32 && from == TR_F32 && rounding != TR_ROUND_DEFAULT)
        return whole_number(x, rounding);
    if (!is_integer(to))
        return float_reference(to, x, rounding);
    const double whole = rounded(TR_I32, whole_number(x, rounding));
    return mode & TR_WRAPPING ? wrapped(to, (int64_t)whole) : rounded(to, whole);
}

/* Numbers of few digits are often ties, and numbers of all ones are just under a limit. */
static double telling_number(void) {
    static const int digit_counts[] = {1, 2, 3, 8, 9, 11, 12, 16, 24, 25, 31};
    const int digits = digit_counts[random_below(COUNT_OF(digit_counts))];
    const int64_t top = (int64_t)1 << (digits - 1);
    const double fraction =
        (double)(top + (random_below(4) ? random_below(top) : top - 1)) / (double)top;
    const int64_t exponent = random_below(4)   ? random_below(62) - 27
                             : random_below(2) ? 127
                                               : -126 - random_below(12);
    return ldexp(random_below(2) ? fraction : -fraction, (int)exponent);
}

STEP(do_convert, tr_convert_rounded(k, to, from[0], t->mode))

static void check_conversion(tr_dtype to, tr_dtype from, int mode) {
    const int64_t cols = 33 + random_below(64);
    const tr_tensor in = random_operand(from, 15, cols);
    trial t = {do_convert, random_layout(to, TR_SHAPE(15, cols)), {in}, .mode = mode};
    FOR_EACH_ELEMENT(in) {
        if (random_below(4))
            SET(in, random_below(32) ? telling_number() : special_number(), i, j);
    }
    if (run_trial(&t))
        FOR_EACH_ELEMENT(in) {
            const double wanted = reference(to, from, GET(in, i, j), mode),
                         actual = GET(t.out, i, j);
            if (!is_close(actual, wanted, 0) ||
                (actual == 0 && !signbit(actual) != !signbit(wanted)))
                fail_msg("%a from %s to %s in mode %d: %a, not %a", GET(in, i, j),
                         tr_dtype_name(from), tr_dtype_name(to), mode, actual, wanted);
        }
    free_tensors();
}

static void every_pair_rounds_in_every_mode(void **state) {
    (void)state;
    for (const tr_dtype *from = dtypes; from < dtypes + COUNT_OF(dtypes); from++) {
        for (const tr_dtype *to = dtypes; to < dtypes + COUNT_OF(dtypes); to++) {
            for (int rounding = TR_ROUND_DEFAULT; rounding <= TR_ROUND_ODD; rounding++)
                check_conversion(*to, *from, rounding);
            check_conversion(*to, *from, TR_WRAPPING | (int)random_below(TR_ROUND_ODD + 1));
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(conversions_round_to_nearest_even),
        cmocka_unit_test(every_pair_rounds_in_every_mode),
    };
    return RUN_EVERYWHERE(tests);
}
