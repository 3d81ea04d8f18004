/* The way that every record takes from a device to profile.bin.
 *
 * A pool is a few buffers, with one writer and one kind of record. The writer fills a buffer with
 * plain stores, puts it on the channel's ready queue with one release, and moves to the next. A
 * host thread writes ready buffers to the file in the queue's order, and recycles them. */
#ifndef TILERUN_PROFILE_CHANNEL_H
#define TILERUN_PROFILE_CHANNEL_H

#include "base/clock.h"
#include "base/tuning.h"
#include "profile/format.h"
#include "profile/transport.h"

#include <stdalign.h>
#include <stdio.h>

typedef struct record_channel record_channel;

/* The device's side of a pool. The host thread never looks at it. */
typedef struct record_pool {
    /* Where the next record goes, or NULL with no buffer. Only a flush reads it on another thread;
     * see RECORD_ORDER. */
    alignas(TR_CACHE_LINE) _Atomic(char *) next;
    char *last_place; /* past which another record does not fit */

    /* Changed under the channel's lock. */
    char *buffer;
    uint64_t buffers_filled, bytes_filled;

    /* Relaxed: the writer counts, and a flush adds them up. */
    _Atomic uint64_t dropped, mismatch;

    /* Fixed. */
    record_channel *channel; /* NULL for a pool that is not in use */
    char *memory;
    uint32_t index, record_bytes;
    size_t buffer_bytes;
    bool may_drop;
    bell recycled;
} record_pool;

/* A flush may read a buffer that is still being filled. Where stores stay in order anyway, a
 * release is a plain store. Elsewhere the flush pays for the barrier, so that no record does. */
#if defined(__x86_64__) || defined(__SANITIZE_THREAD__)
#define RECORD_ORDER memory_order_release
#define FLUSH_NEEDS_BARRIER false
#else
#define RECORD_ORDER memory_order_relaxed
#define FLUSH_NEEDS_BARRIER true
#endif

/* Takes over the file, even if it fails for lack of memory and returns NULL. */
record_channel *channel_create(const transport *t, FILE *file, size_t most_pools);

/* For records of one size; or with record_bytes 1, of any size up to a buffer's. */
bool channel_add_pool(record_channel *c, record_pool *p, chunk_kind kind, uint32_t source,
                      size_t record_bytes, size_t buffer_records, bool may_drop);

/* Sends a pool's records to a file of their own, with no chunks around them. */
void channel_divert(const record_pool *p, FILE *to);

/* Starts the host thread. Returns 0 or an errno. */
int channel_start(record_channel *c);

/* Collects what has been committed, from any thread at any time. Nothing later is collected. The
 * first pool is cut last, so it holds whatever the records of the others refer to. */
void channel_flush(record_channel *c);

bool channel_has_pool(const record_channel *c, chunk_kind kind);

/* After the flush. device_total is the writers' own count of the kind's records. */
totals_record channel_totals(const record_channel *c, chunk_kind kind);

/* Writes a chunk from the host, before the start or after the flush. */
void channel_write(record_channel *c, chunk_kind kind, uint32_t source, const void *data,
                   size_t bytes);

/* The errno of the first write that failed, or 0. Closing the file returns it too. */
int channel_error(record_channel *c);
int channel_close_file(record_channel *c);

/* No writer may be left. NULL is allowed. */
void channel_destroy(record_channel *c);

/* ---- For a pool's writer ---- */

void *pool_take_buffer(record_pool *p);
void pool_rotate(record_pool *p);

/* Where to write the next record, which pool_commit() must follow. NULL means that it is dropped.
 */
static inline void *pool_place(record_pool *p) {
    char *next = atomic_load_explicit(&p->next, memory_order_relaxed);
    return __builtin_expect(next != NULL, true) ? next : pool_take_buffer(p);
}

/* The same for a record of any size. */
void *pool_place_bytes(record_pool *p, size_t bytes);

static inline void pool_commit(record_pool *p, void *place, size_t bytes) {
    char *next = (char *)place + bytes;
    atomic_signal_fence(memory_order_release);
    atomic_store_explicit(&p->next, next, RECORD_ORDER);
    /* The host thread read these lines last, and taking them back is slow. */
    prefetch_to_write(next + RECORD_PREFETCH_BYTES);
    if (__builtin_expect(next > p->last_place, false))
        pool_rotate(p);
}

/* pool_write(pool, type, field initialisers...) */
#define pool_write(p, type, ...)                                                                   \
    do {                                                                                           \
        type *place_ = pool_place(p); /* NOLINT(bugprone-macro-parentheses) */                     \
        if (place_) {                                                                              \
            *place_ = (type){__VA_ARGS__};                                                         \
            pool_commit(p, place_, sizeof *place_);                                                \
        }                                                                                          \
    } while (0)

/* For a counter that has one writer. Relaxed: others only add it up. */
static inline void count_one(_Atomic uint64_t *counter) {
    atomic_store_explicit(counter, atomic_load_explicit(counter, memory_order_relaxed) + 1,
                          memory_order_relaxed);
}

#endif
