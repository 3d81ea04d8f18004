/* Programs on windows that must do the same whether their ranks are threads or processes. Each
 * needs three ranks or more, and checks its own results. */
#ifndef TILERUN_TESTS_WINDOW_SCENARIOS_H
#define TILERUN_TESTS_WINDOW_SCENARIOS_H

#include <tilerun/comm.h>

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define NEED(condition)                                                                            \
    do {                                                                                           \
        if (!(condition))                                                                          \
            return unmet(r, TR_HERE ": " #condition);                                              \
    } while (0)
#define MUST(call) NEED((call) == TR_OK)
#define MUST_FAIL(call, status, text) NEED((call) == (status) && strstr(tr_error(r), text))
#define MUST_REFUSE(call, status, text)                                                            \
    MUST_FAIL(call, status, text);                                                                 \
    MUST_FAIL(tr_wait(r), status, text)

#define START(function, ...)                                                                       \
    MUST(tr_submit(                                                                                \
        r, &(tr_task){.kernel = &(tr_kernel){.name = #function, .fn = (function)}, __VA_ARGS__}))
#define VIEW(...) ((tr_tensor[]){__VA_ARGS__})
#define SIGNAL(name)                                                                               \
    { name, TR_I32, TR_SHAPE(1) }
#define OPEN_DOMAIN(d, ...) tr_domain_open(r, &(tr_domain_options){__VA_ARGS__}, d)

/* No scenario expects TR_ERR_FILE, so an unmet check cannot pass for a planned failure. */
static inline tr_status unmet(tr_runtime *r, const char *what) {
    char last[1024];
    snprintf(last, sizeof last, "%s", tr_error(r));
    (void)tr_wait(r);
    return tr_refuse(r, TR_ERR_FILE, "%s (last error: %s)", what, last);
}

static inline int next_rank(tr_runtime *r) { return (tr_rank(r) + 1) % tr_rank_count(r); }
static inline int last_rank(tr_runtime *r) { return tr_rank_count(r) - 1; }
static inline int previous_rank(tr_runtime *r) {
    return (tr_rank(r) + last_rank(r)) % tr_rank_count(r);
}

static inline void dawdle(void) { nanosleep(&(struct timespec){0, 5000000}, NULL); }

static inline bool is_zero(const tr_tensor *dense) {
    const char *bytes = dense->data;
    for (int64_t i = 0; i < tr_element_count(dense) * tr_dtype_size(dense->dtype); i++)
        if (bytes[i])
            return false;
    return true;
}

static inline uint32_t next_random(uint64_t *state) {
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)(*state >> 33);
}

/* ---- Kernels ---- */

static inline int32_t *signal_arg(tr_ctx *k, int index) { return tr_arg_tensor(k, index)->data; }

/* ring(signal, rank, anything...) adds 1 to that rank's signal. */
static inline void ring(tr_ctx *k) {
    tr_notify(k, tr_peer_signal(k, signal_arg(k, 0), (int)tr_arg_i64(k, 1)), TR_ADD, 1);
}

/* await_count(signal, count) */
static inline void await_count(tr_ctx *k) {
    tr_await(k, signal_arg(k, 0), TR_GE, (int32_t)tr_arg_i64(k, 1));
}

/* transfer(window view, rank, local view, kind, elements by which to shift the peer's view) */
static inline void transfer(tr_ctx *k) {
    tr_tensor far = tr_peer(k, tr_arg_tensor(k, 0), (int)tr_arg_i64(k, 1));
    far.data = (char *)far.data + tr_arg_i64(k, 4) * tr_dtype_size(far.dtype);
    const tr_tensor *local = tr_arg_tensor(k, 2);
    tr_tile *staging = tr_tile_new(k, TR_UB, far.dtype, 32, 256);
    if (tr_arg_i64(k, 3) == TR_FETCH)
        tr_fetch(k, local, &far, staging, NULL);
    else
        tr_transfer_at(k, (tr_transfer_kind)tr_arg_i64(k, 3), &far, local, staging, NULL, TR_HERE);
}

#define TRANSFER(window, rank, local, kind, shift)                                                 \
    START(transfer,                                                                                \
          TR_ARGS(tr_inout(window), tr_i64(rank), tr_inout(local), tr_i64(kind), tr_i64(shift)))

/* Waits for this rank's tasks, and then for every rank to have done so `round` times. */
static inline tr_status gather_round(tr_runtime *r, tr_domain *d, int round) {
    const tr_tensor met = tr_domain_buffer(d, "met");
    MUST(tr_wait(r));
    for (int rank = 0; rank < tr_rank_count(r); rank++)
        START(ring, TR_ARGS(tr_nodep(&met), tr_i64(rank)));
    START(await_count, TR_ARGS(tr_nodep(&met), tr_i64((int64_t)round * tr_rank_count(r))));
    return tr_wait(r);
}

/* ---- Data ---- */

/* Each round's domain may have the memory that the last one dirtied. */
static inline tr_status windows_start_zeroed(tr_runtime *r) {
    for (int round = 0; round < 4; round++) {
        tr_domain *d;
        MUST(OPEN_DOMAIN(&d, TR_BUFFERS({"odd", TR_U8, TR_SHAPE(3)}, {"none", TR_F64, TR_SHAPE(0)},
                                        {"grid", TR_F32, TR_SHAPE(70, 33)}, SIGNAL("met"))));
        const tr_tensor odd = tr_domain_buffer(d, "odd"), grid = tr_domain_buffer(d, "grid");
        NEED(grid.dtype == TR_F32 && grid.rank == 2 && grid.shape[0] == 70 && grid.stride[0] == 33);
        NEED((uintptr_t)odd.data % 64 == 0 && (uintptr_t)grid.data % 64 == 0);
        NEED(tr_valid(VIEW(tr_domain_buffer(d, "none")), NULL, 0));
        NEED(is_zero(&odd) && is_zero(&grid));
        memset(odd.data, 0xff, 3);
        memset(grid.data, 0xff, sizeof(float[70][33]));
        MUST(gather_round(r, d, 1));
        tr_domain_close(r, d);
    }
    return TR_OK;
}

enum { PLANES = 3, ROWS = 9, COLUMNS = 40, CELLS = PLANES * ROWS * COLUMNS };

/* Some box of the array, stepped, and perhaps transposed or backwards. */
static inline tr_tensor random_view(tr_tensor t, uint64_t seed) {
    for (int dim = 0; dim < 3; dim++) {
        const int64_t begin = next_random(&seed) % t.shape[dim];
        const int64_t end = begin + 1 + next_random(&seed) % (t.shape[dim] - begin);
        if (next_random(&seed) % 3)
            t = tr_slice_step(t, dim, begin, end, 1 + next_random(&seed) % 2);
    }
    if (next_random(&seed) % 4 == 0) {
        t.data = (int32_t *)t.data + (t.shape[1] - 1) * t.stride[1];
        t.stride[1] = -t.stride[1];
    }
    return next_random(&seed) % 4 ? t : tr_transpose(t, 0, 2);
}

static inline int32_t *element(const tr_tensor *t, int64_t i) {
    return (int32_t *)t->data + i / (t->shape[1] * t->shape[2]) * t->stride[0] +
           i / t->shape[2] % t->shape[1] * t->stride[1] + i % t->shape[2] * t->stride[2];
}

/* Each rank works on the next one's window, and does the same to a model with plain loops. */
static inline tr_status strided_transfers_match_a_model(tr_runtime *r) {
    int32_t model[CELLS] = {0}, mine[2 * CELLS];
    const tr_shape shape = TR_SHAPE(PLANES, ROWS, COLUMNS);
    tr_domain *d;
    MUST(OPEN_DOMAIN(&d, TR_BUFFERS({"box", TR_I32, shape})));
    uint64_t state = 1 + (uint64_t)tr_rank(r);
    for (int step = 0; step <= 40; step++) {
        const uint64_t seed = next_random(&state);
        const int kind = step < 40 ? (int)(next_random(&state) % 3) : TR_FETCH;
        tr_tensor far = tr_domain_buffer(d, "box"), twin = tr_wrap(model, TR_I32, shape);
        if (step < 40) {
            far = random_view(far, seed);
            twin = random_view(twin, seed);
        }
        const int64_t gap = 1 + step % 2, *n = far.shape;
        const tr_tensor local = tr_wrap_strided(mine, TR_I32, TR_SHAPE(n[0], n[1], n[2]),
                                                TR_SHAPE(n[1] * n[2] * gap, n[2] * gap, gap));
        for (int i = 0; i < 2 * CELLS; i++)
            mine[i] = (int32_t)(next_random(&state) % 100000);
        TRANSFER(&far, next_rank(r), &local, kind, 0);
        MUST(tr_wait(r));
        for (int64_t i = 0; i < tr_element_count(&far); i++) {
            if (kind == TR_FETCH)
                NEED(*element(&local, i) == *element(&twin, i));
            else
                *element(&twin, i) =
                    *element(&local, i) + (kind == TR_PUT ? 0 : *element(&twin, i));
        }
    }
    return TR_OK;
}

static inline void put_and_ring(tr_ctx *k) {
    transfer(k);
    tr_notify(k, tr_peer_signal(k, signal_arg(k, 5), (int)tr_arg_i64(k, 1)), TR_SET, 1);
}

/* It is too large to cross between nodes in one piece. */
static inline tr_status a_signal_follows_a_large_put(tr_runtime *r) {
    enum { LARGE_ROWS = 601, LARGE_COLUMNS = 1001, COUNT = LARGE_ROWS * LARGE_COLUMNS };
    const tr_shape shape = TR_SHAPE(LARGE_ROWS, LARGE_COLUMNS);
    tr_domain *d;
    MUST(OPEN_DOMAIN(&d, TR_BUFFERS({"data", TR_I32, shape}, SIGNAL("full"))));
    const tr_tensor data = tr_domain_buffer(d, "data"), full = tr_domain_buffer(d, "full");
    const tr_tensor local = tr_new(r, TR_I32, shape);
    int32_t *values = malloc(sizeof(int32_t[COUNT]));
    for (int i = 0; values && i < COUNT; i++)
        values[i] = i * 16 + tr_rank(r);
    const tr_status status = tr_write(r, &local, values);
    free(values);
    MUST(status);
    START(put_and_ring, TR_ARGS(tr_nodep(&data), tr_i64(next_rank(r)), tr_in(&local),
                                tr_i64(TR_PUT), tr_i64(0), tr_nodep(&full)));
    START(await_count, TR_ARGS(tr_nodep(&full), tr_i64(1)));
    MUST(tr_wait(r));
    for (int i = COUNT - 1; i >= 0; i--)
        NEED(((const int32_t *)data.data)[i] == i * 16 + previous_rank(r));
    return TR_OK;
}

/* Rank 0, its neighbours and ranks on other nodes all add to the same elements at once. */
static inline tr_status adds_of_every_dtype_all_count(tr_runtime *r) {
    enum { ELEMENTS = 37, TIMES = 3 };
    tr_window_buffer buffers[TR_U64 + 1] = {SIGNAL("met")};
    for (tr_dtype dtype = TR_F32; dtype <= TR_U64; dtype++)
        buffers[dtype] = (tr_window_buffer){tr_dtype_name(dtype), dtype, TR_SHAPE(1, ELEMENTS)};
    tr_domain *d;
    MUST(OPEN_DOMAIN(&d, .buffers = buffers, .buffer_count = TR_U64 + 1));
    bool is_added[TR_U64 + 1] = {false};
    for (tr_dtype dtype = TR_F32; dtype <= TR_U64; dtype++) {
        uint64_t addends[ELEMENTS];
        for (int i = 0; i < ELEMENTS; i++)
            tr_from_double(dtype, (char *)addends + i * tr_dtype_size(dtype), i % 3);
        const tr_tensor sums = tr_domain_buffer(d, tr_dtype_name(dtype));
        const tr_tensor local = tr_wrap(addends, dtype, TR_SHAPE(1, ELEMENTS));
        for (int time = 0; time < TIMES; time++)
            TRANSFER(&sums, 0, &local, TR_PUT_ADD, 0);
        is_added[dtype] = tr_wait(r) == TR_OK;
        NEED(is_added[dtype] || strstr(tr_error(r), tr_dtype_name(dtype)));
    }
    NEED(is_added[TR_F32] && is_added[TR_F16] && is_added[TR_BF16] && is_added[TR_I32]);
    MUST(gather_round(r, d, 1));
    for (tr_dtype dtype = TR_F32; dtype <= TR_U64; dtype++) {
        const char *sums = tr_domain_buffer(d, tr_dtype_name(dtype)).data;
        const int times = tr_rank(r) == 0 && is_added[dtype] ? TIMES * tr_rank_count(r) : 0;
        for (int i = 0; i < ELEMENTS; i++)
            NEED(tr_to_double(dtype, sums + i * tr_dtype_size(dtype)) == i % 3 * times);
    }
    return TR_OK;
}

static inline tr_status notifies_from_many_threads_all_count(tr_runtime *r) {
    enum { BLOCKS = 50 };
    tr_domain *d;
    MUST(OPEN_DOMAIN(&d, TR_BUFFERS(SIGNAL("count"), SIGNAL("met"))));
    const tr_tensor count = tr_domain_buffer(d, "count");
    for (int rank = 0; rank < tr_rank_count(r); rank++)
        START(ring, TR_ARGS(tr_nodep(&count), tr_i64(rank)), .blocks = BLOCKS);
    MUST(gather_round(r, d, 1));
    NEED(*(const int32_t *)count.data == BLOCKS * tr_rank_count(r));
    return TR_OK;
}

/* exchange(slot, full, free, what came) moves one value round the ring by store and load. */
static inline void exchange(tr_ctx *k) {
    const int me = tr_my_rank(k), size = tr_my_rank_count(k), round = (int)tr_arg_i64(k, 4);
    const tr_tensor next = tr_peer(k, tr_arg_tensor(k, 0), (me + 1) % size);
    tr_tile *tile = tr_tile_new(k, TR_UB, TR_I32, 1, 8);
    tr_fill(k, tile, 100 * round + me);
    tr_await(k, signal_arg(k, 2), TR_GE, round - 1);
    tr_store(k, &next, 0, 0, tile);
    tr_notify(k, tr_peer_signal(k, signal_arg(k, 1), (me + 1) % size), TR_SET, round);
    tr_await(k, signal_arg(k, 1), TR_GE, round);
    tr_load(k, tile, tr_arg_tensor(k, 0), 0, 0);
    tr_store(k, tr_arg_tensor(k, 3), 0, 0, tile);
    tr_notify(k, tr_peer_signal(k, signal_arg(k, 2), (me + size - 1) % size), TR_ADD, 1);
}

/* One rank is late to open, so the others signal before it has set up, and late again later. */
static inline tr_status each_round_reads_its_own_data(tr_runtime *r) {
    enum { ROUNDS = 20 };
    int32_t came[ROUNDS][8];
    if (tr_rank(r) == 1)
        dawdle();
    tr_domain *d;
    MUST(OPEN_DOMAIN(&d,
                     TR_BUFFERS({"slot", TR_I32, TR_SHAPE(1, 8)}, SIGNAL("full"), SIGNAL("free"))));
    for (int round = 1; round <= ROUNDS; round++) {
        if (tr_rank(r) == 1 && round == 7)
            dawdle();
        START(exchange, TR_ARGS(tr_inout(VIEW(tr_domain_buffer(d, "slot"))),
                                tr_nodep(VIEW(tr_domain_buffer(d, "full"))),
                                tr_nodep(VIEW(tr_domain_buffer(d, "free"))),
                                tr_out(VIEW(tr_wrap(came[round - 1], TR_I32, TR_SHAPE(1, 8)))),
                                tr_i64(round)));
    }
    MUST(tr_wait(r));
    for (int round = 1; round <= ROUNDS; round++)
        NEED(came[round - 1][7] == 100 * round + previous_rank(r));
    return TR_OK;
}

/* Rank 0 calls nothing at all until the others' signals and data have reached it. */
static inline tr_status a_busy_rank_is_reached(tr_runtime *r) {
    int32_t value = 7 + tr_rank(r);
    tr_domain *d;
    MUST(OPEN_DOMAIN(&d, TR_BUFFERS({"data", TR_I32, TR_SHAPE(1)}, SIGNAL("full"))));
    const tr_tensor data = tr_domain_buffer(d, "data"), full = tr_domain_buffer(d, "full");
    if (tr_rank(r) == last_rank(r))
        START(put_and_ring,
              TR_ARGS(tr_nodep(&data), tr_i64(0), tr_in(VIEW(tr_wrap(&value, TR_I32, TR_SHAPE(1)))),
                      tr_i64(TR_PUT), tr_i64(0), tr_nodep(&full)));
    while (tr_rank(r) == 0 && !__atomic_load_n((int32_t *)full.data, __ATOMIC_ACQUIRE))
        dawdle();
    NEED(*(const int32_t *)data.data == (tr_rank(r) == 0 ? 7 + last_rank(r) : 0));
    return tr_wait(r);
}

/* ---- Opening and closing ---- */

/* Each rank is in two domains, one with each neighbour, and there is one of itself alone. */
static inline tr_status subsets_are_apart(tr_runtime *r) {
    const int me = tr_rank(r), size = tr_rank_count(r);
    tr_domain *with_next = NULL, *with_previous = NULL, *alone;
    for (int first = 0; first < size; first++)
        if (first == me || first == previous_rank(r))
            MUST(OPEN_DOMAIN(first == me ? &with_next : &with_previous, TR_BUFFERS(SIGNAL("count")),
                             TR_RANKS((first + 1) % size, first)));
    MUST(OPEN_DOMAIN(&alone, TR_BUFFERS(SIGNAL("count")), TR_RANKS(me)));
    const tr_tensor ahead = tr_domain_buffer(with_next, "count");
    const tr_tensor behind = tr_domain_buffer(with_previous, "count");
    const tr_tensor own = tr_domain_buffer(alone, "count");
    START(ring, TR_ARGS(tr_nodep(&ahead), tr_i64(next_rank(r))));
    START(ring, TR_ARGS(tr_nodep(&own), tr_i64(me)), .blocks = 2);
    START(await_count, TR_ARGS(tr_nodep(&behind), tr_i64(1)));
    MUST(tr_wait(r));
    NEED(*(int32_t *)ahead.data == 0 && *(int32_t *)behind.data == 1 && *(int32_t *)own.data == 2);
    START(ring, TR_ARGS(tr_nodep(&ahead), tr_i64(previous_rank(r))));
    MUST_FAIL(tr_wait(r), TR_ERR_KERNEL, "is not in the domain of ranks");
    return TR_OK;
}

/* Rank 0 closes, and says so through another domain. Only then do the others use its window. */
static inline tr_status a_closed_window_outlasts_its_users(tr_runtime *r) {
    int32_t value = 0;
    tr_domain *d, *lasting, *later;
    MUST(OPEN_DOMAIN(&lasting, TR_BUFFERS(SIGNAL("met"))));
    MUST(OPEN_DOMAIN(&d, TR_BUFFERS({"data", TR_I32, TR_SHAPE(2)})));
    const tr_tensor data = tr_domain_buffer(d, "data");
    *(int32_t *)data.data = 42;
    if (tr_rank(r) == 0)
        tr_domain_close(r, d);
    MUST(OPEN_DOMAIN(&later, TR_BUFFERS({"data", TR_I32, TR_SHAPE(2)})));
    MUST(gather_round(r, lasting, 1));
    if (tr_rank(r) == last_rank(r)) {
        const tr_tensor cell = tr_wrap(&value, TR_I32, TR_SHAPE(1));
        TRANSFER(VIEW(tr_slice(data, 0, 0, 1)), 0, &cell, TR_FETCH, 0);
        TRANSFER(VIEW(tr_slice(data, 0, 1, 2)), 0, &cell, TR_PUT, 0);
        MUST(tr_wait(r));
        NEED(value == 42);
    }
    MUST(gather_round(r, lasting, 2));
    NEED(is_zero(VIEW(tr_domain_buffer(later, "data"))));
    return TR_OK;
}

/* ---- Mistakes ---- */

/* stray(signal, rank, offset, waits) */
static inline void stray(tr_ctx *k) {
    int32_t *signal = tr_peer_signal(k, signal_arg(k, 0), (int)tr_arg_i64(k, 1)) + tr_arg_i64(k, 2);
    if (tr_arg_i64(k, 3))
        tr_await(k, signal, TR_GE, 0);
    else
        tr_notify(k, signal, TR_SET, 1);
}

/* stray_store(view, rank, offset) */
static inline void stray_store(tr_ctx *k) {
    tr_tensor far = tr_peer(k, tr_arg_tensor(k, 0), (int)tr_arg_i64(k, 1));
    far.data = (int32_t *)far.data + tr_arg_i64(k, 2);
    tr_tile *tile = tr_tile_new(k, TR_UB, TR_I32, 1, 32);
    tr_fill(k, tile, 1);
    tr_store(k, &far, 0, 0, tile);
}

static inline tr_status stray_accesses_write_nothing(tr_runtime *r) {
    int32_t ones[32];
    memset(ones, 1, sizeof ones);
    tr_domain *d;
    MUST(OPEN_DOMAIN(&d, TR_BUFFERS({"a", TR_I32, TR_SHAPE(1, 32)}, {"b", TR_I32, TR_SHAPE(1, 32)},
                                    SIGNAL("met"))));
    const tr_tensor a = tr_domain_buffer(d, "a"), b = tr_domain_buffer(d, "b");
    const tr_tensor local = tr_wrap(ones, TR_I32, TR_SHAPE(1, 32));
    const int next = next_rank(r), shifts[] = {1, 31, -1, -32, -5000, 96, 5000};
    for (size_t i = 0; i < sizeof shifts / sizeof *shifts; i++) {
        for (int kind = TR_PUT; kind <= TR_FETCH; kind++) {
            TRANSFER(&a, next, &local, kind, shifts[i]);
            MUST_FAIL(tr_wait(r), TR_ERR_KERNEL, "window \"");
        }
        START(stray_store, TR_ARGS(tr_nodep(&a), tr_i64(next), tr_i64(shifts[i])));
        MUST_FAIL(tr_wait(r), TR_ERR_KERNEL, "window \"");
    }
    const int bad_ranks[] = {-1, tr_rank_count(r), INT32_MAX, INT32_MIN};
    for (size_t i = 0; i < sizeof bad_ranks / sizeof *bad_ranks; i++) {
        TRANSFER(&a, bad_ranks[i], &local, TR_PUT, 0);
        MUST_FAIL(tr_wait(r), TR_ERR_KERNEL, "there is no rank");
        START(ring, TR_ARGS(tr_nodep(&a), tr_i64(bad_ranks[i])));
        MUST_FAIL(tr_wait(r), TR_ERR_KERNEL, "there is no rank");
    }
    TRANSFER(&local, next, &local, TR_PUT, 0);
    MUST_FAIL(tr_wait(r), TR_ERR_KERNEL, "in no window");
    TRANSFER(VIEW(tr_wrap(b.data, TR_I32, TR_SHAPE(1, 33))), next, &local, TR_PUT, 0);
    MUST_FAIL(tr_wait(r), TR_ERR_KERNEL, "window \"b\" bytes 0..131");
    START(stray, TR_ARGS(tr_nodep(&a), tr_i64(next), tr_i64(-1), tr_i64(false)));
    MUST_FAIL(tr_wait(r), TR_ERR_KERNEL, "window \"a\" bytes -4..-1");
    START(stray, TR_ARGS(tr_nodep(&a), tr_i64(next), tr_i64(0), tr_i64(true)));
    MUST_FAIL(tr_wait(r), TR_ERR_KERNEL, "only its own signals");
    tr_raise(r, (int32_t *)a.data - 1, TR_SET, 1);
    MUST_FAIL(tr_wait(r), TR_ERR_ARGUMENT, "outside its window");
    MUST(gather_round(r, d, 1));
    NEED(is_zero(&a) && is_zero(&b) && ones[0] == 0x01010101 && ones[31] == 0x01010101);
    return TR_OK;
}

static inline tr_status open_and_meet(tr_runtime *r, const tr_domain_options *options) {
    tr_domain *d;
    const tr_status status = tr_domain_open(r, options, &d);
    if (status != TR_OK)
        return status;
    START(await_count, TR_ARGS(tr_nodep(VIEW(tr_domain_buffer(d, "met"))), tr_i64(1)));
    return tr_wait(r);
}

static inline tr_status shapes_differ(tr_runtime *r) {
    const tr_window_buffer x = {"x", TR_F32, tr_rank(r) == 1 ? TR_SHAPE(4, 8) : TR_SHAPE(8, 4)};
    return open_and_meet(r, &(tr_domain_options){TR_BUFFERS(SIGNAL("met"), x)});
}

static inline tr_status members_differ(tr_runtime *r) {
    const int ranks[] = {0, 1};
    return open_and_meet(r, &(tr_domain_options){TR_BUFFERS(SIGNAL("met")), .ranks = ranks,
                                                 .rank_count = tr_rank(r) == 0 ? 2 : 0});
}

static inline tr_status one_fails_before_opening(tr_runtime *r) {
    if (tr_rank(r) == last_rank(r))
        return tr_refuse(r, TR_ERR_STATE, "no input file");
    const tr_status status = open_and_meet(r, &(tr_domain_options){TR_BUFFERS(SIGNAL("met"))});
    MUST_FAIL(status, TR_ERR_PEER, "no input file");
    return status;
}

static inline void break_down(tr_ctx *k) { tr_fail(k, "broke down"); }

static inline tr_status one_fails_while_others_wait(tr_runtime *r) {
    tr_domain *d;
    MUST(OPEN_DOMAIN(&d, TR_BUFFERS(SIGNAL("met"))));
    if (tr_rank(r) == last_rank(r)) {
        dawdle();
        START(break_down, .arg_count = 0);
        return tr_wait(r);
    }
    START(await_count, TR_ARGS(tr_nodep(VIEW(tr_domain_buffer(d, "met"))), tr_i64(1)));
    return tr_wait(r);
}

static inline void poll_signal(tr_ctx *k) {
    while (!tr_test(k, signal_arg(k, 0), TR_GE, 1))
        sched_yield();
}

static inline tr_status one_fails_while_others_poll(tr_runtime *r) {
    tr_domain *d;
    MUST(OPEN_DOMAIN(&d, TR_BUFFERS(SIGNAL("met"))));
    if (tr_rank(r) == 0)
        START(break_down, .arg_count = 0);
    else
        START(poll_signal, TR_ARGS(tr_nodep(VIEW(tr_domain_buffer(d, "met")))));
    return tr_wait(r);
}

static inline tr_status one_waits_for_ranks_that_have_ended(tr_runtime *r) {
    tr_domain *d;
    MUST(OPEN_DOMAIN(&d, TR_BUFFERS(SIGNAL("met"))));
    if (tr_rank(r) == 0)
        START(await_count, TR_ARGS(tr_nodep(VIEW(tr_domain_buffer(d, "met"))), tr_i64(1)));
    return tr_wait(r);
}

/* ---- The list ---- */

typedef struct scenario {
    const char *name;
    tr_status (*run)(tr_runtime *r);
    const char *text; /* that the run's message must contain */
    tr_status status;
    bool needs_real_time;
} scenario;

#define SCENARIO(function, ...)                                                                    \
    { .name = #function, .run = function, __VA_ARGS__ }

static const scenario scenarios[] = {
    SCENARIO(windows_start_zeroed, ""),
    SCENARIO(strided_transfers_match_a_model, ""),
    SCENARIO(a_signal_follows_a_large_put, ""),
    SCENARIO(adds_of_every_dtype_all_count, ""),
    SCENARIO(notifies_from_many_threads_all_count, ""),
    SCENARIO(a_busy_rank_is_reached, "", .needs_real_time = true),
    SCENARIO(subsets_are_apart, ""),
    SCENARIO(a_closed_window_outlasts_its_users, ""),
    SCENARIO(stray_accesses_write_nothing, ""),
    SCENARIO(shapes_differ, "\"x\" f32[4, 8]", TR_ERR_ARGUMENT),
    SCENARIO(members_differ, "opens one of ranks 0, 1 with", TR_ERR_ARGUMENT),
    SCENARIO(one_fails_before_opening, "no input file", TR_ERR_STATE),
    SCENARIO(one_fails_while_others_wait, "broke down", TR_ERR_KERNEL),
    SCENARIO(one_fails_while_others_poll, "broke down", TR_ERR_KERNEL, .needs_real_time = true),
    SCENARIO(one_waits_for_ranks_that_have_ended, "await_count", TR_ERR_HANG),
    /* Last, to show that the failures leave nothing behind. */
    SCENARIO(each_round_reads_its_own_data, ""),
};

enum { SCENARIO_COUNT = sizeof scenarios / sizeof *scenarios };

static inline tr_status run_scenario_rank(tr_runtime *r, void *s) {
    return ((const scenario *)s)->run(r);
}

/* Prints what is wrong, if anything. */
static inline bool scenario_passes(const scenario *s, const tr_options *options) {
    const tr_status status = tr_run_ranks(options, run_scenario_rank, (void *)s);
    if (status == s->status && strstr(tr_error(NULL), s->text))
        return true;
    fprintf(stderr, "%s: wanted status %d \"%s\", got %d \"%s\"\n", s->name, s->status, s->text,
            status, tr_error(NULL));
    return false;
}

#endif
