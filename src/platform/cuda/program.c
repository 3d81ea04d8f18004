#include "platform/cuda/program.h"

#include <stdlib.h>

#define UNIT sizeof(tr_dev_unit)

_Static_assert(sizeof(tr_dev_arg) == UNIT && sizeof(tr_dev_edge) == UNIT && CALL_ALIGNMENT == UNIT,
               "the code is made of units, as calls are");
_Static_assert(sizeof(tr_dev) == TR_DEV_RECORD_UNITS * UNIT &&
                   offsetof(tr_dev, no_kind) == offsetof(tr_dev_arg, kind) &&
                   offsetof(tr_dev, no_kind_either) == UNIT + offsetof(tr_dev_arg, kind),
               "no unit of a record looks like an argument");
_Static_assert(TR_DEV_RECORD_UNITS + TR_MAX_ARGS + 2 <= TR_DEV_WINDOW_UNITS, "any task fits");

void program_clear(program *p) {
    p->steps.count = p->edges.count = 0;
    staging_clear(&p->staging);
    memset(p->known_names, 0, sizeof p->known_names); /* a name lasts only as long as its tasks */
}

void program_destroy(program *p, gpu *g) {
    free(p->steps.items);
    free(p->edges.items);
    staging_destroy(&p->staging, g);
    gpu_release(g, &p->code);
    gpu_release(g, &p->state);
}

/* ---- Gathering steps ---- */

static uint32_t refuse(tr_runtime *rt, const call *c, const char *why) {
    message m = {0};
    call_describe(c, &m);
    message_add(&m, " %s", why);
    graph_report_run(rt, TR_ERR_PLATFORM, &m);
    return TR_DEV_REFUSED;
}

uint32_t program_find_kernel(program *p, tr_runtime *rt, const call *c) {
    if (!c->fn)
        return TR_DEV_NO_KERNEL;
    if (c->flags & CALL_MIX)
        return refuse(rt, c, "is part of a MIX task, which cuda does not run");
    const char *name = kernel_name(c->name), *const *names = rt->options.device_table->names;
    struct known_name *known =
        &p->known_names[hash_word((uintptr_t)name) >> (64 - KNOWN_NAME_BITS)];
    if (known->name == name)
        return known->kernel;
    for (uint32_t kernel = 0; names[kernel]; kernel++)
        if (strcmp(names[kernel], name) == 0)
            return (*known = (struct known_name){name, kernel}).kernel;
    return refuse(rt, c,
                  "has no device form; list one under that name in the TR_DEV_TABLE that tr_open "
                  "gets as device_table");
}

bool program_follow(program *p, uint32_t step_index) { return vector_push(&p->edges, step_index); }

bool program_add(program *p, const call *c, task *t, uint32_t kernel, uint32_t predecessors) {
    return vector_push(
        &p->steps, (step){.call = c, .task = t, .kernel = kernel, .predecessors = predecessors});
}

/* ---- Laying them out ---- */

typedef struct tensor_numbers {
    uint32_t view, layout;
} tensor_numbers;

typedef struct writer {
    program *program;
    gpu *gpu;
    const tr_graph *graph;
    uint8_t *params; /* for each unit of the graph's calls: the parameter that goes there, from 1 */
    catalogue layouts;
    const layout *recent_layouts[TR_MAX_ARGS + 1];
    uint32_t recent_numbers[TR_MAX_ARGS + 1];
    VECTOR(tensor_numbers) tensors; /* for each tensor argument in turn */
    size_t tensors_written;
} writer;

static bool runs_kernel(const step *s) {
    return s->kernel != TR_DEV_NO_KERNEL && s->kernel != TR_DEV_REFUSED;
}

/* A step that runs nothing leaves its arguments behind. */
static size_t arg_slots(const step *s) {
    return runs_kernel(s) ? s->call->arg_count + 2U * !!(s->call->flags & CALL_HAS_PREDICATE) : 0;
}

static size_t struct_units(const step *s) {
    return runs_kernel(s) ? s->call->units - sizeof(call) / UNIT - arg_slots(s) : 0;
}

static size_t head_units(const step *s) { return TR_DEV_RECORD_UNITS + arg_slots(s); }

static bool is_plain(const step *s) {
    return runs_kernel(s) && s->call->blocks == 1 && !(s->call->flags & CALL_HAS_PREDICATE);
}

static bool is_chained(const program *p, const step *s) {
    return s->successors == 1 && p->steps.items[s->successor].predecessors == 1;
}

