/* Checks a task as the user wrote it, and packs it into a call. */
#include "graph/graph.h"
#include "tensor/view.h"

#include <inttypes.h>
#include <string.h>

static inline const tr_kernel *first_kernel(const tr_task *spec) {
    return !spec->mix ? spec->kernel : spec->mix->cube ? spec->mix->cube : spec->mix->vector[0];
}

static void describe_task(const tr_task *spec, const char *site, message *m) {
    const tr_kernel *kernel = first_kernel(spec);
    if (kernel)
        message_add(m, "%s: kernel \"%s\": ", site, kernel_name(kernel->name));
    else
        message_add(m, "%s: ", site);
}

tr_status graph_refuse_task(tr_runtime *rt, const tr_task *spec, const char *site, tr_status status,
                            const char *format, ...) {
    message m = {0};
    describe_task(spec, site, &m);
    va_list args;
    va_start(args, format);
    message_add_list(&m, format, args);
    va_end(args);
    return graph_refuse(rt, status, "%s", m.text);
}

tr_status graph_check_tensor(tr_runtime *rt, const tr_tensor *t, const char *what) {
    char why[256];
    if (!t)
        return graph_refuse(rt, TR_ERR_ARGUMENT, "%s is a NULL tensor", what);
    if (!tr_valid(t, why, sizeof why))
        return graph_refuse(rt, t->fault == FAULT_NO_MEMORY ? TR_ERR_MEMORY : TR_ERR_ARGUMENT,
                            "%s is an invalid tensor: %s", what, why);
    if (t->scope && !scope_is_open(rt, t->scope))
        return graph_refuse(rt, TR_ERR_SCOPE,
                            "%s is from a scope that has ended, a closed domain, or another "
                            "runtime; make it with tr_new in a scope that stays open",
                            what);
    return TR_OK;
}

__attribute__((cold, noinline)) static tr_status refuse_tensor(tr_runtime *rt, const tr_task *spec,
                                                               const char *site, const tr_tensor *t,
                                                               int index) {
    message what = {0};
    describe_task(spec, site, &what);
    if (index < spec->arg_count)
        message_add(&what, "argument %d", index);
    else
        message_add(&what, "the predicate's element");
    tr_status status = graph_check_tensor(rt, t, what.text);
    return status ? status : graph_refuse(rt, TR_ERR_MEMORY, "%s: out of memory", what.text);
}

/* Checks a view in full, and remembers its layout for the next task's argument in that position. */
static bool encode_new_tensor(tr_runtime *rt, layout_table *layouts, tr_arg arg, size_t index,
                              call *c) {
    const tr_tensor *t = arg.as.tensor;
    const layout *l = t ? layout_of(layouts, t) : NULL;
    if (!l || (t->scope && !scope_is_open(rt, t->scope)))
        return false;
    layouts->recent[index] = l;
    c->args[index] = tensor_arg(arg.kind, t->data, l);
    return true;
}

/* Most arguments are laid out as in the task before, and from the innermost scope or none. */
static inline bool encode_usual_tensor(tr_runtime *rt, const layout *recent, tr_arg arg,
                                       call_arg *to) {
    const tr_tensor *t = arg.as.tensor;
    if (!t || !recent || !layout_fits(recent, t) || !t->data ||
        (t->scope && t->scope != innermost_scope(rt)->serial &&
         t->scope != rt->scopes.items[0].serial))
        return false;
    *to = tensor_arg(arg.kind, t->data, recent);
    return true;
}

static inline bool args_are_readable(const tr_task *spec) {
    return (unsigned)spec->arg_count <= TR_MAX_ARGS && (spec->args || spec->arg_count == 0);
}

static inline size_t size_without_structs(const tr_task *spec) {
    return sizeof(call) + sizeof(call_arg) * ((size_t)spec->arg_count + (spec->when ? 2 : 0));
}

size_t encoded_size(const tr_task *spec) {
    if (!args_are_readable(spec))
        return 0;
    size_t size = size_without_structs(spec) + (spec->mix ? sizeof(mix) : 0);
    for (int i = 0; i < spec->arg_count; i++)
        if (spec->args[i].kind == TR_ARG_BYTES)
            size += round_up(MIN(spec->args[i].size, TR_MAX_STRUCT_BYTES), CALL_ALIGNMENT);
    return size;
}

