/* Faults in sync that people have met, each as a .pto kernel. As written each is reported, and with
 * inserted sync it is silent. */
#include "test_pto.h"

#include <tilerun/comm.h>

/* %out and %in have 64 columns, and %oN and %iN their N-th eight rows. */
static void begin_kernel(void) {
    begin_source();
    ADD("!t = !pto.tile_buf<vec, 8x64xf32>\n!ints = !pto.tile_buf<vec, 8x64xi32>\n"
        "!mat = !pto.tile_buf<mat, 16x16xf32>\n!left = !pto.tile_buf<left, 16x16xf32>\n"
        "!right = !pto.tile_buf<right, 16x16xf32>\n!acc = !pto.tile_buf<acc, 16x16xf32>\n"
        "!v = !pto.tensor_view<?x?xf32>\n!s = !pto.tensor_view<1xi32>\n"
        "func.func @k(%%out: !pto.ptr<f32>, %%in: !pto.ptr<f32>, %%signal: !s, %%n: index) {\n"
        "%%one = arith.constant 1 : i32\n");
    for (int i = 0; i <= 64; i++)
        ADD("%%c%d = arith.constant %d : index\n", i, i);
    for (int i = 0; i < 2; i++) {
        const char *name = i ? "in" : "out";
        ADD("%%%ss = pto.make_tensor_view %%%s, shape = [%%c64, %%c64], strides = [%%c64, %%c1] : "
            "!v\n",
            name, name);
        for (int n = 0; n < 8; n++)
            ADD("%%%c%d = pto.partition_view %%%ss, offsets = [%%c%d, %%c0], sizes = [%%c8, %%c64] "
                ": !v -> !v\n",
                *name, n, name, 8 * n);
    }
}

#define TILE(name) name " = pto.alloc_tile : !t\n"
#define LOAD(view, tile) "pto.tload ins(" view " : !v) outs(" tile " : !t)\n"
#define STORE(tile, view) "pto.tstore ins(" tile " : !t) outs(" view " : !v)\n"
#define DOUBLE(from, to) "pto.tadd ins(" from ", " from " : !t, !t) outs(" to " : !t)\n"
#define NOTIFY "pto.comm.tnotify(%signal, %one : !s, i32) {notifyOp = #pto<notify_op atomic_add>}\n"
#define FOR_TRIPS "scf.for %i = %c0 to %n step %c1 {\n"
#define THIS_TRIP                                                                                  \
    "%row = arith.muli %i, %c8 : index\n"                                                          \
    "%oi = pto.partition_view %outs, offsets = [%row, %c0], sizes = [%c8, %c64] : !v -> !v\n"      \
    "%ii = pto.partition_view %ins, offsets = [%row, %c0], sizes = [%c8, %c64] : !v -> !v\n"
#define FLAG(from, to, id)                                                                         \
    "pto.set_flag[<PIPE_" from ">, <PIPE_" to ">, <EVENT_ID" id ">]\npto.wait_flag[<PIPE_" from    \
    ">, <PIPE_" to ">, <EVENT_ID" id ">]\n"
#define DRAIN "pto.barrier <PIPE_ALL>\n"

static void kernel_of(const char *body) {
    begin_kernel();
    ADD("%sreturn\n}\n", body);
}

enum { MANY_TRIPS = 100 };
static float in[(MANY_TRIPS + 1) * 8 * 64], out[LENGTH(in)];

static tr_status run(const tr_pto *program, int trips) {
    int32_t signal = 0;
    for (int i = 0; i < LENGTH(in); i++) {
        in[i] = (float)(i % 101);
        out[i] = -1;
    }
    return RUN(program, tr_inout(FLOATS(out)), tr_inout(FLOATS(in)), tr_nodep(CELL(&signal)),
               tr_i64(trips));
}

/* Returns the text with inserted sync, which lasts until the next call. */
static const char *mended(const char *report, void (*check)(int trips)) {
    static char *text;
    for (int is_a5 = 1; is_a5 >= 0; is_a5--) {
        const char *arch = is_a5 ? "a5" : "a2a3";
        tr_pto *as_written = ASSEMBLE(source, MANUAL, .arch = arch),
               *inserted = ASSEMBLE(source, INSERTED, .arch = arch);
        OPEN(.platform = is_a5 ? "a5sim" : "a2a3sim", .clusters = 1);
        for (int trips = 0; trips <= 5; trips++) {
            assert_ok(run(inserted, trips));
            assert_no_warning();
            if (check)
                check(trips);
        }
        const tr_status status = run(as_written, 4);
        const char *said = status == TR_OK ? tr_summary(rt) : tr_error(rt);
        REQUIRE(strstr(said, report) && strstr(said, "k.pto:"), "wanted \"%s\", got \"%s\"", report,
                said);
        close_runtime(NULL);
        free(text);
        text = emitted(inserted, TR_PTO_EMIT_PTO);
        tr_pto_close(as_written);
        tr_pto_close(inserted);
    }
    return text;
}

