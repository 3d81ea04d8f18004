/* Makes each allocation of a checked run fail in turn. The run ends well or in TR_ERR_MEMORY, never
 * in a false report; nothing leaks; and the checker then works again. */
#include "test_shadow.h"

#include <tilerun/comm.h>

static long attempts, first_refused, last_refused, held; /* attempts count from 1 */

#if !SANITIZED /* a sanitizer has its own malloc */
void *__libc_malloc(size_t size);
void *__libc_calloc(size_t nmemb, size_t size);
void *__libc_realloc(void *ptr, size_t size);
void *__libc_memalign(size_t alignment, size_t size);
void __libc_free(void *ptr);

static bool refuses(void) { return ++attempts >= first_refused && attempts <= last_refused; }

static void *counted(void *block) {
    held += block != NULL;
    return block;
}

void *malloc(size_t size) { return refuses() ? NULL : counted(__libc_malloc(size)); }
void *calloc(size_t nmemb, size_t size) {
    return refuses() ? NULL : counted(__libc_calloc(nmemb, size));
}
void *realloc(void *ptr, size_t size) {
    return !ptr ? malloc(size) : refuses() ? NULL : __libc_realloc(ptr, size);
}
void *aligned_alloc(size_t alignment, size_t size) {
    return counted(__libc_memalign(alignment, size));
}
void free(void *ptr) {
    held -= ptr != NULL;
    __libc_free(ptr);
}
#endif

/* A right program with listed accesses, a snapshot, barriers, signals and scalar stores. */
static void submit_program(void) {
    static int32_t added;
    const tr_tensor x = new_matrix(), y = wrapped_matrix(0);
    added = 0;
    tr_task_id filled = 0;
    TRY(act, TR_ARGS(tr_out(&x), tr_out(&y), SCRIPT({ALL(STORE, 0)})), .id = &filled);
    TRY(act, .blocks = 3, .sync_start = true,
        TR_ARGS(tr_inout(&y), SCRIPT({BOX(SCALAR_STORE, 0, 0, 1, 0, 1), .row_per_block = 1},
                                     {.kind = BARRIER}, {ALL(LOAD, 0)})));
    TRY(act, .blocks = 10, TR_AFTER(filled),
        TR_ARGS(tr_nodep(&x),
                SCRIPT({BOX(ADD, 0, 0, 4, 0, 8), .row_per_block = 1}, {SEND(&added)})));
    TRY(act, TR_ARGS(tr_in(&x), SCRIPT({WAIT(&added, 10)}, {ALL(LOAD, 0)})));
}

TEST(each_allocation_may_fail) {
    if (SANITIZED)
        skip();
    for (int lasting = 0; lasting < 2; lasting++) {
        bool reached = true;
        for (first_refused = 1; reached; first_refused++) {
            const long before = held;
            open_run(0);
            attempts = 0;
            last_refused = lasting ? INT32_MAX : first_refused;
            submit_program();
            const tr_status status = tr_wait(rt);
            reached = attempts >= first_refused;
            last_refused = 0;
            REQUIRE(status == TR_OK || (reached && status == TR_ERR_MEMORY), "refusing %ld: %s",
                    first_refused, tr_error(rt));

            submit_program();
            assert_ok(tr_wait(rt));
            SUBMIT(act, .blocks = 2,
                   TR_ARGS(tr_out(REF(wrapped_matrix(0))), SCRIPT({ALL(STORE, 0)})));
            assert_reported("race in kernel");
            close_runtime(NULL);
            REQUIRE(held == before, "refusing %ld: %ld leaks", first_refused, held - before);
        }
        assert_true(first_refused > 50);
    }
}

/* swap(window, signal): into the peer's first row by a put, and into its second by DMA. */
static void swap(tr_ctx *k) {
    const tr_tensor *window = tr_arg_tensor(k, 0), own = tr_slice(*window, 0, 2, 3);
    const int peer = 1 - tr_my_rank(k);
    tr_tile *tile = tr_tile_new(k, TR_UB, TR_F32, 2, COLS);
    tr_put(k, REF(tr_peer(k, REF(tr_slice(*window, 0, 0, 1)), peer)), &own, tile, NULL);
    tr_put_async(k, REF(tr_peer(k, REF(tr_slice(*window, 0, 1, 2)), peer)), &own);
    tr_notify(k, tr_peer_signal(k, arg_i32(k, 1), peer), TR_ADD, 1);
    tr_take(k, arg_i32(k, 1), 1);
    tr_load(k, tile, window, 0, 0);
}

static tr_status swap_on_rank(tr_runtime *own, void *user) {
    (void)user;
    const tr_domain_options layout = {
        TR_BUFFERS({"rows", TR_F32, TR_SHAPE(3, COLS)}, {"signal", TR_I32, TR_SHAPE(1)})};
    tr_domain *domain;
    const tr_status status = tr_domain_open(own, &layout, &domain);
    if (status != TR_OK)
        return status;
    const tr_tensor rows = tr_domain_buffer(domain, "rows");
    const tr_tensor signal = tr_domain_buffer(domain, "signal");
    return tr_submit(own, &(tr_task){.kernel = &(tr_kernel){.name = "swap", .fn = swap},
                                     TR_ARGS(tr_nodep(&rows), tr_nodep(&signal))});
}

/* Simulated ranks run one at a time, so the counters need no lock. */
TEST(each_allocation_of_two_ranks_may_fail) {
    if (SANITIZED)
        skip();
    const tr_options options = {.platform = "a2a3sim", .ranks = 2, .clusters = 1};
    last_refused = 0;
    assert_ok(tr_run_ranks(&options, swap_on_rank, NULL)); /* libc keeps the thread's memory */
    bool reached = true;
    for (first_refused = 1; reached; first_refused++) {
        const long before = held;
        attempts = 0;
        last_refused = first_refused;
        const tr_status status = tr_run_ranks(&options, swap_on_rank, NULL);
        reached = attempts >= first_refused;
        last_refused = 0;
        REQUIRE(status == TR_OK || (reached && status == TR_ERR_MEMORY), "refusing %ld: %s",
                first_refused, tr_error(NULL));
        assert_ok(tr_run_ranks(&options, swap_on_rank, NULL)); /* which frees that message */
        REQUIRE(held == before, "refusing %ld: %ld leaks", first_refused, held - before);
    }
    assert_true(first_refused > 50);
}

RUN_TESTS(CASE(each_allocation_may_fail), CASE(each_allocation_of_two_ranks_may_fail))
