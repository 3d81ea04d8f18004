/* A signal never overtakes its data: scenes of a sender and a receiver, as they should be written
 * and with one piece of sync left out. */
#include "chips.h"

#include "../examples/double_buffered/slots.h"

#include <tilerun/comm.h>

enum { ROWS = 8, COLS = 64, MOST_RANKS = 16, SEEDS = 3 };
enum { FULL, EMPTY, SIGNALS };

typedef struct views {
    tr_runtime *rt;
    int rank;
    tr_domain *domain;
    tr_tensor halo, signals, input, output;
} views;

static struct scene {
    void (*kernels[2])(tr_ctx *); /* of rank 0 and rank 1, unless there is a host */
    void (*host)(views *);
    bool is_manual, is_mended;
    tr_core senders_core;
    int ranks, rows, cols, form;
} scene;

static float inputs[MOST_RANKS][ROWS * COLS], outputs[MOST_RANKS][ROWS * COLS];
static char summaries[MOST_RANKS][4096];

static const char *marks[2];
#define MARK(index, ...) (marks[index] = TR_HERE, __VA_ARGS__)

static void submit(views *v, void (*fn)(tr_ctx *), tr_core core) {
    const tr_kernel kernel = {
        .name = "step", .fn = fn, .core = core, .manual_sync = scene.is_manual};
    tr_submit(v->rt, &(tr_task){.kernel = &kernel,
                                TR_ARGS(tr_nodep(&v->halo), tr_nodep(&v->signals),
                                        tr_inout(&v->input), tr_inout(&v->output))});
}

static void open_domain(views *v) {
    const tr_domain_options layout = {
        TR_BUFFERS({"halo", TR_F32, TR_SHAPE(ROWS, COLS)}, {"signals", TR_I32, TR_SHAPE(SIGNALS)})};
    tr_domain_open(v->rt, &layout, &v->domain);
    v->halo = tr_domain_buffer(v->domain, "halo");
    v->signals = tr_domain_buffer(v->domain, "signals");
}

static tr_status run_rank(tr_runtime *own, void *user) {
    (void)user;
    views v = {.rt = own, .rank = tr_rank(own)};
    v.input = tr_wrap(inputs[v.rank], TR_F32, TR_SHAPE(ROWS, COLS));
    v.output = tr_wrap(outputs[v.rank], TR_F32, TR_SHAPE(ROWS, COLS));
    open_domain(&v);
    if (scene.host)
        scene.host(&v);
    else
        submit(&v, scene.kernels[v.rank], v.rank == 0 ? scene.senders_core : TR_VECTOR);
    const tr_status status = tr_wait(own);
    (void)snprintf(summaries[v.rank], sizeof summaries[0], "%s", tr_summary(own));
    return status;
}

static float input_at(int rank, int i) { return (float)(rank * 1000 + i); }

static tr_status play(const char *platform, uint64_t seed, struct scene given) {
    scene = given;
    scene.ranks = scene.ranks ? scene.ranks : 2;
    for (int rank = 0; rank < scene.ranks; rank++)
        for (int i = 0; i < ROWS * COLS; i++)
            inputs[rank][i] = input_at(rank, i);
    memset(outputs, 0, sizeof outputs);
    memset(summaries, 0, sizeof summaries);
    const tr_options options = {
        .platform = platform, .seed = seed, .ranks = scene.ranks, .clusters = 1, .threads = 1};
    return tr_run_ranks(&options, run_rank, NULL);
}
#define PLAY(...) play(platform, seed, (struct scene){__VA_ARGS__})

static void check_warning(const char *text, const char *site) {
    int found = 0;
    for (int rank = 0; rank < scene.ranks; rank++)
        found += strstr(summaries[rank], text ? text : "warning") != NULL;
    REQUIRE(text ? found : !found, "%s: the summaries are\n%s%s", site, summaries[0], summaries[1]);
}
#define assert_warning(text) check_warning(text, TR_HERE)
#define assert_clean(call) (assert_ok(call), assert_warning(NULL))
#define assert_found(call, text)                                                                   \
    (assert_error(call, TR_ERR_CHECK, text), assert_message(marks[0]), assert_message(marks[1]))
