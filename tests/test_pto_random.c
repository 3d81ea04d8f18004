/* Seeded random kernels with loops, branches, overlapping and rotating tiles. The checker, which
 * shares no analysis with the assembler, judges their inserted sync. */
#include "test_pto.h"

enum {
    SIDE = 16,
    TILE_BYTES = SIDE * SIDE * 4,
    ROWS = 8 * SIDE, /* of each matrix, which is two tiles wide */
    ARENA_TILES = 12,
    MAX_NAMES = 256,
    MAX_DEPTH = 3,
};

/* ---- The generator ---- */

typedef enum space { VEC, MAT, LEFT, RIGHT, ACC, SPACES } space;
static const char *const spaces[] = {"vec", "mat", "left", "right", "acc"};

typedef enum placement {
    OVERLAPPING, /* anywhere in a small arena */
    APART,       /* each tile has bytes of its own */
    PLANNED,     /* the same program with large tiles and no addresses */
} placement;

/* What is in scope, by the number in its name. */
typedef struct scope {
    int tiles[SPACES][MAX_NAMES], tile_count[SPACES];
    int counters[MAX_DEPTH], depth, loops;
} scope;

static struct {
    placement placement;
    bool is_cube, is_straight;
    int names, tiles_made;
} g;

static int any_tile(const scope *s, space in) {
    const int count = s->tile_count[in];
    return s->tiles[in][count - 1 - below(one_in(3) || count < 3 ? count : 3)];
}

static void keep_tile(scope *s, space in, int name) {
    if (s->tile_count[in] < MAX_NAMES)
        s->tiles[in][s->tile_count[in]++] = name;
}

static int constant(int n) {
    ADD("%%v%d = arith.constant %d : index\n", ++g.names, n);
    return g.names;
}

static int calculate(const char *operation, int a, int b) {
    ADD("%%v%d = arith.%s %%v%d, %%v%d : index\n", ++g.names, operation, a, b);
    return g.names;
}

/* From 0 to 5. The first two names are the kernel's trip counts. */
static int small_number(const scope *s) {
    return s->loops && !one_in(4)       ? s->counters[below(s->loops)]
           : g.is_straight || one_in(2) ? constant(below(4))
                                        : below(2);
}

static int condition(const scope *s) {
    const int a = small_number(s);
    if (one_in(2))
        return calculate("cmpi slt,", a, small_number(s));
    const int bit = calculate("remsi", a, constant(2));
    return calculate("cmpi eq,", bit, constant(0));
}

static int any_view(const scope *s, const char *matrix) {
    const int number = small_number(s),
              moved = calculate("muli", number, constant(PICK(SIDE, SIDE, SIDE / 2)));
    const int row = calculate("addi", moved, constant(PICK(0, 0, SIDE / 2, SIDE)));
    const int col = constant(PICK(0, 0, SIDE / 2, SIDE));
    ADD("%%v%d = pto.partition_view %%%s, offsets = [%%v%d, %%v%d], sizes = [%%side, %%side] : "
        "!all -> !part\n",
        ++g.names, matrix, row, col);
    return g.names;
}

static int tile_at(space in, int address) {
    ADD("%%a%d = arith.index_cast %%v%d : index to i64\n", ++g.names, address);
    ADD("%%v%d = pto.alloc_tile addr = %%a%d : !%s\n", g.names, g.names, spaces[in]);
    return g.names;
}

static void add_load(const scope *s, space in, int tile) {
    const int view = any_view(s, one_in(3) ? "outs" : "ins");
    ADD("pto.tload ins(%%v%d : !part) outs(%%v%d : !%s)\n", view, tile, spaces[in]);
}

static void add_store(const scope *s, space in) {
    const int view = any_view(s, "outs");
    ADD("pto.tstore ins(%%v%d : !%s) outs(%%v%d : !part)%s\n", any_tile(s, in), spaces[in], view,
        one_in(6) ? " {atomicType = #pto<atomic_type atomic_add>}" : "");
}

/* base + (counter + shift) mod slots x step */
static int rotating_address(const scope *s, int base) {
    const int number = small_number(s),
              shifted = one_in(2) ? number : calculate("addi", number, constant(1));
    const int slot = calculate(one_in(2) ? "remsi" : "remui", shifted, constant(PICK(2, 2, 3)));
    const int offset = calculate("muli", slot, constant(PICK(1, 2, 2, 4) * TILE_BYTES / 2));
    return calculate("addi", offset, constant(base));
}

