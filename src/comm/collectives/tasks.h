/* Turns a call into tasks. */
#ifndef TILERUN_COMM_COLLECTIVES_TASKS_H
#define TILERUN_COMM_COLLECTIVES_TASKS_H

#include "comm/collectives/exchange.h"

/* A call as the user made it. */
typedef struct collective {
    tr_runtime *rt;
    const char *site;
    collective_kind kind;
    const tr_tensor *out, *in, *counts;
    tr_collective_options options;
    int root;
} collective;

/* Sets d->state, on the domain's first call. */
tr_status collective_open_exchange(const collective *c, tr_domain *d);

/* Submits the steps of a call that has been checked, or takes them at once. */
tr_status collective_start(const collective *c, exchange *x, request *r, const operands *o);

#endif
