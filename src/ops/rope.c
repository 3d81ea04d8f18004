/* Rotary embeddings on the way into a paged cache: one task, whose blocks share out the tokens. */
#include "ops/common.h"

#include <inttypes.h>

enum { MAX_HEAD_SIZE = 1024, TILE_ELEMENTS = 2048 };

/* The three tensors that pass through come first, each before where it goes. */
enum { QUERY, KEY, VALUE, KINDS };
enum { SLOTS_ARG = 2 * KINDS, ANGLES_ARG, EPSILON_ARG, FIRST_NORM_ARG };

/* Each pair of tiles holds the two halves of some heads. */
typedef struct rope_tiles {
    tile_size size;
    int64_t half;
    tr_tile *x[2], *scratch[2], *sums[2];
    tr_tile *cosine, *sine, *weight;
    tr_tile *staging[2 * KINDS];
} rope_tiles;

static rope_tiles make_tiles(tr_ctx *k) {
    const tr_tensor *query = tr_arg_tensor(k, 0);
    rope_tiles t = {.half = query->shape[2] / 2};
    t.size.cols = round_up(t.half, 16);
    t.size.rows = smaller(query->shape[1], TILE_ELEMENTS / t.size.cols);
    for (int i = 0; i < 2; i++) {
        t.x[i] = tr_tile_new(k, TR_UB, TR_F32, t.size.rows, t.size.cols);
        t.scratch[i] = tr_tile_new(k, TR_UB, TR_F32, t.size.rows, t.size.cols);
        t.sums[i] = tr_tile_new(k, TR_UB, TR_F32, round_up(t.size.rows, 8), 1);
    }
    t.cosine = tr_tile_new(k, TR_UB, TR_F32, 1, t.size.cols);
    t.sine = tr_tile_new(k, TR_UB, TR_F32, 1, t.size.cols);
    t.weight = tr_tile_new(k, TR_UB, TR_F32, 1, t.size.cols);
    for (int i = 0; i < 2 * KINDS; i++)
        t.staging[i] = staging_for(k, tr_arg_tensor(k, i), t.size);
    return t;
}

/* The lower or upper half of the last dimension. */
static tr_tensor half_of(const tr_tensor *t, int64_t which) {
    const int64_t half = t->shape[t->rank - 1] / 2;
    return tr_slice(*t, t->rank - 1, which * half, (which + 1) * half);
}

static void normalise(tr_ctx *k, const rope_tiles *t, const tr_tensor *weights) {
    tr_tile *factor = t->sums[0];
    for (int i = 0; i < 2; i++) {
        tr_mul(k, t->scratch[i], t->x[i], t->x[i]);
        tr_row_sum(k, t->sums[i], t->scratch[i]);
    }
    tr_add(k, factor, t->sums[0], t->sums[1]);
    tr_div_scalar(k, factor, factor, 2.0 * (double)t->half);
    tr_add_scalar(k, factor, factor, tr_arg_f64(k, EPSILON_ARG));
    tr_rsqrt(k, factor, factor);
    for (int i = 0; i < 2; i++) {
        const tr_tensor half = half_of(weights, i);
        tr_load(k, t->weight, &half, 0, 0);
        tr_row_expand_mul(k, t->x[i], t->x[i], factor);
        tr_col_expand_mul(k, t->x[i], t->x[i], t->weight);
    }
}

static void turn(tr_ctx *k, const rope_tiles *t) {
    for (int i = 0; i < 2; i++) {
        tr_col_expand_mul(k, t->scratch[i], t->x[i], t->sine);
        tr_col_expand_mul(k, t->x[i], t->x[i], t->cosine);
    }
    tr_sub(k, t->x[0], t->x[0], t->scratch[1]);
    tr_add(k, t->x[1], t->x[1], t->scratch[0]);
}

/* One token's queries, keys or values, as [heads, head_size]. */
static void pass_heads(tr_ctx *k, const rope_tiles *t, int kind, const tr_tensor *to,
                       const tr_tensor *from) {
    const tr_tensor halves[] = {half_of(from, 0), half_of(from, 1)};
    for (int64_t head = 0; head < from->shape[0]; head += t->size.rows) {
        for (int i = 0; i < 2; i++)
            load_as(k, t->x[i], &halves[i], head, 0, t->staging[2 * kind]);
        if (kind != VALUE && tr_arg_count(k) > FIRST_NORM_ARG)
            normalise(k, t, tr_arg_tensor(k, FIRST_NORM_ARG + kind));
        if (kind != VALUE)
            turn(k, t);
        for (int i = 0; i < 2; i++)
            store_as(k, to, head, i * t->half, t->x[i], t->staging[2 * kind + 1]);
    }
}

static tr_tensor place_in(tr_ctx *k, const tr_tensor *cache, int64_t token, int64_t slot) {
    const int64_t block_size = cache->shape[1], slots = cache->shape[0] * block_size;
    if (slot < 0 || slot >= slots)
        tr_fail(k, "slots[%" PRId64 "] is %" PRId64 ", but the cache has %" PRId64 " slots", token,
                slot, slots);
    const tr_tensor block = tr_select(*cache, 0, slot / block_size);
    return matrix_of(&block, slot % block_size);
}

