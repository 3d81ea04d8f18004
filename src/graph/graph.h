/* A runtime's state, and what the files of graph/ offer each other. */
#ifndef TILERUN_GRAPH_GRAPH_H
#define TILERUN_GRAPH_GRAPH_H

#include "graph/direct.h"
#include "graph/heap.h"
#include "graph/infer.h"
#include "graph/platform.h"
#include "graph/stall.h"
#include "graph/world.h"

typedef struct scope {
    uint64_t serial; /* what its tensors carry; unique in the process, and larger further in */
    const char *site;
    tr_task_id first_task;
    block_list blocks;
    bool is_manual;
} scope;

typedef VECTOR(uint64_t) scope_set;

/* The serial's index, or else the set's count. */
static inline size_t scope_set_find(const scope_set *set, uint64_t serial) {
    size_t i = 0;
    while (i < set->count && set->items[i] != serial)
        i++;
    return i;
}

typedef struct recorder recorder;

/* Sees a user's signal before it is read, or with `writes` updated. Returns true if it has dealt
 * with the update, or refused it. It may fail the kernel; for tr_raise, `k` is NULL. */
typedef bool signal_route(tr_runtime *rt, tr_ctx *k, int32_t *signal, bool writes, tr_update update,
                          int32_t value);

struct tr_runtime {
    /* Fixed once open; any thread reads them. */
    platform *platform;
    tr_options options;          /* with every default filled in */
    struct profiling *profiling; /* or NULL */
    world *world;
    int rank;
    attachment *attached[ATTACHMENT_SLOTS]; /* each slot's user keeps its own threads in order */

    /* Stored with release by the submitter as domains open and close; read with acquire. */
    _Atomic(struct tr_domain *) domains;
    _Atomic(signal_route *) route_signal;

    /* The submitter's own. */
    alignas(TR_CACHE_LINE) recorder *recorder; /* set between tr_record_begin and tr_record_end */
    uint64_t task_count;
    direct_mode direct;
    tr_task_id cramped_from; /* since when few slots have been free, or 0 */
    uint64_t tasks_before_cramped;
    VECTOR(scope) scopes; /* the first is open until tr_close */
    uint64_t last_scope_serial;
    uint64_t last_lasting_serial; /* below those of all other scopes */
    scope_set lasting_scopes;
    tracker tracker;
    memory_budget budget;
    heap heap;
    tr_graph *graphs;
    message last_message; /* from the last tr_wait, or from a wait that timed out */
    tr_status gave_up;    /* why the last call's wait did, or TR_OK */
    bool is_interrupted;  /* on_wait has said so, and no wait has ended for it yet */
    bool may_run_long;    /* some task since the ring was last empty is not brief */
    int64_t next_on_wait;
    bool is_rank;         /* of tr_run_ranks, which closes it */
    bool closed_on_error; /* that no tr_wait of the program's had returned */
    message summary;
    /* The last error that a wait returned. A hang's report reads it, while no submitter runs. */
    tr_status returned;
    message returned_message;

    alignas(TR_CACHE_LINE) first_error error;
    first_error task_error;  /* which an earlier refusal may hide in `error` */
    _Atomic bool has_failed; /* for good. Stored with release, after the world's `failure` */
    /* Since the last tr_wait. Relaxed: the signal table's locks order it. */
    _Atomic bool was_cancelled;
    /* A task that runs after a failure could not be submitted or run, so the ranks' collectives
     * no longer pair up. Relaxed: set before that task ends, or by the submitter. */
    _Atomic bool has_lost_a_turn;
    stall_state stall;
    task_ring ring;
};

/* ---- graph.c ---- */

/* The options are complete and valid. Returns NULL if there is no memory. */
tr_runtime *graph_create(const tr_options *options, world *w, int rank);
void graph_destroy(tr_runtime *rt);

/* Makes an error of the submitter's stick, and returns its status. */
#define graph_refuse(rt, ...) ((rt)->gave_up = TR_OK, error_report(&(rt)->error, __VA_ARGS__))

/* Makes an error of the run stick, with the seed that brings it back if there is one. */
void graph_report_run(tr_runtime *rt, tr_status status, const message *m);

/* A simulator has no memory to run this call to its end. */
static inline void graph_note_lost_call(tr_runtime *rt, const call *c) {
    if (c->flags & CALL_AFTER_FAILURE)
        atomic_store_explicit(&rt->has_lost_a_turn, true, memory_order_relaxed);
}

/* Whether this thread is in one of rt's kernels. If so, it fails that kernel's task. */
bool graph_catch_kernel(tr_runtime *rt, const char *function);

static inline bool called_from_kernel(tr_runtime *rt, const char *function) {
    return current_executor && graph_catch_kernel(rt, function);
}

/* The check for calls that neither a kernel nor a recording may make. */
tr_status graph_check_running(tr_runtime *rt, const char *function);

uint64_t graph_kernels_finished(tr_runtime *rt);

/* ---- submit.c: a task is opened, given accesses and edges, and closed ---- */

/* Finds a slot for the task `ring.head`. The caller sets its call, by graph_encode() or to one that
 * it lends, and begins its list of edges with ledger_enter(). After NULL, the caller returns
 * graph_refuse_untracked(). */
task *graph_reserve(tr_runtime *rt);
tr_status graph_encode(tr_runtime *rt, const tr_task *spec, const char *site, task *t);

