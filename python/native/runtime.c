/* The base of tilerun.Runtime: opening, closing, waiting, and tensors. */
#include "native.h"

#include <structmember.h>

/* ---- Handles ---- */

void handle_clear(handle *self) {
    keeper_clear(&self->kept);
    Py_CLEAR(self->gpu_arrays);
}

static void handle_destroy(handle *self) {
    handle_clear(self);
    PyObject_Free(self);
}

PyTypeObject handle_type = {
    TYPE_NAMED("Handle"),
    .tp_basicsize = sizeof(handle),
    .tp_dealloc = (destructor)handle_destroy,
};

handle *handle_new(void) { return (handle *)PyType_GenericAlloc(&handle_type, 0); }

/* ---- Opening and closing ---- */

static int convert_size(PyObject *object, void *size) {
    PyObject *number = PyNumber_Index(object);
    *(size_t *)size = number ? PyLong_AsSize_t(number) : 0;
    Py_XDECREF(number);
    return !PyErr_Occurred();
}

/* The options point at the arguments' text. */
bool parse_options(PyObject *args, PyObject *keywords, tr_options *o) {
    static char *names[] = {
        "platform",    "threads",        "task_window", "heap_bytes",   "memory_limit",
        "stack_bytes", "timeout_ms",     "seed",        "clusters",     "unchecked",
        "ranks",       "communicator",   "swimlane",    "counters",     "dump",
        "output",      "buffer_records", "may_drop",    "device_table", "device_limit_ms",
        NULL};
    *o = (tr_options){.on_wait = call_on_wait};
    tr_profile_options *p = &o->profile;
    int unchecked = 0, may_drop = 0;
    size_t communicator = 0, table = 0;
    bool is_sound = PyArg_ParseTupleAndKeywords(
        args, keywords, "|z$iiO&O&O&iO&ipiO&iizyipO&i:Runtime", names, &o->platform, &o->threads,
        &o->task_window, convert_size, &o->heap_bytes, convert_size, &o->memory_limit, convert_size,
        &o->stack_bytes, &o->timeout_ms, convert_size, &o->seed, &o->clusters, &unchecked,
        &o->ranks, convert_size, &communicator, &p->swimlane, &p->counters, &p->dump, &p->output,
        &p->buffer_records, &may_drop, convert_size, &table, &o->device_limit_ms);
    o->unchecked = unchecked;
    o->communicator = (const void *)communicator;
    o->device_table = (const tr_dev_table *)table;
    p->may_drop = may_drop;
    return is_sound;
}

static void attach(runtime *self, tr_runtime *rt) {
    self->rt = rt;
    self->was_opened = true;
    self->forks = process_forks;
    self->is_simulated = strstr(tr_get_stats(rt).platform, "sim") != NULL;
    self->has_gpu = strcmp(tr_get_stats(rt).platform, "cuda") == 0;
}

static PyObject *construct(PyTypeObject *type, PyObject *Py_UNUSED(args),
                           PyObject *Py_UNUSED(keywords)) {
    runtime *self = (runtime *)type->tp_alloc(type, 0);
    if (!self || (turn_init(&self->turn) && turn_init(&self->scoping) &&
                  (self->graphs = PyList_New(0)) && (self->scopes = PyList_New(0))))
        return (PyObject *)self;
    Py_DECREF(self);
    return PyErr_NoMemory();
}

runtime *runtime_around(PyTypeObject *type, tr_runtime *rt) {
    runtime *self = (runtime *)construct(type, NULL, NULL);
    if (self) {
        attach(self, rt);
        self->is_rank = true;
    }
    return self;
}

static PyObject *open_runtime(runtime *self, PyObject *args, PyObject *keywords) {
    tr_options options;
    tr_runtime *rt;
    if (self->was_opened)
        return raise_status(TR_ERR_STATE, "a runtime opens only once");
    if (!parse_options(args, keywords, &options))
        return NULL;
    tr_status status = tr_open(&options, &rt);
    if (status != TR_OK)
        return raise_status(status, "%s", tr_error(NULL));
    attach(self, rt);
    Py_RETURN_NONE;
}

bool runtime_is_open(const runtime *self) { return self->rt && self->forks == process_forks; }

bool runtime_check_open(const runtime *self) {
    if (!runtime_is_open(self))
        raise_status(TR_ERR_STATE, self->rt ? "the runtime's threads stayed behind in the parent "
                                              "process; open another runtime after a fork"
                                            : "the runtime is closed");
    return runtime_is_open(self);
}

