/* Every task runs once, starts unprompted, and leaves the cores alone afterwards. */
#include "chips.h"

#include <sched.h>
#include <sys/resource.h>

TEST(gangs_released_by_two_producers_at_once_run_each_block_once) {
    FOR_THREADS {
        OPEN(.threads = threads);
        release_gangs_together(10000 / SLOWDOWN, true);
    }
}

static uint64_t all_calls(void) {
    uint64_t calls = 0;
    for (int worker = 0; worker < tr_get_stats(rt).threads; worker++)
        calls += tr_worker_calls(rt, worker);
    return calls;
}

TEST(empty_tasks_are_each_run_and_counted_once) {
    FOR_THREADS {
        for (int window = 4; window <= 1024; window *= 16) {
            OPEN(.threads = threads, .task_window = window);
            int32_t runs[128] = {0};
            for (int i = 0; i < 128 * 50; i++)
                SUBMIT(count, TR_ARGS(tr_ptr(runs + i % 128)));
            assert_ok(tr_wait(rt));
            for (int i = 0; i < 128; i++)
                assert_int_equal(runs[i], 50);
            assert_int_equal(tr_get_stats(rt).tasks, 128 * 50);
            assert_int_equal(all_calls(), 128 * 50);
        }
    }
}

TEST(thousands_of_tasks_may_become_ready_together) {
    enum { N = 10000 };
    static int32_t runs[N];
    FOR_THREADS {
        OPEN(.threads = threads);
        int32_t gate;
        memset(runs, 0, sizeof runs);
        tr_task_id slow = closed_gate(&gate);
        for (int i = 0; i < N; i++)
            SUBMIT(count, TR_ARGS(tr_ptr(runs + i)), TR_AFTER(slow));
        release(&gate);
        assert_ok(tr_wait(rt));
        for (int i = 0; i < N; i++)
            assert_int_equal(runs[i], 1);
    }
}

/* Pauses on both sides of the times at which threads stop spinning, nap and sleep. */
static const int pauses_us[] = {0, 20, 60, 200, 1000, 2000, 0, 40000};

TEST(a_task_starts_with_no_further_call) {
    FOR_THREADS {
        OPEN(.threads = threads);
        int32_t done = 0, x;
        for (int i = 0; i < 2 * LENGTH(pauses_us); i++) {
            sleep_us(pauses_us[i / 2]);
            SUBMIT(nothing, TR_ARGS(tr_out(CELL(&x))));
            SUBMIT(count, TR_ARGS(tr_ptr(&done), tr_in(CELL(&x))));
            assert_true(reaches(&done, i + 1));
            if (i % 2)
                assert_ok(tr_wait(rt));
        }
    }
}

static void spin_together(tr_ctx *k) {
    count(k);
    reaches(tr_arg_ptr(k, 0), (int32_t)tr_arg_i64(k, 1));
}

TEST(as_many_kernels_as_threads_start_while_the_submitter_is_away) {
    FOR_THREADS {
        OPEN(.threads = threads);
        for (int i = 0; i < LENGTH(pauses_us); i++) {
            int32_t arrived = 0;
            for (int tiny = 0; tiny < 3000; tiny++) /* these must not leave one worker in charge */
                SUBMIT(nothing, NO_ARGS);
            sleep_us(pauses_us[i]);
            for (int task = 0; task < threads; task++)
                SUBMIT(spin_together, TR_ARGS(tr_ptr(&arrived), tr_i64(threads)));
            assert_true(reaches(&arrived, threads));
            assert_ok(tr_wait(rt));
        }
    }
}

static void check_crowd(tr_ctx *k) {
    int32_t *running = tr_arg_ptr(k, 0);
    int32_t crowd = __atomic_add_fetch(running, 1, __ATOMIC_RELAXED);
    sleep_us(200);
    __atomic_sub_fetch(running, 1, __ATOMIC_RELAXED);
    if (crowd > tr_arg_i64(k, 1))
        tr_fail(k, "%d kernels ran at once", crowd);
}

