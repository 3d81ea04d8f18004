/* What must have landed in global memory before a kernel signals or ends. */
#include "test_pipes.h"

#include <tilerun/fifo.h>

static tr_tile *ones(tr_ctx *k, int64_t rows, int64_t cols) {
    tr_tile *x = tr_tile_new(k, TR_UB, TR_F32, rows, cols);
    tr_fill(k, x, 1);
    HAND_OVER(k, TR_PIPE_V, TR_PIPE_MTE3, 0);
    return x;
}

/* Those from BY_FULL_BARRIER on drain a pipe. */
enum {
    BY_NOTHING,
    BY_PIPE_BARRIER,
    BY_FENCE,
    BY_FLAG_ELSEWHERE,
    BY_FULL_BARRIER,
    BY_FLAG_TO_S,
    BY_BARRIER_AND_FENCE,
    WAYS
};

static void drain(tr_ctx *k, tr_pipe pipe) {
    const int way = number(k);
    if (way == BY_PIPE_BARRIER || way == BY_BARRIER_AND_FENCE || way == BY_FULL_BARRIER)
        tr_pipe_barrier(k, way == BY_FULL_BARRIER ? TR_PIPE_ALL : pipe);
    if (way == BY_FENCE || way == BY_BARRIER_AND_FENCE)
        tr_store_fence(k);
    if (way == BY_FLAG_ELSEWHERE || way == BY_FLAG_TO_S)
        HAND_OVER(k, pipe, way == BY_FLAG_TO_S ? TR_PIPE_S : TR_PIPE_MTE1, 0);
}

static void store_and_return(tr_ctx *k) {
    MARK(0, tr_store(k, out(k), ROWS, 0, ones(k, ROWS, COLS)));
    drain(k, TR_PIPE_MTE3);
}

static void store_and_notify(tr_ctx *k) {
    store_and_return(k);
    MARK(1, tr_notify(k, signal_arg(k), TR_ADD, 1));
    tr_pipe_barrier(k, TR_PIPE_ALL);
}

TEST(a_store_is_drained_before_a_notify_and_at_exit) {
    FOR_CHIPS {
        for (int way = BY_NOTHING; way < BY_FULL_BARRIER; way++) {
            assert_found(MANUAL(store_and_notify, way), "race");
            assert_message("tr_store, pipe MTE3, writes argument 1 bytes 2048..4095");
            assert_error(MANUAL(store_and_return, way), TR_ERR_CHECK, "undrained store");
            assert_message(marks[0]);
            assert_clean(AUTOMATIC(store_and_notify, way));
        }
        for (int way = BY_FULL_BARRIER; way < WAYS; way++) {
            assert_clean(MANUAL(store_and_notify, way));
            assert_clean(MANUAL(store_and_return, way));
        }
    }
}

static void product_and_notify(tr_ctx *k) {
    tr_tile *loaded = tr_tile_new(k, TR_L1, TR_F32, 16, 16);
    tr_tile *a = tr_tile_new(k, TR_L0A, TR_F32, 16, 16),
            *b = tr_tile_new(k, TR_L0B, TR_F32, 16, 16);
    tr_tile *c = tr_tile_new(k, TR_L0C, TR_F32, 16, 16);
    tr_load(k, loaded, in(k), 0, 0);
    HAND_OVER(k, TR_PIPE_MTE2, TR_PIPE_MTE1, 0);
    tr_move(k, a, loaded);
    tr_move(k, b, loaded);
    HAND_OVER(k, TR_PIPE_MTE1, TR_PIPE_M, 0);
    tr_matmul(k, c, a, b);
    HAND_OVER(k, TR_PIPE_M, TR_PIPE_FIX, 0);
    MARK(0, tr_store(k, out(k), 0, 0, c));
    drain(k, mended ? TR_PIPE_FIX : TR_PIPE_MTE3);
    MARK(1, tr_notify(k, signal_arg(k), TR_ADD, 1));
}

