#include "test_ops.h"

typedef struct sizes {
    int64_t batch, kv_heads, group, head_size, block_size, blocks_each;
} sizes;

/* Empty sequences, over a cache and a table that hold only garbage. */
static tr_attention make_attention(tr_dtype dtype, sizes s) {
    const tr_shape heads = TR_SHAPE(s.batch, s.kv_heads * s.group, s.head_size);
    const int64_t blocks = s.batch * s.blocks_each;
    const tr_dtype index = random_below(2) ? TR_I32 : TR_I64;
    tr_attention a = {.blocks_per_task = 1};
    a.out = random_layout(random_below(2) ? dtype : TR_F32, heads);
    a.query = random_layout(dtype, heads);
    a.keys = random_layout(dtype, TR_SHAPE(blocks, s.block_size, s.kv_heads, s.head_size));
    a.values = tr_transpose(
        random_layout(dtype, TR_SHAPE(blocks, s.kv_heads, s.block_size, s.head_size)), 1, 2);
    a.block_table = random_layout(index, TR_SHAPE(s.batch, s.blocks_each));
    a.lengths = random_tensor(index, TR_SHAPE(s.batch));
    for (int64_t i = 0; i < s.batch; i++)
        SET(a.lengths, 0, i);
    for (int64_t block = 0; block < blocks; block++) {
        SET(a.block_table, -7, block / s.blocks_each, block % s.blocks_each);
        for (int64_t e = 0; e < s.block_size * s.kv_heads * s.head_size; e++) {
            const int64_t token = e / s.head_size / s.kv_heads, head = e / s.head_size % s.kv_heads;
            SET(a.keys, NAN, block, token, head, e % s.head_size);
            SET(a.values, NAN, block, token, head, e % s.head_size);
        }
    }
    return a;
}

/* Sequences take their blocks in turn from the end of the cache. */
static void append_tokens(const tr_attention *a, int64_t sequence, int64_t count) {
    const int64_t block_size = a->keys.shape[1], length = (int64_t)GET(a->lengths, sequence);
    for (int64_t t = length; t < length + count; t++) {
        const int64_t entry = t / block_size;
        const int64_t block = a->keys.shape[0] - 1 - entry * a->query.shape[0] - sequence;
        SET(a->block_table, (double)block, sequence, entry);
        for (int64_t head = 0; head < a->keys.shape[2]; head++) {
            for (int64_t d = 0; d < a->keys.shape[3]; d++) {
                SET(a->keys, 4 * random_number(), block, t % block_size, head, d);
                SET(a->values, random_number(), block, t % block_size, head, d);
            }
        }
    }
    SET(a->lengths, (double)(length + count), sequence);
}

static tr_tensor cache_row(const tr_attention *a, tr_tensor cache, int64_t sequence, int64_t head,
                           int64_t token) {
    const int64_t block = (int64_t)GET(a->block_table, sequence, token / cache.shape[1]);
    const tr_tensor heads = tr_select(tr_select(cache, 0, block), 0, token % cache.shape[1]);
    return tr_select(heads, 0, head / (a->query.shape[1] / cache.shape[2]));
}

static void check_head(const tr_attention *a, int64_t sequence, int64_t head) {
    static double scores[4096], sum[1024];
    const int64_t length = (int64_t)GET(a->lengths, sequence), size = a->query.shape[2];
    const double scale = a->scale != 0 ? a->scale : 1 / sqrt((double)size);
    double highest = -INFINITY, total = 0;
    for (int64_t t = 0; t < length; t++) {
        const tr_tensor key = cache_row(a, a->keys, sequence, head, t);
        scores[t] = 0;
        for (int64_t d = 0; d < size; d++)
            scores[t] += GET(a->query, sequence, head, d) * GET(key, d) * scale;
        highest = fmax(highest, scores[t]);
    }
    memset(sum, 0, sizeof sum);
    for (int64_t t = 0; t < length; t++) {
        const tr_tensor value = cache_row(a, a->values, sequence, head, t);
        total += exp(scores[t] - highest);
        for (int64_t d = 0; d < size; d++)
            sum[d] += exp(scores[t] - highest) * GET(value, d);
    }
    /* Values are within 1, and both the weights and the output are rounded. */
    const double tolerance =
        length ? 2 * rounding_of(a->query.dtype) + 3e-5 * (1 + fabs(scale)) : 0;
    for (int64_t d = 0; d < size; d++) {
        const double actual = GET(a->out, sequence, head, d), exact = length ? sum[d] / total : 0;
        if (!is_close(actual, exact, tolerance))
            fail_msg("out[%" PRId64 "][%" PRId64 "][%" PRId64 "] is %g, not %g", sequence, head, d,
                     actual, exact);
    }
}

