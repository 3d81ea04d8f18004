/* What the runtime's tests share: a runtime to test, assertions, random numbers, small kernels. */
#ifndef TILERUN_TESTS_HARNESS_H
#define TILERUN_TESTS_HARNESS_H

#include <tilerun/tilerun.h>

#include <inttypes.h>
#include <malloc.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include <cmocka.h>

#ifndef __has_feature
#define __has_feature(feature) 0
#endif
#if defined(__SANITIZE_THREAD__) || __has_feature(thread_sanitizer)
#define SLOWDOWN 16
#elif defined(__SANITIZE_ADDRESS__) || __has_feature(address_sanitizer)
#define SLOWDOWN 6
#else
#define SLOWDOWN 1
#endif
#define SANITIZED (SLOWDOWN > 1)

#define LENGTH(array) ((int)(sizeof(array) / sizeof *(array)))

/* ---- The runtime under test ---- */

static tr_runtime *rt;

static inline int close_runtime(void **state) {
    (void)state;
    tr_close(rt);
    rt = NULL;
    return 0;
}

#define TEST(name) static void name(__attribute__((unused)) void **state)
#define CASE(name) cmocka_unit_test_teardown(name, close_runtime)
#define RUN_TESTS(...)                                                                             \
    int main(int argc, char **argv) {                                                              \
        const struct CMUnitTest tests[] = {__VA_ARGS__};                                           \
        cmocka_set_test_filter(argc > 1 ? argv[1] : "*");                                          \
        return cmocka_run_group_tests(tests, NULL, NULL) != 0;                                     \
    }

/* Ends the test, in a way that static analysis understands. */
#define FAIL(...) (print_error(__VA_ARGS__), print_error("\n"), fail(), abort())
#define REQUIRE(condition, ...) ((condition) ? (void)0 : FAIL(__VA_ARGS__))

static inline void check_status(tr_status got, tr_status wanted, const char *text,
                                const char *site) {
    const char *message = tr_error(rt);
    REQUIRE(got == wanted && strstr(message, text), "%s: wanted status %d \"%s\", got %d \"%s\"",
            site, wanted, text, got, message);
}

/* The call returns that status, and the message contains `text`. */
#define assert_error(call, status, text) check_status(call, status, text, TR_HERE)
#define assert_ok(call) assert_error(call, TR_OK, "")
#define assert_message(text) assert_error(TR_OK, TR_OK, text)

/* The call fails, its error sticks until tr_wait, and is then gone. */
#define assert_refused(call, status, text)                                                         \
    (assert_error(call, status, text), assert_error(tr_wait(rt), status, text),                    \
     assert_ok(tr_wait(rt)))

static inline void open_runtime(tr_options options) {
    close_runtime(NULL);
    assert_ok(tr_open(&options, &rt));
}

/* Replaces `rt`: OPEN(.threads = 2, .task_window = 4). */
#define OPEN(...) open_runtime((tr_options){__VA_ARGS__})

/* Runs a block with `threads` as 1, 2 and 6. */
#define FOR_THREADS for (int threads = 1; threads <= 8; threads += threads * threads)

