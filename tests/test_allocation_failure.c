/* Makes each allocation of a scenario fail in turn. The run must end in TR_ERR_MEMORY or in the
 * right result, no task may see wrong data, nothing may leak, and the runtime must work again.
 *
 * The scenarios check no status until the end, as a hurried user would not. */
#include "recorded.h"

#include <tilerun/comm.h>
#include <tilerun/fifo.h>
#include <tilerun/sync.h>
#include <tilerun/tile.h>

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/mman.h>

/* ---- The linker sends the library's calls here ---- */

static _Atomic long attempts, first_refused, last_refused; /* attempts count from 1 */
static _Atomic long held;                                  /* blocks, mappings and threads */

static bool refuses(void) {
    long attempt = ++attempts;
    bool is_refused = attempt >= first_refused && attempt <= last_refused;
    if (is_refused)
        errno = ENOMEM;
    return is_refused;
}

#define WRAP(type, name, ...)                                                                      \
    type __real_##name(__VA_ARGS__);                                                               \
    type __wrap_##name(__VA_ARGS__);                                                               \
    type __wrap_##name(__VA_ARGS__)

static void *counted(void *block) {
    held += block != NULL;
    return block;
}

WRAP(void *, malloc, size_t size) { return refuses() ? NULL : counted(__real_malloc(size)); }
WRAP(void *, calloc, size_t n, size_t size) {
    return refuses() ? NULL : counted(__real_calloc(n, size));
}
WRAP(void *, aligned_alloc, size_t alignment, size_t size) {
    return refuses() ? NULL : counted(__real_aligned_alloc(alignment, size));
}
WRAP(void *, realloc, void *old, size_t size) {
    return refuses() ? NULL : old ? __real_realloc(old, size) : counted(__real_realloc(old, size));
}
WRAP(char *, strdup, const char *text) { return refuses() ? NULL : counted(__real_strdup(text)); }
WRAP(void, free, void *block) {
    held -= block != NULL;
    __real_free(block);
}
WRAP(void *, mmap, void *at, size_t size, int access, int flags, int file, off_t offset) {
    return refuses() ? MAP_FAILED : counted(__real_mmap(at, size, access, flags, file, offset));
}
WRAP(int, mprotect, void *at, size_t size, int access) {
    return refuses() ? -1 : __real_mprotect(at, size, access);
}
WRAP(int, munmap, void *at, size_t size) {
    held--;
    return __real_munmap(at, size);
}
WRAP(int, pthread_create, pthread_t *thread, const pthread_attr_t *how, void *(*fn)(void *),
     void *argument) {
    int error = refuses() ? EAGAIN : __real_pthread_create(thread, how, fn, argument);
    held += error == 0;
    return error;
}
WRAP(int, pthread_join, pthread_t thread, void **result) {
    held--;
    return __real_pthread_join(thread, result);
}

/* ---- Tasks that know what they should find ---- */

enum { ROWS = 32, COLUMNS = 32 };
static int32_t data[ROWS][COLUMNS], model[ROWS][COLUMNS];
static int32_t gate, planned, ran, misled;
static tr_tensor matrix;

static int32_t total_of(const tr_tensor *t) {
    int32_t total = 0;
    FOR_ELEMENTS(w, t) { total += *i32_at(t, w); }
    return total;
}

/* check(tensor, its total, whether to increment it) */
static void check(tr_ctx *k) {
    tr_notify(k, &misled, TR_ADD, total_of(tr_arg_tensor(k, 0)) != tr_arg_i64(k, 1));
    tr_notify(k, &ran, TR_ADD, 1);
    if (tr_arg_i64(k, 2))
        increment(k);
}

/* Takes the step in the model, and returns the total that the task should find. */
static int32_t plan(tr_tensor view, bool writes) {
    view.data = (char *)model + ((char *)view.data - (char *)data);
    int32_t total = total_of(&view);
    FOR_ELEMENTS(w, &view) { *i32_at(&view, w) += writes; }
    planned++;
    return total;
}

static void step(tr_tensor view, bool writes, tr_task_id after) {
    TRY(check,
        TR_ARGS(writes ? tr_inout(&view) : tr_in(&view), tr_i64(plan(view, writes)),
                tr_i64(writes)),
        TR_AFTER(after));
}

static tr_task_id start_slow_task(void) {
    tr_task_id id = 0;
    TRY(hold, TR_ARGS(tr_ptr(&gate)), .id = &id);
    return id;
}

