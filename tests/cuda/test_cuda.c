/* The cuda platform, through the public API: on host threads, or with ON_GPU on a device. */
#include "../harness.h"
#include "kernels.h"

#include <math.h>
#include <tilerun/ranks.h>

#ifndef ON_GPU
#include "stand_in.h"
#endif

#define OPEN_CUDA(...) OPEN(.platform = "cuda", .device_table = test_table(), __VA_ARGS__)
#define ALL_WORKERS .threads = 0
#define RUN(text, ...) assert_ok(tr_submit(rt, &(tr_task){DEVICE_KERNEL(text), __VA_ARGS__}))
#define VECTOR_OF(array) REF(tr_wrap(array, TR_I32, TR_SHAPE(LENGTH(array))))

static int32_t read_cell(const tr_tensor *cell) {
    int32_t value = -1;
    assert_ok(tr_read(rt, cell, &value));
    return value;
}

static tr_tensor new_zeros(int64_t count) {
    const tr_tensor t = tr_new(rt, TR_I32, TR_SHAPE(count));
    RUN("fill", TR_ARGS(tr_out(&t), tr_i64(0)));
    assert_ok(tr_wait(rt));
    return t;
}

static uint64_t kernel_calls(void) {
    uint64_t calls = 0;
    for (int worker = 0; worker < tr_get_stats(rt).threads; worker++)
        calls += tr_worker_calls(rt, worker);
    return calls;
}

/* While a kernel spins, all that is submitted gathers into one batch. */
static int32_t *spinner;

static int32_t *new_spinner(void) {
    int32_t *words = cuda_allocate(2 * sizeof *words, true);
    REQUIRE(words, "out of memory");
    return memset(words, 0, 2 * sizeof *words);
}

static void occupy_device(const tr_tensor *written) {
    if (!spinner)
        spinner = new_spinner();
    spinner[0] = spinner[1] = 0;
    RUN("spin", TR_ARGS(tr_ptr(spinner), written ? tr_inout(written) : tr_i64(0)));
    assert_true(reaches(&spinner[0], 1));
}

static void free_device(void) { __atomic_store_n(&spinner[1], 1, __ATOMIC_RELAXED); }

static int clean_up(void **state) {
    if (spinner)
        free_device();
    close_runtime(state);
    if (spinner)
        cuda_free(spinner, true);
    spinner = NULL;
#ifndef ON_GPU
    assert_int_equal(stand_in.allocations, 0);
    stand_in = (struct stand_in_state){0};
#endif
    return 0;
}
#define CUDA_CASE(name) cmocka_unit_test_teardown(name, clean_up)

/* ---- Tasks and tensors ---- */

TEST(a_task_starts_with_no_further_call) {
    OPEN_CUDA(ALL_WORKERS);
    assert_true(strcmp(tr_get_stats(rt).platform, "cuda") == 0);
    occupy_device(NULL);
    free_device();
    assert_ok(tr_wait(rt));
    assert_int_equal(kernel_calls(), 1);
}

TEST(host_tensors_go_over_and_come_back) {
    static const int32_t constant[3] = {1, 2, 3};
    int32_t matrix[6][8] = {0}, total = 0, of_constant = 0;
    OPEN_CUDA(ALL_WORKERS);
    const tr_tensor all = tr_wrap(matrix, TR_I32, TR_SHAPE(6, 8));
    occupy_device(NULL);
    RUN("fill", TR_ARGS(tr_out(REF(box(all, 0, 6, 0, 2))), tr_i64(5)));
    RUN("increment", TR_ARGS(tr_inout(REF(flipped(tr_transpose(box(all, 2, 4, 1, 2), 0, 1), 1)))));
    RUN("sum", TR_ARGS(tr_in(REF(box(all, 0, 6, 0, 3))), tr_out(CELL(&total))));
    RUN("sum", TR_ARGS(tr_nodep(VECTOR_OF(constant)), tr_out(CELL(&of_constant))));
    free_device();
    assert_ok(tr_wait_for(rt, tr_in(CELL(&total))));
    assert_int_equal(total, 6 * 2 * 5 + 4 * 2);
    assert_ok(tr_wait(rt));
    assert_int_equal(of_constant, 6);
    for (int row = 0; row < 6; row++)
        for (int column = 0; column < 8; column++)
            assert_int_equal(matrix[row][column],
                             5 * (column < 2) + (row >= 2 && (column == 1 || column == 2)));

    matrix[0][0] = 1000; /* no stale copy is kept */
    RUN("sum", TR_ARGS(tr_in(REF(box(all, 0, 1, 0, 2))), tr_out(CELL(&total))));
    assert_int_equal(read_cell(CELL(&total)), 1005);
}

