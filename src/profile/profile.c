/* Opening a profile, and completing its file. */
#include "profile/profile.h"

#include "profile/export.h"
#include "profile/fatal_signals.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define NS_PER_SECOND 1000000000
#define POOLS_PER_THREAD 5
#define OTHER_POOLS 4

static pthread_mutex_t open_lock = PTHREAD_MUTEX_INITIALIZER;
static profile *open_profiles;

void profile_commit_counters(profile_core *core, const staged_record *slot) {
    counter_record *to = pool_place(&core->thread->counters);
    if (!to)
        return;
    *to = slot->counters;
    to->task = slot->block.task;
    to->block = slot->block.block;
    to->core = slot->block.core;
    pool_commit(&core->thread->counters, to, sizeof *to);
}

void profile_count_mismatch(profile_core *core) {
    count_one(&core->thread->blocks.mismatch);
    count_one(&core->thread->counters.mismatch);
}

OFF_PATH void profile_split_phase(record_pool *pool, phase_record whole) {
    do {
        const int64_t length = MIN(MAX(whole.end - whole.start, 0), LONGEST_PACKED_PHASE);
        const uint32_t tasks = MIN(whole.tasks, MOST_PACKED_TASKS);
        pool_write(pool, packed_phase, whole.start, (uint64_t)length, whole.phase, tasks);
        whole.start += length;
        whole.tasks -= tasks;
    } while (whole.start < whole.end || whole.tasks > 0);
}

uint32_t profile_text(profile *p, const char *text) {
    if (!text)
        return NO_TEXT;
    uint32_t number = catalogue_number(&p->texts, text, strlen(text));
    p->lacked_memory |= number == NOT_CATALOGUED;
    return number;
}

/* Of several tries, the one that was least interrupted. */
static clock_record read_both_clocks(clockid_t clock) {
    clock_record best = {0};
    for (int64_t tries = 0, least = INT64_MAX; tries < 5; tries++) {
        struct timespec now;
        int64_t before = host_ticks_in_order();
        clock_gettime(clock, &now);
        int64_t took = host_ticks_in_order() - before;
        if (took < least)
            best = (clock_record){before + took / 2, now.tv_sec * NS_PER_SECOND + now.tv_nsec};
        least = MIN(least, took);
    }
    return best;
}

/* The date is read only once, since somebody may set it during the run. */
static void write_clock(profile *p, bool is_last) {
    clock_record now = {is_last, is_last * p->tick_ns};
    if (!p->tick_ns) {
        now = read_both_clocks(CLOCK_MONOTONIC);
        if (!is_last)
            p->date_at_zero_ns = read_both_clocks(CLOCK_REALTIME).ns - now.ns;
        now.ns += p->date_at_zero_ns;
    }
    channel_write(p->channel, CHUNK_CLOCK, 0, &now, sizeof now);
}

static tr_status file_error(const char *folder, int error, message *why) {
    message_add(why, "cannot write the profile in \"%s\": %s", folder, strerror(error));
    return error == ENOMEM ? TR_ERR_MEMORY : TR_ERR_FILE;
}

tr_status profile_check_file(profile *p, message *why) {
    int error = channel_error(p->channel);
    return error ? file_error(p->folder, error, why) : TR_OK;
}

/* ---- Opening ---- */

static chunk_kind blocks_kind(const profile *p) {
    return p->level >= LEVEL_DISPATCH && p->has_schedulers ? CHUNK_FULL_BLOCKS : CHUNK_BLOCKS;
}

