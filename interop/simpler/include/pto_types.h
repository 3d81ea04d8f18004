/* How an orchestration describes a task, and what it gets back. */
#pragma once

#include "tensor.h"

#include <tilerun_scene/orchestration.h>

constexpr int MAX_TENSOR_ARGS = TR_SCENE_MAX_TENSORS, MAX_SCALAR_ARGS = TR_SCENE_MAX_SCALARS;
constexpr int CORE_MAX_TENSOR_ARGS = MAX_TENSOR_ARGS, CORE_MAX_SCALAR_ARGS = MAX_SCALAR_ARGS;
constexpr int CHIP_MAX_TENSOR_ARGS = TR_SCENE_MAX_ENTRY_TENSORS;
constexpr int CHIP_MAX_SCALAR_ARGS = TR_SCENE_MAX_ENTRY_SCALARS;
constexpr uint32_t GRAPH_MAX_TENSOR_ARGS = 128, GRAPH_MAX_SCALAR_ARGS = 64;
constexpr int32_t INVALID_KERNEL_ID = TR_SCENE_NO_KERNEL;
constexpr int32_t TASK_TIMING_SLOT_NONE = -1, NUM_TASK_TIMING_SLOTS = 16;

enum class PTO2ScopeMode : uint8_t { AUTO, MANUAL };
enum class PredicateOp : uint8_t { NONE, EQ, NE, GT, LT, GE, LE };

/* Scopes alone keep tensors here, so an edge of any kind only orders. */
enum DepFlags : uint8_t { DEP_NONE, DEP_WAIT, DEP_RETAIN };
constexpr DepFlags operator|(DepFlags a, DepFlags b) { return DepFlags(int(a) | int(b)); }

struct MixedKernels {
    int32_t aic_kernel_id = INVALID_KERNEL_ID;
    int32_t aiv0_kernel_id = INVALID_KERNEL_ID;
    int32_t aiv1_kernel_id = INVALID_KERNEL_ID;
};

/* a5's tensormap_and_ringbuffer says core_num for block_num. Portable code probes for the one that
 * exists, or tests that header's include guard, so each is left out where it is known not to be. */
class PTO2LaunchSpec {
  public:
#ifndef SRC_A5_RUNTIME_TENSORMAP_AND_RINGBUFFER_RUNTIME_PTO_TYPES_H_
    int16_t block_num() const { return blocks_; }
    void set_block_num(int16_t count) { blocks_ = count; }
#endif
#if !defined(__NPU_ARCH__) || __NPU_ARCH__ != 2201
    int16_t core_num() const { return blocks_; }
    void set_core_num(int16_t count) { blocks_ = count; }
#endif
    int blocks() const { return blocks_; }
    bool require_sync_start() const { return sync_start_; }
    void set_require_sync_start(bool required) { sync_start_ = required; }

  private:
    int16_t blocks_ = 1;
    bool sync_start_ = false;
};

struct CorePredicateOperand {
    const ChipTensor *tensor = nullptr;
    uint32_t ndims = 0;
    uint32_t indices[MAX_TENSOR_DIMS] = {};
};

struct CoreTaskPredicate {
    CorePredicateOperand operand;
    PredicateOp op = PredicateOp::NONE;
    int64_t target = 0;
};

struct TensorCreateInfo : tr_scene_request {
    TensorCreateInfo() : tr_scene_request() {}
    TensorCreateInfo(const uint32_t sizes[], uint32_t count, DataType type = DataType::FLOAT32,
                     bool manual = false)
        : tr_scene_request() {
        ndims = count;
        dtype = type;
        manual_dep = manual;
        for (uint32_t d = 0; d < count && d < MAX_TENSOR_DIMS; d++)
            shapes[d] = sizes[d];
    }

    template <class T = uint64_t> void set_initial_value(T value) {
        initial_value = to_u64(value);
        has_initial_value = true;
    }
    uint64_t buffer_size_bytes() const {
        return ChipTensor::product(shapes, ndims) * get_element_size(dtype);
    }
    void copy(const TensorCreateInfo &other) { *this = other; }
};

inline void init_tensor_from_create_info(ChipTensor &t, const TensorCreateInfo &info, void *data,
                                         uint64_t bytes, const char *site = TR_SCENE_CALLER) {
    tr_scene_place_request(&t, &info, data, bytes, site);
}

class TaskOutputTensors {
  public:
    TaskOutputTensors() = default;
    explicit TaskOutputTensors(const tr_scene_result &result) : result_(result) {}

    PTO2TaskId task_id() const { return result_.id; }
    uint32_t size() const { return result_.output_count; }
    bool empty() const { return size() == 0; }

