/* The simulators' schedulers, cores and clock. */
#include "chips.h"

static void mark_and_meet(tr_ctx *k) {
    tr_barrier(k);
    mark_block(k);
}

static void check_all(const int32_t *values, int count, int32_t wanted) {
    for (int i = 0; i < count; i++)
        assert_int_equal(values[i], wanted);
}

TEST(both_chips_are_at_full_size) {
    OPEN(.platform = "a2a3sim");
    assert_int_equal(tr_get_stats(rt).threads, 72);
    OPEN(.platform = "a5sim");
    assert_int_equal(tr_get_stats(rt).threads, 108);
    close_runtime(NULL);
    assert_error(tr_open(&(tr_options){.platform = "a2a3sim", .clusters = 25}, &rt),
                 TR_ERR_ARGUMENT, "clusters must be from 1 to 24");
}

/* Stamps each task with its place in the order that they ran in. */
static void stamp(tr_ctx *k) { *arg_i32(k, 0) = ++*(int32_t *)tr_arg_ptr(k, 1); }

static uint64_t fingerprint(const char *platform, uint64_t seed, int misalignment) {
    static int32_t memory[300];
    int32_t *cells = memory + misalignment, clock = 0;
    uint64_t hash = 0;
    OPEN(.platform = platform, .seed = seed, .clusters = 4, .task_window = 32);
    for (int i = 0; i < 200; i++) {
        tr_scope_begin(rt);
        tr_tensor spare = tr_new(rt, TR_I32, TR_SHAPE(1 + i % 50));
        SUBMIT(stamp, .early_dispatch = i % 3 == 0,
               TR_ARGS(tr_out(CELL(cells + i)), tr_ptr(&clock), tr_in(CELL(cells + i / 2)),
                       tr_out(&spare)));
        tr_scope_end(rt);
    }
    assert_ok(tr_wait(rt));
    for (int i = 0; i < 200; i++)
        hash = scramble(hash + (uint64_t)cells[i]);
    for (int core = 0; core < tr_get_stats(rt).threads; core++)
        hash = scramble(hash + tr_worker_calls(rt, core));
    return scramble(hash + (uint64_t)tr_get_stats(rt).modelled_ns);
}

TEST(one_seed_gives_one_run_and_another_gives_another) {
    FOR_CHIPS_AND_SEEDS(10) {
        uint64_t first = fingerprint(platform, seed, 0);
        assert_int_equal(first, fingerprint(platform, seed, 37));
        assert_int_not_equal(first, fingerprint(platform, seed + 100, 0));
    }
}

TEST(time_passes_only_inside_calls_and_shows_parallelism) {
    int64_t took[2];
    for (int chained = 0; chained < 2; chained++) {
        int32_t cells[200] = {0};
        OPEN(.platform = "a2a3sim");
        for (int i = 0; i < 200; i++)
            SUBMIT(increment, TR_ARGS(tr_inout(CELL(cells + (chained ? 0 : i)))));
        int64_t before = tr_get_stats(rt).modelled_ns;
        sleep_us(2000);
        assert_int_equal(tr_get_stats(rt).modelled_ns, before);
        assert_in_range(before, 200 * 810, 200 * 990); /* orchestration */
        assert_ok(tr_wait(rt));
        took[chained] = tr_get_stats(rt).modelled_ns;
    }
    assert_true(took[1] > 2 * took[0]);
}

TEST(gangs_released_by_two_producers_at_once_run_each_block_once) {
    FOR_CHIPS_AND_SEEDS(10) {
        OPEN(.platform = platform, .seed = seed);
        release_gangs_together(500 / SLOWDOWN, false);
    }
}

TEST(a_status_overwritten_between_polls_loses_no_completion) {
    static const tr_kernel on_cube = {.name = "increment", .fn = increment, .core = TR_CUBE};
    uint64_t overwritten = 0;
    FOR_CHIPS_AND_SEEDS(20) {
        OPEN(.platform = platform, .seed = seed, .clusters = 1);
        int32_t runs[128] = {0};
        for (int i = 0; i < 128; i++)
            assert_ok(
                tr_submit(rt, &(tr_task){.kernel = &on_cube, TR_ARGS(tr_inout(CELL(runs + i)))}));
        assert_ok(tr_wait(rt));
        check_all(runs, 128, 1);
        assert_int_equal(tr_worker_calls(rt, 0), 128);
        assert_true(count_in_summary(" behind a running") > 0);
        overwritten += count_in_summary(" statuses overwritten");
    }
    assert_true(overwritten > 100);
}