static bool add_pools(profile *p, const tr_profile_options *o, bool counts) {
    size_t records = (size_t)o->buffer_records;
    size_t block_bytes =
        blocks_kind(p) == CHUNK_FULL_BLOCKS ? sizeof(block_record) : SHORT_BLOCK_BYTES;
    bool is_modelled = p->tick_ns != 0, has_all = true;
#define ADD_IF(wanted, pool, kind, source, bytes, count, may_drop)                                 \
    has_all = has_all && (!(wanted) || channel_add_pool(p->channel, pool, kind, source, bytes,     \
                                                        count, may_drop))
    /* Tasks come first, for the flush. Other records refer to them, and part of a graph or a tensor
     * would mislead. */
    ADD_IF(true, &p->tasks, CHUNK_TASKS, 0, sizeof(task_record), records, false);
    ADD_IF(p->log, &p->journal, CHUNK_EDGES, 0, JOURNAL_ENTRY_BYTES, 4 * records, false);
    if (p->log && has_all)
        channel_divert(&p->journal, p->log);
    ADD_IF(o->dump, &p->dump, CHUNK_DUMP, 0, 1, DUMP_BUFFER_BYTES, false);
    ADD_IF(p->level >= LEVEL_ORCHESTRATOR, &p->orchestrator, CHUNK_ORCHESTRATOR, 0,
           sizeof(packed_phase), records, o->may_drop);
    for (uint32_t i = 0; i < (uint32_t)p->thread_count + !is_modelled; i++) {
        profile_thread *t = &p->threads[i];
        uint32_t source = i % (uint32_t)p->thread_count;
        t->phase.phase = NO_PHASE;
        ADD_IF(p->level >= LEVEL_KERNELS, &t->blocks, blocks_kind(p), source, block_bytes, records,
               o->may_drop);
        ADD_IF(p->level >= LEVEL_KERNELS, &t->pauses, CHUNK_PAUSES, source, sizeof(pause_record),
               records, o->may_drop);
        ADD_IF(p->level >= LEVEL_SCHEDULER && source == i, &t->phases, CHUNK_SCHEDULER, source,
               sizeof(packed_phase), records, o->may_drop);
        ADD_IF(p->level >= LEVEL_ORCHESTRATOR && is_modelled, &t->pipes, CHUNK_PIPES, source,
               sizeof(pipe_record), records, o->may_drop);
        ADD_IF(counts, &t->counters, CHUNK_COUNTERS, source, sizeof(counter_record), records,
               o->may_drop);
    }
#undef ADD_IF
    return has_all;
}

static bool add_cores(profile *p, const profile_machine *machine, int counter_group) {
    size_t spare = machine->tick_ns == 0;
    p->cores = zeroed_lines(((size_t)machine->core_count + spare) * sizeof *p->cores);
    p->threads = zeroed_lines(((size_t)machine->thread_count + spare) * sizeof *p->threads);
    if (!p->cores || !p->threads)
        return false;
    p->core_count = machine->core_count;
    p->thread_count = machine->thread_count;
    for (int i = 0; i < p->core_count + (int)spare; i++) {
        profile_core *core = &p->cores[i];
        core->profile = p;
        core->thread = &p->threads[machine->cores ? (int)machine->cores[i].thread : i];
        core->id = (uint32_t)(i % p->core_count);
        core->level = p->level;
        core->counter_group = counter_group;
        core->only_times = !counter_group && !p->dumped_kernels;
    }
    return true;
}

static bool write_header(FILE *file, const tr_profile_options *o, const profile_machine *machine) {
    profile_header header = {.version = PROFILE_VERSION,
                             .flags = (machine->tick_ns ? PROFILE_MODELLED : 0) |
                                      (o->may_drop ? PROFILE_MAY_DROP : 0) |
                                      (o->dump ? PROFILE_DUMPS : 0),
                             .seed = machine->seed,
                             .level = (uint32_t)o->swimlane,
                             .counter_group = (uint32_t)o->counters,
                             .rank = (uint32_t)machine->place.rank,
                             .rank_count = (uint32_t)machine->place.rank_count,
                             .core_count = (uint32_t)machine->core_count,
                             .thread_count = (uint32_t)machine->thread_count};
    memcpy(header.magic, PROFILE_MAGIC, sizeof header.magic);
    snprintf(header.platform, sizeof header.platform, "%s", machine->platform);
    return fwrite(&header, sizeof header, 1, file) == 1;
}

