/* One rank's weights, and where each tensor of a checkpoint goes among them. */
#ifndef DECODE_WEIGHTS_H
#define DECODE_WEIGHTS_H

#include "decoder.h"

typedef struct range {
    int64_t begin, count;
} range;

/* Part `index` of `parts` nearly equal ones. */
static inline range part_of(int64_t total, int64_t index, int64_t parts) {
    const int64_t begin = total * index / parts;
    return (range){begin, total * (index + 1) / parts - begin};
}

static inline tr_tensor slice_of(tr_tensor t, int dim, range r) {
    return tr_slice(t, dim, r.begin, r.begin + r.count);
}

typedef struct projection {
    tr_tensor matrix, bias; /* the bias is zeroed if there is none */
} projection;

/* Projections of one input are stacked, so that one task serves them. */
typedef struct layer {
    tr_tensor attention_norm, query_norm, key_norm, mlp_norm;
    projection qkv, output, gate_up, down;
} layer;

typedef struct checkpoint_tensor {
    char name[80];
    tr_shape shape;
    int split_dim;
    range share;  /* of that dimension */
    tr_tensor to; /* dense */
    bool is_loaded;
} checkpoint_tensor;

typedef struct model {
    decoder_config config;
    int rank, ranks;
    range heads, kv_heads, intermediate, vocabulary; /* this rank's */
    tr_tensor embedding, final_norm, head;
    layer *layers;
    checkpoint_tensor *tensors;
    int64_t tensor_count;
    char *memory;
    size_t bytes;
} model;

/* After a failure the model can still be freed. */
tr_status model_init(tr_runtime *rt, model *m, const decoder_config *config);
void model_free(model *m);

tr_status model_load(tr_runtime *rt, model *m, const char *name, const tr_tensor *whole);
tr_status model_check_loaded(tr_runtime *rt, const model *m);

/* Zeros, in huge pages that take memory only once they are used; or NULL. */
void *map_zeros(size_t bytes);
void unmap(void *memory, size_t bytes);

#endif