/* Takes a long time, as the chip counts it. */
static void dawdle(tr_ctx *k) {
    for (int i = 0; i < 300; i++)
        tr_test(k, arg_i32(k, 0), TR_LT, 0);
    ++*arg_i32(k, 0);
}

static void check_that_the_slow_one_has_ended(tr_ctx *k) {
    if (*(int32_t *)tr_arg_ptr(k, 1) != 1)
        tr_fail(k, "it started while another kernel held a core");
    mark_and_meet(k);
}

TEST(sync_start_drains_the_cores_that_it_needs) {
    FOR_CHIPS_AND_SEEDS(100 / SLOWDOWN) {
        OPEN(.platform = platform, .seed = seed);
        int blocks = tr_get_stats(rt).threads / 3 * 2;
        int32_t slow = 0, marks[72] = {0}, others[20] = {0};
        tr_tensor all = tr_wrap(marks, TR_I32, TR_SHAPE(72));
        SUBMIT(dawdle, TR_ARGS(tr_inout(CELL(&slow))));
        for (int i = 0; i < 15; i++)
            SUBMIT(increment, TR_ARGS(tr_inout(CELL(others + i))));
        SUBMIT(check_that_the_slow_one_has_ended, .blocks = blocks, .sync_start = true,
               TR_ARGS(tr_inout(&all), tr_ptr(&slow)));
        for (int i = 15; i < 20 && seed % 2; i++) /* or else it is the run's last task */
            SUBMIT(increment, TR_ARGS(tr_inout(CELL(others + i))));
        assert_ok(tr_wait(rt));
        check_all(marks, blocks, 1);
        check_all(others, seed % 2 ? 20 : 15, 1);
    }
}

TEST(a_drain_lets_through_the_task_that_a_running_one_waits_for) {
    FOR_CHIPS_AND_SEEDS(10) {
        OPEN(.platform = platform, .seed = seed, .clusters = 2);
        int32_t gate, marks[4] = {0};
        closed_gate(&gate);
        for (int i = 0; i < 20; i++)
            assert_ok(tr_submit(rt, &(tr_task){0}));
        SUBMIT(mark_and_meet, .blocks = 4, .sync_start = true,
               TR_ARGS(tr_inout(REF(tr_wrap(marks, TR_I32, TR_SHAPE(4))))));
        SUBMIT(count, TR_ARGS(tr_ptr(&gate)));
        assert_ok(tr_wait(rt));
        check_all(marks, 4, 1);
    }
}

TEST(a_barrier_works_or_is_refused_and_never_hangs_silently) {
    FOR_CHIPS_AND_SEEDS(5) {
        OPEN(.platform = platform, .seed = seed, .clusters = 6);
        int32_t marks[3][13] = {{0}};
        tr_tensor all = tr_wrap(marks, TR_I32, TR_SHAPE(3, 13));
        for (int i = 0; i < 3; i++) /* each fits alone, but no two together */
            SUBMIT(mark_and_meet, .blocks = 7, TR_ARGS(tr_inout(REF(tr_select(all, 0, i)))));
        assert_ok(tr_wait(rt));
        for (int i = 0; i < 3; i++)
            check_all(marks[i], 7, 1);
        SUBMIT(mark_and_meet, .blocks = 13, .sync_start = true, TR_ARGS(tr_inout(&all)));
        assert_error(tr_wait(rt), TR_ERR_ARGUMENT, "can hold only 12 of them at once");
        SUBMIT(mark_and_meet, .blocks = 13, TR_ARGS(tr_inout(&all)));
        assert_error(tr_wait(rt), TR_ERR_HANG, "a barrier that 12 of 13 blocks have reached");
        assert_message("blocked kernels hold the cores that it needs");
        SUBMIT(mark_block, .blocks = 39, TR_ARGS(tr_inout(&all)));
        assert_ok(tr_wait(rt));
        assert_int_equal(marks[2][12], 1);
    }
}

