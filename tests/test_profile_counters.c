/* Counters: the simulators' model, and the CPU's own. */
#include "recorded.h"

#include <dlfcn.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <sys/syscall.h>
#include <tilerun/tile.h>

/* Few test machines have hardware counters. This one has none; or it has the kernel's clock of a
 * thread's time in place of cycles and instructions, and no others. */
static bool has_counters;

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
__attribute__((no_sanitize("address", "thread"))) long syscall(long number, ...) {
    va_list list;
    va_start(list, number);
    void *first = va_arg(list, void *);
    long rest[5];
    for (int i = 0; i < LENGTH(rest); i++)
        rest[i] = va_arg(list, long);
    va_end(list);
    struct perf_event_attr *wanted = first;
    if (number == SYS_perf_event_open && wanted->type != PERF_TYPE_SOFTWARE) {
        if (!has_counters || wanted->config > PERF_COUNT_HW_INSTRUCTIONS) {
            errno = ENOENT;
            return -1;
        }
        wanted->type = PERF_TYPE_SOFTWARE;
        wanted->config = PERF_COUNT_SW_TASK_CLOCK;
    }
    union {
        void *object;
        long (*function)(long, ...);
    } real = {dlsym(RTLD_NEXT, "syscall")};
    return real.function(number, first, rest[0], rest[1], rest[2], rest[3], rest[4]);
}

static int csv_rows(void) {
    size_t size;
    char *text = read_file("pmu.csv", &size);
    int lines = 0;
    for (size_t i = 0; i < size; i++)
        lines += text[i] == '\n';
    free(text);
    return lines - 1;
}

/* From the kernel's row of pmu.csv. */
static int64_t counted(const char *kernel, const char *column) {
    size_t size;
    char *text = read_file("pmu.csv", &size), *name = strstr(text, column),
         *row = strstr(text, kernel);
    REQUIRE(name && row, "no %s for %s", column, kernel);
    while (row[-1] != '\n')
        row--;
    for (const char *c = text; c < name; c++)
        if (*c == ',')
            row = strchr(row, ',') + 1;
    int64_t value = strtoll(row, NULL, 10);
    free(text);
    return value;
}

enum { SIDE = 64, TILE_BYTES = SIDE * SIDE * sizeof(float) };

static void doubling(tr_ctx *k) {
    tr_tile *t = tr_tile_new(k, TR_UB, TR_F32, SIDE, SIDE);
    tr_load(k, t, tr_arg_tensor(k, 0), 0, 0);
    tr_add(k, t, t, t);
    tr_store(k, tr_arg_tensor(k, 0), 0, 0, t);
}

static void squaring(tr_ctx *k) {
    tr_tile *l1 = tr_tile_new(k, TR_L1, TR_F32, SIDE, SIDE);
    tr_tile *a = tr_tile_new(k, TR_L0A, TR_F32, SIDE, SIDE);
    tr_tile *b = tr_tile_new(k, TR_L0B, TR_F32, SIDE, SIDE);
    tr_tile *c = tr_tile_new(k, TR_L0C, TR_F32, SIDE, SIDE);
    tr_load(k, l1, tr_arg_tensor(k, 0), 0, 0);
    tr_move(k, a, l1);
    tr_move(k, b, l1);
    tr_matmul(k, c, a, b);
    tr_store(k, tr_arg_tensor(k, 0), 0, 0, c);
}

static void count_group(const char *platform, int group) {
    static float data[SIDE][SIDE];
    const tr_tensor all = tr_wrap(data, TR_F32, TR_SHAPE(SIDE, SIDE));
    OPEN(.platform = platform, .profile = {.counters = group, .output = new_output()});
    SUBMIT(doubling, TR_ARGS(tr_inout(&all)));
    assert_ok(tr_submit(
        rt, &(tr_task){.kernel = &(tr_kernel){.name = "squaring", .fn = squaring, .core = TR_CUBE},
                       TR_ARGS(tr_inout(&all))}));
    assert_ok(tr_profile_finish(rt));
    assert_false(has_file("l2_perf_records.json"));
}

/* From the published costs: an add's start-up, repeats and tail, and a product's fractals. */
enum { ADD_CYCLES = 10 + 2 * TILE_BYTES / 256 + 14, PRODUCT_CYCLES = 6 + 2 * 4 * 4 * 8 };

