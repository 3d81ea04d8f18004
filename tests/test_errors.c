/* Errors are values: refused calls, failed kernels, who is stopped by them, and recovery. */
#include "harness.h"

#include <unistd.h>

static int32_t gate;

TEST(a_failure_names_the_kernel_and_stops_only_its_dependents) {
    FOR_THREADS {
        OPEN(.threads = threads);
        int32_t read = 0, written = 0, further = 0, stopped = 0, ran = 0;
        tr_task_id id;
        assert_string_equal(tr_error(rt), "");
        SUBMIT(give_up, TR_ARGS(tr_in(CELL(&read)), tr_out(CELL(&written))), .id = &id);
        SUBMIT(count, TR_ARGS(tr_ptr(&ran), tr_in(CELL(&read))));
        SUBMIT(count, TR_ARGS(tr_ptr(&ran), tr_nodep(CELL(&written))));
        SUBMIT(count, TR_ARGS(tr_ptr(&stopped), tr_out(CELL(&read))));
        SUBMIT(count, TR_ARGS(tr_ptr(&stopped)), TR_AFTER(id), .blocks = 3);
        SUBMIT(count, TR_ARGS(tr_ptr(&stopped)), TR_WHEN(CELL(&written), TR_EQ, 0));
        assert_ok(
            tr_submit(rt, &(tr_task){TR_ARGS(tr_in(CELL(&written)), tr_out(CELL(&further)))}));
        SUBMIT(count, TR_ARGS(tr_ptr(&stopped), tr_in(CELL(&further))));
        assert_error(tr_wait(rt), TR_ERR_KERNEL, "gave up after 3 tries");
        assert_message("\"give_up\"");
        assert_message(__FILE__ ":");
        assert_int_equal(stopped, 0);
        assert_int_equal(ran, 2);

        SUBMIT(count, TR_ARGS(tr_ptr(&ran), tr_inout(CELL(&written))), TR_AFTER(id));
        assert_ok(tr_wait(rt));
        assert_string_equal(tr_error(rt), "");
        assert_int_equal(ran, 3);
    }
}

TEST(the_first_error_sticks) {
    OPEN(0);
    assert_error(tr_refuse(rt, TR_ERR_STATE, "first of %d", 3), TR_ERR_STATE, "first of 3");
    assert_error(tr_scope_end(rt), TR_ERR_SCOPE, "first of 3");
    SUBMIT(give_up, NO_ARGS);
    assert_error(tr_wait(rt), TR_ERR_STATE, "first of 3");
    assert_ok(tr_wait(rt));
}

TEST(a_failure_is_remembered_after_its_slot_is_reused) {
    FOR_THREADS {
        OPEN(.threads = threads, .task_window = 8);
        int32_t x = 0, stopped = 0, ran = 0;
        tr_task_id id, slow = closed_gate(&gate);
        SUBMIT(give_up, TR_ARGS(tr_out(CELL(&x))), .id = &id);
        SUBMIT(count, TR_ARGS(tr_ptr(&stopped)), TR_AFTER(id, slow));
        SUBMIT(count, TR_ARGS(tr_ptr(&stopped)), TR_AFTER(slow, id));
        static int8_t cells[20000];
        for (int i = 0; i < LENGTH(cells); i++)
            SUBMIT(count,
                   TR_ARGS(tr_ptr(&ran), tr_out(REF(tr_wrap(cells + i, TR_I8, TR_SHAPE(1))))));
        SUBMIT(count, TR_ARGS(tr_ptr(&stopped), tr_in(CELL(&x))));
        SUBMIT(count, TR_ARGS(tr_ptr(&stopped)), TR_AFTER(id));
        release(&gate);
        assert_refused(tr_wait_task(rt, id), TR_ERR_KERNEL, "gave up");
        assert_int_equal(stopped, 0);
        assert_int_equal(ran, LENGTH(cells));
    }
}

/* Past a million failures the runtime may refuse tasks, but still runs none that it should not. */
TEST(an_endless_chain_behind_a_failure_never_runs) {
    OPEN(.threads = 2);
    int32_t x = 0;
    SUBMIT(give_up, TR_ARGS(tr_out(CELL(&x))));
    for (int i = 0; i < 1200000 / SLOWDOWN; i++)
        TRY(increment, TR_ARGS(tr_inout(CELL(&x))));
    assert_error(tr_wait(rt), TR_ERR_KERNEL, "gave up");
    SUBMIT(increment, TR_ARGS(tr_inout(CELL(&x))));
    assert_ok(tr_wait(rt));
    assert_int_equal(x, 1);
}