static void release_memory(runtime *self) {
    keeper_clear(&self->in_flight);
    keeper_clear(&self->until_close);
    Py_CLEAR(self->recording);
    for (Py_ssize_t i = 0; self->graphs && i < PyList_GET_SIZE(self->graphs); i++)
        handle_clear((handle *)PyList_GET_ITEM(self->graphs, i));
}

bool runtime_close(runtime *self) {
    call c;
    call_init(&c, self);
    c.is_deaf = true;
    if (!call_enter(&c, CALL_BRIEF)) {
        if (!runtime_is_open(self)) /* already */
            PyErr_Clear();
        return !runtime_is_open(self);
    }
    call_take_gil(&c);
    self->rt = NULL;
    call_drop_gil(&c);
    if (!self->is_rank)
        tr_close(c.rt);
    call_leave(&c, TR_OK);
    if (!self->is_rank) /* whose tasks may go on until tr_run_ranks has closed it */
        release_memory(self);
    return true;
}

static PyObject *close_runtime(runtime *self, PyObject *Py_UNUSED(args)) {
    return runtime_close(self) ? Py_NewRef(Py_None) : NULL;
}

static void destroy(runtime *self) {
    if (!self->rt) { /* otherwise tasks may still run, until the process ends */
        release_memory(self);
        Py_XDECREF(self->graphs);
        Py_XDECREF(self->scopes);
        turn_destroy(&self->turn);
        turn_destroy(&self->scoping);
    }
    Py_TYPE(self)->tp_free(self);
}

/* ---- Waiting ---- */

static PyObject *wait_for_all(call *c) {
    runtime *self = c->self;
    if (!call_enter(c, CALL_LONG))
        return NULL;
    tr_status status = tr_wait(c->rt);
    call_take_gil(c);
    keeper done = {0};
    if (status == TR_OK ||
        (!self->recording && tr_tasks_finished(c->rt, 0, tr_next_task(c->rt), false))) {
        done = self->in_flight;
        self->in_flight = (keeper){0};
        self->gave_up = false;
    }
    bool is_sound = call_leave(c, status);
    keeper_clear(&done);
    return is_sound && free_unused_graphs(self) ? Py_NewRef(Py_None) : NULL;
}

static PyObject *wait_for(runtime *self, PyObject *const *args, Py_ssize_t count) {
    if (count > 1)
        return PyErr_Format(PyExc_TypeError, "wait() takes at most one argument");
    call c;
    call_init(&c, self);
    if (count == 0 || args[0] == Py_None)
        return wait_for_all(&c);
    tr_arg arg = {0};
    call_arguments(&c, args, 1, Py_None, &arg);
    if (!call_enter(&c, CALL_LONG))
        return NULL;
    return call_return(&c, arg.kind == TR_ARG_I64 ? tr_wait_task(c.rt, (tr_task_id)arg.as.i64)
                                                  : tr_wait_for(c.rt, arg));
}

static PyObject *cancel(runtime *self, PyObject *Py_UNUSED(args)) {
    call c;
    call_init(&c, self);
    if (!call_enter(&c, CALL_BRIEF))
        return NULL;
    tr_cancel(c.rt);
    return call_return(&c, TR_OK);
}

static PyObject *finish_profile(runtime *self, PyObject *Py_UNUSED(args)) {
    call c;
    call_init(&c, self);
    return call_enter(&c, CALL_LONG) ? call_return(&c, tr_profile_finish(c.rt)) : NULL;
}

/* The library checks scopes in every call that takes a tensor, but tr_raise takes a pointer. */
static bool note_scope(runtime *self, uint64_t scope) {
    PyObject *number = PyLong_FromUnsignedLongLong(scope);
    bool is_sound = number != NULL;
    while (is_sound && PyList_GET_SIZE(self->scopes) <= self->scoping.depth)
        is_sound = PyList_Append(self->scopes, Py_False /* 0 */) == 0;
    if (is_sound)
        PyList_SetItem(self->scopes, self->scoping.depth, Py_NewRef(number));
    Py_XDECREF(number);
    return is_sound;
}

static bool check_scope(const runtime *self, const view *v) {
    bool is_usable = v->owner != NULL;
    for (Py_ssize_t i = 0; i < PyList_GET_SIZE(self->scopes); i++)
        is_usable |= PyLong_AsUnsignedLongLong(PyList_GET_ITEM(self->scopes, i)) == v->tensor.scope;
    if (!is_usable)
        raise_status(TR_ERR_SCOPE, "the signal's scope has ended");
    return is_usable;
}

