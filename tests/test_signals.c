/* Kernels that block: signals, barriers and sync_start. */
#include "harness.h"

#include <pthread.h>

TEST(waiters_give_up_their_workers_to_a_later_task) {
    FOR_THREADS {
        OPEN(.threads = threads);
        int32_t counter = 0;
        for (int i = 0; i < 2 * threads; i++)
            SUBMIT(hold, TR_ARGS(tr_ptr(&counter), tr_nodep(CELL(&counter))));
        SUBMIT(count, TR_ARGS(tr_ptr(&counter), tr_nodep(CELL(&counter))));
        assert_ok(tr_wait(rt));
    }
}

TEST(many_blocks_and_tasks_can_wait_for_each_other) {
    const int counts[] = {48, SANITIZED ? 300 : 2000};
    FOR_THREADS {
        for (int i = 0; i < LENGTH(counts); i++) {
            OPEN(.threads = threads, .task_window = 4);
            int32_t blocks = 0, tasks = 0, n = counts[i];
            SUBMIT(meet, TR_ARGS(tr_ptr(&blocks), tr_i64(n)), .blocks = n);
            assert_ok(tr_wait(rt));
            for (int task = 0; task < n; task++)
                SUBMIT(meet, TR_ARGS(tr_ptr(&tasks), tr_i64(n)));
            assert_ok(tr_wait(rt));
            assert_true(blocks == n && tasks == n);
            assert_in_range(tr_get_stats(rt).task_window, n, 4 * n);
        }
    }
}

/* try_compare(tr_ptr(signal), compare, tr_ptr(passed)) compares with 5. */
static void try_compare(tr_ctx *k) {
    tr_compare compare = (tr_compare)tr_arg_i64(k, 1);
    tr_await(k, tr_arg_ptr(k, 0), compare, 5);
    *(bool *)tr_arg_ptr(k, 2) = tr_test(k, tr_arg_ptr(k, 0), compare, 5);
}

static void set(tr_ctx *k) { tr_notify(k, tr_arg_ptr(k, 0), TR_SET, (int32_t)tr_arg_i64(k, 1)); }

TEST(a_wait_ends_exactly_when_its_comparison_holds) {
    OPEN(.threads = 1);
    const int32_t blocking[] = {0, 5, 0, 0, 9, 9}, values[] = {-7, 4, 5, 6};
    for (tr_compare compare = TR_EQ; compare <= TR_LE; compare++)
        for (int i = 0; i < LENGTH(values); i++) {
            int32_t signal = blocking[compare], v = values[i];
            const bool wanted[] = {v == 5, v != 5, v > 5, v >= 5, v < 5, v <= 5};
            bool passed = false;
            SUBMIT(try_compare, TR_ARGS(tr_ptr(&signal), tr_i64(compare), tr_ptr(&passed)));
            SUBMIT(set, TR_ARGS(tr_ptr(&signal), tr_i64(v)));
            assert_error(tr_wait(rt), wanted[compare] ? TR_OK : TR_ERR_HANG, "");
            assert_int_equal(passed, wanted[compare]);
        }
}

enum { LAPS = 2000 / SLOWDOWN };

/* The blocks pass a turn round, and each adds to a plain word while the turn is its own. */
static void relay(tr_ctx *k) {
    int32_t *turn = tr_arg_ptr(k, 0), *word = tr_arg_ptr(k, 1), blocks = tr_block_count(k);
    for (int32_t mine = tr_block(k); mine < LAPS * blocks; mine += blocks) {
        tr_await(k, turn, TR_EQ, mine);
        if ((*word)++ != mine)
            tr_fail(k, "turn %d came out of order", mine);
        tr_notify(k, turn, TR_ADD, 1);
    }
}

