/* simpler's orchestration API, on the entries of scene/orchestration/orchestrations.cpp. */
#include "harness.h"
#include "scene/orchestration/ids.h"

#include <tilerun_scene/host.h>
#include <unistd.h>

enum { COUNT = 16, SIMPLER_INT32 = 2 };

static const char *const platforms[] = {"cpu", "a2a3sim", "a5sim"};

static const tr_scene_kernel kernels[KERNEL_COUNT] = {
    {PLACE_VECTOR, TR_VECTOR, "place_vector", KERNELS, "place_vector"},
    {PLACE_CUBE, TR_CUBE, "place_cube", KERNELS, "place_cube"},
    {FILL, TR_VECTOR, "fill", KERNELS, "fill"},
    {APPEND, TR_VECTOR, "append", KERNELS, "append"},
    {COPY, TR_VECTOR, "copy", KERNELS, "copy"},
    {DESCRIBE, TR_VECTOR, "describe", KERNELS, "describe"},
    {MEET, TR_VECTOR, "meet", KERNELS, "meet"},
    {BAD_VIEW, TR_VECTOR, "bad_view", KERNELS, "bad_view"},
};

typedef struct trial {
    const char *entry;
    tr_options options;
    uint64_t scalar;
    bool lacks_scalar;
    int log_level;

    int32_t out[COUNT];
    tr_status status;
    char error[1024];
} trial;

static void run_trial(trial *t) {
    tr_scene *scene =
        tr_scene_load(ORCHESTRATIONS, t->entry, kernels, KERNEL_COUNT, t->error, sizeof t->error);
    assert_string_equal(t->error, "");
    open_runtime(t->options);
    const tr_scene_tensor tensor = {t->out, SIMPLER_INT32, 1, {COUNT}, {0}};
    tr_scene_submit(rt, scene,
                    &(tr_scene_args){&tensor, &t->scalar, 1, !t->lacks_scalar, t->log_level});
    t->status = tr_wait(rt);
    (void)snprintf(t->error, sizeof t->error, "%s", tr_error(rt));
    assert_int_equal(tr_scope_end(rt), TR_ERR_SCOPE); /* it left none open */
    close_runtime(NULL);
    tr_scene_free(scene);
}

static void expect_result(const char *entry, const int32_t *expected, int seeds) {
    for (int p = 0; p < 3; p++) {
        for (int seed = 1; seed <= seeds; seed++) {
            trial t = {.entry = entry,
                       .options = {.platform = platforms[p], .threads = 4, .seed = (uint64_t)seed}};
            run_trial(&t);
            if (t.status != TR_OK)
                fail_msg("%s, seed %d: %s", platforms[p], seed, t.error);
            for (int i = 0; i < COUNT; i++)
                if (t.out[i] != expected[i])
                    fail_msg("%s, seed %d: element %d is %d, not %d", platforms[p], seed, i,
                             t.out[i], expected[i]);
        }
    }
}
#define EXPECT(entry, ...) expect_result(entry, (const int32_t[COUNT]){__VA_ARGS__}, 4)

static void expect_words(const char *text, const char *words) {
    if (!strstr(text, words))
        fail_msg("\"%s\" is not in: %s", words, text);
}

TEST(outputs_are_allocated_and_prefilled) {
    EXPECT("outputs", 5, 6, 7, 71, 71, 71, 4, 7, 7, 7, 40, 41);
}

TEST(views_reach_their_elements) {
    EXPECT("views", 6, 7, 10, 11, 6, 10, 7, 11, 1, 5, 9, 3, 7, 119);
}

TEST(a_kernel_sees_the_descriptor_and_the_scalars_bits) {
    EXPECT("descriptors", 4, 40, 5, 3, 13, 0, 3, 0);
}

TEST(explicit_edges_order_a_manual_scope) { EXPECT("edges", 12345, 8, 1234); }

TEST(each_comparison_decides_a_task) { EXPECT("predicates", 0, 1, 1, 0, 1, 0, 1, 0, 0, 0, 1, 1); }

TEST(single_elements_wait_for_writers_and_readers) {
    EXPECT("elements", 22, 20, 21, 22, 23, 20, -1, 22, 23);
}

TEST(mixed_kernels_know_their_block_and_lane) {
    EXPECT("blocks", 3, 1, 2, 3, 11, 12, 3, 21, 22, 1, 0, 2);
}