TEST(bytes_between_a_views_rows_stay_the_hosts) {
    int32_t matrix[4][2] = {0};
    OPEN_CUDA(ALL_WORKERS);
    occupy_device(REF(tr_select(tr_wrap(matrix, TR_I32, TR_SHAPE(4, 2)), 1, 0)));
    matrix[1][1] = 7;
    free_device();
    assert_ok(tr_wait(rt));
    assert_int_equal(matrix[1][1], 7);
}

TEST(device_memory_is_used_in_place) {
    int32_t *memory = cuda_allocate(sizeof(int32_t[3][4]), false), seen[4][3],
            column[3] = {7, 8, 9};
    OPEN_CUDA(ALL_WORKERS);
    const tr_tensor all = tr_wrap(memory, TR_I32, TR_SHAPE(3, 4));
    RUN("fill", TR_ARGS(tr_out(&all), tr_i64(1)));
    assert_ok(tr_write(rt, REF(flipped(tr_select(all, 1, 2), 0)), column));
    RUN("increment", TR_ARGS(tr_inout(&all)));
    assert_ok(tr_read(rt, REF(tr_transpose(all, 0, 1)), seen));
    for (int row = 0; row < 3; row++)
        for (int i = 0; i < 4; i++)
            assert_int_equal(seen[i][row], i == 2 ? 10 - row : 2);
    cuda_free(memory, false);
}

TEST(runtime_tensors_are_reused) {
    enum { ROUNDS = 40, COUNT = 1000 };
    int32_t totals[ROUNDS];
    OPEN_CUDA(.threads = 2, .heap_bytes = 1);
    for (int i = 0; i < ROUNDS; i++) {
        assert_ok(tr_scope_begin(rt));
        const tr_tensor t = tr_new(rt, TR_I32, TR_SHAPE(COUNT));
        RUN("fill", TR_ARGS(tr_out(&t), tr_i64(i)));
        RUN("sum", TR_ARGS(tr_in(&t), tr_out(CELL(&totals[i]))));
        assert_ok(tr_scope_end(rt));
    }
    assert_ok(tr_wait(rt));
    for (int i = 0; i < ROUNDS; i++)
        assert_int_equal(totals[i], i * COUNT);
    assert_true(tr_get_stats(rt).heap_bytes < sizeof(int32_t[8][COUNT]));
}

TEST(every_kind_of_argument_arrives) {
    large_struct large = {.words = {[0] = 1, [255] = 2}};
    double notes[5];
    const tr_tensor view = tr_wrap(notes, TR_F64, TR_SHAPE(5));
    tr_arg args[TR_MAX_ARGS] = {tr_out(&view), tr_i64(-7), tr_f64(0.25), tr_ptr(&large)};
    for (int i = 4; i < TR_MAX_ARGS; i++)
        args[i] = tr_struct(&large);
    OPEN_CUDA(ALL_WORKERS);
    for (int count = 4; count <= TR_MAX_ARGS; count += count < 7 ? 1 : 57) {
        RUN("note_arguments", .args = args, .arg_count = count);
        assert_ok(tr_wait(rt));
        assert_true(notes[0] == -7 && notes[1] == 0.25 && notes[2] == (double)(uintptr_t)&large);
        assert_true(notes[3] == 3 * (count - 4) && notes[4] == count);
    }
}

static bool ran_when(const tr_tensor *element, tr_compare compare, int64_t value, int32_t *mark) {
    return tr_submit(rt, &(tr_task){.kernel = &(tr_kernel){.name = "increment", .fn = increment},
                                    TR_ARGS(tr_inout(CELL(mark))),
                                    TR_WHEN(element, compare, value)}) == TR_OK;
}

TEST(predicates_decide_as_on_cpu) {
    static const double numbers[] = {-INFINITY, -0x1p63, -3,     -2.5,     -1e-7, 0,
                                     1e-7,      3,       0x1p53, INFINITY, NAN};
    static const int64_t values[] = {INT64_MIN, -3, -2, 0, 3, (1LL << 53) + 1, INT64_MAX};
    enum { ELEMENTS = TR_U64 * LENGTH(numbers), EACH = 6 * LENGTH(values) };
    static uint64_t elements[ELEMENTS];
    static int32_t marks[2][ELEMENTS * EACH];
    for (int on_cuda = 0; on_cuda < 2; on_cuda++) {
        OPEN(.platform = on_cuda ? "cuda" : "cpu", .device_table = test_table(), .threads = 1);
        for (int e = 0; e < ELEMENTS; e++) {
            const tr_dtype dtype = (tr_dtype)(TR_F32 + e / LENGTH(numbers));
            tr_from_double(dtype, &elements[e], numbers[e % LENGTH(numbers)]);
            for (int i = 0; i < EACH; i++)
                assert_true(ran_when(REF(tr_wrap(&elements[e], dtype, TR_SHAPE(1))),
                                     (tr_compare)(i % 6), values[i / 6],
                                     &marks[on_cuda][e * EACH + i]));
        }
        assert_ok(tr_wait(rt));
    }
    for (int i = 0; i < ELEMENTS * EACH; i++)
        assert_int_equal(marks[1][i] + 2 * i, marks[0][i] + 2 * i);
}

