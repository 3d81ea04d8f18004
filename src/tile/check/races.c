#include "tile/check/races.h"

#include <stdlib.h>
#include <string.h>

#define MOST_LISTED 32
#define CHIP_CACHE_LINE 64
#define STEADY_ALIGNMENT 16 /* from run to run, the stack moves by multiples of this */
/* A presumed access is worth only a warning, and may be far larger than the work that is done. */
#define MOST_PRESUMED_RUNS 256
#define MOST_PRESUMED_BYTES ((int64_t)1 << 20)

/* ---- Messages ---- */

static const char *verb_for(access_kind kind) {
    return kind == ACCESS_READ ? "reads" : kind == ACCESS_ADD ? "adds to" : "writes";
}

static const task_accesses *accesses_of_task(const races *r, const ordered_task *t) {
    return &r->of_ranks[t->order->rank]->tasks.items[t->number];
}

static void describe_earlier(const races *r, past_access earlier, const char *object, message *m) {
    const instant when = earlier.when;
    const task_accesses *of = accesses_of_task(r, when.task);
    const int kernel = when.block % of->kernels_per_block;
    if (earlier.site)
        message_add(m, "%s  %s %s %s", earlier.site, earlier.name, verb_for(earlier.kind), object);
    else
        message_add(m, "%s  %s declares %s", of->site, earlier.name, object);
    message_add(m, " in kernel \"%s\" (", of->names[kernel]);
    if (r->has_peers)
        message_add(m, "rank %d, ", when.task->order->rank);
    if (earlier.site && when.task->blocks > of->kernels_per_block)
        message_add(m, "block %d, ", when.block / of->kernels_per_block);
    if (earlier.site && of->kernels_per_block > 1)
        message_add(m, "kernel %d of its MIX task, ", kernel);
    message_add(m, "submitted at %s)\n  ", of->site);
}

static const char *mend_for(const races *r, const strand *s, instant earlier, bool is_in_window) {
    const int kernels = accesses_of_task(r, earlier.task)->kernels_per_block;
    if (earlier.task->order != r->order)
        return "have one rank call tr_notify after its access, and the other wait for that signal "
               "before its own";
    if (earlier.task != s->now.task && is_in_window)
        return "order the tasks with TR_AFTER or a signal, or pass each a view of those bytes";
    if (earlier.task != s->now.task)
        return "order the tasks with TR_AFTER or a signal, or let their edges be inferred: no "
               "manual scope, no tr_nodep";
    if (earlier.block / kernels == s->now.block / kernels)
        return "give each kernel its own bytes, or put a FIFO, a signal or tr_barrier between them";
    return "give each block its own bytes, or put tr_barrier or a signal between them";
}

static void add_landing_mend(past_access earlier, message *m) {
    if (earlier.is_unflushed)
        message_add(m, "\n  its kernel signals while that store is still cached: add "
                       "tr_flush(k, address, bytes) before the signal");
    else if (earlier.when.pipe == PIPE_DMA)
        message_add(m, "\n  that copy goes on until its event, or the end of its task: if a signal "
                       "is meant to order them, add tr_await_event(k, event) before it");
    else if (earlier.when.pipe != TR_PIPE_S && instant_has_signals(earlier.when))
        message_add(m,
                    "\n  with manual sync a signal can overtake pipe %s: if one is meant to order "
                    "them, add tr_pipe_barrier(k, TR_PIPE_ALL) before it",
                    pipe_label(earlier.when.pipe));
}

static void describe_conflict(const races *r, const strand *s, const tr_ctx *k, past_access access,
                              conflict found, message *m) {
    if (access.site)
        message_add(m, "%s  %s %s ", access.site, access.name, verb_for(access.kind));
    else
        message_add(m, "%s  %s declares ", k->call->site, access.name);
    describe_bytes(k, found.bytes, m);
    if (are_of_one_kernel(found.earlier.when, s->now)) {
        message_add(m,
                    " before the event of this copy:\n  %s  %s %s them\n"
                    "  add tr_await_event(k, event) between them, or leave it to a later task",
                    found.earlier.site, found.earlier.name, verb_for(found.earlier.kind));
        return;
    }
    message_add(m, ", and nothing orders it against:\n  ");
    describe_earlier(r, found.earlier, "them", m);
    if (!access.site || !found.earlier.site)
        message_add(m, "plain pointers are invisible; if both do use those bytes, ");
    window_part part;
    const bool is_in_window = remote.find(runtime_of(k), found.bytes, &part);
    message_add(m, "%s", mend_for(r, s, found.earlier.when, is_in_window));
    add_landing_mend(found.earlier, m);
}

