/* The record channel, and the files that it leaves however a run ends. */
#include "recorded.h"

#include <errno.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <tilerun/ranks.h>

/* The disk, as the library's writes find it. */
static int32_t disk_is_slow, disk_is_stuck, disk_is_full;

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
size_t fwrite(const void *data, size_t size, size_t items, FILE *file) {
    if (file != stdout && file != stderr) {
        while (peek(&disk_is_stuck))
            sleep_us(100);
        if (peek(&disk_is_slow) && size > 16 && random() % 64 == 0) /* NOLINT(cert-msc30-c) */
            sleep_us(200);
        if (peek(&disk_is_full)) {
            errno = ENOSPC;
            return 0;
        }
    }
    return fwrite_unlocked(data, size, items, file);
}

static void set(int32_t *flag, int32_t value) { __atomic_store_n(flag, value, __ATOMIC_RELEASE); }

static void assert_one_record_each(int tasks) {
    assert_int_equal(finish_and_read(), tasks);
    assert_int_equal(pool_count("blocks", "dropped"), 0);
    char *seen = calloc((size_t)tasks + 1, 1);
    FOR_BLOCKS(block) {
        assert_in_range(whole_in(block, "task_id"), 0, tasks - 1);
        assert_int_equal(seen[whole_in(block, "task_id")]++, 0);
    }
    free(seen);
}

TEST(small_buffers_and_a_slow_collector_lose_nothing) {
    set(&disk_is_slow, true);
    FOR_ALL_PLATFORMS_AND_SEEDS(1) {
        OPEN(.platform = platform, .threads = 3, .clusters = 2,
             .profile = {.swimlane = 2, .output = new_output(), .buffer_records = 4});
        for (int i = 0; i < 10000 / SLOWDOWN; i++)
            SUBMIT(nothing, NO_ARGS);
        assert_one_record_each(10000 / SLOWDOWN);
    }
    set(&disk_is_slow, false);
}

TEST(a_buffer_may_end_short_full_or_just_begun) {
    static const tr_kernel on_cube = {.name = "cube", .fn = nothing, .core = TR_CUBE};
    FOR_ALL_PLATFORMS_AND_SEEDS(2) {
        for (int tasks = 0; tasks <= 5; tasks++) {
            OPEN(.platform = platform, .threads = 1, .clusters = 1, .seed = seed,
                 .profile = {
                     .swimlane = 1 + tasks % 4, .output = new_output(), .buffer_records = 4});
            for (int i = 0; i < tasks; i++)
                assert_ok(tr_submit(rt, &(tr_task){.kernel = &on_cube}));
            assert_one_record_each(tasks);
        }
    }
}

TEST(tiny_tasks_are_recorded_wherever_they_run) {
    for (int level = 1; level <= 4; level += 3) {
        OPEN(.threads = 2, .profile = {.swimlane = level, .output = new_output()});
        for (int i = 0; i < 20000 / SLOWDOWN; i++)
            SUBMIT(nothing, NO_ARGS);
        assert_one_record_each(20000 / SLOWDOWN);
    }
}

TEST(on_off_on) {
    FOR_ALL_PLATFORMS_AND_SEEDS(1) {
        for (int round = 0; round < 3; round++) {
            OPEN(.platform = platform, .profile = {.swimlane = round != 1, .output = new_output()});
            for (int i = 0; i < 5 + round; i++)
                SUBMIT(nothing, NO_ARGS);
            close_runtime(NULL);
            if (round == 1)
                assert_false(has_file(""));
            else
                assert_int_equal(read_records(), 5 + round);
        }
    }
}

TEST(dropping_is_an_option_that_the_files_admit) {
    FOR_ALL_PLATFORMS_AND_SEEDS(1) {
        OPEN(.platform = platform, .threads = 2, .clusters = 1,
             .profile = {
                 .swimlane = 1, .output = new_output(), .buffer_records = 4, .may_drop = true});
        set(&disk_is_stuck, true);
        SUBMIT(nothing, .blocks = 1000);
        tr_status status = tr_wait(rt);
        set(&disk_is_stuck, false);
        assert_ok(status);
        assert_in_range(finish_and_read(), 1, 500);
        assert_int_equal(pool_count("blocks", "device_total"), 1000);
        assert_true(json_is_true(member(records, "may_drop")));
        assert_true(file_contains("l2_perf_records.json", " dropped"));
    }
}

