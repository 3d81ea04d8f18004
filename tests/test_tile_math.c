/* Each instruction against plain f64 arithmetic, on ragged shapes, NaN and infinity. */
#include "test_tile.h"

enum { ROWS = 24, COLS = 80 };

typedef enum form { BINARY, UNARY, WITH_SCALAR, WITH_COLUMN, REDUCTION, FILL, ROW_FILL } form;

static double sum(double a, double b) { return a + b; }
static double difference(double a, double b) { return a - b; }
static double product(double a, double b) { return a * b; }
static double quotient(double a, double b) { return a / b; }
static double maximum(double a, double b) { return isnan(a) || isnan(b) ? NAN : fmax(a, b); }
static double minimum(double a, double b) { return isnan(a) || isnan(b) ? NAN : fmin(a, b); }
static double exponential(double a, double b) { return (void)b, exp(a); }
static double second(double a, double b) { return (void)a, b; }

typedef struct vector_case {
    tr_opcode opcode;
    form form;
    double (*reference)(double, double);
} vector_case;

static const vector_case cases[] = {
    {TR_TADD, BINARY, sum},
    {TR_TSUB, BINARY, difference},
    {TR_TMUL, BINARY, product},
    {TR_TDIV, BINARY, quotient},
    {TR_TMAX, BINARY, maximum},
    {TR_TMIN, BINARY, minimum},
    {TR_TEXP, UNARY, exponential},
    {TR_TADDS, WITH_SCALAR, sum},
    {TR_TSUBS, WITH_SCALAR, difference},
    {TR_TMULS, WITH_SCALAR, product},
    {TR_TDIVS, WITH_SCALAR, quotient},
    {TR_TMAXS, WITH_SCALAR, maximum},
    {TR_TMINS, WITH_SCALAR, minimum},
    {TR_TEXPANDS, FILL, second},
    {TR_TROWSUM, REDUCTION, sum},
    {TR_TROWMAX, REDUCTION, maximum},
    {TR_TROWMIN, REDUCTION, minimum},
    {TR_TROWEXPAND, ROW_FILL, second},
    {TR_TROWEXPANDADD, WITH_COLUMN, sum},
    {TR_TROWEXPANDSUB, WITH_COLUMN, difference},
    {TR_TROWEXPANDMUL, WITH_COLUMN, product},
    {TR_TROWEXPANDDIV, WITH_COLUMN, quotient},
};

static void apply(tr_ctx *k) {
    const tr_tensor *out = tr_arg_tensor(k, 0), *a = tr_arg_tensor(k, 1), *b = tr_arg_tensor(k, 2);
    const vector_case *c = tr_arg_struct(k, 3, vector_case);
    const bool in_place = tr_arg_i64(k, 5);
    tr_tile *x = tr_tile_new(k, TR_UB, a->dtype, 32, COLS);
    tr_tile *y = tr_tile_new(k, TR_UB, a->dtype, 32, c->form == BINARY ? COLS : 1);
    tr_tile *z =
        in_place ? x : tr_tile_new(k, TR_UB, a->dtype, 32, c->form == REDUCTION ? 1 : COLS);
    tr_load(k, x, a, 0, 0);
    tr_load(k, y, b, 0, 0);
    if (c->form == FILL || c->form == ROW_FILL)
        tr_set_valid(k, z, a->shape[0], a->shape[1]);
    tr_execute(k, &(tr_instruction){.opcode = c->opcode,
                                    .site = TR_HERE,
                                    .tiles = {z, c->form == ROW_FILL ? y : x, y},
                                    .scalar = tr_arg_f64(k, 4)});
    tr_store(k, out, 0, 0, z);
}

static double rounded(tr_dtype dtype, double x) {
    double element;
    tr_from_double(dtype, &element, x);
    return tr_to_double(dtype, &element);
}

static double special_number(void) {
    static const double numbers[] = {NAN, INFINITY, -INFINITY, 0, -0.0, 1e-40, 3e-6, 95, -95, -200};
    return numbers[random_below(COUNT_OF(numbers))];
}

static tr_tensor with_specials(tr_tensor t) {
    for (int i = 0; i < 4; i++) {
        const int64_t row = random_below(t.shape[0]), col = random_below(t.shape[1]);
        SET(t, special_number(), row, col);
    }
    return t;
}

