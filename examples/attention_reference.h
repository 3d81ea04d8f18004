/* Attention in plain f64 loops, for the examples that check theirs. */
#ifndef TILERUN_EXAMPLES_ATTENTION_REFERENCE_H
#define TILERUN_EXAMPLES_ATTENTION_REFERENCE_H

#include "example.h"

enum { HEAD_SIZE = 128, BLOCK_SIZE = 128, MOST_TOKENS = 8192 };

/* The largest error in one sequence's output, as a share of its largest element. `out` and `query`
 * are [heads, HEAD_SIZE], and the cache has one head. All are row-major. */
static inline double attention_error(tr_tensor out, tr_tensor query, tr_tensor cached_keys,
                                     tr_tensor cached_values, const int32_t *blocks,
                                     int64_t length) {
    static double keys[MOST_TOKENS][HEAD_SIZE], values[MOST_TOKENS][HEAD_SIZE];
    for (int64_t t = 0; t < length; t++) {
        const int64_t first =
            ((int64_t)blocks[t / BLOCK_SIZE] * BLOCK_SIZE + t % BLOCK_SIZE) * HEAD_SIZE;
        for (int d = 0; d < HEAD_SIZE; d++) {
            keys[t][d] = value_at(&cached_keys, first + d);
            values[t][d] = value_at(&cached_values, first + d);
        }
    }
    double error = 0, largest = 0;
    for (int64_t head = 0; head < query.shape[0]; head++) {
        double row[HEAD_SIZE], sum[HEAD_SIZE] = {0}, total = 0;
        for (int d = 0; d < HEAD_SIZE; d++)
            row[d] = value_at(&query, head * HEAD_SIZE + d);
        for (int64_t t = 0; t < length; t++) {
            double score = 0;
            for (int d = 0; d < HEAD_SIZE; d++)
                score += row[d] * keys[t][d];
            const double weight = exp(score / sqrt(HEAD_SIZE));
            total += weight;
            for (int d = 0; d < HEAD_SIZE; d++)
                sum[d] += weight * values[t][d];
        }
        for (int d = 0; d < HEAD_SIZE; d++) {
            error = worse(error, fabs(value_at(&out, head * HEAD_SIZE + d) - sum[d] / total));
            largest = fmax(largest, fabs(sum[d] / total));
        }
    }
    return error / largest;
}

#endif
