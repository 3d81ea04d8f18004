/* Which tasks wait for which: inferred edges, explicit ones, manual scopes and predicates. */
#include "harness.h"

#include <math.h>

static int32_t gate;

TEST(a_writer_waits_for_a_slow_reader_on_another_wrap) {
    FOR_THREADS {
        OPEN(.threads = threads);
        int32_t x = -1, y[8];
        tr_task_id slow = closed_gate(&gate);
        for (int i = 0; i < 8; i++) {
            SUBMIT(fill, TR_ARGS(tr_out(CELL(&x)), tr_i64(i)));
            SUBMIT(sum,
                   TR_ARGS(tr_in(REF(tr_wrap(&x, TR_I32, TR_SHAPE(1, 1)))), tr_out(CELL(y + i))),
                   TR_AFTER(slow));
        }
        release(&gate);
        assert_ok(tr_wait(rt));
        for (int i = 0; i < 8; i++)
            assert_int_equal(y[i], i);
    }
}

TEST(readers_between_two_writers_run_side_by_side) {
    OPEN(0);
    int32_t x = 0, met = 0, seen = 0;
    SUBMIT(fill, TR_ARGS(tr_out(CELL(&x)), tr_i64(1)));
    for (int i = 0; i < 20; i++)
        SUBMIT(meet, TR_ARGS(tr_ptr(&met), tr_i64(20), tr_in(CELL(&x))));
    SUBMIT(sum, TR_ARGS(tr_nodep(CELL(&met)), tr_out(CELL(&seen)), tr_out(CELL(&x))));
    assert_ok(tr_wait(rt));
    assert_int_equal(seen, 20);
}

/* One writer at a time is slow, so that each edge is tested alone. */
static void write_columns_then_read_all(int writers, int readers, int slow_writer) {
    static int32_t data[4 * 1000];
    int32_t totals[200];
    memset(data, 0, sizeof data);
    tr_tensor m = tr_wrap(data, TR_I32, TR_SHAPE(2, 2 * writers));
    tr_task_id slow = closed_gate(&gate);
    assert_ok(tr_scope_begin(rt));
    for (int i = 0; i < writers; i++)
        SUBMIT(fill, TR_ARGS(tr_out(REF(box(m, 0, 2, 2 * i, 2))), tr_i64(1)),
               TR_AFTER(i == slow_writer ? slow : 0));
    for (int i = 0; i < readers; i++)
        SUBMIT(sum, TR_ARGS(tr_in(&m), tr_out(CELL(totals + i))));
    assert_ok(tr_scope_end(rt));
    release(&gate);
    assert_ok(tr_wait(rt));
    for (int i = 0; i < readers; i++)
        assert_int_equal(totals[i], 4 * writers);
}

TEST(every_reader_waits_for_every_writer_of_a_column_block) {
    const int writers[] = {17, 65, 200, 1000};
    FOR_THREADS {
        OPEN(.threads = threads, .task_window = threads == 2 ? 16 : 0);
        for (int i = 0; i < LENGTH(writers); i++)
            for (int slow = 0; slow < writers[i]; slow += 1 + slow / 2 * SLOWDOWN)
                write_columns_then_read_all(writers[i], writers[i] == 200 ? 200 : 64, slow);
    }
}

TEST(a_writer_waits_for_each_of_thousands_of_readers) {
    OPEN(.threads = 2);
    for (int slow_reader = 0; slow_reader < 5000; slow_reader += 1 + slow_reader) {
        int32_t x = 1, seen = 0;
        tr_task_id slow = closed_gate(&gate);
        for (int i = 0; i < 5000; i++) {
            if (i == slow_reader)
                SUBMIT(sum, TR_ARGS(tr_in(CELL(&x)), tr_out(CELL(&seen))), TR_AFTER(slow));
            else
                SUBMIT(nothing, TR_ARGS(tr_in(CELL(&x))));
        }
        SUBMIT(fill, TR_ARGS(tr_out(CELL(&x)), tr_i64(2)));
        release(&gate);
        assert_ok(tr_wait(rt));
        assert_int_equal(seen, 1);
    }
}

static tr_status meet_holding(tr_tensor a, tr_tensor b) {
    int32_t met = 0;
    SUBMIT(meet, TR_ARGS(tr_ptr(&met), tr_i64(2), tr_inout(&a)));
    SUBMIT(meet, TR_ARGS(tr_ptr(&met), tr_i64(2), tr_inout(&b)));
    return tr_wait(rt);
}

