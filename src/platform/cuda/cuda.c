/* Opening and closing the platform, and the submitter's side of it. */
#include "platform/cuda/cuda.h"

#include "base/module.h"
#include "platform/cuda/feeder.h"
#include "platform/cuda/resident.h"
#include "platform/cuda/store.h"
#include "platform/cuda/transfer.h"
#include "platform/cuda/tuning.h"

#include <sched.h>
#include <stdlib.h>

#define MODULE_FILE "libtilerun_cuda.so"

typedef struct cuda {
    platform platform;
    tr_runtime *rt;
    gpu own; /* the submitter's stream, so that a read need not wait for a launch */
    feeder feeder;
    store store;
} cuda;

/* ---- For the graph ---- */

static void submitted(platform *self) { bell_ring(&((cuda *)self)->feeder.work); }

static uint64_t signs_of_life(feeder *f) {
    return atomic_load_explicit(&f->launches, memory_order_relaxed) +
           __atomic_load_n(&launcher_mailbox(&f->launcher)->heartbeat, __ATOMIC_RELAXED);
}

/* Returns WAIT_STALLED once a pass that began after this call has achieved nothing. */
static wait_result wait_or_stall(cuda *c, const task *t) {
    feeder *f = &c->feeder;
    const uint64_t nudges = feeder_nudge(f);
    const int64_t timeout = graph_timeout_ns(c->rt), began = clock_ns();
    uint64_t life = signs_of_life(f);
    for (int64_t lived_at = began;;) {
        const bool has_stalled =
            atomic_load_explicit(&f->stalled_at, memory_order_acquire) >= nudges;
        if (task_is_finished(t))
            return WAIT_FINISHED;
        if (has_stalled)
            return WAIT_STALLED;
        const int64_t now = clock_ns();
        const uint64_t before = life;
        if ((life = signs_of_life(f)) != before)
            lived_at = now;
        if ((timeout > 0 && now - lived_at >= timeout) || graph_is_interrupted(c->rt))
            return WAIT_TIMED_OUT;
        if (now - began < CUDA_HANDOFF_SPIN_NS)
            sched_yield();
        else if (timeout > 0)
            bell_wait(&f->news, MIN(timeout / 4, ON_WAIT_NS));
        else
            bell_wait(&f->news, c->rt->options.on_wait ? ON_WAIT_NS : FOREVER);
    }
}

/* No kernel waits in the signal table, so the graph's own report of a hang would be empty. */
static wait_result wait(platform *self, task *t, wait_purpose purpose) {
    cuda *c = (cuda *)self;
    wait_result result;
    while ((result = wait_or_stall(c, t)) == WAIT_STALLED && purpose != WAIT_FOR_ROOM)
        feeder_end_hang(&c->feeder);
    return result;
}

static void cancelled(platform *self) {
    feeder *f = &((cuda *)self)->feeder;
    launcher_stop(&f->launcher);
    feeder_nudge(f);
}

static tr_status transfer(platform *self, const tr_tensor *view, void *array, bool to_view) {
    cuda *c = (cuda *)self;
    const char *error = transfer_view(&c->own, view, array, to_view);
    return error ? graph_refuse(c->rt, TR_ERR_PLATFORM, "%s: the GPU failed (%s)",
                                to_view ? "tr_write" : "tr_read", error)
                 : TR_OK;
}

static void raise_signal(platform *self, int32_t *signal, tr_update update, int32_t value) {
    cuda *c = (cuda *)self;
    feeder_pause(&c->feeder);
    const char *error = transfer_raise(&c->feeder.launcher.gpu, signal, update, value);
    feeder_resume(&c->feeder);
    if (error)
        error_report(&c->rt->error, TR_ERR_PLATFORM, "tr_raise: the GPU failed (%s)", error);
    feeder_nudge(&c->feeder);
}

static void forget_graph(platform *self, tr_graph *graph) {
    resident_destroy(&((cuda *)self)->own, graph);
}

static uint64_t worker_calls(platform *self, int worker) {
    return atomic_load_explicit(&((cuda *)self)->feeder.launcher.calls[worker],
                                memory_order_relaxed);
}

/* ---- Opening and closing ---- */

static void close_cuda(platform *self) {
    cuda *c = (cuda *)self;
    launcher *l = &c->feeder.launcher;
    feeder_destroy(&c->feeder);
    gpu_release(&l->gpu, &l->image);
    gpu_release(&l->gpu, &l->results);
    gpu_release(&l->gpu, &l->mailbox);
    gpu_release_twin(&l->gpu, &l->swimlane.stamps);
    if (l->gpu.stream)
        l->gpu.driver->close(l->gpu.stream);
    if (c->own.stream)
        c->own.driver->close(c->own.stream);
    free((void *)l->calls);
    free(c);
}

