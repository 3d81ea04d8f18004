/* tilerun._native: what its files offer each other. A function that fails sets a Python exception.
 * The GIL guards every field here, and `turn` guards the tr_runtime. */
#ifndef TILERUN_PYTHON_NATIVE_H
#define TILERUN_PYTHON_NATIVE_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#define PY_ARRAY_UNIQUE_SYMBOL tilerun_numpy
#ifndef IMPORTS_NUMPY
#define NO_IMPORT_ARRAY
#endif
#include <numpy/arrayobject.h>

#include <stdatomic.h>
#include <tilerun/comm.h>

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof *(array)))
#define METHOD(function) ((PyCFunction)(void (*)(void))(function))
#define TAKES_KEYWORDS (METH_VARARGS | METH_KEYWORDS)
#define TYPE_NAMED(name) .ob_base = {PyObject_HEAD_INIT(NULL) 0}, .tp_name = "tilerun." name

/* ---- module.c ---- */

/* Raises the exception for a status, with a format as for PyErr_Format. Returns NULL. */
PyObject *raise_status(tr_status status, const char *format, ...);

/* Clears the exception, if it is the one for this status. */
void clear_status(tr_status status);

/* The position of a string in a list that ends with NULL, or -1. */
int choice_of(PyObject *name, const char *const *choices, const char *what);

/* ---- site.c: text that the library may point at for ever ---- */

const char *lasting_text(PyObject *text);

/* "file:line" of the nearest caller outside this package. */
const char *caller_site(void);

/* ---- arrays.c: other libraries' arrays, seen without a copy ---- */

typedef struct view {
    tr_tensor tensor;
    PyObject *owner;       /* a reference that keeps the memory; NULL for a runtime's own */
    size_t owner_bytes;    /* about how much memory that is */
    const char *read_only; /* why it must not be written, or NULL */
    PyObject *gpu_array;   /* what it is a view of, if that is on a GPU; only a Tensor owns this */
} view;

bool arrays_init(void);

/* `read_only` is complete only if `may_write`, since finding it out takes time. What `known` holds
 * has been checked before. */
struct keeper;
bool view_of(PyObject *array, bool may_write, const struct keeper *known, view *v);

/* Makes CUDA's default stream, which the cuda platform follows, wait for the work that the array's
 * library has queued on its current one. */
bool follow_stream_of(PyObject *gpu_array);

/* Raises the cause if the view is invalid. */
bool check_valid(const tr_tensor *t);

PyArray_Descr *numpy_dtype(tr_dtype dtype);

/* Converters for "O&", to a tr_dtype and a tr_shape. */
int convert_dtype(PyObject *object, void *dtype);
int convert_shape(PyObject *object, void *shape);

/* ---- keeper.c: references to the memory that tasks use ---- */

typedef struct kept {
    PyObject *owner;
    size_t bytes;
    tr_task_id first, end;                             /* the tasks that use it lie between these */
    enum { KEPT_SHARED, KEPT_ALONE, KEPT_DONE } state; /* during a sweep */
} kept;

typedef struct keeper {
    kept *items;     /* oldest first, each owner once */
    uint32_t *index; /* open addressing, with twice the capacity; 1 + a position in items, or 0 */
    uint32_t count, capacity, count_after_sweep;
    size_t bytes_since_sweep;
} keeper;

/* Makes room, so that keeper_add() cannot fail once a task has been submitted. */
bool keeper_reserve(keeper *k, size_t more);
void keeper_add(keeper *k, const view *v, tr_task_id first, tr_task_id end);
const kept *keeper_find(const keeper *k, const PyObject *owner);
void keeper_clear(keeper *k);

/* A sweep lets go of what finished tasks used and nothing else refers to. Its middle step needs no
 * GIL, and waits for tasks if such memory has piled up. Its last moves that memory to `done`. */
bool keeper_is_due(const keeper *k);
void keeper_mark(keeper *k);
void keeper_settle(keeper *k, tr_runtime *rt);
void keeper_split(keeper *k, keeper *done);

/* ---- turn.c: a lock that one thread may take many times, handed to waiters in turn ---- */

typedef struct turn {
    unsigned long thread;
    int depth, waiters;
    bool is_offered; /* to the waiters, so that the last holder cannot take it straight back */
    PyThread_type_lock offer;
    const char *block_site; /* of the `with` block that holds it, or NULL */
} turn;

bool turn_init(turn *t);
void turn_destroy(turn *t);

/* Fails if a signal's handler raises, or a warning does. */
struct runtime;
bool turn_take(turn *t, const struct runtime *self, const char *block_site);
void turn_give(turn *t);

/* ---- runtime.c ---- */

/* A graph or a domain. */
typedef struct handle {
    PyObject ob_base;
    void *pointer;
    const char *gone;        /* why it can no longer be used, or NULL */
    keeper kept;             /* what a graph's tasks use */
    PyObject *gpu_arrays;    /* NULL, or a dict with one of those for each type that is on a GPU */
    uint64_t exposed_inputs; /* a bit for each In parameter that a graph's task takes as NoDep */
} handle;

