/* Ranks, their windows, and collectives. */
#include "native.h"

#include <signal.h>

/* ---- Ranks ---- */

typedef struct launch {
    PyTypeObject *type;
    /* Takes a runtime. Returns None, or whether it was interrupted and the text of its failure. */
    PyObject *function;
    _Atomic bool is_interrupted;
    unsigned long listener; /* the thread in which Ctrl-C raises KeyboardInterrupt, or 0 */
    struct sigaction pythons_action;
} launch;

/* Python runs its handlers only on the main thread, which is in the library from the end of its own
 * rank until that of the last. For that long, this handler tells the other ranks. */
static launch *_Atomic unattended; /* relaxed: sigaction orders it */

static void interrupt_unattended(int number) {
    launch *l = atomic_load_explicit(&unattended, memory_order_relaxed);
    if (l)
        atomic_store_explicit(&l->is_interrupted, true, memory_order_relaxed);
    PyErr_SetInterruptEx(number);
}

static void leave_unattended(launch *l) {
    atomic_store_explicit(&unattended, l, memory_order_relaxed);
    sigaction(SIGINT, &(struct sigaction){.sa_handler = interrupt_unattended}, &l->pythons_action);
}

static void attend(launch *l) {
    if (atomic_load_explicit(&unattended, memory_order_relaxed) != l)
        return;
    sigaction(SIGINT, &l->pythons_action, NULL);
    atomic_store_explicit(&unattended, NULL, memory_order_relaxed);
}

static tr_status run_rank(tr_runtime *rt, void *user) {
    launch *l = user;
    PyGILState_STATE state = PyGILState_Ensure();
    runtime *self = runtime_around(l->type, rt);
    if (self)
        self->ranks_interrupted = &l->is_interrupted;
    PyObject *failure = self ? PyObject_CallOneArg(l->function, (PyObject *)self) : NULL;
    int is_interrupted = true;
    const char *text = "the rank was interrupted";
    if (failure && failure != Py_None)
        PyArg_ParseTuple(failure, "py", &is_interrupted, &text);
    tr_status status = failure == Py_None ? TR_OK
                       : is_interrupted   ? TR_ERR_INTERRUPTED
                                          : TR_ERR_STATE;
    PyErr_Clear();
    while (self && !runtime_close(self))
        PyErr_Clear();
    if (l->listener == PyThread_get_thread_ident())
        leave_unattended(l);
    PyThreadState *thread = PyEval_SaveThread();
    if (status != TR_OK)
        tr_refuse(rt, status, "%s", text);
    if (status == TR_ERR_INTERRUPTED)
        atomic_store_explicit(&l->is_interrupted, true, memory_order_relaxed);
    if (status != TR_OK && atomic_load_explicit(&l->is_interrupted, memory_order_relaxed))
        tr_cancel(rt);
    PyEval_RestoreThread(thread);
    Py_XDECREF(failure);
    Py_XDECREF(self);
    PyGILState_Release(state);
    return status;
}

/* The function must keep the runtimes, and so their arrays, until this returns. */
PyObject *run_ranks(PyObject *Py_UNUSED(module), PyObject *args) {
    launch l = {0};
    PyObject *positional, *keywords;
    tr_options options;
    if (!PyArg_ParseTuple(args, "O!OO!O!k", &PyType_Type, &l.type, &l.function, &PyTuple_Type,
                          &positional, &PyDict_Type, &keywords, &l.listener) ||
        !parse_options(positional, keywords, &options))
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    tr_status status = tr_run_ranks(&options, run_rank, &l);
    attend(&l);
    PyEval_RestoreThread(thread);
    if (PyErr_CheckSignals() < 0)
        return NULL;
    return status == TR_OK ? Py_NewRef(Py_None) : raise_status(status, "%s", tr_error(NULL));
}

/* ---- Domains ---- */

