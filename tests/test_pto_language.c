/* What .pto text means, and how it may be spelt. */
#include "test_pto.h"

#include <math.h>

/* Runs the block with `kernel` NULL, for the program itself, and then as its compiled C. */
#define BOTH_WAYS(program, symbol)                                                                 \
    for (const tr_kernel *c = compiled(program, symbol), *kernel = NULL; c;                        \
         c = kernel ? NULL : c, kernel = c)

static tr_status run_either(const tr_pto *program, const tr_task *task) {
    if (!task->kernel && !task->mix)
        return run_program(program, task);
    tr_submit(rt, task);
    return tr_wait(rt);
}
#define RUN_EITHER(program, ...) run_either(program, &(tr_task){kernel, TR_ARGS(__VA_ARGS__)})

/* ---- Instructions ---- */

enum { RESULTS = 45 };
static float a[8][64], b[8][64];

/* The sum, maximum or minimum of `count` elements. */
static float reduced(int how, const float *first, int count, int stride) {
    float result = *first;
    for (int i = 1; i < count; i++) {
        const float x = first[i * stride];
        result = how == 0 ? result + x : how == 1 ? fmaxf(result, x) : fminf(result, x);
    }
    return result;
}

static float expected(int n, int i, int j) {
    const float p = a[i][j], q = b[i][j], x = 0.75F;
    const float column = reduced(1, b[i], 64, 1), row = reduced(1, &b[0][j], 8, 64);
    const int flat = i * 64 + j;
    /* clang-format off */
    const float results[] = {
        p + q, p - q, p * q, p / q, fmaxf(p, q), fminf(p, q),
        expf(q), logf(q), sqrtf(q), 1 / sqrtf(q), 1 / q, -p, fabsf(p), fmaxf(p, 0), p,
        p + x, p - x, p * x, p / x, fmaxf(p, x), fminf(p, x), x / q, x,
        p + column, p - column, p * column, p / column, p + row, p - row, p * row, p / row,
        reduced(0, a[i], 64, 1), reduced(1, a[i], 64, 1), reduced(2, a[i], 64, 1),
        reduced(0, &a[0][j], 8, 64), reduced(1, &a[0][j], 8, 64), reduced(2, &a[0][j], 8, 64),
        floorf(p), fminf(p, q), fmaxf(p, x), a[flat % 8][flat / 8],
        j < 32 ? a[i][j + 8] : b[i][2 * (j - 32) + 1], (float)(7 - j), i < 3 && j < 8 ? p : 0,
        flat == 3 ? b[1][3] : p};
    /* clang-format on */
    _Static_assert(LENGTH(results) == RESULTS, "one for each in the sample");
    return results[n];
}

TEST(each_instruction_computes_what_pto_says) {
    static float out[RESULTS][8][64];
    for (int i = 0; i < 8 * 64; i++) {
        a[i / 64][i % 64] = (float)between(-40, 40) / 8;
        b[i / 64][i % 64] = (float)between(1, 40) / 8;
    }
    read_sample("instructions");
    tr_pto *program = ASSEMBLE(source, INSERTED);
    BOTH_WAYS(program, "instructions_kernel") {
        OPEN(.platform = kernel ? "cpu" : "a2a3sim");
        memset(out, 0, sizeof out);
        assert_ok(RUN_EITHER(program, tr_out(FLOATS(out)), tr_in(FLOATS(a)), tr_in(FLOATS(b)),
                             tr_f64(0.75)));
        assert_no_warning();
        for (int e = 0; e < RESULTS * 8 * 64; e++) {
            const int n = e / 512, i = e / 64 % 8, j = e % 64;
            const float wanted = expected(n, i, j);
            REQUIRE(fabsf(out[n][i][j] - wanted) <= 1e-6F * fabsf(wanted),
                    "result %d at (%d, %d) is %g, not %g", n, i, j, out[n][i][j], wanted);
        }
    }
    tr_pto_close(program);
}

