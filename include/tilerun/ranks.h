/* One program on several ranks, each with a runtime of its own. */
#ifndef TILERUN_RANKS_H
#define TILERUN_RANKS_H

#include <tilerun/tilerun.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef tr_status tr_rank_function(tr_runtime *rt, void *user);

/* Opens a runtime for each rank, calls `fn` with it, waits for its tasks and closes it. The ranks
 * are threads of this process, or under mpirun one to a process. When one fails, the others' waits
 * end with TR_ERR_PEER. Returns the error that came first, and tr_error(NULL) is its message. */
TR_API tr_status tr_run_ranks(const tr_options *options, tr_rank_function *fn, void *user);

/* A runtime from tr_open is rank 0 of 1. */
TR_API int tr_rank(tr_runtime *rt);
TR_API int tr_rank_count(tr_runtime *rt);

/* The same inside a kernel. */
TR_API int tr_my_rank(tr_ctx *k);
TR_API int tr_my_rank_count(tr_ctx *k);

#ifdef __cplusplus
}
#endif
#endif
