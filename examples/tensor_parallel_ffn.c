/* A feed-forward layer, y = relu(x up) down, with its hidden units shared among the ranks. Each
 * rank gets a part of every sum in y, and an allreduce adds the parts up. The tokens go through in
 * chunks, so one chunk's allreduce runs while the next is computed. */
#include "example.h"

#include <tilerun/comm.h>
#include <tilerun/ops.h>

enum { TOKENS = 128, MODEL = 128, HIDDEN = 500, CHUNKS = 4, TILE_ROWS = 32, TILE_COLS = 256 };

/* Small whole numbers, so that every sum is exact in any order. */
typedef struct layer {
    float x[TOKENS][MODEL], up[MODEL][HIDDEN], down[HIDDEN][MODEL];
    float expected[TOKENS][MODEL];
} layer;

static void relu(tr_ctx *k) {
    const tr_tensor *h = tr_arg_tensor(k, 0);
    tr_tile *tile = tr_tile_new(k, TR_UB, TR_F32, TILE_ROWS, TILE_COLS);
    for (int64_t row = 0; row < h->shape[0]; row += TILE_ROWS) {
        for (int64_t col = 0; col < h->shape[1]; col += TILE_COLS) {
            tr_load(k, tile, h, row, col);
            tr_max_scalar(k, tile, tile, 0);
            tr_store(k, h, row, col, tile);
        }
    }
}
static const tr_kernel relu_kernel = {.name = "relu", .fn = relu};

static tr_status run_rank(tr_runtime *rt, void *user) {
    const layer *l = user;
    const int rank = tr_rank(rt), ranks = tr_rank_count(rt);
    const tr_tensor up = tr_share(tr_wrap(l->up, TR_F32, TR_SHAPE(MODEL, HIDDEN)), 1, rank, ranks);
    const tr_tensor down =
        tr_share(tr_wrap(l->down, TR_F32, TR_SHAPE(HIDDEN, MODEL)), 0, rank, ranks);
    const tr_tensor all_x = tr_wrap(l->x, TR_F32, TR_SHAPE(TOKENS, MODEL));
    const tr_tensor all_y = tr_new(rt, TR_F32, TR_SHAPE(TOKENS, MODEL));

    /* No call here waits, and no chunk depends on another. An error sticks until tr_wait. */
    for (int chunk = 0; chunk < CHUNKS; chunk++) {
        const tr_tensor x = tr_share(all_x, 0, chunk, CHUNKS),
                        y = tr_share(all_y, 0, chunk, CHUNKS);
        tr_scope_begin(rt);
        const tr_tensor h = tr_new(rt, TR_F32, TR_SHAPE(x.shape[0], up.shape[1]));
        tr_gemm(rt, &h, &x, &up, NULL);
        tr_submit(rt, &(tr_task){.kernel = &relu_kernel, TR_ARGS(tr_inout(&h))});
        tr_gemm(rt, &y, &h, &down, NULL);
        tr_allreduce(rt, NULL, &y, &y, NULL);
        tr_scope_end(rt);
    }
    const tr_status status = tr_wait(rt);
    if (status != TR_OK)
        return status;

    for (int i = 0; i < TOKENS * MODEL; i++)
        if (value_at(&all_y, i) != l->expected[i / MODEL][i % MODEL])
            return tr_refuse(rt, TR_ERR_KERNEL, "y[%d][%d] is wrong", i / MODEL, i % MODEL);
    printf("rank %d of %d: ok, all of y is exact, from %d of the %d hidden units\n", rank, ranks,
           (int)up.shape[1], HIDDEN);
    return TR_OK;
}

static void randomise(float *row, int count) {
    for (int i = 0; i < count; i++)
        row[i] = (float)floor(random_fraction() * 9) - 4;
}

static void make_layer(layer *l) {
    for (int i = 0; i < MODEL; i++)
        randomise(l->up[i], HIDDEN);
    for (int unit = 0; unit < HIDDEN; unit++)
        randomise(l->down[unit], MODEL);
    for (int token = 0; token < TOKENS; token++) {
        randomise(l->x[token], MODEL);
        for (int unit = 0; unit < HIDDEN; unit++) {
            float h = 0;
            for (int i = 0; i < MODEL; i++)
                h += l->x[token][i] * l->up[i][unit];
            for (int i = 0; h > 0 && i < MODEL; i++)
                l->expected[token][i] += h * l->down[unit][i];
        }
    }
}

int main(void) {
    static layer l;
    make_layer(&l);
    return run_on_ranks(run_rank, &l);
}
