/* Turns an orchestration's tasks, graphs and single elements into calls of the runtime. */
#include "scene.h"

#include <stdlib.h>
#include <string.h>

/* What alloc_tensors returns: valid to simpler's code, and no edge to tilerun. */
#define ALLOCATION_ID 0

/* ---- New tensors ---- */

static void describe_request(tr_scene_descriptor *t, const tr_scene_request *request, void *data,
                             const char *site) {
    tr_scene_wrap(t, data, request->dtype, request->ndims, request->shapes, NULL, site);
    t->manual_dep = request->manual_dep;
}

static void prefill(const tr_scene_request *request, char *data, uint64_t bytes) {
    const size_t size = tr_scene_dtype_size(request->dtype);
    if (!request->has_initial_value || bytes < size)
        return;
    memcpy(data, &request->initial_value, size);
    for (uint64_t done = size; done < bytes; done *= 2)
        memcpy(data + done, data, done < bytes - done ? done : bytes - done);
}

void tr_scene_place_request(tr_scene_descriptor *t, const tr_scene_request *request, void *data,
                            uint64_t bytes, const char *site) {
    describe_request(t, request, data, site);
    t->buffer.size = bytes;
    prefill(request, data, bytes);
}

static void allocate(scene_run *run, tr_scene_descriptor *t, const tr_scene_request *request,
                     const char *site) {
    const tr_tensor view = tr_new(run->rt, descriptor_dtype(request->dtype, site),
                                  descriptor_shape(request->shapes, request->ndims, site));
    descriptor_check_valid(&view, site);
    describe_request(t, request, view.data, site);
    t->scope = view.scope;
    t->allocated_at = site;
    t->owner_task_id.raw = ALLOCATION_ID;
    prefill(request, view.data, t->buffer.size);
}

/* Returns their descriptors, in the order of the arguments. */
static tr_scene_descriptor *allocate_outputs(scene_run *run, const tr_scene_task *task,
                                             uint32_t *count, const char *site) {
    *count = 0;
    for (int i = 0; i < task->tensor_count; i++)
        *count += task->tensors[i].tag == TR_SCENE_NEW_OUTPUT;
    tr_scene_descriptor *outputs = run_new_descriptors(run, (int)*count, site);
    for (int i = 0, made = 0; i < task->tensor_count; i++)
        if (task->tensors[i].tag == TR_SCENE_NEW_OUTPUT)
            allocate(run, &outputs[made++], task->tensors[i].request, site);
    return outputs;
}

static scene_run *accept_task(const tr_scene_task *task, const char *site) {
    scene_run *run = run_continue(site);
    if (task->error)
        tr_scene_fail(site, "%s", task->error);
    return run;
}

tr_scene_result tr_scene_allocate(const tr_scene_task *task, const char *site) {
    scene_run *run = accept_task(task, site);
    tr_scene_result result = {.id = {ALLOCATION_ID}};
    result.outputs = allocate_outputs(run, task, &result.output_count, site);
    if (task->scalar_count > 0 || task->tensor_count == 0 ||
        result.output_count != (uint32_t)task->tensor_count)
        tr_scene_fail(site, "alloc_tensors takes one TensorCreateInfo or more, and nothing else");
    return result;
}

/* ---- Edges ---- */

static void push_id(scene_run *run, id_list *list, tr_task_id id, const char *site) {
    if (list->count == list->capacity) {
        const size_t capacity = 2 * list->capacity + 16;
        tr_task_id *items = realloc(list->items, capacity * sizeof *items);
        if (!items)
            run_out_of_memory(run, site);
        list->items = items;
        list->capacity = capacity;
    }
    list->items[list->count++] = id;
}

static void follow(scene_run *run, tr_task_id id, const char *site) {
    if (id != ALLOCATION_ID && id != TR_SCENE_NO_TASK)
        push_id(run, &run->after, id, site);
}

static void follow_explicit_edges(scene_run *run, const tr_scene_task *task, const char *site) {
    if (task->after_count < 0 || (task->after_count > 0 && !task->after))
        tr_scene_fail(site, "set_dependencies was given no list of %d ids", task->after_count);
    for (int i = 0; i < task->after_count; i++) {
        if (task->after[i].raw == TR_SCENE_NO_TASK)
            tr_scene_fail(site, "dependency %d is PTO2TaskId::invalid()", i);
        follow(run, task->after[i].raw, site);
    }
}

