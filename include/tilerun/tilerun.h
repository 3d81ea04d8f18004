/* tilerun's host side. Submit tasks in order and say what each reads and writes; they run in
 * parallel, with the result of running them one at a time.
 *
 * Threads. A runtime has one submitter at a time: calls that take a tr_runtime must not overlap,
 * though they may come from different threads in turn. Only tr_raise is safe from any thread at
 * any time. Runtimes share nothing, so each may have its own submitter. A kernel that calls its
 * own runtime gets TR_ERR_STATE, and its task fails.
 *
 * Errors. A call that fails returns its status, and the first error of any call or task sticks
 * until tr_wait returns it. Tasks that depend on a failed or refused task do not run; all others
 * do. After tr_wait the runtime is as good as new. */
#ifndef TILERUN_TILERUN_H
#define TILERUN_TILERUN_H

#include <tilerun/kernel.h>
#include <tilerun/tensor.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Runtimes ---- */

typedef enum tr_status {
    TR_OK,
    TR_ERR_ARGUMENT, /* a bad view, task, option or binding */
    TR_ERR_SCOPE,    /* a tensor used after its scope, or an unmatched tr_scope_end */
    TR_ERR_STATE,    /* a call that is not allowed now: inside a kernel, or while recording */
    TR_ERR_MEMORY,   /* past memory_limit, or the system refused memory or a thread */
    TR_ERR_KERNEL,   /* a kernel called tr_fail or misused its tr_ctx */
    TR_ERR_HANG,     /* kernels wait for something that nothing can bring about */
    TR_ERR_TIMEOUT,  /* no task finished within timeout_ms */
    TR_ERR_PLATFORM, /* no such platform or device, or it cannot do what was asked */
    TR_ERR_CHECK,    /* a simulator found a race, or something else that a device would get wrong */
    TR_ERR_PEER,     /* another rank failed or died */
    TR_ERR_FILE,     /* a profile could not be written */
    TR_ERR_INTERRUPTED, /* on_wait ended a wait, or tr_cancel ended tasks */
} tr_status;

typedef struct tr_runtime tr_runtime;
typedef struct tr_dev_table tr_dev_table; /* from TR_DEV_TABLE, in device.h */

/* What to record. All is off by default. docs/profiling.md is the manual. */
typedef struct tr_profile_options {
    int swimlane;       /* TILERUN_SWIMLANE; the level, from 1 to 4 */
    int counters;       /* TILERUN_PMU; the group */
    const char *dump;   /* TILERUN_DUMP; "*", or the kernels' names with commas between them */
    const char *output; /* TILERUN_OUTPUT; a folder, made if missing; "tilerun-profile" */
    int buffer_records; /* TILERUN_PROFILE_BUFFER; records in each buffer */
    bool may_drop;      /* TILERUN_PROFILE_DROP=1; lose records rather than wait for a buffer */
} tr_profile_options;

/* Zero means the default, or the environment variable where one is named and set. */
typedef struct tr_options {
    const char *platform; /* TILERUN_PLATFORM; "cpu", "a2a3sim", "a5sim" or "cuda" */
    int threads;          /* TILERUN_THREADS; the CPUs that affinity and cgroup quota allow */
    int task_window;      /* unfinished tasks before submission waits; 4 or more; grows at need */
    size_t heap_bytes;    /* bytes of closed scopes before tr_new waits; grows at need */
    size_t memory_limit;  /* most bytes for tensors and task slots; half of the machine's */
    size_t stack_bytes;   /* each kernel's stack; 1 MiB */
    int timeout_ms;       /* a wait gives up when no task finishes for this long; never */

    /* For bindings. The submitter calls it as it begins to wait, and every 20 ms or so after that.
     * True ends the wait as a timeout does, with TR_ERR_INTERRUPTED. With it set, the submitter
     * runs kernels on `cpu` only while all unfinished ones are `is_brief`. */
    bool (*on_wait)(void);

    /* For the simulators, which take no notice of `threads` and `timeout_ms`. */
    uint64_t seed;  /* TILERUN_SEED; decides every tie and delay */
    int clusters;   /* TILERUN_CLUSTERS; all that the chip has */
    bool unchecked; /* TILERUN_CHECK=0; turns the checker off */

    /* For tr_run_ranks (ranks.h). */
    int ranks;                /* TILERUN_DEVICES, as many as it lists; 1, or all of mpirun's */
    int default_ranks;        /* in place of that 1 */
    const void *communicator; /* points at the MPI_Comm to run on; MPI_COMM_WORLD */

    tr_profile_options profile;

    /* For `cuda`, where `threads` counts thread blocks. docs/cuda.md is the manual. */
    const tr_dev_table *device_table; /* the kernels' device forms; those of the ops alone */
    int device_limit_ms; /* TILERUN_DEVICE_LIMIT_MS; with no task finishing, it is killed; 30 s */
} tr_options;