static void rows_are_doubled(int trips) {
    for (int i = 0; i < LENGTH(out); i++)
        assert_true(out[i] == (i < trips * 8 * 64 ? 2 * in[i] : -1));
}

/* ---- Signals ---- */

#define PRODUCT                                                                                    \
    "pto.tload ins(%square : !v) outs(%m : !mat)\npto.tmov ins(%m : !mat) outs(%a : !left)\n"      \
    "pto.tmov ins(%m : !mat) outs(%b : !right)\n"
#define CUBE_TILES                                                                                 \
    "%m = pto.alloc_tile : !mat\n%a = pto.alloc_tile : !left\n%b = pto.alloc_tile : !right\n"      \
    "%c = pto.alloc_tile : !acc\n"                                                                 \
    "%square = pto.partition_view %ins, offsets = [%c0, %c0], sizes = [%c16, %c16] : !v -> !v\n"
#define FIRST_PRODUCT "pto.tmatmul ins(%a, %b : !left, !right) outs(%c : !acc)\n"
#define STORE_PRODUCT "pto.tstore ins(%c : !acc) outs(%outs : !v)\n"

TEST(everything_earlier_lands_before_a_notify) {
    kernel_of(TILE("%x") LOAD("%i0", "%x") DRAIN STORE("%x", "%o0") NOTIFY DRAIN);
    mended("this signal can be seen before this store has landed", NULL);

    kernel_of(CUBE_TILES PRODUCT FIRST_PRODUCT STORE_PRODUCT NOTIFY);
    assert_non_null(strstr(mended("race", NULL), "pto.barrier <PIPE_ALL>\n    pto.comm.tnotify"));

    kernel_of(TILE("%x") LOAD("%i0", "%x") NOTIFY DRAIN);
    mended("before this load has finished", NULL);

    kernel_of(TILE("%x") LOAD("%i0", "%x") DRAIN FOR_TRIPS THIS_TRIP
              "pto.system.notify(%signal, %one : !s, i32) {notifyOp = #pto<notify_op set>}\n" STORE(
                  "%x", "%oi") "}\n" DRAIN);
    mended("this signal can be seen before this store has landed", NULL);

    kernel_of("%x = pto.load_scalar %in[%c1] : !pto.ptr<f32> -> f32\n"
              "pto.store_scalar %x, %out[%c1] : !pto.ptr<f32>, f32\n" DRAIN NOTIFY);
    mended("unflushed scalar store", NULL);
}

TEST(stores_are_drained_at_exit) {
    kernel_of(TILE("%x") LOAD("%i0", "%x") FLAG("MTE2", "MTE3", "0") STORE("%x", "%o0"));
    mended("undrained store", NULL);
}

typedef struct ring_run {
    const tr_pto *program;
    const tr_kernel *compiled;
    bool is_right[3];
} ring_run;

static tr_status ring_rank(tr_runtime *own, void *user) {
    ring_run *r = user;
    const int rank = tr_rank(own), count = tr_rank_count(own);
    tr_domain *domain;
    const tr_status opened =
        tr_domain_open(own,
                       &(tr_domain_options){TR_BUFFERS({"send", TR_F32, TR_SHAPE(8, 64)},
                                                       {"receive", TR_F32, TR_SHAPE(8, 64)},
                                                       {"arrived", TR_I32, TR_SHAPE(1)})},
                       &domain);
    if (opened != TR_OK)
        return opened;
    float mine[8 * 64], got[8 * 64];
    int64_t context[TR_PTO_CONTEXT_WORDS];
    for (int i = 0; i < LENGTH(mine); i++)
        mine[i] = (float)(1000 * rank + i);
    tr_pto_context(rank, count, context);
    const tr_task task = {
        r->compiled, TR_ARGS(tr_out(FLOATS(got)), tr_in(FLOATS(mine)),
                             tr_inout(REF(tr_domain_buffer(domain, "send"))),
                             tr_inout(REF(tr_domain_buffer(domain, "receive"))),
                             tr_nodep(REF(tr_domain_buffer(domain, "arrived"))),
                             tr_in(REF(tr_wrap(context, TR_I64, TR_SHAPE(TR_PTO_CONTEXT_WORDS)))))};
    if (r->compiled)
        tr_submit(own, &task);
    else
        tr_pto_submit(own, tr_pto_find(r->program, NULL), &task);
    const tr_status status = tr_wait(own);
    r->is_right[rank] = status == TR_OK && !strstr(tr_summary(own), "warning");
    for (int i = 0; r->is_right[rank] && i < LENGTH(got); i++)
        r->is_right[rank] = got[i] == (float)(1000 * ((rank + count - 1) % count) + i);
    return status;
}

static void require_shuffle(const tr_pto *program, const tr_kernel *kernel, const char *platform,
                            int ranks) {
    ring_run r = {program, kernel, {false}};
    assert_ok(tr_run_ranks(&(tr_options){.platform = platform, .threads = 1, .ranks = ranks},
                           ring_rank, &r));
    for (int rank = 0; rank < ranks; rank++)
        assert_true(r.is_right[rank]);
}

