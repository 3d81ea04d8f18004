/* The simulators report accesses outside a task's arguments, and reads of what nothing wrote. */
#include "test_shadow.h"

/* ---- Declared arguments ---- */

TEST(an_access_outside_the_arguments_is_reported) {
    FOR_RUNS {
        const tr_tensor x = wrapped_matrix(0), part = box(x, 2, 4, 8, 8);
        SUBMIT(act, TR_ARGS(tr_inout(&part),
                            SCRIPT({BOX(LOAD, 0, 0, 4, 0, 8)}, {BOX(STORE, 0, 1, 3, 2, 6)})));
        assert_clean();
        SUBMIT(act, TR_ARGS(tr_in(&part), SCRIPT({BOX(LOAD, 0, 1, 2, 1, 8)})));
        assert_reported("script:1  tr_load reads byte 160 from the start of argument 0, outside");
        SUBMIT(act, TR_ARGS(tr_out(&part), SCRIPT({BOX(STORE, 0, 0, 1, 12, 2)})));
        assert_reported("script:2  tr_store writes byte 48 from the start of argument 0, outside");
        SUBMIT(act, TR_ARGS(tr_in(&part), SCRIPT({BOX(LOAD, 0, 8, 1, 0, 8)})));
        assert_reported("in none of the task's tensor arguments");
        assert_true(((float *)part.data)[12] == 0); /* the store was stopped */
    }
}

TEST(a_store_to_an_input_is_reported) {
    FOR_RUNS {
        const tr_tensor x = wrapped_matrix(0), top = tr_slice(x, 0, 0, 4);
        SUBMIT(act, TR_ARGS(tr_in(&x), tr_out(&top), SCRIPT({ROW(STORE, 0, 3)})));
        assert_clean();
        SUBMIT(act, TR_ARGS(tr_in(&x), tr_out(&top), SCRIPT({BOX(STORE, 0, 3, 2, 0, COLS)})));
        assert_reported("writes bytes 512..639 of argument 0, which the task declares with tr_in");
    }
}

static tr_tensor random_view(tr_tensor x, int most) {
    const tr_shape shape = TR_SHAPE(between(1, most), between(1, most));
    const tr_shape strides = TR_SHAPE(PICK(0, 1, 2, 3, 5, 8, 8, 16), PICK(0, 1, 1, 1, 2, 3, 8));
    const tr_tensor t = tr_wrap_strided((float *)x.data + below(16), TR_F32, shape, strides);
    return one_in(3) ? flipped(t, below(2)) : t;
}

static void load_view(tr_ctx *k) {
    tr_load(k, tr_tile_new(k, TR_UB, TR_F32, ROWS, COLS), tr_arg_struct(k, 0, tr_tensor), 0, 0);
}

static void strides_round(void) {
    const tr_tensor x = wrapped_matrix(0), read = random_view(x, 3);
    const tr_tensor declared[] = {random_view(x, 8), random_view(x, 8)};
    bool is_declared[sizeof(float) * ROWS * COLS] = {0}, is_inside = true;
    for (int i = 0; i < 2; i++)
        FOR_BYTES(w, &declared[i]) {
            is_declared[(char *)declared[i].data - (char *)x.data + w.offset] = true;
        }
    FOR_BYTES(w, &read) { is_inside &= is_declared[(char *)read.data - (char *)x.data + w.offset]; }
    SUBMIT(load_view, TR_ARGS(tr_struct(&read), tr_in(&declared[0]), tr_inout(&declared[1])));
    assert_error(tr_wait(rt), is_inside ? TR_OK : TR_ERR_CHECK, is_inside ? "" : "undeclared");
}

TEST(arguments_are_exact_for_any_strides) {
    open_run(0);
    run_rounds(5000, strides_round);
}

/* ---- New tensors ---- */

TEST(a_read_of_a_new_tensor_is_reported) {
    FOR_RUNS {
        const tr_tensor x = new_matrix();
        SUBMIT(act, TR_ARGS(tr_out(&x), SCRIPT({BOX(STORE, 0, 0, ROWS, 0, COLS - 1)})));
        SUBMIT(act, TR_ARGS(tr_in(&x), SCRIPT({BOX(LOAD, 0, 0, ROWS, 0, COLS - 1)})));
        assert_clean();
        SUBMIT(act, TR_ARGS(tr_in(&x), SCRIPT({ROW(LOAD, 0, 1)})));
        assert_reported("script:1  tr_load reads bytes 252..255 of argument 0, which nothing has");
        SUBMIT(act, TR_ARGS(tr_nodep(&x), SCRIPT({ALL(ADD, 0)})));
        assert_reported("read of unwritten memory");
    }
}