TEST(a_signal_carries_earlier_writes_and_is_never_lost) {
    FOR_THREADS {
        OPEN(.threads = threads);
        int32_t turns[2] = {0}, words[2] = {0};
        for (int i = 0; i < 2; i++)
            SUBMIT(relay, TR_ARGS(tr_ptr(turns + i), tr_ptr(words + i)), .blocks = 2 + 5 * i);
        assert_ok(tr_wait(rt));
        assert_true(words[0] == 2 * LAPS && words[1] == 7 * LAPS);
    }
}

enum { RAISES = 500 };
static int32_t question, answer;

static void reply(tr_ctx *k) {
    for (int i = 1; i <= RAISES; i++) {
        tr_await(k, &question, TR_GE, i);
        tr_notify(k, &answer, TR_ADD, 1);
    }
}

static void *ask(void *unused) {
    for (int i = 0; i < RAISES && reaches(&answer, i); i++)
        tr_raise(rt, &question, TR_ADD, 1);
    return unused;
}

TEST(any_thread_may_raise_a_signal_while_the_submitter_works) {
    FOR_THREADS {
        OPEN(.threads = threads);
        question = answer = 0;
        pthread_t asker;
        assert_int_equal(pthread_create(&asker, NULL, ask, NULL), 0);
        SUBMIT(reply, NO_ARGS);
        for (int i = 0; i < 20000; i++)
            SUBMIT(nothing, NO_ARGS);
        pthread_join(asker, NULL);
        assert_ok(tr_wait(rt));
        assert_int_equal(answer, RAISES);
    }
}

TEST(a_signal_set_by_a_plain_write_is_found_before_a_hang_is_declared) {
    OPEN(.threads = 1);
    int32_t signal = 0;
    SUBMIT(hold, TR_ARGS(tr_ptr(&signal)));
    SUBMIT(fill, TR_ARGS(tr_nodep(CELL(&signal)), tr_i64(1)));
    assert_ok(tr_wait(rt));
}

TEST(a_bad_raise_is_an_error) {
    OPEN(0);
    int32_t signal = 0;
    tr_raise(rt, NULL, TR_SET, 1);
    assert_error(tr_wait(rt), TR_ERR_ARGUMENT, "tr_raise");
    tr_raise(rt, &signal, (tr_update)5, 1);
    assert_error(tr_wait(rt), TR_ERR_ARGUMENT, "tr_raise");
    assert_int_equal(signal, 0);
}

/* Each block takes its neighbour's number, 21 times over. */
static void rotate(tr_ctx *k) {
    int32_t *cells = arg_i32(k, 0);
    for (int i = 0; i < 21; i++) {
        int32_t next = cells[(tr_block(k) + 1) % tr_block_count(k)];
        tr_barrier(k);
        cells[tr_block(k)] = next;
        tr_barrier(k);
    }
}

TEST(barriers_work_for_any_number_of_blocks_with_or_without_sync_start) {
    const int counts[] = {1, 2, 3, 48};
    FOR_THREADS {
        OPEN(.threads = threads, .task_window = 4);
        int32_t cells[8][48];
        for (int t = 0; t < 8; t++) {
            for (int i = 0; i < 48; i++)
                cells[t][i] = i;
            SUBMIT(rotate, TR_ARGS(tr_inout(REF(tr_wrap(cells[t], TR_I32, TR_SHAPE(48))))),
                   .blocks = counts[t / 2], .sync_start = t % 2);
        }
        assert_ok(tr_wait(rt));
        for (int t = 0; t < 8; t++)
            for (int i = 0; i < counts[t / 2]; i++)
                assert_int_equal(cells[t][i], (i + 21) % counts[t / 2]);
    }
}

static void occupy(tr_ctx *k) {
    count(k);
    sleep_us(20000);
}

TEST(a_sync_start_task_gets_through_beside_a_long_block) {
    FOR_THREADS {
        OPEN(.threads = threads);
        int32_t started = 0, met = 0;
        SUBMIT(occupy, TR_ARGS(tr_ptr(&started)));
        assert_true(reaches(&started, 1));
        SUBMIT(meet, TR_ARGS(tr_ptr(&met), tr_i64(threads)), .blocks = threads, .sync_start = true);
        assert_ok(tr_wait(rt));
        assert_int_equal(met, threads);
    }
}

