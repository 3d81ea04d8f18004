/* A loaded tile holds what its source held then, though on cpu a load need not copy. */
#include "test_tile.h"

enum { SIDE = 16 };

static tr_tensor filled(double value) {
    const tr_tensor t = random_tensor(TR_F32, TR_SHAPE(SIDE, SIDE));
    for (int i = 0; i < SIDE * SIDE; i++)
        ((float *)t.data)[i] = (float)value;
    return t;
}

static void expect_filled(const tr_tensor *t, double value) {
    for (int i = 0; i < SIDE * SIDE; i++)
        assert_true(((const float *)t->data)[i] == value);
}

static tr_tile *loaded(tr_ctx *k, tr_buffer buffer, int argument) {
    tr_tile *tile = tr_tile_new(k, buffer, TR_F32, SIDE, SIDE);
    tr_load(k, tile, tr_arg_tensor(k, argument), 0, 0);
    return tile;
}

/* out = source, with the source zeroed through its alias in between. */
static void overwrite_source(tr_ctx *k) {
    const tr_tensor *alias = tr_arg_tensor(k, 2);
    tr_tile *tile = loaded(k, TR_UB, 1), *zeros = tr_tile_new(k, TR_UB, TR_F32, SIDE, SIDE);
    tr_fill(k, zeros, 0);
    if (tr_arg_i64(k, 3))
        memset(alias->data, 0, sizeof(float[SIDE][SIDE]));
    else
        tr_store(k, alias, 0, 0, zeros);
    tr_store(k, tr_arg_tensor(k, 0), 0, 0, tile);
}

static void writing_the_source_leaves_the_tile(void **state) {
    (void)state;
    tr_arg (*const tags[])(const tr_tensor *) = {tr_out, tr_inout, tr_nodep};
    for (int round = 0; round < 6; round++) {
        const tr_tensor source = filled(3), out = filled(0), alias = tr_transpose(source, 0, 1);
        RUN(overwrite_source, TR_VECTOR, tr_out(&out), tr_in(&source), tags[round / 2](&alias),
            tr_i64(round % 2));
        expect_success();
        expect_filled(&out, 3);
        expect_filled(&source, 0);
    }
}

static void shift_down(tr_ctx *k) { tr_store(k, tr_arg_tensor(k, 0), 0, 0, loaded(k, TR_UB, 1)); }

static void a_store_may_overlap_its_load(void **state) {
    (void)state;
    const tr_tensor all = filled(0);
    const tr_tensor upper = tr_slice(all, 0, 0, SIDE - 1), lower = tr_slice(all, 0, 1, SIDE);
    for (int row = 0; row < SIDE; row++)
        SET(all, row, row, 5);
    RUN(shift_down, TR_VECTOR, tr_out(&lower), tr_in(&upper));
    expect_success();
    for (int row = 1; row < SIDE; row++)
        assert_true(GET(all, row, 5) == row - 1);
}

static void change_in_place(tr_ctx *k) {
    tr_tile *tile = loaded(k, TR_UB, 1), *moved = tr_tile_new(k, TR_UB, TR_F32, SIDE, SIDE);
    tr_move(k, moved, tile);
    tr_add(k, tile, tile, tile);   /* 6; moved stays 3 */
    tr_add(k, moved, moved, tile); /* 9 */
    tr_move(k, tile, moved);       /* 9 */
    tr_fill(k, moved, 1);          /* tile stays 9 */
    tr_add(k, tile, tile, moved);
    tr_store(k, tr_arg_tensor(k, 0), 0, 0, tile);
}

static void changing_a_tile_leaves_its_source_and_its_copies(void **state) {
    (void)state;
    const tr_tensor source = filled(3), out = filled(0);
    RUN(change_in_place, TR_VECTOR, tr_out(&out), tr_in(&source));
    expect_success();
    expect_filled(&out, 10);
    expect_filled(&source, 3);
}

static void reload_between_moves(tr_ctx *k) {
    tr_tile *l1 = loaded(k, TR_L1, 1), *c = tr_tile_new(k, TR_L0C, TR_F32, SIDE, SIDE);
    tr_tile *a = tr_tile_new(k, TR_L0A, TR_F32, SIDE, SIDE);
    tr_tile *b = tr_tile_new(k, TR_L0B, TR_F32, SIDE, SIDE);
    tr_move_transposed(k, a, l1);
    tr_load(k, l1, tr_arg_tensor(k, 2), 0, 0);
    tr_move(k, b, l1);
    tr_barrier(k); /* which ends loans */
    tr_matmul(k, c, a, b);
    tr_store(k, tr_arg_tensor(k, 0), 0, 0, c);
}

