/* Gives addresses to tiles, so that two share bytes only if their lives do not overlap. */
#include "pto/facts.h"
#include "pto/passes.h"

#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_GRANULES = 512 * 1024 / TILE_ALIGNMENT, /* of the largest buffer */
    MAX_SORTED = 2048,                          /* tiles for the packing that takes n^2 steps */
};

/* Places in the text, both included. It is empty while `first` is 0. */
typedef struct life {
    int first, last;
} life;

typedef struct allocation {
    op *op;
    life life;
    int size, start; /* in granules of TILE_ALIGNMENT bytes */
} allocation;

/* Arrays by value id. The first two are disjoint sets. */
typedef struct tile_sets {
    int *same_life;    /* values that may be one tile */
    int *same_address; /* a product and what it adds to */
    life *lives;
} tile_sets;

static int leader(int *sets, int id) {
    while (sets[id] != id)
        id = sets[id] = sets[sets[id]];
    return id;
}

static void unite(int *sets, const value *a, const value *b) {
    const int x = leader(sets, a->id), y = leader(sets, b->id);
    sets[MAX(x, y)] = MIN(x, y);
}

static bool is_unplaced(const value *v) { return v->source && v->source->lacks_address; }

/* ---- Lives ---- */

/* What a value that loops hand on is before their first trip. */
static const value *first_value(const value *v) {
    for (int patience = MAX_NESTING; v && v->source && v->source->kind == OP_FOR && patience--;) {
        const op *loop = v->source;
        const value *first = v->block == loop->block ? loop->results[0] : carried(loop, 0);
        v = carried_start(loop, v->id - first->id);
    }
    return v;
}

static void unite_results(tile_sets *s, const op *o) {
    const value *added_to =
        o->kind == OP_INSTRUCTION ? first_value(o->instruction->accumulator) : NULL;
    if (added_to && is_unplaced(added_to) && is_unplaced(o->instruction->tiles[0])) {
        unite(s->same_life, added_to, o->instruction->tiles[0]);
        unite(s->same_address, added_to, o->instruction->tiles[0]);
    }
    for (int i = 0; i < o->result_count; i++) {
        const value *result = o->results[i];
        if (o->alias && !o->address)
            unite(s->same_life, result, o->alias);
        for (int j = 0; j < 2; j++) {
            if (o->kind == OP_SELECT)
                unite(s->same_life, result, o->operands[1 + j]);
            if (o->kind == OP_FOR)
                unite(s->same_life, result, j ? carried(o, i) : carried_start(o, i));
            if (o->regions[j])
                unite(s->same_life, result, yielded(o->regions[j], i));
        }
    }
}

/* A tile from outside a loop may hold something for the next trip, so it lives all through. */
static void note_use(tile_sets *s, const op *user, const value *v) {
    for (const op *loop = user->block->loop; loop && loop->block->depth >= v->block->depth;
         loop = loop->block->loop)
        user = loop;
    life *l = &s->lives[leader(s->same_life, v->id)];
    *l = (life){l->first ? MIN(l->first, user->first) : user->first, MAX(l->last, user->last)};
}

static tile_sets find_lives(tr_pto *p, function *f) {
    tile_sets s = {NEW(p, int, f->value_count), NEW(p, int, f->value_count),
                   NEW(p, life, f->value_count)};
    for (int id = 0; id < f->value_count; id++)
        s.same_life[id] = s.same_address[id] = id;
    const int count = number_ops(f);
    EACH_OP(o, f) { unite_results(&s, o); }
    EACH_OP(o, f) {
        if (o->kind == OP_RESERVE) /* the other core may write to it at any time */
            s.lives[leader(s.same_life, o->results[0]->id)] = (life){1, count};
        if (o->kind == OP_SESSION)
            note_use(&s, f->body->last, o->operands[0]);
        for (int i = 0; i < o->operand_count && !(o->alias && o->address); i++)
            if (o->operands[i]->type->kind == TYPE_TILE)
                note_use(&s, o, o->operands[i]);
    }
    return s;
}

/* ---- Packing ---- */

typedef struct packing {
    allocation *tiles; /* by the start of their lives, until largest_first sorts them */
    int count, granules;
    bool is_fixed[MAX_GRANULES]; /* a tile with an address of its own is there */
    int busy_until[MAX_GRANULES];
} packing;

/* The first place from `start` on that is free for all of a's life, or -1. */
static int find_room(const packing *k, const allocation *a, int start) {
    for (int g = start; g < start + a->size; g++) {
        if (start + a->size > k->granules)
            return -1;
        if (k->is_fixed[g] || k->busy_until[g] >= a->life.first)
            start = g + 1;
    }
    return start;
}

static void occupy(packing *k, const allocation *a, int until) {
    for (int g = a->start; g < a->start + a->size; g++)
        k->busy_until[g] = until;
}

/* With `spreads`, bytes are reused as late as possible, which leaves pipes the least to wait for.
 * Returns the tile that did not fit, or NULL. */
static allocation *in_order(packing *k, bool spreads) {
    memset(k->busy_until, 0, (size_t)k->granules * sizeof *k->busy_until);
    int next = 0;
    for (allocation *a = k->tiles; a < k->tiles + k->count; a++) {
        if ((a->start = find_room(k, a, next)) < 0 && (a->start = find_room(k, a, 0)) < 0)
            return a;
        occupy(k, a, a->life.last);
        next = spreads ? a->start + a->size : 0;
    }
    return NULL;
}

static int by_birth(const void *a, const void *b) {
    const allocation *x = a, *y = b;
    return x->life.first != y->life.first ? x->life.first - y->life.first
                                          : x->op->first - y->op->first;
}

