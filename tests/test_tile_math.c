/* Each arithmetic instruction against f64 or i64, on ragged shapes, NaN and infinity. */
#include "test_tile_trial.h"

typedef enum form {
    BINARY,
    UNARY,
    WITH_SCALAR,
    WITH_COLUMN,
    WITH_ROW,
    ROW_REDUCTION,
    COL_REDUCTION
} form;

/* Each takes the dtypes of those before it too. */
typedef enum reach { REALS = 2, NUMBERS = 4, FACTORS = 5, ALL = 6 } reach;
static const tr_dtype dtypes[ALL] = {TR_F32, TR_F16, TR_I32, TR_I16, TR_BF16, TR_I8};

/* Results for integers are exact in a long double, and then truncated and wrapped. */
typedef long double exact;
static exact sum(exact a, exact b) { return a + b; }
static exact difference(exact a, exact b) { return a - b; }
static exact product(exact a, exact b) { return a * b; }
static exact quotient(exact a, exact b) { return a / b; }
static exact reversed_quotient(exact a, exact b) { return b / a; }
static exact maximum(exact a, exact b) { return isnan(a) || isnan(b) ? NAN : fmaxl(a, b); }
static exact minimum(exact a, exact b) { return isnan(a) || isnan(b) ? NAN : fminl(a, b); }
static exact negation(exact a, exact b) { return (void)b, -a; }
static exact magnitude(exact a, exact b) { return (void)b, fabsl(a); }
static exact exponential(exact a, exact b) { return (void)b, exp((double)a); }
static exact logarithm(exact a, exact b) { return (void)b, log((double)a); }
static exact root(exact a, exact b) { return (void)b, sqrt((double)a); }
static exact inverse_root(exact a, exact b) { return (void)b, 1 / sqrt((double)a); }
static exact inverse(exact a, exact b) { return (void)b, 1 / a; }

#define tr_scalar_div_swapped(k, to, a, x) tr_scalar_div(k, to, x, a)

/* Name, form, dtypes, reference, and the error allowed beyond correct rounding, in roundings. */
/* clang-format off */
#define CASES(X) \
    X(add, BINARY, ALL, sum, 0) \
    X(sub, BINARY, ALL, difference, 0) \
    X(mul, BINARY, FACTORS, product, 0) \
    X(div, BINARY, NUMBERS, quotient, 0) \
    X(max, BINARY, ALL, maximum, 0) \
    X(min, BINARY, ALL, minimum, 0) \
    X(neg, UNARY, FACTORS, negation, 0) \
    X(abs, UNARY, NUMBERS, magnitude, 0) \
    X(exp, UNARY, REALS, exponential, 2) \
    X(log, UNARY, REALS, logarithm, 2) \
    X(sqrt, UNARY, REALS, root, 0) \
    X(rsqrt, UNARY, REALS, inverse_root, 3) \
    X(recip, UNARY, NUMBERS, inverse, 0) \
    X(add_scalar, WITH_SCALAR, ALL, sum, 0) \
    X(sub_scalar, WITH_SCALAR, ALL, difference, 0) \
    X(mul_scalar, WITH_SCALAR, FACTORS, product, 0) \
    X(div_scalar, WITH_SCALAR, NUMBERS, quotient, 0) \
    X(scalar_div_swapped, WITH_SCALAR, NUMBERS, reversed_quotient, 0) \
    X(max_scalar, WITH_SCALAR, ALL, maximum, 0) \
    X(min_scalar, WITH_SCALAR, ALL, minimum, 0) \
    X(row_sum, ROW_REDUCTION, NUMBERS, sum, 2) \
    X(row_max, ROW_REDUCTION, NUMBERS, maximum, 0) \
    X(row_min, ROW_REDUCTION, NUMBERS, minimum, 0) \
    X(col_sum, COL_REDUCTION, ALL, sum, 2) \
    X(col_max, COL_REDUCTION, ALL, maximum, 0) \
    X(col_min, COL_REDUCTION, ALL, minimum, 0) \
    X(row_expand_add, WITH_COLUMN, ALL, sum, 0) \
    X(row_expand_sub, WITH_COLUMN, ALL, difference, 0) \
    X(row_expand_mul, WITH_COLUMN, ALL, product, 0) \
    X(row_expand_div, WITH_COLUMN, ALL, quotient, 0) \
    X(col_expand_add, WITH_ROW, ALL, sum, 0) \
    X(col_expand_sub, WITH_ROW, ALL, difference, 0) \
    X(col_expand_mul, WITH_ROW, ALL, product, 0) \
    X(col_expand_div, WITH_ROW, ALL, quotient, 0)
