/* Modelled time within a kernel, and kernels that are very long. */
#include "test_pipes.h"

#include "../examples/double_buffered/vector.h"

enum { TRIPS = 512, LONG_ROWS = TRIPS * VECTOR_ROWS };

static int64_t modelled(int slots, bool manual, bool unchecked) {
    static float memory[3][LONG_ROWS][VECTOR_COLS];
    tr_tensor t[3];
    for (int i = 0; i < 3; i++)
        t[i] = tr_wrap(memory[i], TR_F32, TR_SHAPE(LONG_ROWS, VECTOR_COLS));
    OPEN(.platform = "a2a3sim", .seed = 1, .unchecked = unchecked);
    assert_ok(tr_submit(
        rt, &(tr_task){.kernel = &(tr_kernel){"polynomial", polynomial, .core = TR_VECTOR,
                                              .manual_sync = manual},
                       TR_ARGS(tr_i64(slots), tr_out(&t[0]), tr_in(&t[1]), tr_in(&t[2]))}));
    assert_ok(tr_wait(rt));
    return tr_get_stats(rt).modelled_ns;
}

/* Dispatch and completion add a little to the kernel's own time. */
static void expect_time(int64_t ns, double kernel_ns) {
    REQUIRE(ns >= kernel_ns && ns < kernel_ns + 4000, "%" PRId64 " ns, not %.0f", ns, kernel_ns);
}

static double copy_ns(double bytes, double gib_per_second) {
    return bytes * 0x1p-30 / gib_per_second * 1e9;
}

TEST(one_slot_takes_the_sum_of_the_stages_and_two_overlap_them) {
    const double loads = copy_ns(2 * 4096, 100.9), store = copy_ns(4096, 188.46);
    /* Start-up, 16 repeats and tail of an add, two scalar adds and a multiplication. */
    const double arithmetic = ((10 + 32 + 14) + 2 * (13 + 16 + 18) + (10 + 32 + 15)) / 1.85;
    expect_time(modelled(1, true, false), TRIPS * (loads + arithmetic + store));
    /* Now V is never idle, so the add pays no start-up. */
    expect_time(modelled(2, true, false), TRIPS * (arithmetic - 10 / 1.85));
}

TEST(automatic_sync_waits_for_data_alone) {
    const int64_t one = modelled(1, false, false), two = modelled(2, false, false);
    assert_in_range(one, two * 3 / 2, modelled(1, true, false));
    assert_in_range(two, TRIPS * copy_ns(2 * 4096, 100.9), modelled(2, true, false));
}

TEST(the_checker_takes_no_modelled_time) {
    for (int manual = 0; manual < 2; manual++)
        assert_int_equal(modelled(2, manual, false), modelled(2, manual, true));
}

static void repeated_fill(tr_ctx *k) {
    tr_tile *x[] = {new_tile(k), new_tile(k)};
    for (int i = 0; i < 10000; i++) {
        tr_fill(k, x[i % 2], 0);
        if (number(k))
            tr_pipe_barrier(k, TR_PIPE_V);
    }
}

TEST(only_an_empty_pipe_pays_start_up) {
    for (int barriers = 0; barriers < 2; barriers++) {
        OPEN(.platform = "a5sim");
        assert_clean(MANUAL(repeated_fill, barriers));
        expect_time(tr_get_stats(rt).modelled_ns, 10000 * (barriers * 11 + 8 + 13) / 1.85);
    }
}

enum { STORES = 1000 };

static void stores_then_notify(tr_ctx *k) {
    tr_tile *x = new_tile(k);
    tr_fill(k, x, 0);
    for (int i = 0; i < STORES; i++)
        tr_store(k, out(k), 0, 0, x);
    tr_notify(k, signal_arg(k), TR_SET, 1);
}

static void await_then_load(tr_ctx *k) {
    tr_await(k, arg_i32(k, 1), TR_EQ, 1);
    tr_tile *x = new_tile(k);
    for (int i = 0; i < STORES; i++)
        tr_load(k, x, in(k), 0, 0);
}

