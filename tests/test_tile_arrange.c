/* Instructions that copy, fill or rearrange, against where each element should come from. */
#include "test_tile_trial.h"

static void copy(tr_ctx *k) {
    const tr_tensor *out = tr_arg_tensor(k, 0), *in = tr_arg_tensor(k, 1);
    const tr_buffer buffer = (tr_buffer)tr_arg_i64(k, 2);
    tr_tile *loaded = tr_tile_new(k, buffer, in->dtype, 21, 32);
    tr_tile *moved = buffer == TR_UB ? tr_tile_new(k, buffer, in->dtype, 23, 64) : loaded;
    for (int64_t row = 0; row < in->shape[0]; row += 21) {
        for (int64_t col = 0; col < in->shape[1]; col += 32) {
            tr_load(k, loaded, in, row, col);
            if (buffer == TR_UB) {
                tr_move(k, loaded, loaded);
                tr_move(k, moved, loaded);
            }
            tr_store(k, out, row, col, moved);
        }
    }
}

static void copies_take_any_dtype_and_strides(void **state) {
    (void)state;
    for (int round = 0; round < 240; round++) {
        const tr_dtype dtype = (tr_dtype)(TR_F32 + round % TR_U64);
        const int64_t rows = 1 + random_below(45), cols = 1 + random_below(70);
        const tr_tensor in = random_layout(dtype, TR_SHAPE(rows, cols));
        const tr_tensor frame = random_layout(dtype, TR_SHAPE(rows + 1, cols + 1));
        const tr_tensor out = tr_slice(tr_slice(frame, 0, 0, rows), 1, 0, cols);
        for (int64_t i = 0; i <= rows; i++) {
            for (int64_t j = 0; j <= cols; j++) {
                SET(frame, 127, i, j);
                if (i < rows && j < cols)
                    SET(in, (double)random_below(127), i, j);
            }
        }
        const bool cube = random_below(2);
        RUN(copy, cube ? TR_CUBE : TR_VECTOR, tr_out(&out), tr_in(&in),
            tr_i64(cube ? TR_L1 : TR_UB));
        expect_success();
        for (int64_t i = 0; i <= rows; i++)
            for (int64_t j = 0; j <= cols; j++)
                assert_true(GET(frame, i, j) == (i < rows && j < cols ? GET(in, i, j) : 127));
        free_tensors();
    }
}

typedef struct arrangement {
    const char *name;
    void (*prepare)(trial *t, tr_dtype dtype, int64_t rows, int64_t cols);
    double (*element)(const trial *t, int64_t i, int64_t j);
    int dtype_count; /* of the list below */
} arrangement;

enum { COUNTERS = 4, PICKABLE = 8, ALL = 9 };
static const tr_dtype dtypes[ALL] = {TR_I32, TR_U32,  TR_I16, TR_U16, TR_F32,
                                     TR_F16, TR_BF16, TR_I8,  TR_U8};

/* Defines a case from its call, the element wanted at (i, j), and statements that set up `t`. */
#define CASE(name, call, wanted, ...)                                                              \
    STEP(do_##name, call)                                                                          \
    static double name##_element(const trial *t, int64_t i, int64_t j) {                           \
        return (void)i, (void)j, (wanted);                                                         \
    }                                                                                              \
    static void prepare_##name(trial *t, tr_dtype dtype, int64_t rows, int64_t cols) {             \
        t->step = do_##name;                                                                       \
        __VA_ARGS__;                                                                               \
        if (!t->out.data)                                                                          \
            t->out = random_operand(dtype, rows, cols);                                            \
    }
#define SOURCE(n, ...) GET(t->in[n], __VA_ARGS__)

/* clang-format off */
CASE(fill, tr_fill(k, to, t->x), rounded(t->out.dtype, t->x),
     t->keeps_region = true)

CASE(row_expand, tr_row_expand(k, to, from[0]), SOURCE(0, i, 0),
     t->keeps_region = true;
     t->in[0] = random_operand(dtype, rows, 1))

CASE(col_expand, tr_col_expand(k, to, from[0]), SOURCE(0, 0, j),
     t->keeps_region = true;
     t->in[0] = random_operand(dtype, 1, cols))

CASE(extract, tr_extract(k, to, from[0], t->row, t->col), SOURCE(0, t->row + i, t->col + j),
     t->keeps_region = true;
     t->row = random_below(5);
     t->col = random_below(40);
     t->in[0] = random_operand(dtype, t->row + rows + rows % 2, t->col + cols + cols % 3))

