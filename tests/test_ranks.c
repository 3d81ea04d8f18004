/* Several ranks in one process: how many, signals between them, and how failures end. */
#include "ranks.h"

#include <pthread.h>

enum { MOST_RANKS = 16 };

static struct {
    int32_t signals[MOST_RANKS], passes, finished;
    int seen[MOST_RANKS], threads;
    tr_status statuses[MOST_RANKS];
    uint64_t trace;
    pthread_t first_thread;
} shared;

static void *fresh(void) { return memset(&shared, 0, sizeof shared); }

static void note_rank(tr_ctx *k) { shared.seen[tr_my_rank(k)] += tr_my_rank_count(k); }

static tr_status introduce(tr_runtime *rt, void *user) {
    EXPECT(user == &shared && tr_rank(rt) < tr_rank_count(rt));
    if (tr_rank(rt) == 0) {
        shared.threads = tr_get_stats(rt).threads;
        shared.first_thread = pthread_self();
    }
    return TRY(note_rank, NO_ARGS);
}

static void assert_ranks(tr_options options, int count) {
    assert_ok(tr_run_ranks(&options, introduce, fresh()));
    for (int rank = 0; rank < MOST_RANKS; rank++)
        assert_int_equal(shared.seen[rank], rank < count ? count : 0);
    assert_true(pthread_equal(shared.first_thread, pthread_self()));
}

TEST(options_and_devices_give_the_ranks) {
    assert_ranks((tr_options){0}, 1);
    int all_threads = shared.threads;
    assert_ranks((tr_options){.default_ranks = 2}, 2);
    assert_int_equal(shared.threads, all_threads > 1 ? all_threads / 2 : 1);
    setenv("TILERUN_DEVICES", "0,2-3", 1);
    assert_ranks((tr_options){.default_ranks = 2}, 3);
    assert_ranks((tr_options){.platform = "a5sim", .ranks = 16}, 16);
    OPEN(.threads = 1);
    assert_int_equal(tr_rank(rt), 0);
    assert_int_equal(tr_rank_count(rt), 1);
    close_runtime(NULL);

    const char *const wrong[] = {"0-", "1-0", "0,0", "0-3,2", "-1", "0,", "4096", "a", "0 1"};
    for (int i = 0; i < LENGTH(wrong); i++) {
        setenv("TILERUN_DEVICES", wrong[i], 1);
        assert_error(tr_run_ranks(NULL, introduce, fresh()), TR_ERR_ARGUMENT, "TILERUN_DEVICES");
    }
    setenv("TILERUN_DEVICES", "0-16", 1);
    assert_error(tr_run_ranks(&(tr_options){.platform = "a2a3sim"}, introduce, NULL),
                 TR_ERR_ARGUMENT, "from 1 to 16, not 17");
    unsetenv("TILERUN_DEVICES");
    assert_error(tr_run_ranks(&(tr_options){.ranks = 257}, introduce, NULL), TR_ERR_ARGUMENT,
                 "256");
    assert_error(tr_run_ranks(&(tr_options){.ranks = -1}, introduce, NULL), TR_ERR_ARGUMENT, "-1");
    assert_error(tr_run_ranks(NULL, NULL, NULL), TR_ERR_ARGUMENT, "no function");
    assert_error(tr_open(&(tr_options){.ranks = 2}, &rt), TR_ERR_ARGUMENT, "tr_run_ranks");
}

/* ---- A token goes round the ranks ---- */

static void pass_token(tr_ctx *k) {
    int rank = tr_my_rank(k), ranks = tr_my_rank_count(k);
    tr_take(k, &shared.signals[rank], 1);
    if (shared.passes++ % ranks != rank)
        tr_fail(k, "it has the token out of turn");
    tr_notify(k, &shared.signals[(rank + 1) % ranks], TR_ADD, 1);
}

enum { LAPS = 40 };

static tr_status circulate(tr_runtime *rt, void *user) {
    (void)user;
    tr_tensor turn = tr_new(rt, TR_I32, TR_SHAPE(1));
    for (int lap = 0; lap < LAPS; lap++)
        TRY(pass_token, TR_ARGS(tr_out(&turn)));
    /* Every window is full by now, and only growing this one lets anything move. */
    if (tr_rank(rt) == tr_rank_count(rt) - 1)
        TRY(count, TR_ARGS(tr_ptr(shared.signals)));
    return TR_OK;
}

