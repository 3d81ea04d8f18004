/* tilerun with its defaults, in one process or under mpirun. Every call makes its views, submits
 * and waits, as a blocking MPI call would be replaced. */
#include "cases.h"
#include "tasks/fatal.h"

#include <tilerun/comm.h>

typedef struct tilerun_runner {
    runner runner;
    tr_runtime *rt;
    tr_tensor window;
} tilerun_runner;

static void put(tr_ctx *k) {
    const tr_tensor to = tr_peer(k, tr_arg_tensor(k, 0), 1);
    tr_put(k, &to, tr_arg_tensor(k, 1), tr_tile_new(k, TR_UB, TR_F32, 1, 4096), NULL);
}

static void put_async(tr_ctx *k) {
    const tr_tensor to = tr_peer(k, tr_arg_tensor(k, 0), 1);
    tr_put_async(k, &to, tr_arg_tensor(k, 1));
}

static void find_peers_window(tr_ctx *k) {
    *(void **)tr_arg_ptr(k, 1) = tr_peer(k, tr_arg_tensor(k, 0), 1).data;
}

static void submit_put(const tilerun_runner *self, const job *j, const tr_tensor *in) {
    static const tr_kernel staged = {.name = "put", .fn = put};
    static const tr_kernel async = {.name = "put_async", .fn = put_async};
    const tr_tensor to = tr_slice(self->window, 0, 0, j->count);
    tr_submit(self->rt, &(tr_task){.kernel = j->operation == PUT ? &staged : &async,
                                   TR_ARGS(tr_nodep(&to), tr_in(in))});
}

static void submit(const tilerun_runner *self, const job *j) {
    const int64_t half = j->count / RANKS;
    const tr_tensor in =
        tr_wrap(j->in, TR_F32, TR_SHAPE(j->operation == ALLGATHER ? half : j->count));
    const tr_tensor out =
        tr_wrap(j->out, TR_F32, TR_SHAPE(j->operation == REDUCE_SCATTER ? half : j->count));
    if (j->operation == QUEUED_ALLREDUCE)
        tr_submit(self->rt, &(tr_task){TR_ARGS(tr_inout(&in))});
    if (j->operation <= UNWAITED_ALLREDUCE)
        tr_allreduce(self->rt, NULL, &out, &in, NULL);
    else if (j->operation == REDUCE_SCATTER)
        tr_reduce_scatter(self->rt, NULL, &out, &in, NULL);
    else if (j->operation == ALLGATHER)
        tr_allgather(self->rt, NULL, &out, &in);
    else if (j->operation == BROADCAST)
        tr_broadcast(self->rt, NULL, &out, 0);
    else if (j->operation == ALL_TO_ALL)
        tr_all_to_all(self->rt, NULL, &out, &in, NULL);
    else
        submit_put(self, j, &in);
}

static void run(runner *r, const job *j) {
    const tilerun_runner *self = (tilerun_runner *)r;
    if (j->operation == BARRIER)
        tr_rank_barrier(self->rt, NULL);
    else
        submit(self, j);
    if (j->operation != UNWAITED_ALLREDUCE && tr_wait(self->rt) != TR_OK)
        fatal("%s", tr_error(self->rt));
}

static tr_status run_rank(tr_runtime *rt, void *arguments) {
    static const tr_kernel find = {.name = "find_peers_window", .fn = find_peers_window};
    const tr_window_buffer buffer = {"landing", TR_F32, TR_SHAPE(MOST_BYTES / sizeof(float))};
    tr_domain *domain;
    tr_status status = tr_domain_open(rt, &(tr_domain_options){TR_BUFFERS(buffer)}, &domain);
    if (status != TR_OK)
        return status;
    tilerun_runner self = {
        {.rank = tr_rank(rt), .run = run}, rt, tr_domain_buffer(domain, "landing")};
    self.runner.window = self.window.data;
    tr_submit(rt, &(tr_task){.kernel = &find,
                             TR_ARGS(tr_nodep(&self.window), tr_ptr(&self.runner.peers_window))});
    if ((status = tr_wait(rt)) == TR_OK)
        run_cases(&self.runner, arguments);
    return status;
}

int main(__attribute__((unused)) int argc, char **argv) {
    if (tr_run_ranks(&(tr_options){.platform = "cpu", .ranks = RANKS}, run_rank, argv + 1) != TR_OK)
        fatal("%s", tr_error(NULL));
    return 0;
}
