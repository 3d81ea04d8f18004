/* What each level of the swimlane holds. */
#include "recorded.h"

static bool has_fanout(const json_t *block, int64_t consumer) {
    FOR_ITEMS(id, member(block, "fanout")) {
        if (json_integer_value(id) == consumer)
            return true;
    }
    return false;
}

static json_t *block_of(int64_t task) {
    FOR_BLOCKS(block) {
        if (whole_in(block, "task_id") == task)
            return block;
    }
    FAIL("task %" PRId64 " has no record", task);
}

static bool has_edge(int64_t producer, int64_t consumer) {
    return has_fanout(block_of(producer), consumer);
}

static bool has_any_fanout(void) {
    size_t edges = 0;
    FOR_BLOCKS(block) { edges += json_array_size(json_object_get(block, "fanout")); }
    return edges > 0;
}

static bool has_phases(const char *field) {
    size_t phases = 0;
    FOR_ITEMS(thread, json_object_get(records, field)) { phases += json_array_size(thread); }
    return phases > 0;
}

TEST(a_level_has_its_own_records_and_none_above) {
    FOR_ALL_PLATFORMS_AND_SEEDS(1) {
        for (int level = 1; level <= 4; level++) {
            OPEN(.platform = platform, .clusters = 3, .threads = 3,
                 .profile = {.swimlane = level, .output = new_output()});
            random_state = seed;
            run_mixture(3, 60);
            assert_ok(tr_wait(rt));
            int calls = 0;
            for (int i = 0; i < 60; i++)
                calls += mixture.tasks[i].wanted;
            assert_int_equal(finish_and_read(), calls);
            assert_int_equal(whole_in(records, "version"), level);
            assert_int_equal(has_any_fanout(), level >= 2);
            assert_int_equal(has_phases("aicpu_scheduler_phases"), level >= 3);
            assert_int_equal(has_phases("aicpu_orchestrator_phases"), level >= 4);
            FOR_BLOCKS(block) {
                const double start = number_in(block, "start_time_us"),
                             end = number_in(block, "end_time_us");
                assert_true(0 <= start && start <= end);
                mixture.tasks[whole_in(block, "task_id")].runs--;
                if (strcmp(platform, "cpu") != 0)
                    assert_string_equal(json_string_value(member(block, "core_type")),
                                        strcmp(kernel_of(block), "cube") == 0 ? "aic" : "aiv");
                if (level >= 2)
                    assert_true(number_in(block, "dispatch_time_us") <= start &&
                                end <= number_in(block, "finish_time_us"));
            }
            for (int i = 0; i < 60; i++)
                assert_int_equal(mixture.tasks[i].runs, 0);
        }
    }
}

static void nap(tr_ctx *k) { sleep_us(tr_arg_i64(k, 0)); }

TEST(cpu_times_are_the_clocks) {
    OPEN(.profile = {.swimlane = 1, .output = new_output()});
    int64_t began = time_ns(CLOCK_MONOTONIC);
    SUBMIT(nap, TR_ARGS(tr_i64(5000)));
    assert_ok(tr_wait(rt));
    int64_t took_us = (time_ns(CLOCK_MONOTONIC) - began) / 1000;
    finish_and_read();
    assert_in_range(number_in(block_of(0), "duration_us"), 4950, took_us * 101 / 100);
}

/* ---- Fan-out, against each byte's history ---- */

enum { SIDE = 8, TASKS = 120 };

static uint64_t reads[TASKS], writes[TASKS]; /* a bit for each element */

static void submit_random_graph(void) {
    static int32_t matrix[SIDE][SIDE];
    const tr_tensor all = tr_wrap(matrix, TR_I32, TR_SHAPE(SIDE, SIDE));
    OPEN(.platform = chip_names[below(3)], .seed = round_seed, .threads = 2,
         .task_window = PICK(4, 64),
         .profile = {.swimlane = between(2, 4), .output = new_output()});
    for (int t = 0; t < TASKS; t++) {
        tr_tensor views[2];
        tr_arg args[2];
        reads[t] = writes[t] = 0;
        for (int i = 0; i < 2; i++) {
            const int unit = PICK(1, 2, 4, 4), row = below(SIDE / unit) * unit,
                      col = below(SIDE / unit) * unit;
            const int rows = one_in(5) ? SIDE - row : unit, cols = one_in(5) ? SIDE - col : unit;
            const bool is_written = one_in(3);
            views[i] = box(all, row, rows, col, cols);
            args[i] = is_written ? tr_inout(&views[i]) : tr_in(&views[i]);
            for (int cell = 0; cell < rows * cols; cell++)
                *(is_written ? &writes[t] : &reads[t]) |=
                    (uint64_t)1 << ((row + cell / cols) * SIDE + col + cell % cols);
        }
        SUBMIT(nothing, .args = args, .arg_count = 2);
        if (one_in(10))
            assert_ok(tr_wait(rt));
    }
}