TEST(memory_that_a_failed_task_held_is_clean_when_reused) {
    OPEN(.threads = 1, .heap_bytes = 1);
    int32_t ran = 0;
    for (int i = 0; i < 100; i++) {
        assert_ok(tr_scope_begin(rt));
        tr_tensor t = tr_new(rt, TR_I32, TR_SHAPE(16));
        SUBMIT(count, TR_ARGS(tr_ptr(&ran), tr_out(&t)));
        SUBMIT(give_up, TR_ARGS(tr_out(REF(tr_slice(t, 0, i % 16, 16)))));
        assert_ok(tr_scope_end(rt));
    }
    assert_error(tr_wait(rt), TR_ERR_KERNEL, "gave up");
    assert_int_equal(ran, 100);
}

TEST(a_refused_task_stops_its_dependents) {
    OPEN(0);
    int32_t x = 0, stopped = 0, ran = 0;
    tr_task_id id = 0;
    tr_tensor bad = tr_slice(*CELL(&x), 0, 0, 9);
    assert_error(TRY(count, TR_ARGS(tr_ptr(&stopped), tr_in(&bad), tr_out(CELL(&x))), .id = &id),
                 TR_ERR_ARGUMENT, "argument 1");
    assert_message(__FILE__ ":");
    assert_message("\"count\"");
    SUBMIT(count, TR_ARGS(tr_ptr(&stopped), tr_in(CELL(&x))));
    SUBMIT(count, TR_ARGS(tr_ptr(&stopped)), TR_AFTER(id));
    SUBMIT(count, TR_ARGS(tr_ptr(&ran)));
    assert_error(tr_wait(rt), TR_ERR_ARGUMENT, "0:9");
    assert_true(stopped == 0 && ran == 1);
    assert_int_equal(tr_get_stats(rt).tasks, 3);
}

#define assert_bad_task(text, ...) assert_refused(TRY(give_up, __VA_ARGS__), TR_ERR_ARGUMENT, text)

TEST(malformed_tasks_are_refused) {
    OPEN(0);
    static const char big[TR_MAX_STRUCT_BYTES + 1];
    static const tr_arg unmade[TR_MAX_ARGS + 1];
    int32_t x[2];
    tr_task_id id;
    SUBMIT(nothing, .id = &id);
    assert_refused(tr_submit(rt, NULL), TR_ERR_ARGUMENT, "no task");
    assert_refused(TRY(NULL, NO_ARGS), TR_ERR_ARGUMENT, "function");
    assert_refused(
        tr_submit(rt, &(tr_task){.kernel = &(tr_kernel){.fn = nothing, .core = (tr_core)7}}),
        TR_ERR_ARGUMENT, "TR_VECTOR");
    assert_bad_task("arg_count is 65", .args = unmade, .arg_count = TR_MAX_ARGS + 1);
    assert_bad_task("arg_count is -1", .args = unmade, .arg_count = -1);
    assert_bad_task("arg_count is 1", .arg_count = 1);
    assert_bad_task("argument 0", .args = unmade, .arg_count = 1);
    assert_bad_task("NULL", TR_ARGS(tr_in(NULL)));
    assert_bad_task("1024", TR_ARGS(tr_bytes(big, sizeof big)));
    assert_bad_task("1024", TR_ARGS(tr_bytes(big, (size_t)1 << 32)));
    assert_bad_task("argument 0", TR_ARGS(tr_bytes(NULL, 4)));
    assert_bad_task("-2 blocks", .blocks = -2);
    assert_bad_task("after", .after_count = 1);
    assert_bad_task("after", .after = &id, .after_count = -1);
    assert_bad_task("edge 1", TR_AFTER(id, id << 8));
    assert_bad_task("edge 0", TR_AFTER(UINT64_MAX));
    assert_bad_task("NULL", TR_WHEN(NULL, TR_EQ, 0));
    assert_bad_task("2 elements", TR_WHEN(REF(tr_wrap(x, TR_I32, TR_SHAPE(2))), TR_EQ, 0));
    assert_bad_task("tr_compare", TR_WHEN(CELL(x), (tr_compare)9, 0));
    assert_refused(TRY(give_up, TR_ARGS(tr_param(0))), TR_ERR_STATE, "recorded");
}

static void ramble(tr_ctx *k) { tr_fail(k, "%%s and then%100000d", 1); }