static void through_new_tensor(int length, tr_task_id after) {
    tr_tensor t = tr_new(rt, TR_I32, TR_SHAPE(length));
    TRY(fill, TR_ARGS(tr_out(&t), tr_i64(2)));
    TRY(check, TR_ARGS(tr_in(&t), tr_i64(2 * length), tr_i64(false)), TR_AFTER(after));
}

/* ---- Scenarios ---- */

/* The window grows, with long lists of readers and of predecessors, and a large call. */
static void crowded_window(void) {
    static const char large[TR_MAX_STRUCT_BYTES];
    tr_tensor row = tr_select(matrix, 0, 0);
    step(row, true, start_slow_task());
    for (int i = 0; i < 40; i++)
        step(row, false, 0);
    step(row, true, 0);
    TRY(check, TR_ARGS(tr_inout(&row), tr_i64(plan(row, true)), tr_i64(true), tr_struct(&large)));
    step(matrix, true, 0);
}

static void many_segments_of_slots(void) {
    tr_task_id slow = start_slow_task();
    for (int i = 0; i < 4200; i++)
        step(box(matrix, 0, 1, 0, 1), true, slow);
}

/* Tiles form a tiling, which a stranger breaks up. */
static void tiles_and_a_stranger(void) {
    tr_task_id slow = start_slow_task();
    for (int i = 0; i < 300; i++)
        step(box(matrix, i / COLUMNS, 1, i % COLUMNS, 1), true, i % 8 ? 0 : slow);
    step(box(matrix, 0, ROWS, 0, 2), true, 0);
    step(box(matrix, 3, 1, 0, 1), true, 0);
}

static void many_layouts(void) {
    for (int i = 0; i < 140; i++)
        step(tr_wrap_strided(&data[0][i % 4], TR_I32, TR_SHAPE(1), TR_SHAPE(i)), true, 0);
}

static void nested_scopes(void) {
    tr_task_id slow = start_slow_task();
    for (int i = 0; i < 24; i++) {
        int depth = 0;
        while (depth <= i % 6 && tr_scope_begin(rt) == TR_OK)
            depth++;
        through_new_tensor(16 << i % 3, i < 20 ? slow : 0);
        planned++;
        while (depth-- > 0)
            tr_scope_end(rt);
    }
}

static void blocked_kernels(void) {
    static int32_t met;
    met = 0;
    TRY(meet, TR_ARGS(tr_ptr(&met), tr_i64(8), tr_out(&matrix)), .blocks = 6, .sync_start = true);
    TRY(meet, TR_ARGS(tr_ptr(&met), tr_i64(8)), .blocks = 2);
    step(matrix, true, 0);
}

static void use_tile(tr_ctx *k) {
    tr_tile_new(k, TR_UB, TR_F32, 8, 8);
    tr_barrier(k);
}

static void tile_buffers(void) {
    TRY(use_tile, TR_ARGS(tr_out(&matrix)), .blocks = 3);
    step(matrix, true, 0);
}

static const tr_fifo to_cube = {.to = TR_CUBE, .dtype = TR_F32, .rows = 16, .cols = 16};

static void push_tile(tr_ctx *k) {
    tr_tile *tile = tr_tile_new(k, TR_UB, TR_F32, 16, 16);
    tr_fill(k, tile, 1);
    tr_push(k, &to_cube, tile);
}

static void pop_tile(tr_ctx *k) {
    tr_pop(k, &to_cube, tr_tile_new(k, TR_L1, TR_F32, 16, 16));
    tr_free(k, &to_cube);
}

static void mix_with_a_fifo(void) {
    static const tr_kernel cube = {.fn = pop_tile, .core = TR_CUBE}, vector = {.fn = push_tile};
    tr_submit(rt, &(tr_task){TR_MIX(&cube, &vector), .blocks = 3, TR_ARGS(tr_out(&matrix))});
    step(matrix, true, 0);
}

/* Enough flags, regions and cached stores for each of the checker's lists to grow. */
static void use_pipes(tr_ctx *k) {
    const tr_tensor *scratch = tr_arg_tensor(k, 0);
    tr_tile *x = tr_tile_place(k, TR_UB, TR_F32, 1, 128, TR_ROW_MAJOR, 0);
    for (int i = 0; i < 64; i += 2) {
        tr_set(k, x, 0, i, 1);
        tr_store_scalar(k, scratch, 0, i, 1);
    }
    tr_set_flag(k, TR_PIPE_S, TR_PIPE_V, 0);
    tr_wait_flag(k, TR_PIPE_S, TR_PIPE_V, 0);
    tr_flush_all(k);
}

