/* What the tests of several ranks share. A rank's function may not assert, since cmocka knows only
 * the main thread: it returns a status, and leaves its results for the test to look at. */
#ifndef TILERUN_TESTS_RANKS_H
#define TILERUN_TESTS_RANKS_H

#include "chips.h"

#include <tilerun/comm.h>

/* RUN_RANKS(fn, user, .ranks = 2), inside FOR_ALL_PLATFORMS_AND_SEEDS or its like. */
#define RUN_RANKS(fn, user, ...)                                                                   \
    tr_run_ranks(&(tr_options){.platform = platform, .seed = seed, __VA_ARGS__}, fn, user)

/* Ends a rank's function with an error unless the condition holds. */
#define EXPECT(condition)                                                                          \
    if (!(condition))                                                                              \
    return tr_refuse(rt, TR_ERR_CHECK, "%s: expected %s (%s)", TR_HERE, #condition, tr_error(rt))

/* Rank functions name their runtime as harness.h does, so that TRY and its like serve them too. */
#pragma GCC diagnostic ignored "-Wshadow"

#endif