TEST(a_long_message_is_cut_short) {
    OPEN(0);
    SUBMIT(ramble, NO_ARGS);
    assert_error(tr_wait(rt), TR_ERR_KERNEL, "%s and then");
    assert_true(strlen(tr_error(rt)) < 100000);
}

static const char *const forbidden[] = {
    "tr_submit",       "tr_wait",       "tr_wait_task",   "tr_wait_for",  "tr_read",
    "tr_write",        "tr_replay",     "tr_scope_begin", "tr_scope_end", "tr_refuse",
    "tr_record_begin", "tr_record_end", "tr_new",         "tr_close",     "tr_graph_free"};

static tr_status call_forbidden(int64_t which, tr_graph *graph) {
    int32_t x = 0;
    switch (which) { /* clang-format off */
    case 0: return TRY(nothing, NO_ARGS);
    case 1: return tr_wait(rt);
    case 2: return tr_wait_task(rt, 0);
    case 3: return tr_wait_for(rt, tr_in(CELL(&x)));
    case 4: return tr_read(rt, CELL(&x), &x);
    case 5: return tr_write(rt, CELL(&x), &x);
    case 6: return tr_replay(rt, graph, NULL, 0);
    case 7: return tr_scope_begin(rt);
    case 8: return tr_scope_end(rt);
    case 9: return tr_refuse(rt, TR_ERR_ARGUMENT, "no");
    case 10: return tr_record_begin(rt, NULL, 0);
    case 11: return tr_record_end(rt, &graph);
    case 12: return tr_valid(REF(tr_new(rt, TR_I8, TR_SHAPE(1))), NULL, 0) ? TR_OK : TR_ERR_STATE;
    case 13: tr_close(rt); return TR_ERR_STATE;
    default: tr_graph_free(rt, graph); return TR_ERR_STATE;
    } /* clang-format on */
}

static void trespass(tr_ctx *k) {
    tr_barrier(k); /* it may well come back on another thread */
    if (tr_block(k) == 0)
        *arg_i32(k, 2) = call_forbidden(tr_arg_i64(k, 0), tr_arg_ptr(k, 1));
}

TEST(a_kernel_that_calls_its_own_runtime_fails) {
    FOR_THREADS {
        OPEN(.threads = threads);
        tr_graph *graph;
        assert_ok(tr_record_begin(rt, NULL, 0));
        assert_ok(tr_record_end(rt, &graph));
        for (int i = 0; i < LENGTH(forbidden); i++) {
            int32_t status = TR_OK;
            SUBMIT(trespass, TR_ARGS(tr_i64(i), tr_ptr(graph), tr_out(CELL(&status))), .blocks = 2);
            SUBMIT(fill, TR_ARGS(tr_out(CELL(&status)), tr_i64(-1)));
            assert_error(tr_wait(rt), TR_ERR_STATE, forbidden[i]);
            assert_message("inside a kernel");
            assert_int_equal(status, TR_ERR_STATE);
        }
    }
}

TEST(errors_print_nothing) {
    FILE *output = tmpfile();
    REQUIRE(output, "no temporary file");
    fflush(NULL);
    int saved[] = {-1, dup(1), dup(2)};
    for (int fd = 1; fd <= 2; fd++)
        dup2(fileno(output), fd);
    tr_open(&(tr_options){.platform = "none"}, &rt);
    tr_open(NULL, &rt);
    TRY(give_up, NO_ARGS);
    TRY(hold, TR_ARGS(tr_ptr(&(int32_t){0})));
    TRY(nothing, .blocks = -1);
    close_runtime(NULL);
    fflush(NULL);
    for (int fd = 1; fd <= 2; fd++) {
        dup2(saved[fd], fd);
        close(saved[fd]);
    }
    off_t printed = lseek(fileno(output), 0, SEEK_END);
    fclose(output);
    assert_int_equal(printed, 0);
}

RUN_TESTS(CASE(a_failure_names_the_kernel_and_stops_only_its_dependents),
          CASE(the_first_error_sticks), CASE(a_failure_is_remembered_after_its_slot_is_reused),
          CASE(an_endless_chain_behind_a_failure_never_runs),
          CASE(memory_that_a_failed_task_held_is_clean_when_reused),
          CASE(a_refused_task_stops_its_dependents), CASE(malformed_tasks_are_refused),
          CASE(a_long_message_is_cut_short), CASE(a_kernel_that_calls_its_own_runtime_fails),
          CASE(errors_print_nothing))