static double reference(const vector_case *c, tr_tensor a, tr_tensor b, double scalar, int64_t i,
                        int64_t j) {
    if (c->form == WITH_SCALAR || c->form == FILL)
        return c->reference(GET(a, i, j), rounded(a.dtype, scalar));
    if (c->form != REDUCTION)
        return c->reference(GET(a, i, j), GET(b, i, c->form == BINARY ? j : 0));
    double result = GET(a, i, 0);
    for (int64_t p = 1; p < a.shape[1]; p++)
        result = c->reference(result, GET(a, i, p));
    return result;
}

static void check_vector_case(const vector_case *c, tr_dtype dtype, int64_t rows, int64_t cols) {
    const tr_tensor a = with_specials(random_layout(dtype, TR_SHAPE(rows, cols)));
    const tr_tensor b = with_specials(random_layout(dtype, TR_SHAPE(rows, cols)));
    const tr_tensor out = random_layout(dtype, TR_SHAPE(rows, c->form == REDUCTION ? 1 : cols));
    const double scalar = random_below(4) ? random_number() : special_number();
    RUN(apply, TR_VECTOR, tr_out(&out), tr_in(&a), tr_in(&b), tr_struct(c), tr_f64(scalar),
        tr_i64(random_below(2)));
    expect_success();
    for (int64_t i = 0; i < rows; i++) {
        for (int64_t j = 0; j < out.shape[1]; j++) {
            const double exact = reference(c, a, b, scalar, i, j);
            double tolerance = 0; /* all else is correctly rounded */
            if (c->opcode == TR_TEXP)
                tolerance = 2 * rounding_of(dtype) * exact + (dtype == TR_F32 ? 0x1p-149 : 0x1p-24);
            if (c->opcode == TR_TROWSUM)
                tolerance = 2 * rounding_of(dtype) * fabs(exact) + 1e-4;
            if (!is_close(GET(out, i, j), rounded(dtype, exact), tolerance))
                fail_msg("opcode %d in %s, (%" PRId64 ", %" PRId64 "): %g, not %g", c->opcode,
                         tr_dtype_name(dtype), i, j, GET(out, i, j), exact);
        }
    }
    free_tensors();
}

static void vector_instructions_match_f64(void **state) {
    (void)state;
    for (const vector_case *c = cases; c < cases + COUNT_OF(cases); c++)
        for (int64_t cols = 1; cols <= COLS; cols += 1 + random_below(4))
            check_vector_case(c, random_below(2) ? TR_F32 : TR_F16, 1 + random_below(ROWS),
                              random_below(8) ? cols : COLS);
}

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
        RUN(convert, TR_VECTOR, tr_out(&out), tr_in(&in));
        expect_success();
        for (int64_t i = 0; i < COUNT; i++)
            if (!is_close(GET(out, i), rounded(out.dtype, GET(in, i)), 0))
                fail_msg("%a in %s became %a", GET(in, i), tr_dtype_name(out.dtype), GET(out, i));
        free_tensors();
    }
}

static void copy(tr_ctx *k) {
    const tr_tensor *out = tr_arg_tensor(k, 0), *in = tr_arg_tensor(k, 1);
    const tr_buffer buffer = (tr_buffer)tr_arg_i64(k, 2);
    tr_tile *loaded = tr_tile_new(k, buffer, in->dtype, 21, 32);
    tr_tile *moved = buffer == TR_UB ? tr_tile_new(k, buffer, in->dtype, 23, 64) : loaded;
    for (int64_t row = 0; row < in->shape[0]; row += 21) {
        for (int64_t col = 0; col < in->shape[1]; col += 32) {
            tr_load(k, loaded, in, row, col);
            if (buffer == TR_UB) {
                tr_move(k, loaded, loaded);
                tr_move(k, moved, loaded);
            }
            tr_store(k, out, row, col, moved);
        }
    }
}

static void copies_take_any_dtype_and_strides(void **state) {
    (void)state;
    for (int round = 0; round < 240; round++) {
        const tr_dtype dtype = (tr_dtype)(TR_F32 + round % TR_U64);
        const int64_t rows = 1 + random_below(45), cols = 1 + random_below(70);
        const tr_tensor in = random_layout(dtype, TR_SHAPE(rows, cols));
        const tr_tensor frame = random_layout(dtype, TR_SHAPE(rows + 1, cols + 1));
        const tr_tensor out = tr_slice(tr_slice(frame, 0, 0, rows), 1, 0, cols);
        for (int64_t i = 0; i <= rows; i++) {
            for (int64_t j = 0; j <= cols; j++) {
                SET(frame, 127, i, j);
                if (i < rows && j < cols)
                    SET(in, (double)random_below(127), i, j);
            }
        }
        const bool cube = random_below(2);
        RUN(copy, cube ? TR_CUBE : TR_VECTOR, tr_out(&out), tr_in(&in),
            tr_i64(cube ? TR_L1 : TR_UB));
        expect_success();
        for (int64_t i = 0; i <= rows; i++)
            for (int64_t j = 0; j <= cols; j++)
                assert_true(GET(frame, i, j) == (i < rows && j < cols ? GET(in, i, j) : 127));
        free_tensors();
    }
}

