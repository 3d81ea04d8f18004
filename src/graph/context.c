/* Running kernels, and failing them. */
#include "graph/context.h"

#include "graph/profiling.h"
#include "graph/signals.h"

#include <stdlib.h>
#include <sys/mman.h>

_Static_assert(offsetof(tr_ctx, local) == 0, "local_memory_of() relies on it");

_Thread_local executor *current_executor __attribute__((tls_model("initial-exec")));

tr_ctx *context_create(size_t stack_bytes) {
    tr_ctx *k = zeroed_lines(sizeof *k);
    if (k && !fiber_create(&k->fiber, stack_bytes)) {
        free(k);
        return NULL;
    }
    return k;
}

void context_destroy(tr_ctx *k) {
    if (k->local.base)
        munmap(k->local.base, k->local.bytes);
    fiber_destroy(&k->fiber);
    free(k);
}

void local_memory_map(tr_ctx *k, size_t bytes) {
    void *base = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (base == MAP_FAILED) {
        context_report(k, TR_ERR_MEMORY, "no memory for its tile buffers");
        context_abandon(k);
    }
    k->local.base = base;
    k->local.bytes = bytes;
}

static inline bool should_run(const call *c) {
    return c->fn && (!(c->flags & CALL_HAS_PREDICATE) || call_predicate_holds(c));
}

static inline void call_kernel(tr_ctx *k, void (*fn)(tr_ctx *), tr_core core) {
    k->local.in_use = false;
    k->local.core = core;
    if (PROFILING(k->executor->profile))
        profiling_run_kernel(k, fn);
    else
        fn(k);
    executor_count_call(k->executor);
}

static inline void run_calls(tr_ctx *k, task *t, const call *c) {
    for (; !task_is_called_off(t, c); c = call_after(c)) {
        k->call = c;
        if (should_run(c))
            call_kernel(k, c->fn, (tr_core)(c->flags & CALL_ON_CUBE));
        if (!(c->flags & CALL_CHAINED))
            break;
        if (task_has_deferred(t) && !deferral_leave(t, call_after(c))) {
            k->task = NULL;
            break;
        }
    }
}

void context_run_task(tr_ctx *k, task *t) {
    k->task = t;
    k->block = 0;
    task_set_state(t, RUNNING);
    run_calls(k, t, t->call);
}

void context_run_rest(tr_ctx *k) {
    k->block = 0;
    run_calls(k, k->task, k->call);
}

bool task_has_work(const task *t) { return !task_is_called_off(t, t->call) && should_run(t->call); }

OFF_PATH bool task_start(tr_runtime *rt, task *t) {
    task_set_state(t, RUNNING);
    if (!task_has_work(t))
        return false;
    if (PROFILING(rt->profiling))
        profiling_dump(rt, t, BEFORE_DISPATCH);
    if (t->call->flags & CALL_MIX && !mix_begin(t->call)) {
        error_report(&rt->error, TR_ERR_MEMORY, "%s: out of memory to start a MIX task",
                     t->call->site);
        task_fail(t);
        return false;
    }
    return true;
}

bool gang_invite(tr_runtime *rt, task *t) {
    uint32_t blocks = (uint32_t)t->call->blocks;
    if (task_state_of(t) == READY && !task_start(rt, t))
        atomic_store_explicit(&t->gang.next_block, blocks, memory_order_relaxed);
    if (task_has_failed(t) ||
        atomic_load_explicit(&t->gang.next_block, memory_order_relaxed) + 1 >= blocks)
        return false;
    /* Relaxed: the caller is a runner already, so the count cannot reach 0 meanwhile. */
    atomic_fetch_add_explicit(&t->gang.runners, 1, memory_order_relaxed);
    return true;
}

int gang_take_block(task *t) {
    atomic_fetch_add_explicit(&t->gang.runners, 1, memory_order_relaxed);
    return (int)atomic_fetch_add_explicit(&t->gang.next_block, 1, memory_order_relaxed);
}

static tr_kernel kernel_of_block(const call *c, int block) {
    const mix *m = call_mix(c);
    return m ? m->kernels[block % m->count]
             : (tr_kernel){.name = c->name,
                           .fn = c->fn,
                           .core = (tr_core)(c->flags & CALL_ON_CUBE),
                           .manual_sync = c->flags & CALL_MANUAL_SYNC,
                           .runs_after_failure = c->flags & CALL_AFTER_FAILURE};
}

tr_kernel context_kernel(const tr_ctx *k) { return kernel_of_block(k->call, k->block); }

void context_run_block(tr_ctx *k) {
    tr_kernel kernel = context_kernel(k);
    call_kernel(k, kernel.fn, kernel.core);
    if (k->call->flags & CALL_MIX)
        mix_kernel_done(k);
}

void context_run_blocks(tr_ctx *k, task *t) {
    k->task = t;
    while (!task_has_failed(t)) {
        uint32_t block = atomic_fetch_add_explicit(&t->gang.next_block, 1, memory_order_relaxed);
        if (block >= (uint32_t)t->call->blocks)
            break;
        k->call = t->call;
        k->block = (int)block;
        k->local.in_use = false;
        if (t->call->flags & CALL_SYNC_START)
            tr_barrier_at(k, "its sync_start");
        context_run_block(k);
    }
}

void call_describe(const call *c, message *m) {
    message_add(m, "kernel \"%s\" (submitted at %s)", kernel_name(c->name), c->site);
}

void block_describe(const tr_runtime *rt, const call *c, int block, const char *core, message *m) {
    int kernels = call_kernels_per_block(c);
    message_add(m, "kernel \"%s\" (", kernel_name(kernel_of_block(c, block).name));
    if (rt->world->size > 1)
        message_add(m, "rank %d, ", rt->rank);
    if (c->blocks > kernels)
        message_add(m, "block %d, ", block / kernels);
    if (core)
        message_add(m, "%s, ", core);
    message_add(m, "submitted at %s)", c->site);
}

void context_describe(const tr_ctx *k, message *m) {
    block_describe(k->executor->rt, k->call, k->block, k->executor->name, m);
}

void task_abort(tr_runtime *rt, executor *from, task *t, tr_status status, const message *m) {
    graph_report_run(rt, status, m);
    bool is_first = !task_has_failed(t);
    task_fail(t);
    /* The task's other kernels may be waiting for this one, at a barrier, a FIFO or a signal. */
    if (is_first)
        waiters_resume(from, signal_table_cancel_task(&rt->world->signals, rt, t));
}

void context_fail(tr_ctx *k, tr_status status, const message *m) {
    task_abort(k->executor->rt, k->executor, k->task, status, m);
}

PRINTF_LIKE(3, 0)
static void report_list(tr_ctx *k, tr_status status, const char *format, va_list args) {
    message m = {0};
    context_describe(k, &m);
    message_add(&m, " failed: ");
    message_add_list(&m, format, args);
    context_fail(k, status, &m);
}

void context_report(tr_ctx *k, tr_status status, const char *format, ...) {
    va_list args;
    va_start(args, format);
    report_list(k, status, format, args);
    va_end(args);
}

void context_abandon(tr_ctx *k) {
    task_fail(k->task);
    context_leave(k, LEFT_FAILED);
    __builtin_unreachable();
}

void tr_fail(tr_ctx *k, const char *format, ...) {
    va_list args;
    va_start(args, format);
    report_list(k, TR_ERR_KERNEL, format, args);
    va_end(args);
    context_abandon(k);
}
