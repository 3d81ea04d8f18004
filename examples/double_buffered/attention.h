/* Paged attention's four kernels with manual sync. Each works on one span of a sequence's tokens,
 * for query heads that share one KV head. A cache is [blocks, block_size, head_size], and `table`
 * names the span's blocks. Heads, head_size and block_size are at most PRODUCT_SIDE. */
#ifndef TILERUN_EXAMPLES_DOUBLE_BUFFERED_ATTENTION_H
#define TILERUN_EXAMPLES_DOUBLE_BUFFERED_ATTENTION_H

#include "gemm.h"

enum { SPAN_TOKENS = 512, HEADS_PER_TRIP = 8 };

/* The columns of a [heads, 2] tensor: the highest score, and the sum of exp(score - highest). */
enum { HIGHEST, TOTAL, STAT_COUNT };

/* The block that starts at this token of the span, cut where the span ends. */
static inline tr_tensor block_at(const tr_tensor *cache, const tr_tensor *table, int64_t token,
                                 int64_t tokens) {
    const int64_t size = cache->shape[1];
    const int64_t block = ((const int32_t *)table->data)[token / size * table->stride[0]];
    return tr_slice(tr_select(*cache, 0, block), 0, 0,
                    tokens - token < size ? tokens - token : size);
}

/* (slots, scores [heads, tokens], query, keys, table) */
static inline void attention_qk(tr_ctx *k) {
    const tr_tensor *scores = tr_arg_tensor(k, 1), *query = tr_arg_tensor(k, 2);
    const tr_tensor *keys = tr_arg_tensor(k, 3), *table = tr_arg_tensor(k, 4);
    product_pipeline products = products_begin(k, query->dtype);
    for (int64_t token = 0; token < scores->shape[1]; token += keys->shape[1]) {
        const tr_tensor block = tr_transpose(block_at(keys, table, token, scores->shape[1]), 0, 1);
        products_add(k, &products, query, &block);
        products_store(k, &products, scores, token);
    }
    products_end(k, &products);
}

/* (slots, weights [heads, tokens], stats, scores, scale) */
static inline void attention_softmax(tr_ctx *k) {
    const int slots = slots_of(k);
    const tr_tensor *weights = tr_arg_tensor(k, 1), *stats = tr_arg_tensor(k, 2);
    const tr_tensor *scores = tr_arg_tensor(k, 3);
    tr_tile *x[MAX_SLOTS], *rounded[MAX_SLOTS], *highest[MAX_SLOTS], *total[MAX_SLOTS];
    for (int s = 0; s < slots; s++) {
        x[s] = tr_tile_new(k, TR_UB, TR_F32, HEADS_PER_TRIP, SPAN_TOKENS);
        rounded[s] = tr_tile_new(k, TR_UB, weights->dtype, HEADS_PER_TRIP, SPAN_TOKENS);
        highest[s] = tr_tile_new(k, TR_UB, TR_F32, HEADS_PER_TRIP, 1);
        total[s] = tr_tile_new(k, TR_UB, TR_F32, HEADS_PER_TRIP, 1);
        tr_set_flag(k, TR_PIPE_V, TR_PIPE_MTE2, s);
        tr_set_flag(k, TR_PIPE_MTE3, TR_PIPE_V, s);
    }
    for (int64_t head = 0; head < scores->shape[0]; head += HEADS_PER_TRIP) {
        const int s = (int)(head / HEADS_PER_TRIP % slots);
        tr_wait_flag(k, TR_PIPE_V, TR_PIPE_MTE2, s);
        tr_load(k, x[s], scores, head, 0);
        HAND_OVER(k, TR_PIPE_MTE2, TR_PIPE_V, s);

        tr_mul_scalar(k, x[s], x[s], tr_arg_f64(k, 4));
        tr_pipe_barrier(k, TR_PIPE_V);
        tr_wait_flag(k, TR_PIPE_MTE3, TR_PIPE_V, s);
        tr_row_max(k, highest[s], x[s]);
        tr_pipe_barrier(k, TR_PIPE_V);
        tr_row_expand_sub(k, x[s], x[s], highest[s]);
        tr_pipe_barrier(k, TR_PIPE_V);
        tr_exp(k, x[s], x[s]);
        tr_pipe_barrier(k, TR_PIPE_V);
        tr_row_sum(k, total[s], x[s]);
        tr_convert(k, rounded[s], x[s]);
        tr_set_flag(k, TR_PIPE_V, TR_PIPE_MTE2, s);

        HAND_OVER(k, TR_PIPE_V, TR_PIPE_MTE3, s);
        tr_store(k, weights, head, 0, rounded[s]);
        tr_store(k, stats, head, HIGHEST, highest[s]);
        tr_store(k, stats, head, TOTAL, total[s]);
        tr_set_flag(k, TR_PIPE_MTE3, TR_PIPE_V, s);
    }
    for (int s = 0; s < slots; s++) {
        tr_wait_flag(k, TR_PIPE_V, TR_PIPE_MTE2, s);
        tr_wait_flag(k, TR_PIPE_MTE3, TR_PIPE_V, s);
    }
    tr_pipe_barrier(k, TR_PIPE_ALL);
}

