/* Raising signals and waiting for them, as the rest of the library does it. */
#ifndef TILERUN_GRAPH_SIGNALS_H
#define TILERUN_GRAPH_SIGNALS_H

#include "graph/context.h"
#include "graph/observer.h"

static inline bool signal_is_usable(const int32_t *signal) {
    return signal && (uintptr_t)signal % alignof(int32_t) == 0;
}

/* Hands waiters to the platforms of their ranks. `from` is where the caller runs, or NULL. */
void waiters_resume(executor *from, waiter *list);

/* Writes a signal in this process's memory, from any thread, and wakes its waiters. */
void signal_update(tr_runtime *rt, executor *from, int32_t *signal, tr_update update,
                   int32_t value);

/* ---- On a kernel's fiber ---- */

static inline waiter waiter_for(const tr_ctx *k, signal_wait wait) {
    return (waiter){
        .wait = wait, .rt = k->executor->rt, .task = k->task, .call = k->call, .block = k->block};
}

/* Fails the kernel unless it may wait for this. */
void signal_check_wait(tr_ctx *k, signal_wait wait, const char *function);

/* Tells the tile layer and the observer. On a simulator, others may run meanwhile. */
void signal_announce(tr_ctx *k, const int32_t *signal, signal_use use, const char *site);

/* tr_await, but it returns false where that would abandon the kernel. The error already sticks. */
bool signal_await(tr_ctx *k, signal_wait wait);

/* Blocks until the wait is over, or nothing else can run. */
void signal_nap(tr_ctx *k, signal_wait wait);

/* Announces that a wait is over. */
void signal_note_seen(tr_ctx *k, signal_wait wait);

/* Fails a kernel whose tr_test has found nothing, for another rank's failure. */
__attribute__((noreturn)) void signal_end_poll(tr_ctx *k, const char *site, const message *cause);

/* If the kernel runs inside tr_submit, moves it to a worker. */
void signal_leave_submitter(tr_ctx *k, const char *site);

#endif
