#include "runtime/options.h"

#include "base/machine.h"
#include "base/tuning.h"
#include "base/vector.h"
#include "graph/ledger.h"
#include "platform/chip/chip.h"
#include "platform/cuda/tuning.h"
#include "profile/profile.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define MAX_THREADS 4096
#define MAX_RANKS 256
#define MAX_DEVICES 4096
#define MIN_WINDOW 4
#define MAX_BUFFER_RECORDS (1 << 20)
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

static bool read_device(const char **text, unsigned long *device) {
    char *end;
    bool is_number = isdigit((unsigned char)**text);
    *device = strtoul(*text, &end, 10);
    *text = end;
    return is_number && *device < MAX_DEVICES;
}

/* devices = range {"," range}    range = number ["-" number]    Returns 0 for anything else. */
static int count_devices(const char *text) {
    bool is_listed[MAX_DEVICES] = {0};
    for (int count = 0;; text++) {
        unsigned long first, last;
        if (!read_device(&text, &first))
            return 0;
        last = first;
        if (*text == '-' && (text++, !read_device(&text, &last) || last < first))
            return 0;
        for (; first <= last; first++, count++) {
            if (is_listed[first])
                return 0;
            is_listed[first] = true;
        }
        if (*text != ',')
            return *text ? 0 : count;
    }
}

static bool complete_ranks(tr_options *o, const launch *how, const chip_spec *chip, message *why) {
    const char *devices = o->ranks == 0 ? variable("TILERUN_DEVICES") : NULL;
    int listed = devices ? count_devices(devices) : 0;
    if (devices && listed == 0) {
        message_add(why,
                    "TILERUN_DEVICES must list devices below %d, each once, as in 0-3 or 0,2-3; "
                    "not \"%s\"",
                    MAX_DEVICES, devices);
        return false;
    }
    if (!how->runs_ranks && o->ranks > 1) {
        message_add(why, "tr_open gives one rank, not %d; call tr_run_ranks for more", o->ranks);
        return false;
    }
    if (how->outside && how->outside->size > 1 && chip) {
        message_add(
            why,
            "%s runs all its ranks in one process; in place of mpirun, use tilerun run -d 0-%d",
            chip->simulator, how->outside->size - 1);
        return false;
    }
    if (how->outside || (!how->runs_ranks && o->ranks == 0))
        o->ranks = 1;
    if (o->ranks == 0)
        o->ranks = listed ? listed : o->default_ranks ? o->default_ranks : 1;
    return in_range(chip ? "a simulator's ranks" : "the ranks in one process", o->ranks, 1,
                    chip ? MAX_SIMULATED_RANKS : MAX_RANKS, why);
}

