/* `tilerun as` and `tilerun check`, started through a shell as a user would. */
#include "harness.h"

#include <sys/wait.h>

/* The script runs in an empty folder, with copies of the samples. `text` must be in its output. */
static void expect(const char *script, int status, const char *text) {
    char line[8192], output[16384];
    snprintf(line, sizeof line,
             "tilerun() { '" TILERUN_COMMAND
             "' \"$@\"; }; folder=$(mktemp -d) && cd \"$folder\" && "
             "cp '" SAMPLES "'*.pto . && (%s) 2>&1; status=$?; rm -r \"$folder\"; exit $status",
             script);
    FILE *shell = popen(line, "r"); /* NOLINT(cert-env33-c): the shell is the point */
    REQUIRE(shell, "cannot start a shell");
    output[fread(output, 1, sizeof output - 1, shell)] = '\0';
    const int ended = pclose(shell);
    REQUIRE(WIFEXITED(ended) && WEXITSTATUS(ended) == status && strstr(output, text),
            "%s\nwanted status %d and \"%s\"; got wait status %#x and:\n%s", script, status, text,
            ended, output);
}

TEST(as_takes_the_flags_that_pypto_passes) {
    expect("tilerun as axpy.pto --enable-insert-sync --pto-level=level2 --pto-arch a3 -o k.cpp && "
           "cat k.cpp",
           0, "pipe_barrier(PIPE_V);");
    expect("tilerun as --enable-insert-sync --pto-arch=a5 --emit=pto axpy.pto | grep -c 'barrier "
           "<PIPE_V>'",
           1, "0");
    expect("tilerun as axpy.pto -o k.pto && tilerun as --pto-level level3 - < k.pto", 0,
           ".manual_sync = false");
    expect("tilerun as axpy.pto --enable-insert-sync --emit c", 0, ".manual_sync = true");
    expect("tilerun as --pto-level=level3 axpy.pto", 1, "axpy.pto:14:11: error: at level 3");
}

TEST(as_loses_no_file) {
    expect("echo kept > k.c; echo module > bad.pto; tilerun as bad.pto -o k.c; cat k.c", 0, "kept");
    expect("tilerun as axpy.pto -o ./axpy.pto", 2, "would overwrite the input");
    expect("tilerun as axpy.pto -o /dev/full", 1, "No space left");
    expect("tilerun as axpy.pto -o none/k.c", 1, "cannot write none/k.c");
}

TEST(check_reports_a_race_by_its_lines) {
    expect("tilerun check axpy.pto -p a2a3sim", 1, "axpy.pto:19  tr_load, pipe MTE2");
    expect("TILERUN_CHECK=0 tilerun check axpy.pto -p a5sim", 1, "failed with --arg rows=8");
    expect("tilerun check --enable-insert-sync axpy.pto", 0,
           "axpy: no race on a2a3sim in 4 runs\n");
    expect("tilerun as --enable-insert-sync axpy.pto -o k.pto && tilerun check k.pto", 0,
           "no race");
    /* Only a second trip shows this one. */
    expect("tilerun as --enable-insert-sync axpy.pto --emit pto | grep -v 'PIPE_V>, "
           "<PIPE_MTE2\\|MTE3>, <PIPE_MTE2' | tilerun check -",
           1, "failed with --arg rows=16");
    expect("tilerun as --enable-insert-sync --pto-arch a5 axpy.pto -o k.pto && tilerun check k.pto "
           "-p a2a3sim",
           1, "missing barrier");
}

TEST(check_takes_numbers_and_sizes) {
    expect("tilerun check --enable-insert-sync axpy.pto --arg rows=64 --arg 2=0.5", 0,
           "us modelled");
    expect("tilerun check --enable-insert-sync axpy.pto --arg %rows=64 --arg y=1000", 1,
           "argument 1, which has 1000");
    expect("tilerun check --enable-insert-sync axpy.pto --arg rows=8 --blocks 2", 1, "race");
}

/* Edits of axpy.pto. */
#define EDITED(script) "sed '" script "' axpy.pto > k.pto; tilerun check k.pto"
#define ROWS_IN_MEMORY                                                                             \
    "s/%rows: index) {/%n: !pto.ptr<i32>) { %z = arith.constant 0 : index %i = pto.load_scalar "   \
    "%n[%z] : !pto.ptr<i32> -> i32 %rows = arith.index_cast %i : i32 to index/; s/.%rows, "        \
    "/[%c64, /"