static void check_output(const tr_attention *a) {
    expect_success();
    for (int64_t sequence = 0; sequence < a->out.shape[0]; sequence++)
        for (int64_t head = 0; head < a->out.shape[1]; head++)
            check_head(a, sequence, head);
}

/* The first sequence is full, the second is empty, and the rest are ragged. */
static void check_sizes(tr_dtype dtype, sizes s, int blocks_per_task, double scale) {
    tr_attention a = make_attention(dtype, s);
    a.blocks_per_task = blocks_per_task;
    a.scale = scale;
    const int64_t capacity = s.blocks_each * s.block_size;
    for (int64_t i = 0; i < s.batch; i++)
        append_tokens(&a, i, i == 0 ? capacity : i == 1 ? 0 : random_below(capacity + 1));
    assert_int_equal(tr_paged_attention(rt, &a), TR_OK);
    check_output(&a);
    free_tensors();
}

static void random_shapes_match_f64(void **state) {
    (void)state;
    static const double scales[] = {0, 0, 0.3, -0.2, 30};
    for (int round = 0; round < 90; round++) {
        sizes s = {.batch = random_below(6)};
        s.kv_heads = 1 + random_below(3);
        s.group = 1 + random_below(9);
        s.head_size = 1 + random_below(70);
        s.block_size = 1 + random_below(40);
        s.blocks_each = random_below(6);
        check_sizes(float_dtypes[round % 3], s, (int)random_below(8), scales[round % 5]);
    }
}

static void shapes_larger_than_a_tile_match_f64(void **state) {
    (void)state;
    check_sizes(TR_BF16, (sizes){3, 1, 16, 128, 128, 3}, 1, 0);
    check_sizes(TR_BF16, (sizes){3, 1, 3, 16, 32, 70}, 64, 0);
    check_sizes(TR_F32, (sizes){3, 1, 131, 10, 9, 3}, 2, 0);
    check_sizes(TR_F16, (sizes){3, 2, 5, 577, 7, 3}, 1, 0);
    check_sizes(TR_F32, (sizes){3, 2, 5, 20, 601, 2}, 1, 0);
}

/* Each token of a prefill must get what a decoding step over the tokens up to it would. */
static void check_prefill(tr_dtype dtype, sizes s, int64_t tokens, int blocks_per_task) {
    tr_attention a = make_attention(dtype, s);
    const int64_t capacity = s.blocks_each * s.block_size;
    for (int64_t i = 0; i < s.batch; i++)
        append_tokens(&a, i, i == 0 ? capacity : random_below(capacity + 1));
    const tr_shape shape = TR_SHAPE(s.batch, tokens, s.kv_heads * s.group, s.head_size);
    tr_attention all = a;
    all.query = random_layout(dtype, shape);
    all.out = random_layout(dtype, shape);
    all.blocks_per_task = blocks_per_task;
    tr_paged_attention(rt, &all);
    for (int64_t t = tokens - 1; t >= 0; t--) {
        a.query = tr_select(all.query, 1, t);
        a.out = tr_select(all.out, 1, t);
        check_output(&a);
        for (int64_t i = 0; i < s.batch; i++)
            SET(a.lengths, fmax(0, GET(a.lengths, i) - 1), i);
    }
    free_tensors();
}

static void prefill_is_causal(void **state) {
    (void)state;
    check_prefill(TR_BF16, (sizes){2, 1, 1, 8, 50, 3}, 140, 2);
    check_prefill(TR_F32, (sizes){1, 1, 1, 4, 300, 2}, 100, 2);
    for (int round = 0; round < 9; round++)
        check_prefill(float_dtypes[round % 3], (sizes){3, 2, 2, 10, 1 + random_below(9), 3},
                      random_below(20), round % 4);
}