/* ---- Blocks ---- */

TEST(each_block_runs_once) {
    int32_t marks[700] = {0};
    OPEN_CUDA(ALL_WORKERS);
    for (int blocks = 1; blocks <= LENGTH(marks); blocks *= 5) {
        memset(marks, 0, sizeof marks);
        for (int i = 0; i < 2; i++)
            RUN("mark_block", TR_ARGS(tr_inout(VECTOR_OF(marks)), tr_i64(-1)), .blocks = blocks);
        assert_ok(tr_wait(rt));
        for (int i = 0; i < LENGTH(marks); i++)
            assert_int_equal(marks[i], i < blocks ? 2 * blocks : 0);
    }
}

#define ROTATE(row, absent, fails)                                                                 \
    TR_ARGS(tr_inout(VECTOR_OF(row)), tr_i64(3), tr_i64(absent), tr_i64(fails)),                   \
        .blocks = LENGTH(row)

TEST(tasks_that_each_need_every_worker_take_turns) {
    int32_t rows[8][4];
    OPEN_CUDA(.threads = 4);
    occupy_device(NULL);
    for (int r = 0; r < 8; r++) {
        for (int i = 0; i < 4; i++)
            rows[r][i] = i;
        RUN("rotate", ROTATE(rows[r], -1, false), .sync_start = r % 2);
    }
    free_device();
    assert_ok(tr_wait(rt));
    for (int r = 0; r < 8; r++)
        for (int i = 0; i < 4; i++)
            assert_int_equal(rows[r][i], (i + 3) % 4);
}

TEST(a_barrier_that_cannot_be_passed_is_an_error) {
    int32_t row[3] = {0}, wide[4] = {0};
    OPEN_CUDA(.threads = 3);
    RUN("rotate", ROTATE(row, 1, false));
    assert_error(tr_wait(rt), TR_ERR_HANG, "a block that has returned");
    RUN("rotate", ROTATE(row, 2, true));
    assert_error(tr_wait(rt), TR_ERR_KERNEL, "\"rotate\" (block 2, submitted at");
    RUN("rotate", ROTATE(wide, -1, false));
    assert_error(tr_wait(rt), TR_ERR_KERNEL, "4 blocks cannot meet at a barrier, since only 3 run");
    RUN("nothing", .blocks = 4, .sync_start = true);
    assert_error(tr_wait(rt), TR_ERR_KERNEL, "only 3 run at once");
}

/* ---- Counter completion ---- */

/* The consumer follows only the task that defers, and reads what another delivers. */
static void submit_consumer(const tr_tensor *counters, const tr_tensor *data, int32_t *total) {
    tr_task_id waiter;
    RUN("defer", TR_ARGS(tr_nodep(counters), tr_i64(1)), .id = &waiter);
    RUN("sum", TR_ARGS(tr_nodep(data), tr_out(CELL(total))), TR_AFTER(waiter));
}

static void let_earlier_tasks_run(void) {
    tr_task_id id;
    RUN("nothing", .id = &id);
    assert_ok(tr_wait_task(rt, id));
}

TEST(a_deferred_task_completes_once_its_counters_rise) {
    for (int way = 0; way < 8; way++) {
        OPEN_CUDA(.threads = way & 4 ? 4 : 1);
        int32_t on_host[65] = {0}, total = 0;
        const bool in_one_launch = way & 1;
        const tr_tensor counters = way & 2 ? new_zeros(65) : *VECTOR_OF(on_host),
                        data = new_zeros(9);
        if (in_one_launch)
            occupy_device(NULL);
        submit_consumer(&counters, &data, &total);
        RUN("deliver", TR_ARGS(tr_nodep(REF(tr_slice(counters, 0, 0, 64))),
                               tr_nodep(REF(tr_slice(data, 0, 0, 8))), tr_i64(1)));
        if (!in_one_launch)
            let_earlier_tasks_run();
        RUN("deliver", TR_ARGS(tr_nodep(REF(tr_slice(counters, 0, 64, 65))),
                               tr_nodep(REF(tr_slice(data, 0, 8, 9))), tr_i64(100)));
        if (in_one_launch)
            free_device();
        assert_ok(tr_wait(rt));
        assert_int_equal(total, 108);
        assert_int_equal(read_cell(REF(tr_slice(counters, 0, 64, 65))), 1);
    }
}

TEST(the_host_raises_counters_wherever_they_are) {
    OPEN_CUDA(.task_window = 4);
    int32_t on_host = 0, done = 0;
    const tr_tensor counters[] = {*CELL(&on_host), new_zeros(1)};
    for (int i = 0; i < 2; i++) {
        for (int waiter = 0; waiter < 20; waiter++) /* which the window must grow for */
            RUN("defer", TR_ARGS(tr_nodep(&counters[i]), tr_i64(5), tr_in(CELL(&done))));
        RUN("increment", TR_ARGS(tr_inout(CELL(&done))));
        tr_raise(rt, counters[i].data, TR_SET, 3);
        let_earlier_tasks_run();
        assert_int_equal(done, i);
        tr_raise(rt, counters[i].data, TR_ADD, 2);
        assert_ok(tr_wait(rt));
        assert_int_equal(done, i + 1);
    }
}