static void rope(tr_ctx *k) {
    const rope_tiles tiles = make_tiles(k);
    const tr_tensor *angles = tr_arg_tensor(k, ANGLES_ARG);
    const tr_tensor cosines = half_of(angles, 0), sines = half_of(angles, 1);
    const index_range mine = share_of(k, angles->shape[0]);
    for (int64_t token = mine.begin; token < mine.end; token++) {
        const int64_t slot = read_index(k, tr_arg_tensor(k, SLOTS_ARG), token);
        tr_load(k, tiles.cosine, &cosines, token, 0);
        tr_load(k, tiles.sine, &sines, token, 0);
        for (int kind = VALUE; kind >= QUERY; kind--) { /* the cache's cold lines first */
            const tr_tensor *target = tr_arg_tensor(k, 2 * kind + 1);
            const tr_tensor from = matrix_of(tr_arg_tensor(k, 2 * kind), token);
            const tr_tensor to =
                kind == QUERY ? matrix_of(target, token) : place_in(k, target, token, slot);
            pass_heads(k, &tiles, kind, &to, &from);
        }
    }
}

static tr_status check_shapes(const op_call *op, const tr_rotary *r) {
    const int64_t *q = r->query.shape, *cache = r->keys.shape, kv_heads = r->key.shape[1];
    const bool refused =
        check_tensor(op, "query", &r->query, FLOATS, TR_SHAPE(ANY_SIZE, ANY_SIZE, ANY_SIZE)) ||
        check_tensor(op, "out", &r->out, FLOATS, TR_SHAPE(q[0], q[1], q[2])) ||
        check_tensor(op, "key", &r->key, FLOATS, TR_SHAPE(q[0], ANY_SIZE, q[2])) ||
        check_tensor(op, "value", &r->value, FLOATS, TR_SHAPE(q[0], kv_heads, q[2])) ||
        check_tensor(op, "keys", &r->keys, FLOATS, TR_SHAPE(ANY_SIZE, ANY_SIZE, kv_heads, q[2])) ||
        check_tensor(op, "values", &r->values, FLOATS,
                     TR_SHAPE(cache[0], cache[1], kv_heads, q[2])) ||
        check_tensor(op, "slots", &r->slots, INDICES, TR_SHAPE(q[0])) ||
        check_tensor(op, "angles", &r->angles, ONLY_F32, TR_SHAPE(q[0], q[2])) ||
        ((is_given(&r->query_norm) || is_given(&r->key_norm)) &&
         (check_tensor(op, "query_norm", &r->query_norm, ONLY_F32, TR_SHAPE(q[2])) ||
          check_tensor(op, "key_norm", &r->key_norm, ONLY_F32, TR_SHAPE(q[2]))));
    if (refused)
        return TR_ERR_ARGUMENT;
    if (q[1] == 0 || q[2] == 0 || q[2] % 2 || q[2] > MAX_HEAD_SIZE)
        return refuse_call(op,
                           "there are %" PRId64 " heads of size %" PRId64
                           ", but there must be some, of an even size from 2 to %d",
                           q[1], q[2], MAX_HEAD_SIZE);
    return check_epsilon(op, r->epsilon);
}

static tr_status submit_rope(const op_call *op, const tr_rotary *r) {
    static const tr_kernel kernel = {.name = "rope", .fn = rope, .is_brief = true};
    static const char *const names[] = {"query", "out",    "key", "keys",       "value",   "values",
                                        "slots", "angles", "",    "query_norm", "key_norm"};
    enum { BLOCK_TOKENS = 2 };
    if (check_shapes(op, r) != TR_OK)
        return TR_ERR_ARGUMENT;
    tr_task task = {.kernel = &kernel,
                    .blocks = blocks_for(op, r->query.shape[0], BLOCK_TOKENS),
                    TR_ARGS(tr_in(&r->query), tr_out(&r->out), tr_in(&r->key), tr_inout(&r->keys),
                            tr_in(&r->value), tr_inout(&r->values), tr_in(&r->slots),
                            tr_in(&r->angles), tr_f64(r->epsilon), tr_in(&r->query_norm),
                            tr_in(&r->key_norm))};
    if (!is_given(&r->query_norm))
        task.arg_count = FIRST_NORM_ARG;
    for (int output = 1; output < 2 * KINDS; output += 2)
        for (int i = 0; i < task.arg_count; i++)
            if (i != output && i != EPSILON_ARG &&
                check_output(op, names[output], task.args[output].as.tensor, names[i],
                             task.args[i].as.tensor))
                return TR_ERR_ARGUMENT;
    return r->query.shape[0] == 0 ? TR_OK : submit_task(op, &task);
}

tr_status tr_rope_at(tr_runtime *rt, const tr_rotary *rotary, const char *site) {
    const op_call *op = &(op_call){rt, "tr_rope", site};
    if (!rotary)
        return refuse_call(op, "its arguments are NULL");
    const tr_status status = submit_rope(op, rotary);
    spoil_if_failed(op, status, &rotary->keys);
    spoil_if_failed(op, status, &rotary->values);
    return spoil_if_failed(op, status, &rotary->out);
}