TEST(sorts_and_merges_order_their_pairs) {
    static const char text[] =
        "!values = !pto.tile_buf<vec, 1x128xf32>\n!order = !pto.tile_buf<vec, 1x128xui32>\n"
        "!pairs = !pto.tile_buf<vec, 1x256xf32>\n!both = !pto.tile_buf<vec, 1x512xf32>\n"
        "func.func @top(%out: memref<512xf32>, %in: memref<128xf32>) {\n"
        "%zero = arith.constant 0 : i32\n%run = arith.constant 64 : i32\n"
        "%counts = arith.constant dense<0> : vector<4xi16>\n"
        "%v = pto.alloc_tile : !values\n%o = pto.alloc_tile : !order\n%p = pto.alloc_tile : "
        "!pairs\n"
        "%q = pto.alloc_tile : !pairs\n%r = pto.alloc_tile : !both\n%t = pto.alloc_tile : !both\n"
        "pto.tload ins(%in : memref<128xf32>) outs(%v : !values)\npto.tci ins(%zero : i32) outs(%o "
        ": !order)\n"
        "pto.tsort32 ins(%v, %o : !values, !order) outs(%p : !pairs)\n"
        "pto.tmrgsort ins(%p, %run : !pairs, i32) outs(%q : !pairs)\n"
        "pto.tmrgsort ins(%q, %q, %t {exhausted = false} : !pairs, !pairs, !both) outs(%r, %counts "
        ": !both, vector<4xi16>)\n"
        "pto.tstore ins(%r : !both) outs(%out : memref<512xf32>)\nreturn\n}";
    float in[128], out[512];
    for (int i = 0; i < LENGTH(in); i++)
        in[i] = (float)(i * 37 % 128);
    tr_pto *program = ASSEMBLE(text, INSERTED);
    OPEN(.platform = "a2a3sim");
    BOTH_WAYS(program, "top_kernel") {
        assert_ok(RUN_EITHER(program, tr_out(FLOATS(out)), tr_in(FLOATS(in))));
        for (int i = 0; i < 256; i++)
            assert_int_equal((int)out[2 * i], 127 - i / 2);
    }
    tr_pto_close(program);
}

TEST(a_results_valid_region_says_how_much_is_done) {
    static const char text[] =
        "!t = !pto.tile_buf<vec, 8x8xf32>\n!some = !pto.tile_buf<vec, 8x8xf32, valid=?x?>\n"
        "!cube = !pto.tensor_view<2x4x8xf32>\n"
        "func.func @k(%io: !pto.ptr<f32>, %rows: index, %cols: index) {\n"
        "%c1 = arith.constant 1 : index\n%c2 = arith.constant 2 : index\n%c4 = arith.constant 4 : "
        "index\n"
        "%c8 = arith.constant 8 : index\n%c40 = arith.constant 40 : index\n"
        "%v = pto.make_tensor_view %io, shape = [%c2, %c4, %c8], strides = [%c40, %c8, %c1] : "
        "!cube\n"
        "%x = pto.alloc_tile : !t\n%y = pto.alloc_tile valid_row = %rows valid_col = %cols : "
        "!some\n"
        "pto.tload ins(%v : !cube) outs(%x : !t)\npto.tneg ins(%x : !t) outs(%y : !some)\n"
        "pto.tstore ins(%y : !some) outs(%v : !cube)\nreturn\n}";
    tr_pto *program = ASSEMBLE(text, INSERTED);
    OPEN(.platform = "a2a3sim");
    for (int rows = -1; rows <= 8; rows++) {
        float io[72];
        for (int i = 0; i < LENGTH(io); i++)
            io[i] = 1;
        assert_ok(RUN(program, tr_inout(FLOATS(io)), tr_i64(rows), tr_i64(5)));
        for (int i = 0; i < LENGTH(io); i++)
            assert_int_equal(io[i] < 0, i / 8 != 4 && i / 8 - (i >= 40) < rows && i % 8 < 5);
    }
    tr_pto_close(program);
}

