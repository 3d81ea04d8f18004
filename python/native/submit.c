/* Kernels, the tags that say how a task uses an argument, and Runtime.submit. */
#include "native.h"

#include <structmember.h>

/* ---- Kernels ---- */

typedef struct kernel {
    PyObject ob_base;
    tr_kernel kernel;
    PyObject *signature;
    tr_arg code;
} kernel;

PyObject *kernel_new(const tr_kernel *k, PyObject *signature, tr_arg code) {
    kernel *self = PyObject_New(kernel, &kernel_type);
    if (self) {
        self->kernel = *k;
        self->signature = Py_NewRef(signature);
        self->code = code;
    }
    return (PyObject *)self;
}

static PyObject *kernel_construct(PyTypeObject *Py_UNUSED(type), PyObject *args,
                                  PyObject *keywords) {
    static char *names[] = {"address", "name", "core", "manual_sync", "signature", "brief", NULL};
    static const char *const cores[] = {[TR_VECTOR] = "vector", [TR_CUBE] = "cube", NULL};
    unsigned long long address;
    PyObject *name, *core_name, *signature = Py_None;
    int manual_sync, is_brief = false;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "KUUp|S$p:Kernel", names, &address, &name,
                                     &core_name, &manual_sync, &signature, &is_brief))
        return NULL;
    int core = choice_of(core_name, cores, "core");
    const char *text = core < 0 ? NULL : lasting_text(name);
    tr_kernel k = {.name = text,
                   .fn = (void (*)(tr_ctx *))(uintptr_t)address,
                   .core = (tr_core)core,
                   .manual_sync = manual_sync,
                   .is_brief = is_brief};
    return text ? kernel_new(&k, signature, (tr_arg){0}) : NULL;
}

static void kernel_destroy(kernel *self) {
    Py_DECREF(self->signature);
    PyObject_Free(self);
}

static PyObject *kernel_describe(kernel *self) {
    return PyUnicode_FromFormat("<tilerun.Kernel %s>", self->kernel.name);
}

static PyMemberDef kernel_members[] = {
    {"name", T_STRING, offsetof(kernel, kernel.name), READONLY, NULL}, {0}};

PyTypeObject kernel_type = {
    TYPE_NAMED("Kernel"),
    .tp_doc = "A kernel of a Library, for Runtime.submit.",
    .tp_basicsize = sizeof(kernel),
    .tp_new = kernel_construct,
    .tp_dealloc = (destructor)kernel_destroy,
    .tp_repr = (reprfunc)kernel_describe,
    .tp_members = kernel_members,
};

/* ---- Tags: a type for each kind of argument that a plain value does not imply ---- */

typedef struct tag {
    PyObject ob_base;
    PyObject *value;
} tag;

PyTypeObject tag_types[TR_ARG_PARAM + 1];

static tr_arg_kind kind_of_tag(const PyObject *object) {
    const PyTypeObject *type = object->ob_type;
    return type->tp_base == &tag_type ? (tr_arg_kind)(type - tag_types) : 0;
}

static PyObject *tag_construct(PyObject *type, PyObject *const *args, size_t count,
                               PyObject *names) {
    if (PyVectorcall_NARGS(count) != 1 || names)
        return PyErr_Format(PyExc_TypeError, "%s takes one value", ((PyTypeObject *)type)->tp_name);
    tag *self = PyObject_New(tag, (PyTypeObject *)type);
    if (self)
        self->value = Py_NewRef(args[0]);
    return (PyObject *)self;
}

static void tag_destroy(tag *self) {
    Py_DECREF(self->value);
    PyObject_Free(self);
}

static PyMemberDef tag_members[] = {{"value", T_OBJECT, offsetof(tag, value), READONLY, NULL}, {0}};

PyTypeObject tag_type = {
    TYPE_NAMED("Tag"),
    .tp_basicsize = sizeof(tag),
    .tp_dealloc = (destructor)tag_destroy,
    .tp_members = tag_members,
};

bool tags_init(PyObject *module) {
    static const char *const texts[][2] = {
        [TR_ARG_IN] = {"tilerun.In", "A tensor that the task reads."},
        [TR_ARG_OUT] = {"tilerun.Out", "A tensor that the task writes."},
        [TR_ARG_INOUT] = {"tilerun.InOut", "A tensor that the task reads and writes."},
        [TR_ARG_NODEP] = {"tilerun.NoDep", "A tensor that orders nothing, such as a signal."},
        [TR_ARG_PTR] = {"tilerun.Pointer", "An address, for tr_arg_ptr. It keeps nothing alive."},
        [TR_ARG_PARAM] = {"tilerun.Param", "The recording's value parameter at this position."}};
    PyObject *kinds = Py_BuildValue("{OiOiOi}", &PyLong_Type, TR_ARG_I64, &PyFloat_Type, TR_ARG_F64,
                                    &PyBytes_Type, TR_ARG_BYTES);
    bool is_sound = kinds && PyModule_AddObjectRef(module, "kinds", kinds) == 0;
    for (int kind = 0; is_sound && kind < COUNT_OF(texts); kind++) {
        if (!texts[kind][0])
            continue;
        PyTypeObject *type = &tag_types[kind];
        *type = (PyTypeObject){TYPE_NAMED(""), .tp_doc = texts[kind][1], .tp_base = &tag_type,
                               .tp_vectorcall = tag_construct};
        type->tp_name = texts[kind][0];
        PyObject *number = PyLong_FromLong(kind);
        is_sound = number && PyModule_AddType(module, type) == 0 &&
                   PyDict_SetItem(kinds, (PyObject *)type, number) == 0;
        Py_XDECREF(number);
    }
    Py_XDECREF(kinds);
    return is_sound;
}

