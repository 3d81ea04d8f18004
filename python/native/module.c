/* The module, and its errors. */
#define IMPORTS_NUMPY
#include "native.h"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>

unsigned process_forks;

static void count_fork(void) { process_forks++; }

static const char *exception_name(tr_status status) {
    static const char *const names[] = {
        [TR_ERR_ARGUMENT] = "ArgumentError", [TR_ERR_SCOPE] = "ScopeError",
        [TR_ERR_STATE] = "StateError",       [TR_ERR_MEMORY] = "OutOfMemoryError",
        [TR_ERR_KERNEL] = "KernelError",     [TR_ERR_HANG] = "HangError",
        [TR_ERR_TIMEOUT] = "TimedOutError",  [TR_ERR_PLATFORM] = "PlatformError",
        [TR_ERR_CHECK] = "CheckError",       [TR_ERR_PEER] = "PeerError",
        [TR_ERR_FILE] = "FileError",         [TR_ERR_INTERRUPTED] = "CancelledError"};
    return (unsigned)status < COUNT_OF(names) && names[status] ? names[status] : "Error";
}

PyObject *raise_status(tr_status status, const char *format, ...) {
    va_list args;
    va_start(args, format);
    PyObject *text = PyUnicode_FromFormatV(format, args);
    va_end(args);
    PyObject *errors = text ? PyImport_ImportModule("tilerun.errors") : NULL;
    PyObject *type = errors ? PyObject_GetAttrString(errors, exception_name(status)) : NULL;
    if (type)
        PyErr_SetObject(type, text);
    Py_XDECREF(type);
    Py_XDECREF(errors);
    Py_XDECREF(text);
    return NULL;
}

void clear_status(tr_status status) {
    PyTypeObject *type = (PyTypeObject *)PyErr_Occurred();
    if (type && strcmp(type->tp_name, exception_name(status)) == 0)
        PyErr_Clear();
}

int choice_of(PyObject *name, const char *const *choices, const char *what) {
    for (int i = 0; choices[i] && PyUnicode_Check(name); i++)
        if (PyUnicode_CompareWithASCIIString(name, choices[i]) == 0)
            return i;
    char list[128] = "";
    for (size_t i = 0, used = 0; choices[i] && used < sizeof list; i++)
        used +=
            (size_t)snprintf(list + used, sizeof list - used, "%s'%s'", i ? ", " : "", choices[i]);
    raise_status(TR_ERR_ARGUMENT, "%s must be one of %s, not %R", what, list, name);
    return -1;
}

/* What a library's symbol is: (file, None) for a function, and (file, the fields) for a tr_kernel.
 * Anything else gives None. */
static PyObject *describe_symbol(PyObject *Py_UNUSED(module), PyObject *number) {
    void *address = PyLong_AsVoidPtr(number);
    Dl_info found, code;
    const ElfW(Sym) *symbol = NULL;
    if (PyErr_Occurred())
        return NULL;
    if (!dladdr1(address, &found, (void **)&symbol, RTLD_DL_SYMENT))
        Py_RETURN_NONE;
    /* The clone that `target_clones` picks has no symbol of its own. */
    if (!symbol || ELF64_ST_TYPE(symbol->st_info) == STT_FUNC)
        return Py_BuildValue("NO", PyUnicode_DecodeFSDefault(found.dli_fname), Py_None);
    const tr_kernel *k = address;
    if (symbol->st_size != sizeof *k || !dladdr((void *)(uintptr_t)k->fn, &code))
        Py_RETURN_NONE;
    return Py_BuildValue("N(KzsOO)", PyUnicode_DecodeFSDefault(found.dli_fname),
                         (unsigned long long)(uintptr_t)k->fn, k->name,
                         k->core == TR_CUBE ? "cube" : "vector",
                         k->manual_sync ? Py_True : Py_False, k->is_brief ? Py_True : Py_False);
}

static bool add_methods(PyMethodDef *methods) {
    for (PyMethodDef *method = methods; method->ml_name; method++) {
        PyObject *descriptor = PyDescr_NewMethod(&runtime_type, method);
        bool is_added = descriptor && PyDict_SetItemString(runtime_type.tp_dict, method->ml_name,
                                                           descriptor) == 0;
        Py_XDECREF(descriptor);
        if (!is_added)
            return false;
    }
    PyType_Modified(&runtime_type);
    return true;
}

PyMODINIT_FUNC PyInit__native(void);
PyMODINIT_FUNC PyInit__native(void) {
    static PyMethodDef functions[] = {{"describe_symbol", describe_symbol, METH_O, NULL},
                                      {"run_ranks", run_ranks, METH_VARARGS, NULL},
                                      {"assemble", assemble, METH_VARARGS, NULL},
                                      {"pto_context", pto_context, METH_VARARGS,
                                       "pto_context(rank, rank_count, /)\n--\n\nThe i64 array "
                                       "through which a .pto kernel finds its peers."},
                                      {0}};
    static PyModuleDef definition = {.m_base = PyModuleDef_HEAD_INIT,
                                     .m_name = "tilerun._native",
                                     .m_size = -1,
                                     .m_methods = functions};
    PyTypeObject *types[] = {&runtime_type, &handle_type, &tensor_type, &kernel_type,
                             &tag_type,     &block_type,  NULL};
    if (_import_array() < 0 || !arrays_init())
        return NULL;
    if (pthread_atfork(NULL, NULL, count_fork) != 0)
        return PyErr_NoMemory();
    PyObject *module = PyModule_Create(&definition);
    bool is_sound = module && PyModule_AddStringConstant(module, "version", tr_version()) == 0;
    for (int i = 0; is_sound && types[i]; i++)
        is_sound = PyModule_AddType(module, types[i]) == 0;
    if (is_sound && tags_init(module) && add_methods(graph_methods) && add_methods(op_methods) &&
        add_methods(rank_methods))
        return module;
    Py_XDECREF(module);
    return NULL;
}
