#include "test_ops.h"

static tr_tensor matrix_of(tr_tensor t, int64_t index) {
    return t.rank == 3 ? tr_select(t, 0, index) : t;
}

static tr_tensor random_batch(tr_dtype dtype, int64_t batch, int64_t rows, int64_t cols) {
    return random_layout(dtype,
                         random_below(4) ? TR_SHAPE(batch, rows, cols) : TR_SHAPE(rows, cols));
}

static int64_t random_side(void) { return random_below(random_below(3) ? 24 : 280); }

static void check_product(tr_tensor c, tr_tensor a, tr_tensor b, bool accumulated, int64_t parts) {
    for (int64_t i = 0; i < c.shape[0]; i++) {
        for (int64_t j = 0; j < c.shape[1]; j++) {
            double exact = accumulated ? (double)(i - j) / 256 : 0, largest = fabs(exact);
            for (int64_t p = 0; p < a.shape[1]; p++) {
                exact += GET(a, i, p) * GET(b, p, j);
                largest = fmax(largest, fabs(exact));
            }
            const double tolerance = rounding_of(c.dtype) * largest * (double)(parts + 1) + 5e-5;
            if (!is_close(GET(c, i, j), exact, tolerance))
                fail_msg("(%" PRId64 ", %" PRId64 ") is %g, not %g", i, j, GET(c, i, j), exact);
        }
    }
}

static void any_shape_matches_f64(void **state) {
    (void)state;
    for (int round = 0; round < 120; round++) {
        const tr_dtype dtype = float_dtypes[round % 3], c_dtype = float_dtypes[random_below(4) % 3];
        const int64_t m = round ? random_side() : 129, n = round ? random_side() : 131;
        const int64_t depth = round ? random_side() : 257;
        const int64_t batch = m * n * depth > 500000 ? 1 : random_below(6);
        const tr_gemm_options options = {.accumulate = random_below(2),
                                         .matrices_per_task = (int)random_below(4),
                                         .k_per_task = random_below(2) * (7 + random_below(150))};
        const tr_tensor a = random_batch(dtype, batch, m, depth);
        const tr_tensor b = random_batch(dtype, batch, depth, n);
        const tr_tensor c = random_layout(c_dtype, TR_SHAPE(batch, m, n));
        for (int64_t e = 0; e < batch * m * n; e++) {
            const int64_t i = e / n % m, j = e % n;
            SET(c, options.accumulate ? (double)(i - j) / 256 : NAN, e / (m * n), i, j);
        }
        assert_int_equal(tr_gemm(rt, &c, &a, &b, &options), TR_OK);
        expect_success();
        for (int64_t i = 0; i < batch; i++)
            check_product(matrix_of(c, i), matrix_of(a, i), matrix_of(b, i), options.accumulate,
                          options.k_per_task ? depth / options.k_per_task + 1 : 1);
        free_tensors();
    }
}

static void few_rows_times_a_transposed_matrix(void **state) {
    (void)state;
    for (int round = 0; round < 3; round++) {
        const int64_t m = 1 + random_below(16), n = 130 + random_below(20), depth = 2049 + round;
        const tr_tensor a = random_tensor(float_dtypes[round], TR_SHAPE(m, depth));
        const tr_tensor b = tr_transpose(random_tensor(a.dtype, TR_SHAPE(n, depth)), 0, 1);
        const tr_tensor c = random_tensor(TR_F32, TR_SHAPE(m, n));
        tr_gemm(rt, &c, &a, &b, NULL);
        expect_success();
        check_product(c, a, b, false, 16);
    }
    free_tensors();
}

/* Few rows take wide tiles, and few columns are turned round into few rows. */
static void check_thin_products(void) {
    static const int64_t sizes[][3] = {{1, 4200, 33}, {16, 1300, 70}, {3, 641, 300},
                                       {1500, 1, 40}, {17, 8, 600},   {700, 4, 65}};
    for (int round = 0; round < 2 * COUNT_OF(sizes); round++) {
        const int64_t m = sizes[round / 2][0], n = sizes[round / 2][1], depth = sizes[round / 2][2];
        const tr_dtype dtype = float_dtypes[round % 3];
        const tr_tensor a = round % 2 ? tr_transpose(random_tensor(dtype, TR_SHAPE(depth, m)), 0, 1)
                                      : random_tensor(dtype, TR_SHAPE(m, depth));
        const tr_tensor b = random_tensor(dtype, TR_SHAPE(depth, n));
        const tr_tensor c = random_layout(round % 2 ? dtype : TR_F32, TR_SHAPE(m, n));
        tr_gemm(rt, &c, &a, &b, NULL);
        expect_success();
        check_product(c, a, b, false, 16);
        free_tensors();
    }
}