    const ChipTensor &get_ref(uint32_t index, const char *site = TR_SCENE_CALLER) const {
        if (index >= size())
            tr_scene_fail(site, "get_ref(%u), but the task allocated %u tensors", index, size());
        return static_cast<const ChipTensor &>(result_.outputs[index]);
    }

  private:
    tr_scene_result result_ = {PTO2TaskId::invalid(), nullptr, 0};
};
using TaskSubmitResult = TaskOutputTensors;

struct TensorRef : tr_scene_operand {
    const ChipTensor &ref(const char *site = TR_SCENE_CALLER) const {
        if (!tensor)
            tr_scene_fail(site, "this argument is a TensorCreateInfo, not yet a tensor");
        return static_cast<const ChipTensor &>(*tensor);
    }
    const TensorCreateInfo &create_info(const char *site = TR_SCENE_CALLER) const {
        if (!request)
            tr_scene_fail(site, "this argument is a tensor, not a TensorCreateInfo");
        return static_cast<const TensorCreateInfo &>(*request);
    }
};

namespace tr_simpler {

/* All of Arg but its storage, so that it is compiled once. It keeps pointers to tensors. The first
 * mistake is kept too, and reported when the task is submitted. */
class Arguments {
  public:
    bool has_error = false;
    const char *error_msg = nullptr;
    PTO2LaunchSpec launch_spec;

    Arguments(const Arguments &) = delete;
    Arguments &operator=(const Arguments &) = delete;

    template <class... T> void add_input(T &&...t) { add_all<T...>(TR_SCENE_INPUT, t...); }
    template <class... T> void add_output(T &&...t) { add_all<T...>(TR_SCENE_OUTPUT, t...); }
    template <class... T> void add_inout(T &&...t) { add_all<T...>(TR_SCENE_INOUT, t...); }
    template <class... T> void add_no_dep(T &&...t) { add_all<T...>(TR_SCENE_NO_DEP, t...); }

    template <class... T> void add_scalar(T... values) {
        static_assert(((std::is_arithmetic_v<T> || std::is_enum_v<T>)&&...),
                      "a scalar is a number or an enum");
        (add_bits(to_u64(values)), ...);
    }
    void add_scalars(const uint64_t *values, int count) {
        for (int i = 0; i < count; i++)
            add_bits(values[i]);
    }
    void add_scalars_i32(const int32_t *values, int count) {
        for (int i = 0; i < count; i++)
            add_bits(uint32_t(values[i]));
    }
    void copy_scalars_from(const Arguments &from, int first, int count) {
        if (first < 0 || count < 0 || count > from.scalar_count_ - first)
            return set_error("copy_scalars_from asks for scalars that its source does not have");
        add_scalars(from.scalars_ + first, count);
    }

    int32_t tensor_count() const { return tensor_count_; }
    int32_t scalar_count() const { return scalar_count_; }
    const uint64_t *scalars() const { return scalars_; }
    const TensorRef &tensor(int32_t i, const char *site = TR_SCENE_CALLER) const {
        return tensors_[checked(i, tensor_count_, "tensor", site)];
    }
    TensorArgType tag(int32_t i, const char *site = TR_SCENE_CALLER) const {
        return TensorArgType(tensor(i, site).tag);
    }
    const uint64_t &scalar(int32_t i, const char *site = TR_SCENE_CALLER) const {
        return scalars_[checked(i, scalar_count_, "scalar", site)];
    }
    uint64_t &scalar(int32_t i, const char *site = TR_SCENE_CALLER) {
        return scalars_[checked(i, scalar_count_, "scalar", site)];
    }

    void set_dependencies(const PTO2TaskId *ids, uint32_t count) {
        if (count > 0 && after_count_ > 0)
            return set_error("set_dependencies was called twice for one task");
        after_ = ids;
        after_count_ = count;
    }
    void set_dependencies_with_kinds(const PTO2TaskId *ids, const DepFlags *, uint32_t count) {
        set_dependencies(ids, count);
    }
    uint32_t explicit_dep_count() const { return after_count_; }

    void set_predicate(const CoreTaskPredicate &predicate) { predicate_ = predicate; }
    const CoreTaskPredicate &predicate() const { return predicate_; }
    void set_allow_early_resolve(bool allowed = true) { early_dispatch_ = allowed; }
    bool allow_early_resolve() const { return early_dispatch_; }

    /* These two change nothing: a swimlane times every task, and a dump has every argument. */
    void set_task_timing_slot(int32_t slot) {
        if (slot < 0 || slot >= NUM_TASK_TIMING_SLOTS)
            return set_error("a timing slot is from 0 to 15");
        timing_slot_ = slot;
    }
    template <class... T> void dump(const T &...) {}
    int32_t task_timing_slot() const { return timing_slot_; }

    void set_error(const char *message) {
        error_msg = has_error ? error_msg : message;
        has_error = true;
    }

