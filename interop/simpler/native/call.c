/* Calls a kernel_entry with the `args` that simpler would give it. */
#include "scene.h"

#include <stddef.h>
#include <tilerun/binding.h>

_Static_assert(sizeof(((parcel *)0)->buffers) <= TR_MAX_STRUCT_BYTES, "they are one argument");

static size_t buffer_bytes(int tensor_count) {
    return (size_t)tensor_count * sizeof(struct parcel_buffer);
}

void parcel_pack(const parcel *p, tr_arg *args) {
    args[0] = tr_bytes(p->buffers, buffer_bytes(p->head.tensor_count));
    args[1] = tr_struct(&p->head);
}

static void describe(tr_scene_descriptor *t, const tr_tensor *view, const struct parcel_buffer *b) {
    const uint64_t offset_bytes = b->start_offset * (uint64_t)tr_dtype_size(view->dtype);
    *t = (tr_scene_descriptor){.buffer = {(uintptr_t)view->data - offset_bytes, b->size},
                               .owner_task_id = {TR_SCENE_NO_TASK},
                               .start_offset = b->start_offset,
                               .dtype = b->dtype};
    descriptor_set_layout(t, view);
}

static void call_entry(tr_ctx *k, int core) {
    const int count = tr_arg_count(k) - PARCEL_ARGS;
    const struct parcel_head *head = tr_arg_struct(k, count + 1, struct parcel_head);
    const struct parcel_buffer *buffers = tr_arg_bytes(k, count, buffer_bytes(head->tensor_count));
    const tr_scene_place place = {tr_block(k), tr_block_count(k), core == TR_SCENE_VECTOR_1};

    tr_scene_descriptor tensors[TR_SCENE_MAX_TENSORS];
    tr_allocation allocations[TR_SCENE_MAX_TENSORS];
    int64_t args[TR_SCENE_PLACE_INDEX + 1] = {[TR_SCENE_PLACE_INDEX] = (intptr_t)&place};
    for (int i = 0; i < head->tensor_count; i++) {
        describe(&tensors[i], tr_arg_tensor(k, i), &buffers[i]);
        args[i] = (intptr_t)&tensors[i];
        allocations[i] = (tr_allocation){(void *)tensors[i].buffer.addr, buffers[i].size};
    }
    tr_check_as_device(k, allocations, head->tensor_count);
    for (int i = head->tensor_count; i < count; i++)
        args[i] = tr_arg_i64(k, i);

    const tr_kernel kernel = parcel_kernel(head, core);
    tr_scene_call call = {.k = k,
                          .kernel = &kernel,
                          .args = args,
                          .tensors = tensors,
                          .tensor_count = head->tensor_count};
    *tr_kernel_slot() = &call;
    head->kernels[core]->entry(args);
    *tr_kernel_slot() = NULL;
}

/* The kernels of a MIX task share its arguments, so each needs a function of its own. */
static void on_cube(tr_ctx *k) { call_entry(k, TR_SCENE_CUBE); }
static void on_vector_0(tr_ctx *k) { call_entry(k, TR_SCENE_VECTOR_0); }
static void on_vector_1(tr_ctx *k) { call_entry(k, TR_SCENE_VECTOR_1); }

tr_kernel parcel_kernel(const struct parcel_head *head, int core) {
    static void (*const functions[TR_SCENE_CORES])(tr_ctx *) = {on_cube, on_vector_0, on_vector_1};
    const scene_kernel *kernel = head->kernels[core];
    return (tr_kernel){
        .name = kernel->name, .fn = functions[core], .core = kernel->core, .manual_sync = true};
}

tr_scene_call *tr_scene_running(void) {
    void **slot = tr_kernel_slot();
    return slot ? *slot : NULL;
}

int tr_scene_argument_at(const tr_scene_call *call, const void *address) {
    for (int i = 0; i < call->tensor_count; i++) {
        const tr_tensor *view = tr_arg_tensor(call->k, i);
        const uint64_t bytes =
            call->tensors[i].extent_elem_cache * (uint64_t)tr_dtype_size(view->dtype);
        if ((uintptr_t)address - (uintptr_t)view->data < bytes)
            return i;
    }
    return -1;
}