typedef struct runtime {
    PyObject ob_base;
    tr_runtime *rt;      /* NULL once closed */
    unsigned forks;      /* the process's count when it was opened */
    turn turn;           /* held for a call, and throughout a recording or a manual scope */
    turn scoping;        /* held throughout any scope, since scopes form one stack */
    unsigned long calls; /* so far */
    bool was_opened, is_in_call;
    bool is_rank;      /* tr_run_ranks opened it, and will close it */
    bool is_simulated; /* then any call may run kernels, or wait for another rank */
    bool has_gpu;
    bool gave_up;                          /* its last wait was interrupted or timed out */
    const _Atomic bool *ranks_interrupted; /* only the main thread hears signals; relaxed, a hint */
    keeper in_flight, until_close;
    handle *recording;
    tr_tensor recorded_inputs[TR_MAX_PARAMS]; /* its In parameters; zeroed in place of others */
    PyObject *graphs;                         /* a list of handles */
    PyObject *scopes; /* a list: at each depth, the open scope's tr_tensor.scope once it is known */
} runtime;

extern PyTypeObject runtime_type, handle_type;
extern unsigned process_forks;

bool parse_options(PyObject *args, PyObject *keywords, tr_options *options);
runtime *runtime_around(PyTypeObject *type, tr_runtime *rt);
bool runtime_is_open(const runtime *self);
bool runtime_check_open(const runtime *self);
bool runtime_close(runtime *self);
handle *handle_new(void);
void handle_clear(handle *self); /* lets go of its arrays */

/* ---- call.c: one call into the library ----
 * call_init(), then call_view() for each tensor, call_enter() and, if that succeeds, call_leave().
 * Between those two the GIL may be gone. A failed step makes the later ones fail, so only the last
 * two need checking. */

typedef struct call {
    runtime *self;
    tr_runtime *rt;
    const char *site;
    bool has_failed;
    keeper *keeper; /* which will keep the views' owners */
    tr_task_id first_task;

    struct call *outer;
    bool holds_gil, is_deaf; /* deaf to signals */
    PyThreadState *thread;   /* if this file let go of the GIL */
    int64_t next_signal_check;
    PyObject *interruption[3]; /* what a signal's handler raised */

    uint64_t exposed_inputs; /* of the graph that it replays */
    int view_count;
    view *views, room[TR_MAX_ARGS + 2];
} call;

void call_init(call *c, runtime *self);
const tr_tensor *call_view(call *c, PyObject *array, tr_arg_kind access);

/* An input that may be None or NULL, which gives NULL. */
const tr_tensor *call_optional(call *c, PyObject *array);

/* The pointer of a graph or domain, which call_enter() checks. None gives NULL. */
void *call_handle(call *c, PyObject *object);

/* Parts of call_enter() and call_leave(), for a call that takes no turn. */
bool call_check_handles(const call *c);
void call_release_views(call *c);

/* A BRIEF call keeps the GIL unless it has to wait. A FOREIGN one goes on through ctypes, which
 * lets go of the GIL itself. */
typedef enum call_kind { CALL_BRIEF, CALL_LONG, CALL_FOREIGN } call_kind;
bool call_enter(call *c, call_kind kind);
void call_drop_gil(call *c);
void call_take_gil(call *c);
bool call_leave(call *c, tr_status status);

/* The same, as a method's result. */
static inline PyObject *call_return(call *c, tr_status status) {
    return call_leave(c, status) ? Py_NewRef(Py_None) : NULL;
}

/* For tr_options.on_wait. */
bool call_on_wait(void);

/* ---- tensor.c ---- */

typedef struct tensor {
    PyObject ob_base;
    view view;
    runtime *runtime; /* if the memory is a runtime's */
} tensor;

extern PyTypeObject tensor_type;

/* Takes references of its own. */
PyObject *tensor_new(const view *v, runtime *owner);

/* ---- submit.c ---- */

extern PyTypeObject kernel_type, tag_type, tag_types[TR_ARG_PARAM + 1];
bool tags_init(PyObject *module);

/* `code`, unless it is zeroed, follows the other arguments of the kernel's tasks. */
PyObject *kernel_new(const tr_kernel *k, PyObject *signature, tr_arg code);

/* Converts a task's arguments or a graph's parameters. `signature` is None, or bytes that give the
 * tr_arg_kind of each. */
void call_arguments(call *c, PyObject *const *objects, Py_ssize_t count, PyObject *signature,
                    tr_arg *args);
PyObject *runtime_submit(runtime *self, PyObject *const *args, Py_ssize_t count, PyObject *names);

/* ---- Methods of runtimes in graphs.c, ops.c and ranks.c ---- */

extern PyTypeObject block_type;
extern PyMethodDef graph_methods[], op_methods[], rank_methods[];

/* Frees the graphs that nothing refers to any more. */
bool free_unused_graphs(runtime *self);

/* ---- The module's functions in ranks.c and pto.c ---- */

PyObject *run_ranks(PyObject *module, PyObject *args);
PyObject *assemble(PyObject *module, PyObject *args);
PyObject *pto_context(PyObject *module, PyObject *args);

#endif
