#include "graph.h"

#include "kernels.h"

#include <tilerun/collectives.h>
#include <tilerun/ops.h>

/* The intermediates, which the layers use in turn. Those that feed a product have the weights'
 * dtype, and the others are f32. */
typedef struct activations {
    tr_tensor residual, update; /* the next norm adds the update to the residual */
    tr_tensor normed, qkv, query, attended, gate_up, gated;
} activations;

static activations make_activations(tr_runtime *rt, const model *m, int64_t rows) {
    const decoder_config *c = &m->config;
    const int64_t heads = m->heads.count, all_heads = heads + 2 * m->kv_heads.count;
    activations a;
    a.residual = tr_new(rt, TR_F32, TR_SHAPE(rows, c->hidden));
    a.update = tr_new(rt, TR_F32, TR_SHAPE(rows, c->hidden));
    a.normed = tr_new(rt, c->dtype, TR_SHAPE(rows, c->hidden));
    a.qkv = tr_new(rt, TR_F32, TR_SHAPE(rows, all_heads, c->head_size));
    a.query = tr_new(rt, c->dtype, TR_SHAPE(rows, heads, c->head_size));
    a.attended = tr_new(rt, c->dtype, TR_SHAPE(rows, heads, c->head_size));
    a.gate_up = tr_new(rt, TR_F32, TR_SHAPE(rows, 2, m->intermediate.count));
    a.gated = tr_new(rt, c->dtype, TR_SHAPE(rows, m->intermediate.count));
    return a;
}

static void project(tr_runtime *rt, tr_tensor out, tr_tensor in, const projection *p) {
    out = tr_reshape(out, TR_SHAPE(out.shape[0], -1));
    in = tr_reshape(in, TR_SHAPE(in.shape[0], -1));
    tr_linear(rt, &out, &in, &p->matrix, p->bias.data ? &p->bias : NULL);
}

static void project_update(tr_runtime *rt, const model *m, const activations *a, tr_tensor in,
                           const projection *p) {
    project(rt, a->update, in, p);
    if (m->ranks > 1)
        tr_allreduce(rt, NULL, &a->update, &a->update, NULL);
}

static void normalise(tr_runtime *rt, const model *m, const activations *a, tr_tensor weight,
                      bool has_update) {
    tr_rms_norm(rt, &(tr_norm){.out = a->normed,
                               .in = a->residual,
                               .addend = has_update ? a->update : (tr_tensor){0},
                               .weight = weight,
                               .epsilon = m->config.epsilon});
}

/* With fewer sequences than cores, the cores share out the KV heads. */
static void attend_in_step(tr_runtime *rt, const tr_attention *all) {
    const int64_t batch = all->query.shape[0], kv_heads = all->keys.shape[2];
    const int64_t group = all->query.shape[1] / kv_heads;
    const int64_t wanted = (tr_get_stats(rt).threads + batch - 1) / batch;
    const int64_t parts = wanted < kv_heads ? wanted : kv_heads;
    for (int64_t i = 0; i < parts; i++) {
        const range shared = part_of(kv_heads, parts - 1 - i, parts);
        const range heads = {shared.begin * group, shared.count * group};
        tr_attention part = *all;
        part.out = slice_of(all->out, 1, heads);
        part.query = slice_of(all->query, 1, heads);
        part.keys = slice_of(all->keys, 2, shared);
        part.values = slice_of(all->values, 2, shared);
        tr_paged_attention(rt, &part);
    }
}

static void attend_in_prefill(tr_runtime *rt, const tr_attention *all, const range *segments) {
    const int64_t *lengths = all->lengths.data;
    for (int64_t i = 0; i < all->lengths.shape[0]; i++) {
        const tr_shape shape =
            TR_SHAPE(1, segments[i].count, all->query.shape[1], all->query.shape[2]);
        tr_attention one = *all;
        one.out = tr_reshape(slice_of(all->out, 0, segments[i]), shape);
        one.query = tr_reshape(slice_of(all->query, 0, segments[i]), shape);
        one.block_table = tr_slice(tr_slice(all->block_table, 0, i, i + 1), 1, 0,
                                   (lengths[i] + BLOCK_SIZE - 1) / BLOCK_SIZE);
        one.lengths = tr_slice(all->lengths, 0, i, i + 1);
        tr_paged_attention(rt, &one);
    }
}

