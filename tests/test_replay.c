/* Recording a graph once, and replaying it with other tensors and values. */
#include "harness.h"

static int32_t gate;
static tr_graph *graph;

#define RECORD(...) assert_ok(tr_record_begin(rt, __VA_ARGS__))
#define END() assert_ok(tr_record_end(rt, &graph))
#define REPLAY(...) assert_ok(tr_replay(rt, graph, __VA_ARGS__))

static tr_tensor row_of(int32_t *data, int length) {
    return tr_wrap(data, TR_I32, TR_SHAPE(length));
}

TEST(nothing_runs_until_a_replay) {
    FOR_THREADS {
        OPEN(.threads = threads, .task_window = 4);
        int32_t cells[50] = {0};
        RECORD(NULL, 0);
        for (int i = 0; i < 1000; i++)
            SUBMIT(increment, TR_ARGS(tr_inout(CELL(cells + i % 50))));
        END();
        assert_ok(tr_wait(rt));
        assert_true(cells[0] == 0 && tr_get_stats(rt).tasks == 0);
        for (int i = 0; i < 3; i++)
            REPLAY(NULL, 0);
        tr_graph_free(rt, graph); /* waits */
        for (int i = 0; i < 50; i++)
            assert_int_equal(cells[i], 60);
        assert_int_equal(tr_get_stats(rt).tasks, 3000);
        tr_graph_free(rt, NULL);
        assert_ok(tr_wait(rt));
    }
}

typedef struct digits {
    int32_t unused[20], hundreds;
} digits;

static void add_values(tr_ctx *k) {
    *(int32_t *)tr_arg_ptr(k, 0) += (int32_t)(tr_arg_i64(k, 1) + 10 * (int)tr_arg_f64(k, 2)) +
                                    100 * tr_arg_struct(k, 3, digits)->hundreds;
}

TEST(only_declared_values_are_rebound) {
    OPEN(0);
    int32_t results[3] = {0}, fixed = 0;
    digits d = {.hundreds = 9};
    tr_task_id id;
    gate = 0;
    RECORD(TR_PARAMS(tr_struct(&d), tr_f64(9), tr_i64(9), tr_ptr(NULL)));
    SUBMIT(hold, TR_ARGS(tr_ptr(&gate)), .id = &id);
    SUBMIT(add_values, TR_ARGS(tr_param(3), tr_param(2), tr_param(1), tr_param(0)), TR_AFTER(id));
    SUBMIT(add_values, TR_ARGS(tr_ptr(&fixed), tr_i64(9), tr_f64(9), tr_struct(&d)));
    END();
    for (int i = 0; i < 3; i++) { /* all are queued before the first has run */
        d.hundreds = i;
        REPLAY(
            TR_PARAMS(tr_struct(&d), tr_f64(i + 1), tr_i64(i == 1 ? 3 : 9), tr_ptr(results + i)));
    }
    release(&gate);
    assert_ok(tr_wait(rt));
    assert_memory_equal(results, ((int32_t[]){19, 123, 239}), sizeof results);
    assert_int_equal(fixed, 3 * 999);
}

TEST(views_and_predicates_move_with_a_strided_parameter) {
    OPEN(0);
    int32_t data[3][8] = {{[4] = 1}};
    tr_tensor m = tr_wrap(data, TR_I32, TR_SHAPE(3, 8)), left = tr_slice(m, 1, 0, 3);
    RECORD(TR_PARAMS(tr_inout(&left)));
    SUBMIT(fill,
           TR_ARGS(tr_out(REF(flipped(tr_transpose(box(left, 1, 2, 1, 2), 0, 1), 1))), tr_i64(5)));
    SUBMIT(increment, TR_ARGS(tr_inout(REF(tr_select(left, 1, 2)))), TR_WHEN(CELL(data), TR_EQ, 1));
    SUBMIT(increment, TR_ARGS(tr_inout(REF(tr_select(m, 1, 3))))); /* between its rows, and fixed */
    END();
    REPLAY(TR_PARAMS(tr_inout(REF(tr_slice(m, 1, 4, 7)))));
    REPLAY(TR_PARAMS(tr_inout(&left)));
    assert_ok(tr_wait(rt));
    const int32_t wanted[3][8] = {
        {0, 0, 0, 2, 1, 0, 1}, {0, 5, 5, 2, 0, 5, 6}, {0, 5, 5, 2, 0, 5, 6}};
    assert_memory_equal(data, wanted, sizeof data);
}

