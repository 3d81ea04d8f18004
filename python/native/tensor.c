/* tilerun.Tensor: a view that has been checked once, and slices of it. */
#include "native.h"

PyObject *tensor_new(const view *v, runtime *owner) {
    tensor *self = check_valid(&v->tensor) ? PyObject_New(tensor, &tensor_type) : NULL;
    if (self) {
        self->view = *v;
        self->runtime = (runtime *)Py_XNewRef(owner);
        Py_XINCREF(v->owner);
        Py_XINCREF(v->gpu_array);
    }
    return (PyObject *)self;
}

static PyObject *construct(PyTypeObject *Py_UNUSED(type), PyObject *args, PyObject *keywords) {
    static char *names[] = {"", NULL};
    PyObject *array;
    view v;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "O:Tensor", names, &array))
        return NULL;
    if (Py_IS_TYPE(array, &tensor_type))
        return Py_NewRef(array);
    if (!view_of(array, true, &(keeper){0}, &v))
        return NULL;
    PyObject *self = tensor_new(&v, NULL);
    Py_DECREF(v.owner);
    return self;
}

static void destroy(tensor *self) {
    Py_XDECREF(self->view.owner);
    Py_XDECREF(self->view.gpu_array);
    Py_XDECREF(self->runtime);
    PyObject_Free(self);
}

static PyObject *derive(tensor *self, const tr_tensor *t) {
    view v = self->view;
    v.tensor = *t;
    return tensor_new(&v, self->runtime);
}

/* ---- Indexing, as NumPy's basic indexing ---- */

static bool add_dimension(tr_tensor *t, int64_t size, int64_t stride) {
    if (t->rank == TR_MAX_RANK) {
        PyErr_Format(PyExc_IndexError, "a tensor has at most %d dimensions", TR_MAX_RANK);
        return false;
    }
    t->shape[t->rank] = size;
    t->stride[t->rank++] = stride;
    return true;
}

/* Applies a slice or an integer to dimension `dim` of `whole`. */
static bool index_dimension(const tr_tensor *whole, int dim, PyObject *key, tr_tensor *part,
                            int64_t *offset) {
    int64_t size = whole->shape[dim], stride = whole->stride[dim];
    if (PySlice_Check(key)) {
        Py_ssize_t start, stop, step;
        if (PySlice_Unpack(key, &start, &stop, &step) < 0)
            return false;
        Py_ssize_t length = PySlice_AdjustIndices(size, &start, &stop, step);
        *offset += length ? start * stride : 0;
        return add_dimension(part, length, length > 1 ? stride * step : stride);
    }
    if (PyBool_Check(key) || !PyIndex_Check(key) || PyArray_Check(key)) {
        PyErr_Format(PyExc_TypeError, "a view's indices are integers, slices, ... and None, not %s",
                     Py_TYPE(key)->tp_name);
        return false;
    }
    Py_ssize_t index = PyNumber_AsSsize_t(key, PyExc_IndexError);
    if (index == -1 && PyErr_Occurred())
        return false;
    if (index < -size || index >= size) {
        PyErr_Format(PyExc_IndexError, "index %zd is outside dimension %d, of size %lld", index,
                     dim, (long long)size);
        return false;
    }
    *offset += (index < 0 ? index + size : index) * stride;
    return true;
}

