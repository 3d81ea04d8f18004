/* What a kernel is given: arguments, blocks and a stack. */
#include "harness.h"

typedef struct config {
    double scale;
    char text[13];
} config;

typedef struct received {
    int count;
    tr_tensor view;
    int64_t integer;
    double real;
    const config *address;
    config copy;
} received;

static void receive(tr_ctx *k) {
    const config *c = tr_arg_struct(k, 5, config);
    *(received *)tr_arg_ptr(k, 0) = (received){
        tr_arg_count(k), *tr_arg_tensor(k, 1), tr_arg_i64(k, 2), tr_arg_f64(k, 3), c, *c};
}

TEST(submit_copies_the_task_with_its_kernel_views_and_values) {
    OPEN(0);
    int32_t gate;
    int16_t data[4][6];
    received got = {0};
    tr_tensor view = tr_transpose(box(tr_wrap(data, TR_I16, TR_SHAPE(4, 6)), 1, 2, 2, 3), 0, 1);
    config c = {0.25, "twelve chars"};
    tr_kernel kernel = {.name = "receive", .fn = receive, .core = TR_CUBE};
    tr_arg args[] = {tr_ptr(&got), tr_in(&view),       tr_i64(INT64_MIN),
                     tr_f64(0.1),  tr_bytes("odd", 3), tr_struct(&c)};
    tr_task task = {&kernel, args, LENGTH(args), TR_AFTER(closed_gate(&gate))};
    assert_ok(tr_submit(rt, &task));
    view = (tr_tensor){0};
    c = (config){0};
    kernel.fn = give_up;
    memset(args, 0, sizeof args);
    release(&gate);
    assert_ok(tr_wait(rt));

    assert_int_equal(got.count, 6);
    assert_ptr_equal(got.view.data, &data[1][2]);
    assert_true(got.view.rank == 2 && got.view.dtype == TR_I16);
    assert_true(got.view.shape[0] == 3 && got.view.shape[1] == 2);
    assert_true(got.view.stride[0] == 1 && got.view.stride[1] == 6);
    assert_true(got.integer == INT64_MIN && got.real == 0.1 && got.copy.scale == 0.25);
    assert_string_equal(got.copy.text, "twelve chars");
    assert_int_equal((uintptr_t)got.address % 16, 0);
}

/* Takes all of its pointers first, and uses them after blocking. */
static void add_pairs(tr_ctx *k) {
    const tr_tensor *cells[TR_MAX_ARGS / 2];
    const int32_t *tables[TR_MAX_ARGS / 2];
    int pairs = tr_arg_count(k) / 2;
    for (int i = 0; i < pairs; i++) {
        cells[i] = tr_arg_tensor(k, 2 * i);
        tables[i] = tr_arg_bytes(k, 2 * i + 1, TR_MAX_STRUCT_BYTES);
    }
    tr_barrier(k);
    for (int i = tr_block(k); i < pairs; i += 2)
        *(int32_t *)cells[i]->data += tables[i][0] + tables[i][255];
}

TEST(the_most_and_largest_arguments_arrive) {
    OPEN(.task_window = 4);
    enum { PAIRS = TR_MAX_ARGS / 2 };
    static int32_t cells[PAIRS], tables[PAIRS][TR_MAX_STRUCT_BYTES / 4];
    tr_tensor views[PAIRS];
    tr_arg args[TR_MAX_ARGS];
    for (int i = 0; i < PAIRS; i++) {
        tables[i][0] = tables[i][255] = i;
        views[i] = *CELL(cells + i);
        args[2 * i] = tr_inout(views + i);
        args[2 * i + 1] = tr_struct(tables + i);
    }
    for (int pairs = 0; pairs <= PAIRS; pairs++)
        SUBMIT(add_pairs, .args = args, .arg_count = 2 * pairs, .blocks = 2);
    assert_ok(tr_wait(rt));
    for (int i = 0; i < PAIRS; i++)
        assert_int_equal(cells[i], 2 * i * (PAIRS - i));
}

static void misuse(tr_ctx *k) {
    int32_t *x = arg_i32(k, 1);
    switch (tr_arg_i64(k, 0)) { /* clang-format off */
    case 0: tr_arg_i64(k, 3); break;
    case 1: tr_arg_tensor(k, -1); break;
    case 2: tr_arg_tensor(k, 0); break;
    case 3: tr_arg_f64(k, 0); break;
    case 4: tr_arg_ptr(k, 1); break;
    case 5: tr_arg_bytes(k, 2, 8); break;
    case 6: tr_notify(k, NULL, TR_ADD, 1); break;
    case 7: tr_notify(k, x, (tr_update)5, 1); break;
    case 8: tr_await(k, NULL, TR_EQ, 0); break;
    default: tr_test(k, x, (tr_compare)9, 0);
    } /* clang-format on */
    *x = 1;
}

