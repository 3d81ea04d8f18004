#include "ops/attention_kernels.h"

#include "ops/cube.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>

static const attention_span *span_of(tr_ctx *k) {
    return tr_arg_struct(k, SPAN_ARG, attention_span);
}

static const tr_tensor *own_arg(tr_ctx *k, int index) {
    return tr_arg_tensor(k, FIRST_OWN_ARG + index);
}

/* The tokens that the last row sees, from the span's first on. It may be negative. */
static int64_t tokens_left(tr_ctx *k) {
    const attention_span *span = span_of(k);
    const int64_t length = read_index(k, tr_arg_tensor(k, LENGTH_ARG), 0);
    if (length < 0 || length > span->capacity)
        tr_fail(k, "lengths[%d] is %" PRId64 ", but the block table holds 0 to %" PRId64 " tokens",
                span->sequence, length, span->capacity);
    return length - span->later_tokens - span->first_token;
}

/* How many of those are the span's. With none, its tasks have nothing to do. */
static int64_t live_tokens(tr_ctx *k, int64_t left) {
    return larger(0, smaller(span_of(k)->tokens, left));
}

static int64_t table_entry(tr_ctx *k, const tr_tensor *cache, int64_t token) {
    return (span_of(k)->first_token + token) / cache->shape[1];
}

static bool has_block(const tr_tensor *cache, int64_t block) {
    return block >= 0 && block < cache->shape[0];
}

/* As much of a block as holds the next `tokens`: [kv_heads, tokens, size]. */
static tr_tensor view_of_block(const tr_tensor *cache, int64_t block, int64_t tokens) {
    return (tr_tensor){
        .data = (char *)cache->data + block * cache->stride[0] * tr_dtype_size(cache->dtype),
        .shape = {cache->shape[2], smaller(cache->shape[1], tokens), cache->shape[3]},
        .stride = {cache->stride[2], cache->stride[1], cache->stride[3]},
        .dtype = cache->dtype,
        .rank = 3,
        .scope = cache->scope};
}

/* The live part of the block that starts at this token of the span. */
static tr_tensor cache_block(tr_ctx *k, const tr_tensor *cache, const tr_tensor *table,
                             int64_t token, int64_t live) {
    const int64_t entry = table_entry(k, cache, token), block = read_index(k, table, entry);
    if (!has_block(cache, block))
        tr_fail(k,
                "block_table[%d][%" PRId64 "] is %" PRId64 ", but the cache has %" PRId64 " blocks",
                span_of(k)->sequence, entry, block, cache->shape[0]);
    return view_of_block(cache, block, live - token);
}

/* The block at this token of the span, if it is before `end`; moved by `distance` bytes. A bad
 * entry is left for the task that needs it to report. A mere hint is not worth an instruction's
 * cost. */
static void prefetch_block(tr_ctx *k, const tr_tensor *cache, const tr_tensor *table, int64_t token,
                           int64_t end, int64_t distance) {
    if (token >= end)
        return;
    const int64_t at = table_entry(k, cache, token) * table->stride[0];
    const int64_t block = table->dtype == TR_I32 ? ((const int32_t *)table->data)[at]
                                                 : ((const int64_t *)table->data)[at];
    if (has_block(cache, block)) {
        tr_tensor view = view_of_block(cache, block, end - token);
        view.data = (void *)((uintptr_t)view.data + (uintptr_t)distance);
        tr_prefetch(k, &view);
    }
}

/* Whether so many tokens of the cache, fetched early, would still be near when they are used. */
static bool stays_near(const tr_tensor *cache, int64_t tokens) {
    enum { NEAR_BYTES = 512 * 1024 };
    return tokens * cache->shape[2] * cache->shape[3] * tr_dtype_size(cache->dtype) <= NEAR_BYTES;
}

/* With one KV head, a product fetches whole blocks for itself. Then each of the two cube tasks has
 * time to fetch what the other needs. */
static bool pv_hints_keys(const tr_tensor *cache, int64_t values_distance, int64_t live) {
    return cache->shape[2] == 1 && values_distance && stays_near(cache, live);
}

/* Columns first..first+count-1 of a [heads, columns] tensor, as [kv_heads, group, count]. */
static tr_tensor by_group(const tr_tensor *t, int64_t group, int64_t first, int64_t count) {
    return (tr_tensor){.data = (char *)t->data + first * t->stride[1] * tr_dtype_size(t->dtype),
                       .shape = {t->shape[0] / group, group, count},
                       .stride = {group * t->stride[0], t->stride[0], t->stride[1]},
                       .dtype = t->dtype,
                       .rank = 3,
                       .scope = t->scope};
}