TEST(a_kernel_finds_itself_after_blocking) {
    EXPECT("blocking", 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
}

TEST(a_graph_is_ordered_as_one_task) { EXPECT("graphs", 1234567, 1234567); }

TEST(outer_outputs_outlast_many_scopes) {
    expect_result("many_scopes", (const int32_t[COUNT]){4999, 3}, 1);
}

TEST(core_counts_are_the_chips) {
    const tr_options options[] = {{.platform = "cpu"},
                                  {.platform = "a2a3sim"},
                                  {.platform = "a5sim"},
                                  {.platform = "a5sim", .clusters = 5}};
    const int clusters[] = {24, 24, 36, 5};
    for (int i = 0; i < 4; i++) {
        trial t = {.entry = "core_counts", .options = options[i]};
        run_trial(&t);
        assert_int_equal(t.out[0], clusters[i]);
        assert_int_equal(t.out[1], 2 * clusters[i]);
    }
}

TEST(logging_keeps_to_its_level) {
    FILE *log = tmpfile();
    const int saved = dup(STDERR_FILENO);
    dup2(fileno(log), STDERR_FILENO);
    run_trial(&(trial){.entry = "logging", .log_level = TR_SCENE_INFO});
    dup2(saved, STDERR_FILENO);
    close(saved);
    char text[2048] = "";
    rewind(log);
    assert_true(fread(text, 1, sizeof text - 1, log) > 0);
    assert_int_equal(fclose(log), 0);
    expect_words(text, ": info 1\n[WARN] ");
    expect_words(text, ": warn 100%\n[ERROR] ");
    assert_null(strstr(text, "DEBUG"));
}

TEST(misuse_names_its_cause_and_line) {
    static const char *const causes[] = {
        "no tensor 1",
        "no kernel with func_id 99",
        "\"fill\" (func_id 0) is built for aiv, but submitted to aic",
        "has no kernel",
        "get_ref(0)",
        "18",
        "not 6",
        "index 16 is outside",
        "77 is not a DataType",
        "assertion failed: all.ndims == 2",
        "threw: no luck",
        "fatal error 9: gave up at 3",
        "no rt_scope_begin to match",
        "after a scalar",
        "too many tensors",
        "block_num is 0",
        "dependency 0 is",
        "reaches element 16",
        "in a scope that has ended",
        "predicate needs a tensor",
        "kernels.cpp:",
    };
    for (size_t i = 0; i < sizeof causes / sizeof *causes; i++) {
        trial t = {.entry = "misuse", .options.platform = platforms[i % 3], .scalar = i};
        run_trial(&t);
        assert_int_not_equal(t.status, TR_OK);
        expect_words(t.error, causes[i]);
        expect_words(t.error, strstr(causes[i], "threw") ? "misuse: " : "orchestrations.cpp:");
        assert_int_equal(t.out[0], 0);
    }
}

TEST(too_few_arguments_are_refused) {
    trial t = {.entry = "outputs", .lacks_scalar = true};
    run_trial(&t);
    expect_words(t.error, "outputs: it expects 2 arguments, but the scene gave 1");
}

TEST(loading_names_what_is_missing) {
    char why[512];
    assert_null(tr_scene_load(ORCHESTRATIONS, "absent", kernels, 1, why, sizeof why));
    expect_words(why, "absent");
    tr_scene_kernel twice[] = {kernels[0], kernels[0]};
    assert_null(tr_scene_load(ORCHESTRATIONS, "outputs", twice, 2, why, sizeof why));
    expect_words(why, "same func_id");
    twice[1].symbol = NULL;
    assert_null(tr_scene_load(ORCHESTRATIONS, "outputs", twice, 2, why, sizeof why));
    expect_words(why, "kernel_entry");
}

RUN_TESTS(CASE(outputs_are_allocated_and_prefilled), CASE(views_reach_their_elements),
          CASE(a_kernel_sees_the_descriptor_and_the_scalars_bits),
          CASE(explicit_edges_order_a_manual_scope), CASE(each_comparison_decides_a_task),
          CASE(single_elements_wait_for_writers_and_readers),
          CASE(mixed_kernels_know_their_block_and_lane), CASE(a_kernel_finds_itself_after_blocking),
          CASE(a_graph_is_ordered_as_one_task), CASE(outer_outputs_outlast_many_scopes),
          CASE(core_counts_are_the_chips), CASE(logging_keeps_to_its_level),
          CASE(misuse_names_its_cause_and_line), CASE(too_few_arguments_are_refused),
          CASE(loading_names_what_is_missing))