TEST(a_misused_call_fails_the_task_and_leaves_the_kernel) {
    const char *messages[] = {"argument 3",    "argument -1", "as a tensor", "tr_f64",
                              "passed tr_out", "8 bytes",     "tr_notify",   "TR_ADD",
                              "tr_await",      "tr_compare"};
    OPEN(0);
    for (int i = 0; i < LENGTH(messages); i++) {
        int32_t x = 0;
        SUBMIT(misuse, TR_ARGS(tr_i64(i), tr_out(CELL(&x)), tr_struct(&x)));
        assert_error(tr_wait(rt), TR_ERR_KERNEL, messages[i]);
        assert_int_equal(x, 0);
    }
}

static void mark_block(tr_ctx *k) { arg_i32(k, 0)[tr_block(k)] += tr_block_count(k); }

TEST(each_block_runs_once_before_any_successor) {
    static int32_t marks[3000];
    const int counts[] = {0, 1, 2, 13, 3000};
    tr_tensor all = tr_wrap(marks, TR_I32, TR_SHAPE(3000));
    FOR_THREADS {
        OPEN(.threads = threads);
        for (int i = 0; i < LENGTH(counts); i++) {
            int32_t total = 0, blocks = counts[i] ? counts[i] : 1;
            SUBMIT(fill, TR_ARGS(tr_out(&all), tr_i64(0)));
            SUBMIT(mark_block, TR_ARGS(tr_inout(&all)), .blocks = counts[i]);
            SUBMIT(sum, TR_ARGS(tr_in(&all), tr_out(CELL(&total))));
            assert_ok(tr_wait(rt));
            assert_int_equal(total, blocks * blocks);
            for (int block = 0; block < blocks; block++)
                assert_int_equal(marks[block], blocks);
        }
    }
}

/* Keeps its worker until every block has one. */
static void spin_together(tr_ctx *k) {
    count(k);
    if (!reaches(tr_arg_ptr(k, 0), tr_block_count(k)))
        tr_fail(k, "the blocks did not run side by side");
}

TEST(blocks_spread_over_every_worker) {
    FOR_THREADS {
        OPEN(.threads = threads);
        int32_t arrived = 0;
        SUBMIT(spin_together, TR_ARGS(tr_ptr(&arrived)), .blocks = threads);
        assert_ok(tr_wait(rt));
        for (int worker = -1; worker <= threads; worker++)
            assert_int_equal(tr_worker_calls(rt, worker), worker >= 0 && worker < threads);
    }
}

static void fail_block_2(tr_ctx *k) {
    if (tr_block(k) == 2)
        give_up(k);
}

TEST(one_failed_block_fails_the_task) {
    FOR_THREADS {
        OPEN(.threads = threads);
        int32_t x = 0;
        SUBMIT(fail_block_2, TR_ARGS(tr_out(CELL(&x))), .blocks = 9, .sync_start = threads == 2);
        SUBMIT(increment, TR_ARGS(tr_inout(CELL(&x))));
        assert_error(tr_wait(rt), TR_ERR_KERNEL, "block 2");
        assert_int_equal(x, 0);
    }
}

static void use_stack(tr_ctx *k) {
    volatile char frame[6 << 20];
    for (size_t i = sizeof frame; i > 0; i -= 1024)
        frame[i - 1] = 1;
    tr_barrier(k);
    tr_notify(k, tr_arg_ptr(k, 0), TR_ADD, frame[1023]);
}

TEST(stack_bytes_makes_room_for_large_frames) {
    OPEN(.stack_bytes = 8 << 20);
    int32_t done = 0;
    SUBMIT(use_stack, TR_ARGS(tr_ptr(&done)), .blocks = 3);
    assert_ok(tr_wait(rt));
    assert_int_equal(done, 3);
}

static void find_frame(tr_ctx *k) {
    *(uintptr_t *)tr_arg_ptr(k, 0) = (uintptr_t)__builtin_frame_address(0);
}

TEST(a_stack_has_its_size_and_a_guard_below) {
    OPEN(.stack_bytes = 256 << 10);
    uintptr_t frame = 0, guard_end = 0;
    SUBMIT(find_frame, TR_ARGS(tr_ptr(&frame)));
    assert_ok(tr_wait(rt));
    FILE *maps = fopen("/proc/self/maps", "re");
    REQUIRE(maps, "no /proc");
    for (char line[4096], *rest; fgets(line, sizeof line, maps);) { /* low-high permissions ... */
        uintptr_t low = strtoull(line, &rest, 16), high = strtoull(rest + 1, &rest, 16);
        if (low < frame && strncmp(rest, " ---", 4) == 0)
            guard_end = high;
    }
    fclose(maps);
    assert_in_range(frame - guard_end, 240 << 10, 272 << 10);
}

RUN_TESTS(CASE(submit_copies_the_task_with_its_kernel_views_and_values),
          CASE(the_most_and_largest_arguments_arrive),
          CASE(a_misused_call_fails_the_task_and_leaves_the_kernel),
          CASE(each_block_runs_once_before_any_successor), CASE(blocks_spread_over_every_worker),
          CASE(one_failed_block_fails_the_task), CASE(stack_bytes_makes_room_for_large_frames),
          CASE(a_stack_has_its_size_and_a_guard_below))
