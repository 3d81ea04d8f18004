/* Greedy decoding of a Llama or Qwen3 model. docs/decode.md is the manual.
 *
 * With several ranks, each opens a decoder and makes the same calls. It holds its share of the
 * heads and of the MLP, and gets the same tokens. Errors stick on the runtime, like those of ops.
 */
#ifndef DECODE_DECODER_H
#define DECODE_DECODER_H

#include <tilerun/tilerun.h>

/* checkpoint.py has the same fields in the same order. */
typedef struct decoder_config {
    int64_t layers, hidden, intermediate, vocabulary;
    int64_t heads, kv_heads, head_size;
    double epsilon, rope_theta;
    /* RoPE turns `rope_factor` times slower. With a `rope_context`, as in Llama 3, that is only for
     * angles that make under `rope_low` turns in so many tokens, and fades out by `rope_high`. */
    double rope_factor, rope_context, rope_low, rope_high;
    tr_dtype dtype; /* of the matrices and the cache */
    bool tied_embeddings, head_norms, attention_bias, mlp_bias;
} decoder_config;

typedef struct decoder decoder;

tr_status decoder_open(tr_runtime *rt, const decoder_config *config, decoder **opened);
void decoder_close(tr_runtime *rt, decoder *d);

/* Copies this rank's share of the weight with this Hugging Face name. */
tr_status decoder_load(tr_runtime *rt, decoder *d, const char *name, const tr_tensor *whole);

/* Starts a new batch, with room for `steps` calls of decoder_step. The prompts lie end to end in
 * `prompts`. `tokens` [batch] gets the likeliest next token of each, and `logits`, unless it is
 * NULL, gets [batch, vocabulary] scores. */
tr_status decoder_prefill(tr_runtime *rt, decoder *d, const int32_t *prompts,
                          const int32_t *lengths, int64_t batch, int64_t steps, int32_t *tokens,
                          float *logits);

/* Appends each of `tokens` to its sequence, and replaces it with the likeliest next one. A sequence
 * whose token is negative sits the step out. */
tr_status decoder_step(tr_runtime *rt, decoder *d, int32_t *tokens, float *logits);

#endif
