/* What the kernels of paged attention are told, on the host and on a GPU. */
#ifndef TILERUN_DEVICE_OPS_ATTENTION_SPAN_H
#define TILERUN_DEVICE_OPS_ATTENTION_SPAN_H

#include <stdbool.h>
#include <stdint.h>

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

#endif