TEST(finishing_stops_later_commits) {
    FOR_ALL_PLATFORMS_AND_SEEDS(1) {
        int32_t cell = 0;
        OPEN(.platform = platform,
             .profile = {.swimlane = 4, .dump = "*", .output = new_output(), .buffer_records = 2});
        SUBMIT(increment, TR_ARGS(tr_inout(CELL(&cell))));
        assert_one_record_each(1);
        for (int i = 0; i < 200; i++)
            SUBMIT(increment, TR_ARGS(tr_inout(CELL(&cell))));
        assert_ok(tr_profile_finish(rt));
        close_runtime(NULL);
        assert_int_equal(cell, 201);
        assert_int_equal(read_records(), 1);
    }
}

/* step(cell, the count at which to stop, tr_ptr(flag), whether to spin) */
static void step(tr_ctx *k) {
    if (*arg_i32(k, 0) == tr_arg_i64(k, 1)) {
        while (tr_arg_i64(k, 3) && !peek(tr_arg_ptr(k, 2)))
            sleep_us(100);
        tr_await(k, tr_arg_ptr(k, 2), TR_GE, 1);
    }
    ++*arg_i32(k, 0);
}

static int32_t chain_cell, chain_flag;

static void submit_chain(int stop_at, bool spins) {
    chain_cell = chain_flag = 0;
    for (int i = 0; i < 20; i++)
        SUBMIT(step, TR_ARGS(tr_inout(CELL(&chain_cell)), tr_i64(stop_at), tr_ptr(&chain_flag),
                             tr_i64(spins)));
}

static void assert_stopped_at_the_15th(void) {
    assert_int_equal(read_records(), 14);
    assert_true(has_file("dump/task13_after_arg0.npy") && has_file("dump/task14_before_arg0.npy"));
    assert_false(has_file("dump/task14_after_arg0.npy") || has_file("dump/task15_before_arg0.npy"));
    size_t size;
    char *array = read_file("dump/task14_before_arg0.npy", &size);
    assert_memory_equal(array + size - sizeof(int32_t), &(int32_t){14}, sizeof(int32_t));
    free(array);
    assert_true(file_contains("l2_perf_records.json", "kernel \\\"step\\\""));
}

TEST(a_hang_leaves_all_that_came_before_it) {
    FOR_ALL_PLATFORMS_AND_SEEDS(1) {
        OPEN(.platform = platform, .profile = {.swimlane = 4, .dump = "*", .output = new_output()});
        submit_chain(14, false);
        assert_error(tr_wait(rt), TR_ERR_HANG, "kernel \"step\"");
        close_runtime(NULL);
        assert_stopped_at_the_15th();

        OPEN(.platform = platform, .profile = {.swimlane = 4, .dump = "*", .output = new_output()});
        submit_chain(-1, false);
        assert_one_record_each(20);
    }
}

TEST(so_does_a_kernel_that_never_returns) {
    OPEN(.threads = 2, .timeout_ms = 20,
         .profile = {.swimlane = 4, .dump = "*", .output = new_output()});
    submit_chain(14, true);
    while (tr_wait(rt) == TR_ERR_TIMEOUT && tr_worker_calls(rt, 0) + tr_worker_calls(rt, 1) < 14) {
    }
    tr_wait(rt); /* by now it has begun */
    tr_status status = tr_profile_finish(rt);
    set(&chain_flag, 1);
    assert_ok(status);
    assert_stopped_at_the_15th();
}

TEST(so_does_a_program_that_exits_without_closing) {
    FOR_ALL_PLATFORMS_AND_SEEDS(1) {
        new_output();
        fflush(NULL);
        pid_t child = fork();
        if (child == 0) {
            OPEN(.platform = platform,
                 .profile = {.swimlane = 3, .dump = "step", .output = output});
            submit_chain(14, false);
            exit(tr_wait(rt));
        }
        int status;
        assert_int_equal(waitpid(child, &status, 0), child);
        assert_true(WIFEXITED(status) && WEXITSTATUS(status) == TR_ERR_HANG);
        assert_stopped_at_the_15th();
    }
}

