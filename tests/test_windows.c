/* Domains and windows inside one process. tests/mpi/ runs the same scenarios under mpirun. */
#include "harness.h"
#include "window_scenarios.h"

#define TRY_DOMAIN(...) tr_domain_open(rt, &(tr_domain_options){__VA_ARGS__}, &d)

static void run_scenarios(const char *platform, int ranks) {
    bool passed = true;
    for (const scenario *s = scenarios; s < scenarios + SCENARIO_COUNT; s++)
        if (!s->needs_real_time || strcmp(platform, "cpu") == 0)
            passed &= scenario_passes(
                s,
                &(tr_options){.platform = platform, .ranks = ranks, .threads = 2, .clusters = 2});
    assert_true(passed);
}

TEST(scenarios_on_cpu) {
    run_scenarios("cpu", 3);
    run_scenarios("cpu", 5);
}

TEST(scenarios_on_a2a3sim) { run_scenarios("a2a3sim", 3); }

TEST(scenarios_on_a5sim) { run_scenarios("a5sim", 4); }

TEST(a_plain_runtime_is_a_world_of_one) {
    OPEN(.threads = 2);
    tr_domain *d;
    assert_ok(TRY_DOMAIN(TR_BUFFERS(SIGNAL("count"))));
    const tr_tensor signal = tr_domain_buffer(d, "count");
    SUBMIT(await_count, TR_ARGS(tr_nodep(&signal), tr_i64(1)));
    SUBMIT(ring, TR_ARGS(tr_nodep(&signal), tr_i64(0)));
    assert_ok(tr_wait(rt));
    SUBMIT(ring, TR_ARGS(tr_nodep(&signal), tr_i64(1)));
    assert_error(tr_wait(rt), TR_ERR_KERNEL, "there is no rank 1; the ranks are 0 to 0");
    assert_ok(tr_domain_open(rt, NULL, &d));
}

TEST(bad_options_are_refused) {
    OPEN(.threads = 1);
    tr_domain *d;
    assert_refused(TRY_DOMAIN(TR_BUFFERS(SIGNAL("x"), SIGNAL("y"), SIGNAL("x"))), TR_ERR_ARGUMENT,
                   "two buffers are named \"x\"");
    assert_null(d);
    assert_refused(TRY_DOMAIN(TR_BUFFERS(SIGNAL("x"), SIGNAL(NULL))), TR_ERR_ARGUMENT,
                   "buffer 1 has no name");
    assert_refused(TRY_DOMAIN(TR_BUFFERS({"x", TR_F32, TR_SHAPE(2, -1)})), TR_ERR_ARGUMENT,
                   "buffer \"x\" is not valid: dimension 1 has the negative size");
    assert_refused(TRY_DOMAIN(TR_BUFFERS({.name = "x"})), TR_ERR_ARGUMENT, "not a dtype");
    assert_refused(TRY_DOMAIN(TR_BUFFERS({"x", TR_F32, TR_SHAPE(1 << 25, 1 << 25)})), TR_ERR_MEMORY,
                   "past the limit");
    assert_refused(TRY_DOMAIN(.buffer_count = 2), TR_ERR_ARGUMENT, "list of 2 buffers is NULL");
    assert_refused(TRY_DOMAIN(.buffer_count = TR_MAX_WINDOW_BUFFERS + 1), TR_ERR_ARGUMENT,
                   "at most 1024 buffers");
    assert_refused(TRY_DOMAIN(.rank_count = -1), TR_ERR_ARGUMENT, "-1");
    assert_refused(TRY_DOMAIN(TR_RANKS(0, 1)), TR_ERR_ARGUMENT, "there is no rank 1");
    assert_refused(TRY_DOMAIN(TR_RANKS(0, 0)), TR_ERR_ARGUMENT, "rank 0 is listed twice");
    assert_refused(tr_domain_open(rt, NULL, NULL), TR_ERR_ARGUMENT, "nowhere to put");
}

static tr_status open_as_an_outsider(tr_runtime *r, void *user) {
    (void)user;
    tr_domain *d;
    return OPEN_DOMAIN(&d, TR_RANKS(1));
}

TEST(a_window_may_lie_in_the_callers_memory) {
    OPEN(.threads = 1);
    static _Alignas(4096) int32_t memory[(2 * TR_WINDOW_GAP + 4096) / sizeof(int32_t)];
    int32_t *window = memory + TR_WINDOW_GAP / sizeof *memory;
    *window = 7;
    tr_domain *d;
    assert_ok(TRY_DOMAIN(TR_BUFFERS(SIGNAL("count")), .memory = memory));
    assert_ptr_equal(tr_domain_buffer(d, "count").data, window);
    tr_domain_close(rt, d);
    assert_int_equal(*window, 7);
    assert_refused(TRY_DOMAIN(.memory = memory + 1), TR_ERR_ARGUMENT, "must start on a page");
}

TEST(only_members_open_a_domain) {
    assert_error(tr_run_ranks(&(tr_options){.ranks = 2}, open_as_an_outsider, NULL),
                 TR_ERR_ARGUMENT, "rank 0 is not among the ranks listed");
}

TEST(an_unknown_name_lists_the_buffers) {
    OPEN(.threads = 1);
    tr_domain *d;
    assert_ok(TRY_DOMAIN(TR_BUFFERS({"100%s", TR_BF16, TR_SHAPE(8, 64)})));
    assert_false(tr_valid(REF(tr_domain_buffer(d, "halo")), NULL, 0));
    assert_error(tr_wait(rt), TR_ERR_ARGUMENT,
                 "no buffer \"halo\" in the domain of all ranks with \"100%s\" bf16[8, 64]");
    assert_refused(TRY(nothing, TR_ARGS(tr_in(REF(tr_domain_buffer(NULL, "halo"))))),
                   TR_ERR_ARGUMENT, "no such buffer");
}