TEST(reused_memory_is_unwritten_again) {
    OPEN(.platform = "a2a3sim", .heap_bytes = 1);
    for (int i = 0; i <= 300; i++) {
        assert_ok(tr_scope_begin(rt));
        const tr_tensor x = new_matrix();
        if (i < 300)
            SUBMIT(act, TR_ARGS(tr_out(&x), SCRIPT({ALL(STORE, 0)})));
        SUBMIT(act, TR_ARGS(tr_in(&x), SCRIPT({ALL(LOAD, 0)})));
        assert_ok(tr_scope_end(rt));
        assert_error(tr_wait(rt), i < 300 ? TR_OK : TR_ERR_CHECK, "");
    }
    assert_true(tr_get_stats(rt).heap_bytes < 300 * sizeof(float) * ROWS * COLS);
}

TEST(large_tensors_and_every_width_are_covered) {
    const tr_dtype dtypes[] = {TR_F32, TR_F16, TR_BF16, TR_I8, TR_I32};
    FOR_RUNS {
        for (int i = 0; i < 2 * LENGTH(dtypes); i++) {
            const tr_tensor x = tr_new(rt, dtypes[i / 2], TR_SHAPE(i % 2 ? 2048 : ROWS, 64));
            SUBMIT(act, TR_ARGS(tr_in(&x), SCRIPT({ALL(LOAD, 0)})));
            assert_reported("read of unwritten memory");
            memset(x.data, 0xff, (size_t)(tr_element_count(&x) * tr_dtype_size(x.dtype)));
            SUBMIT(act, TR_ARGS(tr_in(&x), SCRIPT({ALL(LOAD, 0)})));
            assert_clean();
        }
    }
}

static void copy_plainly(tr_ctx *k) {
    memcpy(tr_arg_tensor(k, 1)->data, tr_arg_tensor(k, 0)->data, sizeof(float) * ROWS * COLS);
}

TEST(invisible_writers_count) {
    FOR_RUNS {
        const tr_tensor zeros = wrapped_matrix(0), never_written = new_matrix();
        const tr_tensor x[] = {new_matrix(), new_matrix(), new_matrix(), wrapped_matrix(1)};
        assert_ok(tr_write(rt, &x[0], zeros.data));
        SUBMIT(act, TR_ARGS(tr_out(&x[1]), SCRIPT({ROW(PLAIN_STORE, 0, 3)})));
        SUBMIT(copy_plainly, TR_ARGS(tr_in(&never_written), tr_out(&x[2])));
        assert_ok(tr_read(rt, &never_written, x[3].data));
        for (int i = 0; i < LENGTH(x); i++)
            SUBMIT(act, TR_ARGS(tr_in(&x[i]), SCRIPT({ALL(LOAD, 0)})));
        assert_clean();
    }
}

TEST(bytes_that_equal_part_of_a_mark_pass) {
    open_run(0);
    const tr_tensor x = tr_new(rt, TR_I8, TR_SHAPE(ROWS, COLS));
    for (int i = 0; i < ROWS * COLS; i += 8) /* the other seven are "written" with what they hold */
        ((int8_t *)x.data)[i + i / 8 % 8] ^= 1;
    SUBMIT(act, TR_ARGS(tr_in(&x), SCRIPT({ALL(LOAD, 0)})));
    assert_clean();
}

TEST(recordings_are_covered) {
    FOR_RUNS {
        for (int rows = ROWS - 1; rows <= ROWS; rows++) {
            const tr_tensor param = wrapped_matrix(0), never_written = new_matrix();
            tr_graph *graph;
            assert_ok(tr_record_begin(rt, TR_PARAMS(tr_in(&param))));
            const tr_tensor own = new_matrix();
            SUBMIT(act, TR_ARGS(tr_in(&param), tr_out(&own),
                                SCRIPT({ALL(LOAD, 0)}, {BOX(STORE, 1, 0, rows, 0, COLS)})));
            SUBMIT(act, TR_ARGS(tr_in(&own), SCRIPT({ALL(LOAD, 0)})));
            assert_ok(tr_record_end(rt, &graph));
            assert_ok(tr_replay(rt, graph, TR_PARAMS(tr_in(&param))));
            assert_error(tr_wait(rt), rows == ROWS ? TR_OK : TR_ERR_CHECK, "");
            assert_ok(tr_replay(rt, graph, TR_PARAMS(tr_in(&never_written))));
            assert_reported("bytes 0..2047 of argument 0, which nothing has written");
            assert_summary("plain pointers", false);
        }
    }
}

/* ---- Outputs ---- */

/* Only tr_new memory is certain: elsewhere a plain pointer may have written what was there. */
static void assert_unwritten(const tr_tensor *c, const char *text) {
    if (c->scope) {
        assert_reported(text);
        return;
    }
    assert_ok(tr_wait(rt));
    assert_summary("warning: possible read of unwritten memory", true);
    assert_summary(text, true);
}