TEST(only_column_blocks_that_overlap_get_an_edge) {
    OPEN(0);
    float data[16][16];
    tr_tensor m = tr_wrap(data, TR_F32, TR_SHAPE(16, 16));
    assert_ok(meet_holding(tr_slice(m, 1, 0, 4), tr_slice(m, 1, 8, 12)));
    assert_ok(meet_holding(tr_slice(m, 1, 0, 4), tr_slice(m, 1, 4, 8)));
    assert_error(meet_holding(tr_slice(m, 1, 0, 5), tr_slice(m, 1, 4, 8)), TR_ERR_HANG, "meet");
}

TEST(all_tiles_of_a_matrix_run_side_by_side) {
    OPEN(.threads = 2, .stack_bytes = 128 << 10);
    static float data[48][64];
    tr_tensor m = tr_wrap(data, TR_F32, TR_SHAPE(48, 64));
    int32_t met = 0;
    SUBMIT(nothing, TR_ARGS(tr_out(&m)));
    for (int i = 0; i < 256; i++)
        SUBMIT(meet, TR_ARGS(tr_ptr(&met), tr_i64(256),
                             tr_out(REF(box(m, i / 16 * 3, 3, i % 16 * 4, 4)))));
    assert_ok(tr_wait(rt));
}

/* The runtime forgets old views and layouts, but never those of an unfinished task. */
TEST(a_slow_task_keeps_its_views_through_a_flood_of_others) {
    enum { N = 40000 };
    static int32_t data[N], totals[N / 2], other[2 * N];
    for (int slow_ones = 1; slow_ones <= N / 2; slow_ones *= N / 2) {
        OPEN(.threads = 2);
        memset(data, 0, sizeof data);
        tr_task_id slow = closed_gate(&gate);
        for (int i = 0; i < slow_ones; i++)
            SUBMIT(fill,
                   TR_ARGS(tr_out(REF(tr_wrap(data + 2 * i, TR_I32, TR_SHAPE(2)))), tr_i64(3)),
                   TR_AFTER(slow));
        for (int i = 0; i < N; i++)
            SUBMIT(nothing, TR_ARGS(tr_out(REF(tr_wrap_strided(other + 2 * i, TR_I32, TR_SHAPE(1),
                                                               TR_SHAPE(i))))));
        for (int i = 0; i < slow_ones; i++)
            SUBMIT(sum, TR_ARGS(tr_in(CELL(data + 2 * i + 1)), tr_out(CELL(totals + i))));
        release(&gate);
        assert_ok(tr_wait(rt));
        for (int i = 0; i < slow_ones; i++)
            assert_int_equal(totals[i], 3);
    }
}

TEST(hundreds_of_matrices_each_tiled_its_own_way) {
    enum { MATRICES = 200, TILES = 40 };
    static int32_t data[MATRICES][TILES * 4], totals[MATRICES];
    OPEN(.threads = 2);
    tr_task_id slow = closed_gate(&gate);
    for (int m = 0; m < MATRICES; m++)
        for (int t = 0, width = 1 + m % 3; t < TILES; t++)
            SUBMIT(increment,
                   TR_ARGS(tr_inout(REF(tr_wrap(&data[m][t * width], TR_I32, TR_SHAPE(width))))),
                   TR_AFTER(t == m % TILES ? slow : 0));
    for (int m = 0; m < MATRICES; m++)
        SUBMIT(sum, TR_ARGS(tr_in(REF(tr_wrap(data[m], TR_I32, TR_SHAPE(TILES * 4)))),
                            tr_out(CELL(totals + m))));
    release(&gate);
    assert_ok(tr_wait(rt));
    for (int m = 0; m < MATRICES; m++)
        assert_int_equal(totals[m], TILES * (1 + m % 3));
}

TEST(explicit_edges_and_tasks_without_a_kernel_order_others) {
    FOR_THREADS {
        OPEN(.threads = threads, .task_window = 4);
        int32_t done = 0, seen = 0;
        tr_task_id slow = closed_gate(&gate), ids[100], join;
        for (int i = 0; i < 100; i++)
            SUBMIT(count, TR_ARGS(tr_ptr(&done)), TR_AFTER(0, i % 7 ? 0 : slow), .id = &ids[i]);
        assert_ok(tr_submit(rt, &(tr_task){.after = ids, .after_count = 100, .id = &join}));
        SUBMIT(sum, TR_ARGS(tr_nodep(CELL(&done)), tr_out(CELL(&seen))), TR_AFTER(join, join));
        release(&gate);
        assert_ok(tr_wait(rt));
        assert_int_equal(seen, 100);
        SUBMIT(count, TR_ARGS(tr_ptr(&done)), TR_AFTER(slow, join)); /* ids outlive their tasks */
        assert_ok(tr_wait(rt));
        assert_int_equal(done, 101);
    }
}

