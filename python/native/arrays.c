/* Views of NumPy arrays, DLPack tensors and buffers. */
#include "dlpack.h"
#include "native.h"

#define NOT_WRITEABLE "it is read-only"

static int numpy_numbers[] = {
    [TR_F32] = NPY_FLOAT32, [TR_F16] = NPY_FLOAT16, [TR_F64] = NPY_FLOAT64, [TR_I8] = NPY_INT8,
    [TR_I16] = NPY_INT16,   [TR_I32] = NPY_INT32,   [TR_I64] = NPY_INT64,   [TR_U8] = NPY_UINT8,
    [TR_U16] = NPY_UINT16,  [TR_U32] = NPY_UINT32,  [TR_U64] = NPY_UINT64};
static PyObject *exchange_name, *requires_grad_name, *is_neg_name, *storage_name, *nbytes_name,
    *resizable_name;

bool arrays_init(void) {
    PyObject *ml_dtypes = PyImport_ImportModule("ml_dtypes");
    PyObject *scalar = ml_dtypes ? PyObject_GetAttrString(ml_dtypes, "bfloat16") : NULL;
    PyArray_Descr *bf16 = NULL;
    if (scalar && PyArray_DescrConverter(scalar, &bf16))
        numpy_numbers[TR_BF16] = bf16->type_num;
    Py_XDECREF(scalar);
    Py_XDECREF(ml_dtypes);
    return bf16 && (exchange_name = PyUnicode_InternFromString("__dlpack_c_exchange_api__")) &&
           (requires_grad_name = PyUnicode_InternFromString("requires_grad")) &&
           (is_neg_name = PyUnicode_InternFromString("is_neg")) &&
           (storage_name = PyUnicode_InternFromString("untyped_storage")) &&
           (nbytes_name = PyUnicode_InternFromString("nbytes")) &&
           (resizable_name = PyUnicode_InternFromString("resizable"));
}

/* ---- Dtypes and shapes ---- */

PyArray_Descr *numpy_dtype(tr_dtype dtype) { return PyArray_DescrFromType(numpy_numbers[dtype]); }

static tr_dtype dtype_of_numpy(PyArray_Descr *descr) {
    int number = descr->type_num;
    number = number == NPY_BOOL        ? NPY_UINT8
             : number == NPY_LONGLONG  ? NPY_INT64
             : number == NPY_ULONGLONG ? NPY_UINT64
                                       : number;
    if (!PyArray_ISNBO(descr->byteorder)) {
        raise_status(TR_ERR_ARGUMENT,
                     "dtype %S is byte-swapped; convert with a.astype(a.dtype.newbyteorder('='))",
                     descr);
        return 0;
    }
    for (tr_dtype dtype = TR_F32; dtype <= TR_U64; dtype++)
        if (numpy_numbers[dtype] == number)
            return dtype;
    raise_status(TR_ERR_ARGUMENT, "tilerun has no dtype for %S", descr);
    return 0;
}

/* tilerun's names count bits and NumPy's count bytes, and both have these two. */
static bool is_ambiguous(PyObject *name) {
    return PyUnicode_Check(name) && (PyUnicode_CompareWithASCIIString(name, "i8") == 0 ||
                                     PyUnicode_CompareWithASCIIString(name, "u8") == 0);
}

int convert_dtype(PyObject *object, void *dtype) {
    if (is_ambiguous(object)) {
        const char *kind = PyUnicode_READ_CHAR(object, 0) == 'u' ? "uint" : "int";
        raise_status(TR_ERR_ARGUMENT,
                     "dtype %R is 8 bits to tilerun and 8 bytes to NumPy; write '%s8' or '%s64'",
                     object, kind, kind);
        return 0;
    }
    for (tr_dtype known = TR_F32; known <= TR_U64 && PyUnicode_Check(object); known++)
        if (PyUnicode_CompareWithASCIIString(object, tr_dtype_name(known)) == 0)
            return (int)(*(tr_dtype *)dtype = known);
    bool is_torch = strcmp(Py_TYPE(object)->tp_name, "torch.dtype") == 0;
    PyObject *name = is_torch ? PyObject_Str(object) : Py_NewRef(object);
    if (name && is_torch)
        Py_SETREF(name, PyUnicode_Substring(name, strlen("torch."), PY_SSIZE_T_MAX));
    PyArray_Descr *descr = NULL;
    *(tr_dtype *)dtype = name && PyArray_DescrConverter(name, &descr) ? dtype_of_numpy(descr) : 0;
    Py_XDECREF(descr);
    Py_XDECREF(name);
    return *(tr_dtype *)dtype != 0;
}

