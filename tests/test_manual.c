/* The manual's pieces of C, word for word, each in a setting that checks what the page says of it.
 * manual/test_samples.py sees to it that none is missing. */
#include "ranks.h"

#include <tilerun/comm.h>
#include <tilerun/fifo.h>
#include <tilerun/ops.h>
#include <tilerun/pto.h>
#include <tilerun/sync.h>
#include <tilerun/tile.h>

#include <math.h>
#include <unistd.h>

#define FOR_EACH_PLATFORM FOR_ALL_PLATFORMS_AND_SEEDS(1)
#define assert_ranks_pass(fn, count) assert_ok(RUN_RANKS(fn, NULL, .ranks = (count)))

/* Element i is first + i * step. It lasts until tr_close. */
static tr_tensor ramp(tr_runtime *rt, tr_shape shape, float first, float step) {
    const tr_tensor t = tr_new(rt, TR_F32, shape);
    for (int64_t i = 0; i < tr_element_count(&t); i++)
        ((float *)t.data)[i] = first + (float)i * step;
    return t;
}

static bool is_ramp(tr_tensor t, float first, float step) {
    for (int64_t i = 0; i < tr_element_count(&t); i++)
        if (!(fabsf(((float *)t.data)[i] - (first + (float)i * step)) < 1e-4F))
            return false;
    return true;
}

/* ---- from-openmp.md ---- */

static void multiply_tiles(const float *a, const float *b, float *c) { *c += *a * *b; }

static void multiply_arguments(tr_ctx *k) {
    multiply_tiles(tr_arg_tensor(k, 0)->data, tr_arg_tensor(k, 1)->data, tr_arg_tensor(k, 2)->data);
}

TEST(the_two_spellings_of_a_task_agree) {
    static float a[1][1][1] = {{{2}}}, b[1][1][1] = {{{3}}}, c[1][1][1] = {{{1}}};
    const int i = 0, j = 0, k = 0;
    void (*const multiply)(const float *, const float *, float *) = multiply_tiles;
#pragma omp task depend(in : a[i][k], b[k][j]) depend(inout : c[i][j])
    multiply(a[i][k], b[k][j], c[i][j]);
#pragma omp taskwait

    OPEN(0);
    const tr_kernel multiply_kernel = {.name = "multiply", .fn = multiply_arguments};
    const tr_tensor a_ik = ramp(rt, TR_SHAPE(1), 2, 0), b_kj = ramp(rt, TR_SHAPE(1), 3, 0),
                    c_ij = ramp(rt, TR_SHAPE(1), 1, 0);
    tr_submit(rt, &(tr_task){.kernel = &multiply_kernel,
                             TR_ARGS(tr_in(&a_ik), tr_in(&b_kj), tr_inout(&c_ij))});
    assert_ok(tr_wait(rt));
    assert_true(c[0][0][0] == 7 && is_ramp(c_ij, 7, 0));
}

/* ---- tiles.md and sync.md ---- */

static void softmax_rows(tr_ctx *k) {
    const tr_tensor *in = tr_arg_tensor(k, 0), *out = tr_arg_tensor(k, 1);
    tr_tile *x = tr_tile_new(k, TR_UB, TR_F32, 16, 256);
    tr_tile *column = tr_tile_new(k, TR_UB, TR_F32, 16, 1);
    for (int64_t row = 0; row < in->shape[0]; row += 16) {
        tr_load(k, x, in, row, 0);
        tr_row_max(k, column, x);
        tr_row_expand_sub(k, x, x, column);
        tr_exp(k, x, x);
        tr_row_sum(k, column, x);
        tr_row_expand_div(k, x, x, column);
        tr_store(k, out, row, 0, x);
    }
}
static const tr_kernel softmax = {.name = "softmax", .fn = softmax_rows, .core = TR_VECTOR};

static void copy_by_turns(tr_ctx *k) {
    const tr_tensor *in = tr_arg_tensor(k, 0), *out = tr_arg_tensor(k, 1);
    tr_tile *x = tr_tile_place(k, TR_UB, TR_F32, 16, 256, TR_ROW_MAJOR, 0);
    for (int64_t row = 0; row < in->shape[0]; row += 16) {
        tr_assign(k, x, row / 16 % 2 * 16384);
        tr_load(k, x, in, row, 0);
        tr_store(k, out, row, 0, x);
    }
}

