/* What pto_orchestration_api.h forwards to. Each acts on the orchestration that this thread is
 * running, and leaves it as tr_scene_fail does if the call is refused. */
#ifndef TILERUN_SCENE_ORCHESTRATION_H
#define TILERUN_SCENE_ORCHESTRATION_H

#include <tilerun_scene/descriptor.h>
#include <tilerun_scene/host.h>

#ifdef __cplusplus
extern "C" {
#endif

#define TR_SCENE_MAX_ENTRY_TENSORS 256
#define TR_SCENE_MAX_ENTRY_SCALARS 128

/* A tensor for the runtime to allocate. */
typedef struct tr_scene_request {
    uint32_t shapes[TR_MAX_RANK], ndims;
    DataType dtype;
    bool manual_dep, has_initial_value;
    uint64_t initial_value; /* its low bytes fill each element */
} tr_scene_request;

/* In the order of simpler's TensorArgType. */
typedef enum tr_scene_tag {
    TR_SCENE_INPUT,
    TR_SCENE_NEW_OUTPUT,
    TR_SCENE_INOUT,
    TR_SCENE_OUTPUT,
    TR_SCENE_NO_DEP,
} tr_scene_tag;

typedef struct tr_scene_operand {
    const tr_scene_descriptor *tensor;
    const tr_scene_request *request; /* instead, for TR_SCENE_NEW_OUTPUT */
    tr_scene_tag tag;
} tr_scene_operand;

typedef struct tr_scene_predicate {
    const tr_scene_descriptor *tensor;
    const uint32_t *indices;
    uint32_t ndims;
    int op; /* simpler's PredicateOp; 0 for none */
    int64_t target;
} tr_scene_predicate;

typedef struct tr_scene_task {
    const tr_scene_operand *tensors;
    const uint64_t *scalars;
    const PTO2TaskId *after;
    int tensor_count, scalar_count, after_count;
    const char *error; /* what went wrong while it was put together, or NULL */
    tr_scene_predicate predicate;
    int blocks;
    bool sync_start, early_dispatch;
} tr_scene_task;

/* The descriptors of the new tensors last as long as their scope. */
typedef struct tr_scene_result {
    PTO2TaskId id;
    const tr_scene_descriptor *outputs;
    uint32_t output_count;
} tr_scene_result;

/* The cores of a cluster, and the func_id that leaves one of them idle. */
enum { TR_SCENE_CUBE, TR_SCENE_VECTOR_0, TR_SCENE_VECTOR_1, TR_SCENE_CORES };
#define TR_SCENE_NO_KERNEL (-1)

/* `func_ids` has one for each core of a cluster, or is NULL for a task that only orders others. */
TR_API tr_scene_result tr_scene_submit_task(const int32_t *func_ids, const tr_scene_task *task,
                                            const char *site);

/* Allocates the task's tensors, which must all be new outputs, and submits nothing. */
TR_API tr_scene_result tr_scene_allocate(const tr_scene_task *task, const char *site);

/* Calls body(user) in a scope of its own. Against other tasks, what it submits is ordered as one
 * task with the arguments of `boundary`, whose id this returns. */
TR_API PTO2TaskId tr_scene_submit_graph(const tr_scene_task *boundary, void (*body)(void *user),
                                        void *user, const char *site);

TR_API void tr_scene_begin_scope(bool is_manual, const char *site);
TR_API void tr_scene_end_scope(const char *site);

/* One element's bits, after the tasks that matter to it. */
TR_API uint64_t tr_scene_get(const tr_scene_descriptor *t, uint32_t ndims, const uint32_t *indices,
                             const char *site);
TR_API void tr_scene_set(const tr_scene_descriptor *t, uint32_t ndims, const uint32_t *indices,
                         uint64_t bits, const char *site);

/* Describes `bytes` of the caller's memory as the request would have been allocated. */
TR_API void tr_scene_place_request(tr_scene_descriptor *t, const tr_scene_request *request,
                                   void *data, uint64_t bytes, const char *site);

TR_API int tr_scene_clusters(void);

/* Fails the run, and returns. The orchestration is left at its next task or element. */
TR_API __attribute__((format(printf, 3, 4))) void tr_scene_fatal(int code, const char *site,
                                                                 const char *format, ...);
TR_API bool tr_scene_is_fatal(void);

TR_API __attribute__((format(printf, 3, 4))) void tr_scene_log(int level, const char *site,
                                                               const char *format, ...);

/* Each orchestration's library gets one from pto_orchestration_api.h, which calls its C++ entry.
 * `config` is its aicpu_orchestration_config, or NULL. */
typedef void tr_scene_function(void);
typedef void tr_scene_enter_function(tr_scene_function *entry, tr_scene_function *config,
                                     const tr_scene_descriptor *tensors, const tr_scene_args *args,
                                     const char *site);

#ifdef __cplusplus
}
#endif
#endif