/* Each launch stages the consumer's tensors, though it cannot run yet. */
TEST(the_host_fills_a_waiting_tasks_tensor_during_a_launch) {
    OPEN_CUDA(ALL_WORKERS);
    for (int replays = 0; replays < 2; replays++) {
        int32_t counter = 0, mail[2] = {0};
        tr_task_id waiter;
        tr_graph *graph;
        spinner = spinner ? spinner : new_spinner();
        spinner[0] = spinner[1] = 0;
        if (replays)
            assert_ok(tr_record_begin(rt, TR_PARAMS(tr_inout(CELL(&mail[0])))));
        RUN("defer", TR_ARGS(tr_nodep(CELL(&counter)), tr_i64(1)), .id = &waiter);
        for (int i = 0; i < 2; i++)
            RUN("increment", TR_ARGS(tr_inout(CELL(&mail[i]))), TR_AFTER(waiter));
        RUN("spin", TR_ARGS(tr_ptr(spinner)));
        if (replays) {
            assert_ok(tr_record_end(rt, &graph));
            assert_ok(tr_replay(rt, graph, TR_PARAMS(tr_inout(CELL(&mail[0])))));
        }
        assert_true(reaches(&spinner[0], 1));
        mail[0] = mail[1] = 41;
        free_device();
        tr_raise(rt, &counter, TR_SET, 1);
        assert_ok(tr_wait(rt));
        assert_int_equal(mail[0], 42);
        assert_int_equal(mail[1], 42);
    }
}

TEST(a_counter_that_nothing_raises_is_a_hang) {
    int32_t counter = -4, total = -1, other = 0;
    OPEN_CUDA(ALL_WORKERS);
    submit_consumer(CELL(&counter), CELL(&counter), &total);
    RUN("increment", TR_ARGS(tr_inout(CELL(&other))));
    assert_error(tr_wait(rt), TR_ERR_HANG, "kernel \"defer\" (submitted at ");
    assert_message("until a counter is >= 1, and it is -4");
    assert_true(total == -1 && other == 1);

    RUN("defer_and_fail", TR_ARGS(tr_nodep(CELL(&counter)), tr_i64(1)), .blocks = 2);
    assert_error(tr_wait(rt), TR_ERR_KERNEL, "gave up");
    counter = 1; /* the next run inherits nothing */
    submit_consumer(CELL(&counter), CELL(&counter), &total);
    assert_ok(tr_wait(rt));
    assert_int_equal(total, 1);
}

TEST(ten_thousand_conditions_wait_at_once_and_too_many_are_refused) {
    int32_t total = 0;
    OPEN_CUDA(ALL_WORKERS);
    const tr_tensor many = new_zeros(20000), some = tr_slice(many, 0, 0, 10000),
                    data = new_zeros(1);
    submit_consumer(&some, &data, &total);
    let_earlier_tasks_run();
    RUN("deliver", TR_ARGS(tr_nodep(&some), tr_nodep(&data), tr_i64(6)));
    assert_ok(tr_wait(rt));
    assert_int_equal(total, 6);
    RUN("defer", TR_ARGS(tr_nodep(&many), tr_i64(2)));
    assert_error(tr_wait(rt), TR_ERR_MEMORY, "calls of tr_dev_defer");
}

/* ---- Chains and crowds ---- */

/* A block takes in many tasks of a chain at once, and must leave off at any that is not plain. */
TEST(a_chain_breaks_off_wherever_it_must) {
    enum { LINKS = 70 };
    enum { DEFERS, FAILS, IS_SKIPPED, HAS_BLOCKS, HAS_NO_KERNEL, ODDITIES };
    static const int places[] = {0, 1, 23, 24, 25, LINKS - 1};
    OPEN_CUDA(.threads = 2);
    for (int trial = 0; trial < ODDITIES * LENGTH(places); trial++) {
        const int oddity = trial % ODDITIES, place = places[trial / ODDITIES];
        int32_t count = 0, counter = 0;
        const tr_tensor cell = *CELL(&count), signal = *CELL(&counter);
        const tr_arg link = tr_inout(&cell);
        tr_task_id last;
        occupy_device(NULL);
        for (int i = 0; i < LINKS; i++) {
            if (i == place && oddity == DEFERS)
                RUN("defer", TR_ARGS(tr_nodep(&signal), tr_i64(1), link));
            else if (i == place && oddity == FAILS)
                RUN("give_up", TR_ARGS(link));
            else if (i == place && oddity == IS_SKIPPED)
                RUN("give_up", TR_ARGS(link), TR_WHEN(&cell, TR_NE, place));
            else if (i == place && oddity == HAS_BLOCKS)
                RUN("nothing", TR_ARGS(link), .blocks = 3);
            else if (i == place)
                assert_ok(tr_submit(rt, &(tr_task){TR_ARGS(link)}));
            RUN("increment", TR_ARGS(link, tr_i64(i)), .id = &last);
        }
        free_device();
        if (oddity == DEFERS) {
            let_earlier_tasks_run();
            assert_true(!tr_tasks_finished(rt, last, last + 1, false));
            tr_raise(rt, &counter, TR_SET, 1);
        }
        assert_error(tr_wait(rt), oddity == FAILS ? TR_ERR_KERNEL : TR_OK, "");
        assert_int_equal(count, oddity == FAILS ? place : LINKS);
    }
}

