/* A manual-sync kernel's signal orders only those of its accesses that have landed. */
#include "test_shadow.h"

#include <tilerun/fifo.h>
#include <tilerun/sync.h>

static const tr_fifo up = {.to = TR_CUBE, .dtype = TR_F32, .rows = 16, .cols = 16, .depth = 1};
static const tr_fifo down = {.to = TR_VECTOR, .dtype = TR_F32, .rows = 16, .cols = 16, .depth = 1};

static const tr_tensor *matrix(tr_ctx *k) { return tr_arg_tensor(k, 0); }
static bool is_mended(tr_ctx *k) { return !tr_arg_i64(k, 1); }
static tr_tile *new_row(tr_ctx *k) { return tr_tile_new(k, TR_UB, TR_F32, 1, COLS); }

static void hand_over(tr_ctx *k, tr_pipe from, tr_pipe to) {
    tr_set_flag(k, from, to, 0);
    tr_wait_flag(k, from, to, 0);
}

static tr_tile *ones(tr_ctx *k, int rows, int cols) {
    tr_tile *x = tr_tile_new(k, TR_UB, TR_F32, rows, cols);
    tr_fill(k, x, 1);
    hand_over(k, TR_PIPE_V, TR_PIPE_MTE3);
    return x;
}

/* Row 3 is in flight at the notify unless mended, and row 4 always is. */
static void load_and_notify(tr_ctx *k) {
    tr_load(k, new_row(k), matrix(k), 3, 0);
    if (is_mended(k))
        hand_over(k, TR_PIPE_MTE2, TR_PIPE_S);
    tr_load(k, new_row(k), matrix(k), 4, 0);
    (void)tr_load_scalar(k, matrix(k), 3, 0);
    tr_notify(k, tr_arg_ptr(k, 2), TR_ADD, 1);
    tr_pipe_barrier(k, TR_PIPE_ALL);
    tr_notify(k, tr_arg_ptr(k, 2), TR_ADD, 1);
}

TEST(a_notify_does_not_release_a_load_in_flight) {
    static const tr_kernel loader = {"loader", load_and_notify, .core = TR_VECTOR,
                                     .manual_sync = true};
    FOR_TWINS {
        const tr_tensor x = wrapped_matrix(0);
        int32_t loaded = 0;
        assert_ok(tr_scope_begin_manual(rt));
        assert_ok(tr_submit(rt, &(tr_task){.kernel = &loader,
                                           TR_ARGS(tr_in(&x), tr_i64(is_racy), tr_ptr(&loaded))}));
        SUBMIT(act, TR_ARGS(tr_out(&x), SCRIPT({WAIT(&loaded, 1)}, {BOX(STORE, 0, 3, 1, 0, 1)},
                                               {WAIT(&loaded, 2)}, {ROW(STORE, 0, 4)})));
        assert_ok(tr_scope_end(rt));
        assert_race_if(is_racy);
        if (is_racy)
            assert_message("a signal can overtake pipe MTE2");
    }
}

static void submit_pair(void (*automatic_cube)(tr_ctx *), void (*manual_vector)(tr_ctx *),
                        int is_racy) {
    static tr_kernel cube, vector;
    cube = (tr_kernel){"cube", automatic_cube, .core = TR_CUBE, .manual_sync = false};
    vector = (tr_kernel){"vector", manual_vector, .core = TR_VECTOR, .manual_sync = true};
    const tr_tensor x = wrapped_matrix(0);
    assert_ok(
        tr_submit(rt, &(tr_task){TR_MIX(&cube, &vector), TR_ARGS(tr_inout(&x), tr_i64(is_racy))}));
}

/* The partners read row 0 and overwrite row 1. */
static void use_rows(tr_ctx *k) {
    tr_tile *row = tr_tile_new(k, TR_L1, TR_F32, 1, COLS);
    tr_load(k, row, matrix(k), 0, 0);
    tr_store(k, matrix(k), 1, 0, row);
}

static void push_twice_and_use(tr_ctx *k) {
    tr_tile *x = tr_tile_new(k, TR_L1, TR_F32, 16, 16);
    tr_fill(k, x, 1);
    tr_push(k, &down, x);
    tr_push(k, &down, x);
    use_rows(k);
}

static void pop_and_use(tr_ctx *k) {
    tr_pop(k, &up, tr_tile_new(k, TR_L1, TR_F32, 16, 16));
    tr_free(k, &up);
    use_rows(k);
}

static void store_and_free(tr_ctx *k) {
    tr_load(k, new_row(k), matrix(k), 1, 0); /* on the pipe that the free follows */
    for (int i = 0; i < 2; i++) {
        tr_pop(k, &down, tr_tile_new(k, TR_UB, TR_F32, 16, 16));
        if (i == 0)
            tr_store(k, matrix(k), 0, 0, ones(k, 1, COLS));
        if (is_mended(k))
            hand_over(k, TR_PIPE_MTE3, TR_PIPE_MTE2);
        tr_free(k, &down);
    }
    tr_pipe_barrier(k, TR_PIPE_ALL);
}

TEST(a_free_does_not_publish_a_store_in_flight) {
    FOR_TWINS {
        submit_pair(push_twice_and_use, store_and_free, is_racy);
        assert_race_if(is_racy);
        if (is_racy)
            assert_message("a signal can overtake pipe MTE3");
    }
}

static void load_and_push(tr_ctx *k) {
    tr_load(k, new_row(k), matrix(k), 1, 0);
    if (is_mended(k))
        hand_over(k, TR_PIPE_MTE2, TR_PIPE_V);
    tr_load(k, new_row(k), matrix(k), 2, 0);        /* in flight, but nobody's concern */
    tr_store(k, matrix(k), 0, 0, ones(k, 1, COLS)); /* on the pipe that the push follows */
    tr_push(k, &up, ones(k, 16, 16));
    tr_pipe_barrier(k, TR_PIPE_ALL);
}

TEST(a_push_publishes_what_leads_to_its_pipe) {
    FOR_TWINS {
        submit_pair(pop_and_use, load_and_push, is_racy);
        assert_race_if(is_racy);
    }
}

static void store_scalars_and_push(tr_ctx *k) {
    tr_store_scalar(k, matrix(k), 2, 0, 7); /* cached, but nobody's concern */
    tr_store_scalar(k, matrix(k), 0, 0, 7);
    if (is_mended(k))
        tr_flush(k, matrix(k)->data, sizeof(float));
    tr_push(k, &up, ones(k, 16, 16));
    tr_flush_all(k);
    tr_pipe_barrier(k, TR_PIPE_ALL);
}

TEST(a_push_does_not_publish_a_cached_store) {
    FOR_TWINS {
        submit_pair(pop_and_use, store_scalars_and_push, is_racy);
        assert_race_if(is_racy);
        if (is_racy)
            assert_message("add tr_flush");
    }
}

RUN_TESTS(CASE(a_notify_does_not_release_a_load_in_flight),
          CASE(a_free_does_not_publish_a_store_in_flight),
          CASE(a_push_publishes_what_leads_to_its_pipe),
          CASE(a_push_does_not_publish_a_cached_store))
