/* The ready-made graphs of ops.h. */
#include "native.h"

#include <tilerun/ops.h>

/* `uses` has a letter for each tensor: r(ead), w(ritten), or o(ptional) and read. */
static bool enter_with(call *c, runtime *self, const char *uses, PyObject *const *arrays,
                       tr_tensor *const *tensors) {
    call_init(c, self);
    for (int i = 0; uses[i]; i++)
        if (uses[i] != 'o' || (arrays[i] && arrays[i] != Py_None))
            *tensors[i] = *call_view(c, arrays[i], uses[i] == 'w' ? TR_ARG_OUT : TR_ARG_IN);
    return call_enter(c, CALL_BRIEF);
}

static PyObject *gemm(runtime *self, PyObject *args, PyObject *keywords) {
    static char *names[] = {"c", "a", "b", "accumulate", "matrices_per_task", "k_per_task", NULL};
    PyObject *arrays[3];
    tr_gemm_options options = {0};
    int accumulate = 0;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "OOO|$pil:gemm", names, &arrays[0], &arrays[1],
                                     &arrays[2], &accumulate, &options.matrices_per_task,
                                     &options.k_per_task))
        return NULL;
    options.accumulate = accumulate;
    call c;
    tr_tensor out, a, b;
    if (!enter_with(&c, self, "wrr", arrays, (tr_tensor *[]){&out, &a, &b}))
        return NULL;
    return call_return(&c, tr_gemm_at(c.rt, &out, &a, &b, &options, c.site));
}

static PyObject *paged_attention(runtime *self, PyObject *args, PyObject *keywords) {
    static char *names[] = {"out",   "query",           "keys", "values", "block_table", "lengths",
                            "scale", "blocks_per_task", NULL};
    PyObject *arrays[6];
    tr_attention a = {0};
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "OOOOOO|$di:paged_attention", names,
                                     &arrays[0], &arrays[1], &arrays[2], &arrays[3], &arrays[4],
                                     &arrays[5], &a.scale, &a.blocks_per_task))
        return NULL;
    call c;
    tr_tensor *tensors[] = {&a.out, &a.query, &a.keys, &a.values, &a.block_table, &a.lengths};
    if (!enter_with(&c, self, "wrrrrr", arrays, tensors))
        return NULL;
    return call_return(&c, tr_paged_attention_at(c.rt, &a, c.site));
}

static PyObject *linear(runtime *self, PyObject *args, PyObject *keywords) {
    static char *names[] = {"out", "x", "weight", "bias", NULL};
    PyObject *arrays[4] = {0};
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "OOO|O:linear", names, &arrays[0], &arrays[1],
                                     &arrays[2], &arrays[3]))
        return NULL;
    call c;
    tr_tensor out, x, weight, bias = {0};
    if (!enter_with(&c, self, "wrro", arrays, (tr_tensor *[]){&out, &x, &weight, &bias}))
        return NULL;
    return call_return(&c,
                       tr_linear_at(c.rt, &out, &x, &weight, bias.dtype ? &bias : NULL, c.site));
}

static PyObject *rms_norm(runtime *self, PyObject *args, PyObject *keywords) {
    static char *names[] = {"out", "x", "weight", "epsilon", "addend", NULL};
    PyObject *arrays[4] = {[3] = Py_None};
    tr_norm n = {0};
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "OOOd|$O:rms_norm", names, &arrays[0],
                                     &arrays[1], &arrays[2], &n.epsilon, &arrays[3]))
        return NULL;
    call c;
    const char *uses = arrays[3] == Py_None ? "wrr" : "wwrr"; /* the addend is added to x */
    if (!enter_with(&c, self, uses, arrays, (tr_tensor *[]){&n.out, &n.in, &n.weight, &n.addend}))
        return NULL;
    return call_return(&c, tr_rms_norm_at(c.rt, &n, c.site));
}

static PyObject *swiglu(runtime *self, PyObject *args, PyObject *keywords) {
    static char *names[] = {"out", "gate", "up", NULL};
    PyObject *arrays[3];
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "OOO:swiglu", names, &arrays[0], &arrays[1],
                                     &arrays[2]))
        return NULL;
    call c;
    tr_tensor out, gate, up;
    if (!enter_with(&c, self, "wrr", arrays, (tr_tensor *[]){&out, &gate, &up}))
        return NULL;
    return call_return(&c, tr_swiglu_at(c.rt, &out, &gate, &up, c.site));
}

static PyObject *rope(runtime *self, PyObject *args, PyObject *keywords) {
    static char *names[] = {"out",   "query",  "key",        "value",    "keys",    "values",
                            "slots", "angles", "query_norm", "key_norm", "epsilon", NULL};
    PyObject *a[10] = {0};
    tr_rotary r = {0};
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "OOOOOOOO|$OOd:rope", names, &a[0], &a[1],
                                     &a[2], &a[3], &a[4], &a[5], &a[6], &a[7], &a[8], &a[9],
                                     &r.epsilon))
        return NULL;
    call c;
    tr_tensor *tensors[] = {&r.out,    &r.query, &r.key,    &r.value,      &r.keys,
                            &r.values, &r.slots, &r.angles, &r.query_norm, &r.key_norm};
    if (!enter_with(&c, self, "wrrrwwrroo", a, tensors))
        return NULL;
    return call_return(&c, tr_rope_at(c.rt, &r, c.site));
}

PyMethodDef op_methods[] = {
    {"linear", METHOD(linear), TAKES_KEYWORDS,
     "linear($self, out, x, weight, bias=None)\n--\n\nSubmits out = x @ weight.T + bias."},
    {"rms_norm", METHOD(rms_norm), TAKES_KEYWORDS,
     "rms_norm($self, out, x, weight, epsilon, *, addend=None)\n--\n\n"
     "Submits RMSNorm along each row, after x += addend."},
    {"swiglu", METHOD(swiglu), TAKES_KEYWORDS,
     "swiglu($self, out, gate, up)\n--\n\nSubmits out = gate * sigmoid(gate) * up."},
    {"rope", METHOD(rope), TAKES_KEYWORDS,
     "rope($self, out, query, key, value, keys, values, slots, angles, *, query_norm=None, "
     "key_norm=None, epsilon=0.0)\n--\n\n"
     "Submits the rotation of queries and keys, and puts keys and values in the cache."},
    {"gemm", METHOD(gemm), TAKES_KEYWORDS,
     "gemm($self, c, a, b, *, accumulate=False, matrices_per_task=0, k_per_task=0)\n--\n\n"
     "Submits c = a @ b, for matrices or batches of them."},
    {"paged_attention", METHOD(paged_attention), TAKES_KEYWORDS,
     "paged_attention($self, out, query, keys, values, block_table, lengths, *, scale=0.0, "
     "blocks_per_task=0)\n--\n\nSubmits one decoding step of attention over a paged KV cache."},
    {0}};
