/* The `tilerun` command, started through a shell as a user would. */
#include <tilerun/tilerun.h>

#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

#include <cmocka.h>

/* In `arguments`, $SELF is this program. `text` must be in stdout or stderr. */
static void expect(const char *arguments, int status, const char *text) {
    char line[512], output[4096];
    snprintf(line, sizeof line, "exec \"$COMMAND\" %s 2>&1", arguments);
    FILE *shell = popen(line, "r"); /* NOLINT(cert-env33-c): the shell is the point */
    assert_non_null(shell);
    output[fread(output, 1, sizeof output - 1, shell)] = '\0';
    int ended = pclose(shell);
    if (!WIFEXITED(ended) || WEXITSTATUS(ended) != status || !strstr(output, text))
        fail_msg("tilerun %s\nwanted status %d and \"%s\"; got wait status %#x and:\n%s", arguments,
                 status, text, ended, output);
}

static void help_and_version(void **state) {
    (void)state;
    expect("--help", 0, "  run ");
    expect("run --help", 0, "-t, --threads N");
    expect("--version", 0, tr_version());
}

#define SHOW "sh -c 'echo \"<$TILERUN_PLATFORM|$TILERUN_DEVICES|$TILERUN_THREADS|$TILERUN_SEED>\"'"

static void flags_become_variables(void **state) {
    (void)state;
    expect("run " SHOW, 0, "<|||>");
    expect("run -p cpu -d 0-1 -t 3 --seed 0 -- " SHOW, 0, "<cpu|0-1|3|0>");
    expect("run --platform=cpu --devices 0,2-3 -t2 --seed=18446744073709551615 " SHOW, 0,
           "<cpu|0,2-3|2|18446744073709551615>");
}

#define SHOW_PROFILE "sh -c 'echo \"<$TILERUN_SWIMLANE|$TILERUN_PMU|$TILERUN_DUMP>\"; exit 7'"

static void profiling_flags_may_be_bare(void **state) {
    (void)state;
    expect("run --enable-l2-swimlane --enable-pmu --dump-tensor " SHOW_PROFILE, 7, "<4|2|*>");
    expect("run --enable-chip-swimlane 1 --enable-pmu=5 --dump-args=a,b " SHOW_PROFILE, 7,
           "<1|5|a,b>");
    expect("run --enable-l2-swimlane=0 --dump-args 0 -- " SHOW_PROFILE, 7, "<0||0>");
    expect("run --enable-l2-swimlane 5 true", 2, "a level from 0 to 4, not \"5\"");
    expect("run --enable-pmu -1 true", 2, "not \"-1\"");
}

static void flags_override_inherited_variables_and_keep_the_rest(void **state) {
    (void)state;
    expect("run -t 2 --seed 7 \"$COMMAND\" run -t 5 " SHOW, 0, "<||5|7>");
}

static void the_program_gets_its_own_arguments(void **state) {
    (void)state;
    expect("run printf '[%s]' -t 0 --help 'a b' '' --", 0, "[-t][0][--help][a b][][--]");
}

static void the_library_obeys_the_flags(void **state) {
    (void)state;
    expect("run -p cpu -d 0 -t 3 \"$SELF\" open", 0, "3 threads");
    expect("run -p abacus \"$SELF\" open", TR_ERR_PLATFORM, "abacus");
}

static void the_exit_status_is_the_programs(void **state) {
    (void)state;
    expect("run true", 0, "");
    expect("run sh -c 'exit 42'", 42, "");
    expect("run sh -c 'kill -KILL $$'", 128 + 9, "signal 9");
#ifndef UNDER_QEMU /* whose posix_spawn cannot say why a program did not start */
    expect("run no-such-program", 127, "no-such-program");
    expect("run /", 126, "cannot run /");
#endif
}

static void a_request_to_stop_reaches_the_program(void **state) {
    (void)state;
    expect("run sh -c 'kill -TERM $PPID; exec sleep 20'", 128 + 15, "sh ended by signal 15");
}

static void mistakes_are_named(void **state) {
    (void)state;
    expect("", 2, "no command");
    expect("walk", 2, "unknown command \"walk\"");
    expect("--verbose", 2, "unknown flag \"--verbose\"");
    expect("run", 2, "no program");
    expect("run -t 2 --", 2, "no program");
    expect("run -t 2 -x true", 2, "unknown flag \"-x\"");
    expect("run --fast true", 2, "unknown flag \"--fast\"");
    expect("run -p", 2, "--platform needs");
    expect("run --seed", 2, "--seed needs");
}

static void bad_values_are_refused(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"platform", ""},          {"platform", "--"},   {"threads", "0"},
        {"threads", "-1"},         {"threads", "2x"},    {"threads", ""},
        {"threads", "2147483648"}, {"seed", "-1"},       {"seed", " 1"},
        {"devices", "1-0"},        {"devices", "0-"},    {"devices", "0,"},
        {"devices", "gpu"},        {"devices", "0-1-2"}, {"seed", "18446744073709551616"}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        char arguments[64], message[64];
        snprintf(arguments, sizeof arguments, "run --%s '%s' true", cases[i][0], cases[i][1]);
        snprintf(message, sizeof message, "not \"%s\"", cases[i][1]);
        expect(arguments, 2, message);
    }
}

