/* The device forms of the kernels in ops/attention_kernels.h, which lists their arguments. Scores,
 * weights, statistics, parts and sums are the op's own, and so row-major. */
#ifndef TILERUN_DEVICE_OPS_ATTENTION_H
#define TILERUN_DEVICE_OPS_ATTENTION_H

#include "attention_span.h"
#include "product.h"

TR_LANE_FN const attention_span *span_of(tr_dev *k) {
    return tr_dev_struct(k, SPAN_ARG, attention_span);
}

TR_LANE_FN const tr_tensor *own_arg(tr_dev *k, int index) {
    return tr_dev_tensor(k, FIRST_OWN_ARG + index);
}

TR_LANE_FN int64_t length_of(tr_dev *k) {
    return index_at(indices_of(tr_dev_tensor(k, LENGTH_ARG)), 0);
}

/* The tokens that the last row sees, from the span's first on. It may be negative. */
TR_LANE_FN int64_t tokens_left(tr_dev *k) {
    return length_of(k) - span_of(k)->later_tokens - span_of(k)->first_token;
}

/* How many of those are the span's. With none, its tasks have nothing to do. */
TR_LANE_FN int64_t live_tokens(tr_dev *k) { return at_most(tokens_left(k), span_of(k)->tokens); }

/* ---- The two products ---- */

TR_LANE_FN paging pages_of(tr_dev *k, const tr_tensor *cache, const tr_tensor *table) {
    const paging pages = {indices_of(table), span_of(k)->first_token / cache->shape[1],
                          cache->shape[1], cache->stride[0]};
    return pages;
}

/* Only a span's first task asks, since the others do not run if it fails. */
TR_LANE_FN bool check_indices(tr_dev *k, const tr_tensor *cache, const paging *pages) {
    const attention_span *span = span_of(k);
    const int64_t length = length_of(k);
    if (length < 0 || length > span->capacity) {
        tr_dev_fail(k, "lengths[%d] is %d, but the block table holds 0 to %d tokens",
                    span->sequence, length, span->capacity);
        return false;
    }
    const int64_t live = live_tokens(k);
    TR_ROLLED
    for (int64_t token = 0, entry = pages->first; token < live; token += cache->shape[1], entry++) {
        const int64_t block = index_at(pages->table, entry);
        if (block < 0 || block >= cache->shape[0]) {
            tr_dev_fail(k, "block_table[%d][%d] is %d, but the cache has %d blocks", span->sequence,
                        entry, block, cache->shape[0]);
            return false;
        }
    }
    return true;
}

/* For each KV head, its group's rows of c are theirs of a times the span's tokens in the cache. */
TR_LANE_FN void multiply_by_cache(tr_dev *k, const tr_tensor *c, const tr_tensor *a,
                                  const tr_tensor *cache, const tr_tensor *table, bool is_turned) {
    const int64_t live = live_tokens(k), group = c->shape[0] / cache->shape[2];
    TR_ROLLED
    for (int64_t head = 0; head < cache->shape[2] && live > 0; head++) {
        product p = {matrix_in(c, head * group * c->stride[0], 0, 1),
                     matrix_in(a, head * group * a->stride[0], 0, 1),
                     matrix_in(cache, head * cache->stride[2], 1, 3), pages_of(k, cache, table),
                     is_turned};
        p.c.rows = p.a.rows = group;
        p.b.rows = live;
        if (is_turned)
            p.c.cols = live;
        else
            p.a.cols = live;
        multiply(k, &p);
    }
}

TR_LANE_CALLED void attention_qk(tr_dev *k) {
    const tr_tensor *keys = own_arg(k, 1), *table = own_arg(k, 2);
    const paging pages = pages_of(k, keys, table);
    if (check_indices(k, keys, &pages))
        multiply_by_cache(k, own_arg(k, 3), own_arg(k, 0), keys, table, true);
}

TR_LANE_CALLED void attention_pv(tr_dev *k) {
    multiply_by_cache(k, own_arg(k, 3), own_arg(k, 0), own_arg(k, 1), own_arg(k, 2), false);
}

/* ---- The softmax. Half a warp has each row, so a decoding step's 16 rows go side by side. ---- */

enum { ROW_LANES = 16, ROWS_AT_ONCE = BLOCK_THREADS / ROW_LANES };

TR_LANE_FN float highest_in_row(float x) {
    TR_UNROLLED
    for (int bits = 1; bits < ROW_LANES; bits *= 2)
        x = fmaxf(x, swap_with_lane(x, bits));
    return x;
}

TR_LANE_FN float total_in_row(float x) {
    TR_UNROLLED
    for (int bits = 1; bits < ROW_LANES; bits *= 2)
        x += swap_with_lane(x, bits);
    return x;
}

/* This lane's next few scaled scores, of which those from column `seen` on are hidden. The product
 * is never fused with what follows, so that the highest score's weight is exactly 1. */
TR_LANE_FN void load_scores(float x[BATCH], const float *scores, int64_t col, int64_t seen,
                            float scale) {
    TR_UNROLLED
    for (int i = 0; i < BATCH; i++) {
        const int64_t at = col + i * ROW_LANES;
        x[i] = at < seen ? rounded_product(scores[at], scale) : -INFINITY;
    }
}

