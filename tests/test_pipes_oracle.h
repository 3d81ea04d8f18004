/* A second opinion on the checker, by brute force. Including this file makes the tile and sync
 * macros record a trace, and lets a test leave out any of its flags and barriers. The oracle then
 * draws every edge between two events, closes the graph, and compares all pairs byte by byte. */
#ifndef TILERUN_TESTS_PIPES_ORACLE_H
#define TILERUN_TESTS_PIPES_ORACLE_H

#include "harness.h"

#include <tilerun/sync.h>
#include <tilerun/tile.h>

static const char *const simulators[] = {"a2a3sim", "a5sim"};
enum { A2A3, A5, CHIPS };

/* ---- The trace ---- */

enum { MAX_EVENTS = 256, MAX_USES = 4, GLOBAL = TR_BIAS + 1 };

typedef enum event_kind { WORK, SET, WAIT, BARRIER, FENCE } event_kind;

/* One operand of an instruction. Strides are in bytes. */
typedef struct use {
    int place;
    bool reads, writes, adds;
    int64_t start, rows, cols, row_stride, col_stride, size;
} use;

typedef struct event {
    event_kind kind;
    const char *site;
    tr_pipe pipe, from, to; /* it runs on `pipe`; the other two are a flag's */
    int id, use_count;
    use uses[MAX_USES];
} event;

static event trace[MAX_EVENTS];
static int event_count;
static bool deleted[MAX_EVENTS];

typedef struct traced_tile {
    const tr_tile *tile;
    tr_buffer buffer;
    int64_t address, cols, size;
} traced_tile;

static traced_tile traced_tiles[64];
static int traced_tile_count;

/* Before each run. A rerun writes the same events, so one that fails leaves the trace whole. */
static inline void rewind_trace(void) { event_count = traced_tile_count = 0; }

/* Returns whether to carry the event out. */
static inline bool record(tr_ctx *k, event e) {
    if (event_count == MAX_EVENTS)
        tr_fail(k, "the trace is full");
    trace[event_count] = e;
    return !deleted[event_count++];
}

static inline tr_tile *traced(tr_tile *tile, tr_buffer buffer, tr_dtype dtype, int64_t cols,
                              int64_t address) {
    traced_tiles[traced_tile_count++] =
        (traced_tile){tile, buffer, address, cols, tr_dtype_size(dtype)};
    return tile;
}

static inline use use_of_tile(const tr_tile *tile, bool reads, bool writes) {
    const traced_tile *t = traced_tiles;
    while (t->tile != tile)
        t++;
    return (use){(int)t->buffer,
                 reads,
                 writes,
                 false,
                 t->address,
                 tr_tile_rows(tile),
                 tr_tile_cols(tile),
                 t->cols * t->size,
                 t->size,
                 t->size};
}

static inline use use_of_tensor(const tr_tensor *t, int64_t row, int64_t col, int64_t rows,
                                int64_t cols, bool writes) {
    const int64_t size = tr_dtype_size(t->dtype);
    const int64_t start = (intptr_t)t->data + (row * t->stride[0] + col * t->stride[1]) * size;
    return (use){
        GLOBAL, !writes, writes, false, start, rows, cols, t->stride[0] * size, t->stride[1] * size,
        size};
}

/* These run the instruction first, since that gives its result a valid region. */
static inline void traced_transfer(tr_ctx *k, tr_opcode opcode, tr_tile *tile,
                                   const tr_tensor *tensor, int64_t row, int64_t col,
                                   const char *site) {
    tr_execute_transfer(k, opcode, tile, tensor, row, col, site);
    const bool loads = opcode == TR_TLOAD;
    const use local = use_of_tile(tile, !loads, loads);
    use global = use_of_tensor(tensor, row, col, local.rows, local.cols, !loads);
    global.adds = opcode == TR_TSTORE_ADD;
    const tr_pipe pipe = loads ? TR_PIPE_MTE2 : local.place == TR_L0C ? TR_PIPE_FIX : TR_PIPE_MTE3;
    record(k, (event){WORK, site, pipe, .use_count = 2, .uses = {local, global}});
}

