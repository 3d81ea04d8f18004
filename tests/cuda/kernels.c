/* The device kernels of the cuda platform's tests, in C that nvcc takes too. */
#include "kernels.h"

#include <tilerun/device.h>

#ifdef __CUDACC__
#define IS_DEVICE_MEMORY(address) true
#define ADD_64(address, value) atomicAdd((unsigned long long *)(address), value)
#else
#include "stand_in.h"
#define IS_DEVICE_MEMORY(address) stand_in_has(address)
#define ADD_64(address, value) __atomic_fetch_add(address, value, __ATOMIC_RELAXED)
#endif

#define FOR_MY_SHARE(k, i, count)                                                                  \
    for (int64_t i = tr_dev_thread(k); (i) < (count); (i) += TR_DEV_THREADS)

TR_DEV_FN int64_t count_of(const tr_tensor *t) {
    int64_t count = 1;
    for (int d = 0; d < t->rank; d++)
        count *= t->shape[d];
    return count;
}

/* In row-major order. */
TR_DEV_FN void *element(tr_dev *k, const tr_tensor *t, int64_t index) {
    int64_t offset = 0;
    for (int d = t->rank - 1; d >= 0; index /= t->shape[d--])
        offset += index % t->shape[d] * t->stride[d];
    if (!IS_DEVICE_MEMORY(t->data))
        tr_dev_fail(k, "it was given host memory");
    return (char *)t->data + offset * tr_dev_dtype_size(t->dtype);
}

TR_DEV_FN int32_t *i32(tr_dev *k, int arg, int64_t index) {
    return (int32_t *)element(k, tr_dev_tensor(k, arg), index);
}

/* One thread, and not the one that leads the block. */
TR_DEV_FN bool is_chosen(tr_dev *k) { return tr_dev_thread(k) == 0; }

/* ---- As in harness.h ---- */

TR_DEV_FN void nothing(__attribute__((unused)) tr_dev *k) {}

TR_DEV_FN void give_up(tr_dev *k) { tr_dev_fail(k, "gave up after %d tries, 100%% %s", 3); }

TR_DEV_FN void fill(tr_dev *k) {
    FOR_MY_SHARE(k, i, count_of(tr_dev_tensor(k, 0))) { *i32(k, 0, i) = (int32_t)tr_dev_i64(k, 1); }
}

TR_DEV_FN void increment(tr_dev *k) {
    FOR_MY_SHARE(k, i, count_of(tr_dev_tensor(k, 0))) { ++*i32(k, 0, i); }
}

TR_DEV_FN void sum(tr_dev *k) {
    int32_t *parts = (int32_t *)tr_dev_shared(k), total = 0;
    FOR_MY_SHARE(k, i, count_of(tr_dev_tensor(k, 0))) { total += *i32(k, 0, i); }
    parts[tr_dev_thread(k)] = total;
    tr_dev_sync(k);
    if (!is_chosen(k))
        return;
    for (int thread = 1; thread < TR_DEV_THREADS; thread++)
        total += parts[thread];
    *i32(k, 1, 0) = total;
}

/* ---- Arguments ---- */

/* (f64 [5], i64, f64, ptr, large_struct, ...) notes them, and how many there are. */
TR_DEV_FN void note_arguments(tr_dev *k) {
    double *notes = (double *)tr_dev_tensor(k, 0)->data;
    if (!is_chosen(k))
        return;
    notes[0] = (double)tr_dev_i64(k, 1);
    notes[1] = tr_dev_f64(k, 2);
    notes[2] = (double)(uintptr_t)tr_dev_ptr(k, 3);
    notes[3] = 0;
    notes[4] = tr_dev_arg_count(k);
    for (int arg = 4; arg < tr_dev_arg_count(k); arg++)
        for (size_t i = 0; i < sizeof(large_struct) / sizeof(int32_t); i++)
            notes[3] += tr_dev_struct(k, arg, large_struct)->words[i];
}

/* ---- Blocks ---- */

/* (i32 [blocks], failing block) adds the number of blocks to each block's element. */
TR_DEV_FN void mark_block(tr_dev *k) {
    if (tr_dev_block(k) == tr_dev_i64(k, 1))
        tr_dev_fail(k, "it was told to");
    else if (is_chosen(k))
        *i32(k, 0, tr_dev_block(k)) += tr_dev_block_count(k);
}

/* (i32 [blocks], turns, absent block, whether that fails) rotates the elements left. */
TR_DEV_FN void rotate(tr_dev *k) {
    if (tr_dev_block(k) == tr_dev_i64(k, 2)) {
        if (tr_dev_i64(k, 3))
            tr_dev_fail(k, "it was told to");
        return;
    }
    for (int64_t turn = 0; turn < tr_dev_i64(k, 1); turn++) {
        const int32_t next = *i32(k, 0, (tr_dev_block(k) + 1) % tr_dev_block_count(k));
        if (!tr_dev_barrier(k))
            return;
        if (is_chosen(k))
            *i32(k, 0, tr_dev_block(k)) = next;
        if (!tr_dev_barrier(k))
            return;
    }
}

/* ---- Counters ---- */

/* (counters, value, ...) defers on each. */
TR_DEV_FN void defer(tr_dev *k) {
    FOR_MY_SHARE(k, i, count_of(tr_dev_tensor(k, 0))) {
        tr_dev_defer(k, i32(k, 0, i), (int32_t)tr_dev_i64(k, 1));
    }
}

TR_DEV_FN void defer_and_fail(tr_dev *k) {
    defer(k);
    give_up(k);
}

