/* Scopes, recording and replay. */
#include "native.h"

/* Another thread's scopes wait for this one's. If it is `exclusive`, so do all its calls. */
static bool reserve(runtime *self, bool exclusive) {
    const char *site = caller_site();
    if (!runtime_check_open(self) || !turn_take(&self->scoping, self, site))
        return false;
    if (!exclusive || turn_take(&self->turn, self, site))
        return true;
    turn_give(&self->scoping);
    return false;
}

static void unreserve(runtime *self, bool exclusive) {
    PyList_SetSlice(self->scopes, self->scoping.depth, PY_SSIZE_T_MAX, NULL);
    if (exclusive)
        turn_give(&self->turn);
    turn_give(&self->scoping);
}

static PyObject *scope_begin(runtime *self, bool is_manual) {
    call c;
    call_init(&c, self);
    if (!reserve(self, is_manual))
        return NULL;
    tr_scope_kind kind = is_manual ? TR_SCOPE_MANUAL : TR_SCOPE_INFERRED;
    if (call_enter(&c, CALL_BRIEF) && call_leave(&c, tr_scope_begin_at(c.rt, kind, c.site)))
        Py_RETURN_NONE;
    unreserve(self, is_manual);
    return NULL;
}

static PyObject *scope_end(runtime *self, bool is_manual) {
    call c;
    call_init(&c, self);
    bool is_sound = !runtime_is_open(self) ||
                    (call_enter(&c, CALL_BRIEF) && call_leave(&c, tr_scope_end(c.rt)));
    unreserve(self, is_manual);
    return is_sound ? Py_NewRef(Py_None) : NULL;
}

/* A graph whose replays have not finished is left for a later call. */
static bool free_graph(runtime *self, handle *graph, bool waits) {
    call c;
    call_init(&c, self);
    if (!call_enter(&c, CALL_BRIEF))
        return false;
    call_take_gil(&c);
    graph->gone = "the graph is closed";
    const kept *use = keeper_find(&self->in_flight, (PyObject *)graph);
    call_drop_gil(&c);
    /* tr_graph_free cannot say that it gave up, so the wait comes first. */
    bool is_idle =
        !self->recording && (!use || tr_tasks_finished(c.rt, use->first, use->end, waits));
    if (is_idle) {
        tr_graph_free(c.rt, graph->pointer);
        graph->pointer = NULL;
    }
    bool is_sound = call_leave(&c, TR_OK);
    if (is_idle)
        handle_clear(graph);
    return is_sound;
}

static PyObject *graph_free(runtime *self, PyObject *args) {
    handle *graph;
    return PyArg_ParseTuple(args, "O!", &handle_type, &graph) && free_graph(self, graph, true)
               ? Py_NewRef(Py_None)
               : NULL;
}

bool free_unused_graphs(runtime *self) {
    bool is_sound = true;
    for (Py_ssize_t i = 0; is_sound && i < PyList_GET_SIZE(self->graphs) && self->rt; i++) {
        PyObject *object = PyList_GET_ITEM(self->graphs, i);
        handle *graph = (handle *)object;
        int own_references = keeper_find(&self->in_flight, object) ? 2 : 1;
        if (Py_REFCNT(object) > own_references && !graph->gone)
            continue;
        Py_INCREF(object);
        is_sound = free_graph(self, graph, false);
        /* Another thread may have changed the list meanwhile. */
        if (!graph->pointer && i < PyList_GET_SIZE(self->graphs) &&
            PyList_GET_ITEM(self->graphs, i) == object)
            PySequence_DelItem(self->graphs, i--);
        Py_DECREF(object);
    }
    return is_sound;
}

/* Returns the kinds of the parameters, as a signature for replays. */
static PyObject *record_begin(runtime *self, PyObject *const *objects, Py_ssize_t count) {
    handle *graph = free_unused_graphs(self) ? handle_new() : NULL;
    if (!graph || !reserve(self, true)) {
        Py_XDECREF(graph);
        return NULL;
    }
    tr_arg params[TR_MAX_ARGS];
    call c;
    call_init(&c, self);
    call_arguments(&c, objects, count, Py_None, params);
    /* Were a parameter's memory reused during the recording, its new use would move with it. */
    c.keeper = &graph->kept;
    if (!call_enter(&c, CALL_BRIEF) || !call_leave(&c, tr_record_begin(c.rt, params, (int)count))) {
        unreserve(self, true);
        Py_DECREF(graph);
        return NULL;
    }
    self->recording = graph;
    for (int i = 0; i < TR_MAX_PARAMS; i++)
        self->recorded_inputs[i] =
            i < count && params[i].kind == TR_ARG_IN ? *params[i].as.tensor : (tr_tensor){0};
    char kinds[TR_MAX_ARGS];
    for (Py_ssize_t i = 0; i < count; i++)
        kinds[i] = (char)params[i].kind;
    return PyBytes_FromStringAndSize(kinds, count);
}

