/* Runs a program as a kernel, through the same calls as the C that emit_c.c writes. */
#include "pto/arith.h"
#include "pto/passes.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_ON_STACK = 512 }; /* values */

typedef union cell {
    number number;
    tr_pto_tile tile;
    tr_pto_view view;
    tr_event event;
    tr_pto_ids ids;
} cell;

typedef struct frame {
    struct frame *next;
    cell cells[];
} frame;

typedef struct machine {
    tr_ctx *k;
    const entry *entry;
    tr_core core;
    const function *function;
    cell *cells; /* by value id */
    int64_t pops;
} machine;

static cell *cell_of(const machine *m, const value *v) { return &m->cells[v->id]; }
static cell *operand(const machine *m, const op *o, int i) { return cell_of(m, o->operands[i]); }
static cell *result(const machine *m, const op *o) { return cell_of(m, o->results[0]); }

static int64_t integer_of(const machine *m, const value *v, int64_t if_absent) {
    return v ? cell_of(m, v)->number.integer : if_absent;
}

/* ---- Values ---- */

static tr_shape shape_at(const machine *m, const op *o, int list) {
    tr_shape s = {.rank = o->results[0]->type->rank};
    for (int d = 0; d < s.rank; d++)
        s.dim[d] = operand(m, o, 1 + list * s.rank + d)->number.integer;
    return s;
}

static tr_pto_tile make_tile(const machine *m, const op *o) {
    const type *t = o->results[0]->type;
    const tr_pto_tile *alias = o->alias ? &cell_of(m, o->alias)->tile : NULL;
    tr_pto_tile tile = tile_described(t);
    tile.address = integer_of(m, o->address, alias ? alias->address : 0);
    tile.valid_rows = integer_of(
        m, o->valid[0], alias && inherits_valid(o, 0) ? alias->valid_rows : tile.valid_rows);
    tile.valid_cols = integer_of(
        m, o->valid[1], alias && inherits_valid(o, 1) ? alias->valid_cols : tile.valid_cols);
    return tile;
}

static int64_t answer(const machine *m, query q) {
    if (q == QUERY_LANE_COUNT)
        return m->core == TR_VECTOR ? m->entry->lanes : 1;
    return q == QUERY_BLOCK  ? tr_block(m->k)
           : q == QUERY_LANE ? tr_lane(m->k)
                             : tr_block_count(m->k);
}

/* ---- Work ---- */

static void run_instruction(const machine *m, const op *o) {
    const instruction_operands *roles = o->instruction;
    tr_pto_instruction in = {o->code,
                             .view = roles->view ? &cell_of(m, roles->view)->view : NULL,
                             .row = integer_of(m, roles->row, 0),
                             .col = integer_of(m, roles->col, roles->first),
                             .scalar = o->real,
                             .mode = roles->mode};
    for (int i = 0; i < TR_MAX_OPERANDS && roles->tiles[i]; i++)
        in.tiles[i] = &cell_of(m, roles->tiles[i])->tile;
    if (roles->accumulator)
        in.accumulator = &cell_of(m, roles->accumulator)->tile;
    if (roles->scratch)
        in.scratch = &cell_of(m, roles->scratch)->tile;
    if (roles->scalar) {
        const number n = cell_of(m, roles->scalar)->number;
        in.scalar = roles->scalar->type->kind == TYPE_REAL ? n.real : (double)n.integer;
    }
    number got;
    if (accesses_integer(o))
        got.integer = tr_pto_access(m->k, &in, integer_of(m, roles->scalar, 0), o->site);
    else
        got.real = tr_pto_execute(m->k, &in, o->site);
    if (o->result_count > 0)
        result(m, o)->number = number_as(o->results[0]->type, got);
}

static void run_pop(machine *m, const op *o) {
    const op *slots = slots_of(m->function, o->receiver);
    const int64_t bytes = m->function->pipes[o->receiver].local_bytes;
    tr_pto_tile *tile = &result(m, o)->tile;
    *tile = make_tile(m, o);
    tile->address = slots->integer + m->pops++ % (slots->code / bytes) * bytes;
    const tr_fifo *fifo = &m->entry->program->fifos[o->fifo];
    if (o->to == TR_PIPE_MTE2)
        tr_pto_pop(m->k, fifo, tile, o->site);
    else
        tr_pto_receive(m->k, fifo, tile, o->to, o->site);
}

static void run_flag(const machine *m, const op *o) {
    const int64_t id = o->operand_count ? operand(m, o, 0)->number.integer : o->code;
    (o->kind == OP_SET_FLAG ? tr_set_flag_at : tr_wait_flag_at)(m->k, o->from, o->to, (int)id,
                                                                o->site);
}

static void run_id(const machine *m, const op *o) {
    int32_t *id =
        tr_pto_id(m->k, &operand(m, o, 0)->ids, operand(m, o, 1)->number.integer, o->site);
    if (o->code)
        *id = (int32_t)operand(m, o, 2)->number.integer;
    else
        result(m, o)->number = number_as(o->results[0]->type, (number){*id});
}

