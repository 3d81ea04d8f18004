/* Starting and stopping the pool. */
#include "platform/cpu/cpu.h"

#include "base/thread.h"
#include "platform/cpu/pool.h"

#include <stdlib.h>
#include <string.h>

static void *worker_main(void *worker_pointer) {
    worker *w = worker_pointer;
    executor_phase(&w->executor, PHASE_IDLE);
    while (!atomic_load_explicit(&w->pool->closing, memory_order_relaxed)) {
        if (worker_search(w))
            worker_run(w);
        else
            worker_sleep(w);
    }
    return NULL;
}

static void submitted(platform *self) { pool_wake((pool *)self, 1); }

static void resume(platform *self, executor *from, waiter *woken) {
    worker_post(from ? worker_of(from) : ((pool *)self)->workers, woken);
}

static bool has_work(platform *self) { return pool_has_work((pool *)self); }

static uint64_t worker_calls(platform *self, int index) {
    return executor_calls(&((pool *)self)->workers[index].executor);
}

static void close_pool(platform *self) {
    pool *p = (pool *)self;
    /* Relaxed: the bells order it. */
    atomic_store_explicit(&p->closing, true, memory_order_relaxed);
    bell_ring(&p->stand_in_bell);
    for (int i = 0; i < p->count; i++)
        bell_ring(&p->workers[i].bell);
    for (int i = 0; i < p->count; i++)
        if (p->workers[i].has_thread)
            pthread_join(p->workers[i].thread, NULL);
    for (int i = 0; i < p->count; i++)
        for (tr_ctx *k = p->workers[i].spare, *next; k; k = next) {
            next = k->next;
            context_destroy(k);
        }
    free(p->workers);
    free(p);
}

/* Returns 0 or an errno. */
static int start_threads(pool *p) {
    int error = 0;
    for (int i = 0; i < p->count && error == 0; i++) {
        worker *w = &p->workers[i];
        error = i == 0 ? thread_start(&w->thread, "tilerun-standin", stand_in_main, p)
                       : thread_start(&w->thread, "tilerun-worker", worker_main, w);
        w->has_thread = error == 0;
    }
    return error;
}

static bool add_workers(pool *p, int count) {
    if (!(p->workers = zeroed_lines((size_t)count * sizeof(worker))))
        return false;
    for (; p->count < count; p->count++) {
        worker *w = &p->workers[p->count];
        w->executor.rt = p->rt;
        w->pool = p;
        w->slots = p->rt->ring.slots;
        w->victim = (uint32_t)p->count;
        w->inbox.lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
        w->spare_count = 1;
        if (!(w->spare = context_create(p->rt->options.stack_bytes)))
            return false;
    }
    return true;
}

/* Each worker stands for a core and for its scheduler. */
static tr_status open_profile(pool *p) {
    tr_status status = profiling_open(p->rt, (profile_machine){.platform = "cpu",
                                                               .transport = &shared_mapping,
                                                               .core_count = p->count,
                                                               .thread_count = p->count});
    if (status != TR_OK || !p->rt->profiling)
        return status;
    profile_core *cores = p->rt->profiling->profile->cores;
    for (int i = 0; i < p->count; i++)
        p->workers[i].executor.profile = &cores[i];
    p->rt->direct.executor.profile = &cores[p->count];
    return TR_OK;
}

tr_status cpu_open(tr_runtime *rt) {
    pool *p = zeroed_lines(sizeof *p);
    if (!p)
        return graph_refuse(rt, TR_ERR_MEMORY, "out of memory");
    p->platform = (platform){.submitted = submitted,
                             .wait = submitter_wait,
                             .resume = resume,
                             .worker_calls = worker_calls,
                             .close = close_pool,
                             .has_work = has_work,
                             .allows_direct = true};
    p->rt = rt;
    p->sleep_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    rt->platform = &p->platform;
    if (!add_workers(p, rt->options.threads))
        return graph_refuse(rt, TR_ERR_MEMORY, "out of memory for %d workers with %zu-byte stacks",
                            rt->options.threads, rt->options.stack_bytes);
    tr_status status = open_profile(p);
    if (status != TR_OK)
        return status;
    int error = start_threads(p);
    if (error != 0)
        return graph_refuse(rt, TR_ERR_MEMORY, "cannot start %d threads: %s", p->count,
                            strerror(error));
    return TR_OK;
}
