#include "comm/dma_engine.h"

#include "base/copy.h"
#include "base/planted.h"
#include "base/thread.h"
#include "graph/signals.h"

#include <sched.h>
#include <stdlib.h>

typedef struct dma_engine {
    attachment attachment;
    tr_runtime *rt;
    pthread_t thread;
    bool has_thread;
    _Atomic bool closing;    /* relaxed: the bell orders it */
    _Atomic int queuers_cpu; /* relaxed: a hint */
    bell bell;
    pthread_mutex_t lock;
    dma_channel channels[DMA_CHANNELS];
} dma_engine;

/* The builtins, because kernels may look while another sets it up. */
static dma_engine *engine_of(tr_runtime *rt) {
    return (dma_engine *)__atomic_load_n(&rt->attached[ATTACHED_DMA], __ATOMIC_ACQUIRE);
}

/* ---- The engine's side ---- */

static const dma_copy *next_copy(const dma_channel *channel) {
    uint64_t landed = atomic_load_explicit(&channel->landed, memory_order_relaxed); /* its own */
    bool is_idle = landed == atomic_load_explicit(&channel->queued, memory_order_acquire);
    return is_idle ? NULL : channel->entries[landed % DMA_QUEUE_ENTRIES];
}

bool dma_peek(tr_runtime *rt, int index, size_t *bytes) {
    const dma_copy *copy = next_copy(&engine_of(rt)->channels[index]);
    *bytes = copy ? copy->bytes : 0;
    return copy != NULL;
}

static tr_status move_payload(tr_runtime *rt, const dma_copy *copy, message *why) {
    if (copy->bytes == 0)
        return TR_OK;
    if (PLANTED(ODD_COPIES_FAIL) && copy->bytes % 2) {
        message_add(why, "the link is down");
        return TR_ERR_PEER;
    }
    /* What a failed rank's window holds is not to be trusted, and nobody will read it again. */
    tr_runtime *owner = rt->world->outside ? NULL : rt->world->runtimes[copy->place.owner->rank];
    if (owner && owner != rt && atomic_load_explicit(&owner->has_failed, memory_order_acquire)) {
        message_add(why, "%s", rt->world->failure.message.text);
        return TR_ERR_PEER;
    }
    if (!copy->place.owner->is_far) {
        if (copy->to != copy->from) /* no other overlap is allowed */
            copy_long_run(copy->to, copy->from, copy->bytes);
        return TR_OK;
    }
    tr_shape shape = TR_SHAPE((int64_t)copy->bytes);
    tr_tensor to = tr_wrap(copy->to, TR_U8, shape),
              from = tr_wrap((void *)copy->from, TR_U8, shape);
    return copy->is_put ? window_move_far(&copy->place, FAR_PUT, &to, &from, why)
                        : window_move_far(&copy->place, FAR_GET, &from, &to, why);
}

__attribute__((cold, noinline)) static void fail_copy(const dma_copy *copy, tr_status status,
                                                      const message *why) {
    const waiter *w = &copy->condition.waiter;
    message m = {0};
    block_describe(w->rt, w->call, w->block, NULL, &m);
    message_add(&m, " failed: its copy at %s %s ", w->wait.site, copy->is_put ? "to" : "from");
    window_describe(&copy->place, &m);
    message_add(&m, " was not made: %s", why->text);
    task_abort(w->rt, NULL, w->task, status, &m);
}

void dma_serve(tr_runtime *rt, int index) {
    dma_channel *channel = &engine_of(rt)->channels[index];
    dma_copy *copy = (dma_copy *)next_copy(channel);
    message why;
    why.length = 0;
    why.text[0] = '\0';
    tr_status status = move_payload(rt, copy, &why);
    if (status != TR_OK)
        fail_copy(copy, status, &why);
    uint64_t landed = atomic_fetch_add_explicit(&channel->landed, 1, memory_order_release) + 1;
    signal_update(rt, NULL, &channel->landings, TR_ADD, 1);
    copy->record.sq_tail = (uint32_t)landed;
    copy->record.channel_info = (uint64_t)index;
    signal_update(rt, NULL, (int32_t *)&copy->record.flag, TR_SET,
                  1); /* it may be freed from here */
    stall_note_copy_landed(rt);
}

/* One copy from each channel in turn, so that a long queue holds up no other. */
static bool serve_all(dma_engine *engine) {
    bool has_served = false;
    for (int i = 0; i < DMA_CHANNELS; i++) {
        if (next_copy(&engine->channels[i])) {
            dma_serve(engine->rt, i);
            has_served = true;
        }
    }
    return has_served;
}

/* On the CPU of the thread that queues the copies, they overlap with nothing, and each costs two
 * switches. Returns when it may next move, since the other CPUs may be busy. */
static int64_t leave_queuers_cpu(const dma_engine *engine, int64_t now) {
    const int cpu = sched_getcpu();
    if (cpu != atomic_load_explicit(&engine->queuers_cpu, memory_order_relaxed))
        return now;
    thread_leave_cpu(cpu);
    return clock_ns() + MOVE_REST_NS;
}