TEST(the_ring_shuffle_is_right_with_each_staging_shape) {
    static const char *const shapes[] = {"2x32", "2x64", "8x64"};
    for (int i = 0; i < LENGTH(shapes); i++) {
        read_sample("ring");
        memcpy(strstr(source, "2x32"), shapes[i], 4);
        tr_pto *program = ASSEMBLE(source, INSERTED);
        require_shuffle(program, NULL, "a2a3sim", 2);
        require_shuffle(program, NULL, "a5sim", 3);
        require_shuffle(program, i ? NULL : compiled(program, "ring_kernel"), "cpu", 2);

        /* Without just the drain between the put and the notify, the signal overtakes the data. */
        char *text = emitted(program, TR_PTO_EMIT_PTO);
        blank_line(text, strstr(strstr(text, "pto.comm.tput"), "<PIPE_ALL>"));
        tr_pto *undrained = ASSEMBLE(text, MANUAL);
        assert_error(tr_run_ranks(&(tr_options){.platform = "a2a3sim", .ranks = 2}, ring_rank,
                                  &(ring_run){.program = undrained}),
                     TR_ERR_CHECK, "tr_notify can reach rank");
        free(text);
        tr_pto_close(undrained);
        tr_pto_close(program);
    }
}

static void replace(const char *old, const char *new) {
    char *before = strdup(source);
    const char *at = before ? strstr(before, old) : NULL;
    REQUIRE(at, "the text has no %s", old);
    begin_source();
    ADD("%.*s%s%s", (int)(at - before), before, new, at + strlen(old));
    free(before);
}

#define EARLY_LOAD "pto.tload ins(%in : !view) outs(%other : !whole)\n"
#define LATE_STORE "pto.tstore ins(%other : !whole) outs(%out : !view)\n"

TEST(a_flag_that_is_live_across_a_put_avoids_its_ids) {
    for (int staging_tiles = 1; staging_tiles <= 2; staging_tiles++) {
        read_sample("ring");
        replace("pto.comm.tput",
                "%second = pto.alloc_tile : !staging\n%other = pto.alloc_tile : !whole\n" EARLY_LOAD
                "pto.comm.tput");
        replace("pto.comm.tnotify", LATE_STORE "pto.comm.tnotify");
        if (staging_tiles == 2)
            replace("buf(%stage) : !view, !view,",
                    "buf(%stage, %second) : !view, !view, !staging,");
        tr_pto *program = ASSEMBLE(source, INSERTED);
        require_shuffle(program, NULL, "a2a3sim", 2);
        char *text = emitted(program, TR_PTO_EMIT_PTO);
        assert_null(strstr(text, "<PIPE_MTE3>, <EVENT_ID0>"));
        assert_null(strstr(text, "<PIPE_MTE2>, <EVENT_ID0>"));
        assert_int_equal(strstr(text, "<EVENT_ID1>") != NULL, staging_tiles == 1);
        free(text);
        tr_pto_close(program);
    }
}

TEST(a_fetch_and_an_asynchronous_put_move_the_same_data) {
    read_sample("ring");
    replace("pto.comm.tput(%there, %send, buf(%stage) : !view, !view, !staging) {atomicType = "
            "#pto<atomic_type atomic_none>}",
            "%session = pto.build_async_session(%stage, %context : !staging, !pto.ptr<i64>) -> "
            "!pto.async_session\n"
            "%event = pto.tput_async(%there, %send, %session : !view, !view, !pto.async_session) "
            "-> !pto.async_event\n"
            "%done = pto.wait_async_event(%event, %session : !pto.async_event, !pto.async_session) "
            "-> i1\n");
    replace(
        "pto.tload ins(%here : !view) outs(%tile : !whole)\n    pto.tstore ins(%tile : !whole) "
        "outs(%out : !view)",
        "%seen = pto.comm.ttest(%my_signal, %one : !signal, i32) {cmp = #pto<wait_cmp eq>} -> i1\n"
        "scf.if %seen {\npto.comm.tget(%out, %here, buf(%stage) : !view, !view, !staging)\n}");
    tr_pto *program = ASSEMBLE(source, INSERTED);
    require_shuffle(program, NULL, "a2a3sim", 2);
    require_shuffle(program, compiled(program, "ring_kernel"), "a2a3sim", 3);
    tr_pto_close(program);
}

/* It lasts until the next call. */
static const char *inserted_for(const char *arch) {
    static char *text;
    tr_pto *program = ASSEMBLE(source, INSERTED, .arch = arch);
    free(text);
    text = emitted(program, TR_PTO_EMIT_PTO);
    tr_pto_close(program);
    return text;
}

