/* What runs a scene: its compiled orchestration and kernels, on a tilerun runtime. */
#ifndef TILERUN_SCENE_HOST_H
#define TILERUN_SCENE_HOST_H

#include <tilerun/tilerun.h>

#ifdef __cplusplus
extern "C" {
#endif

/* One kernel of CALLABLE["incores"]. */
typedef struct tr_scene_kernel {
    int func_id;
    tr_core core;
    const char *name;    /* for messages and profiles */
    const char *library; /* the path of its shared object */
    const char *symbol;  /* NULL for kernel_entry */
} tr_scene_kernel;

typedef struct tr_scene tr_scene;

/* Loads an orchestration, whose entry is `function`, and its kernels. Texts are copied. On failure
 * it returns NULL and writes the cause to `why`. Any number of runtimes may share the result. */
TR_API tr_scene *tr_scene_load(const char *library, const char *function,
                               const tr_scene_kernel *kernels, int kernel_count, char *why,
                               size_t why_size);

/* Only after tr_close of each runtime that ran it, since those keep its names and sites. */
TR_API void tr_scene_free(tr_scene *scene);

/* A tensor of the caller's, or part of a window. */
typedef struct tr_scene_tensor {
    void *data;
    uint32_t dtype; /* a value of simpler's DataType */
    uint32_t rank;
    uint32_t shape[TR_MAX_RANK];
    uint32_t stride[TR_MAX_RANK]; /* in elements; all zero for row-major */
} tr_scene_tensor;

/* The numbers of Python's logging module. Messages of that level and above go to stderr. */
enum {
    TR_SCENE_DEBUG = 10,
    TR_SCENE_INFO = 20,
    TR_SCENE_TIMING = 25,
    TR_SCENE_WARN = 30,
    TR_SCENE_ERROR = 40,
};

typedef struct tr_scene_args {
    const tr_scene_tensor *tensors;
    const uint64_t *scalars;
    int tensor_count, scalar_count;
    int log_level; /* 0 for TR_SCENE_WARN */
} tr_scene_args;

/* Calls the orchestration, in a scope of its own. Its tasks are then submitted, not finished:
 * follow with tr_wait. Errors stick as a refused call's do, so tr_wait and tr_error report them. */
TR_API tr_status tr_scene_submit(tr_runtime *rt, const tr_scene *scene, const tr_scene_args *args);

#ifdef __cplusplus
}
#endif
#endif