TEST(a_thousand_readers_lie_between_two_writers) {
    enum { READERS = 1000 };
    static int32_t copies[READERS];
    int32_t total = 0;
    OPEN_CUDA(ALL_WORKERS);
    const tr_tensor source = new_zeros(1);
    occupy_device(NULL);
    RUN("fill", TR_ARGS(tr_out(&source), tr_i64(3)));
    for (int i = 0; i < READERS; i++)
        RUN("sum", TR_ARGS(tr_in(&source), tr_out(CELL(&copies[i]))));
    RUN("fill", TR_ARGS(tr_out(&source), tr_i64(100)));
    RUN("sum", TR_ARGS(tr_in(VECTOR_OF(copies)), tr_out(CELL(&total))));
    free_device();
    assert_ok(tr_wait(rt));
    assert_int_equal(total, 3 * READERS);
}

/* ---- Replay ---- */

TEST(a_replay_takes_new_parameters) {
    large_struct large = {0};
    double notes[2][5] = {0};
    int32_t rows[2][2][3] = {0}, replays = 0;
    OPEN_CUDA(ALL_WORKERS);
    const tr_tensor on_device = tr_reshape(new_zeros(6), TR_SHAPE(2, 3));
    const tr_tensor matrices[] = {tr_wrap(rows[0], TR_I32, TR_SHAPE(2, 3)), on_device,
                                  tr_wrap(rows[1], TR_I32, TR_SHAPE(2, 3))};
#define PARAMS(i)                                                                                  \
    TR_PARAMS(tr_inout(&matrices[i]), tr_out(REF(tr_wrap(notes[(i) % 2], TR_F64, TR_SHAPE(5)))),   \
              tr_i64(10 + (i)), tr_f64(0.5 * (i)), tr_ptr(&rows[(i) % 2]), tr_struct(&large))
    tr_graph *graph;
    assert_ok(tr_record_begin(rt, PARAMS(0)));
    RUN("fill", TR_ARGS(tr_out(REF(tr_select(matrices[0], 0, 1))), tr_param(2)));
    RUN("increment", TR_ARGS(tr_inout(CELL(&replays))));
    RUN("note_arguments", TR_ARGS(tr_out(REF(tr_wrap(notes[0], TR_F64, TR_SHAPE(5)))), tr_param(2),
                                  tr_param(3), tr_param(4), tr_param(5)));
    assert_ok(tr_record_end(rt, &graph));
    for (int i = 2; i >= 0; i--) {
        large.words[200] = 7 * i;
        assert_ok(tr_replay(rt, graph, PARAMS(i)));
    }
    assert_ok(tr_wait(rt));
    assert_int_equal(replays, 3);
    for (int i = 0; i < 3; i++) {
        assert_int_equal(read_cell(REF(box(matrices[i], 0, 1, 2, 1))), 0);
        assert_int_equal(read_cell(REF(box(matrices[i], 1, 1, 2, 1))), 10 + i);
    }
    for (int i = 0; i < 2; i++)
        assert_true(notes[i][0] == 10 + i && notes[i][1] == 0.5 * i &&
                    notes[i][2] == (double)(uintptr_t)&rows[i] && notes[i][3] == 7 * i);
}

TEST(a_replay_waits_for_a_counter_that_a_later_task_raises) {
    int32_t counter = 0, total = 0;
    OPEN_CUDA(ALL_WORKERS);
    const tr_tensor data = new_zeros(2);
    tr_graph *graph;
    assert_ok(tr_record_begin(rt, NULL, 0));
    submit_consumer(CELL(&counter), &data, &total);
    assert_ok(tr_record_end(rt, &graph));
    assert_ok(tr_replay(rt, graph, NULL, 0));
    assert_error(tr_wait(rt), TR_ERR_HANG, "kernel \"defer\"");

    assert_ok(tr_replay(rt, graph, NULL, 0));
    let_earlier_tasks_run();
    RUN("deliver", TR_ARGS(tr_nodep(CELL(&counter)), tr_nodep(&data), tr_i64(4)));
    assert_ok(tr_wait(rt));
    assert_int_equal(total, 8);
}