#define assert_arrived(from, to)                                                                   \
    for (int element = 0; element < ROWS * COLS; element++)                                        \
    REQUIRE(outputs[to][element] == input_at(from, element), "%s: element %d", TR_HERE, element)

/* ---- What kernels are made of ---- */

static const tr_tensor *halo(tr_ctx *k) { return tr_arg_tensor(k, 0); }
static const tr_tensor *input(tr_ctx *k) { return tr_arg_tensor(k, 2); }
static const tr_tensor *output(tr_ctx *k) { return tr_arg_tensor(k, 3); }
static int neighbour(tr_ctx *k, int step) {
    return (tr_my_rank(k) + scene.ranks + step) % scene.ranks;
}
#define NEXT_HALO(k) REF(tr_peer(k, halo(k), neighbour(k, 1)))
#define NOTIFY(k, which, step)                                                                     \
    tr_notify(k, tr_peer_signal(k, arg_i32(k, 1) + (which), neighbour(k, step)), TR_ADD, 1)

static tr_tile *new_tile(tr_ctx *k) { return tr_tile_new(k, TR_UB, TR_F32, ROWS, COLS); }
static void drain(tr_ctx *k) { tr_pipe_barrier(k, TR_PIPE_ALL); }

static void drain_if_mended(tr_ctx *k) {
    if (scene.is_mended)
        drain(k);
}

static tr_tile *loaded(tr_ctx *k, const tr_tensor *from) {
    tr_tile *tile = new_tile(k);
    tr_load(k, tile, from, 0, 0);
    drain(k);
    return tile;
}

static void read_halo(tr_ctx *k) {
    tr_store(k, output(k), 0, 0, loaded(k, halo(k)));
    drain(k);
}

static void receive(tr_ctx *k) {
    tr_take(k, arg_i32(k, 1) + FULL, 1);
    read_halo(k);
}

/* ---- Put, then notify ---- */

enum { BY_BARRIER, BY_FLAG, BY_FENCE, WITH_TWO_TILES, FORMS };

static void put_and_notify(tr_ctx *k) {
    tr_tile *staging = tr_tile_new(k, TR_UB, TR_F32, scene.rows, scene.cols);
    tr_tile *second = tr_tile_new(k, TR_UB, TR_F32, scene.rows, scene.cols);
    second = scene.form == WITH_TWO_TILES ? second : NULL;
    MARK(0, tr_put(k, NEXT_HALO(k), input(k), staging, second));
    if (scene.is_mended && scene.form == BY_FLAG) {
        HAND_OVER(k, TR_PIPE_MTE3, TR_PIPE_S, 0);
    } else if (scene.is_mended && scene.form == BY_FENCE) {
        tr_pipe_barrier(k, TR_PIPE_MTE3);
        tr_store_fence(k);
    } else {
        drain_if_mended(k);
    }
    MARK(1, NOTIFY(k, FULL, 1));
}

#define STAGED(height, width)                                                                      \
    .kernels = {put_and_notify, receive}, .rows = (height), .cols = (width)

TEST(a_put_lands_before_its_notify_with_any_staging) {
    static const int sizes[][2] = {{2, 32}, {2, 64}, {8, 64}, {3, 24}};
    FOR_ALL_PLATFORMS_AND_SEEDS(SEEDS) {
        for (int i = 0; i < LENGTH(sizes); i++) {
            assert_clean(PLAY(STAGED(sizes[i][0], sizes[i][1])));
            assert_arrived(0, 1);
            for (int form = 0; form < FORMS; form++) {
                assert_clean(PLAY(STAGED(sizes[i][0], sizes[i][1]), .is_manual = true,
                                  .is_mended = true, .form = form));
                assert_arrived(0, 1);
            }
        }
    }
}

