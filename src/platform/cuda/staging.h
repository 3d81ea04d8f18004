/* Copies of host tensors on the device, for the length of a launch.
 *
 * Views whose spans overlap share a stretch of one mirror, at their own distances, so kernels see
 * the same strides and the same aliasing. Only a view's own bytes are read or written on the host,
 * since the bytes between its rows may be the submitter's. */
#ifndef TILERUN_PLATFORM_CUDA_STAGING_H
#define TILERUN_PLATFORM_CUDA_STAGING_H

#include "graph/call.h"
#include "platform/cuda/gpu.h"
#include "profile/catalogue.h"

#define NOT_STAGED (UINT32_MAX - 1)
#define KNOWN_PAGES 256

/* Each includes the one before. A tr_nodep view is shared with the host even during a launch. */
typedef enum view_use { USE_READ, USE_WRITTEN, USE_SHARED, VIEW_USES } view_use;

typedef struct staged_view {
    char *low;
    const footprint *bytes;
    size_t offset; /* of `low`, in the mirror */
    view_use use;
} staged_view;

/* Zeroed is empty. */
typedef struct staging {
    catalogue keys; /* numbered as the views are */
    VECTOR(staged_view) views;
    VECTOR(staged_view *) in_order; /* of their offsets, once placed */
    size_t starts[VIEW_USES + 1];   /* the mirror has the stretches of each use in turn */
    gpu_twin mirror;
    uintptr_t known_pages[KNOWN_PAGES]; /* a page above its side */
    bool met_unreachable;
} staging;

static inline view_use use_of_kind(tr_arg_kind kind) {
    return kind == TR_ARG_NODEP ? USE_SHARED : kind_writes(kind) ? USE_WRITTEN : USE_READ;
}

/* Forgets the views, and keeps the memory. */
void staging_clear(staging *s);
void staging_destroy(staging *s, gpu *g);

/* Returns the view's number; NOT_STAGED if it needs no copy; or NOT_CATALOGUED for want of memory,
 * or if it sets `met_unreachable`. Its layout must last as long as it is staged. */
uint32_t staging_add(staging *s, gpu *g, const call_arg *view, view_use use);

/* Once all are added. False means that there is no memory. */
bool staging_place(staging *s, gpu *g);

/* After that: where the device has a view's first element, and where the host has a byte that the
 * device calls `address`. Anything that is not staged has one address. */
int64_t staging_device_address(const staging *s, const call_arg *view, uint32_t number);
const void *staging_host_address(const staging *s, const void *address);

/* Around a launch: the first two queue copies, and the third follows gpu_finish(). While a task
 * waits for a counter, the host may be filling its successors' tensors before it raises that. */
void staging_upload(staging *s, gpu *g);
void staging_download(staging *s, gpu *g);
void staging_write_back(const staging *s, bool any_task_waits);

#endif