/* ---- Errors ---- */

TEST(a_failure_stops_only_what_depends_on_it) {
    int32_t cells[4] = {0}, marks[9] = {0};
    OPEN_CUDA(ALL_WORKERS);
    occupy_device(NULL);
    RUN("give_up", TR_ARGS(tr_inout(CELL(&cells[0]))));
    RUN("increment", TR_ARGS(tr_inout(CELL(&cells[1]))));
    RUN("increment",
        TR_ARGS(tr_inout(CELL(&cells[2])), tr_in(CELL(&cells[0])), tr_in(CELL(&cells[1]))));
    free_device();
    assert_error(tr_wait_for(rt, tr_in(CELL(&cells[2]))), TR_ERR_KERNEL, "kernel \"give_up\"");
    RUN("increment", TR_ARGS(tr_inout(CELL(&cells[3])), tr_in(CELL(&cells[2]))));
    assert_error(tr_wait(rt), TR_ERR_KERNEL, "failed: gave up after 3 tries, 100% %s");
    assert_true(cells[1] == 1 && cells[2] == 0 && cells[3] == 0);

    RUN("mark_block", TR_ARGS(tr_inout(VECTOR_OF(marks)), tr_i64(7)), .blocks = 9);
    RUN("increment", TR_ARGS(tr_inout(CELL(&cells[3])), tr_in(VECTOR_OF(marks))));
    assert_error(tr_wait(rt), TR_ERR_KERNEL, "block 7");
    assert_int_equal(cells[3], 0);
}

TEST(a_wrong_argument_fails_the_task) {
    int32_t cell = 0;
    OPEN_CUDA(ALL_WORKERS);
    RUN("fill", TR_ARGS(tr_out(CELL(&cell))));
    assert_error(tr_wait(rt), TR_ERR_KERNEL, "it asked for argument 1, but the task has 1");
    RUN("fill", TR_ARGS(tr_i64(1), tr_i64(1)));
    assert_error(tr_wait(rt), TR_ERR_KERNEL, "argument 0 as a tensor");
    double notes[5];
    RUN("note_arguments", TR_ARGS(tr_out(REF(tr_wrap(notes, TR_F64, TR_SHAPE(5)))), tr_i64(0),
                                  tr_f64(0), tr_ptr(NULL), tr_struct(&cell)));
    assert_error(tr_wait(rt), TR_ERR_KERNEL, "1024 bytes of argument 4, but the task passed 4");
}

TEST(a_kernel_with_no_device_form_is_named) {
    int32_t cell = 0;
    OPEN_CUDA(ALL_WORKERS);
    SUBMIT(hold, TR_ARGS(tr_inout(CELL(&cell))));
    RUN("increment", TR_ARGS(tr_inout(CELL(&cell))));
    assert_error(tr_wait(rt), TR_ERR_PLATFORM, "kernel \"hold\" (submitted at ");
    assert_message("has no device form");

    tr_graph *graph;
    assert_ok(tr_record_begin(rt, NULL, 0));
    RUN("increment", TR_ARGS(tr_inout(CELL(&cell))));
    SUBMIT(hold, NO_ARGS);
    assert_ok(tr_record_end(rt, &graph));
    for (int i = 0; i < 2; i++) {
        assert_ok(tr_replay(rt, graph, NULL, 0));
        assert_error(tr_wait(rt), TR_ERR_PLATFORM, "\"hold\"");
    }
    const tr_kernel half = {.name = "nothing", .fn = nothing};
    assert_ok(tr_submit(rt, &(tr_task){TR_MIX(NULL, &half, &half)}));
    assert_error(tr_wait(rt), TR_ERR_PLATFORM, "MIX");
    assert_int_equal(cell, 0);

    OPEN(.platform = "cpu");
    RUN("increment", NO_ARGS);
    assert_error(tr_wait(rt), TR_ERR_KERNEL, "only a device form");
}

static tr_status never_called(__attribute__((unused)) tr_runtime *rank,
                              __attribute__((unused)) void *user) {
    return TR_OK;
}

TEST(what_the_platform_lacks_is_refused_at_once) {
    assert_error(tr_run_ranks(&(tr_options){.platform = "cuda", .ranks = 2}, never_called, NULL),
                 TR_ERR_PLATFORM, "one rank");
#define TRY_OPEN(...) tr_open(&(tr_options){.platform = "cuda", __VA_ARGS__}, &rt)
    assert_error(TRY_OPEN(.profile.counters = 1), TR_ERR_PLATFORM, "neither counters");
    assert_error(TRY_OPEN(.profile.dump = "*"), TR_ERR_PLATFORM, "dumps");
    assert_error(TRY_OPEN(.device_table = test_table(), .threads = 4096), TR_ERR_ARGUMENT,
                 "the thread blocks that this GPU holds");
    assert_error(TRY_OPEN(.device_limit_ms = -1), TR_ERR_ARGUMENT, "device_limit_ms");
}