#define RARELY(what) "s/" what "/%rare = arith.cmpi eq, %rows, %c64 : index scf.if %rare { & }/"

TEST(check_does_not_vouch_for_what_never_ran) {
    expect(EDITED(ROWS_IN_MEMORY), 1, "failed with 1 throughout its buffers of integers");
    expect(EDITED(ROWS_IN_MEMORY) " --enable-insert-sync", 0, "no race");
    expect(EDITED(RARELY("pto.tstore.*")) " --enable-insert-sync", 0,
           "k.pto:23: warning: no run reached this");
    expect(EDITED("s/= %c0 to %rows/= %c64 to %rows/"), 2, "no guessed input reaches k.pto:19");
    expect("tilerun check axpy.pto --arg rows=0", 0, "(5 of 5 operations)");
    expect("tilerun check axpy.pto --arg x=8", 1, "argument 0, which has 8");
}

TEST(a_guess_that_makes_a_store_overlap_itself_is_no_race) {
    expect("echo '!t = !pto.tile_buf<vec, 8x8xf32> !v = !pto.tensor_view<?x?x?xf32> "
           "func.func @k(%p: !pto.ptr<f32>, %n: index) { %c1 = arith.constant 1 : index "
           "%c2 = arith.constant 2 : index %c8 = arith.constant 8 : index %t = pto.alloc_tile : !t "
           "%v = pto.make_tensor_view %p, shape = [%n, %c2, %c8], strides = [%c8, %c8, %c1] : !v "
           "pto.texpands ins(%c1 : index) outs(%t : !t) pto.tstore ins(%t : !t) outs(%v : !v) "
           "return }' > k.pto; tilerun check --enable-insert-sync k.pto && "
           "tilerun check --enable-insert-sync k.pto --arg n=2",
           1, "overlaps itself");
}

TEST(check_runs_pairs_and_ranks) {
    expect("tilerun check --enable-insert-sync pair.pto -p a5sim", 0, "pair: no race on a5sim");
    expect("tilerun check --enable-insert-sync ring.pto", 0, "ring: no race");
    expect("sed 's/%context: !pto.ptr<i64>)/%context: !pto.ptr<i64>, %next: index)/; /%next = /d; "
           "s/(%context) : (!pto.ptr<i64>/(%context, %next) : (!pto.ptr<i64>, index/' ring.pto > "
           "k.pto; "
           "tilerun check --enable-insert-sync k.pto && tilerun check k.pto",
           1, "failed with --arg next=1,0");
    expect("tilerun check --enable-insert-sync ring.pto --ranks 5", 0, "ring: no race");
    expect(
        "tilerun as --enable-insert-sync ring.pto --emit pto | grep -v PIPE_ALL | tilerun check -",
        1, "tr_put");
}

TEST(mistakes_are_named) {
    expect("tilerun as", 2, "it takes one file, not 0");
    expect("tilerun as none.pto", 1, "none.pto: error: No such file");
    expect("tilerun as .", 1, "Is a directory");
    expect("tilerun as axpy.pto --emit rust", 2, "not c, pto or cpp");
    expect("tilerun as axpy.pto --pto-arch a9", 1, "not a2, a3, a2a3 or a5");
    expect("tilerun as axpy.pto --pto-level 4", 2, "not level1");
    expect("tilerun as axpy.pto --fast", 2, "unknown flag \"--fast\"");
    expect("tilerun check axpy.pto -p cpu", 2, "not a2a3sim or a5sim");
    expect("tilerun check axpy.pto --arg cols=1", 2, "names no parameter");
    expect("tilerun check axpy.pto --arg rows=many", 2, "takes an integer");
    expect("tilerun check axpy.pto --kernel saxpy", 2, "no kernel \"saxpy\"");
    expect("tilerun as --help && tilerun check --help", 0, "--arg NAME=VALUE");
}

RUN_TESTS(CASE(as_takes_the_flags_that_pypto_passes), CASE(as_loses_no_file),
          CASE(check_reports_a_race_by_its_lines), CASE(check_takes_numbers_and_sizes),
          CASE(check_does_not_vouch_for_what_never_ran),
          CASE(a_guess_that_makes_a_store_overlap_itself_is_no_race),
          CASE(check_runs_pairs_and_ranks), CASE(mistakes_are_named))