static void thin_products_match_f64(void **state) {
    (void)state;
    check_thin_products();
}

/* These sizes reach each way of multiplying by columns: stacked rows, single ones, turned pairs. */
static void check_transposed_b(void) {
    static const int64_t heights[] = {4, 16, 21, 32, 37}, depths[] = {8, 72, 70, 33};
    for (int round = 0; round < 60; round++) {
        const int64_t m = heights[round % 5], n = 1 + random_below(70), depth = depths[round % 4];
        const tr_tensor a = random_layout(float_dtypes[round % 3], TR_SHAPE(m, depth));
        const tr_tensor wide_b = random_tensor(a.dtype, TR_SHAPE(n, depth + random_below(3)));
        const tr_tensor b = tr_transpose(tr_slice(wide_b, 1, 0, depth), 0, 1);
        const tr_tensor c = random_tensor(TR_F32, TR_SHAPE(m, n));
        tr_gemm(rt, &c, &a, &b, NULL);
        expect_success();
        check_product(c, a, b, false, 1);
        free_tensors();
    }
}

static void any_rows_times_a_transposed_matrix(void **state) {
    (void)state;
    check_transposed_b();
}

static void check_sums_of_parts(void) {
    for (int round = 0; round < 3; round++) {
        const tr_tensor a = random_tensor(float_dtypes[round], TR_SHAPE(2, 130, 96));
        const tr_tensor b = random_tensor(a.dtype, TR_SHAPE(2, 96, 40));
        const tr_tensor c = random_tensor(a.dtype, TR_SHAPE(2, 130, 40));
        assert_int_equal(tr_gemm(rt, &c, &a, &b, &(tr_gemm_options){.k_per_task = 16}), TR_OK);
        expect_success();
        for (int64_t i = 0; i < 2; i++)
            check_product(matrix_of(c, i), matrix_of(a, i), matrix_of(b, i), false, 6);
        free_tensors();
    }
}

static void it_is_right_on_the_simulators(void **state) {
    (void)state;
    on_each_chip(check_sums_of_parts);
    on_each_chip(check_transposed_b);
    on_each_chip(check_thin_products);
}

static void check_in_a_manual_scope(void) {
    tr_scope_begin_manual(rt);
    check_sums_of_parts();
    assert_int_equal(tr_scope_end(rt), TR_OK);
}

static void it_is_right_in_a_manual_scope(void **state) {
    (void)state;
    check_in_a_manual_scope();
    on_each_chip(check_in_a_manual_scope); /* which see a missing edge on every run */
}

static void products_chain_without_a_wait(void **state) {
    (void)state;
    const tr_tensor a = random_tensor(TR_F32, TR_SHAPE(140, 9));
    const tr_tensor b = random_tensor(TR_F32, TR_SHAPE(9, 150));
    const tr_tensor ab = random_tensor(TR_F32, TR_SHAPE(140, 150));
    const tr_tensor b_turned = tr_transpose(b, 0, 1), c = random_tensor(TR_F32, TR_SHAPE(140, 9));
    tr_gemm(rt, &ab, &a, &b, NULL);
    tr_gemm(rt, &c, &ab, &b_turned, NULL);
    expect_success();
    check_product(ab, a, b, false, 1);
    check_product(c, ab, b_turned, false, 16);
}

/* With this many tiles, the parts of each share one intermediate. */
static void check_many_tiles_in_parts(void) {
    const int64_t batch = 8 * (int64_t)tr_get_stats(rt).threads + 1;
    for (int accumulate = 0; accumulate < 2; accumulate++) {
        const tr_tensor a = random_layout(TR_F32, TR_SHAPE(batch, 1, 11));
        const tr_tensor b = random_layout(TR_F32, TR_SHAPE(batch, 11, 1));
        const tr_tensor c = random_tensor(TR_F32, TR_SHAPE(batch, 1, 1));
        memset(c.data, 0, (size_t)batch * sizeof(float));
        tr_gemm(rt, &c, &a, &b, &(tr_gemm_options){accumulate, 1, 3});
        expect_success();
        for (int64_t i = 0; i < batch; i++)
            check_product(matrix_of(c, i), matrix_of(a, i), matrix_of(b, i), accumulate, 4);
        free_tensors();
    }
}

