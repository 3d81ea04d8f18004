/* One decoding step of attention over a paged KV cache, checked against plain f64 loops. */
#include "example.h"

#include <tilerun/ops.h>

enum { BATCH = 16, HEADS = 16, HEAD_SIZE = 128, BLOCK_SIZE = 128, CONTEXT = 8192, RUNS = 20 };
enum { BLOCKS_EACH = CONTEXT / BLOCK_SIZE, BLOCKS = BATCH * BLOCKS_EACH };

static int32_t block_table[BLOCKS], lengths[BATCH];

/* The largest error in one sequence's output, as a share of its largest element. */
static double error_of(const tr_attention *a, int64_t sequence) {
    static double keys[CONTEXT][HEAD_SIZE], values[CONTEXT][HEAD_SIZE];
    for (int64_t t = 0; t < lengths[sequence]; t++) {
        const int64_t block = block_table[sequence * BLOCKS_EACH + t / BLOCK_SIZE];
        const int64_t first = (block * BLOCK_SIZE + t % BLOCK_SIZE) * HEAD_SIZE;
        for (int d = 0; d < HEAD_SIZE; d++) {
            keys[t][d] = value_at(&a->keys, first + d);
            values[t][d] = value_at(&a->values, first + d);
        }
    }
    double error = 0, largest = 0;
    for (int64_t head = 0; head < HEADS; head++) {
        const int64_t first = (sequence * HEADS + head) * HEAD_SIZE;
        double query[HEAD_SIZE], sum[HEAD_SIZE] = {0}, total = 0;
        for (int d = 0; d < HEAD_SIZE; d++)
            query[d] = value_at(&a->query, first + d);
        for (int64_t t = 0; t < lengths[sequence]; t++) {
            double score = 0;
            for (int d = 0; d < HEAD_SIZE; d++)
                score += query[d] * keys[t][d];
            const double weight = exp(score / sqrt(HEAD_SIZE));
            total += weight;
            for (int d = 0; d < HEAD_SIZE; d++)
                sum[d] += weight * values[t][d];
        }
        for (int d = 0; d < HEAD_SIZE; d++) {
            error = worse(error, fabs(value_at(&a->out, first + d) - sum[d] / total));
            largest = fmax(largest, fabs(sum[d] / total));
        }
    }
    return error / largest;
}

/* It works on copies, since on `cuda` the runtime's tensors are on the GPU. */
static double largest_error(tr_runtime *rt, tr_attention a) {
    tr_tensor *const copies[] = {&a.out, &a.query, &a.keys, &a.values};
    for (int i = 0; i < 4; i++) {
        const tr_tensor original = *copies[i];
        *copies[i] = host_twin(rt, original);
        check(rt, tr_read(rt, &original, copies[i]->data));
    }
    double error = 0;
    for (int i = 0; i < BATCH; i++)
        error = worse(error, error_of(&a, i));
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
