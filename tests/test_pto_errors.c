/* What the assembler refuses, and where its limits lie. */
#include "test_pto.h"

#include <sys/resource.h>
#include <sys/wait.h>

static const char *error_of(const char *text, size_t length, int level) {
    static tr_pto_error error;
    tr_pto *program;
    const tr_status status =
        tr_pto_assemble("k.pto", text, length, &(tr_pto_options){.level = level}, &program, &error);
    REQUIRE(status == TR_ERR_ARGUMENT && !program, "this assembles: %.300s", text);
    return error.text;
}

static void require_error(const char *wanted) {
    const char *got = error_of(source, source_length, 0);
    REQUIRE(strstr(got, wanted), "wanted \"%s\", got \"%s\"", wanted, got);
}

TEST(an_error_has_its_place_and_a_caret) {
    static const char text[] =
        "\xef\xbb\xbf// \xc3\xa9\r\nfunc.func @\"\xc3\xa9\"() {\tpto.tfrob ins()\r\n return }";
    assert_string_equal(error_of(text, sizeof text - 1, 0),
                        "k.pto:2:20: error: the operation `pto.tfrob` is not supported\n"
                        "  func.func @\"\xc3\xa9\"() { pto.tfrob ins()\n"
                        "                     ^");
}

TEST(each_mistake_is_named) {
    static const char *const cases[][2] = {
        {"%y = arith.addi %n, %z : index", "%z is not defined"},
        {"%n = arith.constant 1 : index", "%n is defined twice"},
        {"scf.if %yes { %y = arith.constant 1 : index } %z = arith.addi %y, %y : index",
         "its region has ended"},
        {"%y = arith.addi %n, %n : i32", "%n is index, not i32"},
        {"%y = arith.constant 256 : i8", "does not fit 8 bits"},
        {"%y = arith.cmpi big, %n, %n : index", "this comparison is not supported"},
        {"%y, %z = arith.constant 1 : index", "it has 1 results, but 2 are named"},
        {"%y = scf.if %yes -> (index) { scf.yield %n : index }", "expected `else`"},
        {"%y = scf.for %i = %n to %n step %n iter_args(%j = %n) -> index { }",
         "must give 1 values, but gives 0"},
        {"%z = arith.constant 0 : index scf.for %i = %z to %n step %z { }",
         "the step must be positive"},
        {"scf.if %yes { return }", "must end with `scf.yield`"},
        {"\"pto.tadd\"(%t) : (!t) -> ()", "\"pto.tadd\" is in MLIR's generic form"},
        {"pto.tadd ins(%t : !t) outs(%t : !t)", "it takes 3 tiles, not 2"},
        {"pto.tadd ins(%t, %h : !t, !h) outs(%t : !t)", "b is f16, but must be f32"},
        {"pto.tadd ins(%t, %m : !t, !m) outs(%t : !t)", "b cannot be in L1"},
        {"pto.tadd ins(%t, %t : !t, !h) outs(%t : !t)", "%t is a tile of 8x64 f32 in UB"},
        {"pto.tneg ins(%t : !t) outs(%t : !t) {relu = true}",
         "the attribute `relu` is not supported"},
        {"pto.tmov ins(%t : !t) outs(%m : !m)", "a copy from UB to L1 is not supported"},
        {"pto.tload ins(%v : memref<8x64xf32>) outs(%h : !h)", "cannot turn f32 into f16"},
        {"pto.trowsum ins(%t : !t) outs(%t : !t)", "scratch included"},
        {"pto.trowexpandmul ins(%t, %t : !t, !t) outs(%t : !t)", "must have one valid column"},
        {"%b = pto.alloc_tile : !pto.tile_buf<vec, 8x64xbf16> pto.tneg ins(%b : <vec, 8x64xbf16>) "
         "outs(%b : <vec, 8x64xbf16>)",
         "a2a3 lacks it in bf16"},
        {"%b = pto.alloc_tile : !pto.tile_buf<vec, 9x64xf32> pto.tneg ins(%t : !t) outs(%b : <vec, "
         "9x64xf32>)",
         "need 9x64 of it"},
        {"%b = pto.alloc_tile : !pto.tile_buf<vec, 8x7xf32>",
         "a row must be a multiple of 32 bytes"},
        {"%b = pto.alloc_tile : !pto.tile_buf<vec, 8x8xf32, valid=?x8>", "needs a value for them"},
        {"%b = pto.alloc_tile : !pto.tile_buf<scaling, 8x8xf32>", "`scaling` is not supported"},
        {"%a = arith.constant 195584 : i64 %b = pto.alloc_tile addr = %a : !t",
         "UB overflows: 2048 bytes at address 195584 pass the limit, 196608"},
        {"%a = arith.constant 8 : i64 %b = pto.alloc_tile addr = %a : !t", "no multiple of 32"},
        {"pto.set_flag[<PIPE_V>, <PIPE_V>, <EVENT_ID0>]", "two different single pipes"},
        {"pto.set_flag[<PIPE_V>, <PIPE_S>, <EVENT_ID8>]", "`EVENT_ID8` is not supported"},
        {"pto.tpush_to_aic(%t : !t) {split = 0}", "no earlier initialize_pipe"},
        {"pto.tneg ins(%t : !t) outs(%t : !t) pto.tload ins(%v : memref<8x64xf32>) outs(%m : !m)",
         "work for both cores"},
        {"pto.section.cube { pto.tneg ins(%t : !t) outs(%t : !t) }", "it needs the vector core"},
        {"call @g() : () -> ()", "there is no function @g"},
        {"call @k(%n, %yes, %v) : (index, i1, memref<8x64xf32>) -> ()", "nest more than 64 deep"},
        {"%y = arith.constant 1 : index loc(\"open", "this location does not end"},
        {"\xff", "byte 0xff"},
    };
    for (int i = 0; i < LENGTH(cases); i++) {
        begin_source();
        ADD("!t = !pto.tile_buf<vec, 8x64xf32> !h = !pto.tile_buf<vec, 8x64xf16> !m = "
            "!pto.tile_buf<mat, 8x64xf32>\n"
            "func.func @k(%%n: index, %%yes: i1, %%v: memref<8x64xf32>) {\n"
            "%%t = pto.alloc_tile : !t %%h = pto.alloc_tile : !h %%m = pto.alloc_tile : "
            "!m\n%s\nreturn\n}",
            cases[i][0]);
        require_error(cases[i][1]);
    }
    begin_source();
    ADD("func.func @k(%%n: i32) -> i32 attributes {pto.entry} { return %%n : i32 }");
    require_error("an entry gives no results");
    read_sample("axpy");
    assert_non_null(strstr(error_of(source, source_length, 3), "k.pto:14:11: error: at level 3"));
}