static void twice(tr_ctx *k) {
    tr_tile *x = tr_tile_new(k, TR_UB, TR_F32, 8, 64);
    tr_load(k, x, tr_arg_tensor(k, 0), 0, 0);
    tr_set_flag(k, TR_PIPE_MTE2, TR_PIPE_V, 0);
    tr_wait_flag(k, TR_PIPE_MTE2, TR_PIPE_V, 0);
    tr_add(k, x, x, x);
    tr_set_flag(k, TR_PIPE_V, TR_PIPE_MTE3, 0);
    tr_wait_flag(k, TR_PIPE_V, TR_PIPE_MTE3, 0);
    tr_store(k, tr_arg_tensor(k, 1), 0, 0, x);
    tr_pipe_barrier(k, TR_PIPE_ALL);
}
static const tr_kernel twice_kernel = {.name = "twice", .fn = twice, .manual_sync = true};

static tr_tensor result_of(const tr_kernel *kernel, tr_shape shape, float step) {
    const tr_tensor in = ramp(rt, shape, 1, step), out = tr_new(rt, TR_F32, shape);
    tr_submit(rt, &(tr_task){.kernel = kernel, TR_ARGS(tr_in(&in), tr_out(&out))});
    assert_ok(tr_wait(rt));
    return out;
}

TEST(the_tile_kernels_compute_what_they_say) {
    FOR_EACH_PLATFORM {
        OPEN(.platform = platform);
        const tr_kernel copy = {.name = "copy", .fn = copy_by_turns};
        assert_true(is_ramp(result_of(&softmax, TR_SHAPE(37, 200), 0), 1.0F / 200, 0));
        assert_true(is_ramp(result_of(&copy, TR_SHAPE(48, 256), 1), 1, 1));
        assert_true(is_ramp(result_of(&twice_kernel, TR_SHAPE(8, 64), 1), 2, 2));
    }
}

/* ---- simulators.md ---- */

static const tr_fifo products = {
    .to = TR_VECTOR, .dtype = TR_F32, .rows = 64, .cols = 64, .depth = 4, .split = TR_SPLIT_ROWS};

static void square(tr_ctx *k) {
    tr_tile *staged = tr_tile_new(k, TR_L1, TR_F32, 64, 64);
    tr_tile *left = tr_tile_new(k, TR_L0A, TR_F32, 64, 64);
    tr_tile *right = tr_tile_new(k, TR_L0B, TR_F32, 64, 64);
    tr_tile *accumulator = tr_tile_new(k, TR_L0C, TR_F32, 64, 64);
    tr_load(k, staged, tr_arg_tensor(k, 0), 0, 0);
    tr_move(k, left, staged);
    tr_move(k, right, staged);
    tr_matmul(k, accumulator, left, right);
    tr_push(k, &products, accumulator);
}

static void rectify(tr_ctx *k) {
    tr_tile *half = tr_tile_new(k, TR_UB, TR_F32, 32, 64);
    tr_pop(k, &products, half);
    tr_free(k, &products);
    tr_max_scalar(k, half, half, 0);
    tr_store(k, tr_arg_tensor(k, 1), 64 * tr_block(k) + 32 * tr_lane(k), 0, half);
}

TEST(a_fifo_splits_a_product_between_the_lanes) {
    const tr_kernel multiply = {.name = "multiply", .fn = square, .core = TR_CUBE};
    const tr_kernel activate = {.name = "activate", .fn = rectify};
    FOR_EACH_PLATFORM {
        OPEN(.platform = platform);
        const tr_tensor in = ramp(rt, TR_SHAPE(64, 64), 2, 0);
        const tr_tensor out = tr_new(rt, TR_F32, TR_SHAPE(24 * 64, 64));
        tr_submit(rt, &(tr_task){TR_MIX(&multiply, &activate, &activate), .blocks = 24,
                                 TR_ARGS(tr_in(&in), tr_out(&out))});
        assert_ok(tr_wait(rt));
        assert_true(is_ramp(out, 2 * 2 * 64, 0));
    }
}