static void qk(tr_ctx *k) {
    const tr_tensor *query = own_arg(k, 0), *keys = own_arg(k, 1), *table = own_arg(k, 2);
    const tr_tensor *scores = own_arg(k, 3);
    const int64_t values_distance = tr_arg_i64(k, FIRST_OWN_ARG + 4);
    const int64_t left = tokens_left(k), live = live_tokens(k, left), kv_heads = keys->shape[2];
    const int64_t group = query->shape[0] / kv_heads;
    if (live == 0)
        return;
    cube_stream cube;
    cube_begin(&cube, k, query->dtype, SQUARE_STEP);
    const tr_tensor queries = by_group(query, group, 0, query->shape[1]);
    for (int64_t token = 0; token < live; token += keys->shape[1]) {
        /* A core most often goes on to this span's other tasks, and then to the next span's. */
        if (values_distance && stays_near(keys, live))
            prefetch_block(k, keys, table, token, left, values_distance);
        if (!pv_hints_keys(keys, values_distance, live) && stays_near(keys, keys->shape[1]))
            prefetch_block(k, keys, table, token + keys->shape[1], left, 0);
        const tr_tensor block = tr_transpose(cache_block(k, keys, table, token, live), 1, 2);
        const tr_tensor block_scores = by_group(scores, group, token, block.shape[2]);
        for (int64_t head = 0; head < kv_heads; head++) {
            const tr_tensor c = matrix_of(&block_scores, head), a = matrix_of(&queries, head);
            const tr_tensor b = matrix_of(&block, head);
            cube_multiply(&cube, &c, &a, &b);
        }
    }
    cube_end(&cube);
}

/* What hides from each row of a tile of scores the tokens that come after its own. */
typedef struct causal_mask {
    int64_t seen;      /* columns of the scores that their first row sees */
    tr_tile *distance; /* column - row; NULL if nothing is hidden */
    tr_tile *ceiling;
} causal_mask;

static tr_tile *count_from_zero(tr_ctx *k, int64_t count) {
    tr_tile *integers = tr_tile_new(k, TR_UB, TR_I32, 1, count);
    tr_tile *floats = tr_tile_new(k, TR_UB, TR_F32, 1, count);
    tr_vector_sequence(k, integers, 0, 1);
    tr_convert(k, floats, integers);
    return floats;
}

static causal_mask make_mask(tr_ctx *k, const tr_tensor *scores, int64_t left, tile_size size) {
    causal_mask mask = {.seen = left - (scores->shape[0] - 1)};
    if (!span_of(k)->is_causal || mask.seen >= scores->shape[1])
        return mask;
    tr_tile *rows = tr_tile_new(k, TR_UB, TR_F32, size.rows, 1);
    mask.distance = tr_tile_new(k, TR_UB, TR_F32, size.rows, size.cols);
    mask.ceiling = tr_tile_new(k, TR_UB, TR_F32, size.rows, size.cols);
    tr_transpose_tile(k, rows, count_from_zero(k, size.rows));
    tr_col_expand(k, mask.distance, count_from_zero(k, size.cols));
    tr_row_expand_sub(k, mask.distance, mask.distance, rows);
    return mask;
}

static void load_scores(tr_ctx *k, tr_tile *x, const tr_tensor *scores, int64_t row, int64_t col,
                        const causal_mask *mask) {
    tr_load(k, x, scores, row, col);
    tr_mul_scalar(k, x, x, span_of(k)->scale);
    const int64_t seen = mask->seen + row - col, rows = tr_tile_rows(x), cols = tr_tile_cols(x);
    if (!mask->distance || seen >= cols)
        return;
    /* Infinity where the distance is under `seen`, and -infinity elsewhere. */
    tr_sub_scalar(k, mask->ceiling, mask->distance, (double)seen - 0.5);
    tr_set_valid(k, mask->ceiling, rows, cols);
    tr_mul_scalar(k, mask->ceiling, mask->ceiling, -INFINITY);
    tr_min(k, x, x, mask->ceiling);
}