/* All of that, for a task with no kernel. */
task *graph_open_empty(tr_runtime *rt);

/* Lists the edges that an argument needs, and records its access for the task `id` unless that is
 * 0. Returns its region, if it has one. Running out of memory sets the ledger's lost_track. */
region *graph_access(tracker *t, const call_arg *arg, tr_task_id id);

/* The same for a valid view, and for whichever of a user's arguments are valid views in scope. */
region *graph_access_view(tracker *t, tr_arg access, tr_task_id id);
void graph_access_usable(tr_runtime *rt, const tr_arg *args, int count, tr_task_id id);

/* Publishes the task. Fails if inference has lost track. */
tr_status graph_close_task(tr_runtime *rt, task *t, direct_outcome tried);
tr_status graph_refuse_untracked(tr_runtime *rt);

/* A refused task takes its turn as a failed one, so that nothing runs on what it did not write. */
__attribute__((cold)) void graph_submit_refused(tr_runtime *rt, const tr_task *spec);

/* Drops unused layouts if there are many. Call it only between tasks. */
void graph_collect_layouts(tr_runtime *rt);

/* Checks that a task's explicit edges are to ids in first..end-1, in a ledger of `slots`. */
tr_status graph_check_after(tr_runtime *rt, const tr_task *spec, const char *site, tr_task_id first,
                            tr_task_id end, uint32_t slots);

/* ---- window.c ---- */

/* After TR_OK, task_ring_reserve() finds a slot. */
tr_status graph_wait_for_slots(tr_runtime *rt);

/* ---- encode.c ---- */

/* The bytes that a task needs as a call, or 0 if it is past a limit. */
size_t encoded_size(const tr_task *spec);

/* Checks the task and packs it into `c`. The call is complete only if call_bytes() comes out as no
 * more than `room`, which is at least a call without arguments. */
tr_status encode_task(tr_runtime *rt, layout_table *layouts, const tr_task *spec, const char *site,
                      call *c, size_t room);

/* The short way, for a plain task that differs from `c` only in its arguments. Returns false for
 * any other, having perhaps spoilt `c`. */
bool encode_again(tr_runtime *rt, const tr_task *spec, const char *site, call *c);

/* Reports what is wrong with a tensor, which the message calls `what`, or returns TR_OK. */
tr_status graph_check_tensor(tr_runtime *rt, const tr_tensor *t, const char *what);

/* Refuses a task, naming its kernel and site. */
__attribute__((cold)) PRINTF_LIKE(5, 6) tr_status
    graph_refuse_task(tr_runtime *rt, const tr_task *spec, const char *site, tr_status status,
                      const char *format, ...);

/* ---- wait.c ---- */

/* The platform's wait. It looks for signals raised by plain writes before it admits to a stall,
 * and explains a timeout in last_message. */
wait_result graph_wait(tr_runtime *rt, task *t, wait_purpose purpose);

/* Returns when the span's tasks have finished, a hang included; or why it gave up. */
tr_status graph_wait_span(tr_runtime *rt, task_span span, wait_purpose purpose);

static inline int64_t graph_timeout_ns(const tr_runtime *rt) {
    return (int64_t)rt->options.timeout_ms * 1000000;
}

static inline bool graph_waits_may_end_early(const tr_runtime *rt) {
    return rt->options.timeout_ms > 0 || rt->options.on_wait;
}

/* A worker runs a task's blocks, or a fused chain, without a pause in which to call on_wait. */
#define MOST_BRIEF_IN_A_TASK 128

static inline bool spec_may_run_long(const tr_task *spec) {
    return spec->kernel ? !spec->kernel->is_brief || spec->blocks > MOST_BRIEF_IN_A_TASK
                        : spec->mix != NULL;
}

/* A submitter that is inside a kernel can neither time out nor call on_wait. */
static inline bool graph_submitter_may_work(const tr_runtime *rt) {
    return rt->options.timeout_ms == 0 && !(rt->options.on_wait && rt->may_run_long);
}

/* Calls on_wait if that is due. After true, the wait ends as WAIT_TIMED_OUT. */
bool graph_is_interrupted(tr_runtime *rt);
void graph_call_on_wait(tr_runtime *rt);
void graph_explain_timeout(tr_runtime *rt);

/* Waits for all tasks however long they take, since kernels use memory until they end. */
tr_status graph_wait_to_the_end(tr_runtime *rt);

/* Refuses a call because its graph_wait() timed out. */
tr_status graph_refuse_for_timeout(tr_runtime *rt);

/* What tr_error() returns. */
const char *graph_message(tr_runtime *rt);

/* ---- scope.c ---- */

tr_status scope_push(tr_runtime *rt, tr_scope_kind kind, const char *site);
void scope_pop(tr_runtime *rt);

static inline scope *innermost_scope(tr_runtime *rt) {
    return &rt->scopes.items[rt->scopes.count - 1];
}

/* A scope outside the stack, for memory with a life of its own. Returns 0 if there is no memory. */
uint64_t scope_open_lasting(tr_runtime *rt);
void scope_close_lasting(tr_runtime *rt, uint64_t serial);

bool scope_is_open(const tr_runtime *rt, uint64_t serial);

static inline bool graph_can_use(const tr_runtime *rt, const tr_tensor *t) {
    return tr_valid(t, NULL, 0) && (!t->scope || scope_is_open(rt, t->scope));
}

#endif