static size_t edge_units(const program *p, const step *s) {
    return is_chained(p, s) ? 0 : s->successors;
}

static bool note_params(writer *w) {
    const tr_graph *graph = w->graph;
    if (!graph || graph->patches.count == 0)
        return true;
    if (!(w->params = calloc(graph->calls.count / UNIT + 1, 1)))
        return false;
    for (const patch *at = graph->patches.items; at < graph->patches.items + graph->patches.count;
         at++) {
        const param *given = &graph->params[at->param];
        if (given->kind != TR_ARG_BYTES || given->size > 0) /* an empty struct has no unit */
            w->params[at->offset / UNIT] = (uint8_t)(at->param + 1);
    }
    return true;
}

static uint16_t param_of(const writer *w, const call *c, const call_arg *arg) {
    const char *at =
        arg_kind(arg) == TR_ARG_BYTES ? (const char *)c + arg->as.bytes.offset : (const char *)arg;
    return w->params ? w->params[(size_t)(at - w->graph->calls.items) / UNIT] : 0;
}

static bool number_tensor(writer *w, const call *c, size_t index) {
    const call_arg *arg = &c->args[index];
    const layout *l = arg_layout(arg);
    if (w->recent_layouts[index] != l) {
        w->recent_layouts[index] = l;
        w->recent_numbers[index] = catalogue_number(&w->layouts, (const void *)&l, sizeof(void *));
    }
    const uint32_t view = param_of(w, c, arg) ? NOT_STAGED
                                              : staging_add(&w->program->staging, w->gpu, arg,
                                                            use_of_kind(arg_kind(arg)));
    return view != NOT_CATALOGUED && w->recent_numbers[index] != NOT_CATALOGUED &&
           vector_push(&w->tensors, (tensor_numbers){view, w->recent_numbers[index]});
}

static void count_successors(program *p) {
    const uint32_t *edge = p->edges.items;
    for (uint32_t i = 0; i < p->steps.count; i++)
        for (uint32_t n = p->steps.items[i].predecessors; n > 0; n--, edge++) {
            p->steps.items[*edge].successors++;
            p->steps.items[*edge].successor = i;
        }
}

/* Places the run that begins with `first`, and returns the place after it. */
static size_t place_run(program *p, step *first, size_t place) {
    step *steps = p->steps.items, *last = first;
    size_t heads = head_units(first), structs = struct_units(first);
    for (; is_chained(p, last) && is_plain(last); last = &steps[last->successor]) {
        const step *next = &steps[last->successor];
        if (!is_plain(next) ||
            heads + structs + head_units(next) + struct_units(next) > TR_DEV_WINDOW_UNITS)
            break;
        heads += head_units(next);
        structs += struct_units(next);
        last->run_goes_on = true;
    }
    const size_t edges_place = place + heads;
    size_t end = edges_place + edge_units(p, last);
    for (step *s = first;; s = &steps[s->successor]) {
        s->place = (uint32_t)place;
        s->run_units = (uint32_t)(edges_place - place);
        s->structs_place = (uint32_t)end;
        place += head_units(s);
        end += struct_units(s);
        if (s == last)
            return end;
    }
}

/* Returns the bytes that it all takes, or 0. */
static size_t lay_out(writer *w, uint32_t workers) {
    program *p = w->program;
    size_t units = 1;
    p->root_count = 0;
    p->block_count = 0;
    p->queue_length = workers; /* for the entries that end them */
    count_successors(p);
    for (step *s = p->steps.items; s < p->steps.items + p->steps.count; s++) {
        if (!s->place)
            units = place_run(p, s, units);
        p->root_count += s->predecessors == 0;
        const uint32_t blocks = runs_kernel(s) ? (uint32_t)s->call->blocks : 0;
        p->block_count += blocks;
        p->queue_length += 2 + (blocks > 1 ? MIN(blocks, workers) : 0); /* run, finish and join */
        for (size_t i = 0; i < arg_slots(s); i++)
            if (kind_is_tensor(arg_kind(&s->call->args[i])) && !number_tensor(w, s->call, i))
                return 0;
    }
    p->layouts_at = (units + TR_DEV_WINDOW_UNITS) * UNIT;
    p->roots_at = p->layouts_at + w->layouts.ends.count * sizeof(tr_tensor);
    const bool fits = units < TR_DEV_MAX_UNITS && p->queue_length < INT32_MAX;
    return fits ? p->roots_at + p->root_count * sizeof(uint32_t) : 0;
}