static void require_refusal(const char *arch, const char *why) {
    tr_pto *program;
    tr_pto_error error;
    tr_pto_assemble("k.pto", source, source_length, &(tr_pto_options){.arch = arch}, &program,
                    &error);
    REQUIRE(!program && strstr(error.text, why), "it is not refused with \"%s\"", why);
}

#define SESSION                                                                                    \
    TILE("%work")                                                                                  \
    "%session = pto.build_async_session(%work, %in : !t, !pto.ptr<f32>) -> !pto.async_session\n"
#define COPY(to, from)                                                                             \
    "pto.tput_async(" to ", " from ", %session : !v, !v, !pto.async_session) -> "                  \
    "!pto.async_event\n"

TEST(an_asynchronous_copy_is_waited_for_before_anything_relies_on_it) {
    read_sample("ring");
    replace("pto.comm.tput(%there, %send, buf(%stage) : !view, !view, !staging) {atomicType = "
            "#pto<atomic_type atomic_none>}",
            "%session = pto.build_async_session(%stage, %context : !staging, !pto.ptr<i64>) -> "
            "!pto.async_session\n"
            "%event = pto.tput_async(%there, %send, %session : !view, !view, !pto.async_session) "
            "-> !pto.async_event\n");
    tr_pto *program = ASSEMBLE(inserted_for("a3"), MANUAL);
    require_shuffle(program, NULL, "a2a3sim", 2);
    require_shuffle(program, compiled(program, "ring_kernel"), "a5sim", 3);
    char *cpp = emitted(program, TR_PTO_EMIT_CPP);
    REQUIRE_ORDER(cpp, "Shape<1, 1, 1, 1, -1>", "TPUT_ASYNC", ".Wait(", "TNOTIFY");
    free(cpp);
    tr_pto_close(program);

    kernel_of(SESSION TILE("%x") COPY("%o0", "%i0") LOAD("%o1", "%x") LOAD("%i0", "%x")
                  DOUBLE("%x", "%x") STORE("%x", "%i0"));
    REQUIRE_ORDER(inserted_for("a3"), "pto.tadd", "wait_async_event", "pto.tstore");
    kernel_of(SESSION COPY("%o0", "%i0") FOR_TRIPS NOTIFY "}\n");
    REQUIRE_ORDER(inserted_for("a3"), "wait_async_event", "scf.for");
    kernel_of(SESSION COPY("%o0", "%i0") COPY("%o1", "%i1"));
    REQUIRE_ORDER(inserted_for("a3"), "tput_async", "tput_async", "wait_async", "wait_async");
    kernel_of(SESSION "%e = " COPY("%o0", "%i0") "pto.wait_async_event(%e, %session : "
                                                 "!pto.async_event, !pto.async_session) -> i1\n");
    assert_int_equal(count_of(inserted_for("a3"), "wait_async_event"), 1);
}

/* ---- What only a device shows ---- */

#define GET(name, pointer) name " = pto.load_scalar " pointer "[%c1] : !pto.ptr<f32> -> f32\n"

TEST(no_scalar_comes_from_a_stale_line) {
    kernel_of(TILE("%x") GET("%a", "%in") LOAD("%i0", "%x") STORE("%x", "%o0") GET("%b", "%in"));
    assert_null(strstr(inserted_for("a3"), "cacheinvalid"));
    kernel_of(TILE("%x") GET("%a", "%out") LOAD("%i0", "%x") STORE("%x", "%o0") GET("%b", "%out"));
    REQUIRE_ORDER(inserted_for("a3"), "wait_flag[<PIPE_MTE3>, <PIPE_S>", "cacheinvalid", "%b =");
    kernel_of(GET("%a", "%in") "pto.comm.twait(%signal, %one : !s, i32) {cmp = #pto<wait_cmp "
                               "ge>}\n" GET("%b", "%in"));
    REQUIRE_ORDER(inserted_for("a3"), "twait", "cacheinvalid", "%b =");
}

TEST(a_flush_of_another_line_does_not_do_for_a_scalar_store) {
    kernel_of(GET("%a", "%in") "pto.store_scalar %a, %out[%c64] : !pto.ptr<f32>, f32\n"
                               "pto.cmo.cacheinvalid %o0 single_cache_line : !v\n");
    mended("unflushed scalar store", NULL);
}

TEST(flags_avoid_the_id_that_vector_instructions_use_inside) {
    kernel_of(TILE("%x") TILE("%y") TILE("%z") LOAD("%i0", "%x") DOUBLE("%x", "%y")
                  DOUBLE("%x", "%z") "%a = pto.tgetval ins(%y, %c0 : !t, index) outs : f32\n");
    REQUIRE_ORDER(inserted_for("a3"), "set_flag[<PIPE_V>, <PIPE_S>, <EVENT_ID1>]");
}