TEST(no_more_kernels_than_threads_run_at_once) {
    FOR_THREADS {
        OPEN(.threads = threads, .task_window = 64);
        int32_t running = 0;
        for (int i = 0; i < 200; i++) {
            SUBMIT(check_crowd, TR_ARGS(tr_ptr(&running), tr_i64(threads)));
            if (i % 50 == 30)
                sleep_us(4000);
        }
        assert_ok(tr_wait(rt));
    }
}

TEST(a_full_window_holds_the_submitter_back) {
    FOR_THREADS {
        OPEN(.threads = threads, .task_window = 6);
        int32_t done = 0, x;
        for (int i = 1; i <= 60; i++) {
            SUBMIT(count_soon, TR_ARGS(tr_ptr(&done), tr_out(CELL(&x))));
            assert_true(peek(&done) >= i - 6);
        }
        assert_ok(tr_wait(rt));
        assert_int_equal(tr_get_stats(rt).task_window, 6);
    }
}

TEST(a_blocked_task_holds_only_its_own_slot) {
    FOR_THREADS {
        OPEN(.threads = threads, .task_window = 8);
        int32_t gate, x = 0;
        closed_gate(&gate);
        for (int i = 0; i < 3000; i++)
            SUBMIT(increment, TR_ARGS(tr_inout(CELL(&x))));
        release(&gate);
        assert_ok(tr_wait(rt));
        assert_int_equal(x, 3000);
        assert_int_equal(tr_get_stats(rt).task_window, 8);
    }
}

enum { IDLE_US = 150000 };

static void idle(tr_ctx *k) {
    (void)k;
    sleep_us(IDLE_US);
}

static int64_t wakeups(void) {
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_nvcsw;
}

/* Processor time and wake-ups, unlike time on the clock, do not grow on a loaded machine. */
TEST(an_idle_runtime_sleeps) {
    OPEN(.threads = 4);
    int32_t gate;
    closed_gate(&gate);
    for (int i = 0; i < 2000; i++)
        SUBMIT(nothing, NO_ARGS);
    sleep_us(IDLE_US / 2);
    for (int waiting = 0; waiting < 2; waiting++) {
        int64_t used = time_ns(CLOCK_PROCESS_CPUTIME_ID), woken = wakeups();
        if (waiting) {
            SUBMIT(idle, NO_ARGS);
            release(&gate);
            assert_ok(tr_wait(rt));
        } else {
            idle(NULL);
        }
        assert_in_range((time_ns(CLOCK_PROCESS_CPUTIME_ID) - used) / 1000, 0, IDLE_US / 4);
        assert_in_range(wakeups() - woken, 0, 100);
    }
}

TEST(sixty_four_workers_share_two_cores) {
    enum { CELLS = 64, SWEEPS = 3000 / SLOWDOWN };
    cpu_set_t before, two;
    assert_int_equal(sched_getaffinity(0, sizeof before, &before), 0);
    two = before;
    for (int cpu = 0; CPU_COUNT(&two) > 2; cpu++)
        CPU_CLR(cpu, &two);
    assert_int_equal(sched_setaffinity(0, sizeof two, &two), 0);
    OPEN(.threads = 64);
    int32_t cells[CELLS] = {0};
    for (int i = 0; i < CELLS * SWEEPS; i++) {
        SUBMIT(increment,
               TR_ARGS(tr_inout(CELL(cells + i % CELLS)), tr_in(CELL(cells + (i + 1) % CELLS))));
        if (i % 1000 == 0)
            assert_ok(tr_wait(rt));
    }
    assert_ok(tr_wait(rt));
    sched_setaffinity(0, sizeof before, &before);
    for (int i = 0; i < CELLS; i++)
        assert_int_equal(cells[i], SWEEPS);
}

RUN_TESTS(CASE(gangs_released_by_two_producers_at_once_run_each_block_once),
          CASE(empty_tasks_are_each_run_and_counted_once),
          CASE(thousands_of_tasks_may_become_ready_together),
          CASE(a_task_starts_with_no_further_call),
          CASE(as_many_kernels_as_threads_start_while_the_submitter_is_away),
          CASE(no_more_kernels_than_threads_run_at_once),
          CASE(a_full_window_holds_the_submitter_back),
          CASE(a_blocked_task_holds_only_its_own_slot), CASE(an_idle_runtime_sleeps),
          CASE(sixty_four_workers_share_two_cores))
