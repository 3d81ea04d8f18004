#include "profile/channel.h"

#include "base/thread.h"
#include "base/vector.h"
#include "profile/export_output.h"

#include <errno.h>
#include <linux/membarrier.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

/* A pool's memory: the count of buffers that the host has recycled, which is the only word that the
 * host writes, and then the buffers. */
#define RECYCLED_OFFSET 0
#define BUFFERS_OFFSET TR_CACHE_LINE

typedef struct ready_entry {
    /* Its place in the queue, from 1. Stored with release, which publishes the entry and every
     * record in its buffer. Pairs with the transport's pull_index(). */
    _Atomic uint64_t ticket;
    uint32_t pool, bytes;
} ready_entry;

#define NO_MORE_BUFFERS UINT32_MAX

/* The host's side of a pool. */
typedef struct host_pool {
    mirror memory;
    chunk_kind kind;
    uint32_t source;
    FILE *own_file; /* or NULL */
    size_t buffer_bytes;
    uint64_t recycled, bytes_collected;
    record_pool *device; /* only to ring its bell, and for the device's code below */
} host_pool;

struct record_channel {
    const transport *transport;
    mirror queue; /* with an entry for every buffer, so it cannot overflow */
    size_t queue_entries;
    host_pool *pools;
    uint32_t pool_count;

    /* The device's. The lock is taken once a buffer. */
    pthread_mutex_t lock;
    uint64_t tickets;
    bool is_flushed;

    /* The host's. */
    bell has_news;
    pthread_t thread;
    bool has_thread;
    FILE *file;
    _Atomic int error; /* relaxed: it is only a number */
};

static size_t buffer_offset(uint64_t number, size_t buffer_bytes) {
    return BUFFERS_OFFSET + number % POOL_BUFFERS * buffer_bytes;
}

/* ---- The device ---- */

static void post(record_channel *c, uint32_t pool, size_t bytes) {
    ready_entry *entry = (ready_entry *)c->queue.device + c->tickets % c->queue_entries;
    entry->pool = pool;
    entry->bytes = (uint32_t)bytes;
    atomic_store_explicit(&entry->ticket, ++c->tickets, memory_order_release);
}

static void publish(record_pool *p, const char *end) {
    post(p->channel, p->index, (size_t)(end - p->buffer));
    p->bytes_filled += (size_t)(end - p->buffer);
    p->buffers_filled++;
}

OFF_PATH void pool_rotate(record_pool *p) {
    record_channel *c = p->channel;
    pthread_mutex_lock(&c->lock);
    char *end = atomic_exchange_explicit(&p->next, NULL, memory_order_relaxed);
    if (!c->is_flushed)
        publish(p, end);
    pthread_mutex_unlock(&c->lock);
    bell_ring(&c->has_news);
}

OFF_PATH void *pool_take_buffer(record_pool *p) {
    record_channel *c = p->channel;
    _Atomic uint64_t *recycled = (_Atomic uint64_t *)(p->memory + RECYCLED_OFFSET);
    for (;; bell_wait(&p->recycled, FOREVER)) {
        pthread_mutex_lock(&c->lock);
        /* Acquire: pairs with the transport's push_index(), after the host's last read. */
        bool is_free =
            p->buffers_filled - atomic_load_explicit(recycled, memory_order_acquire) < POOL_BUFFERS;
        bool is_flushed = c->is_flushed;
        if (is_free && !is_flushed) {
            p->buffer = p->memory + buffer_offset(p->buffers_filled, p->buffer_bytes);
            p->last_place = p->buffer + p->buffer_bytes - p->record_bytes;
            atomic_store_explicit(&p->next, p->buffer, memory_order_relaxed);
        } else if (p->may_drop && !is_flushed) {
            count_one(&p->dropped);
        }
        pthread_mutex_unlock(&c->lock);
        if (is_free || is_flushed || p->may_drop)
            return atomic_load_explicit(&p->next, memory_order_relaxed);
    }
}

void *pool_place_bytes(record_pool *p, size_t bytes) {
    char *next = atomic_load_explicit(&p->next, memory_order_relaxed);
    if (next && bytes > p->buffer_bytes - (size_t)(next - p->buffer))
        pool_rotate(p);
    return pool_place(p);
}

static void publish_all(record_channel *c) {
    pthread_mutex_lock(&c->lock);
    c->is_flushed = true;
    for (uint32_t i = c->pool_count; i-- > 0;) {
        record_pool *p = c->pools[i].device;
        char *end = atomic_load_explicit(&p->next, memory_order_acquire); /* see RECORD_ORDER */
        if (!end || end == p->buffer)
            continue;
        if (FLUSH_NEEDS_BARRIER)
            syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0, 0);
        publish(p, end);
    }
    post(c, NO_MORE_BUFFERS, 0);
    pthread_mutex_unlock(&c->lock);
    bell_ring(&c->has_news);
}

/* ---- The host ---- */

static void note_error(record_channel *c, bool has_failed) {
    if (has_failed && !channel_error(c))
        atomic_store_explicit(&c->error, errno, memory_order_relaxed);
}

int channel_error(record_channel *c) {
    return atomic_load_explicit(&c->error, memory_order_relaxed);
}