TEST(a_replay_is_ordered_against_the_tasks_around_it) {
    FOR_THREADS {
        for (int declared = 0; declared < 2; declared++) {
            OPEN(.threads = threads);
            int32_t x = 0, y = -1, before = 0, after = 0;
            const tr_arg params[] = {tr_in(CELL(&x)), tr_out(CELL(&y))};
            RECORD(params, 2 * declared);
            SUBMIT(sum, TR_ARGS(tr_in(CELL(&x)), tr_out(CELL(&y))));
            END();
            for (int slow_one = 0; slow_one < 2; slow_one++) {
                tr_task_id slow = closed_gate(&gate);
                SUBMIT(fill, TR_ARGS(tr_out(CELL(&x)), tr_i64(slow_one)),
                       TR_AFTER(slow_one ? slow : 0));
                SUBMIT(sum, TR_ARGS(tr_in(CELL(&y)), tr_out(CELL(&before))),
                       TR_AFTER(slow_one ? 0 : slow));
                REPLAY(params, 2 * declared);
                SUBMIT(fill, TR_ARGS(tr_out(CELL(&x)), tr_i64(9)));
                SUBMIT(sum, TR_ARGS(tr_in(CELL(&y)), tr_out(CELL(&after))));
                release(&gate);
                assert_ok(tr_wait(rt));
                assert_true(before == slow_one - 1 && after == slow_one);
            }
        }
    }
}

TEST(a_replay_adds_no_edges_to_unrelated_tasks_or_among_its_own) {
    OPEN(.task_window = 4, .heap_bytes = 1);
    int32_t met = 0, data[2][41];
    tr_tensor m = tr_wrap(data, TR_I32, TR_SHAPE(2, 41));
    tr_task_id root;
    RECORD(NULL, 0);
    SUBMIT(nothing, .id = &root);
    for (int i = 0; i < 20; i++) {
        assert_ok(tr_scope_begin(rt));
        SUBMIT(meet,
               TR_ARGS(tr_ptr(&met), tr_i64(22), tr_out(REF(tr_select(m, 1, 2 * i))),
                       tr_out(REF(tr_new(rt, TR_I8, TR_SHAPE(1))))),
               TR_AFTER(root));
        assert_ok(tr_scope_end(rt));
    }
    END();
    SUBMIT(meet, TR_ARGS(tr_ptr(&met), tr_i64(22), tr_out(REF(tr_select(m, 1, 1)))));
    REPLAY(NULL, 0);
    SUBMIT(meet, TR_ARGS(tr_ptr(&met), tr_i64(22), tr_out(REF(tr_select(m, 1, 3)))));
    assert_ok(tr_wait(rt));
}

TEST(a_recording_reuses_the_memory_of_its_scopes_and_gives_it_back) {
    OPEN(.threads = 2, .memory_limit = 4 << 20, .heap_bytes = 1 << 20);
    static int32_t results[500];
    for (int round = 0; round < 10; round++) {
        RECORD(NULL, 0);
        for (int i = 0; i < LENGTH(results); i++) {
            assert_ok(tr_scope_begin(rt));
            tr_tensor t = tr_slice(tr_new(rt, TR_I32, TR_SHAPE(1 << 15)), 0, 0, 2);
            SUBMIT(fill, TR_ARGS(tr_out(&t), tr_i64(i + round)));
            SUBMIT(sum, TR_ARGS(tr_in(&t), tr_out(CELL(results + i))));
            assert_ok(tr_scope_end(rt));
        }
        END();
        assert_in_range(tr_get_stats(rt).heap_bytes, 1 << 17, 2 << 20);
        REPLAY(NULL, 0);
        REPLAY(NULL, 0);
        tr_graph_free(rt, graph);
        for (int i = 0; i < LENGTH(results); i++)
            assert_int_equal(results[i], 2 * (i + round));
        assert_int_equal(tr_get_stats(rt).heap_bytes, 0);
    }
}

