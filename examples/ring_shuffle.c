/* Each rank puts a matrix into the next one's window, notifies it, waits for its own, and reads.
 *
 *   ring_shuffle [--no-drain] [--staging 2x32|2x64|8x64]
 *
 * --no-drain runs a manual-sync kernel that notifies straight after its put. `cpu` gets the right
 * answer, a device would sometimes not, and a simulator says why. */
#include "example.h"

#include <string.h>
#include <tilerun/comm.h>
#include <tilerun/sync.h>

enum { ROWS = 8, COLS = 64, STAGINGS = 3 };

static const struct staging {
    const char *name;
    int rows, cols;
} stagings[STAGINGS] = {{"2x32", 2, 32}, {"2x64", 2, 64}, {"8x64", 8, 64}};

typedef struct settings {
    bool skips_drain;
    const char *only_staging;
} settings;

/* shuffle(mine, result, halo, arrived, emptied, staging rows, staging cols, is first round)
 * Automatic sync makes nothing of the barriers. A manual kernel needs one more, after its put. */
static void shuffle(tr_ctx *k) {
    const tr_tensor *halo = tr_arg_tensor(k, 2);
    int32_t *arrived = tr_arg_tensor(k, 3)->data, *emptied = tr_arg_tensor(k, 4)->data;
    const int ranks = tr_my_rank_count(k);
    const int next = (tr_my_rank(k) + 1) % ranks, previous = (tr_my_rank(k) + ranks - 1) % ranks;
    tr_tile *staging = tr_tile_new(k, TR_UB, TR_F32, tr_arg_i64(k, 5), tr_arg_i64(k, 6));
    tr_tile *received = tr_tile_new(k, TR_UB, TR_F32, ROWS, COLS);
    const tr_tensor theirs = tr_peer(k, halo, next);

    if (!tr_arg_i64(k, 7))
        tr_take(k, emptied, 1); /* the next rank has read the last round's */
    tr_put(k, &theirs, tr_arg_tensor(k, 0), staging, NULL);
    tr_notify(k, tr_peer_signal(k, arrived, next), TR_ADD, 1);

    tr_take(k, arrived, 1);
    tr_load(k, received, halo, 0, 0);
    tr_pipe_barrier(k, TR_PIPE_ALL);
    tr_notify(k, tr_peer_signal(k, emptied, previous), TR_ADD, 1);
    tr_store(k, tr_arg_tensor(k, 1), 0, 0, received);
    tr_pipe_barrier(k, TR_PIPE_ALL);
}

static tr_status run_rank(tr_runtime *rt, void *user) {
    const settings *asked = user;
    const int rank = tr_rank(rt), ranks = tr_rank_count(rt), previous = (rank + ranks - 1) % ranks;
    const tr_kernel kernel = {.name = "shuffle", .fn = shuffle, .manual_sync = asked->skips_drain};
    const tr_domain_options layout = {TR_BUFFERS({"halo", TR_F32, TR_SHAPE(ROWS, COLS)},
                                                 {"arrived", TR_I32, TR_SHAPE(1)},
                                                 {"emptied", TR_I32, TR_SHAPE(1)})};
    tr_domain *ring;
    tr_status status = tr_domain_open(rt, &layout, &ring);
    if (status != TR_OK)
        return status;
    const tr_tensor halo = tr_domain_buffer(ring, "halo");
    const tr_tensor arrived = tr_domain_buffer(ring, "arrived");
    const tr_tensor emptied = tr_domain_buffer(ring, "emptied");

    float sent[ROWS * COLS], received[ROWS * COLS];
    const tr_tensor mine = tr_wrap(sent, TR_F32, TR_SHAPE(ROWS, COLS));
    const tr_tensor result = tr_wrap(received, TR_F32, TR_SHAPE(ROWS, COLS));
    int rounds = 0;
    for (const struct staging *s = stagings; s < stagings + STAGINGS; s++) {
        if (asked->only_staging && strcmp(asked->only_staging, s->name) != 0)
            continue;
        for (int i = 0; i < ROWS * COLS; i++)
            sent[i] = sent_by(rank, rounds, i);
        tr_submit(rt, &(tr_task){.kernel = &kernel,
                                 TR_ARGS(tr_in(&mine), tr_out(&result), tr_nodep(&halo),
                                         tr_nodep(&arrived), tr_nodep(&emptied), tr_i64(s->rows),
                                         tr_i64(s->cols), tr_i64(rounds == 0))});
        if ((status = tr_wait(rt)) != TR_OK)
            return status;
        for (int i = 0; i < ROWS * COLS; i++)
            if (received[i] != sent_by(previous, rounds, i))
                return tr_refuse(rt, TR_ERR_KERNEL, "WRONG: element %d with staging %s", i,
                                 s->name);
        rounds++;
    }
    printf("rank %d of %d: ok, rank %d's matrix arrived exactly through %d staging size%s\n", rank,
           ranks, previous, rounds, rounds == 1 ? "" : "s");
    return TR_OK;
}

static bool is_staging(const char *name) {
    for (int i = 0; i < STAGINGS; i++)
        if (strcmp(name, stagings[i].name) == 0)
            return true;
    return false;
}

int main(int argc, char **argv) {
    settings asked = {0};
    for (int i = 1; i < argc; i++) {
        if (strcmp(argv[i], "--no-drain") == 0) {
            asked.skips_drain = true;
        } else if (strcmp(argv[i], "--staging") == 0 && i + 1 < argc && is_staging(argv[i + 1])) {
            asked.only_staging = argv[++i];
        } else {
            (void)fprintf(stderr, "usage: ring_shuffle [--no-drain] [--staging 2x32|2x64|8x64]\n");
            return 2;
        }
    }
    return run_on_ranks(run_rank, &asked);
}
