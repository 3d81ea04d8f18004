/* Which files a profile gives, and the smallest of them: pmu.csv. */
#include "profile/export.h"

#include "profile/export_files.h"

#include <unistd.h>

/* A spreadsheet would run a cell that starts like a formula, unless an apostrophe comes first. */
static void put_csv_text(output *o, const char *text) {
    const bool is_like_formula = *text && strchr("=+-@\t\r\n", text[strspn(text, " ")]);
    const bool needs_quotes = is_like_formula || strpbrk(text, "\",;\t\r\n");
    put(o, !needs_quotes ? "" : is_like_formula ? "\"'" : "\"");
    for (; *text; text++) {
        put_bytes(o, text, 1);
        if (*text == '"')
            put(o, "\"");
    }
    put(o, needs_quotes ? "\"" : "");
}

static void put_cell(output *o, uint64_t n) {
    put_number(o, n);
    put(o, ",");
}

static void put_counters(output *o, const profile *p) {
    static const int type_numbers[] = {
        [CORE_TYPE_CUBE] = 0, [CORE_TYPE_VECTOR] = 1, [CORE_TYPE_CPU] = 2, [CORE_TYPE_GPU] = 3};
    put(o, "thread_id,core_id,task_id,func_id,core_type,pmu_total_cycles,");
    for (int i = 0; i < p->counter_count; i++) {
        put_csv_text(o, p->counter_names[i]);
        put(o, ",");
    }
    put(o, "event_type,block,kernel,source\n");
    EACH(c, &p->counters) {
        const core_record *core = &p->cores.items[c->core];
        const uint32_t func_id = func_id_of(p, c->task, c->block);
        put_cell(o, core->thread);
        put_cell(o, c->core);
        put(o, "0x");
        for (int shift = 60; shift >= 0; shift -= 4)
            put_bytes(o, &"0123456789abcdef"[c->task >> shift & 15], 1);
        put(o, ",");
        put_cell(o, func_id);
        put_cell(o, type_numbers[core->type]);
        put_cell(o, c->total_cycles);
        for (int i = 0; i < p->counter_count; i++)
            put_cell(o, c->counters[i]);
        put_cell(o, p->header.counter_group);
        put_cell(o, block_number_of(p, c->task, c->block));
        put_csv_text(o, p->kernels.names.items[func_id]);
        put(o, p->header.flags & PROFILE_MODELLED ? ",modelled\n" : ",measured\n");
    }
}

static bool export_file(const profile *p, const char *folder, const char *name,
                        void (*put_all)(output *, const profile *), message *why) {
    if (access(path_in(folder, name).text, F_OK) == 0)
        return true;
    output *o = output_open(folder, name, why);
    if (o)
        put_all(o, p);
    return o && output_close(o, why);
}

static bool export_all(const profile *p, const char *folder, bool replaces_dump, message *why) {
    if (p->header.level && !export_file(p, folder, RECORDS_FILE, put_records, why))
        return false;
    if (p->header.counter_group && !export_file(p, folder, COUNTERS_FILE, put_counters, why))
        return false;
    return !(p->header.flags & PROFILE_DUMPS) ||
           export_dump(p, path_in(folder, DUMP_FOLDER).text, replaces_dump, why);
}

bool export_missing(const profile *p, const char *folder, message *why) {
    return export_all(p, folder, false, why);
}

bool profile_export(const char *folder, message *why) {
    /* An earlier run's files must not pass for this one's. A dump/ that is a link keeps them. */
    folder_remove_exports(folder);
    profile p;
    const bool done = profile_read(&p, folder, why) && export_all(&p, folder, true, why);
    profile_free(&p);
    return done;
}