/* The last block returns, or fails, while the others wait for it. */
static void desert(tr_ctx *k) {
    if (tr_block(k) + 1 < tr_block_count(k))
        tr_barrier(k);
    else if (tr_arg_i64(k, 0))
        give_up(k);
}

TEST(a_barrier_that_a_block_skips_is_a_hang) {
    FOR_THREADS {
        OPEN(.threads = threads);
        SUBMIT(desert, TR_ARGS(tr_i64(false)), .blocks = 4);
        assert_error(tr_wait(rt), TR_ERR_HANG, "3 of 4 blocks");
    }
}

TEST(a_failed_block_frees_its_siblings_from_the_barrier_and_harms_no_other_task) {
    FOR_THREADS {
        OPEN(.threads = threads);
        int32_t gate, bystander = 0;
        tr_task_id gang, slow = closed_gate(&gate);
        SUBMIT(count, TR_ARGS(tr_ptr(&bystander)), TR_AFTER(slow));
        SUBMIT(desert, TR_ARGS(tr_i64(true)), .blocks = 4, .id = &gang);
        assert_error(tr_wait_task(rt, gang), TR_ERR_KERNEL, "gave up");
        release(&gate);
        assert_error(tr_wait(rt), TR_ERR_KERNEL, "gave up");
        assert_int_equal(bystander, 1);
    }
}

/* take_turn(tr_ptr(signal), compare, value, step) */
static void take_turn(tr_ctx *k) {
    tr_await(k, tr_arg_ptr(k, 0), (tr_compare)tr_arg_i64(k, 1), (int32_t)tr_arg_i64(k, 2));
    tr_notify(k, tr_arg_ptr(k, 0), TR_ADD, (int32_t)tr_arg_i64(k, 3));
}

TEST(waiters_for_different_values_each_get_their_turn) {
    enum { N = 501 };
    static const struct {
        tr_compare compare;
        int step, offset;
    } kinds[] = {{TR_EQ, 1, 0},  {TR_GE, 1, 0},  {TR_GT, 1, -1},
                 {TR_EQ, -1, 0}, {TR_LE, -1, 0}, {TR_LT, -1, 1}};
    OPEN(.threads = 2, .stack_bytes = 64 << 10);
    for (int kind = 0; kind < LENGTH(kinds); kind++) {
        int32_t turn = 0, step = kinds[kind].step;
        for (int i = 1; i <= N / SLOWDOWN; i++) /* scrambled, with turn 0 last */
            SUBMIT(take_turn, TR_ARGS(tr_ptr(&turn), tr_i64(kinds[kind].compare),
                                      tr_i64(i * 7 % (N / SLOWDOWN) * step + kinds[kind].offset),
                                      tr_i64(step)));
        assert_ok(tr_wait(rt));
        assert_int_equal(turn, N / SLOWDOWN * step);
    }
}

RUN_TESTS(CASE(waiters_for_different_values_each_get_their_turn),
          CASE(waiters_give_up_their_workers_to_a_later_task),
          CASE(many_blocks_and_tasks_can_wait_for_each_other),
          CASE(a_wait_ends_exactly_when_its_comparison_holds),
          CASE(a_signal_carries_earlier_writes_and_is_never_lost),
          CASE(any_thread_may_raise_a_signal_while_the_submitter_works),
          CASE(a_signal_set_by_a_plain_write_is_found_before_a_hang_is_declared),
          CASE(a_bad_raise_is_an_error),
          CASE(barriers_work_for_any_number_of_blocks_with_or_without_sync_start),
          CASE(a_sync_start_task_gets_through_beside_a_long_block),
          CASE(a_barrier_that_a_block_skips_is_a_hang),
          CASE(a_failed_block_frees_its_siblings_from_the_barrier_and_harms_no_other_task))
