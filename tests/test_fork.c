/* A child that is forked while its parent's workers are busy can use a runtime of its own. */
#include "harness.h"

#include <sys/wait.h>
#include <tilerun/tile.h>
#include <unistd.h>

static float sums[64][128];
static int32_t begun, stop;

/* add_ones(sums, whether to go on until `stop`) */
static void add_ones(tr_ctx *k) {
    tr_tile *ones = tr_tile_new(k, TR_UB, TR_F32, 64, 128);
    tr_fill(k, ones, 1);
    tr_notify(k, &begun, TR_SET, 1);
    do
        tr_store_add(k, tr_arg_tensor(k, 0), 0, 0, ones);
    while (tr_arg_i64(k, 1) && !peek(&stop));
}

static tr_status submit_additions(bool goes_on) {
    return TRY(add_ones,
               TR_ARGS(tr_inout(REF(tr_wrap(sums, TR_F32, TR_SHAPE(64, 128)))), tr_i64(goes_on)));
}

static int add_once(void) {
    alarm(60);
    sums[63][127] = 0;
    return tr_open(&(tr_options){.platform = "cpu", .threads = 1}, &rt) != TR_OK ||
           submit_additions(false) != TR_OK || tr_wait(rt) != TR_OK || sums[63][127] != 1;
}

TEST(a_child_inherits_no_lock_of_an_atomic_add) {
    if (SANITIZED) /* their own locks do not survive a fork */
        skip();
    OPEN(.platform = "cpu", .threads = 2);
    assert_ok(submit_additions(true));
    int status = !reaches(&begun, 1);
    for (int i = 0; i < 10 && status == 0; i++) {
        const pid_t child = fork();
        if (child == 0)
            _exit(add_once());
        if (waitpid(child, &status, 0) != child)
            status = -1;
    }
    tr_raise(rt, &stop, TR_SET, 1);
    assert_ok(tr_wait(rt));
    assert_int_equal(status, 0);
}

RUN_TESTS(CASE(a_child_inherits_no_lock_of_an_atomic_add))
