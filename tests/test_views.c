/* Making views: which elements they hold, and why they are refused. */
#include "harness.h"

static int32_t numbers[8192]; /* each holds its own index */

static tr_tensor numbered(tr_shape shape) {
    for (int i = 0; i < LENGTH(numbers); i++)
        numbers[i] = i;
    return tr_wrap(numbers, TR_I32, shape);
}

static int list_elements(const tr_tensor *t, int32_t *list) {
    int n = 0;
    FOR_ELEMENTS(w, t) { list[n++] = *i32_at(t, w); }
    return n;
}

static void check_view(tr_tensor t, tr_shape shape, const int32_t *elements, int n) {
    int32_t list[64];
    assert_true(tr_valid(&t, NULL, 0));
    assert_int_equal(t.rank, shape.rank);
    assert_memory_equal(t.shape, shape.dim, (size_t)t.rank * sizeof(int64_t));
    assert_int_equal(tr_element_count(&t), n);
    assert_int_equal(list_elements(&t, list), n);
    assert_memory_equal(list, elements, (size_t)n * sizeof *list);
}
#define assert_view(t, shape, ...)                                                                 \
    check_view(t, shape, (const int32_t[]){__VA_ARGS__}, TR_COUNT(int32_t, __VA_ARGS__))

TEST(views_hold_the_right_elements) {
    tr_tensor m = numbered(TR_SHAPE(3, 4));
    assert_view(box(m, 1, 2, 2, 2), TR_SHAPE(2, 2), 6, 7, 10, 11);
    assert_view(tr_slice_step(m, 1, 0, 4, 3), TR_SHAPE(3, 2), 0, 3, 4, 7, 8, 11);
    assert_view(tr_slice_step(m, 0, 1, 3, INT64_MAX), TR_SHAPE(1, 4), 4, 5, 6, 7);
    assert_view(tr_select(m, 1, 2), TR_SHAPE(3), 2, 6, 10);
    assert_view(tr_select(tr_select(m, 0, 2), 0, 1), (tr_shape){0}, 9);
    assert_view(tr_transpose(box(m, 0, 2, 0, 3), 0, 1), TR_SHAPE(3, 2), 0, 4, 1, 5, 2, 6);
    assert_view(tr_slice_step(flipped(tr_select(m, 0, 1), 0), 0, 0, 4, 2), TR_SHAPE(2), 7, 5);
    assert_view(tr_reshape(tr_slice(m, 0, 2, 3), TR_SHAPE(-1, 2)), TR_SHAPE(2, 2), 8, 9, 10, 11);
    assert_view(tr_permute(numbered(TR_SHAPE(2, 1, 3, 1, 1)), TR_SHAPE(2, 4, 0, 1, 3)),
                TR_SHAPE(3, 1, 2, 1, 1), 0, 3, 1, 4, 2, 5);
}

TEST(a_box_stops_at_the_edges) {
    tr_tensor m = numbered(TR_SHAPE(3, 4));
    assert_view(tr_box(m, 1, 1, 1, 2), TR_SHAPE(1, 2), 5, 6);
    assert_view(tr_box(m, 2, 1, 2, INT64_MAX), TR_SHAPE(1, 3), 9, 10, 11);
    assert_view(tr_box(numbered(TR_SHAPE(2, 2, 2)), 1, 1, 9, 9), TR_SHAPE(1, 1, 2), 6, 7);
    assert_true(tr_valid(REF(tr_box(m, 3, 4, 2, 2)), NULL, 0));
    const tr_tensor bad[] = {tr_box(m, 4, 0, 1, 1), tr_box(m, 0, -1, 1, 1), tr_box(m, 1, 1, -1, 1),
                             tr_box(m, INT64_MIN, 0, -1, 1),
                             tr_box(tr_select(m, 0, 0), 0, 0, 1, 1)};
    for (int i = 0; i < LENGTH(bad); i++)
        assert_false(tr_valid(&bad[i], NULL, 0));
}

TEST(wraps_take_any_strides) {
    int32_t *data = numbered(TR_SHAPE(1)).data;
    tr_shape shape = TR_SHAPE(2, 2);
    assert_view(tr_wrap_strided(data, TR_I32, shape, TR_SHAPE(1, 10)), shape, 0, 10, 1, 11);
    assert_view(tr_wrap_strided(data, TR_I32, shape, TR_SHAPE(10, 1)), shape, 0, 1, 10, 11);
    assert_view(tr_wrap_strided(data + 5, TR_I32, shape, TR_SHAPE(0, -2)), shape, 5, 3, 5, 3);
}