static void submit_attention(tr_runtime *rt, const model *m, const pass *p, const activations *a,
                             int64_t index) {
    const layer *l = &m->layers[index];
    const int64_t heads = m->heads.count, kv_heads = m->kv_heads.count;
    const tr_tensor keys = tr_transpose(tr_select(p->cache, 0, 2 * index), 1, 2);
    const tr_tensor values = tr_transpose(tr_select(p->cache, 0, 2 * index + 1), 1, 2);
    normalise(rt, m, a, l->attention_norm, index > 0);
    project(rt, a->qkv, a->normed, &l->qkv);
    tr_rope(rt, &(tr_rotary){.out = a->query,
                             .query = slice_of(a->qkv, 1, (range){0, heads}),
                             .key = slice_of(a->qkv, 1, (range){heads, kv_heads}),
                             .value = slice_of(a->qkv, 1, (range){heads + kv_heads, kv_heads}),
                             .keys = keys,
                             .values = values,
                             .slots = p->slots,
                             .angles = p->angles,
                             .query_norm = l->query_norm,
                             .key_norm = l->key_norm,
                             .epsilon = m->config.epsilon});
    const tr_attention attention = {.out = a->attended,
                                    .query = a->query,
                                    .keys = keys,
                                    .values = values,
                                    .block_table = p->block_table,
                                    .lengths = p->lengths,
                                    .blocks_per_task = 4};
    if (p->lengths.shape[0] == p->tokens.shape[0])
        attend_in_step(rt, &attention);
    else
        attend_in_prefill(rt, &attention, p->segments);
    project_update(rt, m, a, a->attended, &l->output);
}

static void submit_mlp(tr_runtime *rt, const model *m, const activations *a, const layer *l) {
    const tr_tensor gate = tr_select(a->gate_up, 1, 0), up = tr_select(a->gate_up, 1, 1);
    normalise(rt, m, a, l->mlp_norm, true);
    project(rt, a->gate_up, a->normed, &l->gate_up);
    tr_swiglu(rt, &a->gated, &gate, &up);
    project_update(rt, m, a, a->gated, &l->down);
}

void submit_layers(tr_runtime *rt, const model *m, const pass *p) {
    tr_scope_begin(rt);
    const activations a = make_activations(rt, m, p->tokens.shape[0]);
    tr_submit(rt,
              &(tr_task){.kernel = &embed_kernel,
                         TR_ARGS(tr_out(&a.residual), tr_in(&m->embedding), tr_in(&p->tokens))});
    for (int64_t index = 0; index < m->config.layers; index++) {
        submit_attention(rt, m, p, &a, index);
        submit_mlp(rt, m, &a, &m->layers[index]);
    }
    for (int64_t i = 0; i < p->last.shape[0]; i++) {
        const range row = {p->segments[i].begin + p->segments[i].count - 1, 1};
        const activations ending = {.normed = tr_slice(p->last, 0, i, i + 1),
                                    .residual = slice_of(a.residual, 0, row),
                                    .update = slice_of(a.update, 0, row)};
        normalise(rt, m, &ending, m->final_norm, true);
    }
    tr_scope_end(rt);
}

void submit_head(tr_runtime *rt, const model *m, tr_tensor last, tr_tensor own_logits,
                 tr_tensor logits, tr_tensor chosen) {
    const tr_tensor mine = slice_of(m->ranks > 1 ? own_logits : logits, 1, m->vocabulary);
    const tr_tensor pieces = tr_reshape(logits, TR_SHAPE(logits.shape[0], -1, LOGIT_PIECE));
    tr_linear(rt, &mine, &last, &m->head, NULL);
    if (m->ranks > 1)
        tr_allreduce(rt, NULL, &logits, &own_logits, NULL);
    tr_submit(rt, &(tr_task){.kernel = &argmax_kernel,
                             .blocks = (int)logits.shape[0],
                             TR_ARGS(tr_out(&chosen), tr_in(&pieces))});
}
