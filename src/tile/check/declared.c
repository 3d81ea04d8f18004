#include "tile/check/declared.h"

#include <inttypes.h>
#include <tilerun/binding.h>

declaration declaration_of(const call *c) {
    arg_mask by_kind[TR_ARG_NODEP + 1] = {0};
    for (int i = 0; i < c->arg_count; i++)
        if (kind_is_tensor(arg_kind(&c->args[i])) && arg_layout(&c->args[i])->footprint.span > 0)
            by_kind[arg_kind(&c->args[i])] |= arg_bit(i);
    return (declaration){by_kind[TR_ARG_IN], by_kind[TR_ARG_OUT], by_kind[TR_ARG_INOUT],
                         by_kind[TR_ARG_NODEP], .from_new = 0};
}

arg_mask declared_sharing(const call *c, arg_mask candidates, const byte_set *bytes) {
    arg_mask sharing = 0;
    FOR_ARGS(i, candidates) {
        const call_arg *arg = &c->args[i];
        if (footprints_overlap(&arg_layout(arg)->footprint, &bytes->shape,
                               (int64_t)(bytes->low - bounds_of_arg(arg).begin)))
            sharing |= arg_bit((int)i);
    }
    return sharing;
}

arg_mask declared_in_window(const tr_ctx *k, arg_mask candidates) {
    arg_mask found = 0;
    FOR_ARGS(i, remote.has_windows(runtime_of(k)) ? candidates : 0) {
        window_part part;
        if (remote.find(runtime_of(k), bounds_of_arg(&k->call->args[i]), &part) && !part.is_stray)
            found |= arg_bit((int)i);
    }
    return found;
}

/* How far a run of the shape's finest `levels` repeats goes on from `offset`; 0 in a gap. They
 * span `span` bytes. Only where a view's rows mingle is there more than one place to look. */
static int64_t run_from(const footprint *shape, int64_t levels, int64_t span, int64_t offset) {
    if (offset < 0 || offset >= span)
        return 0;
    if (levels == 0)
        return span - offset;
    const repeat r = shape->repeats[levels - 1];
    const int64_t inner = span - r.pitch * (r.count - 1);
    int64_t length = 0;
    for (int64_t n = MIN(offset / r.pitch, r.count - 1);
         length == 0 && n >= 0 && offset - n * r.pitch < inner; n--)
        length = run_from(shape, levels - 1, inner, offset - n * r.pitch);
    return length;
}

static uintptr_t arg_run_from(const call_arg *arg, uintptr_t address) {
    const footprint *shape = &arg_layout(arg)->footprint;
    return (uintptr_t)run_from(shape, shape->repeat_count, shape->span,
                               (int64_t)(address - bounds_of_arg(arg).begin));
}

/* The first of `args` that holds the byte, or -1. */
static int holder_of(const call *c, arg_mask args, uintptr_t address) {
    FOR_ARGS(i, args) {
        if (arg_run_from(&c->args[i], address) > 0)
            return (int)i;
    }
    return -1;
}

/* The usual case, decided without a walk. */
static bool lies_within(const call_arg *arg, const transfer *t) {
    const byte_run whole = bounds_of_arg(arg), part = bounds_of(&t->bytes);
    if (part.begin < whole.begin || part.end > whole.end)
        return false;
    if (arg_layout(arg)->footprint.repeat_count == 0)
        return true;
    tr_tensor view = arg_layout(arg)->view;
    view.data = arg->as.ptr;
    const tr_tensor touched = matrix_view(&t->touch->elements);
    return view_contains(&view, &touched);
}

/* The rest of the first run that leaves `allowed`, or an empty run. */
static byte_run first_stray(const call *c, arg_mask allowed, const transfer *t) {
    FOR_ARGS(i, allowed) {
        if (lies_within(&c->args[i], t))
            return (byte_run){0};
    }
    FOR_RUNS(w, &t->bytes) {
        for (uintptr_t at = w.run.begin; at < w.run.end;) {
            const int holder = holder_of(c, allowed, at);
            if (holder < 0)
                return (byte_run){at, w.run.end};
            at += arg_run_from(&c->args[holder], at);
        }
    }
    return (byte_run){0};
}

byte_run declared_allocation(const tr_ctx *k, int index) {
    if (index >= k->local.allocation_count)
        return bounds_of_arg(&k->call->args[index]);
    const tr_allocation *a = &k->local.allocations[index];
    return (byte_run){(uintptr_t)a->start, (uintptr_t)a->start + a->bytes};
}