static inline tr_status check_fields(tr_runtime *rt, const tr_task *spec, const char *site) {
    if (!args_are_readable(spec))
        return graph_refuse_task(rt, spec, site, TR_ERR_ARGUMENT,
                                 "args must point at 0 to %d arguments, and arg_count is %d",
                                 TR_MAX_ARGS, spec->arg_count);
    if (spec->kernel && (!spec->kernel->fn || (unsigned)spec->kernel->core > TR_CUBE))
        return graph_refuse_task(rt, spec, site, TR_ERR_ARGUMENT,
                                 "it needs a function, and TR_VECTOR or TR_CUBE as its core");
    if (spec->blocks < 0)
        return graph_refuse_task(rt, spec, site, TR_ERR_ARGUMENT, "it has %d blocks", spec->blocks);
    return TR_OK;
}

OFF_PATH static tr_status encode_predicate(tr_runtime *rt, layout_table *layouts,
                                           const tr_task *spec, const char *site, call *c) {
    const tr_predicate *when = spec->when;
    if (!encode_new_tensor(rt, layouts, tr_in(when->element), c->arg_count, c))
        return refuse_tensor(rt, spec, site, when->element, spec->arg_count);
    if (tr_element_count(when->element) != 1)
        return graph_refuse_task(rt, spec, site, TR_ERR_ARGUMENT,
                                 "the predicate's view has %" PRId64 " elements; slice it to one",
                                 tr_element_count(when->element));
    if (!compare_is_valid(when->compare))
        return graph_refuse_task(rt, spec, site, TR_ERR_ARGUMENT,
                                 "the predicate's %d is not a tr_compare", (int)when->compare);
    c->flags |= CALL_HAS_PREDICATE;
    c->args[c->arg_count + 1] = predicate_value_arg(when->compare, when->value);
    return TR_OK;
}

/* Appends a struct to the call if there is room, and counts its size either way. */
static tr_status encode_struct(tr_runtime *rt, const tr_task *spec, int index, call *c,
                               size_t room) {
    const tr_arg *arg = &spec->args[index];
    if (arg->size > TR_MAX_STRUCT_BYTES || !arg->as.ptr)
        return graph_refuse_task(rt, spec, c->site, TR_ERR_ARGUMENT,
                                 "argument %d must point at %d bytes or fewer, and has %u", index,
                                 TR_MAX_STRUCT_BYTES, arg->size);
    size_t offset = call_bytes(c);
    c->args[index] = (call_arg){.as.bytes = {(uint32_t)offset, arg->size}, .tag = TR_ARG_BYTES};
    c->units += (uint16_t)(round_up(arg->size, CALL_ALIGNMENT) / CALL_ALIGNMENT);
    if (call_bytes(c) <= room)
        memcpy((char *)c + offset, arg->as.ptr, arg->size);
    return TR_OK;
}

/* Appends the kernels likewise. */
OFF_PATH static tr_status encode_mix(tr_runtime *rt, const tr_task *spec, call *c, size_t room) {
    const tr_kernel *given[MAX_MIX_KERNELS] = {spec->mix->cube, spec->mix->vector[0],
                                               spec->mix->vector[1]};
    mix m = {0};
    bool is_sound = !spec->kernel && given[1];
    for (int i = 0; i < MAX_MIX_KERNELS; i++) {
        if (!given[i])
            continue;
        m.kernels[m.count++] = *given[i];
        is_sound &= given[i]->fn && given[i]->core == (i == 0 ? TR_CUBE : TR_VECTOR);
    }
    if (!is_sound || m.count < 2)
        return graph_refuse_task(rt, spec, c->site, TR_ERR_ARGUMENT,
                                 "a MIX task has no .kernel, but a TR_CUBE kernel and one or two "
                                 "TR_VECTOR kernels, or two of those alone");
    if (c->blocks > INT32_MAX / MAX_MIX_KERNELS)
        return graph_refuse_task(rt, spec, c->site, TR_ERR_ARGUMENT, "it has too many blocks");
    c->fn = m.kernels[0].fn;
    c->name = m.kernels[0].name;
    c->blocks *= m.count;
    c->flags |= CALL_MIX;
    c->units += sizeof m / CALL_ALIGNMENT;
    if (call_bytes(c) <= room)
        *call_mix(c) = m;
    return TR_OK;
}

