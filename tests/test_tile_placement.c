/* Tiles placed by address share their buffer's bytes, as on the device. */
#include "test_tile_trial.h"

enum { ARENA = 4096, SIDE = 32, TILES = 4, ACTIONS = 40 };

/* A square tile of i8 or i16, as a plain model sees it. */
typedef struct model_tile {
    tr_dtype dtype;
    tr_layout layout;
    int64_t address;
} model_tile;

typedef struct action {
    enum { ASSIGN, LOAD, FILL, MOVE, ACTION_KINDS } kind;
    int tile, other;
    int64_t address, rows, cols;
} action;

typedef struct script {
    tr_buffer buffer;
    model_tile tiles[TILES];
    action actions[ACTIONS];
} script;

static void follow_script(tr_ctx *k) {
    const script *s = tr_arg_ptr(k, 0);
    tr_tile *arena = tr_tile_new(k, s->buffer, TR_U8, 1, ARENA), *tiles[TILES];
    tr_load(k, arena, tr_arg_tensor(k, 2), 0, 0); /* a loan, until the first tile is placed */
    for (int i = 0; i < TILES; i++)
        tiles[i] = tr_tile_place(k, s->buffer, s->tiles[i].dtype, SIDE, SIDE, s->tiles[i].layout,
                                 s->tiles[i].address);
    for (const action *a = s->actions; a < s->actions + ACTIONS; a++) {
        tr_tile *tile = tiles[a->tile];
        const tr_tensor part =
            tr_slice(tr_slice(*tr_arg_tensor(k, 3 + a->tile % 2), 0, 0, a->rows), 1, 0, a->cols);
        tr_set_valid(k, tiles[a->other], a->rows, a->cols);
        if (a->kind == ASSIGN)
            tr_assign(k, tile, a->address);
        else if (a->kind == LOAD)
            tr_load(k, tile, &part, 0, 0);
        else if (a->kind == FILL)
            tr_fill(k, tiles[a->other], (double)a->rows);
        else
            tr_move(k, tile, tiles[a->other]);
    }
    tr_store(k, tr_arg_tensor(k, 1), 0, 0, arena);
}

static char *model_element(char *memory, const model_tile *t, int64_t row, int64_t col) {
    return memory + t->address +
           (t->layout == TR_ROW_MAJOR ? row * SIDE + col : col * SIDE + row) *
               tr_dtype_size(t->dtype);
}

static void model_action(char *memory, model_tile *tiles, const action *a,
                         const tr_tensor *source) {
    char before[ARENA];
    memcpy(before, memory, ARENA);
    model_tile *tile = &tiles[a->tile], *other = &tiles[a->other];
    if (a->kind == ASSIGN) {
        tile->address = a->address;
        return;
    }
    for (int64_t p = 0; p < a->rows * a->cols; p++) {
        const int64_t i = p / a->cols, j = p % a->cols;
        const double value = a->kind == LOAD ? GET(*source, i, j)
                             : a->kind == FILL
                                 ? (double)a->rows
                                 : tr_to_double(other->dtype, model_element(before, other, i, j));
        tr_from_double(tile->dtype, model_element(memory, a->kind == FILL ? other : tile, i, j),
                       value);
    }
}

static int64_t random_address(void) {
    return 32 * random_below((ARENA - SIDE * SIDE * 2) / 32 + 1);
}

static void write_script(script *s) {
    for (int i = 0; i < TILES; i++) {
        s->tiles[i].dtype = i % 2 ? TR_I16 : TR_I8;
        s->tiles[i].layout = (tr_layout)random_below(2);
        s->tiles[i].address = random_address();
    }
    for (action *a = s->actions; a < s->actions + ACTIONS; a++) {
        a->kind = random_below(s->buffer == TR_UB ? ACTION_KINDS : MOVE);
        a->tile = (int)random_below(TILES);
        a->other = a->tile % 2 + 2 * (int)random_below(2); /* of the same dtype */
        a->address = random_address();
        a->rows = 1 + random_below(SIDE);
        a->cols = 1 + random_below(SIDE);
    }
}