TEST(an_accumulator_store_is_drained_on_its_own_pipe) {
    FOR_CHIPS {
        mended = false;
        assert_found(MANUAL_CUBE(product_and_notify, BY_FLAG_TO_S), "pipe FIX");
        assert_found(MANUAL_CUBE(product_and_notify, BY_BARRIER_AND_FENCE), "pipe FIX");
        mended = true;
        assert_clean(MANUAL_CUBE(product_and_notify, BY_FLAG_TO_S));
        assert_ok(MANUAL_CUBE(product_and_notify, BY_BARRIER_AND_FENCE));
        assert_summary("warning: store possibly undrained");
    }
}

static void notify_then_store(tr_ctx *k) {
    tr_tile *x = ones(k, ROWS, COLS);
    for (int trip = 0; trip < number(k); trip++) {
        MARK(0, tr_notify(k, signal_arg(k), TR_ADD, 1));
        MARK(1, tr_store(k, out(k), trip * ROWS, 0, x));
    }
    tr_pipe_barrier(k, TR_PIPE_ALL);
}

TEST(a_notify_overtakes_the_store_of_the_trip_before) {
    FOR_CHIPS {
        assert_clean(MANUAL(notify_then_store, 1));
        assert_found(MANUAL(notify_then_store, 2), "race");
    }
}

static void load_and_notify(tr_ctx *k) {
    MARK(0, tr_load(k, new_tile(k), mended ? in(k) : out(k), 0, 0));
    drain(k, TR_PIPE_MTE2);
    tr_notify(k, signal_arg(k), TR_ADD, 1);
}

TEST(a_load_that_a_notify_may_release_is_a_warning) {
    FOR_CHIPS {
        mended = true; /* nobody may overwrite an input */
        assert_clean(MANUAL(load_and_notify, BY_NOTHING));
        mended = false;
        assert_clean(MANUAL(load_and_notify, BY_FLAG_TO_S));
        assert_ok(MANUAL(load_and_notify, BY_NOTHING));
        assert_summary("before this load has finished");
        assert_summary(marks[0]);
    }
}

static void store_and_meet(tr_ctx *k) {
    MARK(0, tr_store(k, tr_arg_tensor(k, 0), tr_block(k) * ROWS, 0, ones(k, ROWS, COLS)));
    if (mended)
        tr_pipe_barrier(k, TR_PIPE_ALL);
    MARK(1, tr_barrier(k));
    tr_pipe_barrier(k, TR_PIPE_ALL);
}

static tr_status run_two_blocks(void) {
    const tr_tensor t = tr_wrap(output, TR_F32, TR_SHAPE(2 * ROWS, COLS));
    const tr_kernel kernel = {"store_and_meet", store_and_meet, .core = TR_VECTOR,
                              .manual_sync = true};
    assert_ok(tr_submit(
        rt, &(tr_task){.kernel = &kernel, .blocks = 2, .sync_start = true, TR_ARGS(tr_out(&t))}));
    return tr_wait(rt);
}

TEST(a_barrier_between_blocks_drains_nothing) {
    FOR_CHIPS {
        mended = false;
        assert_found(run_two_blocks(), "race");
        mended = true;
        assert_clean(run_two_blocks());
    }
}

/* Two blocks of 8 columns, the second from that column on. */
static void column_blocks(tr_ctx *k) {
    tr_tile *x = ones(k, ROWS, 8);
    MARK(0, tr_store(k, out(k), 0, 0, x));
    if (mended)
        tr_pipe_barrier(k, TR_PIPE_MTE3);
    MARK(1, tr_store(k, out(k), 2, number(k), x));
    tr_pipe_barrier(k, TR_PIPE_ALL);
}