/* No two scopes want the same size, so blocks come free and are never reused. */
static tr_status record_growing_scopes(int32_t *results, int count) {
    RECORD(NULL, 0);
    for (int i = 0; i < count; i++) {
        tr_scope_begin(rt);
        tr_tensor t = tr_slice(tr_new(rt, TR_I32, TR_SHAPE((16 + 4 * i) << 10)), 0, 0, 2);
        TRY(fill, TR_ARGS(tr_out(&t), tr_i64(i)));
        TRY(sum, TR_ARGS(tr_in(&t), tr_out(CELL(results + i))));
        tr_scope_end(rt);
    }
    return tr_record_end(rt, &graph);
}

TEST(a_recording_keeps_the_blocks_that_it_does_not_reuse) {
    int32_t results[12];
    OPEN(.threads = 1, .heap_bytes = 1);
    assert_ok(record_growing_scopes(results, LENGTH(results)));
    assert_in_range(tr_get_stats(rt).heap_bytes, 1400 << 10, 3 << 20);
    REPLAY(NULL, 0);
    assert_ok(tr_wait(rt));
    for (int i = 0; i < LENGTH(results); i++)
        assert_int_equal(results[i], 2 * i);

    OPEN(.threads = 1, .memory_limit = 1 << 20);
    assert_error(record_growing_scopes(results, LENGTH(results)), TR_ERR_MEMORY, "memory_limit");
}

static void fail_on_request(tr_ctx *k) {
    if (tr_arg_i64(k, 0))
        give_up(k);
}

TEST(a_failure_inside_a_replay_stops_its_dependents_and_spoils_no_later_replay) {
    FOR_THREADS {
        OPEN(.threads = threads);
        int32_t chain = 0, beside = 0, outside = 0;
        RECORD(TR_PARAMS(tr_i64(0)));
        SUBMIT(increment, TR_ARGS(tr_inout(CELL(&chain))));
        SUBMIT(fail_on_request, TR_ARGS(tr_param(0), tr_inout(CELL(&chain))));
        SUBMIT(increment, TR_ARGS(tr_inout(CELL(&chain))));
        SUBMIT(increment, TR_ARGS(tr_inout(CELL(&beside))));
        END();
        REPLAY(TR_PARAMS(tr_i64(true)));
        REPLAY(TR_PARAMS(tr_i64(false)));
        SUBMIT(increment, TR_ARGS(tr_inout(CELL(&outside)), tr_in(CELL(&chain))));
        assert_error(tr_wait(rt), TR_ERR_KERNEL, "\"fail_on_request\"");
        assert_true(chain == 1 && beside == 1 && outside == 0);
        REPLAY(TR_PARAMS(tr_i64(false)));
        assert_ok(tr_wait(rt));
        assert_true(chain == 3 && beside == 2);
    }
}

#define assert_bad_replay(text, ...)                                                               \
    assert_refused(tr_replay(rt, graph, __VA_ARGS__), TR_ERR_ARGUMENT, text)