TEST(an_undrained_put_is_an_error_in_chunks_and_a_warning_in_one) {
    FOR_CHIPS_AND_SEEDS(4 * SEEDS) {
        const int form = seed % 2 ? WITH_TWO_TILES : BY_BARRIER;
        assert_found(PLAY(STAGED(2, 32), .is_manual = true, .form = form),
                     "tr_put, chunk 8 of 8, pipe MTE3, window \"halo\" bytes 1664..2047");
        assert_message("race in kernel \"step\" (rank 0, vector core");
        assert_message("tr_notify can reach rank 1 before this store has landed:");
        assert_message("add tr_pipe_barrier(k, TR_PIPE_ALL) between them");
        assert_message("TILERUN_SEED=");
        assert_found(PLAY(STAGED(2, 64), .is_manual = true, .form = form), "chunk 4 of 4");

        assert_ok(PLAY(STAGED(8, 64), .is_manual = true, .form = form));
        assert_warning("tr_put, chunk 1 of 1, pipe MTE3, window \"halo\" bytes 0..2047");
        assert_arrived(0, 1);
    }
}

static void put_and_return(tr_ctx *k) { tr_put(k, NEXT_HALO(k), input(k), new_tile(k), NULL); }

/* The last put is of one chunk, but the store before it gets no such grace. */
static void store_put_and_notify(tr_ctx *k) {
    MARK(0, tr_store(k, output(k), 0, 0, loaded(k, input(k))));
    put_and_return(k);
    MARK(1, NOTIFY(k, FULL, 1));
}

TEST(a_single_shot_excuses_only_itself_and_only_at_a_signal) {
    FOR_CHIPS_AND_SEEDS(1) {
        assert_found(PLAY(.kernels = {store_put_and_notify, receive}, .is_manual = true),
                     "has landed");
        assert_error(PLAY(.kernels = {put_and_return, nothing}, .is_manual = true), TR_ERR_CHECK,
                     "undrained store");
    }
}

/* ---- Other instructions reach a peer by address ---- */

static void store_and_notify(tr_ctx *k) {
    MARK(0, tr_store(k, NEXT_HALO(k), 0, 0, loaded(k, input(k))));
    drain_if_mended(k);
    MARK(1, NOTIFY(k, FULL, 1));
}

static void add_and_notify(tr_ctx *k) {
    MARK(0, tr_store_add(k, NEXT_HALO(k), 0, 0, loaded(k, input(k))));
    drain_if_mended(k);
    MARK(1, NOTIFY(k, FULL, 1));
}

static void store_scalars_and_notify(tr_ctx *k) {
    for (int i = 0; i < ROWS * COLS; i++)
        MARK(0, tr_store_scalar(k, NEXT_HALO(k), i / COLS, i % COLS, input_at(0, i)));
    if (scene.is_mended)
        tr_flush_all(k);
    MARK(1, NOTIFY(k, FULL, 1));
}

/* Each trip notifies for the rows of the one before. */
static void notify_a_trip_later(tr_ctx *k) {
    tr_tile *row = tr_tile_new(k, TR_UB, TR_F32, 1, COLS);
    for (int i = 0; i <= ROWS; i++) {
        drain_if_mended(k);
        if (i == ROWS)
            MARK(1, NOTIFY(k, FULL, 1));
        if (i == ROWS)
            break;
        tr_load(k, row, input(k), i, 0);
        HAND_OVER(k, TR_PIPE_MTE2, TR_PIPE_MTE3, 0);
        MARK(0, tr_store(k, NEXT_HALO(k), i, 0, row));
        HAND_OVER(k, TR_PIPE_MTE3, TR_PIPE_MTE2, 0);
    }
}