static bool check_rank(Py_ssize_t rank) {
    if (rank < 0 || rank > TR_MAX_RANK)
        raise_status(TR_ERR_ARGUMENT, "a tensor has at most %d dimensions, not %zd", TR_MAX_RANK,
                     rank);
    return rank >= 0 && rank <= TR_MAX_RANK;
}

int convert_shape(PyObject *object, void *shape) {
    PyObject *sizes = PySequence_Check(object) ? PySequence_Tuple(object) : PyTuple_Pack(1, object);
    bool is_sound = sizes && check_rank(PyTuple_GET_SIZE(sizes));
    tr_shape *s = shape;
    for (*s = (tr_shape){0}; is_sound && s->rank < PyTuple_GET_SIZE(sizes); s->rank++) {
        s->dim[s->rank] = PyLong_AsLongLong(PyTuple_GET_ITEM(sizes, s->rank));
        is_sound = !PyErr_Occurred();
    }
    Py_XDECREF(sizes);
    return is_sound;
}

bool check_valid(const tr_tensor *t) {
    char why[256];
    if (!t->fault || tr_valid(t, why, sizeof why))
        return true;
    raise_status(TR_ERR_ARGUMENT, "%s", why);
    return false;
}

static bool refuse_unaligned(tr_dtype dtype) {
    raise_status(TR_ERR_ARGUMENT, "the array's elements are not aligned to their %d bytes; copy it",
                 (int)tr_dtype_size(dtype));
    return false;
}

/* ---- NumPy ---- */

static bool view_of_numpy(PyArrayObject *array, view *v) {
    tr_shape shape = {.rank = PyArray_NDIM(array)}, strides = shape;
    tr_dtype dtype = dtype_of_numpy(PyArray_DESCR(array));
    if (!dtype || !check_rank(shape.rank))
        return false;
    if (!PyArray_ISALIGNED(array))
        return refuse_unaligned(dtype);
    int size_bits = __builtin_ctzll((uint64_t)tr_dtype_size(dtype));
    for (int d = 0; d < shape.rank; d++) {
        shape.dim[d] = PyArray_DIM(array, d);
        strides.dim[d] = PyArray_STRIDE(array, d) >> size_bits;
    }
    v->tensor = tr_wrap_strided(PyArray_DATA(array), dtype, shape, strides);
    v->read_only = PyArray_ISWRITEABLE(array) ? NULL : NOT_WRITEABLE;
    if (!check_valid(&v->tensor))
        return false;
    /* Keeping the base lets slices come and go. */
    while (!PyArray_CHKFLAGS(array, NPY_ARRAY_OWNDATA) && PyArray_BASE(array) &&
           PyArray_Check(PyArray_BASE(array)))
        array = (PyArrayObject *)PyArray_BASE(array);
    v->owner = Py_NewRef(array);
    v->owner_bytes = (size_t)PyArray_NBYTES(array);
    return true;
}

/* NumPy reads the format, and its array holds the buffer, which then cannot be resized. */
static bool view_of_buffer(PyObject *object, view *v) {
    PyObject *memory = PyMemoryView_FromObject(object);
    PyObject *array = memory ? PyArray_FROM_O(memory) : NULL;
    bool is_sound = array && view_of_numpy((PyArrayObject *)array, v);
    Py_XDECREF(array);
    Py_XDECREF(memory);
    return is_sound;
}

/* ---- DLPack ---- */

static tr_dtype dtype_of_dlpack(const dl_tensor *t) {
    static const uint8_t codes[] = {
        [TR_F32] = DL_FLOAT, [TR_F16] = DL_FLOAT, [TR_BF16] = DL_BFLOAT, [TR_F64] = DL_FLOAT,
        [TR_I8] = DL_INT,    [TR_I16] = DL_INT,   [TR_I32] = DL_INT,     [TR_I64] = DL_INT,
        [TR_U8] = DL_UINT,   [TR_U16] = DL_UINT,  [TR_U32] = DL_UINT,    [TR_U64] = DL_UINT};
    int code = t->type_code == DL_BOOL ? DL_UINT : t->type_code;
    for (tr_dtype dtype = TR_F32; dtype <= TR_U64 && t->lanes == 1; dtype++)
        if (codes[dtype] == code && tr_dtype_size(dtype) * 8 == t->bits)
            return dtype;
    raise_status(TR_ERR_ARGUMENT, "tilerun has no dtype for DLPack's type %d of %d bits", code,
                 t->bits * t->lanes);
    return 0;
}

