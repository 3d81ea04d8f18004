/* What a platform needs to run kernels: a context for each kernel in progress, with its fiber. */
#ifndef TILERUN_GRAPH_CONTEXT_H
#define TILERUN_GRAPH_CONTEXT_H

#include "base/error.h"
#include "base/fiber.h"
#include "graph/deferral.h"
#include "graph/local_memory.h"
#include "graph/mix.h"
#include "graph/poll.h"
#include "graph/waiter.h"
#include "profile/format.h"

/* Why a fiber handed control back to its thread. */
typedef enum leave_reason {
    LEFT_IDLE,    /* the platform's function returned */
    LEFT_BLOCKED, /* the kernel waits: pass its waiter to signal_table_park() */
    LEFT_FAILED,  /* the kernel is abandoned: leave the task for it */
    LEFT_YIELDED, /* the platform suspended the kernel for its own reasons */
} leave_reason;

/* A place where kernels run, one at a time. Platforms embed it in their workers or cores. */
typedef struct executor {
    tr_runtime *rt;
    const char *name;             /* "vector core 3" on a chip, or NULL */
    struct profile_core *profile; /* where its kernels are timed on the host's clock; or NULL */
    tr_ctx *running;
    struct executor *outer; /* on this thread, when a kernel drives a runtime of its own */
    _Atomic uint64_t calls; /* kernels finished. Relaxed: one writer, and readers only count */
} executor;

static inline uint64_t executor_calls(const executor *e) {
    return atomic_load_explicit(&e->calls, memory_order_relaxed);
}

static inline void executor_count_call(executor *e) {
    atomic_store_explicit(&e->calls, executor_calls(e) + 1, memory_order_relaxed);
}

/* Set while this thread runs kernels. */
extern _Thread_local executor *current_executor __attribute__((tls_model("initial-exec")));

/* The DMA copies of the last kernel in a context to start any. */
typedef struct kernel_copies {
    void (*before_send)(tr_ctx *k, const char *site); /* or NULL */
    tr_task_id task;
    const call *call;
    int block;
    uint64_t first, last; /* their events */
} kernel_copies;

struct tr_ctx {
    local_memory local;
    executor *executor; /* may change whenever the kernel blocks */
    task *task;
    const call *call;
    int block; /* as the call counts them; see mix.h */

    leave_reason left;
    signal_wait wait;
    bool has_no_loop; /* of the platform's below the kernel, as when it began on the submitter */
    tr_ctx *next;     /* among the platform's spares */
    waiter waiter;    /* while it is blocked */
    kernel_copies copies;

    bool is_timed, has_counts; /* by profiling_run_kernel() */
    counter_record counts;

    void *slot; /* for tr_kernel_slot() */

    fiber fiber;
    struct {
        alignas(TR_CACHE_LINE) tr_tensor tensor;
        uint64_t layout_serial; /* all but the address is usually right from the last kernel */
    } views[TR_MAX_ARGS];
    poll_watch poll;
};

/* Returns NULL if there is no memory. */
tr_ctx *context_create(size_t stack_bytes);
void context_destroy(tr_ctx *k);

/* Calls fn(k) on the context's fiber; or with NULL, resumes its blocked kernel. */
static inline leave_reason executor_enter(executor *e, tr_ctx *k, void (*fn)(tr_ctx *)) {
    k->executor = e;
    k->left = LEFT_IDLE;
    e->running = k;
    e->outer = current_executor;
    current_executor = e;
    if (fn)
        fiber_call(&k->fiber, fn, k);
    else
        fiber_resume(&k->fiber);
    current_executor = e->outer;
    if (k->left == LEFT_FAILED) {
        fiber_discard(&k->fiber);
        k->is_timed = false;
    }
    return k->left;
}

/* On the context's fiber: runs the kernels of a task of one block, or those from k->call on. If a
 * kernel within a chain defers, the task is not the caller's to leave, and k->task is NULL. */
void context_run_task(tr_ctx *k, task *t);
void context_run_rest(tr_ctx *k);

/* Whoever takes a task of many blocks has joined its gang: it offers the task to one more worker
 * if gang_invite() says so, runs blocks until none is left, and leaves. */
bool gang_invite(tr_runtime *rt, task *t);
void context_run_blocks(tr_ctx *k, task *t);

/* The steps within that, for a platform that hands out blocks itself. */
bool task_has_work(const task *t);        /* a ready task has a kernel, and is not skipped */
bool task_start(tr_runtime *rt, task *t); /* makes it RUNNING; returns whether it has work */
int gang_take_block(task *t);             /* the next one, for a runner that must then leave */
void context_run_block(tr_ctx *k);        /* runs block k->block of k->call */

/* After either way of running a task, or abandoning it: whether to complete the task now. */
static inline bool task_leave(task *t) {
    if (t->call->blocks > 1 &&
        atomic_fetch_sub_explicit(&t->gang.runners, 1, memory_order_acq_rel) > 1)
        return false;
    if (t->call->flags & CALL_MIX)
        mix_end(t->call);
    return !task_has_deferred(t) || deferral_leave(t, NULL);
}

/* The kernel that the context runs, which in a MIX task is not the call's first. */
tr_kernel context_kernel(const tr_ctx *k);

/* Appends `kernel "name" (submitted at file:line)`, with its block and core if it has them. */
void context_describe(const tr_ctx *k, message *m);
void call_describe(const call *c, message *m);
void block_describe(const tr_runtime *rt, const call *c, int block, const char *core, message *m);

/* Fails a task that has started, from any thread, and ends whatever waits on its behalf. */
void task_abort(tr_runtime *rt, executor *from, task *t, tr_status status, const message *m);

/* Both fail the context's task, and return: with a whole message, or one about its kernel. */
void context_fail(tr_ctx *k, tr_status status, const message *m);
PRINTF_LIKE(3, 4) void context_report(tr_ctx *k, tr_status status, const char *format, ...);

/* On the context's fiber. */
static inline void context_leave(tr_ctx *k, leave_reason reason) {
    k->left = reason;
    fiber_suspend(&k->fiber);
}
__attribute__((noreturn)) void context_abandon(tr_ctx *k);

#endif
