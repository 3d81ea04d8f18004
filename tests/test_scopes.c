/* Scopes, runtime tensors, and the memory that they take. */
#include "harness.h"

#include <unistd.h>

#define MIB ((size_t)1 << 20)

static int32_t gate;

static tr_tensor new_bytes(size_t bytes) {
    return tr_new(rt, TR_I32, TR_SHAPE((int64_t)bytes / 4));
}

/* In a scope of its own, passes `value` to `to` through a new tensor. */
static void pass_through(size_t bytes, int32_t value, int32_t *to, tr_task_id after) {
    assert_ok(tr_scope_begin(rt));
    tr_tensor first = tr_slice(new_bytes(bytes), 0, 0, 1);
    SUBMIT(fill, TR_ARGS(tr_out(&first), tr_i64(value)));
    SUBMIT(sum, TR_ARGS(tr_in(&first), tr_out(CELL(to))), TR_AFTER(after));
    assert_ok(tr_scope_end(rt));
}

TEST(new_tensors_are_dense_aligned_and_apart) {
    OPEN(.heap_bytes = 1);
    tr_tensor all[200];
    for (int i = 0; i < LENGTH(all); i++) {
        tr_tensor *t = &all[i];
        *t = tr_new(rt, (tr_dtype)(TR_F32 + i % 12), TR_SHAPE(i, 3, 7));
        assert_true(tr_valid(t, NULL, 0) && tr_element_count(t) == 21 * i);
        assert_true(t->stride[0] == 21 && t->stride[1] == 7 && t->stride[2] == 1);
        assert_int_equal((uintptr_t)t->data % 64, 0);
        memset(t->data, 1, (size_t)(21 * i * tr_dtype_size(t->dtype)));
        for (int j = 0; j < i; j++)
            assert_false(tr_overlap(t, &all[j]));
    }
}

TEST(a_tensor_is_refused_after_its_scope_whether_or_not_its_memory_was_reused) {
    OPEN(.heap_bytes = 1);
    int32_t x;
    assert_ok(tr_scope_begin(rt));
    tr_tensor t = new_bytes(64);
    SUBMIT(fill, TR_ARGS(tr_out(&t), tr_i64(1)));
    assert_ok(tr_scope_end(rt));
    tr_tensor cell = tr_select(tr_transpose(tr_reshape(t, TR_SHAPE(1, 16)), 0, 1), 0, 3);
    for (int reused = 0; reused < 2; reused++) {
        assert_refused(TRY(give_up, TR_ARGS(tr_in(&t))), TR_ERR_SCOPE, "scope");
        assert_refused(TRY(give_up, TR_ARGS(tr_nodep(&cell))), TR_ERR_SCOPE, "scope");
        assert_refused(TRY(give_up, TR_WHEN(&cell, TR_EQ, 1)), TR_ERR_SCOPE, "scope");
        assert_refused(tr_read(rt, &cell, &x), TR_ERR_SCOPE, "scope");
        assert_ok(tr_scope_begin(rt));
        tr_tensor heir = new_bytes(64);
        SUBMIT(fill, TR_ARGS(tr_out(&heir), tr_i64(2)));
    }
}

TEST(unmatched_and_malformed_scopes_are_refused) {
    OPEN(0);
    assert_refused(tr_scope_end(rt), TR_ERR_SCOPE, "tr_scope_begin");
    assert_refused(tr_scope_begin_at(rt, (tr_scope_kind)5, NULL), TR_ERR_ARGUMENT, "tr_scope_kind");
}

TEST(scopes_nest_deeply_and_outer_tensors_stay_usable) {
    OPEN(.task_window = 4, .heap_bytes = 1);
    tr_tensor cells[1000];
    cells[0] = new_bytes(4); /* outside any scope */
    SUBMIT(fill, TR_ARGS(tr_out(cells), tr_i64(0)));
    for (int i = 1; i < LENGTH(cells); i++) {
        assert_ok(tr_scope_begin(rt));
        cells[i] = new_bytes(4);
        SUBMIT(sum, TR_ARGS(tr_in(cells + i / 2), tr_out(cells + i)));
    }
    for (int i = LENGTH(cells) - 1; i > 0; i--) {
        SUBMIT(increment, TR_ARGS(tr_inout(cells + i)));
        SUBMIT(sum, TR_ARGS(tr_in(cells + i), tr_out(cells + i - 1)));
        assert_ok(tr_scope_end(rt));
    }
    int32_t total;
    assert_ok(tr_wait(rt));
    assert_ok(tr_read(rt, cells, &total));
    assert_int_equal(total, LENGTH(cells) - 1);
}