    /* launch_spec stays. */
    void clear() {
        tensor_count_ = scalar_count_ = 0;
        after_count_ = 0;
        predicate_ = {};
        early_dispatch_ = false;
        timing_slot_ = TASK_TIMING_SLOT_NONE;
    }
    void reset() {
        clear();
        has_error = false;
        error_msg = nullptr;
    }

    __attribute__((noinline)) tr_scene_task task() const {
        const CorePredicateOperand &element = predicate_.operand;
        return {
            tensors_,
            scalars_,
            after_,
            tensor_count_,
            scalar_count_,
            int(after_count_),
            has_error && !error_msg ? "its arguments have an error" : error_msg,
            {element.tensor, element.indices, element.ndims, int(predicate_.op), predicate_.target},
            launch_spec.blocks(),
            launch_spec.require_sync_start(),
            early_dispatch_};
    }

  protected:
    __attribute__((noinline))
    Arguments(TensorRef *tensors, int tensor_limit, uint64_t *scalars, int scalar_limit)
        : tensors_(tensors), scalars_(scalars), tensor_limit_(tensor_limit),
          scalar_limit_(scalar_limit) {}

    const PTO2TaskId *after_ = nullptr;
    uint32_t after_count_ = 0;

  private:
    template <class... T, class... U> void add_all(tr_scene_tag tag, const U &...t) {
        static_assert((std::is_lvalue_reference_v<T> && ...),
                      "a task keeps pointers to its tensors, so name them first");
        (add(tag, t), ...);
    }
    void add(tr_scene_tag tag, const ChipTensor &t) { add_operand(&t, nullptr, tag); }
    void add(tr_scene_tag tag, const TensorCreateInfo &info) {
        if (tag != TR_SCENE_OUTPUT)
            return set_error("only add_output takes a TensorCreateInfo");
        add_operand(nullptr, &info, TR_SCENE_NEW_OUTPUT);
    }

    /* Out of line, since generated orchestrations have thousands of calls to compile. */
    __attribute__((noinline)) void add_operand(const ChipTensor *t, const TensorCreateInfo *info,
                                               tr_scene_tag tag) {
        if (scalar_count_ > 0)
            return set_error("a tensor was added after a scalar; tensors come first");
        if (tensor_count_ == tensor_limit_)
            return set_error("too many tensors: a task has at most 32, and a graph 128");
        tensors_[tensor_count_++] = {{t, info, tag}};
    }
    __attribute__((noinline)) void add_bits(uint64_t bits) {
        if (scalar_count_ == scalar_limit_)
            return set_error("too many scalars: a task has at most 16, and a graph 64");
        scalars_[scalar_count_++] = bits;
    }
    static int checked(int index, int count, const char *kind, const char *site) {
        if (index < 0 || index >= count)
            tr_scene_fail(site, "there is no %s %d: the arguments have %d", kind, index, count);
        return index;
    }

    TensorRef *tensors_;
    uint64_t *scalars_;
    int tensor_limit_, scalar_limit_, tensor_count_ = 0, scalar_count_ = 0;
    CoreTaskPredicate predicate_;
    bool early_dispatch_ = false;
    int32_t timing_slot_ = TASK_TIMING_SLOT_NONE;
};

} // namespace tr_simpler

template <size_t Tensors, size_t Scalars> class Arg : public tr_simpler::Arguments {
  public:
    Arg() : Arguments(tensor_storage_, Tensors, scalar_storage_, Scalars) {}

  private:
    TensorRef tensor_storage_[Tensors];
    uint64_t scalar_storage_[Scalars];
};

using CoreTaskArgs = Arg<MAX_TENSOR_ARGS, MAX_SCALAR_ARGS>;
using GraphTaskArgs = Arg<GRAPH_MAX_TENSOR_ARGS, GRAPH_MAX_SCALAR_ARGS>;
struct ChipTaskArgs : Arg<CHIP_MAX_TENSOR_ARGS, CHIP_MAX_SCALAR_ARGS> {};

/* Arguments with room for their explicit edges. */
template <size_t Edges = 16> class CoreTaskArgsWithDeps : public CoreTaskArgs {
  public:
    template <class... Id> void add_dep(Id... ids) { (add_edge(ids), ...); }
    template <class... Id> void add_dep_wait(Id... ids) { add_dep(ids...); }
    CoreTaskArgs &finalize_for_submit() { return *this; }
    void set_dependencies(const PTO2TaskId *, uint32_t) = delete;

  private:
    void add_edge(PTO2TaskId id) {
        if (after_count_ >= Edges)
            return set_error("add_dep has no more room: raise N in CoreTaskArgsWithDeps<N>");
        edges_[after_count_++] = id;
        after_ = edges_;
    }

    PTO2TaskId edges_[Edges];
};