/* ---- ops.md and assembler.md ---- */

TEST(the_ops_are_called_as_shown) {
    OPEN(0);
    int32_t blocks[] = {1, 0}, length = 20;
    const tr_tensor query = ramp(rt, TR_SHAPE(1, 2, 16), 0, 0.1F);
    const tr_tensor out = tr_new(rt, TR_F32, TR_SHAPE(1, 2, 16));
    const tr_tensor keys = ramp(rt, TR_SHAPE(2, 16, 1, 16), 0, 0.01F);
    const tr_tensor values = ramp(rt, TR_SHAPE(2, 16, 1, 16), 5, 0);
    const tr_tensor table = tr_wrap(blocks, TR_I32, TR_SHAPE(1, 2));
    const tr_tensor lengths = tr_wrap(&length, TR_I32, TR_SHAPE(1));
    tr_paged_attention(rt, &(tr_attention){.out = out,
                                           .query = query,
                                           .keys = keys,
                                           .values = values,
                                           .block_table = table,
                                           .lengths = lengths});

    const tr_tensor a = ramp(rt, TR_SHAPE(2, 3, 4), 2, 0), b = ramp(rt, TR_SHAPE(2, 4, 5), 3, 0);
    const tr_tensor c = tr_new(rt, TR_F32, TR_SHAPE(2, 3, 5));
    tr_gemm(rt, &c, &a, &b, NULL);
    assert_ok(tr_wait(rt));
    assert_true(is_ramp(out, 5, 0) && is_ramp(c, 2 * 3 * 4, 0));
}

static int run_axpy(tr_tensor x, tr_tensor y, int64_t rows) {
    tr_pto *program;
    tr_pto_error error;
    if (tr_pto_open("axpy.pto", NULL, &program, &error) != TR_OK)
        return fprintf(stderr, "%s\n", error.text);
    tr_pto_submit(rt, tr_pto_find(program, "axpy"),
                  &(tr_task){TR_ARGS(tr_in(&x), tr_inout(&y), tr_f64(2), tr_i64(rows))});
    tr_wait(rt);
    tr_pto_close(program);
    return 0;
}

TEST(a_pto_file_runs) {
    OPEN(0);
    const tr_tensor y = ramp(rt, TR_SHAPE(16, 64), 1, 0);
    assert_int_equal(chdir(SAMPLES), 0);
    assert_int_equal(run_axpy(ramp(rt, TR_SHAPE(16, 64), 0, 1), y, 16), 0);
    assert_true(is_ramp(y, 1, 2));
}

/* ---- profiling.md ---- */

TEST(a_profile_is_finished_before_the_runtime_closes) {
    assert_int_equal(chdir(SCRATCH), 0);
    unlink("out/l2_perf_records.json");
    tr_open(&(tr_options){.profile = {.swimlane = 2, .output = "out"}}, &rt);
    SUBMIT(nothing, NO_ARGS);
    if (tr_profile_finish(rt) != TR_OK)
        puts(tr_error(rt));
    assert_int_equal(access("out/l2_perf_records.json", R_OK), 0);
}

/* ---- windows.md ---- */

static void pass_on(tr_ctx *k) {
    int next = (tr_my_rank(k) + 1) % tr_my_rank_count(k);
    int32_t *ready = tr_arg_tensor(k, 2)->data;
    tr_tensor theirs = tr_peer(k, tr_arg_tensor(k, 1), next);
    tr_put(k, &theirs, tr_arg_tensor(k, 0), tr_tile_new(k, TR_UB, TR_F32, 8, 64), NULL);
    tr_notify(k, tr_peer_signal(k, ready, next), TR_ADD, 1);
    tr_await(k, ready, TR_GE, 1);
}
static const tr_kernel pass_on_kernel = {.name = "pass_on", .fn = pass_on};

