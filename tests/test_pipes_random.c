/* Random instructions on tiles and views that overlap at random. Each fault that the oracle finds
 * is mended in some random way, not always a sufficient one, until none is left. The checker must
 * agree with the oracle at every stage. */
#include "test_pipes_oracle.h"

/* The tiles of a group have one valid region, so that any may be an operand with any other. */
enum { GROUPS = 3, GROUP_TILES = 4, MEMORY_FLOATS = 4096, MAX_WORK = 24 };

typedef struct tile_plan {
    tr_buffer buffer;
    int rows, cols, valid_rows, valid_cols, address;
} tile_plan;

typedef struct step {
    event_kind kind;
    char *site;
    tr_opcode opcode;
    int tiles[3], row, col;
    tr_tensor view;
    tr_pipe from, to; /* `to` is also a barrier's */
    int id;
} step;

static struct {
    tr_core core;
    tile_plan tiles[GROUPS * GROUP_TILES];
    step steps[MAX_EVENTS];
    int count;
} program;

static float memory[MEMORY_FLOATS];
static int outcomes[FAULT_KINDS];

/* ---- Running ---- */

static void run_work(tr_ctx *k, const step *s, tr_tile **tiles) {
    tr_tile *first = tiles[s->tiles[0]], *second = tiles[s->tiles[1]], *third = tiles[s->tiles[2]];
    if (s->opcode == TR_TLOAD || s->opcode == TR_TSTORE || s->opcode == TR_TSTORE_ADD)
        traced_transfer(k, s->opcode, first, &s->view, 0, 0, s->site);
    else if (s->opcode == TR_TGETVAL || s->opcode == TR_TSETVAL)
        traced_element(k, s->opcode, first, NULL, s->row, s->col, s->site);
    else if (s->opcode == TR_TLOAD_SCALAR)
        traced_element(k, s->opcode, NULL, &s->view, s->row, s->col, s->site);
    else
        traced_compute(k, s->opcode, first, second, s->opcode == TR_TMOV ? NULL : third, NULL, 0,
                       s->site);
}

/* Writes every tile, outside the trace. A cube group is L1, L0A, L0B and L0C. */
static void prepare_tiles(tr_ctx *k, tr_tile **tiles) {
    for (int i = 0; i < GROUPS * GROUP_TILES; i++) {
        const tile_plan *p = &program.tiles[i];
        tiles[i] =
            traced(tr_tile_place(k, p->buffer, TR_F32, p->rows, p->cols, TR_ROW_MAJOR, p->address),
                   p->buffer, TR_F32, p->cols, p->address);
        tr_set_valid(k, tiles[i], p->valid_rows, p->valid_cols);
        tr_tile **group = tiles + i / GROUP_TILES * GROUP_TILES;
        if (p->buffer == TR_L0C)
            tr_execute_compute(k, TR_TMATMUL, tiles[i], group[1], group[2], NULL, NULL, 0, 0,
                               TR_HERE);
        else if (p->buffer == TR_L0A || p->buffer == TR_L0B)
            tr_execute_compute(k, TR_TMOV, tiles[i], group[0], NULL, NULL, NULL, 0, 0, TR_HERE);
        else
            tr_execute_compute(k, TR_TEXPANDS, tiles[i], NULL, NULL, NULL, NULL, 0, 0, TR_HERE);
        tr_pipe_barrier_at(k, TR_PIPE_ALL, TR_HERE);
    }
}

static void interpret(tr_ctx *k) {
    tr_tile *tiles[GROUPS * GROUP_TILES] = {0};
    prepare_tiles(k, tiles);
    for (const step *s = program.steps; s < program.steps + program.count; s++) {
        if (s->kind == WORK)
            run_work(k, s, tiles);
        else if (s->kind == SET)
            traced_set(k, s->from, s->to, s->id, s->site);
        else if (s->kind == WAIT)
            traced_wait(k, s->from, s->to, s->id, s->site);
        else if (s->kind == BARRIER)
            traced_barrier(k, s->to, s->site);
        else
            traced_fence(k, s->site);
    }
}

