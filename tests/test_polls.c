/* Kernels that poll memory in loops of their own, and plain accesses that the checker is shown. */
#include "chips.h"

#include <tilerun/sync.h>
#include <tilerun/tile.h>

enum { BLOCKS = 12, LINE = 16 };

static int32_t words[BLOCKS * LINE], cells[BLOCKS * LINE];

#define WORDS tr_nodep(REF(tr_wrap(words, TR_I32, TR_SHAPE(BLOCKS, LINE))))
#define CELLS tr_nodep(REF(tr_wrap(cells, TR_I32, TR_SHAPE(BLOCKS, LINE))))
#define MANUAL(function, ...)                                                                      \
    assert_ok(                                                                                     \
        tr_submit(rt, &(tr_task){.kernel = &(tr_kernel){#function, function, .manual_sync = true}, \
                                 __VA_ARGS__}))

static void start(const char *platform, uint64_t seed) {
    OPEN(.platform = platform, .seed = seed, .threads = (int)seed);
    memset(words, 0, sizeof words);
    memset(cells, 0, sizeof cells);
}

/* Each block stores its row, meets the others, and loads its neighbour's. */
static void exchange(tr_ctx *k) {
    const int me = tr_block(k), next = (me + 1) % BLOCKS;
    tr_tile *row = tr_tile_new(k, TR_UB, TR_I32, 1, LINE);
    tr_fill(k, row, me + 1);
    tr_pipe_barrier(k, TR_PIPE_ALL);
    tr_store(k, tr_arg_tensor(k, 1), me, 0, row);
    if (tr_arg_i64(k, 2))
        tr_pipe_barrier(k, TR_PIPE_ALL);
    tr_poke(k, &words[me], TR_SET, 1);
    for (int arrived = 0; arrived < BLOCKS;) {
        arrived = 0;
        for (int other = 0; other < BLOCKS; other++)
            arrived += tr_peek(k, &words[other]);
    }
    tr_pipe_barrier(k, TR_PIPE_ALL);
    if (tr_load_scalar(k, tr_arg_tensor(k, 1), next, 0) != next + 1)
        tr_fail(k, "it read a stale row");
}

TEST(peeks_and_pokes_make_a_barrier) {
    FOR_ALL_PLATFORMS_AND_SEEDS(2) {
        start(platform, seed);
        MANUAL(exchange, .blocks = BLOCKS, TR_ARGS(WORDS, CELLS, tr_i64(true)));
        assert_ok(tr_wait(rt));
    }
}

TEST(a_poke_passes_on_only_what_has_landed) {
    FOR_CHIPS_AND_SEEDS(2) {
        start(platform, seed);
        MANUAL(exchange, .blocks = BLOCKS, TR_ARGS(WORDS, CELLS, tr_i64(false)));
        assert_error(tr_wait(rt), TR_ERR_CHECK, "a signal can overtake pipe MTE3");
    }
}

static void await_either(tr_ctx *k) {
    while (!peek(&words[0]) && !peek(&words[1])) {
        tr_yield(k, &words[0]);
        tr_yield(k, &words[1]);
    }
}

static void await_first(tr_ctx *k) { tr_await(k, &words[0], TR_EQ, 1); }

static void store_plainly(tr_ctx *k) {
    __atomic_store_n(&words[tr_arg_i64(k, 0)], 1, __ATOMIC_RELEASE);
}

TEST(a_plain_store_by_a_later_task_ends_a_poll) {
    FOR_ALL_PLATFORMS_AND_SEEDS(2) {
        start(platform, seed);
        SUBMIT(await_either, TR_ARGS(WORDS));
        if (seed == 1)
            SUBMIT(await_first, TR_ARGS(WORDS));
        SUBMIT(store_plainly, TR_ARGS(tr_i64((int64_t)seed - 1)));
        assert_ok(tr_wait(rt));
    }
}

static void tire(tr_ctx *k) {
    for (int tries = 0; tries < 20000 && !tr_peek(k, &words[0]); tries++)
        cells[0]++;
}

TEST(a_poll_may_give_up) {
    FOR_ALL_PLATFORMS_AND_SEEDS(1) {
        start(platform, seed);
        SUBMIT(tire, TR_ARGS(WORDS));
        assert_ok(tr_wait(rt));
        assert_int_equal(cells[0], 20000);
    }
}

TEST(a_poll_that_nothing_satisfies_is_a_hang) {
    for (int i = 1 + SANITIZED; i < LENGTH(chip_names); i++) {
        start(chip_names[i], 1);
        SUBMIT(await_either, TR_ARGS(WORDS));
        assert_error(tr_wait(rt), TR_ERR_HANG, "kernel \"await_either\"");
        assert_message("test_polls.c:");
    }
}

static void sweep(tr_ctx *k) {
    for (int64_t i = 0; i < tr_arg_tensor(k, 0)->shape[0]; i++)
        tr_yield(k, arg_i32(k, 0) + i);
}

TEST(a_long_sweep_is_no_poll) {
    static int32_t many[(4 << 20) / SLOWDOWN + 1000];
    start("a2a3sim", 1);
    SUBMIT(sweep, TR_ARGS(tr_nodep(REF(tr_wrap(many, TR_I32, TR_SHAPE(LENGTH(many)))))));
    assert_ok(tr_wait(rt));
}

static void poll_by_scalar(tr_ctx *k) {
    tr_tile *row = tr_tile_new(k, TR_UB, TR_I32, 1, LINE);
    while (tr_load_scalar(k, tr_arg_tensor(k, 0), 0, 0) == 0) {
        if (tr_arg_i64(k, 1))
            tr_flush_all(k);
        else
            tr_fill(k, row, 0);
    }
}

static void raise_first(tr_ctx *k) { tr_notify(k, &words[0], TR_SET, 1); }

TEST(scalar_loads_among_other_instructions_let_others_run) {
    FOR_CHIPS_AND_SEEDS(2) {
        start(platform, seed);
        SUBMIT(poll_by_scalar, TR_ARGS(WORDS, tr_i64(seed == 1)));
        for (int i = 0; i < 10; i++)
            SUBMIT(store_plainly, TR_ARGS(tr_i64(1)));
        SUBMIT(raise_first, TR_ARGS(WORDS));
        assert_ok(tr_wait(rt));
    }
}

/* ---- Plain accesses ---- */

/* write_cell(cells, pitch, flushes) */
static void write_cell(tr_ctx *k) {
    int32_t own = 1, *cell = arg_i32(k, 0) + tr_block(k) * tr_arg_i64(k, 1);
    tr_note_access(k, &own, sizeof own, true);
    tr_note_access(k, &words[0], sizeof words[0], false);
    tr_note_access(k, cell, sizeof *cell, true);
    *cell = own;
    if (tr_arg_i64(k, 2))
        tr_flush_all(k);
}

TEST(noted_stores_are_checked_as_scalar_stores) {
    static const struct {
        int pitch;
        bool flushes;
        const char *report;
    } cases[] = {{LINE, true, ""},
                 {LINE, false, "unflushed scalar store"},
                 {0, true, "a plain store writes bytes 0..3 of argument 0, and nothing orders"},
                 {1, true, "cache-line race"},
                 {BLOCKS * LINE, true, "undeclared access"}};
    for (int i = 0; i < LENGTH(cases); i++) {
        start("a2a3sim", 1);
        MANUAL(write_cell, .blocks = 2,
               TR_ARGS(CELLS, tr_i64(cases[i].pitch), tr_i64(cases[i].flushes)));
        assert_error(tr_wait(rt), i ? TR_ERR_CHECK : TR_OK, cases[i].report);
    }
}

static void read_too_soon(tr_ctx *k) {
    tr_tile *row = tr_tile_new(k, TR_UB, TR_I32, 1, LINE);
    tr_fill(k, row, 1);
    tr_pipe_barrier(k, TR_PIPE_ALL);
    tr_store(k, tr_arg_tensor(k, 0), 0, 0, row);
    tr_note_access(k, &cells[1], sizeof cells[1], false);
    tr_pipe_barrier(k, TR_PIPE_ALL);
}

TEST(a_noted_load_needs_a_flag_from_a_store) {
    FOR_CHIPS_AND_SEEDS(1) {
        start(platform, seed);
        MANUAL(read_too_soon, TR_ARGS(CELLS));
        assert_error(tr_wait(rt), TR_ERR_CHECK,
                     "a plain load, pipe S, reads argument 0 bytes 4..7");
    }
}

RUN_TESTS(CASE(peeks_and_pokes_make_a_barrier), CASE(a_poke_passes_on_only_what_has_landed),
          CASE(a_plain_store_by_a_later_task_ends_a_poll), CASE(a_poll_may_give_up),
          CASE(a_poll_that_nothing_satisfies_is_a_hang), CASE(a_long_sweep_is_no_poll),
          CASE(scalar_loads_among_other_instructions_let_others_run),
          CASE(noted_stores_are_checked_as_scalar_stores),
          CASE(a_noted_load_needs_a_flag_from_a_store))
