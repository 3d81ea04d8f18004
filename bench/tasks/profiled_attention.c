/* Paged attention on two runtimes in turn, one of them at swimlane level 4. Prints the median
 * milliseconds of each, without and with. */
#include "examples/example.h"

#include <string.h>
#include <tilerun/ops.h>

enum { BATCH = 16, HEADS = 16, SIDE = 128, BLOCKS_EACH = 64, BLOCKS = BATCH * BLOCKS_EACH };
enum { TURNS = 15, RUNS_A_TURN = 5, RUNS = TURNS * RUNS_A_TURN };

static int by_value(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static tr_tensor shared(tr_runtime *owner, tr_shape shape) {
    return tr_wrap(random_tensor(owner, TR_BF16, shape, 1).data, TR_BF16, shape);
}

int main(int argc, char **argv) {
    static int32_t block_table[BLOCKS], lengths[BATCH];
    static float out[2][BATCH * HEADS * SIDE];
    static double ms[2][RUNS];
    tr_runtime *rt[2];
    check(NULL, tr_open(NULL, &rt[0]));
    check(NULL,
          tr_open(&(tr_options){.profile = {.swimlane = 4, .output = argc > 1 ? argv[1] : NULL}},
                  &rt[1]));
    for (int i = 0; i < BLOCKS; i++) {
        const int other = (int)(random_fraction() * (i + 1));
        block_table[i] = block_table[other];
        block_table[other] = i;
        lengths[i % BATCH] = BLOCKS_EACH * SIDE;
    }
    tr_attention attention = {.query = shared(rt[0], TR_SHAPE(BATCH, HEADS, SIDE)),
                              .keys = shared(rt[0], TR_SHAPE(BLOCKS, SIDE, 1, SIDE)),
                              .values = shared(rt[0], TR_SHAPE(BLOCKS, SIDE, 1, SIDE)),
                              .block_table =
                                  tr_wrap(block_table, TR_I32, TR_SHAPE(BATCH, BLOCKS_EACH)),
                              .lengths = tr_wrap(lengths, TR_I32, TR_SHAPE(BATCH)),
                              .blocks_per_task = 1};

    for (int turn = 0; turn < 2 * TURNS; turn++) {
        const int which = turn % 2;
        attention.out = tr_wrap(out[which], TR_F32, TR_SHAPE(BATCH, HEADS, SIDE));
        for (int run = -1; run < RUNS_A_TURN; run++) { /* the first warms up */
            const double start = seconds();
            check(rt[which], tr_paged_attention(rt[which], &attention));
            check(rt[which], tr_wait(rt[which]));
            if (run >= 0)
                ms[which][turn / 2 * RUNS_A_TURN + run] = (seconds() - start) * 1e3;
        }
    }
    bool is_same = true;
    for (int i = 0; i < BATCH * HEADS * SIDE; i++)
        is_same &= out[0][i] == out[1][i];
    for (int which = 0; which < 2; which++) {
        qsort(ms[which], RUNS, sizeof(double), by_value);
        printf("%.4f\n", ms[which][RUNS / 2]);
        tr_close(rt[which]);
    }
    return !is_same;
}
