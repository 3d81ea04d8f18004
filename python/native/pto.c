/* Kernels from .pto text. */
#include "native.h"

#include <tilerun/pto.h>

static PyObject *wrap_part(const tr_pto_kernel *whole, const tr_kernel *part, PyObject *signature) {
    return part ? kernel_new(part, signature, whole->code) : Py_NewRef(Py_None);
}

/* A Kernel, or a tuple for a Mix. */
static PyObject *wrap(const tr_pto_kernel *k) {
    PyObject *signature = PyBytes_FromStringAndSize(NULL, k->param_count);
    if (!signature)
        return NULL;
    for (int i = 0; i < k->param_count; i++)
        PyBytes_AS_STRING(signature)[i] = (char)k->params[i].kind;
    PyObject *result = !k->mix ? wrap_part(k, k->kernel, signature)
                               : Py_BuildValue("NNN", wrap_part(k, k->mix->cube, signature),
                                               wrap_part(k, k->mix->vector[0], signature),
                                               wrap_part(k, k->mix->vector[1], signature));
    Py_DECREF(signature);
    return result;
}

/* Returns the kernels by name, and the notes. Like a shared library, a program stays loaded. */
PyObject *assemble(PyObject *Py_UNUSED(module), PyObject *args) {
    static const char *const syncs[] = {[TR_PTO_INSERT_SYNC] = "insert",
                                        [TR_PTO_AS_WRITTEN] = "as_written",
                                        [TR_PTO_MANUAL_SYNC] = "manual",
                                        [TR_PTO_AUTOMATIC_SYNC] = "automatic",
                                        NULL};
    const char *name, *text;
    Py_ssize_t length;
    PyObject *sync_name;
    tr_pto_options options = {0};
    if (!PyArg_ParseTuple(args, "yy#Oiz", &name, &text, &length, &sync_name, &options.level,
                          &options.arch))
        return NULL;
    int sync = choice_of(sync_name, syncs, "sync");
    if (sync < 0)
        return NULL;
    options.sync = (tr_pto_sync)sync;
    tr_pto *program;
    tr_pto_error error;
    PyThreadState *thread = PyEval_SaveThread();
    tr_status status = tr_pto_assemble(name, text, (size_t)length, &options, &program, &error);
    PyEval_RestoreThread(thread);
    if (status != TR_OK)
        return raise_status(status, "%s", error.text);

    PyObject *kernels = PyDict_New();
    const tr_pto_kernel *k;
    for (int i = 0; kernels && (k = tr_pto_kernel_at(program, i)); i++) {
        PyObject *kernel = wrap(k);
        if (!kernel || PyDict_SetItemString(kernels, k->name, kernel) < 0)
            Py_CLEAR(kernels);
        Py_XDECREF(kernel);
    }
    return kernels ? Py_BuildValue("NN", kernels, PyUnicode_FromFormat("%s", tr_pto_notes(program)))
                   : NULL;
}

PyObject *pto_context(PyObject *Py_UNUSED(module), PyObject *args) {
    int rank, rank_count;
    if (!PyArg_ParseTuple(args, "ii:pto_context", &rank, &rank_count))
        return NULL;
    PyObject *words = PyArray_SimpleNew(1, &(npy_intp){TR_PTO_CONTEXT_WORDS}, NPY_INT64);
    if (words)
        tr_pto_context(rank, rank_count, PyArray_DATA((PyArrayObject *)words));
    return words;
}
