/* Deletes the flags and barriers of the double-buffered examples, one after another. The checker
 * must report just those deletions that the oracle finds fault with, and name the same lines. */
#include "test_pipes_oracle.h"

#include "../examples/double_buffered/attention.h"
#include "../examples/double_buffered/vector.h"

/* Sizes that give each slot several trips, the last of them ragged. */
enum { HEADS = 36, HEAD_SIZE = 48, BLOCK_SIZE = 32, BLOCKS = 5, TOKENS = 150, DEPTH = 80 };

/* Zeros. Tensors with different numbers lie far apart. */
static tr_tensor zeros(int number, tr_dtype dtype, tr_shape shape) {
    static float memory[5][1 << 18];
    return tr_wrap(memory[number], dtype, shape);
}
#define ZEROS(number, dtype, ...) REF(zeros(number, dtype, TR_SHAPE(__VA_ARGS__)))

static int slots;

#define SUBMIT_MANUAL(function, kind, ...)                                                         \
    assert_ok(tr_submit(rt, &(tr_task){.kernel = &(tr_kernel){#function, function, .core = kind,   \
                                                              .manual_sync = true},                \
                                       TR_ARGS(tr_i64(slots), __VA_ARGS__)}))

static void submit_vector(void) {
    SUBMIT_MANUAL(polynomial, TR_VECTOR, tr_out(ZEROS(0, TR_F32, HEADS, VECTOR_COLS)),
                  tr_in(ZEROS(1, TR_F32, HEADS, VECTOR_COLS)),
                  tr_in(ZEROS(2, TR_F32, HEADS, VECTOR_COLS)));
}

static void submit_gemm(void) {
    SUBMIT_MANUAL(gemm_tiles, TR_CUBE, tr_out(ZEROS(0, TR_F32, 4, 20, 24)),
                  tr_in(ZEROS(1, TR_F32, 4, 20, DEPTH)), tr_in(ZEROS(2, TR_F32, 4, DEPTH, 24)));
}

static void submit_qk(void) {
    SUBMIT_MANUAL(attention_qk, TR_CUBE, tr_out(ZEROS(0, TR_F32, HEADS, TOKENS)),
                  tr_in(ZEROS(1, TR_BF16, HEADS, HEAD_SIZE)),
                  tr_in(ZEROS(2, TR_BF16, BLOCKS, BLOCK_SIZE, HEAD_SIZE)),
                  tr_in(ZEROS(4, TR_I32, BLOCKS)));
}

static void submit_softmax(void) {
    SUBMIT_MANUAL(attention_softmax, TR_VECTOR, tr_out(ZEROS(0, TR_BF16, HEADS, SPAN_TOKENS)),
                  tr_out(ZEROS(3, TR_F32, HEADS, STAT_COUNT)),
                  tr_in(ZEROS(1, TR_F32, HEADS, SPAN_TOKENS)), tr_f64(1));
}

static void submit_pv(void) {
    SUBMIT_MANUAL(attention_pv, TR_CUBE, tr_out(ZEROS(0, TR_F32, HEADS, HEAD_SIZE)),
                  tr_in(ZEROS(1, TR_BF16, HEADS, TOKENS)),
                  tr_in(ZEROS(2, TR_BF16, BLOCKS, BLOCK_SIZE, HEAD_SIZE)),
                  tr_in(ZEROS(4, TR_I32, BLOCKS)));
}

static void submit_update(void) {
    SUBMIT_MANUAL(attention_update, TR_VECTOR, tr_inout(ZEROS(3, TR_F32, HEADS, STAT_COUNT)),
                  tr_inout(ZEROS(0, TR_F32, HEADS, PRODUCT_SIDE)),
                  tr_in(ZEROS(1, TR_F32, HEADS, STAT_COUNT)),
                  tr_in(ZEROS(2, TR_F32, HEADS, PRODUCT_SIDE)), tr_i64(true));
}

