/* The simulators report blocks and tasks that share bytes with nothing to order them. */
#include "test_shadow.h"

#include <tilerun/fifo.h>

/* ---- Blocks ---- */

TEST(blocks_that_share_bytes_race) {
    FOR_TWINS {
        const tr_tensor x = wrapped_matrix(0), y = wrapped_matrix(1);
        SUBMIT(act, .blocks = 2,
               TR_ARGS(tr_in(&x), tr_out(&y),
                       SCRIPT({ALL(LOAD, 0)},
                              {BOX(STORE, 1, 0, ROWS, 0, 8 + is_racy), .col_per_block = 8})));
        assert_race_if(is_racy);
    }
    open_run(0);
    const tr_tensor y = wrapped_matrix(1);
    SUBMIT(act, .blocks = 2,
           TR_ARGS(tr_inout(&y), SCRIPT({ROW(STORE, 0, 1), .only = 1}, {ALL(LOAD, 0), .only = 2})));
    assert_reported("bytes 128..255 of argument 0, and nothing orders it against");
    assert_message("script:1  tr_load reads");
    assert_message("script:2  tr_store writes");
    assert_message("block 0");
    assert_message("block 1");
    assert_message("tr_barrier");
}

TEST(each_barrier_orders_only_its_own_round) {
    FOR_TWINS {
        const tr_tensor x = wrapped_matrix(0);
        SUBMIT(act, .blocks = 8, .sync_start = true,
               TR_ARGS(tr_inout(&x),
                       SCRIPT({ROW(STORE, 0, 0), .row_per_block = 1}, {.kind = BARRIER},
                              {ROW(LOAD, 0, 1), .row_per_block = 1},
                              {.kind = BARRIER, .only = is_racy ? -1 : 0},
                              {ROW(STORE, 0, 0), .row_per_block = 1}, {.kind = BARRIER})));
        assert_race_if(is_racy);
    }
}

TEST(a_missing_barrier_on_a_new_tensor_says_race_whoever_goes_first) {
    FOR_RUNS {
        const tr_tensor x = new_matrix();
        SUBMIT(act, .blocks = 2,
               TR_ARGS(tr_out(&x), SCRIPT({ALL(STORE, 0), .only = 1 + run / 4},
                                          {ALL(LOAD, 0), .only = 2 - run / 4})));
        assert_reported("race");
    }
}

TEST(atomic_adds_commute_only_with_each_other) {
    FOR_TWINS {
        const tr_tensor x = wrapped_matrix(0);
        SUBMIT(act, .blocks = 100,
               TR_ARGS(tr_inout(&x),
                       SCRIPT({ALL(ADD, 0)}, {ROW(LOAD, 0, 5), .only = is_racy ? 100 : -1})));
        assert_race_if(is_racy);
    }
}

static const tr_fifo to_vectors = {.to = TR_VECTOR, .dtype = TR_F32, .rows = 16, .cols = 16};

/* Stores row 0, pushes, stores row 1, pushes. */
static void store_and_push(tr_ctx *k) {
    tr_tile *row = tr_tile_new(k, TR_L1, TR_F32, 1, COLS);
    tr_tile *loaded = tr_tile_new(k, TR_L1, TR_F32, 16, 16);
    tr_tile *a = tr_tile_new(k, TR_L0A, TR_F32, 16, 16),
            *b = tr_tile_new(k, TR_L0B, TR_F32, 16, 16);
    tr_tile *product = tr_tile_new(k, TR_L0C, TR_F32, 16, 16);
    tr_load(k, row, tr_arg_tensor(k, 0), 0, 0);
    tr_load(k, loaded, tr_arg_tensor(k, 0), 0, 0);
    tr_move(k, a, loaded);
    tr_move(k, b, loaded);
    tr_matmul(k, product, a, b);
    for (int i = 0; i < 2; i++) {
        tr_store(k, tr_arg_tensor(k, 1), 2 * tr_block(k) + i, 0, row);
        tr_push(k, &to_vectors, product);
    }
}

/* Loads the given row after the first pop. */
static void pop_and_load(tr_ctx *k) {
    tr_tile *tile = tr_tile_new(k, TR_UB, TR_F32, 16, 16);
    tr_tile *row = tr_tile_new(k, TR_UB, TR_F32, 1, COLS);
    for (int i = 0; i < 2; i++) {
        tr_pop(k, &to_vectors, tile);
        tr_free(k, &to_vectors);
        if (i == 0)
            tr_load(k, row, tr_arg_tensor(k, 1), 2 * tr_block(k) + tr_arg_i64(k, 2), 0);
    }
}