/* clang-format on */

/* A trial may put its result in its first tile, which is a or b by turns. */
#define CALL_BINARY(macro) macro(k, to, from[t->mode], from[!t->mode])
#define CALL_WITH_COLUMN CALL_BINARY
#define CALL_WITH_ROW CALL_BINARY
#define CALL_WITH_SCALAR(macro) macro(k, to, from[t->mode], t->x)
#define CALL_UNARY(macro) macro(k, to, from[t->mode])
#define CALL_ROW_REDUCTION CALL_UNARY
#define CALL_COL_REDUCTION CALL_UNARY
#define DEFINE_STEP(name, form, ...) STEP(do_##name, CALL_##form(tr_##name))
CASES(DEFINE_STEP)

typedef struct arithmetic {
    const char *name;
    trial_step *step;
    form form;
    reach reach;
    exact (*reference)(exact, exact);
    double roundings;
} arithmetic;

#define DESCRIBE(name, ...) {#name, do_##name, __VA_ARGS__},
static const arithmetic cases[] = {CASES(DESCRIBE)};

static exact reference(const arithmetic *c, tr_tensor a, tr_tensor b, double x, int64_t i,
                       int64_t j) {
    exact result = GET(a, i, j);
    switch (c->form) {
    case ROW_REDUCTION:
        for (int64_t p = 1; p < a.shape[1]; p++)
            result = c->reference(result, GET(a, i, p));
        return result;
    case COL_REDUCTION:
        for (int64_t p = 1; p < a.shape[0]; p++)
            result = c->reference(result, GET(a, p, j));
        return result;
    case WITH_SCALAR:
        return c->reference(result, rounded(a.dtype, x));
    default:
        return c->reference(result,
                            GET(b, c->form == WITH_ROW ? 0 : i, c->form == WITH_COLUMN ? 0 : j));
    }
}

static void expect_result(const arithmetic *c, const tr_tensor *out, int64_t i, int64_t j,
                          exact wanted) {
    const tr_dtype dtype = out->dtype;
    if (is_integer(dtype)) {
        expect_element(c->name, out, i, j, isfinite(wanted) ? wrapped(dtype, (int64_t)wanted) : 0,
                       0);
        return;
    }
    const double least = c->reference == sum ? 1e-4 : dtype == TR_F32 ? 0x1p-149 : 0x1p-24;
    double tolerance =
        c->roundings ? c->roundings * rounding_of(dtype) * fabs((double)wanted) + least : 0;
    if (wanted == 0 && (c->reference == maximum || c->reference == minimum))
        tolerance = 0x1p-1000; /* either zero will do */
    expect_element(c->name, out, i, j, rounded(dtype, (double)wanted), tolerance);
}

static void check_case(const arithmetic *c, tr_dtype dtype, int64_t rows, int64_t cols) {
    const tr_tensor a = random_operand(dtype, rows, cols);
    const tr_tensor b =
        random_operand(dtype, c->form == WITH_ROW ? 1 : rows, c->form == WITH_COLUMN ? 1 : cols);
    trial t = {.step = c->step, .mode = (int)random_below(2)};
    t.in[t.mode] = a;
    t.in[!t.mode] = b;
    t.out = random_layout(
        dtype, TR_SHAPE(c->form == COL_REDUCTION ? 1 : rows, c->form == ROW_REDUCTION ? 1 : cols));
    t.x = random_below(4) ? random_value(dtype) : special_number();
    if (run_trial(&t))
        FOR_EACH_ELEMENT(t.out) { expect_result(c, &t.out, i, j, reference(c, a, b, t.x, i, j)); }
    free_tensors();
}

