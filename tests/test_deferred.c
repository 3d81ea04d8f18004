/* Tasks that complete once counters have risen, and signals that are taken. */
#include "ranks.h"

enum { MANY = 10000 };

static int32_t counters[MANY], cells[MANY], consumed, early;

static void reset(void) {
    memset(counters, 0, sizeof counters);
    memset(cells, 0, sizeof cells);
    consumed = early = 0;
}

#define OPEN_EACH(...) (reset(), OPEN(.platform = platform, .seed = seed, __VA_ARGS__))

/* defer(tr_ptr(counter), value, anything...) */
static void defer(tr_ctx *k) { tr_defer(k, tr_arg_ptr(k, 0), (int32_t)tr_arg_i64(k, 1)); }

/* consume(tr_ptr(counter), value, anything...) must come after the counter has reached the value.
 */
static void consume(tr_ctx *k) {
    __atomic_fetch_add(&early, peek(tr_arg_ptr(k, 0)) < tr_arg_i64(k, 1), __ATOMIC_RELAXED);
    __atomic_fetch_add(&consumed, 1, __ATOMIC_RELAXED);
}

static void defer_and_consume(int32_t *counter, int value, int32_t *cell) {
    SUBMIT(defer, TR_ARGS(tr_ptr(counter), tr_i64(value), tr_inout(CELL(cell))));
    SUBMIT(consume, TR_ARGS(tr_ptr(counter), tr_i64(value), tr_in(CELL(cell))));
}

static void assert_consumed(int count) {
    assert_ok(tr_wait(rt));
    assert_int_equal(consumed, count);
    assert_int_equal(early, 0);
}

TEST(the_counter_may_rise_before_or_after_the_kernel) {
    FOR_ALL_PLATFORMS_AND_SEEDS(3) {
        OPEN_EACH(.threads = (int)seed);
        counters[0] = 1;
        defer_and_consume(counters, 1, cells);
        defer_and_consume(counters + 1, 2, cells + 1);
        for (int i = 0; i < 2; i++)
            release(counters + 1);
        assert_consumed(2);
    }
}

/* A chip of one cluster has two vector cores, which two blocked kernels would hold for good. */
TEST(deferred_waits_leave_their_cores_to_the_raiser) {
    FOR_ALL_PLATFORMS_AND_SEEDS(5) {
        OPEN_EACH(.threads = 2, .clusters = 1);
        defer_and_consume(counters, 1, cells);
        defer_and_consume(counters, 1, cells + 1);
        release(counters);
        assert_consumed(2);
    }
}

static void raise_one_by_one(tr_ctx *k) {
    for (int i = 0; i < tr_arg_i64(k, 0); i++)
        tr_notify(k, counters + i * tr_arg_i64(k, 1), TR_ADD, 1);
}

TEST(ten_thousand_wait_at_once) {
    FOR_ALL_PLATFORMS_AND_SEEDS(2) {
        OPEN_EACH(.threads = (int)seed, .unchecked = SANITIZED);
        bool has_own_counter = seed == 2;
        for (int i = 0; i < MANY; i++)
            defer_and_consume(counters + (has_own_counter ? i : 0), has_own_counter ? 1 : MANY - i,
                              cells + i);
        SUBMIT(raise_one_by_one, TR_ARGS(tr_i64(MANY), tr_i64(has_own_counter)));
        assert_consumed(MANY);
    }
}

/* Every kernel of every block defers on two counters of its own. */
static void defer_each(tr_ctx *k) {
    int own = (int)__atomic_fetch_add(cells + 1, 2, __ATOMIC_RELAXED);
    tr_defer(k, counters + own, 1);
    tr_barrier(k);
    tr_defer(k, counters + own + 1, 1);
}