TEST(a_pop_is_ordered_after_its_own_push) {
    static const tr_kernel cube = {.name = "sender", .fn = store_and_push, .core = TR_CUBE};
    static const tr_kernel vector = {.name = "receiver", .fn = pop_and_load};
    FOR_TWINS {
        const tr_tensor x = wrapped_matrix(0), y = wrapped_matrix(1);
        assert_ok(tr_submit(rt, &(tr_task){TR_MIX(&cube, &vector), .blocks = 4,
                                           TR_ARGS(tr_in(&x), tr_inout(&y), tr_i64(is_racy))}));
        assert_race_if(is_racy);
        if (is_racy) {
            assert_message("\"sender\"");
            assert_message("\"receiver\"");
        }
    }
}

/* ---- Tasks ---- */

static tr_task_id submit_store(tr_arg x) {
    tr_task_id id = 0;
    SUBMIT(act, TR_ARGS(x, SCRIPT({ALL(STORE, 0)})), .id = &id);
    return id;
}

static tr_task_id submit_load(tr_arg x, tr_task_id after) {
    tr_task_id id = 0;
    SUBMIT(act, TR_ARGS(x, SCRIPT({ROW(LOAD, 0, 2)})), TR_AFTER(after), .id = &id);
    return id;
}

/* Tasks with no kernel, each after the last. */
static tr_task_id submit_chain(tr_task_id after, int length) {
    for (int i = 0; i < length; i++)
        assert_ok(tr_submit(rt, &(tr_task){TR_AFTER(after), .id = &after}));
    return after;
}

TEST(a_manual_scope_needs_its_edges) {
    FOR_TWINS {
        const tr_tensor x = wrapped_matrix(0);
        assert_ok(tr_scope_begin_manual(rt));
        const tr_task_id writer = submit_store(tr_out(&x));
        /* Long enough for the writer to be over and done with. */
        submit_load(tr_in(&x), submit_chain(is_racy ? 0 : writer, 500));
        assert_ok(tr_scope_end(rt));
        submit_store(tr_out(&x));
        assert_race_if(is_racy);
    }
}

TEST(a_recorded_manual_scope_needs_them_too) {
    FOR_TWINS {
        const tr_tensor x = wrapped_matrix(0);
        tr_graph *graph;
        assert_ok(tr_record_begin(rt, NULL, 0));
        assert_ok(tr_scope_begin_manual(rt));
        const tr_task_id writer = submit_store(tr_out(&x));
        submit_load(tr_in(&x), is_racy ? 0 : writer);
        assert_ok(tr_scope_end(rt));
        assert_ok(tr_record_end(rt, &graph));
        for (int i = 0; i < 3; i++)
            assert_ok(tr_replay(rt, graph, NULL, 0));
        assert_race_if(is_racy);
    }
}

TEST(nodep_races_with_ordinary_tasks_on_either_side) {
    FOR_TWINS {
        const tr_tensor x = wrapped_matrix(0);
        const tr_task_id writer = submit_store(tr_out(&x));
        submit_load(tr_nodep(&x), submit_chain(is_racy ? 0 : writer, 100));
        assert_race_if(is_racy);
        const tr_task_id hidden = submit_store(tr_nodep(&x));
        submit_load(tr_in(&x), submit_chain(is_racy ? 0 : hidden, 100));
        assert_race_if(is_racy);
    }
}

TEST(a_wait_learns_only_the_notifies_that_it_needs) {
    FOR_TWINS {
        const tr_tensor x = wrapped_matrix(0);
        int32_t rows_done = 0;
        SUBMIT(act, TR_ARGS(tr_out(&x), SCRIPT({ROW(STORE, 0, 0)}, {SEND(&rows_done)},
                                               {ROW(STORE, 0, 1)}, {SEND(&rows_done)})));
        SUBMIT(act, TR_AFTER(submit_chain(0, 100)),
               TR_ARGS(tr_nodep(&x), SCRIPT({WAIT(&rows_done, 2 - is_racy)}, {ROW(LOAD, 0, 1)})));
        assert_race_if(is_racy);
    }
}

TEST(the_submitter_orders_what_it_has_waited_for) {
    FOR_TWINS {
        const tr_tensor x = wrapped_matrix(0);
        int32_t gate;
        closed_gate(&gate); /* so that the runtime is never empty */
        const tr_task_id successor = submit_chain(submit_store(tr_nodep(&x)), 2);
        assert_ok(tr_wait_task(rt, is_racy ? submit_chain(0, 100) : successor));
        submit_load(tr_nodep(&x), 0);
        tr_raise(rt, &gate, TR_SET, 1);
        assert_race_if(is_racy);
    }
}