/* Valid regions are dynamic, so only the running kernel can tell the forms apart. */
static void begin_ragged(void) {
    begin_source();
    ADD("!t = !pto.tile_buf<vec, 8x32xf32>\n!v = memref<8x32xf32>\n"
        "!some = !pto.tile_buf<vec, 8x32xf32, valid=?x?, pad=2>\n"
        "func.func @k(%%out: !v, %%in: !v, %%rows: index, %%cols: index) {\n"
        "%%low = arith.constant 0 : i64\n%%top = arith.constant 195584 : i64\n"
        "%%r = pto.alloc_tile addr = %%top : !t\n%%x = pto.alloc_tile : !t\n"
        "%%s = pto.alloc_tile addr = %%low valid_row = %%rows valid_col = %%cols : !some\n"
        "%%under = pto.alloc_tile addr = %%low : !t\n"
        "pto.tload ins(%%in : !v) outs(%%x : !t)\npto.tneg ins(%%x : !t) outs(%%r : !t)\n"
        "pto.tadd ins(%%x, %%x : !t, !t) outs(%%under : !t)\n"
        "pto.tload ins(%%in : !v) outs(%%s : !some)\n");
}

static float ragged_result(int form, const float x[8][32], int i, int j) {
    const float p = x[i][j], padded = j < 9 ? p : INFINITY;
    const float results[] = {i < 5 && j < 16 ? padded : 2 * p,
                             i < 5 && j < 9 ? p : -p,
                             p * x[i][j % 8],
                             x[i][j % 8] - p,
                             x[i][0] + p,
                             x[0][j] * p};
    return results[form];
}

TEST(loads_pad_moves_stop_and_expansions_repeat_as_on_the_device) {
    static const struct {
        const char *text;
        int rows, cols;
    } forms[] = {{"tabs ins(%under : !t)", 5, 9},
                 {"tmov ins(%s : !some)", 5, 9},
                 {"trowexpandmul ins(%x, %s : !t, !some)", 8, 8},
                 {"trowexpandsub ins(%s, %x : !some, !t)", 8, 8},
                 {"trowexpandadd ins(%s, %x : !some, !t)", 8, 1},
                 {"tcolexpandmul ins(%s, %x : !some, !t)", 1, 32}};
    float in[8][32], out[8][32];
    for (int e = 0; e < 8 * 32; e++)
        in[e / 32][e % 32] = (float)(e + 1);
    OPEN(.platform = "a2a3sim");
    for (int form = 0; form < LENGTH(forms); form++) {
        begin_ragged();
        ADD("pto.%s outs(%%r : !t)\npto.tstore ins(%%r : !t) outs(%%out : !v)\nreturn\n}",
            forms[form].text);
        tr_pto *program = ASSEMBLE(source, INSERTED);
        BOTH_WAYS(program, "k_kernel") {
            memset(out, 0, sizeof out);
            assert_ok(RUN_EITHER(program, tr_out(FLOATS(out)), tr_in(FLOATS(in)),
                                 tr_i64(forms[form].rows), tr_i64(forms[form].cols)));
            assert_no_warning();
            for (int e = 0; e < 8 * 32; e++)
                REQUIRE(out[e / 32][e % 32] ==
                            ragged_result(form, (const float(*)[32])in, e / 32, e % 32),
                        "%s gives %g at (%d, %d)", forms[form].text, out[e / 32][e % 32], e / 32,
                        e % 32);
        }
        if (form == 3) {
            assert_error(RUN(program, tr_out(FLOATS(out)), tr_in(FLOATS(in)), tr_i64(8), tr_i64(1)),
                         TR_ERR_KERNEL, "repeat their first source");
            assert_error(RUN(program, tr_out(FLOATS(out)), tr_in(FLOATS(in)), tr_i64(8), tr_i64(9)),
                         TR_ERR_KERNEL, "32 bytes a row");
        }
        tr_pto_close(program);
    }
}

/* ---- Numbers ---- */