static void wait_for_two(tr_ctx *k) { tr_await(k, arg_i32(k, 0), TR_GE, 2); }
static void raise_by_two(tr_ctx *k) { tr_notify(k, arg_i32(k, 0), TR_ADD, 2); }

static tr_status two_waiters_then_the_raiser(int32_t *counter) {
    *counter = 0;
    SUBMIT(wait_for_two, TR_ARGS(tr_nodep(CELL(counter))));
    SUBMIT(wait_for_two, TR_ARGS(tr_nodep(CELL(counter))));
    SUBMIT(raise_by_two, TR_ARGS(tr_nodep(CELL(counter))));
    return tr_wait(rt);
}

TEST(a_deadlock_names_the_waiter_the_counter_and_both_values) {
    int32_t counter;
    FOR_CHIPS_AND_SEEDS(5) {
        OPEN(.platform = platform, .seed = seed, .clusters = 1);
        assert_error(two_waiters_then_the_raiser(&counter), TR_ERR_HANG,
                     "kernel \"wait_for_two\" (vector core 1, submitted at " __FILE__ ":");
        assert_message("the signal at byte 0 of argument 0 to be >= 2; it is 0");
        assert_message("kernel \"raise_by_two\"");
        assert_message("Replay with TILERUN_SEED=");
        SUBMIT(fill, TR_ARGS(tr_out(CELL(&counter)), tr_i64(7)));
        assert_ok(tr_wait(rt));
        assert_int_equal(counter, 7);
        OPEN(.platform = platform, .seed = seed, .clusters = 2);
        assert_ok(two_waiters_then_the_raiser(&counter));
    }
    OPEN(.platform = "cpu", .threads = 2);
    assert_ok(two_waiters_then_the_raiser(&counter));
}

TEST(a_task_put_behind_a_blocked_kernel_moves_to_a_free_core) {
    FOR_CHIPS_AND_SEEDS(20) {
        OPEN(.platform = platform, .seed = seed, .clusters = 1);
        int32_t gate;
        tr_task_id all_counted;
        closed_gate(&gate);
        SUBMIT(nothing, .blocks = 30, .id = &all_counted);
        SUBMIT(count, TR_ARGS(tr_ptr(&gate)), TR_AFTER(all_counted));
        assert_ok(tr_wait(rt));
        assert_true(count_in_summary(" behind a running") > 0);
    }
}

static int64_t time_a_chain(const char *platform, uint64_t seed, bool early) {
    OPEN(.platform = platform, .seed = seed);
    int32_t value = 0;
    for (int i = 0; i < 300; i++)
        SUBMIT(increment, .early_dispatch = early, TR_ARGS(tr_inout(CELL(&value))));
    assert_ok(tr_wait(rt));
    assert_int_equal(value, 300);
    assert_int_equal(count_in_summary(" early") > 200, early);
    return tr_get_stats(rt).modelled_ns;
}

TEST(early_dispatch_shortens_a_chain_and_keeps_its_order) {
    int64_t saved = 0;
    FOR_CHIPS_AND_SEEDS(10) {
        saved += time_a_chain(platform, seed, false) - time_a_chain(platform, seed, true);
    }
    assert_true(saved > (int64_t)20 * 300 * 100);
}

TEST(a_task_dispatched_early_still_obeys_failures_and_predicates) {
    FOR_CHIPS_AND_SEEDS(20) {
        OPEN(.platform = platform, .seed = seed);
        int32_t n = 0, ran[3] = {0};
        SUBMIT(dawdle, .early_dispatch = true, TR_ARGS(tr_inout(CELL(&n))));
        SUBMIT(increment, TR_ARGS(tr_inout(CELL(ran))), TR_WHEN(CELL(&n), TR_EQ, 0));
        SUBMIT(increment, TR_ARGS(tr_inout(CELL(ran + 1))), TR_WHEN(CELL(&n), TR_EQ, 1));
        SUBMIT(give_up, .early_dispatch = true, TR_ARGS(tr_inout(CELL(&n))));
        SUBMIT(increment, TR_ARGS(tr_inout(CELL(ran + 2)), tr_in(CELL(&n))));
        assert_error(tr_wait(rt), TR_ERR_KERNEL, "gave up");
        assert_memory_equal(ran, ((int32_t[]){0, 1, 0}), sizeof ran);
    }
}