TEST(a_raise_passes_on_what_the_submitter_has_waited_for) {
    FOR_TWINS {
        const tr_tensor x = wrapped_matrix(0);
        int32_t go = 0;
        SUBMIT(act, TR_ARGS(tr_nodep(&x), SCRIPT({SEND(&go)}, {WAIT(&go, 2)}, {ALL(LOAD, 0)})));
        const tr_task_id writer = submit_store(tr_nodep(&x));
        if (is_racy)
            tr_raise(rt, &go, TR_ADD, 1);
        (void)tr_wait_task(rt, writer); /* its error would stick */
        if (!is_racy)
            tr_raise(rt, &go, TR_ADD, 1);
        assert_race_if(is_racy);
    }
}

TEST(a_plain_write_to_a_signal_passes_it_on_too) {
    FOR_TWINS {
        const tr_tensor x = wrapped_matrix(0);
        int32_t go = 0;
        tr_task_id sender = 0;
        SUBMIT(act, TR_ARGS(SCRIPT({SEND(&go)})), .id = &sender);
        SUBMIT(act, TR_ARGS(tr_nodep(&x), SCRIPT({WAIT(&go, 2)}, {ALL(LOAD, 0)})));
        const tr_task_id writer = submit_store(tr_nodep(&x));
        if (is_racy) /* a kernel that knows nothing of the writer sends it instead */
            SUBMIT(act, TR_AFTER(submit_chain(0, 100)), TR_ARGS(SCRIPT({SEND(&go)})));
        assert_ok(tr_wait_task(rt, sender));
        tr_raise(rt, &go, TR_ADD, 0);   /* which must not be taken for the later write */
        (void)tr_wait_task(rt, writer); /* its error would stick */
        go += !is_racy;
        assert_race_if(is_racy);
    }
}

TEST(a_wait_for_room_in_a_manual_scope_is_noted) {
    enum { WINDOW_FILLS, HEAP_FILLS, HOST_WAITS, WAYS };
    for (int way = 0; way < WAYS; way++) {
        OPEN(.platform = "a2a3sim", .task_window = way == WINDOW_FILLS ? 64 : 1024,
             .heap_bytes = way == HEAP_FILLS);
        assert_ok(tr_scope_begin_manual(rt));
        for (int i = 0; i < 300; i++) {
            assert_ok(tr_scope_begin_manual(rt));
            const tr_tensor x = new_matrix();
            const tr_task_id writer = submit_store(tr_out(&x));
            if (way == HOST_WAITS)
                assert_ok(tr_wait_task(rt, writer));
            submit_load(tr_in(&x), writer);
            assert_ok(tr_scope_end(rt));
        }
        assert_ok(tr_scope_end(rt));
        assert_ok(tr_wait(rt));
        assert_summary("filled up in its manual scope", way != HOST_WAITS);
    }
}

TEST(a_consumed_task_still_races_with_an_older_one) {
    FOR_RUNS {
        const tr_tensor x = wrapped_matrix(0);
        int32_t gate;
        tr_task_id delay = closed_gate(&gate);
        for (int i = 0; i < 100; i++)
            SUBMIT(nothing, TR_AFTER(delay), .id = &delay);
        submit_load(tr_nodep(&x), delay);
        tr_raise(rt, &gate, TR_SET, 1);
        assert_ok(tr_wait_task(rt, submit_store(tr_nodep(&x))));
        assert_reported("race in kernel");
    }
}

static void notify_each(tr_ctx *k) {
    for (int64_t i = 0; i < tr_arg_i64(k, 1); i++) {
        tr_notify(k, (int32_t *)tr_arg_ptr(k, 0) + i, TR_ADD, 1);
        tr_notify(k, tr_arg_ptr(k, 2), TR_ADD, 1);
    }
}