static tr_status each_rank(tr_runtime *rt, void *user) {
    tr_domain *ring;
    tr_status status =
        tr_domain_open(rt,
                       &(tr_domain_options){TR_BUFFERS({"halo", TR_F32, TR_SHAPE(8, 64)},
                                                       {"ready", TR_I32, TR_SHAPE(1)})},
                       &ring);
    if (status != TR_OK)
        return status;

    float block[8][64] = {{(float)tr_rank(rt)}};
    tr_tensor mine = tr_wrap(block, TR_F32, TR_SHAPE(8, 64));
    tr_tensor halo = tr_domain_buffer(ring, "halo"), ready = tr_domain_buffer(ring, "ready");
    tr_submit(rt, &(tr_task){.kernel = &pass_on_kernel,
                             TR_ARGS(tr_in(&mine), tr_out(&halo), tr_nodep(&ready))});
    status = tr_read(rt, &halo, block);

    (void)user;
    EXPECT(block[0][0] == (float)((tr_rank(rt) + 2) % 3));
    return status;
}

/* ---- put.md, deferred.md and ranks.md, on a ring of ranks ---- */

typedef struct neighbourhood {
    tr_tensor mine, inbox, arrived, emptied, received;
    float previous; /* what the rank before has in `mine` */
} neighbourhood;

static neighbourhood join_ring(tr_runtime *rt) {
    tr_domain *d = NULL;
    const tr_shape shape = TR_SHAPE(8, 64), one = TR_SHAPE(1);
    tr_domain_open(
        rt,
        &(tr_domain_options){TR_BUFFERS({"inbox", TR_F32, shape}, {"arrived", TR_I32, one},
                                        {"emptied", TR_I32, one})},
        &d);
    const int count = tr_rank_count(rt);
    return (neighbourhood){ramp(rt, shape, (float)tr_rank(rt) + 1, 0),
                           tr_domain_buffer(d, "inbox"),
                           tr_domain_buffer(d, "arrived"),
                           tr_domain_buffer(d, "emptied"),
                           ramp(rt, shape, 0, 0),
                           (float)((tr_rank(rt) + count - 1) % count) + 1};
}

static void send(tr_ctx *k) {
    const int next = (tr_my_rank(k) + 1) % tr_my_rank_count(k);
    const tr_tensor theirs = tr_peer(k, tr_arg_tensor(k, 1), next);
    tr_tile *staging = tr_tile_new(k, TR_UB, TR_F32, 2, 64);
    tr_put(k, &theirs, tr_arg_tensor(k, 0), staging, NULL);
    tr_notify(k, tr_peer_signal(k, tr_arg_tensor(k, 2)->data, next), TR_ADD, 1);
}

static void expect(tr_ctx *k) { tr_defer(k, tr_arg_tensor(k, 0)->data, 1); }

static void produce(tr_ctx *k) {
    const tr_tensor theirs = tr_peer(k, tr_arg_tensor(k, 1), 1 - tr_my_rank(k));
    tr_fetch_async(k, tr_arg_tensor(k, 0), &theirs);
}

static void consume(tr_ctx *k) {
    if (tr_load_scalar(k, tr_arg_tensor(k, 0), 7, 63) != 2 - tr_my_rank(k))
        tr_fail(k, "the mail has not come");
}

/* Each of two ranks sends its block, and then fetches it back. */
static tr_status there_and_back(tr_runtime *rt, void *user) {
    (void)user;
    const neighbourhood n = join_ring(rt);
    const tr_tensor counter = n.arrived, mailbox = n.inbox;
    const tr_kernel expecter = {.name = "expect", .fn = expect};
    const tr_kernel consumer = {.name = "consume", .fn = consume};
    tr_task_id arrived;
    tr_submit(rt, &(tr_task){.kernel = &expecter, TR_ARGS(tr_nodep(&counter)), .id = &arrived});
    tr_submit(rt, &(tr_task){.kernel = &consumer, TR_ARGS(tr_in(&mailbox)), TR_AFTER(arrived)});

    tr_task_id sent;
    TRY(send, TR_ARGS(tr_in(&n.mine), tr_nodep(&mailbox), tr_nodep(&counter)), .id = &sent);
    TRY(produce, TR_ARGS(tr_out(&n.received), tr_nodep(&mailbox)), TR_AFTER(sent));
    EXPECT(tr_wait(rt) == TR_OK && is_ramp(n.received, (float)tr_rank(rt) + 1, 0));
    return TR_OK;
}

