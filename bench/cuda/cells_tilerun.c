/* The graphs of bench/tasks on the cuda platform, with its default options. The cells stay on the
 * device, and every dependency is inferred from their views. */
#include "../tasks/trial.h"

#include <tilerun/tilerun.h>

#include <stdlib.h>

extern const tr_dev_table cell_table;

static tr_runtime *rt;
static tr_tensor all_cells, *views;

static void check(tr_status status) {
    if (status != TR_OK)
        fatal("%s", tr_error(rt));
}

static void fetch_cells(const trial *t) { check(tr_read(rt, &all_cells, t->cells.words)); }

/* A refused task's error sticks, so the caller's wait reports it. */
static void submit_graph(const cell_graph *graph) {
    static const tr_kernel update = {.name = "update", .fn = tr_device_only};
    for (const cell_task *task = graph->tasks; task < graph->tasks + graph->task_count; task++) {
        tr_arg args[1 + MAX_READS];
        args[0] = tr_inout(&views[graph_cell_index(graph, task->updates)]);
        for (int j = 0; j < task->read_count; j++)
            args[1 + j] = tr_in(&views[graph_cell_index(graph, task->reads[j])]);
        tr_submit(rt,
                  &(tr_task){.kernel = &update, .args = args, .arg_count = 1 + task->read_count});
    }
}

int main(int argc, char **argv) {
    trial *t = trial_open(argc, argv, (const char *const[]){"replay", NULL});
    if (t->layout > LAYOUT_SLICES || t->cells.busy_steps)
        fatal("on a GPU there are no tiles and no busy work");
    t->fetch_cells = fetch_cells;
    check(tr_open(&(tr_options){.platform = "cuda",
                                .device_table = &cell_table,
                                .threads = t->threads_given ? t->threads : 0},
                  &rt));
    t->threads = tr_get_stats(rt).threads;

    const int cell_count = graph_cell_count(&t->graph);
    all_cells = tr_new(rt, TR_U64, TR_SHAPE(cell_count, CELL_WORDS));
    views = allocate(cell_count, sizeof *views);
    for (int i = 0; i < cell_count; i++)
        views[i] = tr_select(all_cells, 0, i);

    tr_graph *recording = NULL;
    if (trial_with(t, "replay")) {
        check(tr_record_begin(rt, NULL, 0));
        submit_graph(&t->graph);
        check(tr_record_end(rt, &recording));
    }
    while (trial_next(t)) {
        check(tr_write(rt, &all_cells, t->cells.words));
        trial_start(t);
        for (int pass = 0; pass < t->graph.passes; pass++) {
            if (recording)
                tr_replay(rt, recording, NULL, 0);
            else
                submit_graph(&t->graph);
            check(tr_wait(rt));
        }
        trial_stop(t);
    }
    tr_close(rt);
    trial_close(t, NULL);
    free(views);
    return 0;
}
