/* What the scenarios of manual sync share: two matrices, and one kernel run at a time. */
#ifndef TILERUN_TESTS_PIPES_H
#define TILERUN_TESTS_PIPES_H

#include "harness.h"

#include "../examples/double_buffered/slots.h"

enum { ROWS = 8, COLS = 64, TILES = 9 };

static const char *const simulators[] = {"a2a3sim", "a5sim"};

/* Runs a block with a new runtime on each chip. */
#define FOR_CHIPS                                                                                  \
    for (int chip = 0; chip < 2 && (OPEN(.platform = simulators[chip], .clusters = 1), true);      \
         chip++)

static float input[TILES * ROWS][COLS], output[TILES * ROWS][COLS];
static int32_t flag_word;

/* Whether the kernel under test has the sync that its scenario is about. */
static __attribute__((unused)) bool mended;

/* Remembers the line of a call that a report should name. */
static __attribute__((unused)) const char *marks[2];
#define MARK(index, ...) (marks[index] = TR_HERE, __VA_ARGS__)

static inline const tr_tensor *in(tr_ctx *k) { return tr_arg_tensor(k, 0); }
static inline const tr_tensor *out(tr_ctx *k) { return tr_arg_tensor(k, 1); }
static inline int number(tr_ctx *k) { return (int)tr_arg_i64(k, 2); }
static inline int32_t *signal_arg(tr_ctx *k) { return arg_i32(k, 3); }

static inline tr_tile *new_tile(tr_ctx *k) { return tr_tile_new(k, TR_UB, TR_F32, ROWS, COLS); }

static inline tr_status run_kernel(tr_kernel kernel, int value) {
    for (int i = 0; i < TILES * ROWS * COLS; i++) {
        input[i / COLS][i % COLS] = (float)i;
        output[i / COLS][i % COLS] = -1;
    }
    const tr_shape shape = TR_SHAPE(TILES * ROWS, COLS);
    const tr_tensor from = tr_wrap(input, TR_F32, shape), to = tr_wrap(output, TR_F32, shape);
    assert_ok(tr_submit(rt, &(tr_task){.kernel = &kernel,
                                       TR_ARGS(tr_in(&from), tr_inout(&to), tr_i64(value),
                                               tr_nodep(CELL(&flag_word)))}));
    return tr_wait(rt);
}
#define MANUAL(function, value)                                                                    \
    run_kernel((tr_kernel){#function, function, .core = TR_VECTOR, .manual_sync = true}, value)
#define MANUAL_CUBE(function, value)                                                               \
    run_kernel((tr_kernel){#function, function, .core = TR_CUBE, .manual_sync = true}, value)
#define AUTOMATIC(function, value)                                                                 \
    run_kernel((tr_kernel){#function, function, .core = TR_VECTOR, .manual_sync = false}, value)

#define assert_no_warning()                                                                        \
    REQUIRE(!strstr(tr_summary(rt), "warning: "), "%s: %s", TR_HERE, tr_summary(rt))
#define assert_summary(text)                                                                       \
    REQUIRE(strstr(tr_summary(rt), text), "%s: %s", TR_HERE, tr_summary(rt))
#define assert_clean(call) (assert_ok(call), assert_no_warning())

/* The checker fails the run with that text, and names both marked lines. */
#define assert_found(call, text)                                                                   \
    (assert_error(call, TR_ERR_CHECK, text), assert_message(marks[0]), assert_message(marks[1]))

/* The first tiles of the output are the input's times `factor`, and the rest are untouched. */
static inline void expect_output(int tiles, float factor) {
    for (int row = 0; row < TILES * ROWS; row++)
        for (int col = 0; col < COLS; col++)
            REQUIRE(output[row][col] == (row < tiles * ROWS ? factor * input[row][col] : -1),
                    "output[%d][%d] is %g", row, col, output[row][col]);
}

#endif
