/* What the cuda tests use of cmocka, for a GPU machine on which nothing can be installed. */
#ifndef TILERUN_TESTS_CUDA_WITHOUT_CMOCKA_H
#define TILERUN_TESTS_CUDA_WITHOUT_CMOCKA_H

#include <fnmatch.h>
#include <setjmp.h>
#include <stdio.h>

struct CMUnitTest {
    const char *name;
    void (*test)(void **state);
    int (*teardown)(void **state);
};

static const char *test_filter = "*";
static jmp_buf test_exit;

#define print_message(...) printf(__VA_ARGS__)
#define print_error(...) (void)printf(__VA_ARGS__)
#define fail() longjmp(test_exit, 1)
#define fail_msg(...) (printf(__VA_ARGS__), puts(""), fail())
#define assert_int_equal(a, b) assert_equal_at((long long)(a), (long long)(b), __FILE__, __LINE__)
#define assert_true(condition) assert_int_equal(!!(condition), 1)
#define assert_false(condition) assert_true(!(condition))
#define assert_non_null(pointer) assert_true(pointer)
#define cmocka_unit_test(test) cmocka_unit_test_teardown(test, NULL)
#define cmocka_unit_test_teardown(test, teardown)                                                  \
    { #test, test, teardown }
#define cmocka_set_test_filter(pattern) (test_filter = (pattern))
#define cmocka_run_group_tests(tests, ...)                                                         \
    _cmocka_run_group_tests(#tests, tests, sizeof(tests) / sizeof *(tests), __VA_ARGS__)

static inline void assert_equal_at(long long a, long long b, const char *file, int line) {
    if (a == b)
        return;
    printf("%s:%d: %lld != %lld\n", file, line, a, b);
    fail();
}

static int passes(const struct CMUnitTest *t) {
    if (setjmp(test_exit))
        return 0;
    t->test(NULL);
    return 1;
}

static inline int _cmocka_run_group_tests(const char *group, const struct CMUnitTest *tests,
                                          size_t count, int (*setup)(void **),
                                          int (*teardown)(void **)) {
    int failures = 0;
    setvbuf(stdout, NULL, _IOLBF, 0);
    if (setup && setup(NULL) != 0) {
        printf("FAILED to set up %s\n", group);
        return 1;
    }
    for (const struct CMUnitTest *t = tests; t < tests + count; t++) {
        if (fnmatch(test_filter, t->name, 0) != 0)
            continue;
        const int passed = passes(t);
        if (t->teardown)
            t->teardown(NULL);
        printf("%s %s\n", passed ? "ok    " : "FAILED", t->name);
        failures += !passed;
    }
    return failures + (teardown && teardown(NULL));
}

#endif