static PyObject *subscript(tensor *self, PyObject *key) {
    const tr_tensor *whole = &self->view.tensor;
    PyObject *const *keys = PyTuple_Check(key) ? &PyTuple_GET_ITEM(key, 0) : &key;
    Py_ssize_t count = PyTuple_Check(key) ? PyTuple_GET_SIZE(key) : 1;
    Py_ssize_t spare = whole->rank, ellipses = 0;
    for (Py_ssize_t i = 0; i < count; i++) {
        ellipses += keys[i] == Py_Ellipsis;
        spare -= keys[i] != Py_Ellipsis && keys[i] != Py_None;
    }
    if (spare < 0 || ellipses > 1)
        return PyErr_Format(PyExc_IndexError, "too many indices for %d dimensions", whole->rank);

    tr_tensor part = {.data = whole->data, .dtype = whole->dtype, .scope = whole->scope};
    int64_t offset = 0;
    int dim = 0;
    bool is_sound = true;
    for (Py_ssize_t i = 0; is_sound && i <= count; i++) {
        if (i == count || keys[i] == Py_Ellipsis)
            for (; is_sound && spare > 0; spare--, dim++)
                is_sound = add_dimension(&part, whole->shape[dim], whole->stride[dim]);
        else if (keys[i] == Py_None)
            is_sound = add_dimension(&part, 1, 0);
        else
            is_sound = index_dimension(whole, dim++, keys[i], &part, &offset);
    }
    if (part.data)
        part.data = (char *)part.data + offset * tr_dtype_size(part.dtype);
    return is_sound ? derive(self, &part) : NULL;
}

static PyObject *item(tensor *self, Py_ssize_t index) {
    PyObject *key = PyLong_FromSsize_t(index);
    PyObject *part = key ? subscript(self, key) : NULL;
    Py_XDECREF(key);
    return part;
}

static Py_ssize_t length(tensor *self) {
    if (self->view.tensor.rank > 0)
        return self->view.tensor.shape[0];
    PyErr_SetString(PyExc_TypeError, "a tensor of no dimensions has no length");
    return -1;
}

/* ---- Other views ---- */

/* Takes f(2, 3) and f((2, 3)) alike. */
static bool shape_of_arguments(PyObject *args, tr_shape *shape) {
    return convert_shape(PyTuple_GET_SIZE(args) == 1 ? PyTuple_GET_ITEM(args, 0) : args, shape);
}

static PyObject *reshape(tensor *self, PyObject *args) {
    tr_shape shape;
    if (!shape_of_arguments(args, &shape))
        return NULL;
    tr_tensor t = tr_reshape(self->view.tensor, shape);
    return derive(self, &t);
}

static int from_end(const tensor *self, int64_t dim) {
    dim += dim < 0 ? self->view.tensor.rank : 0;
    return (int)Py_MAX(Py_MIN(dim, INT_MAX), INT_MIN);
}

static PyObject *permute(tensor *self, PyObject *args) {
    tr_shape order;
    if (!shape_of_arguments(args, &order))
        return NULL;
    for (int d = 0; d < order.rank; d++)
        order.dim[d] = from_end(self, order.dim[d]);
    tr_tensor t = tr_permute(self->view.tensor, order);
    return derive(self, &t);
}

static PyObject *transpose(tensor *self, PyObject *args) {
    int a, b;
    if (!PyArg_ParseTuple(args, "ii:transpose", &a, &b))
        return NULL;
    tr_tensor t = tr_transpose(self->view.tensor, from_end(self, a), from_end(self, b));
    return derive(self, &t);
}

static PyObject *get_reversed(tensor *self, void *Py_UNUSED(closure)) {
    tr_shape order = {.rank = self->view.tensor.rank};
    for (int d = 0; d < order.rank; d++)
        order.dim[d] = order.rank - 1 - d;
    tr_tensor t = tr_permute(self->view.tensor, order);
    return derive(self, &t);
}

/* ---- Back to NumPy ---- */

static PyObject *to_numpy(tensor *self, PyObject *Py_UNUSED(args)) {
    if (self->runtime) /* a copy, since the runtime will use the memory again */
        return PyObject_CallMethod((PyObject *)self->runtime, "read", "O", self);
    if (self->view.gpu_array)
        return raise_status(TR_ERR_ARGUMENT, "the tensor is on a GPU; Runtime.read() copies it");
    const tr_tensor *t = &self->view.tensor;
    npy_intp strides[TR_MAX_RANK];
    for (int d = 0; d < t->rank; d++)
        strides[d] = t->stride[d] * tr_dtype_size(t->dtype);
    PyObject *array =
        PyArray_NewFromDescr(&PyArray_Type, numpy_dtype(t->dtype), t->rank, t->shape, strides,
                             t->data, self->view.read_only ? 0 : NPY_ARRAY_WRITEABLE, NULL);
    if (array && PyArray_SetBaseObject((PyArrayObject *)array, Py_NewRef(self)) < 0)
        Py_CLEAR(array);
    return array;
}

