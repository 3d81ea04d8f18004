/* Opening and closing runtimes: options, the environment, and several at once. */
#include "harness.h"

#include <pthread.h>
#include <sched.h>

static void assert_not_opened(tr_options options, tr_status status, const char *text) {
    close_runtime(NULL);
    tr_runtime *opened = (tr_runtime *)&options;
    assert_error(tr_open(&options, &opened), status, text);
    assert_null(opened);
}

TEST(options_may_be_null_and_closing_waits) {
    int32_t done = 0;
    assert_ok(tr_open(NULL, &rt));
    assert_ok(tr_wait(rt));
    assert_ok(tr_scope_begin(rt));
    for (int i = 0; i < 10; i++)
        SUBMIT(count_soon, TR_ARGS(tr_ptr(&done), tr_out(REF(tr_new(rt, TR_I8, TR_SHAPE(9))))));
    close_runtime(NULL);
    assert_int_equal(done, 10);
    tr_close(NULL);
    assert_int_equal(strspn(tr_version(), "0123456789."), strlen(tr_version()));
}

TEST(bad_options_are_refused_by_name) {
    assert_error(tr_open(NULL, NULL), TR_ERR_ARGUMENT, "tr_open");
    assert_not_opened((tr_options){.threads = -1}, TR_ERR_ARGUMENT, "threads");
    assert_not_opened((tr_options){.threads = INT32_MAX}, TR_ERR_ARGUMENT, "threads");
    assert_not_opened((tr_options){.task_window = 3}, TR_ERR_ARGUMENT, "task_window");
    assert_not_opened((tr_options){.task_window = INT32_MAX}, TR_ERR_ARGUMENT, "task_window");
    assert_not_opened((tr_options){.stack_bytes = 100}, TR_ERR_ARGUMENT, "stack_bytes");
    assert_not_opened((tr_options){.stack_bytes = SIZE_MAX}, TR_ERR_ARGUMENT, "stack_bytes");
    assert_not_opened((tr_options){.timeout_ms = -1}, TR_ERR_ARGUMENT, "timeout_ms");
    assert_not_opened((tr_options){.platform = "abacus"}, TR_ERR_PLATFORM, "abacus");
    assert_not_opened((tr_options){.platform = "a2a3"}, TR_ERR_PLATFORM, "a2a3sim");
    assert_not_opened((tr_options){.platform = "a5"}, TR_ERR_PLATFORM, "a5sim");
    assert_message("hardware");
    OPEN(0);
    assert_string_equal(tr_error(NULL), "");
}

TEST(unset_options_come_from_the_environment) {
    setenv("TILERUN_THREADS", "3", 1);
    OPEN(0);
    assert_int_equal(tr_get_stats(rt).threads, 3);
    setenv("TILERUN_THREADS", "3x", 1);
    assert_not_opened((tr_options){0}, TR_ERR_ARGUMENT, "TILERUN_THREADS");
    setenv("TILERUN_THREADS", "-2", 1);
    assert_not_opened((tr_options){0}, TR_ERR_ARGUMENT, "TILERUN_THREADS");
    OPEN(.threads = 5, .task_window = 7);
    assert_true(tr_get_stats(rt).threads == 5 && tr_get_stats(rt).task_window == 7);
    setenv("TILERUN_THREADS", "", 1);

    setenv("TILERUN_PLATFORM", "abacus", 1);
    assert_not_opened((tr_options){0}, TR_ERR_PLATFORM, "abacus");
    OPEN(.platform = "cpu");
    unsetenv("TILERUN_PLATFORM");

    setenv("TILERUN_DEVICES", "nonsense", 1);
    assert_not_opened((tr_options){0}, TR_ERR_ARGUMENT, "TILERUN_DEVICES");
    setenv("TILERUN_DEVICES", "0", 1);
    OPEN(0);
}

