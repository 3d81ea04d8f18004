/* Opening and closing a runtime: the one place that knows every platform. */
#include "platform/cpu/cpu.h"
#include "runtime/options.h"

#include <string.h>

static _Thread_local message open_failure;

static tr_status refuse_platform(const char *name, message *why) {
    if (strcmp(name, "a2a3") == 0 || strcmp(name, "a5") == 0)
        message_add(why,
                    "tilerun does not drive Ascend hardware; the simulator of \"%s\" is "
                    "\"%ssim\". ",
                    name, name);
    else
        message_add(why, "there is no platform \"%s\". ", name);
    message_add(why, "This build has: cpu");
    return TR_ERR_PLATFORM;
}

tr_status tr_open(const tr_options *options, tr_runtime **rt) {
    message *why = &open_failure;
    why->length = why->text[0] = 0;
    if (!rt) {
        message_add(why, "tr_open was given nowhere to put the runtime");
        return TR_ERR_ARGUMENT;
    }
    *rt = NULL;
    tr_options complete = options ? *options : (tr_options){0};
    if (!options_complete(&complete, why))
        return TR_ERR_ARGUMENT;
    if (strcmp(complete.platform, "cpu") != 0)
        return refuse_platform(complete.platform, why);
    tr_runtime *opened = graph_create(&complete);
    if (!opened) {
        message_add(why, "out of memory for a window of %d tasks", complete.task_window);
        return TR_ERR_MEMORY;
    }
    if (cpu_open(opened) != TR_OK) {
        tr_status status = error_take(&opened->error, why);
        graph_destroy(opened);
        return status;
    }
    *rt = opened;
    return TR_OK;
}

void tr_close(tr_runtime *rt) {
    if (rt && !called_from_kernel(rt, "tr_close"))
        graph_destroy(rt);
}

const char *tr_error(tr_runtime *rt) { return rt ? graph_message(rt) : open_failure.text; }

const char *tr_version(void) { return TILERUN_VERSION; }
