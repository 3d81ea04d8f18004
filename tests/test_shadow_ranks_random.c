/* Random programs of several ranks, against an oracle that keeps the whole happens-before relation
 * as a matrix. A program has one race planted in it or none, and the checker must tell which. One
 * without a race must also leave in every window what running its steps in turn would. */
#include "chips.h"

#include <tilerun/comm.h>
#include <tilerun/sync.h>

enum {
    MOST_RANKS = 16,
    LANES = 2, /* chains of tasks on each rank */
    CELLS = 4, /* in each window */
    CELL_FLOATS = 16,
    MOST_STEPS = 512,
    CHANNELS = MOST_RANKS * LANES * LANES, /* into one rank */
};

typedef enum step_kind {
    LOAD,
    STORE,
    ADD,
    PUT,
    FETCH,
    PUT_ASYNC,
    FETCH_ASYNC,
    AWAIT_EVENT,
    NOTIFY,
    WAIT, /* by tr_take, or else by tr_await, tr_test or tr_defer, as its channel and form say */
    BEGIN_TASK,
    END_TASK,
    HOST_WAIT,
} step_kind;

typedef enum use { READS, WRITES, ADDS } use;

typedef struct step {
    step_kind kind;
    int rank, lane;
    int peer, cell, own_cell; /* the last for a copy's other end */
    int channel, count;       /* the signal, and which of its notifies is awaited */
    int form;                 /* of a wait; or whether a task has manual sync */
    int copy;                 /* the step whose event is awaited */
} step;

enum { BY_AWAIT, BY_TEST, BY_DEFER };

static struct {
    int ranks, count;
    step steps[MOST_STEPS];
    bool is_racy;
    int rivals[2]; /* the steps that race */
    float expected[MOST_RANKS][CELLS], got[MOST_RANKS][CELLS][CELL_FLOATS];
} program;

static bool is_taken(int channel) { return channel % 3 == 0; }
static bool is_async(const step *s) { return s->kind == PUT_ASYNC || s->kind == FETCH_ASYNC; }

/* ---- The oracle ---- */

typedef struct step_set {
    uint64_t words[MOST_STEPS / 64];
} step_set;

static bool has(const step_set *set, int i) { return set->words[i / 64] >> i % 64 & 1; }

static void unite(step_set *set, const step_set *other) {
    for (int i = 0; i < MOST_STEPS / 64; i++)
        set->words[i] |= other->words[i];
}

typedef struct lane {
    bool is_open, is_manual;
    step_set past;     /* of its next step */
    step_set copies;   /* of its next copy, besides */
    step_set deferred; /* of its task's end, besides */
    step_set ended;    /* all that its last task's end follows */
    int last_copy, copy_before;
} lane;

static struct {
    step_set through[MOST_STEPS]; /* each step, with all that comes before it */
    lane lanes[MOST_RANKS][LANES];
    step_set hosts[MOST_RANKS];
    int heard[MOST_RANKS][CHANNELS];
} oracle;

typedef struct access {
    int rank, cell;
    use use;
} access;

static int accesses_of(const step *s, access found[2]) {
    const bool puts = s->kind == PUT || s->kind == PUT_ASYNC;
    const use use_there = s->kind == ADD ? ADDS : s->kind == STORE || puts ? WRITES : READS;
    found[0] = (access){s->peer, s->cell, use_there};
    found[1] = (access){s->rank, s->own_cell, puts ? READS : WRITES};
    return s->kind <= ADD ? 1 : s->kind <= FETCH_ASYNC ? 2 : 0;
}

static bool conflict(const step *a, const step *b) {
    access x[2], y[2];
    for (int i = accesses_of(a, x) - 1; i >= 0; i--)
        for (int j = accesses_of(b, y) - 1; j >= 0; j--)
            if (x[i].rank == y[j].rank && x[i].cell == y[j].cell &&
                (x[i].use != y[j].use || x[i].use == WRITES))
                return true;
    return false;
}

/* The first step so far that it would race with, or -1. */
static int rival_of(const step *s, const step_set *past) {
    for (int i = 0; i < program.count; i++)
        if (!has(past, i) && conflict(s, &program.steps[i]))
            return i;
    return -1;
}