/* A lane that has no row passes no columns, and only keeps its warp company. */
TR_LANE_FN void softmax_row(tr_dev *k, int64_t row, int64_t cols, int64_t seen) {
    const tr_tensor *all_scores = own_arg(k, 0), *weights = own_arg(k, 1);
    const float *scores = (const float *)all_scores->data + row * all_scores->stride[0];
    const matrix to = matrix_in(weights, row * weights->stride[0], 0, 1);
    const float scale = (float)span_of(k)->scale;
    const int lane = thread_of(k) % ROW_LANES;
    float x[BATCH], total = 0;
    float highest = -FLT_MAX; /* finite, or a row of only -inf would give inf - inf */
    TR_ROLLED
    for (int64_t col = lane; col < cols; col += BATCH * ROW_LANES) {
        load_scores(x, scores, col, seen, scale);
        TR_UNROLLED
        for (int i = 0; i < BATCH; i++)
            highest = fmaxf(highest, x[i]);
    }
    highest = highest_in_row(highest);
    TR_ROLLED
    for (int64_t col = lane; col < cols; col += BATCH * ROW_LANES) {
        load_scores(x, scores, col, seen, scale);
        TR_UNROLLED
        for (int i = 0; i < BATCH; i++) {
            const float weight = expf(x[i] - highest);
            total += weight;
            if (col + i * ROW_LANES < cols)
                store_float(to.data, to.dtype, col + i * ROW_LANES, weight);
        }
    }
    total = total_in_row(total);
    if (lane == 0 && cols > 0) {
        float *stats = (float *)own_arg(k, 2)->data + row * STAT_COUNT;
        stats[HIGHEST] = highest;
        stats[TOTAL] = total;
    }
}

TR_LANE_CALLED void attention_softmax(tr_dev *k) {
    const int64_t left = tokens_left(k), live = live_tokens(k), rows = own_arg(k, 0)->shape[0];
    TR_ROLLED
    for (int64_t first = 0; first < rows && live > 0; first += ROWS_AT_ONCE) {
        const int64_t row = first + thread_of(k) / ROW_LANES;
        const int64_t seen = span_of(k)->is_causal ? left - (rows - 1 - row) : left;
        softmax_row(k, at_most(row, rows - 1), row < rows ? live : 0, at_most(seen, live));
    }
}

/* ---- The online update ---- */

/* One row of one side: the new span, or the spans so far. */
typedef struct softmax_side {
    const float *sum; /* NULL if the side has no tokens */
    float highest, total;
} softmax_side;

TR_LANE_FN softmax_side load_side(tr_dev *k, int first_arg, int64_t row, bool has_tokens) {
    softmax_side side = {NULL, -FLT_MAX, 0};
    if (has_tokens) {
        const tr_tensor *sums = own_arg(k, first_arg + 1);
        const float *stats = (const float *)own_arg(k, first_arg)->data + row * STAT_COUNT;
        side.sum = (const float *)sums->data + row * sums->stride[0];
        side.highest = stats[HIGHEST];
        side.total = stats[TOTAL];
    }
    return side;
}

/* The last update of a chain divides by the total and writes the output. The others write the
 * running statistics and sum. */
TR_LANE_FN void update_row(tr_dev *k, int64_t row, softmax_side fresh, softmax_side running,
                           bool is_last) {
    const matrix target = matrix_in(tr_dev_tensor(k, tr_dev_arg_count(k) - 1), 0, 0, 1);
    const float highest = fmaxf(fresh.highest, running.highest);
    float fresh_factor = expf(fresh.highest - highest);
    float running_factor = expf(running.highest - highest);
    const float total = fresh.total * fresh_factor + running.total * running_factor;
    const int lane = thread_of(k) % ROW_LANES;
    if (is_last && total != 0) { /* it is at least 1, unless the row saw nothing */
        fresh_factor /= total;
        running_factor /= total;
    } else if (!is_last && lane == 0) {
        float *stats = (float *)own_arg(k, 2)->data + row * STAT_COUNT;
        stats[HIGHEST] = highest;
        stats[TOTAL] = total;
    }
    TR_ROLLED
    for (int64_t col = lane; col < target.cols; col += BATCH * ROW_LANES) {
        float x[BATCH];
        TR_UNROLLED
        for (int i = 0; i < BATCH; i++) {
            const int64_t at = col + i * ROW_LANES;
            x[i] = (fresh.sum && at < target.cols ? fresh.sum[at] : 0) * fresh_factor +
                   (running.sum && at < target.cols ? running.sum[at] : 0) * running_factor;
        }
        TR_UNROLLED
        for (int i = 0; i < BATCH; i++) {
            if (col + i * ROW_LANES < target.cols)
                put(&target, row, col + i * ROW_LANES, x[i]);
        }
    }
}

/* Also the form of attention_finish, which has the output and no running side. */
TR_LANE_CALLED void attention_update(tr_dev *k) {
    const bool is_last = tr_dev_arg_count(k) != FIRST_OWN_ARG + 4;
    const bool has_fresh = live_tokens(k) > 0, has_running = span_of(k)->first_token > 0;
    const int64_t rows = own_arg(k, 1)->shape[0];
    if (!has_fresh && has_running && !is_last)
        return;
    TR_ROLLED
    for (int64_t first = 0; first < rows; first += ROWS_AT_ONCE) {
        const int64_t row = first + thread_of(k) / ROW_LANES;
        const softmax_side fresh = load_side(k, 0, row, has_fresh && row < rows);
        const softmax_side running = load_side(k, 2, row, has_running && row < rows);
        sync_block(k); /* a row's lanes have all read the statistics that its first will replace */
        if (row < rows)
            update_row(k, row, fresh, running, is_last);
    }
}

#endif
