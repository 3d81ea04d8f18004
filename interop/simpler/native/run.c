/* One run of an orchestration: the way in and out, its scopes, and its reports. */
#include "scene.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A descriptor outlives its scope by this many tasks' outputs, so that a reference kept too long
 * still names the ended scope and is refused. */
#define RETIRED_BLOCKS 4096

/* `cpu` has no clusters, and runs any number of blocks together. It answers as an a2a3 would. */
#define CPU_CLUSTERS 24

#define MESSAGE_BYTES 1024

/* Formats the caller's variable arguments into an array. */
#define FORMAT(text, format)                                                                       \
    do {                                                                                           \
        va_list list;                                                                              \
        va_start(list, format);                                                                    \
        (void)vsnprintf(text, sizeof(text), format, list);                                         \
        va_end(list);                                                                              \
    } while (0)

static _Thread_local scene_run *this_run;

/* ---- Failing ---- */

static void record_failure(scene_run *run, tr_status status) {
    if (run->status == TR_OK)
        run->status = status;
}

void run_check(scene_run *run, tr_status status) {
    record_failure(run, status);
    if (run->status != TR_OK)
        longjmp(run->exit, 1);
}

void run_out_of_memory(scene_run *run, const char *site) {
    record_failure(run, tr_refuse(run->rt, TR_ERR_MEMORY, "%s: out of memory", site));
    longjmp(run->exit, 1);
}

void tr_scene_fail(const char *site, const char *format, ...) {
    char text[MESSAGE_BYTES];
    FORMAT(text, format);
    const tr_scene_call *call = tr_scene_running();
    if (call)
        tr_fail(call->k, "%s: %s", site, text);
    if (!this_run) { /* there is no runtime to tell, and nowhere to go back to */
        (void)fprintf(stderr, "%s: %s, outside any kernel or orchestration\n", site, text);
        abort();
    }
    record_failure(this_run, tr_refuse(this_run->rt, TR_ERR_ARGUMENT, "%s: %s", site, text));
    longjmp(this_run->exit, 1);
}

static scene_run *run_of(const char *site) {
    if (!this_run || tr_scene_running())
        tr_scene_fail(site, "only the orchestration's own thread may make this call");
    return this_run;
}

scene_run *run_continue(const char *site) {
    scene_run *run = run_of(site);
    run_check(run, TR_OK);
    return run;
}

void tr_scene_fatal(int code, const char *site, const char *format, ...) {
    char text[MESSAGE_BYTES];
    FORMAT(text, format);
    scene_run *run = run_of(site);
    record_failure(run,
                   tr_refuse(run->rt, TR_ERR_ARGUMENT,
                             "%s: the orchestration reports fatal error %d: %s", site, code, text));
}

bool tr_scene_is_fatal(void) { return run_of("rt_is_fatal")->status != TR_OK; }

void tr_scene_log(int level, const char *site, const char *format, ...) {
    if (!this_run || level < this_run->log_level)
        return;
    char text[MESSAGE_BYTES];
    FORMAT(text, format);
    const char *name = level >= TR_SCENE_ERROR    ? "ERROR"
                       : level >= TR_SCENE_WARN   ? "WARN"
                       : level >= TR_SCENE_TIMING ? "TIMING"
                       : level >= TR_SCENE_INFO   ? "INFO"
                                                  : "DEBUG";
    (void)fprintf(stderr, "[%s] %s: %s\n", name, site, text);
}

int tr_scene_clusters(void) {
    const tr_stats stats = tr_get_stats(run_of("rt_available_cluster_count")->rt);
    return strcmp(stats.platform, "cpu") == 0 ? CPU_CLUSTERS : stats.threads / TR_SCENE_CORES;
}

/* ---- Scopes ---- */

tr_scene_descriptor *run_new_descriptors(scene_run *run, int count, const char *site) {
    if (count == 0)
        return NULL;
    output_block *block = malloc(sizeof *block + (size_t)count * sizeof *block->tensors);
    if (!block)
        run_out_of_memory(run, site);
    block->next = run->outputs;
    block->depth = run->depth;
    block->outer =
        block->next && block->next->depth == run->depth ? block->next->outer : block->next;
    run->outputs = block;
    return block->tensors;
}

void run_check_scope(const scene_run *run, const tr_scene_descriptor *t, const char *site) {
    if (!t->scope)
        return;
    for (const output_block *open = run->outputs; open; open = open->outer)
        if (open->tensors[0].scope == t->scope)
            return;
    tr_scene_fail(site,
                  "it uses a tensor allocated at %s, in a scope that has ended, so the memory may "
                  "be another's by now; call alloc_tensors for it in a scope that stays open",
                  t->allocated_at);
}

