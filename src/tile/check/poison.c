#include "tile/check/poison.h"

#include "graph/recording.h"

#include <stdlib.h>
#include <string.h>

/* Marking and scanning every word of a large tensor would cost as much as the kernels that use it.
 * An odd number of words between marks makes them fall on every column of a matrix in turn. */
#define MOST_DENSE_BYTES ((size_t)64 << 10)
#define SPARSE_SPACING ((uintptr_t)65 * sizeof(uint64_t))
/* Marks commit every page of a tensor, and a huge one may be meant to stay mostly untouched. */
#define MOST_MARKED_BYTES ((size_t)256 << 20)

/* tr_new allocates whole, aligned lines, so these may be read and written past a tensor's end. */
#define LINE ((uintptr_t)TR_CACHE_LINE)
#define LINE_QUADS (TR_CACHE_LINE / 4)

/* A signalling NaN in f32 and in both halves as bf16, and a NaN as f16. Its other bits follow the
 * address, so that a copy of unwritten memory counts as written. */
static uint32_t mark_for(uintptr_t address) {
    return 0x7f817f81U | ((uint32_t)(hash_word(address / LINE) >> 32) & 0x803e803eU);
}

static uint32_t quad_at(uintptr_t address) {
    uint32_t quad;
    memcpy(&quad, (const void *)address, sizeof quad);
    return quad;
}

/* `unit` is 4 or 8 bytes, and the address a multiple of it. */
static bool is_marked(uintptr_t address, uintptr_t unit) {
    const uint32_t mark = mark_for(address);
    return quad_at(address) == mark && quad_at(address + unit - 4) == mark;
}

static void write_marks(uintptr_t address, int quads) {
    const uint32_t mark = mark_for(address);
    for (int i = 0; i < quads; i++)
        ((uint32_t *)address)[i] = mark;
}

static bool line_has_mark(uintptr_t line) {
    const uint32_t mark = mark_for(line);
    uint32_t found = 0;
    for (uintptr_t i = 0; i < LINE_QUADS; i++)
        found |= -(uint32_t)(quad_at(line + 4 * i) == mark);
    return found;
}

static bool is_dense_size(byte_run bytes) { return bytes.end - bytes.begin <= MOST_DENSE_BYTES; }

/* Counted from the tensor's start, so that one program finds the same marks on every run. */
static uintptr_t sparse_mark_from(const poisoned_tensor *in, uintptr_t address) {
    return in->bytes.begin + round_up(address / 8 * 8 - in->bytes.begin, SPARSE_SPACING);
}

/* ---- The table of tensors ---- */

void poison_destroy(poison *p) { free(p->tensors.items); }