TEST(the_worker_count_follows_affinity) {
    cpu_set_t before, allowed;
    unsetenv("TILERUN_THREADS");
    assert_int_equal(sched_getaffinity(0, sizeof before, &before), 0);
    allowed = before;
    OPEN(0);
    assert_in_range(tr_get_stats(rt).threads, 1, CPU_COUNT(&allowed)); /* a quota may lower it */
    for (int cpu = 0; CPU_COUNT(&allowed) > 1; cpu++)
        CPU_CLR(cpu, &allowed);
    assert_int_equal(sched_setaffinity(0, sizeof allowed, &allowed), 0);
    OPEN(0);
    sched_setaffinity(0, sizeof before, &before);
    assert_int_equal(tr_get_stats(rt).threads, 1);
}

static const tr_kernel increment_kernel = {.name = "increment", .fn = increment};

/* Counts to 5,000 on a runtime of its own. */
static void *count_alone(void *cell) {
    tr_runtime *own;
    if (tr_open(&(tr_options){.threads = 2, .task_window = 16}, &own) != TR_OK)
        return NULL;
    for (int i = 0; i < 5000; i++)
        tr_submit(own, &(tr_task){&increment_kernel, TR_ARGS(tr_inout(CELL(cell)))});
    tr_close(own);
    return NULL;
}

TEST(each_thread_may_have_its_own_runtime) {
    pthread_t threads[3];
    int32_t cells[3] = {0};
    for (int i = 0; i < 3; i++)
        assert_int_equal(pthread_create(threads + i, NULL, count_alone, cells + i), 0);
    for (int i = 0; i < 3; i++)
        pthread_join(threads[i], NULL);
    assert_true(cells[0] == 5000 && cells[1] == 5000 && cells[2] == 5000);
}

static void nest(tr_ctx *k) { count_alone(arg_i32(k, 0)); }

TEST(a_kernel_may_use_another_runtime) {
    OPEN(.threads = 2);
    int32_t cells[3] = {0};
    for (int i = 0; i < 3; i++)
        SUBMIT(nest, TR_ARGS(tr_inout(CELL(cells + i))));
    assert_ok(tr_wait(rt));
    assert_true(cells[0] == 5000 && cells[1] == 5000 && cells[2] == 5000);
}

TEST(two_runtimes_share_no_errors_tensors_or_graphs) {
    OPEN(0);
    tr_runtime *other;
    tr_graph *graph;
    assert_ok(tr_open(NULL, &other));
    assert_ok(tr_record_begin(other, NULL, 0));
    assert_ok(tr_record_end(other, &graph));
    tr_tensor foreign = tr_new(other, TR_I32, TR_SHAPE(1));
    assert_error(TRY(give_up, TR_ARGS(tr_out(&foreign))), TR_ERR_SCOPE, "another runtime");
    assert_ok(tr_wait(other));
    assert_error(tr_wait(rt), TR_ERR_SCOPE, "another runtime");
    assert_refused(tr_replay(rt, graph, NULL, 0), TR_ERR_ARGUMENT, "graph of this runtime");
    tr_graph_free(rt, graph);
    assert_error(tr_wait(rt), TR_ERR_ARGUMENT, "graph of this runtime");
    tr_close(other);
}

static void *take_a_turn(void *cell) {
    for (int i = 0; i < 100; i++)
        tr_submit(rt, &(tr_task){&increment_kernel, TR_ARGS(tr_inout(CELL(cell)))});
    return NULL;
}

TEST(threads_may_take_turns_as_the_submitter) {
    OPEN(.threads = 2, .task_window = 8);
    int32_t x = 0;
    for (int turn = 0; turn < 10; turn++) {
        pthread_t thread;
        assert_int_equal(pthread_create(&thread, NULL, take_a_turn, &x), 0);
        pthread_join(thread, NULL);
    }
    assert_ok(tr_wait(rt));
    assert_int_equal(x, 1000);
}

RUN_TESTS(CASE(options_may_be_null_and_closing_waits), CASE(bad_options_are_refused_by_name),
          CASE(unset_options_come_from_the_environment), CASE(the_worker_count_follows_affinity),
          CASE(each_thread_may_have_its_own_runtime), CASE(a_kernel_may_use_another_runtime),
          CASE(two_runtimes_share_no_errors_tensors_or_graphs),
          CASE(threads_may_take_turns_as_the_submitter))
