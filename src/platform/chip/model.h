/* The parts of a simulated chip.
 *
 * Each scheduler owns some clusters. It hands a core work by filling one of two payload slots and
 * writing the dispatch's id to the core's doorbell. The core latches the payload and answers ACK,
 * runs the kernel, and answers FIN. Both answers go to one status register, so a scheduler that
 * looks late sees only the last. Schedulers and cores know each other by those registers alone. */
#ifndef TILERUN_PLATFORM_CHIP_MODEL_H
#define TILERUN_PLATFORM_CHIP_MODEL_H

#include "base/run_record.h"
#include "graph/profiling.h"
#include "platform/chip/chip.h"
#include "platform/chip/events.h"
#include "tile/check/findings.h"
#include "tile/check/meter.h"

/* Delays in nanoseconds. The first four are a2a3's published ones; the rest are assumed. */
#define REGISTER_NS_LEAST 95
#define REGISTER_NS_MOST 105
#define NOTICE_NS 600 /* from a core's FIN to its scheduler knowing */
#define ORCHESTRATION_NS 900

#define LAUNCH_NS 300 /* from a doorbell to the kernel's first instruction */
#define SIGNAL_NS 100 /* for a kernel to reach a signal in global memory */
#define DMA_START_NS 1500
#define DMA_BYTES_PER_NS 24
#define RANK_SKEW_NS 4000 /* how far apart ranks start */
/* One turn in this many, a core or scheduler is held up for as long as STALL_NS. */
#define STALL_ODDS 128
#define STALL_NS 8000

/* Successors of marked tasks that a scheduler considers for early dispatch. */
#define EARLY_LOOKAHEAD 64

/* When kernels only poll, the run counts as stalled after this many looks. */
#define LOOKS_UNTIL_STALLED 4096

typedef struct chip chip;

typedef struct dispatch {
    uint64_t id; /* counts a core's dispatches from 1; 0 for none */
    task *task;
    int block;
    bool is_gated; /* the core must not start until `go` says so */
} dispatch;

#define STATUS_ACK(id) (2 * (id))
#define STATUS_FIN(id) (2 * (id) + 1)
#define GO_RUN(id) (2 * (id))
#define GO_CANCEL(id) (2 * (id) + 1)

typedef enum core_phase { CORE_IDLE, CORE_LATCHED, CORE_IN_KERNEL, CORE_DRAINING } core_phase;

typedef struct core {
    executor executor;
    actor actor;
    chip *chip;
    struct scheduler *scheduler;
    tr_core kind;
    char name[24]; /* with its rank, if there are several */

    /* Shared: the scheduler writes all but the status. */
    dispatch payloads[2]; /* by id modulo 2 */
    uint64_t doorbell, go, status;

    /* The core's own. */
    core_phase phase;
    dispatch latched;
    tr_ctx *context; /* while in a kernel */
    int64_t began, ends;
    bool is_blocked;
    _Atomic bool is_woken; /* see chip.any_woken */

    /* The scheduler's books. */
    dispatch running, pending;
    uint64_t last_id;
    bool is_acked; /* the running dispatch is known to be latched */
    bool is_held;  /* it is still behind its gate */

    profile_core *profile; /* or NULL */
    meter meter;
    int64_t blocked_since;
} core;

typedef struct scheduler {
    actor actor;
    chip *chip;
    core *cores; /* whole clusters: a cube core, then its two vector cores */
    int core_count;
    int64_t spent; /* in this turn, which delays what it writes next */
    int64_t busy_until;
    bool has_news; /* it has queued tasks since it last dispatched */
    bool has_joined_drain;
    profile_thread *phases; /* or NULL */
    uint32_t completed;     /* in this turn */
} scheduler;

/* In order of priority. */
typedef enum queue_kind { SYNC_QUEUE, MIX_QUEUE, CUBE_QUEUE, VECTOR_QUEUE, QUEUE_KINDS } queue_kind;

/* One of the DMA engine's channels, which copy side by side. */
typedef struct channel_actor {
    actor actor;
    chip *chip;
} channel_actor;

/* The chips of all ranks, on one virtual time. Of their submitters' threads, one runs at a time:
 * when it must wait, it runs the event loop until some submitter can go on, and wakes that one. */
typedef struct simulation {
    attachment attachment;
    event_loop events;
    uint64_t idle_looks; /* at signals, since a kernel last started, ended or sent one */
    int count;
    chip *chips[MAX_SIMULATED_RANKS];
} simulation;

/* A rank's submitter, which is its chip's orchestrator. */
typedef struct orchestrator {
    enum { HAS_TURN_OR_ENDED, PREPARING, WAITING } phase;
    int64_t until; /* while it prepares its next task */
    const task *awaited;
    wait_purpose purpose;
    bool is_stalled;
    _Atomic bool is_interrupted; /* relaxed: a hint from its own thread */
    bell turn;                   /* ringing it hands over the whole simulation */
} orchestrator;