CASE(transpose, tr_transpose_tile(k, to, from[0]), SOURCE(0, j, i),
     t->in[0] = random_operand(dtype, cols, rows))

CASE(concat, tr_concat(k, to, from[1], from[0]), j < t->col ? SOURCE(1, i, j) : SOURCE(0, i, j - t->col),
     t->col = 1 + random_below(40);
     t->in[0] = random_operand(dtype, rows, cols);
     t->in[1] = random_operand(dtype, rows, t->col);
     cols += t->col)

CASE(fill_pad, tr_fill_pad(k, to, from[0], t->x),
     i < t->in[0].shape[0] && j < t->in[0].shape[1] ? SOURCE(0, i, j) : rounded(t->out.dtype, t->x),
     t->in[0] = random_operand(dtype, rows, cols);
     rows += random_below(3);
     cols = (cols + 31) / 32 * 32)

CASE(sequence, tr_sequence(k, to, t->x, t->mode),
     wrapped(t->out.dtype, (int64_t)rounded(t->out.dtype, t->x) + j * t->mode),
     t->keeps_region = true;
     t->mode = rows % 2 ? 1 : -1;
     rows = 1)

CASE(vector_sequence, tr_vector_sequence(k, to, t->x, t->mode), sequence_element(t, i, j),
     t->keeps_region = true;
     t->mode = rows % 2 ? 1 : -1;
     rows = 1)

CASE(gather, tr_gather(k, to, from[0], from[1]),
     SOURCE(0, (int64_t)SOURCE(1, i, j) / t->tile_cols, (int64_t)SOURCE(1, i, j) % t->tile_cols),
     t->tile_cols = 96;
     t->row = 1 + random_below(9);
     t->col = random_below(3) ? 1 + random_below(96) : 96;
     t->in[0] = random_operand(dtype, t->row, t->col);
     t->in[1] = random_operand(ONE_OF(TR_I32, TR_U32), rows, cols);
     FOR_EACH_ELEMENT(t->in[1]) {
         const int64_t row = random_below(t->row), col = random_below(t->col);
         SET(t->in[1], (double)(row * t->tile_cols + col), i, j);
     })

CASE(gather_every, tr_gather_every(k, to, from[0], t->col, t->mode), SOURCE(0, i, t->col + j * t->mode),
     t->mode = 1 << random_below(3);
     t->col = random_below(t->mode);
     t->in[0] = random_operand(dtype, rows, t->col + (cols - 1) * t->mode + 1 + random_below(t->mode)))

/* Swaps two elements of the source, one at a time. */
CASE(get_and_set,
     const double corner = tr_get(k, from[0], 0, 0);
     const double other = tr_get(k, from[0], t->row, t->col);
     tr_move(k, to, from[0]);
     tr_set(k, to, 0, 0, other);
     tr_set(k, to, t->row, t->col, corner),
     i == t->row && j == t->col ? SOURCE(0, 0, 0) : i == 0 && j == 0 ? SOURCE(0, t->row, t->col) : SOURCE(0, i, j),
     t->row = random_below(rows);
     t->col = random_below(cols);
     t->in[0] = random_operand(dtype, rows, cols))
/* clang-format on */