static bool find_platform(tr_options *o, launch *how, message *why) {
    if (!o->platform || !*o->platform)
        o->platform = variable("TILERUN_PLATFORM");
    if (!o->platform || strcmp(o->platform, "cpu") == 0) {
        o->platform = "cpu";
        return true;
    }
    if ((how->is_cuda = strcmp(o->platform, "cuda") == 0)) {
        o->platform = "cuda";
        return true;
    }
    for (const chip_spec *c = chips; c < chips + CHIP_COUNT; c++) {
        if (strcmp(o->platform, c->simulator) == 0) {
            how->chip = c;
            o->platform = c->simulator;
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
    message_add(why, ", cuda");
    return false;
}

static bool complete_for_cpu(tr_options *o, launch *how, message *why) {
    int cpus = machine_cpus(),
        sharers = how->outside ? MAX(how->outside->cpu_sharers, 1) : o->ranks;
    uint64_t threads = 0;
    if (o->threads == 0 && !read_number("TILERUN_THREADS", MAX_THREADS, &threads, why))
        return false;
    if (o->threads == 0)
        o->threads = threads ? (int)threads : MIN(MAX(cpus / sharers, 1), MAX_THREADS);
    if (!in_range("threads", o->threads, 1, MAX_THREADS, why))
        return false;
    how->is_crowded = sharers > 1 && sharers * o->threads > cpus;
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

static bool complete_number(int *option, const char *option_name, const char *variable_name,
                            int most, message *why) {
    uint64_t value = 0;
    if (*option != 0)
        return in_range(option_name, *option, 0, most, why);
    bool is_read = read_number(variable_name, (uint64_t)most, &value, why);
    *option = (int)value;
    return is_read;
}

static bool complete_profile(tr_profile_options *o, message *why) {
    int may_drop = o->may_drop;
    if (!complete_number(&o->swimlane, "profile.swimlane", "TILERUN_SWIMLANE", LEVEL_ORCHESTRATOR,
                         why) ||
        !complete_number(&o->counters, "profile.counters", "TILERUN_PMU", MAX_COUNTER_GROUP, why) ||
        !complete_number(&o->buffer_records, "profile.buffer_records", "TILERUN_PROFILE_BUFFER",
                         MAX_BUFFER_RECORDS, why) ||
        !complete_number(&may_drop, "profile.may_drop", "TILERUN_PROFILE_DROP", 1, why))
        return false;
    o->may_drop = may_drop;
    if (o->buffer_records == 0)
        o->buffer_records = DEFAULT_BUFFER_RECORDS;
    if (!o->dump || !*o->dump)
        o->dump = variable("TILERUN_DUMP");
    /* A number is a switch, as in simpler's --dump-args. */
    if (o->dump && !o->dump[strspn(o->dump, "0123456789")])
        o->dump = strcmp(o->dump, "0") == 0 ? NULL : "*";
    if (!o->output || !*o->output)
        o->output = variable("TILERUN_OUTPUT");
    if (!o->output)
        o->output = DEFAULT_OUTPUT;
    return true;
}

/* Only the device can say how many thread blocks there are, so `threads` may stay 0. */
static bool complete_for_cuda(tr_options *o, message *why) {
    if (!complete_number(&o->threads, "threads", "TILERUN_THREADS", MAX_THREADS, why) ||
        !complete_number(&o->device_limit_ms, "device_limit_ms", "TILERUN_DEVICE_LIMIT_MS",
                         INT32_MAX, why))
        return false;
    if (o->device_limit_ms == 0)
        o->device_limit_ms = CUDA_LIMIT_MS;
    if (o->task_window == 0)
        o->task_window = CUDA_WINDOW;
    if (o->heap_bytes == 0)
        o->heap_bytes = CUDA_HEAP_BYTES;
    return true;
}

static bool cuda_supports(const tr_options *o, const launch *how, message *why) {
    if (o->ranks > 1 || (how->outside && how->outside->size > 1))
        message_add(why, "cuda runs one rank; for more, use cpu or a simulator");
    else if (o->profile.counters || o->profile.dump)
        message_add(why, "cuda records swimlanes, but neither counters nor dumps");
    else
        return true;
    return false;
}

static bool complete_for_platform(tr_options *o, launch *how, message *why) {
    if (how->chip)
        return complete_for_chip(o, how->chip, why);
    return how->is_cuda ? complete_for_cuda(o, why) : complete_for_cpu(o, how, why);
}

tr_status options_complete(tr_options *o, launch *how, message *why) {
    if (!find_platform(o, how, why))
        return TR_ERR_PLATFORM;
    if (!complete_ranks(o, how, how->chip, why))
        return TR_ERR_ARGUMENT;
    int memory_sharers = how->outside ? MAX(how->outside->node_sharers, 1) : o->ranks;
    how->has_memory_limit = o->memory_limit != 0;
    if (!how->has_memory_limit)
        o->memory_limit = machine_memory() / 2 / (size_t)memory_sharers;
    if (o->stack_bytes == 0)
        o->stack_bytes = DEFAULT_STACK_BYTES;
    bool is_sound =
        complete_for_platform(o, how, why) && complete_profile(&o->profile, why) &&
        in_range("task_window", o->task_window, MIN_WINDOW, MAX_SLOTS - 1, why) &&
        in_range("stack_bytes", (long long)o->stack_bytes, MIN_STACK_BYTES, MAX_STACK_BYTES, why) &&
        in_range("timeout_ms", o->timeout_ms, 0, INT32_MAX, why);
    if (!is_sound)
        return TR_ERR_ARGUMENT;
    return !how->is_cuda || cuda_supports(o, how, why) ? TR_OK : TR_ERR_PLATFORM;
}
