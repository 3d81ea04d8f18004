/* Puts and fetches, and ordinary instructions on windows: what they copy, and what they refuse. */
#include "chips.h"

#include <tilerun/comm.h>
#include <tilerun/sync.h>

enum { BYTES = 1 << 16 };

static tr_tensor window;

static void open_window(void) {
    const tr_domain_options layout = {
        TR_BUFFERS({"data", TR_U8, TR_SHAPE(BYTES)}, {"next", TR_U8, TR_SHAPE(BYTES)})};
    tr_domain *domain;
    assert_ok(tr_domain_open(rt, &layout, &domain));
    window = tr_domain_buffer(domain, "data");
}

/* A runtime that is its own only peer. */
static void open_with_window(const char *platform) {
    OPEN(.platform = platform, .threads = 1, .clusters = 1);
    open_window();
}

static tr_tensor on_next_rank(tr_ctx *k, const tr_tensor *view) {
    return tr_peer(k, view, (tr_my_rank(k) + 1) % tr_my_rank_count(k));
}

/* Under mpirun every rank does the same to the next, so each finds the result in its own window. */
static void run_between_barriers(const tr_task *task) {
    assert_ok(tr_rank_barrier(rt, NULL));
    assert_ok(tr_submit(rt, task));
    assert_ok(tr_rank_barrier(rt, NULL));
    assert_ok(tr_wait(rt));
}

/* ---- Any views, against a walk over their elements ---- */

static struct {
    tr_transfer_kind kind;
    tr_tensor to, from;
    int rows, cols;
    bool has_two_tiles;
} job;

static tr_tile *staging_tile(tr_ctx *k) {
    tr_tile *tile = tr_tile_new(k, TR_UB, job.to.dtype, job.rows, 32);
    tr_set_valid(k, tile, job.rows, job.cols);
    return tile;
}

static void do_job(tr_ctx *k) {
    tr_tile *first = staging_tile(k), *second = job.has_two_tiles ? staging_tile(k) : NULL;
    const tr_tensor to = job.kind == TR_FETCH ? job.to : on_next_rank(k, &job.to);
    const tr_tensor from = job.kind == TR_FETCH ? on_next_rank(k, &job.from) : job.from;
    tr_transfer_at(k, job.kind, &to, &from, first, second, TR_HERE);
    tr_pipe_barrier(k, TR_PIPE_ALL);
    if (tr_tile_rows(first) != job.rows || tr_tile_cols(first) != job.cols)
        tr_fail(k, "the staging tile has changed its size");
}

/* Dense, or with gaps, with its dimensions in any order and direction. */
static tr_tensor random_view(void *memory, tr_dtype dtype, tr_shape shape) {
    int order[TR_MAX_RANK] = {0, 1, 2, 3, 4};
    const bool is_dense = one_in(3);
    for (int d = 1; d < shape.rank && !is_dense; d++) {
        const int other = one_in(2) ? d : below(d + 1), moved = order[other];
        order[other] = order[d];
        order[d] = moved;
    }
    tr_shape strides = {.rank = shape.rank};
    int64_t stride = is_dense ? 1 : PICK(1, 1, 2);
    for (int d = TR_MAX_RANK - 1; d >= 0; d--) {
        if (d >= shape.rank)
            continue;
        strides.dim[order[d]] = stride;
        stride *= shape.dim[order[d]] + (!is_dense && one_in(3));
    }
    tr_tensor t =
        tr_wrap_strided((char *)memory + below(8) * tr_dtype_size(dtype), dtype, shape, strides);
    if (!is_dense && tr_element_count(&t) > 0 && one_in(3))
        t = flipped(t, below(shape.rank));
    return t;
}

static tr_shape random_shape(void) {
    static const int longest[] = {0, 300, 40, 10, 5, 3};
    tr_shape shape = {.rank = between(1, TR_MAX_RANK)};
    for (int d = 0; d < shape.rank; d++)
        shape.dim[d] = between(!one_in(50), longest[shape.rank]);
    return shape;
}

/* Small whole numbers, whose sums are exact, for an add; otherwise any bits. */
static void fill_randomly(char *memory, tr_dtype dtype) {
    for (int i = 0; i < BYTES; i += 8)
        memcpy(memory + i, &(uint64_t){random_bits()}, 8);
    for (int64_t i = 0; job.kind == TR_PUT_ADD && i < BYTES; i += tr_dtype_size(dtype))
        tr_from_double(dtype, memory + i, memory[i] % 50);
}

