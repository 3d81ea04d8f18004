/* Collectives. Each call submits tasks and returns without waiting for them, so it is ordered by
 * its tensors and can be recorded. Every member of the domain makes the same calls in the same
 * order. A NULL domain is all ranks. Tensors are any views, in a window or not. */
#ifndef TILERUN_COLLECTIVES_H
#define TILERUN_COLLECTIVES_H

#include <tilerun/window.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum tr_reduction { TR_SUM, TR_MAX, TR_MIN } tr_reduction;
typedef enum tr_allreduce_form { TR_BY_SIZE, TR_FOR_LATENCY, TR_FOR_BANDWIDTH } tr_allreduce_form;

/* May be NULL, and zero means the default. */
typedef struct tr_collective_options {
    tr_reduction reduction;
    tr_allreduce_form form;
} tr_collective_options;

/* `out` may be `in`. Every rank gets the same bits. */
TR_API tr_status tr_allreduce_at(tr_runtime *rt, tr_domain *domain, const tr_tensor *out,
                                 const tr_tensor *in, const tr_collective_options *options,
                                 const char *site);
#define tr_allreduce(...) tr_allreduce_at(__VA_ARGS__, TR_HERE)

#ifdef __cplusplus
}
#endif
#endif