static tr_status run(bool manual) {
    rewind_trace();
    assert_ok(tr_submit(
        rt, &(tr_task){.kernel = &(tr_kernel){"random", interpret, .core = program.core,
                                              .manual_sync = manual},
                       TR_ARGS(tr_inout(REF(tr_wrap(memory, TR_F32, TR_SHAPE(MEMORY_FLOATS)))))}));
    return tr_wait(rt);
}

/* ---- Making a program ---- */

static void insert(int at, step s) {
    static char sites[MAX_EVENTS][16];
    s.site = sites[program.count];
    snprintf(s.site, sizeof *sites, "step:%d", program.count);
    memmove(program.steps + at + 1, program.steps + at, (size_t)(program.count++ - at) * sizeof s);
    program.steps[at] = s;
}

static void plan_tiles(void) {
    static const tr_buffer cube_buffers[GROUP_TILES] = {TR_L1, TR_L0A, TR_L0B, TR_L0C};
    for (int group = 0; group < GROUPS; group++) {
        const bool is_long = one_in(4); /* enough for a2a3's V to chain */
        const int rows = is_long ? 16 : between(1, 6), cols = is_long ? 64 : PICK(1, 3, 8, 8, 13);
        for (int i = 0; i < GROUP_TILES; i++) {
            tile_plan *p = &program.tiles[group * GROUP_TILES + i];
            if (program.core == TR_CUBE)
                *p = (tile_plan){cube_buffers[i], 16, PICK(16, 32), 16, 16, 512 * below(6)};
            else if (is_long)
                *p = (tile_plan){TR_UB, rows, PICK(64, 64, 72), rows, cols, 2048 * below(8)};
            else
                *p = (tile_plan){TR_UB, rows, PICK(16, 16, 24, 32), rows, cols, 32 * below(24)};
        }
    }
}

/* A view of the memory. Only a load's may hold an element twice. */
static tr_tensor random_view(int rows, int cols, bool loads) {
    const bool is_plain = program.core == TR_CUBE || cols == 64;
    const int gap = is_plain ? 1 : PICK(1, 1, 1, 2, 3);
    const int pitch = one_in(3) ? cols * gap + below(3) : PICK(64, 64, 80);
    int64_t strides[] = {loads && !is_plain && one_in(6) ? below(3) : pitch, gap};
    if (!is_plain && one_in(4)) {
        strides[0] = gap;
        strides[1] = one_in(2) ? rows * gap : 64;
    }
    const tr_tensor view = tr_wrap_strided(memory + below(one_in(2) ? 200 : 2000), TR_F32,
                                           TR_SHAPE(rows, cols), TR_SHAPE(strides[0], strides[1]));
    return !is_plain && one_in(5) ? flipped(view, below(2)) : view;
}

static step random_work(void) {
    const int group = below(GROUPS) * GROUP_TILES;
    const tile_plan *p = &program.tiles[group];
    step s = {WORK, .row = below(p->valid_rows), .col = below(p->valid_cols)};
    for (int i = 0; i < 3; i++)
        s.tiles[i] = group + below(GROUP_TILES);
    if (program.core == TR_VECTOR) {
        s.opcode = PICK(TR_TLOAD, TR_TLOAD, TR_TSTORE, TR_TSTORE, TR_TSTORE_ADD, TR_TADD, TR_TADD,
                        TR_TADD, TR_TMOV, TR_TGETVAL, TR_TSETVAL, TR_TLOAD_SCALAR);
    } else {
        s.opcode =
            PICK(TR_TLOAD, TR_TMOV, TR_TMOV, TR_TMATMUL, TR_TMATMUL_ACC, TR_TSTORE, TR_TSTORE_ADD);
        const int result = s.opcode == TR_TLOAD    ? 0
                           : s.opcode == TR_TMOV   ? PICK(1, 2)
                           : s.opcode == TR_TSTORE ? PICK(0, 3)
                                                   : 3;
        s.tiles[0] = group + result;
        s.tiles[1] = below(GROUPS) * GROUP_TILES + (s.opcode != TR_TMOV);
        s.tiles[2] = below(GROUPS) * GROUP_TILES + 2;
    }
    s.view = random_view(p->valid_rows, p->valid_cols, s.opcode == TR_TLOAD);
    return s;
}