TEST(a_notify_wakes_another_rank) {
    FOR_ALL_PLATFORMS_AND_SEEDS(3) {
        for (int ranks = 1; ranks <= MOST_RANKS; ranks = ranks * ranks + 1 + (ranks == 2) * 11) {
            assert_ok(RUN_RANKS(circulate, fresh(), .ranks = ranks, .threads = (int)seed,
                                .task_window = seed == 2 ? 4 : 0));
            assert_int_equal(shared.passes, LAPS * ranks);
        }
    }
}

static void leave_trace(tr_ctx *k) {
    count(k);
    shared.trace = scramble(shared.trace + (uint64_t)tr_my_rank(k) + 1);
}

static tr_status race_for_the_trace(tr_runtime *rt, void *user) {
    (void)user;
    for (int i = 0; i < 20; i++) {
        TRY(leave_trace, TR_ARGS(tr_ptr(shared.signals)), .blocks = 2);
        shared.trace = scramble(shared.trace + (uint64_t)tr_rank(rt));
    }
    tr_status status = tr_wait(rt);
    shared.trace = scramble(shared.trace + (uint64_t)tr_get_stats(rt).modelled_ns);
    EXPECT(strstr(tr_summary(rt), " of 5 on "));
    return status;
}

TEST(one_seed_gives_one_run) {
    uint64_t previous = 0;
    FOR_CHIPS_AND_SEEDS(3) {
        assert_ok(RUN_RANKS(race_for_the_trace, fresh(), .ranks = 5));
        uint64_t first = shared.trace;
        assert_ok(RUN_RANKS(race_for_the_trace, fresh(), .ranks = 5));
        assert_true(shared.trace == first && first != previous);
        previous = first;
    }
}

/* ---- Hangs and failures ---- */

typedef enum mishap {
    IS_LATE,
    ALSO_WAITS,
    ENDS,
    RETURNS_ERROR,
    TASK_FAILS,
    CLOSES,
    IGNORES_ERROR,
    RETURNS_ERROR_LATER
} mishap;

static void poll_forever(tr_ctx *k) {
    while (!tr_test(k, tr_arg_ptr(k, 0), TR_GE, 1)) {
    }
}

/* Ranks 0 and 2 wait for rank 1. */
static tr_status depend_on_rank_1(tr_runtime *rt, void *user) {
    mishap what = *(mishap *)user;
    tr_task_id failed = 0;
    if (tr_rank(rt) != 1 || what == ALSO_WAITS) {
        TRY(hold, TR_ARGS(tr_ptr(shared.signals)));
        return shared.statuses[tr_rank(rt)] = tr_wait(rt);
    }
    if (what == IS_LATE) {
        sleep_us(30000);
        TRY(count, TR_ARGS(tr_ptr(shared.signals)));
    } else if (what == TASK_FAILS) {
        TRY(give_up, .id = &failed);
        TRY(count, TR_ARGS(tr_ptr(shared.signals)), TR_AFTER(failed));
        TRY(hold, TR_ARGS(tr_ptr(shared.signals + 1)));
    } else if (what == CLOSES) {
        tr_close(rt);
    } else if (what == IGNORES_ERROR || what == RETURNS_ERROR_LATER) {
        TRY(give_up, NO_ARGS);
        const tr_status status = tr_wait(rt);
        EXPECT(tr_wait(rt) == TR_OK);
        return what == IGNORES_ERROR ? TR_OK : status;
    }
    return what == RETURNS_ERROR ? TR_ERR_FILE : TR_OK;
}

#define RUN_MISHAP(what) (fresh(), RUN_RANKS(depend_on_rank_1, &(mishap){what}, .ranks = 3))

static void assert_others_got(tr_status status) {
    assert_int_equal(shared.statuses[0], status);
    assert_int_equal(shared.statuses[2], status);
}

TEST(a_late_rank_is_no_hang) { FOR_ALL_PLATFORMS_AND_SEEDS(1) assert_ok(RUN_MISHAP(IS_LATE)); }

