/* MIX tasks and their FIFOs, on every platform. */
#include "chips.h"

#include <tilerun/fifo.h>

#define CUBE(function) (&(tr_kernel){.name = #function, .fn = (function), .core = TR_CUBE})
#define VECTOR(function) (&(tr_kernel){.name = #function, .fn = (function)})
#define SUBMIT_MIX(...) tr_submit(rt, &(tr_task){__VA_ARGS__})

typedef struct identity {
    tr_task_id task;
    int block, blocks, lane;
} identity;

static void note_identity(tr_ctx *k, int kernel) {
    identity(*all)[3] = tr_arg_ptr(k, 0);
    all[tr_block(k)][kernel] =
        (identity){tr_this_task(k), tr_block(k), tr_block_count(k), tr_lane(k)};
}
static void cube_identity(tr_ctx *k) { note_identity(k, 0); }
static void first_identity(tr_ctx *k) { note_identity(k, 1); }
static void second_identity(tr_ctx *k) { note_identity(k, 2); }

TEST(a_kernel_knows_its_block_lane_and_task) {
    enum { BLOCKS = 50 };
    FOR_ALL_PLATFORMS_AND_SEEDS(2) {
        OPEN(.platform = platform, .seed = seed);
        identity seen[BLOCKS][3];
        tr_task_id id;
        assert_ok(
            SUBMIT_MIX(TR_MIX(CUBE(cube_identity), VECTOR(first_identity), VECTOR(second_identity)),
                       .blocks = BLOCKS, .id = &id, TR_ARGS(tr_ptr(seen))));
        assert_ok(tr_wait(rt));
        for (int i = 0; i < 3 * BLOCKS; i++) {
            identity got = seen[i / 3][i % 3];
            assert_true(got.task == id && got.block == i / 3 && got.blocks == BLOCKS);
            assert_int_equal(got.lane, i % 3 == 2);
        }
    }
}

TEST(a_bad_mix_is_refused) {
    OPEN(0);
    const char *why = "a MIX task has no .kernel, but a TR_CUBE kernel";
    assert_refused(SUBMIT_MIX(TR_MIX(CUBE(nothing), NULL)), TR_ERR_ARGUMENT, why);
    assert_refused(SUBMIT_MIX(TR_MIX(NULL, VECTOR(nothing))), TR_ERR_ARGUMENT, why);
    assert_refused(SUBMIT_MIX(TR_MIX(VECTOR(nothing), VECTOR(nothing))), TR_ERR_ARGUMENT, why);
    assert_refused(SUBMIT_MIX(TR_MIX(CUBE(nothing), NULL, VECTOR(nothing))), TR_ERR_ARGUMENT, why);
    assert_refused(SUBMIT_MIX(TR_MIX(CUBE(nothing), VECTOR(nothing)), .kernel = CUBE(nothing)),
                   TR_ERR_ARGUMENT, why);
}

/* ---- A round trip: the cube kernel sends tiles, and the vector kernels send them back plus 1 ----
 */

enum { SIDE = 16, MOST_TILES = 41, MOST_BLOCKS = 3 };

typedef struct trip {
    int tiles, depth;
    tr_split split;
} trip;

static tr_fifo fifo_to(tr_core to, const trip *t) {
    return (tr_fifo){.id = to,
                     .to = to,
                     .dtype = TR_F32,
                     .rows = SIDE,
                     .cols = SIDE,
                     .depth = t->depth,
                     .split = t->split};
}

/* Keeps as many tiles under way as the FIFOs hold, so that both directions are busy at once. */
static void send_and_collect(tr_ctx *k) {
    const trip *t = tr_arg_struct(k, 0, trip);
    const tr_fifo out = fifo_to(TR_VECTOR, t), back = fifo_to(TR_CUBE, t);
    tr_tile *tile = tr_tile_new(k, TR_L1, TR_F32, SIDE, SIDE);
    int64_t first = (int64_t)tr_block(k) * MOST_TILES;
    for (int i = 0; i < t->tiles + t->depth; i++) {
        if (i < t->tiles) {
            tr_load(k, tile, tr_arg_tensor(k, 1), (first + i) * SIDE, 0);
            tr_push(k, &out, tile);
        }
        if (i >= t->depth) {
            tr_pop(k, &back, tile);
            tr_free(k, &back);
            tr_store(k, tr_arg_tensor(k, 2), (first + i - t->depth) * SIDE, 0, tile);
        }
    }
}

