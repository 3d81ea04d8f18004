#include "platform/cuda/resident.h"

#include <stdlib.h>

typedef struct resident {
    program program;
    bool is_uploaded;
    uint64_t signal_params; /* a bit for each in which some task has a tr_nodep view */

    /* Of the replay that is under way. */
    staging param_views;
    gpu_twin structs;
    int64_t params[TR_MAX_PARAMS];
    const task *waiting;
    tr_dev_condition first_unmet;
} resident;

static tr_graph *graph_of(const task *replay) {
    return replay->call->args[replay->call->arg_count - 1].as.ptr;
}

void resident_destroy(gpu *g, tr_graph *graph) {
    resident *r = graph->on_device;
    program_destroy(&r->program, g);
    staging_destroy(&r->param_views, g);
    gpu_release_twin(g, &r->structs);
    free(r);
}

/* ---- Once ---- */

static uint64_t find_signal_params(const tr_graph *graph) {
    uint64_t found = 0;
    for (size_t i = 0; i < graph->patches.count; i++) {
        const patch *at = &graph->patches.items[i];
        if (kind_is_tensor(graph->params[at->param].kind) &&
            arg_kind((const call_arg *)(graph->calls.items + at->offset)) == TR_ARG_NODEP)
            found |= (uint64_t)1 << at->param;
    }
    return found;
}

/* A kernel that cannot run spoils the whole graph, so that each replay says so again. */
static bool upload(resident *r, launcher *l, task *replay) {
    const tr_graph *graph = graph_of(replay);
    program *p = &r->program;
    program_clear(p);
    for (size_t i = 0; i + 1 < graph->nodes.count; i++) {
        const call *c = recorded_call(graph, i);
        const size_t first = graph->nodes.items[i].first_edge;
        const size_t end = graph->nodes.items[i + 1].first_edge;
        const uint32_t kernel = program_find_kernel(p, l->rt, c);
        if (kernel == TR_DEV_REFUSED) {
            task_fail(replay);
            return false;
        }
        for (size_t e = first; e < end; e++)
            if (!program_follow(p, graph->edges.items[e]))
                return false;
        if (!program_add(p, c, NULL, kernel, (uint32_t)(end - first)))
            return false;
    }
    r->signal_params = find_signal_params(graph);
    return program_upload(p, &l->gpu, &l->image, graph, l->workers);
}

/* ---- For each replay ---- */

static bool stage_params(resident *r, gpu *g, const call *c, uint32_t *views) {
    staging_clear(&r->param_views);
    for (int i = 0; i + 1 < c->arg_count; i++) {
        const tr_arg_kind kind = arg_kind(&c->args[i]);
        const view_use use = r->signal_params >> i & 1 ? USE_SHARED : use_of_kind(kind);
        views[i] =
            kind_is_tensor(kind) ? staging_add(&r->param_views, g, &c->args[i], use) : NOT_STAGED;
        if (views[i] == NOT_CATALOGUED)
            return false;
    }
    return staging_place(&r->param_views, g);
}

/* If it has structs, the whole call goes over, so that they keep their offsets. */
static bool bind_params(resident *r, gpu *g, const call *c) {
    uint32_t views[TR_MAX_PARAMS];
    const bool has_structs = call_bytes(c) > sizeof *c + c->arg_count * sizeof *c->args;
    if (!stage_params(r, g, c, views) ||
        (has_structs && !gpu_reserve_twin(g, &r->structs, call_bytes(c))))
        return false;
    if (has_structs)
        gpu_copy(g, r->structs.device.memory, memcpy(r->structs.host.memory, c, call_bytes(c)),
                 call_bytes(c));
    for (int i = 0; i + 1 < c->arg_count; i++) {
        const call_arg *arg = &c->args[i];
        r->params[i] = arg_kind(arg) == TR_ARG_BYTES
                           ? (intptr_t)r->structs.device.memory + arg->as.bytes.offset
                           : staging_device_address(&r->param_views, arg, views[i]);
    }
    return true;
}

static launch_result launch_replay(resident *r, launcher *l, task *replay) {
    const bool resumes = r->waiting == replay;
    r->waiting = NULL;
    const bool is_bound = resumes || ((r->is_uploaded = r->is_uploaded || upload(r, l, replay)) &&
                                      bind_params(r, &l->gpu, replay->call));
    if (is_bound)
        return launcher_run(l, &(launch_order){.program = &r->program,
                                               .replay = replay,
                                               .param_views = &r->param_views,
                                               .params = r->params,
                                               .resumes = resumes});
    r->is_uploaded &= !gpu_finish(&l->gpu, NULL, NULL); /* the image is about to be reused */
    return (launch_result){.how = LAUNCH_LACKED_MEMORY};
}

bool resident_replay(launcher *l, task *replay, bool *progressed) {
    tr_graph *graph = graph_of(replay);
    resident *r = graph->on_device;
    if (task_has_failed(replay)) {
        if (r)
            r->waiting = NULL;
        return true;
    }
    if (!r)
        r = graph->on_device = calloc(1, sizeof *r);
    const launch_result result =
        r ? launch_replay(r, l, replay) : (launch_result){.how = LAUNCH_LACKED_MEMORY};
    *progressed |= result.has_run_kernels;
    for (uint32_t i = 0; r && i < result.condition_count && !r->waiting; i++)
        if (result.conditions[i].phase == TR_DEV_UNMET) {
            r->waiting = replay;
            r->first_unmet = result.conditions[i];
        }
    if (result.how == LAUNCH_LACKED_MEMORY && !task_has_failed(replay))
        report_unlaunched(
            l->rt, replay,
            r && (r->program.staging.met_unreachable || r->param_views.met_unreachable));
    if (r && result.how == LAUNCH_BROKE)
        r->is_uploaded = false;
    if (!result.any_unmet && (result.how == LAUNCH_BROKE || result.any_failed))
        task_fail(replay);
    return !result.any_unmet;
}

bool resident_describe_wait(const task *replay, message *m) {
    const resident *r = graph_of(replay)->on_device;
    if (!r || r->waiting != replay)
        return false;
    describe_unmet(r->program.steps.items[r->first_unmet.task].call, &r->first_unmet, m);
    return true;
}