TEST(an_open_scope_pins_neither_slots_nor_inner_tensors) {
    FOR_THREADS {
        OPEN(.threads = threads, .task_window = 16, .heap_bytes = MIB / 4);
        int32_t x = -1;
        assert_ok(tr_scope_begin(rt));
        tr_tensor outer = new_bytes(MIB);
        SUBMIT(fill, TR_ARGS(tr_out(&outer), tr_i64(7)));
        for (int i = 0; i < 2000; i++)
            pass_through(MIB / 16, i, &x, 0);
        assert_ok(tr_wait(rt));
        assert_int_equal(x, 1999);
        assert_int_equal(tr_get_stats(rt).task_window, 16);
        assert_in_range(tr_get_stats(rt).heap_bytes, MIB, 2 * MIB);
        SUBMIT(sum, TR_ARGS(tr_in(&outer), tr_out(CELL(&x))));
        assert_ok(tr_wait(rt));
        assert_int_equal(x, 7 * MIB / 4);
    }
}

TEST(the_heap_grows_past_scopes_whose_tasks_are_blocked) {
    FOR_THREADS {
        OPEN(.threads = threads, .heap_bytes = 1);
        int32_t results[300];
        tr_task_id slow = closed_gate(&gate);
        for (int i = 0; i < LENGTH(results); i++)
            pass_through(4096, i, results + i, slow);
        release(&gate);
        assert_ok(tr_wait(rt));
        for (int i = 0; i < LENGTH(results); i++)
            assert_int_equal(results[i], i);
    }
}

TEST(a_tensor_that_orders_nothing_still_outlasts_its_tasks) {
    OPEN(.heap_bytes = 1);
    int32_t kept = 0, x;
    tr_task_id slow = closed_gate(&gate);
    assert_ok(tr_scope_begin(rt));
    tr_tensor t = new_bytes(4);
    assert_ok(tr_write(rt, &t, &(int32_t){-5}));
    SUBMIT(sum, TR_ARGS(tr_nodep(&t), tr_out(CELL(&kept))), TR_AFTER(slow));
    assert_ok(tr_scope_end(rt));
    for (int i = 0; i < 100; i++)
        pass_through(4, i, &x, 0);
    release(&gate);
    assert_ok(tr_wait(rt));
    assert_int_equal(kept, -5);
}

TEST(one_blocked_scope_does_not_keep_later_ones_from_being_reused) {
    FOR_THREADS {
        OPEN(.threads = threads, .heap_bytes = MIB / 4);
        int32_t first = 0, x;
        pass_through(MIB / 16, -1, &first, closed_gate(&gate));
        for (int i = 0; i < 1000; i++)
            pass_through(MIB / 16, i, &x, 0);
        assert_in_range(tr_get_stats(rt).heap_bytes, 0, MIB);
        release(&gate);
        assert_ok(tr_wait(rt));
        assert_int_equal(first, -1);
    }
}

TEST(past_the_limit_a_tensor_is_refused_with_its_scope_and_size) {
    OPEN(.memory_limit = 4 * MIB);
    int32_t x = 0;
    assert_ok(tr_scope_begin_at(rt, TR_SCOPE_INFERRED, "layer.c:40"));
    assert_true(tr_valid(REF(new_bytes(2 * MIB)), NULL, 0));
    tr_tensor refused = new_bytes(3 * MIB);
    assert_false(tr_valid(&refused, NULL, 0));
    assert_error(tr_wait(rt), TR_ERR_MEMORY, "layer.c:40");
    assert_message("3145728");
    assert_refused(TRY(give_up, TR_ARGS(tr_out(&refused))), TR_ERR_MEMORY, "3145728");
    assert_ok(tr_scope_end(rt));
    pass_through(3 * MIB, 5, &x, 0);
    assert_ok(tr_wait(rt));
    assert_int_equal(x, 5);
}

TEST(the_default_limit_refuses_more_than_the_machine_has) {
    OPEN(0);
    size_t machine = (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)sysconf(_SC_PAGESIZE);
    assert_false(tr_valid(REF(new_bytes(machine)), NULL, 0));
    assert_error(tr_wait(rt), TR_ERR_MEMORY, "outside any scope");
}

TEST(near_the_limit_tensors_of_any_size_wait_their_turn) {
    FOR_THREADS {
        OPEN(.threads = threads, .memory_limit = 4 * MIB, .heap_bytes = 64 * MIB);
        int32_t results[200];
        for (int i = 0; i < LENGTH(results); i++) {
            pass_through((size_t)between(4, 3 * MIB), i, results + i, 0);
            assert_in_range(tr_get_stats(rt).heap_bytes, 1, 4 * MIB);
        }
        assert_ok(tr_wait(rt));
        for (int i = 0; i < LENGTH(results); i++)
            assert_int_equal(results[i], i);
    }
}

