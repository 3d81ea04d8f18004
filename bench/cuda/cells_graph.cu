// The graphs of bench/tasks as a CUDA Graph. It is given its edges, and built outside the timing.
#include "../tasks/edges.hpp"
#include "cell_kernel.h"
#include "cuda_graph.cuh"

struct Cells {
    uint64_t *updates;
    const uint64_t *reads[MAX_READS];
    int read_count;
};

__global__ void cell_node(const __grid_constant__ Cells cells, Wait wait) {
    run_node(wait, [&] { update_cell(cells.updates, cells.reads, cells.read_count); });
}

static cell_store on_device;

static void copy_cells(const cell_store &to, const cell_store &from) {
    CHECK(cudaMemcpy(to.words, from.words, to.word_count * sizeof *to.words, cudaMemcpyDefault));
    CHECK(cudaDeviceSynchronize());
}

static std::vector<Node<Cells>> nodes_of(const cell_graph &graph) {
    const Edges edges(graph);
    std::vector<Node<Cells>> nodes;
    for (int i = 0; i < graph.task_count; i++) {
        const cell_task &task = graph.tasks[i];
        Cells cells = {cell_address(&on_device, task.updates), {}, task.read_count};
        for (int j = 0; j < task.read_count; j++)
            cells.reads[j] = cell_address(&on_device, task.reads[j]);
        nodes.push_back({cell_node, cells, {edges.before(i).begin(), edges.before(i).end()}, 1, 0});
    }
    return nodes;
}

int main(int argc, char **argv) try {
    static const char *const switches[] = {"line", "programmatic", "waves", nullptr};
    trial *t = trial_open(argc, argv, switches);
    if (t->layout > LAYOUT_SLICES || t->cells.busy_steps)
        fatal("on a GPU there are no tiles and no busy work");
    on_device = t->cells;
    CHECK(cudaMalloc(&on_device.words, on_device.word_count * sizeof *on_device.words));
    t->fetch_cells = [](const trial *self) { copy_cells(self->cells, on_device); };

    const bool waves = trial_with(t, "waves");
    const CudaGraph graph(nodes_of(t->graph), {waves || trial_with(t, "line"),
                                               waves || trial_with(t, "programmatic"), waves});
    while (trial_next(t)) {
        copy_cells(on_device, t->cells);
        trial_start(t);
        for (int pass = 0; pass < t->graph.passes; pass++)
            graph.run();
        trial_stop(t);
    }
    trial_close(t, nullptr);
} catch (const std::exception &error) {
    fatal("%s", error.what());
}