TEST(stores_need_a_barrier_only_if_they_share_a_byte) {
    FOR_CHIPS {
        mended = false;
        assert_clean(MANUAL(column_blocks, 8));
        assert_found(MANUAL(column_blocks, 7), "both touch argument 1 bytes 540..543");
        assert_message("add tr_pipe_barrier(k, TR_PIPE_MTE3) between them");
        mended = true;
        assert_clean(MANUAL(column_blocks, 7));
    }
}

static void add_twice(tr_ctx *k) {
    tr_tile *x = ones(k, ROWS, COLS);
    tr_store_add(k, out(k), 0, 0, x);
    if (mended)
        tr_pipe_barrier(k, TR_PIPE_MTE3);
    tr_store_add(k, out(k), 0, 0, x);
    tr_pipe_barrier(k, TR_PIPE_ALL);
}

TEST(adds_that_overlap_on_one_pipe_are_a_warning) {
    FOR_CHIPS {
        mended = true;
        assert_clean(MANUAL(add_twice, 0));
        mended = false;
        assert_ok(MANUAL(add_twice, 0));
        assert_summary("warning: barrier possibly missing");
    }
}

static void reload(tr_ctx *k) {
    MARK(0, tr_store(k, out(k), 0, 0, ones(k, ROWS, COLS)));
    if (mended)
        HAND_OVER(k, TR_PIPE_MTE3, TR_PIPE_MTE2, 0);
    MARK(1, tr_load(k, new_tile(k), out(k), ROWS - 1, 0));
    tr_pipe_barrier(k, TR_PIPE_ALL);
}

TEST(a_load_races_with_the_kernels_own_store) {
    FOR_CHIPS {
        mended = false;
        assert_found(MANUAL(reload, 0), "both touch argument 1 bytes 1792..2047");
        mended = true;
        assert_clean(MANUAL(reload, 0));
    }
}

static const tr_fifo to_cube = {
    .to = TR_CUBE, .dtype = TR_F32, .rows = ROWS, .cols = COLS, .depth = 2};

static void sender(tr_ctx *k) {
    tr_tile *x = new_tile(k);
    for (int i = 0; i < 5; i++) {
        MARK(0, tr_fill(k, x, i));
        HAND_OVER(k, TR_PIPE_V, TR_PIPE_MTE3, 0);
        MARK(1, tr_push(k, &to_cube, x));
        if (mended)
            HAND_OVER(k, TR_PIPE_MTE3, TR_PIPE_V, 0);
    }
}

static void receiver(tr_ctx *k) {
    tr_tile *x = tr_tile_new(k, TR_L1, TR_F32, ROWS, COLS);
    for (int i = 0; i < 5; i++) {
        tr_pop(k, &to_cube, x);
        tr_free(k, &to_cube);
        tr_pipe_barrier(k, TR_PIPE_MTE2);
    }
}

static tr_status run_fifo(void) {
    const tr_kernel cube = {"receiver", receiver, .core = TR_CUBE, .manual_sync = true};
    const tr_kernel vector = {"sender", sender, .core = TR_VECTOR, .manual_sync = true};
    assert_ok(tr_submit(rt, &(tr_task){TR_MIX(&cube, &vector)}));
    return tr_wait(rt);
}

TEST(a_fifo_drains_its_slots_but_not_its_tiles) {
    FOR_CHIPS {
        mended = true;
        assert_clean(run_fifo());
        mended = false;
        assert_found(run_fifo(), "race");
    }
}

RUN_TESTS(CASE(a_store_is_drained_before_a_notify_and_at_exit),
          CASE(an_accumulator_store_is_drained_on_its_own_pipe),
          CASE(a_notify_overtakes_the_store_of_the_trip_before),
          CASE(a_load_that_a_notify_may_release_is_a_warning),
          CASE(a_barrier_between_blocks_drains_nothing),
          CASE(stores_need_a_barrier_only_if_they_share_a_byte),
          CASE(adds_that_overlap_on_one_pipe_are_a_warning),
          CASE(a_load_races_with_the_kernels_own_store),
          CASE(a_fifo_drains_its_slots_but_not_its_tiles))