TEST(on_a5_a_slot_is_handed_over_on_the_pipe_that_usually_reads_it) {
    read_sample("pair");
    replace("pto.trelu ins(%product : !half) outs(%result : !half)", "");
    replace("pto.tfree_from_aic {split = 1}", "");
    replace("pto.tstore ins(%result : !half) outs(%part : !rows)",
            "pto.tstore ins(%product : !half) outs(%part : !rows)\npto.tfree_from_aic {split = 1}");
    REQUIRE_ORDER(inserted_for("a5"), "tpop_from_aic", "wait_flag[<PIPE_V>, <PIPE_MTE3>",
                  "pto.tstore", "wait_flag[<PIPE_MTE3>, <PIPE_V>", "tfree_from_aic");
    assert_null(strstr(inserted_for("a3"), "<PIPE_V>"));

    replace("tfree_from_aic {split = 1}", "tfree_from_aic {split = 0}");
    replace("tpop_from_aic {split = 1}", "tpop_from_aic {split = 0}");
    require_refusal("a5", "mixes both");
}

TEST(the_checker_sees_work_in_a_scratch_tile) {
    kernel_of(TILE("%x") TILE(
        "%y") "%sums = pto.alloc_tile : !pto.tile_buf<vec, 8x8xf32, valid=8x1>\n" LOAD("%i0", "%x")
                  LOAD("%i1", "%y")
                      DRAIN STORE("%y", "%o0") "pto.trowsum ins(%x, %y : !t, !t) outs(%sums : "
                                               "<vec, 8x8xf32, valid=8x1>)\n" DRAIN);
    mended("work in its scratch tile", NULL);
}

TEST(cpp_copies_only_what_both_tile_and_view_reach) {
    kernel_of("%x = pto.alloc_tile valid_row = %n : !pto.tile_buf<vec, 8x64xf32, valid=?x32>\n"
              "%all = pto.make_tensor_view %out, shape = [%c8, %c64], strides = [%c64, %c1] : "
              "!pto.tensor_view<8x64xf32>\n"
              "pto.tload ins(%all : !pto.tensor_view<8x64xf32>) outs(%x : <vec, 8x64xf32, "
              "valid=?x32>)\n" TILE("%y") LOAD("%i0", "%y"));
    tr_pto *program = ASSEMBLE(source, INSERTED);
    char *cpp = emitted(program, TR_PTO_EMIT_CPP);
    REQUIRE_ORDER(cpp, "Shape<1, 1, 1, -1, 32>", "{pto_least(", "GetValidRow())}", "TLOAD(",
                  "> part(g0.GetShape(", "TLOAD(part");
    free(cpp);
    tr_pto_close(program);
}

/* ---- Loops and branches ---- */

TEST(the_only_use_may_sit_in_a_loop_of_no_trips) {
    kernel_of(TILE("%x") TILE("%y") LOAD("%i0", "%x")
                  FOR_TRIPS DOUBLE("%x", "%y") "}\n" STORE("%x", "%o0") LOAD("%i1", "%x"));
    mended("race", NULL);
}

TEST(a_loop_over_the_depth_reuses_its_operands) {
    kernel_of(
        CUBE_TILES PRODUCT FIRST_PRODUCT FOR_TRIPS PRODUCT
        "pto.tmatmul.acc ins(%c, %a, %b : !acc, !left, !right) outs(%c : !acc)\n}\n" STORE_PRODUCT);
    assert_int_equal(count_of(mended("race", NULL), "<PIPE_ALL>"), 1);
}

#define AT_ACC(name, address)                                                                      \
    name "_at = arith.constant " address " : i64\n" name " = pto.alloc_tile addr = " name          \
         "_at : !acc\n"
#define ADD_PRODUCT(to, from)                                                                      \
    "pto.tmatmul.acc ins(" from ", %a, %b : !acc, !left, !right) outs(" to " : !acc)\n"

TEST(a_sum_stays_in_place_whatever_it_is_called) {
    kernel_of(CUBE_TILES PRODUCT FIRST_PRODUCT
              "%r = scf.for %i = %c0 to %n step %c1 iter_args(%sum = %c) -> (!acc) {\n"
              "%next = pto.alloc_tile : !acc\n" ADD_PRODUCT(
                  "%next", "%sum") "scf.yield %next : !acc\n}\n%last = pto.alloc_tile : "
                                   "!acc\n" ADD_PRODUCT("%last", "%r"));
    mended("race", NULL);

    kernel_of(CUBE_TILES AT_ACC("%p", "0") AT_ACC("%q", "1024") ADD_PRODUCT("%q", "%p"));
    require_refusal("a3", "the result is at another address");
}

#define SLOT_OF(number, slot, tile)                                                                \
    slot " = arith.remsi " number ", %c2 : index\n" slot "_a = arith.muli " slot                   \
         ", %bytes : index\n" slot "_b = arith.index_cast " slot "_a : index to i64\n" tile        \
         " = pto.alloc_tile addr = " slot "_b : !t\n"
#define BYTES "%bytes = arith.constant 2048 : index\n"
#define WORK(tile) LOAD("%ii", tile) DOUBLE(tile, tile) STORE(tile, "%oi")
#define IS_ODD "%bit = arith.andi %i, %c1 : index\n%odd = arith.cmpi eq, %bit, %c1 : index\n"

