/* The dump of arguments. */
#include "recorded.h"

#include <tilerun/comm.h>

static void assert_array(const char *name, const char *header, const void *data, size_t bytes) {
    size_t size;
    char *file = read_file(name, &size);
    const size_t data_at = 10 + (unsigned char)file[8] + 256 * (size_t)(unsigned char)file[9];
    REQUIRE(strstr(file + 10, header), "%s has no %s: %s", name, header, file + 10);
    assert_int_equal(size - data_at, bytes);
    assert_memory_equal(file + data_at, data, bytes);
    free(file);
}

/* Large ones cross several buffers. */
static void random_view(void) {
    static int32_t all[1 << 20], before[1 << 20], after[1 << 20];
    const int rows = one_in(4) ? 1000 : between(1, 9), cols = one_in(3) ? 500 : between(1, 9);
    for (int i = 0; i < 2 * rows * cols; i++)
        all[i] = (int32_t)random_bits();
    tr_tensor view = tr_wrap(all, TR_I32, TR_SHAPE(2, rows, cols));
    view = tr_slice_step(view, 2, below(cols), cols, between(1, 2));
    view = shuffled(one_in(2) ? flipped(view, 1) : view);
    size_t elements = 0;
    FOR_ELEMENTS(w, &view) {
        before[elements] = *i32_at(&view, w) &= INT32_MAX / 2;
        after[elements++] = *i32_at(&view, w) + 1;
    }
    OPEN(.platform = chip_names[below(3)], .profile = {.dump = "*", .output = new_output()});
    SUBMIT(increment, TR_ARGS(tr_inout(&view)));
    assert_ok(tr_profile_finish(rt));
    char shape[96];
    snprintf(shape, sizeof shape, "(%" PRId64 ",%" PRId64 ",%" PRId64 ",)", view.shape[0],
             view.shape[1], view.shape[2]);
    assert_array("dump/task0_before_arg0.npy", shape, before, elements * sizeof *before);
    assert_array("dump/task0_after_arg0.npy", "'<i4'", after, elements * sizeof *after);
}

TEST(any_view_comes_out_in_row_major_order) { run_rounds(24, random_view); }

TEST(every_kind_of_argument) {
    uint16_t halves[] = {0x3f80, 0, 0xc049};
    int32_t out = 0;
    OPEN(.profile = {.dump = "*", .output = new_output()});
    const tr_tensor bf16 = tr_slice_step(tr_wrap(halves, TR_BF16, TR_SHAPE(3)), 0, 0, 3, 2);
    SUBMIT(fill, TR_ARGS(tr_out(CELL(&out)), tr_i64(-7), tr_f64(0.5), tr_in(&bf16),
                         tr_in(REF(tr_slice(bf16, 0, 1, 1))), tr_bytes("abc", 3), tr_ptr(&out)));
    assert_ok(tr_profile_finish(rt));
    assert_false(has_file("dump/task0_before_arg0.npy") || has_file("dump/task0_after_arg3.npy"));
    assert_array("dump/task0_after_arg0.npy", "'<i4'", &(int32_t){-7}, 4);
    assert_array("dump/task0_before_arg1.npy", "()", &(int64_t){-7}, 8);
    assert_array("dump/task0_before_arg2.npy", "'<f8'", &(double){0.5}, 8);
    assert_array("dump/task0_before_arg3.npy", "'<f4'", (float[]){1, -3.140625F}, 8);
    assert_array("dump/task0_before_arg4.npy", "(0,)", "", 0);
    assert_array("dump/task0_before_arg5.npy", "(3,)", "abc", 3);
    assert_true(file_contains("dump/manifest.json", "\"bf16\""));
}

static void add_block(tr_ctx *k) { __atomic_add_fetch(arg_i32(k, 0), 1, __ATOMIC_RELAXED); }

TEST(only_the_chosen_kernels_and_a_gang_just_once) {
    FOR_ALL_PLATFORMS_AND_SEEDS(1) {
        int32_t cell = 0;
        OPEN(.platform = platform,
             .profile = {.dump = "add, add_block ,fil", .output = new_output()});
        SUBMIT(fill, TR_ARGS(tr_out(CELL(&cell)), tr_i64(5)));
        SUBMIT(add_block, TR_ARGS(tr_inout(CELL(&cell))), .blocks = 100);
        SUBMIT(add_block, TR_ARGS(tr_inout(CELL(&cell))), TR_WHEN(CELL(&cell), TR_EQ, 0));
        assert_ok(tr_profile_finish(rt));
        records = (json_decref(records), read_json("dump/manifest.json"));
        assert_int_equal(json_array_size(member(records, "arguments")), 2);
        assert_array("dump/task1_before_arg0.npy", "", &(int32_t){5}, 4);
        assert_array("dump/task1_after_arg0.npy", "", &(int32_t){105}, 4);
    }
}

/* Each is (cell, tr_ptr(counter), tr_ptr(another signal)). */
static void defer(tr_ctx *k) {
    tr_defer(k, tr_arg_ptr(k, 1), 1);
    tr_notify(k, tr_arg_ptr(k, 2), TR_SET, 1);
}

static void deliver(tr_ctx *k) {
    tr_await(k, tr_arg_ptr(k, 2), TR_GE, 1);
    *arg_i32(k, 0) = 9;
    tr_notify(k, tr_arg_ptr(k, 1), TR_SET, 1);
}

TEST(a_deferred_task_is_dumped_when_it_completes) {
    FOR_ALL_PLATFORMS_AND_SEEDS(1) {
        int32_t cell = 0, counter = 0, has_deferred = 0;
        OPEN(.platform = platform, .profile = {.dump = "defer", .output = new_output()});
        SUBMIT(defer, TR_ARGS(tr_out(CELL(&cell)), tr_ptr(&counter), tr_ptr(&has_deferred)));
        SUBMIT(deliver, TR_ARGS(tr_nodep(CELL(&cell)), tr_ptr(&counter), tr_ptr(&has_deferred)));
        assert_ok(tr_profile_finish(rt));
        assert_array("dump/task0_after_arg0.npy", "", &(int32_t){9}, 4);
    }
}

static tr_status meet_and_sum(tr_runtime *own, void *cells) {
    const tr_tensor mine = tr_wrap((int32_t *)cells + tr_rank(own), TR_I32, TR_SHAPE(1));
    tr_rank_barrier(own, NULL);
    return tr_allreduce(own, NULL, &mine, &mine, NULL);
}

TEST(collectives_can_be_dumped) {
    FOR_ALL_PLATFORMS_AND_SEEDS(1) {
        int32_t cells[] = {3, 4};
        const tr_options options = {
            .platform = platform,
            .ranks = 2,
            .profile = {.swimlane = 4, .dump = "*", .output = new_output()}};
        assert_ok(tr_run_ranks(&options, meet_and_sum, cells));
        assert_int_equal(cells[1], 7);
        assert_true(file_contains("rank1/dump/manifest.json", "tr_allreduce"));
    }
}

RUN_TESTS(RECORDED_CASE(any_view_comes_out_in_row_major_order),
          RECORDED_CASE(every_kind_of_argument),
          RECORDED_CASE(only_the_chosen_kernels_and_a_gang_just_once),
          RECORDED_CASE(a_deferred_task_is_dumped_when_it_completes),
          RECORDED_CASE(collectives_can_be_dumped))
