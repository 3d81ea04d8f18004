/* What bindings rely on: waits that can be interrupted, cancelling, and following tasks' ends. */
#include "ranks.h"

#include <pthread.h>
#include <tilerun/ops.h>

static int32_t gate, cell, calls, interrupt_at;

static bool on_wait(void) {
    return __atomic_add_fetch(&calls, 1, __ATOMIC_RELAXED) == interrupt_at;
}

static void poll_gate(tr_ctx *k) {
    while (!tr_test(k, &gate, TR_GE, 1))
        sleep_us(50);
}

TEST(an_interrupted_wait_can_be_taken_up_again) {
    FOR_ALL_PLATFORMS_AND_SEEDS(2) {
        OPEN(.platform = platform, .threads = (int)seed, .on_wait = on_wait);
        assert_string_equal(tr_get_stats(rt).platform, platform);
        gate = cell = calls = 0;
        interrupt_at = (int)seed; /* as the wait begins, and in its course */
        SUBMIT(poll_gate, TR_ARGS(tr_inout(CELL(&cell))));
        SUBMIT(increment, TR_ARGS(tr_inout(CELL(&cell))));
        assert_error(tr_wait(rt), TR_ERR_INTERRUPTED, "interrupted");
        tr_raise(rt, &gate, TR_SET, 1);
        assert_ok(tr_wait(rt));
        assert_int_equal(cell, 1);
    }
}

static void nap_and_note_thread(tr_ctx *k) {
    sleep_us(1000);
    *(bool *)tr_arg_ptr(k, 0) |= pthread_equal(pthread_self(), *(pthread_t *)tr_arg_ptr(k, 1));
}

TEST(the_submitter_runs_only_brief_kernels_and_can_still_be_interrupted) {
    OPEN(.threads = 1, .on_wait = on_wait);
    const pthread_t submitter = pthread_self();
    for (int round = 0; round < 4; round++) {
        const tr_kernel kernel = {.fn = nap_and_note_thread, .is_brief = round % 2};
        bool ran_here = false;
        tr_graph *graph = NULL;
        calls = 0;
        interrupt_at = 2;
        if (round >= 2)
            assert_ok(tr_record_begin(rt, NULL, 0));
        for (int i = 0; i < 100; i++)
            assert_ok(tr_submit(
                rt, &(tr_task){.kernel = &kernel, TR_ARGS(tr_ptr(&ran_here), tr_ptr(&submitter))}));
        if (round >= 2 && tr_record_end(rt, &graph) == TR_OK)
            assert_ok(tr_replay(rt, graph, NULL, 0));
        tr_status status = tr_wait(rt);
        assert_ok(status == TR_ERR_INTERRUPTED ? tr_wait(rt) : status);
        assert_true(calls >= 2 && ran_here == kernel.is_brief);
    }
}

TEST(a_task_of_brief_blocks_may_outlast_a_call_of_on_wait) {
    static const tr_kernel brief = {.fn = nap_and_note_thread, .is_brief = true};
    OPEN(.threads = 1, .on_wait = on_wait);
    const pthread_t submitter = pthread_self();
    bool ran_here = false;
    calls = 0;
    interrupt_at = 250; /* to end a wait that goes nowhere */
    assert_ok(tr_submit(rt, &(tr_task){.kernel = &brief,
                                       .blocks = 50,
                                       TR_ARGS(tr_ptr(&ran_here), tr_ptr(&submitter))}));
    assert_ok(tr_wait(rt));
}

/* Each of these would be one task, inside which the submitter could not call on_wait. */
TEST(the_submitter_stays_out_of_long_chains_many_blocks_and_large_layers) {
    enum { CHAIN, BLOCKS, LAYER, WAYS, MANY = 200, SIDE = 2048 };
    static const tr_kernel brief = {.fn = nap_and_note_thread, .is_brief = true};
    static const tr_kernel failing = {.fn = give_up, .is_brief = true};
    static float matrices[3][SIDE][SIDE];
    const tr_tensor all = tr_wrap(matrices, TR_F32, TR_SHAPE(3, SIDE, SIDE));
    const pthread_t submitter = pthread_self();
    interrupt_at = 0;
    for (int way = 0; way < WAYS; way++) {
        OPEN(.threads = 1, .on_wait = on_wait);
        bool ran_here = false;
        const tr_task nap = {.kernel = &brief,
                             .blocks = way == BLOCKS ? MANY : 1,
                             TR_ARGS(tr_ptr(&ran_here), tr_ptr(&submitter), tr_inout(CELL(&cell)))};
        tr_graph *graph;
        assert_ok(tr_record_begin(rt, NULL, 0));
        for (int i = 0; i < (way == CHAIN ? MANY : 1); i++)
            assert_ok(tr_submit(rt, &nap));
        if (way == LAYER) { /* behind a failure, so that it need not be computed */
            assert_ok(tr_submit(rt, &(tr_task){.kernel = &failing, TR_ARGS(tr_out(&all))}));
            assert_ok(tr_linear(rt, REF(tr_select(all, 0, 0)), REF(tr_select(all, 0, 1)),
                                REF(tr_select(all, 0, 2)), NULL));
        }
        assert_ok(tr_record_end(rt, &graph));
        assert_ok(tr_replay(rt, graph, NULL, 0));
        assert_int_equal(tr_wait(rt), way == LAYER ? TR_ERR_KERNEL : TR_OK);
        REQUIRE(!ran_here, "the submitter ran a kernel, in way %d", way);
    }
}