static void apply_job(char *copy, const char *original) {
    const tr_dtype dtype = job.to.dtype;
    char *to = copy + ((const char *)job.to.data - original);
    walk source = walk_begin(&job.from);
    FOR_BYTES(w, &job.to) {
        const char *from = (const char *)job.from.data + source.offset;
        if (job.kind != TR_PUT_ADD)
            to[w.offset] = *from;
        else if (w.byte == 0)
            tr_from_double(dtype, to + w.offset,
                           tr_to_double(dtype, to + w.offset) + tr_to_double(dtype, from));
        walk_next(&source, &job.from);
    }
}

static void check_random_job(void) {
    static _Alignas(8) char own[BYTES], expected[BYTES];
    job.kind = PICK(TR_PUT, TR_PUT_ADD, TR_FETCH);
    const tr_dtype dtype = job.kind == TR_PUT_ADD
                               ? PICK(TR_F32, TR_F16, TR_BF16, TR_I32, TR_I16, TR_I8)
                               : between(TR_F32, TR_U64);
    const tr_shape shape = random_shape();
    char *written = job.kind == TR_FETCH ? own : window.data;
    job.to = random_view(written, dtype, shape);
    job.from = random_view(job.kind == TR_FETCH ? window.data : own, dtype, shape);
    job.rows = PICK(1, 2, 3, 8, 40);
    job.cols = PICK(1, 5, 8, 32, 32);
    job.has_two_tiles = one_in(2);
    fill_randomly(own, dtype);
    fill_randomly(window.data, dtype);
    memcpy(expected, written, BYTES);
    apply_job(expected, written);

    const tr_kernel kernel = {.name = "job", .fn = do_job, .manual_sync = one_in(2)};
    const tr_tensor all = tr_wrap(own, TR_U8, TR_SHAPE(BYTES));
    run_between_barriers(&(tr_task){.kernel = &kernel, TR_ARGS(tr_inout(&all))});
    assert_memory_equal(written, expected, BYTES);
    REQUIRE(!strstr(tr_summary(rt), "warning"), "%s", tr_summary(rt));
}

static void check_random_job_anywhere(void) {
    open_with_window(chip_names[below(3)]);
    check_random_job();
}

TEST(transfers_copy_any_view_through_any_staging) { run_rounds(400, check_random_job_anywhere); }

/* ---- Instructions do to a peer's window what they do to ordinary memory ---- */

enum { SIDE = 32, SQUARE_BYTES = SIDE * SIDE * sizeof(float) };

/* The memory holds squares of f32, which are used by rows and by columns. */
static tr_tensor square(tr_ctx *k, int index, tr_dtype dtype) {
    char *start = (char *)tr_arg_tensor(k, 0)->data + (ptrdiff_t)index * SQUARE_BYTES;
    tr_tensor view = tr_wrap(start, dtype, TR_SHAPE(SIDE, SIDE));
    view = tr_arg_i64(k, 1) ? tr_transpose(view, 0, 1) : view;
    return tr_arg_i64(k, 2) ? on_next_rank(k, &view) : view;
}

static void use_vector_core(tr_ctx *k) {
    tr_tile *tile = tr_tile_new(k, TR_UB, TR_F32, SIDE, SIDE);
    tr_load(k, tile, REF(square(k, 0, TR_F32)), 3, 5);
    tr_add_scalar(k, tile, tile, tr_load_scalar(k, REF(square(k, 0, TR_F32)), 1, 2));
    tr_store(k, REF(square(k, 1, TR_F32)), 1, 2, tile);
    tr_store_add(k, REF(square(k, 1, TR_F32)), 2, 0, tile);
    tr_store_scalar(k, REF(square(k, 2, TR_I16)), 7, 9, -3);
}

static void use_cube_core(tr_ctx *k) {
    tr_tile *loaded = tr_tile_new(k, TR_L1, TR_F32, SIDE, SIDE);
    tr_tile *a = tr_tile_new(k, TR_L0A, TR_F32, SIDE, SIDE);
    tr_tile *b = tr_tile_new(k, TR_L0B, TR_F32, SIDE, SIDE);
    tr_tile *product = tr_tile_new(k, TR_L0C, TR_F32, SIDE, SIDE);
    tr_load(k, loaded, REF(square(k, 0, TR_F32)), 0, 0);
    tr_move(k, a, loaded);
    tr_move(k, b, loaded);
    tr_matmul(k, product, a, b);
    tr_store(k, REF(square(k, 3, TR_F32)), 0, 0, loaded);
    tr_store(k, REF(square(k, 4, TR_BF16)), 0, 0, product);
    tr_store_add(k, REF(square(k, 5, TR_F32)), 0, 0, product);
    tr_store_add(k, REF(square(k, 6, TR_F16)), 0, 0, product);
}