/* The input times the identity. */
static void multiply_and_notify(tr_ctx *k) {
    float *identity = halo(k)->data;
    for (int i = 0; i < ROWS; i++)
        identity[i * COLS + i] = 1;
    tr_tile *a = tr_tile_new(k, TR_L1, TR_F32, 16, 16),
            *b = tr_tile_new(k, TR_L1, TR_F32, 16, COLS);
    tr_tile *left = tr_tile_new(k, TR_L0A, TR_F32, 16, 16);
    tr_tile *right = tr_tile_new(k, TR_L0B, TR_F32, 16, COLS);
    tr_tile *product = tr_tile_new(k, TR_L0C, TR_F32, 16, COLS);
    tr_load(k, a, REF(box(*halo(k), 0, ROWS, 0, ROWS)), 0, 0);
    tr_load(k, b, input(k), 0, 0);
    drain(k);
    tr_move(k, left, a);
    tr_move(k, right, b);
    drain(k);
    tr_matmul(k, product, left, right);
    drain(k);
    MARK(0, tr_store(k, NEXT_HALO(k), 0, 0, product));
    drain_if_mended(k);
    MARK(1, NOTIFY(k, FULL, 1));
}

TEST(every_kind_of_store_lands_before_a_notify) {
    void (*const senders[])(tr_ctx *) = {store_and_notify, add_and_notify, store_scalars_and_notify,
                                         notify_a_trip_later, multiply_and_notify};
    FOR_ALL_PLATFORMS_AND_SEEDS(SEEDS) {
        for (int i = 0; i < LENGTH(senders); i++) {
            struct scene s = {.kernels = {senders[i], receive}};
            s.senders_core = senders[i] == multiply_and_notify ? TR_CUBE : TR_VECTOR;
            assert_clean(play(platform, seed, s));
            assert_arrived(0, 1);
            s.is_manual = true;
            if (strcmp(platform, "cpu") != 0)
                assert_found(play(platform, seed, s), "tr_notify can reach rank 1");
            s.is_mended = true;
            assert_clean(play(platform, seed, s));
            assert_arrived(0, 1);
        }
    }
}

static void load_and_release(tr_ctx *k) {
    tr_tile *tile = new_tile(k);
    MARK(0, tr_load(k, tile, NEXT_HALO(k), 0, 0));
    drain_if_mended(k);
    NOTIFY(k, EMPTY, 1);
    drain(k);
    tr_store(k, output(k), 0, 0, tile);
    drain(k);
}

static void overwrite_when_released(tr_ctx *k) {
    tr_take(k, arg_i32(k, 1) + EMPTY, 1);
    MARK(1, tr_store(k, halo(k), 0, 0, loaded(k, input(k))));
    drain(k);
}

TEST(a_load_ends_before_the_notify_that_releases_it) {
    static const float zeros[ROWS * COLS];
    FOR_ALL_PLATFORMS_AND_SEEDS(SEEDS) {
        struct scene s = {.kernels = {load_and_release, overwrite_when_released}};
        assert_clean(play(platform, seed, s));
        assert_memory_equal(outputs[0], zeros, sizeof zeros);
        s.is_manual = true;
        if (strcmp(platform, "cpu") != 0)
            assert_found(play(platform, seed, s), "a signal can overtake pipe MTE2");
        s.is_mended = true;
        assert_clean(play(platform, seed, s));
    }
}

/* ---- Store to a buffer, then put it, with a flag of id `form` live across the put ---- */

static void store_then_put(tr_ctx *k) {
    tr_tile *tile = loaded(k, input(k)), *staging = tr_tile_new(k, TR_UB, TR_F32, 2, 32);
    tr_tile *second = scene.rows == 2 ? tr_tile_new(k, TR_UB, TR_F32, 2, 32) : NULL;
    MARK(0, tr_store(k, output(k), 0, 0, tile));
    if (scene.is_mended)
        HAND_OVER(k, TR_PIPE_MTE3, TR_PIPE_MTE2, 3);
    tr_set_flag(k, TR_PIPE_MTE2, TR_PIPE_MTE3, scene.form);
    MARK(1, tr_put(k, NEXT_HALO(k), output(k), staging, second));
    tr_wait_flag(k, TR_PIPE_MTE2, TR_PIPE_MTE3, scene.form);
    drain(k);
    NOTIFY(k, FULL, 1);
}

