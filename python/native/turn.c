/* The GIL guards the fields, so taking a free turn costs no atomic. */
#include "native.h"

bool turn_init(turn *t) {
    t->offer = PyThread_allocate_lock();
    return t->offer && PyThread_acquire_lock(t->offer, NOWAIT_LOCK);
}

void turn_destroy(turn *t) {
    if (t->offer)
        PyThread_free_lock(t->offer);
}

static bool await_offer(turn *t) {
    PyLockStatus status;
    t->waiters++;
    do {
        PyThreadState *thread = PyEval_SaveThread();
        status = PyThread_acquire_lock_timed(t->offer, -1, true);
        PyEval_RestoreThread(thread);
    } while (status != PY_LOCK_ACQUIRED && PyErr_CheckSignals() == 0);
    t->waiters--;
    /* An offer that nobody is left to take is withdrawn. */
    if (status == PY_LOCK_ACQUIRED ||
        (t->waiters == 0 && PyThread_acquire_lock(t->offer, NOWAIT_LOCK)))
        t->is_offered = false;
    return status == PY_LOCK_ACQUIRED;
}

bool turn_take(turn *t) {
    unsigned long me = PyThread_get_thread_ident();
    if ((t->is_offered || (t->depth > 0 && t->thread != me)) && !await_offer(t))
        return false;
    t->thread = me;
    t->depth++;
    return true;
}

void turn_give(turn *t) {
    if (--t->depth == 0 && t->waiters > 0) {
        t->is_offered = true;
        PyThread_release_lock(t->offer);
    }
}