/* Options may be NULL. On failure *rt is NULL and tr_error(NULL) gives the cause. */
TR_API tr_status tr_open(const tr_options *options, tr_runtime **rt);

/* Waits for all tasks, then frees the runtime with its tensors and graphs. NULL is allowed. */
TR_API void tr_close(tr_runtime *rt);

/* Waits for all tasks. Returns the first error since the last tr_wait, and clears it. After
 * TR_ERR_TIMEOUT tasks may still be running: keep their memory, and wait again or close. */
TR_API tr_status tr_wait(tr_runtime *rt);

/* Fails every unfinished task, and makes TR_ERR_INTERRUPTED stick. A kernel that is running goes on
 * until it returns or blocks. It does not wait. */
TR_API void tr_cancel(tr_runtime *rt);

/* The message of the error that sticks, or that tr_wait last returned; "" if there is none. It is
 * valid until the next call on rt. With NULL, why this thread's last tr_open or tr_run_ranks
 * failed. */
TR_API const char *tr_error(tr_runtime *rt);

/* For bindings. The first failure of a task since the last tr_wait, and its message, even if a
 * refused call came first. Both last until the next tr_wait. */
TR_API tr_status tr_task_error(tr_runtime *rt, const char **text);

/* For libraries built on tilerun: makes an error stick, as a refused call does, and returns it. */
TR_API __attribute__((format(printf, 3, 4))) tr_status tr_refuse(tr_runtime *rt, tr_status status,
                                                                 const char *format, ...);

TR_API const char *tr_version(void);

/* ---- Arguments ---- */

#define TR_MAX_ARGS 64
#define TR_MAX_STRUCT_BYTES 1024

typedef enum tr_arg_kind {
    TR_ARG_IN = 1,
    TR_ARG_OUT,
    TR_ARG_INOUT,
    TR_ARG_NODEP,
    TR_ARG_I64,
    TR_ARG_F64,
    TR_ARG_PTR,
    TR_ARG_BYTES,
    TR_ARG_PARAM,
} tr_arg_kind;

/* Make these with the functions below. */
typedef struct tr_arg {
    tr_arg_kind kind;
    uint32_t size;
    union {
        const void *ptr;
        const tr_tensor *tensor;
        int64_t i64;
        double f64;
    } as;
} tr_arg;

static inline tr_arg tr_arg_of(tr_arg_kind kind, const void *ptr, size_t size) {
    tr_arg arg = {kind, size > UINT32_MAX ? UINT32_MAX : (uint32_t)size, {ptr}};
    return arg;
}

/* Tensors that the task reads, writes, or both. They may overlap each other. */
static inline tr_arg tr_in(const tr_tensor *t) { return tr_arg_of(TR_ARG_IN, t, 0); }
static inline tr_arg tr_out(const tr_tensor *t) { return tr_arg_of(TR_ARG_OUT, t, 0); }
static inline tr_arg tr_inout(const tr_tensor *t) { return tr_arg_of(TR_ARG_INOUT, t, 0); }

/* A tensor that orders nothing: for signals, and for data that tasks update atomically. */
static inline tr_arg tr_nodep(const tr_tensor *t) { return tr_arg_of(TR_ARG_NODEP, t, 0); }

static inline tr_arg tr_i64(int64_t value) {
    tr_arg arg = tr_arg_of(TR_ARG_I64, NULL, 0);
    arg.as.i64 = value;
    return arg;
}

static inline tr_arg tr_f64(double value) {
    tr_arg arg = tr_arg_of(TR_ARG_F64, NULL, 0);
    arg.as.f64 = value;
    return arg;
}

/* A pointer as a plain value: what it points at orders nothing. */
static inline tr_arg tr_ptr(const void *ptr) { return tr_arg_of(TR_ARG_PTR, ptr, 0); }

