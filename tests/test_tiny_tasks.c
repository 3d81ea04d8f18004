/* In a long stream of tiny tasks, the runtime may take to running them as they are submitted.
 * Nothing may show that, whatever interrupts the stream. */
#include "harness.h"

enum { CELLS = 8, SPARE = CELLS - 1 /* left to tasks that fail */ };
typedef enum twist { PLAIN, BLOCKS, FAILS, IS_SLOW, CALLS_RUNTIME } twist;

static uint32_t cells[CELLS], model[CELLS];
static tr_tensor views[CELLS];
static int32_t gate;
static tr_status wanted;
static tr_graph *graph;

static uint32_t stirred(uint32_t to, uint32_t from) {
    return (to ^ to >> 15) * 0x2c1b3c6dU + from + 1;
}

/* stir(to, from, twist) */
static void stir(tr_ctx *k) {
    int64_t how = tr_arg_i64(k, 2);
    if (how == BLOCKS) {
        tr_await(k, &gate, TR_GE, 1);
        tr_notify(k, &gate, TR_ADD, -1);
    }
    if (how == FAILS)
        give_up(k);
    if (how == IS_SLOW)
        sleep_us(2500);
    if (how == CALLS_RUNTIME)
        tr_wait(rt);
    uint32_t *to = tr_arg_tensor(k, 0)->data, *from = tr_arg_tensor(k, 1)->data;
    if (tr_block(k) == tr_block_count(k) - 1)
        *to = stirred(*to, *from);
}

static void stir_by_another_name(tr_ctx *k) { stir(k); }

static const tr_kernel kernels[] = {{.name = "stir", .fn = stir},
                                    {.name = "other", .fn = stir_by_another_name}};

#define STIR(to, from, how) TR_ARGS(tr_inout(to), tr_in(from), how)

static void plain_tasks(int n) {
    for (int i = 0; i < n; i++) {
        uint32_t bits = (uint32_t)random_bits(), to = bits % SPARE, from = (bits >> 8) % SPARE;
        if (tr_submit(rt, &(tr_task){kernels, STIR(views + to, views + from, tr_i64(PLAIN))}))
            FAIL("%s", tr_error(rt));
        model[to] = stirred(model[to], model[from]);
    }
}

static void open_gate_later(void) {
    plain_tasks(PICK(0, 3, 100, 3000));
    if (one_in(2))
        tr_raise(rt, &gate, TR_ADD, 1);
    else
        SUBMIT(count, TR_ARGS(tr_ptr(&gate)));
}

static void unusual_task(void) {
    twist how = (twist)PICK(PLAIN, PLAIN, BLOCKS, BLOCKS, IS_SLOW);
    tr_task_id id;
    tr_predicate even_odds = {views + 2, TR_GT, INT32_MAX};
    tr_task task = {kernels + one_in(4),
                    STIR(views, views + 1, tr_i64(how)),
                    .when = how == PLAIN && one_in(2) ? &even_odds : NULL,
                    .id = one_in(4) ? &id : NULL,
                    .blocks = how == PLAIN ? PICK(1, 1, 3) : 1,
                    .sync_start = one_in(4)};
    assert_ok(tr_submit(rt, &task));
    if (!task.when || model[2] > INT32_MAX)
        model[0] = stirred(model[0], model[1]);
    if (how == BLOCKS)
        open_gate_later();
}

static void through_a_scope(void) {
    twist how = one_in(3) ? BLOCKS : PLAIN;
    assert_ok(tr_scope_begin(rt));
    tr_tensor t = tr_new(rt, TR_U32, TR_SHAPE(1));
    assert_ok(tr_write(rt, &t, &model[3]));
    assert_ok(tr_submit(rt, &(tr_task){kernels, STIR(&t, views, tr_i64(how))}));
    assert_ok(tr_submit(rt, &(tr_task){kernels, STIR(views + 1, &t, tr_i64(PLAIN))}));
    assert_ok(tr_scope_end(rt));
    model[1] = stirred(model[1], stirred(model[3], model[0]));
    if (how == BLOCKS)
        open_gate_later();
}

/* Three tasks in a chain, with the twist in the middle; then two side by side. */
static void record(void) {
    const tr_tensor *to = views + SPARE;
    assert_ok(tr_record_begin(rt, TR_PARAMS(tr_inout(to), tr_i64(PLAIN))));
    for (int i = 0; i < 3; i++)
        assert_ok(
            tr_submit(rt, &(tr_task){kernels, STIR(to, to, i == 1 ? tr_param(1) : tr_i64(PLAIN))}));
    for (int i = 4; i < 6; i++)
        assert_ok(tr_submit(rt, &(tr_task){kernels, STIR(views + i, to, tr_i64(PLAIN))}));
    assert_ok(tr_record_end(rt, &graph));
}

