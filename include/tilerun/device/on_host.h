/* on_gpu.h for host threads, one for each thread of each block, so that the scheduler and kernels
 * in plain C can be tested without a GPU. It needs POSIX, and a driver in the table. */
#ifndef TILERUN_DEVICE_ON_HOST_H
#define TILERUN_DEVICE_ON_HOST_H

#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <tilerun/device/local.h>
#include <time.h>

#define TR_DEV_COLD TR_DEV_FN
#define TR_DEV_ROLLED

TR_DEV_FN uint32_t tr_dev_load(const uint32_t *p) { return __atomic_load_n(p, __ATOMIC_RELAXED); }
TR_DEV_FN void tr_dev_store(uint32_t *p, uint32_t value) {
    __atomic_store_n(p, value, __ATOMIC_RELAXED);
}
TR_DEV_FN uint32_t tr_dev_add(uint32_t *p, uint32_t value) {
    return __atomic_fetch_add(p, value, __ATOMIC_RELAXED);
}
TR_DEV_FN void tr_dev_or(uint32_t *p, uint32_t bits) {
    __atomic_fetch_or(p, bits, __ATOMIC_RELAXED);
}
TR_DEV_FN bool tr_dev_claim(uint32_t *p, uint32_t value) {
    uint32_t unclaimed = 0;
    return __atomic_compare_exchange_n(p, &unclaimed, value, false, __ATOMIC_RELAXED,
                                       __ATOMIC_RELAXED);
}
TR_DEV_FN uint32_t tr_dev_load_acquire(const uint32_t *p) {
    return __atomic_load_n(p, __ATOMIC_ACQUIRE);
}
TR_DEV_FN void tr_dev_store_release(uint32_t *p, uint32_t value) {
    __atomic_store_n(p, value, __ATOMIC_RELEASE);
}
TR_DEV_FN uint32_t tr_dev_add_release(uint32_t *p, uint32_t value) {
    return __atomic_fetch_add(p, value, __ATOMIC_RELEASE);
}
TR_DEV_FN uint32_t tr_dev_add_acq_rel(uint32_t *p, uint32_t value) {
    return __atomic_fetch_add(p, value, __ATOMIC_ACQ_REL);
}

TR_DEV_FN int64_t tr_dev_now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * (int64_t)1000000000 + now.tv_nsec;
}
TR_DEV_FN uint32_t tr_dev_cycles(void) { return (uint32_t)tr_dev_now_ns(); }

TR_DEV_FN void tr_dev_relax(void) { sched_yield(); }
TR_DEV_FN void tr_dev_nap(void) { nanosleep(&(struct timespec){.tv_nsec = 20000}, NULL); }

typedef struct tr_dev_host_block {
    tr_dev_local *local;
    void *shared;
    pthread_barrier_t barrier;
} tr_dev_host_block;

typedef struct tr_dev_host_thread {
    pthread_t handle;
    const tr_dev_launch *launch;
    void (*dispatch)(tr_dev *k);
    tr_dev_host_block *block;
    uint32_t index; /* in the grid */
    uint32_t *trapped;
} tr_dev_host_thread;

static _Thread_local const tr_dev_host_thread *tr_dev_self;

/* Threads cannot be killed, so each loop that might not end asks whether the launch has. */
TR_DEV_FN void tr_dev_trap(void) { tr_dev_store(tr_dev_self->trapped, 1); }
TR_DEV_FN bool tr_dev_has_trapped(void) { return tr_dev_load(tr_dev_self->trapped); }

TR_DEV_FN tr_dev_local *tr_dev_here(void) { return tr_dev_self->block->local; }
TR_DEV_FN int tr_dev_thread(__attribute__((unused)) tr_dev *k) {
    return (int)(tr_dev_self->index % TR_DEV_THREADS);
}
TR_DEV_FN void tr_dev_sync(__attribute__((unused)) tr_dev *k) {
    if (TR_DEV_THREADS > 1)
        pthread_barrier_wait(&tr_dev_self->block->barrier);
}
TR_DEV_FN void *tr_dev_shared(__attribute__((unused)) tr_dev *k) {
    return tr_dev_self->block->shared;
}

TR_DEV_FN void tr_dev_main(const tr_dev_launch *launch, uint32_t block, void (*dispatch)(tr_dev *));

TR_DEV_FN void *tr_dev_host_main(void *thread) {
    tr_dev_self = thread;
    tr_dev_main(tr_dev_self->launch, tr_dev_self->index / TR_DEV_THREADS, tr_dev_self->dispatch);
    return NULL;
}

/* Shared memory starts as rubbish, as it does on a GPU. */
TR_DEV_FN void *tr_dev_host_shared(size_t bytes) {
    void *memory = aligned_alloc(128, (bytes / 128 + 1) * 128);
    if (!memory)
        abort();
    return memset(memory, 0xa5, bytes);
}

/* Returns when the launch has ended, and says whether it trapped. */
TR_DEV_FN int tr_dev_host_run(const tr_dev_launch *launch, void (*dispatch)(tr_dev *),
                              size_t shared_bytes) {
    const uint32_t block_count = launch->worker_count + 1;
    tr_dev_host_block blocks[block_count];
    tr_dev_host_thread threads[block_count * TR_DEV_THREADS];
    uint32_t trapped = 0;
    for (tr_dev_host_block *b = blocks; b < blocks + block_count; b++) {
        b->local = tr_dev_host_shared(sizeof(tr_dev_local));
        b->shared = tr_dev_host_shared(shared_bytes);
        pthread_barrier_init(&b->barrier, NULL, TR_DEV_THREADS);
    }
    for (uint32_t i = 0; i < block_count * TR_DEV_THREADS; i++) {
        threads[i] = (tr_dev_host_thread){.launch = launch,
                                          .dispatch = dispatch,
                                          .block = &blocks[i / TR_DEV_THREADS],
                                          .index = i,
                                          .trapped = &trapped};
        if (pthread_create(&threads[i].handle, NULL, tr_dev_host_main, &threads[i]) != 0)
            abort();
    }
    for (uint32_t i = 0; i < block_count * TR_DEV_THREADS; i++)
        pthread_join(threads[i].handle, NULL);
    for (tr_dev_host_block *b = blocks; b < blocks + block_count; b++) {
        pthread_barrier_destroy(&b->barrier);
        free(b->local);
        free(b->shared);
    }
    return (int)trapped;
}

#define TR_DEV_DEFINE(table, names, shared_bytes)                                                  \
    static int tr_dev_start(const tr_dev_launch *launch, __attribute__((unused)) void *stream) {   \
        return tr_dev_host_run(launch, tr_dev_dispatch, shared_bytes);                             \
    }                                                                                              \
    const tr_dev_table table = {TR_DEV_FORMAT, true, names, NULL, tr_dev_start, NULL};

#endif
