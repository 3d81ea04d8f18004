#include "weights.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <tilerun/ranks.h>

enum { ALIGNMENT = 64, TENSORS_IN_LAYER = 18, OTHER_TENSORS = 3, NO_LAYER = -1 };

void *map_zeros(size_t bytes) {
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED)
        return NULL;
    madvise(memory, bytes, MADV_HUGEPAGE);
    return memory;
}

void unmap(void *memory, size_t bytes) {
    if (memory)
        munmap(memory, bytes);
}

/* ---- Layout. It runs twice: with no memory to count the bytes, and then in earnest. ---- */

static tr_tensor take(model *m, tr_dtype dtype, tr_shape shape) {
    const int64_t count = shape.dim[0] * (shape.rank == 2 ? shape.dim[1] : 1);
    const tr_tensor t = tr_wrap(m->memory ? m->memory + m->bytes : NULL, dtype, shape);
    m->bytes += (size_t)(count * tr_dtype_size(dtype) + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    return t;
}

static void expect(model *m, int64_t index, const char *module, const char *kind,
                   checkpoint_tensor t) {
    if (index == NO_LAYER)
        snprintf(t.name, sizeof t.name, "%s.%s", module, kind);
    else
        snprintf(t.name, sizeof t.name, "model.layers.%" PRId64 ".%s.%s", index, module, kind);
    m->tensors[m->tensor_count++] = t;
}

/* A weight that each rank has all of. */
static tr_tensor replicated(model *m, int64_t index, const char *module, tr_shape shape) {
    const tr_tensor to = take(m, shape.rank == 2 ? m->config.dtype : TR_F32, shape);
    expect(m, index, module, "weight",
           (checkpoint_tensor){.shape = shape, .share = {0, shape.dim[0]}, .to = to});
    return to;
}

/* A projection, of whose `size` outputs or inputs this rank has a share. */
typedef struct split {
    const char *module;
    int64_t size;
    range share;
} split;

static projection split_outputs(model *m, int64_t index, const split *parts, int count,
                                bool has_bias) {
    int64_t rows = 0;
    for (int i = 0; i < count; i++)
        rows += parts[i].share.count;
    projection p = {.matrix = take(m, m->config.dtype, TR_SHAPE(rows, m->config.hidden))};
    if (has_bias)
        p.bias = take(m, TR_F32, TR_SHAPE(rows));
    range place = {0};
    for (const split *s = parts; s < parts + count; s++) {
        place = (range){place.begin + place.count, s->share.count};
        expect(m, index, s->module, "weight",
               (checkpoint_tensor){.shape = TR_SHAPE(s->size, m->config.hidden),
                                   .share = s->share,
                                   .to = slice_of(p.matrix, 0, place)});
        if (has_bias)
            expect(m, index, s->module, "bias",
                   (checkpoint_tensor){.shape = TR_SHAPE(s->size),
                                       .share = s->share,
                                       .to = slice_of(p.bias, 0, place)});
    }
    return p;
}

/* The ranks' results are added up, so all but the first keep a bias of zeros. */
static projection split_inputs(model *m, int64_t index, split s, bool has_bias) {
    const int64_t hidden = m->config.hidden;
    projection p = {.matrix = take(m, m->config.dtype, TR_SHAPE(hidden, s.share.count))};
    expect(
        m, index, s.module, "weight",
        (checkpoint_tensor){
            .shape = TR_SHAPE(hidden, s.size), .split_dim = 1, .share = s.share, .to = p.matrix});
    if (has_bias) {
        p.bias = take(m, TR_F32, TR_SHAPE(hidden));
        expect(m, index, s.module, "bias",
               (checkpoint_tensor){
                   .shape = TR_SHAPE(hidden), .share = {0, m->rank ? 0 : hidden}, .to = p.bias});
    }
    return p;
}

static range scaled(range r, int64_t factor) { return (range){r.begin * factor, r.count * factor}; }

static void lay_out_layer(model *m, int64_t index) {
    const decoder_config *c = &m->config;
    const int64_t queries = c->heads * c->head_size, keys = c->kv_heads * c->head_size;
    const range my_queries = scaled(m->heads, c->head_size);
    const range my_keys = scaled(m->kv_heads, c->head_size);
    const split qkv[] = {{"self_attn.q_proj", queries, my_queries},
                         {"self_attn.k_proj", keys, my_keys},
                         {"self_attn.v_proj", keys, my_keys}};
    const split gate_up[] = {{"mlp.gate_proj", c->intermediate, m->intermediate},
                             {"mlp.up_proj", c->intermediate, m->intermediate}};
    layer *l = &m->layers[index];
    l->attention_norm = replicated(m, index, "input_layernorm", TR_SHAPE(c->hidden));
    l->qkv = split_outputs(m, index, qkv, 3, c->attention_bias);
    if (c->head_norms) {
        l->query_norm = replicated(m, index, "self_attn.q_norm", TR_SHAPE(c->head_size));
        l->key_norm = replicated(m, index, "self_attn.k_norm", TR_SHAPE(c->head_size));
    }
    l->output =
        split_inputs(m, index, (split){"self_attn.o_proj", queries, my_queries}, c->attention_bias);
    l->mlp_norm = replicated(m, index, "post_attention_layernorm", TR_SHAPE(c->hidden));
    l->gate_up = split_outputs(m, index, gate_up, 2, c->mlp_bias);
    l->down = split_inputs(m, index, (split){"mlp.down_proj", c->intermediate, m->intermediate},
                           c->mlp_bias);
}

static void lay_out(model *m) {
    const decoder_config *c = &m->config;
    m->bytes = 0;
    m->tensor_count = 0;
    m->embedding =
        replicated(m, NO_LAYER, "model.embed_tokens", TR_SHAPE(c->vocabulary, c->hidden));
    for (int64_t index = 0; index < c->layers; index++)
        lay_out_layer(m, index);
    m->final_norm = replicated(m, NO_LAYER, "model.norm", TR_SHAPE(c->hidden));
    const split head = {"lm_head", c->vocabulary, m->vocabulary};
    m->head = c->tied_embeddings ? slice_of(m->embedding, 0, m->vocabulary)
                                 : split_outputs(m, NO_LAYER, &head, 1, false).matrix;
}

static tr_status check_config(tr_runtime *rt, const decoder_config *c) {
    const int64_t ranks = tr_rank_count(rt);
    /* The limits keep every count of bytes within 64 bits, and token ids exact in f32. */
    const struct {
        const char *name;
        int64_t value, least, most;
    } sizes[] = {{"num_hidden_layers", c->layers, 1, 1 << 12},
                 {"hidden_size", c->hidden, 1, 1 << 20},
                 {"intermediate_size", c->intermediate, ranks, 1 << 20},
                 {"vocab_size", c->vocabulary, ranks, 1 << 24},
                 {"num_attention_heads", c->heads, 1, 1 << 12},
                 {"num_key_value_heads", c->kv_heads, ranks, c->heads},
                 {"head_dim", c->head_size, 2, 1024}};
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++)
        if (sizes[i].value < sizes[i].least || sizes[i].value > sizes[i].most)
            return tr_refuse(rt, TR_ERR_ARGUMENT,
                             "%s is %" PRId64 ", but must be %" PRId64 " to %" PRId64 "%s",
                             sizes[i].name, sizes[i].value, sizes[i].least, sizes[i].most,
                             sizes[i].least == ranks && ranks > 1 ? " on so many ranks" : "");
    if (c->heads % c->kv_heads)
        return tr_refuse(rt, TR_ERR_ARGUMENT,
                         "num_key_value_heads does not divide num_attention_heads");
    if (c->head_size % 2)
        return tr_refuse(rt, TR_ERR_ARGUMENT, "head_dim is odd");
    return TR_OK;
}