static void checked_pipes(void) {
    static float scratch[64];
    tr_submit(rt, &(tr_task){.kernel = &(tr_kernel){.fn = use_pipes, .manual_sync = true},
                             TR_ARGS(tr_out(REF(tr_wrap(scratch, TR_F32, TR_SHAPE(64)))))});
}

static void reads_and_writes(void) {
    for (int i = 0; i < 4; i++) {
        int32_t seen[2] = {0};
        step(tr_select(matrix, 0, i), true, 0);
        if (tr_read(rt, REF(box(matrix, i, 1, i, 2)), seen) == TR_OK)
            assert_memory_equal(seen, &model[i][i], sizeof seen);
        model[i][i] = 50;
        tr_write(rt, REF(tr_wrap(&data[i][i], TR_U32, TR_SHAPE(1))), &model[i][i]);
        step(tr_select(matrix, 1, i), false, 0);
    }
}

/* The runtime must remember failed tasks, which takes memory too. */
static void failures(void) {
    tr_tensor row = tr_select(matrix, 0, 0);
    TRY(give_up, TR_ARGS(tr_out(&row)));
    for (int i = 0; i < 80; i++) {
        TRY(count, TR_ARGS(tr_ptr(&misled), tr_in(&row)));
        step(tr_select(matrix, 0, 1), true, 0);
    }
    through_new_tensor(4, 0);
    planned++;
}

static int32_t replaying;

static void check_replaying(tr_ctx *k) { tr_notify(k, &misled, TR_ADD, !peek(&replaying)); }

static void record_and_replay(void) {
    tr_tensor rows[] = {tr_select(matrix, 0, 0), tr_select(matrix, 0, 1)};
    tr_tensor fixed = tr_select(matrix, 0, 2);
    tr_graph *graph;
    replaying = 0;
    step(matrix, true, 0);
    tr_record_begin(rt, TR_PARAMS(tr_inout(rows), tr_i64(0)));
    for (int i = 0; i < 4; i++)
        TRY(nothing, TR_ARGS(tr_param(1)));
    TRY(check, TR_ARGS(tr_inout(rows), tr_param(1), tr_i64(true)));
    for (int i = 0; i < 300; i++)
        TRY(check,
            TR_ARGS(tr_in(REF(tr_slice(fixed, 0, i % 6, i % 6 + 2))), tr_i64(2), tr_i64(false)),
            TR_WHEN(CELL(data), TR_GT, 0));
    TRY(check_replaying, NO_ARGS);
    tr_scope_begin(rt);
    through_new_tensor(8, 0);
    tr_scope_end(rt);
    if (tr_record_end(rt, &graph) == TR_OK)
        tr_raise(rt, &replaying, TR_SET, 1);
    start_slow_task();
    for (int i = 0; i < 3; i++) {
        tr_replay(rt, graph, TR_PARAMS(tr_inout(rows + i % 2), tr_i64(plan(rows[i % 2], true))));
        planned += 301;
    }
    step(matrix, true, 0);
    tr_raise(rt, &gate, TR_SET, 1);
    tr_graph_free(rt, graph);
}

/* ---- The driver ---- */

static void run(void (*scenario)(void), tr_status usual) {
    matrix = tr_wrap(data, TR_I32, TR_SHAPE(ROWS, COLUMNS));
    memset(data, 0, sizeof data);
    memset(model, 0, sizeof model);
    gate = planned = ran = misled = 0;
    scenario();
    tr_raise(rt, &gate, TR_SET, 1);
    tr_status status = tr_wait(rt);
    bool refused = last_refused && attempts >= first_refused;
    REQUIRE(misled == 0, "refusing %ld: %d tasks saw wrong data", first_refused, misled);
    REQUIRE(status == usual || (refused && status == TR_ERR_MEMORY && *tr_error(rt)),
            "refusing %ld: status %d \"%s\"", first_refused, status, tr_error(rt));
    if (status == TR_OK || !refused)
        REQUIRE(ran == planned && !memcmp(data, model, sizeof data),
                "refusing %ld: no error, yet %d of %d tasks ran", first_refused, ran, planned);
}