#define TRY(function, ...)                                                                         \
    tr_submit(                                                                                     \
        rt, &(tr_task){.kernel = &(tr_kernel){.name = #function, .fn = (function)}, __VA_ARGS__})
#define SUBMIT(...) assert_ok(TRY(__VA_ARGS__))
#define NO_ARGS .arg_count = 0

/* A pointer to a view that lasts until the end of the block. */
#define REF(...) ((tr_tensor[]){__VA_ARGS__})
#define CELL(pointer) REF(tr_wrap(pointer, TR_I32, TR_SHAPE(1)))

static inline tr_tensor box(tr_tensor matrix, int64_t row, int64_t rows, int64_t column,
                            int64_t columns) {
    return tr_slice(tr_slice(matrix, 0, row, row + rows), 1, column, column + columns);
}

/* ---- Settings, chance and time ---- */

static inline uint64_t setting(const char *variable, uint64_t otherwise) {
    const char *text = getenv(variable);
    return text && *text ? strtoull(text, NULL, 0) : otherwise;
}

static uint64_t random_state;

/* SplitMix64. */
static inline uint64_t scramble(uint64_t x) {
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9U;
    x = (x ^ x >> 27) * 0x94d049bb133111ebU;
    return x ^ x >> 31;
}
static inline uint64_t random_bits(void) { return scramble(random_state += 0x9e3779b97f4a7c15U); }
static inline int below(int64_t n) { return n > 1 ? (int)(random_bits() % (uint64_t)n) : 0; }
static inline int between(int least, int64_t most) { return least + below(most - least + 1); }
static inline bool one_in(int n) { return n > 0 && below(n) == 0; }
#define PICK(...) ((const int[]){__VA_ARGS__}[below(TR_COUNT(int, __VA_ARGS__))])

/* Calls `round` with one seed after another. TILERUN_TEST_SEED picks the first, and
 * TILERUN_TEST_ROUNDS how many there are. A round that fails leaves its seed in `round_seed`. */
static uint64_t round_seed;

static inline void run_rounds(int usual, void (*round)(void)) {
    uint64_t first = setting("TILERUN_TEST_SEED", 1);
    uint64_t rounds = setting("TILERUN_TEST_ROUNDS", (usual + SLOWDOWN - 1) / SLOWDOWN);
    print_message("TILERUN_TEST_SEED=%" PRIu64 " TILERUN_TEST_ROUNDS=%" PRIu64 "\n", first, rounds);
    for (uint64_t i = 0; i < rounds; i++) {
        round_seed = first + i;
        random_state = scramble(round_seed);
        round();
    }
    round_seed = 0;
}

static inline int name_failed_round(void **state) {
    if (round_seed)
        print_error("repeat with TILERUN_TEST_SEED=%" PRIu64 " TILERUN_TEST_ROUNDS=1\n",
                    round_seed);
    return close_runtime(state);
}
#define RANDOM_CASE(name) cmocka_unit_test_teardown(name, name_failed_round)

static inline int64_t time_ns(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

static inline void sleep_us(int64_t us) {
    nanosleep(&(struct timespec){us / 1000000, us % 1000000 * 1000}, NULL);
}

static inline size_t bytes_allocated(void) {
    const struct mallinfo2 now = mallinfo2();
    return now.uordblks + now.hblkhd;
}

static inline int32_t peek(const int32_t *word) { return __atomic_load_n(word, __ATOMIC_ACQUIRE); }

/* Whether the word reaches `value` within half a minute, with no call into tilerun. */
static inline bool reaches(const int32_t *word, int32_t value) {
    for (int naps = 0; peek(word) < value && naps < 300000; naps++)
        sleep_us(100);
    return peek(word) >= value;
}

/* ---- Views, the slow and obvious way ---- */

/* Visits each byte of each element in row-major order; `offset` is from the view's data. */
typedef struct walk {
    int64_t offset, index[TR_MAX_RANK], byte;
    bool done;
} walk;

static inline walk walk_begin(const tr_tensor *t) {
    walk w = {0};
    for (int d = 0; d < t->rank; d++)
        w.done |= t->shape[d] == 0;
    return w;
}

static inline void walk_next(walk *w, const tr_tensor *t) {
    int64_t size = tr_dtype_size(t->dtype);
    w->offset++;
    if (++w->byte < size)
        return;
    w->offset -= size;
    w->byte = 0;
    for (int d = t->rank - 1; d >= 0; d--) {
        w->offset += t->stride[d] * size;
        if (++w->index[d] < t->shape[d])
            return;
        w->offset -= t->stride[d] * size * t->shape[d];
        w->index[d] = 0;
    }
    w->done = true;
}

#define FOR_BYTES(w, t) for (walk w = walk_begin(t); !(w).done; walk_next(&(w), t))
#define FOR_ELEMENTS(w, t) FOR_BYTES(w, t) if ((w).byte == 0)

static inline int32_t *i32_at(const tr_tensor *t, walk w) {
    return (int32_t *)((char *)t->data + w.offset);
}

/* The same bytes, backwards along one dimension. */
static inline tr_tensor flipped(tr_tensor t, int dim) {
    tr_shape shape = {.rank = t.rank}, strides = {.rank = t.rank};
    memcpy(shape.dim, t.shape, sizeof t.shape);
    memcpy(strides.dim, t.stride, sizeof t.stride);
    strides.dim[dim] = -t.stride[dim];
    int64_t last = (t.shape[dim] - 1) * t.stride[dim] * tr_dtype_size(t.dtype);
    return tr_wrap_strided((char *)t.data + last, t.dtype, shape, strides);
}

static inline tr_tensor shuffled(tr_tensor t) {
    for (int d = 1; d < t.rank; d++)
        t = tr_transpose(t, d, below(d + 1));
    return t;
}

/* ---- Kernels on i32 tensors ---- */

static inline int32_t *arg_i32(tr_ctx *k, int index) { return tr_arg_tensor(k, index)->data; }

static inline void nothing(tr_ctx *k) { (void)k; }

static inline void give_up(tr_ctx *k) { tr_fail(k, "gave up after %d tries", 3); }

/* fill(tensor, value) */
static inline void fill(tr_ctx *k) {
    const tr_tensor *t = tr_arg_tensor(k, 0);
    FOR_ELEMENTS(w, t) { *i32_at(t, w) = (int32_t)tr_arg_i64(k, 1); }
}

/* increment(tensor) */
static inline void increment(tr_ctx *k) {
    const tr_tensor *t = tr_arg_tensor(k, 0);
    FOR_ELEMENTS(w, t) { ++*i32_at(t, w); }
}

/* sum(tensor, cell): of one element, a copy. */
static inline void sum(tr_ctx *k) {
    const tr_tensor *t = tr_arg_tensor(k, 0);
    int32_t total = 0;
    FOR_ELEMENTS(w, t) { total += *i32_at(t, w); }
    *arg_i32(k, 1) = total;
}

/* count(tr_ptr(signal), anything...) adds 1 to the signal. */
static inline void count(tr_ctx *k) { tr_notify(k, tr_arg_ptr(k, 0), TR_ADD, 1); }

/* hold(tr_ptr(signal), anything...) keeps its arguments until the signal is raised. */
static inline void hold(tr_ctx *k) { tr_await(k, tr_arg_ptr(k, 0), TR_GE, 1); }

/* meet(tr_ptr(signal), n, anything...) ends only if n such blocks can be under way together. */
static inline void meet(tr_ctx *k) {
    count(k);
    tr_await(k, tr_arg_ptr(k, 0), TR_GE, (int32_t)tr_arg_i64(k, 1));
}

/* A "slow" task is one with TR_AFTER(closed_gate(&gate)): it is held until release(&gate), whose
 * task goes last in line. Whatever wrongly fails to wait for the slow task runs before it. */
static inline tr_task_id closed_gate(int32_t *gate) {
    tr_task_id id = 0;
    *gate = 0;
    SUBMIT(hold, TR_ARGS(tr_ptr(gate)), .id = &id);
    return id;
}

static inline void count_soon(tr_ctx *k) {
    sleep_us(300);
    count(k);
}

static inline void release(int32_t *gate) { SUBMIT(count_soon, TR_ARGS(tr_ptr(gate))); }

#endif
