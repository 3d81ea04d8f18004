/* What the files of the host side share: a loaded scene, and one run of its orchestration. */
#ifndef TILERUN_SCENE_NATIVE_SCENE_H
#define TILERUN_SCENE_NATIVE_SCENE_H

#include <tilerun_scene/orchestration.h>

#include <setjmp.h>

/* ---- load.c ---- */

typedef struct scene_kernel {
    int func_id;
    tr_core core;
    char *name;
    void (*entry)(int64_t *args);
} scene_kernel;

struct tr_scene {
    char *function; /* the entry's name, which is also the site of what has no line */
    tr_scene_enter_function *enter;
    tr_scene_function *entry, *config;
    int kernel_count;
    scene_kernel kernels[]; /* by rising func_id */
};

/* NULL if there is none. */
const scene_kernel *scene_find_kernel(const tr_scene *scene, int func_id);

/* ---- descriptor.c ---- */

/* The view, checked against its buffer. */
tr_tensor descriptor_view(const tr_scene_descriptor *t, const char *site);

/* One element of it. */
tr_tensor descriptor_element(const tr_scene_descriptor *t, uint32_t ndims, const uint32_t *indices,
                             const char *site);

/* Sets the shape, the strides and what follows from them. */
void descriptor_set_layout(tr_scene_descriptor *t, const tr_tensor *view);

/* These refuse what is invalid or out of range. */
void descriptor_check_valid(const tr_tensor *view, const char *site);
tr_dtype descriptor_dtype(DataType dtype, const char *site);
tr_shape descriptor_shape(const uint32_t *sizes, uint32_t ndims, const char *site);

/* ---- call.c ---- */

/* What a task carries beside its tensors and scalars, for its kernels to make their `args` from. */
typedef struct parcel {
    struct parcel_head {
        const scene_kernel *kernels[TR_SCENE_CORES];
        int tensor_count;
    } head;
    struct parcel_buffer {
        uint64_t size, start_offset;
        DataType dtype;
    } buffers[TR_SCENE_MAX_TENSORS];
} parcel;

enum { PARCEL_ARGS = 2 };

/* Writes the task's last PARCEL_ARGS arguments. */
void parcel_pack(const parcel *p, tr_arg *args);

/* The kernel for one core of a cluster. */
tr_kernel parcel_kernel(const struct parcel_head *head, int core);

/* ---- run.c ---- */

/* The descriptors of one task's new tensors. */
typedef struct output_block {
    struct output_block *next;
    int depth;                  /* of its scope */
    struct output_block *outer; /* the newest of an outer scope */
    tr_scene_descriptor tensors[];
} output_block;

typedef struct id_list {
    tr_task_id *items;
    size_t count, capacity;
} id_list;

typedef struct scene_run {
    tr_runtime *rt;
    const tr_scene *scene;
    int log_level;
    tr_status status;
    jmp_buf exit;

    int depth;             /* of open scopes, the run's own included */
    int own_depth;         /* of those that the orchestration did not open, and so may not end */
    output_block *outputs; /* of open scopes, newest first */
    struct {
        output_block *oldest, *newest;
        int count;
    } retired;

    id_list after;         /* the edges of the task being submitted */
    tr_task_id graph_gate; /* in a graph: the task that all of its tasks follow; or 0 */
    id_list graph_tasks;   /* those so far */
} scene_run;

/* This thread's run. If it has failed, this leaves the orchestration instead. */
scene_run *run_continue(const char *site);

/* Leaves the orchestration unless a call of the runtime's has succeeded. */
void run_check(scene_run *run, tr_status status);
__attribute__((noreturn)) void run_out_of_memory(scene_run *run, const char *site);

/* Calls body(user) in a scope that it cannot end. */
void run_in_scope(scene_run *run, void (*body)(void *), void *user, const char *site);

/* Refuses a tensor whose scope has ended, which tr_submit would do in words of tilerun's API. */
void run_check_scope(const scene_run *run, const tr_scene_descriptor *t, const char *site);

/* Room for descriptors in the innermost scope; NULL for none. */
tr_scene_descriptor *run_new_descriptors(scene_run *run, int count, const char *site);

#endif