TEST(empty_views_are_valid) {
    tr_tensor m = numbered(TR_SHAPE(3, 4)), none = tr_slice(m, 0, 3, 3);
    tr_tensor empty[] = {none, tr_slice(none, 1, 1, 2), tr_reshape(none, TR_SHAPE(7, -1)),
                         tr_select(tr_wrap(NULL, TR_F32, TR_SHAPE(5, 0)), 0, 4)};
    for (int i = 0; i < LENGTH(empty); i++) {
        assert_true(tr_valid(&empty[i], NULL, 0));
        assert_int_equal(tr_element_count(&empty[i]), 0);
        assert_false(tr_overlap(&empty[i], &m));
    }
}

/* The cause survives further views, and reaches tr_submit. */
static void assert_invalid(tr_tensor t, const char *cause) {
    tr_tensor heirs[] = {t,
                         tr_slice(t, 0, 0, 1),
                         tr_select(t, 0, 0),
                         tr_transpose(t, 0, 1),
                         tr_permute(t, TR_SHAPE(0)),
                         tr_reshape(t, TR_SHAPE(-1))};
    for (int i = 0; i < LENGTH(heirs); i++) {
        char why[200] = "";
        REQUIRE(!tr_valid(&heirs[i], why, sizeof why) && strstr(why, cause),
                "view %d: wanted \"%s\", got \"%s\"", i, cause, why);
        assert_int_equal(tr_element_count(&heirs[i]), 0);
        assert_false(tr_overlap(&heirs[i], &heirs[i]));
        assert_refused(TRY(nothing, TR_ARGS(tr_in(&heirs[i]))), TR_ERR_ARGUMENT, cause);
    }
}

TEST(bad_wraps_name_their_cause) {
    OPEN(0);
    const int64_t huge = (int64_t)1 << 40;
    assert_invalid((tr_tensor){0}, "not a dtype");
    assert_invalid(tr_wrap(numbers, (tr_dtype)99, TR_SHAPE(1)), "99 is not a dtype");
    assert_invalid(tr_wrap(NULL, TR_I32, TR_SHAPE(1)), "NULL");
    assert_invalid(tr_wrap(numbers, TR_I32, TR_SHAPE(1, 1, 1, 1, 1, 1)), "rank 6");
    assert_invalid(tr_wrap(numbers, TR_I32, (tr_shape){.rank = -1}), "rank -1");
    assert_invalid(tr_wrap(numbers, TR_I32, TR_SHAPE(2, -3)), "negative size -3");
    assert_invalid(tr_wrap(numbers, TR_I32, TR_SHAPE(huge, huge)), "overflows");
    assert_invalid(tr_wrap(numbers, TR_I64, TR_SHAPE(INT64_MAX)), "overflows");
    assert_invalid(tr_wrap_strided(numbers, TR_I32, TR_SHAPE(2), TR_SHAPE(INT64_MIN)), "overflows");
    assert_invalid(tr_wrap_strided(numbers, TR_I32, TR_SHAPE(huge), TR_SHAPE(huge)), "overflows");
    assert_invalid(tr_wrap_strided(numbers, TR_I8, TR_SHAPE(huge, huge), TR_SHAPE(0, 0)),
                   "overflows");
    assert_invalid(tr_wrap_strided(numbers, TR_I32, TR_SHAPE(2, 2), TR_SHAPE(1)),
                   "1 strides for 2");
    assert_invalid(tr_new(rt, TR_I32, TR_SHAPE(huge, huge)), "overflows");
    assert_invalid(tr_new(rt, TR_I32, TR_SHAPE(-1)), "negative size");
    assert_false(tr_valid(NULL, NULL, 0));
}

