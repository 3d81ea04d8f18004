/* Flags and barriers in loops and branches, and their misuse. */
#include "test_pipes.h"

static void doubling(tr_ctx *k) {
    tr_tile *x = new_tile(k), *y = new_tile(k);
    MARK(0, tr_load(k, x, in(k), 0, 0));
    if (mended)
        HAND_OVER(k, TR_PIPE_MTE2, TR_PIPE_V, 0);
    MARK(1, tr_add(k, y, x, x));
    HAND_OVER(k, TR_PIPE_V, TR_PIPE_MTE3, 0);
    tr_store(k, out(k), 0, 0, y);
    tr_pipe_barrier(k, TR_PIPE_ALL);
}

TEST(a_race_names_lines_bytes_and_mend_on_every_seed) {
    for (uint64_t seed = 1; seed <= 10; seed++) {
        OPEN(.platform = simulators[seed % 2], .seed = seed);
        mended = false;
        assert_found(MANUAL(doubling, 0), "race in kernel \"doubling\" (vector core ");
        assert_message("tr_add, pipe V, reads UB bytes 0..2047");
        assert_message("tr_load, pipe MTE2, writes UB bytes 0..2047");
        assert_message("tr_set_flag(k, TR_PIPE_MTE2, TR_PIPE_V, 0)");
        mended = true;
        assert_clean(MANUAL(doubling, 0));
        expect_output(1, 2);
    }
}

TEST(only_checked_manual_kernels_are_held_to_their_flags) {
    mended = false;
    FOR_CHIPS { assert_clean(AUTOMATIC(doubling, 0)); }
    OPEN(.platform = "a2a3sim", .unchecked = true);
    assert_ok(MANUAL(doubling, 0));
    OPEN(.platform = "cpu");
    assert_ok(MANUAL(doubling, 0));
    expect_output(1, 2);
}

/* The load is first needed in the loop, which tempts one to wait for it there. */
static void wait_in_loop(tr_ctx *k) {
    tr_tile *x = new_tile(k), *y = new_tile(k);
    tr_load(k, x, in(k), 0, 0);
    MARK(0, tr_set_flag(k, TR_PIPE_MTE2, TR_PIPE_V, 0));
    if (mended)
        tr_wait_flag(k, TR_PIPE_MTE2, TR_PIPE_V, 0);
    for (int trip = 0; trip < number(k); trip++) {
        if (!mended)
            MARK(1, tr_wait_flag(k, TR_PIPE_MTE2, TR_PIPE_V, 0));
        tr_add(k, y, x, x);
        tr_pipe_barrier(k, TR_PIPE_V);
    }
}

TEST(a_wait_inside_a_loop_suits_only_one_trip) {
    FOR_CHIPS {
        mended = false;
        assert_error(MANUAL(wait_in_loop, 0), TR_ERR_CHECK, "flag left over");
        assert_message(marks[0]);
        assert_clean(MANUAL(wait_in_loop, 1));
        assert_error(MANUAL(wait_in_loop, 4), TR_ERR_CHECK, "wait with no set");
        assert_message(marks[1]);
        mended = true;
        for (int trips = 0; trips <= 4; trips++)
            assert_clean(MANUAL(wait_in_loop, trips));
    }
}

static void depth_loop(tr_ctx *k) {
    tr_tile *loaded = tr_tile_new(k, TR_L1, TR_F32, 16, 16);
    tr_tile *a = tr_tile_new(k, TR_L0A, TR_F32, 16, 16),
            *b = tr_tile_new(k, TR_L0B, TR_F32, 16, 16);
    tr_tile *c = tr_tile_new(k, TR_L0C, TR_F32, 16, 16);
    for (int trip = 0; trip < number(k); trip++) {
        MARK(0, tr_load(k, loaded, in(k), 0, 16 * trip));
        HAND_OVER(k, TR_PIPE_MTE2, TR_PIPE_MTE1, 0);
        tr_move(k, a, loaded);
        MARK(1, tr_move(k, b, loaded));
        if (mended)
            HAND_OVER(k, TR_PIPE_MTE1, TR_PIPE_MTE2, 0);
        HAND_OVER(k, TR_PIPE_MTE1, TR_PIPE_M, 0);
        if (trip == 0)
            tr_matmul(k, c, a, b);
        else
            tr_matmul_acc(k, c, a, b);
        HAND_OVER(k, TR_PIPE_M, TR_PIPE_MTE1, 0);
    }
}

TEST(a_depth_loop_that_reuses_l1_needs_a_flag_back) {
    FOR_CHIPS {
        for (int trips = 0; trips <= 4; trips++) {
            mended = true;
            assert_clean(MANUAL_CUBE(depth_loop, trips));
            mended = false;
            if (trips < 2)
                assert_clean(MANUAL_CUBE(depth_loop, trips));
            else
                assert_found(MANUAL_CUBE(depth_loop, trips), "writes L1 bytes 0..1023");
        }
    }
}