static void replays(void) {
    for (int left = PICK(1, 1, 1000); left > 0; left--) {
        int to = below(4);
        twist how = left == 1 && one_in(2) ? BLOCKS : PLAIN;
        assert_ok(tr_replay(rt, graph, TR_PARAMS(tr_inout(views + to), tr_i64(how))));
        for (int i = 0; i < 3; i++)
            model[to] = stirred(model[to], model[to]);
        for (int i = 4; i < 6; i++)
            model[i] = stirred(model[i], model[to]);
        if (how == BLOCKS)
            open_gate_later();
    }
}

static void assert_all_done(void) {
    assert_error(tr_wait(rt), wanted, "");
    assert_memory_equal(cells, model, sizeof cells);
    wanted = TR_OK;
}

static void failure(void) {
    tr_tensor *spare = views + SPARE;
    twist how = (twist)PICK(FAILS, FAILS, CALLS_RUNTIME, BLOCKS);
    wanted = how == FAILS ? TR_ERR_KERNEL : how == BLOCKS ? TR_ERR_HANG : TR_ERR_STATE;
    bool in_replay = how == FAILS && one_in(2);
    if (in_replay)
        assert_ok(tr_replay(rt, graph, TR_PARAMS(tr_inout(spare), tr_i64(FAILS))));
    else
        assert_ok(tr_submit(rt, &(tr_task){kernels, STIR(spare, spare, tr_i64(how))}));
    if (how == CALLS_RUNTIME || in_replay) /* these do get as far as one stir */
        model[SPARE] = stirred(model[SPARE], model[SPARE]);
    if (!in_replay)
        plain_tasks(PICK(0, 3000));
    for (int i = PICK(1, 3000); i > 0; i--) /* none of these may run */
        assert_ok(tr_submit(rt, &(tr_task){kernels, STIR(spare, spare, tr_i64(PLAIN))}));
    assert_all_done();
}

static void read_a_cell(void) {
    uint32_t seen;
    assert_ok(tr_read(rt, views, &seen));
    assert_int_equal(seen, model[0]);
}

static void stream_round(void) {
    static void (*const interruptions[])(void) = {unusual_task,    unusual_task, unusual_task,
                                                  through_a_scope, replays,      read_a_cell};
    OPEN(.threads = PICK(1, 2, 2, 4), .task_window = PICK(4, 64, 0, 0), .heap_bytes = 1);
    for (int i = 0; i < CELLS; i++) {
        cells[i] = model[i] = (uint32_t)random_bits();
        views[i] = tr_wrap(cells + i, TR_U32, TR_SHAPE(1));
    }
    gate = 0;
    wanted = TR_OK;
    record();
    for (int i = 0; i < 6; i++) {
        plain_tasks(PICK(2000, 12000, 12000));
        interruptions[below(LENGTH(interruptions))]();
        if (one_in(2))
            read_a_cell();
    }
    plain_tasks(12000);
    failure();
    plain_tasks(3000);
    assert_all_done();
}

TEST(any_interruption_keeps_the_sequential_result) { run_rounds(120 / SLOWDOWN, stream_round); }

static void linger_on_request(tr_ctx *k) {
    if (tr_arg_i64(k, 1)) {
        int32_t *running = tr_arg_ptr(k, 0);
        if (__atomic_add_fetch(running, 1, __ATOMIC_RELAXED) > 1)
            __atomic_store_n(&gate, 1, __ATOMIC_RELAXED);
        sleep_us(200);
        __atomic_sub_fetch(running, 1, __ATOMIC_RELAXED);
    }
}

TEST(a_kernel_that_turns_slow_is_shared_out_again) {
    OPEN(.threads = 2);
    int32_t running = 0;
    gate = 0;
    for (int i = 0; i < 50000; i++)
        SUBMIT(linger_on_request, TR_ARGS(tr_ptr(&running), tr_i64(false)));
    int tasks = 50000;
    for (; tasks < 70000 && !peek(&gate); tasks++) /* until two have run at once */
        SUBMIT(linger_on_request, TR_ARGS(tr_ptr(&running), tr_i64(true)));
    assert_ok(tr_wait(rt));
    assert_int_equal(gate, 1);
    assert_int_equal(tr_worker_calls(rt, 0) + tr_worker_calls(rt, 1), tasks);
    assert_int_equal(tr_get_stats(rt).tasks, tasks);
}

RUN_TESTS(RANDOM_CASE(any_interruption_keeps_the_sequential_result),
          CASE(a_kernel_that_turns_slow_is_shared_out_again))
