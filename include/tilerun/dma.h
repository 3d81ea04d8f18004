/* Tasks that finish after their kernel has returned, and copies that go on meanwhile. */
#ifndef TILERUN_DMA_H
#define TILERUN_DMA_H

#include <tilerun/tilerun.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The task completes only once `*counter >= value`. The kernel goes on, and may return. */
TR_API void tr_defer_at(tr_ctx *k, const int32_t *counter, int32_t value, const char *site);
#define tr_defer(...) tr_defer_at(__VA_ARGS__, TR_HERE)

/* Names a transfer to the kernel that started it. */
typedef struct tr_event {
    uint64_t id;
} tr_event;

/* Each takes (k, to, from), two contiguous views of one size, and hands the copy to the DMA engine.
 * A put's `to` and a fetch's `from` lie in a window. The task completes only once the copy has, and
 * fails if it does. A full queue holds the kernel back. */
TR_API tr_event tr_put_async_at(tr_ctx *k, const tr_tensor *to, const tr_tensor *from,
                                const char *site);
#define tr_put_async(...) tr_put_async_at(__VA_ARGS__, TR_HERE)
TR_API tr_event tr_fetch_async_at(tr_ctx *k, const tr_tensor *to, const tr_tensor *from,
                                  const char *site);
#define tr_fetch_async(...) tr_fetch_async_at(__VA_ARGS__, TR_HERE)

/* For a kernel that needs the copy itself: blocks until it is done, or looks once. */
TR_API void tr_await_event_at(tr_ctx *k, tr_event event, const char *site);
#define tr_await_event(...) tr_await_event_at(__VA_ARGS__, TR_HERE)
TR_API bool tr_test_event_at(tr_ctx *k, tr_event event, const char *site);
#define tr_test_event(...) tr_test_event_at(__VA_ARGS__, TR_HERE)

#ifdef __cplusplus
}
#endif
#endif