tr_status model_init(tr_runtime *rt, model *m, const decoder_config *config) {
    *m = (model){.config = *config, .rank = tr_rank(rt), .ranks = tr_rank_count(rt)};
    const tr_status status = check_config(rt, config);
    if (status != TR_OK)
        return status;
    m->kv_heads = part_of(config->kv_heads, m->rank, m->ranks);
    m->heads = scaled(m->kv_heads, config->heads / config->kv_heads);
    m->intermediate = part_of(config->intermediate, m->rank, m->ranks);
    m->vocabulary = part_of(config->vocabulary, m->rank, m->ranks);
    m->layers = calloc((size_t)config->layers, sizeof *m->layers);
    m->tensors =
        calloc((size_t)config->layers * TENSORS_IN_LAYER + OTHER_TENSORS, sizeof *m->tensors);
    if (!m->layers || !m->tensors)
        return tr_refuse(rt, TR_ERR_MEMORY, "no memory for a list of weights");
    lay_out(m);
    m->memory = map_zeros(m->bytes);
    if (!m->memory)
        return tr_refuse(rt, TR_ERR_MEMORY, "no memory for %zu bytes of weights", m->bytes);
    lay_out(m);
    return TR_OK;
}

void model_free(model *m) {
    unmap(m->memory, m->bytes);
    free(m->tensors);
    free(m->layers);
}

/* ---- Loading ---- */

static void copy_row(char *to, tr_dtype dtype, const tr_tensor *from) {
    const int64_t size = tr_dtype_size(dtype), step = from->stride[0] * tr_dtype_size(from->dtype);
    if (from->dtype == dtype && step == size) {
        memcpy(to, from->data, (size_t)(from->shape[0] * size));
        return;
    }
    for (int64_t i = 0; i < from->shape[0]; i++)
        tr_from_double(dtype, to + i * size,
                       tr_to_double(from->dtype, (const char *)from->data + i * step));
}

tr_status model_load(tr_runtime *rt, model *m, const char *name, const tr_tensor *whole) {
    checkpoint_tensor *t = m->tensors;
    while (strcmp(t->name, name) != 0)
        if (++t == m->tensors + m->tensor_count)
            return tr_refuse(rt, TR_ERR_ARGUMENT, "the configuration has no place for %s", name);
    const bool is_matrix = t->shape.rank == 2;
    if (whole->rank != t->shape.rank || whole->shape[0] != t->shape.dim[0] ||
        (is_matrix && whole->shape[1] != t->shape.dim[1]))
        return tr_refuse(rt, TR_ERR_ARGUMENT,
                         "%s is not of the size that the configuration gives, %" PRId64
                         " x %" PRId64,
                         name, t->shape.dim[0], is_matrix ? t->shape.dim[1] : 1);
    const tr_tensor share = slice_of(*whole, t->split_dim, t->share);
    for (int64_t row = 0; t->share.count && row < (is_matrix ? share.shape[0] : 1); row++) {
        const tr_tensor from = is_matrix ? tr_select(share, 0, row) : share;
        copy_row(tr_select(t->to, 0, row).data, t->to.dtype, &from);
    }
    t->is_loaded = true;
    return TR_OK;
}

tr_status model_check_loaded(tr_runtime *rt, const model *m) {
    for (const checkpoint_tensor *t = m->tensors; t < m->tensors + m->tensor_count; t++)
        if (!t->is_loaded)
            return tr_refuse(rt, TR_ERR_ARGUMENT, "the checkpoint lacks %s", t->name);
    return TR_OK;
}