/* ---- Making a program, in an order in which it could run ---- */

static void append(step s, step_set *past) {
    past->words[program.count / 64] |= (uint64_t)1 << program.count % 64;
    oracle.through[program.count] = *past;
    program.steps[program.count++] = s;
}

static void add_access(step s, lane *l, bool wants_race) {
    step_set past = l->past;
    if (is_async(&s))
        unite(&past, &l->copies);
    const bool is_onto_itself = s.kind >= PUT && s.peer == s.rank && s.cell == s.own_cell;
    if (is_onto_itself || (rival_of(&s, &past) >= 0) != wants_race)
        return;
    if (wants_race) {
        program.is_racy = true;
        program.rivals[0] = rival_of(&s, &past);
        program.rivals[1] = program.count;
    }
    if (is_async(&s)) {
        l->copy_before = l->last_copy;
        l->last_copy = program.count;
    }
    append(s, &past);
    *(is_async(&s) ? &l->copies : &l->past) = past;

    float *there = &program.expected[s.peer][s.cell], *here = &program.expected[s.rank][s.own_cell];
    if (s.kind == STORE || s.kind == ADD)
        *there = s.kind == ADD ? *there + 1 : (float)program.count;
    else if (s.kind == PUT || s.kind == PUT_ASYNC)
        *there = *here;
    else if (s.kind != LOAD)
        *here = *there;
}

/* For the oldest notify to this lane that no wait has needed yet. */
static void add_wait(step s, lane *l) {
    int sent[CHANNELS] = {0};
    for (int i = 0; i < program.count; i++) {
        const step *notify = &program.steps[i];
        if (notify->kind != NOTIFY || notify->peer != s.rank || notify->channel % LANES != s.lane ||
            ++sent[notify->channel] <= oracle.heard[s.rank][notify->channel])
            continue;
        s.channel = notify->channel;
        s.count = ++oracle.heard[s.rank][s.channel];
        s.form = is_taken(s.channel) ? BY_AWAIT : PICK(BY_AWAIT, BY_AWAIT, BY_TEST, BY_DEFER);
        unite(s.form == BY_DEFER ? &l->deferred : &l->past, &oracle.through[i]);
        append(s, &l->past);
        return;
    }
}

static void end_task(step s, lane *l) {
    unite(&l->past, &l->copies);
    unite(&l->past, &l->deferred);
    s.kind = END_TASK;
    append(s, &l->past);
    l->ended = l->past;
    l->is_open = false;
}

static void add_step(bool wants_race) {
    step s = {.rank = below(program.ranks), .lane = one_in(4), .peer = below(program.ranks)};
    s.cell = below(CELLS);
    s.own_cell = below(CELLS);
    s.kind = PICK(LOAD, LOAD, STORE, STORE, ADD, PUT, FETCH, PUT_ASYNC, FETCH_ASYNC, AWAIT_EVENT,
                  NOTIFY, NOTIFY, NOTIFY, WAIT, WAIT, WAIT, WAIT, END_TASK, END_TASK);
    lane *l = &oracle.lanes[s.rank][s.lane];
    if (!l->is_open && one_in(3)) {
        s.kind = HOST_WAIT;
        unite(&oracle.hosts[s.rank], &l->ended);
        append(s, &oracle.hosts[s.rank]);
    } else if (!l->is_open) {
        s.kind = BEGIN_TASK;
        s.form = l->is_manual = one_in(2);
        l->is_open = true;
        l->last_copy = l->copy_before = 0;
        unite(&l->past, &oracle.hosts[s.rank]);
        append(s, &l->past);
    } else if (s.kind <= FETCH_ASYNC) {
        add_access(s, l, wants_race);
    } else if (s.kind == AWAIT_EVENT && (s.copy = one_in(3) ? l->copy_before : l->last_copy)) {
        unite(&l->past, &oracle.through[s.copy]);
        append(s, &l->past);
    } else if (s.kind == NOTIFY) {
        s.channel = (s.rank * LANES + s.lane) * LANES + one_in(4);
        if (!l->is_manual)
            unite(&l->past, &l->copies);
        append(s, &l->past);
    } else if (s.kind == WAIT) {
        add_wait(s, l);
    } else if (s.kind == END_TASK) {
        end_task(s, l);
    }
}

