/* The graph of paged attention. Spans are independent until their updates, which form one chain
 * for each sequence. Tasks are submitted for the whole block table, since only they read lengths.
 */
#include "ops/attention_kernels.h"
#include "ops/cube.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

/* The arguments of one chain, and the state of its online softmax. Its rows are the heads of one
 * sequence or, in prefill, some tokens of one head. */
typedef struct chain {
    tr_tensor out, query, keys, values, table, length;
    tr_tensor stats, sum;
    int64_t values_distance;
} chain;

static bool is_last(const attention_span *span) {
    return span->first_token + span->tokens >= span->capacity - span->later_tokens;
}

static tr_status submit_span(const op_call *op, const chain *s, const attention_span *span) {
    tr_status status = begin_scope(op);
    if (status != TR_OK)
        return status;
    const int64_t heads = s->query.shape[0], head_size = s->query.shape[1];
    const tr_tensor scores = tr_new(op->rt, TR_F32, TR_SHAPE(heads, span->tokens));
    const tr_tensor weights = tr_new(op->rt, s->query.dtype, TR_SHAPE(heads, span->tokens));
    const tr_tensor stats = tr_new(op->rt, TR_F32, TR_SHAPE(heads, STAT_COUNT));
    /* The scores are spent by then, and their memory is in the cache of the core that wants it. */
    const tr_tensor part =
        head_size == span->tokens ? scores : tr_new(op->rt, TR_F32, TR_SHAPE(heads, head_size));

    const tr_arg where = tr_struct(span), length = tr_in(&s->length), table = tr_in(&s->table);
    tr_arg (*const running)(const tr_tensor *) = span->first_token == 0 ? tr_out : tr_inout;
    tr_task tasks[] = {
        {.kernel = &attention_qk,
         TR_ARGS(where, length, tr_in(&s->query), tr_in(&s->keys), table, tr_out(&scores),
                 tr_i64(s->values_distance))},
        {.kernel = &attention_softmax,
         TR_ARGS(where, length, tr_in(&scores), tr_out(&weights), tr_out(&stats))},
        {.kernel = &attention_pv,
         TR_ARGS(where, length, tr_in(&weights), tr_in(&s->values), table, tr_out(&part),
                 tr_i64(s->values_distance))},
        {.kernel = &attention_update,
         TR_ARGS(where, length, tr_in(&stats), tr_in(&part), running(&s->stats), running(&s->sum),
                 tr_out(&s->out))},
    };
    const tr_task finish = {.kernel = &attention_finish,
                            TR_ARGS(where, length, tr_in(&stats), tr_in(&part), tr_out(&s->out))};
    if (!is_last(span))
        tasks[3].arg_count--; /* only the last update has the output */
    else if (span->first_token == 0)
        tasks[3] = finish;
    for (int i = 0; i < 4 && status == TR_OK; i++)
        status = submit_task(op, &tasks[i]);
    return first_error(status, tr_scope_end(op->rt));
}

static tr_status submit_chain(const op_call *op, chain *s, attention_span span) {
    tr_status status = begin_scope(op);
    if (status != TR_OK)
        return status;
    if (!is_last(&span)) {
        s->stats = tr_new(op->rt, TR_F32, TR_SHAPE(s->query.shape[0], STAT_COUNT));
        s->sum = tr_new(op->rt, TR_F32, TR_SHAPE(s->query.shape[0], s->query.shape[1]));
    }
    status = submit_span(op, s, &span); /* even an empty table gives zeros */
    while (status == TR_OK && !is_last(&span)) {
        span.first_token += span.tokens;
        status = submit_span(op, s, &span);
    }
    return first_error(status, tr_scope_end(op->rt));
}

static tr_status submit_prefill(const op_call *op, const chain *all, attention_span span) {
    const int64_t tokens = all->query.shape[0], heads = all->query.shape[1];
    const int64_t group = heads / all->keys.shape[2];
    tr_status status = TR_OK;
    chain s = *all;
    span.is_causal = true;
    for (int64_t head = 0; head < heads; head++) {
        s.keys = tr_slice(all->keys, 2, head / group, head / group + 1);
        s.values = tr_slice(all->values, 2, head / group, head / group + 1);
        for (int64_t first = 0; first < tokens && status == TR_OK; first += CUBE_TILE) {
            const int64_t end = smaller(first + CUBE_TILE, tokens);
            s.query = tr_slice(tr_select(all->query, 1, head), 0, first, end);
            s.out = tr_slice(tr_select(all->out, 1, head), 0, first, end);
            span.later_tokens = tokens - end;
            status = submit_chain(op, &s, span);
        }
    }
    return status;
}

/* A span should repay its four tasks, and its blocks fit a core's cache. It does not depend on the
 * number of cores, so neither does the result. */
