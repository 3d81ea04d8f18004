/* Collectives. docs/collectives.md is the manual.
 *
 * Each call submits tasks and returns without waiting for them, so it is ordered by its tensors and
 * can be recorded. Every member of the domain makes the same calls in the same order, and they run
 * in that order. A NULL domain is all ranks.
 *
 * Tensors are any views, in a window or not, with one dtype. Only the row-major order of their
 * elements matters, not their shapes. Shares follow each other in the order of the domain's ranks,
 * and may be uneven or empty. `out` shares no memory with `in`, except as each call says. */
#ifndef TILERUN_COLLECTIVES_H
#define TILERUN_COLLECTIVES_H

#include <tilerun/window.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Ranks are combined in order, f16 and bf16 in f32. Integers wrap round, and NaN is passed on. */
typedef enum tr_reduction { TR_SUM, TR_MAX, TR_MIN } tr_reduction;

/* For latency, each rank reduces everything. For bandwidth, each reduces one share for all. The
 * forms give the same bits. */
typedef enum tr_allreduce_form { TR_BY_SIZE, TR_FOR_LATENCY, TR_FOR_BANDWIDTH } tr_allreduce_form;

/* May be NULL, and zero means the default. */
typedef struct tr_collective_options {
    tr_reduction reduction;
    tr_allreduce_form form; /* for tr_allreduce alone */
} tr_collective_options;

/* Every rank gets the reduction of all `in`, with the same bits. `out` may be `in`. */
TR_API tr_status tr_allreduce_at(tr_runtime *rt, tr_domain *domain, const tr_tensor *out,
                                 const tr_tensor *in, const tr_collective_options *options,
                                 const char *site);
#define tr_allreduce(...) tr_allreduce_at(__VA_ARGS__, TR_HERE)

/* Each rank gets the next share of that reduction, as long as its `out`. Together the shares are
 * as long as `in`. `out` may be this rank's share of `in`. */
TR_API tr_status tr_reduce_scatter_at(tr_runtime *rt, tr_domain *domain, const tr_tensor *out,
                                      const tr_tensor *in, const tr_collective_options *options,
                                      const char *site);
#define tr_reduce_scatter(...) tr_reduce_scatter_at(__VA_ARGS__, TR_HERE)

/* Every rank gets all `in`, one after another. `in` may be this rank's share of `out`. */
TR_API tr_status tr_allgather_at(tr_runtime *rt, tr_domain *domain, const tr_tensor *out,
                                 const tr_tensor *in, const char *site);
#define tr_allgather(...) tr_allgather_at(__VA_ARGS__, TR_HERE)

/* Every rank's `data` becomes that of `root`, which is numbered as by tr_rank. */
TR_API tr_status tr_broadcast_at(tr_runtime *rt, tr_domain *domain, const tr_tensor *data, int root,
                                 const char *site);
#define tr_broadcast(...) tr_broadcast_at(__VA_ARGS__, TR_HERE)

/* Each rank cuts `in` along its first dimension into a share for each rank, and gets the shares
 * meant for it, one after another. `counts` is an i64 input with the size of each share along that
 * dimension, or NULL to cut as tr_share does. If all shares of all ranks are equal and there are no
 * counts, `out` may be `in`. */
TR_API tr_status tr_all_to_all_at(tr_runtime *rt, tr_domain *domain, const tr_tensor *out,
                                  const tr_tensor *in, const tr_tensor *counts, const char *site);
#define tr_all_to_all(...) tr_all_to_all_at(__VA_ARGS__, TR_HERE)

/* Later tasks of this rank start after the earlier tasks of every rank have finished. That holds
 * for all tasks with a tr_in, tr_out or tr_inout argument. Follow it with tr_wait to hold the host
 * back too. */
TR_API tr_status tr_rank_barrier_at(tr_runtime *rt, tr_domain *domain, const char *site);
#define tr_rank_barrier(...) tr_rank_barrier_at(__VA_ARGS__, TR_HERE)

/* Share `index` of `count` along dim. Sizes differ by at most 1, and the larger come first. */
TR_API tr_tensor tr_share(tr_tensor t, int dim, int index, int count);

#ifdef __cplusplus
}
#endif
#endif