static void make_program(void) {
    memset(&program, 0, sizeof program);
    memset(&oracle, 0, sizeof oracle);
    program.ranks = PICK(1, 2, 2, 2, 2, 3, 3, 3, 4, 5, one_in(4) ? MOST_RANKS : 2);
    const int length = between(30, MOST_STEPS - MOST_RANKS * LANES);
    const int race_from = one_in(2) ? between(length / 2, length) : MOST_STEPS;
    while (program.count < length)
        add_step(program.count >= race_from && !program.is_racy);
    for (int rank = 0; rank < program.ranks; rank++)
        for (int i = 0; i < LANES; i++)
            if (oracle.lanes[rank][i].is_open)
                end_task((step){.rank = rank, .lane = i}, &oracle.lanes[rank][i]);
}

/* ---- Running it ---- */

static tr_tensor cell_of(tr_ctx *k, int rank, int cell) {
    return tr_peer(k, REF(tr_slice(*tr_arg_tensor(k, 0), 0, cell, cell + 1)), rank);
}

static void wait_as_told(tr_ctx *k, const step *s) {
    int32_t *signal = arg_i32(k, 1) + s->channel;
    if (is_taken(s->channel))
        tr_take(k, signal, 1);
    else if (s->form == BY_DEFER)
        tr_defer(k, signal, s->count);
    else if (s->form == BY_AWAIT || !tr_test(k, signal, TR_GE, s->count))
        tr_await(k, signal, TR_GE, s->count);
}

static void take_step(tr_ctx *k, const step *s, tr_tile *tile, tr_event *events) {
    const tr_tensor there = cell_of(k, s->peer, s->cell), here = cell_of(k, s->rank, s->own_cell);
    const int index = (int)(s - program.steps);
    tr_set_valid(k, tile, 1, s->kind >= PUT ? CELL_FLOATS / 2 : CELL_FLOATS);
    if (s->kind == STORE || s->kind == ADD) {
        tr_fill(k, tile, s->kind == ADD ? 1 : index + 1);
        tr_pipe_barrier(k, TR_PIPE_ALL);
        TR_TRANSFER(k, s->kind == ADD ? TR_TSTORE_ADD : TR_TSTORE, tile, &there, 0, 0);
    }
    if (s->kind == LOAD)
        tr_load(k, tile, &there, 0, 0);
    if (s->kind == PUT)
        tr_put(k, &there, &here, tile, NULL);
    if (s->kind == FETCH)
        tr_fetch(k, &here, &there, tile, NULL);
    if (is_async(s))
        events[index] = s->kind == PUT_ASYNC ? tr_put_async(k, &there, &here)
                                             : tr_fetch_async(k, &here, &there);
    if (s->kind == AWAIT_EVENT)
        tr_await_event(k, events[s->copy]);
    if (s->kind == NOTIFY)
        tr_notify(k, tr_peer_signal(k, arg_i32(k, 1) + s->channel, s->peer), TR_ADD, 1);
    if (s->kind == WAIT)
        wait_as_told(k, s);
    tr_pipe_barrier(k, TR_PIPE_ALL);
}

/* follow(cells, signals, its BEGIN_TASK step) */
static void follow(tr_ctx *k) {
    const step *begin = tr_arg_ptr(k, 2);
    tr_tile *tile = tr_tile_new(k, TR_UB, TR_F32, 1, CELL_FLOATS);
    tr_event events[MOST_STEPS];
    for (const step *s = begin + 1;; s++) {
        if (s->rank != begin->rank || s->lane != begin->lane)
            continue;
        if (s->kind == END_TASK)
            return;
        take_step(k, s, tile, events);
    }
}

/* Once every rank is done, copies the window out. */
static void collect(tr_ctx *k) {
    int32_t *done = arg_i32(k, 1) + CHANNELS;
    for (int rank = 0; rank < program.ranks; rank++)
        tr_notify(k, tr_peer_signal(k, done, rank), TR_ADD, 1);
    tr_await(k, done, TR_GE, program.ranks);
    memcpy(program.got[tr_my_rank(k)], tr_arg_tensor(k, 0)->data, sizeof program.got[0]);
}