static void check_instructions(void) {
    static const tr_kernel kernels[] = {{.name = "vector", .fn = use_vector_core},
                                        {.name = "cube", .fn = use_cube_core, .core = TR_CUBE}};
    static float ordinary[BYTES / sizeof(float)];
    const tr_tensor memories[] = {tr_wrap(ordinary, TR_U8, TR_SHAPE(BYTES)), window};
    for (int form = 0; form < 4; form++) {
        for (int i = 0; i < LENGTH(ordinary); i++)
            ordinary[i] = (float)(i * 7 % 23);
        memcpy(window.data, ordinary, BYTES);
        for (int is_peers = 0; is_peers < 2; is_peers++)
            run_between_barriers(&(tr_task){
                .kernel = &kernels[form % 2],
                TR_ARGS(tr_inout(&memories[is_peers]), tr_i64(form / 2), tr_i64(is_peers))});
        assert_memory_equal(window.data, ordinary, BYTES);
    }
}

TEST(instructions_reach_windows) {
    FOR_ALL_PLATFORMS_AND_SEEDS(1) {
        open_with_window(platform);
        check_instructions();
    }
}

static tr_status check_all_on_rank(tr_runtime *given, void *user) {
    (void)user;
    rt = given;
    open_window();
    check_instructions();
    run_rounds(60, check_random_job);
    rt = NULL;
    return TR_OK;
}

/* On one rank, or on one for each process of mpirun's. */
TEST(both_work_as_launched) {
    assert_ok(tr_run_ranks(&(tr_options){.threads = 1}, check_all_on_rank, NULL));
}

/* ---- Misuse ---- */

enum { ROWS = 8, COLS = 64 };
static float own[ROWS][COLS];

static tr_tensor matrix_at(int64_t byte) {
    return tr_wrap((char *)window.data + byte, TR_F32, TR_SHAPE(ROWS, COLS));
}

static const char *const complaints[] = {
    "destination reaches outside its window: window \"data\" bytes 63492..65539 of rank 0",
    "destination reaches outside its window: window \"data\" bytes -4..2043",
    "source reaches outside its window",
    "destination is not in a window",
    "source is not in a window",
    "destination is f32 [8, 64], but the source is f32 [4, 64]",
    "destination is i32 [8, 64], but the source is f32 [8, 64]",
    "source is an invalid view",
    "destination is NULL",
    "the staging tile is f16, but the views are f32",
    "did not make the staging tile",
    "the two staging tiles share bytes",
    "the staging tiles are 2x64 and 8x64",
    "the source and the destination overlap",
    "it writes to argument 0, which the task declares with tr_in",
    "it cannot add f64",
    "misaligned",
    "7 is no kind of transfer",
    "tr_store at",
    "tr_store_add at",
    "tr_store_scalar at",
    "tr_load at",
    "tr_load_scalar at",
    "tr_store at",
};
enum { FIRST_INSTRUCTION = 18 };

static void misuse_transfer(tr_ctx *k, int which, tr_tile *whole) {
    tr_tile *tile = tr_tile_new(k, TR_UB, TR_F32, 2, COLS);
    const tr_tensor *mine = tr_arg_tensor(k, 0), inside = matrix_at(0);
    const tr_tensor past_end = matrix_at(BYTES - sizeof own + 4);
    const tr_tensor doubles = tr_wrap(window.data, TR_F64, TR_SHAPE(4));
    switch (which) { /* clang-format off */
    case 0: tr_put(k, &past_end, mine, tile, NULL); break;
    case 1: tr_put_add(k, REF(matrix_at(-4)), mine, tile, NULL); break;
    case 2: tr_put(k, &inside, &past_end, tile, NULL); break;
    case 3: tr_put(k, mine, &inside, tile, NULL); break;
    case 4: tr_fetch(k, &inside, mine, tile, NULL); break;
    case 5: tr_put(k, &inside, REF(tr_slice(*mine, 0, 0, 4)), tile, NULL); break;
    case 6: tr_put(k, REF(tr_wrap(window.data, TR_I32, TR_SHAPE(ROWS, COLS))), mine, tile, NULL); break;
    case 7: tr_put(k, &inside, REF(tr_slice(*mine, 0, 0, 9)), tile, NULL); break;
    case 8: tr_put(k, NULL, mine, tile, NULL); break;
    case 9: tr_put(k, &inside, mine, tr_tile_new(k, TR_UB, TR_F16, 2, COLS), NULL); break;
    case 10: tr_put(k, &inside, mine, NULL, tile); break;
    case 11: tr_put(k, &inside, mine, tile, tile); break;
    case 12: tr_put(k, &inside, mine, tile, whole); break;
    case 13: tr_put(k, &inside, REF(matrix_at(64)), tile, NULL); break;
    case 14: tr_fetch(k, mine, &inside, tile, NULL); break;
    case 15: tr_put_add(k, &doubles, &doubles, tr_tile_new(k, TR_UB, TR_F64, 1, 4), NULL); break;
    case 16: tr_put_add(k, REF(matrix_at(2)), mine, tile, NULL); break;
    default: tr_transfer_at(k, (tr_transfer_kind)7, &inside, mine, tile, NULL, TR_HERE);
    } /* clang-format on */
}