/* The first argument whose noted allocation holds the run, or -1. */
static int allocation_holding(const tr_ctx *k, byte_run run) {
    for (int i = 0; i < k->local.allocation_count; i++) {
        const byte_run whole = declared_allocation(k, i);
        if (whole.begin <= run.begin && run.end <= whole.end)
            return i;
    }
    return -1;
}

void describe_arg_bytes(const call *c, int index, byte_run run, message *m) {
    const uintptr_t first = (uintptr_t)c->args[index].as.ptr;
    message_add(m, "bytes %" PRId64 "..%" PRId64 " of argument %d", (int64_t)(run.begin - first),
                (int64_t)(run.end - 1 - first), index);
}

void describe_bytes(const tr_ctx *k, byte_run run, message *m) {
    if (remote.describe(runtime_of(k), run, m))
        return;
    const call *c = k->call;
    const int holder = holder_of(c, declared_tensors(declaration_of(c)), run.begin);
    if (holder < 0) {
        describe_arg_bytes(c, allocation_holding(k, run), run, m);
        message_add(m, ", outside that view");
        return;
    }
    run.end = MIN(run.end, run.begin + arg_run_from(&c->args[holder], run.begin));
    describe_arg_bytes(c, holder, run, m);
}

/* The argument that a stray access was most likely aimed at, or -1. The distance between two
 * allocations differs from run to run, so mere nearness does not count. */
static int intended_arg(const call *c, declaration d, const transfer *t, uintptr_t stray) {
    if (t->args)
        return first_arg(t->args);
    FOR_ARGS(i, declared_tensors(d)) {
        const byte_run bounds = bounds_of_arg(&c->args[i]);
        if (bounds.begin <= stray && stray < bounds.end)
            return (int)i;
    }
    return -1;
}

__attribute__((noreturn, cold, noinline)) static void
report_stray(tr_ctx *k, declaration d, const transfer *t, byte_run stray) {
    const call *c = k->call;
    message m = {0};
    message_add(&m, "%s  %s %s ", t->instruction->site, t->instruction->name,
                t->touch->writes ? "writes" : "reads");
    const int input = holder_of(c, d.in, stray.begin);
    if (input >= 0) {
        describe_bytes(k, stray, &m);
        findings_fail(k, "store to an input",
                      "%s, which the task declares with tr_in\n  declare it with tr_inout", m.text);
    }
    const int intended = intended_arg(c, d, t, stray.begin);
    if (intended >= 0)
        message_add(&m, "byte %" PRId64 " from the start of argument %d, outside that view",
                    (int64_t)(stray.begin - (uintptr_t)c->args[intended].as.ptr), intended);
    else
        message_add(&m, "memory that is in none of the task's tensor arguments");
    findings_fail(k, "undeclared access",
                  "%s\n  nothing orders other tasks against it: pass a view that covers it with %s",
                  m.text, t->touch->writes ? "tr_out or tr_inout" : "tr_in");
}

__attribute__((cold, noinline)) static void warn_of_stray(findings *f, tr_ctx *k, const transfer *t,
                                                          byte_run stray) {
    message m = {0};
    describe_bytes(k, stray, &m);
    findings_warn(f, k, t->instruction->site, "load past a view",
                  "%s  %s reads %s\n  they are in its buffer, but give the task no edge: all is "
                  "well unless a race is reported",
                  t->instruction->site, t->instruction->name, m.text);
}

transfer declared_check(findings *f, tr_ctx *k, declaration d, const issued *instruction,
                        const touch *t) {
    const tr_tensor view = matrix_view(&t->elements);
    transfer found = {.instruction = instruction, .touch = t, .bytes = bytes_of_view(&view)};
    found.args = declared_sharing(k->call, declared_tensors(d), &found.bytes);
    found.is_in_window = remote.find(runtime_of(k), bounds_of(&found.bytes), &found.window);
    if (found.is_in_window)
        return found;
    const byte_run stray = first_stray(k->call, found.args & ~(t->writes ? d.in : 0), &found);
    found.strays = stray.begin < stray.end;
    if (found.strays && (t->writes || allocation_holding(k, bounds_of(&found.bytes)) < 0))
        report_stray(k, d, &found, stray);
    if (found.strays)
        warn_of_stray(f, k, &found, stray);
    return found;
}
