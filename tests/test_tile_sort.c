/* The sorts against qsort, with ties, NaN and infinity. */
#include "test_tile_trial.h"

enum { MOST_PAIRS = 1024 };

typedef struct pair {
    double value;
    uint32_t index;
    int64_t tie; /* the lower comes first */
} pair;

static int by_value_then_tie(const void *left, const void *right) {
    const pair *a = left, *b = right;
    if (!isnan(a->value) != !isnan(b->value))
        return isnan(a->value) ? -1 : 1;
    if (a->value < b->value || a->value > b->value)
        return a->value > b->value ? -1 : 1;
    return (a->tie > b->tie) - (a->tie < b->tie);
}

static void sort(pair *pairs, int64_t count) {
    qsort(pairs, (size_t)count, sizeof *pairs, by_value_then_tie);
}

static double often_tied(tr_dtype dtype) {
    const int64_t kind = random_below(4);
    return rounded(dtype, kind == 0   ? special_number()
                          : kind == 1 ? (double)random_below(3)
                                      : random_number());
}

static int64_t cols_per_pair(tr_dtype dtype) { return dtype == TR_F32 ? 2 : 4; }

static tr_tensor room_for(tr_dtype dtype, int64_t rows, int64_t pairs) {
    return random_tensor(dtype, TR_SHAPE(rows, pairs * cols_per_pair(dtype)));
}

static void expect_pairs(const tr_tensor *t, int64_t row, const pair *wanted, int64_t count) {
    const char *actual = address_of(t, TR_SHAPE(row, 0));
    for (int64_t p = 0; p < count; p++, actual += 8) {
        uint32_t words[2];
        memcpy(words, actual, sizeof words);
        expect_element("pair", t, row, p * cols_per_pair(t->dtype), wanted[p].value, 0);
        assert_int_equal(words[1], wanted[p].index);
        assert_true(t->dtype == TR_F32 || words[0] <= UINT16_MAX);
    }
}

STEP(do_sort32, tr_sort32(k, to, from[0], from[1]))

static void each_32_columns_are_sorted(void **state) {
    (void)state;
    for (int round = 0; round < 60; round++) {
        const tr_dtype dtype = round % 2 ? TR_F32 : TR_F16;
        const int64_t rows = 1 + random_below(5), cols = round % 3 ? 1 + random_below(100) : 96;
        const tr_tensor values = random_operand(dtype, rows, cols);
        const tr_tensor indices = random_operand(TR_U32, round % 5 ? rows : 1, cols);
        FOR_EACH_ELEMENT(values) { SET(values, often_tied(dtype), i, j); }
        trial t = {do_sort32, room_for(dtype, rows, cols), .in = {values, indices}};
        assert_true(run_trial(&t));
        for (int64_t row = 0; row < rows; row++) {
            pair pairs[MOST_PAIRS];
            for (int64_t j = 0; j < cols; j++) {
                const uint32_t index = (uint32_t)GET(indices, row % indices.shape[0], j);
                pairs[j] = (pair){GET(values, row, j), index, (int64_t)index * MOST_PAIRS + j};
            }
            for (int64_t j = 0; j < cols; j += 32)
                sort(pairs + j, cols - j < 32 ? cols - j : 32);
            expect_pairs(&t.out, row, pairs, cols);
        }
        free_tensors();
    }
}

/* Makes pairs first..first+count-1 a sorted run, and writes them at `to`. */
static void make_run(pair *pairs, int64_t first, int64_t count, tr_dtype dtype, char *to) {
    for (int64_t p = first; p < first + count; p++)
        pairs[p] = (pair){often_tied(dtype), (uint32_t)random_below(1 << 30), p};
    sort(pairs + first, count);
    memset(to, 0, (size_t)count * 8);
    for (int64_t p = first; p < first + count; p++, to += 8) {
        pairs[p].tie = p;
        tr_from_double(dtype, to, pairs[p].value);
        memcpy(to + 4, &pairs[p].index, 4);
    }
}

STEP(do_merge_runs, tr_merge_runs(k, to, from[0], t->mode))

static void runs_merge_in_fours(void **state) {
    (void)state;
    for (int round = 0; round < 18; round++) {
        const tr_dtype dtype = round % 2 ? TR_F32 : TR_F16;
        const int run_cols = 64 * (1 + round % 3);
        const int64_t run = run_cols / cols_per_pair(dtype),
                      count = 4 * run * (1 + random_below(2));
        trial t = {do_merge_runs,
                   room_for(dtype, 1, count),
                   {room_for(dtype, 1, count)},
                   .mode = run_cols};
        pair pairs[MOST_PAIRS];
        for (int64_t first = 0; first < count; first += run)
            make_run(pairs, first, run, dtype, (char *)t.in[0].data + first * 8);
        assert_true(run_trial(&t));
        for (int64_t first = 0; first < count; first += 4 * run)
            sort(pairs + first, 4 * run);
        expect_pairs(&t.out, 0, pairs, count);
        free_tensors();
    }
}

STEP(do_merge, tr_merge(k, to, from[0], from[1], from[2], from[3]))

static void lists_merge_and_keep_the_largest(void **state) {
    (void)state;
    for (int round = 0; round < 60; round++) {
        const tr_dtype dtype = round % 2 ? TR_F32 : TR_F16;
        const int64_t room = round % 5 ? 160 : 48;
        trial t = {.step = do_merge, .tile_cols = room * cols_per_pair(dtype)};
        pair pairs[MOST_PAIRS];
        int64_t total = 0;
        for (int list = 0; list < 2 + round % 3; list++) {
            const int64_t count = 1 + random_below(40);
            t.in[list] = room_for(dtype, 1, count);
            make_run(pairs, total, count, dtype, t.in[list].data);
            total += count;
        }
        const int64_t kept = total < room ? total : room;
        t.out = room_for(dtype, 1, kept);
        assert_true(run_trial(&t));
        sort(pairs, total);
        expect_pairs(&t.out, 0, pairs, kept);
        free_tensors();
    }
}

static void sort_indices(tr_ctx *k) {
    tr_tile *values = tr_tile_new(k, TR_UB, TR_F32, 1, 128),
            *indices = tr_tile_new(k, TR_UB, TR_I32, 1, 128);
    tr_tile *pairs = tr_tile_new(k, TR_UB, TR_F32, 1, 256);
    tr_load(k, values, tr_arg_tensor(k, 1), 0, 0);
    tr_sequence(k, indices, 0, 1);
    tr_sort32(k, pairs, values, indices);
    tr_merge_runs(k, pairs, pairs, 64);
    tr_gather_every(k, indices, pairs, 1, 2);
    tr_store(k, tr_arg_tensor(k, 0), 0, 0, indices);
}

static void the_sorts_compose_into_an_argsort(void **state) {
    (void)state;
    const tr_tensor values = random_operand(TR_F32, 1, 128), order = random_operand(TR_I32, 1, 128);
    RUN(sort_indices, TR_VECTOR, tr_out(&order), tr_in(&values));
    expect_success();
    pair pairs[128];
    FOR_EACH_ELEMENT(values) { pairs[j] = (pair){GET(values, i, j), (uint32_t)j, j}; }
    sort(pairs, 128);
    FOR_EACH_ELEMENT(order) { expect_element("argsort", &order, i, j, pairs[j].index, 0); }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_32_columns_are_sorted),
        cmocka_unit_test(runs_merge_in_fours),
        cmocka_unit_test(lists_merge_and_keep_the_largest),
        cmocka_unit_test(the_sorts_compose_into_an_argsort),
    };
    return RUN_EVERYWHERE(tests);
}
