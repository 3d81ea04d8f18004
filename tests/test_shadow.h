/* What the tests of the checker for global memory share: chips, seeds, and kernels that follow a
 * script. */
#ifndef TILERUN_TESTS_TEST_SHADOW_H
#define TILERUN_TESTS_TEST_SHADOW_H

#include "harness.h"

#include <tilerun/tile.h>

enum { SEEDS_PER_CHIP = 4 };

static inline bool open_run(int run) {
    if (run < 2 * SEEDS_PER_CHIP)
        OPEN(.platform = run % 2 ? "a5sim" : "a2a3sim", .seed = (uint64_t)run + 1);
    return run < 2 * SEEDS_PER_CHIP;
}

/* Runs a block with a new `rt` on each chip, under several seeds. */
#define FOR_RUNS for (int run = 0; open_run(run); run++)

#define assert_reported(text) assert_error(tr_wait(rt), TR_ERR_CHECK, text)
#define assert_summary(text, is_there)                                                             \
    REQUIRE(!!strstr(tr_summary(rt), text) == (is_there), "%s: the summary is \"%s\"", TR_HERE,    \
            tr_summary(rt))
#define assert_clean() (assert_ok(tr_wait(rt)), assert_summary("warning", false))
#define assert_race_if(is_racy) ((is_racy) ? assert_reported("race in kernel") : assert_clean())

/* Runs a block on each chip and seed, with `is_racy` as 0 and 1. */
#define FOR_TWINS FOR_RUNS for (int is_racy = 0; is_racy < 2; is_racy++)

enum { ROWS = 16, COLS = 32, MOST_STEPS = 10 };

typedef enum step_kind {
    END,
    LOAD,
    STORE,
    ADD,
    SCALAR_STORE,
    PLAIN_STORE,
    NOTIFY,
    AWAIT,
    BARRIER
} step_kind;

/* A box counts from the first element of argument `arg`, with its strides, and may leave it. */
typedef struct step {
    step_kind kind;
    int arg, row, rows, col, cols;
    int row_per_block, col_per_block;
    int only;  /* 1 more than the one block that takes this step; 0 for all */
    int value; /* awaited, or stored by a plain pointer */
    int32_t *signal;
} step;

typedef struct script {
    step steps[MOST_STEPS + 1];
} script;

#define SCRIPT(...) tr_struct(&(script){{__VA_ARGS__}})
#define BOX(what, argument, top, height, left, width)                                              \
    .kind = (what), .arg = (argument), .row = (top), .rows = (height), .col = (left),              \
    .cols = (width)
#define ALL(what, argument) BOX(what, argument, 0, ROWS, 0, COLS)
#define ROW(what, argument, index) BOX(what, argument, index, 1, 0, COLS)
#define SEND(to) .kind = NOTIFY, .signal = (to)
#define WAIT(on, least) .kind = AWAIT, .signal = (on), .value = (least)

static inline void transfer_box(tr_ctx *k, const step *s, tr_tile **tile) {
    tr_tensor view = *tr_arg_tensor(k, s->arg);
    const int64_t row = s->row + s->row_per_block * tr_block(k);
    const int64_t col = s->col + s->col_per_block * tr_block(k);
    view.data = (char *)view.data +
                (row * view.stride[0] + col * view.stride[1]) * tr_dtype_size(view.dtype);
    view.shape[0] = s->rows;
    view.shape[1] = s->cols;
    if (!*tile)
        *tile = tr_tile_new(k, TR_UB, view.dtype, ROWS, COLS);
    if (s->kind == STORE || s->kind == ADD) {
        tr_set_valid(k, *tile, s->rows, s->cols);
        tr_fill(k, *tile, 1);
    }
    if (s->kind == LOAD)
        tr_execute_transfer(k, TR_TLOAD, *tile, &view, 0, 0, "script:1");
    else if (s->kind == STORE)
        tr_execute_transfer(k, TR_TSTORE, *tile, &view, 0, 0, "script:2");
    else if (s->kind == ADD)
        tr_store_add(k, &view, 0, 0, *tile);
    else if (s->kind == SCALAR_STORE)
        tr_store_scalar(k, &view, 0, 0, 1);
    else
        FOR_ELEMENTS(w, &view) {
            tr_from_double(view.dtype, (char *)view.data + w.offset, s->value);
        }
}

static inline void take_steps(tr_ctx *k, const step *steps) {
    tr_tile *tile = NULL;
    for (const step *s = steps; s->kind != END; s++) {
        if (s->only && s->only != tr_block(k) + 1)
            continue;
        if (s->kind == NOTIFY)
            tr_notify(k, s->signal, TR_ADD, 1);
        else if (s->kind == AWAIT)
            tr_await(k, s->signal, TR_GE, s->value);
        else if (s->kind == BARRIER)
            tr_barrier(k);
        else
            transfer_box(k, s, &tile);
    }
}

/* act(tensors..., SCRIPT(...)) */
static inline void act(tr_ctx *k) {
    take_steps(k, tr_arg_struct(k, tr_arg_count(k) - 1, script)->steps);
}

static inline tr_tensor wrapped_matrix(int which) {
    static _Alignas(64) float memory[2][ROWS][COLS];
    memset(memory[which], 0, sizeof memory[which]);
    return tr_wrap(memory[which], TR_F32, TR_SHAPE(ROWS, COLS));
}

static inline tr_tensor new_matrix(void) { return tr_new(rt, TR_F32, TR_SHAPE(ROWS, COLS)); }

#endif