static int64_t time_of_mended(void) {
    tr_pto *program = ASSEMBLE(mended("race", rows_are_doubled), MANUAL);
    int64_t times[2];
    for (int i = 0; i < 2; i++) {
        OPEN(.platform = "a2a3sim", .clusters = 1);
        assert_ok(run(program, i ? MANY_TRIPS : 0));
        times[i] = tr_get_stats(rt).modelled_ns;
    }
    close_runtime(NULL);
    tr_pto_close(program);
    return times[1] - times[0];
}

TEST(two_slots_rotate_and_overlap_however_they_are_written) {
    static const char *const forms[] = {
        BYTES FOR_TRIPS THIS_TRIP SLOT_OF("%i", "%s", "%x") WORK("%x") "}\n",
        TILE("%x") TILE("%y") FOR_TRIPS THIS_TRIP IS_ODD
        "%z = arith.select %odd, %x, %y : !t\n" WORK("%z") "}\n",
        TILE("%x") TILE("%y") FOR_TRIPS THIS_TRIP IS_ODD
        "%z = scf.if %odd -> (!t) { scf.yield %x : !t } else { scf.yield %y : !t }\n" WORK(
            "%z") "}\n",
        TILE("%x") TILE("%y") FOR_TRIPS THIS_TRIP IS_ODD
        "scf.if %odd {\n" WORK("%x") "} else {\n" WORK("%y") "}\n}\n",
        TILE("%x")
            TILE("%y") "%r:2 = scf.for %i = %c0 to %n step %c1 iter_args(%p = %x, %q = %y) -> (!t, "
                       "!t) {\n" THIS_TRIP WORK("%p") "scf.yield %q, %p : !t, !t\n}\n",
        /* Each trip loads the next one's slot. */
        BYTES SLOT_OF("%c0", "%f", "%w") LOAD("%i0", "%w") FOR_TRIPS THIS_TRIP
        "%next = arith.addi %i, %c1 : index\n%next_row = arith.muli %next, %c8 : index\n"
        "%ahead = pto.partition_view %ins, offsets = [%next_row, %c0], sizes = [%c8, %c64] : !v -> "
        "!v\n" SLOT_OF("%i", "%s", "%x") SLOT_OF("%next", "%u", "%y") LOAD("%ahead", "%y")
            DOUBLE("%x", "%x") STORE("%x", "%oi") "}\n",
    };
    kernel_of(TILE("%x") FOR_TRIPS THIS_TRIP WORK("%x") "}\n");
    const int64_t one_slot = time_of_mended();
    for (int i = 0; i < LENGTH(forms); i++) {
        kernel_of(forms[i]);
        const int64_t two_slots = time_of_mended();
        REQUIRE(two_slots < one_slot * 4 / 5, "form %d takes %" PRId64 " ns, and one slot %" PRId64,
                i, two_slots, one_slot);
    }
}

TEST(work_under_a_condition_balances_on_every_path) {
    kernel_of(
        TILE("%x") "scf.for %i = %c0 to %c7 step %c1 {\n" THIS_TRIP
                   "%some = arith.cmpi slt, %i, %n : index\nscf.if %some {\n" WORK("%x") "}\n}\n");
    assert_int_equal(count_of(mended("race", rows_are_doubled), "<PIPE_ALL>"), 1);
}

static void load_many_then_use(int count, bool in_reverse) {
    begin_kernel();
    for (int i = 0; i < count; i++)
        ADD("%%t%d = pto.alloc_tile : !t\npto.tload ins(%%i0 : !v) outs(%%t%d : !t)\n", i, i);
    for (int i = 0; i < count; i++) {
        const int t = in_reverse ? count - 1 - i : i;
        ADD("pto.tneg ins(%%t%d : !t) outs(%%t%d : !t)\n", t, t);
    }
    ADD("return\n}\n");
}

TEST(out_of_ids_it_falls_back_to_a_barrier_and_says_so) {
    for (int count = 8; count <= 9; count++) {
        load_many_then_use(count, false);
        const char *text = mended("race", NULL);
        assert_int_equal(count_of(text, "pto.set_flag"), 8);
        assert_int_equal(count_of(text, "<PIPE_ALL>"), count - 7);
        tr_pto *program = ASSEMBLE(source, INSERTED);
        assert_int_equal(
            count_of(tr_pto_notes(program), "note: all 8 flags from MTE2 to V are in use"),
            count - 8);
        tr_pto_close(program);
    }
}

TEST(flags_that_others_imply_are_dropped) {
    load_many_then_use(20, true);
    assert_int_equal(count_of(mended("race", NULL), "pto.set_flag"), 1);
    kernel_of(TILE("%x") LOAD("%i0", "%x") DOUBLE("%x", "%x") STORE("%x", "%o0") LOAD("%i1", "%x"));
    assert_int_equal(count_of(mended("race", NULL), "pto.set_flag"), 3);
}