/* Returns whether the scenario got as far as the allocation to refuse. */
static bool run_refusing(long first, long last, tr_options options, void (*scenario)(void),
                         tr_status usual) {
    long before = held;
    attempts = 0;
    first_refused = first;
    last_refused = scenario ? 0 : last;
    tr_status opened = tr_open(&options, &rt);
    if (opened != TR_OK) {
        assert_true(opened == TR_ERR_MEMORY && !rt && *tr_error(NULL));
    } else if (scenario) {
        attempts = 0;
        last_refused = last;
        run(scenario, usual);
    }
    bool reached = attempts >= first;
    last_refused = 0;
    if (rt)
        run(scenario ? scenario : reads_and_writes, usual);
    close_runtime(NULL);
    REQUIRE(held == before, "refusing %ld: %ld leaks", first, held - before);
    return reached;
}

/* Each allocation alone, and then each with all that follow. */
static void refuse_each(void (*scenario)(void), tr_status usual, int window) {
    for (int lasting = 0; lasting < 2; lasting++) {
        tr_options options = {.threads = 1 + lasting, .task_window = window, .heap_bytes = 1};
        long n = 1;
        while (run_refusing(n, lasting ? INT32_MAX : n, options, scenario, usual))
            n++;
        assert_true(n > 3);
    }
}

TEST(in_the_checker_of_pipes) {
    const tr_options options = {.platform = "a2a3sim", .clusters = 1};
    long n = 1;
    while (run_refusing(n, n, options, checked_pipes, TR_OK))
        n++;
    assert_true(n > 4);
}

/* (local, mailbox, counter) */
static void post_and_defer(tr_ctx *k) {
    int peer = 1 - tr_my_rank(k);
    tr_put_async(k, REF(tr_peer(k, tr_arg_tensor(k, 1), peer)), tr_arg_tensor(k, 0));
    tr_notify(k, tr_peer_signal(k, arg_i32(k, 2), peer), TR_ADD, 1);
    tr_defer(k, arg_i32(k, 2), 1);
}

static tr_status swap_words(tr_runtime *own, void *received) {
    const tr_domain_options layout = {
        TR_BUFFERS({"mailbox", TR_I32, TR_SHAPE(1)}, {"counter", TR_I32, TR_SHAPE(1)})};
    tr_domain *both;
    tr_status status = tr_domain_open(own, &layout, &both);
    if (status != TR_OK)
        return status;
    int32_t word = 7;
    tr_tensor mailbox = tr_domain_buffer(both, "mailbox");
    tr_submit(own, &(tr_task){.kernel = &(tr_kernel){.fn = post_and_defer},
                              TR_ARGS(tr_in(CELL(&word)), tr_nodep(&mailbox),
                                      tr_nodep(REF(tr_domain_buffer(both, "counter"))))});
    if ((status = tr_wait(own)) == TR_OK)
        ((int32_t *)received)[tr_rank(own)] = *(int32_t *)mailbox.data;
    return status;
}

TEST(among_ranks_that_copy_and_defer) {
    for (int pass = 0; pass < 4; pass++) {
        const tr_options options = {
            .platform = pass < 2 ? "cpu" : "a5sim", .ranks = 2, .threads = 1};
        first_refused = 0;
        do {
            long before = held;
            int32_t received[2] = {0};
            attempts = 0;
            last_refused = pass % 2 ? INT32_MAX : first_refused + 1;
            first_refused++;
            tr_status status = tr_run_ranks(&options, swap_words, received);
            last_refused = 0;
            REQUIRE(status == TR_OK ? received[0] == 7 && received[1] == 7
                                    : status == TR_ERR_MEMORY && attempts >= first_refused,
                    "refusing %ld: status %d \"%s\"", first_refused, status, tr_error(NULL));
            tr_open(NULL, NULL); /* drops the message */
            REQUIRE(held == before, "refusing %ld: %ld leaks", first_refused, held - before);
        } while (attempts >= first_refused);
        assert_true(first_refused > 20);
    }
}

enum { SUMS = 4, ADDENDS = 8192, GIVEN_UP = -1 };
static int32_t sums[2][SUMS][ADDENDS];
static _Atomic int wrong_sums, right_sums;