static void softmax(tr_ctx *k) {
    const int64_t left = tokens_left(k), live = live_tokens(k, left);
    if (live == 0)
        return;
    const tr_tensor scores = tr_slice(*own_arg(k, 0), 1, 0, live);
    const tr_tensor *weights = own_arg(k, 1), *stats = own_arg(k, 2);
    const tile_size size = vector_tile_size(scores.shape[0], live);
    tr_tile *x = tr_tile_new(k, TR_UB, TR_F32, size.rows, size.cols);
    tr_tile *staging = tr_tile_new(k, TR_UB, weights->dtype, size.rows, size.cols);
    tr_tile *highest = tr_tile_new(k, TR_UB, TR_F32, size.rows, 1);
    tr_tile *total = tr_tile_new(k, TR_UB, TR_F32, size.rows, 1);
    tr_tile *piece = tr_tile_new(k, TR_UB, TR_F32, size.rows, 1);
    const causal_mask mask = make_mask(k, &scores, left, size);

    for (int64_t row = 0; row < scores.shape[0]; row += size.rows) {
        for (int64_t col = 0; col < live; col += size.cols) {
            load_scores(k, x, &scores, row, col, &mask);
            tr_row_max(k, piece, x);
            if (col == 0) /* a finite floor, or a span of only -inf would give inf - inf */
                tr_max_scalar(k, highest, piece, -FLT_MAX);
            else
                tr_max(k, highest, highest, piece);
        }
        for (int64_t col = 0; col < live; col += size.cols) {
            if (live > size.cols) /* otherwise x still holds the scores */
                load_scores(k, x, &scores, row, col, &mask);
            tr_row_expand_sub(k, x, x, highest);
            tr_exp(k, x, x);
            store_as(k, weights, row, col, x, staging);
            tr_row_sum(k, col == 0 ? total : piece, x);
            if (col > 0)
                tr_add(k, total, total, piece);
        }
        tr_store(k, stats, row, HIGHEST, highest);
        tr_store(k, stats, row, TOTAL, total);
    }
}

static void pv(tr_ctx *k) {
    const tr_tensor *weights = own_arg(k, 0), *values = own_arg(k, 1), *table = own_arg(k, 2);
    const tr_tensor *part = own_arg(k, 3);
    const int64_t values_distance = tr_arg_i64(k, FIRST_OWN_ARG + 4);
    const int64_t left = tokens_left(k), live = live_tokens(k, left), kv_heads = values->shape[2];
    const int64_t group = part->shape[0] / kv_heads;
    if (live == 0)
        return;
    cube_stream cube;
    cube_begin(&cube, k, values->dtype, SQUARE_STEP);
    const bool hints_keys = pv_hints_keys(values, values_distance, live);
    const tr_tensor parts = by_group(part, group, 0, part->shape[1]);
    for (int64_t head = 0; head < kv_heads; head++) {
        const tr_tensor c = matrix_of(&parts, head);
        for (int64_t row = 0; row < group; row += CUBE_TILE) {
            for (int64_t col = 0; col < c.shape[1]; col += CUBE_TILE) {
                for (int64_t token = 0; token < live; token += values->shape[1]) {
                    if (hints_keys && row == 0 && col == 0)
                        prefetch_block(k, values, table, token + live, left, -values_distance);
                    const tr_tensor block = cache_block(k, values, table, token, live);
                    const tr_tensor block_weights = by_group(weights, group, token, block.shape[1]);
                    const tr_tensor a = matrix_of(&block_weights, head),
                                    b = matrix_of(&block, head);
                    cube_accumulate(&cube, &a, &b, row, col);
                }
                cube_store(&cube, &c, row, col);
            }
        }
    }
    cube_end(&cube);
}

/* One side of the online softmax: the spans so far, or the new one. */
typedef struct softmax_side {
    const tr_tensor *stats, *sum;
    tr_tile *factor; /* first its highest score; then what rescales it to the highest of both */
    tr_tile *total, *rows;
} softmax_side;

static softmax_side make_side(tr_ctx *k, int first_arg, tile_size size) {
    softmax_side side = {.stats = own_arg(k, first_arg), .sum = own_arg(k, first_arg + 1)};
    side.factor = tr_tile_new(k, TR_UB, TR_F32, size.rows, 1);
    side.total = tr_tile_new(k, TR_UB, TR_F32, size.rows, 1);
    side.rows = tr_tile_new(k, TR_UB, TR_F32, size.rows, size.cols);
    return side;
}

/* Loads a tile of a side's tensor, or the same region of `nothing` if the side has no tokens. */
static void load_or_fill(tr_ctx *k, tr_tile *tile, const tr_tensor *from, int64_t row, int64_t col,
                         tile_size most, bool has_tokens, double nothing) {
    if (has_tokens) {
        tr_load(k, tile, from, row, col);
        return;
    }
    tr_set_valid(k, tile, smaller(most.rows, from->shape[0] - row),
                 smaller(most.cols, from->shape[1] - col));
    tr_fill(k, tile, nothing);
}

