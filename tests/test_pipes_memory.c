/* The scalar unit beside the other pipes, tiles that share bytes, and bytes that nothing wrote. */
#include "test_pipes.h"

static void ramp(tr_ctx *k) {
    tr_tile *indices = tr_tile_new(k, TR_UB, TR_I32, 1, COLS);
    tr_tile *scaled = tr_tile_new(k, TR_UB, TR_I32, 1, COLS);
    MARK(0, tr_sequence(k, indices, 0, 1));
    HAND_OVER(k, mended ? TR_PIPE_S : TR_PIPE_MTE2, TR_PIPE_V, 0);
    MARK(1, tr_mul_scalar(k, scaled, indices, 4));
    HAND_OVER(k, TR_PIPE_V, TR_PIPE_S, 0);
    if (tr_get(k, scaled, 0, 5) != 20)
        tr_fail(k, "the ramp is wrong");
}

TEST(an_index_ramp_is_made_on_the_scalar_pipe) {
    FOR_CHIPS {
        mended = false;
        assert_found(MANUAL(ramp, 0), "tr_set_flag(k, TR_PIPE_S, TR_PIPE_V, 0)");
        mended = true;
        assert_clean(MANUAL(ramp, 0));
    }
}

static void gather(tr_ctx *k) {
    const tr_tensor *picks = tr_arg_tensor(k, 2);
    tr_tile *from = new_tile(k), *picked = tr_tile_new(k, TR_UB, TR_F32, 1, 8);
    tr_tile *indices = tr_tile_new(k, TR_UB, TR_I32, 1, 8);
    tr_load(k, from, in(k), 0, 0);
    HAND_OVER(k, TR_PIPE_MTE2, TR_PIPE_V, 0);
    MARK(0, tr_load(k, indices, picks, 0, 0));
    if (mended)
        HAND_OVER(k, TR_PIPE_MTE2, TR_PIPE_V, 0);
    MARK(1, tr_gather(k, picked, from, indices));
    HAND_OVER(k, TR_PIPE_V, TR_PIPE_MTE3, 0);
    tr_store(k, out(k), 0, 0, picked);
    tr_pipe_barrier(k, TR_PIPE_ALL);
}

static tr_status run_gather(void) {
    static int32_t picks[8] = {70, 3, 511, 0, 9, 9, 64, 1};
    const tr_tensor from = tr_wrap(input, TR_F32, TR_SHAPE(ROWS, COLS));
    const tr_tensor to = tr_wrap(output, TR_F32, TR_SHAPE(8)),
                    indices = tr_wrap(picks, TR_I32, TR_SHAPE(8));
    input[1][6] = 123;
    assert_ok(tr_submit(rt, &(tr_task){.kernel = &(tr_kernel){"gather", gather, .core = TR_VECTOR,
                                                              .manual_sync = true},
                                       TR_ARGS(tr_in(&from), tr_out(&to), tr_in(&indices))}));
    return tr_wait(rt);
}

TEST(a_gather_waits_for_its_loaded_indices) {
    FOR_CHIPS {
        mended = false;
        assert_found(run_gather(), "tr_set_flag(k, TR_PIPE_MTE2, TR_PIPE_V, 0)");
        mended = true;
        assert_clean(run_gather());
        assert_true(output[0][0] == 123);
    }
}

/* S queues every instruction, so once it has waited for the load, V needs no flag of its own. */
static void peek_then_scale(tr_ctx *k) {
    tr_tile *x = new_tile(k), *y = new_tile(k);
    MARK(0, tr_load(k, x, in(k), 0, 0));
    HAND_OVER(k, TR_PIPE_MTE2, mended ? TR_PIPE_S : TR_PIPE_V, 0);
    const double factor = MARK(1, tr_get(k, x, 1, 2));
    tr_mul_scalar(k, y, x, factor);
}

TEST(a_wait_on_the_scalar_pipe_holds_back_all_later_work) {
    FOR_CHIPS {
        mended = false;
        assert_found(MANUAL(peek_then_scale, 0), "both touch UB bytes 264..267");
        mended = true;
        assert_clean(MANUAL(peek_then_scale, 0));
    }
}

enum { FLUSH_NOTHING, FLUSH_BEFORE, FLUSH_ENDS, FLUSH_PIECES, FLUSH_ALL };

static void scalar_stores(tr_ctx *k) {
    const float *stored = out(k)->data;
    if (number(k) == FLUSH_BEFORE)
        tr_flush_all(k);
    for (int col = 0; col < 4; col++)
        MARK(0, tr_store_scalar(k, out(k), 0, col, 1));
    if (number(k) == FLUSH_ENDS || number(k) == FLUSH_PIECES) {
        tr_flush(k, stored + 1, 4);
        tr_flush(k, stored + 3, 4);
        tr_flush(k, stored, 4);
    }
    if (number(k) == FLUSH_PIECES)
        tr_flush(k, stored + 2, 4);
    if (number(k) == FLUSH_ALL)
        tr_flush_all(k);
    tr_pipe_barrier(k, TR_PIPE_ALL);
}