/* Any argument but a usual tensor or a number. */
OFF_PATH static tr_status encode_other(tr_runtime *rt, layout_table *layouts, const tr_task *spec,
                                       int index, call *c, size_t room) {
    const tr_arg *arg = &spec->args[index];
    if (arg->kind == TR_ARG_BYTES)
        return encode_struct(rt, spec, index, c, room);
    if (kind_is_tensor(arg->kind))
        return encode_new_tensor(rt, layouts, *arg, (size_t)index, c)
                   ? TR_OK
                   : refuse_tensor(rt, spec, c->site, arg->as.tensor, index);
    if (arg->kind == TR_ARG_PARAM)
        return graph_refuse_task(rt, spec, c->site, TR_ERR_STATE,
                                 "argument %d is a tr_param, which only a recorded task may have",
                                 index);
    return graph_refuse_task(rt, spec, c->site, TR_ERR_ARGUMENT,
                             "argument %d was not made by tr_in, tr_i64 or the like", index);
}

/* Packs usual tensors and numbers from index `i` on, and returns where it stopped. */
static inline size_t encode_plain(tr_runtime *rt, layout_table *layouts, const tr_arg *args,
                                  size_t i, size_t count, call *c) {
    for (; i < count; i++) {
        tr_arg arg = args[i];
        if (kind_is_tensor(arg.kind) &&
            encode_usual_tensor(rt, layouts->recent[i], arg, &c->args[i]))
            continue;
        if (arg.kind < TR_ARG_I64 || arg.kind > TR_ARG_PTR)
            break;
        c->args[i] = (call_arg){.as.i64 = arg.as.i64, .tag = arg.kind};
    }
    return i;
}

bool encode_again(tr_runtime *rt, const tr_task *spec, const char *site, call *c) {
    const tr_kernel *kernel = spec->kernel;
    if (!kernel || kernel->fn != c->fn || kernel->core != (c->flags & CALL_ON_CUBE) ||
        spec->arg_count != c->arg_count || !spec->args || (spec->blocks | spec->after_count) ||
        ((uintptr_t)spec->when | (uintptr_t)spec->mix | (uintptr_t)spec->id))
        return false;
    c->name = kernel->name;
    c->site = site;
    return encode_plain(rt, &rt->tracker.layouts, spec->args, 0, c->arg_count, c) == c->arg_count;
}

tr_status encode_task(tr_runtime *rt, layout_table *layouts, const tr_task *spec, const char *site,
                      call *c, size_t room) {
    tr_status status = check_fields(rt, spec, site);
    if (status != TR_OK)
        return status;
    static const tr_kernel no_kernel;
    const tr_kernel *kernel = spec->kernel ? spec->kernel : &no_kernel;
    size_t count = (size_t)spec->arg_count, size = size_without_structs(spec);
    c->fn = kernel->fn;
    c->name = kernel->name;
    c->site = site;
    c->blocks = MAX(spec->blocks, 1);
    c->units = (uint16_t)(size / CALL_ALIGNMENT);
    c->arg_count = (uint8_t)count;
    c->flags =
        (uint8_t)(kernel->core * CALL_ON_CUBE | kernel->manual_sync * CALL_MANUAL_SYNC |
                  kernel->runs_after_failure * CALL_AFTER_FAILURE |
                  spec->sync_start * CALL_SYNC_START | spec->early_dispatch * CALL_EARLY_DISPATCH);
    if (size > room)
        return TR_OK;
    for (size_t i = 0; (i = encode_plain(rt, layouts, spec->args, i, count, c)) < count; i++)
        if ((status = encode_other(rt, layouts, spec, (int)i, c, room)) != TR_OK)
            return status;
    if (spec->when && (status = encode_predicate(rt, layouts, spec, site, c)) != TR_OK)
        return status;
    return spec->mix ? encode_mix(rt, spec, c, room) : TR_OK;
}