static tr_status set_up(profile *p, const tr_profile_options *o, const profile_machine *machine,
                        message *why) {
    message names = {0};
    if (machine->counter_names) {
        message_add(&names, "%s", machine->counter_names);
    } else if (o->counters && !perf_plan_group(o->counters, &p->perf, &names, &p->counter_note)) {
        message_add(why, "cpu has no counter group %d; it has 1, 2, 4, 5, 6 and 8", o->counters);
        return TR_ERR_ARGUMENT;
    }
    bool counts = machine->counter_names || p->perf.count > 0;

    FILE *file = folder_claim(o->output, machine->place, p->folder);
    if (!file || !write_header(file, o, machine) ||
        (p->level >= LEVEL_DISPATCH && !(p->log = folder_temporary_file(p->folder)))) {
        int error = errno;
        if (file)
            fclose(file);
        return file_error(o->output, error, why);
    }
    size_t most_pools = OTHER_POOLS + POOLS_PER_THREAD * ((size_t)machine->thread_count + 1);
    if (!(p->channel = channel_create(machine->transport, file, most_pools)) ||
        (o->dump && !(p->dumped_kernels = strdup(o->dump))) ||
        !add_cores(p, machine, counts ? o->counters : 0) || !add_pools(p, o, counts)) {
        message_add(why, "out of memory for the profile's buffers");
        return TR_ERR_MEMORY;
    }
    for (int i = 0; i < machine->core_count; i++)
        channel_write(p->channel, CHUNK_CORES, 0,
                      machine->cores ? &machine->cores[i]
                                     : &(core_record){CORE_TYPE_CPU, (uint32_t)i},
                      sizeof(core_record));
    if (o->counters)
        channel_write(p->channel, CHUNK_COUNTER_NAMES, 0, names.text, names.length);
    write_clock(p, false);
    int error = channel_start(p->channel);
    if (error)
        message_add(why, "cannot start the profile's thread: %s", strerror(error));
    return error ? TR_ERR_MEMORY : TR_OK;
}

static void finish_before_signal(int number);

tr_status profile_open(const tr_profile_options *options, const profile_machine *machine,
                       profile **opened, message *why) {
    profile *p = zeroed_lines(sizeof *p);
    if (!p) {
        message_add(why, "out of memory for the profile");
        return TR_ERR_MEMORY;
    }
    p->level = options->swimlane;
    p->tick_ns = machine->tick_ns;
    p->has_schedulers = machine->cores != NULL;
    p->write_edges = machine->write_edges;
    p->lock = p->dump_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    p->process = getpid();
    tr_status status = set_up(p, options, machine, why);
    if (status != TR_OK) {
        profile_destroy(p);
        return status;
    }
    pthread_mutex_lock(&open_lock);
    p->next_open = open_profiles;
    *opened = open_profiles = p;
    const char *saves = getenv(SAVE_ON_SIGNAL_VARIABLE);
    if (saves && strcmp(saves, "1") == 0)
        fatal_signals_watch(finish_before_signal);
    pthread_mutex_unlock(&open_lock);
    return TR_OK;
}

/* ---- Finishing ---- */

/* Blocks and counters are counted where they arise, on the cores. */
static totals_record totals_of(const profile *p, chunk_kind kind, bool is_early) {
    totals_record totals = channel_totals(p->channel, kind);
    if (kind != blocks_kind(p) && kind != CHUNK_COUNTERS)
        return totals;
    uint64_t on_cores = 0;
    for (const profile_core *c = p->cores; c < p->cores + p->core_count + !p->tick_ns; c++)
        on_cores +=
            atomic_load_explicit(kind == CHUNK_COUNTERS ? &c->counters_written : &c->blocks_written,
                                 memory_order_relaxed);
    if (is_early && on_cores > totals.device_total) /* the flush stopped their commits */
        totals.dropped += on_cores - totals.device_total;
    totals.device_total = on_cores;
    return totals;
}

static void write_note(profile *p, const message *note) {
    if (note->length > 0)
        channel_write(p->channel, CHUNK_NOTE, 0, note->text, note->length);
}

/* Returns whether every pool's counts add up. */
static bool write_ending(profile *p, bool is_early) {
    write_clock(p, true);
    for (uint32_t id = 0; id < p->texts.ends.count; id++) {
        size_t size;
        const char *text = catalogue_entry(&p->texts, id, &size);
        channel_write(p->channel, CHUNK_TEXT, id, text, size);
    }
    channel_write(p->channel, CHUNK_ORIGINS, 0, p->origins.bytes.items, p->origins.bytes.count);
    channel_write(p->channel, CHUNK_SCOPES, 0, p->scopes.items,
                  p->scopes.count * sizeof(scope_record));
    write_note(p, &p->counter_note);
    write_note(p, &p->run_error);
    bool is_sound = true;
    for (chunk_kind kind = CHUNK_TASKS; kind <= CHUNK_DUMP; kind++) {
        if (!channel_has_pool(p->channel, kind))
            continue;
        totals_record t = totals_of(p, kind, is_early);
        if (kind != CHUNK_EDGES) /* those are the log's entries */
            channel_write(p->channel, CHUNK_TOTALS, 0, &t, sizeof t);
        is_sound &= t.collected + t.dropped + t.mismatch == t.device_total;
    }
    channel_write(p->channel, CHUNK_END, 0, NULL, 0);
    return is_sound;
}

