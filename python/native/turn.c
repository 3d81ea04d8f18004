/* The GIL guards the fields, so taking a free turn costs no atomic. */
#include "native.h"

#define PATIENCE_SECONDS 2

bool turn_init(turn *t) {
    t->offer = PyThread_allocate_lock();
    return t->offer && PyThread_acquire_lock(t->offer, NOWAIT_LOCK);
}

void turn_destroy(turn *t) {
    if (t->offer)
        PyThread_free_lock(t->offer);
}

/* Nothing shows whether the holder is slow or waits for this thread, so this only says so. */
static bool warn_of_deadlock(const turn *t) {
    return PyErr_WarnFormat(PyExc_RuntimeWarning, 1,
                            "tilerun: this thread waits for another to leave its `with` block at "
                            "%s. If that one waits for this one, neither can go on: threads take "
                            "turns at a runtime's scopes and recordings",
                            t->block_site) == 0;
}

static bool await_offer(turn *t, const runtime *self) {
    PyLockStatus status;
    bool has_warned = false, goes_on = true;
    t->waiters++;
    do {
        unsigned long calls = self->calls;
        PyThreadState *thread = PyEval_SaveThread();
        status =
            PyThread_acquire_lock_timed(t->offer, (PY_TIMEOUT_T)PATIENCE_SECONDS * 1000000, true);
        PyEval_RestoreThread(thread);
        if (status == PY_LOCK_FAILURE && !has_warned && t->block_site && self->calls == calls &&
            !self->is_in_call) {
            has_warned = true;
            goes_on = warn_of_deadlock(t);
        }
    } while (status != PY_LOCK_ACQUIRED && goes_on && PyErr_CheckSignals() == 0);
    t->waiters--;
    /* An offer that nobody is left to take is withdrawn. */
    if (status == PY_LOCK_ACQUIRED ||
        (t->waiters == 0 && PyThread_acquire_lock(t->offer, NOWAIT_LOCK)))
        t->is_offered = false;
    return status == PY_LOCK_ACQUIRED;
}

bool turn_take(turn *t, const runtime *self, const char *block_site) {
    unsigned long me = PyThread_get_thread_ident();
    if ((t->is_offered || (t->depth > 0 && t->thread != me)) && !await_offer(t, self))
        return false;
    t->thread = me;
    if (t->depth++ == 0)
        t->block_site = block_site;
    return true;
}

void turn_give(turn *t) {
    if (--t->depth > 0)
        return;
    t->block_site = NULL;
    if (t->waiters > 0) {
        t->is_offered = true;
        PyThread_release_lock(t->offer);
    }
}
