/* Sweeps over arrays cut in many ways. A few tasks fail, and exactly those that depend on them must
 * not run, which shows both a missing edge and a needless one. */
#include "harness.h"

enum { DIMS = 3, MOST_CELLS = 40000, MOST_TASKS = 30000 };
enum { SPOILT_BY_READ = 1, SPOILT_BY_WRITE };

static int32_t cells[MOST_CELLS];
static uint8_t spoilt[MOST_CELLS];
static bool has_run[MOST_TASKS], should_run[MOST_TASKS];
static int task_count, failing_one_in;

static void note(tr_ctx *k) {
    *(bool *)tr_arg_ptr(k, 1) = true;
    if (tr_arg_i64(k, 2))
        give_up(k);
}

static uint8_t *spoilt_at(const tr_tensor *t, walk w) { return &spoilt[i32_at(t, w) - cells]; }

static void touch(tr_tensor t, bool writes) {
    if (task_count == MOST_TASKS)
        return;
    const bool fails = one_in(failing_one_in);
    bool runs = true;
    FOR_ELEMENTS(w, &t) { runs &= *spoilt_at(&t, w) < (writes ? SPOILT_BY_READ : SPOILT_BY_WRITE); }
    if (fails || !runs)
        FOR_ELEMENTS(w, &t) {
            if (writes || !*spoilt_at(&t, w))
                *spoilt_at(&t, w) = writes ? SPOILT_BY_WRITE : SPOILT_BY_READ;
        }
    should_run[task_count] = runs;
    has_run[task_count] = false;
    SUBMIT(note, TR_ARGS(writes ? tr_inout(&t) : tr_in(&t), tr_ptr(&has_run[task_count++]),
                         tr_i64(fails)));
}

typedef struct cut {
    int step[DIMS], halo, shift;
} cut;

static tr_tensor part_at(tr_tensor all, const cut *c, int64_t index, int shrink) {
    for (int d = DIMS - 1; d >= 0; d--) {
        const int64_t size = all.shape[d], count = (size + c->step[d] - 1) / c->step[d];
        const int64_t begin = index % count * c->step[d], end = begin + c->step[d] + c->halo;
        all = tr_slice(all, d, begin, end < size ? end : size);
        if (d == shrink && all.shape[d] > 1)
            all = tr_slice(all, d, 0, all.shape[d] - 1);
        index /= count;
    }
    return all;
}

static void sweep(tr_tensor all, const cut *c) {
    all = tr_slice(all, DIMS - 1, c->shift, all.shape[DIMS - 1]);
    int64_t count = 1;
    for (int d = 0; d < DIMS; d++)
        count *= (all.shape[d] + c->step[d] - 1) / c->step[d];
    const int order = below(4), odd_one_in = PICK(0, 0, 30, 300);
    for (int64_t i = 0; i < count; i++) {
        const int64_t index = order == 0 ? count - 1 - i : order == 1 ? below(count) : i;
        touch(part_at(all, c, index, one_in(odd_one_in) ? below(DIMS) : -1),
              c->halo == 0 && !one_in(8));
    }
}

static void cuts_round(void) {
    OPEN(.threads = PICK(1, 2), .task_window = PICK(0, 16));
    const int outer = PICK(1, 1, between(2, 24)), rows = between(1, 40);
    const tr_tensor all = tr_wrap(
        cells, TR_I32, TR_SHAPE(outer, rows, between(2, MOST_CELLS / PICK(1, 8) / outer / rows)));
    cut cuts[3];
    for (cut *c = cuts; c < cuts + LENGTH(cuts); c++)
        *c = c > cuts && one_in(2) ? (cut){{c[-1].step[0], c[-1].step[1], c[-1].step[2]},
                                           .halo = below(3),
                                           .shift = below(2)}
                                   : (cut){{between(1, 4), between(1, 5), between(1, 7)}, 0, 0};
    for (int run = 0; run < 2; run++) {
        memset(spoilt, 0, sizeof spoilt);
        task_count = 0;
        failing_one_in = PICK(20, 200);
        for (int sweeps = between(2, 4); sweeps > 0; sweeps--)
            sweep(all, &cuts[PICK(0, 0, 1, 2)]);
        tr_wait(rt);
        for (int i = 0; i < task_count; i++)
            REQUIRE(has_run[i] == should_run[i], "task %d of run %d %s", i, run,
                    has_run[i] ? "lacks an edge" : "has a needless edge");
    }
}

TEST(tasks_follow_exactly_those_that_share_their_bytes) { run_rounds(100, cuts_round); }

/* Each pair would be an edge: 50 million of them, and more memory than the bound below. */
TEST(a_recording_of_crossing_views_stays_small_and_in_order) {
    enum { SIDE = 10000 / SLOWDOWN };
    static int32_t totals[SIDE];
    OPEN(.threads = 2);
    const tr_tensor all = tr_wrap(cells, TR_I32, TR_SHAPE(SIDE));
    const size_t before = bytes_allocated();
    tr_graph *graph;
    assert_ok(tr_record_begin(rt, NULL, 0));
    for (int i = 0; i < SIDE; i++) {
        SUBMIT(increment, TR_ARGS(tr_inout(CELL(cells + i))));
        SUBMIT(i % 97 ? nothing : sum,
               TR_ARGS(tr_in(REF(tr_slice(all, 0, 0, i + 1))), tr_out(CELL(totals + i))));
    }
    SUBMIT(fill, TR_ARGS(tr_out(&all), tr_i64(1)));
    assert_ok(tr_record_end(rt, &graph));
    assert_true(bytes_allocated() < before + ((size_t)40 << 20));
    memset(cells, 0, sizeof cells);
    for (int replay = 1; replay <= 2; replay++) {
        assert_ok(tr_replay(rt, graph, NULL, 0));
        assert_ok(tr_wait(rt));
        for (int i = 0; i < SIDE; i += 97)
            assert_int_equal(totals[i], replay * (i + 1));
    }
}

RUN_TESTS(RANDOM_CASE(tasks_follow_exactly_those_that_share_their_bytes),
          CASE(a_recording_of_crossing_views_stays_small_and_in_order))
