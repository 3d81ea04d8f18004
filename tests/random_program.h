/* Makes up a program, submits it to `rt`, and runs each task at once on a copy of the memory.
 *
 * A task hashes the bytes that it reads, logs the hash, and derives what it writes from it. So a
 * task that runs too early, too late, twice or never leaves a log that differs from the model's.
 * Some tasks wait at a gate, so that whatever lacks an edge to them does overtake them. */
#ifndef TILERUN_TESTS_RANDOM_PROGRAM_H
#define TILERUN_TESTS_RANDOM_PROGRAM_H

#include "harness.h"

/* Each `_odds` is "one time in so many", and 0 is never. */
typedef struct recipe {
    int steps;
    int rows, pitch;    /* of every buffer; the pitch is in bytes, and a multiple of 16 */
    int stranger_odds;  /* that a view is no tile of its buffer's tiling */
    int exotic_odds;    /* that a stranger is no box. It may get needless edges, so: no failures */
    int misplaced_odds; /* that any other stranger is shaped like a tile */
    int gate_odds, slow_odds, failure_odds;
    int scope_odds, wait_odds, replay_odds;
} recipe;

enum { OWN_BUFFERS = 4, FIXED_BUFFER = 2, MAX_OPERANDS = 12, MAX_DEPTH = 6, MAX_LIVE = 32 };
enum { MAX_MANUAL_TASKS = 40, MAX_RECORDED_STEPS = 60, GRAPHS = 3 };
enum { READ_BY_FAILED = 1, WRITTEN_BY_FAILED = 2 };

typedef struct buffer {
    tr_tensor real; /* u8 [rows, pitch] */
    uint8_t *model, *marks;
    int tile_rows, tile_bytes, next_tile;
} buffer;

typedef struct operand {
    tr_arg_kind kind;
    buffer *buffer;
    tr_tensor view;
} operand;

typedef struct job {
    operand *operands; /* the predicate's element comes last */
    int count, blocks, delay_us;
    bool has_kernel, has_predicate, sync_start, needs_barrier, gated, fails, refused;
    tr_compare compare;
    int8_t threshold;
    tr_task_id id;
    int failed_in_era;
    uint64_t log, model_log;
} job;

/* Its parameters are a buffer to change, a buffer to read and a stamp. */
typedef struct recording {
    tr_graph *graph;
    job *first, *end;
    int failed_in_era;
} recording;

static struct program {
    recipe recipe;
    job *jobs, *next_job;
    buffer *buffers, *next_buffer;
    buffer *live[MAX_LIVE];
    int live_count, live_outside[MAX_DEPTH], depth;
    job *manual_from; /* the first job of the outermost manual scope, or NULL */
    int manual_depth;
    recording graphs[GRAPHS], *recording;
    int era;                      /* counts calls of tr_wait */
    bool troubled;                /* a task has failed in this era */
    int32_t stamp, opened, *gate; /* a gated task waits for the gate to reach its stamp */
    int gated_jobs;               /* since the gate was last opened */
} program;

/* ---- What a task does, for the kernel and the model alike ---- */

static inline bool writes(tr_arg_kind kind) { return kind != TR_ARG_IN; }

static inline uint64_t hash_inputs(const job *j, const tr_tensor *views, int64_t stamp) {
    uint64_t hash = scramble((uint64_t)stamp);
    for (int i = 0; i < j->count; i++)
        if (j->operands[i].kind != TR_ARG_OUT)
            FOR_BYTES(w, &views[i]) {
                hash = (hash ^ ((const uint8_t *)views[i].data)[w.offset]) * 0x100000001b3U;
            }
    return scramble(hash);
}

/* Blocks share the work out by address, so outputs may overlap each other and themselves. */
static inline void write_outputs(const job *j, const tr_tensor *views, uint64_t hash, int block,
                                 int blocks) {
    for (int i = 0; i < j->count; i++)
        if (writes(j->operands[i].kind))
            FOR_BYTES(w, &views[i]) {
                uint8_t *byte = (uint8_t *)views[i].data + w.offset;
                hash = hash * 6364136223846793005U + 1;
                if (blocks == 1 || (uintptr_t)byte % (unsigned)blocks == (unsigned)block)
                    *byte = (uint8_t)(hash >> 56);
            }
}

typedef struct job_handle {
    job *job; /* not a tr_ptr, which would keep a recording from reusing memory */
} job_handle;

