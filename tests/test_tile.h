/* What the tests of tiles and ops share: a seed, a runtime, and tensors of random numbers. */
#ifndef TILERUN_TESTS_TEST_TILE_H
#define TILERUN_TESTS_TEST_TILE_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tilerun/ops.h>
#include <tilerun/tile.h>

#define COUNT_OF(array) ((int64_t)(sizeof(array) / sizeof *(array)))

static const tr_dtype float_dtypes[] = {TR_F32, TR_F16, TR_BF16};

static tr_runtime *rt;
static uint64_t random_state;
static void *allocations[64];
static int allocation_count;

static inline int64_t random_below(int64_t limit) {
    random_state = random_state * 6364136223846793005U + 1442695040888963407U;
    return (int64_t)(random_state >> 33) % limit;
}

static inline double random_number(void) { return (double)random_below(1 << 24) * 0x1p-23 - 1; }

/* The relative error of one rounding. */
static inline double rounding_of(tr_dtype dtype) {
    return dtype == TR_F32 ? 0x1p-24 : dtype == TR_F16 ? 0x1p-11 : 0x1p-8;
}

static inline void *address_of(const tr_tensor *t, tr_shape index) {
    int64_t offset = 0;
    for (int d = 0; d < index.rank; d++)
        offset += index.dim[d] * t->stride[d];
    return (char *)t->data + offset * tr_dtype_size(t->dtype);
}
#define GET(t, ...) tr_to_double((t).dtype, address_of(&(t), TR_SHAPE(__VA_ARGS__)))
#define SET(t, value, ...) tr_from_double((t).dtype, address_of(&(t), TR_SHAPE(__VA_ARGS__)), value)

/* Row-major, in [-1, 1), and allocated to the byte so that sanitizers see an overrun. */
static inline tr_tensor random_tensor(tr_dtype dtype, tr_shape shape) {
    int64_t count = 1;
    for (int d = 0; d < shape.rank; d++)
        count *= shape.dim[d];
    assert_true(allocation_count < COUNT_OF(allocations));
    const size_t bytes = (size_t)(count * tr_dtype_size(dtype));
    char *data = malloc(bytes ? bytes : 1);
    assert_non_null(data);
    allocations[allocation_count++] = data;
    for (int64_t i = 0; i < count; i++)
        tr_from_double(dtype, data + i * tr_dtype_size(dtype), random_number());
    return tr_wrap(data, dtype, shape);
}

/* The same, but with its last two dimensions dense, padded, transposed, stepped or reversed. */
static inline tr_tensor random_layout(tr_dtype dtype, tr_shape shape) {
    const int rows = shape.rank - 2, cols = shape.rank - 1;
    const int64_t height = shape.dim[rows], width = shape.dim[cols];
    switch (random_below(6)) {
    case 0:
        shape.dim[cols] += 3;
        return tr_slice(random_tensor(dtype, shape), cols, 3, width + 3);
    case 1:
    case 2:
        shape.dim[rows] = width;
        shape.dim[cols] = height;
        return tr_transpose(random_tensor(dtype, shape), rows, cols);
    case 3:
        shape.dim[cols] *= 2;
        return tr_slice_step(random_tensor(dtype, shape), cols, 0, 2 * width, 2);
    default: {
        tr_tensor t = random_tensor(dtype, shape);
        if (tr_element_count(&t) > 0 && random_below(3) == 0) {
            t.data = tr_select(t, rows, height - 1).data;
            t.stride[rows] = -t.stride[rows];
        }
        return t;
    }
    }
}

static inline void free_tensors(void) {
    while (allocation_count > 0)
        free(allocations[--allocation_count]);
}

static inline void expect_success(void) {
    if (tr_wait(rt) != TR_OK)
        fail_msg("%s", tr_error(rt));
}

static inline void expect_error(tr_status status, const char *words) {
    const tr_status actual = tr_wait(rt);
    if (actual != status || !strstr(tr_error(rt), words))
        fail_msg("wanted \"%s\", but got status %d: \"%s\"", words, actual, tr_error(rt));
}

static inline bool is_close(double actual, double expected, double tolerance) {
    return isnan(expected)
               ? isnan(actual)
               : actual == expected || (isfinite(expected) && fabs(actual - expected) <= tolerance);
}

#define RUN(function, core_kind, ...)                                                              \
    tr_submit(                                                                                     \
        rt, &(tr_task){.kernel =                                                                   \
                           &(tr_kernel){.name = #function, .fn = (function), .core = (core_kind)}, \
                       TR_ARGS(__VA_ARGS__)})

static inline int open_runtime(void **state) {
    (void)state;
    const char *text = getenv("TILERUN_TEST_SEED");
    const uint64_t seed = text ? strtoull(text, NULL, 10) : 1;
    printf("TILERUN_TEST_SEED=%" PRIu64 "\n", seed);
    random_state = seed;
    return tr_open(NULL, &rt) != TR_OK;
}

static inline int close_runtime(void **state) {
    (void)state;
    tr_close(rt);
    free_tensors();
    return 0;
}

/* Runs the tests once for each build of the math, as far as this processor goes. */
#define RUN_FOR_EACH_ISA(tests) run_for_each_isa(tests, (size_t)COUNT_OF(tests))

static inline int run_for_each_isa(const struct CMUnitTest *tests, size_t count) {
    static const char *const isas[] = {"baseline", "avx2", "avx512", "avx512bf16"};
    int failures = 0;
    for (int i = 0; i < COUNT_OF(isas); i++) {
        setenv("TILERUN_MAX_ISA", isas[i], 1);
        printf("TILERUN_MAX_ISA=%s\n", isas[i]);
        failures += _cmocka_run_group_tests(isas[i], tests, count, open_runtime, close_runtime);
    }
    return failures != 0;
}

static inline bool is_simulated(void) {
    const char *platform = getenv("TILERUN_PLATFORM");
    return platform && strstr(platform, "sim");
}

static inline int run_on_simulators(const struct CMUnitTest *tests, size_t count) {
    static const char *const simulators[] = {"a2a3sim", "a5sim"};
    int failures = 0;
    for (int i = 0; i < COUNT_OF(simulators); i++) {
        setenv("TILERUN_PLATFORM", simulators[i], 1);
        printf("TILERUN_PLATFORM=%s\n", simulators[i]);
        failures +=
            _cmocka_run_group_tests(simulators[i], tests, count, open_runtime, close_runtime);
    }
    return failures != 0;
}

/* Each build on `cpu`, and then both simulators, whose checker must find nothing wrong. */
#define RUN_EVERYWHERE(tests) run_everywhere(tests, (size_t)COUNT_OF(tests))

static inline int run_everywhere(const struct CMUnitTest *tests, size_t count) {
    setenv("TILERUN_PLATFORM", "cpu", 1);
    const int failed = run_for_each_isa(tests, count);
    return run_on_simulators(tests, count) || failed;
}

#endif