static tr_status check_table(tr_runtime *rt, const tr_dev_table *table, const char *whose) {
    if (table->format != TR_DEV_FORMAT)
        return graph_refuse(rt, TR_ERR_PLATFORM,
                            "%s was compiled for another version of tilerun; compile it again",
                            whose);
    if (table->is_for_host && !table->driver)
        return graph_refuse(rt, TR_ERR_PLATFORM, "%s was compiled for host threads; use nvcc",
                            whose);
    for (const char *const *name = table->names; *name; name++)
        for (const char *const *earlier = table->names; earlier < name; earlier++)
            if (strcmp(*earlier, *name) == 0)
                return graph_refuse(rt, TR_ERR_ARGUMENT, "%s has two kernels named \"%s\"", whose,
                                    *name);
    return TR_OK;
}

/* The module has CUDA's driver, and a table of the ops for a program that brings none. NULL has
 * been reported. */
static const tr_dev_driver *find_driver(tr_runtime *rt) {
    const tr_dev_table *own = rt->options.device_table;
    if (own && check_table(rt, own, "device_table") != TR_OK)
        return NULL;
    if (own && own->driver)
        return own->driver;
    const char *why;
    const tr_dev_table *const *built_in = module_symbol(MODULE_FILE, "tr_cuda_module", false, &why);
    if (!built_in)
        graph_refuse(rt, TR_ERR_PLATFORM,
                     "no CUDA device can be used without " MODULE_FILE
                     "; install nvcc and build tilerun again (%s)",
                     why);
    if (!built_in || check_table(rt, *built_in, MODULE_FILE) != TR_OK)
        return NULL;
    rt->options.device_table = own ? own : *built_in;
    return (*built_in)->driver;
}

/* One block is the monitor. A cooperative launch has no room for more than fit at once. */
static tr_status choose_workers(tr_runtime *rt, tr_dev_capacity has) {
    const int most = has.units * has.blocks_on_one_unit - 1;
    int *workers = &rt->options.threads;
    if (most < 1)
        return graph_refuse(
            rt, TR_ERR_PLATFORM,
            "the resident kernel does not fit this GPU; ask for less shared memory");
    if (*workers == 0)
        *workers = has.units * MIN(has.blocks_on_one_unit, CUDA_BLOCKS_PER_UNIT) - 1;
    if (*workers > most)
        return graph_refuse(rt, TR_ERR_ARGUMENT,
                            "threads must be from 1 to %d, the thread blocks that this GPU holds, "
                            "not %d",
                            most, *workers);
    return TR_OK;
}

static tr_status open_device(cuda *c, const tr_dev_driver *driver, bool has_memory_limit) {
    tr_runtime *rt = c->rt;
    gpu *g = &c->feeder.launcher.gpu;
    g->driver = c->own.driver = driver;
    int error = driver->open(&g->stream);
    if (error || (error = driver->open(&c->own.stream)))
        return graph_refuse(rt, TR_ERR_PLATFORM, "no CUDA device (%s)", driver->describe(error));
    tr_dev_capacity capacity;
    if ((error = driver->load(g->stream, rt->options.device_table, &capacity)))
        return graph_refuse(rt, TR_ERR_PLATFORM, "the resident kernel cannot run on this GPU (%s)",
                            driver->describe(error));
    if (!has_memory_limit)
        rt->options.memory_limit = rt->budget.limit = capacity.memory_bytes / 2;
    return choose_workers(rt, capacity);
}

static tr_status start(cuda *c) {
    tr_runtime *rt = c->rt;
    launcher *l = &c->feeder.launcher;
    l->workers = (uint32_t)rt->options.threads;
    if (!(l->calls = calloc(l->workers, sizeof *l->calls)) ||
        !gpu_reserve_pinned(&l->gpu, &l->mailbox, sizeof(tr_dev_mailbox)))
        return graph_refuse(rt, TR_ERR_MEMORY, "out of memory");
    *launcher_mailbox(l) = (tr_dev_mailbox){0};
    const tr_status status = swimlane_open(&l->swimlane, rt);
    const int error = status == TR_OK ? feeder_start(&c->feeder) : 0;
    return error ? graph_refuse(rt, TR_ERR_MEMORY, "cannot start a thread: %s", strerror(error))
                 : status;
}

tr_status cuda_open(tr_runtime *rt, bool has_memory_limit) {
    cuda *c = zeroed_lines(sizeof *c);
    if (!c)
        return graph_refuse(rt, TR_ERR_MEMORY, "out of memory");
    c->platform = (platform){.submitted = submitted,
                             .wait = wait,
                             .worker_calls = worker_calls,
                             .close = close_cuda,
                             .forget_graph = forget_graph,
                             .transfer = transfer,
                             .raise = raise_signal,
                             .cancelled = cancelled};
    store_init(&c->store, &c->own);
    c->feeder.launcher.gpu.store = &c->store;
    c->rt = c->feeder.launcher.rt = rt;
    rt->platform = &c->platform;
    rt->budget.store = &c->store.calls;
    const tr_dev_driver *driver = find_driver(rt);
    if (!driver)
        return error_status(&rt->error);
    const tr_status status = open_device(c, driver, has_memory_limit);
    return status == TR_OK ? start(c) : status;
}