/* A tensor that infers no edges still follows the task that it was allocated for. */
static tr_arg tensor_argument(scene_run *run, tr_scene_tag tag, const tr_scene_descriptor *t,
                              tr_tensor *view, const char *site) {
    run_check_scope(run, t, site);
    *view = descriptor_view(t, site);
    if (tag == TR_SCENE_NO_DEP || (t->manual_dep && tag != TR_SCENE_NEW_OUTPUT)) {
        follow(run, t->owner_task_id.raw, site);
        return tr_nodep(view);
    }
    return tag == TR_SCENE_INPUT   ? tr_in(view)
           : tag == TR_SCENE_INOUT ? tr_inout(view)
                                   : tr_out(view);
}

/* Submits the task behind the edges gathered so far. */
static tr_task_id submit(scene_run *run, tr_task task, const char *site) {
    tr_task_id id;
    follow(run, run->graph_gate, site);
    task.id = &id;
    task.after = run->after.items;
    task.after_count = (int)run->after.count;
    run->after.count = 0;
    run_check(run, tr_submit_at(run->rt, &task, site));
    if (run->graph_gate)
        push_id(run, &run->graph_tasks, id, site);
    return id;
}

/* ---- Tasks ---- */

static const scene_kernel *kernel_for(const scene_run *run, int core, int func_id,
                                      const char *site) {
    static const char *const kinds[] = {[TR_VECTOR] = "aiv", [TR_CUBE] = "aic"};
    const tr_core wanted = core == TR_SCENE_CUBE ? TR_CUBE : TR_VECTOR;
    const scene_kernel *kernel = scene_find_kernel(run->scene, func_id);
    if (!kernel)
        tr_scene_fail(site, "the scene has no kernel with func_id %d", func_id);
    if (kernel->core != wanted)
        tr_scene_fail(site, "kernel \"%s\" (func_id %d) is built for %s, but submitted to %s",
                      kernel->name, func_id, kinds[kernel->core], kinds[wanted]);
    return kernel;
}

/* What a tr_task points at. */
typedef struct task_parts {
    parcel parcel;
    tr_kernel kernels[TR_SCENE_CORES];
    tr_mix mix;
    tr_tensor views[TR_SCENE_MAX_TENSORS], element;
    tr_arg args[TR_SCENE_MAX_TENSORS + TR_SCENE_MAX_SCALARS + PARCEL_ARGS];
    tr_predicate when;
} task_parts;

static void choose_kernels(const scene_run *run, const int32_t *func_ids, tr_task *spec,
                           task_parts *parts, const char *site) {
    int count = 0, vectors = 0;
    parts->mix = (tr_mix){0};
    for (int core = 0; core < TR_SCENE_CORES; core++) {
        if (func_ids[core] == TR_SCENE_NO_KERNEL)
            continue;
        parts->parcel.head.kernels[core] = kernel_for(run, core, func_ids[core], site);
        parts->kernels[count] = parcel_kernel(&parts->parcel.head, core);
        *(core == TR_SCENE_CUBE ? &parts->mix.cube : &parts->mix.vector[vectors++]) =
            &parts->kernels[count++];
    }
    if (count == 0)
        tr_scene_fail(site, "the task has no kernel; rt_submit_dummy_task submits such a task");
    if (count == 1)
        spec->kernel = parts->kernels;
    else
        spec->mix = &parts->mix;
}

static void add_predicate(const tr_scene_predicate *p, tr_task *spec, task_parts *parts,
                          const char *site) {
    static const tr_compare compares[] = {TR_EQ, TR_NE, TR_GT, TR_LT, TR_GE, TR_LE};
    if (!p->tensor || (size_t)p->op > sizeof compares / sizeof *compares)
        tr_scene_fail(site, "the predicate needs a tensor and a PredicateOp");
    parts->element = descriptor_element(p->tensor, p->ndims, p->indices, site);
    parts->when = (tr_predicate){&parts->element, compares[p->op - 1], p->target};
    spec->when = &parts->when;
}

static int add_arguments(scene_run *run, const tr_scene_task *task,
                         const tr_scene_descriptor *outputs, task_parts *parts, const char *site) {
    int count = 0;
    for (; count < task->tensor_count; count++) {
        const tr_scene_operand *operand = &task->tensors[count];
        const tr_scene_descriptor *t =
            operand->tag == TR_SCENE_NEW_OUTPUT ? outputs++ : operand->tensor;
        parts->args[count] = tensor_argument(run, operand->tag, t, &parts->views[count], site);
        if (operand->tag == TR_SCENE_NEW_OUTPUT && operand->request->has_initial_value)
            parts->args[count].kind = TR_ARG_INOUT;
        parts->parcel.buffers[count] =
            (struct parcel_buffer){t->buffer.size, t->start_offset, t->dtype};
    }
    for (int i = 0; i < task->scalar_count; i++)
        parts->args[count++] = tr_i64((int64_t)task->scalars[i]);
    parcel_pack(&parts->parcel, &parts->args[count]);
    return count + PARCEL_ARGS;
}

