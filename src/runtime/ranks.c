/* tr_run_ranks: a thread for each rank of this process, and one verdict from them all. */
#include "comm/launch.h"
#include "graph/recording.h"
#include "runtime/runtime.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tilerun/ranks.h>

typedef struct run {
    tr_rank_function *fn;
    void *user;
    bool is_called_off;        /* before any rank began; the bells order it */
    first_error cause, effect; /* the first error of a rank's own, and the first TR_ERR_PEER */
} run;

typedef struct rank_thread {
    run *run;
    tr_runtime *rt;
    pthread_t thread;
    bell start;
} rank_thread;

/* As a message about one of its kernels does. */
static bool names_rank(const char *text, int rank) {
    char label[32];
    snprintf(label, sizeof label, "(rank %d, ", rank);
    return strstr(text, label) != NULL;
}

static void note_failure(run *r, tr_runtime *rt, tr_status status, const char *text) {
    first_error *kept = status == TR_ERR_PEER ? &r->effect : &r->cause;
    if (rt->world->size == 1 || status == TR_ERR_PEER || status == TR_ERR_HANG ||
        names_rank(text, rt->rank))
        error_report(kept, status, "%s", text);
    else
        error_report(kept, status, "rank %d: %s", rt->rank, text);
    world_fail_rank(rt, status, text);
}

/* The function has usually passed on the status of a call, whose message the runtime still has. */
static void note_returned(run *r, tr_runtime *rt, tr_status status) {
    tr_status sticks = error_status(&rt->error);
    message m = {0};
    if (sticks == TR_OK && rt->returned == status)
        message_add(&m, "%s", rt->returned_message.text);
    else if (sticks == TR_OK)
        message_add(&m, "its function returned status %d", (int)status);
    note_failure(r, rt, sticks ? sticks : status, sticks ? rt->error.message.text : m.text);
}

static void run_rank(run *r, tr_runtime *rt) {
    platform *p = rt->platform;
    if (p->rank_begins)
        p->rank_begins(p);
    tr_status status = r->fn(rt, r->user);
    if (rt->recorder)
        recorder_discard(rt);
    if (status == TR_OK)
        status = tr_wait(rt);
    if (status == TR_OK)
        status = tr_profile_finish(rt);
    if (status != TR_OK) {
        note_returned(r, rt, status);
        if (rt->gave_up != TR_OK)
            tr_cancel(rt);
        graph_wait_to_the_end(rt);
    }
    stall_note_rank_ended(rt);
    if (p->rank_ends)
        p->rank_ends(p);
}

static void *rank_main(void *rank_pointer) {
    rank_thread *rank = rank_pointer;
    bell_wait(&rank->start, FOREVER);
    if (!rank->run->is_called_off)
        run_rank(rank->run, rank->rt);
    return NULL;
}

/* Rank 0 has the caller's thread. No rank begins unless all can. */
static void run_threads(run *r, world *w) {
    rank_thread *ranks = calloc((size_t)w->count, sizeof *ranks);
    int started = 1, error = ranks ? 0 : ENOMEM;
    while (started < w->count && error == 0) {
        ranks[started] = (rank_thread){.run = r, .rt = w->runtimes[started]};
        error = pthread_create(&ranks[started].thread, NULL, rank_main, &ranks[started]);
        started += error == 0;
    }
    r->is_called_off = error != 0;
    for (int i = 1; i < started; i++)
        bell_ring(&ranks[i].start);
    if (error == 0)
        run_rank(r, w->runtimes[0]);
    else
        error_report(&r->cause, TR_ERR_MEMORY, "cannot start %d ranks: %s", w->count,
                     strerror(error));
    for (int i = 1; i < started; i++)
        pthread_join(ranks[i].thread, NULL);
    free(ranks);
}

static tr_status run_world(world *w, tr_rank_function *fn, void *user, message *why) {
    run r = {fn, user, .cause.lock = PTHREAD_MUTEX_INITIALIZER,
             .effect.lock = PTHREAD_MUTEX_INITIALIZER};
    for (int i = 0; i < w->count; i++)
        w->runtimes[i]->is_rank = true;
    if (w->outside)
        w->outside->begin(w->outside, w);
    run_threads(&r, w);
    return error_take(error_status(&r.cause) != TR_OK ? &r.cause : &r.effect, why);
}

static tr_status run_ranks(const tr_options *options, tr_rank_function *fn, void *user,
                           message *why) {
    if (!fn) {
        message_add(why, "tr_run_ranks was given no function");
        return TR_ERR_ARGUMENT;
    }
    launch how = {.runs_ranks = true};
    tr_status status = outside_join(options, &how.outside, why);
    if (status != TR_OK)
        return status;
    world *w;
    if ((status = runtimes_open(options, how, &w, why)) == TR_OK)
        status = run_world(w, fn, user, why);
    if (how.outside && status != TR_OK && !(w && w->has_told_outside))
        how.outside->failed(how.outside, status, why->text);
    if (w)
        runtimes_close(w);
    if (how.outside)
        status = how.outside->leave(how.outside, status, why);
    if (w)
        world_destroy(w);
    return status;
}

tr_status tr_run_ranks(const tr_options *options, tr_rank_function *fn, void *user) {
    message why = {0};
    tr_status status = run_ranks(options ? options : &(tr_options){0}, fn, user, &why);
    runtime_leave_message(&why);
    return status;
}