/* Unmended, it frees a slot when V is done with it, though the store has yet to read it. */
static void rotating(tr_ctx *k) {
    const tr_pipe last = mended ? TR_PIPE_MTE3 : TR_PIPE_V;
    tr_tile *slots[] = {new_tile(k), new_tile(k)};
    for (int s = 0; s < 2; s++)
        tr_set_flag(k, last, TR_PIPE_MTE2, s);
    for (int trip = 0; trip < number(k); trip++) {
        const int s = trip % 2;
        tr_wait_flag(k, last, TR_PIPE_MTE2, s);
        MARK(0, tr_load(k, slots[s], in(k), trip * ROWS, 0));
        HAND_OVER(k, TR_PIPE_MTE2, TR_PIPE_V, s);
        tr_mul_scalar(k, slots[s], slots[s], 3);
        HAND_OVER(k, TR_PIPE_V, TR_PIPE_MTE3, s);
        MARK(1, tr_store(k, out(k), trip * ROWS, 0, slots[s]));
        tr_set_flag(k, last, TR_PIPE_MTE2, s);
    }
    for (int s = 0; s < 2; s++)
        tr_wait_flag(k, last, TR_PIPE_MTE2, s);
    tr_pipe_barrier(k, TR_PIPE_ALL);
}

TEST(two_slots_rotate_for_any_trip_count) {
    FOR_CHIPS {
        for (int trips = 0; trips <= 5; trips++) {
            mended = true;
            assert_clean(MANUAL(rotating, trips));
            expect_output(trips, 3);
            mended = false;
            if (trips <= 2)
                assert_clean(MANUAL(rotating, trips));
            else
                assert_found(MANUAL(rotating, trips), "race");
        }
    }
}

/* Unmended, it waits for its tile on every trip, but frees it only on those that do work. */
static void guarded(tr_ctx *k) {
    tr_tile *x = new_tile(k);
    tr_set_flag(k, TR_PIPE_MTE3, TR_PIPE_MTE2, 0);
    for (int trip = 0; trip < 3; trip++) {
        tr_wait_flag(k, TR_PIPE_MTE3, TR_PIPE_MTE2, 0);
        if (trip < number(k)) {
            tr_load(k, x, in(k), trip * ROWS, 0);
            HAND_OVER(k, TR_PIPE_MTE2, TR_PIPE_V, 0);
            tr_add(k, x, x, x);
            HAND_OVER(k, TR_PIPE_V, TR_PIPE_MTE3, 0);
            tr_store(k, out(k), trip * ROWS, 0, x);
        }
        if (trip < number(k) || mended)
            tr_set_flag(k, TR_PIPE_MTE3, TR_PIPE_MTE2, 0);
    }
    tr_wait_flag(k, TR_PIPE_MTE3, TR_PIPE_MTE2, 0);
    tr_pipe_barrier(k, TR_PIPE_ALL);
}

TEST(a_wait_needs_a_set_on_every_path) {
    FOR_CHIPS {
        for (int remaining = 0; remaining <= 3; remaining++) {
            mended = true;
            assert_clean(MANUAL(guarded, remaining));
            expect_output(remaining, 2);
            mended = false;
            if (remaining < 3)
                assert_error(MANUAL(guarded, remaining), TR_ERR_CHECK, "wait with no set");
        }
    }
}

enum { NINTH_ID, NO_SYNC, FULL_BARRIER };

static void nine_loads(tr_ctx *k) {
    tr_tile *x[TILES];
    for (int i = 0; i < TILES; i++) {
        x[i] = new_tile(k);
        MARK(0, tr_load(k, x[i], in(k), i * ROWS, 0));
        if (i < TR_FLAG_IDS || number(k) == NINTH_ID)
            tr_set_flag(k, TR_PIPE_MTE2, TR_PIPE_MTE3, i);
    }
    if (number(k) == FULL_BARRIER)
        tr_pipe_barrier(k, TR_PIPE_ALL);
    for (int i = TILES - 1; i >= 0; i--) {
        if (i < TR_FLAG_IDS)
            tr_wait_flag(k, TR_PIPE_MTE2, TR_PIPE_MTE3, i);
        MARK(1, tr_store(k, out(k), i * ROWS, 0, x[i]));
    }
    tr_pipe_barrier(k, TR_PIPE_ALL);
}

TEST(a_ninth_flag_must_be_a_barrier) {
    FOR_CHIPS {
        assert_error(MANUAL(nine_loads, NINTH_ID), TR_ERR_KERNEL, "there is no flag 8");
        assert_found(MANUAL(nine_loads, NO_SYNC), "all 8 flags from MTE2 to MTE3 are in use");
        assert_clean(MANUAL(nine_loads, FULL_BARRIER));
        expect_output(TILES, 1);
    }
}

