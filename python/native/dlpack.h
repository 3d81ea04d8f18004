/* The part of DLPack's binary interface, major version 1, that a reader needs. Distributions'
 * copies of its header predate read-only tensors and the table of C functions. */
#ifndef TILERUN_PYTHON_DLPACK_H
#define TILERUN_PYTHON_DLPACK_H

#include <stdint.h>

enum { DL_CPU = 1, DL_CUDA, DL_CUDA_HOST, DL_CUDA_MANAGED = 13 };
enum { DL_LEGACY_STREAM = 1 }; /* CUDA's default stream */
enum { DL_INT, DL_UINT, DL_FLOAT, DL_BFLOAT = 4, DL_BOOL = 6 };
enum { DL_READ_ONLY = 1 };

/* A "dltensor" capsule points at something that starts with one of these. */
typedef struct dl_tensor {
    void *data;
    int32_t device_type, device_id, rank;
    uint8_t type_code, bits;
    uint16_t lanes;
    const int64_t *shape, *strides; /* in elements; no strides means row-major */
    uint64_t byte_offset;
} dl_tensor;

/* In a "dltensor_versioned" capsule. */
typedef struct dl_versioned {
    uint32_t major, minor;
    void *context, *deleter;
    uint64_t flags;
    dl_tensor tensor;
} dl_versioned;

/* In a type's "dlpack_exchange_api" capsule. */
typedef struct dl_exchange {
    uint32_t major, minor;
    void *older, *allocate, *export_owned, *import_owned;
    int (*describe)(void *object, dl_tensor *out); /* may be NULL */
} dl_exchange;

#endif