TEST(changed_parameters_are_refused) {
    OPEN(0);
    int32_t data[8] = {0}, stopped = 0;
    tr_tensor t = row_of(data, 4);
    tr_arg value = tr_bytes("abc", 4);
    RECORD(TR_PARAMS(tr_inout(&t), value));
    SUBMIT(give_up, TR_ARGS(tr_inout(&t)));
    END();
    assert_bad_replay("2 were declared", TR_PARAMS(tr_inout(&t)));
    assert_bad_replay("2 were declared", NULL, 2);
    assert_bad_replay("recorded as tr_inout", TR_PARAMS(tr_in(&t), value));
    assert_bad_replay("parameter 1", TR_PARAMS(tr_inout(&t), tr_i64(0)));
    assert_bad_replay("4 bytes", TR_PARAMS(tr_inout(&t), tr_bytes("ab", 3)));
    assert_bad_replay("shape [5]", TR_PARAMS(tr_inout(REF(row_of(data, 5))), value));
    assert_bad_replay("shape [1, 4]",
                      TR_PARAMS(tr_inout(REF(tr_reshape(t, TR_SHAPE(1, 4)))), value));
    assert_bad_replay("strides [-1]", TR_PARAMS(tr_inout(REF(flipped(t, 0))), value));
    assert_bad_replay("f32", TR_PARAMS(tr_inout(REF(tr_wrap(data, TR_F32, TR_SHAPE(4)))), value));
    assert_bad_replay("2:9", TR_PARAMS(tr_inout(REF(tr_slice(t, 0, 2, 9))), value));
    assert_bad_replay("NULL", TR_PARAMS(tr_inout(NULL), value));
    assert_refused(tr_replay(rt, NULL, NULL, 0), TR_ERR_ARGUMENT, "graph");

    assert_error(tr_replay(rt, graph, TR_PARAMS(tr_inout(&t))), TR_ERR_ARGUMENT, __FILE__ ":");
    SUBMIT(count, TR_ARGS(tr_ptr(&stopped), tr_in(&t)));
    assert_error(tr_wait(rt), TR_ERR_ARGUMENT, "declared");
    assert_int_equal(stopped, 0);
}

#define PAIR(a, b)                                                                                 \
    TR_PARAMS(tr_inout(REF(row_of(data + (a), 4))), tr_inout(REF(row_of(data + (b), 4))))

TEST(changed_aliasing_is_refused) {
    OPEN(0);
    int32_t data[24] = {0};
    RECORD(PAIR(0, 4));
    SUBMIT(nothing, TR_ARGS(tr_in(CELL(data + 20))));
    END();
    assert_bad_replay("aliasing", PAIR(0, 0));
    assert_bad_replay("aliasing", PAIR(0, 3));
    assert_bad_replay("fixed", PAIR(0, 17));
    REPLAY(PAIR(4, 0));
    REPLAY(PAIR(4, 8));
    assert_bad_replay("aliasing", PAIR(8, 8));

    RECORD(PAIR(0, 2));
    SUBMIT(fill, TR_ARGS(tr_out(REF(row_of(data, 4))), tr_i64(1)));
    SUBMIT(increment, TR_ARGS(tr_inout(REF(row_of(data + 2, 4)))));
    END();
    assert_bad_replay("aliasing", PAIR(0, 8));
    assert_bad_replay("aliasing", PAIR(0, 1));
    REPLAY(PAIR(10, 12));
    assert_ok(tr_wait(rt));
    assert_memory_equal(data + 9, ((int32_t[]){0, 1, 1, 2, 2, 1, 1, 0}), 8 * sizeof *data);
}

TEST(tensors_keep_their_scopes) {
    OPEN(0);
    assert_ok(tr_scope_begin(rt));
    tr_tensor outer = tr_new(rt, TR_I32, TR_SHAPE(1));
    RECORD(NULL, 0);
    tr_tensor own = tr_new(rt, TR_I32, TR_SHAPE(1));
    SUBMIT(fill, TR_ARGS(tr_out(&outer), tr_i64(1)));
    END();
    assert_refused(TRY(give_up, TR_ARGS(tr_in(&own))), TR_ERR_SCOPE, "scope");
    REPLAY(NULL, 0);
    tr_graph *with_fixed = graph;
    RECORD(TR_PARAMS(tr_out(&outer)));
    SUBMIT(fill, TR_ARGS(tr_out(&outer), tr_i64(2)));
    END();
    assert_ok(tr_scope_end(rt));

    int32_t x = 0;
    assert_refused(tr_replay(rt, with_fixed, NULL, 0), TR_ERR_SCOPE, "scope");
    assert_refused(tr_replay(rt, graph, TR_PARAMS(tr_out(&outer))), TR_ERR_SCOPE, "scope");
    REPLAY(TR_PARAMS(tr_out(CELL(&x))));
    assert_ok(tr_wait(rt));
    assert_int_equal(x, 2);
}