tr_scene_result tr_scene_submit_task(const int32_t *func_ids, const tr_scene_task *task,
                                     const char *site) {
    scene_run *run = accept_task(task, site);
    if (task->blocks < 1)
        tr_scene_fail(site, "block_num is %d, but must be 1 or more", task->blocks);
    task_parts parts;
    parts.parcel.head = (struct parcel_head){.tensor_count = task->tensor_count};
    tr_task spec = {.args = parts.args};
    if (func_ids) {
        choose_kernels(run, func_ids, &spec, &parts, site);
        spec.blocks = task->blocks;
        spec.sync_start = task->sync_start && task->blocks > 1;
        spec.early_dispatch = task->early_dispatch;
    }
    if (task->predicate.op)
        add_predicate(&task->predicate, &spec, &parts, site);
    follow_explicit_edges(run, task, site);

    uint32_t output_count;
    tr_scene_descriptor *outputs = allocate_outputs(run, task, &output_count, site);
    spec.arg_count = add_arguments(run, task, outputs, &parts, site);
    const PTO2TaskId id = {submit(run, spec, site)};
    for (uint32_t i = 0; i < output_count; i++)
        outputs[i].owner_task_id = id;
    return (tr_scene_result){id, outputs, output_count};
}

/* ---- Graphs ---- */

/* A task with no kernel and the graph's tensors; or a chain of them, if one cannot hold them all.
 */
static tr_task_id submit_boundary(scene_run *run, const tr_scene_task *boundary, const char *site) {
    tr_tensor views[TR_MAX_ARGS];
    tr_arg args[TR_MAX_ARGS];
    tr_task spec = {.args = args};
    for (int i = 0; i < boundary->tensor_count; i++) {
        const tr_scene_operand *operand = &boundary->tensors[i];
        if (operand->tag == TR_SCENE_NEW_OUTPUT)
            tr_scene_fail(site, "a graph takes no TensorCreateInfo; use alloc_tensors first");
        if (spec.arg_count == TR_MAX_ARGS) {
            follow(run, submit(run, spec, site), site);
            spec.arg_count = 0;
        }
        args[spec.arg_count] =
            tensor_argument(run, operand->tag, operand->tensor, &views[spec.arg_count], site);
        spec.arg_count++;
    }
    return submit(run, spec, site);
}

PTO2TaskId tr_scene_submit_graph(const tr_scene_task *boundary, void (*body)(void *user),
                                 void *user, const char *site) {
    scene_run *run = accept_task(boundary, site);
    if (boundary->predicate.op)
        tr_scene_fail(site, "a graph takes no predicate; give it to the graph's tasks");
    const tr_task_id outer_gate = run->graph_gate;
    const size_t first = run->graph_tasks.count;
    follow_explicit_edges(run, boundary, site);
    run->graph_gate = submit_boundary(run, boundary, site);
    run_in_scope(run, body, user, site);

    follow(run, run->graph_gate, site);
    while (run->graph_tasks.count > first)
        follow(run, run->graph_tasks.items[--run->graph_tasks.count], site);
    run->graph_gate = outer_gate;
    return (PTO2TaskId){submit_boundary(run, boundary, site)};
}

/* ---- Single elements ---- */

uint64_t tr_scene_get(const tr_scene_descriptor *t, uint32_t ndims, const uint32_t *indices,
                      const char *site) {
    scene_run *run = run_continue(site);
    run_check_scope(run, t, site);
    const tr_tensor element = descriptor_element(t, ndims, indices, site);
    uint64_t bits = 0;
    run_check(run, tr_read(run->rt, &element, &bits));
    return bits;
}

void tr_scene_set(const tr_scene_descriptor *t, uint32_t ndims, const uint32_t *indices,
                  uint64_t bits, const char *site) {
    scene_run *run = run_continue(site);
    run_check_scope(run, t, site);
    const tr_tensor element = descriptor_element(t, ndims, indices, site);
    run_check(run, tr_write(run->rt, &element, &bits));
}
