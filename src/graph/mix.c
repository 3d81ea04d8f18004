#include "graph/mix.h"

#include "graph/context.h"

#include <stdlib.h>

bool mix_begin(const call *c) {
    mix *m = call_mix(c);
    m->clusters = calloc((size_t)(c->blocks / m->count), sizeof(cluster));
    return m->clusters != NULL;
}

static void release(cluster *c, tr_ctx *last) {
    cluster_shared *shared = atomic_exchange_explicit(&c->shared, NULL, memory_order_acquire);
    if (shared)
        shared->release(shared, last);
}

OFF_PATH void mix_end(const call *c) {
    mix *m = call_mix(c);
    for (int block = 0; m->clusters && block < c->blocks / m->count; block++)
        release(&m->clusters[block], NULL);
    free(m->clusters);
    m->clusters = NULL;
}

cluster *mix_cluster(tr_ctx *k) {
    const mix *m = call_mix(k->call);
    return m ? &m->clusters[tr_block(k)] : NULL;
}

OFF_PATH void mix_kernel_done(tr_ctx *k) {
    cluster *c = mix_cluster(k);
    if (atomic_fetch_add_explicit(&c->kernels_done, 1, memory_order_acq_rel) + 1 ==
        call_mix(k->call)->count)
        release(c, k);
}
