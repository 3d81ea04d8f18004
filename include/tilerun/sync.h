/* Flags and barriers between a core's pipes, for kernels that declare .manual_sync. docs/sync.md
 * is the manual.
 *
 * A core queues each instruction on one of its pipes, and the pipes run side by side. In a
 * manual-sync kernel only the calls below order them, and the simulators report what they leave
 * unordered. In other kernels, and on `cpu`, the calls only check their arguments. */
#ifndef TILERUN_SYNC_H
#define TILERUN_SYNC_H

#include <tilerun/tilerun.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum tr_pipe {
    TR_PIPE_S,    /* the scalar unit, which runs the kernel's C code and queues all the rest */
    TR_PIPE_V,    /* vector arithmetic, and moves within TR_UB */
    TR_PIPE_M,    /* matrix products */
    TR_PIPE_MTE1, /* moves out of TR_L1 */
    TR_PIPE_MTE2, /* loads */
    TR_PIPE_MTE3, /* stores from TR_UB or TR_L1 */
    TR_PIPE_FIX,  /* whatever leaves TR_L0C */
    TR_PIPE_ALL,  /* only for tr_pipe_barrier */
} tr_pipe;

/* Each ordered pair of different pipes has flags 0 to 7. */
#define TR_FLAG_IDS 8

/* tr_set_flag(k, from, to, id) raises the flag once all earlier work on `from` is done. */
TR_API void tr_set_flag_at(tr_ctx *k, tr_pipe from, tr_pipe to, int id, const char *site);
#define tr_set_flag(...) tr_set_flag_at(__VA_ARGS__, TR_HERE)

/* tr_wait_flag(k, from, to, id) holds back later work on `to` until the flag is raised, and clears
 * it. Each wait needs one earlier set, and no flag may be left when the kernel returns. */
TR_API void tr_wait_flag_at(tr_ctx *k, tr_pipe from, tr_pipe to, int id, const char *site);
#define tr_wait_flag(...) tr_wait_flag_at(__VA_ARGS__, TR_HERE)

/* tr_pipe_barrier(k, pipe) finishes the pipe's earlier work before its later work starts. */
TR_API void tr_pipe_barrier_at(tr_ctx *k, tr_pipe pipe, const char *site);
#define tr_pipe_barrier(...) tr_pipe_barrier_at(__VA_ARGS__, TR_HERE)

/* The device's dsb: waits for the stores that precede the last barrier on TR_PIPE_MTE3. */
TR_API void tr_store_fence_at(tr_ctx *k, const char *site);
#define tr_store_fence(k) tr_store_fence_at(k, TR_HERE)

/* The device's dcci. Scalar stores to global memory stay in the core's cache until
 * tr_flush(k, address, bytes) writes back those bytes, or tr_flush_all(k) all of them. */
TR_API void tr_flush_at(tr_ctx *k, const void *address, size_t bytes, const char *site);
#define tr_flush(...) tr_flush_at(__VA_ARGS__, TR_HERE)
#define tr_flush_all(k) tr_flush_at(k, NULL, SIZE_MAX, TR_HERE)

#ifdef __cplusplus
}
#endif
#endif