TEST(an_automatic_notify_follows_its_stores) {
    OPEN(.platform = "a2a3sim");
    flag_word = 0;
    SUBMIT(await_then_load, TR_ARGS(tr_in(REF(tr_wrap(input, TR_F32, TR_SHAPE(ROWS, COLS)))),
                                    tr_nodep(CELL(&flag_word))));
    assert_clean(AUTOMATIC(stores_then_notify, 0));
    const double both = STORES * (copy_ns(2048, 188.46) + copy_ns(2048, 100.9));
    assert_in_range(tr_get_stats(rt).modelled_ns, both, both + 8000);
}

/* Stores blocks of 2x8 into two long rows, in a scattered order and with no sync between them.
 * Then it stores again where the store `again` from the end went. */
static void scatter(tr_ctx *k) {
    const tr_tensor *to = tr_arg_tensor(k, 0);
    const int64_t blocks = to->shape[1] / 8, again = tr_arg_i64(k, 2);
    tr_tile *x = tr_tile_new(k, TR_UB, TR_F32, 2, 8);
    tr_fill(k, x, 1);
    HAND_OVER(k, TR_PIPE_V, TR_PIPE_MTE3, 0);
    for (int64_t i = 0; i < blocks; i++) {
        if (i % tr_arg_i64(k, 1) == 0)
            MARK(0, tr_store(k, to, 0, i * 7919 % blocks * 8, x));
        else
            tr_store(k, to, 0, i * 7919 % blocks * 8, x);
    }
    if (again)
        MARK(1, tr_store(k, to, 0, (blocks - again) * 7919 % blocks * 8, x));
    tr_pipe_barrier(k, TR_PIPE_ALL);
}

static tr_status run_scatter(int64_t blocks, int64_t again) {
    OPEN(.platform = "a2a3sim");
    const tr_tensor to = tr_new(rt, TR_F32, TR_SHAPE(2, blocks * 8));
    assert_ok(tr_submit(rt, &(tr_task){.kernel = &(tr_kernel){"scatter", scatter, .core = TR_VECTOR,
                                                              .manual_sync = true},
                                       TR_ARGS(tr_out(&to), tr_i64(1000), tr_i64(again))}));
    return tr_wait(rt);
}

TEST(a_conflict_is_found_among_many_unordered_stores) {
    assert_clean(run_scatter(20000, 0));
    assert_found(run_scatter(20000, 20000), "missing barrier");
}

TEST(past_its_limit_the_checker_keeps_the_newer_accesses_and_says_so) {
    assert_found(run_scatter(140000, 30000), "missing barrier");
    assert_summary("warning: partial check");
}

static void endless(tr_ctx *k) {
    tr_tile *x = tr_tile_new(k, TR_UB, TR_F32, 1, 8);
    for (int trip = 0; trip < number(k); trip++) {
        tr_load(k, x, in(k), trip % ROWS, 0);
        HAND_OVER(k, TR_PIPE_MTE2, TR_PIPE_MTE3, 0);
        tr_store(k, out(k), trip % ROWS, 0, x);
        HAND_OVER(k, TR_PIPE_MTE3, TR_PIPE_MTE2, 0);
    }
    tr_pipe_barrier(k, TR_PIPE_ALL);
}

TEST(a_long_loop_over_the_same_bytes_never_reaches_that_limit) {
    OPEN(.platform = "a2a3sim");
    assert_clean(MANUAL(endless, 150000));
}

RUN_TESTS(CASE(one_slot_takes_the_sum_of_the_stages_and_two_overlap_them),
          CASE(automatic_sync_waits_for_data_alone), CASE(the_checker_takes_no_modelled_time),
          CASE(only_an_empty_pipe_pays_start_up), CASE(an_automatic_notify_follows_its_stores),
          CASE(a_conflict_is_found_among_many_unordered_stores),
          CASE(past_its_limit_the_checker_keeps_the_newer_accesses_and_says_so),
          CASE(a_long_loop_over_the_same_bytes_never_reaches_that_limit))
