/* A producer fills the next rank's mailbox and raises its counter. A second task defers on this
 * rank's counter, holding no core while it waits, and a consumer behind it copies the mailbox. */
#include "example.h"

#include <tilerun/comm.h>
#include <tilerun/tile.h>

enum { ROWS = 128, COLS = 128, STAGING_ROWS = 16 };

/* (letter, mailbox, counter) */
static void produce(tr_ctx *k) {
    const int next = (tr_my_rank(k) + 1) % tr_my_rank_count(k);
    const tr_tensor theirs = tr_peer(k, tr_arg_tensor(k, 1), next);
    tr_put(k, &theirs, tr_arg_tensor(k, 0), tr_tile_new(k, TR_UB, TR_F32, STAGING_ROWS, COLS),
           NULL);
    tr_notify(k, tr_peer_signal(k, tr_arg_tensor(k, 2)->data, next), TR_ADD, 1);
}

/* (counter) */
static void expect(tr_ctx *k) { tr_defer(k, tr_arg_tensor(k, 0)->data, 1); }

/* (result, mailbox) */
static void consume(tr_ctx *k) {
    tr_tile *x = tr_tile_new(k, TR_UB, TR_F32, ROWS, COLS);
    tr_load(k, x, tr_arg_tensor(k, 1), 0, 0);
    tr_store(k, tr_arg_tensor(k, 0), 0, 0, x);
}

static const tr_kernel producer = {.name = "producer", .fn = produce};
static const tr_kernel expecter = {.name = "expect", .fn = expect};
static const tr_kernel consumer = {.name = "consumer", .fn = consume};

static tr_status run_rank(tr_runtime *rt, void *user) {
    (void)user;
    const int rank = tr_rank(rt), ranks = tr_rank_count(rt), previous = (rank + ranks - 1) % ranks;
    const tr_domain_options layout = {
        TR_BUFFERS({"mailbox", TR_F32, TR_SHAPE(ROWS, COLS)}, {"counter", TR_I32, TR_SHAPE(1)})};
    tr_domain *all;
    tr_status status = tr_domain_open(rt, &layout, &all);
    if (status != TR_OK)
        return status;
    const tr_tensor mailbox = tr_domain_buffer(all, "mailbox");
    const tr_tensor counter = tr_domain_buffer(all, "counter");
    const tr_tensor letter = tr_new(rt, TR_F32, TR_SHAPE(ROWS, COLS));
    const tr_tensor result = tr_new(rt, TR_F32, TR_SHAPE(ROWS, COLS));
    float values[ROWS * COLS];
    for (int i = 0; i < ROWS * COLS; i++)
        values[i] = sent_by(rank, 0, i);
    tr_write(rt, &letter, values);

    tr_task_id arrived = 0;
    tr_submit(rt, &(tr_task){.kernel = &producer,
                             TR_ARGS(tr_in(&letter), tr_nodep(&mailbox), tr_nodep(&counter))});
    tr_submit(rt, &(tr_task){.kernel = &expecter, TR_ARGS(tr_nodep(&counter)), .id = &arrived});
    tr_submit(rt, &(tr_task){.kernel = &consumer,
                             TR_ARGS(tr_out(&result), tr_in(&mailbox)),
                             TR_AFTER(arrived)});
    if ((status = tr_wait(rt)) != TR_OK)
        return status;

    for (int i = 0; i < ROWS * COLS; i++)
        if (((const float *)result.data)[i] != sent_by(previous, 0, i))
            return tr_refuse(rt, TR_ERR_KERNEL, "WRONG: element %d", i);
    printf("rank %d of %d: ok, %d floats from rank %d were in the mailbox\n", rank, ranks,
           ROWS * COLS, previous);
    return TR_OK;
}

int main(void) { return run_on_ranks(run_rank, NULL); }