/* ---- Arguments ---- */

static tr_arg_kind kind_of_value(PyObject *value, Py_ssize_t position) {
    if (PyLong_Check(value) || PyArray_IsScalar(value, Integer) || PyArray_IsScalar(value, Bool))
        return TR_ARG_I64;
    if (PyBytes_Check(value))
        return TR_ARG_BYTES;
    if (PyFloat_Check(value) || PyArray_IsScalar(value, Floating))
        return TR_ARG_F64;
    PyErr_Format(PyExc_TypeError,
                 "argument %zd is a %s. Pass a number or bytes, or say how a tensor is used: "
                 "In(t), Out(t), InOut(t) or NoDep(t)",
                 position, Py_TYPE(value)->tp_name);
    return 0;
}

static tr_arg convert(call *c, PyObject *value, tr_arg_kind kind) {
    tr_arg arg = {.kind = kind};
    Py_ssize_t size = 0;
    char *bytes = NULL;
    switch (kind) {
    case TR_ARG_IN:
    case TR_ARG_OUT:
    case TR_ARG_INOUT:
    case TR_ARG_NODEP:
        return tr_arg_of(kind, call_view(c, value, kind), 0);
    case TR_ARG_I64:
    case TR_ARG_PARAM:
        arg.as.i64 =
            PyArray_IsScalar(value, Bool) ? PyObject_IsTrue(value) : PyLong_AsLongLong(value);
        break;
    case TR_ARG_F64:
        arg.as.f64 = PyFloat_AsDouble(value);
        break;
    case TR_ARG_PTR:
        arg.as.ptr = PyLong_AsVoidPtr(value);
        break;
    case TR_ARG_BYTES:
        PyBytes_AsStringAndSize(value, &bytes, &size);
        arg = tr_bytes(bytes, (size_t)size);
        break;
    }
    c->has_failed = PyErr_Occurred() != NULL;
    return arg;
}

void call_arguments(call *c, PyObject *const *objects, Py_ssize_t count, PyObject *signature,
                    tr_arg *args) {
    const char *kinds = signature == Py_None ? NULL : PyBytes_AS_STRING(signature);
    if (c->has_failed)
        return;
    if (count > TR_MAX_ARGS)
        raise_status(TR_ERR_ARGUMENT, "%s: there are %zd arguments; the limit is %d", c->site,
                     count, TR_MAX_ARGS);
    else if (kinds && count != PyBytes_GET_SIZE(signature))
        PyErr_Format(PyExc_TypeError, "%zd arguments were declared, and %zd given",
                     PyBytes_GET_SIZE(signature), count);
    c->has_failed = count > TR_MAX_ARGS || (kinds && count != PyBytes_GET_SIZE(signature));
    for (Py_ssize_t i = 0; i < count && !c->has_failed; i++) {
        tr_arg_kind kind = kind_of_tag(objects[i]);
        PyObject *value = kind ? ((tag *)objects[i])->value : objects[i];
        if (!kind)
            kind = kinds ? (tr_arg_kind)kinds[i] : kind_of_value(value, i);
        if (kind == TR_ARG_IN && kinds && kinds[i] > TR_ARG_IN && kinds[i] <= TR_ARG_NODEP) {
            raise_status(TR_ERR_ARGUMENT, "%s: argument %zd is In, but was declared as %s", c->site,
                         i, tag_types[(int)kinds[i]].tp_name);
            c->has_failed = true;
        }
        const bool is_exposed = kind == TR_ARG_IN && c->exposed_inputs >> i & 1;
        args[i] = convert(c, value, is_exposed ? TR_ARG_NODEP : kind);
        args[i].kind = kind;
    }
}

/* ---- Tasks ---- */

/* A task, and what its fields point at. */
typedef struct task_parts {
    tr_task task;
    tr_mix mix;
    tr_predicate when;
    tr_task_id *after;
} task_parts;