/* (counters, data, value) fills the data, and then adds 1 to each counter. */
TR_DEV_FN void deliver(tr_dev *k) {
    FOR_MY_SHARE(k, i, count_of(tr_dev_tensor(k, 1))) { *i32(k, 1, i) = (int32_t)tr_dev_i64(k, 2); }
    tr_dev_sync(k);
    FOR_MY_SHARE(k, i, count_of(tr_dev_tensor(k, 0))) { tr_dev_notify(k, i32(k, 0, i), TR_ADD, 1); }
}

/* (pinned i32 [2], ...) sets the first, and spins until the host sets the second. */
TR_DEV_FN void spin(tr_dev *k) {
    uint32_t *words = (uint32_t *)tr_dev_ptr(k, 0);
    if (!is_chosen(k))
        return;
    tr_dev_store_release(&words[0], 1);
    while (!tr_dev_load(&words[1]) && !tr_dev_has_trapped())
        tr_dev_nap();
}

/* ---- The random programs. The model has its own code for all of this ---- */

TR_DEV_FN uint64_t mix_bits(uint64_t x) {
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9U;
    x = (x ^ x >> 27) * 0x94d049bb133111ebU;
    return x ^ x >> 31;
}

TR_DEV_FN uint64_t hash_view(tr_dev *k, const tr_tensor *t, uint64_t hash) {
    for (int64_t i = 0, count = count_of(t); i < count; i++) {
        const uint8_t *bytes = (const uint8_t *)element(k, t, i);
        for (int64_t byte = 0; byte < tr_dev_dtype_size(t->dtype); byte++)
            hash = (hash ^ bytes[byte]) * 0x100000001b3U;
    }
    return hash;
}

/* Threads share the work out by address, so outputs may overlap. */
TR_DEV_FN uint64_t write_view(tr_dev *k, const tr_tensor *t, uint64_t hash) {
    const uint32_t own = (uint32_t)(tr_dev_block(k) * TR_DEV_THREADS + tr_dev_thread(k));
    const uint32_t all = (uint32_t)tr_dev_block_count(k) * TR_DEV_THREADS;
    for (int64_t i = 0, count = count_of(t); i < count; i++) {
        uint8_t *bytes = (uint8_t *)element(k, t, i);
        for (int64_t byte = 0; byte < tr_dev_dtype_size(t->dtype); byte++) {
            hash = hash * 6364136223846793005U + 1;
            if ((uintptr_t)&bytes[byte] % all == own)
                bytes[byte] = (uint8_t)(hash >> 56);
        }
    }
    return hash;
}

TR_DEV_FN void job(tr_dev *k) {
    const device_job *j = tr_dev_struct(k, 0, device_job);
    for (int64_t end = tr_dev_now_ns() + j->delay_us * (int64_t)1000; tr_dev_now_ns() < end;)
        tr_dev_relax();
    if (j->fails) {
        give_up(k);
        return;
    }
    uint64_t hash = mix_bits((uint64_t)tr_dev_i64(k, 1));
    for (int i = 0; i < j->count; i++)
        if (j->kinds[i] != TR_ARG_OUT)
            hash = hash_view(k, tr_dev_tensor(k, 2 + i), hash);
    hash = mix_bits(hash);
    if (is_chosen(k))
        ADD_64(j->log, hash + (uint64_t)tr_dev_block(k));
    if (!j->needs_barrier)
        tr_dev_sync(k);
    else if (!tr_dev_barrier(k))
        return;
    for (int i = 0; i < j->count; i++)
        if (j->kinds[i] != TR_ARG_IN)
            hash = write_view(k, tr_dev_tensor(k, 2 + i), hash);
}

TR_DEV_FN void await_gate(tr_dev *k) {
    if (is_chosen(k))
        tr_dev_defer(k, tr_dev_struct(k, 0, gate_handle)->gate, (int32_t)tr_dev_i64(k, 1));
}

TR_DEV_FN void raise_gate(tr_dev *k) {
    if (is_chosen(k))
        tr_dev_notify(k, (int32_t *)tr_dev_ptr(k, 0), TR_ADD, (int32_t)tr_dev_i64(k, 1));
}

#define PLAIN(X, name) X(#name, name, 0)
/* clang-format off */
#define KERNELS(X)                                                                                 \
    X("sum", sum, TR_DEV_THREADS * sizeof(int32_t)) PLAIN(X, nothing) PLAIN(X, give_up)            \
    PLAIN(X, fill) PLAIN(X, increment) PLAIN(X, note_arguments) PLAIN(X, mark_block)               \
    PLAIN(X, rotate) PLAIN(X, defer) PLAIN(X, defer_and_fail) PLAIN(X, deliver) PLAIN(X, spin)     \
    PLAIN(X, job) PLAIN(X, await_gate) PLAIN(X, raise_gate)
TR_DEV_TABLE(compiled_table, KERNELS)
/* clang-format on */

#ifdef __CUDACC__
const tr_dev_table *test_table(void) { return &compiled_table; }

void *cuda_allocate(size_t bytes, bool is_pinned) {
    void *memory;
    return (is_pinned ? cudaMallocHost(&memory, bytes) : cudaMalloc(&memory, bytes)) ? NULL
                                                                                     : memory;
}

void cuda_free(void *memory, bool is_pinned) {
    is_pinned ? cudaFreeHost(memory) : cudaFree(memory);
}
#else
const tr_dev_table *test_table(void) {
    static tr_dev_table table;
    if (!table.driver) {
        table = compiled_table;
        table.driver = &stand_in_driver;
    }
    return &table;
}

void *cuda_allocate(size_t bytes, bool is_pinned) {
    return stand_in_driver.allocate(NULL, bytes, is_pinned);
}

void cuda_free(void *memory, bool is_pinned) { stand_in_driver.free(NULL, memory, is_pinned); }
#endif