TEST(every_block_adds_its_conditions) {
    static const tr_kernel cube = {.fn = defer_each, .core = TR_CUBE}, vector = {.fn = defer_each};
    FOR_ALL_PLATFORMS_AND_SEEDS(4) {
        OPEN_EACH(.threads = (int)seed);
        tr_task spec = {.kernel = &vector, .blocks = 15, TR_ARGS(tr_inout(CELL(cells)))};
        const tr_mix all_three = {&cube, {&vector, &vector}};
        if (seed % 2)
            spec = (tr_task){.mix = &all_three, .blocks = 5, .args = spec.args, .arg_count = 1};
        assert_ok(tr_submit(rt, &spec));
        SUBMIT(consume, TR_ARGS(tr_ptr(counters + 29), tr_i64(1), tr_in(CELL(cells))));
        SUBMIT(raise_one_by_one, TR_ARGS(tr_i64(29), tr_i64(1)));
        release(counters + 29);
        assert_consumed(1);
    }
}

static void defer_on_param(tr_ctx *k) {
    tr_defer(k, counters + tr_arg_i64(k, 0), (int32_t)tr_arg_i64(k, 1));
}

static void consume_param(tr_ctx *k) {
    early += peek(counters + tr_arg_i64(k, 0)) < tr_arg_i64(k, 1);
    consumed++;
}

/* On `cpu` the whole chain is one task, which must stop behind each kernel that defers. */
TEST(a_replayed_chain_stops_where_it_defers) {
    enum { LINKS = 4, REPLAYS = 30 };
    FOR_ALL_PLATFORMS_AND_SEEDS(3) {
        OPEN_EACH(.threads = (int)seed);
        tr_graph *graph;
        assert_ok(tr_record_begin(rt, TR_PARAMS(tr_i64(0))));
        for (int link = 0; link < LINKS; link++) {
            SUBMIT(defer_on_param, TR_ARGS(tr_i64(link), tr_param(0), tr_inout(CELL(cells))));
            if (link < LINKS - 1)
                SUBMIT(consume_param, TR_ARGS(tr_i64(link), tr_param(0), tr_inout(CELL(cells))));
        }
        assert_ok(tr_record_end(rt, &graph));
        for (int i = 1; i <= REPLAYS; i++) {
            assert_ok(tr_replay(rt, graph, TR_PARAMS(tr_i64(i))));
            SUBMIT(consume_param, TR_ARGS(tr_i64(LINKS - 1), tr_i64(i), tr_inout(CELL(cells))));
            for (int link = 0; link < LINKS; link++)
                release(counters + link);
            if (i % 4)
                assert_consumed(i * LINKS);
        }
        assert_consumed(REPLAYS * LINKS);

        assert_ok(tr_replay(rt, graph, TR_PARAMS(tr_i64(REPLAYS + 1))));
        assert_error(tr_wait(rt), TR_ERR_HANG, "has deferred");
        assert_consumed(REPLAYS * LINKS);
    }
}

/* step(its number, the counter that it needs) keeps a tally that shows the order. */
static void step(tr_ctx *k) {
    early += *arg_i32(k, 2) != tr_arg_i64(k, 0) || peek(counters) < cells[1];
    ++*arg_i32(k, 2);
    cells[1] = (int32_t)tr_arg_i64(k, 1);
    tr_defer(k, counters, cells[1]);
}

TEST(a_tiny_task_may_defer_inside_tr_submit) {
    FOR_THREADS {
        reset();
        OPEN(.threads = threads);
        enum { STRETCH = 20000 / SLOWDOWN };
        for (int i = 0, raised = 0; i < 4 * STRETCH; i++) {
            SUBMIT(step, TR_ARGS(tr_i64(i), tr_i64((i + 10) / STRETCH), tr_inout(CELL(cells))));
            if ((i + 1) / STRETCH > raised)
                tr_raise(rt, counters, TR_SET, ++raised);
        }
        assert_consumed(0);
        assert_int_equal(cells[0], 4 * STRETCH);
    }
}

static void defer_and_give_up(tr_ctx *k) {
    defer(k);
    give_up(k);
}

