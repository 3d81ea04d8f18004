// The edges of a graph, worked out before the clock starts for the peers that cannot infer them.
#ifndef BENCH_EDGES_HPP
#define BENCH_EDGES_HPP

#include "trial.h"

#include <algorithm>
#include <span>
#include <vector>

class Edges {
  public:
    explicit Edges(const cell_graph &graph) {
        std::vector<int> writer(graph_cell_count(&graph), -1);
        std::vector<std::vector<int>> readers(writer.size());
        for (int i = 0; i < graph.task_count; i++) {
            const cell_task &task = graph.tasks[i];
            const int updated = graph_cell_index(&graph, task.updates);
            // Readers already follow the last writer, which then needs no edge of its own.
            if (readers[updated].empty())
                add(writer[updated]);
            for (const int reader : readers[updated])
                add(reader);
            for (const cell read : std::span(task.reads, task.read_count)) {
                add(writer[graph_cell_index(&graph, read)]);
                readers[graph_cell_index(&graph, read)].push_back(i);
            }
            writer[updated] = i;
            readers[updated].clear();
            starts.push_back(static_cast<int>(sources.size()));
        }
    }

    std::span<const int> before(int task) const {
        return {sources.data() + starts[task], sources.data() + starts[task + 1]};
    }

  private:
    void add(int source) {
        if (source >= 0 &&
            std::find(sources.begin() + starts.back(), sources.end(), source) == sources.end())
            sources.push_back(source);
    }

    std::vector<int> starts{0};
    std::vector<int> sources;
};

#endif
