/* Ready-made graphs. Each call submits tasks and returns without waiting for them, so it can be
 * ordered against other tasks and recorded like any tr_submit. Tensors may have any strides.
 * Options may be NULL, and zero means the default. docs/ops.md is the manual. */
#ifndef TILERUN_OPS_H
#define TILERUN_OPS_H

#include <tilerun/tilerun.h>

#ifdef __cplusplus
extern "C" {
#endif

/* One decoding step of attention over a paged KV cache. Token t of sequence s is row
 * t % block_size of block block_table[s][t / block_size].
 *
 * For prefill, `query` and `out` are [batch, tokens, heads, head_size]. Those are each sequence's
 * last tokens, and each attends to itself and the ones before it.
 *
 * Tasks read the table and the lengths when they run, so a recording stays right as those change.
 * Nothing past a sequence's length is read. A sequence of length 0 gives zeros. */
typedef struct tr_attention {
    tr_tensor out;          /* [batch, heads, head_size]; f32, f16 or bf16 */
    tr_tensor query;        /* [batch, heads, head_size]; f32, f16 or bf16 */
    tr_tensor keys, values; /* [blocks, block_size, kv_heads, head_size]; the query's dtype */
    tr_tensor block_table;  /* [batch, most blocks in a sequence]; i32 or i64 */
    tr_tensor lengths;      /* [batch]; i32 or i64 */
    double scale;           /* of the scores; 1 / sqrt(head_size) */
    int blocks_per_task;    /* that share four tasks; up to 512 tokens' worth */
} tr_attention;

TR_API tr_status tr_paged_attention_at(tr_runtime *rt, const tr_attention *attention,
                                       const char *site);
#define tr_paged_attention(...) tr_paged_attention_at(__VA_ARGS__, TR_HERE)

typedef struct tr_gemm_options {
    bool accumulate;       /* c += a b, in place of c = a b */
    int matrices_per_task; /* of the batch; by default, enough to be worth a task */
    int64_t k_per_task;    /* splits each product into parts that other tasks add up; all of k */
} tr_gemm_options;

/* c = a b, for c [batch, m, n], a [batch, m, k] and b [batch, k, n]. A tensor without the batch
 * dimension serves the whole batch. a and b are both f32, f16 or bf16; c is any of the three and
 * overlaps neither. Each task sums in f32, and the parts of k_per_task are added in the dtype of c.
 */
TR_API tr_status tr_gemm_at(tr_runtime *rt, const tr_tensor *c, const tr_tensor *a,
                            const tr_tensor *b, const tr_gemm_options *options, const char *site);
#define tr_gemm(...) tr_gemm_at(__VA_ARGS__, TR_HERE)

/* ---- The layers of a transformer. Tensors are f32, f16 or bf16, and arithmetic is in f32. An
 * output overlaps no input. An optional tensor in a struct is absent if it is left zeroed. ---- */

/* out [rows, outputs] = in [rows, inputs] times the transpose of weight [outputs, inputs], which
 * has the dtype of `in`, plus bias [outputs] on each row. The bias is f32, or NULL. */
TR_API tr_status tr_linear_at(tr_runtime *rt, const tr_tensor *out, const tr_tensor *in,
                              const tr_tensor *weight, const tr_tensor *bias, const char *site);
#define tr_linear(...) tr_linear_at(__VA_ARGS__, TR_HERE)

/* out = in / sqrt(mean(in * in) + epsilon) * weight, along each row. */
typedef struct tr_norm {
    tr_tensor out, in; /* [rows, size] */
    tr_tensor weight;  /* [size] */
    tr_tensor addend;  /* optional; [rows, size]; first, in += addend, as for a residual stream */
    double epsilon;
} tr_norm;

TR_API tr_status tr_rms_norm_at(tr_runtime *rt, const tr_norm *norm, const char *site);
#define tr_rms_norm(...) tr_rms_norm_at(__VA_ARGS__, TR_HERE)

/* out = gate / (1 + exp(-gate)) * up. All are [rows, size]. */
TR_API tr_status tr_swiglu_at(tr_runtime *rt, const tr_tensor *out, const tr_tensor *gate,
                              const tr_tensor *up, const char *site);
#define tr_swiglu(...) tr_swiglu_at(__VA_ARGS__, TR_HERE)

/* What comes before attention: turns each head of the queries and keys by its token's angles, and
 * puts the keys and values in a paged cache. Element i of a head turns with i + head_size / 2. */
typedef struct tr_rotary {
    tr_tensor out, query;   /* [tokens, heads, head_size] */
    tr_tensor key, value;   /* [tokens, kv_heads, head_size] */
    tr_tensor keys, values; /* the cache, [blocks, block_size, kv_heads, head_size] */
    tr_tensor slots;        /* [tokens], all different; i32 or i64; block * block_size + row */
    tr_tensor angles;       /* [tokens, head_size]; f32; the cosines, and then the sines */
    tr_tensor query_norm, key_norm; /* optional; [head_size]; f32; first, RMSNorm on each head */
    double epsilon;                 /* of those norms */
} tr_rotary;

TR_API tr_status tr_rope_at(tr_runtime *rt, const tr_rotary *rotary, const char *site);
#define tr_rope(...) tr_rope_at(__VA_ARGS__, TR_HERE)

#ifdef __cplusplus
}
#endif
#endif