static void add_lane_plus_one(tr_ctx *k) {
    const trip *t = tr_arg_struct(k, 0, trip);
    const tr_fifo in = fifo_to(TR_VECTOR, t), back = fifo_to(TR_CUBE, t);
    tr_tile *tile = tr_tile_new(k, TR_UB, TR_F32, SIDE, SIDE);
    for (int i = 0; i < t->tiles; i++) {
        tr_pop(k, &in, tile);
        tr_free(k, &in);
        tr_add_scalar(k, tile, tile, 1 + tr_lane(k));
        tr_push(k, &back, tile);
    }
}

static float trip_from[MOST_BLOCKS][MOST_TILES][SIDE][SIDE],
    trip_middle[MOST_BLOCKS][MOST_TILES][SIDE][SIDE], trip_to[MOST_BLOCKS][MOST_TILES][SIDE][SIDE];

static tr_tensor as_tiles(void *data) {
    return tr_wrap(data, TR_F32, TR_SHAPE((int64_t)MOST_BLOCKS * MOST_TILES * SIDE, SIDE));
}

static void submit_trip(trip t, void *from, void *to) {
    const tr_kernel *vector = VECTOR(add_lane_plus_one);
    assert_ok(SUBMIT_MIX(
        TR_MIX(CUBE(send_and_collect), vector, t.split ? vector : NULL), .blocks = MOST_BLOCKS,
        TR_ARGS(tr_struct(&t), tr_in(REF(as_tiles(from))), tr_inout(REF(as_tiles(to))))));
}

static void check_two_trips(trip t) {
    for (int i = 0; i < MOST_BLOCKS * MOST_TILES * SIDE * SIDE; i++) {
        int col = i % SIDE, row = i / SIDE % SIDE, tile = i / SIDE / SIDE % MOST_TILES;
        int block = i / SIDE / SIDE / MOST_TILES;
        int lane = t.split && (t.split == TR_SPLIT_ROWS ? row : col) >= SIDE / 2;
        float wanted =
            tile < t.tiles ? trip_from[block][tile][row][col] + (float)(2 * (1 + lane)) : 0;
        REQUIRE(trip_to[block][tile][row][col] == wanted, "element %d, with %d tiles at depth %d",
                i, t.tiles, t.depth);
    }
}

static void prepare_trips(void) {
    for (int i = 0; i < MOST_BLOCKS * MOST_TILES * SIDE * SIDE; i++)
        *((float *)trip_from + i) = (float)i;
    memset(trip_to, 0, sizeof trip_to);
}

TEST(tiles_arrive_in_order_at_every_depth) {
    FOR_ALL_PLATFORMS_AND_SEEDS(1) {
        OPEN(.platform = platform, .seed = seed, .clusters = 2);
        int32_t busy[64] = {0};
        for (int depth = 1; depth <= 8; depth *= 2) {
            for (int tiles = 0; tiles <= MOST_TILES; tiles += SLOWDOWN) {
                trip t = {tiles, depth, (tr_split)((tiles + depth) % 3)};
                prepare_trips();
                /* Vector blocks are still running when the MIX task becomes ready. */
                SUBMIT(nothing, .blocks = 12, TR_ARGS(tr_inout(CELL(busy))));
                submit_trip(t, trip_from, trip_middle);
                submit_trip(t, trip_middle, trip_to);
                assert_ok(tr_wait(rt));
                check_two_trips(t);
            }
        }
    }
}

TEST(a_mix_task_can_be_replayed) {
    FOR_ALL_PLATFORMS_AND_SEEDS(1) {
        OPEN(.platform = platform, .seed = seed);
        trip t = {9, 2, TR_SPLIT_ROWS};
        tr_graph *graph;
        prepare_trips();
        tr_tensor from = as_tiles(trip_from), middle = as_tiles(trip_middle),
                  to = as_tiles(trip_to);
        assert_ok(tr_record_begin(rt, TR_PARAMS(tr_in(&from), tr_inout(&middle))));
        submit_trip(t, trip_from, trip_middle);
        assert_ok(tr_record_end(rt, &graph));
        assert_ok(tr_replay(rt, graph, TR_PARAMS(tr_in(&from), tr_inout(&middle))));
        assert_ok(tr_replay(rt, graph, TR_PARAMS(tr_in(&middle), tr_inout(&to))));
        assert_ok(tr_wait(rt));
        check_two_trips(t);
    }
}

/* ---- Misuse: each side does what its arguments say ---- */

static const tr_fifo small = {
    .to = TR_CUBE, .dtype = TR_F32, .rows = SIDE, .cols = SIDE, .depth = 2};

