/* One decoding step of attention over a paged KV cache, checked against plain f64 loops. */
#include "attention_reference.h"

#include <tilerun/ops.h>

enum { BATCH = 16, HEADS = 16, CONTEXT = MOST_TOKENS, RUNS = 20 };
enum { BLOCKS_EACH = CONTEXT / BLOCK_SIZE, BLOCKS = BATCH * BLOCKS_EACH };

static int32_t block_table[BLOCKS], lengths[BATCH];

/* It works on copies, since on `cuda` the runtime's tensors are on the GPU. */
static double largest_error(tr_runtime *rt, tr_attention a) {
    tr_tensor *const copies[] = {&a.out, &a.query, &a.keys, &a.values};
    for (int i = 0; i < 4; i++) {
        const tr_tensor original = *copies[i];
        *copies[i] = host_twin(rt, original);
        check(rt, tr_read(rt, &original, copies[i]->data));
    }
    double error = 0;
    for (int64_t i = 0; i < BATCH; i++)
        error =
            worse(error, attention_error(tr_select(a.out, 0, i), tr_select(a.query, 0, i), a.keys,
                                         a.values, block_table + i * BLOCKS_EACH, lengths[i]));
    for (int i = 0; i < 4; i++)
        free(copies[i]->data);
    return error;
}

int main(void) {
    tr_runtime *rt;
    check(NULL, tr_open(NULL, &rt));

    for (int i = 0; i < BLOCKS; i++) { /* a shuffle */
        const int other = (int)(random_fraction() * (i + 1));
        block_table[i] = block_table[other];
        block_table[other] = i;
    }
    for (int i = 0; i < BATCH; i++)
        lengths[i] = CONTEXT - i;
    const tr_shape heads = TR_SHAPE(BATCH, HEADS, HEAD_SIZE);
    const tr_shape cache = TR_SHAPE(BLOCKS, BLOCK_SIZE, 1, HEAD_SIZE);
    const tr_attention attention = {
        .out = tr_new(rt, TR_F32, heads),
        .query = random_tensor(rt, TR_BF16, heads, 4),
        .keys = random_tensor(rt, TR_BF16, cache, 1),
        .values = random_tensor(rt, TR_BF16, cache, 1),
        .block_table = tr_wrap(block_table, TR_I32, TR_SHAPE(BATCH, BLOCKS_EACH)),
        .lengths = tr_wrap(lengths, TR_I32, TR_SHAPE(BATCH)),
        .blocks_per_task = 1, /* the most tasks; the default is faster */
    };

    double best = INFINITY;
    for (int run = 0; run < RUNS; run++) {
        const double start = seconds();
        check(rt, tr_paged_attention(rt, &attention));
        check(rt, tr_wait(rt));
        best = fmin(best, seconds() - start);
    }

    const double error = largest_error(rt, attention);
    const bool right = error < 0x1p-7; /* the weights are rounded to bf16 */
    const tr_stats stats = tr_get_stats(rt);
    const double tasks = (double)stats.tasks / RUNS;
    printf("paged attention: batch %d, %d heads of size %d, context %d, bf16\n", BATCH, HEADS,
           HEAD_SIZE, CONTEXT);
    printf("%.0f tasks on %d threads in %.2f ms (best of %d): %.0f tasks a second\n", tasks,
           stats.threads, best * 1e3, RUNS, tasks / best);
    printf("%s: relative error %.1e against f64\n", right ? "ok" : "WRONG", error);
    tr_close(rt);
    return !right;
}
