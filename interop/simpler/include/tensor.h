/* simpler's tensor descriptor, for kernels and orchestrations alike. */
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <tilerun_scene/descriptor.h>
#include <type_traits>

#define always_assert(...)                                                                         \
    ((__VA_ARGS__) ? (void)0 : tr_scene_fail(TR_HERE, "assertion failed: %s", #__VA_ARGS__))
#define debug_assert(...) always_assert(__VA_ARGS__)

constexpr int MAX_TENSOR_DIMS = TR_MAX_RANK;

enum class TensorArgType : int32_t { INPUT, OUTPUT, INOUT, OUTPUT_EXISTING, NO_DEP };

inline uint64_t get_element_size(DataType dtype) { return tr_scene_dtype_size(dtype); }
inline const char *get_dtype_name(DataType dtype) { return tr_scene_dtype_name(dtype); }

/* A scalar travels as its bytes, padded with zeros. */
template <class T> inline uint64_t to_u64(T value) {
    static_assert(sizeof value <= sizeof(uint64_t), "a scalar has at most 8 bytes");
    uint64_t bits = 0;
    __builtin_memcpy(&bits, &value, sizeof value);
    return bits;
}

template <class T> inline T from_u64(uint64_t bits) {
    static_assert(sizeof(T) <= sizeof bits, "a scalar has at most 8 bytes");
    T value;
    __builtin_memcpy(static_cast<void *>(&value), &bits, sizeof value);
    return value;
}

struct ChipTensor : tr_scene_descriptor {
    uint64_t numel() const { return product(shapes, ndims); }
    uint64_t nbytes() const { return numel() * get_element_size(dtype); }
    uint64_t extent_elem() const { return extent_elem_cache; }
    bool is_device_memory() const { return address_space == AddressSpace::DEVICE; }

    /* The buffer's start, not the view's: add start_offset. */
    template <class T> T *data_as() const { return reinterpret_cast<T *>(buffer.addr); }

    uint64_t compute_flat_offset(const uint32_t indices[], uint32_t count) const {
        uint64_t offset = start_offset;
        while (count-- > 0)
            offset += uint64_t{indices[count]} * strides[count];
        return offset;
    }

    void copy(const ChipTensor &other) { *this = other; }
    void init_from(const ChipTensor &other) { *this = other; }

    bool valid_transpose(uint32_t a, uint32_t b) const { return a < ndims && b < ndims; }
    bool valid_reshape(const uint32_t sizes[], uint32_t count) const {
        return product(sizes, count) == numel();
    }

    ChipTensor view(const uint32_t sizes[], const uint32_t offsets[], bool manual = false,
                    const char *site = TR_SCENE_CALLER) const {
        ChipTensor t = with(manual);
        tr_scene_box(&t, sizes, offsets, site);
        return t;
    }
    ChipTensor slice(uint32_t dim, uint32_t begin, uint32_t end, uint32_t step = 1,
                     bool manual = false, const char *site = TR_SCENE_CALLER) const {
        ChipTensor t = with(manual);
        tr_scene_slice(&t, dim, begin, end, step, site);
        return t;
    }
    ChipTensor transpose(uint32_t a, uint32_t b, bool manual = false,
                         const char *site = TR_SCENE_CALLER) const {
        ChipTensor t = with(manual);
        tr_scene_transpose(&t, a, b, site);
        return t;
    }
    ChipTensor permute(const uint32_t order[], bool manual = false,
                       const char *site = TR_SCENE_CALLER) const {
        ChipTensor t = with(manual);
        tr_scene_permute(&t, order, site);
        return t;
    }
    ChipTensor reshape(const uint32_t sizes[], uint32_t count, bool manual = false,
                       const char *site = TR_SCENE_CALLER) const {
        ChipTensor t = with(manual);
        tr_scene_reshape(&t, sizes, count, site);
        return t;
    }

    static uint64_t product(const uint32_t sizes[], uint32_t count) {
        return count == 0 ? 1 : sizes[0] * product(sizes + 1, count - 1);
    }

  private:
    ChipTensor with(bool manual) const {
        ChipTensor t = *this;
        t.manual_dep = manual;
        return t;
    }
};

inline ChipTensor make_tensor_strided(void *data, const uint32_t shapes[], const uint32_t strides[],
                                      uint32_t ndims, DataType dtype = DataType::FLOAT32,
                                      bool manual_dep = false, int32_t version = 0,
                                      AddressSpace space = AddressSpace::HOST,
                                      const char *site = TR_SCENE_CALLER) {
    ChipTensor t;
    tr_scene_wrap(&t, data, dtype, ndims, shapes, strides, site);
    t.manual_dep = manual_dep;
    t.version = version;
    t.address_space = space;
    return t;
}

inline ChipTensor make_tensor_external(void *data, const uint32_t shapes[], uint32_t ndims,
                                       DataType dtype = DataType::FLOAT32, bool manual_dep = false,
                                       int32_t version = 0, AddressSpace space = AddressSpace::HOST,
                                       const char *site = TR_SCENE_CALLER) {
    return make_tensor_strided(data, shapes, nullptr, ndims, dtype, manual_dep, version, space,
                               site);
}