static void push_some(tr_ctx *k) {
    tr_tile *tile = tr_tile_new(k, TR_UB, TR_F32, SIDE, SIDE);
    tr_fill(k, tile, 1);
    for (int i = 0; i < tr_arg_i64(k, 0); i++)
        tr_push(k, &small, tile);
}

static void pop_and_free_some(tr_ctx *k) {
    tr_tile *tile = tr_tile_new(k, TR_L1, TR_F32, SIDE, SIDE);
    for (int i = 0; i < tr_arg_i64(k, 1); i++)
        tr_pop(k, tr_arg_struct(k, 3, tr_fifo), tile);
    for (int i = 0; i < tr_arg_i64(k, 2); i++)
        tr_free(k, &small);
}

static tr_status exchange(int pushes, int pops, int frees, tr_fifo as_popped) {
    assert_ok(
        SUBMIT_MIX(TR_MIX(CUBE(pop_and_free_some), VECTOR(push_some)),
                   TR_ARGS(tr_i64(pushes), tr_i64(pops), tr_i64(frees), tr_struct(&as_popped))));
    return tr_wait(rt);
}

TEST(misuse_of_a_fifo_is_named) {
    tr_fifo deeper = small, backwards = small, split = small;
    deeper.depth = 4;
    backwards.to = TR_VECTOR;
    split.split = TR_SPLIT_ROWS;
    FOR_ALL_PLATFORMS_AND_SEEDS(3) {
        OPEN(.platform = platform, .seed = seed);
        assert_error(exchange(2, 2, 1, small), TR_ERR_KERNEL, "credits left over");
        assert_message("2 pushed, 2 popped and 1 freed");
        assert_error(exchange(1, 0, 0, small), TR_ERR_KERNEL, "1 pushed, 0 popped");
        assert_error(exchange(1, 2, 2, small), TR_ERR_HANG,
                     "a slot of it: for its count to be > 1; it is 1");
        assert_error(exchange(3, 3, 3, small), TR_ERR_HANG, "kernel \"push_some\"");
        assert_error(exchange(1, 1, 2, small), TR_ERR_KERNEL, "no popped slot to free");
        assert_error(exchange(1, 1, 1, deeper), TR_ERR_KERNEL, "described otherwise");
        assert_error(exchange(1, 1, 1, backwards), TR_ERR_KERNEL, "is the FIFO's sender");
        assert_error(exchange(1, 1, 1, split), TR_ERR_KERNEL, "needs two vector kernels");
        SUBMIT(push_some, TR_ARGS(tr_i64(1)));
        assert_error(tr_wait(rt), TR_ERR_KERNEL, "only a MIX task");
        assert_ok(exchange(2, 2, 2, small));
    }
}

static void mixture_round(void) {
    OPEN(.platform = "cpu", .threads = PICK(1, 2, 4), .task_window = PICK(4, 0));
    run_mixture(4, MIXTURE_TASKS);
    assert_ok(tr_wait(rt));
    assert_true(mixture_ran_once());
}

TEST(mixtures_of_every_kind_of_task_on_cpu) { run_rounds(60, mixture_round); }

TEST(a_failed_kernel_frees_its_partner_and_no_one_else) {
    FOR_ALL_PLATFORMS_AND_SEEDS(5) {
        OPEN(.platform = platform, .seed = seed);
        int32_t gate, ran = 0;
        tr_task_id failed, unrelated = closed_gate(&gate);
        SUBMIT(increment, TR_ARGS(tr_inout(CELL(&ran))), TR_AFTER(unrelated));
        assert_ok(SUBMIT_MIX(TR_MIX(CUBE(pop_and_free_some), VECTOR(give_up)), .blocks = 3,
                             .id = &failed,
                             TR_ARGS(tr_i64(0), tr_i64(1), tr_i64(1), tr_struct(&small))));
        assert_error(tr_wait_task(rt, failed), TR_ERR_KERNEL, "gave up");
        tr_raise(rt, &gate, TR_SET, 1);
        assert_error(tr_wait(rt), TR_ERR_KERNEL, "gave up");
        assert_int_equal(ran, 1);
    }
}

RUN_TESTS(CASE(a_failed_kernel_frees_its_partner_and_no_one_else),
          CASE(a_kernel_knows_its_block_lane_and_task), CASE(a_bad_mix_is_refused),
          CASE(tiles_arrive_in_order_at_every_depth), CASE(a_mix_task_can_be_replayed),
          CASE(misuse_of_a_fifo_is_named), RANDOM_CASE(mixtures_of_every_kind_of_task_on_cpu))
