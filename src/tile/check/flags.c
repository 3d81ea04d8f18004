#include "tile/check/flags.h"

#include <string.h>

/* More than a core has, so only a loop that sets and never waits comes this far. */
enum { MAX_RAISED = CORE_PIPES * CORE_PIPES * TR_FLAG_IDS };

static raised_flag *find(const raised_flags *flags, flag_name name) {
    for (size_t i = 0; i < flags->count; i++) {
        raised_flag *flag = &flags->items[i];
        if (flag->name.from == name.from && flag->name.to == name.to && flag->name.id == name.id)
            return flag;
    }
    return NULL;
}

#define DOUBLE_SET                                                                                 \
    "%s  tr_set_flag" FLAG_ARGUMENTS " sets a flag that is still set by\n"                         \
    "  %s  and a device may lose one of the two\n"                                                 \
    "  add tr_wait_flag" FLAG_ARGUMENTS " between them, or use another id"

bool flags_set(raised_flags *flags, timeline *t, findings *f, tr_ctx *k, flag_name name,
               const char *site) {
    const raised_flag *earlier = find(flags, name);
    if (earlier && flags->count >= MAX_RAISED) {
        if (f)
            findings_fail(k, "double set", DOUBLE_SET, site, FLAG_VALUES(name), earlier->site,
                          FLAG_VALUES(name));
        return true;
    }
    if (earlier && f)
        findings_warn(f, k, site, "double set", DOUBLE_SET, site, FLAG_VALUES(name), earlier->site,
                      FLAG_VALUES(name));
    return vector_push(flags, (raised_flag){name, site, timeline_drained(t, name.from),
                                            t->queued.done[TR_PIPE_S]});
}

static __attribute__((noreturn, cold)) void report_wait(const raised_flags *flags, tr_ctx *k,
                                                        flag_name name, const char *site) {
    message hint = {0};
    for (size_t i = 0; i < flags->count && hint.length == 0; i++) {
        const raised_flag *near = &flags->items[i];
        if (near->name.from == name.from && near->name.to == name.to)
            message_add(&hint, "  %s  has set id %d between these pipes\n", near->site,
                        near->name.id);
    }
    findings_fail(k, "wait with no set",
                  "%s  tr_wait_flag" FLAG_ARGUMENTS " would hang: the flag is not set\n%s"
                  "  add tr_set_flag" FLAG_ARGUMENTS " before it, on every path that leads there",
                  site, FLAG_VALUES(name), hint.text, FLAG_VALUES(name));
}

void flags_wait(raised_flags *flags, timeline *t, findings *f, tr_ctx *k, flag_name name,
                const char *site) {
    raised_flag *flag = find(flags, name);
    if (!flag) {
        if (f)
            report_wait(flags, k, name, site);
        return;
    }
    timeline_hold(t, name.to, &flag->fires);
    if (name.to == TR_PIPE_MTE3)
        t->before_store_flag = MAX(t->before_store_flag, flag->scalar_accesses);
    flags->count--;
    memmove(flag, flag + 1, (size_t)(flags->items + flags->count - flag) * sizeof *flag);
}

void flags_claim(const raised_flags *flags, tr_ctx *k, flag_name name, const char *user,
                 const char *site) {
    const raised_flag *flag = find(flags, name);
    if (flag)
        findings_fail(k, "flag collision",
                      "%s  %s uses flag %d from %s to %s for its chunks, but that is still set by\n"
                      "  %s  tr_set_flag" FLAG_ARGUMENTS "\n"
                      "  wait for that flag first, or give it an id of 2 or more",
                      site, user, name.id, pipe_label(name.from), pipe_label(name.to), flag->site,
                      FLAG_VALUES(name));
}

void flags_check_clear(const raised_flags *flags, tr_ctx *k) {
    if (flags->count == 0)
        return;
    const raised_flag *flag = flags->items;
    findings_fail(k, "flag left over",
                  "%s  tr_set_flag" FLAG_ARGUMENTS " is never waited for (%zu left in all), so a "
                  "wait in the core's next kernel would pass too soon\n"
                  "  add tr_wait_flag" FLAG_ARGUMENTS " before the kernel returns",
                  flag->site, FLAG_VALUES(flag->name), flags->count, FLAG_VALUES(flag->name));
}

int flags_free_id(const raised_flags *flags, tr_pipe from, tr_pipe to) {
    for (int id = 0; id < TR_FLAG_IDS; id++)
        if (!find(flags, (flag_name){from, to, id}))
            return id;
    return -1;
}