static inline void traced_compute(tr_ctx *k, tr_opcode opcode, tr_tile *to, tr_tile *a, tr_tile *b,
                                  tr_tile *c, double scalar, const char *site) {
    event e = {WORK, site, .use_count = 1};
    const tr_tile *sources[] = {a, b, c};
    for (int i = 0; i < 3 && sources[i]; i++)
        e.uses[e.use_count++] = use_of_tile(sources[i], true, false);
    tr_execute_compute(k, opcode, to, a, b, c, NULL, scalar, 0, site);
    e.uses[0] = use_of_tile(to, opcode == TR_TMATMUL_ACC, true);
    const int place = e.uses[0].place;
    e.pipe = place == TR_UB ? TR_PIPE_V : place == TR_L0C ? TR_PIPE_M : TR_PIPE_MTE1;
    record(k, e);
}

/* tr_get, tr_set or tr_load_scalar. */
static inline void traced_element(tr_ctx *k, tr_opcode opcode, tr_tile *tile,
                                  const tr_tensor *tensor, int64_t row, int64_t col,
                                  const char *site) {
    tr_execute_indexed(k, opcode, tile, NULL, tensor, row, col, 0, 0, site);
    use u = opcode == TR_TLOAD_SCALAR
                ? use_of_tensor(tensor, 0, 0, 1, 1, false)
                : use_of_tile(tile, opcode == TR_TGETVAL, opcode == TR_TSETVAL);
    u.start += row * u.row_stride + col * u.col_stride;
    u.rows = u.cols = 1;
    record(k, (event){WORK, site, TR_PIPE_S, .use_count = 1, .uses = {u}});
}

static inline void traced_set(tr_ctx *k, tr_pipe from, tr_pipe to, int id, const char *site) {
    if (record(k, (event){SET, site, from, from, to, .id = id}))
        tr_set_flag_at(k, from, to, id, site);
}

static inline void traced_wait(tr_ctx *k, tr_pipe from, tr_pipe to, int id, const char *site) {
    if (record(k, (event){WAIT, site, to, from, to, .id = id}))
        tr_wait_flag_at(k, from, to, id, site);
}

static inline void traced_barrier(tr_ctx *k, tr_pipe pipe, const char *site) {
    if (record(k, (event){BARRIER, site, .pipe = pipe}))
        tr_pipe_barrier_at(k, pipe, site);
}

static inline void traced_fence(tr_ctx *k, const char *site) {
    if (record(k, (event){FENCE, site, .pipe = TR_PIPE_S}))
        tr_store_fence_at(k, site);
}

#undef tr_tile_new
#undef TR_TRANSFER
#undef TR_COMPUTE
#undef tr_set_flag
#undef tr_wait_flag
#undef tr_pipe_barrier
/* New tiles share no bytes, so any addresses that are far apart will do. */
#define tr_tile_new(k, buffer, dtype, rows, cols)                                                  \
    traced(tr_tile_new_at(k, buffer, dtype, rows, cols, TR_HERE), buffer, dtype, cols,             \
           (int64_t)traced_tile_count << 20)
#define TR_TRANSFER(...) traced_transfer(__VA_ARGS__, TR_HERE)
#define TR_COMPUTE(...) traced_compute(__VA_ARGS__, TR_HERE)
#define tr_set_flag(...) traced_set(__VA_ARGS__, TR_HERE)
#define tr_wait_flag(...) traced_wait(__VA_ARGS__, TR_HERE)
#define tr_pipe_barrier(...) traced_barrier(__VA_ARGS__, TR_HERE)

/* ---- Which instructions conflict ---- */

#define FOR_USE_BYTES(address, u)                                                                  \
    for (int64_t row_ = 0; row_ < (u)->rows; row_++)                                               \
        for (int64_t col_ = 0; col_ < (u)->cols; col_++)                                           \
            for (int64_t first_ = (u)->start + row_ * (u)->row_stride + col_ * (u)->col_stride,    \
                         address = first_; /* NOLINT(bugprone-macro-parentheses) */                \
                 (address) < first_ + (u)->size; (address)++)

typedef struct overlap {
    int64_t shared, in_first, in_second; /* distinct bytes */
    bool first_has_no_gaps;
} overlap;

static inline overlap overlap_of(const use *a, const use *b) {
    enum { REACH = 1 << 19 }; /* no operand's bytes are this far from its start */
    static uint8_t marks[4 * REACH];
    overlap o = {0};
    if (a->place != b->place || imaxabs(a->start - b->start) >= REACH)
        return o;
    const int64_t origin = a->start - 2 * REACH;
    int64_t lowest = INT64_MAX, highest = INT64_MIN;
    FOR_USE_BYTES(address, a) {
        o.in_first += !marks[address - origin];
        marks[address - origin] = 1;
        lowest = address < lowest ? address : lowest;
        highest = address > highest ? address : highest;
    }
    FOR_USE_BYTES(address, b) {
        o.shared += marks[address - origin] == 1;
        o.in_second += marks[address - origin] < 2;
        marks[address - origin] = 2;
    }
    memset(marks + (lowest - origin), 0, (size_t)(highest - lowest + 1));
    FOR_USE_BYTES(address, b) { marks[address - origin] = 0; }
    o.first_has_no_gaps = o.in_first == highest - lowest + 1;
    return o;
}