static void assert_recording_failed(tr_status status, const char *text) {
    TRY(give_up, NO_ARGS);
    tr_graph *spoilt = (tr_graph *)&gate;
    assert_refused(tr_record_end(rt, &spoilt), status, text);
    assert_null(spoilt);
}

/* In a recording that declares `params`, the call fails, and then so does the recording. */
#define assert_spoils(call, status, text)                                                          \
    (assert_ok(tr_record_begin(rt, params, LENGTH(params))), assert_error(call, status, text),     \
     assert_recording_failed(status, text))

TEST(a_call_that_fails_spoils_the_recording) {
    OPEN(0);
    int32_t data[8] = {0};
    tr_task_id outside, inside;
    const tr_arg params[] = {tr_in(REF(row_of(data, 4))), tr_i64(0)};
    SUBMIT(nothing, .id = &outside);
    RECORD(NULL, 0);
    SUBMIT(nothing, .id = &inside);
    END();
    assert_refused(TRY(give_up, TR_AFTER(inside)), TR_ERR_ARGUMENT, "edge 0");
    assert_refused(tr_wait_task(rt, inside), TR_ERR_ARGUMENT, "not a task");

    assert_spoils(tr_read(rt, CELL(data), data + 7), TR_ERR_STATE, "recording");
    assert_spoils(tr_write(rt, CELL(data), data + 7), TR_ERR_STATE, "recording");
    assert_spoils(tr_wait_for(rt, tr_in(CELL(data))), TR_ERR_STATE, "recording");
    assert_spoils(tr_wait_task(rt, outside), TR_ERR_STATE, "recording");
    assert_spoils(tr_wait(rt), TR_ERR_STATE, "recording");
    assert_spoils(tr_replay(rt, graph, NULL, 0), TR_ERR_STATE, "recording");
    assert_spoils(tr_record_begin(rt, NULL, 0), TR_ERR_STATE, "recording");
    assert_spoils(tr_scope_end(rt), TR_ERR_SCOPE, "recording");
    assert_spoils(tr_refuse(rt, TR_ERR_ARGUMENT, "bad op"), TR_ERR_ARGUMENT, "bad op");
    assert_spoils(TRY(nothing, .arg_count = 1), TR_ERR_ARGUMENT, "arg_count");
    assert_spoils(TRY(nothing, TR_AFTER(outside)), TR_ERR_ARGUMENT, "edge 0");
    assert_spoils((TRY(nothing, NO_ARGS), TRY(nothing, TR_AFTER(inside))), TR_ERR_ARGUMENT,
                  "edge 0");
    assert_spoils(TRY(nothing, TR_ARGS(tr_param(0))), TR_ERR_ARGUMENT, "tr_param(0)");
    assert_spoils(TRY(nothing, TR_ARGS(tr_param(2))), TR_ERR_ARGUMENT, "tr_param(2)");
    assert_spoils(TRY(nothing, TR_ARGS(tr_out(CELL(data)))), TR_ERR_ARGUMENT, "declared tr_in");
    assert_spoils(TRY(nothing, TR_ARGS(tr_in(REF(row_of(data + 2, 4))))), TR_ERR_ARGUMENT,
                  "overlaps parameter 0");
}