static tr_status interrupt_rank_0(tr_runtime *rt, void *user) {
    if (tr_rank(rt) == 1) {
        EXPECT(reaches(user, 1));
        return TR_OK;
    }
    TRY(hold, TR_ARGS(tr_ptr(&gate)));
    tr_status status = tr_wait(rt);
    __atomic_store_n((int32_t *)user, 1, __ATOMIC_RELEASE);
    return status;
}

TEST(a_wait_for_a_peer_can_be_interrupted) {
    gate = cell = calls = 0;
    interrupt_at = 3;
    assert_error(
        tr_run_ranks(&(tr_options){.ranks = 2, .on_wait = on_wait}, interrupt_rank_0, &cell),
        TR_ERR_INTERRUPTED, "rank 0");
}

TEST(cancelling_ends_what_waits_and_what_follows) {
    FOR_ALL_PLATFORMS_AND_SEEDS(2) {
        OPEN(.platform = platform, .threads = (int)seed);
        gate = cell = 0;
        SUBMIT(hold, TR_ARGS(tr_ptr(&gate), tr_inout(CELL(&cell))), .blocks = 3);
        for (int i = 0; i < 20; i++)
            SUBMIT(increment, TR_ARGS(tr_inout(CELL(&cell))));
        tr_cancel(rt);
        assert_error(tr_wait(rt), TR_ERR_INTERRUPTED, "tr_cancel");
        SUBMIT(increment, TR_ARGS(tr_inout(CELL(&cell))));
        assert_ok(tr_wait(rt));
        assert_int_equal(cell, 1);
    }
}

TEST(a_range_of_tasks_says_when_it_has_finished) {
    FOR_ALL_PLATFORMS_AND_SEEDS(2) {
        OPEN(.platform = platform, .threads = (int)seed);
        tr_task_id first = tr_next_task(rt);
        closed_gate(&gate);
        tr_task_id second = tr_next_task(rt);
        SUBMIT(nothing, NO_ARGS);
        assert_true(tr_tasks_finished(rt, second, tr_next_task(rt), true));
        assert_false(tr_tasks_finished(rt, first, second, false));
        assert_false(tr_tasks_finished(rt, first, UINT64_MAX, true));
        release(&gate);
        assert_true(tr_tasks_finished(rt, first, second, true));
        assert_ok(tr_wait(rt));
    }
}

static void report_failure(tr_ctx *k) { ++*(int32_t *)tr_arg_ptr(k, 0); }

TEST(a_kernel_may_ask_to_run_after_a_failure) {
    static const tr_kernel reporter = {.fn = report_failure, .runs_after_failure = true};
    FOR_ALL_PLATFORMS_AND_SEEDS(2) {
        OPEN(.platform = platform);
        calls = cell = 0;
        tr_graph *graph = NULL;
        if (seed == 2)
            assert_ok(tr_record_begin(rt, NULL, 0));
        TRY(give_up, TR_ARGS(tr_inout(CELL(&cell))));
        tr_submit(rt,
                  &(tr_task){.kernel = &reporter, TR_ARGS(tr_ptr(&calls), tr_inout(CELL(&cell)))});
        TRY(increment, TR_ARGS(tr_inout(CELL(&cell))));
        if (seed == 2 && tr_record_end(rt, &graph) == TR_OK)
            tr_replay(rt, graph, NULL, 0);
        assert_error(tr_wait(rt), TR_ERR_KERNEL, "gave up");
        assert_true(calls == 1 && cell == 0);
    }
}

RUN_TESTS(CASE(an_interrupted_wait_can_be_taken_up_again),
          CASE(the_submitter_runs_only_brief_kernels_and_can_still_be_interrupted),
          CASE(the_submitter_stays_out_of_long_chains_many_blocks_and_large_layers),
          CASE(a_task_of_brief_blocks_may_outlast_a_call_of_on_wait),
          CASE(a_wait_for_a_peer_can_be_interrupted),
          CASE(cancelling_ends_what_waits_and_what_follows),
          CASE(a_range_of_tasks_says_when_it_has_finished),
          CASE(a_kernel_may_ask_to_run_after_a_failure))
