/* The graph of paged attention. Spans are independent until their updates, which form one chain
 * for each sequence. Tasks are submitted for the whole block table, since only they read lengths.
 */
#include "ops/attention_kernels.h"

#include <inttypes.h>
#include <math.h>

static const char op[] = "tr_paged_attention";

/* One sequence's share of the arguments, and the state of its online softmax. */
typedef struct sequence {
    tr_tensor out, query, table, length;
    tr_tensor stats, sum;
} sequence;

static tr_status submit_span(tr_runtime *rt, const tr_attention *all, const sequence *s,
                             const attention_span *span) {
    tr_status status = tr_scope_begin(rt);
    if (status != TR_OK)
        return status;
    const int64_t heads = s->query.shape[0];
    const tr_tensor scores = tr_new(rt, TR_F32, TR_SHAPE(heads, span->tokens));
    const tr_tensor weights = tr_new(rt, s->query.dtype, TR_SHAPE(heads, span->tokens));
    const tr_tensor stats = tr_new(rt, TR_F32, TR_SHAPE(heads, STAT_COUNT));
    const tr_tensor part = tr_new(rt, TR_F32, TR_SHAPE(heads, s->query.shape[1]));

    const tr_arg where = tr_struct(span), length = tr_in(&s->length), table = tr_in(&s->table);
    tr_arg (*const running)(const tr_tensor *) = span->first_token == 0 ? tr_out : tr_inout;
    tr_task tasks[] = {
        {.kernel = &attention_qk,
         TR_ARGS(where, length, tr_in(&s->query), tr_in(&all->keys), table, tr_out(&scores))},
        {.kernel = &attention_softmax,
         TR_ARGS(where, length, tr_in(&scores), tr_out(&weights), tr_out(&stats))},
        {.kernel = &attention_pv,
         TR_ARGS(where, length, tr_in(&weights), tr_in(&all->values), table, tr_out(&part))},
        {.kernel = &attention_update,
         TR_ARGS(where, length, tr_in(&stats), tr_in(&part), running(&s->stats), running(&s->sum),
                 tr_out(&s->out))},
    };
    if (span->first_token + span->tokens < span->capacity)
        tasks[3].arg_count--; /* only the last update has the output */
    for (int i = 0; i < 4 && status == TR_OK; i++)
        status = tr_submit(rt, &tasks[i]);
    return first_error(status, tr_scope_end(rt));
}

static tr_status submit_sequence(tr_runtime *rt, const tr_attention *all, int64_t index) {
    tr_status status = tr_scope_begin(rt);
    if (status != TR_OK)
        return status;
    const int64_t heads = all->query.shape[1], head_size = all->query.shape[2];
    sequence s = {.out = tr_select(all->out, 0, index),
                  .query = tr_select(all->query, 0, index),
                  .table = tr_select(all->block_table, 0, index),
                  .length = tr_slice(all->lengths, 0, index, index + 1)};
    s.stats = tr_new(rt, TR_F32, TR_SHAPE(heads, STAT_COUNT));
    s.sum = tr_new(rt, TR_F32, TR_SHAPE(heads, head_size));

    const int64_t block_size = all->keys.shape[1], blocks = s.table.shape[0];
    const int64_t span_blocks = larger(1, smaller(all->blocks_per_task, blocks));
    attention_span span = {.sequence = index,
                           .tokens = span_blocks * block_size,
                           .capacity = blocks * block_size,
                           .scale = all->scale != 0 ? all->scale : 1 / sqrt((double)head_size)};
    do { /* at least once, so that even an empty table gives zeros */
        status = submit_span(rt, all, &s, &span);
        span.first_token += span.tokens;
    } while (span.first_token < span.capacity && status == TR_OK);
    return first_error(status, tr_scope_end(rt));
}

static tr_status check_tensors(tr_runtime *rt, const tr_attention *a) {
    const int64_t *q = a->query.shape, *kv = a->keys.shape;
    const bool refused =
        check_tensor(rt, op, "query", &a->query, FLOATS, TR_SHAPE(ANY_SIZE, ANY_SIZE, ANY_SIZE)) ||
        check_tensor(rt, op, "keys", &a->keys, FLOATS,
                     TR_SHAPE(ANY_SIZE, ANY_SIZE, ANY_SIZE, q[2])) ||
        check_tensor(rt, op, "values", &a->values, FLOATS, TR_SHAPE(kv[0], kv[1], kv[2], kv[3])) ||
        check_tensor(rt, op, "block_table", &a->block_table, INDICES, TR_SHAPE(q[0], ANY_SIZE)) ||
        check_tensor(rt, op, "lengths", &a->lengths, INDICES, TR_SHAPE(q[0])) ||
        check_tensor(rt, op, "out", &a->out, FLOATS, TR_SHAPE(q[0], q[1], q[2])) ||
        check_output(rt, op, "out", &a->out, "keys", &a->keys) ||
        check_output(rt, op, "out", &a->out, "values", &a->values) ||
        check_output(rt, op, "out", &a->out, "query", &a->query);
    return refused ? TR_ERR_ARGUMENT : TR_OK;
}

static tr_status check(tr_runtime *rt, const tr_attention *a) {
    if (!a)
        return tr_refuse(rt, TR_ERR_ARGUMENT, "%s: its arguments are NULL", op);
    if (check_tensors(rt, a) != TR_OK)
        return TR_ERR_ARGUMENT;
    const int64_t heads = a->query.shape[1], kv_heads = a->keys.shape[2];
    if (a->keys.dtype != a->query.dtype || a->values.dtype != a->query.dtype)
        return tr_refuse(rt, TR_ERR_ARGUMENT,
                         "%s: query, keys and values must have one dtype, not %s, %s and %s", op,
                         tr_dtype_name(a->query.dtype), tr_dtype_name(a->keys.dtype),
                         tr_dtype_name(a->values.dtype));
    if (kv_heads == 0 || heads % kv_heads)
        return tr_refuse(rt, TR_ERR_ARGUMENT,
                         "%s: %" PRId64 " query heads cannot share %" PRId64 " KV heads evenly", op,
                         heads, kv_heads);
    if (a->keys.shape[1] == 0)
        return tr_refuse(rt, TR_ERR_ARGUMENT, "%s: the block size is 0", op);
    if (a->blocks_per_task < 0)
        return tr_refuse(rt, TR_ERR_ARGUMENT, "%s: blocks_per_task is negative", op);
    if (!isfinite(a->scale))
        return tr_refuse(rt, TR_ERR_ARGUMENT, "%s: scale is %g", op, a->scale);
    return TR_OK;
}

static tr_status submit_attention(tr_runtime *rt, const tr_attention *attention) {
    tr_status status = check(rt, attention);
    if (status != TR_OK || tr_element_count(&attention->out) == 0)
        return status;
    for (int64_t i = 0; i < attention->query.shape[0] && status == TR_OK; i++)
        status = submit_sequence(rt, attention, i);
    return status;
}

tr_status tr_paged_attention(tr_runtime *rt, const tr_attention *attention) {
    return spoil_if_failed(rt, submit_attention(rt, attention), attention ? &attention->out : NULL);
}
