#include "tile/check/findings.h"

#include "graph/recording.h"

#include <stdlib.h>
#include <string.h>

#define MAX_NOTES 64

void findings_destroy(findings *f) {
    for (size_t i = 0; i < f->notes.count; i++)
        free(f->notes.items[i].text);
    free(f->notes.items);
}

PRINTF_LIKE(4, 0)
static void describe(message *m, tr_ctx *k, const char *kind, const char *details, va_list args) {
    message_add(m, "%s in ", kind);
    context_describe(k, m);
    message_add(m, ":\n  ");
    message_add_list(m, details, args);
}

void findings_fail(tr_ctx *k, const char *kind, const char *details, ...) {
    message m = {0};
    va_list args;
    va_start(args, details);
    describe(&m, k, kind, details, args);
    va_end(args);
    context_fail(k, TR_ERR_CHECK, &m);
    context_abandon(k);
}

static bool is_new(const findings *f, const char *key, bool is_warning) {
    for (const note *n = f->notes.items; n < f->notes.items + f->notes.count; n++)
        if (n->is_warning == is_warning && (n->key == key || strcmp(n->key, key) == 0))
            return false;
    return true;
}

/* Names and sites need only outlive their tasks, so the key is copied behind the text. */
static void add(findings *f, const char *key, const char *text, bool is_warning) {
    size_t text_size = strlen(text) + 1, key_size = strlen(key) + 1;
    char *copy = f->notes.count < MAX_NOTES ? malloc(text_size + key_size) : NULL;
    if (copy && vector_push(&f->notes, (note){copy + text_size, copy, is_warning})) {
        memcpy(copy, text, text_size);
        memcpy(copy + text_size, key, key_size);
    } else {
        free(copy);
        f->dropped++;
    }
}

void findings_warn(findings *f, tr_ctx *k, const char *site, const char *kind, const char *details,
                   ...) {
    if (f->notes.count > 0 && !is_new(f, site, true))
        return;
    message m = {0};
    va_list args;
    va_start(args, details);
    describe(&m, k, kind, details, args);
    va_end(args);
    add(f, site, m.text, true);
}

void findings_unwritten(findings *f, tr_ctx *k, const char *site, const char *details) {
    if (!is_judged_as_device(k))
        findings_fail(k, "read of unwritten memory", "%s", details);
    findings_warn(f, k, site, "read of unwritten memory",
                  "%s\n  if no result depends on them, all is well", details);
}

void findings_note_unseen(findings *f, tr_ctx *k) {
    const char *name = kernel_name(context_kernel(k).name);
    if (k->call->fn != replay_patch_params && (f->notes.count == 0 || is_new(f, name, false)))
        add(f, name, name, false);
}

void findings_summarise(const findings *f, message *m) {
    int unseen = 0;
    for (size_t i = 0; i < f->notes.count; i++)
        if (!f->notes.items[i].is_warning)
            message_add(m, "%s\"%s\"",
                        unseen++ ? ", "
                                 : "checked only by their declared arguments, since they may use "
                                   "plain pointers: ",
                        f->notes.items[i].text);
    message_add(m, "%s", unseen ? "\n" : "");
    size_t left_out = f->dropped, last_line = 64;
    for (size_t i = 0; i < f->notes.count; i++) {
        const note *n = &f->notes.items[i];
        if (n->is_warning && m->length + strlen(n->text) + last_line > sizeof m->text)
            left_out++;
        else if (n->is_warning)
            message_add(m, "warning: %s\n", n->text);
    }
    if (left_out > 0)
        message_add(m, "and %zu more notes\n", left_out);
}
