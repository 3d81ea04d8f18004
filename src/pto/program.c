/* The calls of <tilerun/pto.h>. */
#include "pto/hazards.h"
#include "pto/parser.h"
#include "pto/passes.h"

#include <errno.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>

/* ---- Assembling ---- */

static void take_source(tr_pto *p, const char *source, size_t length) {
    static const char bom[] = "\xef\xbb\xbf";
    if (length > TR_PTO_MAX_BYTES)
        fail_at(p, NULL, "the limit is %d MiB of text", TR_PTO_MAX_BYTES >> 20);
    const size_t skipped = length >= 3 && !memcmp(source, bom, 3) ? 3 : 0;
    char *copy = NEW(p, char, length - skipped + 1);
    if (length > 0)
        memcpy(copy, source + skipped, length - skipped);
    p->source = (text){copy, (int)(length - skipped)};
}

static void run_passes(tr_pto *p) {
    const tr_pto_sync sync = p->options.sync;
    if ((unsigned)sync > TR_PTO_AUTOMATIC_SYNC || (unsigned)p->options.level > 3)
        fail_at(p, NULL, "the options need a tr_pto_sync, and a level from 0 to 3");
    parse_program(p);
    p->is_manual = sync == TR_PTO_AS_WRITTEN ? p->has_own_sync : sync != TR_PTO_AUTOMATIC_SYNC;
    assign_cores(p);
    plan_addresses(p);
    if (sync == TR_PTO_INSERT_SYNC)
        insert_sync(p);
    make_entries(p);
}

/* Numbers in programs have a decimal point, whatever the host's locale. */
static locale_t enter_c_locale(void) {
    const locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    return plain ? uselocale(plain) : (locale_t)0;
}

static void leave_c_locale(locale_t previous) {
    if (previous)
        freelocale(uselocale(previous));
}

static void try_assembling(tr_pto *p, const char *source, size_t length) {
    jmp_buf escape;
    p->escape = &escape;
    if (setjmp(escape) == 0) {
        p->name = text_format(p, "%s", p->name).start;
        take_source(p, source, length);
        run_passes(p);
    }
    p->escape = NULL;
}

static tr_status refuse_file(tr_pto_error *error, tr_status status, const char *name, int cause) {
    if (error)
        snprintf(error->text, sizeof error->text, "%s: error: %s", name, strerror(cause));
    return status;
}

tr_status tr_pto_assemble(const char *name, const char *source, size_t length,
                          const tr_pto_options *options, tr_pto **program, tr_pto_error *error) {
    tr_pto_error unwanted;
    tr_pto *p = *program = calloc(1, sizeof *p);
    if (!p)
        return refuse_file(error, TR_ERR_MEMORY, name, ENOMEM);
    p->name = name;
    p->error = error ? error : &unwanted;
    p->options = options ? *options : (tr_pto_options){0};
    p->first_free_suffix = 1;
    pthread_mutex_init(&p->frames_lock, NULL);
    const locale_t locale = enter_c_locale();
    try_assembling(p, source, length);
    leave_c_locale(locale);
    p->error = NULL;
    const tr_status status = p->status;
    if (status != TR_OK) {
        tr_pto_close(p);
        *program = NULL;
    }
    return status;
}

tr_status tr_pto_open(const char *path, const tr_pto_options *options, tr_pto **program,
                      tr_pto_error *error) {
    enum { PIECE = 64 * 1024 };
    *program = NULL;
    FILE *file = fopen(path, "rbe");
    if (!file)
        return refuse_file(error, TR_ERR_FILE, path, errno);
    VECTOR(char) source = {0};
    tr_status status = TR_OK;
    while (status == TR_OK && !feof(file) && source.count <= TR_PTO_MAX_BYTES) {
        if (!vector_reserve(&source, source.count + PIECE))
            status = refuse_file(error, TR_ERR_MEMORY, path, ENOMEM);
        else if (source.count += fread(source.items + source.count, 1, PIECE, file), ferror(file))
            status = refuse_file(error, TR_ERR_FILE, path, errno);
    }
    fclose(file);
    if (status == TR_OK)
        status = tr_pto_assemble(path, source.items, source.count, options, program, error);
    free(source.items);
    return status;
}

void tr_pto_close(tr_pto *program) {
    if (!program)
        return;
    free_frames(program);
    pthread_mutex_destroy(&program->frames_lock);
    arena_free(program);
    free(program);
}

const char *tr_pto_notes(const tr_pto *program) { return program->notes.text; }
const char *tr_pto_arch(const tr_pto *program) { return program->chip->name; }