TEST(the_simulators_fill_what_they_model) {
    FOR_CHIPS_AND_SEEDS(1) {
        count_group(platform, 1);
        assert_int_equal(csv_rows(), 2);
        assert_true(file_contains("pmu.csv", ",modelled"));
        assert_int_equal(counted("doubling", "vec_fp32_cycles"), ADD_CYCLES);
        assert_int_equal(counted("squaring", "cube_fp32_cycles"), PRODUCT_CYCLES);
        assert_int_equal(counted("squaring", "cube_fp16_cycles"), 0);

        count_group(platform, 2);
        assert_int_equal(counted("doubling", "vec_busy_cycles"), ADD_CYCLES);
        assert_int_equal(counted("squaring", "cube_busy_cycles"), PRODUCT_CYCLES);
        const int64_t busy = ADD_CYCLES + counted("doubling", "mte2_busy_cycles") +
                             counted("doubling", "mte3_busy_cycles");
        assert_in_range(counted("doubling", "pmu_total_cycles"), busy - 1, busy + 5);

        count_group(platform, 4);
        assert_int_equal(counted("doubling", "main_read_bytes"), TILE_BYTES);
        assert_int_equal(counted("doubling", "ub_read_bytes"), 3 * TILE_BYTES);
        assert_int_equal(counted("squaring", "l1_read_bytes"), 2 * TILE_BYTES);

        count_group(platform, 5);
        assert_int_equal(counted("squaring", "l0b_write_bytes"), TILE_BYTES);
        assert_int_equal(counted("doubling", "l0c_read_bytes"), 0);

        count_group(platform, 7);
        assert_int_equal(counted("doubling", "ub_read_bytes_vector"), 2 * TILE_BYTES);
        assert_int_equal(counted("doubling", "ub_write_bytes_mte"), TILE_BYTES);
    }
}

TEST(other_groups_are_refused_before_any_file_is_touched) {
    const struct {
        const char *platform;
        int group;
    } refused[] = {{"a2a3sim", 6}, {"a5sim", 8}, {"a5sim", 3}, {"cpu", 3}, {"cpu", 7}};
    for (int i = 0; i < LENGTH(refused); i++) {
        const tr_options options = {
            .platform = refused[i].platform,
            .profile = {.counters = refused[i].group, .output = new_output()}};
        assert_error(tr_open(&options, &rt), TR_ERR_ARGUMENT, "counter group");
        assert_false(has_file(""));
    }
}

TEST(a_cpu_without_counters_says_so) {
    has_counters = false;
    count_group("cpu", 2);
    assert_int_equal(csv_rows(), 0);
    assert_true(file_contains("profile.bin", "this machine has no hardware counters"));
}

enum { BURN_NS = 4000000 };

static void burn(void) {
    for (int64_t end = time_ns(CLOCK_THREAD_CPUTIME_ID) + BURN_NS;
         time_ns(CLOCK_THREAD_CPUTIME_ID) < end;) {
    }
}

static void blocking(tr_ctx *k) {
    burn();
    hold(k);
    burn();
}

static void waking(tr_ctx *k) {
    for (int i = 0; i < 8; i++)
        burn();
    count(k);
}

TEST(a_cpu_counts_each_kernel_apart_from_those_that_run_while_it_blocks) {
    struct perf_event_attr clock = {.type = PERF_TYPE_SOFTWARE,
                                    .size = sizeof clock,
                                    .config = PERF_COUNT_SW_TASK_CLOCK,
                                    .exclude_kernel = 1};
    long file = syscall(SYS_perf_event_open, &clock, 0L, -1L, -1L, 0L, 0L);
    if (file < 0)
        skip(); /* this machine allows no perf events at all */
    close((int)file);
    has_counters = true;
    int32_t signal = 0;
    OPEN(.threads = 1, .profile = {.counters = 2, .output = new_output()});
    SUBMIT(blocking, TR_ARGS(tr_ptr(&signal)));
    SUBMIT(waking, TR_ARGS(tr_ptr(&signal)));
    assert_ok(tr_profile_finish(rt));
    assert_int_equal(csv_rows(), 2);
    assert_in_range(counted("blocking", "pmu_total_cycles"), BURN_NS * 3 / 2, BURN_NS * 9);
    assert_true(counted("waking", "instructions") > (int64_t)BURN_NS * 7);
    assert_true(file_contains("profile.bin", "cannot count frontend_stall_cycles"));
    assert_false(file_contains("pmu.csv", "stall"));
}

RUN_TESTS(RECORDED_CASE(the_simulators_fill_what_they_model),
          RECORDED_CASE(other_groups_are_refused_before_any_file_is_touched),
          RECORDED_CASE(a_cpu_without_counters_says_so),
          RECORDED_CASE(a_cpu_counts_each_kernel_apart_from_those_that_run_while_it_blocks))