static inline void run_job(tr_ctx *k) {
    job *j = tr_arg_struct(k, 0, job_handle)->job;
    int64_t stamp = tr_arg_i64(k, 1);
    if (j->gated)
        tr_await(k, program.gate, TR_GE, (int32_t)stamp);
    if (j->delay_us)
        for (int64_t end = time_ns(CLOCK_MONOTONIC) + j->delay_us * 1000;
             time_ns(CLOCK_MONOTONIC) < end;) {
        }
    if (j->fails)
        give_up(k);
    tr_tensor views[MAX_OPERANDS];
    for (int i = 0; i < j->count; i++)
        views[i] = *tr_arg_tensor(k, 2 + i);
    uint64_t hash = hash_inputs(j, views, stamp);
    __atomic_fetch_add(&j->log, hash + (uint64_t)tr_block(k), __ATOMIC_RELAXED);
    if (j->needs_barrier)
        tr_barrier(k);
    write_outputs(j, views, hash, tr_block(k), tr_block_count(k));
}

#ifdef JOBS_RUN_ON_DEVICE
#include "cuda/device_jobs.h"
#else
/* Memory that kernels reach through plain pointers. */
static inline void *allocate_shared(size_t bytes) { return malloc(bytes); }
static inline void free_shared(void *memory) { free(memory); }

static inline tr_status submit_for_job(__attribute__((unused)) job *j, const tr_task *task) {
    return tr_submit(rt, task);
}
#endif

/* ---- The model ---- */

static inline ptrdiff_t place_of(const operand *o) {
    return (char *)o->view.data - (char *)o->buffer->real.data;
}

static inline bool follows_failure(const operand *o) {
    int marks = 0;
    if (program.troubled)
        FOR_BYTES(w, &o->view) { marks |= o->buffer->marks[place_of(o) + w.offset]; }
    return writes(o->kind) ? marks : marks & WRITTEN_BY_FAILED;
}

static inline void mark_failure(const operand *o) {
    program.troubled = true;
    FOR_BYTES(w, &o->view) {
        o->buffer->marks[place_of(o) + w.offset] |=
            writes(o->kind) ? WRITTEN_BY_FAILED : READ_BY_FAILED;
    }
}

/* `bound` is what a replay puts in place of the first two buffers. */
static inline void model_job(job *j, buffer *const *bound, int64_t stamp) {
    tr_tensor views[MAX_OPERANDS + 1];
    for (int i = 0; i < j->count + j->has_predicate; i++) {
        const operand *o = &j->operands[i];
        ptrdiff_t number = o->buffer - program.buffers;
        views[i] = o->view;
        views[i].data = (bound && number < 2 ? bound[number] : o->buffer)->model + place_of(o);
    }
    if (j->has_predicate) {
        int8_t a = *(const int8_t *)views[j->count].data, b = j->threshold;
        const bool holds[] = {a == b, a != b, a > b, a >= b, a < b, a <= b};
        if (!holds[j->compare])
            return;
    }
    if (!j->has_kernel)
        return;
    uint64_t hash = hash_inputs(j, views, stamp);
    for (int block = 0; block < j->blocks; block++)
        j->model_log += hash + (uint64_t)block;
    write_outputs(j, views, hash, 0, 1);
}

/* ---- Random views ---- */

static inline void choose_tiling(buffer *b) {
    b->tile_rows = PICK(1, 1, 2, 3, 4);
    b->tile_bytes = PICK(4, 8, 8, 12, 16, program.recipe.pitch);
}

static inline tr_tensor random_tile(buffer *b) {
    if (one_in(2000))
        choose_tiling(b);
    int rows = b->tile_rows, across = program.recipe.pitch / b->tile_bytes;
    int tiles = across * (int)(b->real.shape[0] / rows);
    int tile = one_in(3) ? below(tiles) : (b->next_tile += PICK(0, 1, 1, 1)) % tiles;
    return box(b->real, tile / across * rows, rows, tile % across * b->tile_bytes, b->tile_bytes);
}

/* A tile of the right size, moved off the grid by a few rows or bytes. */
static inline tr_tensor misplaced_tile(buffer *b) {
    tr_tensor tile = random_tile(b);
    int pitch = program.recipe.pitch;
    ptrdiff_t place = (char *)tile.data - (char *)b->real.data;
    int64_t row = place / pitch - below(b->tile_rows), column = place % pitch - PICK(0, 0, 1, 4);
    return box(b->real, row > 0 ? row : 0, b->tile_rows, column > 0 ? column : 0, b->tile_bytes);
}

