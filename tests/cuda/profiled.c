/* For check_profile.sh: 40 tasks, one of them of 3 blocks, and two replays of 10 more. */
#include "kernels.h"

#include <stdio.h>

static void submit_chains(tr_runtime *rt, const char *name, const tr_tensor *cells, int count) {
    const tr_kernel kernel = {.name = name, .fn = tr_device_only};
    for (int i = 0; i < count; i++) {
        const tr_tensor cell = tr_slice(*cells, 0, i % 4, i % 4 + 1);
        tr_submit(rt, &(tr_task){.kernel = &kernel, TR_ARGS(tr_inout(&cell), tr_i64(i))});
    }
}

int main(void) {
    static const tr_kernel nothing = {.name = "nothing", .fn = tr_device_only};
    static int32_t memory[4];
    const tr_tensor cells = tr_wrap(memory, TR_I32, TR_SHAPE(4));
    tr_runtime *rt;
    tr_graph *graph;
    if (tr_open(&(tr_options){.device_table = test_table()}, &rt) != TR_OK) {
        fprintf(stderr, "%s\n", tr_error(NULL));
        return 1;
    }
    submit_chains(rt, "fill", &cells, 39);
    tr_submit(rt, &(tr_task){.kernel = &nothing, TR_ARGS(tr_inout(&cells)), .blocks = 3});
    tr_record_begin(rt, NULL, 0);
    submit_chains(rt, "increment", &cells, 10);
    tr_record_end(rt, &graph);
    for (int i = 0; i < 2; i++)
        tr_replay(rt, graph, NULL, 0);
    const tr_status status = tr_wait(rt);
    fputs(tr_error(rt), stderr);
    tr_close(rt);
    return status != TR_OK;
}
