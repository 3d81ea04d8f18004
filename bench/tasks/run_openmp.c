/* OpenMP tasks with `depend`, built once by GCC and once by Clang. The team is up before the clock
 * starts, as tilerun's workers are. */
#include "trial.h"

#include <omp.h>

/* With "window", the submitter waits after this many tasks. GCC's runtime otherwise lets blocked
 * tasks pile up, and can then take time quadratic in their number. */
enum { WINDOW_TASKS = 256 };

#define CELL(c) (*cell_address(cells, task->c))

static void submit(const cell_store *cells, const cell_task *task) {
    /* NOLINTBEGIN(bugprone-branch-clone): the branches differ in their pragmas */
    switch (task->read_count) {
    case 0:
#pragma omp task depend(inout : CELL(updates))
        cell_task_run(cells, task);
        break;
    case 1:
#pragma omp task depend(inout : CELL(updates)) depend(in : CELL(reads[0]))
        cell_task_run(cells, task);
        break;
    case 2:
#pragma omp task depend(inout : CELL(updates)) depend(in : CELL(reads[0]), CELL(reads[1]))
        cell_task_run(cells, task);
        break;
    default:
#pragma omp task depend(inout                                                                      \
                        : CELL(updates)) depend(in                                                 \
                                                : CELL(reads[0]), CELL(reads[1]), CELL(reads[2]))
        cell_task_run(cells, task);
    }
    /* NOLINTEND(bugprone-branch-clone) */
}

static void submit_graph(const trial *t, bool window) {
    for (int i = 0; i < t->graph.task_count; i++) {
        submit(&t->cells, &t->graph.tasks[i]);
        if (window && i % WINDOW_TASKS == WINDOW_TASKS - 1) {
#pragma omp taskwait
        }
    }
}

static void run_with_taskwait(trial *t, bool window) {
#pragma omp parallel num_threads(t->threads)
#pragma omp single
    {
        trial_start(t);
        for (int pass = 0; pass < t->graph.passes; pass++) {
            submit_graph(t, window);
#pragma omp taskwait
        }
        trial_stop(t);
    }
}

static void run_with_barrier(trial *t, bool window) {
#pragma omp parallel num_threads(t->threads)
    {
#pragma omp barrier
#pragma omp master
        trial_start(t);
        for (int pass = 0; pass < t->graph.passes; pass++) {
#pragma omp master
            submit_graph(t, window);
#pragma omp barrier
        }
#pragma omp master
        trial_stop(t);
    }
}

int main(int argc, char **argv) {
    trial *t = trial_open(argc, argv, (const char *const[]){"barrier", "window", NULL});
    /* OMP_PROC_BIND has by now narrowed this thread's affinity mask to one CPU. */
    if (!t->threads_given)
        t->threads = omp_get_num_procs();
    bool window = trial_with(t, "window");
    while (trial_next(t)) {
        if (trial_with(t, "barrier"))
            run_with_barrier(t, window);
        else
            run_with_taskwait(t, window);
    }
    trial_close(t, NULL);
    return 0;
}