static void add_tile(scope *s, space in) {
    if (g.placement == OVERLAPPING) {
        const int base = below(2 * (ARENA_TILES - 5)) * TILE_BYTES / 2;
        keep_tile(s, in,
                  tile_at(in, s->loops && !one_in(3) ? rotating_address(s, base) : constant(base)));
        return;
    }
    const int address = constant(g.tiles_made++ * TILE_BYTES);
    if (g.placement == APART)
        tile_at(in, address);
    else
        ADD("%%v%d = pto.alloc_tile : !vec\n", ++g.names);
    keep_tile(s, in, g.names);
    add_load(s, in, g.names);
}

static void add_scalar_work(const scope *s) {
    const int from = constant(below(SIDE)), to = constant(below(SIDE)), name = ++g.names;
    if (g.is_cube || one_in(2))
        ADD("%%v%d = pto.load_scalar %%out[%%v%d] : !pto.ptr<f32> -> f32\n", name, from);
    else
        ADD("%%v%d = pto.tgetval ins(%%v%d, %%v%d : !vec, index) outs : f32\n", name,
            any_tile(s, VEC), from);
    if (g.is_cube || one_in(2))
        ADD("pto.store_scalar %%v%d, %%out[%%v%d] : !pto.ptr<f32>, f32\n", name, to);
    else
        ADD("pto.tsetval ins(%%v%d, %%v%d : index, f32) outs(%%v%d : !vec)\n", to, name,
            any_tile(s, VEC));
}

static void add_vector_work(const scope *s) {
    const int to = any_tile(s, VEC), a = any_tile(s, VEC), b = any_tile(s, VEC);
    switch (below(4)) {
    case 0:
        add_load(s, VEC, to);
        break;
    case 1:
        add_store(s, VEC);
        break;
    case 2:
        ADD("pto.tsub ins(%%v%d, %%v%d : !vec, !vec) outs(%%v%d : !vec)\n", a, b, to);
        break;
    default:
        ADD("pto.tmuls ins(%%v%d, %%half : !vec, f32) outs(%%v%d : !vec)\n", a, to);
    }
}

static void add_cube_work(const scope *s) {
    const int mat = any_tile(s, MAT), sum = any_tile(s, ACC), a = any_tile(s, LEFT),
              b = any_tile(s, RIGHT);
    switch (below(7)) {
    case 0:
        add_load(s, MAT, mat);
        break;
    case 1:
        add_store(s, ACC);
        break;
    case 2:
        ADD("pto.tmov ins(%%v%d : !mat) outs(%%v%d : !left)\n", mat, a);
        break;
    case 3:
        ADD("pto.tmov ins(%%v%d : !mat) outs(%%v%d : !right)\n", mat, b);
        break;
    case 4:
        ADD("pto.tmov ins(%%v%d : !acc) outs(%%v%d : !mat)\n", sum, mat);
        break;
    case 5:
        ADD("pto.tmatmul.acc ins(%%v%d, %%v%d, %%v%d : !acc, !left, !right) outs(%%v%d : !acc)\n",
            sum, a, b, sum);
        break;
    default:
        ADD("pto.tmatmul ins(%%v%d, %%v%d : !left, !right) outs(%%v%d : !acc)\n", a, b, sum);
    }
}

static space any_space(void) { return g.is_cube ? between(MAT, ACC) : VEC; }
static void add_statements(scope *s, int count);

/* It carries two tiles, which it swaps, keeps or replaces, and a slot number that toggles. */
static void add_loop(scope *s) {
    const space in = any_space();
    const char *type = spaces[in];
    const int end = one_in(3) ? constant(below(5)) : below(2), step = constant(PICK(1, 1, 1, 2));
    const int first = any_tile(s, in), second = any_tile(s, in), n = g.names + 1;
    g.names += 7;
    ADD("%%v%d, %%v%d, %%v%d = scf.for %%v%d = %%zero to %%v%d step %%v%d iter_args(%%v%d = %%v%d, "
        "%%v%d = %%v%d, %%v%d = %%zero) -> (!%s, !%s, index) {\n",
        n, n + 1, n + 2, n + 3, end, step, n + 4, first, n + 5, second, n + 6, type, type);
    scope inner = *s;
    inner.depth++;
    inner.counters[inner.loops++] = one_in(5) ? n + 6 : n + 3;
    const bool uses_carried = one_in(2);
    for (int i = 0; i < 2 && uses_carried; i++)
        keep_tile(&inner, in, n + 4 + i);
    add_statements(&inner, between(1, 8));
    const int toggled = calculate("xori", n + 6, constant(1)), swap = below(2);
    /* A tile made in the loop is the same bytes on every trip, in either placement. */
    const int handed_on = one_in(4) ? any_tile(&inner, in) : n + 4 + swap;
    ADD("scf.yield %%v%d, %%v%d, %%v%d : !%s, !%s, index\n}\n", handed_on, n + 5 - swap, toggled,
        type, type);
    if (uses_carried)
        keep_tile(s, in, n);
}