/* It takes no turn, so that it can end another thread's wait. The GIL holds off a close. */
static PyObject *notify(runtime *self, PyObject *args, PyObject *keywords) {
    static char *names[] = {"signal", "value", "add", NULL};
    PyObject *array;
    int value, adds = 0;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "Oi|$p:notify", names, &array, &value, &adds))
        return NULL;
    call c;
    call_init(&c, self);
    const tr_tensor *signal = call_view(&c, array, TR_ARG_NODEP);
    if (!c.has_failed && (signal->dtype != TR_I32 || tr_element_count(signal) != 1))
        raise_status(TR_ERR_ARGUMENT, "a signal is a view of one int32");
    else if (!c.has_failed && runtime_check_open(self) && call_check_handles(&c) &&
             check_scope(self, c.views))
        tr_raise(self->rt, signal->data, adds ? TR_ADD : TR_SET, value);
    call_release_views(&c);
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

/* ---- Tensors ---- */

static PyObject *new_tensor(runtime *self, PyObject *args, PyObject *keywords) {
    static char *names[] = {"shape", "dtype", NULL};
    tr_shape shape;
    tr_dtype dtype = TR_F32;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "O&|O&:new", names, convert_shape, &shape,
                                     convert_dtype, &dtype))
        return NULL;
    view v = {.tensor = tr_wrap(self, dtype, shape)}; /* any pointer will do to check the shape */
    call c;
    call_init(&c, self);
    if (!check_valid(&v.tensor) || !call_enter(&c, CALL_BRIEF))
        return NULL;
    v.tensor = tr_new(c.rt, dtype, shape);
    tr_status status = tr_valid(&v.tensor, NULL, 0) ? TR_OK : TR_ERR_MEMORY;
    return call_leave(&c, status) && note_scope(self, v.tensor.scope) ? tensor_new(&v, self) : NULL;
}

static PyObject *read_tensor(runtime *self, PyObject *array) {
    call c;
    call_init(&c, self);
    const tr_tensor *t = call_view(&c, array, TR_ARG_IN);
    PyObject *copy =
        c.has_failed ? NULL : PyArray_SimpleNewFromDescr(t->rank, t->shape, numpy_dtype(t->dtype));
    void *to = copy ? PyArray_DATA((PyArrayObject *)copy) : NULL;
    c.has_failed = !copy;
    if (!call_enter(&c, CALL_LONG) || !call_leave(&c, tr_read(c.rt, t, to)))
        Py_CLEAR(copy);
    return copy;
}

/* Tasks may still be writing the values, if they are a tensor. NumPy makes sense of any others. */
static PyObject *read_values(runtime *self, PyObject *values) {
    if (Py_IS_TYPE(values, &tensor_type) && ((tensor *)values)->runtime)
        return read_tensor(((tensor *)values)->runtime, values);
    view v;
    if (!view_of(values, false, &self->in_flight, &v)) {
        PyErr_Clear();
        return Py_NewRef(values);
    }
    Py_XDECREF(v.owner);
    return read_tensor(self, values);
}

static PyObject *write_tensor(runtime *self, PyObject *args) {
    PyObject *array, *values;
    if (!PyArg_ParseTuple(args, "OO:write", &array, &values))
        return NULL;
    if (!(values = read_values(self, values)))
        return NULL;
    call c;
    call_init(&c, self);
    const tr_tensor *t = call_view(&c, array, TR_ARG_OUT);
    PyArrayObject *dense =
        c.has_failed
            ? NULL
            : (PyArrayObject *)PyArray_SimpleNewFromDescr(t->rank, t->shape, numpy_dtype(t->dtype));
    const void *from = dense ? PyArray_DATA(dense) : NULL;
    c.has_failed = !dense || PyArray_CopyObject(dense, values) < 0;
    PyObject *result = call_enter(&c, CALL_LONG) ? call_return(&c, tr_write(c.rt, t, from)) : NULL;
    Py_XDECREF(dense);
    Py_DECREF(values);
    return result;
}

/* ---- The user's own C ---- */

/* Calls function(address of the runtime), which uses the tagged tensors. */
static PyObject *call_foreign(runtime *self, PyObject *args) {
    PyObject *function, *tags;
    int returns_status, keeps;
    if (!PyArg_ParseTuple(args, "OO!pp", &function, &PyTuple_Type, &tags, &returns_status, &keeps))
        return NULL;
    call c;
    call_init(&c, self);
    c.keeper = keeps ? &self->until_close : NULL;
    if (!(c.views = PyMem_Calloc((size_t)PyTuple_GET_SIZE(tags), sizeof *c.views)))
        return PyErr_NoMemory();
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(tags); i++)
        call_arguments(&c, &PyTuple_GET_ITEM(tags, i), 1, Py_None, &(tr_arg){0});
    PyObject *result = NULL;
    if (call_enter(&c, CALL_FOREIGN)) {
        result = PyObject_CallFunction(function, "N", PyLong_FromVoidPtr(c.rt));
        if (!call_leave(&c, result && returns_status ? (tr_status)PyLong_AsLong(result) : TR_OK))
            Py_CLEAR(result);
    }
    PyMem_Free(c.views);
    return result;
}

