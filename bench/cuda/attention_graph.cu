// Paged attention's device kernels as a CUDA Graph, for attention.py. A node has its arguments as
// kernel parameters and intermediates of its own, so that it waits for nothing but its inputs.
#include "cuda_graph.cuh"

#include <tilerun/device/ops/attention_span.h>
#include <tilerun/ops.h>

#include <cfloat>
#include <cmath>
#include <cstdio>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <memory>

namespace peer {

// ---- What the kernels expect of <tilerun/device.h> ----

struct tr_dev {
    attention_span span;
    tr_tensor tensors[6]; // the arguments after it
    int arg_count;
};

extern __shared__ __align__(128) char node_memory[];

#define TR_DEV_THREADS 256
#define tr_dev_thread(k) ((int)threadIdx.x)
#define tr_dev_sync(k) __syncthreads()
#define tr_dev_shared(k) node_memory
#define tr_dev_arg_count(k) ((k)->arg_count)
#define tr_dev_tensor(k, index) (&(k)->tensors[(index)-1])
#define tr_dev_struct(k, index, type) (&(k)->span)
#define tr_dev_fail(...) __trap()

#include <tilerun/device/ops/lanes.cuh>

#include <tilerun/device/ops/attention.h>

template <void Kernel(tr_dev *)>
__global__ void __launch_bounds__(BLOCK_THREADS, 2)
    node(const __grid_constant__ tr_dev k, Wait wait) {
    run_node(wait, [&] { Kernel(const_cast<tr_dev *>(&k)); });
}

// ---- The graph of ops/attention.c, for decoding with one block to a task ----

class Attention {
  public:
    explicit Attention(const tr_attention &a)
        : heads(a.query.shape[1]), size(a.query.shape[2]), tokens(a.keys.shape[1]) {
        const int64_t spans = tr_element_count(&a.block_table);
        const size_t bytes =
            2 * spans * (heads * (tokens + size + STAT_COUNT) * sizeof(float) + 256);
        CHECK(cudaMalloc(&next, bytes));
        memory.reset(next);
        for (int sequence = 0; sequence < a.query.shape[0]; sequence++)
            add_sequence(a, sequence);
    }

    std::vector<Node<tr_dev>> nodes;
    std::unique_ptr<CudaGraph> graph;

  private:
    tr_tensor intermediate(tr_dtype dtype, int64_t cols) {
        const tr_tensor t = tr_wrap(next, dtype, TR_SHAPE(heads, cols));
        next += (heads * cols * tr_dtype_size(dtype) + 63) / 64 * 64;
        return t;
    }

    int add(void (*kernel)(tr_dev, Wait), unsigned shared_bytes, const attention_span &span,
            const std::vector<tr_tensor> &tensors, const std::vector<int> &before) {
        tr_dev k = {span, {}, 1 + static_cast<int>(tensors.size())};
        std::copy(tensors.begin(), tensors.end(), k.tensors);
        nodes.push_back({kernel, k, before, BLOCK_THREADS, shared_bytes});
        return static_cast<int>(nodes.size()) - 1;
    }

    void add_sequence(const tr_attention &a, int sequence) {
        const tr_tensor query = tr_select(a.query, 0, sequence);
        const tr_tensor table = tr_select(a.block_table, 0, sequence);
        const tr_tensor length = tr_slice(a.lengths, 0, sequence, sequence + 1);
        const tr_tensor running = intermediate(TR_F32, STAT_COUNT),
                        sum = intermediate(TR_F32, size);
        attention_span span = {0,        tokens, table.shape[0] * tokens, 0, 1 / std::sqrt(size),
                               sequence, false};
        for (std::vector<int> before; span.first_token < span.capacity;
             span.first_token += tokens) {
            const tr_tensor scores = intermediate(TR_F32, tokens);
            const tr_tensor weights = intermediate(query.dtype, tokens);
            const tr_tensor stats = intermediate(TR_F32, STAT_COUNT);
            const tr_tensor part = intermediate(TR_F32, size);
            const int qk = add(node<attention_qk>, sizeof(workspace), span,
                               {length, query, a.keys, table, scores}, {});
            const int softmax =
                add(node<attention_softmax>, 0, span, {length, scores, weights, stats}, {qk});
            before.push_back(add(node<attention_pv>, sizeof(workspace), span,
                                 {length, weights, a.values, table, part}, {softmax}));
            std::vector<tr_tensor> tensors = {length, stats, part, running, sum};
            if (span.first_token + tokens == span.capacity)
                tensors.push_back(tr_select(a.out, 0, sequence));
            before = {add(node<attention_update>, 0, span, tensors, before)};
        }
    }

    const int64_t heads, size, tokens;
    char *next = nullptr;
    std::unique_ptr<char, decltype(&cudaFree)> memory{nullptr, cudaFree};
};

} // namespace peer

// Each returns NULL or false after printing why. The tensors are in the order of tr_attention.
extern "C" peer::Attention *build_graph(tr_runtime *, const tr_tensor *t, bool is_line,
                                        bool is_programmatic, bool in_waves) try {
    auto attention =
        std::make_unique<peer::Attention>(tr_attention{t[0], t[1], t[2], t[3], t[4], t[5], 0, 1});
    attention->graph = std::make_unique<CudaGraph>(std::move(attention->nodes),
                                                   Wiring{is_line, is_programmatic, in_waves});
    return attention.release();
} catch (const std::exception &error) {
    std::fprintf(stderr, "%s\n", error.what());
    return nullptr;
}

extern "C" int run_graph(const peer::Attention *attention) try {
    attention->graph->run();
    return true;
} catch (const std::exception &error) {
    std::fprintf(stderr, "%s\n", error.what());
    return false;
}

extern "C" void free_graph(peer::Attention *attention) { delete attention; }
