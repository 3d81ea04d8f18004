/* Gives flags their ids, and adds them and the barriers to the function. */
#include "pto/flags.h"

#include "pto/arith.h"
#include "tile/check/timeline.h"

enum { ALL_IDS = (1 << TR_FLAG_IDS) - 1 };

/* The ids between two pipes, a bit for each. */
typedef struct id_pool {
    unsigned reserved; /* by the text's own flags, and inside its puts and instructions */
    unsigned open;     /* between a flag's two ends */
    /* Within the present outermost loop, an id is either clear or set when it is not open. */
    unsigned forward, carried;
} id_pool;

typedef struct placer {
    tr_pto *program;
    function *function;
    const marks *marks;
    id_pool pools[PIPE_COUNT][PIPE_COUNT];
} placer;

/* ---- Ids ---- */

static void reserve_both_ways(placer *s, tr_pipe a, tr_pipe b, unsigned ids) {
    s->pools[a][b].reserved |= ids;
    s->pools[b][a].reserved |= ids;
}

/* The device's library does some shapes and dtypes of many vector instructions partly on S, and
 * hands over with id 0. A flag of ours with that id, set across one, would end its wait early. */
static void reserve_ids(placer *s, const op *o) {
    if (o->kind == OP_TRANSFER) { /* one for each staging tile */
        reserve_both_ways(s, TR_PIPE_MTE2, TR_PIPE_MTE3, BIT(o->operand_count - 2) - 1);
    } else if (o->kind == OP_COPY_ASYNC) {
        reserve_both_ways(s, TR_PIPE_MTE2, TR_PIPE_MTE3, BIT(0));
    } else if (o->kind == OP_INSTRUCTION && o->instruction->pipe == TR_PIPE_V) {
        reserve_both_ways(s, TR_PIPE_V, TR_PIPE_S, BIT(0));
        reserve_both_ways(s, TR_PIPE_MTE2, TR_PIPE_S, BIT(0));
        if (o->code == TR_TTRANS) {
            reserve_both_ways(s, TR_PIPE_MTE3, TR_PIPE_S, BIT(0));
            reserve_both_ways(s, TR_PIPE_MTE3, TR_PIPE_V, BIT(0));
        }
    } else if (o->kind == OP_SET_FLAG || o->kind == OP_WAIT_FLAG) {
        const range ids = o->operand_count ? facts_of(s->function, o->operands[0])->at.range
                                           : (range){o->code, o->code};
        for (int id = 0; id < TR_FLAG_IDS; id++)
            s->pools[o->from][o->to].reserved |= id >= ids.low && id <= ids.high ? BIT(id) : 0;
    }
}

/* So many ids in a row among the free ones, or 0. */
static unsigned pick(unsigned free, int count, bool from_top) {
    for (int i = 0; i + count <= TR_FLAG_IDS; i++) {
        const unsigned run = (BIT(count) - 1) << (from_top ? TR_FLAG_IDS - count - i : i);
        if ((free & run) == run)
            return run;
    }
    return 0;
}

static unsigned pick_forward(const id_pool *pool, int count) {
    const unsigned free = ALL_IDS & ~(pool->reserved | pool->open | pool->carried);
    return count == 1 || __builtin_popcount(free) >= count + TR_FLAG_IDS / 2
               ? pick(free, count, false)
               : 0;
}

/* Carried flags that do not overlap may share ids, at the price of waiting for each other. */
static unsigned pick_carried(const id_pool *pool, int count) {
    enum { KEPT_FOR_FORWARD = 2 };
    const unsigned unclaimed = ALL_IDS & ~(pool->reserved | pool->carried);
    const unsigned fresh = pick(unclaimed & ~pool->forward, count, true);
    const unsigned shared = pick(pool->carried & ~pool->open, count, true);
    return fresh && (!shared || __builtin_popcount(unclaimed) >= count + KEPT_FOR_FORWARD) ? fresh
                                                                                           : shared;
}

/* The slot's number, moved into the flag's ids. */
static value *insert_id(placer *s, const flag *f, op *next) {
    tr_pto *p = s->program;
    value *slot = (value *)f->slot;
    const int64_t shift = __builtin_ctz(f->ids) - facts_of(s->function, slot)->at.range.low;
    if (!slot->type->is_index) {
        const int code = slot->type->bits == 1 ? ARITH_index_castui : ARITH_index_cast;
        const bool is_unsigned = slot->type->bits > 1 && slot->type->dtype >= TR_U8;
        op *cast = op_insert(p, next->block, next, OP_ARITH,
                             text_format(p, "arith.%s %% : %si%d to index", arith_rules[code].name,
                                         is_unsigned ? "u" : "", slot->type->bits));
        cast->code = code;
        op_add_operand(p, cast, slot);
        slot = op_add_result(p, s->function, cast, &index_type);
    }
    if (shift == 0)
        return slot;
    return insert_arith(p, s->function, next, ARITH_addi, slot,
                        insert_constant(p, s->function, next, &index_type, shift));
}

/* Leaves f->ids 0 if there are none. One id for all slots orders more, and so does as well. */
static void take_ids(placer *s, flag *f, op *next) {
    id_pool *pool = &s->pools[f->from][f->to];
    unsigned (*pick_ids)(const id_pool *, int) = f->is_carried ? pick_carried : pick_forward;
    const int count = id_count(s->function, f->slot);
    if (count > 1 && (f->ids = pick_ids(pool, count)))
        f->dynamic_id = insert_id(s, f, next);
    else
        f->ids = pick_ids(pool, 1);
    pool->open |= f->ids;
    *(f->is_carried ? &pool->carried : &pool->forward) |= f->ids;
}

