/* The graph of paged attention. Spans are independent until their updates, which form one chain
 * for each sequence. Tasks are submitted for the whole block table, since only they read lengths.
 */
#include "ops/attention_kernels.h"

#include <inttypes.h>
#include <math.h>

/* One sequence's share of the arguments, and the state of its online softmax. */
typedef struct sequence {
    tr_tensor out, query, table, length;
    tr_tensor stats, sum;
} sequence;

static tr_status submit_span(const op_call *op, const tr_attention *all, const sequence *s,
                             const attention_span *span) {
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
         TR_ARGS(where, length, tr_in(&s->query), tr_in(&all->keys), table, tr_out(&scores),
                 tr_in(&all->values))},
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
        status = submit_task(op, &tasks[i]);
    return first_error(status, tr_scope_end(op->rt));
}

static tr_status submit_sequence(const op_call *op, const tr_attention *all, int64_t index) {
    tr_status status = begin_scope(op);
    if (status != TR_OK)
        return status;
    const int64_t heads = all->query.shape[1], head_size = all->query.shape[2];
    sequence s = {.out = tr_select(all->out, 0, index),
                  .query = tr_select(all->query, 0, index),
                  .table = tr_select(all->block_table, 0, index),
                  .length = tr_slice(all->lengths, 0, index, index + 1)};
    s.stats = tr_new(op->rt, TR_F32, TR_SHAPE(heads, STAT_COUNT));
    s.sum = tr_new(op->rt, TR_F32, TR_SHAPE(heads, head_size));

    const int64_t block_size = all->keys.shape[1], blocks = s.table.shape[0];
    const int64_t span_blocks = larger(1, smaller(all->blocks_per_task, blocks));
    attention_span span = {.sequence = index,
                           .tokens = span_blocks * block_size,
                           .capacity = blocks * block_size,
                           .scale = all->scale != 0 ? all->scale : 1 / sqrt((double)head_size)};
    do { /* at least once, so that even an empty table gives zeros */
        status = submit_span(op, all, &s, &span);
        span.first_token += span.tokens;
    } while (span.first_token < span.capacity && status == TR_OK);
    return first_error(status, tr_scope_end(op->rt));
}

static tr_status check_tensors(const op_call *op, const tr_attention *a) {
    const int64_t *q = a->query.shape, *kv = a->keys.shape;
    const bool refused =
        check_tensor(op, "query", &a->query, FLOATS, TR_SHAPE(ANY_SIZE, ANY_SIZE, ANY_SIZE)) ||
        check_tensor(op, "keys", &a->keys, FLOATS, TR_SHAPE(ANY_SIZE, ANY_SIZE, ANY_SIZE, q[2])) ||
        check_tensor(op, "values", &a->values, FLOATS, TR_SHAPE(kv[0], kv[1], kv[2], kv[3])) ||
        check_tensor(op, "block_table", &a->block_table, INDICES, TR_SHAPE(q[0], ANY_SIZE)) ||
        check_tensor(op, "lengths", &a->lengths, INDICES, TR_SHAPE(q[0])) ||
        check_tensor(op, "out", &a->out, FLOATS, TR_SHAPE(q[0], q[1], q[2])) ||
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
    const int64_t heads = a->query.shape[1], kv_heads = a->keys.shape[2];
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