TEST(a_hazard_is_found_however_much_lies_between) {
    begin_kernel();
    ADD("%s", FOR_TRIPS);
    for (int i = 0; i < 90; i++)
        ADD("%%t%d = pto.alloc_tile : !t\npto.tload ins(%%i0 : !v) outs(%%t%d : !t)\n", i, i);
    ADD("%s}\nreturn\n}\n", DOUBLE("%t0", "%t0"));
    mended("race", NULL);
}

/* The branch orders its own two steps, but on even trips only the step before it runs. */
TEST(a_slot_that_a_branch_misses_meets_it_on_the_next_trip) {
    kernel_of(
        BYTES FOR_TRIPS IS_ODD "%next = arith.addi %i, %c1 : index\n" SLOT_OF("%i", "%s", "%x")
            SLOT_OF("%next", "%u", "%y") "pto.texpands ins(%one : i32) outs(%y : !t)\nscf.if %odd "
                                         "{\n" LOAD("%i0", "%x") "pto.texpands ins(%one : i32) "
                                                                 "outs(%y : !t)\n}\n}\n");
    mended("race", NULL);
}

TEST(inserted_flags_keep_clear_of_the_texts_own) {
    kernel_of(TILE("%x") "pto.set_flag[<PIPE_MTE2>, <PIPE_V>, <EVENT_ID0>]\n" LOAD("%i0", "%x")
                  DOUBLE("%x", "%x") "pto.wait_flag[<PIPE_MTE2>, <PIPE_V>, <EVENT_ID0>]\n");
    mended("race", NULL);
}

/* ---- Pipes and aliases ---- */

TEST(a_ramp_and_loaded_indices_order_the_right_pipes) {
    kernel_of("%ramp = pto.alloc_tile : !pto.tile_buf<vec, 1x64xi32>\n"
              "pto.tci ins(%one : i32) outs(%ramp : <vec, 1x64xi32>)\n"
              "pto.tmul ins(%ramp, %ramp : <vec, 1x64xi32>, <vec, 1x64xi32>) outs(%ramp : <vec, "
              "1x64xi32>)\n");
    assert_non_null(strstr(mended("race", NULL), "pto.wait_flag[<PIPE_S>, <PIPE_V>"));

    kernel_of(TILE("%x") TILE("%y") TILE("%scratch") LOAD("%i0", "%x") DRAIN
              "%index = pto.alloc_tile : !pto.tile_buf<vec, 1x8xi32, valid=1x1>\n"
              "%got = pto.alloc_tile : !pto.tile_buf<vec, 1x8xf32, valid=1x1>\n"
              "pto.tload ins(%signal : !s) outs(%index : <vec, 1x8xi32, valid=1x1>)\n"
              "pto.tgather ins(%x, %index, %scratch : !t, <vec, 1x8xi32, valid=1x1>, !t) outs(%got "
              ": <vec, 1x8xf32, valid=1x1>)\n");
    assert_non_null(strstr(mended("race", NULL), "pto.wait_flag[<PIPE_MTE2>, <PIPE_V>"));
}

static void second_half_is_seen(int trips) {
    (void)trips;
    for (int i = 0; i < 4 * 64; i++)
        assert_true(out[i] == in[4 * 64 + i]);
}

#define AT(name, address)                                                                          \
    name "_at = arith.constant " address " : i64\n" name " = pto.alloc_tile addr = " name          \
         "_at : !t\n"

TEST(bytes_are_compared_and_not_names) {
    kernel_of(AT("%x", "0") AT("%y", "1024") LOAD("%i7", "%y") DRAIN LOAD("%i0", "%x")
                  STORE("%y", "%o0"));
    mended("race", second_half_is_seen);

    kernel_of(AT("%x", "0") AT("%y", "2048") LOAD("%i7", "%y") DRAIN LOAD("%i0", "%x")
                  STORE("%y", "%o0") LOAD("%o1", "%x"));
    assert_null(strstr(mended("undrained store", NULL), "_flag"));
}

TEST(a_race_through_two_parameters_with_the_same_memory_is_reported) {
    kernel_of(TILE("%x") TILE("%y") LOAD("%i1", "%x") STORE("%x", "%o0") LOAD("%i0", "%y"));
    tr_pto *program = ASSEMBLE(source, INSERTED);
    OPEN(.platform = "a2a3sim");
    assert_error(RUN(program, tr_inout(FLOATS(out)), tr_in(FLOATS(out)),
                     tr_nodep(CELL(&(int32_t){0})), tr_i64(0)),
                 TR_ERR_CHECK, "race");
    tr_pto_close(program);
}

