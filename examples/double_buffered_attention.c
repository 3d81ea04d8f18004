/* Paged attention for one sequence, with kernels that order their own pipes. */
#include "attention_reference.h"
#include "double_buffered/attention.h"
#include "double_buffered/compare.h"

#include <float.h>

enum { HEADS = 64, BLOCKS = 16, LENGTH = 2000 };

static int32_t block_table[BLOCKS];

typedef struct sequence {
    tr_tensor query, keys, values, stats, out;
} sequence;

static void submit_span(tr_runtime *rt, sync_style style, const sequence *s, int64_t first) {
    const int64_t tokens = LENGTH - first < SPAN_TOKENS ? LENGTH - first : SPAN_TOKENS;
    const tr_tensor table =
        tr_wrap(block_table + first / BLOCK_SIZE, TR_I32, TR_SHAPE(SPAN_TOKENS / BLOCK_SIZE));
    tr_scope_begin(rt);
    const tr_tensor scores = tr_new(rt, TR_F32, TR_SHAPE(HEADS, tokens));
    const tr_tensor weights = tr_new(rt, TR_BF16, TR_SHAPE(HEADS, tokens));
    const tr_tensor stats = tr_new(rt, TR_F32, TR_SHAPE(HEADS, STAT_COUNT));
    const tr_tensor part = tr_new(rt, TR_F32, TR_SHAPE(HEADS, HEAD_SIZE));
    const tr_arg slots = tr_i64(style.slots);
    const tr_task tasks[] = {
        {.kernel = KERNEL(attention_qk, TR_CUBE, style),
         TR_ARGS(slots, tr_out(&scores), tr_in(&s->query), tr_in(&s->keys), tr_in(&table))},
        {.kernel = KERNEL(attention_softmax, TR_VECTOR, style),
         TR_ARGS(slots, tr_out(&weights), tr_out(&stats), tr_in(&scores),
                 tr_f64(1 / sqrt(HEAD_SIZE)))},
        {.kernel = KERNEL(attention_pv, TR_CUBE, style),
         TR_ARGS(slots, tr_out(&part), tr_in(&weights), tr_in(&s->values), tr_in(&table))},
        {.kernel = KERNEL(attention_update, TR_VECTOR, style),
         TR_ARGS(slots, tr_inout(&s->stats), tr_inout(&s->out), tr_in(&stats), tr_in(&part),
                 tr_i64(first + tokens == LENGTH))},
    };
    for (int i = 0; i < 4; i++)
        tr_submit(rt, &tasks[i]);
    tr_scope_end(rt);
}

static double run(tr_runtime *rt, sync_style style) {
    const tr_shape cache = TR_SHAPE(BLOCKS, BLOCK_SIZE, HEAD_SIZE);
    const sequence s = {.query = random_tensor(rt, TR_BF16, TR_SHAPE(HEADS, HEAD_SIZE), 4),
                        .keys = random_tensor(rt, TR_BF16, cache, 1),
                        .values = random_tensor(rt, TR_BF16, cache, 1),
                        .stats = random_tensor(rt, TR_F32, TR_SHAPE(HEADS, STAT_COUNT), 0),
                        .out = random_tensor(rt, TR_F32, TR_SHAPE(HEADS, HEAD_SIZE), 0)};
    for (int head = 0; head < HEADS; head++)
        *(float *)element(&s.stats, head * STAT_COUNT + HIGHEST) = -FLT_MAX;
    for (int64_t first = 0; first < LENGTH; first += SPAN_TOKENS)
        submit_span(rt, style, &s, first);
    check(rt, tr_wait(rt));
    return attention_error(s.out, s.query, s.keys, s.values, block_table, LENGTH);
}

int main(void) {
    for (int i = 0; i < BLOCKS; i++)
        block_table[i] = (5 * i + 3) % BLOCKS;
    printf("paged attention: %d heads of size %d, context %d, bf16\n", HEADS, HEAD_SIZE, LENGTH);
    return compare_styles(run, 0x1p-7); /* the weights are rounded to bf16 */
}