TEST(malformed_recordings_are_refused) {
    OPEN(0);
    assert_refused(tr_record_end(rt, &graph), TR_ERR_STATE, "tr_record_begin");
    assert_error(tr_record_begin(rt, NULL, -1), TR_ERR_ARGUMENT, "-1");
    assert_recording_failed(TR_ERR_ARGUMENT, "-1");
    assert_error(tr_record_begin(rt, NULL, 1), TR_ERR_ARGUMENT, "tr_record_begin");
    assert_recording_failed(TR_ERR_ARGUMENT, "tr_record_begin");
    assert_error(tr_record_begin(rt, TR_PARAMS(tr_param(0))), TR_ERR_STATE, "tr_param");
    assert_recording_failed(TR_ERR_STATE, "tr_param");
    RECORD(NULL, 0);
    assert_ok(tr_scope_begin_at(rt, TR_SCOPE_MANUAL, "left.c:3"));
    assert_recording_failed(TR_ERR_SCOPE, "left.c:3");
    RECORD(NULL, 0);
    assert_refused(tr_record_end(rt, NULL), TR_ERR_ARGUMENT, "tr_record_end");
    RECORD(NULL, 0); /* tr_close copes with one that is open */
    SUBMIT(give_up, TR_ARGS(tr_out(REF(tr_new(rt, TR_I8, TR_SHAPE(1))))));
}

TEST(the_most_parameters_are_rebound) {
    OPEN(0);
    int32_t cells[2][TR_MAX_PARAMS + 1] = {{0}};
    tr_tensor views[2][TR_MAX_PARAMS + 1];
    tr_arg params[2][TR_MAX_PARAMS + 1];
    for (int set = 0; set < 2; set++)
        for (int i = 0; i <= TR_MAX_PARAMS; i++) {
            views[set][i] = *CELL(&cells[set][set ? TR_MAX_PARAMS - i : i]);
            params[set][i] = tr_out(&views[set][i]);
        }
    assert_error(tr_record_begin(rt, params[0], TR_MAX_PARAMS + 1), TR_ERR_ARGUMENT, "parameters");
    assert_recording_failed(TR_ERR_ARGUMENT, "parameters");
    RECORD(params[0], TR_MAX_PARAMS);
    for (int i = 0; i < TR_MAX_PARAMS; i++)
        SUBMIT(fill, TR_ARGS(params[0][i], tr_i64(i + 1)));
    END();
    REPLAY(params[1], TR_MAX_PARAMS);
    assert_ok(tr_wait(rt));
    for (int i = 0; i < TR_MAX_PARAMS; i++)
        assert_true(cells[0][i] == 0 && cells[1][TR_MAX_PARAMS - i] == i + 1);
}

typedef struct hidden {
    int32_t *temporary, *result, value;
} hidden;

static void write_hidden(tr_ctx *k) {
    const hidden *h = tr_arg_struct(k, 0, hidden);
    *h->temporary = h->value;
}

static void read_hidden_late(tr_ctx *k) {
    const hidden *h = tr_arg_struct(k, 0, hidden);
    sleep_us(200);
    *h->result = *h->temporary;
}

TEST(memory_is_reused_safely_however_tasks_reach_it) {
    enum { SCOPES = 40 };
    OPEN(.threads = 4, .heap_bytes = 1);
    int32_t results[SCOPES];
    assert_ok(tr_record_begin(rt, NULL, 0));
    for (int i = 0; i < SCOPES; i++) {
        assert_ok(tr_scope_begin(rt));
        hidden h = {tr_new(rt, TR_I32, TR_SHAPE(1024)).data, results + i, i};
        tr_task_id written;
        SUBMIT(write_hidden, TR_ARGS(tr_struct(&h)), .id = &written);
        SUBMIT(read_hidden_late, TR_ARGS(tr_struct(&h)), TR_AFTER(written));
        assert_ok(tr_scope_end(rt));
    }
    assert_ok(tr_record_end(rt, &graph));
    assert_true(tr_get_stats(rt).heap_bytes < SCOPES * 4096 / 2);
    assert_ok(tr_replay(rt, graph, NULL, 0));
    assert_ok(tr_wait(rt));
    for (int i = 0; i < SCOPES; i++)
        assert_int_equal(results[i], i);
}