static void random_graph(void) {
    static bool needed[TASKS][TASKS], conflicts[TASKS][TASKS], reaches_task[TASKS][TASKS];
    submit_random_graph();
    assert_int_equal(finish_and_read(), TASKS);
    memset(reaches_task, 0, sizeof reaches_task);
    for (int from = TASKS - 1; from >= 0; from--) {
        const json_t *block = block_of(from);
        assert_int_equal(whole_in(block, "fanout_count"), json_array_size(member(block, "fanout")));
        uint64_t still_mine = writes[from];
        for (int to = from + 1; to < TASKS; to++) {
            conflicts[from][to] =
                writes[from] & (reads[to] | writes[to]) || reads[from] & writes[to];
            needed[from][to] = still_mine & reads[to];
            still_mine &= ~writes[to];
            if (!has_fanout(block, to))
                continue;
            REQUIRE(conflicts[from][to], "a needless edge from %d to %d", from, to);
            REQUIRE(number_in(block, "end_time_us") <= number_in(block_of(to), "start_time_us"),
                    "%d starts before %d ends", to, from);
            for (int later = to; later < TASKS; later++)
                reaches_task[from][later] |= later == to || reaches_task[to][later];
        }
        for (int to = from + 1; to < TASKS; to++) {
            REQUIRE(!conflicts[from][to] || reaches_task[from][to], "no path from %d to %d", from,
                    to);
            REQUIRE(!needed[from][to] || has_fanout(block, to), "%d reads from %d with no edge", to,
                    from);
        }
    }
}

TEST(fanout_is_complete_and_exact) { run_rounds(40, random_graph); }

TEST(fanout_outlasts_the_window_and_tasks_that_run_inside_submit) {
    enum { CELLS = 6000 };
    static int32_t cells[CELLS];
    OPEN(.threads = 2, .profile = {.swimlane = 2, .output = new_output()});
    for (int i = 0; i < 2 * CELLS; i++)
        SUBMIT(nothing,
               TR_ARGS(i < CELLS ? tr_out(CELL(&cells[i])) : tr_in(CELL(&cells[i - CELLS]))));
    assert_int_equal(finish_and_read(), 2 * CELLS);
    FOR_BLOCKS(block) {
        const int64_t task = whole_in(block, "task_id");
        assert_int_equal(whole_in(block, "fanout_count"), task < CELLS);
        assert_true(task >= CELLS || has_fanout(block, task + CELLS));
    }
}

TEST(a_chain_over_a_view_that_grows_or_shrinks_has_one_edge_a_task) {
    enum { STEPS = 100 };
    static int32_t matrix[STEPS][STEPS];
    const tr_tensor all = tr_wrap(matrix, TR_I32, TR_SHAPE(STEPS, STEPS));
    for (int grows = 0; grows < 2; grows++) {
        OPEN(.profile = {.swimlane = 2, .output = new_output()});
        for (int i = 0; i < STEPS; i++) {
            const int side = grows ? i + 1 : STEPS - i;
            const tr_tensor corner = box(all, STEPS - side, side, STEPS - side, side);
            SUBMIT(nothing, TR_ARGS(tr_inout(&corner)));
        }
        assert_int_equal(finish_and_read(), STEPS);
        for (int i = 0; i + 1 < STEPS; i++)
            assert_true(whole_in(block_of(i), "fanout_count") == 1 && has_edge(i, i + 1));
    }
}

TEST(fanout_follows_views_that_run_backwards_or_are_long) {
    enum { LONG = 5000 };
    static int32_t cells[2 * LONG];
    const tr_tensor backwards =
        tr_wrap_strided(&cells[2 * LONG - 2], TR_I32, TR_SHAPE(LONG), TR_SHAPE(-2));
    OPEN(.profile = {.swimlane = 2, .output = new_output()});
    SUBMIT(nothing, TR_ARGS(tr_out(&backwards)));
    for (int i = 0; i < 2; i++)
        SUBMIT(nothing, TR_ARGS(tr_in(CELL(&cells[i]))));
    assert_int_equal(finish_and_read(), 3);
    assert_true(has_edge(0, 1) && !has_edge(0, 2));
}

TEST(fanout_follows_explicit_edges_and_manual_scopes_but_not_reused_memory) {
    FOR_ALL_PLATFORMS_AND_SEEDS(1) {
        int32_t cell = 0;
        tr_task_id first;
        OPEN(.platform = platform, .heap_bytes = 1,
             .profile = {.swimlane = 2, .output = new_output()});
        SUBMIT(nothing, TR_ARGS(tr_out(CELL(&cell))), .id = &first);
        assert_ok(tr_wait(rt));
        assert_ok(tr_scope_begin_manual(rt));
        SUBMIT(nothing, TR_ARGS(tr_in(CELL(&cell))));
        SUBMIT(nothing, TR_ARGS(tr_out(CELL(&cell))));
        assert_ok(tr_scope_end(rt));
        SUBMIT(nothing, TR_AFTER(first));
        void *memory[2];
        for (int i = 0; i < 2; i++) {
            assert_ok(tr_scope_begin(rt));
            tr_tensor t = tr_new(rt, TR_I32, TR_SHAPE(16 - i));
            memory[i] = t.data;
            SUBMIT(nothing, TR_ARGS(tr_out(&t)));
            assert_ok(tr_scope_end(rt));
            assert_ok(tr_wait(rt));
        }
        assert_int_equal(finish_and_read(), 6);
        assert_true(has_edge(0, 1) && has_edge(0, 2) && has_edge(0, 3));
        assert_false(has_edge(1, 2) || has_edge(4, 5));
        assert_true(memory[0] == memory[1] || strcmp(platform, "cpu") != 0);
        assert_int_equal(whole_in(block_of(0), "ring_id"), 0);
        assert_int_equal(whole_in(block_of(1), "ring_id"), 1);
    }
}

