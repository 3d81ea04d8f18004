/* MIX tasks: two or three kernels that share their arguments and a cluster of cores. The call
 * counts each kernel of each block as a block of its own, so they run as any gang does. */
#ifndef TILERUN_GRAPH_MIX_H
#define TILERUN_GRAPH_MIX_H

#include "graph/call.h"

#include <stdatomic.h>

#define MAX_MIX_KERNELS 3

/* What the kernels of one block share. */
typedef struct cluster {
    _Atomic int kernels_done; /* acquire-release: the last to finish sees all of `shared` */
    /* From malloc; installed with release and read with acquire. It is freed with the block. */
    _Atomic(struct cluster_shared *) shared;
} cluster;

typedef struct cluster_shared {
    /* Called once. `last` is the block's last kernel, or NULL if the task has failed. */
    void (*release)(struct cluster_shared *shared, tr_ctx *last);
} cluster_shared;

/* The end of a call that has CALL_MIX. */
typedef struct mix {
    alignas(CALL_ALIGNMENT) tr_kernel kernels[MAX_MIX_KERNELS]; /* the cube kernel first */
    int count;
    cluster *clusters; /* by block, while the task runs */
} mix;

static inline mix *call_mix(const call *c) {
    return c->flags & CALL_MIX ? (mix *)call_after(c) - 1 : NULL;
}

static inline int call_kernels_per_block(const call *c) {
    return c->flags & CALL_MIX ? call_mix(c)->count : 1;
}

static inline int mix_vector_count(const mix *m) {
    return m->count - (m->kernels[0].core == TR_CUBE);
}

/* Before the task's first kernel, and after its last. False means that memory ran out. */
bool mix_begin(const call *c);
void mix_end(const call *c);

/* The running kernel's cluster, or NULL outside a MIX task. */
cluster *mix_cluster(tr_ctx *k);

/* On the fiber, when one of a MIX task's kernels has returned. */
void mix_kernel_done(tr_ctx *k);

#endif