static void add_branch(scope *s) {
    const space in = any_space();
    const int test = condition(s), result = ++g.names;
    ADD("%%v%d = scf.if %%v%d -> (!%s) {\n", result, test, spaces[in]);
    for (int side = 0; side < 2; side++) {
        scope inner = *s;
        inner.depth++;
        add_statements(&inner, below(5));
        ADD("scf.yield %%v%d : !%s\n}%s\n", any_tile(&inner, in), spaces[in],
            side ? "" : " else {");
    }
    keep_tile(s, in, result);
}

static void add_statements(scope *s, int count) {
    for (int i = 0; i < count; i++) {
        const bool may_nest = !g.is_straight && s->depth < MAX_DEPTH;
        if (may_nest && one_in(6))
            add_loop(s);
        else if (may_nest && one_in(8))
            add_branch(s);
        else if (one_in(g.placement == OVERLAPPING ? 5 : 3) && g.tiles_made < 150)
            add_tile(s, any_space());
        else if (one_in(12))
            add_scalar_work(s);
        else
            (g.is_cube ? add_cube_work : add_vector_work)(s);
    }
}

/* Writes all of each buffer's arena, so that no tile is read unwritten. */
static void fill_arenas(void) {
    for (int i = 0; i < ARENA_TILES; i++) {
        const int at = constant(i * TILE_BYTES), first = tile_at(g.is_cube ? MAT : VEC, at);
        ADD("pto.tload ins(%%corner : !part) outs(%%v%d : !%s)\n", first,
            g.is_cube ? "mat" : "vec");
        if (!g.is_cube)
            continue;
        const int a = tile_at(LEFT, at), b = tile_at(RIGHT, at), sum = tile_at(ACC, at);
        ADD("pto.tmov ins(%%v%d : !mat) outs(%%v%d : !left)\npto.tmov ins(%%v%d : !mat) outs(%%v%d "
            ": !right)\n"
            "pto.tmatmul ins(%%v%d, %%v%d : !left, !right) outs(%%v%d : !acc)\n",
            first, a, first, b, a, b, sum);
    }
    ADD("pto.barrier <PIPE_ALL>\n");
}

static void generate(placement where, bool is_cube, bool is_straight, int statements) {
    g.placement = where;
    g.is_cube = is_cube;
    g.is_straight = is_straight;
    g.names = 1;
    g.tiles_made = 0;
    begin_source();
    for (space in = VEC; in < SPACES; in++)
        ADD("!%s = !pto.tile_buf<%s, %dx16xf32, valid=16x16>\n", spaces[in], spaces[in],
            where == PLANNED ? 12 * SIDE : SIDE);
    ADD("!all = !pto.tensor_view<?x?xf32>\n!part = !pto.partition_tensor_view<16x16xf32>\n"
        "func.func @random(%%out: !pto.ptr<f32>, %%in: !pto.ptr<f32>, %%v0: index, %%v1: index) {\n"
        "%%zero = arith.constant 0 : index\n%%one = arith.constant 1 : index\n"
        "%%side = arith.constant 16 : index\n%%wide = arith.constant 32 : index\n"
        "%%rows = arith.constant %d : index\n%%half = arith.constant 0.5 : f32\n"
        "%%outs = pto.make_tensor_view %%out, shape = [%%rows, %%wide], strides = [%%wide, %%one] "
        ": !all\n"
        "%%ins = pto.make_tensor_view %%in, shape = [%%rows, %%wide], strides = [%%wide, %%one] : "
        "!all\n"
        "%%corner = pto.partition_view %%ins, offsets = [%%zero, %%zero], sizes = [%%side, %%side] "
        ": !all -> !part\n",
        ROWS);
    if (where == OVERLAPPING)
        fill_arenas();
    scope s = {0};
    for (space in = is_cube ? MAT : VEC; in <= (is_cube ? ACC : VEC); in++)
        for (int i = 0; i < 2; i++)
            add_tile(&s, in);
    add_statements(&s, statements);
}

