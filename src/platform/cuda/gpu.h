/* A stream on the device, and memory for it. One thread uses a stream at a time. */
#ifndef TILERUN_PLATFORM_CUDA_GPU_H
#define TILERUN_PLATFORM_CUDA_GPU_H

#include <tilerun/device/program.h>

/* cudaMalloc's. A staged copy keeps its address modulo this. */
#define GPU_ALIGNMENT 256

typedef struct gpu {
    const tr_dev_driver *driver;
    void *stream;
    const struct store *store; /* for the stream that launches */
    int error; /* the first since gpu_finish(), after which nothing more is queued */
} gpu;

/* Zeroed is empty. */
typedef struct gpu_buffer {
    char *memory;
    size_t bytes;
    bool is_pinned;
} gpu_buffer;

/* Device memory, and the host's image of it. */
typedef struct gpu_twin {
    gpu_buffer device, host;
} gpu_twin;

/* Growing loses the contents. False means that there is no memory. */
bool gpu_reserve(gpu *g, gpu_buffer *b, size_t bytes);
bool gpu_reserve_pinned(gpu *g, gpu_buffer *b, size_t bytes);
bool gpu_reserve_twin(gpu *g, gpu_twin *t, size_t bytes);
void gpu_release(gpu *g, gpu_buffer *b);
void gpu_release_twin(gpu *g, gpu_twin *t);

/* These only queue their work. */
void gpu_copy(gpu *g, void *to, const void *from, size_t bytes);
void gpu_copy_rows(gpu *g, tr_dev_rows rows);
void gpu_zero(gpu *g, void *memory, size_t bytes);
void gpu_launch(gpu *g, const tr_dev_table *table, const tr_dev_launch *launch);

/* Waits for it all, calling `meanwhile` (or NULL) now and then. Returns NULL, or what went wrong.
 */
const char *gpu_finish(gpu *g, void (*meanwhile)(void *), void *argument);

#endif
