// Taskflow, given the edges: dependent async tasks, or with "replay" a graph built once.
#include "edges.hpp"

#include <taskflow/taskflow.hpp>

namespace {

// Submits from handles that it lets go after their last use, so that nodes are reused while warm.
// With "keep-handles" it frees none until the clock has stopped.
class AsyncSubmitter {
  public:
    AsyncSubmitter(const trial *timed, const Edges &given)
        : t(timed), edges(given), handles(t->graph.task_count), last_use(handles.size(), -1) {
        if (trial_with(t, "keep-handles"))
            return;
        for (int i = 0; i < t->graph.task_count; i++) {
            last_use[i] = i;
            for (const int source : edges.before(i))
                last_use[source] = i;
        }
    }

    // `scheduler` is the executor, or a task's tf::Runtime.
    template <typename Scheduler> void submit_graph(Scheduler &scheduler) {
        for (int i = 0; i < t->graph.task_count; i++) {
            const std::span<const int> before = edges.before(i);
            handles[i] = scheduler.silent_dependent_async(
                [cells = &t->cells, task = &t->graph.tasks[i]] { cell_task_run(cells, task); },
                HandleIterator{before.data(), handles.data()},
                HandleIterator{before.data() + before.size(), handles.data()});
            for (const int source : before)
                if (last_use[source] == i)
                    handles[source].reset();
            if (last_use[i] == i)
                handles[i].reset();
        }
    }

    void release_handles() {
        for (tf::AsyncTask &handle : handles)
            handle.reset();
    }

  private:
    // Walks a task's predecessors in place, since each copy of a handle costs two atomics.
    struct HandleIterator {
        using iterator_category = std::input_iterator_tag;
        using value_type = tf::AsyncTask;
        using difference_type = std::ptrdiff_t;
        using pointer = tf::AsyncTask *;
        using reference = tf::AsyncTask &;

        const int *source;
        tf::AsyncTask *all;

        reference operator*() const { return all[*source]; }
        HandleIterator &operator++() { return *this = {source + 1, all}; }
        HandleIterator operator++(int) { return {source++, all}; }
        bool operator==(const HandleIterator &) const = default;
    };

    const trial *t;
    const Edges &edges;
    std::vector<tf::AsyncTask> handles;
    std::vector<int> last_use;
};

void run_async(trial *t, const Edges &edges, tf::Executor &executor) {
    AsyncSubmitter submitter(t, edges);
    const bool from_worker = trial_with(t, "from-worker");
    while (trial_next(t)) {
        if (from_worker) {
            executor.silent_async([&](tf::Runtime &runtime) {
                trial_start(t);
                for (int pass = 0; pass < t->graph.passes; pass++) {
                    submitter.submit_graph(runtime);
                    runtime.corun();
                }
                trial_stop(t);
            });
            executor.wait_for_all();
        } else {
            trial_start(t);
            for (int pass = 0; pass < t->graph.passes; pass++) {
                submitter.submit_graph(executor);
                executor.wait_for_all();
            }
            trial_stop(t);
        }
        submitter.release_handles();
    }
}

void run_replay(trial *t, const Edges &edges, tf::Executor &executor) {
    tf::Taskflow flow;
    std::vector<tf::Task> nodes;
    for (int i = 0; i < t->graph.task_count; i++) {
        nodes.push_back(flow.emplace(
            [cells = &t->cells, task = &t->graph.tasks[i]] { cell_task_run(cells, task); }));
        for (const int source : edges.before(i))
            nodes[source].precede(nodes[i]);
    }
    while (trial_next(t)) {
        trial_start(t);
        for (int pass = 0; pass < t->graph.passes; pass++)
            executor.run(flow).wait();
        trial_stop(t);
    }
}

} // namespace

int main(int argc, char **argv) {
    const char *const switches[] = {"replay", "from-worker", "submitter-core", "keep-handles",
                                    nullptr};
    trial *t = trial_open(argc, argv, switches);
    const Edges edges(t->graph);
    const bool spare_a_core = t->threads > 1 && trial_with(t, "submitter-core");
    tf::Executor executor(spare_a_core ? t->threads - 1 : t->threads);
    if (trial_with(t, "replay"))
        run_replay(t, edges, executor);
    else
        run_async(t, edges, executor);
    trial_close(t, nullptr);
}