static void check_some_sizes(void) {
    check_prefill(TR_BF16, (sizes){2, 2, 2, 16, 16, 3}, 21, 2);
    check_sizes(TR_BF16, (sizes){3, 1, 16, 128, 128, 3}, 1, 0);
    check_sizes(TR_F16, (sizes){3, 2, 5, 40, 7, 5}, 2, 0);
    check_sizes(TR_F32, (sizes){3, 3, 1, 16, 16, 4}, 0, 0);
}

static void it_is_right_on_the_simulators(void **state) {
    (void)state;
    on_each_chip(check_some_sizes);
}

static void check_in_a_manual_scope(void) {
    tr_scope_begin_manual(rt);
    check_sizes(TR_BF16, (sizes){4, 1, 16, 32, 16, 24}, 1, 0);
    assert_int_equal(tr_scope_end(rt), TR_OK);
}

static void it_is_right_in_a_manual_scope(void **state) {
    (void)state;
    check_in_a_manual_scope();
    on_each_chip(check_in_a_manual_scope); /* which see a missing edge on every run */
}

static void infinite_scores_stay_in_their_place(void **state) {
    (void)state;
    const tr_attention a = make_attention(TR_F32, (sizes){2, 1, 1, 4, 1, 3});
    for (int64_t i = 0; i < 2; i++) {
        append_tokens(&a, i, 3);
        SET(a.query, 1, i, 0, 0);
        SET(a.keys, i ? NAN : -INFINITY, (int64_t)GET(a.block_table, i, 0), 0, 0, 0);
    }
    tr_paged_attention(rt, &a);
    check_output(&a);
    assert_true(isfinite(GET(a.out, 0, 0, 0)) && isnan(GET(a.out, 1, 0, 0)));
}

static void there_are_four_tasks_a_span(void **state) {
    (void)state;
    tr_attention a = make_attention(TR_BF16, (sizes){2, 2, 2, 8, 4, 5});
    const uint64_t before = tr_get_stats(rt).tasks;
    a.blocks_per_task = 0;
    tr_paged_attention(rt, &a); /* so few tokens are one span */
    a.blocks_per_task = 1;
    tr_paged_attention(rt, &a);
    a.blocks_per_task = 3;
    tr_paged_attention(rt, &a);
    expect_success();
    assert_int_equal(tr_get_stats(rt).tasks - before, 4 * 2 * (1 + 5 + 2));
}

static void one_recording_serves_many_steps(void **state) {
    (void)state;
    const sizes s = {3, 2, 3, 24, 4, 6};
    tr_attention a = make_attention(TR_BF16, s);
    const tr_shape heads = TR_SHAPE(s.batch, s.kv_heads * s.group, s.head_size);
    a.query = random_tensor(TR_BF16, heads);
    a.out = random_tensor(TR_BF16, heads);
    tr_graph *graph;
    tr_record_begin(rt, TR_PARAMS(tr_in(&a.query), tr_out(&a.out)));
    tr_paged_attention(rt, &a);
    assert_int_equal(tr_record_end(rt, &graph), TR_OK);
    for (int step = 0; step < 12; step++) {
        for (int64_t i = 0; i < s.batch; i++)
            append_tokens(&a, i, i == 2 ? step / 6 : i + 1);
        a.query = random_tensor(TR_BF16, heads);
        a.out = random_tensor(TR_BF16, heads);
        tr_replay(rt, graph, TR_PARAMS(tr_in(&a.query), tr_out(&a.out)));
        check_output(&a);
    }
    tr_graph_free(rt, graph);
    free_tensors();
}

static void expect_failure(tr_attention a, tr_status status, const char *words) {
    tr_paged_attention(rt, &a);
    expect_error(status, words);
}