/* Bytes that tr_submit copies, aligned to 16. tr_struct(&config) takes the size from the type. */
static inline tr_arg tr_bytes(const void *ptr, size_t size) {
    return tr_arg_of(TR_ARG_BYTES, ptr, size);
}
#define tr_struct(...) tr_bytes((__VA_ARGS__), sizeof *(__VA_ARGS__))

/* ---- Tasks ---- */

/* The kernel runs only if `element compare value` holds once the task is ready. The element is a
 * view of exactly one element, and counts as an input. A skipped task succeeds. */
typedef struct tr_predicate {
    const tr_tensor *element;
    tr_compare compare;
    int64_t value;
} tr_predicate;

/* Two or three kernels that run together for each block, on the cores of one cluster, and share
 * the task's arguments. FIFOs (fifo.h) connect them. `vector[1]` needs `vector[0]`. */
typedef struct tr_mix {
    const tr_kernel *cube, *vector[2];
} tr_mix;

typedef struct tr_task {
    const tr_kernel *kernel; /* NULL for a task that only orders others */
    const tr_arg *args;      /* TR_ARGS sets these two */
    int arg_count;
    int after_count; /* TR_AFTER sets these two: edges beside the inferred ones */
    const tr_task_id *after;
    const tr_predicate *when; /* TR_WHEN sets this */
    const tr_mix *mix;        /* in place of `kernel`; TR_MIX sets this */
    tr_task_id *id;           /* receives the task's id, if not NULL */
    int blocks;               /* times that the kernel runs, side by side; 0 means 1 */
    bool sync_start;          /* no block starts until all can */
    bool early_dispatch; /* on a chip, its successors may be put on cores while it still runs */
} tr_task;

#define TR_COUNT(type, ...) ((int)(sizeof((const type[]){__VA_ARGS__}) / sizeof(type)))
#define TR_ARGS(...)                                                                               \
    .args = (const tr_arg[]){__VA_ARGS__}, .arg_count = TR_COUNT(tr_arg, __VA_ARGS__)
#define TR_AFTER(...)                                                                              \
    .after = (const tr_task_id[]){__VA_ARGS__}, .after_count = TR_COUNT(tr_task_id, __VA_ARGS__)
#define TR_MIX(cube, ...) .mix = (&(const tr_mix){cube, {__VA_ARGS__}})
#define TR_WHEN(element, compare, value) .when = (&(const tr_predicate){element, compare, value})

/* tr_submit(rt, &task) copies the task with its kernel, views and values. It may run kernels on
 * this thread: any, while the window is full; and this one, once a thousand tasks since the last
 * tr_wait have shown its function to be tiny. So a kernel waits for the submitter or a later task
 * only with tr_await, never on a flag or a lock. */
TR_API tr_status tr_submit_at(tr_runtime *rt, const tr_task *task, const char *site);
#define tr_submit(...) tr_submit_at(__VA_ARGS__, TR_HERE)

/* ---- Waiting for part of the graph ----
 * These wait for just the tasks that matter. If one of those failed, they return the error that
 * sticks, without clearing it, and copy nothing. */

TR_API tr_status tr_wait_task(tr_runtime *rt, tr_task_id id);

/* Waits until the caller may use the memory as a task with this argument could: after
 * tr_in(&t) to read it, after tr_out(&t) or tr_inout(&t) to write it too. */
TR_API tr_status tr_wait_for(tr_runtime *rt, tr_arg access);

/* tr_wait_for, then a copy of the view to or from a dense row-major array of its dtype. */
TR_API tr_status tr_read(tr_runtime *rt, const tr_tensor *t, void *to);
TR_API tr_status tr_write(tr_runtime *rt, const tr_tensor *t, const void *from);

/* For bindings that free memory behind tasks. Earlier tasks have lower ids than tr_next_task, and
 * later ones do not. tr_tasks_finished says whether those from `first` up to `end` have finished.
 * With `wait`, it waits as a full window does, and gives up with no error where that would grow. */
TR_API tr_task_id tr_next_task(tr_runtime *rt);
TR_API bool tr_tasks_finished(tr_runtime *rt, tr_task_id first, tr_task_id end, bool wait);

/* tr_notify for the host. Raise a signal before the submitter waits for tasks that await it:
 * with the submitter waiting and every kernel blocked, the run fails with TR_ERR_HANG. */
TR_API void tr_raise(tr_runtime *rt, int32_t *signal, tr_update update, int32_t value);

/* ---- Scopes and runtime tensors ---- */

