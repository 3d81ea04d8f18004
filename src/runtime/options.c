#include "runtime/options.h"

#include "base/machine.h"
#include "base/tuning.h"
#include "base/vector.h"
#include "graph/ledger.h"

#include <errno.h>
#include <inttypes.h>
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
static bool read_number(const char *name, uint64_t most, uint64_t *value, message *why) {
    const char *text = variable(name);
    if (!text)
        return true;
    char *end;
    errno = 0;
    *value = strtoull(text, &end, 10);
    if (end != text && end[strspn(end, " \t\r\n")] == '\0' && !strchr(text, '-') && errno == 0 &&
        *value <= most)
        return true;
    message_add(why, "%s must be a whole number from 0 to %" PRIu64 ", not \"%s\"", name, most,
                text);
    return false;
}

static bool check_devices(message *why) {
    const char *devices = variable("TILERUN_DEVICES");
    if (!devices || strcmp(devices, "0") == 0 || strcmp(devices, "0-0") == 0)
        return true;
    message_add(why, "TILERUN_DEVICES is \"%s\", but this build has only device 0", devices);
    return false;
}

static bool find_platform(tr_options *o, const chip_spec **chip, message *why) {
    if (!o->platform || !*o->platform)
        o->platform = variable("TILERUN_PLATFORM");
    *chip = NULL;
    if (!o->platform || strcmp(o->platform, "cpu") == 0)
        return true;
    for (const chip_spec *c = chips; c < chips + CHIP_COUNT; c++) {
        if (strcmp(o->platform, c->simulator) == 0) {
            *chip = c;
            return true;
        }
        if (strcmp(o->platform, c->name) == 0) {
            message_add(why,
                        "tilerun does not drive Ascend hardware; the simulator of \"%s\" is \"%s\"",
                        c->name, c->simulator);
            return false;
        }
    }
    message_add(why, "there is no platform \"%s\"; there are cpu", o->platform);
    for (const chip_spec *c = chips; c < chips + CHIP_COUNT; c++)
        message_add(why, ", %s", c->simulator);
    return false;
}

static bool complete_for_cpu(tr_options *o, message *why) {
    uint64_t threads = 0;
    if (o->threads == 0 && !read_number("TILERUN_THREADS", MAX_THREADS, &threads, why))
        return false;
    if (o->threads == 0)
        o->threads = threads ? (int)threads : MIN(machine_cpus(), MAX_THREADS);
    if (!in_range("threads", o->threads, 1, MAX_THREADS, why))
        return false;
    if (o->task_window == 0)
        o->task_window = MAX(DEFAULT_WINDOW, WINDOW_PER_THREAD * o->threads);
    if (o->heap_bytes == 0)
        o->heap_bytes = DEFAULT_HEAP_PER_THREAD * (size_t)o->threads;
    return true;
}

/* Nothing here may depend on the host, or one seed would not give one run. */
static bool complete_for_chip(tr_options *o, const chip_spec *chip, message *why) {
    uint64_t clusters = 0, checks = 1;
    if ((o->seed == 0 && !read_number("TILERUN_SEED", UINT64_MAX, &o->seed, why)) ||
        (o->clusters == 0 &&
         !read_number("TILERUN_CLUSTERS", (uint64_t)chip->clusters, &clusters, why)) ||
        !read_number("TILERUN_CHECK", 1, &checks, why))
        return false;
    o->unchecked |= !checks;
    if (o->clusters == 0)
        o->clusters = clusters ? (int)clusters : chip->clusters;
    if (!in_range("clusters", o->clusters, 1, chip->clusters, why))
        return false;
    o->threads = o->clusters * CORES_PER_CLUSTER;
    if (o->task_window == 0)
        o->task_window = DEFAULT_WINDOW;
    if (o->heap_bytes == 0)
        o->heap_bytes = DEFAULT_HEAP_ON_CHIP;
    return true;
}

tr_status options_complete(tr_options *o, const chip_spec **chip, message *why) {
    if (!find_platform(o, chip, why))
        return TR_ERR_PLATFORM;
    if (o->memory_limit == 0)
        o->memory_limit = machine_memory() / 2;
    if (o->stack_bytes == 0)
        o->stack_bytes = DEFAULT_STACK_BYTES;
    bool is_sound =
        check_devices(why) &&
        (*chip ? complete_for_chip(o, *chip, why) : complete_for_cpu(o, why)) &&
        in_range("task_window", o->task_window, MIN_WINDOW, MAX_SLOTS - 1, why) &&
        in_range("stack_bytes", (long long)o->stack_bytes, MIN_STACK_BYTES, MAX_STACK_BYTES, why) &&
        in_range("timeout_ms", o->timeout_ms, 0, INT32_MAX, why);
    return is_sound ? TR_OK : TR_ERR_ARGUMENT;
}