static void scalar_stores_and_notify(tr_ctx *k) {
    scalar_stores(k);
    MARK(1, tr_notify(k, signal_arg(k), TR_ADD, 1));
    tr_flush_all(k);
}

static void scalar_stores_and_load(tr_ctx *k) {
    scalar_stores(k);
    tr_load(k, new_tile(k), out(k), 0, 4);
    MARK(1, tr_load(k, new_tile(k), out(k), 0, 0));
    tr_flush_all(k);
}

TEST(scalar_stores_stay_in_the_cache_until_flushed) {
    FOR_CHIPS {
        for (int flush = FLUSH_NOTHING; flush <= FLUSH_ENDS; flush++) {
            assert_error(MANUAL(scalar_stores, flush), TR_ERR_CHECK, "unflushed scalar store");
            assert_message(flush == FLUSH_ENDS ? "argument 1 bytes 8..11"
                                               : "argument 1 bytes 0..15");
            assert_found(MANUAL(scalar_stores_and_notify, flush), "unflushed scalar store");
            assert_found(MANUAL(scalar_stores_and_load, flush), "unflushed scalar store");
            assert_clean(AUTOMATIC(scalar_stores_and_notify, flush));
        }
        for (int flush = FLUSH_PIECES; flush <= FLUSH_ALL; flush++) {
            assert_clean(MANUAL(scalar_stores, flush));
            assert_clean(MANUAL(scalar_stores_and_notify, flush));
            assert_clean(MANUAL(scalar_stores_and_load, flush));
        }
    }
}

static tr_tile *placed(tr_ctx *k, int64_t address) {
    return tr_tile_place(k, TR_UB, TR_F32, ROWS, COLS, TR_ROW_MAJOR, address);
}

/* Loads one tile at 4096, and stores another from that address. */
static void through_alias(tr_ctx *k) {
    tr_tile *x = placed(k, 4096), *alias = placed(k, number(k));
    MARK(0, tr_load(k, x, in(k), 0, 0));
    if (mended)
        HAND_OVER(k, TR_PIPE_MTE2, TR_PIPE_MTE3, 0);
    MARK(1, tr_store(k, out(k), 0, 0, alias));
    tr_pipe_barrier(k, TR_PIPE_ALL);
}

TEST(an_alias_sees_the_write_and_races_with_it) {
    FOR_CHIPS {
        mended = false;
        assert_found(MANUAL(through_alias, 4096), "reads UB bytes 4096..6143");
        mended = true;
        assert_clean(MANUAL(through_alias, 4096));
        expect_output(1, 1);
    }
}

TEST(a_tile_past_the_end_is_refused_with_address_and_limit) {
    mended = true;
    FOR_CHIPS {
        const int limit = (chip ? 256 : 192) * 1024, address = limit - 2048 + 32;
        char text[16];
        assert_int_not_equal(MANUAL(through_alias, address), TR_OK);
        snprintf(text, sizeof text, "%d", address);
        assert_message(text);
        snprintf(text, sizeof text, "%d", limit);
        assert_message(text);
    }
}

TEST(what_an_earlier_kernel_wrote_counts_as_unwritten) {
    mended = true;
    FOR_CHIPS {
        assert_clean(AUTOMATIC(through_alias, 4096));
        assert_error(AUTOMATIC(through_alias, 4096 + 32), TR_ERR_CHECK,
                     "nothing in this kernel has written UB bytes 6144..6175");
        assert_message(marks[1]);
        assert_error(MANUAL(through_alias, 4096 - 64), TR_ERR_CHECK, "written UB bytes 4032..4095");
    }
}

/* Writes the left half of each row, and so many elements of the right half one by one. */
static void in_pieces(tr_ctx *k) {
    tr_tile *x = placed(k, 0), *left = placed(k, 0);
    tr_set_valid(k, left, ROWS, COLS / 2);
    tr_fill(k, left, 1);
    for (int i = 0; i < number(k); i++)
        tr_set(k, x, i % ROWS, COLS / 2 + i / ROWS * 5 % (COLS / 2), 2);
    tr_exp(k, left, left);
    tr_exp(k, x, x);
}

TEST(written_bytes_add_up_exactly) {
    FOR_CHIPS {
        assert_clean(AUTOMATIC(in_pieces, ROWS * COLS / 2));
        assert_error(AUTOMATIC(in_pieces, ROWS * COLS / 2 - 1), TR_ERR_CHECK,
                     "written UB bytes 2028..2031");
        assert_error(AUTOMATIC(in_pieces, 0), TR_ERR_CHECK, "written UB bytes 128..255");
    }
}

RUN_TESTS(CASE(an_index_ramp_is_made_on_the_scalar_pipe),
          CASE(a_gather_waits_for_its_loaded_indices),
          CASE(a_wait_on_the_scalar_pipe_holds_back_all_later_work),
          CASE(scalar_stores_stay_in_the_cache_until_flushed),
          CASE(an_alias_sees_the_write_and_races_with_it),
          CASE(a_tile_past_the_end_is_refused_with_address_and_limit),
          CASE(what_an_earlier_kernel_wrote_counts_as_unwritten),
          CASE(written_bytes_add_up_exactly))
