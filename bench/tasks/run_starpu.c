/* StarPU, inferring dependencies from handles that are registered before the clock starts. */
#include "trial.h"

#include <starpu.h>

#include <stdlib.h>
#include <string.h>

/* StarPU only orders the tasks. They find their cells as the other peers' do. */
static const cell_store *cells;

static void update(void *buffers[], void *task) {
    (void)buffers;
    cell_task_run(cells, task);
}

static struct starpu_codelet codelets[MAX_READS + 1];

static void make_codelets(void) {
    for (int read_count = 0; read_count <= MAX_READS; read_count++) {
        struct starpu_codelet *codelet = &codelets[read_count];
        starpu_codelet_init(codelet);
        codelet->where = STARPU_CPU;
        codelet->cpu_funcs[0] = update;
        codelet->nbuffers = 1 + read_count;
        for (int i = 0; i <= read_count; i++)
            codelet->modes[i] = i == 0 ? STARPU_RW : STARPU_R;
    }
}

static void check(const char *call, int status) {
    if (status != 0)
        fatal("%s: %s", call, strerror(-status));
}

static void submit_graph(const cell_graph *graph, const starpu_data_handle_t *handles) {
    for (int i = 0; i < graph->task_count; i++) {
        cell_task *task = &graph->tasks[i];
        struct starpu_task *job = starpu_task_create();
        job->cl = &codelets[task->read_count];
        job->cl_arg = task;
        job->handles[0] = handles[graph_cell_index(graph, task->updates)];
        for (int j = 0; j < task->read_count; j++)
            job->handles[1 + j] = handles[graph_cell_index(graph, task->reads[j])];
        check("starpu_task_submit", starpu_task_submit(job));
    }
}

int main(int argc, char **argv) {
    trial *t = trial_open(argc, argv, (const char *const[]){"submitter-core", NULL});
    cells = &t->cells;
    struct starpu_conf conf;
    check("starpu_conf_init", starpu_conf_init(&conf));
    conf.ncpus = t->threads - (t->threads > 1 && trial_with(t, "submitter-core"));
    conf.ncuda = conf.nopencl = 0;
    check("starpu_init", starpu_init(&conf));
    make_codelets();
    int cell_count = graph_cell_count(&t->graph);
    starpu_data_handle_t *handles = allocate(cell_count, sizeof(starpu_data_handle_t));
    for (int i = 0; i < cell_count; i++)
        starpu_void_data_register(&handles[i]);

    while (trial_next(t)) {
        trial_start(t);
        for (int pass = 0; pass < t->graph.passes; pass++) {
            submit_graph(&t->graph, handles);
            check("starpu_task_wait_for_all", starpu_task_wait_for_all());
        }
        trial_stop(t);
    }

    for (int i = 0; i < cell_count; i++)
        starpu_data_unregister(handles[i]);
    free(handles);
    starpu_shutdown();
    trial_close(t, NULL);
    return 0;
}