TEST(blocked_tasks_that_fill_the_limit_give_an_error_and_no_hang) {
    OPEN(.memory_limit = MIB, .task_window = 4);
    int32_t x = 0, done = 0, accepted = 0;
    pass_through(3 * MIB / 4, 1, &x, closed_gate(&gate));
    assert_false(tr_valid(REF(new_bytes(MIB / 2)), NULL, 0));
    tr_raise(rt, &gate, TR_SET, 1);
    assert_error(tr_wait(rt), TR_ERR_MEMORY, "memory_limit");

    tr_task_id slow = closed_gate(&gate);
    while (accepted < 1000000 && TRY(count, TR_ARGS(tr_ptr(&done)), TR_AFTER(slow)) == TR_OK)
        accepted++;
    tr_raise(rt, &gate, TR_SET, 1);
    assert_error(tr_wait(rt), TR_ERR_MEMORY, "window");
    assert_in_range(accepted, 100, MIB / 64);
    assert_int_equal(done, accepted);
    SUBMIT(increment, TR_ARGS(tr_inout(CELL(&x))));
    assert_ok(tr_wait(rt));
    assert_int_equal(x, 2);
}

static size_t resident_bytes(void) {
    char line[128] = "", *rest;
    FILE *file = fopen("/proc/self/statm", "re");
    REQUIRE(file && fgets(line, sizeof line, file), "no /proc");
    fclose(file);
    strtoull(line, &rest, 10);
    return strtoull(rest, NULL, 10) * (size_t)sysconf(_SC_PAGESIZE);
}

static void add_one(tr_ctx *k) { *arg_i32(k, 1) = *arg_i32(k, 0) + 1; }

/* TILERUN_TEST_STREAM sets the number of tasks. Sizes, layouts and addresses keep changing, one
 * tensor is only ever read, and nothing waits until the end. */
TEST(a_long_stream_of_short_scopes_runs_in_constant_memory) {
    static int32_t constant, cells[1 << 16];
    int64_t scopes = (int64_t)setting("TILERUN_TEST_STREAM", 4000000 / SLOWDOWN / SLOWDOWN) / 2;
    size_t warm = 0;
    OPEN(.threads = 2);
    for (int64_t i = 0; i < scopes; i++) {
        if (i == scopes / 8)
            warm = resident_bytes();
        tr_tensor cell =
            tr_wrap_strided(cells + i % LENGTH(cells), TR_I32, TR_SHAPE(1), TR_SHAPE(i / 8));
        assert_ok(tr_scope_begin(rt));
        tr_tensor t = tr_new(rt, TR_I32, TR_SHAPE(1 + i / 64 % 500));
        SUBMIT(add_one, TR_ARGS(tr_in(&cell), tr_out(&t), tr_in(CELL(&constant))));
        SUBMIT(add_one, TR_ARGS(tr_in(&t), tr_out(&cell)));
        assert_ok(tr_scope_end(rt));
    }
    size_t last = resident_bytes();
    print_message("%" PRId64 " tasks: %zu KiB when warm, %zu KiB at the end\n", 2 * scopes,
                  warm >> 10, last >> 10);
    assert_ok(tr_wait(rt));
    int64_t total = 0;
    for (int i = 0; i < LENGTH(cells); i++)
        total += cells[i];
    assert_int_equal(total, 2 * scopes);
    assert_in_range(tr_get_stats(rt).heap_bytes, 1, 16 * MIB);
    assert_true(SANITIZED || last < warm + 16 * MIB); /* sanitizers hold on to freed memory */
}

TEST(freed_small_tensors_make_room_for_a_large_one) {
    OPEN(.memory_limit = 1 << 20);
    assert_ok(tr_scope_begin(rt));
    for (int i = 0; i < 7000; i++)
        tr_new(rt, TR_I32, TR_SHAPE(1));
    assert_ok(tr_scope_end(rt));
    assert_true(tr_valid(REF(tr_new(rt, TR_U8, TR_SHAPE(700000))), NULL, 0));
    assert_ok(tr_wait(rt));
}

RUN_TESTS(CASE(freed_small_tensors_make_room_for_a_large_one),
          CASE(new_tensors_are_dense_aligned_and_apart),
          CASE(a_tensor_is_refused_after_its_scope_whether_or_not_its_memory_was_reused),
          CASE(unmatched_and_malformed_scopes_are_refused),
          CASE(scopes_nest_deeply_and_outer_tensors_stay_usable),
          CASE(an_open_scope_pins_neither_slots_nor_inner_tensors),
          CASE(the_heap_grows_past_scopes_whose_tasks_are_blocked),
          CASE(a_tensor_that_orders_nothing_still_outlasts_its_tasks),
          CASE(one_blocked_scope_does_not_keep_later_ones_from_being_reused),
          CASE(past_the_limit_a_tensor_is_refused_with_its_scope_and_size),
          CASE(the_default_limit_refuses_more_than_the_machine_has),
          CASE(near_the_limit_tensors_of_any_size_wait_their_turn),
          CASE(blocked_tasks_that_fill_the_limit_give_an_error_and_no_hang),
          CASE(a_long_stream_of_short_scopes_runs_in_constant_memory))