TEST(a_signal_that_was_swept_still_orders) {
    static int32_t others[2000];
    open_run(0);
    const tr_tensor x = wrapped_matrix(0);
    int32_t arrived = 0, go = 0;
    tr_task_id first = 0;
    SUBMIT(act, TR_ARGS(tr_nodep(&x), SCRIPT({WAIT(&arrived, 2)}, {ALL(LOAD, 0)})));
    SUBMIT(act, TR_ARGS(SCRIPT({WAIT(&go, LENGTH(others))}, {SEND(&arrived)})));
    SUBMIT(act, TR_ARGS(tr_nodep(&x), SCRIPT({ALL(STORE, 0)}, {SEND(&arrived)})), .id = &first);
    SUBMIT(notify_each, TR_ARGS(tr_ptr(others), tr_i64(LENGTH(others)), tr_ptr(&go)));
    assert_ok(tr_wait_task(rt, first));
    assert_clean();
}

/* ---- Cache lines ---- */

/* Wrapped memory lies at another offset in the host's lines on each run. */
TEST(scalar_stores_into_one_line_are_reported) {
    FOR_RUNS {
        static _Alignas(64) int32_t words[17 * 16];
        const tr_tensor x = tr_wrap(words + 4 * (run / 2), TR_I32, TR_SHAPE(16, 16));
        const step one = {BOX(SCALAR_STORE, 0, 0, 1, 0, 1)};
        SUBMIT(
            act, .blocks = 16,
            TR_ARGS(tr_out(&x), SCRIPT({BOX(SCALAR_STORE, 0, 0, 1, 0, 1), .row_per_block = 1},
                                       {BOX(SCALAR_STORE, 0, 0, 1, 15, 1), .row_per_block = 1})));
        SUBMIT(act, TR_ARGS(tr_out(&x), SCRIPT(one)));
        assert_clean();
        SUBMIT(act, .blocks = 16,
               TR_ARGS(tr_out(&x), SCRIPT({BOX(SCALAR_STORE, 0, 0, 1, 0, 1), .col_per_block = 1})));
        assert_reported("the same 64-byte line");
    }
}

static void store_two_scalars(tr_tensor x, int first, int second) {
    const step one = {BOX(SCALAR_STORE, 0, 0, 1, 0, 1)};
    SUBMIT(act, TR_ARGS(tr_out(REF(box(x, 0, 1, first, 1))), SCRIPT(one)));
    SUBMIT(act, TR_ARGS(tr_out(REF(box(x, 0, 1, second, 1))), SCRIPT(one)));
}

TEST(separate_views_surely_share_a_line_only_in_a_new_tensor) {
    FOR_RUNS {
        store_two_scalars(new_matrix(), 15, 16);
        for (int first = 0; first < 16; first += 4) { /* wherever a stack may put them */
            store_two_scalars(wrapped_matrix(0), first, first + 8);
            assert_clean();
        }
        store_two_scalars(new_matrix(), 1, 15);
        assert_reported("cache-line race");
        store_two_scalars(wrapped_matrix(0), 0, 1);
        assert_ok(tr_wait(rt));
        assert_summary("warning: possible cache-line race", true);
    }
}

/* ---- Polling ---- */

/* Goes round the first so many elements, for far longer than a poll may last. */
static void load_scalars(tr_ctx *k) {
    for (int64_t i = 0; i < 5000000; i++)
        (void)tr_load_scalar(k, tr_arg_tensor(k, 0), i % tr_arg_i64(k, 1) / COLS,
                             i % tr_arg_i64(k, 1) % COLS);
}

TEST(a_poll_with_scalar_loads_is_stopped) {
    OPEN(.platform = "a2a3sim", .unchecked = true);
    const tr_tensor x = wrapped_matrix(0);
    SUBMIT(load_scalars, TR_ARGS(tr_in(&x), tr_i64((int64_t)ROWS * COLS)));
    assert_clean();
    SUBMIT(load_scalars, TR_ARGS(tr_in(&x), tr_i64(3)));
    assert_reported("wait with tr_await");
}

/* ---- Plain pointers ---- */

TEST(plain_tasks_get_a_warning_and_plain_blocks_none) {
    FOR_TWINS {
        const tr_tensor x = wrapped_matrix(0);
        tr_task_id writer = 0;
        assert_ok(tr_scope_begin_manual(rt));
        SUBMIT(nothing, TR_ARGS(tr_out(&x)), .blocks = 8, .id = &writer);
        if (run < SEEDS_PER_CHIP)
            SUBMIT(nothing, TR_ARGS(tr_in(&x)), TR_AFTER(is_racy ? 0 : writer));
        else
            submit_load(tr_in(&x), is_racy ? 0 : writer);
        assert_ok(tr_scope_end(rt));
        assert_ok(tr_wait(rt));
        assert_summary("warning: possible race", is_racy);
    }
}

/* ---- Scale. Each would take minutes if it were quadratic. ---- */

