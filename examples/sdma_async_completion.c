/* A producer starts a DMA fetch from the next rank and returns at once, which frees its core. Its
 * task completes when the copy has, and only then does the consumer add 1 to what arrived. */
#include "example.h"

#include <tilerun/comm.h>
#include <tilerun/tile.h>

enum { ROWS = 128, COLS = 128 };

/* (ready): tells the previous rank that this window is filled, and hears the same from the next. */
static void handshake(tr_ctx *k) {
    const int32_t *ready = tr_arg_tensor(k, 0)->data;
    const int ranks = tr_my_rank_count(k);
    tr_notify(k, tr_peer_signal(k, ready, (tr_my_rank(k) + ranks - 1) % ranks), TR_ADD, 1);
    tr_defer(k, ready, 1);
}

/* (fetched, input) */
static void produce(tr_ctx *k) {
    const int next = (tr_my_rank(k) + 1) % tr_my_rank_count(k);
    const tr_tensor theirs = tr_peer(k, tr_arg_tensor(k, 1), next);
    tr_fetch_async(k, tr_arg_tensor(k, 0), &theirs);
}

/* (result, fetched) */
static void consume(tr_ctx *k) {
    tr_tile *x = tr_tile_new(k, TR_UB, TR_F32, ROWS, COLS);
    tr_load(k, x, tr_arg_tensor(k, 1), 0, 0);
    tr_add_scalar(k, x, x, 1);
    tr_store(k, tr_arg_tensor(k, 0), 0, 0, x);
}

static const tr_kernel greeter = {.name = "handshake", .fn = handshake};
static const tr_kernel producer = {.name = "producer", .fn = produce};
static const tr_kernel consumer = {.name = "consumer", .fn = consume};

static tr_status run_rank(tr_runtime *rt, void *user) {
    (void)user;
    const int rank = tr_rank(rt), ranks = tr_rank_count(rt), next = (rank + 1) % ranks;
    const tr_domain_options layout = {
        TR_BUFFERS({"input", TR_F32, TR_SHAPE(ROWS, COLS)}, {"ready", TR_I32, TR_SHAPE(1)})};
    tr_domain *all;
    tr_status status = tr_domain_open(rt, &layout, &all);
    if (status != TR_OK)
        return status;
    const tr_tensor input = tr_domain_buffer(all, "input"), ready = tr_domain_buffer(all, "ready");
    for (int i = 0; i < ROWS * COLS; i++)
        ((float *)input.data)[i] = sent_by(rank, 0, i);

    const tr_tensor fetched = tr_new(rt, TR_F32, TR_SHAPE(ROWS, COLS));
    const tr_tensor result = tr_new(rt, TR_F32, TR_SHAPE(ROWS, COLS));
    tr_task_id greeted = 0;
    tr_submit(rt, &(tr_task){.kernel = &greeter, TR_ARGS(tr_nodep(&ready)), .id = &greeted});
    tr_submit(rt, &(tr_task){.kernel = &producer,
                             TR_ARGS(tr_out(&fetched), tr_nodep(&input)),
                             TR_AFTER(greeted)});
    tr_submit(rt, &(tr_task){.kernel = &consumer, TR_ARGS(tr_out(&result), tr_in(&fetched))});
    if ((status = tr_wait(rt)) != TR_OK)
        return status;

    for (int i = 0; i < ROWS * COLS; i++)
        if (((const float *)result.data)[i] != sent_by(next, 0, i) + 1)
            return tr_refuse(rt, TR_ERR_KERNEL, "WRONG: element %d", i);
    printf("rank %d of %d: ok, %d floats fetched from rank %d by DMA, each plus 1\n", rank, ranks,
           ROWS * COLS, next);
    return TR_OK;
}

int main(void) { return run_on_ranks(run_rank, NULL); }
