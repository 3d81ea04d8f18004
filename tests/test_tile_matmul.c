/* Matrix products against plain arithmetic, and the copies that feed them. */
#include "test_tile_trial.h"

enum { SIDE = 96, TRANSPOSE_A = 1, TRANSPOSE_B = 2, TWICE = 4, BIASED = 8 };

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
    tr_tile *c = tr_tile_new(k, TR_L0C, tr_arg_tensor(k, 3)->dtype, SIDE, SIDE);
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

static void products_of_i8_are_exact(void **state) {
    (void)state;
    for (int round = 0; round < 60; round++) {
        const int64_t m = random_side(), n = random_side(), depth = random_side();
        const int64_t flags = random_below(16);
        const tr_tensor a = random_operand(TR_I8, m, depth), b = random_operand(TR_I8, depth, n);
        const tr_tensor bias = random_operand(TR_I32, 1, n), c = random_operand(TR_I32, m, n);
        RUN(multiply, TR_CUBE, tr_out(&c), tr_in(&a), tr_in(&b), tr_in(&bias), tr_i64(flags));
        expect_success();
        FOR_EACH_ELEMENT(c) {
            double exact = flags & BIASED ? GET(bias, 0, j) : 0;
            for (int64_t p = 0; p < depth; p++)
                exact += GET(a, i, p) * GET(b, p, j) * (flags & TWICE ? 2 : 1);
            expect_element("product", &c, i, j, wrapped(TR_I32, (int64_t)exact), 0);
        }
        free_tensors();
    }
}

enum { WHOLE = 48, PART = 16 };

/* A layout of -1 leaves the tile unplaced. Each is placed above the one before. */
static tr_tile *tile_of(tr_ctx *k, tr_buffer buffer, int64_t side, int64_t layout, int64_t slot) {
    return layout < 0
               ? tr_tile_new(k, buffer, TR_F16, side, side)
               : tr_tile_place(k, buffer, TR_F16, side, side, (tr_layout)layout, slot * 8192);
}

/* out += (a b + 2) b, where b is padded with ones, and the inner dimension goes in parts. */
static void multiply_in_parts(tr_ctx *k) {
    const int64_t *layouts = tr_arg_ptr(k, 3);
    tr_tile *a = tile_of(k, TR_L1, WHOLE, layouts[0], 0),
            *b = tile_of(k, TR_L1, WHOLE, layouts[1], 1);
    tr_tile *left = tile_of(k, TR_L0A, WHOLE, layouts[2], 0),
            *right = tile_of(k, TR_L0B, WHOLE, layouts[3], 0);
    tr_tile *c = tr_tile_new(k, TR_L0C, TR_F32, WHOLE, WHOLE);
    tr_load(k, a, tr_arg_tensor(k, 1), 0, 0);
    tr_load(k, b, tr_arg_tensor(k, 2), 0, 0);
    tr_fill_pad(k, b, b, 1);
    tr_set_valid(k, left, tr_tile_rows(a), PART);
    tr_set_valid(k, right, PART, WHOLE);
    for (int64_t depth = 0; depth < WHOLE; depth += PART) {
        tr_extract(k, left, a, 0, depth);
        tr_extract(k, right, b, depth, 0);
        if (depth == 0)
            tr_matmul(k, c, left, right);
        else
            tr_matmul_acc(k, c, left, right);
    }
    tr_move(k, a, c);
    tr_move(k, left, a);
    tr_move(k, right, b);
    tr_matmul(k, c, left, right);
    tr_fill(k, a, 2);
    tr_move(k, left, a);
    tr_matmul_acc(k, c, left, right);
    tr_store_add(k, tr_arg_tensor(k, 0), 0, 0, c);
}

static tr_tensor small_integers(tr_dtype dtype, int64_t rows, int64_t cols) {
    const tr_tensor t = random_layout(dtype, TR_SHAPE(rows, cols));
    FOR_EACH_ELEMENT(t) { SET(t, (double)random_below(3) - 1, i, j); }
    return t;
}

static double padded(const tr_tensor *t, int64_t row, int64_t col) {
    return row < t->shape[0] && col < t->shape[1] ? GET(*t, row, col) : 1;
}

static void the_cube_extracts_pads_and_chains_in_any_layout(void **state) {
    (void)state;
    for (int round = 0; round < 24; round++) {
        int64_t layouts[4];
        for (int i = 0; i < 4; i++)
            layouts[i] = round % 2 ? random_below(2) : -1;
        const int64_t m = 1 + random_below(19), b_rows = 1 + random_below(WHOLE),
                      b_cols = 1 + random_below(WHOLE);
        const tr_tensor a = small_integers(TR_F16, m, WHOLE),
                        b = small_integers(TR_F16, b_rows, b_cols);
        const tr_tensor out = random_layout(round % 3 ? TR_F32 : TR_F16, TR_SHAPE(m, WHOLE));
        double first[WHOLE][WHOLE] = {{0}};
        FOR_EACH_ELEMENT(out) {
            SET(out, 8, i, j);
            for (int64_t p = 0; p < WHOLE; p++)
                first[i][j] += GET(a, i, p) * padded(&b, p, j);
        }
        RUN(multiply_in_parts, TR_CUBE, tr_inout(&out), tr_in(&a), tr_in(&b), tr_ptr(layouts));
        expect_success();
        FOR_EACH_ELEMENT(out) {
            double exact = 0;
            for (int64_t p = 0; p < WHOLE; p++)
                exact += (first[i][p] + 2) * padded(&b, p, j);
            expect_element("chain", &out, i, j, rounded(out.dtype, 8 + rounded(out.dtype, exact)),
                           0);
        }
        free_tensors();
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(products_match_f64_whether_borrowed_or_copied),
        cmocka_unit_test(products_of_i8_are_exact),
        cmocka_unit_test(the_cube_extracts_pads_and_chains_in_any_layout),
    };
    return RUN_EVERYWHERE(tests);
}