TEST(a_hang_names_kernels_and_ranks) {
    FOR_ALL_PLATFORMS_AND_SEEDS(3) {
        assert_error(RUN_MISHAP(ALSO_WAITS), TR_ERR_HANG, "kernel \"hold\" (rank 0, ");
        assert_message("kernel \"hold\" (rank 1, ");
        assert_message("kernel \"hold\" (rank 2, ");
        assert_others_got(TR_ERR_HANG);
        assert_error(RUN_MISHAP(ENDS), TR_ERR_HANG, "ended without an error: rank 1");
        assert_null(strstr(tr_error(NULL), "perhaps"));
        assert_others_got(TR_ERR_HANG);
        assert_error(RUN_MISHAP(IGNORES_ERROR), TR_ERR_HANG,
                     "rank 1 went on after this error: kernel \"give_up\"");
        assert_message("gave up after 3 tries");
        assert_others_got(TR_ERR_HANG);
    }
}

TEST(the_root_cause_is_returned_and_the_others_hear_of_it) {
    FOR_ALL_PLATFORMS_AND_SEEDS(3) {
        assert_error(RUN_MISHAP(RETURNS_ERROR), TR_ERR_FILE, "rank 1: its function returned");
        assert_others_got(TR_ERR_PEER);
        assert_error(RUN_MISHAP(TASK_FAILS), TR_ERR_KERNEL, "gave up after 3 tries");
        assert_ptr_equal(strstr(tr_error(NULL), "kernel \"give_up\" (rank 1, "), tr_error(NULL));
        assert_others_got(TR_ERR_PEER);
        assert_error(RUN_MISHAP(RETURNS_ERROR_LATER), TR_ERR_KERNEL, "gave up after 3 tries");
        assert_error(RUN_MISHAP(CLOSES), TR_ERR_STATE, "tr_close");
        assert_others_got(TR_ERR_PEER);
    }
}

/* Rank 0 fails at once. Rank 1 needs it, and ranks 2 and 3 need only each other. */
static tr_status fail_beside_others(tr_runtime *rt, void *user) {
    int rank = tr_rank(rt);
    if (rank == 0)
        return tr_refuse(rt, TR_ERR_ARGUMENT, "no such file");
    if (rank == 3)
        sleep_us(5000);
    if (rank > 1)
        TRY(meet, TR_ARGS(tr_ptr(shared.signals), tr_i64(2)));
    else if (user)
        TRY(poll_forever, TR_ARGS(tr_ptr(shared.signals + 1)));
    else
        TRY(hold, TR_ARGS(tr_ptr(shared.signals + 1)));
    shared.statuses[rank] = tr_wait(rt);
    shared.seen[rank] = strstr(tr_error(rt), "rank 0 failed: no such file") != NULL;
    return shared.statuses[rank];
}

TEST(only_those_that_need_a_failed_rank_fail) {
    FOR_ALL_PLATFORMS_AND_SEEDS(2) {
        fresh();
        assert_error(RUN_RANKS(fail_beside_others, seed == 2 ? &shared : NULL, .ranks = 4),
                     TR_ERR_ARGUMENT, "rank 0: no such file");
        assert_true(shared.statuses[1] == TR_ERR_PEER && shared.seen[1]);
        assert_true(shared.statuses[2] == TR_OK && shared.statuses[3] == TR_OK);
    }
}

/* Rank 1's wait cannot return its error, since it also waits for the rank that polls. */
static tr_status poll_for_a_failed_task(tr_runtime *rt, void *user) {
    if (tr_rank(rt) == 0) {
        TRY(poll_forever, TR_ARGS(tr_ptr(user)));
        return shared.statuses[0] = tr_wait(rt);
    }
    TRY(give_up, NO_ARGS);
    return TRY(hold, TR_ARGS(tr_ptr(user)));
}

TEST(a_poll_hears_of_an_error_that_its_peer_still_holds) {
    for (int i = 0; i < (SANITIZED ? 1 : 2); i++) {
        const tr_options options = {.platform = i ? "a5sim" : "cpu", .ranks = 2};
        assert_error(tr_run_ranks(&options, poll_for_a_failed_task, fresh()), TR_ERR_KERNEL,
                     "gave up after 3 tries");
        assert_int_equal(shared.statuses[0], TR_ERR_PEER);
    }
}

static void store_one(tr_ctx *k) {
    __atomic_store_n((int32_t *)tr_arg_ptr(k, 0), 1, __ATOMIC_SEQ_CST);
}

static tr_status store_and_end(tr_runtime *rt, void *user) {
    if (tr_rank(rt) == 0)
        return TRY(hold, TR_ARGS(tr_ptr(user)));
    sleep_us(30000);
    return TRY(store_one, TR_ARGS(tr_ptr(user)));
}