/* ---- Adding operations ---- */

static void insert_flag(placer *s, op *next, op_kind kind, const flag *f) {
    const char *name = kind == OP_SET_FLAG ? "set" : "wait";
    const char *from = pipe_label(f->from), *to = pipe_label(f->to);
    const int id = __builtin_ctz(f->ids);
    op *o = op_insert(
        s->program, next->block, next, kind,
        f->dynamic_id
            ? text_format(s->program, "pto.%s_flag_dyn[<PIPE_%s>, <PIPE_%s>, %%]", name, from, to)
            : text_format(s->program, "pto.%s_flag[<PIPE_%s>, <PIPE_%s>, <EVENT_ID%d>]", name, from,
                          to, id));
    o->from = f->from;
    o->to = f->to;
    o->code = id;
    if (f->dynamic_id)
        op_add_operand(s->program, o, f->dynamic_id);
}

static void insert_barriers(placer *s, op *next, unsigned barriers) {
    for (barriers = barriers & BIT(TR_PIPE_ALL) ? BIT(TR_PIPE_ALL) : barriers; barriers;
         barriers &= barriers - 1) {
        const tr_pipe pipe = __builtin_ctz(barriers);
        const text spelling = text_format(s->program, "pto.barrier <PIPE_%s>", pipe_label(pipe));
        op_insert(s->program, next->block, next, OP_BARRIER, spelling)->from = pipe;
    }
}

static void insert_await(placer *s, op *next, const op *copy) {
    op *o = op_insert(
        s->program, next->block, next, OP_AWAIT_EVENT,
        text_of("pto.wait_async_event(%, % : !pto.async_event, !pto.async_session) -> i1"));
    o->code = true;
    op_add_operand(s->program, o, copy->results[0]);
    op_add_operand(s->program, o, copy->operands[2]);
    op_add_result(s->program, s->function, o, &i1_type);
}

void insert_flush(tr_pto *p, op *next) {
    op_insert(p, next->block, next, OP_FLUSH,
              text_of("pto.cmo.cacheinvalid all #pto.address_space<gm>"));
}

/* A carried flag opens at its wait, and any other at its set. */
static void place_end(placer *s, flag *f, op *next, op_kind kind) {
    if (f->is_carried == (kind == OP_WAIT_FLAG))
        take_ids(s, f, next);
    else
        s->pools[f->from][f->to].open &= ~f->ids;
    if (f->ids)
        insert_flag(s, next, kind, f);
}

/* Sets the carried flags before an outermost loop, and waits for them after it. */
static void balance_loop(placer *s, op *loop) {
    op *after = loop->next;
    for (int pair = 0; pair < PIPE_COUNT * PIPE_COUNT; pair++) {
        flag f = {pair / PIPE_COUNT, pair % PIPE_COUNT, .is_carried = true};
        id_pool *pool = &s->pools[f.from][f.to];
        for (; pool->carried; pool->carried &= pool->carried - 1) {
            f.ids = pool->carried;
            insert_flag(s, loop, OP_SET_FLAG, &f);
            insert_flag(s, after, OP_WAIT_FLAG, &f);
        }
    }
}

/* `drained_at` is the block's last barrier on all pipes that stands in for a flag. */
static void place_waits(placer *s, op *o, int *drained_at) {
    const marks *m = &s->marks[o->first];
    unsigned barriers = m->barriers;
    for (int i = 0; i < m->copy_count; i++)
        insert_await(s, o, m->copies[i]);
    for (flag *f = m->waits; f; f = f->next_wait) {
        place_end(s, f, o, OP_WAIT_FLAG);
        if (f->ids || *drained_at > (f->is_carried ? o->first - 1 : f->set_place))
            continue;
        add_note(
            s->program, o,
            "all %d flags from %s to %s are in use, so a barrier on all pipes takes the place of "
            "one",
            TR_FLAG_IDS, pipe_label(f->from), pipe_label(f->to));
        barriers = BIT(TR_PIPE_ALL);
        *drained_at = o->first;
    }
    insert_barriers(s, o, barriers);
    if (m->flushes)
        insert_flush(s->program, o);
}

static void place_block(placer *s, const block *b) {
    int drained_at = 0;
    for (op *o = b->first, *next; o; o = next) {
        const bool is_outermost_loop = o->kind == OP_FOR && !b->loop;
        next = o->next;
        place_waits(s, o, &drained_at);
        for (int pair = 0; is_outermost_loop && pair < PIPE_COUNT * PIPE_COUNT; pair++) {
            id_pool *pool = &s->pools[pair / PIPE_COUNT][pair % PIPE_COUNT];
            pool->forward = pool->open;
        }
        for (int region = 0; region < 2 && o->regions[region]; region++)
            place_block(s, o->regions[region]);
        if (is_outermost_loop)
            balance_loop(s, o);
        for (flag *f = s->marks[o->first].sets; f; f = f->next_set) {
            f->set_place = o->last;
            place_end(s, f, next, OP_SET_FLAG);
        }
    }
}

void add_flags(tr_pto *p, function *f, const marks *all) {
    placer s = {.program = p, .function = f, .marks = all};
    EACH_OP(o, f) { reserve_ids(&s, o); }
    place_block(&s, f->body);
}
