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

/* ---- Memory that no tile instruction touches. These work in every kernel, everywhere. ---- */

/* tr_yield(k, word), in each trip of a loop that polls `word`, lets other kernels run. A loop that
 * finds nothing new for 4,194,304 trips, while nothing else can run, fails with TR_ERR_HANG. */
TR_API void tr_yield_at(tr_ctx *k, const int32_t *word, const char *site);
#define tr_yield(...) tr_yield_at(__VA_ARGS__, TR_HERE)

/* The device's ld_dev: yields, and then reads the word. As after tr_await, the kernel then sees all
 * that had landed before the word got that value. */
TR_API int32_t tr_peek_at(tr_ctx *k, const int32_t *word, const char *site);
#define tr_peek(...) tr_peek_at(__VA_ARGS__, TR_HERE)

/* st_dev and st_atomic: tr_notify for a word that may be mere data. So a store that it overtakes
 * is reported only if some kernel then relies on it. */
TR_API void tr_poke_at(tr_ctx *k, int32_t *word, tr_update update, int32_t value, const char *site);
#define tr_poke(...) tr_poke_at(__VA_ARGS__, TR_HERE)

/* tr_note_access(k, address, bytes, writes) shows the checker a plain load or store that is about
 * to happen, as a scalar access. It ignores the kernel's stack, and loads from memory that is in no
 * argument or window. */
TR_API void tr_note_access_at(tr_ctx *k, const void *address, size_t bytes, bool writes,
                              const char *site);
#define tr_note_access(...) tr_note_access_at(__VA_ARGS__, TR_HERE)

#ifdef __cplusplus
}
#endif
#endif