static void misuse(tr_ctx *k) {
    const int which = (int)tr_arg_i64(k, 1);
    tr_tile *tile = tr_tile_new(k, TR_UB, TR_F32, ROWS, COLS);
    tr_fill(k, tile, 1);
    const tr_tensor past_end = matrix_at(BYTES - sizeof own + 4);
    const tr_tensor endless = tr_wrap(window.data, TR_F32, TR_SHAPE(1 << 24, COLS));
    switch (which - FIRST_INSTRUCTION) { /* clang-format off */
    case 0: tr_store(k, &past_end, 0, 0, tile); break;
    case 1: tr_store_add(k, &past_end, 0, 0, tile); break;
    case 2: tr_store_scalar(k, &past_end, ROWS - 1, COLS - 1, 1); break;
    case 3: tr_load(k, tile, &past_end, 0, 0); break;
    case 4: tr_load_scalar(k, REF(matrix_at(-4)), 0, 0); break;
    case 5: tr_store(k, &endless, 1 << 23, 0, tile); break;
    default: misuse_transfer(k, which, tile);
    } /* clang-format on */
}

TEST(misuse_is_refused_with_nothing_written) {
    static const char zeros[2 * BYTES];
    for (int i = 0; i < ROWS * COLS; i++)
        own[i / COLS][i % COLS] = 1;
    const tr_tensor mine = tr_wrap(own, TR_F32, TR_SHAPE(ROWS, COLS));
    FOR_ALL_PLATFORMS_AND_SEEDS(1) {
        open_with_window(platform);
        for (int which = 0; which < LENGTH(complaints); which++) {
            SUBMIT(misuse, TR_ARGS(tr_in(&mine), tr_i64(which)));
            assert_error(tr_wait(rt), TR_ERR_KERNEL, complaints[which]);
            assert_message(which < FIRST_INSTRUCTION ? "test_put.c:" : "outside its window");
            assert_memory_equal(window.data, zeros, sizeof zeros);
            assert_true(own[0][0] == 1 && own[ROWS - 1][COLS - 1] == 1);
        }
    }
}

static void read_staging(tr_ctx *k) {
    tr_tile *tile = tr_tile_new(k, TR_UB, TR_F32, ROWS, COLS);
    tr_fill(k, tile, 1);
    tr_put(k, REF(matrix_at(0)), REF(matrix_at(sizeof own)), tile, NULL);
    tr_get(k, tile, 0, 0);
}

TEST(staging_tiles_are_left_unwritten) {
    FOR_ALL_PLATFORMS_AND_SEEDS(1) {
        open_with_window(platform);
        SUBMIT(read_staging, NO_ARGS);
        assert_error(tr_wait(rt), TR_ERR_KERNEL, "nothing has written");
    }
}

/* ---- A load holds what the window held then ---- */

static void load_then_overwrite(tr_ctx *k) {
    const tr_tensor *input = tr_arg_tensor(k, 0);
    tr_tile *before = tr_tile_new(k, TR_UB, TR_F32, ROWS, COLS);
    tr_tile *tile = tr_tile_new(k, TR_UB, TR_F32, ROWS, COLS);
    tr_load(k, before, input, 0, 0);
    tr_fill(k, tile, 2);
    tr_store(k, REF(tr_peer(k, input, 0)), 0, 0, tile);
    tr_store(k, tr_arg_tensor(k, 1), 0, 0, before);
}

TEST(a_tile_loaded_from_a_window_does_not_change_with_it) {
    FOR_ALL_PLATFORMS_AND_SEEDS(1) {
        open_with_window(platform);
        const tr_tensor input = matrix_at(0), output = tr_wrap(own, TR_F32, TR_SHAPE(ROWS, COLS));
        ((float *)input.data)[5] = 7;
        SUBMIT(load_then_overwrite, TR_ARGS(tr_in(&input), tr_out(&output)));
        assert_ok(tr_wait(rt));
        assert_true(own[0][5] == 7 && own[0][6] == 0 && ((float *)input.data)[5] == 2);
    }
}

RUN_TESTS(RANDOM_CASE(transfers_copy_any_view_through_any_staging),
          CASE(instructions_reach_windows), RANDOM_CASE(both_work_as_launched),
          CASE(misuse_is_refused_with_nothing_written), CASE(staging_tiles_are_left_unwritten),
          CASE(a_tile_loaded_from_a_window_does_not_change_with_it))