TEST(blocks_that_store_scalars_into_one_line_are_reported) {
    kernel_of("%b = pto.get_block_idx\n%at = arith.index_cast %b : i64 to index\n%x = arith.sitofp "
              "%b : i64 to f32\n"
              "pto.store_scalar %x, %out[%at] : !pto.ptr<f32>, f32\n");
    tr_pto *program = ASSEMBLE(source, INSERTED);
    OPEN(.platform = "a2a3sim");
    const tr_task task = {
        TR_ARGS(tr_inout(FLOATS(out)), tr_in(FLOATS(in)), tr_nodep(CELL(&(int32_t){0})), tr_i64(0)),
        .blocks = 16};
    assert_error(run_program(program, &task), TR_ERR_CHECK, "cache-line race");
    tr_pto_close(program);
}

TEST(every_spelling_of_explicit_sync_counts) {
    kernel_of(TILE(
        "%x") "%ids = pto.declare_eventid_array -> !pto.eventid_array<2>\n"
              "pto.eventid_array_set %ids[%c1], %c5 : !pto.eventid_array<2>\n"
              "%id = pto.eventid_array_get %ids[%c1] : !pto.eventid_array<2>\n" LOAD(
                  "%i0",
                  "%x") "pto.record_event [#pto.pipe_event_type<TLOAD>, "
                        "#pto.pipe_event_type<TVEC>, #pto.event<EVENT_ID3>]\n"
                        "pto.wait_event[#pto.sync_op_type<TLOAD>, #pto.sync_op_type<TVEC>, "
                        "<EVENT_ID3>]\n" DOUBLE(
                            "%x",
                            "%x") "pto.barrier_sync [<TVEC>]\npto.tabs ins(%x : !t) outs(%x : !t)\n"
                                  "pto.set_flag_dyn [#pto.pipe<PIPE_V>, #pto.pipe<PIPE_MTE3>, "
                                  "%id]\n"
                                  "pto.wait_flag[<PIPE_V>, <PIPE_MTE3>, <EVENT_ID5>]\n" STORE(
                                      "%x", "%o0") "%f = arith.constant -1.0 : f32\n%last = "
                                                   "arith.constant 4095 : index\n%p = pto.addptr "
                                                   "%out, %last : <f32> -> <f32>\n"
                                                   "pto.store_scalar %f, %p[%c0] : !pto.ptr<f32>, "
                                                   "f32\npto.cmo.cacheinvalid %p single_cache_line "
                                                   ": !pto.ptr<f32>\n"
                                                   "pto.fence.barrier_all #pto.fence_scope<gm>\n");
    tr_pto *program = ASSEMBLE(source, .sync = TR_PTO_AS_WRITTEN);
    const tr_kernel *kernel = compiled(program, "k_kernel");
    assert_true(kernel->manual_sync);
    OPEN(.platform = "a2a3sim");
    assert_ok(run(program, 0));
    rows_are_doubled(1);
    tr_submit(rt, &(tr_task){kernel, TR_ARGS(tr_inout(FLOATS(out)), tr_in(FLOATS(in)),
                                             tr_nodep(CELL(&(int32_t){0})), tr_i64(0))});
    assert_ok(tr_wait(rt));
    assert_no_warning();
    tr_pto_close(program);
}

RUN_TESTS(CASE(everything_earlier_lands_before_a_notify), CASE(stores_are_drained_at_exit),
          CASE(the_ring_shuffle_is_right_with_each_staging_shape),
          CASE(a_flag_that_is_live_across_a_put_avoids_its_ids),
          CASE(a_fetch_and_an_asynchronous_put_move_the_same_data),
          CASE(an_asynchronous_copy_is_waited_for_before_anything_relies_on_it),
          CASE(no_scalar_comes_from_a_stale_line),
          CASE(a_flush_of_another_line_does_not_do_for_a_scalar_store),
          CASE(flags_avoid_the_id_that_vector_instructions_use_inside),
          CASE(on_a5_a_slot_is_handed_over_on_the_pipe_that_usually_reads_it),
          CASE(the_checker_sees_work_in_a_scratch_tile),
          CASE(cpp_copies_only_what_both_tile_and_view_reach),
          CASE(the_only_use_may_sit_in_a_loop_of_no_trips),
          CASE(a_loop_over_the_depth_reuses_its_operands),
          CASE(a_sum_stays_in_place_whatever_it_is_called),
          CASE(two_slots_rotate_and_overlap_however_they_are_written),
          CASE(work_under_a_condition_balances_on_every_path),
          CASE(out_of_ids_it_falls_back_to_a_barrier_and_says_so),
          CASE(flags_that_others_imply_are_dropped),
          CASE(a_hazard_is_found_however_much_lies_between),
          CASE(a_slot_that_a_branch_misses_meets_it_on_the_next_trip),
          CASE(inserted_flags_keep_clear_of_the_texts_own),
          CASE(a_ramp_and_loaded_indices_order_the_right_pipes),
          CASE(bytes_are_compared_and_not_names),
          CASE(a_race_through_two_parameters_with_the_same_memory_is_reported),
          CASE(blocks_that_store_scalars_into_one_line_are_reported),
          CASE(every_spelling_of_explicit_sync_counts))