static void keep_retired(scene_run *run, int count) {
    for (; run->retired.count > count; run->retired.count--) {
        output_block *oldest = run->retired.oldest;
        run->retired.oldest = oldest->next;
        free(oldest);
    }
}

static void end_scope(scene_run *run) {
    while (run->outputs && run->outputs->depth == run->depth) {
        output_block *block = run->outputs;
        run->outputs = block->next;
        *(run->retired.count++ ? &run->retired.newest->next : &run->retired.oldest) = block;
        run->retired.newest = block;
    }
    keep_retired(run, RETIRED_BLOCKS);
    run->depth--;
    record_failure(run, tr_scope_end(run->rt));
}

void tr_scene_begin_scope(bool is_manual, const char *site) {
    scene_run *run = run_continue(site);
    run_check(run,
              tr_scope_begin_at(run->rt, is_manual ? TR_SCOPE_MANUAL : TR_SCOPE_INFERRED, site));
    run->depth++;
}

/* Destructors call this, so it returns whatever happens. */
void tr_scene_end_scope(const char *site) {
    scene_run *run = run_of(site);
    if (run->depth > run->own_depth)
        end_scope(run);
    else
        record_failure(run, tr_refuse(run->rt, TR_ERR_SCOPE,
                                      "%s: rt_scope_end has no rt_scope_begin to match", site));
}

void run_in_scope(scene_run *run, void (*body)(void *), void *user, const char *site) {
    const int outer_own_depth = run->own_depth;
    tr_scene_begin_scope(false, site);
    run->own_depth = run->depth;
    body(user);
    while (run->depth >= run->own_depth) /* with any that it left open */
        end_scope(run);
    run->own_depth = outer_own_depth;
}

/* ---- The way in ---- */

static void describe_argument(tr_scene_descriptor *t, const tr_scene_tensor *given,
                              const char *site) {
    bool has_strides = false;
    for (int d = 0; d < TR_MAX_RANK; d++)
        has_strides |= given->stride[d] != 0;
    tr_scene_wrap(t, given->data, (DataType)(given->dtype < UINT8_MAX ? given->dtype : UINT8_MAX),
                  given->rank, given->shape, has_strides ? given->stride : NULL, site);
}

static void enter(void *arguments) {
    const tr_scene_args *args = arguments;
    const tr_scene *scene = this_run->scene;
    const char *site = scene->function;
    if ((unsigned)args->tensor_count > TR_SCENE_MAX_ENTRY_TENSORS ||
        (unsigned)args->scalar_count > TR_SCENE_MAX_ENTRY_SCALARS)
        tr_scene_fail(site, "it takes at most %d tensors and %d scalars, not %d and %d",
                      TR_SCENE_MAX_ENTRY_TENSORS, TR_SCENE_MAX_ENTRY_SCALARS, args->tensor_count,
                      args->scalar_count);
    if ((args->tensor_count && !args->tensors) || (args->scalar_count && !args->scalars))
        tr_scene_fail(site, "its list of tensors or scalars is null");
    tr_scene_descriptor *tensors = run_new_descriptors(this_run, args->tensor_count, site);
    for (int i = 0; i < args->tensor_count; i++)
        describe_argument(&tensors[i], &args->tensors[i], site);
    scene->enter(scene->entry, scene->config, tensors, args, site);
}

/* The run is no local of this function, so longjmp leaves it intact. */
__attribute__((noinline)) static void run_until_it_leaves(scene_run *run, tr_scene_args *args) {
    if (setjmp(run->exit) == 0)
        run_in_scope(run, enter, args, run->scene->function);
}

tr_status tr_scene_submit(tr_runtime *rt, const tr_scene *scene, const tr_scene_args *args) {
    if (!scene || !args)
        return tr_refuse(rt, TR_ERR_ARGUMENT, "tr_scene_submit needs a scene and its arguments");
    tr_scene_args given = *args;
    scene_run run = {
        .rt = rt, .scene = scene, .log_level = args->log_level ? args->log_level : TR_SCENE_WARN};
    scene_run *outer = this_run;
    this_run = &run;
    run_until_it_leaves(&run, &given);
    this_run = outer;
    while (run.depth > 0)
        end_scope(&run);
    keep_retired(&run, 0);
    free(run.after.items);
    free(run.graph_tasks.items);
    return run.status;
}