typedef struct trial {
    void (*submit)(void);
    int chip, events;
    int outcomes[FAULT_KINDS], warnings;
} trial;

static verdict run(trial *t, const char *what) {
    OPEN(.platform = simulators[t->chip], .clusters = 1);
    const verdict v = judge(t->chip, t->events);
    rewind_trace();
    t->submit();
    expect_verdict(&v, t->events, tr_wait(rt), what);
    REQUIRE(v.fault || has_warned() == v.warns, "%s: the summary is \"%s\"", what, tr_summary(rt));
    return v;
}

/* What goes with the chosen event: nothing, its partner, or all that its line or its flag does. */
typedef enum deletion { ALONE, WITH_PARTNER, WHOLE_LINE, WHOLE_FLAG, DELETIONS } deletion;

static bool goes_with(int chosen, int i, deletion how, const int *pairs) {
    const event *a = &trace[chosen], *b = &trace[i];
    if (how == WITH_PARTNER)
        return pairs[chosen] >= 0 && (i == chosen || i == pairs[chosen]);
    if (how == WHOLE_LINE)
        return b->kind != WORK && strcmp(a->site, b->site) == 0;
    if (how == WHOLE_FLAG)
        return pairs[chosen] >= 0 && pairs[i] >= 0 && same_flag(a, b);
    return i == chosen;
}

/* Returns false if there is nothing to delete, or an earlier event stands for the same deletion. */
static bool choose(const trial *t, int chosen, deletion how, const int *pairs) {
    int first = -1;
    for (int i = t->events - 1; i >= 0; i--) {
        deleted[i] = goes_with(chosen, i, how, pairs);
        first = deleted[i] ? i : first;
    }
    return first == chosen && trace[chosen].kind != WORK;
}

static void delete_each(trial *t) {
    memset(deleted, 0, sizeof deleted);
    OPEN(.platform = "cpu", .threads = 1);
    rewind_trace();
    t->submit();
    assert_ok(tr_wait(rt));
    t->events = event_count;
    find_conflicts(t->events);

    const verdict intact = run(t, "intact");
    assert_false(intact.fault || intact.warns);
    int pairs[MAX_EVENTS];
    memcpy(pairs, partner, sizeof pairs);
    for (int chosen = 0; chosen < t->events; chosen++) {
        for (deletion how = ALONE; how < DELETIONS; how++) {
            if (!choose(t, chosen, how, pairs))
                continue;
            char what[256];
            snprintf(what, sizeof what, "%s, %d slots, deletion %d of event %d at %s",
                     simulators[t->chip], slots, how, chosen, trace[chosen].site);
            const verdict v = run(t, what);
            t->outcomes[v.fault]++;
            t->warnings += !v.fault && v.warns;
        }
    }
}

static void check_kernel(void (*submit)(void)) {
    for (int chip = 0; chip < CHIPS; chip++) {
        trial t = {.submit = submit, .chip = chip};
        for (slots = 1; slots <= MAX_SLOTS; slots++)
            delete_each(&t);
        const int *n = t.outcomes;
        print_message("%-7s %3d races, %2d missing barriers, %d undrained, %2d waits with no set, "
                      "%2d flags left, %d warnings, %2d harmless\n",
                      simulators[chip], n[RACE], n[NO_BARRIER], n[UNDRAINED], n[NO_SET],
                      n[LEFT_OVER], t.warnings, n[CLEAN] - t.warnings);
        assert_true(n[RACE] && n[UNDRAINED] && n[NO_SET] && n[LEFT_OVER]);
    }
}

TEST(vector) { check_kernel(submit_vector); }
TEST(gemm) { check_kernel(submit_gemm); }
TEST(qk) { check_kernel(submit_qk); }
TEST(softmax) { check_kernel(submit_softmax); }
TEST(pv) { check_kernel(submit_pv); }
TEST(update) { check_kernel(submit_update); }

RUN_TESTS(CASE(vector), CASE(gemm), CASE(qk), CASE(softmax), CASE(pv), CASE(update))
