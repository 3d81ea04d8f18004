/* What every call into the library needs: the runtime's turn, the GIL given up for waits, Ctrl-C,
 * its arrays kept alive, and its status turned into an exception. */
#include "native.h"

#include <time.h>

#define SIGNAL_CHECK_NS 20000000

static _Thread_local call *current_call;

void call_init(call *c, runtime *self) {
    c->self = self;
    c->site = caller_site();
    c->has_failed = c->is_deaf = false;
    c->keeper = NULL;
    c->exposed_inputs = 0;
    c->view_count = 0;
    c->views = c->room;
}

void call_release_views(call *c) {
    for (int i = 0; i < c->view_count; i++)
        Py_XDECREF(c->views[i].owner);
}

/* Tasks come after what the array's library has queued by now; and a graph's, by each replay. */
static bool admit_gpu_array(call *c, PyObject *array) {
    if (!runtime_check_open(c->self))
        return false;
    if (!c->self->has_gpu) {
        raise_status(TR_ERR_ARGUMENT,
                     "%s: the tensor is on a GPU, but the runtime is not; pass its .cpu(), or open "
                     "Runtime(\"cuda\")",
                     c->site);
        return false;
    }
    return follow_stream_of(array);
}

static bool note_gpu_arrays(const call *c, handle *graph) {
    for (const view *v = c->views; v < c->views + c->view_count; v++) {
        if (v->gpu_array && !graph->gpu_arrays && !(graph->gpu_arrays = PyDict_New()))
            return false;
        if (v->gpu_array &&
            !PyDict_SetDefault(graph->gpu_arrays, (PyObject *)Py_TYPE(v->gpu_array), v->gpu_array))
            return false;
    }
    return true;
}

static bool follow_streams_of(const handle *graph) {
    PyObject *arrays = PyDict_Values(graph->gpu_arrays);
    bool is_sound = arrays != NULL;
    for (Py_ssize_t i = 0; is_sound && i < PyList_GET_SIZE(arrays); i++)
        is_sound = follow_stream_of(PyList_GET_ITEM(arrays, i));
    Py_XDECREF(arrays);
    return is_sound;
}

/* NoDep lets a task write, so each replay must give a writable array for what it overlaps. */
static void expose_inputs(runtime *self, const tr_tensor *t) {
    for (int i = 0; i < TR_MAX_PARAMS; i++)
        if (self->recorded_inputs[i].dtype && tr_overlap(&self->recorded_inputs[i], t))
            self->recording->exposed_inputs |= (uint64_t)1 << i;
}

const tr_tensor *call_view(call *c, PyObject *array, tr_arg_kind access) {
    static const tr_tensor none;
    view *v = &c->views[c->view_count];
    if (c->has_failed ||
        (c->has_failed = !view_of(array, access != TR_ARG_IN, &c->self->in_flight, v)))
        return &none;
    c->view_count++;
    if (access == TR_ARG_NODEP && c->self->recording)
        expose_inputs(c->self, &v->tensor);
    const runtime *home = Py_IS_TYPE(array, &tensor_type) ? ((tensor *)array)->runtime : NULL;
    if (home && home != c->self)
        raise_status(TR_ERR_SCOPE, "%s: the tensor belongs to a scope of another runtime", c->site);
    else if (access != TR_ARG_IN && v->read_only)
        raise_status(TR_ERR_ARGUMENT, "%s: the array cannot be an output: %s", c->site,
                     v->read_only);
    else if (!v->gpu_array || admit_gpu_array(c, v->gpu_array))
        return &v->tensor;
    c->has_failed = true;
    return &none;
}

const tr_tensor *call_optional(call *c, PyObject *array) {
    return array && array != Py_None ? call_view(c, array, TR_ARG_IN) : NULL;
}

void *call_handle(call *c, PyObject *object) {
    if (c->has_failed || object == Py_None)
        return NULL;
    if (!Py_IS_TYPE(object, &handle_type)) {
        PyErr_Format(PyExc_TypeError, "expected a handle, not %s", Py_TYPE(object)->tp_name);
        c->has_failed = true;
        return NULL;
    }
    c->views[c->view_count++] = (view){.owner = Py_NewRef(object)};
    c->has_failed = ((handle *)object)->gpu_arrays && !follow_streams_of((handle *)object);
    return ((handle *)object)->pointer;
}

void call_drop_gil(call *c) {
    if (c->holds_gil)
        c->thread = PyEval_SaveThread();
    c->holds_gil = false;
}

void call_take_gil(call *c) {
    if (c->thread)
        PyEval_RestoreThread(c->thread);
    c->thread = NULL;
    c->holds_gil = true;
}

bool call_on_wait(void) {
    call *c = current_call;
    if (!c)
        return false;
    call_drop_gil(c);
    if (c->is_deaf)
        return false;
    const _Atomic bool *is_interrupted = c->self->ranks_interrupted;
    if (is_interrupted && atomic_load_explicit(is_interrupted, memory_order_relaxed))
        return true;
    struct timespec clock;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &clock);
    int64_t now = (int64_t)clock.tv_sec * 1000000000 + clock.tv_nsec;
    if (c->next_signal_check == 0)
        c->next_signal_check = now + SIGNAL_CHECK_NS;
    if (!c->interruption[0] && now >= c->next_signal_check) {
        c->next_signal_check = now + SIGNAL_CHECK_NS;
        PyGILState_STATE state = PyGILState_Ensure();
        if (PyErr_CheckSignals() < 0)
            PyErr_Fetch(&c->interruption[0], &c->interruption[1], &c->interruption[2]);
        PyGILState_Release(state);
    }
    return c->interruption[0] != NULL;
}