/* It is an error only if both accesses were seen. */
__attribute__((cold, noinline)) static void report_race(races *r, const strand *s, tr_ctx *k,
                                                        past_access access, conflict found) {
    message m = {0};
    describe_conflict(r, s, k, access, found, &m);
    if (access.site && found.earlier.site)
        findings_fail(k, "race", "%s", m.text);
    findings_warn(r->findings, k, access.site ? access.site : k->call->site, "possible race", "%s",
                  m.text);
}

__attribute__((cold, noinline)) static void report_line(const races *r, tr_ctx *k, byte_run bytes,
                                                        past_access access, past_access earlier,
                                                        bool is_certain) {
    message m = {0};
    message_add(&m, "%s  %s writes ", access.site, access.name);
    describe_bytes(k, bytes, &m);
    message_add(&m, " through its core's cache, and nothing orders it against:\n  ");
    describe_earlier(r, earlier, is_certain ? "the same 64-byte line" : "bytes beside them", &m);
    message_add(&m,
                "%seach core writes the whole line back, so one store is lost: give each its own "
                "line, or store a tile",
                is_certain ? "" : "if a device has both in one line, ");
    add_landing_mend(earlier, &m);
    if (is_certain)
        findings_fail(k, "cache-line race", "%s", m.text);
    findings_warn(r->findings, k, access.site, "possible cache-line race", "%s", m.text);
}

/* ---- Tasks ---- */

void races_clear(races *r) {
    past_clear(&r->seen);
    past_clear(&r->presumed);
    past_clear(&r->lines);
    past_clear(&r->granules);
    r->has_seen_nodep = false;
}

void races_destroy(races *r) {
    races_clear(r);
    for (size_t i = 0; i < r->tasks.count; i++)
        free(r->tasks.items[i].listed.items);
    free(r->tasks.items);
    r->tasks.items = NULL;
    r->tasks.count = r->tasks.capacity = 0;
}

bool races_add_task(races *r, const ordered_task *t, const call *c, bool lacks_edges) {
    while (r->tasks.count <= t->number)
        if (!vector_push(&r->tasks, (task_accesses){0}))
            return false;
    task_accesses *own = &r->tasks.items[t->number];
    own->site = c->site;
    own->kernels_per_block = call_kernels_per_block(c);
    for (int i = 0; i < own->kernels_per_block; i++) {
        const char *name = kernel_name(call_mix(c) ? call_mix(c)->kernels[i].name : c->name);
        const size_t length = strnlen(name, NAME_BYTES_KEPT - 1);
        memcpy(own->names[i], name, length);
        own->names[i][length] = '\0';
    }
    own->is_listing = !lacks_edges && !r->has_seen_nodep;
    own->listed.count = 0;
    return true;
}

static past *past_for(races *r, past_access access) {
    return access.site ? &r->seen : &r->presumed;
}

static bool stop_listing(races *r, task_accesses *own) {
    bool has_memory = true;
    for (size_t i = 0; i < own->listed.count && has_memory; i++) {
        const listed_access *l = &own->listed.items[i];
        has_memory = instant_is_forgotten(l->access.when) ||
                     past_add(past_for(r, l->access), NULL, &l->bytes, l->access);
    }
    own->listed.count = 0;
    own->is_listing = false;
    return has_memory;
}

static bool stop_all_listing(races *r) {
    r->has_seen_nodep = true;
    const ordered_task *queues[] = {r->order->consumed.oldest, r->order->live.oldest};
    for (int i = 0; i < 2; i++)
        for (const ordered_task *t = queues[i]; t; t = t->newer)
            if (!stop_listing(r, &r->tasks.items[t->number]))
                return false;
    return true;
}

/* ---- Accesses ---- */

static bool note_access(races *r, const strand *s, tr_ctx *k, const byte_set *bytes,
                        past_access access) {
    task_accesses *own = &r->tasks.items[s->now.task->number];
    const bool has_rivals =
        access.site && (s->now.task->blocks > 1 || access.when.pipe == PIPE_DMA);
    if (own->is_listing && !has_rivals && own->listed.count < MOST_LISTED)
        return vector_push(&own->listed, (listed_access){*bytes, access});
    if (own->is_listing && !stop_listing(r, own))
        return false;
    conflict found;
    if (past_find(&r->seen, s, bytes, access.kind, &found) ||
        past_find(&r->presumed, s, bytes, access.kind, &found))
        report_race(r, s, k, access, found);
    return past_add(past_for(r, access), s, bytes, access);
}

/* The units that the bytes lie in, where one starts at `origin`. Units that start elsewhere get
 * other numbers, by way of the top byte, which no address uses. */
static byte_set units_of(byte_run bytes, uintptr_t unit, uintptr_t origin) {
    const uintptr_t skew = origin % unit, first = skew << 56;
    return bytes_of_run(
        (byte_run){first + (bytes.begin - skew) / unit, first + (bytes.end - 1 - skew) / unit + 1});
}

/* Tasks that share a line but no byte get no edge, so every task answers to this. The host's lines
 * say nothing of wrapped memory: a device would align its copy, for all we know at the argument. */