static void many_tiles_in_parts_match_f64(void **state) {
    (void)state;
    check_many_tiles_in_parts();
    on_each_chip(check_many_tiles_in_parts);
}

static void options_set_the_tasks(void **state) {
    (void)state;
    const tr_tensor a = random_tensor(TR_F32, TR_SHAPE(12, 8, 16));
    const tr_tensor b = random_tensor(TR_F32, TR_SHAPE(12, 16, 8));
    const tr_tensor c = random_tensor(TR_F32, TR_SHAPE(12, 8, 8));
    const uint64_t before = tr_get_stats(rt).tasks;
    tr_gemm(rt, &c, &a, &b,
            &(tr_gemm_options){.accumulate = true, .matrices_per_task = 4, .k_per_task = 8});
    expect_success();
    assert_int_equal(tr_get_stats(rt).tasks - before, 3 * 2 * 2);
}

static void expect_refusal(tr_tensor c, tr_tensor a, tr_tensor b, const char *words) {
    assert_int_equal(tr_gemm(rt, &c, &a, &b, NULL), TR_ERR_ARGUMENT);
    expect_error(TR_ERR_ARGUMENT, words);
}

static void bad_arguments_are_named(void **state) {
    (void)state;
    const tr_tensor a = random_tensor(TR_F32, TR_SHAPE(2, 4, 4));
    const tr_tensor c = random_tensor(TR_F32, TR_SHAPE(2, 4, 4));
    expect_refusal(c, a, tr_slice(a, 1, 0, 3), "b has shape [2, 3, 4], but must have [2, 4, 4]");
    expect_refusal(c, tr_slice(a, 0, 0, 1), a, "a has shape [1, 4, 4], but must have [2, 4, any]");
    expect_refusal(tr_reshape(c, TR_SHAPE(32)), a, a, "c has shape [32]");
    expect_refusal(c, tr_slice(a, 1, 0, 5), a, "a is an invalid view");
    expect_refusal(c, a, tr_wrap(a.data, TR_F16, TR_SHAPE(4, 4)), "a is f32, but b is f16");
    expect_refusal(c, a, tr_wrap(a.data, TR_I32, TR_SHAPE(4, 4)), "must be f32, f16 or bf16");
    expect_refusal(c, a, c, "c overlaps b");
    expect_refusal(tr_wrap_strided(c.data, TR_F32, TR_SHAPE(2, 4, 4), TR_SHAPE(0, 4, 1)), a, a,
                   "stride of 0");
    tr_gemm(rt, &c, &a, &a, &(tr_gemm_options){.k_per_task = -1});
    expect_error(TR_ERR_ARGUMENT, "negative");
    tr_gemm(rt, &c, NULL, &a, NULL);
    expect_error(TR_ERR_ARGUMENT, "NULL");
}

static void consumers_of_a_refused_call_do_not_run(void **state) {
    (void)state;
    const tr_tensor a = random_tensor(TR_F32, TR_SHAPE(4, 5));
    const tr_tensor c = random_tensor(TR_F32, TR_SHAPE(4, 4));
    assert_int_equal(tr_gemm(rt, &c, &a, &a, NULL), TR_ERR_ARGUMENT);
    expect_spoiled(&c, &a, "tr_gemm at " __FILE__ ":");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_shape_matches_f64),
        cmocka_unit_test(products_chain_without_a_wait),
        cmocka_unit_test(few_rows_times_a_transposed_matrix),
        cmocka_unit_test(many_tiles_in_parts_match_f64),
        cmocka_unit_test(thin_products_match_f64),
        cmocka_unit_test(options_set_the_tasks),
        cmocka_unit_test(bad_arguments_are_named),
        cmocka_unit_test(consumers_of_a_refused_call_do_not_run),
        cmocka_unit_test(any_rows_times_a_transposed_matrix),
        cmocka_unit_test(it_is_right_in_a_manual_scope),
        cmocka_unit_test(it_is_right_on_the_simulators),
    };
    return cmocka_run_group_tests(tests, open_runtime, close_runtime);
}
