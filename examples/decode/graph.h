/* The model's graph. These calls only submit tasks, and their errors stick on the runtime. */
#ifndef DECODE_GRAPH_H
#define DECODE_GRAPH_H

#include "weights.h"

enum { BLOCK_SIZE = 128 }; /* tokens in a block of the cache */

/* One pass through the layers. It has a row for each token, and the rows form segments, each the
 * newest tokens of one sequence. In a decoding step every segment is one row. */
typedef struct pass {
    tr_tensor cache;                 /* [layers * 2, blocks, kv_heads, BLOCK_SIZE, head_size] */
    tr_tensor tokens, slots, angles; /* by row */
    tr_tensor block_table, lengths;  /* by segment */
    const range *segments;
    tr_tensor last; /* gets the final state of the last row of so many segments: [count, hidden] */
} pass;

void submit_layers(tr_runtime *rt, const model *m, const pass *p);

/* `logits` are [rows, vocabulary], padded with -inf to whole pieces. `own_logits`, for several
 * ranks, are the same with zeros where other ranks compute. */
void submit_head(tr_runtime *rt, const model *m, tr_tensor last, tr_tensor own_logits,
                 tr_tensor logits, tr_tensor chosen);

#endif