TEST(a_replay_shows_each_task_of_its_chains) {
    FOR_ALL_PLATFORMS_AND_SEEDS(1) {
        int32_t cell = 0;
        tr_graph *graph;
        OPEN(.platform = platform, .profile = {.swimlane = 4, .output = new_output()});
        assert_ok(tr_record_begin(rt, NULL, 0));
        for (int i = 0; i < 3; i++)
            SUBMIT(increment, TR_ARGS(tr_inout(CELL(&cell))));
        assert_ok(tr_record_end(rt, &graph));
        for (int i = 0; i < 2; i++)
            assert_ok(tr_replay(rt, graph, NULL, 0));
        assert_int_equal(finish_and_read(), 6);
        /* Each replay begins and ends with a task that has no kernel. */
        assert_true(has_edge(1, 2) && has_edge(2, 3) && has_edge(6, 7) && has_edge(7, 8));
        assert_true(has_edge(3, 4) && whole_in(block_of(3), "fanout_count") == 1);
        const json_t *others = member(records, "tasks_without_blocks");
        assert_int_equal(json_array_size(others), 4);
        for (size_t i = 0; i < 3; i++) { /* 0, 4 and 5 complete the chain */
            const json_t *other = json_array_get(others, i);
            assert_true(has_fanout(other, whole_in(other, "task_id") + 1));
        }
        assert_int_equal(cell, 6);
    }
}

TEST(a_name_may_be_rewritten_once_its_task_has_finished) {
    char name[8];
    OPEN(.profile = {.swimlane = 1, .output = new_output()});
    for (int i = 0; i < 3; i++) {
        tr_task_id id;
        snprintf(name, sizeof name, "%d", i);
        assert_ok(tr_submit(
            rt, &(tr_task){.kernel = &(tr_kernel){.name = name, .fn = nothing}, .id = &id}));
        assert_ok(i ? tr_wait(rt) : tr_wait_task(rt, id));
    }
    finish_and_read();
    FOR_BLOCKS(block) { assert_int_equal(*kernel_of(block), '0' + whole_in(block, "task_id")); }
}

/* ---- The simulators ---- */

static char *summary_of_mixture(const char *platform, uint64_t seed, tr_profile_options profile) {
    OPEN(.platform = platform, .clusters = 4, .seed = seed, .profile = profile);
    random_state = 3;
    run_mixture(4, 150);
    assert_ok(tr_wait(rt));
    char *summary = strdup(tr_summary(rt));
    close_runtime(NULL);
    return summary;
}

TEST(profiling_changes_no_schedule_and_one_seed_gives_the_same_bytes) {
    const char *files[] = {"profile.bin", "l2_perf_records.json", "pmu.csv"};
    FOR_CHIPS_AND_SEEDS(3) {
        char *unprofiled = summary_of_mixture(platform, seed, (tr_profile_options){0});
        char *bytes[2][LENGTH(files)];
        size_t sizes[2][LENGTH(files)];
        for (int run = 0; run < 2; run++) {
            char *summary = summary_of_mixture(
                platform, seed,
                (tr_profile_options){
                    .swimlane = 4, .counters = 2, .output = new_output(), .buffer_records = 8});
            assert_string_equal(summary, unprofiled);
            free(summary);
            for (int i = 0; i < LENGTH(files); i++)
                bytes[run][i] = read_file(files[i], &sizes[run][i]);
        }
        for (int i = 0; i < LENGTH(files); i++) {
            assert_int_equal(sizes[0][i], sizes[1][i]);
            assert_memory_equal(bytes[0][i], bytes[1][i], sizes[0][i]);
            free(bytes[0][i]);
            free(bytes[1][i]);
        }
        free(unprofiled);
    }
}

RUN_TESTS(RECORDED_CASE(a_level_has_its_own_records_and_none_above),
          RECORDED_CASE(cpu_times_are_the_clocks), RECORDED_CASE(fanout_is_complete_and_exact),
          RECORDED_CASE(fanout_outlasts_the_window_and_tasks_that_run_inside_submit),
          RECORDED_CASE(a_chain_over_a_view_that_grows_or_shrinks_has_one_edge_a_task),
          RECORDED_CASE(fanout_follows_views_that_run_backwards_or_are_long),
          RECORDED_CASE(fanout_follows_explicit_edges_and_manual_scopes_but_not_reused_memory),
          RECORDED_CASE(a_replay_shows_each_task_of_its_chains),
          RECORDED_CASE(a_name_may_be_rewritten_once_its_task_has_finished),
          RECORDED_CASE(profiling_changes_no_schedule_and_one_seed_gives_the_same_bytes))
