/* The four kernels of paged attention. Each works on one span of one sequence, for all its heads.
 * A span is the `blocks_per_task` blocks that share four tasks. */
#ifndef TILERUN_OPS_ATTENTION_KERNELS_H
#define TILERUN_OPS_ATTENTION_KERNELS_H

#include "ops/common.h"

#include <tilerun/device/ops/attention_span.h>

/* query, keys, block table -> scores [heads, tokens]; then, only to prefetch them, how many bytes
 * the values lie from the keys, or 0 if they have another layout */
extern const tr_kernel attention_qk;

/* scores -> weights [heads, tokens], statistics */
extern const tr_kernel attention_softmax;

/* weights, values, block table -> part [heads, head_size]; then the same distance */
extern const tr_kernel attention_pv;

/* statistics, part -> running statistics, running sum; and in a sequence's last span, the output */
extern const tr_kernel attention_update;

/* In its place, where there is only one span: statistics, part -> output */
extern const tr_kernel attention_finish;

#endif