static PyObject *as_array(tensor *self, PyObject *args, PyObject *keywords) {
    static char *names[] = {"dtype", "copy", NULL};
    PyObject *dtype, *copy = Py_None; /* NumPy casts the result itself */
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "|OO:__array__", names, &dtype, &copy))
        return NULL;
    if (copy == Py_False && self->runtime)
        return raise_status(TR_ERR_ARGUMENT, "a runtime's tensor can only be read as a copy");
    PyObject *array = to_numpy(self, NULL);
    if (array && copy == Py_True && !self->runtime)
        Py_SETREF(array, PyArray_NewCopy((PyArrayObject *)array, NPY_CORDER));
    return array;
}

static PyObject *get_shape(tensor *self, void *Py_UNUSED(closure)) {
    return PyArray_IntTupleFromIntp(self->view.tensor.rank, self->view.tensor.shape);
}

static PyObject *get_strides(tensor *self, void *Py_UNUSED(closure)) {
    return PyArray_IntTupleFromIntp(self->view.tensor.rank, self->view.tensor.stride);
}

static PyObject *get_dtype(tensor *self, void *Py_UNUSED(closure)) {
    return (PyObject *)numpy_dtype(self->view.tensor.dtype);
}

static PyObject *get_address(tensor *self, void *Py_UNUSED(closure)) {
    return PyLong_FromVoidPtr(self->view.tensor.data);
}

static PyObject *get_read_only(tensor *self, void *Py_UNUSED(closure)) {
    return PyBool_FromLong(self->view.read_only != NULL);
}

static PyObject *get_struct(tensor *self, void *Py_UNUSED(closure)) {
    return PyBytes_FromStringAndSize((const char *)&self->view.tensor, sizeof(tr_tensor));
}

static PyObject *describe(tensor *self) {
    PyObject *shape = get_shape(self, NULL);
    PyObject *text = shape ? PyUnicode_FromFormat("<tilerun.Tensor %s %R>",
                                                  tr_dtype_name(self->view.tensor.dtype), shape)
                           : NULL;
    Py_XDECREF(shape);
    return text;
}

static PyMethodDef methods[] = {
    {"reshape", METHOD(reshape), METH_VARARGS, "The same elements in another shape; never a copy."},
    {"permute", METHOD(permute), METH_VARARGS, "A view with its dimensions in the given order."},
    {"transpose", METHOD(transpose), METH_VARARGS, "A view with two dimensions swapped."},
    {"numpy", METHOD(to_numpy), METH_NOARGS,
     "A runtime's tensor: waits for it and copies it. An array's: the same memory, at once."},
    {"__array__", METHOD(as_array), TAKES_KEYWORDS, NULL},
    {0}};

static PyGetSetDef properties[] = {
    {.name = "shape", .get = (getter)get_shape},
    {.name = "strides", .get = (getter)get_strides, .doc = "In elements."},
    {.name = "dtype", .get = (getter)get_dtype},
    {.name = "address", .get = (getter)get_address, .doc = "Of the first element."},
    {.name = "read_only", .get = (getter)get_read_only},
    {.name = "T", .get = (getter)get_reversed},
    {.name = "_struct", .get = (getter)get_struct},
    {0}};

static PyMappingMethods mapping = {.mp_subscript = (binaryfunc)subscript};
static PySequenceMethods sequence = {.sq_length = (lenfunc)length, .sq_item = (ssizeargfunc)item};

PyTypeObject tensor_type = {
    TYPE_NAMED("Tensor"),
    .tp_doc = "Tensor(array, /)\n--\n\nA view of an array's memory. Indexing gives further views.",
    .tp_basicsize = sizeof(tensor),
    .tp_new = construct,
    .tp_dealloc = (destructor)destroy,
    .tp_repr = (reprfunc)describe,
    .tp_as_mapping = &mapping,
    .tp_as_sequence = &sequence,
    .tp_methods = methods,
    .tp_getset = properties,
};
