/* Windows: memory that other ranks can reach. Ranks are always numbered as by tr_rank. */
#ifndef TILERUN_WINDOW_H
#define TILERUN_WINDOW_H

#include <tilerun/tilerun.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Some ranks, each with a window of the same named buffers. */
typedef struct tr_domain tr_domain;

typedef struct tr_window_buffer {
    const char *name;
    tr_dtype dtype;
    tr_shape shape;
} tr_window_buffer;

#define TR_MAX_WINDOW_BUFFERS 1024
#define TR_WINDOW_GAP 65536

typedef struct tr_domain_options {
    const tr_window_buffer *buffers; /* TR_BUFFERS sets these two */
    int buffer_count;
    int rank_count; /* TR_RANKS sets these two; all ranks */
    const int *ranks;

    /* For bindings that need addresses before the ranks start, all in this process. The caller's
     * memory for every window, starting on a page: TR_WINDOW_GAP unused bytes, then by rising rank
     * each window, in whole pages of 4,096 bytes, and another gap. It keeps its contents. */
    void *memory;
} tr_domain_options;

#define TR_BUFFERS(...)                                                                            \
    .buffers = (const tr_window_buffer[]){__VA_ARGS__},                                            \
    .buffer_count = TR_COUNT(tr_window_buffer, __VA_ARGS__)
#define TR_RANKS(...) .ranks = (const int[]){__VA_ARGS__}, .rank_count = TR_COUNT(int, __VA_ARGS__)

/* Every member, and no other rank, calls this with the same options, and opens its domains in the
 * same order. Windows start zeroed, and on return every member's can be used. Under mpirun it waits
 * for the other members. */
TR_API tr_status tr_domain_open(tr_runtime *rt, const tr_domain_options *options,
                                tr_domain **domain);

/* Every member calls this, or leaves it to the end of the run. It waits for this rank's tasks,
 * and for no other rank: peers may go on using its window. */
TR_API void tr_domain_close(tr_runtime *rt, tr_domain *domain);

/* This rank's buffer of that name, row-major and aligned to 64 bytes. */
TR_API tr_tensor tr_domain_buffer(tr_domain *domain, const char *name);

/* In a kernel: the view or signal of `rank` that matches one in this rank's window. Any instruction
 * and tr_notify can reach it. Plain pointers can only if that rank is on this machine. */
TR_API tr_tensor tr_peer_at(tr_ctx *k, const tr_tensor *mine, int rank, const char *site);
#define tr_peer(...) tr_peer_at(__VA_ARGS__, TR_HERE)
TR_API int32_t *tr_peer_signal_at(tr_ctx *k, const int32_t *mine, int rank, const char *site);
#define tr_peer_signal(...) tr_peer_signal_at(__VA_ARGS__, TR_HERE)

#ifdef __cplusplus
}
#endif
#endif
