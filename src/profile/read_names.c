/* The words for what a profile holds. */
#include "profile/read.h"

#include <inttypes.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

typedef struct numbered_name {
    const char *name;
    uint32_t number;
} numbered_name;

static int compare_names(const void *a, const void *b) {
    return strcmp(((const numbered_name *)a)->name, ((const numbered_name *)b)->name);
}

bool name_table_add(name_table *table, const char *name, uint32_t *number) {
    numbered_name *entry = malloc(sizeof *entry), **found = NULL;
    if (entry && vector_reserve(&table->names, table->names.count + 1)) {
        *entry = (numbered_name){name, (uint32_t)table->names.count};
        found = tsearch(entry, &table->tree, compare_names);
    }
    if (found)
        *number = (*found)->number;
    if (found && *found == entry)
        table->names.items[table->names.count++] = name;
    else
        free(entry);
    return found;
}

void name_table_free(name_table *table) {
    tdestroy(table->tree, free);
    free(table->names.items);
}

const char *pool_name(const totals_record *totals) {
    static const char *const names[CHUNK_END] = {
        [CHUNK_TASKS] = "tasks",
        [CHUNK_BLOCKS] = "blocks",
        [CHUNK_FULL_BLOCKS] = "blocks",
        [CHUNK_PAUSES] = "pauses",
        [CHUNK_EDGES] = "edges",
        [CHUNK_SCHEDULER] = "scheduler_phases",
        [CHUNK_ORCHESTRATOR] = "orchestrator_phases",
        [CHUNK_PIPES] = "pipes",
        [CHUNK_SCOPES] = "scopes",
        [CHUNK_COUNTERS] = "counters",
        [CHUNK_DUMP] = "dump",
    };
    return totals->kind < CHUNK_END && names[totals->kind] ? names[totals->kind] : "other";
}

const char *scheduler_phase_name(uint32_t phase) {
    static const char *const names[] = {"complete", "dispatch", "scan", "idle"};
    return names[phase];
}

const char *orchestrator_phase_name(uint32_t phase) {
    static const char *const names[] = {"submit", "alloc",         "scope_end",
                                        "replay", "wait_for_room", "wait"};
    return names[phase];
}

#define SAY(...) (snprintf(text, sizeof text, __VA_ARGS__), say(to, text))

void profile_remark_on_model(const profile *p, remark_sink *say, void *to) {
    char text[256];
    if (p->header.flags & PROFILE_MODELLED)
        SAY("Times and counters are modelled by %s with seed %" PRIu64
            ", not measured on a device.",
            p->header.platform, p->header.seed);
}

void profile_remarks(const profile *p, remark_sink *say, void *to) {
    char text[256];
    EACH(t, &p->totals) {
        if (t->dropped)
            SAY("Incomplete: %" PRIu64 " of %" PRIu64 " records of %s were dropped.", t->dropped,
                t->device_total, pool_name(t));
        if (t->mismatch)
            SAY("Broken dispatch-before-completion invariant: %" PRIu64
                " slots of %s held another task's record. This mismatch is a fault in tilerun, "
                "not a drop.",
                t->mismatch, pool_name(t));
        if (t->collected + t->dropped + t->mismatch != t->device_total)
            SAY("The counts of %s do not add up: %" PRIu64 " collected, %" PRIu64
                " dropped and %" PRIu64 " mismatched, but the device wrote %" PRIu64 ".",
                pool_name(t), t->collected, t->dropped, t->mismatch, t->device_total);
    }
    EACH(note, &p->notes) { say(to, note->text); }
}