bool call_check_handles(const call *c) {
    for (int i = 0; i < c->view_count; i++) {
        PyObject *owner = c->views[i].owner;
        if (owner && Py_IS_TYPE(owner, &handle_type) && ((handle *)owner)->gone) {
            raise_status(TR_ERR_STATE, "%s: %s", c->site, ((handle *)owner)->gone);
            return false;
        }
    }
    return true;
}

/* What may have changed while this thread waited for its turn. */
static bool is_still_allowed(call *c) {
    runtime *self = c->self;
    if (self->is_in_call) {
        raise_status(TR_ERR_STATE, "the runtime cannot be used by a signal handler or a callback "
                                   "while one of its calls is in progress");
        return false;
    }
    if (!runtime_check_open(self) || !call_check_handles(c))
        return false;
    if (self->recording && !note_gpu_arrays(c, self->recording))
        return false;
    if (!c->keeper)
        c->keeper = self->recording ? &self->recording->kept : &self->in_flight;
    return keeper_reserve(c->keeper, (size_t)c->view_count);
}

bool call_enter(call *c, call_kind kind) {
    runtime *self = c->self;
    bool has_turn =
        !c->has_failed && runtime_check_open(self) && turn_take(&self->turn, self, NULL);
    if (!has_turn || !is_still_allowed(c)) {
        if (has_turn)
            turn_give(&self->turn);
        call_release_views(c);
        return false;
    }
    self->is_in_call = true;
    self->calls++;
    c->rt = self->rt;
    c->first_task = tr_next_task(c->rt);
    c->holds_gil = kind != CALL_FOREIGN;
    c->thread = NULL;
    c->next_signal_check = 0;
    c->interruption[0] = NULL;
    c->outer = current_call;
    current_call = c;
    if (kind == CALL_LONG || self->is_simulated)
        call_drop_gil(c);
    return true;
}

/* A refusal that the program catches must not take a task's failure with it. */
static tr_status put_failure_first(tr_runtime *rt, PyObject **text) {
    const char *failure;
    tr_status status = tr_task_error(rt, &failure);
    if (status != TR_OK && *text && strcmp(failure, PyBytes_AS_STRING(*text)) != 0)
        Py_SETREF(*text, PyBytes_FromFormat("%s\nAlso: %s", failure, PyBytes_AS_STRING(*text)));
    return status;
}

/* In C an error sticks until tr_wait. An exception should be raised once, so this waits and clears
 * it, unless the tasks cannot finish yet. Then the next wait raises it again. */
static void raise_error(call *c, tr_status status) {
    call_take_gil(c);
    PyObject *text = PyBytes_FromString(tr_error(c->rt));
    if (!c->self->recording && status != TR_ERR_TIMEOUT && !c->interruption[0]) {
        call_drop_gil(c);
        bool is_idle = tr_tasks_finished(c->rt, 0, tr_next_task(c->rt), true);
        call_take_gil(c);
        tr_status failure = put_failure_first(c->rt, &text);
        call_drop_gil(c);
        tr_status first = is_idle ? tr_wait(c->rt) : TR_OK; /* whose message `text` is */
        status = failure ? failure : first ? first : status;
        call_take_gil(c);
    }
    if (text)
        raise_status(status, "%s", PyBytes_AS_STRING(text));
    Py_XDECREF(text);
}

static void sweep(call *c, keeper *done) {
    keeper *k = &c->self->in_flight;
    keeper_mark(k);
    if (c->self->is_simulated)
        call_drop_gil(c);
    keeper_settle(k, c->rt);
    call_take_gil(c);
    keeper_split(k, done);
}

bool call_leave(call *c, tr_status status) {
    runtime *self = c->self;
    keeper done = {0};
    call_take_gil(c);
    if (self->rt) {
        tr_task_id end = tr_next_task(c->rt);
        for (int i = 0; i < c->view_count; i++)
            if (c->views[i].owner)
                keeper_add(c->keeper, &c->views[i], c->first_task, end);
        self->gave_up &= end == c->first_task; /* more tasks show that the program goes on */
        if (status != TR_OK)
            raise_error(c, status);
        else if (c->view_count && c->keeper == &self->in_flight && keeper_is_due(c->keeper) &&
                 !PyErr_Occurred())
            sweep(c, &done);
    }
    if (c->interruption[0])
        PyErr_Restore(c->interruption[0], c->interruption[1], c->interruption[2]);
    self->gave_up |= c->interruption[0] || status == TR_ERR_TIMEOUT;
    current_call = c->outer;
    self->is_in_call = false;
    turn_give(&self->turn);

    /* Finalizers run only now, when they may use the runtime. */
    call_release_views(c);
    if (done.items)
        keeper_clear(&done);
    return status == TR_OK && !c->interruption[0];
}