TEST(a_signal_that_a_rank_stored_before_it_ended_is_no_hang) {
    FOR_ALL_PLATFORMS_AND_SEEDS(1) assert_ok(RUN_RANKS(store_and_end, fresh(), .ranks = 2));
}

static tr_status hang_and_go_on(tr_runtime *rt, void *user) {
    TRY(hold, TR_ARGS(tr_ptr(shared.signals + 1)));
    EXPECT(tr_wait(rt) == TR_ERR_HANG);
    TRY(meet, TR_ARGS(tr_ptr(user), tr_i64(tr_rank_count(rt))));
    return TR_OK;
}

TEST(ranks_are_usable_after_a_hang) {
    FOR_ALL_PLATFORMS_AND_SEEDS(2) assert_ok(RUN_RANKS(hang_and_go_on, fresh(), .ranks = 4));
}

static tr_status outlast_the_timeout(tr_runtime *rt, void *user) {
    if (tr_rank(rt) == 1)
        return reaches(&shared.finished, 1) ? TR_OK : TR_ERR_CHECK;
    TRY(hold, TR_ARGS(tr_ptr(user)));
    tr_status status = tr_wait(rt);
    __atomic_store_n(&shared.finished, 1, __ATOMIC_RELEASE);
    return status;
}

TEST(a_wait_for_a_peer_can_time_out) {
    assert_error(
        tr_run_ranks(&(tr_options){.ranks = 2, .timeout_ms = 20}, outlast_the_timeout, fresh()),
        TR_ERR_TIMEOUT, "rank 0: timeout");
}

/* Rank 1 waits for rank 0 outside the library, so rank 0's window must grow with no world's stall.
 */
static tr_status wait_outside(tr_runtime *rt, void *user) {
    if (tr_rank(rt) == 1) {
        EXPECT(reaches(&shared.finished, 1));
        return TRY(count, TR_ARGS(tr_ptr(user)));
    }
    for (int i = 0; i < 50; i++)
        TRY(hold, TR_ARGS(tr_ptr(user)));
    __atomic_store_n(&shared.finished, 1, __ATOMIC_RELEASE);
    return TR_OK;
}

TEST(a_full_window_does_not_wait_for_a_peer_for_ever) {
    assert_ok(tr_run_ranks(&(tr_options){.ranks = 2, .task_window = 4}, wait_outside, fresh()));
}

static tr_status fill_the_memory(tr_runtime *rt, void *user) {
    if (tr_rank(rt) == 1) {
        sleep_us(50000);
        return user ? TRY(count, TR_ARGS(tr_ptr(shared.signals))) : TR_ERR_FILE;
    }
    int64_t bytes = user ? *(int64_t *)user : 1;
    for (int i = 0; i < 300; i++) {
        tr_scope_begin(rt);
        TRY(hold, TR_ARGS(tr_ptr(shared.signals), tr_out(REF(tr_new(rt, TR_U8, TR_SHAPE(bytes))))));
        tr_scope_end(rt);
    }
    return shared.statuses[0] = tr_wait(rt);
}

TEST(at_its_memory_limit_a_rank_waits_for_a_slow_peer) {
    const tr_options options = {.ranks = 2, .task_window = 4, .memory_limit = 32 << 10};
    assert_ok(tr_run_ranks(&options, fill_the_memory, (fresh(), &(int64_t){1})));
    assert_ok(tr_run_ranks(&options, fill_the_memory, (fresh(), &(int64_t){12 << 10})));
    assert_error(tr_run_ranks(&options, fill_the_memory, (fresh(), NULL)), TR_ERR_FILE, "rank 1");
    assert_int_equal(shared.statuses[0], TR_ERR_PEER);
}

RUN_TESTS(CASE(at_its_memory_limit_a_rank_waits_for_a_slow_peer),
          CASE(options_and_devices_give_the_ranks), CASE(a_notify_wakes_another_rank),
          CASE(one_seed_gives_one_run), CASE(a_late_rank_is_no_hang),
          CASE(a_hang_names_kernels_and_ranks),
          CASE(the_root_cause_is_returned_and_the_others_hear_of_it),
          CASE(only_those_that_need_a_failed_rank_fail), CASE(ranks_are_usable_after_a_hang),
          CASE(a_wait_for_a_peer_can_time_out),
          CASE(a_poll_hears_of_an_error_that_its_peer_still_holds),
          CASE(a_signal_that_a_rank_stored_before_it_ended_is_no_hang),
          CASE(a_full_window_does_not_wait_for_a_peer_for_ever))