struct chip {
    platform platform;
    observer observer;
    tr_runtime *rt;
    const chip_spec *spec;
    simulation *simulation;
    event_loop *events;
    orchestrator orchestrator;
    int64_t submit_ns; /* what the task being published costs the orchestrator */

    task_list ready[QUEUE_KINDS];
    enum {
        LIFT_NOTHING,
        LIFT_DRAIN,
        LIFT_GANG_ORDER,
        LIFT_QUEUE_ORDER
    } lifted;        /* by dispatch_unblock() */
    task *gathering; /* a sync_start task that is on its cores, which wait for the last ACK */
    VECTOR(tr_task_id) early_candidates; /* successors of marked tasks, oldest first */
    int held_early;
    int idle_cores[TR_CUBE + 1];

    int core_count, scheduler_count;
    core *cores;
    scheduler schedulers[MAX_SCHEDULERS];
    channel_actor channels[DMA_CHANNELS];

    /* Stored with release after a core's is_woken, by tr_raise on any thread. Pairs with the
     * acquire in cores_collect_wakeups(). */
    _Atomic bool any_woken;
    /* Conditions that hold, for a scheduler. Pushed with release, and taken with acquire. */
    _Atomic(waiter *) met;
    tr_ctx *spare_contexts;
    findings findings;
    struct shadow *shadow;
    run_record *record;
    struct {
        uint64_t all, behind_another, early, overwritten;
    } dispatches;
};

static inline tr_task_id chip_task_id(const chip *c, const task *t) {
    return c->rt->tracker.ledger.entries[t - c->rt->ring.slots].id;
}

static inline int64_t chip_random(chip *c, int64_t least, int64_t most) {
    return events_random(c->events, least, most);
}

/* Usually 0. */
static inline int64_t chip_stall(chip *c) {
    return chip_random(c, 1, STALL_ODDS) == 1 ? chip_random(c, 0, STALL_NS) : 0;
}

static inline void scheduler_use_register(scheduler *s) {
    s->spent += chip_random(s->chip, REGISTER_NS_LEAST, REGISTER_NS_MOST);
}

/* ---- chip.c ---- */

/* The model has broken one of its own rules, which no program should be able to bring about. */
PRINTF_LIKE(2, 3) void chip_fault(chip *c, const char *format, ...);

/* ---- turns.c: the submitters ---- */

/* Adds the chip to its world's simulation. Returns false if there is no memory. */
bool turns_join(chip *c);
void turns_begin(platform *p);
void turns_end(platform *p);
void turns_submitted(platform *p);
wait_result turns_wait(chip *c, const task *t, wait_purpose purpose);

/* Whether all that can still move, on any chip, is kernels at their signals. */
bool turns_only_kernels_look(const simulation *s);

/* ---- channel.c ---- */

void channel_step(actor *self);
void channel_copy_queued(platform *p, int channel);

/* ---- chip_profile.c ---- */

tr_status chip_open_profile(chip *c);
void core_profile_dispatched(core *c, uint64_t dispatch_id);
void core_profile_begin(core *c);
void core_profile_unblocked(core *c);
void core_profile_finished(core *c, const dispatch *d);
void scheduler_profile_turn(scheduler *s, int64_t scan_ns, uint32_t dispatched);

/* ---- core.c ---- */

void core_step(actor *self);
void core_signal_used(observer *o, tr_ctx *k, const int32_t *signal, signal_use use,
                      const char *site);
/* Whether every core that has a turn coming is inside a kernel, at a signal. */
bool cores_only_wait(const chip *c);
void cores_resume(platform *p, executor *from, waiter *woken);
void cores_collect_wakeups(chip *c);
void cores_free_contexts(chip *c);

/* ---- scheduler.c: hearing from cores, and queueing what that makes ready ---- */

void scheduler_step(actor *self);
void schedulers_wake(chip *c, int64_t delay);

/* Ends one hold on a task. If that was the last, completes it and queues its successors. */
void scheduler_release(scheduler *s, task *t);

/* ---- dispatch.c: putting ready tasks on cores ---- */

queue_kind dispatch_queue_of(const task *t);

/* How many of the task's blocks the chip can hold at once. */
int dispatch_most_resident(const chip *c, const task *t);

void dispatch_note_submitted(chip *c, const task *t, tr_task_id id);
void dispatch_ready(scheduler *s);

/* If the ready task was put on a core early, starts it there and returns true. */
bool dispatch_start_early(scheduler *s, task *t);

/* Nothing can move. Undoes any choice of the schedulers' that is to blame, and says if one was. */
bool dispatch_unblock(chip *c);

#endif