TEST(integers_keep_all_64_bits) {
    static const char text[] =
        "!t = !pto.tile_buf<vec, 1x4xi64>\nfunc.func @k(%io: !pto.ptr<i64>) {\n"
        "%c0 = arith.constant 0 : index\n%c1 = arith.constant 1 : index\n"
        "%t = pto.alloc_tile : !t\n%a = pto.load_scalar %io[%c0] : !pto.ptr<i64> -> i64\n"
        "pto.tsetval ins(%c1, %a : index, i64) outs(%t : !t)\n"
        "%b = pto.tgetval ins(%t, %c1 : !t, index) outs : i64\n"
        "pto.store_scalar %b, %io[%c1] : !pto.ptr<i64>, i64\nreturn\n}";
    tr_pto *program = ASSEMBLE(text, INSERTED);
    BOTH_WAYS(program, "k_kernel") {
        int64_t io[2] = {-(INT64_C(1) << 60) + 1};
        OPEN(.platform = kernel ? "cpu" : "a2a3sim");
        assert_ok(RUN_EITHER(program, tr_inout(REF(tr_wrap(io, TR_I64, TR_SHAPE(2))))));
        assert_int_equal(io[1], io[0]);
    }
    tr_pto_close(program);
}

TEST(arithmetic_wraps_and_rounds_as_its_type) {
    static const struct {
        const char *operation, *type, *a, *b;
        int64_t result;
    } cases[] = {
        {"addi", "i8", "127", "1", -128},
        {"subi", "i32", "-2147483648", "1", INT32_MAX},
        {"muli", "i16", "300", "300", 24464},
        {"divsi", "i64", "-7", "2", -3},
        {"divsi", "i32", "5", "0", 0},
        {"divsi", "i64", "-9223372036854775808", "-1", INT64_MIN},
        {"remsi", "i32", "-7", "2", -1},
        {"floordivsi", "i32", "-7", "2", -4},
        {"ceildivsi", "i32", "7", "2", 4},
        {"ceildivsi", "i32", "-7", "2", -3},
        {"divui", "i8", "255", "2", 127},
        {"remui", "i8", "-1", "10", 5},
        {"ceildivui", "i8", "-1", "16", 16},
        {"minsi", "i8", "-1", "1", -1},
        {"maxsi", "i8", "-1", "1", 1},
        {"minui", "i8", "-1", "1", 1},
        {"maxui", "i8", "-1", "1", -1},
        {"andi", "i32", "0xff0", "0x0ff", 0xf0},
        {"ori", "i32", "12", "10", 14},
        {"xori", "i1", "1", "1", 0},
        {"shli", "i8", "3", "7", -128},
        {"shrui", "i8", "-128", "7", 1},
        {"shrsi", "i8", "-128", "7", -1},
        {"cmpi slt,", "i8", "-1", "1", 1},
        {"cmpi ult,", "i8", "-1", "1", 0},
        {"cmpi sge,", "i1", "1", "0", 0},
        {"addf", "f32", "16777216.0", "1.0", 16777216},
        {"addf", "f16", "2048.0", "3.0", 2052},
        {"mulf", "f32", "-2.5e0", "3.0", -7},
        {"maximumf", "f32", "0xFF800000", "-3.0", -3},
        {"minimumf", "f32", "2.0", "3.0", 2},
        {"cmpf olt,", "f32", "0x7FC00000", "1.0", 0},
    };
    begin_source();
    ADD("func.func @k(%%out: !pto.ptr<i64>) {\n");
    for (int i = 0; i < LENGTH(cases); i++) {
        const char *type = cases[i].type;
        const bool compares = !strncmp(cases[i].operation, "cmp", 3);
        ADD("%%a%d = arith.constant %s : %s\n%%b%d = arith.constant %s : %s\n", i, cases[i].a, type,
            i, cases[i].b, type);
        ADD("%%r%d = arith.%s %%a%d, %%b%d : %s\n", i, cases[i].operation, i, i, type);
        ADD("%%w%d = arith.%s %%r%d : %s to i64\n", i,
            compares       ? "extui"
            : *type == 'f' ? "fptosi"
                           : "extsi",
            i, compares ? "i1" : type);
        ADD("%%at%d = arith.constant %d : index\npto.store_scalar %%w%d, %%out[%%at%d] : "
            "!pto.ptr<i64>, i64\n",
            i, i, i, i);
    }
    ADD("return\n}\n");
    tr_pto *program = ASSEMBLE(source, INSERTED);
    OPEN(.platform = "a2a3sim");
    BOTH_WAYS(program, "k_kernel") {
        int64_t out[LENGTH(cases)] = {0};
        assert_ok(RUN_EITHER(program, tr_inout(REF(tr_wrap(out, TR_I64, TR_SHAPE(LENGTH(out)))))));
        for (int i = 0; i < LENGTH(cases); i++)
            REQUIRE(out[i] == cases[i].result, "%s of %s gives %" PRId64, cases[i].operation,
                    cases[i].type, out[i]);
    }
    tr_pto_close(program);
}