static tr_status complete_files(profile *p, bool is_early, message *why) {
    channel_flush(p->channel);
    if (p->log && !channel_error(p->channel)) {
        if (fseek(p->log, 0, SEEK_SET) != 0)
            return file_error(p->folder, errno, why);
        p->lacked_memory = p->lacked_memory || !p->write_edges(p->log, p->channel);
        if (ferror(p->log) || ftruncate(fileno(p->log), 0) != 0)
            return file_error(p->folder, errno, why);
    }
    if (p->lacked_memory) {
        message_add(why, "out of memory for the profile in \"%s\", which is incomplete", p->folder);
        return TR_ERR_MEMORY;
    }
    bool is_sound = write_ending(p, is_early);
    int error = channel_close_file(p->channel);
    if (error)
        return file_error(p->folder, error, why);
    errno = 0;
    if (!profile_export(p->folder, why))
        return errno == ENOMEM ? TR_ERR_MEMORY : TR_ERR_FILE;
    if (!is_sound)
        message_add(why, "the counts of records in \"%s\" do not add up", p->folder);
    return is_sound ? TR_OK : TR_ERR_FILE;
}

/* A limit on file sizes is then an error like a full disk, and does not end the program. */
static tr_status complete_despite_size_limit(profile *p, bool is_early, message *why) {
    sigset_t too_large, before;
    sigemptyset(&too_large);
    sigaddset(&too_large, SIGXFSZ);
    pthread_sigmask(SIG_BLOCK, &too_large, &before);
    const tr_status status = complete_files(p, is_early, why);
    sigtimedwait(&too_large, NULL, &(struct timespec){0});
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return status;
}

tr_status profile_finish(profile *p, bool is_early, message *why) {
    pthread_mutex_lock(&p->lock);
    bool was_finished = atomic_exchange_explicit(&p->is_finished, true, memory_order_relaxed);
    tr_status status = was_finished ? TR_OK : complete_despite_size_limit(p, is_early, why);
    pthread_mutex_unlock(&p->lock);
    return status;
}

void profile_finish_unattended(profile *p, bool is_early) {
    message why = {0};
    if (profile_finish(p, is_early, &why) != TR_OK)
        fprintf(stderr, "tilerun: %s\n", why.text);
}

void profile_note_error(profile *p, const char *what, const char *why) {
    pthread_mutex_lock(&p->lock);
    message_add(&p->run_error, "%s%s: %s", p->run_error.length ? "\n" : "", what, why);
    pthread_mutex_unlock(&p->lock);
}

static void finish_before_signal(int number) {
    pthread_mutex_lock(&open_lock);
    for (profile *p = open_profiles; p; p = p->next_open) {
        if (p->process == getpid()) {
            profile_note_error(p, "a signal ended the program", strsignal(number));
            profile_finish_unattended(p, true);
        }
    }
    pthread_mutex_unlock(&open_lock);
}

/* Many programs exit at their first error without closing, and that is the run worth reading. */
__attribute__((destructor)) static void finish_at_exit(void) {
    if (pthread_mutex_trylock(&open_lock) == 0) { /* a fork may have copied it locked */
        for (profile *p = open_profiles; p; p = p->next_open)
            if (p->process == getpid())
                profile_finish_unattended(p, true);
        pthread_mutex_unlock(&open_lock);
    }
    fatal_signals_unwatch();
}

void profile_destroy(profile *p) {
    pthread_mutex_lock(&open_lock);
    for (profile **link = &open_profiles; *link; link = &(*link)->next_open) {
        if (*link == p) {
            *link = p->next_open;
            break;
        }
    }
    pthread_mutex_unlock(&open_lock);
    channel_destroy(p->channel);
    if (p->log)
        fclose(p->log);
    for (int i = 0; p->core_count > 0 && i < p->core_count + !p->tick_ns; i++)
        perf_close(&p->cores[i].perf);
    catalogue_destroy(&p->texts);
    catalogue_destroy(&p->origins);
    free(p->scopes.items);
    free(p->dumped_kernels);
    free(p->cores);
    free(p->threads);
    free(p);
}