/* Runs a program of its own, which asks as `tilerun run` does, and returns its wait status. */
static int status_of(void (*program)(const char *platform), const char *platform) {
    new_output();
    fflush(NULL);
    pid_t child = fork();
    if (child == 0) {
        setenv("TILERUN_PROFILE_ON_SIGNAL", "1", true);
        setrlimit(RLIMIT_CORE, &(struct rlimit){0});
        program(platform);
        exit(0);
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    return status;
}

static int fatal_signal;

static void step_or_die(tr_ctx *k) {
    if (*arg_i32(k, 0) == 14) {
        if (fatal_signal == SIGABRT)
            abort();
        kill(getpid(), fatal_signal);
        kill(getpid(), fatal_signal); /* as `timeout` does */
        for (;;)
            sleep_us(1000);
    }
    ++*arg_i32(k, 0);
}

static void die_in_the_15th(const char *platform) {
    signal(fatal_signal, SIG_DFL);
    OPEN(.platform = platform, .profile = {.swimlane = 4, .dump = "*", .output = output});
    chain_cell = 0;
    for (int i = 0; i < 20; i++)
        SUBMIT(step_or_die, TR_ARGS(tr_inout(CELL(&chain_cell))));
    tr_wait(rt);
}

TEST(so_does_a_program_that_a_signal_ends) {
    static const int signals[] = {SIGINT, SIGTERM, SIGABRT};
    FOR_ALL_PLATFORMS_AND_SEEDS(1) {
        for (int i = 0; i < LENGTH(signals); i++) {
            fatal_signal = signals[i];
            const int status = status_of(die_in_the_15th, platform);
            assert_true(WIFSIGNALED(status) && WTERMSIG(status) == fatal_signal);
            assert_int_equal(read_records(), 14);
            assert_true(has_file("dump/task14_before_arg0.npy"));
            assert_true(file_contains("l2_perf_records.json", strsignal(fatal_signal)));
        }
    }
}

static void submit_for_ever(const char *platform) {
    signal(SIGTERM, SIG_DFL);
    OPEN(.platform = platform, .threads = 2, .profile = {.swimlane = 4, .output = output});
    for (int64_t i = 0;; i++) {
        SUBMIT(increment, TR_ARGS(tr_inout(CELL(&chain_cell))));
        if (i == 100)
            kill(getpid(), SIGTERM);
    }
}

TEST(a_profile_that_is_cut_while_tasks_flow_is_whole) {
    for (int round = 0; round < 4; round++) {
        const int status = status_of(submit_for_ever, "cpu");
        assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGTERM);
        assert_true(has_file("l2_perf_records.json"));
    }
}

static void leave_quietly(int number) { _exit(number); }

static void handle_own_signal(const char *platform) {
    signal(SIGTERM, leave_quietly);
    OPEN(.platform = platform, .profile = {.swimlane = 1, .output = output});
    raise(SIGTERM);
}

TEST(a_programs_own_handler_stays) {
    const int status = status_of(handle_own_signal, "cpu");
    assert_true(WIFEXITED(status) && WEXITSTATUS(status) == SIGTERM);
}

TEST(a_fork_that_exits_adds_nothing_to_the_files) {
    OPEN(.platform = "a5sim", .profile = {.swimlane = 2, .output = new_output()});
    SUBMIT(nothing, NO_ARGS);
    const pid_t child = fork();
    if (child == 0) {
        fflush(NULL); /* what exit() would do, without the sanitizers' last checks */
        _exit(0);
    }
    assert_int_equal(waitpid(child, NULL, 0), child);
    assert_one_record_each(1);
}

static void outgrow_size_limit(const char *platform) {
    OPEN(.platform = platform, .profile = {.swimlane = 1, .output = output});
    for (int i = 0; i < 200; i++)
        SUBMIT(nothing, NO_ARGS);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){20000, 20000}); /* enough for profile.bin alone */
    _exit(tr_profile_finish(rt) == TR_ERR_FILE && strstr(tr_error(rt), "File too large") ? 0 : 1);
}

TEST(a_limit_on_file_sizes_is_an_error_too) {
    assert_int_equal(status_of(outgrow_size_limit, "cpu"), 0);
}

TEST(a_full_disk_is_an_error_and_the_run_goes_on) {
    FOR_ALL_PLATFORMS_AND_SEEDS(1) {
        int32_t cell = 0;
        OPEN(.platform = platform,
             .profile = {.swimlane = 2, .output = new_output(), .buffer_records = 4});
        set(&disk_is_full, true);
        for (int i = 0; i < 500; i++)
            SUBMIT(increment, TR_ARGS(tr_inout(CELL(&cell))));
        tr_status status = tr_wait(rt);
        set(&disk_is_full, false);
        assert_error(status, TR_ERR_FILE, "No space left on device");
        assert_message(output);
        assert_int_equal(cell, 500);
        assert_refused(tr_profile_finish(rt), TR_ERR_FILE, "No space left on device");
    }
}

static void write_file(const char *name, const char *text) {
    FILE *file = fopen(in_output(name), "w");
    REQUIRE(file && fputs(text, file) >= 0 && fclose(file) == 0, "cannot write %s", name);
}