static size_t first_ending_after(const poison *p, uintptr_t address) {
    size_t low = 0, high = p->tensors.count;
    while (low < high) {
        const size_t middle = low + (high - low) / 2;
        if (p->tensors.items[middle].bytes.end <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static poisoned_tensor *tensor_around(const poison *p, byte_run bytes) {
    const size_t i = first_ending_after(p, bytes.begin);
    poisoned_tensor *found = i < p->tensors.count ? &p->tensors.items[i] : NULL;
    return found && found->bytes.begin <= bytes.begin && bytes.end <= found->bytes.end ? found
                                                                                       : NULL;
}

/* In place of those that had any of its bytes before. */
static bool remember(poison *p, poisoned_tensor tensor) {
    if (!vector_reserve(&p->tensors, p->tensors.count + 1))
        return false;
    poisoned_tensor *all = p->tensors.items;
    size_t first = first_ending_after(p, tensor.bytes.begin), end = first;
    while (end < p->tensors.count && all[end].bytes.begin < tensor.bytes.end)
        end++;
    if (end != first + 1)
        memmove(all + first + 1, all + end, (p->tensors.count - end) * sizeof *all);
    p->tensors.count += first + 1 - end;
    all[first] = tensor;
    return true;
}

bool poison_tensor(poison *p, const tr_runtime *rt, const tr_tensor *t) {
    const size_t size = (size_t)(tr_element_count(t) * tr_dtype_size(t->dtype));
    const byte_run bytes = {(uintptr_t)t->data, (uintptr_t)t->data + size};
    const poisoned_tensor tensor = {bytes, t->scope, rt->recorder ? rt->recorder->graph : NULL,
                                    .is_excused = size > MOST_MARKED_BYTES};
    if (size == 0)
        return true;
    if (!remember(p, tensor))
        return false;
    if (is_dense_size(bytes))
        for (uintptr_t line = bytes.begin; line < bytes.end; line += LINE)
            write_marks(line, LINE_QUADS);
    else if (!tensor.is_excused)
        for (uintptr_t word = bytes.begin; word < bytes.end; word += SPARSE_SPACING)
            write_marks(word, 2);
    return true;
}

/* Whether the entry surely stands for a tensor that still exists. If not, the memory may have gone
 * back to malloc, marks and all, and be the user's own. */
static bool still_exists(const poisoned_tensor *tensor, const tr_runtime *rt, const call *c) {
    if (!tensor->graph)
        return scope_is_open(rt, tensor->scope);
    const tr_graph *graph = rt->graphs;
    while (graph && graph != tensor->graph)
        graph = graph->next;
    return graph && (uintptr_t)c - (uintptr_t)graph->calls.items < graph->calls.count;
}

new_args poison_new_args(const poison *p, const tr_runtime *rt, const call *c, arg_mask args) {
    new_args found = {0};
    FOR_ARGS(i, args) {
        const poisoned_tensor *tensor = tensor_around(p, bounds_of_arg(&c->args[i]));
        if (!tensor || !still_exists(tensor, rt, c))
            continue;
        found.all |= arg_bit((int)i);
        if (!tensor->is_excused)
            found.marked |= arg_bit((int)i);
    }
    return found;
}

void poison_excuse(poison *p, const call *c, arg_mask args) {
    FOR_ARGS(i, args) {
        poisoned_tensor *tensor = tensor_around(p, bounds_of_arg(&c->args[i]));
        if (tensor)
            tensor->is_excused = true;
    }
}

/* ---- Looking for marks ---- */

/* Each returns the first marked unit that has a byte in the run, or 0. */
static uintptr_t first_dense_mark(byte_run run, uintptr_t unit) {
    for (uintptr_t line = run.begin / LINE * LINE; line < run.end; line += LINE) {
        if (!line_has_mark(line))
            continue;
        for (uintptr_t at = MAX(line, run.begin & -unit); at < MIN(line + LINE, run.end);
             at += unit)
            if (is_marked(at, unit))
                return at;
    }
    return 0;
}

static uintptr_t first_sparse_mark(const poisoned_tensor *in, byte_run run) {
    for (uintptr_t at = sparse_mark_from(in, run.begin); at < run.end; at += SPARSE_SPACING)
        if (is_marked(at, 8))
            return at;
    return 0;
}

bool poison_is_fresh(const poison *p, const call_arg *arg) {
    const byte_run bounds = bounds_of_arg(arg);
    const poisoned_tensor *in = tensor_around(p, bounds);
    if (!in || in->is_excused)
        return false;
    const uintptr_t first =
        is_dense_size(in->bytes) ? bounds.begin / 8 * 8 : sparse_mark_from(in, bounds.begin);
    return first < bounds.end && is_marked(first, 8);
}

byte_run poison_find(const poison *p, const transfer *t) {
    const poisoned_tensor *in = tensor_around(p, bounds_of(&t->bytes));
    if (!in || in->is_excused)
        return (byte_run){0};
    /* Integers may hold any bits, so it takes more of them to rule out chance. */
    const tr_dtype dtype = t->touch->elements.dtype;
    const uintptr_t unit = dtype == TR_F32 || dtype == TR_F16 || dtype == TR_BF16 ? 4 : 8;
    const bool is_dense = is_dense_size(in->bytes);
    FOR_RUNS(w, &t->bytes) {
        const uintptr_t at =
            is_dense ? first_dense_mark(w.run, unit) : first_sparse_mark(in, w.run);
        if (!at)
            continue;
        uintptr_t end = at + (is_dense ? unit : 8);
        while (end < w.run.end && is_marked(end, unit))
            end += unit;
        return (byte_run){MAX(at, w.run.begin), MIN(end, w.run.end)};
    }
    return (byte_run){0};
}
