/* A manual-sync pipeline of tile products for cube kernels, and a GEMM kernel made of it. */
#ifndef TILERUN_EXAMPLES_DOUBLE_BUFFERED_GEMM_H
#define TILERUN_EXAMPLES_DOUBLE_BUFFERED_GEMM_H

#include "slots.h"

enum { PRODUCT_SIDE = 128, PRODUCT_DEPTH_BYTES = 256 }; /* two slots fill L0A, L0B and L0C */

typedef struct product_slot {
    tr_tile *loaded_a, *loaded_b, *a, *b, *sum;
} product_slot;

/* Operands change slots with each step, and sums with each store. */
typedef struct product_pipeline {
    product_slot slot[MAX_SLOTS];
    int slots, operand_slot, sum_slot;
    int64_t depth; /* of one step */
    bool sum_begun;
} product_pipeline;

static inline product_pipeline products_begin(tr_ctx *k, tr_dtype dtype) {
    product_pipeline p = {.slots = slots_of(k),
                          .depth = PRODUCT_DEPTH_BYTES / (dtype == TR_F32 ? 4 : 2)};
    for (int s = 0; s < p.slots; s++) {
        p.slot[s].loaded_a = tr_tile_new(k, TR_L1, dtype, PRODUCT_SIDE, p.depth);
        p.slot[s].loaded_b = tr_tile_new(k, TR_L1, dtype, p.depth, PRODUCT_SIDE);
        p.slot[s].a = tr_tile_new(k, TR_L0A, dtype, PRODUCT_SIDE, p.depth);
        p.slot[s].b = tr_tile_new(k, TR_L0B, dtype, p.depth, PRODUCT_SIDE);
        p.slot[s].sum = tr_tile_new(k, TR_L0C, TR_F32, PRODUCT_SIDE, PRODUCT_SIDE);
        tr_set_flag(k, TR_PIPE_MTE1, TR_PIPE_MTE2, s);
        tr_set_flag(k, TR_PIPE_M, TR_PIPE_MTE1, s);
        tr_set_flag(k, TR_PIPE_FIX, TR_PIPE_M, s);
    }
    return p;
}

/* Adds a b to the running sum. The product has at most PRODUCT_SIDE rows and columns. */
static inline void products_add(tr_ctx *k, product_pipeline *p, const tr_tensor *a,
                                const tr_tensor *b) {
    for (int64_t depth = 0; depth < a->shape[1]; depth += p->depth) {
        const int s = p->operand_slot;
        const product_slot *slot = &p->slot[s];
        tr_wait_flag(k, TR_PIPE_MTE1, TR_PIPE_MTE2, s);
        tr_load(k, slot->loaded_a, a, 0, depth);
        tr_load(k, slot->loaded_b, b, depth, 0);
        HAND_OVER(k, TR_PIPE_MTE2, TR_PIPE_MTE1, s);

        tr_wait_flag(k, TR_PIPE_M, TR_PIPE_MTE1, s);
        tr_move(k, slot->a, slot->loaded_a);
        tr_move(k, slot->b, slot->loaded_b);
        tr_set_flag(k, TR_PIPE_MTE1, TR_PIPE_MTE2, s);
        HAND_OVER(k, TR_PIPE_MTE1, TR_PIPE_M, s);

        if (p->sum_begun) {
            tr_matmul_acc(k, p->slot[p->sum_slot].sum, slot->a, slot->b);
        } else {
            tr_wait_flag(k, TR_PIPE_FIX, TR_PIPE_M, p->sum_slot);
            tr_matmul(k, p->slot[p->sum_slot].sum, slot->a, slot->b);
        }
        tr_set_flag(k, TR_PIPE_M, TR_PIPE_MTE1, s);
        p->sum_begun = true;
        p->operand_slot = (s + 1) % p->slots;
    }
}

/* Stores the running sum from that column of c on, and starts another. */
static inline void products_store(tr_ctx *k, product_pipeline *p, const tr_tensor *c, int64_t col) {
    const int s = p->sum_slot;
    HAND_OVER(k, TR_PIPE_M, TR_PIPE_FIX, s);
    tr_store(k, c, 0, col, p->slot[s].sum);
    tr_set_flag(k, TR_PIPE_FIX, TR_PIPE_M, s);
    p->sum_begun = false;
    p->sum_slot = (s + 1) % p->slots;
}

static inline void products_end(tr_ctx *k, const product_pipeline *p) {
    for (int s = 0; s < p->slots; s++) {
        tr_wait_flag(k, TR_PIPE_MTE1, TR_PIPE_MTE2, s);
        tr_wait_flag(k, TR_PIPE_M, TR_PIPE_MTE1, s);
        tr_wait_flag(k, TR_PIPE_FIX, TR_PIPE_M, s);
    }
    tr_pipe_barrier(k, TR_PIPE_ALL);
}

/* (slots, c, a, b): c[i] = a[i] b[i], where each c[i] is at most one tile. */
static inline void gemm_tiles(tr_ctx *k) {
    const tr_tensor *c = tr_arg_tensor(k, 1), *a = tr_arg_tensor(k, 2), *b = tr_arg_tensor(k, 3);
    product_pipeline products = products_begin(k, a->dtype);
    for (int64_t i = 0; i < c->shape[0]; i++) {
        const tr_tensor c_i = tr_select(*c, 0, i), a_i = tr_select(*a, 0, i);
        const tr_tensor b_i = tr_select(*b, 0, i);
        products_add(k, &products, &a_i, &b_i);
        products_store(k, &products, &c_i, 0);
    }
    products_end(k, &products);
}

#endif
