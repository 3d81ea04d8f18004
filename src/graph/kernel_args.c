/* How a kernel reads its arguments, and learns its place in its task. */
#include "graph/graph.h"

#include <tilerun/binding.h>

__attribute__((noreturn, cold)) static void wrong_argument(tr_ctx *k, int index,
                                                           const char *wanted) {
    if (index < 0 || index >= k->call->arg_count)
        tr_fail(k, "it asked for argument %d, but the task has %d", index, k->call->arg_count);
    tr_fail(k, "it asked for argument %d as %s, but the task passed %s", index, wanted,
            kind_name(arg_kind(&k->call->args[index])));
}

static const call_arg *value_of_kind(tr_ctx *k, int index, tr_arg_kind kind) {
    if ((unsigned)index >= k->call->arg_count || arg_kind(&k->call->args[index]) != kind)
        wrong_argument(k, index, kind_name(kind));
    return &k->call->args[index];
}

const tr_tensor *tr_arg_tensor(tr_ctx *k, int index) {
    if ((unsigned)index >= k->call->arg_count || !kind_is_tensor(arg_kind(&k->call->args[index])))
        wrong_argument(k, index, "a tensor");
    const call_arg *arg = &k->call->args[index];
    const layout *l = arg_layout(arg);
    if (k->views[index].layout_serial != l->serial) {
        k->views[index].layout_serial = l->serial;
        k->views[index].tensor = l->view;
    }
    k->views[index].tensor.data = arg->as.ptr;
    return &k->views[index].tensor;
}

int64_t tr_arg_i64(tr_ctx *k, int index) { return value_of_kind(k, index, TR_ARG_I64)->as.i64; }
double tr_arg_f64(tr_ctx *k, int index) { return value_of_kind(k, index, TR_ARG_F64)->as.f64; }
void *tr_arg_ptr(tr_ctx *k, int index) { return value_of_kind(k, index, TR_ARG_PTR)->as.ptr; }

const void *tr_arg_bytes(tr_ctx *k, int index, size_t size) {
    const call_arg *arg = value_of_kind(k, index, TR_ARG_BYTES);
    if (arg->as.bytes.size != size)
        tr_fail(k, "it asked for %zu bytes of argument %d, but the task passed %u", size, index,
                arg->as.bytes.size);
    return (const char *)k->call + arg->as.bytes.offset;
}

tr_arg_kind local_arg_kind(tr_ctx *k, int index) { return arg_kind(&k->call->args[index]); }

int tr_arg_count(tr_ctx *k) { return k->call->arg_count; }
int tr_block(tr_ctx *k) { return k->block / call_kernels_per_block(k->call); }
int tr_block_count(tr_ctx *k) { return k->call->blocks / call_kernels_per_block(k->call); }

int tr_lane(tr_ctx *k) {
    const mix *m = call_mix(k->call);
    return m && mix_vector_count(m) == 2 && k->block % m->count == m->count - 1;
}

void **tr_kernel_slot(void) { return current_executor ? &current_executor->running->slot : NULL; }

tr_task_id tr_this_task(tr_ctx *k) {
    tr_runtime *rt = k->executor->rt;
    if (k->executor == &rt->direct.executor) /* not published, and this is the submitter */
        return rt->ring.head;
    /* Relaxed: the lap is fixed while the task runs. */
    uint64_t gate = atomic_load_explicit(&k->task->gate, memory_order_relaxed);
    return id_at(gate >> GATE_LAP_SHIFT, (uint32_t)(k->task - rt->ring.slots));
}