static void update(tr_ctx *k) {
    enum { NEW, RUNNING, OUT_ARG = 4 };
    const bool is_last = tr_arg_count(k) > FIRST_OWN_ARG + OUT_ARG;
    const bool has_tokens[] = {
        [NEW] = live_tokens(k, tokens_left(k)) > 0, [RUNNING] = span_of(k)->first_token > 0};
    if (!has_tokens[NEW] && has_tokens[RUNNING] && !is_last)
        return;
    const int64_t heads = own_arg(k, 1)->shape[0], head_size = own_arg(k, 1)->shape[1];
    const tile_size size = vector_tile_size(heads, head_size), column = {size.rows, 1};
    const softmax_side sides[] = {[NEW] = make_side(k, 0, size), [RUNNING] = make_side(k, 2, size)};
    const softmax_side *running = &sides[RUNNING];
    const tr_tensor *target = is_last ? own_arg(k, OUT_ARG) : running->sum;
    tr_tile *highest = tr_tile_new(k, TR_UB, TR_F32, size.rows, 1);
    tr_tile *staging = tr_tile_new(k, TR_UB, target->dtype, size.rows, size.cols);

    for (int64_t row = 0; row < heads; row += size.rows) {
        for (int s = NEW; s <= RUNNING; s++) {
            const softmax_side *side = &sides[s];
            load_or_fill(k, side->factor, side->stats, row, HIGHEST, column, has_tokens[s],
                         -FLT_MAX);
            load_or_fill(k, side->total, side->stats, row, TOTAL, column, has_tokens[s], 0);
        }
        tr_max(k, highest, sides[NEW].factor, running->factor);
        for (int s = NEW; s <= RUNNING; s++) {
            tr_sub(k, sides[s].factor, sides[s].factor, highest);
            tr_exp(k, sides[s].factor, sides[s].factor);
            tr_mul(k, sides[s].total, sides[s].total, sides[s].factor);
        }
        tr_add(k, running->total, running->total, sides[NEW].total);
        tr_store(k, running->stats, row, HIGHEST, highest);
        tr_store(k, running->stats, row, TOTAL, running->total);
        if (is_last) /* a total is at least 1, unless the sequence is empty and its sum is 0 */
            tr_max_scalar(k, running->total, running->total, FLT_MIN);

        for (int64_t col = 0; col < head_size; col += size.cols) {
            for (int s = NEW; s <= RUNNING; s++) {
                load_or_fill(k, sides[s].rows, sides[s].sum, row, col, size, has_tokens[s], 0);
                tr_row_expand_mul(k, sides[s].rows, sides[s].rows, sides[s].factor);
            }
            tr_add(k, running->rows, running->rows, sides[NEW].rows);
            if (is_last)
                tr_row_expand_div(k, running->rows, running->rows, running->total);
            store_as(k, target, row, col, running->rows, staging);
        }
    }
}

/* The update of a chain's only span, which has nothing to rescale. */
static void finish(tr_ctx *k) {
    const tr_tensor *stats = own_arg(k, 0), *part = own_arg(k, 1), *out = own_arg(k, 2);
    const bool has_tokens = tokens_left(k) > 0;
    const tile_size size = vector_tile_size(out->shape[0], out->shape[1]);
    tr_tile *total = tr_tile_new(k, TR_UB, TR_F32, size.rows, 1);
    tr_tile *x = tr_tile_new(k, TR_UB, TR_F32, size.rows, size.cols);
    tr_tile *staging = staging_for(k, out, size);
    for (int64_t row = 0; row < out->shape[0]; row += size.rows) {
        load_or_fill(k, total, stats, row, TOTAL, (tile_size){size.rows, 1}, has_tokens, 0);
        tr_max_scalar(k, total, total, FLT_MIN);
        for (int64_t col = 0; col < out->shape[1]; col += size.cols) {
            load_or_fill(k, x, part, row, col, size, has_tokens, 0);
            tr_row_expand_div(k, x, x, total);
            store_as(k, out, row, col, x, staging);
        }
    }
}

const tr_kernel attention_qk = {
    .name = "attention_qk", .fn = qk, .core = TR_CUBE, .is_brief = true};
const tr_kernel attention_softmax = {
    .name = "attention_softmax", .fn = softmax, .core = TR_VECTOR, .is_brief = true};
const tr_kernel attention_pv = {
    .name = "attention_pv", .fn = pv, .core = TR_CUBE, .is_brief = true};
const tr_kernel attention_update = {
    .name = "attention_update", .fn = update, .core = TR_VECTOR, .is_brief = true};
const tr_kernel attention_finish = {
    .name = "attention_update", .fn = finish, .core = TR_VECTOR, .is_brief = true};
