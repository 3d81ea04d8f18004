/* libtilerun_cuda.so: the calls into CUDA, and the resident kernel of the ready-made ops.
 *
 * A user's table has its own copy of CUDA's runtime. Both use the device's primary context, as
 * PyTorch does, so streams and memory pass between them. */
#define TR_DEV_THREADS 256 /* so that a task of attention makes one trip to memory */
#include <tilerun/device/ops.h>

#include <stdlib.h>

TR_DEV_TABLE(tr_cuda_ops, TR_DEV_OPS)

struct stream {
    int ordinal;
    cudaStream_t handle;
};

/* Makes the stream's device current, and leaves the thread with the one that it had. */
struct on_device {
    int own, before;
    explicit on_device(void *device) : own(((stream *)device)->ordinal), before(own) {
        cudaGetDevice(&before);
        cudaSetDevice(own);
    }
    ~on_device() {
        if (before != own)
            cudaSetDevice(before);
    }
};

static cudaStream_t handle_of(void *device) { return ((stream *)device)->handle; }

/* A blocking stream, whose work follows what was queued before it on the default stream. */
static int open_stream(void **device) {
    stream opened;
    cudaError_t error = cudaGetDevice(&opened.ordinal);
    if (error || (error = cudaStreamCreate(&opened.handle)))
        return error;
    if ((*device = malloc(sizeof opened))) {
        *(stream *)*device = opened;
        return cudaSuccess;
    }
    cudaStreamDestroy(opened.handle);
    return cudaErrorMemoryAllocation;
}

static void close_stream(void *device) {
    const on_device scope(device);
    cudaStreamDestroy(handle_of(device));
    free(device);
}

/* Going back to another device would make a context there. */
static void adopt(void *device) { cudaSetDevice(((stream *)device)->ordinal); }

static const char *describe(int error) { return cudaGetErrorString((cudaError_t)error); }

static int load(void *device, const tr_dev_table *table, tr_dev_capacity *capacity) {
    const on_device scope(device);
    int cooperates = 0;
    size_t unused;
    cudaError_t error =
        cudaDeviceGetAttribute(&cooperates, cudaDevAttrCooperativeLaunch, scope.own);
    if (!error)
        error = cudaDeviceGetAttribute(&capacity->units, cudaDevAttrMultiProcessorCount, scope.own);
    if (error || (error = cudaMemGetInfo(&unused, &capacity->memory_bytes)))
        return error;
    return cooperates ? table->prepare(&capacity->blocks_on_one_unit) : cudaErrorNotSupported;
}

static void *allocate(void *device, size_t bytes, bool is_pinned) {
    const on_device scope(device);
    void *memory;
    return (is_pinned ? cudaHostAlloc(&memory, bytes, cudaHostAllocMapped)
                      : cudaMalloc(&memory, bytes))
               ? NULL
               : memory;
}

static void release(void *device, void *memory, bool is_pinned) {
    const on_device scope(device);
    if (is_pinned)
        cudaFreeHost(memory);
    else
        cudaFree(memory);
}

static tr_dev_side side_of(void *device, const void *address) {
    const on_device scope(device);
    cudaPointerAttributes found;
    if (cudaPointerGetAttributes(&found, address))
        return TR_DEV_UNREACHABLE;
    if (found.type == cudaMemoryTypeDevice)
        return found.device == scope.own ? TR_DEV_ON_DEVICE : TR_DEV_UNREACHABLE;
    return found.type == cudaMemoryTypeManaged ? TR_DEV_ON_DEVICE : TR_DEV_ON_HOST;
}

static int copy(void *device, const tr_dev_rows *r) {
    const on_device scope(device);
    if (r->count == 1)
        return cudaMemcpyAsync(r->to, r->from, r->bytes, cudaMemcpyDefault, handle_of(device));
    return cudaMemcpy2DAsync(r->to, r->to_pitch, r->from, r->from_pitch, r->bytes, r->count,
                             cudaMemcpyDefault, handle_of(device));
}

static int zero(void *device, void *memory, size_t bytes) {
    const on_device scope(device);
    return cudaMemsetAsync(memory, 0, bytes, handle_of(device));
}

static int start(void *device, const tr_dev_table *table, const tr_dev_launch *launch) {
    const on_device scope(device);
    return table->launch(launch, handle_of(device));
}

static int query(void *device, bool *is_done) {
    const on_device scope(device);
    const cudaError_t error = cudaStreamQuery(handle_of(device));
    *is_done = error == cudaSuccess;
    return error == cudaErrorNotReady ? cudaSuccess : error;
}

static const tr_dev_driver driver = {open_stream, close_stream, adopt, describe, load,  allocate,
                                     release,     side_of,      copy,  zero,     start, query};

static const tr_dev_table with_driver = {TR_DEV_FORMAT,  false,        tr_dev_names,
                                         tr_dev_prepare, tr_dev_start, &driver};

extern "C" __attribute__((visibility("default"))) const tr_dev_table *const tr_cuda_module =
    &with_driver;