TEST(a_put_reads_what_was_stored_and_keeps_to_its_own_flags) {
    FOR_ALL_PLATFORMS_AND_SEEDS(1) {
        for (int i = 0; i < 6; i++) {
            const int tiles = 1 + i / 3, id = i % 3;
            struct scene s = {.kernels = {store_then_put, receive}, .rows = tiles, .form = id};
            assert_clean(play(platform, seed, s));
            assert_arrived(0, 1);
            s.is_manual = s.is_mended = true;
            if (id < tiles && strcmp(platform, "cpu") != 0) {
                assert_error(play(platform, seed, s), TR_ERR_CHECK, "flag collision");
                assert_message(marks[1]);
                continue;
            }
            assert_clean(play(platform, seed, s));
            assert_arrived(0, 1);
            s.is_mended = false;
            if (strcmp(platform, "cpu") != 0)
                assert_found(play(platform, seed, s), "tr_put, chunk 1 of 8, pipe MTE2, reads");
        }
    }
}

/* ---- Ranks that nothing orders ---- */

static void store_at_freed_site(tr_ctx *k) {
    tr_execute_transfer(k, TR_TSTORE, loaded(k, input(k)), NEXT_HALO(k), 0, 0, marks[0]);
}

/* One rank is long done, and has freed what it can, before the other starts. */
static void store_long_before_load(views *v) {
    if (v->rank == scene.form) {
        char *site = strdup("gone.c:1");
        marks[0] = site;
        submit(v, store_at_freed_site, TR_VECTOR);
        tr_wait(v->rt);
        memset(site, 'x', strlen(site));
        free(site);
    }
    for (int i = 0; i < (v->rank == scene.form ? 50 : 200); i++) {
        submit(v, nothing, TR_VECTOR);
        tr_wait(v->rt);
    }
    if (v->rank != scene.form)
        submit(v, read_halo, TR_VECTOR);
}

TEST(time_alone_orders_no_ranks) {
    FOR_CHIPS_AND_SEEDS(SEEDS) {
        assert_error(PLAY(.host = store_long_before_load, .form = seed % 2), TR_ERR_CHECK,
                     "gone.c:1  tr_store writes them in kernel \"step\" (rank");
        assert_message("tr_load reads window \"halo\" bytes 0..2047");
        assert_message("have one rank call tr_notify");
    }
}

/* Each domain's window is written by one rank alone, and not by the same one as the last. */
static void write_one_domain_after_another(views *v) {
    for (int i = 0; i < 8; i++) {
        submit(v, v->rank == i % 2 ? store_and_notify : nothing, TR_VECTOR);
        submit(v, v->rank == i % 2 ? nothing : receive, TR_VECTOR);
        tr_domain_close(v->rt, v->domain);
        for (int idle = 0; idle < 20; idle++) { /* so that the other closes too */
            tr_submit(v->rt, &(tr_task){.kernel = &(tr_kernel){.fn = nothing}});
            tr_wait(v->rt);
        }
        open_domain(v);
    }
}

TEST(a_new_window_inherits_nothing) {
    FOR_CHIPS_AND_SEEDS(SEEDS) { assert_clean(PLAY(.host = write_one_domain_after_another)); }
}

/* By the first of these, the checker remembers as many finished tasks as it ever will. */
enum { EARLY_DOMAIN = 7000, LATE_DOMAIN = 8000 };
static size_t allocated_early, allocated_late;

static void store_and_greet(tr_ctx *k) {
    tr_store_scalar(k, halo(k), 0, 0, 1);
    NOTIFY(k, FULL, 1);
    tr_take(k, arg_i32(k, 1) + FULL, 1);
}