static int64_t blocks_per_task(const tr_attention *a) {
    enum { SPAN_TOKENS = 512, SPAN_BYTES = 256 * 1024 };
    const int64_t *cache = a->keys.shape, heads = a->query.rank == 4 ? 1 : cache[2];
    const int64_t tokens = SPAN_BYTES / float_size(a->keys.dtype) / heads / cache[3];
    return a->blocks_per_task ? a->blocks_per_task : smaller(tokens, SPAN_TOKENS) / cache[1];
}

static tr_status submit_sequence(const op_call *op, const tr_attention *all, int64_t index) {
    chain s = {.out = tr_select(all->out, 0, index),
               .query = tr_select(all->query, 0, index),
               .keys = all->keys,
               .values = all->values,
               .table = tr_select(all->block_table, 0, index),
               .length = tr_slice(all->lengths, 0, index, index + 1)};
    if (memcmp(s.keys.stride, s.values.stride, (size_t)s.keys.rank * sizeof *s.keys.stride) == 0)
        s.values_distance = (int64_t)((uintptr_t)s.values.data - (uintptr_t)s.keys.data);
    const int64_t block_size = s.keys.shape[1], blocks = s.table.shape[0];
    const int64_t span_blocks = larger(1, smaller(blocks_per_task(all), blocks));
    const attention_span span = {.sequence = (int32_t)index,
                                 .tokens = span_blocks * block_size,
                                 .capacity = blocks * block_size,
                                 .scale = all->scale != 0 ? all->scale
                                                          : 1 / sqrt((double)s.keys.shape[3])};
    return s.query.rank == 2 ? submit_chain(op, &s, span) : submit_prefill(op, &s, span);
}

static tr_status check_tensors(const op_call *op, const tr_attention *a) {
    const int64_t *q = a->query.shape, *kv = a->keys.shape;
    const int rank = a->query.rank == 4 ? 4 : 3;
    const bool refused =
        check_tensor(op, "query", &a->query, FLOATS,
                     (tr_shape){rank, {ANY_SIZE, ANY_SIZE, ANY_SIZE, ANY_SIZE}}) ||
        check_tensor(op, "keys", &a->keys, FLOATS,
                     TR_SHAPE(ANY_SIZE, ANY_SIZE, ANY_SIZE, q[rank - 1])) ||
        check_tensor(op, "values", &a->values, FLOATS, TR_SHAPE(kv[0], kv[1], kv[2], kv[3])) ||
        check_tensor(op, "block_table", &a->block_table, INDICES, TR_SHAPE(q[0], ANY_SIZE)) ||
        check_tensor(op, "lengths", &a->lengths, INDICES, TR_SHAPE(q[0])) ||
        check_tensor(op, "out", &a->out, FLOATS, (tr_shape){rank, {q[0], q[1], q[2], q[3]}}) ||
        check_output(op, "out", &a->out, "keys", &a->keys) ||
        check_output(op, "out", &a->out, "values", &a->values) ||
        check_output(op, "out", &a->out, "query", &a->query);
    return refused ? TR_ERR_ARGUMENT : TR_OK;
}

static tr_status check(const op_call *op, const tr_attention *a) {
    if (!a)
        return refuse_call(op, "its arguments are NULL");
    if (check_tensors(op, a) != TR_OK)
        return TR_ERR_ARGUMENT;
    const int64_t heads = a->query.shape[a->query.rank - 2], kv_heads = a->keys.shape[2];
    if (a->keys.dtype != a->query.dtype || a->values.dtype != a->query.dtype)
        return refuse_call(op, "query, keys and values must have one dtype, not %s, %s and %s",
                           tr_dtype_name(a->query.dtype), tr_dtype_name(a->keys.dtype),
                           tr_dtype_name(a->values.dtype));
    if (kv_heads == 0 || heads % kv_heads)
        return refuse_call(op, "%" PRId64 " query heads cannot share %" PRId64 " KV heads evenly",
                           heads, kv_heads);
    if (a->keys.shape[1] == 0)
        return refuse_call(op, "the block size is 0");
    if (a->blocks_per_task < 0)
        return refuse_call(op, "blocks_per_task is negative");
    if (!isfinite(a->scale))
        return refuse_call(op, "scale is %g", a->scale);
    return TR_OK;
}

static tr_status submit_attention(const op_call *op, const tr_attention *attention) {
    tr_status status = check(op, attention);
    if (status != TR_OK || tr_element_count(&attention->out) == 0)
        return status;
    for (int64_t i = 0; i < attention->query.shape[0] && status == TR_OK; i++)
        status = submit_sequence(op, attention, i);
    return status;
}

tr_status tr_paged_attention_at(tr_runtime *rt, const tr_attention *attention, const char *site) {
    const op_call *op = &(op_call){rt, "tr_paged_attention", site};
    return spoil_if_failed(op, submit_attention(op, attention), attention ? &attention->out : NULL);
}
