/* Makes each allocation of a checked run fail in turn. The run ends well or in TR_ERR_MEMORY, never
 * in a false report; nothing leaks; and the checker then works again. */
#include "test_shadow.h"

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

RUN_TESTS(CASE(each_allocation_may_fail))