/* (slots, part [heads, head_size], weights, values, table) */
static inline void attention_pv(tr_ctx *k) {
    const tr_tensor *part = tr_arg_tensor(k, 1), *weights = tr_arg_tensor(k, 2);
    const tr_tensor *values = tr_arg_tensor(k, 3), *table = tr_arg_tensor(k, 4);
    product_pipeline products = products_begin(k, values->dtype);
    for (int64_t token = 0; token < weights->shape[1]; token += values->shape[1]) {
        const tr_tensor block = block_at(values, table, token, weights->shape[1]);
        const tr_tensor block_weights = tr_slice(*weights, 1, token, token + block.shape[0]);
        products_add(k, &products, &block_weights, &block);
    }
    products_store(k, &products, part, 0);
    products_end(k, &products);
}

/* One side of the online softmax: the spans so far, or the new one. */
typedef struct softmax_side {
    tr_tile *factor; /* first its highest score; then what rescales it to the highest of both */
    tr_tile *total, *rows;
} softmax_side;

enum { SO_FAR, NEW_SPAN, SIDES };

/* Leaves the merged total and rows in sides[SO_FAR]. */
static inline void merge_sides(tr_ctx *k, const softmax_side *sides, tr_tile *highest) {
    tr_max(k, highest, sides[SO_FAR].factor, sides[NEW_SPAN].factor);
    tr_pipe_barrier(k, TR_PIPE_V);
    for (int i = 0; i < SIDES; i++)
        tr_sub(k, sides[i].factor, sides[i].factor, highest);
    tr_pipe_barrier(k, TR_PIPE_V);
    for (int i = 0; i < SIDES; i++)
        tr_exp(k, sides[i].factor, sides[i].factor);
    tr_pipe_barrier(k, TR_PIPE_V);
    for (int i = 0; i < SIDES; i++) {
        tr_mul(k, sides[i].total, sides[i].total, sides[i].factor);
        tr_row_expand_mul(k, sides[i].rows, sides[i].rows, sides[i].factor);
    }
    tr_pipe_barrier(k, TR_PIPE_V);
    tr_add(k, sides[SO_FAR].total, sides[SO_FAR].total, sides[NEW_SPAN].total);
    tr_add(k, sides[SO_FAR].rows, sides[SO_FAR].rows, sides[NEW_SPAN].rows);
}

/* (slots, running stats, running sum, stats, part, is_last). The last turns the sum into the
 * output. Before the first, the highest score is -FLT_MAX and all else 0. */
static inline void attention_update(tr_ctx *k) {
    const int slots = slots_of(k);
    const tr_tensor *stats[SIDES] = {tr_arg_tensor(k, 1), tr_arg_tensor(k, 3)};
    const tr_tensor *sums[SIDES] = {tr_arg_tensor(k, 2), tr_arg_tensor(k, 4)};
    softmax_side sides[MAX_SLOTS][SIDES];
    tr_tile *highest[MAX_SLOTS];
    for (int s = 0; s < slots; s++) {
        for (int i = 0; i < SIDES; i++) {
            sides[s][i].factor = tr_tile_new(k, TR_UB, TR_F32, HEADS_PER_TRIP, 1);
            sides[s][i].total = tr_tile_new(k, TR_UB, TR_F32, HEADS_PER_TRIP, 1);
            sides[s][i].rows = tr_tile_new(k, TR_UB, TR_F32, HEADS_PER_TRIP, PRODUCT_SIDE);
        }
        highest[s] = tr_tile_new(k, TR_UB, TR_F32, HEADS_PER_TRIP, 1);
        tr_set_flag(k, TR_PIPE_MTE3, TR_PIPE_MTE2, s);
    }
    for (int64_t head = 0; head < sums[SO_FAR]->shape[0]; head += HEADS_PER_TRIP) {
        const int s = (int)(head / HEADS_PER_TRIP % slots);
        const softmax_side *merged = &sides[s][SO_FAR];
        tr_wait_flag(k, TR_PIPE_MTE3, TR_PIPE_MTE2, s);
        for (int i = 0; i < SIDES; i++) {
            tr_load(k, sides[s][i].factor, stats[i], head, HIGHEST);
            tr_load(k, sides[s][i].total, stats[i], head, TOTAL);
            tr_load(k, sides[s][i].rows, sums[i], head, 0);
        }
        HAND_OVER(k, TR_PIPE_MTE2, TR_PIPE_V, s);

        merge_sides(k, sides[s], highest[s]);
        if (tr_arg_i64(k, 5)) {
            tr_pipe_barrier(k, TR_PIPE_V);
            tr_row_expand_div(k, merged->rows, merged->rows, merged->total);
        }

        HAND_OVER(k, TR_PIPE_V, TR_PIPE_MTE3, s);
        tr_store(k, stats[SO_FAR], head, HIGHEST, highest[s]);
        tr_store(k, stats[SO_FAR], head, TOTAL, merged->total);
        tr_store(k, sums[SO_FAR], head, 0, merged->rows);
        tr_set_flag(k, TR_PIPE_MTE3, TR_PIPE_MTE2, s);
    }
    for (int s = 0; s < slots; s++)
        tr_wait_flag(k, TR_PIPE_MTE3, TR_PIPE_MTE2, s);
    tr_pipe_barrier(k, TR_PIPE_ALL);
}

#endif