enum { MANY = 100000 / SLOWDOWN };

TEST(many_blocks) {
    float(*rows)[8] = calloc(MANY, sizeof *rows);
    const tr_tensor x = wrapped_matrix(0), each = tr_wrap(rows, TR_F32, TR_SHAPE(MANY, 8));
    int32_t added = 0;
    open_run(0);
    assert_ok(tr_scope_begin_manual(rt));
    tr_task_id adders = 0;
    SUBMIT(act, .blocks = MANY, .id = &adders,
           TR_ARGS(tr_inout(&x), SCRIPT({ROW(ADD, 0, 0)}, {SEND(&added)})));
    SUBMIT(act, .blocks = MANY, TR_AFTER(adders),
           TR_ARGS(tr_in(&x), tr_out(&each),
                   SCRIPT({WAIT(&added, MANY)}, {ROW(LOAD, 0, 0)},
                          {BOX(STORE, 1, 0, 1, 0, 8), .row_per_block = 1})));
    assert_ok(tr_scope_end(rt));
    SUBMIT(act, .blocks = MANY, TR_ARGS(tr_in(&x), SCRIPT({ROW(LOAD, 0, 0)})));
    assert_clean();
    free(rows);
}

/* Each block has a column, and goes through it backwards. */
static void store_column(tr_ctx *k) {
    const tr_tensor *x = tr_arg_tensor(k, 0);
    for (int64_t row = x->shape[0] - 1; row >= 0; row--)
        tr_store_scalar(k, x, row, tr_block(k) * x->shape[1] / 2, 1);
}

TEST(many_stores) {
    open_run(0);
    const tr_tensor x = tr_new(rt, TR_F32, TR_SHAPE(5 * MANY, 32));
    SUBMIT(store_column, .blocks = 2, TR_ARGS(tr_out(&x)));
    assert_clean();
}

TEST(memory_does_not_grow_behind_a_parked_task) {
    const tr_tensor x = wrapped_matrix(0), y = wrapped_matrix(1);
    int32_t gate, *signals = calloc(MANY, sizeof *signals);
    size_t early = 0;
    open_run(0);
    closed_gate(&gate);
    assert_ok(tr_scope_begin_manual(rt));
    tr_task_id last = 0;
    for (int i = 0; i < MANY; i++) {
        SUBMIT(act, TR_AFTER(i % 2 ? last : 0), .id = &last,
               TR_ARGS(tr_in(&x), tr_nodep(&y),
                       SCRIPT({ROW(LOAD, 0, i % ROWS)}, {ROW(ADD, 1, 0)}, {SEND(&signals[i])})));
        if (i < MANY / 3)
            early = i % 100 || early > bytes_allocated() ? early : bytes_allocated();
    }
    assert_ok(tr_scope_end(rt));
    REQUIRE(SANITIZED || bytes_allocated() < early + early / 4, "%zu bytes grew to %zu", early,
            bytes_allocated());
    tr_raise(rt, &gate, TR_SET, 1);
    assert_ok(tr_wait(rt));
    assert_summary("possible race", false);
    free(signals);
}

RUN_TESTS(CASE(blocks_that_share_bytes_race), CASE(each_barrier_orders_only_its_own_round),
          CASE(a_missing_barrier_on_a_new_tensor_says_race_whoever_goes_first),
          CASE(atomic_adds_commute_only_with_each_other), CASE(a_pop_is_ordered_after_its_own_push),
          CASE(a_manual_scope_needs_its_edges), CASE(a_recorded_manual_scope_needs_them_too),
          CASE(nodep_races_with_ordinary_tasks_on_either_side),
          CASE(a_wait_learns_only_the_notifies_that_it_needs),
          CASE(the_submitter_orders_what_it_has_waited_for),
          CASE(a_raise_passes_on_what_the_submitter_has_waited_for),
          CASE(a_consumed_task_still_races_with_an_older_one),
          CASE(a_signal_that_was_swept_still_orders),
          CASE(scalar_stores_into_one_line_are_reported),
          CASE(separate_views_surely_share_a_line_only_in_a_new_tensor),
          CASE(a_poll_with_scalar_loads_is_stopped),
          CASE(a_plain_write_to_a_signal_passes_it_on_too),
          CASE(a_wait_for_room_in_a_manual_scope_is_noted),
          CASE(plain_tasks_get_a_warning_and_plain_blocks_none), CASE(many_blocks),
          CASE(many_stores), CASE(memory_does_not_grow_behind_a_parked_task))
