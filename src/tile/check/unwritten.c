#include "tile/check/unwritten.h"

#include <stdlib.h>

/* Many small tasks may each declare one large output, so copying has an allowance that grows with
 * the number of tasks. */
#define FIRST_ALLOWANCE ((size_t)64 << 20)
#define ALLOWANCE_PER_TASK ((size_t)64 << 10)
#define MOST_SNAPSHOT_BYTES ((size_t)16 << 20)

static bool may_copy(unwritten *u, const footprint *shape) {
    const size_t size = (size_t)(shape->run * run_count(shape));
    if (!snapshot_suits(shape) || size > MOST_SNAPSHOT_BYTES ||
        u->bytes_copied + size > FIRST_ALLOWANCE + u->tasks_begun * ALLOWANCE_PER_TASK)
        return false;
    u->bytes_copied += size;
    return true;
}

bool unwritten_begin_task(unwritten *u, task_contents *contents, const call *c, declaration d) {
    u->tasks_begun++;
    FOR_ARGS(i, d.out & ~d.in_window) {
        if (contents->marked & arg_bit((int)i) && poison_is_fresh(&u->poison, &c->args[i]))
            continue; /* its marks say as much as a snapshot would */
        const byte_set bytes = bytes_of_arg(&c->args[i]);
        if (!may_copy(u, &bytes.shape)) {
            contents->unwatched |= arg_bit((int)i);
            continue;
        }
        if (!contents->snapshots &&
            !(contents->snapshots = calloc(c->arg_count, sizeof(snapshot *))))
            return false;
        contents->snapshot_count = c->arg_count;
        if (!(contents->snapshots[i] = snapshot_take(&bytes)))
            return false;
    }
    return true;
}

void unwritten_end_task(task_contents *contents) {
    for (int i = 0; i < contents->snapshot_count; i++)
        free(contents->snapshots[i]);
    free(contents->snapshots);
    *contents = (task_contents){0};
}

static void describe_read(const task_contents *contents, const tr_ctx *k, const transfer *t,
                          byte_run bytes, bool is_output, message *m) {
    message_add(m, "%s  %s reads ", t->instruction->site, t->instruction->name);
    describe_bytes(k, bytes, m);
    message_add(m, is_output ? ", which the task declares with tr_out and has not written\n"
                               "  write them first, or give them a value in an earlier task and "
                               "declare the argument with tr_inout"
                             : ", which nothing has written since tr_new\n"
                               "  write them first, or read only the part that is written");
    if (contents->may_have_company)
        message_add(m, "\n  if another block or task is meant to write them, this is a race: "
                       "order the read after it");
}

__attribute__((cold, noinline)) static void report_read(unwritten *u, const task_contents *contents,
                                                        tr_ctx *k, const transfer *t,
                                                        byte_run bytes, bool is_output) {
    message m = {0};
    describe_read(contents, k, t, bytes, is_output, &m);
    findings_unwritten(u->findings, k, t->instruction->site, m.text);
}

/* A plain pointer may have written the bytes with what they already held. */
__attribute__((cold, noinline)) static void warn_of_read(unwritten *u,
                                                         const task_contents *contents, tr_ctx *k,
                                                         const transfer *t, byte_run bytes) {
    message m = {0};
    describe_read(contents, k, t, bytes, true, &m);
    findings_warn(u->findings, k, t->instruction->site, "possible read of unwritten memory",
                  "%s\n  if a plain pointer did write them, all is well", m.text);
}

static snapshot *snapshot_of(const task_contents *contents, arg_mask index) {
    return contents->snapshots ? contents->snapshots[index] : NULL;
}

static void check_read(unwritten *u, task_contents *contents, tr_ctx *k, declaration d,
                       const transfer *t) {
    const bool is_output = (t->args & ~d.out) == 0 && !t->strays;
    byte_run bytes = contents->marked & t->args ? poison_find(&u->poison, t) : (byte_run){0};
    if (bytes.end)
        report_read(u, contents, k, t, bytes, is_output);
    if (bytes.end || !is_output)
        return;
    FOR_ARGS(i, t->args) {
        if (!bytes.end && snapshot_of(contents, i))
            bytes = snapshot_find_unwritten(snapshot_of(contents, i), &t->bytes);
    }
    if ((t->args & ~contents->unwatched) == 0)
        bytes = (byte_run){t->bytes.low, t->bytes.low + (uintptr_t)t->bytes.shape.run};
    if (bytes.end)
        warn_of_read(u, contents, k, t, bytes);
}

void unwritten_check(unwritten *u, task_contents *contents, tr_ctx *k, declaration d,
                     const transfer *t) {
    if (t->is_in_window) /* which starts zeroed, and which other ranks write */
        return;
    if (t->touch->reads)
        check_read(u, contents, k, d, t);
    if (!t->touch->writes)
        return;
    contents->unwatched &= ~t->args;
    FOR_ARGS(i, t->args & d.out) {
        if (snapshot_of(contents, i))
            snapshot_note_store(snapshot_of(contents, i), &t->bytes);
    }
}