static inline bool is_same(overlap o) {
    return o.shared > 0 && o.shared == o.in_first && o.shared == o.in_second;
}

/* Whether `later` reads just what `earlier` wrote there, in a way that their pipe passes along. */
static inline bool is_passed_along(const event *earlier, const event *later, const use *bytes) {
    bool written = false, read = false;
    for (int i = 0; i < earlier->use_count; i++)
        written |= earlier->uses[i].writes && is_same(overlap_of(bytes, &earlier->uses[i]));
    for (int i = 0; i < later->use_count; i++)
        read |= later->uses[i].reads && is_same(overlap_of(bytes, &later->uses[i]));
    const overlap self = overlap_of(bytes, bytes);
    return written && read &&
           (later->pipe == TR_PIPE_M ||
            (later->pipe == TR_PIPE_V && self.first_has_no_gaps && self.shared >= 16 * 256));
}

static inline bool conflict(const event *earlier, const event *later) {
    for (const use *a = earlier->uses; a < earlier->uses + earlier->use_count; a++) {
        for (const use *b = later->uses; b < later->uses + later->use_count; b++) {
            if ((!a->writes && !b->writes) || (a->adds && b->adds))
                continue;
            const overlap o = overlap_of(a, b);
            if (o.shared > 0 &&
                !(earlier->pipe == later->pipe && is_same(o) && is_passed_along(earlier, later, a)))
                return true;
        }
    }
    return false;
}

static inline bool add_to_same_bytes(const event *earlier, const event *later) {
    for (const use *a = earlier->uses; a < earlier->uses + earlier->use_count; a++)
        for (const use *b = later->uses; b < later->uses + later->use_count; b++)
            if (a->adds && b->adds && overlap_of(a, b).shared > 0)
                return true;
    return false;
}

static bool conflicts[MAX_EVENTS][MAX_EVENTS]; /* [later][earlier] */

static inline void find_conflicts(int count) {
    for (int later = 0; later < count; later++)
        for (int earlier = 0; earlier < later; earlier++)
            conflicts[later][earlier] = conflict(&trace[earlier], &trace[later]);
}

/* ---- Which events are ordered ---- */

static bool finishes_before[MAX_EVENTS][MAX_EVENTS]; /* [later][earlier] */
static int partner[MAX_EVENTS];                      /* a wait's set and a set's wait, or -1 */

static inline bool same_flag(const event *a, const event *b) {
    return a->from == b->from && a->to == b->to && a->id == b->id;
}

/* The oldest set of the same flag that is still unpaired before this event, or -1. */
static inline int open_set(int at) {
    for (int i = 0; i < at; i++)
        if (!deleted[i] && trace[i].kind == SET && same_flag(&trace[i], &trace[at]) &&
            (partner[i] < 0 || partner[i] > at))
            return i;
    return -1;
}

static inline bool has_edge(int i, int j) {
    const event *a = &trace[i], *b = &trace[j];
    const bool a_blocks = a->kind == WAIT || a->kind == BARRIER || a->kind == FENCE;
    if (a_blocks && (a->pipe == b->pipe || a->pipe == TR_PIPE_S || a->pipe == TR_PIPE_ALL))
        return true;
    if ((b->kind == SET || b->kind == BARRIER) && (a->pipe == b->pipe || b->pipe == TR_PIPE_ALL))
        return true;
    if (b->kind == FENCE)
        return a->kind == BARRIER && a->pipe == TR_PIPE_MTE3;
    return b->kind == WAIT && partner[j] == i;
}

static inline void find_order(int count) {
    for (int j = 0; j < count; j++) {
        partner[j] = !deleted[j] && trace[j].kind == WAIT ? open_set(j) : -1;
        if (partner[j] >= 0)
            partner[partner[j]] = j;
        memset(finishes_before[j], 0, sizeof finishes_before[j]);
        for (int i = j - 1; i >= 0; i--) {
            if (deleted[i] || deleted[j] || finishes_before[j][i] || !has_edge(i, j))
                continue;
            finishes_before[j][i] = true;
            for (int h = 0; h < i; h++)
                finishes_before[j][h] |= finishes_before[i][h];
        }
    }
}

