// oneTBB's flow graph, given the edges, built once and run again.
#include "edges.hpp"

#include <oneapi/tbb/flow_graph.h>
#include <oneapi/tbb/global_control.h>

#include <deque>

namespace {

namespace flow = oneapi::tbb::flow;

void run_replay(trial *t) {
    const Edges edges(t->graph);
    flow::graph graph;
    std::deque<flow::continue_node<flow::continue_msg>> nodes;
    std::vector<int> roots;
    for (int i = 0; i < t->graph.task_count; i++) {
        nodes.emplace_back(graph, [cells = &t->cells, task = &t->graph.tasks[i]](
                                      const flow::continue_msg &) { cell_task_run(cells, task); });
        for (const int source : edges.before(i))
            flow::make_edge(nodes[source], nodes[i]);
        if (edges.before(i).empty())
            roots.push_back(i);
    }
    while (trial_next(t)) {
        trial_start(t);
        for (int pass = 0; pass < t->graph.passes; pass++) {
            for (const int root : roots)
                nodes[root].try_put(flow::continue_msg());
            graph.wait_for_all();
        }
        trial_stop(t);
    }
}

} // namespace

// The lightweight policy is not offered: it runs successors by recursion on the caller's thread,
// which is serial and overflows the stack on a long chain.
int main(int argc, char **argv) {
    const char *const switches[] = {nullptr};
    trial *t = trial_open(argc, argv, switches);
    const oneapi::tbb::global_control threads(oneapi::tbb::global_control::max_allowed_parallelism,
                                              t->threads);
    run_replay(t);
    trial_close(t, nullptr);
}