/* ---- Cores and functions ---- */

static void require_products(const tr_pto *program, const tr_mix *mix) {
    enum { COUNT = 19 };
    static float left[COUNT * 16][16], right[16][16], out[COUNT * 16][16];
    for (int i = 0; i < COUNT * 16 * 16; i++)
        right[i / 16 % 16][i % 16] = left[i / 16][i % 16] = (float)between(-3, 3);
    assert_ok(run_either(program, &(tr_task){TR_ARGS(tr_out(FLOATS(out)), tr_in(FLOATS(left)),
                                                     tr_in(FLOATS(right)), tr_i64(COUNT)),
                                             .mix = mix}));
    assert_no_warning();
    for (int i = 0; i < COUNT * 16 * 16; i++) {
        float sum = 0;
        for (int k = 0; k < 16; k++)
            sum += left[i / 16][k] * right[k][i % 16];
        assert_true(out[i / 16][i % 16] == fmaxf(sum, 0));
    }
}

TEST(a_cube_and_a_vector_function_run_as_one_task) {
    read_sample("pair");
    tr_pto *program = ASSEMBLE(source, INSERTED);
    char *text = emitted(program, TR_PTO_EMIT_PTO);
    tr_pto *read_back = ASSEMBLE(text, MANUAL, .level = 3);
    /* Without the function that calls them, the pipe alone makes them a pair. */
    char *caller = strstr(source, "func.func @pair");
    memset(caller, ' ', (size_t)(strstr(source, "func.func private") - caller));
    tr_pto *uncalled = ASSEMBLE(source, INSERTED);
    assert_ptr_equal(tr_pto_find(uncalled, "finish"), tr_pto_find(uncalled, "multiply"));
    const tr_mix *mix = compiled(program, "pair_mix");
    for (int i = 0; i < 2; i++) {
        OPEN(.platform = i ? "cpu" : "a2a3sim");
        require_products(program, NULL);
        require_products(program, mix);
        require_products(read_back, NULL);
        require_products(uncalled, NULL);
    }
    free(text);
    tr_pto_close(program);
    tr_pto_close(read_back);
    tr_pto_close(uncalled);
}

TEST(on_a5_a_popped_tile_needs_no_flag_from_mte2) {
    read_sample("pair");
    tr_pto *program = ASSEMBLE(source, INSERTED, .arch = "a5");
    char *text = emitted(program, TR_PTO_EMIT_PTO);
    assert_null(strstr(strstr(text, "private @finish"), "PIPE_MTE2"));
    OPEN(.platform = "a5sim");
    require_products(program, NULL);
    require_products(program, compiled(program, "pair_mix"));
    free(text);
    tr_pto_close(program);
}

TEST(sections_run_on_their_own_cores) {
    static const char text[] =
        "func.func @k(%out: !pto.ptr<i64>) {\n%c0 = arith.constant 0 : index\n%c8 = arith.constant "
        "8 : i64\n"
        "pto.section.cube {\n%n = pto.get_block_num\npto.store_scalar %n, %out[%c0] : "
        "!pto.ptr<i64>, i64\n}\n"
        "pto.section.vector {\n%lane = pto.get_subblock_idx\n%n = pto.get_subblock_num\n"
        "%step = arith.muli %lane, %c8 : i64\n%at = arith.addi %step, %c8 : i64\n"
        "pto.store_scalar %n, %out[%at] : !pto.ptr<i64>, i64\n}\nreturn\n}";
    tr_pto *program = ASSEMBLE(text, INSERTED);
    OPEN(.platform = "a5sim");
    for (int i = 0; i < 2; i++) {
        int64_t out[24] = {0};
        assert_ok(run_either(program,
                             &(tr_task){TR_ARGS(tr_inout(REF(tr_wrap(out, TR_I64, TR_SHAPE(24))))),
                                        .mix = i ? compiled(program, "k_mix") : NULL}));
        assert_true(out[0] == 1 && out[8] == 2 && out[16] == 2);
    }
    tr_pto_close(program);
}