static bool view_of_described(const dl_tensor *t, PyObject *owner, view *v) {
    if (t->device_type == DL_CPU || t->device_type == DL_CUDA_HOST) {
        v->gpu_array = NULL;
    } else if (t->device_type != DL_CUDA && t->device_type != DL_CUDA_MANAGED) {
        raise_status(TR_ERR_ARGUMENT,
                     "the tensor is on neither the CPU nor a CUDA device; pass its .cpu()");
        return false;
    }
    tr_dtype dtype = dtype_of_dlpack(t);
    if (!dtype || !check_rank(t->rank))
        return false;
    void *data = (void *)((uintptr_t)t->data + t->byte_offset);
    if ((uintptr_t)data & (uintptr_t)(tr_dtype_size(dtype) - 1))
        return refuse_unaligned(dtype);
    tr_shape shape = {.rank = t->rank}, strides = shape;
    for (int d = 0; d < t->rank; d++) {
        shape.dim[d] = t->shape[d];
        strides.dim[d] = t->strides ? t->strides[d] : 0;
    }
    v->tensor =
        t->strides ? tr_wrap_strided(data, dtype, shape, strides) : tr_wrap(data, dtype, shape);
    if (!check_valid(&v->tensor))
        return false;
    v->owner = Py_NewRef(owner);
    v->owner_bytes = (size_t)(tr_element_count(&v->tensor) * tr_dtype_size(dtype));
    return true;
}

/* Calls __dlpack__, with `keywords` and those of version 1. It takes the reference to `keywords`.
 */
static PyObject *export_capsule(PyObject *object, bool is_torch, PyObject *keywords) {
    /* PyTorch exports nothing that requires grad. */
    PyObject *plain = is_torch ? PyObject_CallMethod(object, "detach", NULL) : Py_NewRef(object);
    PyObject *method = plain && keywords ? PyObject_GetAttrString(plain, "__dlpack__") : NULL;
    PyObject *all =
        method ? Py_BuildValue("{s(ii)sO}", "max_version", 1, 0, "copy", Py_False) : NULL;
    PyObject *capsule = all && PyDict_Update(all, keywords) == 0
                            ? PyObject_VectorcallDict(method, NULL, 0, all)
                            : NULL;
    if (all && !capsule && PyErr_ExceptionMatches(PyExc_TypeError)) { /* before version 1 */
        PyErr_Clear();
        capsule = PyObject_VectorcallDict(method, NULL, 0, keywords);
    }
    Py_XDECREF(all);
    Py_XDECREF(method);
    Py_XDECREF(plain);
    Py_XDECREF(keywords);
    return capsule;
}

/* A capsule that is left unconsumed frees the tensor when it goes, so it serves as the owner. */
static bool view_of_capsule(PyObject *object, bool is_torch, view *v) {
    PyObject *capsule = export_capsule(object, is_torch, PyDict_New());
    const dl_tensor *t = NULL;
    v->read_only = NULL;
    if (capsule && PyCapsule_IsValid(capsule, "dltensor_versioned")) {
        const dl_versioned *versioned = PyCapsule_GetPointer(capsule, "dltensor_versioned");
        v->read_only = versioned->flags & DL_READ_ONLY ? NOT_WRITEABLE : NULL;
        t = &versioned->tensor;
    } else if (capsule) {
        t = PyCapsule_GetPointer(capsule, "dltensor");
    }
    bool is_sound = t && view_of_described(t, capsule, v);
    Py_XDECREF(capsule);
    return is_sound;
}

/* A type's table of C functions, which describes a tensor many times faster than a capsule. */
typedef struct exchanger {
    PyObject *type;
    const dl_exchange *table; /* NULL if it has none */
    bool is_torch;
} exchanger;

static exchanger exchanger_of(PyObject *object) {
    static exchanger recent[2]; /* such as torch.Tensor and torch.nn.Parameter */
    PyObject *type = (PyObject *)Py_TYPE(object);
    for (int i = 0; i < COUNT_OF(recent); i++)
        if (recent[i].type == type)
            return recent[i];
    PyObject *capsule = PyObject_GetAttr(type, exchange_name);
    const dl_exchange *table =
        capsule ? PyCapsule_GetPointer(capsule, "dlpack_exchange_api") : NULL;
    Py_XDECREF(capsule);
    PyErr_Clear();
    exchanger found = {Py_NewRef(type),
                       table && table->major == 1 && table->describe ? table : NULL,
                       PyObject_HasAttr(type, is_neg_name)};
    PyObject *evicted = recent[1].type;
    recent[1] = recent[0];
    recent[0] = found;
    Py_XDECREF(evicted);
    return found;
}

static int take_truth(PyObject *answer) {
    int truth = answer ? PyObject_IsTrue(answer) : -1;
    Py_XDECREF(answer);
    return truth;
}