/* The buffers' addresses are new each time. */
static void use_ever_larger_domains(views *v) {
    for (int64_t i = 0; i <= LATE_DOMAIN; i++) {
        const tr_domain_options layout = {TR_BUFFERS({"padding", TR_U8, TR_SHAPE(i * 128)},
                                                     {"halo", TR_F32, TR_SHAPE(ROWS, COLS)},
                                                     {"signals", TR_I32, TR_SHAPE(SIGNALS)})};
        tr_domain_close(v->rt, v->domain);
        tr_domain_open(v->rt, &layout, &v->domain);
        v->halo = tr_domain_buffer(v->domain, "halo");
        v->signals = tr_domain_buffer(v->domain, "signals");
        submit(v, store_and_greet, TR_VECTOR);
        if (i == EARLY_DOMAIN || i == LATE_DOMAIN)
            *(i == EARLY_DOMAIN ? &allocated_early : &allocated_late) = bytes_allocated();
    }
}

TEST(a_closed_domain_leaves_nothing_behind) {
    if (SANITIZED) /* their allocators keep no such count */
        skip();
    assert_clean(play("a2a3sim", 1, (struct scene){.host = use_ever_larger_domains}));
    REQUIRE(allocated_late < allocated_early + (size_t)64 * (LATE_DOMAIN - EARLY_DOMAIN),
            "%zu bytes grew to %zu", allocated_early, allocated_late);
}

/* ---- Round after round ---- */

static void send_round(tr_ctx *k) {
    if (scene.is_mended)
        tr_take(k, arg_i32(k, 1) + EMPTY, 1);
    MARK(0, tr_put(k, NEXT_HALO(k), input(k), tr_tile_new(k, TR_UB, TR_F32, 4, COLS), NULL));
    NOTIFY(k, FULL, 1);
}

static void release_round(tr_ctx *k) { NOTIFY(k, EMPTY, -1); }

enum { SUBMITTED, WAITED_FOR, REPLAYED, ROUNDS = 100 };

static void pass_round_the_ring(views *v) {
    tr_graph *graph = NULL;
    if (scene.form == REPLAYED)
        tr_record_begin(v->rt, NULL, 0);
    for (int round = 0; round < (scene.form == REPLAYED ? 1 : ROUNDS); round++) {
        submit(v, release_round, TR_VECTOR);
        submit(v, send_round, TR_VECTOR);
        submit(v, receive, TR_VECTOR);
        if (scene.form == WAITED_FOR && tr_wait_for(v->rt, tr_in(&v->output)) != TR_OK)
            return;
    }
    if (scene.form == REPLAYED)
        tr_record_end(v->rt, &graph);
    for (int round = 0; graph && round < ROUNDS; round++)
        tr_replay(v->rt, graph, NULL, 0);
}

TEST(signals_serve_round_after_round) {
    FOR_CHIPS_AND_SEEDS(1) {
        for (int form = SUBMITTED; form <= REPLAYED; form++) {
            const int ranks = form == SUBMITTED ? MOST_RANKS : 3;
            assert_clean(
                PLAY(.host = pass_round_the_ring, .ranks = ranks, .form = form, .is_mended = true));
            assert_arrived(ranks - 1, 0);
            assert_error(PLAY(.host = pass_round_the_ring, .ranks = ranks, .form = form),
                         TR_ERR_CHECK, marks[0]);
        }
    }
}

static void put_and_drain(tr_ctx *k) {
    put_and_return(k);
    drain(k);
}

/* Each round has two meetings, and `form` is the one to leave out. */
static void meet_in_collectives(views *v) {
    for (int round = 0; round < 10; round++) {
        submit(v, put_and_drain, TR_VECTOR);
        if (scene.is_mended || scene.form != 0)
            tr_rank_barrier(v->rt, v->domain);
        submit(v, read_halo, TR_VECTOR);
        if (round % 2 && scene.is_mended) { /* which reads and writes the window itself */
            tr_wait(v->rt);
            tr_allreduce(v->rt, v->domain, &v->halo, &v->halo, NULL);
        }
        if (scene.is_mended || scene.form != 1)
            tr_rank_barrier(v->rt, v->domain);
    }
}