/* ---- Figures ---- */

static PyObject *get_stats(runtime *self, void *Py_UNUSED(closure)) {
    call c;
    call_init(&c, self);
    if (!call_enter(&c, CALL_BRIEF))
        return NULL;
    tr_stats s = tr_get_stats(c.rt);
    return call_leave(&c, TR_OK) ? Py_BuildValue("siiKnL", s.platform, s.threads, s.task_window,
                                                 (unsigned long long)s.tasks,
                                                 (Py_ssize_t)s.heap_bytes, (long long)s.modelled_ns)
                                 : NULL;
}

static PyObject *get_summary(runtime *self, void *Py_UNUSED(closure)) {
    call c;
    call_init(&c, self);
    if (!call_enter(&c, CALL_BRIEF))
        return NULL;
    const char *summary = tr_summary(c.rt);
    call_take_gil(&c);
    PyObject *text = PyUnicode_FromFormat("%s", summary);
    if (!call_leave(&c, TR_OK))
        Py_CLEAR(text);
    return text;
}

static PyObject *get_closed(runtime *self, void *Py_UNUSED(closure)) {
    return PyBool_FromLong(!runtime_is_open(self));
}

static PyObject *get_rank(runtime *self, void *Py_UNUSED(closure)) {
    return runtime_check_open(self) ? PyLong_FromLong(tr_rank(self->rt)) : NULL;
}

static PyObject *get_rank_count(runtime *self, void *Py_UNUSED(closure)) {
    return runtime_check_open(self) ? PyLong_FromLong(tr_rank_count(self->rt)) : NULL;
}

static PyMethodDef methods[] = {
    {"submit", METHOD(runtime_submit), METH_FASTCALL | METH_KEYWORDS,
     "submit($self, kernel, /, *args, blocks=1, after=None, when=None, sync_start=False, "
     "early_dispatch=False)\n--\n\nSubmits a task, and returns its id."},
    {"wait", METHOD(wait_for), METH_FASTCALL,
     "wait($self, what=None, /)\n--\n\nWaits for all tasks, for one id, or until the caller may "
     "use a tensor as In(t) or Out(t) says."},
    {"cancel", METHOD(cancel), METH_NOARGS,
     "cancel($self, /)\n--\n\nUntil the next wait(), tasks that have not started do not run."},
    {"notify", METHOD(notify), TAKES_KEYWORDS,
     "notify($self, signal, value, *, add=False)\n--\n\nSets or adds to a signal, from any "
     "thread."},
    {"new", METHOD(new_tensor), TAKES_KEYWORDS,
     "new($self, shape, dtype='f32')\n--\n\nAn uninitialised tensor that lasts as its scope does."},
    {"read", METHOD(read_tensor), METH_O,
     "read($self, tensor, /)\n--\n\nWaits for the tensor's writers, and returns a NumPy copy."},
    {"write", METHOD(write_tensor), METH_VARARGS,
     "write($self, tensor, values, /)\n--\n\nWaits for the tensor's users, and assigns to it."},
    {"finish_profile", METHOD(finish_profile), METH_NOARGS,
     "finish_profile($self, /)\n--\n\nWaits for all tasks, and writes the profile's files."},
    {"_open", METHOD(open_runtime), TAKES_KEYWORDS, NULL},
    {"_close", METHOD(close_runtime), METH_NOARGS, NULL},
    {"_call", METHOD(call_foreign), METH_VARARGS, NULL},
    {0}};

static PyGetSetDef properties[] = {
    {.name = "closed", .get = (getter)get_closed},
    {.name = "rank", .get = (getter)get_rank},
    {.name = "rank_count", .get = (getter)get_rank_count},
    {.name = "summary", .get = (getter)get_summary, .doc = "A simulator's account of the run."},
    {.name = "_stats", .get = (getter)get_stats},
    {0}};

static PyMemberDef members[] = {{"_gave_up", T_BOOL, offsetof(runtime, gave_up), READONLY, NULL},
                                {"_is_rank", T_BOOL, offsetof(runtime, is_rank), READONLY, NULL},
                                {0}};

PyTypeObject runtime_type = {
    TYPE_NAMED("RuntimeBase"),         .tp_basicsize = sizeof(runtime),
    .tp_flags = Py_TPFLAGS_BASETYPE,   .tp_new = construct,
    .tp_dealloc = (destructor)destroy, .tp_methods = methods,
    .tp_getset = properties,           .tp_members = members,
};