/* In a manual scope, tasks are ordered among themselves by TR_AFTER alone. They are still ordered
 * against tasks before and after it. An ordinary scope inside it, such as an op's, ends it for as
 * long as that lasts; nest a manual one to keep it going. */
typedef enum tr_scope_kind { TR_SCOPE_INFERRED, TR_SCOPE_MANUAL } tr_scope_kind;

TR_API tr_status tr_scope_begin_at(tr_runtime *rt, tr_scope_kind kind, const char *site);
#define tr_scope_begin(rt) tr_scope_begin_at(rt, TR_SCOPE_INFERRED, TR_HERE)
#define tr_scope_begin_manual(rt) tr_scope_begin_at(rt, TR_SCOPE_MANUAL, TR_HERE)

/* Does not wait. The scope's tensors are reused once its tasks have finished. */
TR_API tr_status tr_scope_end(tr_runtime *rt);

/* A row-major tensor, aligned to 64 bytes and not initialised. It can be used until the innermost
 * open scope ends, or until tr_close if there is none. On `cuda` it is in device memory, which the
 * host reaches with tr_read and tr_write. */
TR_API tr_tensor tr_new(tr_runtime *rt, tr_dtype dtype, tr_shape shape);

/* ---- Record and replay ---- */

typedef struct tr_graph tr_graph;

#define TR_MAX_PARAMS (TR_MAX_ARGS - 1)

/* The last two arguments of tr_record_begin and tr_replay. For no parameters, pass NULL, 0. */
#define TR_PARAMS(...) (const tr_arg[]){__VA_ARGS__}, TR_COUNT(tr_arg, __VA_ARGS__)

/* Until tr_record_end, tasks, scopes and tr_new are recorded and nothing runs. Waiting, reading,
 * writing and replaying are errors meanwhile. The recording is a scope of its own.
 *
 * `params` declares what a replay may change. Every view that lies inside a tensor parameter
 * moves with it. A value parameter reaches a task as tr_param(its position in params). All else
 * is fixed as recorded. */
TR_API tr_status tr_record_begin(tr_runtime *rt, const tr_arg *params, int param_count);

static inline tr_arg tr_param(int index) {
    tr_arg arg = tr_i64(index);
    arg.kind = TR_ARG_PARAM;
    return arg;
}

/* Ends the recording. If any call in it failed, so does this, and *graph is NULL. */
TR_API tr_status tr_record_end(tr_runtime *rt, tr_graph **graph);

/* tr_replay(rt, graph, TR_PARAMS(...)) submits the graph's tasks. Against other tasks, and other
 * replays of this graph, it is ordered as one task. Parameters keep their kind, dtype, shape and
 * strides, and overlap each other and the fixed tensors just as they did when recorded. */
TR_API tr_status tr_replay_at(tr_runtime *rt, tr_graph *graph, const tr_arg *params,
                              int param_count, const char *site);
#define tr_replay(...) tr_replay_at(__VA_ARGS__, TR_HERE)

/* Waits for the graph's last replay, then frees it. NULL is allowed. */
TR_API void tr_graph_free(tr_runtime *rt, tr_graph *graph);

/* ---- Figures ---- */

/* Waits for all tasks, stops recording, and writes the profile's files. tr_close does it too, but
 * cannot return an error. With nothing being recorded, it does nothing. */
TR_API tr_status tr_profile_finish(tr_runtime *rt);

typedef struct tr_stats {
    int threads;          /* kernels that can run at once: workers, or a chip's cores */
    int task_window;      /* as it has grown */
    uint64_t tasks;       /* accepted so far, replayed ones included */
    size_t heap_bytes;    /* held for runtime tensors, in use or ready for reuse */
    int64_t modelled_ns;  /* a simulator's virtual time so far; 0 on `cpu` */
    const char *platform; /* its name */
} tr_stats;

TR_API tr_stats tr_get_stats(tr_runtime *rt);

/* A simulator's account of the run so far: modelled time, the checker's warnings, and the kernels
 * that it could not see into. "" on `cpu`. It is valid until the next call on rt. */
TR_API const char *tr_summary(tr_runtime *rt);

/* Kernel calls (one per block) that worker 0..threads-1 has finished. The submitter is worker 0. */
TR_API uint64_t tr_worker_calls(tr_runtime *rt, int worker);

#ifdef __cplusplus
}
#endif
#endif
