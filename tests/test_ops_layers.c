/* tr_linear, tr_rms_norm, tr_swiglu and tr_rope, against f64. */
#include "test_ops.h"

static tr_dtype any_float(void) { return float_dtypes[random_below(3)]; }

static void expect_near(const tr_tensor *t, double actual, double exact, double error) {
    if (!is_close(actual, exact, error + (2e-6 + rounding_of(t->dtype)) * fabs(exact) + 1e-7))
        fail_msg("an element is %g, not %g", actual, exact);
}

static void check_linear(tr_dtype dtype, int64_t rows, int64_t outputs, int64_t inputs) {
    const tr_tensor out = random_layout(any_float(), TR_SHAPE(rows, outputs));
    const tr_tensor in = random_layout(dtype, TR_SHAPE(rows, inputs));
    const tr_tensor weight =
        (random_below(4) ? random_tensor : random_layout)(dtype, TR_SHAPE(outputs, inputs));
    const tr_tensor bias = random_tensor(TR_F32, TR_SHAPE(outputs));
    const bool has_bias = random_below(2);
    tr_linear(rt, &out, &in, &weight, has_bias ? &bias : NULL);
    expect_success();
    for (int64_t i = 0; i < rows; i++) {
        for (int64_t j = 0; j < outputs; j++) {
            double sum = has_bias ? GET(bias, j) : 0;
            for (int64_t k = 0; k < inputs; k++)
                sum += GET(in, i, k) * GET(weight, j, k);
            expect_near(&out, GET(out, i, j), sum, 1e-7 * (double)inputs);
        }
    }
    free_tensors();
}

static void linear_matches_f64(void **state) {
    (void)state;
    static const int64_t rows[] = {1, 2, 3, 4, 7, 16, 19, 33};
    for (int i = 0; i < 3 * COUNT_OF(rows); i++)
        check_linear(float_dtypes[i % 3], rows[i / 3], 1 + random_below(70),
                     1 + random_below(i % 2 ? 200 : 1200));
    check_linear(TR_BF16, 1, 131, 4099);
    check_linear(TR_BF16, 16, 40, 2100);
    check_linear(TR_BF16, 2, 500, 130);
    check_linear(TR_BF16, 260, 18, 270);
    check_linear(TR_BF16, 1, 2101, 520);
    check_linear(TR_BF16, 1100, 7, 20);
    check_linear(TR_F32, 130, 1030, 9);
    check_linear(TR_F16, 400, 260, 5);
    check_linear(TR_F32, 0, 5, 5);
}

static void check_norm(int64_t rows, int64_t size) {
    const tr_shape shape = TR_SHAPE(rows, size);
    const bool adds = random_below(2);
    tr_norm n = {.epsilon = 0.01};
    n.out = random_layout(any_float(), shape);
    n.in = random_layout(adds ? TR_F32 : any_float(), shape);
    n.weight = random_tensor(any_float(), TR_SHAPE(size));
    n.addend = adds ? random_layout(any_float(), shape) : n.addend;
    const tr_tensor x = random_tensor(TR_F64, shape);
    for (int64_t i = 0; i < rows; i++)
        for (int64_t j = 0; j < size; j++)
            SET(x, GET(n.in, i, j) + (adds ? GET(n.addend, i, j) : 0), i, j);
    tr_rms_norm(rt, &n);
    expect_success();
    for (int64_t i = 0; i < rows; i++) {
        double mean = 0;
        for (int64_t j = 0; j < size; j++)
            mean += GET(x, i, j) * GET(x, i, j) / (double)size;
        for (int64_t j = 0; j < size; j++) {
            expect_near(&n.in, GET(n.in, i, j), GET(x, i, j), 0);
            expect_near(&n.out, GET(n.out, i, j),
                        GET(x, i, j) / sqrt(mean + n.epsilon) * GET(n.weight, j), 1e-5);
        }
    }
    free_tensors();
}

static void check_swiglu(int64_t rows, int64_t size, tr_tensor (*make)(tr_dtype, tr_shape)) {
    const tr_tensor out = make(any_float(), TR_SHAPE(rows, size));
    const tr_tensor gate = make(any_float(), TR_SHAPE(rows, size));
    const tr_tensor up = make(any_float(), TR_SHAPE(rows, size));
    SET(gate, random_below(2) ? -1000 : 1000, 0, 0);
    tr_swiglu(rt, &out, &gate, &up);
    expect_success();
    for (int64_t i = 0; i < rows; i++)
        for (int64_t j = 0; j < size; j++)
            expect_near(&out, GET(out, i, j),
                        GET(gate, i, j) / (1 + exp(-GET(gate, i, j))) * GET(up, i, j), 0);
    free_tensors();
}

static void norm_and_swiglu_match_f64(void **state) {
    (void)state;
    static const int64_t sizes[][2] = {{1, 1}, {1, 576}, {7, 33}, {300, 40}, {3, 4100}, {9, 1500}};
    for (int i = 0; i < 2 * COUNT_OF(sizes); i++) {
        check_norm(sizes[i / 2][0], sizes[i / 2][1]);
        check_swiglu(sizes[i / 2][0], sizes[i / 2][1], i % 2 ? random_layout : random_tensor);
    }
}

enum { BLOCKS = 3, BLOCK_SIZE = 5 };

