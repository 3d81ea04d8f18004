/* Names and source lines for the library's messages and profiles, which keep only pointers. */
#include "native.h"

#if PY_VERSION_HEX < 0x030B0000
#include <frameobject.h>
#define PyFrame_GetLasti(frame) ((frame)->f_lasti)
#endif

#define REMEMBERED_SITES 256

const char *lasting_text(PyObject *text) {
    static PyObject *texts;
    if (!texts && !(texts = PyDict_New()))
        return NULL;
    PyObject *bytes = PyUnicode_AsEncodedString(text, "utf-8", "backslashreplace");
    PyObject *lasting = bytes ? PyDict_SetDefault(texts, bytes, bytes) : NULL;
    Py_XDECREF(bytes);
    return lasting ? PyBytes_AS_STRING(lasting) : NULL;
}

/* NULL for a frame of this package, or if there is no memory. */
static const char *describe(PyFrameObject *frame, const PyCodeObject *code) {
    PyObject *globals = PyObject_GetAttrString((PyObject *)frame, "f_globals");
    PyObject *module = globals ? PyDict_GetItemString(globals, "__name__") : NULL;
    const char *name = module && PyUnicode_Check(module) ? PyUnicode_AsUTF8(module) : NULL;
    const char *site = NULL;
    if (!name || strncmp(name, "tilerun._", strlen("tilerun._")) != 0) {
        PyObject *text =
            PyUnicode_FromFormat("%U:%d", code->co_filename, PyFrame_GetLineNumber(frame));
        site = text ? lasting_text(text) : NULL;
        Py_XDECREF(text);
    }
    Py_XDECREF(globals);
    PyErr_Clear();
    return site;
}

static const char *site_of(PyFrameObject *frame) {
    static struct remembered {
        PyCodeObject *code; /* a reference, so that its address stays its own */
        int instruction;
        const char *site;
    } sites[REMEMBERED_SITES];

    PyCodeObject *code = PyFrame_GetCode(frame);
    int instruction = PyFrame_GetLasti(frame);
    struct remembered *slot =
        &sites[((uintptr_t)code / 16 + (unsigned)instruction / 2) % REMEMBERED_SITES];
    const char *site = slot->site;
    if (slot->code != code || slot->instruction != instruction) {
        site = describe(frame, code);
        PyCodeObject *evicted = slot->code;
        *slot = (struct remembered){code, instruction, site};
        code = evicted;
    }
    Py_XDECREF(code);
    return site;
}

const char *caller_site(void) {
    const char *site = NULL;
    PyFrameObject *frame = PyEval_GetFrame();
    Py_XINCREF(frame);
    while (frame && !(site = site_of(frame)))
        Py_SETREF(frame, PyFrame_GetBack(frame));
    Py_XDECREF(frame);
    return site ? site : "(Python)";
}
