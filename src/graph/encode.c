/* Checks a task as the user wrote it, and packs it into a call. */
#include "graph/graph.h"
#include "tensor/view.h"

#include <inttypes.h>
#include <string.h>

static void describe_task(const tr_task *spec, const char *site, message *m) {
    if (spec->kernel)
        message_add(m, "%s: kernel \"%s\": ", site, call_name(&(call){.name = spec->kernel->name}));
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
                            "%s is from a scope that has ended, or from another runtime; make it "
                            "with tr_new in a scope that stays open",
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

static inline bool encode_tensor(tr_runtime *rt, layout_table *layouts, tr_arg_kind kind,
                                 const tr_tensor *t, call_arg *to) {
    const layout *l = t ? layout_of(layouts, t) : NULL;
    if (!l || (t->scope && !scope_is_open(rt, t->scope)))
        return false;
    *to = tensor_arg(kind, t->data, l);
    return true;
}

size_t encoded_size(const tr_task *spec) {
    if ((unsigned)spec->arg_count > TR_MAX_ARGS || (spec->arg_count > 0 && !spec->args))
        return 0;
    size_t size =
        sizeof(call) + sizeof(call_arg) * (size_t)(spec->arg_count + (spec->when ? 2 : 0));
    for (int i = 0; i < spec->arg_count; i++)
        if (spec->args[i].kind == TR_ARG_BYTES)
            size += round_up(MIN(spec->args[i].size, TR_MAX_STRUCT_BYTES), CALL_ALIGNMENT);
    return size;
}

static inline tr_status check_fields(tr_runtime *rt, const tr_task *spec, const char *site,
                                     size_t size) {
    if (size == 0)
        return graph_refuse_task(rt, spec, site, TR_ERR_ARGUMENT,
                                 "args must point at 0 to %d arguments, and arg_count is %d",
                                 TR_MAX_ARGS, spec->arg_count);
    if (spec->kernel && (!spec->kernel->fn || (unsigned)spec->kernel->core > TR_CUBE))
        return graph_refuse_task(rt, spec, site, TR_ERR_ARGUMENT,
                                 "it needs a function, and TR_VECTOR or TR_CUBE as its core");
    if (spec->blocks < 0)
        return graph_refuse_task(rt, spec, site, TR_ERR_ARGUMENT, "it has %d blocks", spec->blocks);
    if (spec->after_count != 0 && (spec->after_count < 0 || !spec->after))
        return graph_refuse_task(rt, spec, site, TR_ERR_ARGUMENT,
                                 "after must point at after_count (%d) ids", spec->after_count);
    return TR_OK;
}

static tr_status encode_predicate(tr_runtime *rt, layout_table *layouts, const tr_task *spec,
                                  const char *site, call_arg *to) {
    const tr_predicate *when = spec->when;
    if (!encode_tensor(rt, layouts, TR_ARG_IN, when->element, &to[0]))
        return refuse_tensor(rt, spec, site, when->element, spec->arg_count);
    if (tr_element_count(when->element) != 1)
        return graph_refuse_task(rt, spec, site, TR_ERR_ARGUMENT,
                                 "the predicate's view has %" PRId64 " elements; slice it to one",
                                 tr_element_count(when->element));
    if (!compare_is_valid(when->compare))
        return graph_refuse_task(rt, spec, site, TR_ERR_ARGUMENT,
                                 "the predicate's %d is not a tr_compare", (int)when->compare);
    to[1] = predicate_value_arg(when->compare, when->value);
    return TR_OK;
}

/* Struct arguments fill the call from its end; `free_end` is where the next one must stop. */
static tr_status encode_value(tr_runtime *rt, const tr_task *spec, const char *site, int index,
                              call *c, size_t *free_end) {
    const tr_arg *arg = &spec->args[index];
    call_arg *to = &c->args[index];
    *to = (call_arg){.as.i64 = arg->as.i64, .tag = arg->kind};
    if (arg->kind == TR_ARG_BYTES) {
        if (arg->size > TR_MAX_STRUCT_BYTES || !arg->as.ptr)
            return graph_refuse_task(rt, spec, site, TR_ERR_ARGUMENT,
                                     "argument %d must point at %d bytes or fewer, and has %u",
                                     index, TR_MAX_STRUCT_BYTES, arg->size);
        *free_end -= round_up(arg->size, CALL_ALIGNMENT);
        to->as.bytes.offset = (uint32_t)*free_end;
        to->as.bytes.size = arg->size;
        memcpy((char *)c + *free_end, arg->as.ptr, arg->size);
    } else if (arg->kind == TR_ARG_PARAM && !rt->recorder) {
        return graph_refuse_task(rt, spec, site, TR_ERR_STATE,
                                 "argument %d is a tr_param, but nothing is being recorded", index);
    } else if (arg->kind < TR_ARG_IN || arg->kind > TR_ARG_PARAM) {
        return graph_refuse_task(rt, spec, site, TR_ERR_ARGUMENT,
                                 "argument %d was not made by tr_in, tr_i64 or the like", index);
    }
    return TR_OK;
}

tr_status encode_task(tr_runtime *rt, layout_table *layouts, const tr_task *spec, const char *site,
                      size_t size, call *c) {
    tr_status status = check_fields(rt, spec, site, size);
    if (status != TR_OK)
        return status;
    tr_kernel kernel = spec->kernel ? *spec->kernel : (tr_kernel){0};
    *c = (call){.fn = kernel.fn,
                .name = kernel.name,
                .site = site,
                .blocks = MAX(spec->blocks, 1),
                .units = (uint16_t)(size / CALL_ALIGNMENT),
                .arg_count = (uint8_t)spec->arg_count,
                .on_cube = kernel.core == TR_CUBE,
                .sync_start = spec->sync_start,
                .has_predicate = spec->when != NULL};
    for (int i = 0; i < spec->arg_count && status == TR_OK; i++) {
        const tr_arg *arg = &spec->args[i];
        if (!kind_is_tensor(arg->kind))
            status = encode_value(rt, spec, site, i, c, &size);
        else if (!encode_tensor(rt, layouts, arg->kind, arg->as.tensor, &c->args[i]))
            status = refuse_tensor(rt, spec, site, arg->as.tensor, i);
    }
    if (spec->when && status == TR_OK)
        status = encode_predicate(rt, layouts, spec, site, &c->args[spec->arg_count]);
    return status;
}