static void a_simulated_run_ends_with_its_summary(void **state) {
    (void)state;
    expect("run -p a5sim --clusters 2 --check 0 --seed 4 \"$SELF\" open", 0,
           "a5sim, seed 4: 0 tasks");
    expect("run -p a5sim --clusters 2 \"$SELF\" open", 0, "6 threads");
    expect("run -p a5sim --check 0 \"$SELF\" open", 0, "checker off");
    expect("run -p a2a3 \"$SELF\" open", TR_ERR_PLATFORM, "a2a3sim");
}

static void seeds_are_tried_until_one_fails(void **state) {
    (void)state;
    expect("run -p a2a3sim --seed 3 --seeds 5 \"$SELF\" open", 0, "seeds 3 to 7 passed");
    expect("run -p a2a3sim --seeds 9 \"$SELF\" fail-on-seed 6 \"it's\"", 1,
           " run -p a2a3sim --seed 6 -- ");
    expect("run -p a2a3sim --seeds 9 \"$SELF\" fail-on-seed 6 \"it's\"", 1,
           " fail-on-seed 6 'it'\\''s'");
    expect("run --seeds 2 \"$SELF\" open", 2, "--seeds needs a simulator");
}

static void a_crash_names_the_kernel_core_and_seed(void **state) {
    (void)state;
    expect("run -p a5sim --clusters 1 --seed 17 \"$SELF\" crash", 128 + SIGKILL,
           "in kernel \"crasher\" (cube core 0, submitted at tests/test_cli.c:");
    expect("run -p a5sim --seed 17 \"$SELF\" crash", 128 + SIGKILL, "), seed 17\n");
}

static void an_error_that_the_program_ignores_is_shown(void **state) {
    (void)state;
    expect("run -p a5sim \"$SELF\" ignore", 0, "never asked tr_wait for: kernel \"quitter\"");
    expect("run -p a5sim --seeds 3 \"$SELF\" ignore", 1, "--seed 0 --");
}

static void quit(tr_ctx *k) { tr_fail(k, "no"); }

/* SIGKILL stands for any crash, and leaves no core file or sanitizer report. */
static void crash(tr_ctx *k) {
    (void)k;
    raise(SIGKILL);
}

static int submit_and_close(tr_kernel kernel) {
    tr_runtime *rt;
    if (tr_open(NULL, &rt) == TR_OK)
        tr_submit(rt, &(tr_task){.kernel = &kernel});
    tr_close(rt);
    return 0;
}

/* What this program does when a test runs it under the command. */
static int open_a_runtime(void) {
    tr_runtime *rt;
    tr_status status = tr_open(NULL, &rt);
    if (status == TR_OK)
        printf("%d threads\n", tr_get_stats(rt).threads);
    else
        puts(tr_error(NULL));
    tr_close(rt);
    return (int)status;
}

int main(int argc, char **argv) {
    if (argc > 1 && strcmp(argv[1], "open") == 0)
        return open_a_runtime();
    if (argc > 1 && strcmp(argv[1], "crash") == 0)
        return submit_and_close((tr_kernel){.name = "crasher", .fn = crash, .core = TR_CUBE});
    if (argc > 1 && strcmp(argv[1], "ignore") == 0)
        return submit_and_close((tr_kernel){.name = "quitter", .fn = quit});
    const char *seed = getenv("TILERUN_SEED");
    if (argc > 2 && seed && strcmp(argv[1], "fail-on-seed") == 0)
        return open_a_runtime() || strcmp(seed, argv[2]) == 0;
    setenv("COMMAND", TILERUN_COMMAND, 1);
    setenv("SELF", argv[0], 1);
    unsetenv("TILERUN_PLATFORM");
    unsetenv("TILERUN_DEVICES");
    unsetenv("TILERUN_THREADS");
    unsetenv("TILERUN_SEED");
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(help_and_version),
        cmocka_unit_test(flags_become_variables),
        cmocka_unit_test(profiling_flags_may_be_bare),
        cmocka_unit_test(flags_override_inherited_variables_and_keep_the_rest),
        cmocka_unit_test(the_program_gets_its_own_arguments),
        cmocka_unit_test(the_library_obeys_the_flags),
        cmocka_unit_test(the_exit_status_is_the_programs),
        cmocka_unit_test(a_request_to_stop_reaches_the_program),
        cmocka_unit_test(a_simulated_run_ends_with_its_summary),
        cmocka_unit_test(seeds_are_tried_until_one_fails),
        cmocka_unit_test(a_crash_names_the_kernel_core_and_seed),
        cmocka_unit_test(an_error_that_the_program_ignores_is_shown),
        cmocka_unit_test(mistakes_are_named),
        cmocka_unit_test(bad_values_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