/* Takes a tuple of (name, shape, dtype), and a tuple of ranks. */
static PyObject *domain_open(runtime *self, PyObject *args) {
    PyObject *named, *members;
    if (!PyArg_ParseTuple(args, "O!O!", &PyTuple_Type, &named, &PyTuple_Type, &members))
        return NULL;
    tr_domain_options o = {.buffer_count = (int)PyTuple_GET_SIZE(named),
                           .rank_count = (int)PyTuple_GET_SIZE(members)};
    tr_window_buffer *buffers = PyMem_Calloc((size_t)o.buffer_count, sizeof *buffers);
    int *ranks = PyMem_Calloc((size_t)o.rank_count, sizeof *ranks);
    call c;
    call_init(&c, self);
    handle *domain = buffers && ranks ? handle_new() : (handle *)PyErr_NoMemory();
    c.has_failed = !domain;
    for (int i = 0; !c.has_failed && i < o.buffer_count; i++)
        c.has_failed =
            !PyArg_ParseTuple(PyTuple_GET_ITEM(named, i), "sO&O&", &buffers[i].name, convert_shape,
                              &buffers[i].shape, convert_dtype, &buffers[i].dtype);
    for (int i = 0; !c.has_failed && i < o.rank_count; i++)
        c.has_failed = !PyArg_Parse(PyTuple_GET_ITEM(members, i), "i", &ranks[i]);
    o.buffers = buffers;
    o.ranks = o.rank_count ? ranks : NULL;
    tr_domain *opened = NULL;
    if (!domain || !call_enter(&c, CALL_LONG) || !call_leave(&c, tr_domain_open(c.rt, &o, &opened)))
        Py_CLEAR(domain);
    else
        domain->pointer = opened;
    PyMem_Free(buffers);
    PyMem_Free(ranks);
    return (PyObject *)domain;
}

static PyObject *domain_buffer(runtime *self, PyObject *args) {
    PyObject *object;
    const char *name;
    if (!PyArg_ParseTuple(args, "O!s", &handle_type, &object, &name))
        return NULL;
    call c;
    call_init(&c, self);
    tr_domain *domain = call_handle(&c, object);
    if (!call_enter(&c, CALL_BRIEF))
        return NULL;
    view v = {.tensor = tr_domain_buffer(domain, name), .owner = object};
    return call_leave(&c, TR_OK) ? tensor_new(&v, self) : NULL;
}

static PyObject *domain_close(runtime *self, PyObject *object) {
    call c;
    call_init(&c, self);
    tr_domain *domain = call_handle(&c, object);
    if (!call_enter(&c, CALL_BRIEF))
        return NULL;
    call_take_gil(&c);
    ((handle *)object)->gone = "the domain is closed, which ended the scope of its windows";
    for (Py_ssize_t i = 0; i < PyList_GET_SIZE(self->graphs); i++) {
        handle *graph = (handle *)PyList_GET_ITEM(self->graphs, i);
        if (keeper_find(&graph->kept, object))
            graph->gone = "the graph uses a domain that is closed";
    }
    call_drop_gil(&c);
    tr_domain_close(c.rt, domain);
    return call_return(&c, TR_OK);
}

/* ---- Collectives ---- */

/* Begins a call with the keyword `domain`, which is None or a Domain. */
static tr_domain *begin_in_domain(call *c, runtime *self, PyObject *domain) {
    call_init(c, self);
    PyObject *object = domain == Py_None ? Py_NewRef(domain)
                                         : PyObject_CallMethod(domain, "_handle_in", "O", self);
    c->has_failed = !object;
    tr_domain *pointer = call_handle(c, object);
    Py_XDECREF(object);
    return pointer;
}

static int convert_reduction(PyObject *name, void *reduction) {
    static const char *const names[] = {[TR_SUM] = "sum", [TR_MAX] = "max", [TR_MIN] = "min", NULL};
    int choice = choice_of(name, names, "reduction");
    *(tr_reduction *)reduction = (tr_reduction)choice;
    return choice >= 0;
}

static int convert_form(PyObject *name, void *form) {
    static const char *const names[] = {[TR_BY_SIZE] = "by_size",
                                        [TR_FOR_LATENCY] = "latency",
                                        [TR_FOR_BANDWIDTH] = "bandwidth",
                                        NULL};
    int choice = choice_of(name, names, "form");
    *(tr_allreduce_form *)form = (tr_allreduce_form)choice;
    return choice >= 0;
}

/* What the collectives with an output and an input have in common. */
typedef struct exchange {
    call call;
    PyObject *out_array, *in_array, *domain_object, *counts_array;
    tr_domain *domain;
    const tr_tensor *out, *in, *counts;
} exchange;

static bool exchange_enter(exchange *e, runtime *self) {
    e->domain = begin_in_domain(&e->call, self, e->domain_object ? e->domain_object : Py_None);
    e->out = call_view(&e->call, e->out_array, TR_ARG_OUT);
    e->in = call_view(&e->call, e->in_array, TR_ARG_IN);
    e->counts = call_optional(&e->call, e->counts_array);
    return call_enter(&e->call, CALL_LONG);
}

static PyObject *allreduce(runtime *self, PyObject *args, PyObject *keywords) {
    static char *names[] = {"out", "source", "reduction", "form", "domain", NULL};
    exchange e = {0};
    tr_collective_options o = {0};
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "OO|$O&O&O:allreduce", names, &e.out_array,
                                     &e.in_array, convert_reduction, &o.reduction, convert_form,
                                     &o.form, &e.domain_object) ||
        !exchange_enter(&e, self))
        return NULL;
    return call_return(&e.call, tr_allreduce_at(e.call.rt, e.domain, e.out, e.in, &o, e.call.site));
}