static tr_rotary make_rotary(int64_t tokens, int64_t heads, int64_t kv_heads, int64_t size) {
    tr_rotary r = {.epsilon = 0.01};
    r.out = random_layout(any_float(), TR_SHAPE(tokens, heads, size));
    r.query = random_layout(any_float(), TR_SHAPE(tokens, heads, size));
    r.key = random_layout(any_float(), TR_SHAPE(tokens, kv_heads, size));
    r.value = random_layout(any_float(), TR_SHAPE(tokens, kv_heads, size));
    r.keys = random_layout(any_float(), TR_SHAPE(BLOCKS, BLOCK_SIZE, kv_heads, size));
    r.values = random_layout(any_float(), TR_SHAPE(BLOCKS, BLOCK_SIZE, kv_heads, size));
    r.angles = random_layout(TR_F32, TR_SHAPE(tokens, size));
    r.slots = random_tensor(random_below(2) ? TR_I32 : TR_I64, TR_SHAPE(tokens));
    for (int64_t t = 0; t < tokens; t++)
        SET(r.slots, (double)((t + 1) * 7 % (BLOCKS * BLOCK_SIZE)), t);
    return r;
}

/* One token's heads. `angles` is NULL for values. */
static void check_heads(tr_tensor actual, tr_tensor from, const tr_tensor *angles,
                        const tr_tensor *norm) {
    const int64_t size = from.shape[1], half = size / 2;
    for (int64_t head = 0; head < from.shape[0]; head++) {
        double x[1024] = {0}, mean = 0;
        for (int64_t i = 0; i < size; i++)
            mean += GET(from, head, i) * GET(from, head, i) / (double)size;
        for (int64_t i = 0; i < size; i++)
            x[i] = GET(from, head, i) * (norm ? GET(*norm, i) / sqrt(mean + 0.01) : 1);
        for (int64_t i = 0; i < size; i++) {
            const double other = i < half ? -x[i + half] : x[i - half];
            const int64_t pair = i < half ? i : i - half;
            const double exact =
                angles ? x[i] * GET(*angles, pair) + other * GET(*angles, half + pair) : x[i];
            expect_near(&actual, GET(actual, head, i), exact, 1e-5);
        }
    }
}

static void check_rope(int64_t tokens, int64_t heads, int64_t kv_heads, int64_t size, bool norms) {
    tr_rotary r = make_rotary(tokens, heads, kv_heads, size);
    if (norms) {
        r.query_norm = random_tensor(TR_F32, TR_SHAPE(size));
        r.key_norm = random_tensor(TR_F32, TR_SHAPE(size));
    }
    const double untouched = GET(r.keys, 0, 0, 0, 0);
    tr_rope(rt, &r);
    expect_success();
    for (int64_t t = 0; t < tokens; t++) {
        const int64_t block = (int64_t)GET(r.slots, t) / BLOCK_SIZE;
        const int64_t row = (int64_t)GET(r.slots, t) % BLOCK_SIZE;
        const tr_tensor angles = tr_select(r.angles, 0, t);
        check_heads(tr_select(r.out, 0, t), tr_select(r.query, 0, t), &angles,
                    norms ? &r.query_norm : NULL);
        check_heads(tr_select(tr_select(r.keys, 0, block), 0, row), tr_select(r.key, 0, t), &angles,
                    norms ? &r.key_norm : NULL);
        check_heads(tr_select(tr_select(r.values, 0, block), 0, row), tr_select(r.value, 0, t),
                    NULL, NULL);
    }
    assert_true(GET(r.keys, 0, 0, 0, 0) == untouched);
    free_tensors();
}

static void rope_matches_f64(void **state) {
    (void)state;
    for (int i = 0; i < 10; i++)
        check_rope(random_below(14), 1 + random_below(9), 1 + random_below(4),
                   2 + 2 * random_below(40), i % 2);
    check_rope(2, 40, 8, 128, true);
    check_rope(1, 5, 1, 1024, true);
}

static void bad_arguments_are_refused(void **state) {
    (void)state;
    const tr_tensor x = random_tensor(TR_F32, TR_SHAPE(4, 4)), row = tr_select(x, 0, 0);
    const tr_tensor y = random_tensor(TR_F32, TR_SHAPE(4, 4));
    const tr_tensor half = random_tensor(TR_F16, TR_SHAPE(4, 4));
    tr_linear(rt, &y, &x, &half, NULL);
    expect_spoiled(&y, &x, "in is f32, but weight is f16");
    tr_linear(rt, &x, &x, &y, NULL);
    expect_error(TR_ERR_ARGUMENT, "out overlaps in");
    tr_linear(rt, &y, &x, &x, &half);
    expect_error(TR_ERR_ARGUMENT, "bias is f16, but must be f32");
    tr_swiglu(rt, &y, &x, NULL);
    expect_spoiled(&y, &x, "up is NULL");
    tr_rms_norm(rt, &(tr_norm){.out = y, .in = x, .weight = x});
    expect_spoiled(&y, &x, "weight has shape [4, 4], but must have [4]");
    tr_rms_norm(rt, &(tr_norm){.out = y, .in = half, .weight = row, .addend = x, .epsilon = -1});
    expect_spoiled(&half, &x, "epsilon is -1");
    tr_rms_norm(rt, NULL);
    expect_error(TR_ERR_ARGUMENT, "NULL");

    tr_rotary r = make_rotary(2, 2, 1, 7);
    tr_rope(rt, &r);
    expect_spoiled(&r.keys, &x, "even size");
    r = make_rotary(2, 2, 1, 4);
    SET(r.slots, BLOCKS * BLOCK_SIZE, 1);
    tr_rope(rt, &r);
    expect_error(TR_ERR_KERNEL, "slots[1] is 15, but the cache has 15 slots");
    r.values = r.keys;
    tr_rope(rt, &r);
    expect_error(TR_ERR_ARGUMENT, "keys overlaps values");
    free_tensors();
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(linear_matches_f64),
        cmocka_unit_test(norm_and_swiglu_match_f64),
        cmocka_unit_test(rope_matches_f64),
        cmocka_unit_test(bad_arguments_are_refused),
    };
    return RUN_EVERYWHERE(tests);
}