static PyObject *record_end(runtime *self) {
    handle *graph = NULL;
    call c;
    call_init(&c, self);
    if (call_enter(&c, CALL_LONG)) {
        tr_graph *recorded = NULL;
        tr_status status = tr_record_end(c.rt, &recorded);
        call_take_gil(&c);
        graph = self->recording;
        self->recording = NULL;
        if (graph)
            graph->pointer = recorded;
        if (!call_leave(&c, status) || !graph || PyList_Append(self->graphs, (PyObject *)graph) < 0)
            Py_CLEAR(graph);
    }
    unreserve(self, true);
    return (PyObject *)graph;
}

/* Takes the graph, its signature and a tuple of parameters. */
static PyObject *replay(runtime *self, PyObject *args) {
    PyObject *object, *signature, *objects;
    if (!PyArg_ParseTuple(args, "OSO!", &object, &signature, &PyTuple_Type, &objects))
        return NULL;
    tr_arg params[TR_MAX_ARGS];
    Py_ssize_t count = PyTuple_GET_SIZE(objects);
    call c;
    call_init(&c, self);
    tr_graph *graph = call_handle(&c, object);
    c.exposed_inputs = graph ? ((handle *)object)->exposed_inputs : 0;
    call_arguments(&c, PySequence_Fast_ITEMS(objects), count, signature, params);
    if (!call_enter(&c, CALL_BRIEF))
        return NULL;
    return call_return(&c, tr_replay_at(c.rt, graph, params, (int)count, c.site));
}

/* ---- `with` blocks: in C, since Ctrl-C can land between any two lines of Python ---- */

typedef struct block {
    PyObject ob_base;
    runtime *runtime;
    PyObject *graph, *params; /* a Graph to fill in and a tuple; NULL for a scope */
    int is_manual;
} block;

static PyObject *block_construct(PyTypeObject *type, PyObject *args,
                                 PyObject *Py_UNUSED(keywords)) {
    PyObject *owner, *graph = NULL, *params = NULL;
    int is_manual;
    if (!PyArg_ParseTuple(args, "O!p|OO!", &runtime_type, &owner, &is_manual, &graph, &PyTuple_Type,
                          &params))
        return NULL;
    block *self = PyObject_New(block, type);
    if (self)
        *self = (block){self->ob_base, (runtime *)Py_NewRef(owner), Py_XNewRef(graph),
                        Py_XNewRef(params), is_manual};
    return (PyObject *)self;
}

static void block_destroy(block *self) {
    Py_XDECREF(self->params);
    Py_XDECREF(self->graph);
    Py_DECREF(self->runtime);
    PyObject_Free(self);
}

static bool give_to_graph(const block *self, const char *attribute, PyObject *value) {
    bool is_set = value && PyObject_SetAttrString(self->graph, attribute, value) == 0;
    Py_XDECREF(value);
    return is_set;
}

static PyObject *block_enter(block *self, PyObject *Py_UNUSED(args)) {
    if (!self->params)
        return scope_begin(self->runtime, self->is_manual);
    PyObject *signature = record_begin(self->runtime, PySequence_Fast_ITEMS(self->params),
                                       PyTuple_GET_SIZE(self->params));
    return give_to_graph(self, "_signature", signature) ? Py_NewRef(self->graph) : NULL;
}

static PyObject *block_exit(block *self, PyObject *const *args, Py_ssize_t count) {
    if (!self->params)
        return scope_end(self->runtime, self->is_manual);
    PyObject *recorded = record_end(self->runtime);
    if (count == 0 || args[0] == Py_None)
        return give_to_graph(self, "_handle", recorded) ? Py_NewRef(Py_None) : NULL;
    Py_XDECREF(recorded);
    /* A refusal is the exception at hand over again. An earlier task's failure is news. */
    const tr_status refusals[] = {TR_ERR_ARGUMENT, TR_ERR_SCOPE, TR_ERR_STATE, TR_ERR_MEMORY};
    for (int i = 0; i < COUNT_OF(refusals); i++)
        clear_status(refusals[i]);
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

static PyMethodDef block_methods[] = {{"__enter__", METHOD(block_enter), METH_NOARGS, NULL},
                                      {"__exit__", METHOD(block_exit), METH_FASTCALL, NULL},
                                      {0}};

PyTypeObject block_type = {
    TYPE_NAMED("Block"),         .tp_basicsize = sizeof(block),
    .tp_new = block_construct,   .tp_dealloc = (destructor)block_destroy,
    .tp_methods = block_methods,
};

PyMethodDef graph_methods[] = {{"_replay", METHOD(replay), METH_VARARGS, NULL},
                               {"_graph_free", METHOD(graph_free), METH_VARARGS, NULL},
                               {0}};