enum { SIDE = 112, TRANSPOSE_A = 1, TRANSPOSE_B = 2, TWICE = 4, BIASED = 8 };

static tr_tile *operand(tr_ctx *k, tr_buffer buffer, const tr_tensor *t, bool through_transpose) {
    const int64_t rows = buffer == TR_BIAS ? 1 : SIDE;
    tr_tile *loaded = tr_tile_new(k, TR_L1, t->dtype, rows, SIDE);
    tr_tile *moved = tr_tile_new(k, buffer, t->dtype, rows, SIDE);
    const tr_tensor source = through_transpose ? tr_transpose(*t, 0, 1) : *t;
    tr_load(k, loaded, &source, 0, 0);
    if (through_transpose)
        tr_move_transposed(k, moved, loaded);
    else
        tr_move(k, moved, loaded);
    return moved;
}

static void multiply(tr_ctx *k) {
    const int64_t flags = tr_arg_i64(k, 4);
    tr_tile *a = operand(k, TR_L0A, tr_arg_tensor(k, 1), flags & TRANSPOSE_A);
    tr_tile *b = operand(k, TR_L0B, tr_arg_tensor(k, 2), flags & TRANSPOSE_B);
    tr_tile *c = tr_tile_new(k, TR_L0C, TR_F32, SIDE, SIDE);
    if (flags & BIASED)
        tr_matmul_bias(k, c, a, b, operand(k, TR_BIAS, tr_arg_tensor(k, 3), false));
    else
        tr_matmul(k, c, a, b);
    if (flags & TWICE)
        tr_matmul_acc(k, c, a, b);
    tr_store(k, tr_arg_tensor(k, 0), 0, 0, c);
}

static int64_t random_side(void) { return 1 + random_below(random_below(2) ? SIDE : 9); }

static void products_match_f64_whether_borrowed_or_copied(void **state) {
    (void)state;
    for (int round = 0; round < 300; round++) {
        const tr_dtype dtype = float_dtypes[round % 3], c_dtype = float_dtypes[random_below(5) % 3];
        const int64_t m = random_side(), n = random_side(), depth = random_side();
        const int64_t flags = random_below(16);
        const tr_tensor a = random_layout(dtype, TR_SHAPE(m, depth));
        const tr_tensor b = random_layout(dtype, TR_SHAPE(depth, n));
        const tr_tensor bias = random_layout(TR_F32, TR_SHAPE(1, n));
        const tr_tensor c = random_layout(c_dtype, TR_SHAPE(m, n));
        const tr_tensor from_copies = random_tensor(c_dtype, TR_SHAPE(m, n));
        if (round % 4 == 0) {
            SET(a, INFINITY, m - 1, depth - 1);
            SET(b, NAN, 0, n - 1);
        }
        RUN(multiply, TR_CUBE, tr_out(&c), tr_in(&a), tr_in(&b), tr_in(&bias), tr_i64(flags));
        RUN(multiply, TR_CUBE, tr_out(&from_copies), tr_inout(&a), tr_inout(&b), tr_inout(&bias),
            tr_i64(flags));
        expect_success();
        for (int64_t i = 0; i < m; i++) {
            for (int64_t j = 0; j < n; j++) {
                double exact = 0;
                for (int64_t p = 0; p < depth; p++)
                    exact += GET(a, i, p) * GET(b, p, j);
                exact = exact * (flags & TWICE ? 2 : 1) + (flags & BIASED ? GET(bias, 0, j) : 0);
                if (!is_close(GET(c, i, j), exact, rounding_of(c_dtype) * fabs(exact) + 2e-5))
                    fail_msg("round %d, (%" PRId64 ", %" PRId64 "): %g, not %g", round, i, j,
                             GET(c, i, j), exact);
                assert_true(is_close(GET(from_copies, i, j), GET(c, i, j), 0));
            }
        }
        free_tensors();
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(vector_instructions_match_f64),
        cmocka_unit_test(conversions_round_to_nearest_even),
        cmocka_unit_test(copies_take_any_dtype_and_strides),
        cmocka_unit_test(products_match_f64_whether_borrowed_or_copied),
    };
    return RUN_FOR_EACH_ISA(tests);
}
