/* Waiting for part of the graph, hangs, and timeouts. */
#include "harness.h"

static int32_t gate;

TEST(the_submitter_reads_what_a_slow_task_wrote_and_waits_for_nothing_else) {
    FOR_THREADS {
        OPEN(.threads = threads);
        int32_t n[2] = {0}, seen = 0, unrelated = 0;
        tr_task_id slow = closed_gate(&gate);
        SUBMIT(hold, TR_ARGS(tr_ptr(&unrelated), tr_out(CELL(n + 1))));
        SUBMIT(fill, TR_ARGS(tr_out(CELL(n)), tr_i64(5)), TR_AFTER(slow));
        SUBMIT(hold, TR_ARGS(tr_ptr(&unrelated), tr_in(CELL(n))));
        release(&gate);
        assert_ok(tr_read(rt, CELL(n), &seen));
        assert_int_equal(seen, 5);
        assert_ok(tr_wait_for(rt, tr_in(CELL(n))));
        tr_raise(rt, &unrelated, TR_SET, 1);
        assert_ok(tr_wait(rt));
    }
}

TEST(the_submitter_writes_after_slow_readers_even_in_a_manual_scope) {
    for (int manual = 0; manual < 2; manual++) {
        OPEN(0);
        int32_t x = 1, before = 0, after = 0;
        assert_ok(manual ? tr_scope_begin_manual(rt) : tr_scope_begin(rt));
        tr_task_id slow = closed_gate(&gate);
        SUBMIT(sum, TR_ARGS(tr_in(CELL(&x)), tr_out(CELL(&before))), TR_AFTER(slow));
        release(&gate);
        assert_ok(tr_write(rt, CELL(&x), &(int32_t){2}));
        SUBMIT(sum, TR_ARGS(tr_in(CELL(&x)), tr_out(CELL(&after))));
        assert_ok(tr_wait_for(rt, tr_inout(CELL(&x))));
        assert_int_equal(before, 1);
        assert_int_equal(after, 2);
    }
}

TEST(reads_and_writes_are_dense_and_row_major) {
    OPEN(0);
    int16_t data[2][3] = {{0}}, dense[4];
    tr_tensor m = tr_wrap(data, TR_I16, TR_SHAPE(2, 3));
    assert_ok(tr_write(rt, REF(tr_transpose(m, 0, 1)), (int16_t[]){1, 2, 3, 4, 5, 6}));
    assert_memory_equal(data, ((int16_t[]){1, 3, 5, 2, 4, 6}), sizeof data);
    assert_ok(tr_read(rt, REF(flipped(tr_slice(m, 1, 1, 3), 0)), dense));
    assert_memory_equal(dense, ((int16_t[]){4, 6, 3, 5}), sizeof dense);
    assert_ok(tr_read(rt, REF(tr_slice(m, 0, 0, 0)), NULL));
}

TEST(waiting_for_one_task_leaves_the_others) {
    FOR_THREADS {
        OPEN(.threads = threads, .task_window = 4);
        int32_t x = 0;
        tr_task_id id, slow = closed_gate(&gate);
        SUBMIT(increment, TR_ARGS(tr_inout(CELL(&x))), .id = &id);
        assert_ok(tr_wait_task(rt, id));
        assert_int_equal(x, 1);
        for (int i = 0; i < 20; i++) /* one of these takes its slot */
            SUBMIT(nothing, TR_AFTER(slow));
        assert_ok(tr_wait_task(rt, id));
        assert_ok(tr_wait_task(rt, 0));
        release(&gate);
        assert_ok(tr_wait(rt));
    }
}

/* busy(tr_ptr(state)) sets it to 1, and then keeps its worker until it is 2. */
static void busy(tr_ctx *k) {
    count(k);
    reaches(tr_arg_ptr(k, 0), 2);
}

TEST(waiting_for_one_task_does_not_get_stuck_in_a_long_one) {
    OPEN(.threads = 2);
    for (int i = 0; i < 20; i++) {
        int32_t phase = 0;
        tr_task_id id;
        SUBMIT(busy, TR_ARGS(tr_ptr(&phase)));
        SUBMIT(nothing, .id = &id);
        assert_ok(tr_wait_task(rt, id));
        tr_raise(rt, &phase, TR_ADD, 1);
        assert_ok(tr_wait(rt));
    }
}

TEST(waits_on_a_failed_task_copy_nothing_and_leave_the_error) {
    OPEN(0);
    int32_t x[2] = {1, 2}, seen = 0;
    tr_task_id id;
    SUBMIT(give_up, TR_ARGS(tr_out(CELL(x))), .id = &id);
    assert_error(tr_wait_task(rt, id), TR_ERR_KERNEL, "gave up");
    assert_error(tr_read(rt, CELL(x), &seen), TR_ERR_KERNEL, "gave up");
    assert_error(tr_write(rt, CELL(x), &seen), TR_ERR_KERNEL, "gave up");
    assert_true(seen == 0 && x[0] == 1);
    assert_ok(tr_read(rt, CELL(x + 1), &seen));
    assert_int_equal(seen, 2);
    assert_error(tr_wait(rt), TR_ERR_KERNEL, "gave up");
    assert_ok(tr_read(rt, CELL(x), &seen));
}