TEST(a_memref_parameter_must_be_in_global_memory) {
    tr_pto *program =
        ASSEMBLE("func.func @f(%x: memref<8x64xf32, #pto.address_space<gm>>) { return }", INSERTED);
    char *global = emitted(program, TR_PTO_EMIT_PTO);
    assert_non_null(strstr(global, "@f("));
    free(global);
    tr_pto_close(program);
    static const char *const spaces[][2] = {{"vec", "UB"},    {"mat", "L1"},  {"left", "L0A"},
                                            {"right", "L0B"}, {"acc", "L0C"}, {"bias", "bias"}};
    for (int i = 0; i < LENGTH(spaces); i++) {
        char expected[64];
        snprintf(expected, sizeof expected, "a tile of 16x16 f32 in %s ", spaces[i][1]);
        begin_source();
        ADD("func.func @f(%%x: memref<16x16xf32, #pto.address_space<%s>>) { return }",
            spaces[i][0]);
        require_error(expected);
    }
}

TEST(a_file_cut_anywhere_is_refused) {
    read_sample("pair");
    for (size_t length = 0; length < source_length - 1; length += SLOWDOWN)
        assert_non_null(strchr(error_of(source, length, 0), '^'));
}

static void add_tiles(int count, bool all_live) {
    begin_source();
    ADD("!t = !pto.tile_buf<vec, 64x256xf32>\nfunc.func @k(%%x: f32) {\n");
    for (int i = 0; i < count; i++)
        ADD("%%t%d = pto.alloc_tile : !t\npto.texpands ins(%%x : f32) outs(%%t%d : !t)\n", i, i);
    for (int i = 0; all_live && i < count; i++)
        ADD("pto.tneg ins(%%t%d : !t) outs(%%t%d : !t)\n", i, i);
    ADD("return\n}");
}

TEST(an_overflow_says_which_tiles_are_live) {
    add_tiles(3, true);
    tr_pto_close(ASSEMBLE(source, INSERTED));
    add_tiles(4, true);
    tr_pto_close(ASSEMBLE(source, INSERTED, .arch = "a5"));
    require_error("k.pto:9:7: error: UB overflows: there is no room for %t3. Of 196608 bytes, "
                  "262144 are live with it:\n"
                  "    %t0 (line 3), 65536 bytes\n    %t1 (line 5), 65536 bytes");
}

TEST(a_kernel_may_have_more_tiles_than_a_core_keeps) {
    add_tiles(1500, false);
    tr_pto *program = ASSEMBLE(source, INSERTED);
    OPEN(.platform = "cpu");
    assert_ok(RUN(program, tr_f64(1)));
    assert_error(RUN(program, tr_ptr(NULL)), TR_ERR_KERNEL, "argument");
    tr_pto_close(program);
}

TEST(limits_are_refused) {
    begin_source();
    ADD("func.func @k(%%yes: i1) {");
    for (int i = 0; i < 10000; i++)
        ADD("scf.if %%yes {\n");
    require_error("k.pto:64:13: error: regions and calls nest more than 64 deep");

    begin_source(); /* each calls the one before twice */
    for (int i = 40; i > 0; i--)
        ADD("func.func @f%d() { call @f%d() : () -> () call @f%d() : () -> () return }\n", i, i - 1,
            i - 1);
    ADD("func.func @f0() { return }");
    require_error("the limit is 1000000 operations");

    assert_non_null(strstr(error_of("", TR_PTO_MAX_BYTES + 1, 0), "the limit is 256 MiB"));
}

TEST(refused_memory_is_an_error) {
    if (SANITIZED)
        skip();
    add_tiles(30000, false);
    const pid_t child = fork();
    if (child == 0) {
        tr_pto *program;
        struct rlimit limit;
        getrlimit(RLIMIT_AS, &limit);
        setrlimit(RLIMIT_AS, &(struct rlimit){0, limit.rlim_max});
        while (malloc(1 << 20)) { /* NOLINT(clang-analyzer-unix.Malloc): uses up what is mapped */
        }
        _exit(tr_pto_assemble("k.pto", source, source_length, NULL, &program, NULL));
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFEXITED(status) && WEXITSTATUS(status) == TR_ERR_MEMORY);
}

RUN_TESTS(CASE(an_error_has_its_place_and_a_caret), CASE(each_mistake_is_named),
          CASE(a_memref_parameter_must_be_in_global_memory), CASE(a_file_cut_anywhere_is_refused),
          CASE(an_overflow_says_which_tiles_are_live),
          CASE(a_kernel_may_have_more_tiles_than_a_core_keeps), CASE(limits_are_refused),
          CASE(refused_memory_is_an_error))
