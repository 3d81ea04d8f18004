/* An instruction shows a simulator its pipe and just the bytes that it touches. Each kernel leaves
 * two instructions unordered, which is a race only if they share bytes. */
#include "test_tile.h"

#include <tilerun/sync.h>

#define PLACE(buffer, dtype, rows, address)                                                        \
    tr_tile_place(k, buffer, dtype, rows, 16, TR_ROW_MAJOR, address)

/* A written 16x16 tile, of which a load is still rewriting the row that the task names. */
static tr_tile *with_a_row_in_flight(tr_ctx *k, tr_buffer buffer, tr_dtype dtype) {
    const tr_tensor source = tr_wrap(tr_arg_tensor(k, 0)->data, dtype, TR_SHAPE(16, 16));
    tr_tile *tile = PLACE(buffer, dtype, 16, 0);
    tr_load(k, tile, &source, 0, 0);
    tr_pipe_barrier(k, TR_PIPE_ALL);
    tr_load(k, PLACE(buffer, dtype, 1, tr_arg_i64(k, 1) * 64), &source, 0, 0);
    return tile;
}

static void extract_rows_4_to_7(tr_ctx *k) {
    tr_tile *from = with_a_row_in_flight(k, TR_UB, TR_F32);
    tr_extract(k, PLACE(TR_UB, TR_F32, 4, 4096), from, 4, 0);
}

static void extract_rows_4_to_7_of_l1(tr_ctx *k) {
    tr_tile *from = with_a_row_in_flight(k, TR_L1, TR_F32), *to = PLACE(TR_L0A, TR_F32, 16, 0);
    tr_set_valid(k, to, 4, 8);
    tr_extract(k, to, from, 4, 8);
}

static void get_from_row_7(tr_ctx *k) { tr_get(k, with_a_row_in_flight(k, TR_UB, TR_F32), 7, 3); }
static void set_in_row_7(tr_ctx *k) { tr_set(k, with_a_row_in_flight(k, TR_UB, TR_F32), 7, 3, 1); }

static void pad_below_row_8(tr_ctx *k) {
    tr_tile *tile = with_a_row_in_flight(k, TR_UB, TR_F32);
    tr_set_valid(k, tile, 9, 16);
    tr_fill_pad(k, tile, tile, 0);
}

static void count_in_row_0(tr_ctx *k) {
    tr_sequence(k, with_a_row_in_flight(k, TR_UB, TR_I32), 0, 1);
}
static void count_in_row_0_on_v(tr_ctx *k) {
    tr_vector_sequence(k, with_a_row_in_flight(k, TR_UB, TR_I32), 0, 1);
}

static void transpose_rows_0_to_7(tr_ctx *k) {
    tr_tile *from = with_a_row_in_flight(k, TR_UB, TR_F32);
    tr_set_valid(k, from, 8, 3);
    tr_transpose_tile(k, PLACE(TR_UB, TR_F32, 16, 4096), from);
}

static void move_a_product_to_rows_0_to_7(tr_ctx *k) {
    tr_tile *l1 = PLACE(TR_L1, TR_F32, 16, 0), *c = PLACE(TR_L0C, TR_F32, 16, 0);
    tr_tile *a = PLACE(TR_L0A, TR_F32, 16, 0), *b = PLACE(TR_L0B, TR_F32, 16, 0);
    tr_fill(k, l1, 1);
    tr_set_flag(k, TR_PIPE_MTE2, TR_PIPE_MTE1, 0); /* enough only if the fill is on MTE2 */
    tr_wait_flag(k, TR_PIPE_MTE2, TR_PIPE_MTE1, 0);
    tr_move(k, a, l1);
    tr_move(k, b, l1);
    tr_pipe_barrier(k, TR_PIPE_ALL);
    tr_matmul(k, c, a, b);
    tr_set_valid(k, c, 8, 16);
    tr_move(k, with_a_row_in_flight(k, TR_L1, TR_F32), c);
}

static const struct {
    void (*kernel)(tr_ctx *);
    tr_core core;
    int racing_row, safe_row;
    const char *words;
} cases[] = {
    {extract_rows_4_to_7, TR_VECTOR, 4, 3, "tr_extract, pipe V"},
    {extract_rows_4_to_7_of_l1, TR_CUBE, 7, 8, "tr_extract, pipe MTE1"},
    {get_from_row_7, TR_VECTOR, 7, 0, "tr_get, pipe S"},
    {set_in_row_7, TR_VECTOR, 7, 0, "tr_set, pipe S"},
    {pad_below_row_8, TR_VECTOR, 9, 8, "tr_fill_pad, pipe V"},
    {count_in_row_0, TR_VECTOR, 0, 1, "tr_sequence, pipe S"},
    {count_in_row_0_on_v, TR_VECTOR, 0, 1, "tr_vector_sequence, pipe V"},
    {transpose_rows_0_to_7, TR_VECTOR, 7, 8, "tr_transpose_tile, pipe V"},
    {move_a_product_to_rows_0_to_7, TR_CUBE, 7, 8, "tr_move, pipe FIX"},
};

static void only_shared_bytes_race(void **state) {
    (void)state;
    const tr_tensor source = random_tensor(TR_F32, TR_SHAPE(16, 16));
    for (int i = 0; i < COUNT_OF(cases); i++) {
        const tr_kernel kernel = {"unordered", cases[i].kernel, cases[i].core, .manual_sync = true};
        tr_submit(
            rt, &(tr_task){.kernel = &kernel, TR_ARGS(tr_in(&source), tr_i64(cases[i].safe_row))});
        expect_success();
        tr_submit(rt, &(tr_task){.kernel = &kernel,
                                 TR_ARGS(tr_in(&source), tr_i64(cases[i].racing_row))});
        expect_error(TR_ERR_CHECK, cases[i].words);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(only_shared_bytes_race)};
    return run_on_simulators(tests, (size_t)COUNT_OF(tests));
}