/* It goes on after an error. A sum that failed is the rank's own again, and is marked. */
static tr_status sum_regardless(tr_runtime *own, void *count) {
    const int64_t length = *(int64_t *)count;
    for (int round = 0; round < SUMS; round++) {
        int32_t *sum = sums[tr_rank(own)][round];
        for (int i = 0; i < length; i++)
            sum[i] = 10 * round + tr_rank(own);
        const tr_tensor x = tr_wrap(sum, TR_I32, TR_SHAPE(length));
        tr_allreduce(own, NULL, &x, &x, NULL);
        if (tr_wait(own) != TR_OK)
            sum[0] = sum[length - 1] = GIVEN_UP;
        else if (sum[0] == 20 * round + 1 && sum[length - 1] == sum[0])
            right_sums++;
        else
            wrong_sums++;
    }
    return TR_OK;
}

TEST(in_collectives) {
    for (int pass = 0; pass < 8; pass++) {
        const tr_options options = {
            .platform = pass & 4 ? "a5sim" : "cpu", .ranks = 2, .threads = 1, .clusters = 1};
        int64_t count = pass & 2 ? ADDENDS : 2;
        first_refused = 0;
        do {
            long before = held;
            memset(sums, 0, sizeof sums);
            attempts = 0;
            wrong_sums = 0;
            right_sums = 0;
            last_refused = ++first_refused + (pass & 1 ? 2 : 0);
            tr_status status = tr_run_ranks(&options, sum_regardless, &count);
            last_refused = 0;
            REQUIRE(status == TR_OK || status == TR_ERR_MEMORY, "%s", tr_error(NULL));
            for (int i = 0; i < 2 * SUMS; i++)
                wrong_sums += sums[i % 2][i / 2][0] != sums[i % 2][i / 2][count - 1];
            REQUIRE(!wrong_sums, "pass %d, refusing %ld: a sum is wrong", pass, first_refused);
            tr_open(NULL, NULL); /* drops the message */
            REQUIRE(held == before, "refusing %ld: %ld leaks", first_refused, held - before);
        } while (attempts >= first_refused);
        assert_true(first_refused > 20 && right_sums == 2 * SUMS);
    }
}

/* The profile is whole, or finishing it says why not. */
static void profiled(void) {
    planned++;
    through_new_tensor(4, 0);
    tr_scope_begin(rt);
    step(matrix, true, start_slow_task());
    tr_scope_end(rt);
    tr_raise(rt, &gate, TR_SET, 1);
    tr_profile_finish(rt);
}

TEST(while_profiling) {
    tr_options options = {.threads = 1, .profile = {.swimlane = 4, .output = new_output()}};
    open_runtime(options); /* the folder is remembered until the program ends */
    close_runtime(NULL);
    for (int opens = 0; opens < 2; opens++) {
        long n = 1;
        while (run_refusing(n, n, options, opens ? NULL : profiled, TR_OK))
            n++;
        assert_true(n > 10);
    }
}

TEST(while_opening) { refuse_each(NULL, TR_OK, 5000); }
TEST(in_a_crowded_window) { refuse_each(crowded_window, TR_OK, 4); }
TEST(while_adding_segments) { refuse_each(many_segments_of_slots, TR_OK, 4096); }
TEST(among_tiles) { refuse_each(tiles_and_a_stranger, TR_OK, 512); }
TEST(among_layouts) { refuse_each(many_layouts, TR_OK, 16); }
TEST(in_nested_scopes) { refuse_each(nested_scopes, TR_OK, 4); }
TEST(while_kernels_block) { refuse_each(blocked_kernels, TR_OK, 4); }
TEST(in_a_mix_task) { refuse_each(mix_with_a_fifo, TR_OK, 4); }
TEST(while_kernels_make_tiles) { refuse_each(tile_buffers, TR_OK, 4); }
TEST(while_reading_and_writing) { refuse_each(reads_and_writes, TR_OK, 4); }
TEST(while_tasks_fail) { refuse_each(failures, TR_ERR_KERNEL, 4); }
TEST(while_recording_and_replaying) { refuse_each(record_and_replay, TR_OK, 64); }

RUN_TESTS(RECORDED_CASE(while_profiling), CASE(in_the_checker_of_pipes),
          CASE(among_ranks_that_copy_and_defer), CASE(in_collectives), CASE(while_opening),
          CASE(in_a_crowded_window), CASE(while_adding_segments), CASE(among_tiles),
          CASE(among_layouts), CASE(in_nested_scopes), CASE(while_kernels_block),
          CASE(in_a_mix_task), CASE(while_kernels_make_tiles), CASE(while_reading_and_writing),
          CASE(while_tasks_fail), CASE(while_recording_and_replaying))