static inline tr_dtype random_dtype(void) { return (tr_dtype)between(TR_F32, TR_U64); }

static inline tr_tensor random_box(const buffer *b, bool with_steps) {
    tr_dtype dtype = random_dtype();
    int64_t rows = b->real.shape[0], columns = program.recipe.pitch / tr_dtype_size(dtype);
    tr_tensor t = one_in(3) ? b->real : tr_wrap(b->real.data, dtype, TR_SHAPE(rows, columns));
    for (int d = 0; d < 2; d++) {
        int64_t size = t.shape[d], begin = below(size), end = begin + between(1, 8 << d);
        if (!one_in(size > 64 ? 200 : 8))
            t = tr_slice_step(t, d, begin, end < size ? end : size, with_steps ? between(1, 3) : 1);
    }
    if (one_in(4))
        t = flipped(t, below(2));
    if (t.shape[1] % 2 == 0 && one_in(4))
        t = tr_reshape(t, TR_SHAPE(t.shape[0], 2, -1));
    return one_in(100) ? tr_slice(t, 0, 0, 0) : shuffled(t);
}

/* Any strides that stay inside the buffer, zero and self-overlapping ones included. */
static inline tr_tensor random_strides(const buffer *b) {
    tr_dtype dtype = random_dtype();
    int64_t size = tr_dtype_size(dtype), room = tr_element_count(&b->real) / size - 1;
    tr_shape shape = {.rank = below(TR_MAX_RANK + 1)}, strides = shape;
    for (int d = 0; d < shape.rank; d++) {
        shape.dim[d] = between(1, shape.rank > 2 ? 3 : 12);
        strides.dim[d] = below(PICK(3, 12, 100));
        if (strides.dim[d] * (shape.dim[d] - 1) > room)
            strides.dim[d] = 0;
        room -= strides.dim[d] * (shape.dim[d] - 1);
    }
    tr_tensor t =
        tr_wrap_strided((char *)b->real.data + below(room + 1) * size, dtype, shape, strides);
    return t.rank && one_in(2) ? flipped(t, below(t.rank)) : t;
}

static inline operand random_operand(tr_arg_kind kind) {
    const recipe *r = &program.recipe;
    buffer *b = program.live[one_in(2) ? program.live_count - 1 : below(program.live_count)];
    operand o = {program.recording && b == &program.buffers[1] ? TR_ARG_IN : kind, b, {0}};
    if (!one_in(r->stranger_odds))
        o.view = random_tile(b);
    else if (one_in(r->exotic_odds))
        o.view = one_in(2) ? random_box(b, true) : random_strides(b);
    else
        o.view = one_in(r->misplaced_odds) ? misplaced_tile(b) : random_box(b, false);
    return o;
}

/* ---- Steps ---- */

static inline bool conflict(const job *a, const job *b) {
    for (const operand *x = a->operands; x < a->operands + a->count + a->has_predicate; x++)
        for (const operand *y = b->operands; y < b->operands + b->count + b->has_predicate; y++)
            if (x->buffer == y->buffer && (writes(x->kind) || writes(y->kind)) &&
                tr_overlap(&x->view, &y->view))
                return true;
    return false;
}

/* On a chip a blocked kernel keeps its core, so only a few may wait at once. */
static inline bool may_gate(void) {
    bool on_chip = *tr_summary(rt) != '\0';
    return !on_chip || (!program.recording && program.gated_jobs++ < 4);
}

static inline job *new_job(int count) {
    job *j = program.next_job++;
    *j = (job){.operands = calloc((size_t)count + 1, sizeof(operand)),
               .count = count,
               .blocks = 1,
               .has_kernel = true,
               .gated = one_in(program.recipe.gate_odds) && may_gate(),
               .delay_us = one_in(program.recipe.slow_odds) ? between(1, 60) : 0};
    REQUIRE(j->operands, "out of memory");
    return j;
}