#define THE_END "return\n}\n"

/* Flags of the text's own, which leave few ids to the assembler. */
static void use_up_ids(void) {
    static const char *const pipes[] = {"S", "V", "M", "MTE1", "MTE2", "MTE3", "FIX"};
    for (int pair = 0; pair < LENGTH(pipes) * LENGTH(pipes); pair++) {
        const char *from = pipes[pair / LENGTH(pipes)], *to = pipes[pair % LENGTH(pipes)];
        for (int id = 0; id < 8 && from != to; id++)
            for (int end = one_in(4) ? 2 : 0; end < 2; end++)
                ADD("pto.%s_flag[<PIPE_%s>, <PIPE_%s>, <EVENT_ID%d>]\n", end ? "wait" : "set", from,
                    to, id);
    }
}

/* ---- Running ---- */

typedef struct result {
    float out[ROWS * 2 * SIDE];
} result;

/* The program, or if it is not NULL the compiled kernel. */
static tr_status run(const tr_pto *program, const tr_kernel *kernel, int n, int m, result *r) {
    static float in[ROWS * 2 * SIDE];
    for (int i = 0; i < LENGTH(in); i++) {
        in[i] = (float)(scramble((uint64_t)i) % 64) / 256 - 0.125F;
        r->out[i] = (float)(i % 13) / 64;
    }
    const tr_task task = {
        kernel, TR_ARGS(tr_inout(FLOATS(r->out)), tr_in(FLOATS(in)), tr_i64(n), tr_i64(m))};
    if (!kernel)
        return run_program(program, &task);
    tr_submit(rt, &task);
    return tr_wait(rt);
}

static void require_silence(tr_status status, const tr_pto *program, int n, int m) {
    if (status == TR_OK && !has_warned())
        return;
    char *text = emitted(program, TR_PTO_EMIT_PTO);
    fprintf(stderr, "%s\nwith %d and %d trips: %s\n%s\n", text, n, m, tr_error(rt), tr_summary(rt));
    free(text);
    FAIL("the checker has found a fault");
}

static void require_same(const tr_pto *program, const tr_kernel *kernel, const tr_pto *reference,
                         int most_trips) {
    static result got, wanted;
    for (int n = 0; n <= most_trips; n++) {
        for (int m = 0; m <= most_trips; m++) {
            require_silence(run(reference, NULL, n, m, &wanted), reference, n, m);
            require_silence(run(program, kernel, n, m, &got), program, n, m);
            assert_memory_equal(got.out, wanted.out, sizeof got.out);
        }
    }
}

static const char *open_any_chip(void) {
    const bool is_a5 = one_in(3);
    OPEN(.platform = is_a5 ? "a5sim" : "a2a3sim", .clusters = 1);
    return is_a5 ? "a5" : "a2a3";
}

/* ---- Properties ---- */

static int flags_inserted, fallbacks, fallbacks_when_cramped;

/* By way of --emit pto, so that lines in a report are those of the text that is printed. */
static void inserted_sync_round(void) {
    const char *arch = open_any_chip();
    const bool is_cramped = one_in(3);
    generate(OVERLAPPING, one_in(3), false, one_in(20) ? 150 : between(2, 14));
    if (is_cramped)
        use_up_ids();
    ADD(THE_END);
    tr_pto *inserted = ASSEMBLE(source, INSERTED, .arch = arch),
           *automatic = ASSEMBLE(source, AUTOMATIC, .arch = arch);
    char *text = emitted(inserted, TR_PTO_EMIT_PTO);
    tr_pto *read_back = ASSEMBLE(text, MANUAL, .level = 3);
    char *again = emitted(read_back, TR_PTO_EMIT_PTO);
    assert_string_equal(again, text);
    require_same(read_back, NULL, automatic, 5);
    require_same(inserted, NULL, automatic, 1);
    flags_inserted += is_cramped ? 0 : count_of(text, "pto.wait_flag");
    *(is_cramped ? &fallbacks_when_cramped : &fallbacks) +=
        count_of(tr_pto_notes(inserted), "are in use");
    if (!*tr_pto_notes(inserted)) /* the text's own, and the last */
        assert_in_range(count_of(text, "<PIPE_ALL>"), 1, 2);
    free(text);
    free(again);
    tr_pto_close(inserted);
    tr_pto_close(automatic);
    tr_pto_close(read_back);
}

