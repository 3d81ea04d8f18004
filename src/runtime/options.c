#include "runtime/options.h"

#include "base/machine.h"
#include "base/tuning.h"
#include "base/vector.h"
#include "graph/ledger.h"

#include <stdlib.h>
#include <string.h>

#define MAX_THREADS 4096
#define MIN_WINDOW 4
#define MAX_STACK_BYTES ((size_t)1 << 40)

/* An empty variable counts as unset. */
static const char *variable(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static bool in_range(const char *name, long long value, long long least, long long most,
                     message *why) {
    if (value < least || value > most)
        message_add(why, "%s must be from %lld to %lld, not %lld", name, least, most, value);
    return value >= least && value <= most;
}

/* Leaves `value` as it is if the variable is unset. */
static bool read_integer(const char *name, long long least, long long most, long long *value,
                         message *why) {
    const char *text = variable(name);
    if (!text)
        return true;
    char *end;
    *value = strtoll(text, &end, 10);
    if (end != text && end[strspn(end, " \t\r\n")] == '\0')
        return in_range(name, *value, least, most, why);
    message_add(why, "%s must be a whole number, not \"%s\"", name, text);
    return false;
}

static bool check_devices(message *why) {
    const char *devices = variable("TILERUN_DEVICES");
    if (!devices || strcmp(devices, "0") == 0 || strcmp(devices, "0-0") == 0)
        return true;
    message_add(why, "TILERUN_DEVICES is \"%s\", but this build has only device 0", devices);
    return false;
}

bool options_complete(tr_options *o, message *why) {
    if (!check_devices(why))
        return false;
    if (!o->platform || !*o->platform)
        o->platform = variable("TILERUN_PLATFORM");
    if (!o->platform)
        o->platform = "cpu";
    if (o->threads == 0) {
        long long threads = 0;
        if (!read_integer("TILERUN_THREADS", 0, MAX_THREADS, &threads, why))
            return false;
        o->threads = threads ? (int)threads : MIN(machine_cpus(), MAX_THREADS);
    }
    if (!in_range("threads", o->threads, 1, MAX_THREADS, why))
        return false;
    if (o->task_window == 0)
        o->task_window = MAX(DEFAULT_WINDOW, WINDOW_PER_THREAD * o->threads);
    if (o->heap_bytes == 0)
        o->heap_bytes = DEFAULT_HEAP_PER_THREAD * (size_t)o->threads;
    if (o->memory_limit == 0)
        o->memory_limit = machine_memory() / 2;
    if (o->stack_bytes == 0)
        o->stack_bytes = DEFAULT_STACK_BYTES;
    return in_range("task_window", o->task_window, MIN_WINDOW, MAX_SLOTS - 1, why) &&
           in_range("stack_bytes", (long long)o->stack_bytes, MIN_STACK_BYTES, MAX_STACK_BYTES,
                    why) &&
           in_range("timeout_ms", o->timeout_ms, 0, INT32_MAX, why);
}
