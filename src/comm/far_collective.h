/* MPI's own collectives, for a domain whose reach is ACROSS_NODES. */
#ifndef TILERUN_COMM_FAR_COLLECTIVE_H
#define TILERUN_COMM_FAR_COLLECTIVE_H

#include "comm/domain.h"

#include <tilerun/collectives.h>

typedef enum far_collective_kind {
    FAR_BARRIER,
    FAR_BROADCAST,      /* `count` elements of `out`, from member `root` */
    FAR_ALLREDUCE,      /* `count` elements */
    FAR_REDUCE_SCATTER, /* member i gets out_counts[i] elements of the result */
    FAR_ALLGATHER,      /* member i gives out_counts[i] elements */
    FAR_ALL_TO_ALL,     /* in_counts[i] elements go to member i, and out_counts[i] come from it */
} far_collective_kind;

/* Arrays are dense, with the members' shares in order. `in` may be `out`, except in an all-to-all;
 * for an allgather the member's share is then in its place already. */
typedef struct far_collective {
    far_collective_kind kind;
    tr_dtype dtype;
    tr_reduction reduction;
    int root;
    const void *in;
    void *out;
    int64_t count;
    const int64_t *in_counts, *out_counts;
} far_collective;

/* In a kernel, which blocks as in tr_await until it is done, or else fails. Every member makes the
 * same calls on a domain in the same order, one at a time. An array holds under 2^31 elements. */
void far_collective_run(tr_ctx *k, const tr_domain *d, const far_collective *c);

#endif