TEST(a_run_that_ends_with_waits_pending_leaves_nothing) {
    FOR_ALL_PLATFORMS_AND_SEEDS(2) {
        OPEN_EACH(.threads = (int)seed, .task_window = 4);
        for (int i = 0; i < 65; i++)
            defer_and_consume(counters, 3, cells + i);
        SUBMIT(count, TR_ARGS(tr_ptr(counters)));
        assert_error(tr_wait(rt), TR_ERR_HANG, "kernel \"defer\" (submitted at ");
        assert_message("has deferred at " __FILE__);
        assert_message("the counter at byte 0 of argument 0 to be >= 3; it is 1");
        assert_message("and 61 more");

        SUBMIT(defer_and_give_up, TR_ARGS(tr_ptr(counters), tr_i64(3), tr_inout(CELL(cells))));
        TRY(consume, TR_ARGS(tr_ptr(counters), tr_i64(3), tr_in(CELL(cells))));
        assert_error(tr_wait(rt), TR_ERR_KERNEL, "gave up");

        for (int i = 0; i < 65; i++)
            defer_and_consume(counters, 3, cells + i);
        tr_cancel(rt);
        assert_error(tr_wait(rt), TR_ERR_INTERRUPTED, "tr_cancel");

        tr_raise(rt, counters, TR_SET, 3);
        for (int i = 0; i < 65; i++)
            defer_and_consume(counters + 1, 1, cells + i);
        release(counters + 1);
        assert_consumed(65);
    }
}

/* ---- tr_take ---- */

/* take(tr_ptr(signal), count, anything...) */
static void take(tr_ctx *k) {
    tr_take(k, tr_arg_ptr(k, 0), (int32_t)tr_arg_i64(k, 1));
    __atomic_fetch_add(&consumed, (int32_t)tr_arg_i64(k, 1), __ATOMIC_RELAXED);
}

static void await_empty(tr_ctx *k) { tr_await(k, tr_arg_ptr(k, 0), TR_EQ, 0); }

TEST(takers_get_just_what_was_added) {
    FOR_ALL_PLATFORMS_AND_SEEDS(4) {
        OPEN_EACH(.threads = (int)seed);
        SUBMIT(take, TR_ARGS(tr_ptr(counters), tr_i64(3)), .blocks = 10);
        SUBMIT(count, TR_ARGS(tr_ptr(counters)), .blocks = 29);
        assert_error(tr_wait(rt), TR_ERR_HANG, "to be >= 3; it is 2");
        assert_int_equal(consumed, 27);

        SUBMIT(await_empty, TR_ARGS(tr_ptr(counters)));
        SUBMIT(take, TR_ARGS(tr_ptr(counters), tr_i64(2)));
        assert_consumed(29);
    }
}

static void await_fall(tr_ctx *k) {
    tr_await(k, tr_arg_ptr(k, 0), TR_LT, 0);
    __atomic_fetch_add(&consumed, 1, __ATOMIC_RELAXED);
}

/* The submitter stays out of the library, whose waits would find a wakeup that had been lost. */
TEST(a_raise_wakes_its_own_waiters_among_many) {
    enum { BUSY_EVERY = 50, TAKERS = 3, BATCH = 500, COPRIME = 7919 };
    reset();
    OPEN(.threads = 2);
    for (int i = 0; i < MANY; i++) {
        defer_and_consume(counters + i, 1, cells + i);
        for (int taker = 0; taker < TAKERS && i % BUSY_EVERY == 0; taker++)
            SUBMIT(take, TR_ARGS(tr_ptr(counters + i), tr_i64(1)));
        if (i % BUSY_EVERY == 0)
            SUBMIT(await_fall, TR_ARGS(tr_ptr(counters + i)));
    }
    int expected = 0;
    for (int raised = 1; raised <= MANY; raised++) {
        const int i = raised * COPRIME % MANY, takers = i % BUSY_EVERY ? 0 : TAKERS;
        tr_raise(rt, counters + i, TR_ADD, 1 + takers);
        expected += 1 + takers;
        if (raised % BATCH == 0)
            assert_true(reaches(&consumed, expected));
    }
    for (int i = 0; i < MANY; i += BUSY_EVERY, expected++)
        tr_raise(rt, counters + i, TR_SET, -1);
    assert_true(reaches(&consumed, expected));
    assert_consumed(expected);
}

enum { ROUNDS = 50 };

static void signal_and_take(tr_ctx *k) {
    tr_notify(k, counters + 1 - tr_my_rank(k), TR_ADD, INT32_MAX / 4);
    tr_take(k, counters + tr_my_rank(k), INT32_MAX / 4);
}