static inline void submit_job(job *j, const job *extra_edge) {
    static const tr_kernel kernel = {.name = "job", .fn = run_job};
    tr_arg args[2 + MAX_OPERANDS] = {tr_struct(&(job_handle){j}),
                                     program.recording ? tr_param(2) : tr_i64(++program.stamp)};
    for (int i = 0; i < j->count; i++)
        args[2 + i] = tr_arg_of(j->operands[i].kind, &j->operands[i].view, 0);
    tr_task_id after[MAX_MANUAL_TASKS + 1] = {extra_edge ? extra_edge->id : 0};
    int edges = 1;
    for (const job *other = program.manual_from; other && other < j; other++)
        if (conflict(other, j))
            after[edges++] = other->id;
    tr_predicate when = {&j->operands[j->count].view, j->compare, j->threshold};
    tr_task task = {.kernel = j->has_kernel ? &kernel : NULL,
                    .args = args,
                    .arg_count = 2 + j->count,
                    .after = after,
                    .after_count = edges,
                    .when = j->has_predicate ? &when : NULL,
                    .id = &j->id,
                    .blocks = j->refused ? -1 : j->blocks,
                    .sync_start = j->sync_start};
    assert_error(submit_for_job(j, &task), j->refused ? TR_ERR_ARGUMENT : TR_OK, "");
    if (program.recording)
        return;

    bool fails = j->fails || j->refused || (extra_edge && extra_edge->failed_in_era == program.era);
    for (int i = 0; i < j->count + j->has_predicate; i++)
        fails |= follows_failure(&j->operands[i]);
    for (int i = 0; fails && i < j->count + j->has_predicate; i++)
        mark_failure(&j->operands[i]);
    if (fails)
        j->failed_in_era = program.era;
    else
        model_job(j, NULL, program.stamp);
}

/* A recent job that the next could name, or NULL. */
static inline const job *earlier_job(const job *next) {
    const job *first = program.recording ? program.recording->first : program.jobs;
    int back = between(1, PICK(4, 100));
    return next - first >= back && (next - back)->id ? next - back : NULL;
}

static inline void step_task(void) {
    job *j = new_job(one_in(30) ? between(1, MAX_OPERANDS) : between(1, 3));
    for (int i = 0; i < j->count; i++)
        j->operands[i] = random_operand(PICK(TR_ARG_IN, TR_ARG_IN, TR_ARG_OUT, TR_ARG_INOUT));
    if (one_in(16)) {
        j->blocks = between(2, 5);
        j->sync_start = one_in(3);
        j->needs_barrier = conflict(j, j) && (j->count > 1 || j->operands->kind == TR_ARG_INOUT);
    }
    if (!program.recording && one_in(program.recipe.failure_odds)) {
        *(one_in(4) ? &j->refused : &j->fails) = true;
    } else if (one_in(20)) {
        j->has_kernel = false;
    } else if (one_in(12) && one_in(program.recipe.stranger_odds)) {
        operand *o = &j->operands[j->count];
        *o = random_operand(TR_ARG_IN);
        o->view = tr_wrap(o->view.data, TR_I8, TR_SHAPE(1));
        j->has_predicate = true;
        j->compare = (tr_compare)between(TR_EQ, TR_LE);
        j->threshold = (int8_t)between(-100, 100);
    }
    submit_job(j, one_in(10) ? earlier_job(j) : NULL);
}

static inline buffer *add_buffer(tr_tensor real) {
    buffer *b = program.live[program.live_count++] = program.next_buffer++;
    size_t bytes = (size_t)tr_element_count(&real);
    REQUIRE(bytes > 0, "no buffer: %s", tr_error(rt));
    *b = (buffer){.real = real, .model = calloc(2, bytes)};
    REQUIRE(b->model, "out of memory");
    b->marks = b->model + bytes;
    choose_tiling(b);
    return b;
}

static inline void step_new_tensor(void) {
    int rows = program.recipe.rows <= 64 && one_in(3) ? program.recipe.rows : between(4, 12);
    buffer *b = add_buffer(tr_new(rt, TR_U8, TR_SHAPE(rows, program.recipe.pitch)));
    job *j = new_job(1);
    j->operands[0] = (operand){TR_ARG_OUT, b, b->real};
    submit_job(j, NULL);
}

static inline void end_scope(void) {
    assert_ok(tr_scope_end(rt));
    program.live_count = program.live_outside[--program.depth];
    if (program.depth == program.manual_depth)
        program.manual_from = NULL;
}

static inline void begin_scope(void) {
    bool manual = one_in(4);
    assert_ok(manual ? tr_scope_begin_manual(rt) : tr_scope_begin(rt));
    if (manual && !program.manual_from) {
        program.manual_from = program.next_job;
        program.manual_depth = program.depth;
    }
    program.live_outside[program.depth++] = program.live_count;
}