tr_status tr_pto_emit(const tr_pto *program, tr_pto_format format, FILE *to) {
    static void (*const emitters[])(const tr_pto *, FILE *) = {emit_c, emit_pto, emit_cpp};
    if ((unsigned)format > TR_PTO_EMIT_CPP)
        return TR_ERR_ARGUMENT;
    const locale_t locale = enter_c_locale();
    flockfile(to);
    emitters[format](program, to);
    funlockfile(to);
    leave_c_locale(locale);
    return fflush(to) || ferror(to) ? TR_ERR_FILE : TR_OK;
}

/* ---- Running ---- */

const tr_pto_kernel *tr_pto_kernel_at(const tr_pto *program, int index) {
    return index >= 0 && index < program->entry_count ? &program->entries[index].described : NULL;
}

const tr_pto_kernel *tr_pto_find(const tr_pto *program, const char *name) {
    const tr_pto_kernel *found = NULL;
    for (const entry *e = program->entries; e < program->entries + program->entry_count; e++) {
        const bool is_meant =
            name ? text_is(e->first->name, name) ||
                       (e->first->partner && text_is(e->first->partner->name, name))
                 : e->first->is_entry || program->entry_count == 1;
        if (is_meant && found)
            return NULL;
        found = is_meant ? &e->described : found;
    }
    return found;
}

tr_status tr_pto_submit_at(tr_runtime *rt, const tr_pto_kernel *kernel, const tr_task *task,
                           const char *site) {
    if (!kernel || !task)
        return tr_refuse(rt, TR_ERR_ARGUMENT, "tr_pto_submit at %s: the %s is NULL", site,
                         kernel ? "task" : "kernel");
    if (task->arg_count != kernel->param_count || (task->arg_count > 0 && !task->args))
        return tr_refuse(rt, TR_ERR_ARGUMENT,
                         "tr_pto_submit at %s: \"%s\" takes %d arguments, not %d", site,
                         kernel->name, kernel->param_count, task->arg_count);
    tr_arg args[TR_MAX_ARGS];
    for (int i = 0; i < task->arg_count; i++)
        args[i] = task->args[i];
    tr_task whole = *task;
    args[whole.arg_count++] = kernel->code;
    whole.args = args;
    whole.kernel = kernel->kernel;
    whole.mix = kernel->mix;
    return tr_submit_at(rt, &whole, site);
}

tr_status tr_pto_sizes(const tr_pto_kernel *kernel, const int64_t *values, int blocks,
                       int64_t *elements) {
    const entry *e = (const entry *)kernel;
    range integers[MAX_PARAMS];
    int64_t bytes[MAX_PARAMS] = {0};
    for (int i = 0; i < kernel->param_count; i++)
        integers[i] = (range){values[i], values[i]};
    const assumptions assumed = {integers, MAX(blocks, 1)};
    for (tr_core core = TR_VECTOR; core <= TR_CUBE; core++)
        if (e->parts[core] && !measure_params(e->parts[core], &assumed, bytes))
            return TR_ERR_MEMORY;
    for (int i = 0; i < kernel->param_count; i++)
        elements[i] =
            bytes[i] == INT64_MAX ? -1 : bytes[i] / MAX(tr_dtype_size(kernel->params[i].dtype), 1);
    return TR_OK;
}

static void add_coverage(const function *f, tr_pto_coverage *sum) {
    EACH_OP(o, f) {
        const int progress = atomic_load_explicit(&o->progress, memory_order_relaxed);
        use uses[MAX_USES];
        if (o->kind == OP_CALL)
            add_coverage(o->callee, sum);
        sum->always_fails |= progress == HAS_STARTED && !o->regions[0] && o->kind != OP_CALL;
        if (uses_of(o, uses) == 0 || (uses[0].of->type->kind != TYPE_TILE && !uses[0].writes))
            continue;
        if (progress & HAS_WORKED)
            sum->reached++;
        else if (sum->unreached++ == 0)
            sum->first_unreached = o->site;
    }
}

tr_pto_coverage tr_pto_covered(const tr_pto_kernel *kernel) {
    const function *const *parts = ((const entry *)kernel)->parts;
    tr_pto_coverage sum = {0};
    if (parts[TR_VECTOR])
        add_coverage(parts[TR_VECTOR], &sum);
    if (parts[TR_CUBE] && parts[TR_CUBE] != parts[TR_VECTOR])
        add_coverage(parts[TR_CUBE], &sum);
    return sum;
}