TEST(kernels_describe_themselves) {
    read_sample("axpy");
    tr_pto *program = ASSEMBLE(source, INSERTED);
    const tr_pto_kernel *kernel = tr_pto_find(program, "axpy");
    assert_int_equal(kernel->param_count, 4);
    assert_string_equal(kernel->params[3].name, "rows");
    assert_int_equal(kernel->params[3].per_trip, 8);
    const tr_arg_kind kinds[] = {TR_ARG_IN, TR_ARG_INOUT, TR_ARG_F64, TR_ARG_I64};
    for (int i = 0; i < 4; i++)
        assert_int_equal(kernel->params[i].kind, kinds[i]);
    int64_t sizes[4];
    assert_int_equal(tr_pto_sizes(kernel, (int64_t[]){0, 0, 0, 24}, 1, sizes), TR_OK);
    assert_true(sizes[0] == 24 * 64 && sizes[1] == 24 * 64);
    tr_pto_close(program);

    program = ASSEMBLE("func.func @f() { return } func.func @g() { return }", INSERTED);
    assert_null(tr_pto_find(program, NULL));
    assert_ptr_equal(tr_pto_find(program, "g"), tr_pto_kernel_at(program, 1));
    assert_null(tr_pto_kernel_at(program, 2));
    tr_pto_close(program);
}

TEST(wrong_arguments_fail_the_task_and_touch_nothing) {
    static float x[8 * 64], y[8 * 64];
    read_sample("axpy");
    tr_pto *program = ASSEMBLE(source, INSERTED);
    OPEN(.platform = "cpu");
    BOTH_WAYS(program, "axpy_kernel") {
        assert_error(
            RUN_EITHER(program, tr_in(FLOATS(x)), tr_inout(FLOATS(y)), tr_f64(1), tr_i64(16)),
            TR_ERR_KERNEL, "k.pto:19: it reaches elements 512..1023 of argument 0, which has 512");
        assert_error(RUN_EITHER(program, tr_in(CELL(x)), tr_inout(FLOATS(y)), tr_f64(1), tr_i64(8)),
                     TR_ERR_KERNEL, "argument 0 is i32, but must be f32");
        assert_error(RUN_EITHER(program,
                                tr_in(REF(tr_transpose(tr_wrap(x, TR_F32, TR_SHAPE(8, 64)), 0, 1))),
                                tr_inout(FLOATS(y)), tr_f64(1), tr_i64(8)),
                     TR_ERR_KERNEL, "must be contiguous");
    }
    assert_error(RUN(program, tr_in(FLOATS(x))), TR_ERR_ARGUMENT, "takes 4 arguments, not 1");
    tr_pto_close(program);
}

/* ---- Spelling ---- */

static char *as_pto(const char *text) {
    tr_pto *program = ASSEMBLE(text, INSERTED);
    char *result = emitted(program, TR_PTO_EMIT_PTO);
    tr_pto_close(program);
    return result;
}

/* The text with each `old` written as `new`. */
static void require_no_change(const char *text, const char *start, char old, const char *new) {
    begin_source();
    ADD("%s", start);
    for (const char *c = text; *c; c++)
        ADD("%.*s", *c == old ? (int)strlen(new) : 1, *c == old ? new : c);
    char *got = as_pto(source), *wanted = as_pto(text);
    assert_string_equal(got, wanted);
    free(got);
    free(wanted);
}

