/* What the tests of ops share. */
#ifndef TILERUN_TESTS_TEST_OPS_H
#define TILERUN_TESTS_TEST_OPS_H

#include "test_tile.h"

/* There the same tests check the ops' device kernels, and leave out what needs the host's. */
static inline bool is_on_cuda(void) { return strcmp(tr_get_stats(rt).platform, "cuda") == 0; }

/* Runs a check on each simulator, with a runtime of its own. */
static inline void on_each_chip(void (*check)(void)) {
    static const char *const chips[] = {"a2a3sim", "a5sim"};
    tr_runtime *const usual = rt;
    if (is_on_cuda())
        return;
    for (int i = 0; i < COUNT_OF(chips); i++) {
        assert_int_equal(
            tr_open(&(tr_options){.platform = chips[i], .seed = 1 + (uint64_t)random_below(1000)},
                    &rt),
            TR_OK);
        check();
        tr_close(rt);
    }
    rt = usual;
}

static inline void set_flag(tr_ctx *k) { *(bool *)tr_arg_ptr(k, 1) = true; }

/* After a refused op: a task that reads its output does not run, and an unrelated one does. */
static inline void expect_spoiled(const tr_tensor *output, const tr_tensor *unrelated,
                                  const char *words) {
    static bool consumer_ran, other_ran;
    if (is_on_cuda()) {
        expect_error(TR_ERR_ARGUMENT, words);
        return;
    }
    consumer_ran = other_ran = false;
    RUN(set_flag, TR_VECTOR, tr_in(output), tr_ptr(&consumer_ran));
    RUN(set_flag, TR_VECTOR, tr_in(unrelated), tr_ptr(&other_ran));
    expect_error(TR_ERR_ARGUMENT, words);
    assert_false(consumer_ran);
    assert_true(other_ran);
}

#endif
