/* Runs one vector instruction from tensors to a tensor, on `cpu` and on both simulators. */
#ifndef TILERUN_TESTS_TEST_TILE_TRIAL_H
#define TILERUN_TESTS_TEST_TILE_TRIAL_H

#include "test_tile.h"

enum { MAX_SOURCES = 4 };

/* Where the result's tile is. A result must not depend on it. */
typedef enum sharing { APART, IN_PLACE, OVERLAPPING, SHARING_COUNT } sharing;

typedef struct trial trial;
typedef void trial_step(tr_ctx *k, const trial *t, tr_tile *to, tr_tile **from);

struct trial {
    trial_step *step;
    tr_tensor out, in[MAX_SOURCES];
    bool keeps_region; /* the instruction takes the result's region as it finds it */
    int64_t row, col;  /* these four are for the step */
    int mode;
    double x;
    int64_t tile_rows, tile_cols; /* of every tile; by default, enough for every tensor */
    sharing sharing;
};

#define STEP(name, ...)                                                                            \
    static void name(tr_ctx *k, const trial *t, tr_tile *to, tr_tile **from) {                     \
        (void)t, (void)from;                                                                       \
        __VA_ARGS__;                                                                               \
    }

static inline void trial_kernel(tr_ctx *k) {
    const trial *t = tr_arg_ptr(k, 0);
    tr_tile *from[MAX_SOURCES] = {0}, *to;
    for (int i = 0; i < MAX_SOURCES && t->in[i].data; i++) {
        from[i] = tr_tile_new(k, TR_UB, t->in[i].dtype, t->tile_rows, t->tile_cols);
        tr_load(k, from[i], tr_arg_tensor(k, 2 + i), 0, 0);
    }
    if (t->sharing == IN_PLACE && t->in[0].dtype == t->out.dtype && !t->keeps_region)
        to = from[0];
    else if (t->sharing == OVERLAPPING)
        to = tr_tile_place(k, TR_UB, t->out.dtype, t->tile_rows, t->tile_cols, TR_ROW_MAJOR, 32);
    else
        to = tr_tile_new(k, TR_UB, t->out.dtype, t->tile_rows, t->tile_cols);
    if (t->keeps_region)
        tr_set_valid(k, to, t->out.shape[0], t->out.shape[1]);
    t->step(k, t, to, from);
    if (tr_tile_rows(to) != t->out.shape[0] || tr_tile_cols(to) != t->out.shape[1])
        tr_fail(k, "the result is %" PRId64 "x%" PRId64, tr_tile_rows(to), tr_tile_cols(to));
    tr_store(k, tr_arg_tensor(k, 1), 0, 0, to);
}

static inline void widen_tiles(trial *t, const tr_tensor *tensor) {
    const int64_t cols = (tensor->shape[1] + 31) / 32 * 32;
    t->tile_rows = tensor->shape[0] > t->tile_rows ? tensor->shape[0] : t->tile_rows;
    t->tile_cols = cols > t->tile_cols ? cols : t->tile_cols;
}

/* Returns false if the simulated chip lacks the dtype. `cpu` must take them all, and a chip f32. */
static inline bool run_trial(trial *t) {
    const tr_tensor *in[MAX_SOURCES];
    widen_tiles(t, &t->out);
    const tr_tensor nothing = random_tensor(TR_F32, TR_SHAPE(1, 1));
    for (int i = 0; i < MAX_SOURCES; i++) {
        in[i] = t->in[i].data ? &t->in[i] : &nothing;
        widen_tiles(t, in[i]);
    }
    t->sharing = (sharing)random_below(SHARING_COUNT);
    RUN(trial_kernel, TR_VECTOR, tr_ptr(t), tr_out(&t->out), tr_in(in[0]), tr_in(in[1]),
        tr_in(in[2]), tr_in(in[3]));
    if (tr_wait(rt) == TR_OK)
        return true;
    const bool all_f32 = t->out.dtype == TR_F32 && t->in[0].dtype == TR_F32;
    if (!is_simulated() || all_f32 || !strstr(tr_error(rt), " lacks "))
        fail_msg("%s", tr_error(rt));
    return false;
}

static inline bool is_integer(tr_dtype dtype) { return dtype >= TR_I8; }

static inline double rounded(tr_dtype dtype, double x) {
    double element;
    tr_from_double(dtype, &element, x);
    return tr_to_double(dtype, &element);
}

/* The low bits of an integer, as a narrower dtype sees them. */
static inline double wrapped(tr_dtype dtype, int64_t x) { return tr_to_double(dtype, &x); }

static inline double special_number(void) {
    static const double numbers[] = {NAN,  INFINITY, -INFINITY, 0,    -0.0, 1e-40,
                                     3e-6, 95,       -95,       -200, 1,    -1};
    return numbers[random_below(COUNT_OF(numbers))];
}

/* Integers have every order of magnitude. */
static inline double random_value(tr_dtype dtype) {
    if (!is_integer(dtype))
        return rounded(dtype, random_number());
    const int64_t size = random_below((int64_t)1 << random_below(32));
    return wrapped(dtype, random_below(2) ? size : -size);
}

/* In any layout, with a few special numbers; for integers, those saturate to the limits. */
static inline tr_tensor random_operand(tr_dtype dtype, int64_t rows, int64_t cols) {
    const tr_tensor t = random_layout(dtype, TR_SHAPE(rows, cols));
    for (int64_t i = 0; is_integer(dtype) && i < rows * cols; i++)
        SET(t, random_value(dtype), i / cols, i % cols);
    for (int64_t i = 0; i < 4 && i < rows * cols / 2; i++) {
        const int64_t row = random_below(rows), col = random_below(cols);
        SET(t, special_number(), row, col);
    }
    return t;
}

/* With no tolerance, the sign of a zero counts. */
static inline void expect_element(const char *what, const tr_tensor *t, int64_t row, int64_t col,
                                  double expected, double tolerance) {
    const double actual = GET(*t, row, col);
    if (!is_close(actual, expected, tolerance) ||
        (tolerance == 0 && actual == 0 && !signbit(actual) != !signbit(expected)))
        fail_msg("%s in %s, (%" PRId64 ", %" PRId64 ") of %" PRId64 "x%" PRId64 ": %a, not %a",
                 what, tr_dtype_name(t->dtype), row, col, t->shape[0], t->shape[1], actual,
                 expected);
}

#define FOR_EACH_ELEMENT(t)                                                                        \
    for (int64_t i = 0; i < (t).shape[0]; i++)                                                     \
        for (int64_t j = 0; j < (t).shape[1]; j++)

#define ONE_OF(...)                                                                                \
    (((const tr_dtype[]){__VA_ARGS__})[random_below(COUNT_OF(((const tr_dtype[]){__VA_ARGS__})))])

#endif