/* Until the running launch has heard of a tr_cancel. */
static void await_stop(void) {
#ifdef ON_GPU
    sleep_us(100000);
#else
    assert_true(reaches((const int32_t *)&stand_in.counters->stop, 1));
#endif
}

TEST(a_wait_times_out_and_a_cancel_stops_the_rest) {
    int32_t cell = 0, counter = 0;
    OPEN_CUDA(.timeout_ms = 30);
    int32_t *second = new_spinner();
    occupy_device(NULL);
    int32_t *first = spinner;
    spinner = second;
    RUN("defer", TR_ARGS(tr_nodep(CELL(&counter)), tr_i64(1)));
    RUN("spin", TR_ARGS(tr_ptr(spinner), tr_inout(CELL(&cell))));
    for (int i = 0; i < 5; i++) /* in the same launch */
        RUN("increment", TR_ARGS(tr_inout(CELL(&cell))));
    __atomic_store_n(&first[1], 1, __ATOMIC_RELAXED);
    assert_true(reaches(&spinner[0], 1));
    for (int tries = 0; tries < 1000 && !strstr(tr_error(rt), "\"spin\""); tries++)
        assert_error(tr_wait(rt), TR_ERR_TIMEOUT, "within 30 ms");
    assert_message("\"spin\"");

    tr_cancel(rt);
    await_stop();
    free_device();
    tr_status status;
    while ((status = tr_wait(rt)) == TR_ERR_TIMEOUT) {
    }
    assert_error(status, TR_ERR_INTERRUPTED, "tr_cancel");
    assert_int_equal(cell, 0);
    RUN("increment", TR_ARGS(tr_inout(CELL(&cell))));
    while ((status = tr_wait(rt)) == TR_ERR_TIMEOUT) {
    }
    assert_true(status == TR_OK && cell == 1);
    cuda_free(first, true);
}

/* It ends the process's use of a real GPU, so it comes last. compute-sanitizer would count its
 * trap. */
TEST(a_kernel_that_never_returns_is_killed) {
    if (setting("TILERUN_TEST_NO_TRAP", 0))
        return;
    int32_t cell = 0;
    OPEN_CUDA(.device_limit_ms = 300);
    spinner = new_spinner();
    RUN("spin", TR_ARGS(tr_ptr(spinner)));
    assert_error(tr_wait(rt), TR_ERR_HANG, "within device_limit_ms (300)");
    RUN("increment", TR_ARGS(tr_inout(CELL(&cell))));
    assert_true(tr_wait(rt) != TR_OK && cell == 0);
}

/* ---- What only the stand-in can show ---- */

#ifndef ON_GPU
TEST(a_batch_is_one_launch_and_so_is_a_replay) {
    enum { CELLS = 16, TASKS = 2000 };
    OPEN_CUDA(.threads = 2);
    const tr_tensor cells = new_zeros(CELLS);
    tr_graph *graph = NULL;
    for (int records = 0; records < 2; records++) {
        const size_t launches = stand_in.launches;
        if (records)
            assert_ok(tr_record_begin(rt, NULL, 0));
        else
            occupy_device(NULL);
        for (int i = 0; i < TASKS; i++)
            RUN("increment", TR_ARGS(tr_inout(REF(tr_slice(cells, 0, i % CELLS, i % CELLS + 1)))));
        if (records) {
            assert_ok(tr_record_end(rt, &graph));
            assert_ok(tr_replay(rt, graph, NULL, 0));
        }
        free_device();
        assert_ok(tr_wait(rt));
        assert_int_equal(stand_in.launches - launches, records ? 1 : 2);
    }
    const struct stand_in_state before = stand_in;
    assert_ok(tr_replay(rt, graph, NULL, 0));
    assert_ok(tr_wait(rt));
    assert_int_equal(stand_in.launches, before.launches + 1);
    assert_int_equal(stand_in.bytes_uploaded, before.bytes_uploaded);
    assert_int_equal(read_cell(REF(tr_slice(cells, 0, 3, 4))), 3 * TASKS / CELLS);
    assert_int_equal(kernel_calls(), 3 * TASKS + 2);
}

TEST(a_batch_shrinks_to_fit_the_devices_memory) {
    enum { ROWS = 8, COLUMNS = 1 << 17 };
    static int32_t matrix[ROWS][COLUMNS];
    const tr_tensor all = tr_wrap(matrix, TR_I32, TR_SHAPE(ROWS, COLUMNS));
    stand_in.largest_allocation = 3 * sizeof *matrix;
    OPEN_CUDA(.threads = 1);
    occupy_device(NULL);
    for (int row = 0; row < ROWS; row++) {
        const tr_tensor ends = tr_slice_step(tr_select(all, 0, row), 0, 0, COLUMNS, COLUMNS - 1);
        RUN("increment", TR_ARGS(tr_inout(&ends)));
        if (row == 4)
            RUN("sum", TR_ARGS(tr_in(REF(tr_select(all, 1, 1))), tr_out(CELL(&matrix[0][2]))));
    }
    free_device();
    assert_error(tr_wait(rt), TR_ERR_MEMORY, "kernel \"sum\"");
    for (int row = 0; row < ROWS; row++)
        assert_int_equal(matrix[row][COLUMNS - 1], 1);
    const tr_tensor large = tr_new(rt, TR_I32, TR_SHAPE(ROWS, COLUMNS));
    assert_true(!tr_valid(&large, NULL, 0));
    assert_error(tr_wait(rt), TR_ERR_MEMORY, "tr_new cannot allocate");
}