static void bad_tables_and_lengths_fail_their_tasks(void **state) {
    (void)state;
    const tr_attention a = make_attention(TR_F16, (sizes){2, 1, 2, 8, 4, 3});
    append_tokens(&a, 1, 8);
    SET(a.lengths, 9, 1);
    expect_failure(a, TR_ERR_KERNEL, "block_table[1][2] is -7, but the cache has 6 blocks");
    SET(a.block_table, 6, 1, 2);
    expect_failure(a, TR_ERR_KERNEL, "block_table[1][2] is 6");
    SET(a.lengths, 13, 1);
    expect_failure(a, TR_ERR_KERNEL, "lengths[1] is 13, but the block table holds 0 to 12");
    SET(a.lengths, -1, 1);
    expect_failure(a, TR_ERR_KERNEL, "lengths[1] is -1");
    SET(a.lengths, 8, 1);
    tr_paged_attention(rt, &a);
    check_output(&a);
    free_tensors();
}

#define EXPECT_REFUSAL(words, ...)                                                                 \
    do {                                                                                           \
        tr_attention a = good;                                                                     \
        __VA_ARGS__;                                                                               \
        expect_failure(a, TR_ERR_ARGUMENT, words);                                                 \
    } while (0)

static void bad_arguments_are_named(void **state) {
    (void)state;
    const tr_attention good = make_attention(TR_F32, (sizes){2, 2, 2, 8, 4, 3});
    EXPECT_REFUSAL("keys has shape [6, 4, 2, 7], but must have [any, any, any, 8]",
                   a.keys = tr_slice(a.keys, 3, 0, 7));
    EXPECT_REFUSAL("values has shape", a.values = tr_slice(a.values, 0, 0, 5));
    EXPECT_REFUSAL("lengths has shape [1], but must have [2]", a.lengths.shape[0] = 1);
    EXPECT_REFUSAL("block_table is f32, but must be i32 or i64", a.block_table.dtype = TR_F32);
    EXPECT_REFUSAL("one dtype, not f32, f16 and f32", a.keys.dtype = TR_F16);
    EXPECT_REFUSAL("3 query heads cannot share 2", a.query.shape[1] = a.out.shape[1] = 3);
    EXPECT_REFUSAL("block size is 0", a.keys.shape[1] = a.values.shape[1] = 0);
    EXPECT_REFUSAL("out is an invalid view", a.out = (tr_tensor){0});
    EXPECT_REFUSAL("out overlaps query", a.out = a.query);
    EXPECT_REFUSAL("negative", a.blocks_per_task = -1);
    EXPECT_REFUSAL("scale is inf", a.scale = INFINITY);
}

static void consumers_of_a_refused_call_do_not_run(void **state) {
    (void)state;
    tr_attention a = make_attention(TR_F32, (sizes){2, 2, 2, 8, 4, 3});
    a.blocks_per_task = -1;
    assert_int_equal(tr_paged_attention(rt, &a), TR_ERR_ARGUMENT);
    expect_spoiled(&a.out, &a.query, "negative");
    free_tensors();
}

static void errors_name_the_callers_line(void **state) {
    (void)state;
    const tr_attention a = make_attention(TR_F32, (sizes){1, 1, 1, 8, 4, 1});
    tr_paged_attention(rt, NULL);
    expect_error(TR_ERR_ARGUMENT, "tr_paged_attention at " __FILE__ ":");
    SET(a.lengths, 1, 0);
    tr_paged_attention_at(rt, &a, "decode.c:7");
    expect_error(TR_ERR_KERNEL, "decode.c:7");
    free_tensors();
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_shapes_match_f64),
        cmocka_unit_test(shapes_larger_than_a_tile_match_f64),
        cmocka_unit_test(infinite_scores_stay_in_their_place),
        cmocka_unit_test(there_are_four_tasks_a_span),
        cmocka_unit_test(one_recording_serves_many_steps),
        cmocka_unit_test(bad_tables_and_lengths_fail_their_tasks),
        cmocka_unit_test(bad_arguments_are_named),
        cmocka_unit_test(consumers_of_a_refused_call_do_not_run),
        cmocka_unit_test(errors_name_the_callers_line),
        cmocka_unit_test(it_is_right_in_a_manual_scope),
        cmocka_unit_test(prefill_is_causal),
        cmocka_unit_test(it_is_right_on_the_simulators),
    };
    return cmocka_run_group_tests(tests, open_runtime, close_runtime);
}