static void random_aliases_match_a_byte_array(void **state) {
    (void)state;
    for (int round = 0; round < 20; round++) {
        script s = {.buffer = round % 2 ? TR_UB : TR_L1};
        write_script(&s);
        const tr_tensor start = random_tensor(TR_U8, TR_SHAPE(1, ARENA)),
                        end = random_tensor(TR_U8, TR_SHAPE(1, ARENA));
        const tr_tensor sources[] = {random_operand(TR_I8, SIDE, SIDE),
                                     random_operand(TR_I16, SIDE, SIDE)};
        FOR_EACH_ELEMENT(start) { SET(start, (double)random_below(256), i, j); }
        RUN(follow_script, s.buffer == TR_UB ? TR_VECTOR : TR_CUBE, tr_ptr(&s), tr_out(&end),
            tr_in(&start), tr_in(&sources[0]), tr_in(&sources[1]));
        expect_success();
        char memory[ARENA];
        memcpy(memory, start.data, ARENA);
        for (const action *a = s.actions; a < s.actions + ACTIONS; a++)
            model_action(memory, s.tiles, a, &sources[a->tile % 2]);
        assert_memory_equal(end.data, memory, ARENA);
        free_tensors();
    }
}

/* out = a' a, for a in the second of two slots of L0B, and its transpose seen through an alias. */
static void multiply_through_aliases(tr_ctx *k) {
    tr_tile *loaded = tr_tile_place(k, TR_L1, TR_F32, 16, 32, TR_ROW_MAJOR, 64);
    tr_tile *turned = tr_tile_place(k, TR_L1, TR_F32, 32, 16, TR_COLUMN_MAJOR, 64);
    tr_tile *left = tr_tile_new(k, TR_L0A, TR_F32, 32, 16);
    tr_tile *right = tr_tile_place(k, TR_L0B, TR_F32, 16, 32, TR_ROW_MAJOR, 2048);
    tr_tile *c = tr_tile_place(k, TR_L0C, TR_F32, 32, 32, TR_ROW_MAJOR, 0);
    tr_tile *half = tr_tile_place(k, TR_L0C, TR_F32, 16, 32, TR_ROW_MAJOR, 0);
    tr_load(k, loaded, tr_arg_tensor(k, 1), 0, 0);
    tr_move(k, left, turned);
    tr_move(k, right, loaded);
    tr_assign(k, right, 0);
    tr_fill(k, loaded, 0);
    tr_move(k, right, loaded);
    tr_assign(k, right, 2048);
    tr_matmul(k, c, left, right);
    for (int64_t row = 0; row < 32; row += 16) {
        tr_assign(k, half, row * 32 * 4);
        tr_store(k, tr_arg_tensor(k, 0), row, 0, half);
    }
}

static void the_cubes_buffers_alias_too(void **state) {
    (void)state;
    const tr_tensor a = random_tensor(TR_F32, TR_SHAPE(16, 32)),
                    out = random_tensor(TR_F32, TR_SHAPE(32, 32));
    RUN(multiply_through_aliases, TR_CUBE, tr_out(&out), tr_in(&a));
    expect_success();
    FOR_EACH_ELEMENT(out) {
        double exact = 0;
        for (int64_t p = 0; p < 16; p++)
            exact += GET(a, p, i) * GET(a, p, j);
        expect_element("product", &out, i, j, exact, 1e-5);
    }
}

/* Adds 1 to the bits of each element of a column, seen as a row of integers. */
static void step_up(tr_ctx *k) {
    tr_tile *column = tr_tile_new(k, TR_UB, TR_F32, 16, 1),
            *row = tr_tile_new(k, TR_UB, TR_I32, 1, 16);
    tr_load(k, column, tr_arg_tensor(k, 1), 0, 0);
    tr_reinterpret(k, row, column);
    tr_add_scalar(k, row, row, 1);
    tr_store(k, tr_arg_tensor(k, 0), 0, 0, column);
}

static void a_reinterpreted_tile_is_an_alias(void **state) {
    (void)state;
    const tr_tensor in = random_tensor(TR_F32, TR_SHAPE(16, 1)),
                    out = random_tensor(TR_F32, TR_SHAPE(16, 1));
    RUN(step_up, TR_VECTOR, tr_out(&out), tr_in(&in));
    expect_success();
    FOR_EACH_ELEMENT(out) {
        const float x = (float)GET(in, i, j);
        expect_element("step", &out, i, j, nextafterf(x, copysignf(INFINITY, x)), 0);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_aliases_match_a_byte_array),
        cmocka_unit_test(the_cubes_buffers_alias_too),
        cmocka_unit_test(a_reinterpreted_tile_is_an_alias),
    };
    return RUN_EVERYWHERE(tests);
}