static void reloading_l1_leaves_l0(void **state) {
    (void)state;
    for (int round = 0; round < 4; round++) {
        const tr_tensor a = filled(2), b = filled(5), out = filled(0);
        RUN(reload_between_moves, TR_CUBE, tr_out(&out), round % 2 ? tr_in(&a) : tr_inout(&a),
            round / 2 ? tr_in(&b) : tr_inout(&b));
        expect_success();
        expect_filled(&out, 2 * 5 * SIDE);
    }
}

static void load_then_release(tr_ctx *k) {
    int32_t *step = tr_arg_tensor(k, 2)->data;
    tr_tile *tile = loaded(k, TR_UB, 1);
    tr_notify(k, step, TR_SET, 1);
    tr_await(k, step, TR_EQ, 2);
    tr_store(k, tr_arg_tensor(k, 0), 0, 0, tile);
}

static void overwrite_once_released(tr_ctx *k) {
    int32_t *step = tr_arg_tensor(k, 1)->data;
    tr_await(k, step, TR_EQ, 1);
    memset(tr_arg_tensor(k, 0)->data, 0, sizeof(float[SIDE][SIDE]));
    tr_notify(k, step, TR_SET, 2);
}

static void a_signalled_task_may_overwrite_the_source(void **state) {
    (void)state;
    int32_t step = 0;
    const tr_tensor source = filled(3), out = filled(0),
                    signal = tr_wrap(&step, TR_I32, TR_SHAPE(1));
    RUN(load_then_release, TR_VECTOR, tr_out(&out), tr_in(&source), tr_nodep(&signal));
    RUN(overwrite_once_released, TR_VECTOR, tr_nodep(&source), tr_nodep(&signal));
    expect_success();
    expect_filled(&out, 3);
    expect_filled(&source, 0);
}

static void hold_across_barrier(tr_ctx *k) {
    tr_tile *tile = tr_tile_new(k, TR_UB, TR_F32, 1, SIDE);
    tr_fill(k, tile, tr_block(k));
    tr_barrier(k);
    tr_store(k, tr_arg_tensor(k, 0), tr_block(k), 0, tile);
}

static void blocked_kernels_keep_their_own_tiles(void **state) {
    (void)state;
    const tr_tensor out = filled(-1);
    const tr_kernel kernel = {.name = "hold_across_barrier", .fn = hold_across_barrier};
    tr_submit(rt, &(tr_task){.kernel = &kernel, .blocks = SIDE, TR_ARGS(tr_out(&out))});
    expect_success();
    for (int row = 0; row < SIDE; row++)
        assert_true(GET(out, row, SIDE - 1) == row);
}

/* ---- Placed tiles, whose loans belong to bytes ---- */

enum { WIDE = 4 * SIDE, STEPS = 40 };

static tr_tile *placed_at_random(tr_ctx *k, tr_buffer buffer, tr_layout layout, int64_t rows,
                                 int64_t cols) {
    const int64_t pitch = SIDE << random_below(2), other = 2 * SIDE;
    const bool by_rows = layout == TR_ROW_MAJOR;
    rows = rows ? rows : SIDE << random_below(2);
    cols = cols ? cols : SIDE << random_below(2);
    tr_tile *tile = tr_tile_place(k, buffer, TR_F32, by_rows || rows > pitch ? other : pitch,
                                  !by_rows || cols > pitch ? other : pitch, layout,
                                  random_below(3) * 4096 + (random_below(4) ? 0 : 64));
    tr_set_valid(k, tile, rows, cols);
    return tile;
}

static void load_at_random(tr_ctx *k, tr_tile *tile) {
    const tr_tensor *in = tr_arg_tensor(k, 1);
    const tr_tensor all = random_below(3) ? *in : tr_transpose(*in, 0, 1);
    const int64_t row = random_below(SIDE), col = random_below(SIDE);
    const tr_tensor part =
        tr_slice(tr_slice(all, 0, row, row + tr_tile_rows(tile)), 1, col, col + tr_tile_cols(tile));
    tr_load(k, tile, &part, 0, 0);
}