static void run_communication(const machine *m, const op *o) {
    const cell *first = operand(m, o, 0), *second = operand(m, o, 1);
    bool holds = true;
    if (o->kind == OP_TRANSFER)
        tr_pto_transfer(m->k, o->code, &first->view, &second->view, &operand(m, o, 2)->tile,
                        o->operand_count > 3 ? &operand(m, o, 3)->tile : NULL, o->site);
    else if (o->kind == OP_NOTIFY)
        tr_pto_notify(m->k, &first->view, o->code, second->number.integer, o->site);
    else if (o->kind == OP_COPY_ASYNC)
        result(m, o)->event =
            tr_pto_copy_async(m->k, o->code, &first->view, &second->view, o->site);
    else if (o->kind == OP_AWAIT)
        holds = tr_pto_await(m->k, &first->view, o->code, second->number.integer,
                             o->result_count == 0, o->site);
    else
        holds = tr_pto_await_event(m->k, first->event, o->code, o->site);
    if (o->result_count > 0 && o->kind != OP_COPY_ASYNC)
        result(m, o)->number.integer = holds;
}

/* ---- Control ---- */

static void run_block(machine *m, const block *b);
static void run_function(machine m, const machine *caller, const op *call);

static void run_region(machine *m, const op *o, const block *b) {
    run_block(m, b);
    for (int i = 0; i < o->result_count; i++)
        *cell_of(m, o->results[i]) = *cell_of(m, yielded(b, i));
}

/* The results hold the carried values between trips, so that a yield may swap them. */
static void run_loop(machine *m, const op *o) {
    const int64_t end = operand(m, o, FOR_END)->number.integer;
    const int64_t step = operand(m, o, FOR_STEP)->number.integer;
    for (int i = 0; i < o->result_count; i++)
        *cell_of(m, o->results[i]) = *cell_of(m, carried_start(o, i));
    for (int64_t index = operand(m, o, FOR_BEGIN)->number.integer; index < end;
         index = tr_pto_next(m->k, index, end, step, o->site)) {
        operand(m, o, FOR_INDEX)->number.integer = index;
        for (int i = 0; i < o->result_count; i++)
            *cell_of(m, carried(o, i)) = *cell_of(m, o->results[i]);
        run_region(m, o, o->regions[0]);
    }
}

static void run_op(machine *m, const op *o) {
    const tr_fifo *fifos = m->entry->program->fifos;
    switch (o->kind) {
    case OP_CONSTANT:
    case OP_RESERVE:
    case OP_IMPORT:
        result(m, o)->number = o->results[0]->type->kind == TYPE_REAL ? (number){.real = o->real}
                                                                      : (number){o->integer};
        break;
    case OP_ARITH:
        result(m, o)->number =
            arith_compute(o, operand(m, o, 0)->number, operand(m, o, o->operand_count - 1)->number);
        break;
    case OP_QUERY:
        result(m, o)->number.integer = answer(m, o->code);
        break;
    case OP_SELECT:
        *result(m, o) = *operand(m, o, operand(m, o, 0)->number.integer ? 1 : 2);
        break;
    case OP_FOR:
        run_loop(m, o);
        break;
    case OP_IF:
        if (o->regions[!operand(m, o, 0)->number.integer])
            run_region(m, o, o->regions[!operand(m, o, 0)->number.integer]);
        break;
    case OP_SECTION:
        if (o->code == (int)m->core)
            run_block(m, o->regions[0]);
        break;
    case OP_CALL:
        if (o->callee->cores & BIT(m->core))
            run_function((machine){m->k, m->entry, m->core, .function = o->callee}, m, o);
        break;
    case OP_ADVANCE:
        result(m, o)->view =
            tr_pto_advance(operand(m, o, 0)->view, operand(m, o, 1)->number.integer);
        break;
    case OP_VIEW:
    case OP_PARTITION:
        result(m, o)->view = (o->kind == OP_VIEW ? tr_pto_make_view : tr_pto_partition)(
            operand(m, o, 0)->view, shape_at(m, o, 0), shape_at(m, o, 1));
        break;
    case OP_DIMENSION:
        result(m, o)->number.integer = operand(m, o, 0)->view.shape.dim[o->code];
        break;
    case OP_TILE:
        result(m, o)->tile = make_tile(m, o);
        break;
    case OP_SET_VALID:
        operand(m, o, 0)->tile.valid_rows = operand(m, o, 1)->number.integer;
        operand(m, o, 0)->tile.valid_cols = operand(m, o, 2)->number.integer;
        break;
    case OP_INSTRUCTION:
        run_instruction(m, o);
        break;
    case OP_PRINT:
        tr_pto_print(m->k, &operand(m, o, 0)->tile, o->site);
        break;
    case OP_SET_FLAG:
    case OP_WAIT_FLAG:
        run_flag(m, o);
        break;
    case OP_NEW_IDS:
        result(m, o)->ids = (tr_pto_ids){.count = (int32_t)o->results[0]->type->shape[0]};
        break;
    case OP_ID:
        run_id(m, o);
        break;
    case OP_BARRIER:
    case OP_FENCE:
        tr_pipe_barrier_at(m->k, o->from, o->site);
        break;
    case OP_FLUSH:
        tr_pto_flush(m->k, o->operand_count ? &operand(m, o, 0)->view : NULL, o->site);
        break;
    case OP_PUSH:
        tr_pto_push(m->k, &fifos[o->fifo], &operand(m, o, 0)->tile, o->site);
        break;
    case OP_POP:
        run_pop(m, o);
        break;
    case OP_FREE:
        tr_pto_free(m->k, &fifos[o->fifo], o->to, o->site);
        break;
    case OP_TRANSFER:
    case OP_NOTIFY:
    case OP_AWAIT:
    case OP_COPY_ASYNC:
    case OP_AWAIT_EVENT:
        run_communication(m, o);
        break;
    case OP_YIELD:
    case OP_OPEN_PIPE:
    case OP_SESSION:
    case OP_DEVICE_ONLY:
        break;
    }
}