TEST(inserted_sync_is_silent_at_every_trip_count) {
    run_rounds(150, inserted_sync_round);
    print_message("%d waits and %d barriers in their place; %d such barriers with few ids left\n",
                  flags_inserted, fallbacks, fallbacks_when_cramped);
    assert_true(fallbacks * 100 <= flags_inserted);
}

static void require_caught_without(const char *text, size_t first, size_t second) {
    static result r;
    char *damaged = strdup(text);
    REQUIRE(damaged, "no memory");
    blank_line(damaged, damaged + first);
    blank_line(damaged, damaged + second);
    tr_pto *program = ASSEMBLE(damaged, MANUAL);
    OPEN(.platform = "a2a3sim", .clusters = 1);
    if (run(program, NULL, 0, 0, &r) != TR_ERR_CHECK && !has_warned()) {
        fputs(damaged, stderr);
        FAIL("nothing needs what the blank lines had: %.60s", text + first);
    }
    close_runtime(NULL);
    tr_pto_close(program);
    free(damaged);
}

/* In a straight line the assembler knows the exact bytes, so all that it adds must be needed. */
static void deletion_round(void) {
    generate(OVERLAPPING, one_in(2), true, between(5, 25));
    ADD(THE_END);
    tr_pto *program = ASSEMBLE(source, INSERTED);
    char *text = emitted(program, TR_PTO_EMIT_PTO), wait[64];
    const char *start = strstr(text, "<PIPE_ALL>");
    for (const char *at = start;
         !*tr_pto_notes(program) && (at = strstr(at + 1, "pto.set_flag"));) {
        snprintf(wait, sizeof wait, "pto.wait_flag%.*s", (int)strcspn(at + 12, "\n"), at + 12);
        require_caught_without(text, at - text, strstr(at, wait) - text);
    }
    for (const char *at = start; (at = strstr(at + 1, "pto.barrier <PIPE_V>"));)
        require_caught_without(text, at - text, at - text);
    free(text);
    tr_pto_close(program);
}

TEST(deleting_any_inserted_flag_or_vector_barrier_is_caught) { run_rounds(30, deletion_round); }

static int plans_tried, plans_with_reuse;

static void planning_round(void) {
    const char *arch = open_any_chip();
    const uint64_t state = random_state;
    generate(APART, false, false, 24);
    ADD(THE_END);
    tr_pto *apart = ASSEMBLE(source, AUTOMATIC, .arch = arch), *planned;
    random_state = state;
    generate(PLANNED, false, false, 24);
    ADD(THE_END);
    tr_pto_error error;
    plans_tried++;
    if (tr_pto_assemble("k.pto", source, source_length, &(tr_pto_options){.arch = arch}, &planned,
                        &error)) {
        REQUIRE(strstr(error.text, "UB overflows"), "%s", error.text);
    } else {
        require_same(planned, NULL, apart, 3);
        plans_with_reuse += g.tiles_made * 12 > (strcmp(arch, "a5") ? 192 : 256);
    }
    tr_pto_close(apart);
    tr_pto_close(planned);
}

TEST(planned_tiles_behave_as_if_each_had_its_own_bytes) {
    run_rounds(100, planning_round);
    print_message("%d of %d plans had to reuse bytes\n", plans_with_reuse, plans_tried);
    assert_true(plans_tried < 50 || plans_with_reuse > plans_tried / 5);
}

static void compiling_round(void) {
    const char *arch = open_any_chip();
    generate(OVERLAPPING, round_seed % 2, false, 20);
    ADD(THE_END);
    tr_pto *inserted = ASSEMBLE(source, INSERTED, .arch = arch),
           *automatic = ASSEMBLE(source, AUTOMATIC, .arch = arch);
    const tr_kernel *kernel = compiled(inserted, "random_kernel");
    assert_true(kernel->manual_sync);
    require_same(inserted, kernel, automatic, 4);
    OPEN(.platform = "cpu", .threads = 1);
    require_same(inserted, kernel, automatic, 2);
    tr_pto_close(inserted);
    tr_pto_close(automatic);
}

TEST(the_emitted_c_does_the_same) { run_rounds(4, compiling_round); }

RUN_TESTS(RANDOM_CASE(inserted_sync_is_silent_at_every_trip_count),
          RANDOM_CASE(deleting_any_inserted_flag_or_vector_barrier_is_caught),
          RANDOM_CASE(planned_tiles_behave_as_if_each_had_its_own_bytes),
          RANDOM_CASE(the_emitted_c_does_the_same))
