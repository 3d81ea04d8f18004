#include "stand_in.h"

#include <pthread.h>
#include <sanitizer/asan_interface.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define ARENA_BYTES ((size_t)4 << 30)
#define ALIGNMENT 256
#define RUBBISH 0xcd

enum { UNITS = 3, BLOCKS_ON_ONE_UNIT = 2 };
enum { TRAPPED = 1, LAUNCH_FAILED };

struct stand_in_state stand_in;

/* ---- Memory ---- */

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* for these, and the counts */
static char *arena;
static size_t arena_used, arena_users, open_streams;
static _Atomic int lasting_error; /* relaxed: as a trap does, it spoils every stream */

__attribute__((constructor)) static void map_arena(void) {
    arena = mmap(NULL, ARENA_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (arena == MAP_FAILED)
        abort();
}

bool stand_in_has(const void *address) {
    return (uintptr_t)address - (uintptr_t)arena < ARENA_BYTES;
}

static void use_arena(bool begins) {
    pthread_mutex_lock(&lock);
    if (begins ? arena_users++ == 0 : --arena_users == 0)
        mprotect(arena, ARENA_BYTES, begins ? PROT_READ | PROT_WRITE : PROT_NONE);
    pthread_mutex_unlock(&lock);
}

static void *allocate(__attribute__((unused)) void *stream, size_t bytes, bool is_pinned) {
    const size_t room = (bytes / ALIGNMENT + 2) * ALIGNMENT;
    char *memory = is_pinned ? aligned_alloc(ALIGNMENT, room) : NULL;
    pthread_mutex_lock(&lock);
    if (!is_pinned && room <= ARENA_BYTES - arena_used &&
        (!stand_in.largest_allocation || bytes <= stand_in.largest_allocation)) {
        memory = arena + arena_used;
        arena_used += room;
    }
    stand_in.allocations += memory != NULL;
    pthread_mutex_unlock(&lock);
    if (!memory)
        return NULL;
    ASAN_POISON_MEMORY_REGION(memory, room);
    ASAN_UNPOISON_MEMORY_REGION(memory, bytes);
    use_arena(true);
    memset(memory, RUBBISH, bytes);
    use_arena(false);
    return memory;
}

/* Device memory is not reused until all of it is free. */
static void release(__attribute__((unused)) void *stream, void *memory, bool is_pinned) {
    if (is_pinned == stand_in_has(memory))
        abort();
    if (is_pinned)
        free(memory);
    pthread_mutex_lock(&lock);
    if (--stand_in.allocations == 0)
        arena_used = 0;
    pthread_mutex_unlock(&lock);
}

static tr_dev_side side_of(__attribute__((unused)) void *stream, const void *address) {
    if (address == stand_in.on_another_gpu)
        return TR_DEV_UNREACHABLE;
    return stand_in_has(address) ? TR_DEV_ON_DEVICE : TR_DEV_ON_HOST;
}

/* ---- Streams ---- */

typedef struct operation {
    struct operation *next;
    tr_dev_rows rows; /* with no `from`, they are zeroed */
    const tr_dev_table *table;
    tr_dev_launch launch;
} operation;

typedef struct queue {
    operation *first, *last;
    pthread_t thread;
    bool is_running;
    _Atomic bool has_ended; /* relaxed: the join orders the rest */
} queue;

static int open_stream(void **stream) {
    pthread_mutex_lock(&lock);
    if (open_streams++ == 0)
        atomic_store_explicit(&lasting_error, 0, memory_order_relaxed);
    pthread_mutex_unlock(&lock);
    *stream = calloc(1, sizeof(queue));
    return 0;
}

static void close_stream(void *stream) {
    if (((queue *)stream)->first)
        abort();
    free(stream);
    pthread_mutex_lock(&lock);
    open_streams--;
    pthread_mutex_unlock(&lock);
}

static void adopt(__attribute__((unused)) void *stream) {}

static const char *describe(int error) { return error == TRAPPED ? "a trap" : "a planted error"; }

static int load(__attribute__((unused)) void *stream,
                __attribute__((unused)) const tr_dev_table *table, tr_dev_capacity *capacity) {
    *capacity = (tr_dev_capacity){UNITS, BLOCKS_ON_ONE_UNIT, ARENA_BYTES};
    return 0;
}

static int enqueue(queue *q, operation o) {
    operation *kept = malloc(sizeof *kept);
    if (!kept || q->is_running)
        abort();
    *kept = o;
    *(q->first ? &q->last->next : &q->first) = kept;
    q->last = kept;
    return 0;
}

static int copy(void *stream, const tr_dev_rows *rows) {
    pthread_mutex_lock(&lock);
    stand_in.bytes_uploaded += stand_in_has(rows->to) ? rows->bytes * rows->count : 0;
    pthread_mutex_unlock(&lock);
    return enqueue(stream, (operation){.rows = *rows});
}

static int zero(void *stream, void *memory, size_t bytes) {
    return enqueue(stream, (operation){.rows = {.to = memory, .bytes = bytes}});
}

static int start(void *stream, const tr_dev_table *table, const tr_dev_launch *launch) {
    pthread_mutex_lock(&lock);
    const bool fails = stand_in.failing_launches > 0 && stand_in.failing_launches--;
    stand_in.launches++;
    stand_in.counters = launch->counters;
    pthread_mutex_unlock(&lock);
    if (fails || launch->worker_count + 1 > UNITS * BLOCKS_ON_ONE_UNIT)
        return LAUNCH_FAILED;
    return enqueue(stream, (operation){.table = table, .launch = *launch});
}

static void perform(const operation *o) {
    const tr_dev_rows *r = &o->rows;
    if (o->table && o->table->launch(&o->launch, NULL))
        atomic_store_explicit(&lasting_error, TRAPPED, memory_order_relaxed);
    else if (!o->table && !r->from)
        memset(r->to, 0, r->bytes);
    for (size_t i = 0; r->from && i < r->count; i++)
        memcpy((char *)r->to + i * r->to_pitch, (const char *)r->from + i * r->from_pitch,
               r->bytes);
}

static void *drain(void *stream) {
    queue *q = stream;
    use_arena(true);
    for (operation *o; (o = q->first); free(o)) {
        q->first = o->next;
        if (!atomic_load_explicit(&lasting_error, memory_order_relaxed))
            perform(o);
    }
    use_arena(false);
    atomic_store_explicit(&q->has_ended, true, memory_order_relaxed);
    return NULL;
}

static int query(void *stream, bool *is_done) {
    queue *q = stream;
    if (!q->is_running && q->first) {
        atomic_store_explicit(&q->has_ended, false, memory_order_relaxed);
        q->is_running = true;
        if (pthread_create(&q->thread, NULL, drain, q) != 0)
            abort();
    } else if (q->is_running && atomic_load_explicit(&q->has_ended, memory_order_relaxed)) {
        pthread_join(q->thread, NULL);
        q->is_running = false;
    }
    *is_done = !q->is_running;
    return *is_done ? atomic_load_explicit(&lasting_error, memory_order_relaxed) : 0;
}

const tr_dev_driver stand_in_driver = {open_stream, close_stream, adopt, describe, load,  allocate,
                                       release,     side_of,      copy,  zero,     start, query};