static void one_round(tr_ctx *k) {
    const int count = tr_my_rank_count(k), next = (tr_my_rank(k) + 1) % count;
    const int previous = (tr_my_rank(k) + count - 1) % count;
    const tr_tensor *data = tr_arg_tensor(k, 0), *inbox = tr_arg_tensor(k, 1);
    const tr_tensor their_inbox = tr_peer(k, inbox, next);
    int32_t *arrived = arg_i32(k, 2), *emptied = arg_i32(k, 3);
    tr_tile *staging = tr_tile_new(k, TR_UB, TR_F32, 8, 64);
    tr_tile *tile = tr_tile_new(k, TR_UB, TR_F32, 8, 64);

    tr_take(k, emptied, 1);
    tr_put(k, &their_inbox, data, staging, NULL);
    tr_notify(k, tr_peer_signal(k, arrived, next), TR_ADD, 1);

    tr_take(k, arrived, 1);
    tr_load(k, tile, inbox, 0, 0);
    tr_notify(k, tr_peer_signal(k, emptied, previous), TR_ADD, 1);

    tr_store_add(k, tr_arg_tensor(k, 4), 0, 0, tile);
}

static tr_status five_rounds(tr_runtime *rt, void *user) {
    (void)user;
    const neighbourhood n = join_ring(rt);
    tr_raise(rt, n.emptied.data, TR_ADD, 1);
    for (int round = 0; round < 5; round++)
        TRY(one_round, TR_ARGS(tr_in(&n.mine), tr_nodep(&n.inbox), tr_nodep(&n.arrived),
                               tr_nodep(&n.emptied), tr_inout(&n.received)));
    EXPECT(tr_wait(rt) == TR_OK && is_ramp(n.received, 5 * n.previous, 0));
    return TR_OK;
}

/* ---- collectives.md ---- */

static tr_status collect(tr_runtime *rt, void *user) {
    (void)user;
    const tr_shape shape = TR_SHAPE(4, 4);
    const tr_tensor h = ramp(rt, shape, (float)tr_rank(rt), 0), down = ramp(rt, shape, 1, 0);
    const tr_tensor other = ramp(rt, shape, 2, 0), up = ramp(rt, shape, 3, 0);
    const tr_tensor y = tr_new(rt, TR_F32, shape), next = tr_new(rt, TR_F32, shape);
    tr_gemm(rt, &y, &h, &down, NULL);
    tr_allreduce(rt, NULL, &y, &y, NULL);
    tr_gemm(rt, &next, &other, &up, NULL);

    const tr_tensor all = ramp(rt, TR_SHAPE(10), 0, 1);
    tr_tensor mine = tr_share(all, 0, tr_rank(rt), tr_rank_count(rt));
    tr_reduce_scatter(rt, NULL, &mine, &all, NULL);
    tr_allgather(rt, NULL, &all, &mine);
    EXPECT(tr_wait(rt) == TR_OK);
    EXPECT(is_ramp(y, (0 + 1 + 2) * 4, 0) && is_ramp(next, 2 * 3 * 4, 0) && is_ramp(all, 0, 3));
    return TR_OK;
}

TEST(ranks_talk_as_shown) {
    FOR_ALL_PLATFORMS_AND_SEEDS(3) {
        assert_ranks_pass(each_rank, 3);
        assert_ranks_pass(there_and_back, 2);
        assert_ranks_pass(five_rounds, 3);
        assert_ranks_pass(collect, 3);
    }
}

RUN_TESTS(CASE(the_two_spellings_of_a_task_agree), CASE(the_tile_kernels_compute_what_they_say),
          CASE(a_fifo_splits_a_product_between_the_lanes), CASE(the_ops_are_called_as_shown),
          CASE(a_pto_file_runs), CASE(a_profile_is_finished_before_the_runtime_closes),
          CASE(ranks_talk_as_shown))
