/* The fields of simpler's ChipTensor, as both C and C++ see them, and the views made from one. */
#ifndef TILERUN_SCENE_DESCRIPTOR_H
#define TILERUN_SCENE_DESCRIPTOR_H

#include <tilerun_scene/call.h>

/* simpler's dtypes in its order, each with the tilerun dtype that carries its elements. */
#define TR_SCENE_DTYPES(X)                                                                         \
    X(FLOAT32, TR_F32)                                                                             \
    X(FLOAT16, TR_F16)                                                                             \
    X(INT32, TR_I32)                                                                               \
    X(INT16, TR_I16)                                                                               \
    X(INT8, TR_I8)                                                                                 \
    X(UINT8, TR_U8)                                                                                \
    X(BFLOAT16, TR_BF16)                                                                           \
    X(INT64, TR_I64)                                                                               \
    X(UINT64, TR_U64)                                                                              \
    X(UINT16, TR_U16)                                                                              \
    X(UINT32, TR_U32)                                                                              \
    X(BOOL, TR_U8)                                                                                 \
    X(FP8E4M3FN, TR_U8)                                                                            \
    X(FP8E8M0, TR_U8)                                                                              \
    X(FP4E2M1, TR_U8)

/* The id of a tensor that no task made. */
#define TR_SCENE_NO_TASK UINT64_MAX

#ifdef __cplusplus
#define TR_SCENE_ENUMERATOR(name, carrier) name,
enum class DataType : uint8_t { TR_SCENE_DTYPES(TR_SCENE_ENUMERATOR) DATA_TYPE_NUM };
enum class AddressSpace : uint8_t { HOST, DEVICE };

/* `raw` is a tr_task_id. */
struct PTO2TaskId {
    uint64_t raw;

    static constexpr PTO2TaskId invalid() { return {TR_SCENE_NO_TASK}; }
    static constexpr PTO2TaskId make(uint8_t ring, uint32_t local) {
        return {uint64_t{ring} << 32 | local};
    }
    constexpr uint8_t ring() const { return uint8_t(raw >> 32); }
    constexpr uint32_t local() const { return uint32_t(raw); }
    constexpr bool is_valid() const { return !is_invalid(); }
    constexpr bool is_invalid() const { return *this == invalid(); }
    constexpr bool operator==(const PTO2TaskId &other) const { return raw == other.raw; }
    constexpr bool operator!=(const PTO2TaskId &other) const { return raw != other.raw; }
};

extern "C" {
#else
typedef uint8_t DataType, AddressSpace;
typedef struct PTO2TaskId {
    uint64_t raw;
} PTO2TaskId;
#endif

typedef struct PTOBufferHandle {
    uint64_t addr, size; /* in bytes */
} PTOBufferHandle;

typedef struct tr_scene_descriptor {
    PTOBufferHandle buffer;
    PTO2TaskId owner_task_id; /* the task that it was allocated for */
    uint64_t start_offset;    /* of the first element, in elements */
    int32_t version;
    uint32_t ndims;
    DataType dtype;
    bool manual_dep; /* its users follow its owner, and infer no other edge from it */
    bool is_contiguous;
    AddressSpace address_space;
    uint32_t shapes[TR_MAX_RANK];
    uint64_t extent_elem_cache; /* elements from the first to the last */
    uint32_t strides[TR_MAX_RANK];
    uint64_t scope;           /* as in tr_tensor */
    const char *allocated_at; /* the site that asked for its memory, if it has a scope */
} tr_scene_descriptor;

/* 0 and "UNKNOWN" for a value that is no dtype. */
TR_API __attribute__((const)) uint64_t tr_scene_dtype_size(DataType dtype);
TR_API const char *tr_scene_dtype_name(DataType dtype);

/* Describes the caller's memory. `strides` is NULL for row-major. */
TR_API void tr_scene_wrap(tr_scene_descriptor *t, const void *data, DataType dtype, uint32_t ndims,
                          const uint32_t *shapes, const uint32_t *strides, const char *site);

/* Each turns *t into a view of what it was. */
TR_API void tr_scene_box(tr_scene_descriptor *t, const uint32_t *shapes, const uint32_t *offsets,
                         const char *site);
TR_API void tr_scene_slice(tr_scene_descriptor *t, uint32_t dim, uint32_t begin, uint32_t end,
                           uint32_t step, const char *site);
TR_API void tr_scene_transpose(tr_scene_descriptor *t, uint32_t dim_a, uint32_t dim_b,
                               const char *site);
TR_API void tr_scene_permute(tr_scene_descriptor *t, const uint32_t *order, const char *site);
TR_API void tr_scene_reshape(tr_scene_descriptor *t, const uint32_t *shapes, uint32_t ndims,
                             const char *site);

#ifdef __cplusplus
}
#endif
#endif