static void arithmetic_matches_its_reference(void **state) {
    (void)state;
    for (const arithmetic *c = cases; c < cases + COUNT_OF(cases); c++) {
        for (int64_t cols = 1, round = 0; cols <= 80; cols += 1 + random_below(3), round++) {
            const int64_t rows = 1 + random_below(20);
            check_case(c, dtypes[round % c->reach], rows, random_below(8) ? cols : 64);
        }
    }
}

STEP(do_compare_tiles, tr_compare_tiles(k, to, from[0], t->mode, from[1]))
STEP(do_compare_scalar, tr_compare_scalar(k, to, from[0], t->mode, t->x))

static bool holds(int compare, double a, double b) {
    return (bool[]){[TR_EQ] = a == b, [TR_NE] = a != b, [TR_GT] = a > b,
                    [TR_GE] = a >= b, [TR_LT] = a < b,  [TR_LE] = a <= b}[compare];
}

static void comparisons_set_a_bit_for_each_element(void **state) {
    (void)state;
    for (int round = 0; round < 288; round++) {
        const tr_dtype dtype = dtypes[round % ALL];
        const bool with_scalar = round / 36 % 2;
        const int64_t rows = 1 + random_below(9), cols = 1 + random_below(70);
        const tr_tensor a = random_operand(dtype, rows, cols),
                        b = random_operand(dtype, rows, cols);
        trial t = {with_scalar ? do_compare_scalar : do_compare_tiles,
                   random_operand(TR_U8, rows, (cols + 7) / 8),
                   {a, b},
                   .mode = round / ALL % 6,
                   .x = GET(b, 0, 0)};
        FOR_EACH_ELEMENT(a) {
            if (random_below(3) == 0)
                SET(a, with_scalar ? t.x : GET(b, i, j), i, j);
        }
        if (run_trial(&t))
            FOR_EACH_ELEMENT(t.out) {
                int byte = 0;
                for (int64_t p = j * 8; p < j * 8 + 8 && p < cols; p++)
                    byte |= holds(t.mode, GET(a, i, p), with_scalar ? t.x : GET(b, i, p)) << p % 8;
                expect_element("compare", &t.out, i, j, byte, 0);
            }
        free_tensors();
    }
}

STEP(do_where, tr_where(k, to, from[2], from[0], from[1]))
STEP(do_where_scalar, tr_where_scalar(k, to, from[2], from[0], t->x))

static void a_mask_chooses(void **state) {
    (void)state;
    for (int round = 0; round < 120; round++) {
        const tr_dtype dtype =
            ONE_OF(TR_F32, TR_F16, TR_BF16, TR_I32, TR_U32, TR_I16, TR_U16, TR_I8);
        const int64_t rows = 1 + random_below(9), cols = 1 + random_below(70);
        const tr_tensor a = random_operand(dtype, rows, cols),
                        b = random_operand(dtype, rows, cols);
        const tr_tensor mask = random_operand(TR_U8, rows, (cols + 7) / 8);
        trial t = {round % 2 ? do_where_scalar : do_where,
                   random_operand(dtype, rows, cols),
                   {a, b, mask},
                   .x = GET(b, 0, 0)};
        if (run_trial(&t))
            FOR_EACH_ELEMENT(t.out) {
                const bool is_set = (int)GET(mask, i, j / 8) >> j % 8 & 1;
                expect_element("where", &t.out, i, j,
                               is_set      ? GET(a, i, j)
                               : round % 2 ? t.x
                                           : GET(b, i, j),
                               0);
            }
        free_tensors();
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(arithmetic_matches_its_reference),
        cmocka_unit_test(comparisons_set_a_bit_for_each_element),
        cmocka_unit_test(a_mask_chooses),
    };
    return RUN_EVERYWHERE(tests);
}
