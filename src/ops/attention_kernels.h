/* The four kernels of paged attention. Each works on one span of one sequence, for all its heads.
 * A span is the `blocks_per_task` blocks that share four tasks. */
#ifndef TILERUN_OPS_ATTENTION_KERNELS_H
#define TILERUN_OPS_ATTENTION_KERNELS_H

#include "ops/common.h"

/* Every kernel's arguments start with these two. */
enum { SPAN_ARG, LENGTH_ARG, FIRST_OWN_ARG };

/* At 48 bytes, the calls just fit their slots in the task ring. */
typedef struct attention_span {
    int64_t first_token, tokens;
    int64_t capacity;     /* tokens that the sequence's row of the block table can name */
    int64_t later_tokens; /* of a prefill's query, after the last row's */
    double scale;
    int32_t sequence; /* for messages */
    bool is_causal;   /* in prefill the rows are not heads, but successive tokens of one head */
} attention_span;

/* The columns of a [heads, 2] tensor of softmax statistics: the highest score, and the sum of
 * exp(score - highest). */
enum { HIGHEST, TOTAL, STAT_COUNT };

/* query, keys, block table -> scores [heads, tokens]; then, only to prefetch them, how many bytes
 * the values lie from the keys, or 0 if they have another layout */
extern const tr_kernel attention_qk;

/* scores -> weights [heads, tokens], statistics */
extern const tr_kernel attention_softmax;

/* weights, values, block table -> part [heads, head_size] */
extern const tr_kernel attention_pv;

/* statistics, part -> running statistics, running sum; and in a sequence's last span, the output */
extern const tr_kernel attention_update;

/* In its place, where there is only one span: statistics, part -> output */
extern const tr_kernel attention_finish;

#endif