static int by_size(const void *a, const void *b) {
    const int difference = ((const allocation *)b)->size - ((const allocation *)a)->size;
    return difference ? difference : by_birth(a, b);
}

static bool lives_meet(life a, life b) { return a.first <= b.last && b.first <= a.last; }

static bool largest_first(packing *k) {
    qsort(k->tiles, (size_t)k->count, sizeof *k->tiles, by_size);
    for (allocation *a = k->tiles; a < k->tiles + k->count; a++) {
        memset(k->busy_until, 0, (size_t)k->granules * sizeof *k->busy_until);
        for (const allocation *placed = k->tiles; placed < a; placed++)
            if (lives_meet(placed->life, a->life))
                occupy(k, placed, INT_MAX);
        if ((a->start = find_room(k, a, 0)) < 0)
            return false;
    }
    return true;
}

static __attribute__((noreturn)) void report_overflow(tr_pto *p, packing *k, allocation culprit) {
    enum { MOST_LISTED = 16 };
    qsort(k->tiles, (size_t)k->count, sizeof *k->tiles, by_size);
    message list = {0};
    int64_t total = 0, count = 0, fixed = 0;
    for (const allocation *a = k->tiles; a < k->tiles + k->count; a++) {
        if (!lives_meet(a->life, (life){culprit.life.first, culprit.life.first}))
            continue;
        total += a->size;
        if (count++ < MOST_LISTED)
            message_add(&list, "\n    %%" TEXT_FORMAT " (line %d), %d bytes",
                        TEXT_VALUES(a->op->results[0]->name), a->op->line,
                        a->size * TILE_ALIGNMENT);
    }
    for (int g = 0; g < k->granules; g++)
        fixed += k->is_fixed[g];
    if (count > MOST_LISTED)
        message_add(&list, "\n    and %" PRId64 " more", count - MOST_LISTED);
    if (fixed > 0)
        message_add(&list, "\n    tiles with an address, %" PRId64 " bytes",
                    fixed * TILE_ALIGNMENT);
    fail_at(p, culprit.op->at,
            "%s overflows: there is no room for %%" TEXT_FORMAT ". Of %d bytes, %" PRId64
            " are live with it:%s",
            buffer_name(culprit.op->buffer), TEXT_VALUES(culprit.op->results[0]->name),
            k->granules * TILE_ALIGNMENT, (total + fixed) * TILE_ALIGNMENT, list.text);
}

static void pack(tr_pto *p, packing *k) {
    qsort(k->tiles, (size_t)k->count, sizeof *k->tiles, by_birth);
    const allocation *left_over = in_order(k, true) ? in_order(k, false) : NULL;
    if (!left_over)
        return;
    const allocation culprit = *left_over;
    if (k->count > MAX_SORTED || !largest_first(k))
        report_overflow(p, k, culprit);
}

/* ---- The pass ---- */

static range own_bytes(const function *f, const op *o) {
    if (o->kind == OP_RESERVE)
        return (range){o->integer, o->integer + o->code};
    return o->address ? bytes_covered(facts_of(f, o->results[0])) : (range){0, 0};
}

static void gather(tr_pto *p, function *f, tile_sets *s, tr_buffer buffer, packing *k) {
    k->count = 0;
    k->granules = (int)(capacity_of(p, buffer) / TILE_ALIGNMENT);
    memset(k->is_fixed, 0, (size_t)k->granules);
    EACH_OP(o, f) {
        if ((o->kind != OP_TILE && o->kind != OP_RESERVE) || o->buffer != buffer)
            continue;
        const value *v = o->results[0];
        const life l = s->lives[leader(s->same_life, v->id)];
        if (!o->lacks_address) {
            const range bytes = own_bytes(f, o);
            const int64_t low = MAX(bytes.low, 0), high = MIN(bytes.high, capacity_of(p, buffer));
            if (low < high)
                memset(k->is_fixed + low / TILE_ALIGNMENT, true,
                       (size_t)((high - 1) / TILE_ALIGNMENT - low / TILE_ALIGNMENT + 1));
        } else if (l.first && leader(s->same_address, v->id) == v->id) {
            const int64_t bytes = o->kind == OP_RESERVE ? o->code : bytes_of_tile(v->type);
            APPEND(p, k->tiles, k->count,
                   (allocation){o, l, (int)((bytes - 1) / TILE_ALIGNMENT + 1), 0});
        }
    }
}

static void plan_function(tr_pto *p, function *f, packing *k) {
    unsigned buffers = 0;
    bool has_fixed_tiles = false;
    EACH_OP(o, f) {
        buffers |= o->lacks_address ? BIT(o->buffer) : 0;
        has_fixed_tiles |= o->address != NULL;
    }
    if (!buffers)
        return;
    if (has_fixed_tiles)
        update_facts(p, f);
    tile_sets s = find_lives(p, f);
    int64_t *addresses = NEW(p, int64_t, f->value_count); /* a tile that nothing uses keeps 0 */
    for (; buffers; buffers &= buffers - 1) {
        gather(p, f, &s, __builtin_ctz(buffers), k);
        if (k->count > 0)
            pack(p, k);
        for (const allocation *a = k->tiles; a && a < k->tiles + k->count; a++)
            addresses[a->op->results[0]->id] = (int64_t)a->start * TILE_ALIGNMENT;
    }
    f->facts = NULL; /* they knew nothing of these addresses */
    EACH_OP(o, f) {
        if (!o->lacks_address)
            continue;
        o->integer = addresses[leader(s.same_address, o->results[0]->id)];
        if (o->kind == OP_TILE)
            o->address = insert_constant(p, f, o, &i64_type, o->integer);
    }
}

void plan_addresses(tr_pto *p) {
    packing *k = NEW(p, packing, 1);
    for (function *f = p->functions; f; f = f->next)
        plan_function(p, f, k);
}