#define LISTED(name, dtype_count)                                                                  \
    { #name, prepare_##name, name##_element, dtype_count }
static const arrangement cases[] = {
    LISTED(fill, ALL),        LISTED(row_expand, ALL),        LISTED(col_expand, ALL),
    LISTED(extract, ALL),     LISTED(transpose, ALL),         LISTED(concat, ALL),
    LISTED(fill_pad, ALL),    LISTED(sequence, COUNTERS),     LISTED(vector_sequence, COUNTERS),
    LISTED(gather, PICKABLE), LISTED(gather_every, PICKABLE), LISTED(get_and_set, ALL),
};

static void elements_go_where_they_should(void **state) {
    (void)state;
    for (const arrangement *c = cases; c < cases + COUNT_OF(cases); c++) {
        for (int round = 0; round < 72; round++) {
            const tr_dtype dtype = dtypes[round % c->dtype_count];
            const int64_t rows = 1 + random_below(35),
                          cols = random_below(8) ? 1 + random_below(70) : 64;
            trial t = {.x = random_below(3) ? random_value(dtype) : special_number()};
            c->prepare(&t, dtype, rows, cols);
            if (run_trial(&t))
                FOR_EACH_ELEMENT(t.out) {
                    expect_element(c->name, &t.out, i, j, c->element(&t, i, j), 0);
                }
            free_tensors();
        }
    }
}

static void transpose_by_scalars(tr_ctx *k) {
    const tr_tensor *out = tr_arg_tensor(k, 0), *in = tr_arg_tensor(k, 1);
    FOR_EACH_ELEMENT(*out) { tr_store_scalar(k, out, i, j, tr_load_scalar(k, in, j, i)); }
}

static void scalars_reach_tensors_without_a_tile(void **state) {
    (void)state;
    for (tr_dtype dtype = TR_F32; dtype <= TR_U64; dtype++) {
        const tr_tensor in = random_operand(dtype, 3, 7), out = random_operand(dtype, 7, 3);
        RUN(transpose_by_scalars, dtype % 2 ? TR_CUBE : TR_VECTOR, tr_out(&out), tr_in(&in));
        expect_success();
        FOR_EACH_ELEMENT(out) { expect_element("scalar", &out, i, j, GET(in, j, i), 0); }
        free_tensors();
    }
}

static void add_repeatedly(tr_ctx *k) {
    const tr_tensor *sums = tr_arg_tensor(k, 0), *addends = tr_arg_tensor(k, 1);
    tr_tile *tile = tr_tile_new(k, TR_UB, sums->dtype, 8, 64);
    tr_load(k, tile, addends, 0, 0);
    tr_barrier(k); /* so that the blocks start together */
    for (int64_t i = 0; i < tr_arg_i64(k, 2); i++)
        tr_store_add(k, sums, 0, 0, tile);
}

static void add_in_blocks(const tr_tensor *sums, const tr_tensor *addends, int blocks, int times) {
    static const tr_kernel kernel = {.name = "add_repeatedly", .fn = add_repeatedly};
    tr_submit(rt, &(tr_task){.kernel = &kernel,
                             .blocks = blocks,
                             TR_ARGS(tr_inout(sums), tr_in(addends), tr_i64(times))});
    expect_success();
}

static void stores_add_in_every_dtype(void **state) {
    (void)state;
    for (int round = 0; round < 90; round++) {
        const tr_dtype dtype = ONE_OF(TR_F32, TR_F16, TR_BF16, TR_I32, TR_I16, TR_I8);
        const int64_t rows = 1 + random_below(8), cols = 1 + random_below(64);
        const tr_tensor sums = random_operand(dtype, rows, cols),
                        addends = random_operand(dtype, rows, cols);
        double wanted[8][64] = {{0}};
        FOR_EACH_ELEMENT(sums) {
            const double sum = GET(sums, i, j) + GET(addends, i, j);
            wanted[i][j] = is_integer(dtype) ? wrapped(dtype, (int64_t)sum) : rounded(dtype, sum);
        }
        add_in_blocks(&sums, &addends, 1, 1);
        FOR_EACH_ELEMENT(sums) { expect_element("store_add", &sums, i, j, wanted[i][j], 0); }
        free_tensors();
    }
}

static void blocks_that_add_at_once_lose_nothing(void **state) {
    (void)state;
    const int blocks = 4, times = is_simulated() ? 50 : 20000;
    enum { BOUNDARY = 1 << 16 }; /* floats on its two sides have different locks */
    static char memory[2 * BOUNDARY + 64];
    char *boundary = memory + 32 + (-(uintptr_t)(memory + 32) & (BOUNDARY - 1));
    for (int round = 0; round < 2; round++) {
        const tr_dtype dtype = round ? TR_I32 : TR_F32;
        const tr_tensor sums = tr_wrap(boundary - 8, dtype, TR_SHAPE(1, 5)),
                        ones = random_tensor(dtype, TR_SHAPE(1, 5));
        FOR_EACH_ELEMENT(sums) {
            SET(sums, 0, i, j);
            SET(ones, 1, i, j);
        }
        add_in_blocks(&sums, &ones, blocks, times);
        FOR_EACH_ELEMENT(sums) { expect_element("store_add", &sums, i, j, blocks * times, 0); }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(copies_take_any_dtype_and_strides),
        cmocka_unit_test(elements_go_where_they_should),
        cmocka_unit_test(scalars_reach_tensors_without_a_tile),
        cmocka_unit_test(stores_add_in_every_dtype),
        cmocka_unit_test(blocks_that_add_at_once_lose_nothing),
    };
    return RUN_EVERYWHERE(tests);
}
