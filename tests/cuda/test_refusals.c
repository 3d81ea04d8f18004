/* Refuses each allocation of the cuda platform in turn, on the host and on the device. The run must
 * end in TR_ERR_MEMORY or in the right result, nothing may leak, and the runtime must work again.
 *
 * The stand-in is a shared library, so the linker sends only tilerun's own calls here. */
#include "../harness.h"
#include "kernels.h"
#include "stand_in.h"

#include <stdatomic.h>

static _Atomic long attempts, first_refused, last_refused, held;

static bool refuses(void) {
    const long attempt = ++attempts;
    return attempt >= first_refused && attempt <= last_refused;
}

#define WRAP_ALLOCATOR(name, is_new, parameters, arguments)                                        \
    void *__real_##name parameters;                                                                \
    void *__wrap_##name parameters;                                                                \
    void *__wrap_##name parameters {                                                               \
        const bool adds = (is_new);                                                                \
        void *block = refuses() ? NULL : __real_##name arguments;                                  \
        held += block && adds;                                                                     \
        return block;                                                                              \
    }

WRAP_ALLOCATOR(malloc, true, (size_t size), (size))
WRAP_ALLOCATOR(calloc, true, (size_t count, size_t size), (count, size))
WRAP_ALLOCATOR(aligned_alloc, true, (size_t alignment, size_t size), (alignment, size))
WRAP_ALLOCATOR(realloc, !old, (void *old, size_t size), (old, size))

void __real_free(void *block);
void __wrap_free(void *block);
void __wrap_free(void *block) {
    held -= block != NULL;
    __real_free(block);
}

static void *allocate(void *stream, size_t bytes, bool is_pinned) {
    return refuses() ? NULL : stand_in_driver.allocate(stream, bytes, is_pinned);
}

#define OFFER(text, ...) tr_submit(rt, &(tr_task){DEVICE_KERNEL(text), __VA_ARGS__})

/* It checks no status until the end. Each step adds to `total`, so one that runs after a lost one
 * shows. */
static void run_scenario(bool must_succeed) {
    static const large_struct large;
    int32_t counter = 0, total = 0, spare = 0;
    tr_graph *graph = NULL;
    const tr_tensor made = tr_new(rt, TR_I32, TR_SHAPE(3));
    OFFER("fill", TR_ARGS(tr_out(&made), tr_i64(5)));
    OFFER("defer", TR_ARGS(tr_nodep(CELL(&counter)), tr_i64(1), tr_inout(&made)));
    OFFER("sum", TR_ARGS(tr_in(&made), tr_out(CELL(&total))));
    tr_record_begin(rt, TR_PARAMS(tr_inout(CELL(&spare)), tr_struct(&large)));
    OFFER("increment", TR_ARGS(tr_inout(CELL(&spare)), tr_param(1)));
    OFFER("increment", TR_ARGS(tr_inout(CELL(&spare)), tr_nodep(CELL(&counter))));
    tr_record_end(rt, &graph);
    tr_replay(rt, graph, TR_PARAMS(tr_inout(CELL(&total)), tr_struct(&large)));
    tr_task_id first = 0;
    OFFER("nothing", .id = &first);
    tr_wait_task(rt, first);
    tr_raise(rt, &counter, TR_ADD, 1);
    const tr_status status = tr_wait(rt);
    REQUIRE(status == TR_OK ? total == 17
                            : status == TR_ERR_MEMORY && !must_succeed && (!total || total >= 15),
            "refusal %ld: status %d \"%s\", total %d", (long)first_refused, status, tr_error(rt),
            total);
    tr_graph_free(rt, graph);
}

/* Returns whether the run came as far as the first refusal. */
static bool run_refusing(long first, long count) {
    tr_dev_driver driver = stand_in_driver;
    tr_dev_table table = *test_table();
    driver.allocate = allocate;
    table.driver = &driver;
    attempts = held = 0;
    first_refused = first;
    last_refused = first + count - 1;
    const tr_status status = tr_open(
        &(tr_options){.platform = "cuda", .device_table = &table, .threads = 1, .task_window = 16},
        &rt);
    assert_true(status == TR_OK || status == TR_ERR_MEMORY);
    if (rt)
        run_scenario(false);
    const bool has_refused = attempts >= first;
    last_refused = 0;
    if (rt)
        run_scenario(true);
    close_runtime(NULL);
    assert_int_equal(stand_in.allocations, 0);
    assert_int_equal(held, 0);
    return has_refused;
}

static void refuse_each(long count) {
    long first = 1;
    while (run_refusing(first, count))
        first += SLOWDOWN > 6 ? 5 : 1;
    assert_true(first > 40);
}

TEST(one_at_a_time) { refuse_each(1); }
TEST(all_from_some_point_on) { refuse_each(1 << 30); }

RUN_TESTS(CASE(one_at_a_time), CASE(all_from_some_point_on))