/* A step that is also allowed while recording. It ends no scope at or below `floor`. */
static inline void step_graph(int floor) {
    while (program.manual_from && program.next_job - program.manual_from >= MAX_MANUAL_TASKS)
        end_scope();
    int choice = one_in(program.recipe.scope_odds) ? below(3) : -1;
    if (choice == 0 && program.depth < MAX_DEPTH && one_in(program.depth - floor + 1))
        begin_scope();
    else if (choice == 1 && program.depth > floor)
        end_scope();
    else if (choice == 2 && program.live_count < MAX_LIVE && (program.depth > floor || one_in(20)))
        step_new_tensor();
    else
        step_task();
}

static inline void raise_gate(tr_ctx *k) {
    tr_notify(k, tr_arg_ptr(k, 0), TR_ADD, (int32_t)tr_arg_i64(k, 1));
}

/* Lets every task so far through: mostly from a task, which waits its turn behind the others. */
static inline void open_gate(void) {
    int32_t rise = program.stamp - program.opened;
    program.opened = program.stamp;
    program.gated_jobs = 0;
    if (one_in(4))
        tr_raise(rt, program.gate, TR_ADD, rise);
    else
        SUBMIT(raise_gate, TR_ARGS(tr_ptr(program.gate), tr_i64(rise)));
}

static inline void wait_for_all(void) {
    open_gate();
    tr_status status = tr_wait(rt);
    REQUIRE(program.troubled ? status == TR_ERR_KERNEL || status == TR_ERR_ARGUMENT : !status,
            "tr_wait returned %d \"%s\"", status, tr_error(rt));
    for (buffer *b = program.buffers; program.troubled && b < program.next_buffer; b++)
        memset(b->marks, 0, (size_t)tr_element_count(&b->real));
    program.troubled = false;
    program.era++;
}

static inline void step_read_or_write(void) {
    operand o = random_operand(PICK(TR_ARG_IN, TR_ARG_OUT));
    size_t bytes = (size_t)(tr_element_count(&o.view) * tr_dtype_size(o.view.dtype)), wrong = 0;
    uint8_t *dense = malloc(bytes + 1), *next = dense, *model = o.buffer->model + place_of(&o);
    REQUIRE(dense, "out of memory");
    for (size_t i = 0; i < bytes; i++)
        dense[i] = (uint8_t)random_bits();
    open_gate();
    tr_status status = writes(o.kind) ? tr_write(rt, &o.view, dense) : tr_read(rt, &o.view, dense);
    if (status == TR_OK)
        FOR_BYTES(w, &o.view) {
            if (writes(o.kind))
                model[w.offset] = *next;
            wrong += model[w.offset] != *next++;
        }
    free(dense);
    assert_int_equal(status != TR_OK, follows_failure(&o));
    assert_int_equal(wrong, 0);
}

static inline void step_wait(void) {
    const job *j = earlier_job(program.next_job);
    if (one_in(8)) {
        wait_for_all();
    } else if (j && one_in(3)) {
        open_gate();
        assert_int_equal(tr_wait_task(rt, j->id) != TR_OK, j->failed_in_era == program.era);
        assert_int_equal(j->log, j->model_log);
    } else {
        step_read_or_write();
    }
}

static inline void record(recording *g) {
    open_gate();
    tr_graph_free(rt, g->graph);
    *g = (recording){.first = program.next_job};
    int depth = program.depth, live_count = program.live_count;
    buffer *live[MAX_LIVE];
    memcpy(live, program.live, sizeof live);
    program.recording = g;
    program.live_count = FIXED_BUFFER + 1;
    assert_ok(tr_record_begin(rt, TR_PARAMS(tr_inout(&program.buffers[0].real),
                                            tr_in(&program.buffers[1].real), tr_i64(0))));
    for (int steps = below(MAX_RECORDED_STEPS); steps > 0; steps--)
        step_graph(depth);
    while (program.depth > depth)
        end_scope();
    assert_ok(tr_record_end(rt, &g->graph));
    g->end = program.next_job;
    for (job *j = g->first; j < g->end; j++)
        j->id = 0; /* it means nothing outside the recording */
    program.recording = NULL;
    program.live_count = live_count;
    memcpy(program.live, live, sizeof live);
}