TEST(bad_waits_are_refused) {
    OPEN(0);
    int32_t x = 0;
    assert_refused(tr_wait_task(rt, 123456789), TR_ERR_ARGUMENT, "not a task");
    assert_refused(tr_wait_for(rt, tr_nodep(CELL(&x))), TR_ERR_ARGUMENT, "tr_nodep");
    assert_refused(tr_wait_for(rt, tr_i64(1)), TR_ERR_ARGUMENT, "tr_i64");
    assert_refused(tr_read(rt, NULL, &x), TR_ERR_ARGUMENT, "NULL");
    assert_refused(tr_read(rt, CELL(&x), NULL), TR_ERR_ARGUMENT, "NULL");
    assert_refused(tr_write(rt, CELL(&x), NULL), TR_ERR_ARGUMENT, "NULL");
    assert_refused(tr_write(rt, REF(tr_slice(*CELL(&x), 0, 0, 2)), &x), TR_ERR_ARGUMENT, "0:2");
}

TEST(a_hang_names_the_kernel_its_site_and_its_wait) {
    FOR_THREADS {
        OPEN(.threads = threads);
        int32_t met = 40, x = 0;
        tr_task stuck = {&(tr_kernel){.name = "lonely", .fn = meet},
                         TR_ARGS(tr_ptr(&met), tr_i64(77), tr_out(CELL(&x)))};
        assert_ok(tr_submit_at(rt, &stuck, "model.c:12"));
        SUBMIT(increment, TR_ARGS(tr_inout(CELL(&x))));
        assert_error(tr_wait(rt), TR_ERR_HANG, "\"lonely\"");
        assert_message("model.c:12");
        assert_message(">= 77");
        assert_message("is 41");
        assert_int_equal(x, 0);

        tr_raise(rt, &met, TR_SET, 77); /* the next run inherits no waiter */
        SUBMIT(increment, TR_ARGS(tr_inout(CELL(&x))));
        assert_ok(tr_wait(rt));
        assert_int_equal(x, 1);
    }
}

TEST(every_kind_of_wait_notices_a_hang) {
    FOR_THREADS {
        OPEN(.threads = threads);
        int32_t x = 0;
        assert_refused(tr_wait_task(rt, closed_gate(&gate)), TR_ERR_HANG, "\"hold\"");
        SUBMIT(hold, TR_ARGS(tr_ptr(&gate), tr_out(CELL(&x))), .blocks = 30);
        assert_refused(tr_read(rt, CELL(&x), &(int32_t){0}), TR_ERR_HANG, "more");
        closed_gate(&gate); /* tr_close returns, too */
    }
}

static void nap(tr_ctx *k) { sleep_us(tr_arg_i64(k, 0)); }

TEST(slow_is_not_hung) {
    FOR_THREADS {
        OPEN(.threads = threads);
        tr_task_id slow, waiter = closed_gate(&gate);
        SUBMIT(nap, TR_ARGS(tr_i64(100000)), .id = &slow);
        SUBMIT(count, TR_ARGS(tr_ptr(&gate)), TR_AFTER(slow));
        assert_ok(threads == 2 ? tr_wait_task(rt, waiter) : tr_wait(rt));
    }
}

/* A wait that has no limit but the test's. */
static tr_status wait_patiently(void) {
    tr_status status = TR_ERR_TIMEOUT;
    for (int tries = 0; status == TR_ERR_TIMEOUT && tries < 3000; tries++)
        status = tr_wait(rt);
    return status;
}

TEST(a_timeout_names_the_long_kernel_and_can_be_waited_out) {
    FOR_THREADS {
        OPEN(.threads = threads, .timeout_ms = 10);
        int32_t phase = 0, x = 0;
        tr_task_id id;
        SUBMIT(busy, TR_ARGS(tr_ptr(&phase), tr_out(CELL(&x))), .id = &id);
        SUBMIT(increment, TR_ARGS(tr_inout(CELL(&x))));
        assert_true(reaches(&phase, 1));
        assert_error(tr_wait(rt), TR_ERR_TIMEOUT, "\"busy\"");
        assert_error(tr_wait_task(rt, id), TR_ERR_TIMEOUT, __FILE__);
        assert_error(tr_read(rt, CELL(&x), &(int32_t){0}), TR_ERR_TIMEOUT, "10 ms");
        tr_raise(rt, &phase, TR_SET, 2);
        assert_ok(wait_patiently());
        assert_int_equal(x, 1);
    }
}