TEST(each_of_many_buffers_is_found) {
    static char names[TR_MAX_WINDOW_BUFFERS][8];
    static tr_window_buffer buffers[TR_MAX_WINDOW_BUFFERS];
    for (int i = 0; i < LENGTH(buffers); i++) {
        snprintf(names[i], sizeof names[i], "b%d", i);
        buffers[i] = (tr_window_buffer){names[i], TR_I32, TR_SHAPE(1 + i % 31)};
    }
    OPEN(.threads = 1);
    tr_domain *d;
    assert_ok(TRY_DOMAIN(.buffers = buffers, .buffer_count = LENGTH(buffers)));
    for (int i = 0; i < LENGTH(buffers); i++) {
        const tr_tensor b = tr_domain_buffer(d, names[i]);
        char wanted[32];
        snprintf(wanted, sizeof wanted, "window \"b%d\"", i);
        SUBMIT(stray, TR_ARGS(tr_nodep(&b), tr_i64(0), tr_i64(i % 31), tr_i64(false)));
        assert_ok(tr_wait(rt));
        SUBMIT(stray, TR_ARGS(tr_nodep(&b), tr_i64(0), tr_i64(i % 31 + 1), tr_i64(false)));
        assert_error(tr_wait(rt), TR_ERR_KERNEL, wanted);
    }
}

TEST(windows_count_against_the_memory_limit) {
    OPEN(.threads = 1, .memory_limit = 3 << 20);
    const tr_window_buffer large = {"x", TR_U8, TR_SHAPE(2 << 20)};
    tr_domain *d;
    assert_ok(TRY_DOMAIN(TR_BUFFERS(large)));
    tr_domain *first = d;
    assert_refused(TRY_DOMAIN(TR_BUFFERS(large)), TR_ERR_MEMORY, "the window takes 2097152 bytes");
    assert_null(tr_new(rt, TR_U8, large.shape).data);
    assert_error(tr_wait(rt), TR_ERR_MEMORY, "memory_limit");
    tr_domain_close(rt, first);
    assert_ok(TRY_DOMAIN(TR_BUFFERS(large)));
}

TEST(closing_waits_for_tasks_and_ends_the_buffers) {
    OPEN(.threads = 2);
    tr_domain *d;
    int32_t gate, total = 0;
    assert_ok(TRY_DOMAIN(TR_BUFFERS({"x", TR_I32, TR_SHAPE(5)})));
    const tr_tensor x = tr_domain_buffer(d, "x");
    SUBMIT(fill, TR_ARGS(tr_out(&x), tr_i64(3)), TR_AFTER(closed_gate(&gate)));
    SUBMIT(sum, TR_ARGS(tr_in(&x), tr_out(CELL(&total))));
    release(&gate);
    tr_domain_close(rt, d);
    assert_int_equal(total, 15);
    assert_refused(TRY(increment, TR_ARGS(tr_inout(&x))), TR_ERR_SCOPE, "");
    tr_domain_close(rt, d);
    assert_error(tr_wait(rt), TR_ERR_ARGUMENT, "the domain is closed");
    tr_domain_close(rt, NULL);
    assert_ok(tr_wait(rt));
}

TEST(a_graph_cannot_outlive_its_window) {
    OPEN(.threads = 1);
    tr_domain *d, *younger;
    tr_graph *graph;
    assert_ok(TRY_DOMAIN(TR_BUFFERS(SIGNAL("x"))));
    assert_ok(tr_domain_open(rt, &(tr_domain_options){TR_BUFFERS(SIGNAL("y"))}, &younger));
    const tr_tensor x = tr_domain_buffer(d, "x");
    assert_ok(tr_record_begin(rt, NULL, 0));
    SUBMIT(increment, TR_ARGS(tr_inout(&x)));
    SUBMIT(increment, TR_ARGS(tr_inout(REF(tr_domain_buffer(younger, "y")))));
    assert_ok(tr_record_end(rt, &graph));
    assert_ok(tr_replay(rt, graph, NULL, 0));
    assert_ok(tr_wait(rt));
    assert_int_equal(*(int32_t *)x.data, 1);
    tr_domain_close(rt, d);
    assert_refused(tr_replay(rt, graph, NULL, 0), TR_ERR_SCOPE, "");
}

static void open_inside(tr_ctx *k) {
    tr_domain *d;
    (void)tr_domain_open(tr_arg_ptr(k, 0), NULL, &d);
}

TEST(kernels_and_recordings_open_no_domains) {
    OPEN(.threads = 1);
    SUBMIT(open_inside, TR_ARGS(tr_ptr(rt)));
    assert_error(tr_wait(rt), TR_ERR_STATE, "tr_domain_open cannot be called from inside a kernel");
    tr_domain *d;
    assert_ok(tr_record_begin(rt, NULL, 0));
    assert_error(tr_domain_open(rt, NULL, &d), TR_ERR_STATE, "while recording");
}

RUN_TESTS(CASE(scenarios_on_cpu), CASE(scenarios_on_a2a3sim), CASE(scenarios_on_a5sim),
          CASE(a_plain_runtime_is_a_world_of_one), CASE(bad_options_are_refused),
          CASE(a_window_may_lie_in_the_callers_memory), CASE(only_members_open_a_domain),
          CASE(an_unknown_name_lists_the_buffers), CASE(each_of_many_buffers_is_found),
          CASE(windows_count_against_the_memory_limit),
          CASE(closing_waits_for_tasks_and_ends_the_buffers),
          CASE(a_graph_cannot_outlive_its_window), CASE(kernels_and_recordings_open_no_domains))
