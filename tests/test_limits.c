/* A program that runs away meets an error that names the limit, long before the machine's memory
 * ends, and the runtime is usable afterwards. */
#include "chips.h"

#include <tilerun/dma.h>

#define LIMIT (8 << 20)
#define FOR_CAPPED_RUNTIMES                                                                        \
    FOR_ALL_PLATFORMS_AND_SEEDS(1)                                                                 \
    for (bool once = (OPEN(.platform = platform, .memory_limit = LIMIT), true); once;              \
         once = (assert_usable(), false))

/* Repeats a call until it fails, which it must within `most` times. */
#define REPEAT(most, call)                                                                         \
    for (int64_t times = 0; (call) == TR_OK; times++)                                              \
    REQUIRE(times < (most), "%s: still no error after %d times", TR_HERE, most)

static int32_t never;

static void assert_usable(void) {
    assert_ok(tr_scope_begin(rt));
    const tr_tensor large = tr_new(rt, TR_I32, TR_SHAPE(LIMIT / 8));
    SUBMIT(nothing, TR_ARGS(tr_out(&large)));
    assert_ok(tr_scope_end(rt));
    assert_ok(tr_wait(rt));
}

TEST(scopes_that_never_end) {
    FOR_CAPPED_RUNTIMES {
        REPEAT(65536, tr_scope_begin(rt));
        assert_error(tr_wait(rt), TR_ERR_SCOPE, "65536 scopes are open");
        for (int depth = 0; depth < 65536; depth++)
            assert_ok(tr_scope_end(rt));
    }
}

TEST(a_recording_that_never_ends) {
    FOR_CAPPED_RUNTIMES {
        tr_graph *graph;
        assert_ok(tr_record_begin(rt, NULL, 0));
        REPEAT(LIMIT / 32, TRY(nothing, NO_ARGS));
        assert_refused(tr_record_end(rt, &graph), TR_ERR_MEMORY, "memory_limit is 8388608");
    }
}

TEST(graphs_that_are_never_freed) {
    static tr_graph *graphs[LIMIT / 1024 + 1];
    FOR_CAPPED_RUNTIMES {
        int count = 0;
        REPEAT(LIMIT / 1024, (tr_record_begin(rt, NULL, 0), tr_record_end(rt, &graphs[count++])));
        assert_error(tr_wait(rt), TR_ERR_MEMORY, "with its other graphs");
        while (count > 0)
            tr_graph_free(rt, graphs[--count]);
    }
}

static void defer_for_ever(tr_ctx *k) {
    for (;;)
        tr_defer(k, &never, 1);
}

TEST(conditions_without_end) {
    OPEN(.platform = "cpu");
    SUBMIT(defer_for_ever, NO_ARGS);
    assert_error(tr_wait(rt), TR_ERR_MEMORY, "has 1048576 conditions");
    assert_usable();
}

TEST(kernels_that_all_block) {
    FOR_CAPPED_RUNTIMES {
        for (int i = 0; i < LIMIT / 256; i++)
            TRY(hold, TR_ARGS(tr_ptr(&never)));
        assert_error(tr_wait(rt), TR_ERR_MEMORY, "memory_limit");
    }
}

RUN_TESTS(CASE(scopes_that_never_end), CASE(a_recording_that_never_ends),
          CASE(graphs_that_are_never_freed), CASE(conditions_without_end),
          CASE(kernels_that_all_block))
