// The peer: tasks as a CUDA Graph with one kernel node each, in every wiring that may be fastest.
#ifndef BENCH_CUDA_GRAPH_CUH
#define BENCH_CUDA_GRAPH_CUH

#include <cuda_runtime.h>

#include <algorithm>
#include <numeric>
#include <stdexcept>
#include <string>
#include <vector>

#define CHECK(call) check_cuda(call, #call)

inline void check_cuda(cudaError_t status, const char *call) {
    if (status != cudaSuccess) {
        cudaGetLastError();
        throw std::runtime_error(std::string(call) + ": " + cudaGetErrorString(status));
    }
}

struct Wiring {
    // Only one edge into each node, from the one before it. The driver has a fast path for that.
    bool is_line;
    // Programmatic dependent launch: a node starts early, and waits on the device.
    bool is_programmatic;
    // With both: the line is sorted by depth, and nodes of one depth work side by side.
    bool in_waves;
};

// When a node waits for those before it, if its edges do not. Its trigger lets later ones start.
enum class Wait { never, after_trigger, before_trigger, after_work };

template <class Work> __device__ void run_node(Wait wait, Work work) {
#if __CUDA_ARCH__ >= 900
    // A wave's first node holds the rest back until the last wave has finished. Each of the rest
    // waits as it ends, so that its end implies that of all before it.
    if (wait == Wait::before_trigger)
        cudaGridDependencySynchronize();
    if (wait != Wait::never)
        cudaTriggerProgrammaticLaunchCompletion();
    if (wait == Wait::after_trigger)
        cudaGridDependencySynchronize();
    work();
    if (wait == Wait::after_work)
        cudaGridDependencySynchronize();
#else
    work();
#endif
}

template <class Args> struct Node {
    void (*kernel)(Args, Wait);
    Args args;
    std::vector<int> before; // earlier nodes
    unsigned threads, shared_bytes;
};

class CudaGraph {
  public:
    template <class Args> CudaGraph(std::vector<Node<Args>> nodes, Wiring wiring) {
        int major = 0;
        CHECK(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, 0));
        if (wiring.is_programmatic && major < 9)
            throw std::runtime_error("programmatic launch needs compute capability 9.0");

        std::vector<int> depth(nodes.size()), order(nodes.size());
        for (size_t i = 0; i < nodes.size(); i++)
            for (const int earlier : nodes[i].before)
                depth[i] = std::max(depth[i], depth[earlier] + 1);
        std::iota(order.begin(), order.end(), 0);
        if (wiring.in_waves)
            std::stable_sort(order.begin(), order.end(),
                             [&](int a, int b) { return depth[a] < depth[b]; });

        cudaGraph_t graph;
        CHECK(cudaGraphCreate(&graph, 0));
        std::vector<cudaGraphNode_t> added(nodes.size());
        int last = -1;
        for (const int i : order) {
            Wait wait = wiring.is_programmatic ? Wait::after_trigger : Wait::never;
            if (wiring.in_waves)
                wait =
                    last >= 0 && depth[last] == depth[i] ? Wait::after_work : Wait::before_trigger;
            added[i] = add_node(graph, nodes[i], wait);
            if (wiring.is_line && last >= 0)
                nodes[i].before = {last};
            for (const int earlier : nodes[i].before)
                add_edge(graph, added[earlier], added[i], wiring.is_programmatic);
            last = i;
        }
        CHECK(cudaStreamCreate(&stream));
        CHECK(cudaGraphInstantiate(&instance, graph, 0));
        CHECK(cudaGraphDestroy(graph));
        CHECK(cudaGraphUpload(instance, stream));
    }

    CudaGraph(const CudaGraph &) = delete;

    ~CudaGraph() {
        cudaGraphExecDestroy(instance);
        cudaStreamDestroy(stream);
    }

    void run() const {
        CHECK(cudaGraphLaunch(instance, stream));
        CHECK(cudaStreamSynchronize(stream));
    }

  private:
    template <class Args>
    static cudaGraphNode_t add_node(cudaGraph_t graph, Node<Args> &node, Wait wait) {
        void *arguments[] = {&node.args, &wait};
        cudaKernelNodeParams parameters = {};
        parameters.func = reinterpret_cast<void *>(node.kernel);
        parameters.gridDim = dim3(1);
        parameters.blockDim = dim3(node.threads);
        parameters.sharedMemBytes = node.shared_bytes;
        parameters.kernelParams = arguments;
        cudaGraphNode_t added;
        CHECK(cudaGraphAddKernelNode(&added, graph, nullptr, 0, &parameters));
        return added;
    }

    static void add_edge(cudaGraph_t graph, cudaGraphNode_t from, cudaGraphNode_t to,
                         bool is_programmatic) {
        cudaGraphEdgeData edge = {};
        if (is_programmatic) {
            edge.from_port = cudaGraphKernelNodePortProgrammatic;
            edge.type = cudaGraphDependencyTypeProgrammatic;
        }
        CHECK(cudaGraphAddDependencies(graph, &from, &to, &edge, 1));
    }

    cudaStream_t stream = nullptr;
    cudaGraphExec_t instance = nullptr;
};

#endif