static tr_tensor some_output(int which) {
    return which == 0   ? wrapped_matrix(0)
           : which == 1 ? box(wrapped_matrix(1), 1, 8, 4, 9)
                        : new_matrix();
}

TEST(a_read_of_an_output_is_reported) {
    for (int which = 0; which < 3; which++) {
        FOR_RUNS {
            tr_tensor c = some_output(which);
            SUBMIT(act, TR_ARGS(tr_out(&c),
                                SCRIPT({BOX(STORE, 0, 0, 4, 0, 8)}, {BOX(LOAD, 0, 2, 2, 1, 7)})));
            SUBMIT(act, TR_ARGS(tr_inout(&c), SCRIPT({BOX(LOAD, 0, 0, 4, 0, 8)})));
            SUBMIT(act, TR_ARGS(tr_out(&c), tr_in(&c), SCRIPT({BOX(LOAD, 0, 0, 4, 0, 8)})));
            SUBMIT(act, TR_ARGS(tr_out(&c), SCRIPT({BOX(PLAIN_STORE, 0, 0, 4, 0, 8), .value = 7},
                                                   {BOX(LOAD, 0, 0, 4, 0, 8)})));
            assert_clean();

            c = some_output(which);
            SUBMIT(act, TR_ARGS(tr_out(&c),
                                SCRIPT({BOX(STORE, 0, 0, 4, 0, 8)}, {BOX(LOAD, 0, 2, 3, 1, 2)})));
            assert_unwritten(&c,
                             "bytes 516..523 of argument 0, which the task declares with tr_out");
            c = some_output(which);
            SUBMIT(act, TR_ARGS(tr_out(&c), SCRIPT({BOX(ADD, 0, 0, 4, 0, 8)})));
            assert_unwritten(&c, "tr_store_add reads");
        }
    }
}

TEST(a_plain_fill_that_changes_nothing_passes) {
    open_run(0);
    for (int which = 0; which < 3; which++) {
        const tr_tensor c = some_output(which);
        for (int round = 0; round < 2; round++) {
            SUBMIT(act, TR_ARGS(tr_out(&c), SCRIPT({BOX(PLAIN_STORE, 0, 0, 4, 0, 8)},
                                                   {BOX(LOAD, 0, 0, 4, 0, 8)})));
            assert_ok(tr_wait(rt));
        }
    }
}

TEST(a_read_of_a_huge_output_is_a_warning) {
    enum { MANY_ROWS = 1 << 18 };
    float *memory = calloc(MANY_ROWS, sizeof(float[COLS]));
    const tr_tensor c = tr_wrap(memory, TR_F32, TR_SHAPE(MANY_ROWS, COLS));
    open_run(0);
    SUBMIT(act, TR_ARGS(tr_out(&c), SCRIPT({ALL(STORE, 0)}, {ALL(LOAD, 0)})));
    assert_clean();
    SUBMIT(act, TR_ARGS(tr_out(&c), SCRIPT({ALL(LOAD, 0)})));
    assert_ok(tr_wait(rt));
    assert_summary("possible read of unwritten memory", true);
    free(memory);
}

/* ---- What could not be seen ---- */

TEST(the_summary_names_kernels_with_untouched_arguments) {
    FOR_RUNS {
        const tr_tensor x = wrapped_matrix(0), y = wrapped_matrix(1);
        int32_t signal = 0;
        SUBMIT(act, .blocks = 3,
               TR_ARGS(
                   tr_in(&x), tr_out(&y), tr_nodep(CELL(&signal)),
                   SCRIPT({ALL(LOAD, 0), .only = 1}, {ALL(STORE, 1), .only = 2}, {SEND(&signal)})));
        assert_clean();
        assert_summary("plain pointers", false);
        SUBMIT(copy_plainly, TR_ARGS(tr_in(&x), tr_out(&y)));
        assert_clean();
        assert_summary("plain pointers: \"copy_plainly\"\n", true);
    }
}

RUN_TESTS(CASE(an_access_outside_the_arguments_is_reported), CASE(a_store_to_an_input_is_reported),
          RANDOM_CASE(arguments_are_exact_for_any_strides),
          CASE(a_read_of_a_new_tensor_is_reported), CASE(reused_memory_is_unwritten_again),
          CASE(large_tensors_and_every_width_are_covered), CASE(invisible_writers_count),
          CASE(bytes_that_equal_part_of_a_mark_pass), CASE(recordings_are_covered),
          CASE(a_read_of_an_output_is_reported), CASE(a_plain_fill_that_changes_nothing_passes),
          CASE(a_read_of_a_huge_output_is_a_warning),
          CASE(the_summary_names_kernels_with_untouched_arguments))