TEST(the_drivers_errors_fail_the_launchs_tasks) {
    int32_t cell = 0;
    OPEN_CUDA(ALL_WORKERS);
    tr_graph *graph;
    assert_ok(tr_record_begin(rt, TR_PARAMS(tr_inout(CELL(&cell)))));
    RUN("increment", TR_ARGS(tr_inout(CELL(&cell))));
    assert_ok(tr_record_end(rt, &graph));
    static const char *const texts[] = {"the GPU failed (a planted error)", "on another GPU", ""};
    for (int i = 0; i < 6; i++) {
        stand_in.failing_launches = i / 2 == 0;
        stand_in.on_another_gpu = i / 2 == 1 ? &cell : NULL;
        if (i % 2)
            assert_ok(tr_replay(rt, graph, TR_PARAMS(tr_inout(CELL(&cell)))));
        else
            RUN("increment", TR_ARGS(tr_inout(CELL(&cell))));
        assert_error(tr_wait(rt), i < 4 ? TR_ERR_PLATFORM : TR_OK, texts[i / 2]);
    }
    assert_int_equal(cell, 2);
}

TEST(a_table_is_checked) {
    tr_dev_table table = *test_table();
    table.names = (const char *const[]){"twice", "twice", NULL};
    assert_error(TRY_OPEN(.device_table = &table), TR_ERR_ARGUMENT, "two kernels named \"twice\"");
    table.driver = NULL;
    assert_error(TRY_OPEN(.device_table = &table), TR_ERR_PLATFORM, "use nvcc");
    table.format++;
    assert_error(TRY_OPEN(.device_table = &table), TR_ERR_PLATFORM, "another version");
}

TEST(without_a_device_it_says_so) {
    setenv("CUDA_VISIBLE_DEVICES", "", 1);
    assert_error(TRY_OPEN(ALL_WORKERS), TR_ERR_PLATFORM, "no CUDA device");
}

#define STAND_IN_CASES                                                                             \
    CUDA_CASE(a_batch_is_one_launch_and_so_is_a_replay),                                           \
        CUDA_CASE(a_batch_shrinks_to_fit_the_devices_memory),                                      \
        CUDA_CASE(the_drivers_errors_fail_the_launchs_tasks), CUDA_CASE(a_table_is_checked),       \
        CUDA_CASE(without_a_device_it_says_so),
#else
#define STAND_IN_CASES
#endif

RUN_TESTS(STAND_IN_CASES CUDA_CASE(a_task_starts_with_no_further_call),
          CUDA_CASE(host_tensors_go_over_and_come_back),
          CUDA_CASE(bytes_between_a_views_rows_stay_the_hosts),
          CUDA_CASE(device_memory_is_used_in_place), CUDA_CASE(runtime_tensors_are_reused),
          CUDA_CASE(every_kind_of_argument_arrives), CUDA_CASE(predicates_decide_as_on_cpu),
          CUDA_CASE(each_block_runs_once), CUDA_CASE(tasks_that_each_need_every_worker_take_turns),
          CUDA_CASE(a_barrier_that_cannot_be_passed_is_an_error),
          CUDA_CASE(a_deferred_task_completes_once_its_counters_rise),
          CUDA_CASE(the_host_raises_counters_wherever_they_are),
          CUDA_CASE(the_host_fills_a_waiting_tasks_tensor_during_a_launch),
          CUDA_CASE(a_counter_that_nothing_raises_is_a_hang),
          CUDA_CASE(ten_thousand_conditions_wait_at_once_and_too_many_are_refused),
          CUDA_CASE(a_chain_breaks_off_wherever_it_must),
          CUDA_CASE(a_thousand_readers_lie_between_two_writers),
          CUDA_CASE(a_replay_takes_new_parameters),
          CUDA_CASE(a_replay_waits_for_a_counter_that_a_later_task_raises),
          CUDA_CASE(a_failure_stops_only_what_depends_on_it),
          CUDA_CASE(a_wrong_argument_fails_the_task),
          CUDA_CASE(a_kernel_with_no_device_form_is_named),
          CUDA_CASE(what_the_platform_lacks_is_refused_at_once),
          CUDA_CASE(a_wait_times_out_and_a_cancel_stops_the_rest),
          CUDA_CASE(a_kernel_that_never_returns_is_killed))