/* ---- Writing the code ---- */

/* `shift` is how much further its struct lies from this argument than from the call. */
static tr_dev_arg device_arg(writer *w, const call *c, const call_arg *arg, int64_t shift) {
    tr_dev_arg to = {.kind = (uint16_t)arg_kind(arg), .param = param_of(w, c, arg)};
    if (kind_is_tensor(arg_kind(arg))) {
        /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): lay_out() listed each */
        const tensor_numbers numbers = w->tensors.items[w->tensors_written++];
        to.detail = numbers.layout + 1;
        to.value = staging_device_address(&w->program->staging, arg, numbers.view) -
                   (to.param ? (intptr_t)w->graph->params[to.param - 1].view.data : 0);
    } else if (arg_kind(arg) == TR_ARG_BYTES) {
        to.detail = arg->as.bytes.size;
        to.value = to.param ? 0 : arg->as.bytes.offset + shift;
    } else {
        to.detail = arg_compare(arg);
        to.value = to.param ? 0 : arg->as.i64;
    }
    return to;
}

static void write_step(writer *w, char *code, uint32_t index) {
    const program *p = w->program;
    const step *s = &p->steps.items[index];
    const call *c = s->call;
    const size_t slots = arg_slots(s);
    tr_dev *record = (tr_dev *)(code + s->place * UNIT);
    *record = (tr_dev){.task = index,
                       .kernel = (uint16_t)s->kernel,
                       .arg_count = slots ? c->arg_count : 0,
                       .next = s->run_goes_on ? (uint8_t)head_units(s) : 0,
                       .run_units = (uint8_t)s->run_units,
                       .has_predicate = slots > c->arg_count,
                       .blocks = (uint32_t)c->blocks,
                       .edge_count = (uint32_t)edge_units(p, s),
                       .chained = is_chained(p, s) ? p->steps.items[s->successor].place : 0,
                       .sync_start = c->flags & CALL_SYNC_START};
    tr_dev_arg *args = (tr_dev_arg *)(record + 1);
    const char *structs_in_call = (const char *)(c->args + slots);
    char *structs = code + s->structs_place * UNIT;
    for (size_t i = 0; i < slots; i++)
        args[i] = device_arg(w, c, &c->args[i],
                             (structs - (char *)&args[i]) - (structs_in_call - (const char *)c));
    if (struct_units(s) > 0)
        memcpy(structs, structs_in_call, struct_units(s) * UNIT);
}

static void write_edges(program *p, char *code) {
    const uint32_t *edge = p->edges.items;
    uint32_t *root = (uint32_t *)(code + p->roots_at);
    for (uint32_t i = 0; i < p->steps.count; i++) {
        const step *s = &p->steps.items[i];
        if (s->predecessors == 0)
            *root++ = TR_DEV_ENTRY(s->place, TR_DEV_RUN);
        for (uint32_t n = s->predecessors; n > 0; n--) {
            step *before = &p->steps.items[*edge++];
            const size_t place = before->place + before->run_units;
            if (!is_chained(p, before))
                ((tr_dev_edge *)code)[place + before->edges_written++] =
                    (tr_dev_edge){s->place, i, s->predecessors};
        }
    }
}

static void write_code(writer *w, char *code) {
    for (uint32_t i = 0; i < w->program->steps.count; i++)
        write_step(w, code, i);
    write_edges(w->program, code);
    tr_tensor *views = (tr_tensor *)(code + w->program->layouts_at);
    for (size_t i = 0; i < w->layouts.ends.count; i++)
        views[i] = ((const layout **)w->layouts.bytes.items)[i]->view;
}

bool program_upload(program *p, gpu *g, gpu_buffer *image, const tr_graph *graph,
                    uint32_t workers) {
    writer w = {.program = p, .gpu = g, .graph = graph};
    const size_t bytes = note_params(&w) ? lay_out(&w, workers) : 0;
    const bool has_memory = bytes > 0 && staging_place(&p->staging, g) &&
                            gpu_reserve(g, &p->code, bytes) && gpu_reserve_pinned(g, image, bytes);
    if (has_memory) {
        write_code(&w, image->memory);
        gpu_copy(g, p->code.memory, image->memory, bytes);
    }
    free(w.params);
    free(w.tensors.items);
    catalogue_destroy(&w.layouts);
    return has_memory;
}