/* Copies tend to come in runs, and waking costs as much as moving a megabyte, so it lingers after
 * each. But a yield to a busy thread costs a time slice, which a sleeper would not wait for. */
static void *engine_main(void *engine_pointer) {
    dma_engine *engine = engine_pointer;
    int64_t lingers_until = 0, may_linger_from = 0, may_move_from = 0;
    while (!atomic_load_explicit(&engine->closing, memory_order_relaxed)) {
        const bool has_served = serve_all(engine);
        const int64_t now = clock_ns();
        if (has_served) {
            lingers_until = now + SPIN_NS;
            if (now >= may_move_from && !engine->rt->world->is_crowded)
                may_move_from = leave_queuers_cpu(engine, now);
        } else if (now >= lingers_until || now < may_linger_from) {
            bell_wait(&engine->bell, FOREVER);
        } else {
            sched_yield();
            if (clock_ns() - now > SLOW_YIELD_NS)
                may_linger_from = clock_ns() + YIELD_REST_NS;
        }
    }
    return NULL;
}

/* ---- The workspace ---- */

static void close_engine(attachment *a) {
    dma_engine *engine = (dma_engine *)a;
    atomic_store_explicit(&engine->closing, true, memory_order_relaxed);
    bell_ring(&engine->bell);
    if (engine->has_thread)
        pthread_join(engine->thread, NULL);
    free(engine);
}

static void open_engine(tr_runtime *rt) {
    dma_engine *engine = zeroed_lines(sizeof *engine);
    if (!engine)
        return;
    engine->attachment.close = close_engine;
    engine->rt = rt;
    engine->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    engine->has_thread = !rt->platform->copy_queued;
    if (engine->has_thread &&
        thread_start(&engine->thread, "tilerun-dma", engine_main, engine) != 0)
        free(engine);
    else
        __atomic_store_n(&rt->attached[ATTACHED_DMA], &engine->attachment, __ATOMIC_RELEASE);
}

dma_channel *dma_channel_of(tr_ctx *k, const char *site) {
    tr_runtime *rt = k->executor->rt;
    if (!engine_of(rt)) {
        pthread_mutex_lock(&rt->world->lock);
        if (!engine_of(rt))
            open_engine(rt);
        pthread_mutex_unlock(&rt->world->lock);
    }
    dma_engine *engine = engine_of(rt);
    if (!engine) {
        context_report(k, TR_ERR_MEMORY, "no memory or thread for the DMA engine, at %s", site);
        context_abandon(k);
    }
    /* A kernel keeps to one channel wherever it runs, so its copies land in order. */
    return &engine->channels[(k->task - rt->ring.slots + k->block) % DMA_CHANNELS];
}

/* ---- The runtime's side ---- */

/* Records are retired in any order, and a later tail covers the earlier ones. */
static void retire_record(condition *c) {
    event_record *record = &((dma_copy *)c)->record;
    tr_runtime *rt = c->waiter.rt;
    dma_engine *engine = engine_of(rt);
    uint32_t tail = record->sq_tail;
    dma_channel *channel = &engine->channels[record->channel_info];
    record->flag = record->sq_tail = 0;
    pthread_mutex_lock(&engine->lock);
    if ((int32_t)(tail - (uint32_t)signal_value(&channel->committed)) > 0)
        signal_update(rt, NULL, &channel->committed, TR_SET, (int32_t)tail);
    pthread_mutex_unlock(&engine->lock);
    free(c);
}

uint64_t dma_queue(tr_ctx *k, dma_channel *channel, const dma_copy *wanted, const char *site) {
    dma_copy *copy = (dma_copy *)condition_create(k, sizeof *copy, site);
    tr_runtime *rt = k->executor->rt;
    dma_engine *engine = engine_of(rt);
    *copy = *wanted;
    signal_wait has_landed = {(int32_t *)&copy->record.flag, TR_NE, 0, site};
    copy->condition = (condition){waiter_for(k, has_landed), retire_record};
    copy->condition.waiter.is_certain = true;

    uint64_t number = 0;
    pthread_mutex_lock(&engine->lock);
    if (dma_has_room(channel, signal_value(&channel->committed))) {
        stall_note_copy_started(rt);
        condition_add(k, &copy->condition);
        number = atomic_load_explicit(&channel->queued, memory_order_relaxed) + 1;
        channel->entries[(number - 1) % DMA_QUEUE_ENTRIES] = copy;
        atomic_store_explicit(&channel->queued, number, memory_order_release);
    }
    pthread_mutex_unlock(&engine->lock);

    if (number == 0) {
        free(copy);
    } else if (engine->has_thread) {
        atomic_store_explicit(&engine->queuers_cpu, sched_getcpu(), memory_order_relaxed);
        bell_ring(&engine->bell);
    } else {
        rt->platform->copy_queued(rt->platform, (int)(channel - engine->channels));
    }
    return number;
}