static tr_status replay_rounds(tr_runtime *rt, void *user) {
    (void)user;
    tr_graph *round;
    tr_record_begin(rt, NULL, 0);
    TRY(signal_and_take, TR_ARGS(tr_inout(CELL(cells + tr_rank(rt)))));
    TRY(increment, TR_ARGS(tr_inout(CELL(cells + tr_rank(rt)))));
    EXPECT(tr_record_end(rt, &round) == TR_OK);
    for (int i = 0; i < ROUNDS; i++)
        tr_replay(rt, round, NULL, 0);
    return TR_OK;
}

TEST(a_taken_signal_serves_every_replay_and_never_wraps) {
    FOR_ALL_PLATFORMS_AND_SEEDS(3) {
        reset();
        assert_ok(RUN_RANKS(replay_rounds, NULL, .ranks = 2, .threads = (int)seed));
        assert_true(cells[0] == ROUNDS && cells[1] == ROUNDS && !counters[0] && !counters[1]);
    }
}

/* defer_twice(counter, value, other counter, fails) */
static void defer_twice(tr_ctx *k) {
    tr_defer(k, tr_arg_ptr(k, 0), (int32_t)tr_arg_i64(k, 1));
    tr_defer(k, tr_arg_ptr(k, 2), 1 + tr_block(k));
    if (tr_arg_i64(k, 3) && tr_block(k) == 1)
        give_up(k);
}

/* Their waiters lie all over the others' heaps, and on top of some. */
TEST(failing_tasks_take_only_their_own_waiters_away) {
    enum { TASKS = 6000 / SLOWDOWN, SHARED = 700 };
    static int32_t shared[SHARED], done[TASKS];
    static tr_task_id ids[TASKS];
    FOR_THREADS {
        OPEN(.threads = threads);
        memset(shared, 0, sizeof shared);
        memset(done, 0, sizeof done);
        for (int i = 0; i < TASKS; i++) {
            SUBMIT(defer_twice, .blocks = 2, .id = &ids[i],
                   TR_ARGS(tr_ptr(shared), tr_i64(between(1, 99)), tr_ptr(shared + below(SHARED)),
                           tr_i64(i % 3 == 0)));
            SUBMIT(count, TR_ARGS(tr_ptr(done + i)), TR_AFTER(ids[i]));
        }
        for (int i = 0; i < TASKS; i += 3)
            assert_error(tr_wait_task(rt, ids[i]), TR_ERR_KERNEL, "gave up");
        for (int i = 0; i < SHARED; i++)
            tr_raise(rt, shared + i, TR_SET, 99);
        assert_error(tr_wait(rt), TR_ERR_KERNEL, "gave up");
        for (int i = 0; i < TASKS; i++)
            assert_int_equal(done[i], i % 3 != 0);
    }
}

TEST(bad_operands_fail_the_task) {
    OPEN(.threads = 1);
    SUBMIT(take, TR_ARGS(tr_ptr(counters), tr_i64(-1)));
    assert_error(tr_wait(rt), TR_ERR_KERNEL, "a count of 0 or more, not -1");
    SUBMIT(take, TR_ARGS(tr_ptr(NULL), tr_i64(1)));
    assert_error(tr_wait(rt), TR_ERR_KERNEL, "tr_take at");
    SUBMIT(defer, TR_ARGS(tr_ptr((char *)counters + 1), tr_i64(1)));
    assert_error(tr_wait(rt), TR_ERR_KERNEL, "needs an aligned int32_t");
}

RUN_TESTS(CASE(the_counter_may_rise_before_or_after_the_kernel),
          CASE(deferred_waits_leave_their_cores_to_the_raiser), CASE(ten_thousand_wait_at_once),
          CASE(every_block_adds_its_conditions), CASE(a_replayed_chain_stops_where_it_defers),
          CASE(a_tiny_task_may_defer_inside_tr_submit),
          CASE(a_run_that_ends_with_waits_pending_leaves_nothing),
          CASE(takers_get_just_what_was_added), CASE(a_raise_wakes_its_own_waiters_among_many),
          CASE(a_taken_signal_serves_every_replay_and_never_wraps),
          CASE(failing_tasks_take_only_their_own_waiters_away), CASE(bad_operands_fail_the_task))