TEST(bad_options_and_folders_are_refused) {
    OPEN(.profile = {.swimlane = 1, .output = new_output()});
    close_runtime(NULL);
    write_file("a file", "");
    const char *folders[] = {"a file", "a file/below"};
    for (int i = 0; i < LENGTH(folders); i++) {
        const char *path = in_output(folders[i]);
        assert_error(tr_open(&(tr_options){.profile = {.swimlane = 1, .output = path}}, &rt),
                     TR_ERR_FILE, "Not a directory");
        assert_message(path);
    }
    assert_error(tr_open(&(tr_options){.profile.swimlane = 5}, &rt), TR_ERR_ARGUMENT,
                 "0 to 4, not 5");
    assert_error(tr_open(&(tr_options){.profile.counters = -1}, &rt), TR_ERR_ARGUMENT, "counters");
    setenv("TILERUN_SWIMLANE", "high", true);
    tr_status status = tr_open(NULL, &rt);
    unsetenv("TILERUN_SWIMLANE");
    assert_error(status, TR_ERR_ARGUMENT, "TILERUN_SWIMLANE");
}

static tr_status one_task(tr_runtime *own, void *user) {
    (void)user;
    return tr_submit(
        own, &(tr_task){.kernel = &(tr_kernel){.name = "one", .fn = nothing}, TR_ARGS(tr_i64(1))});
}

/* Each is a program of its own. */
static void run_program(int runs, int ranks, const char *dump) {
    fflush(NULL);
    pid_t child = fork();
    if (child == 0) {
        const tr_options options = {.ranks = ranks,
                                    .profile = {.swimlane = 1, .dump = dump, .output = output}};
        while (runs-- > 0)
            if (tr_run_ranks(&options, one_task, NULL) != TR_OK)
                _exit(1);
        _exit(0);
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

TEST(a_program_keeps_its_own_profiles_and_replaces_those_of_the_last) {
    new_output();
    run_program(2, 3, "*");
    assert_true(has_file("rank0/dump/manifest.json") && has_file("rank2/l2_perf_records.json") &&
                has_file("run2/rank2/profile.bin"));
    write_file("rank1/notes.txt", "mine");
    write_file("rank1/dump/mine.npy", "mine");

    run_program(1, 2, NULL);
    assert_true(has_file("rank1/profile.bin"));
    assert_false(has_file("rank2") || has_file("run2") || has_file("rank0/dump"));

    run_program(2, 1, NULL);
    assert_true(has_file("l2_perf_records.json") && has_file("run2/l2_perf_records.json"));
    assert_false(has_file("rank0") || has_file("rank1/profile.bin"));
    assert_true(has_file("rank1/notes.txt") && has_file("rank1/dump/mine.npy"));
}

TEST(a_foreign_file_is_never_replaced) {
    new_output();
    run_program(1, 1, NULL);
    write_file("profile.bin", "another program's");
    run_program(1, 1, NULL);
    assert_true(file_contains("profile.bin", "another program's"));
    assert_true(has_file("run2/l2_perf_records.json"));
}

RUN_TESTS(RECORDED_CASE(small_buffers_and_a_slow_collector_lose_nothing),
          RECORDED_CASE(a_buffer_may_end_short_full_or_just_begun),
          RECORDED_CASE(tiny_tasks_are_recorded_wherever_they_run), RECORDED_CASE(on_off_on),
          RECORDED_CASE(dropping_is_an_option_that_the_files_admit),
          RECORDED_CASE(finishing_stops_later_commits),
          RECORDED_CASE(a_hang_leaves_all_that_came_before_it),
          RECORDED_CASE(so_does_a_kernel_that_never_returns),
          RECORDED_CASE(so_does_a_program_that_exits_without_closing),
          RECORDED_CASE(so_does_a_program_that_a_signal_ends),
          RECORDED_CASE(a_profile_that_is_cut_while_tasks_flow_is_whole),
          RECORDED_CASE(a_programs_own_handler_stays),
          RECORDED_CASE(a_fork_that_exits_adds_nothing_to_the_files),
          RECORDED_CASE(a_limit_on_file_sizes_is_an_error_too),
          RECORDED_CASE(a_full_disk_is_an_error_and_the_run_goes_on),
          RECORDED_CASE(bad_options_and_folders_are_refused),
          RECORDED_CASE(a_program_keeps_its_own_profiles_and_replaces_those_of_the_last),
          RECORDED_CASE(a_foreign_file_is_never_replaced))
