/* What tr_check_as_device forgives, and what it does not. */
#include "test_pipes.h"

#include <tilerun/binding.h>

static const tr_allocation buffers[] = {{input, sizeof input}};
static bool as_device;

#define FOR_JUDGES for (int judge = 0; judge < 2 && (as_device = judge, true); judge++)
#define assert_forgiven(call, error, warning)                                                      \
    (as_device ? (assert_ok(call), assert_summary("warning: " warning))                            \
               : assert_error(call, TR_ERR_CHECK, error))

static void begin(tr_ctx *k) {
    if (as_device)
        tr_check_as_device(k, buffers, 1);
}

static void store_scalars(tr_ctx *k) {
    begin(k);
    tr_tile *x = tr_tile_new(k, TR_UB, TR_F32, 1, 8);
    if (number(k) == 0)
        tr_set_flag(k, TR_PIPE_V, TR_PIPE_MTE3, 0);
    for (int col = 0; col < 8; col++)
        tr_set(k, x, 0, col, 1);
    if (number(k) == 1)
        tr_set_flag(k, TR_PIPE_V, TR_PIPE_MTE3, 0);
    tr_wait_flag(k, TR_PIPE_V, TR_PIPE_MTE3, 0);
    tr_store(k, out(k), 0, 0, x);
    tr_pipe_barrier(k, TR_PIPE_ALL);
}

TEST(a_later_flag_from_another_pipe_leaves_a_store_in_doubt) {
    FOR_JUDGES FOR_CHIPS {
        assert_error(MANUAL(store_scalars, 0), TR_ERR_CHECK, "race");
        assert_forgiven(MANUAL(store_scalars, 1), "race", "possible race");
    }
}

static void overwrite_operand(tr_ctx *k) {
    begin(k);
    tr_tile *x = new_tile(k), *y = new_tile(k);
    tr_fill(k, x, 1);
    tr_pipe_barrier(k, TR_PIPE_V);
    tr_add(k, y, x, x);
    tr_fill(k, number(k) ? y : x, 2);
}

TEST(the_vector_pipe_may_write_what_it_has_only_read) {
    FOR_JUDGES {
        OPEN(.platform = "a2a3sim");
        assert_error(MANUAL(overwrite_operand, 1), TR_ERR_CHECK, "missing barrier");
        assert_forgiven(MANUAL(overwrite_operand, 0), "missing barrier",
                        "barrier possibly missing");
    }
}

static void load_first(tr_ctx *k) {
    begin(k);
    const tr_tensor whole = tr_wrap(tr_arg_tensor(k, 0)->data, TR_F32, TR_SHAPE(ROWS, COLS));
    tr_load(k, new_tile(k), &whole, 0, 0);
}

static void store_first(tr_ctx *k) {
    begin(k);
    tr_store_scalar(k, tr_arg_tensor(k, 0), 0, tr_arg_i64(k, 1), 1);
}

static tr_tensor columns(int first, int count) {
    return box(tr_wrap(input, TR_F32, TR_SHAPE(ROWS, COLS)), 0, ROWS, first, count);
}

TEST(a_load_may_leave_its_view_unless_it_then_races) {
    FOR_JUDGES FOR_CHIPS {
        SUBMIT(load_first, TR_ARGS(tr_in(REF(columns(0, 1)))));
        assert_forgiven(tr_wait(rt), "undeclared access", "load past a view");
    }
    FOR_CHIPS {
        SUBMIT(load_first, TR_ARGS(tr_in(REF(columns(0, 1)))));
        TRY(store_first, TR_ARGS(tr_inout(REF(columns(32, 1))), tr_i64(0)));
        assert_error(tr_wait(rt), TR_ERR_CHECK, "race in");
    }
}

TEST(lines_count_from_the_allocation) {
    as_device = true;
    FOR_CHIPS {
        SUBMIT(store_first, TR_ARGS(tr_inout(REF(columns(0, 1))), tr_i64(0)));
        TRY(store_first, TR_ARGS(tr_inout(REF(columns(9, 1))), tr_i64(0)));
        assert_error(tr_wait(rt), TR_ERR_CHECK, "cache-line race");
    }
}

static void add_unwritten(tr_ctx *k) {
    begin(k);
    tr_tile *x = tr_tile_place(k, TR_UB, TR_F32, ROWS, COLS, TR_ROW_MAJOR, 0);
    tr_add(k, x, x, x);
}

TEST(unwritten_memory_may_go_unused) {
    FOR_JUDGES FOR_CHIPS {
        assert_forgiven(AUTOMATIC(add_unwritten, 0), "unwritten", "read of unwritten memory");
        SUBMIT(load_first, TR_ARGS(tr_in(REF(tr_new(rt, TR_F32, TR_SHAPE(ROWS, COLS))))));
        assert_forgiven(tr_wait(rt), "since tr_new", "");
        if (as_device)
            assert_summary("since tr_new");
    }
}

RUN_TESTS(CASE(a_later_flag_from_another_pipe_leaves_a_store_in_doubt),
          CASE(the_vector_pipe_may_write_what_it_has_only_read),
          CASE(a_load_may_leave_its_view_unless_it_then_races),
          CASE(lines_count_from_the_allocation), CASE(unwritten_memory_may_go_unused))