static tr_status run_rank(tr_runtime *own, void *user) {
    (void)user;
    const tr_domain_options layout = {TR_BUFFERS({"cells", TR_F32, TR_SHAPE(CELLS, CELL_FLOATS)},
                                                 {"signals", TR_I32, TR_SHAPE(CHANNELS + 1)})};
    tr_domain *domain;
    tr_status status = tr_domain_open(own, &layout, &domain);
    if (status != TR_OK)
        return status;
    const tr_tensor cells = tr_domain_buffer(domain, "cells");
    const tr_tensor signals = tr_domain_buffer(domain, "signals");
    tr_task_id last[LANES] = {0};
    for (step *s = program.steps; s < program.steps + program.count; s++) {
        const tr_kernel kernel = {.name = "follow", .fn = follow, .manual_sync = s->form};
        const tr_task_id before = last[s->lane];
        if (s->rank == tr_rank(own) && s->kind == HOST_WAIT && before)
            tr_wait_task(own, before);
        if (s->rank == tr_rank(own) && s->kind == BEGIN_TASK)
            tr_submit(own, &(tr_task){.kernel = &kernel,
                                      TR_ARGS(tr_nodep(&cells), tr_nodep(&signals), tr_ptr(s)),
                                      TR_AFTER(before),
                                      .id = &last[s->lane]});
    }
    if ((status = tr_wait(own)) != TR_OK)
        return status;
    return tr_submit(own, &(tr_task){.kernel = &(tr_kernel){.name = "collect", .fn = collect},
                                     TR_ARGS(tr_nodep(&cells), tr_nodep(&signals))});
}

static void print_program(void) {
    static const char *const names[] = {
        "load",        "store",  "add",  "put",   "fetch", "put_async", "fetch_async",
        "await_event", "notify", "wait", "begin", "end",   "host_wait"};
    for (int i = 0; i < program.count; i++) {
        const step *s = &program.steps[i];
        const bool races = program.is_racy && (i == program.rivals[0] || i == program.rivals[1]);
        print_error("%3d rank %d lane %d %-11s peer %d cells %d, %d channel %d count %d form %d "
                    "copy %d%s\n",
                    i, s->rank, s->lane, names[s->kind], s->peer, s->cell, s->own_cell, s->channel,
                    s->count, s->form, s->copy, races ? " RACES" : "");
    }
}

static int racy_programs, programs;

static void check_program(void) {
    make_program();
    programs++;
    racy_programs += program.is_racy;
    const tr_options options = {.platform = chip_names[below(program.is_racy ? 2 : 3)],
                                .ranks = program.ranks,
                                .threads = 1,
                                .clusters = 2,
                                .seed = round_seed};
    const tr_status status = tr_run_ranks(&options, run_rank, NULL);
    if (status != (program.is_racy ? TR_ERR_CHECK : TR_OK))
        print_program();
    REQUIRE(status == (program.is_racy ? TR_ERR_CHECK : TR_OK), "%s, %s: %d: %s", options.platform,
            program.is_racy ? "racy" : "sound", status, tr_error(NULL));
    REQUIRE(!program.is_racy || strstr(tr_error(NULL), "race in kernel"), "%s", tr_error(NULL));
    for (int i = 0; !program.is_racy && i < program.ranks * CELLS * CELL_FLOATS; i++) {
        const int rank = i / CELL_FLOATS / CELLS, cell = i / CELL_FLOATS % CELLS;
        REQUIRE(program.got[rank][cell][i % CELL_FLOATS] == program.expected[rank][cell],
                "%s: cell %d of rank %d is wrong", options.platform, cell, rank);
    }
}

TEST(a_race_is_reported_if_and_only_if_there_is_one) {
    run_rounds(600, check_program);
    print_message("%d of %d programs had a race\n", racy_programs, programs);
}

RUN_TESTS(RANDOM_CASE(a_race_is_reported_if_and_only_if_there_is_one))