static void misuse(tr_ctx *k) {
    switch (number(k)) {
    case 0:
        tr_set_flag(k, TR_PIPE_ALL, TR_PIPE_V, 0);
        break;
    case 1:
        tr_wait_flag(k, TR_PIPE_V, (tr_pipe)-1, 0);
        break;
    case 2:
        tr_set_flag(k, TR_PIPE_V, TR_PIPE_V, 0);
        break;
    case 3:
        tr_wait_flag(k, TR_PIPE_V, TR_PIPE_S, -1);
        break;
    case 4:
        tr_pipe_barrier(k, (tr_pipe)8);
        break;
    default:
        tr_flush(k, NULL, 4);
    }
}

TEST(bad_arguments_are_refused_everywhere) {
    const char *const causes[] = {"and 7 is none",       "and -1 is none", "two different pipes",
                                  "there is no flag -1", "8 is no pipe",   "the address is NULL"};
    for (int simulated = 0; simulated < 2; simulated++) {
        OPEN(.platform = simulated ? "a5sim" : "cpu");
        for (int i = 0; i < LENGTH(causes); i++) {
            assert_error(MANUAL(misuse, i), TR_ERR_KERNEL, causes[i]);
            assert_error(AUTOMATIC(misuse, i), TR_ERR_KERNEL, causes[i]);
        }
    }
}

static void sets_then_waits(tr_ctx *k) {
    MARK(0, tr_set_flag(k, TR_PIPE_V, TR_PIPE_S, 5));
    for (int i = 1; i < number(k); i++)
        MARK(1, tr_set_flag(k, TR_PIPE_V, TR_PIPE_S, 5));
    for (int i = 0; i < 2; i++)
        tr_wait_flag(k, TR_PIPE_V, TR_PIPE_S, 5);
}

TEST(a_double_set_is_a_warning_until_sets_pile_up) {
    FOR_CHIPS {
        assert_clean(AUTOMATIC(sets_then_waits, 3));
        assert_ok(MANUAL(sets_then_waits, 2));
        assert_summary("warning: double set in kernel \"sets_then_waits\"");
        assert_summary(marks[0]);
        assert_summary(marks[1]);
        assert_error(MANUAL(sets_then_waits, 3), TR_ERR_CHECK, "flag left over");
        assert_found(MANUAL(sets_then_waits, 100000), "double set");
        /* Nothing of those is left for the core's next kernel. */
        assert_error(MANUAL(sets_then_waits, 1), TR_ERR_CHECK, "wait with no set");
    }
}

/* A write and then a read of so many rows of 256 bytes; of fewer columns, if unmended. */
static void vector_chain(tr_ctx *k) {
    tr_tile *x = tr_tile_new(k, TR_UB, TR_F32, number(k), COLS);
    MARK(0, tr_fill(k, x, 1));
    if (!mended)
        tr_set_valid(k, x, number(k), COLS - 1);
    MARK(1, tr_exp(k, x, x));
}

TEST(a2a3_needs_a_vector_barrier_unless_the_read_is_long_and_exact) {
    OPEN(.platform = "a2a3sim");
    mended = true;
    assert_found(MANUAL(vector_chain, 15), "add tr_pipe_barrier(k, TR_PIPE_V) between them");
    assert_clean(MANUAL(vector_chain, 16));
    mended = false;
    assert_found(MANUAL(vector_chain, 32), "missing barrier");
    assert_message("updates UB bytes 0..8187 (32 runs of 252)");
    assert_message("both touch UB bytes 0..251");
    OPEN(.platform = "a5sim");
    assert_clean(MANUAL(vector_chain, 1));
}

static void two_loads(tr_ctx *k) {
    tr_tile *x = new_tile(k);
    MARK(0, tr_load(k, x, in(k), 0, 0));
    if (mended)
        tr_pipe_barrier(k, TR_PIPE_MTE2);
    MARK(1, tr_load(k, x, in(k), ROWS, 0));
}

TEST(overlapping_loads_are_a_warning) {
    FOR_CHIPS {
        mended = true;
        assert_clean(MANUAL(two_loads, 0));
        mended = false;
        assert_ok(MANUAL(two_loads, 0));
        assert_summary("tr_pipe_barrier(k, TR_PIPE_MTE2)");
        assert_summary(marks[0]);
        assert_summary(marks[1]);
    }
}

RUN_TESTS(CASE(a_race_names_lines_bytes_and_mend_on_every_seed),
          CASE(only_checked_manual_kernels_are_held_to_their_flags),
          CASE(a_wait_inside_a_loop_suits_only_one_trip),
          CASE(a_depth_loop_that_reuses_l1_needs_a_flag_back),
          CASE(two_slots_rotate_for_any_trip_count), CASE(a_wait_needs_a_set_on_every_path),
          CASE(a_ninth_flag_must_be_a_barrier), CASE(bad_arguments_are_refused_everywhere),
          CASE(a_double_set_is_a_warning_until_sets_pile_up),
          CASE(a2a3_needs_a_vector_barrier_unless_the_read_is_long_and_exact),
          CASE(overlapping_loads_are_a_warning))
