/* Fails on purpose. The kernel doubles a tile without waiting for its load. `cpu` runs instructions
 * in order and gets the right answer, a device would sometimes not, and a simulator says why. */
#include "double_buffered/compare.h"

#include <tilerun/sync.h>
#include <tilerun/tile.h>

enum { ROWS = 8, COLS = 64 };

static void twice(tr_ctx *k) {
    tr_tile *x = tr_tile_new(k, TR_UB, TR_F32, ROWS, COLS);
    tr_tile *y = tr_tile_new(k, TR_UB, TR_F32, ROWS, COLS);
    tr_load(k, x, tr_arg_tensor(k, 0), 0, 0);
    /* Missing here: a flag from TR_PIPE_MTE2 to TR_PIPE_V. */
    tr_add(k, y, x, x);
    tr_set_flag(k, TR_PIPE_V, TR_PIPE_MTE3, 0);
    tr_wait_flag(k, TR_PIPE_V, TR_PIPE_MTE3, 0);
    tr_store(k, tr_arg_tensor(k, 1), 0, 0, y);
    tr_pipe_barrier(k, TR_PIPE_ALL);
}

static const tr_kernel twice_kernel = {.name = "twice", .fn = twice, .manual_sync = true};

int main(void) {
    static float in[ROWS][COLS], out[ROWS][COLS];
    for (int i = 0; i < ROWS * COLS; i++)
        in[i / COLS][i % COLS] = (float)i;
    tr_runtime *rt = open_simulator();
    const tr_tensor x = tr_wrap(in, TR_F32, TR_SHAPE(ROWS, COLS));
    const tr_tensor y = tr_wrap(out, TR_F32, TR_SHAPE(ROWS, COLS));
    tr_submit(rt, &(tr_task){.kernel = &twice_kernel, TR_ARGS(tr_in(&x), tr_out(&y))});
    check(rt, tr_wait(rt));

    bool right = true;
    for (int i = 0; i < ROWS * COLS; i++)
        right &= out[i / COLS][i % COLS] == (float)(2 * i);
    printf("%s: nothing checked the pipes in this run\n", right ? "ok" : "WRONG");
    tr_close(rt);
    return !right;
}