TEST(an_error_after_a_timeout_has_its_own_message) {
    OPEN(.timeout_ms = 10);
    static int32_t phase;
    SUBMIT(busy, TR_ARGS(tr_ptr(&phase)));
    assert_true(reaches(&phase, 1));
    assert_error(tr_wait(rt), TR_ERR_TIMEOUT, "busy");
    tr_raise(rt, &phase, TR_SET, 2);
    assert_error(tr_scope_end(rt), TR_ERR_SCOPE, "tr_scope_end");
}

TEST(a_full_window_times_out_too) {
    OPEN(.threads = 2, .task_window = 4, .timeout_ms = 10);
    int32_t phase = 0, x = 0;
    SUBMIT(busy, TR_ARGS(tr_ptr(&phase), tr_out(CELL(&x))));
    assert_true(reaches(&phase, 1));
    for (int i = 0; i < 3; i++)
        SUBMIT(increment, TR_ARGS(tr_inout(CELL(&x))));
    assert_error(TRY(increment, TR_ARGS(tr_inout(CELL(&x)))), TR_ERR_TIMEOUT, "busy");
    tr_raise(rt, &phase, TR_SET, 2);
    for (int tries = 0; wait_patiently() != TR_OK; tries++)
        assert_true(tries < 2);
    assert_int_equal(x, 3);
}

TEST(a_full_heap_times_out_too) {
    OPEN(.timeout_ms = 10, .memory_limit = 8 << 20);
    int32_t phase = 0;
    assert_ok(tr_scope_begin(rt));
    SUBMIT(busy, TR_ARGS(tr_ptr(&phase), tr_out(REF(tr_new(rt, TR_I8, TR_SHAPE(5 << 20))))));
    assert_ok(tr_scope_end(rt));
    assert_true(reaches(&phase, 1));
    assert_false(tr_valid(REF(tr_new(rt, TR_I8, TR_SHAPE(5 << 20))), NULL, 0));
    tr_raise(rt, &phase, TR_SET, 2);
    assert_error(tr_wait(rt), TR_ERR_TIMEOUT, "busy");
    close_runtime(NULL); /* while `phase` exists */
}

static int64_t last_tick, longest_pause;

static void tick(tr_ctx *k) {
    nap(k);
    int64_t now = time_ns(CLOCK_MONOTONIC);
    longest_pause = now - last_tick > longest_pause ? now - last_tick : longest_pause;
    last_tick = now;
}

TEST(progress_puts_off_the_timeout) {
    OPEN(.threads = 2, .timeout_ms = 100);
    tr_task_id id = 0;
    last_tick = time_ns(CLOCK_MONOTONIC);
    for (int i = 0; i < 250; i++)
        SUBMIT(tick, TR_ARGS(tr_i64(1000)), TR_AFTER(id), .id = &id);
    tr_status first = tr_wait(rt);
    assert_ok(wait_patiently());
    assert_true(first == TR_OK || longest_pause > 40000000); /* a loaded machine may pause */
}

static void spin_until_set(tr_ctx *k) {
    if (!reaches(tr_arg_ptr(k, 0), 1))
        tr_fail(k, "the submitter never came back");
}

TEST(a_gang_completes_ahead_of_unrelated_tasks) {
    OPEN(.threads = 1);
    int32_t back = 0;
    tr_task_id gang, slow = closed_gate(&gate);
    SUBMIT(nothing, .blocks = 4, .id = &gang, TR_AFTER(slow));
    SUBMIT(spin_until_set, TR_ARGS(tr_ptr(&back)), TR_AFTER(slow));
    release(&gate);
    assert_ok(tr_wait_task(rt, gang));
    __atomic_store_n(&back, 1, __ATOMIC_RELEASE);
    assert_ok(tr_wait(rt));
}

RUN_TESTS(CASE(a_gang_completes_ahead_of_unrelated_tasks),
          CASE(the_submitter_reads_what_a_slow_task_wrote_and_waits_for_nothing_else),
          CASE(the_submitter_writes_after_slow_readers_even_in_a_manual_scope),
          CASE(reads_and_writes_are_dense_and_row_major),
          CASE(waiting_for_one_task_leaves_the_others),
          CASE(waiting_for_one_task_does_not_get_stuck_in_a_long_one),
          CASE(waits_on_a_failed_task_copy_nothing_and_leave_the_error),
          CASE(bad_waits_are_refused), CASE(a_hang_names_the_kernel_its_site_and_its_wait),
          CASE(every_kind_of_wait_notices_a_hang), CASE(slow_is_not_hung),
          CASE(a_timeout_names_the_long_kernel_and_can_be_waited_out),
          CASE(an_error_after_a_timeout_has_its_own_message), CASE(a_full_window_times_out_too),
          CASE(a_full_heap_times_out_too), CASE(progress_puts_off_the_timeout))