TEST(collectives_order_ranks) {
    FOR_CHIPS_AND_SEEDS(2) {
        const int ranks = seed == 1 ? 3 : MOST_RANKS;
        assert_clean(PLAY(.host = meet_in_collectives, .ranks = ranks, .is_mended = true));
        assert_arrived(0, 1);
        for (int form = 0; form < 2; form++)
            assert_error(PLAY(.host = meet_in_collectives, .ranks = ranks, .form = form),
                         TR_ERR_CHECK, "window \"halo\"");
    }
}

/* Every rank adds its input to rank 0's window, with nothing between them. */
static void add_to_first(tr_ctx *k) {
    tr_put_add(k, REF(tr_peer(k, halo(k), 0)), input(k), tr_tile_new(k, TR_UB, TR_F32, 3, 24),
               NULL);
    tr_notify(k, tr_peer_signal(k, arg_i32(k, 1) + FULL, 0), TR_ADD, 1);
    if (tr_my_rank(k) != 0)
        return;
    tr_take(k, arg_i32(k, 1) + FULL, scene.is_mended ? scene.ranks : scene.ranks - 2);
    read_halo(k);
}

static void add_from_all(views *v) { submit(v, add_to_first, TR_VECTOR); }

TEST(adds_need_no_order_but_their_reader_needs_them_all) {
    FOR_ALL_PLATFORMS_AND_SEEDS(SEEDS) {
        assert_clean(PLAY(.host = add_from_all, .ranks = 5, .is_mended = true));
        for (int i = 0; i < ROWS * COLS; i++)
            assert_true(outputs[0][i] == 5 * input_at(2, i));
        if (strcmp(platform, "cpu") != 0)
            assert_error(PLAY(.host = add_from_all, .ranks = 5), TR_ERR_CHECK, "adds to");
    }
}

/* ---- Deferred completion and DMA ---- */

static void defer_on_full(tr_ctx *k) {
    if (scene.is_mended)
        tr_defer(k, arg_i32(k, 1) + FULL, 1);
}

static void receive_by_deferring(views *v) {
    submit(v, v->rank == 0 ? store_and_notify : defer_on_full, TR_VECTOR);
    if (v->rank == 1)
        submit(v, read_halo, TR_VECTOR);
}

static void defer_and_read_at_once(tr_ctx *k) {
    defer_on_full(k);
    read_halo(k);
}

TEST(a_deferred_counter_orders_later_tasks_but_not_its_own_kernel) {
    FOR_CHIPS_AND_SEEDS(SEEDS) {
        assert_clean(PLAY(.host = receive_by_deferring, .is_mended = true));
        assert_arrived(0, 1);
        assert_error(PLAY(.host = receive_by_deferring), TR_ERR_CHECK, "race");
        assert_error(PLAY(.kernels = {store_and_notify, defer_and_read_at_once}, .is_mended = true),
                     TR_ERR_CHECK, "race");
    }
}

static void await_if_mended(tr_ctx *k, tr_event event) {
    if (scene.is_mended && scene.form)
        tr_await_event(k, event);
    while (scene.is_mended && !scene.form && !tr_test_event(k, event)) {
    }
}

static void fetch_and_read(tr_ctx *k) {
    await_if_mended(k, MARK(0, tr_fetch_async(k, output(k), NEXT_HALO(k))));
    drain(k); /* which no DMA waits for */
    MARK(1, tr_load(k, new_tile(k), output(k), ROWS - 1, 0));
}