static bool view_of_dlpack(PyObject *object, exchanger e, view *v) {
    dl_tensor t;
    v->read_only = NULL;
    v->gpu_array = object; /* until its description says otherwise */
    if (e.table && e.table->describe(object, &t) == 0)
        return view_of_described(&t, object, v);
    PyErr_Clear(); /* the capsule's errors say more */
    return view_of_capsule(object, e.is_torch, v);
}

bool follow_stream_of(PyObject *gpu_array) {
    PyObject *capsule = export_capsule(gpu_array, exchanger_of(gpu_array).is_torch,
                                       Py_BuildValue("{si}", "stream", DL_LEGACY_STREAM));
    Py_XDECREF(capsule);
    return capsule != NULL;
}

/* ---- PyTorch: DLPack has no word for its storage, negated views or gradients ---- */

/* PyTorch will not resize a storage that NumPy has seen, and has no other way to ask for that. */
static bool forbid_resizing(PyObject *object, tr_dtype dtype) {
    PyObject *plain = PyObject_CallMethod(object, "detach", NULL);
    if (plain && dtype == TR_BF16) { /* which NumPy lacks */
        PyObject *torch = PyImport_ImportModule("torch");
        Py_SETREF(plain, torch ? PyObject_CallMethod(plain, "view", "N",
                                                     PyObject_GetAttrString(torch, "int16"))
                               : NULL);
        Py_XDECREF(torch);
    }
    PyObject *array = plain ? PyObject_CallMethod(plain, "numpy", NULL) : NULL;
    Py_XDECREF(plain);
    Py_XDECREF(array);
    return array != NULL;
}

/* A tensor may trade its storage for another, as in `module.half()`, so the storage is the owner.
 */
static bool keep_storage(PyObject *object, const keeper *known, view *v) {
    PyObject *storage = PyObject_CallMethodNoArgs(object, storage_name);
    if (!storage)
        return false;
    Py_SETREF(v->owner, storage);
    if (keeper_find(known, storage))
        return true;
    PyObject *bytes = PyObject_CallMethodNoArgs(storage, nbytes_name);
    v->owner_bytes = bytes ? PyLong_AsSize_t(bytes) : 0;
    Py_XDECREF(bytes);
    if (v->gpu_array) /* which NumPy cannot see */
        return !PyErr_Occurred();
    int is_resizable =
        PyErr_Occurred() ? -1 : take_truth(PyObject_CallMethodNoArgs(storage, resizable_name));
    return is_resizable == 0 || (is_resizable > 0 && forbid_resizing(object, v->tensor.dtype));
}

/* A negated view is the imaginary part of a conjugate, so an odd stride saves the question. */
static bool check_not_negated(PyObject *object, const tr_tensor *t) {
    for (int d = 0; d < t->rank; d++)
        if (t->shape[d] > 1 && t->stride[d] % 2 != 0)
            return true;
    int is_negated = take_truth(PyObject_CallMethodNoArgs(object, is_neg_name));
    if (is_negated > 0)
        raise_status(TR_ERR_ARGUMENT, "the tensor is a negated view; pass its .resolve_neg()");
    return is_negated == 0;
}

static bool view_of_torch(PyObject *object, exchanger e, bool may_write, const keeper *known,
                          view *v) {
    int requires_grad = may_write ? take_truth(PyObject_GetAttr(object, requires_grad_name)) : 0;
    if (requires_grad < 0 || !view_of_dlpack(object, e, v))
        return false;
    if (requires_grad)
        v->read_only = "it requires grad, which makes it read-only here; pass its .detach()";
    if (check_not_negated(object, &v->tensor) && keep_storage(object, known, v))
        return true;
    Py_CLEAR(v->owner);
    return false;
}

bool view_of(PyObject *array, bool may_write, const keeper *known, view *v) {
    if (Py_IS_TYPE(array, &tensor_type)) {
        *v = ((tensor *)array)->view;
        Py_XINCREF(v->owner);
        return true;
    }
    v->gpu_array = NULL;
    if (PyArray_Check(array))
        return view_of_numpy((PyArrayObject *)array, v);
    exchanger e = exchanger_of(array);
    if (e.is_torch)
        return view_of_torch(array, e, may_write, known, v);
    /* Some libraries' types have buffers, but only for their arrays on the CPU. */
    if (PyObject_CheckBuffer(array) && !PyObject_HasAttrString(array, "__cuda_array_interface__"))
        return view_of_buffer(array, v);
    if (PyObject_HasAttrString(array, "__dlpack__"))
        return view_of_dlpack(array, e, v);
    PyErr_Format(PyExc_TypeError,
                 "expected a tensor (a NumPy array, or an object with DLPack or a buffer), not %s",
                 Py_TYPE(array)->tp_name);
    return false;
}