/* ---- The verdict ---- */

typedef enum fault { CLEAN, RACE, NO_BARRIER, UNDRAINED, NO_SET, LEFT_OVER, FAULT_KINDS } fault;

static const char *const fault_headings[] = {"",
                                             "race in ",
                                             "missing barrier in ",
                                             "undrained store in ",
                                             "wait with no set in ",
                                             "flag left over in "};

/* The first fault in program order. `at` is its event, or the trace's length for one at the end. */
typedef struct verdict {
    fault fault;
    int at, other;           /* `other` is one event that is to blame beside it, or -1 */
    bool warns;              /* before that */
    fault blame[MAX_EVENTS]; /* all that are, each with its fault */
} verdict;

static inline void blame(verdict *v, fault f, int at, int other) {
    v->fault = v->blame[other] = f;
    v->at = at;
    v->other = other;
}

static inline void judge_work(verdict *v, int chip, int j) {
    const tr_pipe pipe = trace[j].pipe;
    for (int i = 0; i < j; i++) {
        if (finishes_before[j][i])
            continue;
        v->warns |= trace[i].pipe == pipe && add_to_same_bytes(&trace[i], &trace[j]);
        if (!conflicts[j][i])
            continue;
        if (trace[i].pipe != pipe)
            blame(v, RACE, j, i);
        else if (pipe == TR_PIPE_MTE3 || (pipe == TR_PIPE_V && chip == A2A3))
            blame(v, NO_BARRIER, j, i);
        else
            v->warns |= pipe != TR_PIPE_V && pipe != TR_PIPE_S;
    }
}

static inline bool is_drained(int store, int count) {
    for (int j = store; j < count; j++)
        if (trace[j].kind != WORK && trace[j].kind != SET && finishes_before[j][store] &&
            (trace[j].pipe == TR_PIPE_S || trace[j].pipe == TR_PIPE_ALL))
            return true;
    return false;
}

/* Needs find_conflicts() to have seen this trace. */
static inline verdict judge(int chip, int count) {
    verdict v = {CLEAN, count, -1, false, {CLEAN}};
    find_order(count);
    for (int j = 0; j < count && !v.fault; j++) {
        if (deleted[j])
            continue;
        if (trace[j].kind == WORK)
            judge_work(&v, chip, j);
        if (trace[j].kind == WAIT && partner[j] < 0)
            blame(&v, NO_SET, j, j);
        v.warns |= trace[j].kind == SET && open_set(j) >= 0;
    }
    for (int i = 0; i < count && v.at == count; i++) {
        const event *e = &trace[i];
        if (e->kind == SET && !deleted[i] && partner[i] < 0)
            blame(&v, LEFT_OVER, count, i);
        if ((e->pipe == TR_PIPE_MTE3 || e->pipe == TR_PIPE_FIX) && e->kind == WORK &&
            !is_drained(i, count))
            blame(&v, UNDRAINED, count, i);
    }
    return v;
}

/* Where a line of the report starts with that event's site, or NULL. */
static inline const char *line_about(const char *report, int at) {
    char start[256];
    snprintf(start, sizeof start, "\n  %s  ", trace[at].site);
    return strstr(report, start);
}

/* The run's outcome must be that fault, with its line first and then a line that is to blame. */
static inline void expect_verdict(const verdict *v, int count, tr_status status, const char *what) {
    const char *report = tr_error(rt);
    REQUIRE(status == (v->fault ? TR_ERR_CHECK : TR_OK),
            "%s: wanted \"%s\" at event %d, got status %d \"%s\"", what, fault_headings[v->fault],
            v->at, status, report);
    if (!v->fault)
        return;
    REQUIRE(v->at == count || line_about(report, v->at) == strchr(report, '\n'),
            "%s: wanted a fault at %s, got \"%s\"", what, trace[v->at].site, report);
    for (int i = 0; i < count; i++)
        if (v->blame[i] && strstr(report, fault_headings[v->blame[i]]) == report &&
            line_about(report, i))
            return;
    FAIL("%s: wanted \"%s\" naming %s, got \"%s\"", what, fault_headings[v->fault],
         trace[v->other].site, report);
}

static inline bool has_warned(void) { return strstr(tr_summary(rt), "warning: "); }

#endif