static void put_and_overwrite(tr_ctx *k) {
    tr_tile *tile = loaded(k, input(k));
    await_if_mended(k, MARK(0, tr_put_async(k, NEXT_HALO(k), input(k))));
    MARK(1, tr_store(k, input(k), 0, 0, tile));
    drain(k);
}

TEST(a_copys_views_are_its_own_until_its_event) {
    FOR_CHIPS_AND_SEEDS(2 * SEEDS) {
        for (int i = 0; i < 4; i++) {
            struct scene s = {.kernels = {i % 2 ? put_and_overwrite : fetch_and_read, nothing},
                              .is_manual = i / 2,
                              .form = seed % 2};
            assert_found(play(platform, seed, s), "before the event of this copy");
            assert_message(i % 2 ? "tr_put_async reads them" : "bytes 1792..2047 of argument 3");
            s.is_mended = true;
            assert_clean(play(platform, seed, s));
        }
    }
}

static void put_async_and_notify(tr_ctx *k) {
    await_if_mended(k, MARK(0, tr_put_async(k, NEXT_HALO(k), input(k))));
    drain(k);
    NOTIFY(k, FULL, 1);
}

static void await_full(tr_ctx *k) { tr_await(k, arg_i32(k, 1) + FULL, TR_GE, 1); }

TEST(only_automatic_sync_holds_a_notify_behind_a_copy) {
    FOR_CHIPS_AND_SEEDS(SEEDS) {
        assert_clean(PLAY(.kernels = {put_async_and_notify, receive}));
        assert_arrived(0, 1);
        assert_clean(
            PLAY(.kernels = {put_async_and_notify, receive}, .is_manual = true, .is_mended = true));
        assert_error(PLAY(.kernels = {put_async_and_notify, receive}, .is_manual = true),
                     TR_ERR_CHECK, "add tr_await_event(k, event) before it");
        assert_message(marks[0]);
        /* The receiver may go on to read it through a plain pointer. */
        assert_ok(PLAY(.kernels = {put_async_and_notify, await_full}, .is_manual = true));
        assert_warning("before this copy has landed");
    }
}

static void store_then_put_async(tr_ctx *k) {
    MARK(0, tr_store(k, output(k), 0, 0, loaded(k, input(k))));
    drain_if_mended(k);
    tr_await_event(k, MARK(1, tr_put_async(k, NEXT_HALO(k), output(k))));
    drain(k);
    NOTIFY(k, FULL, 1);
}

TEST(a_copy_needs_its_source_drained) {
    FOR_CHIPS_AND_SEEDS(1) {
        assert_clean(PLAY(.kernels = {store_then_put_async, receive}));
        assert_arrived(0, 1);
        assert_clean(
            PLAY(.kernels = {store_then_put_async, receive}, .is_manual = true, .is_mended = true));
        assert_found(PLAY(.kernels = {store_then_put_async, receive}, .is_manual = true),
                     "can start before");
    }
}

RUN_TESTS(CASE(a_put_lands_before_its_notify_with_any_staging),
          CASE(an_undrained_put_is_an_error_in_chunks_and_a_warning_in_one),
          CASE(a_single_shot_excuses_only_itself_and_only_at_a_signal),
          CASE(every_kind_of_store_lands_before_a_notify),
          CASE(a_load_ends_before_the_notify_that_releases_it),
          CASE(a_put_reads_what_was_stored_and_keeps_to_its_own_flags),
          CASE(time_alone_orders_no_ranks), CASE(a_new_window_inherits_nothing),
          CASE(a_closed_domain_leaves_nothing_behind), CASE(signals_serve_round_after_round),
          CASE(collectives_order_ranks), CASE(adds_need_no_order_but_their_reader_needs_them_all),
          CASE(a_deferred_counter_orders_later_tasks_but_not_its_own_kernel),
          CASE(a_copys_views_are_its_own_until_its_event),
          CASE(only_automatic_sync_holds_a_notify_behind_a_copy),
          CASE(a_copy_needs_its_source_drained))