/* After an error, buffers are still recycled, so that the run goes on. */
static void write_bytes(record_channel *c, FILE *file, const void *data, size_t bytes) {
    if (bytes > 0 && !channel_error(c))
        note_error(c, fwrite(data, bytes, 1, file) != 1);
}

void channel_write(record_channel *c, chunk_kind kind, uint32_t source, const void *data,
                   size_t bytes) {
    write_bytes(c, c->file, &(chunk_header){kind, source, bytes}, sizeof(chunk_header));
    write_bytes(c, c->file, data, bytes);
}

static void collect(record_channel *c, host_pool *p, size_t bytes) {
    size_t offset = buffer_offset(p->recycled, p->buffer_bytes);
    const void *records = c->transport->pull(&p->memory, offset, bytes);
    expect_write(fileno(p->own_file ? p->own_file : c->file), bytes);
    if (p->own_file)
        write_bytes(c, p->own_file, records, bytes);
    else
        channel_write(c, p->kind, p->source, records, bytes);
    p->bytes_collected += bytes;
    c->transport->push_index(&p->memory, RECYCLED_OFFSET, ++p->recycled);
    bell_ring(&p->device->recycled);
}

static void *collector_main(void *channel_pointer) {
    record_channel *c = channel_pointer;
    for (uint64_t ticket = 1;; ticket++) {
        size_t offset = (ticket - 1) % c->queue_entries * sizeof(ready_entry);
        while (c->transport->pull_index(&c->queue, offset) != ticket)
            bell_wait(&c->has_news, FOREVER);
        const ready_entry *entry = c->transport->pull(&c->queue, offset, sizeof *entry);
        if (entry->pool == NO_MORE_BUFFERS)
            return NULL;
        collect(c, &c->pools[entry->pool], entry->bytes);
    }
}

record_channel *channel_create(const transport *t, FILE *file, size_t most_pools) {
    record_channel *c = malloc(sizeof *c);
    if (!c) {
        fclose(file);
        return NULL;
    }
    *c = (record_channel){.transport = t,
                          .queue_entries = most_pools * POOL_BUFFERS + 1,
                          .pools = calloc(most_pools, sizeof(host_pool)),
                          .lock = PTHREAD_MUTEX_INITIALIZER,
                          .file = file};
    if (c->pools && t->allocate(&c->queue, c->queue_entries * sizeof(ready_entry)))
        return c;
    channel_destroy(c);
    return NULL;
}

bool channel_add_pool(record_channel *c, record_pool *p, chunk_kind kind, uint32_t source,
                      size_t record_bytes, size_t buffer_records, bool may_drop) {
    size_t bytes = record_bytes * buffer_records;
    host_pool *host = &c->pools[c->pool_count];
    *host = (host_pool){.kind = kind, .source = source, .buffer_bytes = bytes, .device = p};
    bool is_allocated = c->transport->allocate(
        &host->memory, BUFFERS_OFFSET + POOL_BUFFERS * bytes + RECORD_PREFETCH_BYTES);
    *p = (record_pool){.channel = c,
                       .memory = host->memory.device,
                       .index = c->pool_count++,
                       .record_bytes = (uint32_t)record_bytes,
                       .buffer_bytes = bytes,
                       .may_drop = may_drop};
    return is_allocated;
}

void channel_divert(const record_pool *p, FILE *to) { p->channel->pools[p->index].own_file = to; }

int channel_start(record_channel *c) {
    if (FLUSH_NEEDS_BARRIER)
        syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, 0, 0);
    int error = thread_start(&c->thread, "tilerun-profile", collector_main, c);
    c->has_thread = error == 0;
    return error;
}

void channel_flush(record_channel *c) {
    if (!c->has_thread)
        return;
    publish_all(c);
    pthread_join(c->thread, NULL);
    c->has_thread = false;
}

bool channel_has_pool(const record_channel *c, chunk_kind kind) {
    for (uint32_t i = 0; i < c->pool_count; i++)
        if (c->pools[i].kind == kind)
            return true;
    return false;
}

totals_record channel_totals(const record_channel *c, chunk_kind kind) {
    totals_record sum = {.kind = kind};
    for (const host_pool *host = c->pools; host < c->pools + c->pool_count; host++) {
        const record_pool *p = host->device;
        if (host->kind != kind)
            continue;
        uint64_t dropped = atomic_load_explicit(&p->dropped, memory_order_relaxed);
        sum.collected += host->bytes_collected / p->record_bytes;
        sum.dropped += dropped;
        sum.mismatch += atomic_load_explicit(&p->mismatch, memory_order_relaxed);
        sum.device_total += p->bytes_filled / p->record_bytes + dropped;
    }
    return sum;
}

int channel_close_file(record_channel *c) {
    if (c->file)
        note_error(c, fclose(c->file) != 0);
    c->file = NULL;
    return channel_error(c);
}

void channel_destroy(record_channel *c) {
    if (!c)
        return;
    channel_flush(c);
    channel_close_file(c);
    for (uint32_t i = 0; i < c->pool_count; i++)
        c->transport->free(&c->pools[i].memory);
    c->transport->free(&c->queue);
    free(c->pools);
    free(c);
}