/* Takes a kernel, a Mix or None. Returns the kernel whose signature and code apply. */
static const kernel *set_kernel(task_parts *p, PyObject *object) {
    static const kernel none = {.signature = Py_None};
    if (Py_IS_TYPE(object, &kernel_type)) {
        p->task.kernel = &((kernel *)object)->kernel;
        return (kernel *)object;
    }
    const kernel *first = &none;
    const tr_kernel **parts[] = {&p->mix.cube, &p->mix.vector[0], &p->mix.vector[1]};
    bool is_mix = PyTuple_Check(object) && PyTuple_GET_SIZE(object) == COUNT_OF(parts);
    for (int i = 0; is_mix && i < COUNT_OF(parts); i++) {
        PyObject *part = PyTuple_GET_ITEM(object, i);
        *parts[i] = Py_IS_TYPE(part, &kernel_type) ? &((kernel *)part)->kernel : NULL;
        is_mix = *parts[i] || part == Py_None;
        if (*parts[i] && first->signature == Py_None)
            first = (kernel *)part;
    }
    p->task.mix = is_mix ? &p->mix : NULL;
    if (is_mix || object == Py_None)
        return first;
    PyErr_Format(PyExc_TypeError, "a task runs a Kernel, a Mix of them or None, not %R", object);
    return NULL;
}

static bool set_after(task_parts *p, PyObject *object) {
    PyObject *ids = PyLong_Check(object) || PyArray_IsScalar(object, Integer)
                        ? PyTuple_Pack(1, object)
                        : PySequence_Tuple(object);
    if (!ids)
        return false;
    p->task.after_count = (int)Py_MIN(PyTuple_GET_SIZE(ids), INT_MAX);
    p->task.after = p->after = PyMem_Calloc((size_t)p->task.after_count, sizeof *p->after);
    if (!p->after)
        PyErr_NoMemory();
    for (int i = 0; p->after && i < p->task.after_count && !PyErr_Occurred(); i++)
        p->after[i] = (tr_task_id)PyLong_AsLongLong(PyTuple_GET_ITEM(ids, i));
    Py_DECREF(ids);
    return !PyErr_Occurred();
}

static bool set_when(call *c, task_parts *p, PyObject *object) {
    static const char *const comparisons[] = {
        [TR_EQ] = "==", [TR_NE] = "!=", [TR_GT] = ">", [TR_GE] = ">=",
        [TR_LT] = "<",  [TR_LE] = "<=", NULL};
    PyObject *element, *comparison;
    long long value;
    if (!PyTuple_Check(object) || PyTuple_GET_SIZE(object) != 3) {
        PyErr_SetString(PyExc_TypeError, "`when` is a tuple such as (element, '>', 0)");
        return false;
    }
    if (!PyArg_ParseTuple(object, "OOL", &element, &comparison, &value))
        return false;
    int compare = choice_of(comparison, comparisons, "the comparison");
    if (compare < 0)
        return false;
    p->when = (tr_predicate){call_view(c, element, TR_ARG_IN), (tr_compare)compare, value};
    p->task.when = &p->when;
    return !c->has_failed;
}

static bool set_flag(bool *flag, PyObject *object) {
    int truth = PyObject_IsTrue(object);
    *flag = truth > 0;
    return truth >= 0;
}

static bool set_option(call *c, task_parts *p, PyObject *name, PyObject *value) {
    if (PyUnicode_CompareWithASCIIString(name, "blocks") == 0) {
        if (!PyArg_Parse(value, "i", &p->task.blocks))
            return false;
        if (p->task.blocks == 0) /* which C would take for 1 */
            raise_status(TR_ERR_ARGUMENT, "%s: blocks must be 1 or more", c->site);
        return p->task.blocks != 0;
    }
    if (PyUnicode_CompareWithASCIIString(name, "after") == 0)
        return value == Py_None || set_after(p, value);
    if (PyUnicode_CompareWithASCIIString(name, "when") == 0)
        return value == Py_None || set_when(c, p, value);
    if (PyUnicode_CompareWithASCIIString(name, "sync_start") == 0)
        return set_flag(&p->task.sync_start, value);
    if (PyUnicode_CompareWithASCIIString(name, "early_dispatch") == 0)
        return set_flag(&p->task.early_dispatch, value);
    PyErr_Format(PyExc_TypeError, "submit() got an unexpected keyword argument %R", name);
    return false;
}

PyObject *runtime_submit(runtime *self, PyObject *const *args, Py_ssize_t count, PyObject *names) {
    if (count == 0)
        return PyErr_Format(PyExc_TypeError, "submit() needs a kernel");
    tr_arg task_args[TR_MAX_ARGS + 1];
    tr_task_id id = 0;
    task_parts p = {.task = {.args = task_args, .arg_count = (int)count - 1, .id = &id}};
    const kernel *k = set_kernel(&p, args[0]);
    if (!k)
        return NULL;
    call c;
    call_init(&c, self);
    call_arguments(&c, args + 1, count - 1, k->signature, task_args);
    if (k->code.kind && !c.has_failed)
        task_args[p.task.arg_count++] = k->code;
    for (Py_ssize_t i = 0; names && i < PyTuple_GET_SIZE(names) && !c.has_failed; i++)
        c.has_failed = !set_option(&c, &p, PyTuple_GET_ITEM(names, i), args[count + i]);
    bool is_submitted =
        call_enter(&c, CALL_BRIEF) && call_leave(&c, tr_submit_at(c.rt, &p.task, c.site));
    if (p.after)
        PyMem_Free(p.after);
    return is_submitted ? PyLong_FromUnsignedLongLong(id) : NULL;
}