TEST(whole_readers_between_many_row_writers_see_each_stage) {
    enum { ROWS = 300 };
    OPEN(.threads = 3);
    int32_t rows[ROWS] = {0}, sums[ROWS];
    tr_tensor all = tr_wrap(rows, TR_I32, TR_SHAPE(ROWS));
    assert_ok(tr_record_begin(rt, NULL, 0));
    for (int i = 0; i < ROWS; i++) {
        SUBMIT(increment, TR_ARGS(tr_inout(CELL(rows + i))));
        if (i % 40 < 35)
            SUBMIT(sum, TR_ARGS(tr_in(&all), tr_out(CELL(sums + i))));
    }
    assert_ok(tr_record_end(rt, &graph));
    for (int run = 0; run < 20; run++) {
        assert_ok(tr_replay(rt, graph, NULL, 0));
        assert_ok(tr_wait(rt));
        for (int i = 0; i < ROWS; i++)
            assert_true(i % 40 >= 35 || sums[i] == run * ROWS + i + 1);
    }
}

static void open_gate(tr_ctx *k) { tr_notify(k, tr_arg_tensor(k, 0)->data, TR_SET, 1); }
static void await_gate(tr_ctx *k) { tr_await(k, tr_arg_tensor(k, 0)->data, TR_GE, 1); }

TEST(a_crowd_of_edges_adds_no_barrier_to_a_manual_scope) {
    enum { PRODUCERS = 200, CONSUMERS = 400 };
    OPEN(.threads = 2);
    gate = 0;
    tr_task_id producers[PRODUCERS];
    assert_ok(tr_record_begin(rt, NULL, 0));
    assert_ok(tr_scope_begin_manual(rt));
    SUBMIT(await_gate, TR_ARGS(tr_inout(CELL(&gate))));
    for (int i = 0; i < PRODUCERS; i++)
        SUBMIT(nothing, .id = &producers[i]);
    for (int i = 0; i < CONSUMERS; i++)
        SUBMIT(nothing, .after = producers, .after_count = PRODUCERS);
    SUBMIT(open_gate, TR_ARGS(tr_inout(CELL(&gate))));
    assert_ok(tr_scope_end(rt));
    assert_ok(tr_record_end(rt, &graph));
    assert_ok(tr_replay(rt, graph, NULL, 0));
    assert_ok(tr_wait(rt));
}

TEST(a_freed_graph_leaves_nothing_in_the_window) {
    OPEN(.threads = 2, .task_window = 4096);
    int32_t cells[2] = {0};
    assert_ok(tr_record_begin(rt, NULL, 0));
    for (int i = 0; i < 1100; i++)
        SUBMIT(nothing, TR_ARGS(tr_in(CELL(cells))));
    assert_ok(tr_record_end(rt, &graph));
    assert_ok(tr_replay(rt, graph, NULL, 0));
    tr_graph_free(rt, graph);
    for (int i = 0; i < 3000; i++)
        SUBMIT(increment, TR_ARGS(tr_inout(CELL(cells + 1))));
    assert_ok(tr_wait(rt));
    assert_int_equal(cells[1], 3000);
}

RUN_TESTS(CASE(memory_is_reused_safely_however_tasks_reach_it),
          CASE(whole_readers_between_many_row_writers_see_each_stage),
          CASE(a_crowd_of_edges_adds_no_barrier_to_a_manual_scope),
          CASE(a_freed_graph_leaves_nothing_in_the_window), CASE(nothing_runs_until_a_replay),
          CASE(only_declared_values_are_rebound),
          CASE(views_and_predicates_move_with_a_strided_parameter),
          CASE(a_replay_is_ordered_against_the_tasks_around_it),
          CASE(a_replay_adds_no_edges_to_unrelated_tasks_or_among_its_own),
          CASE(a_recording_reuses_the_memory_of_its_scopes_and_gives_it_back),
          CASE(a_recording_keeps_the_blocks_that_it_does_not_reuse),
          CASE(a_failure_inside_a_replay_stops_its_dependents_and_spoils_no_later_replay),
          CASE(changed_parameters_are_refused), CASE(changed_aliasing_is_refused),
          CASE(tensors_keep_their_scopes), CASE(a_call_that_fails_spoils_the_recording),
          CASE(malformed_recordings_are_refused), CASE(the_most_parameters_are_rebound))