TEST(bad_views_name_their_cause) {
    OPEN(0);
    tr_tensor m = numbered(TR_SHAPE(3, 4));
    assert_invalid(tr_slice(m, 2, 0, 1), "dimension 2 is out of range");
    assert_invalid(tr_slice(m, -1, 0, 1), "dimension -1 is out of range");
    assert_invalid(tr_slice(m, 1, 0, 5), "slice 0:5 is out of range for dimension 1 of size 4");
    assert_invalid(tr_slice(m, 0, -1, 2), "slice -1:2");
    assert_invalid(tr_slice(m, 0, 2, 1), "slice 2:1");
    assert_invalid(tr_slice_step(m, 0, 0, 3, 0), "step 0");
    assert_invalid(tr_slice_step(m, 0, 0, 3, -1), "step -1");
    assert_invalid(tr_select(m, 0, 3), "index 3 is out of range");
    assert_invalid(tr_select(m, 0, -1), "index -1 is out of range");
    assert_invalid(tr_transpose(m, 0, 7), "dimension 7");
    assert_invalid(tr_permute(m, TR_SHAPE(0, 0)), "permute");
    assert_invalid(tr_permute(m, TR_SHAPE(1, 2)), "permute");
    assert_invalid(tr_permute(m, TR_SHAPE(1, 0, 2)), "permute");
    assert_invalid(tr_reshape(m, TR_SHAPE(5, 2)), "12 elements into 10");
    assert_invalid(tr_reshape(m, TR_SHAPE(5, -1)), "size -1");
    assert_invalid(tr_reshape(m, TR_SHAPE(0, -1)), "size -1");
    assert_invalid(tr_reshape(m, TR_SHAPE(-1, -1)), "negative size");
    assert_invalid(tr_reshape(m, TR_SHAPE(1, 1, 1, 1, 1, 12)), "rank 6");
    assert_invalid(tr_reshape(tr_transpose(m, 0, 1), TR_SHAPE(12)), "strides cannot express");

    char cut[] = "........";
    assert_false(tr_valid(REF(tr_slice(m, 0, 2, 1)), cut, 6));
    assert_memory_equal(cut, "slice\0..", sizeof cut);
}

/* The only strides that could work are the distances from the first element to its neighbours. */
static bool strides_exist(const int32_t *list, int n, tr_shape shape) {
    for (int i = 0; i < n; i++) {
        int64_t expected = list[0], inner = 1;
        for (int d = shape.rank - 1; d >= 0; inner *= shape.dim[d--])
            if (shape.dim[d] > 1)
                expected += i / inner % shape.dim[d] * (list[inner] - list[0]);
        if (list[i] != expected)
            return false;
    }
    return true;
}

static tr_tensor random_view(void) {
    tr_shape shape = {.rank = between(1, TR_MAX_RANK)};
    for (int d = 0; d < shape.rank; d++)
        shape.dim[d] = PICK(1, 2, 3, 4, 6);
    tr_tensor t = tr_wrap(numbers, TR_I32, shape);
    for (int d = 0; d < t.rank; d++) {
        if (one_in(5))
            t = tr_slice_step(t, d, below(t.shape[d]), t.shape[d], between(1, 2));
        if (one_in(8))
            t = flipped(t, d);
        if (one_in(12))
            t.stride[d] = 0;
    }
    return one_in(4) ? shuffled(t) : t;
}

static void reshape_round(void) {
    static int32_t before[LENGTH(numbers)], after[LENGTH(numbers)];
    tr_tensor t = random_view();
    int n = list_elements(&t, before);
    tr_shape shape = {between(1, TR_MAX_RANK), {1, 1, 1, 1, 1}};
    for (int rest = n, factor = 2; rest > 1; factor++)
        for (; rest % factor == 0; rest /= factor)
            shape.dim[below(shape.rank)] *= factor;
    tr_shape asked = shape;
    if (one_in(3))
        asked.dim[below(asked.rank)] = -1;

    tr_tensor reshaped = tr_reshape(t, asked);
    assert_int_equal(tr_valid(&reshaped, NULL, 0), strides_exist(before, n, shape));
    if (tr_valid(&reshaped, NULL, 0)) {
        assert_memory_equal(reshaped.shape, shape.dim, (size_t)shape.rank * sizeof(int64_t));
        assert_int_equal(list_elements(&reshaped, after), n);
        assert_memory_equal(before, after, (size_t)n * sizeof *before);
    }
}

TEST(reshape_succeeds_exactly_when_strides_exist) {
    numbered(TR_SHAPE(1));
    run_rounds(50000, reshape_round);
}

RUN_TESTS(CASE(views_hold_the_right_elements), CASE(a_box_stops_at_the_edges),
          CASE(wraps_take_any_strides), CASE(empty_views_are_valid),
          CASE(bad_wraps_name_their_cause), CASE(bad_views_name_their_cause),
          RANDOM_CASE(reshape_succeeds_exactly_when_strides_exist))