/* Somewhere from `first` to `last`, as places between steps. Returns the place after the wait. */
static int insert_flag(tr_pipe from, tr_pipe to, int first, int last) {
    const int set = between(first, last), wait = between(set, last) + 1, id = below(TR_FLAG_IDS);
    insert(set, (step){SET, .from = from, .to = to, .id = id});
    insert(wait, (step){WAIT, .from = from, .to = to, .id = id});
    return wait + 1;
}

static tr_pipe pipe_other_than(tr_pipe a, tr_pipe b) {
    tr_pipe pipe = a;
    while (pipe == a || pipe == b)
        pipe = below(TR_PIPE_ALL);
    return pipe;
}

static void insert_barrier(tr_pipe pipe, int first, int last) {
    insert(between(first, last), (step){BARRIER, .to = pipe});
}

/* Tries to put what `from` has done by `first` before what `to` does from `last` on. */
static void insert_order(tr_pipe from, tr_pipe to, int first, int last) {
    const tr_pipe third = pipe_other_than(from, to);
    if (one_in(12)) {
        insert_barrier(TR_PIPE_ALL, first, last);
    } else if (one_in(4)) {
        const int middle = insert_flag(from, third, first, last);
        insert_flag(third, to, one_in(3) ? first : middle, last + 2);
    } else if (from != TR_PIPE_S && one_in(8)) {
        insert_flag(from, TR_PIPE_S, first, last);
    } else if (from == TR_PIPE_MTE3 && one_in(4)) {
        insert_barrier(from, first, last);
        insert(between(first, last + 1), (step){.kind = FENCE});
    } else if (from != to) {
        insert_flag(one_in(8) ? third : from, to, one_in(8) ? 0 : first, last);
    } else {
        insert_barrier(one_in(8) && third != TR_PIPE_S && third != TR_PIPE_FIX ? third : from,
                       first, last);
    }
}

static void mend(const verdict *v) {
    const event *e = &trace[v->other];
    if (v->fault == NO_SET)
        insert(between(0, v->at), (step){SET, .from = e->from, .to = e->to, .id = e->id});
    else if (v->fault == LEFT_OVER)
        insert(between(v->other + 1, v->at),
               (step){WAIT, .from = e->from, .to = e->to, .id = e->id});
    else
        insert_order(e->pipe, v->fault == UNDRAINED ? TR_PIPE_S : trace[v->at].pipe, v->other + 1,
                     v->at);
}

static void make_program(void) {
    program.core = one_in(3) ? TR_CUBE : TR_VECTOR;
    program.count = 0;
    plan_tiles();
    for (int work = between(2, MAX_WORK); work > 0; work--)
        insert(program.count, random_work());
    for (int strays = below(3); strays > 0; strays--) {
        const tr_pipe from = below(TR_PIPE_ALL);
        insert(between(0, program.count),
               (step){PICK(SET, WAIT), .from = from, .to = pipe_other_than(from, from),
                      .id = below(2)});
    }
}

static void one_program(void) {
    const int chip = below(CHIPS);
    make_program();
    while (program.count < MAX_EVENTS - 4) {
        OPEN(.platform = simulators[chip], .clusters = 1);
        assert_ok(run(false)); /* for the whole trace */
        find_conflicts(program.count);
        const verdict v = judge(chip, program.count);
        expect_verdict(&v, program.count, run(true), simulators[chip]);
        outcomes[v.fault]++;
        if (!v.fault) {
            REQUIRE(has_warned() == v.warns, "the summary is \"%s\"", tr_summary(rt));
            return;
        }
        mend(&v);
    }
}

TEST(the_checker_agrees_with_the_oracle) {
    run_rounds(300, one_program);
    print_message("%d races, %d missing barriers, %d undrained, %d waits with no set, %d flags "
                  "left, %d clean\n",
                  outcomes[RACE], outcomes[NO_BARRIER], outcomes[UNDRAINED], outcomes[NO_SET],
                  outcomes[LEFT_OVER], outcomes[CLEAN]);
}

RUN_TESTS(RANDOM_CASE(the_checker_agrees_with_the_oracle))
