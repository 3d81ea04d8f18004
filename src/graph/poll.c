/* A simulator gives other cores a turn at every look. On `cpu` a kernel that keeps finding the same
 * value naps: it gives up its worker until that word is written, or nothing else can run. */
#include "graph/poll.h"

#include "graph/graph.h"
#include "graph/signals.h"

#include <tilerun/sync.h>

/* The nth nap comes after n x n times this many looks, since each may take a stall to end. */
#define LOOKS_UNTIL_NAP 64

static poll_watch *watch_of(tr_ctx *k) {
    poll_watch *w = &k->poll;
    const tr_task_id id = tr_this_task(k);
    if (w->task != id || w->call != k->call || w->block != k->block)
        *w = (poll_watch){.task = id, .call = k->call, .block = k->block};
    return w;
}

/* Returns whether this look repeats an earlier one. */
static bool note_look(poll_watch *w, const int32_t *word) {
    if (word != w->word && w->elsewhere++ < w->patience)
        return false;
    const int32_t value = signal_value(word);
    w->elsewhere = 0;
    if (word == w->word && value == w->value) {
        w->repeats++;
        return true;
    }
    if (word != w->word)
        w->patience = 2 * w->patience + 1;
    w->word = word;
    w->value = value;
    w->repeats = w->naps = 0;
    return false;
}

void tr_yield_at(tr_ctx *k, const int32_t *word, const char *site) {
    if (!signal_is_usable(word))
        tr_fail(k, "the poll at %s needs an aligned int32_t", site);
    const tr_runtime *rt = k->executor->rt;
    if (rt->world->size > rt->world->count) /* another process's window may have no memory here */
        signal_check_wait(k, (signal_wait){word, TR_EQ, 0, site}, "the poll");
    poll_watch *w = watch_of(k);
    const bool is_repeat = note_look(w, word);
    w->looks_at_news = w->repeats == 0;
    signal_announce(k, word, SIGNAL_LOOKING, site);
    w->looks_at_news = false;
    if (task_is_called_off(k->task, k->call))
        context_abandon(k);
    if (rt->ring.observer || !is_repeat ||
        w->repeats < (w->naps + 1) * (w->naps + 1) * LOOKS_UNTIL_NAP)
        return;
    w->naps++;
    const signal_wait change = {word, TR_NE, w->value, site};
    if (w->repeats < LOOKS_UNTIL_HUNG)
        signal_nap(k, change);
    else if (!signal_await(k, change))
        context_abandon(k);
}