static inline buffer *random_binding(const buffer *taken) {
    for (;;) {
        buffer *b = program.live[below(program.live_count)];
        if (b != taken && b != &program.buffers[FIXED_BUFFER] &&
            b->real.shape[0] == program.recipe.rows)
            return b;
    }
}

/* Asks whether the replay, taken as one task, follows a failure; or marks it as failed. */
static inline bool visit_boundary(const recording *g, buffer *const *bound, bool mark) {
    bool follows = false;
    for (int i = 0; i < 2; i++) {
        operand whole = {i ? TR_ARG_IN : TR_ARG_INOUT, bound[i], bound[i]->real};
        mark ? mark_failure(&whole) : (void)(follows |= follows_failure(&whole));
    }
    for (const job *j = g->first; j < g->end; j++)
        for (const operand *o = j->operands; o < j->operands + j->count + j->has_predicate; o++)
            if (o->buffer == &program.buffers[FIXED_BUFFER])
                mark ? mark_failure(o) : (void)(follows |= follows_failure(o));
    return follows;
}

static inline void step_replay(void) {
    recording *g = &program.graphs[below(GRAPHS)];
    if (!g->graph || one_in(10))
        record(g);
    buffer *bound[2] = {random_binding(NULL)};
    bound[1] = random_binding(bound[0]);
    int32_t stamp = ++program.stamp;
    assert_ok(tr_replay(
        rt, g->graph, TR_PARAMS(tr_inout(&bound[0]->real), tr_in(&bound[1]->real), tr_i64(stamp))));
    if (g->failed_in_era == program.era || visit_boundary(g, bound, false)) {
        g->failed_in_era = program.era;
        visit_boundary(g, bound, true);
        return;
    }
    for (job *j = g->first; j < g->end; j++)
        model_job(j, bound, stamp);
}

/* ---- A whole program ---- */

static inline void compare_with_model(void) {
    for (const job *j = program.jobs; j < program.next_job; j++)
        REQUIRE(j->log == j->model_log, "task %td of %td %s", j - program.jobs,
                program.next_job - program.jobs,
                !j->log         ? "did not run"
                : !j->model_log ? "should not have run"
                                : "saw the wrong bytes");
    for (int i = 0; i < program.live_count; i++) {
        const buffer *b = program.live[i];
        assert_ok(tr_read(rt, &b->real, b->marks)); /* which are spent */
        REQUIRE(!memcmp(b->marks, b->model, (size_t)tr_element_count(&b->real)),
                "buffer %d ended up wrong", i);
    }
}

/* Leaves `rt` ready for another program. */
static inline void run_random_program(recipe r) {
    size_t most = (size_t)r.steps * (r.replay_odds ? MAX_RECORDED_STEPS : 1) + OWN_BUFFERS;
    size_t bytes = (size_t)r.rows * (size_t)r.pitch;
    program = (struct program){.recipe = r, .era = 1};
    program.jobs = program.next_job = allocate_shared(most * sizeof(job));
    program.gate = allocate_shared(sizeof *program.gate);
    program.buffers = program.next_buffer = malloc(most * sizeof(buffer));
    char *memory = calloc(OWN_BUFFERS, bytes); /* one block, so that buffers are neighbours */
    REQUIRE(program.jobs && program.gate && program.buffers && memory, "out of memory");
    *program.gate = 0;
    for (int i = 0; i < OWN_BUFFERS; i++)
        add_buffer(tr_wrap(memory + (size_t)i * bytes, TR_U8, TR_SHAPE(r.rows, r.pitch)));

    for (int step = 0; step < r.steps; step++) {
        if (one_in(r.wait_odds))
            step_wait();
        else if (!program.manual_from && one_in(r.replay_odds))
            step_replay();
        else if (one_in(100 * r.gate_odds))
            open_gate();
        else
            step_graph(0);
    }
    wait_for_all();
    compare_with_model();

    while (program.depth > 0)
        end_scope();
    for (int i = 0; i < GRAPHS; i++)
        tr_graph_free(rt, program.graphs[i].graph);
    for (job *j = program.jobs; j < program.next_job; j++)
        free(j->operands);
    for (buffer *b = program.buffers; b < program.next_buffer; b++)
        free(b->model);
    free_shared(program.jobs);
    free_shared(program.gate);
    free(program.buffers);
    free(memory);
}

#endif