/* Whatever the mixture, every block runs once and no run hangs. */
static void mixture_round(void) {
    int clusters = PICK(1, 2, 3, 7, 24);
    OPEN(.platform = chip_names[below(2)], .seed = round_seed, .clusters = clusters,
         .task_window = PICK(4, 16, 0));
    run_mixture(clusters, MIXTURE_TASKS);
    assert_ok(tr_wait(rt));
    assert_true(mixture_ran_once());
}

TEST(mixtures_of_every_kind_of_task) { run_rounds(300, mixture_round); }

static void poll_signal(tr_ctx *k) {
    while (!tr_test(k, tr_arg_ptr(k, 0), TR_GE, 1)) {
    }
}

TEST(a_kernel_that_polls_lets_its_raiser_through_or_is_reported) {
    FOR_CHIPS_AND_SEEDS(8) {
        OPEN(.platform = platform, .seed = seed, .clusters = 1, .task_window = 4);
        int32_t signal = 0, value = 0;
        tr_task_id poller, busy;
        SUBMIT(poll_signal, TR_ARGS(tr_ptr(&signal)), .id = &poller);
        for (int i = 0; i < 20; i++)
            SUBMIT(increment, TR_ARGS(tr_inout(CELL(&value))), TR_AFTER(poller));
        SUBMIT(nothing, .blocks = 2, .sync_start = seed % 2, .id = &busy);
        SUBMIT(count, TR_ARGS(tr_ptr(&signal)), TR_AFTER(seed % 2 ? 0 : busy));
        assert_ok(tr_wait(rt));
        assert_int_equal(value, 20);
    }
    if (!SANITIZED) {
        SUBMIT(poll_signal, TR_ARGS(tr_ptr(&(int32_t){0})));
        assert_error(tr_wait(rt), TR_ERR_HANG, "it polls a signal at " __FILE__ ":");
    }
}

TEST(early_and_sync_start_tasks_make_way_for_a_raiser) {
    static const tr_kernel waiter = {.name = "hold", .fn = hold, .core = TR_CUBE};
    static const tr_kernel successor = {.name = "nothing", .fn = nothing, .core = TR_CUBE};
    static const tr_kernel raiser = {.name = "count", .fn = count, .core = TR_CUBE};
    FOR_CHIPS_AND_SEEDS(8) {
        OPEN(.platform = platform, .seed = seed, .clusters = 4);
        int32_t gate = 0;
        tr_task_id marked;
        assert_ok(tr_submit(rt, &(tr_task){.kernel = &waiter,
                                           TR_ARGS(tr_ptr(&gate)),
                                           .early_dispatch = true,
                                           .id = &marked}));
        for (int i = 0; i < 30; i++)
            assert_ok(tr_submit(rt, &(tr_task){.kernel = &successor, TR_AFTER(marked)}));
        assert_ok(tr_submit(rt, &(tr_task){.kernel = &successor, .blocks = 4, .sync_start = true}));
        assert_ok(tr_submit(rt, &(tr_task){.kernel = &raiser,
                                           TR_ARGS(tr_ptr(&gate)),
                                           .blocks = 1 + (int)seed % 2,
                                           .sync_start = true}));
        assert_ok(tr_wait(rt));
    }
}

RUN_TESTS(CASE(a_kernel_that_polls_lets_its_raiser_through_or_is_reported),
          CASE(early_and_sync_start_tasks_make_way_for_a_raiser), CASE(both_chips_are_at_full_size),
          CASE(one_seed_gives_one_run_and_another_gives_another),
          CASE(time_passes_only_inside_calls_and_shows_parallelism),
          CASE(gangs_released_by_two_producers_at_once_run_each_block_once),
          CASE(a_status_overwritten_between_polls_loses_no_completion),
          CASE(sync_start_drains_the_cores_that_it_needs),
          CASE(a_drain_lets_through_the_task_that_a_running_one_waits_for),
          CASE(a_barrier_works_or_is_refused_and_never_hangs_silently),
          CASE(a_deadlock_names_the_waiter_the_counter_and_both_values),
          CASE(a_task_put_behind_a_blocked_kernel_moves_to_a_free_core),
          CASE(early_dispatch_shortens_a_chain_and_keeps_its_order),
          CASE(a_task_dispatched_early_still_obeys_failures_and_predicates),
          RANDOM_CASE(mixtures_of_every_kind_of_task))