static bool has_empty_operand(const machine *m, const op *o) {
    bool is_empty = false;
    for (int i = 0; i < o->operand_count && o->code != TR_TFILLPAD; i++) {
        const type *t = o->operands[i]->type;
        const cell *c = operand(m, o, i);
        is_empty |= t->kind == TYPE_TILE && MIN(c->tile.valid_rows, c->tile.valid_cols) < 1;
        for (int d = 0; t->kind == TYPE_VIEW && d < t->rank; d++)
            is_empty |= c->view.shape.dim[d] < 1;
    }
    return is_empty;
}

static void run_block(machine *m, const block *b) {
    for (op *o = b->first; o; o = o->next) {
        const bool is_new =
            !(atomic_load_explicit(&o->progress, memory_order_relaxed) & HAS_WORKED);
        if (is_new)
            atomic_fetch_or_explicit(&o->progress, HAS_STARTED, memory_order_relaxed);
        run_op(m, o);
        if (is_new)
            atomic_fetch_or_explicit(
                &o->progress,
                HAS_FINISHED | (o->instruction && has_empty_operand(m, o) ? 0 : HAS_WORKED),
                memory_order_relaxed);
    }
}

/* ---- Functions ---- */

/* tr_fail does not return, so the program keeps a list of them. */
static frame *take_frame(const machine *m) {
    tr_pto *p = m->entry->program;
    frame *made = malloc(sizeof *made + (size_t)m->function->value_count * sizeof(cell));
    if (!made)
        tr_fail(m->k, "%s: no memory for the kernel's values", p->name);
    pthread_mutex_lock(&p->frames_lock);
    made->next = p->frames;
    p->frames = made;
    pthread_mutex_unlock(&p->frames_lock);
    return made;
}

static void drop_frame(tr_pto *p, frame *finished) {
    pthread_mutex_lock(&p->frames_lock);
    frame **link = &p->frames;
    while (*link != finished)
        link = &(*link)->next;
    *link = finished->next;
    pthread_mutex_unlock(&p->frames_lock);
    free(finished);
}

void free_frames(tr_pto *p) {
    while (p->frames)
        drop_frame(p, p->frames);
}

static cell argument(const machine *m, int i) {
    const type *t = m->function->params[i]->type;
    if (t->kind == TYPE_POINTER)
        return (cell){.view = tr_pto_pointer(m->k, i, t->dtype, m->function->site)};
    return (cell){number_as(t, t->kind == TYPE_REAL ? (number){.real = tr_arg_f64(m->k, i)}
                                                    : (number){tr_arg_i64(m->k, i)})};
}

static void run_function(machine m, const machine *caller, const op *call) {
    const function *f = m.function;
    frame *large = f->value_count > MOST_ON_STACK ? take_frame(&m) : NULL;
    cell small[large ? 1 : f->value_count + 1];
    m.cells = large ? large->cells : small;
    for (int i = 0; i < f->param_count; i++)
        *cell_of(&m, f->params[i]) = call ? *operand(caller, call, i) : argument(&m, i);
    run_block(&m, f->body);
    if (large)
        drop_frame(m.entry->program, large);
}

static void interpret(tr_ctx *k, tr_core core) {
    const int count = tr_arg_count(k) - 1;
    const entry *e = (const entry *)(intptr_t)tr_arg_i64(k, count);
    if (count != e->described.param_count)
        tr_fail(k, "%s: it takes %d arguments, not %d", e->first->site, e->described.param_count,
                count);
    run_function((machine){k, e, core, .function = e->parts[core]}, NULL, NULL);
}

void interpret_vector(tr_ctx *k) { interpret(k, TR_VECTOR); }
void interpret_cube(tr_ctx *k) { interpret(k, TR_CUBE); }
