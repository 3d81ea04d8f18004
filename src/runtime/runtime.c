/* Opening and closing a runtime: the one place that knows every platform. */
#include "platform/chip/chip.h"
#include "platform/cpu/cpu.h"
#include "runtime/options.h"

#include <stdio.h>
#include <string.h>

/* Small, because a library that is loaded late gets little of the fast thread-local storage. */
static _Thread_local char open_failure[160];

static tr_status open_runtime(const tr_options *options, tr_runtime **rt, message *why) {
    if (!rt) {
        message_add(why, "tr_open was given nowhere to put the runtime");
        return TR_ERR_ARGUMENT;
    }
    *rt = NULL;
    tr_options complete = options ? *options : (tr_options){0};
    const chip_spec *chip;
    tr_status status = options_complete(&complete, &chip, why);
    if (status != TR_OK)
        return status;
    world *w = world_create(1, NULL);
    tr_runtime *opened = w ? graph_create(&complete, w, 0) : NULL;
    if (!opened) {
        if (w)
            world_destroy(w);
        message_add(why, "out of memory for a window of %d tasks", complete.task_window);
        return TR_ERR_MEMORY;
    }
    if ((chip ? chip_open(opened, chip) : cpu_open(opened)) != TR_OK) {
        status = error_take(&opened->error, why);
        graph_destroy(opened);
        world_destroy(w);
        return status;
    }
    *rt = w->runtimes[0] = opened;
    return TR_OK;
}

tr_status tr_open(const tr_options *options, tr_runtime **rt) {
    message why = {0};
    tr_status status = open_runtime(options, rt, &why);
    snprintf(open_failure, sizeof open_failure, "%.*s", (int)sizeof open_failure - 1, why.text);
    return status;
}

void tr_close(tr_runtime *rt) {
    if (!rt || called_from_kernel(rt, "tr_close"))
        return;
    world *w = rt->world;
    graph_destroy(rt);
    world_destroy(w);
}

const char *tr_error(tr_runtime *rt) { return rt ? graph_message(rt) : open_failure; }

const char *tr_version(void) { return TILERUN_VERSION; }