static bool note_scalar_store(races *r, const strand *s, tr_ctx *k, declaration d, arg_mask args,
                              byte_run bytes, past_access access) {
    const bool is_wrapped = !(args & d.from_new);
    const uintptr_t origin = is_wrapped ? declared_allocation(k, first_arg(args)).begin : 0;
    const byte_set lines = units_of(bytes, CHIP_CACHE_LINE, origin);
    const byte_set granules = units_of(bytes, STEADY_ALIGNMENT, 0);
    conflict found;
    if (past_find(&r->lines, s, &lines, ACCESS_WRITE, &found))
        report_line(r, k, bytes, access, found.earlier, true);
    if (is_wrapped && past_find(&r->granules, s, &granules, ACCESS_WRITE, &found))
        report_line(r, k, bytes, access, found.earlier, false);
    return past_add(&r->lines, s, &lines, access) &&
           (!is_wrapped || past_add(&r->granules, s, &granules, access));
}

/* The first such access makes the task's record last, and so its site must too. */
static bool meet_ranks(races *r, ordered_task *t, past_access *access) {
    task_accesses *own = &r->tasks.items[t->number];
    const char *site = t->meets_ranks ? own->site : window_past_keep(r->windows, own->site);
    if (!site)
        return false;
    own->site = site;
    t->meets_ranks = true;
    return (access->site = window_past_keep(r->windows, access->site)) != NULL;
}

static bool note_window_access(races *r, const strand *s, tr_ctx *k, const window_part *part,
                               const byte_set *bytes, past_access access, bool is_scalar_store) {
    buffer_past *buffer = window_past_of(r->windows, part);
    if (!buffer || (r->has_peers && !meet_ranks(r, s->now.task, &access)))
        return false;
    conflict found;
    if (past_find(&buffer->seen, s, bytes, access.kind, &found))
        report_race(r, s, k, access, found);
    if (!past_add(&buffer->seen, s, bytes, access))
        return false;
    if (!is_scalar_store)
        return true;
    const byte_set lines = units_of(bounds_of(bytes), CHIP_CACHE_LINE, 0);
    if (past_find(&buffer->lines, s, &lines, ACCESS_WRITE, &found))
        report_line(r, k, bounds_of(bytes), access, found.earlier, true);
    return past_add(&buffer->lines, s, &lines, access);
}

bool races_check(races *r, const strand *s, tr_ctx *k, declaration d, const transfer *t,
                 instant when) {
    const access_kind kind = t->touch->is_atomic ? ACCESS_ADD
                             : t->touch->writes  ? ACCESS_WRITE
                                                 : ACCESS_READ;
    const past_access access = {when, kind, false, t->instruction->name, t->instruction->site};
    const bool is_scalar_store =
        kind == ACCESS_WRITE && t->instruction->pipe == TR_PIPE_S && when.pipe != PIPE_DMA;
    if (t->is_in_window)
        return note_window_access(r, s, k, &t->window, &t->bytes, access, is_scalar_store);
    if ((t->args & d.nodep || t->strays) && !r->has_seen_nodep && !stop_all_listing(r))
        return false;
    return note_access(r, s, k, &t->bytes, access) &&
           (!is_scalar_store ||
            note_scalar_store(r, s, k, d, t->args, bounds_of(&t->bytes), access));
}

bool races_postpone(races *r, const strand *s, tr_ctx *k, declaration d, const marked_span *store) {
    const byte_set bytes =
        bytes_of_run((byte_run){(uintptr_t)store->bytes.start, (uintptr_t)store->bytes.end});
    const past_access access = {s->now, ACCESS_WRITE, true, store->name, store->site};
    window_part part;
    if (remote.find(runtime_of(k), bounds_of(&bytes), &part))
        return note_window_access(r, s, k, &part, &bytes, access, true);
    const arg_mask args = declared_sharing(k->call, declared_tensors(d), &bytes);
    return note_access(r, s, k, &bytes, access) &&
           note_scalar_store(r, s, k, d, args, bounds_of(&bytes), access);
}

bool races_presume(races *r, const strand *s, tr_ctx *k, arg_mask args) {
    if (s->now.task->block_keys) /* who knows on which side of its signals it used them */
        return true;
    FOR_ARGS(i, args) {
        const tr_arg_kind declared = arg_kind(&k->call->args[i]);
        const byte_set bytes = bytes_of_arg(&k->call->args[i]);
        const int64_t runs = run_count(&bytes.shape);
        const past_access access = {s->now, kind_writes(declared) ? ACCESS_WRITE : ACCESS_READ,
                                    false, kind_name(declared), NULL};
        if (runs <= MOST_PRESUMED_RUNS && runs * bytes.shape.run <= MOST_PRESUMED_BYTES &&
            !note_access(r, s, k, &bytes, access))
            return false;
    }
    return true;
}