static PyObject *reduce_scatter(runtime *self, PyObject *args, PyObject *keywords) {
    static char *names[] = {"out", "source", "reduction", "domain", NULL};
    exchange e = {0};
    tr_collective_options o = {0};
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "OO|$O&O:reduce_scatter", names, &e.out_array,
                                     &e.in_array, convert_reduction, &o.reduction,
                                     &e.domain_object) ||
        !exchange_enter(&e, self))
        return NULL;
    return call_return(&e.call,
                       tr_reduce_scatter_at(e.call.rt, e.domain, e.out, e.in, &o, e.call.site));
}

static PyObject *allgather(runtime *self, PyObject *args, PyObject *keywords) {
    static char *names[] = {"out", "source", "domain", NULL};
    exchange e = {0};
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "OO|$O:allgather", names, &e.out_array,
                                     &e.in_array, &e.domain_object) ||
        !exchange_enter(&e, self))
        return NULL;
    return call_return(&e.call, tr_allgather_at(e.call.rt, e.domain, e.out, e.in, e.call.site));
}

static PyObject *all_to_all(runtime *self, PyObject *args, PyObject *keywords) {
    static char *names[] = {"out", "source", "counts", "domain", NULL};
    exchange e = {0};
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "OO|$OO:all_to_all", names, &e.out_array,
                                     &e.in_array, &e.counts_array, &e.domain_object) ||
        !exchange_enter(&e, self))
        return NULL;
    return call_return(&e.call,
                       tr_all_to_all_at(e.call.rt, e.domain, e.out, e.in, e.counts, e.call.site));
}

static PyObject *broadcast(runtime *self, PyObject *args, PyObject *keywords) {
    static char *names[] = {"data", "root", "domain", NULL};
    PyObject *array, *object = Py_None;
    int root = 0;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "O|i$O:broadcast", names, &array, &root,
                                     &object) ||
        !runtime_check_open(self))
        return NULL;
    tr_arg_kind access = tr_rank(self->rt) == root ? TR_ARG_IN : TR_ARG_OUT;
    call c;
    tr_domain *domain = begin_in_domain(&c, self, object);
    const tr_tensor *data = call_view(&c, array, access);
    if (!call_enter(&c, CALL_LONG))
        return NULL;
    return call_return(&c, tr_broadcast_at(c.rt, domain, data, root, c.site));
}

static PyObject *barrier(runtime *self, PyObject *args, PyObject *keywords) {
    static char *names[] = {"domain", NULL};
    PyObject *object = Py_None;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "|$O:barrier", names, &object))
        return NULL;
    call c;
    tr_domain *domain = begin_in_domain(&c, self, object);
    if (!call_enter(&c, CALL_LONG))
        return NULL;
    return call_return(&c, tr_rank_barrier_at(c.rt, domain, c.site));
}

PyMethodDef rank_methods[] = {
    {"allreduce", METHOD(allreduce), TAKES_KEYWORDS,
     "allreduce($self, out, source, *, reduction='sum', form='by_size', domain=None)\n--\n\n"
     "Every rank gets the reduction of all sources."},
    {"reduce_scatter", METHOD(reduce_scatter), TAKES_KEYWORDS,
     "reduce_scatter($self, out, source, *, reduction='sum', domain=None)\n--\n\n"
     "Each rank gets the next share of the reduction, as long as its `out`."},
    {"allgather", METHOD(allgather), TAKES_KEYWORDS,
     "allgather($self, out, source, *, domain=None)\n--\n\n"
     "Every rank gets all sources, one after another."},
    {"all_to_all", METHOD(all_to_all), TAKES_KEYWORDS,
     "all_to_all($self, out, source, *, counts=None, domain=None)\n--\n\n"
     "Each rank sends a share of its source's first dimension to each."},
    {"broadcast", METHOD(broadcast), TAKES_KEYWORDS,
     "broadcast($self, data, root=0, *, domain=None)\n--\n\nEvery rank gets the root's data."},
    {"barrier", METHOD(barrier), TAKES_KEYWORDS,
     "barrier($self, *, domain=None)\n--\n\nLater tasks follow the earlier ones of every rank."},
    {"_domain_open", METHOD(domain_open), METH_VARARGS, NULL},
    {"_domain_buffer", METHOD(domain_buffer), METH_VARARGS, NULL},
    {"_domain_close", METHOD(domain_close), METH_O, NULL},
    {0}};