TEST(marks_comments_locations_and_spacing_change_nothing) {
    static const char *const samples[] = {"axpy", "ring", "pair"};
    for (int i = 0; i < LENGTH(samples); i++) {
        read_sample(samples[i]);
        for (char *comment; (comment = strstr(source, "//"));)
            blank_line(source, comment);
        char *text = strdup(source);
        REQUIRE(text, "no memory");
        require_no_change(text, "\xef\xbb\xbf", '\n', "\r\n");
        require_no_change(text, "// old Mac\r", '\n', "\r");
        require_no_change(text, "", '\n', " ");
        require_no_change(text, "", ' ', "\t \n");
        require_no_change(text, "", '\n', " // %x = \"} loc( \xc3\xa9\n");
        require_no_change(text, "#loc3 = loc(\"a)\\\".py\":1:2)\n", '\n',
                          " loc(fused[#loc3, callsite(\"f\" at unknown)])\n");
        require_no_change(text, "", '<', " < ");
        require_no_change(text, "", ',', " ,");
        free(text);
    }
    char *spaced = as_pto("func.func @f(%x:memref<8 x 64 x f32>){return}"),
         *tight = as_pto("func.func @f(%x : memref<8x64xf32>) { return }");
    assert_string_equal(spaced, tight);
    free(spaced);
    free(tight);
}

TEST(names_stay_harmless_in_code) {
    static const char text[] =
        "func.func @\"*/ \\\" ?\?/ int main(){ %s $v\"(%k: index, %tr_ctx.1: i1, %-$: f32) {\n"
        "%__LINE__ = arith.constant 1 : index\n%a.b = arith.addi %k, %k : index\n%a_b = arith.addi "
        "%a.b, %k : index\nreturn\n}\n"
        "func.func @tr() { return }\nfunc.func @int() { return }";
    tr_pto *program;
    assert_int_equal(
        tr_pto_assemble("\"*/\n\\%s$v.pto", text, sizeof text - 1, NULL, &program, NULL), TR_OK);
    const tr_kernel *kernel = compiled(program, "kernel_0");
    assert_string_equal(kernel->name, tr_pto_kernel_at(program, 0)->name);
    char *cpp = emitted(program, TR_PTO_EMIT_CPP);
    assert_true(strstr(cpp, "void pto_kernel_0(") && strstr(cpp, "void tr(") &&
                strstr(cpp, "void pto_kernel_2(") && !strstr(cpp, "main"));
    free(cpp);
    tr_pto_close(program);
}

TEST(cpp_has_the_instructions_and_their_sync) {
    read_sample("ring");
    tr_pto *program = ASSEMBLE(source, INSERTED);
    char *cpp = emitted(program, TR_PTO_EMIT_CPP);
    REQUIRE_ORDER(cpp, "__global__ AICORE void ring(__gm__ float *",
                  "Tile<TileType::Vec, float, 2, 32, BLayout::RowMajor, 2, 32,", "TLOAD(",
                  "set_flag(PIPE_MTE2, PIPE_MTE3, EVENT_ID1);", "TSTORE(", "comm::TPUT(",
                  "pipe_barrier(PIPE_ALL);", "comm::TNOTIFY(", "comm::WaitCmp::GE");
    free(cpp);
    tr_pto_close(program);
}

RUN_TESTS(CASE(each_instruction_computes_what_pto_says), CASE(sorts_and_merges_order_their_pairs),
          CASE(a_results_valid_region_says_how_much_is_done),
          CASE(loads_pad_moves_stop_and_expansions_repeat_as_on_the_device),
          CASE(integers_keep_all_64_bits), CASE(arithmetic_wraps_and_rounds_as_its_type),
          CASE(a_cube_and_a_vector_function_run_as_one_task),
          CASE(on_a5_a_popped_tile_needs_no_flag_from_mte2), CASE(sections_run_on_their_own_cores),
          CASE(kernels_describe_themselves), CASE(wrong_arguments_fail_the_task_and_touch_nothing),
          CASE(marks_comments_locations_and_spacing_change_nothing),
          CASE(names_stay_harmless_in_code), CASE(cpp_has_the_instructions_and_their_sync))