TEST(a_manual_scope_drops_only_the_edges_inside_it) {
    FOR_THREADS {
        OPEN(.threads = threads);
        int32_t x[2] = {0}, met = 0, inside = 0, after = 0, first_gate, second_gate;
        tr_tensor both = tr_wrap(x, TR_I32, TR_SHAPE(2));
        tr_task_id first = closed_gate(&first_gate), second = closed_gate(&second_gate);
        SUBMIT(fill, TR_ARGS(tr_out(&both), tr_i64(1)), TR_AFTER(first));
        assert_ok(tr_scope_begin_manual(rt));
        SUBMIT(sum, TR_ARGS(tr_in(CELL(x)), tr_out(CELL(&inside))));
        SUBMIT(increment, TR_ARGS(tr_inout(CELL(x + 1))), TR_AFTER(second));
        SUBMIT(meet, TR_ARGS(tr_ptr(&met), tr_i64(2), tr_out(&both)));
        assert_ok(tr_scope_begin_manual(rt));
        SUBMIT(meet, TR_ARGS(tr_ptr(&met), tr_i64(2), tr_out(&both)));
        assert_ok(tr_scope_end(rt));
        assert_ok(tr_scope_end(rt));
        SUBMIT(sum, TR_ARGS(tr_in(&both), tr_out(CELL(&after))));
        release(&first_gate);
        assert_true(reaches(&met, 2));
        release(&second_gate);
        assert_ok(tr_wait(rt));
        assert_int_equal(inside, 1);
        assert_int_equal(after, 3);
    }
}

TEST(a_predicate_sees_what_a_slow_task_wrote) {
    OPEN(0);
    int32_t n = 0, ran[2] = {0};
    tr_task_id slow = closed_gate(&gate);
    SUBMIT(fill, TR_ARGS(tr_out(CELL(&n)), tr_i64(5)), TR_AFTER(slow));
    SUBMIT(increment, TR_ARGS(tr_inout(CELL(ran))), TR_WHEN(CELL(&n), TR_EQ, 0));
    SUBMIT(count, TR_ARGS(tr_ptr(ran + 1), tr_in(CELL(ran))), TR_WHEN(CELL(&n), TR_EQ, 5),
           .blocks = 3);
    SUBMIT(fill, TR_ARGS(tr_out(CELL(&n)), tr_i64(0)));
    release(&gate);
    assert_ok(tr_wait(rt));
    assert_int_equal(ran[0], 0);
    assert_int_equal(ran[1], 3);
}

static bool holds(tr_dtype dtype, const void *element, tr_compare compare, int64_t value) {
    int32_t ran = 0;
    SUBMIT(count, TR_ARGS(tr_ptr(&ran)),
           TR_WHEN(REF(tr_wrap(element, dtype, TR_SHAPE(1))), compare, value));
    assert_ok(tr_wait(rt));
    return ran;
}

TEST(predicates_compare_every_dtype_exactly) {
    OPEN(0);
    for (tr_dtype dtype = TR_F32; dtype <= TR_U64; dtype++)
        for (int v = 4; v <= 6; v++) {
            uint64_t five;
            tr_from_double(dtype, &five, 5);
            const bool wanted[] = {5 == v, 5 != v, 5 > v, 5 >= v, 5 < v, 5 <= v};
            for (tr_compare compare = TR_EQ; compare <= TR_LE; compare++)
                assert_int_equal(holds(dtype, &five, compare, v), wanted[compare]);
        }
    assert_true(holds(TR_I64, &(int64_t){INT64_MAX - 1}, TR_LT, INT64_MAX));
    assert_true(holds(TR_U64, &(uint64_t){UINT64_MAX}, TR_GT, -1));
    assert_true(holds(TR_I8, &(int8_t){-1}, TR_LT, 0));
    assert_true(holds(TR_F32, &(float){0.5F}, TR_GT, 0));
    assert_true(holds(TR_F32, &(float){NAN}, TR_NE, 0));
    assert_false(holds(TR_F32, &(float){NAN}, TR_LE, 0));
}

RUN_TESTS(CASE(a_writer_waits_for_a_slow_reader_on_another_wrap),
          CASE(readers_between_two_writers_run_side_by_side),
          CASE(every_reader_waits_for_every_writer_of_a_column_block),
          CASE(a_writer_waits_for_each_of_thousands_of_readers),
          CASE(only_column_blocks_that_overlap_get_an_edge),
          CASE(all_tiles_of_a_matrix_run_side_by_side),
          CASE(a_slow_task_keeps_its_views_through_a_flood_of_others),
          CASE(hundreds_of_matrices_each_tiled_its_own_way),
          CASE(explicit_edges_and_tasks_without_a_kernel_order_others),
          CASE(a_manual_scope_drops_only_the_edges_inside_it),
          CASE(a_predicate_sees_what_a_slow_task_wrote),
          CASE(predicates_compare_every_dtype_exactly))