static void random_vector_step(tr_ctx *k, const tr_tensor *out) {
    tr_tile *to = placed_at_random(k, TR_UB, TR_ROW_MAJOR, 0, 0);
    const int64_t rows = tr_tile_rows(to), cols = tr_tile_cols(to), choice = random_below(8);
    tr_tile *a = placed_at_random(k, TR_UB, TR_ROW_MAJOR, rows, cols);
    if (choice < 3)
        load_at_random(k, to);
    else if (choice == 3)
        tr_move(k, to, a);
    else if (choice == 4)
        tr_max(k, to, a, placed_at_random(k, TR_UB, TR_ROW_MAJOR, rows, cols));
    else if (choice == 5)
        tr_set(k, to, 1, 2, 7);
    else if (choice == 6)
        tr_transpose_tile(k, to, placed_at_random(k, TR_UB, TR_ROW_MAJOR, cols, rows));
    else
        tr_fill_pad(k, to, to, 5);
    tr_store(k, out, 0, 0, a);
}

static void random_cube_step(tr_ctx *k, const tr_tensor *out) {
    load_at_random(k, placed_at_random(k, TR_L1, (tr_layout)random_below(2), 0, 0));
    tr_tile *factors[2];
    for (int i = 0; i < 2; i++) {
        factors[i] = placed_at_random(k, TR_L0A + i, (tr_layout)random_below(2), SIDE, SIDE);
        tr_tile *from = placed_at_random(k, TR_L1, (tr_layout)random_below(2), SIDE, SIDE);
        const int64_t choice = random_below(4);
        if (choice == 0)
            tr_move_transposed(k, factors[i], from);
        else if (choice < 3)
            tr_extract(k, factors[i], from, 0, 0);
    }
    tr_tile *c = tr_tile_place(k, TR_L0C, TR_F32, SIDE, SIDE, TR_ROW_MAJOR, 0);
    tr_matmul(k, c, factors[0], factors[1]);
    tr_store(k, out, 0, 0, c);
}

static void random_placed_program(tr_ctx *k) {
    const bool is_cube = tr_arg_i64(k, 3);
    random_state = (uint64_t)tr_arg_i64(k, 2);
    tr_tile *all = tr_tile_place(k, is_cube ? TR_L1 : TR_UB, TR_F32, WIDE, WIDE, TR_ROW_MAJOR, 0);
    tr_fill(k, all, 1);
    for (int i = 0; i < 2 && is_cube; i++)
        tr_move(k, tr_tile_place(k, TR_L0A + i, TR_F32, WIDE, WIDE, TR_ROW_MAJOR, 0), all);
    for (int step = 0; step < STEPS; step++) {
        const tr_tensor out = tr_select(*tr_arg_tensor(k, 0), 0, step);
        (is_cube ? random_cube_step : random_vector_step)(k, &out);
    }
}

/* Only a tr_in argument lends, so the same program on a tr_inout one makes every copy. */
static void placed_tiles_cannot_tell_a_loan_from_a_copy(void **state) {
    (void)state;
    const tr_tensor in = random_tensor(TR_F32, TR_SHAPE(WIDE, WIDE));
    const tr_shape shape = TR_SHAPE(STEPS, 2 * SIDE, 2 * SIDE);
    const tr_tensor lent = random_tensor(TR_F32, shape), copied = random_tensor(TR_F32, shape);
    const size_t bytes = (size_t)tr_element_count(&lent) * sizeof(float);
    for (int i = 0; i < WIDE * WIDE; i++)
        ((float *)in.data)[i] = (float)random_below(100); /* so that sums are exact */
    memcpy(copied.data, lent.data, bytes);
    for (int round = 0; round < 40; round++) {
        const int64_t seed = random_below(INT32_MAX);
        const tr_core core = round % 2 ? TR_CUBE : TR_VECTOR;
        RUN(random_placed_program, core, tr_out(&lent), tr_in(&in), tr_i64(seed), tr_i64(core));
        expect_success();
        RUN(random_placed_program, core, tr_out(&copied), tr_inout(&in), tr_i64(seed),
            tr_i64(core));
        expect_success();
        assert_memory_equal(lent.data, copied.data, bytes);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(writing_the_source_leaves_the_tile),
        cmocka_unit_test(a_store_may_overlap_its_load),
        cmocka_unit_test(changing_a_tile_leaves_its_source_and_its_copies),
        cmocka_unit_test(reloading_l1_leaves_l0),
        cmocka_unit_test(a_signalled_task_may_overwrite_the_source),
        cmocka_unit_test(blocked_kernels_keep_their_own_tiles),
        cmocka_unit_test(placed_tiles_cannot_tell_a_loan_from_a_copy),
    };
    return RUN_EVERYWHERE(tests);
}
