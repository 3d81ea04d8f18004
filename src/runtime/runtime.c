/* Opening and closing runtimes: the one place that knows every platform. */
#include "runtime/runtime.h"

#include "platform/chip/chip.h"
#include "platform/cpu/cpu.h"
#include "platform/cuda/cuda.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Small, because a library that is loaded late gets little of the fast thread-local storage. A
 * longer message is kept whole under the key, if there is memory for it. */
static _Thread_local char short_message[160];
static pthread_key_t long_message;
static bool has_key;

__attribute__((constructor)) static void make_key(void) {
    has_key = pthread_key_create(&long_message, free) == 0;
}

static char *whole_message(void) { return has_key ? pthread_getspecific(long_message) : NULL; }

void runtime_leave_message(const message *m) {
    snprintf(short_message, sizeof short_message, "%.*s", (int)sizeof short_message - 1, m->text);
    if (!has_key)
        return;
    free(whole_message());
    char *copy = m->length >= sizeof short_message ? strdup(m->text) : NULL;
    if (pthread_setspecific(long_message, copy) != 0)
        free(copy);
}

const char *tr_error(tr_runtime *rt) {
    return rt ? graph_message(rt) : whole_message() ? whole_message() : short_message;
}

static tr_status open_rank(world *w, int index, const tr_options *options, const launch *how,
                           message *why) {
    tr_runtime *rt = graph_create(options, w, w->outside ? w->outside->rank : index);
    if (!(w->runtimes[index] = rt)) {
        message_add(why, "out of memory for a window of %d tasks", options->task_window);
        return TR_ERR_MEMORY;
    }
    if ((how->chip      ? chip_open(rt, how->chip)
         : how->is_cuda ? cuda_open(rt, how->has_memory_limit)
                        : cpu_open(rt)) != TR_OK)
        return error_take(&rt->error, why);
    return TR_OK;
}

tr_status runtimes_open(const tr_options *options, launch how, world **opened, message *why) {
    tr_options complete = options ? *options : (tr_options){0};
    *opened = NULL;
    tr_status status = options_complete(&complete, &how, why);
    if (status != TR_OK)
        return status;
    world *w = *opened = world_create(complete.ranks, how.outside);
    if (!w) {
        message_add(why, "out of memory");
        return TR_ERR_MEMORY;
    }
    w->is_crowded = how.is_crowded;
    for (int i = 0; i < w->count && status == TR_OK; i++)
        status = open_rank(w, i, &complete, &how, why);
    return status;
}

void runtimes_close(world *w) {
    for (int i = 0; i < w->count && w->runtimes[i]; i++) {
        graph_destroy(w->runtimes[i]);
        w->runtimes[i] = NULL;
    }
    attachments_close(w->attached);
}

static void close_world(world *w) {
    runtimes_close(w);
    world_destroy(w);
}

tr_status tr_open(const tr_options *options, tr_runtime **rt) {
    message why = {0};
    world *w = NULL;
    tr_status status = rt ? runtimes_open(options, (launch){0}, &w, &why) : TR_ERR_ARGUMENT;
    if (rt)
        *rt = status == TR_OK ? w->runtimes[0] : NULL;
    else
        message_add(&why, "tr_open was given nowhere to put the runtime");
    if (status != TR_OK && w)
        close_world(w);
    runtime_leave_message(&why);
    return status;
}

void tr_close(tr_runtime *rt) {
    if (!rt || called_from_kernel(rt, "tr_close"))
        return;
    if (rt->is_rank)
        graph_refuse(rt, TR_ERR_STATE, "tr_close was given a runtime that tr_run_ranks will close");
    else
        close_world(rt->world);
}

const char *tr_version(void) { return TILERUN_VERSION; }
