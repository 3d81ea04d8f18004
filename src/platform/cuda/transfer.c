#include "platform/cuda/transfer.h"

#include "tensor/view.h"

/* A view as one copy of rows, repeated over its first `outer` dimensions. */
typedef struct plan {
    const tr_tensor *view;
    int outer;
    size_t row_bytes, rows, pitch;
    bool to_view;
} plan;

static plan make_plan(const tr_tensor *view, bool to_view) {
    const int64_t size = tr_dtype_size(view->dtype);
    int64_t run = 1;
    int d = view->rank - 1;
    for (; d >= 0 && (view->shape[d] == 1 || view->stride[d] == run); d--)
        run *= view->shape[d];
    plan p = {view, d + 1, (size_t)(run * size), 1, 0, to_view};
    if (d >= 0 && view->stride[d] > run && view->stride[d] * size <= TR_DEV_MAX_PITCH) {
        p.outer = d;
        p.rows = (size_t)view->shape[d];
        p.pitch = (size_t)(view->stride[d] * size);
    }
    return p;
}

/* Returns how far it has come in the array. */
static char *copy_part(gpu *g, const plan *p, int dim, char *part, char *array) {
    if (dim == p->outer) {
        gpu_copy_rows(
            g, p->to_view
                   ? (tr_dev_rows){part, array, p->row_bytes, p->rows, p->pitch, p->row_bytes}
                   : (tr_dev_rows){array, part, p->row_bytes, p->rows, p->row_bytes, p->pitch});
        return array + p->rows * p->row_bytes;
    }
    const int64_t stride = p->view->stride[dim] * tr_dtype_size(p->view->dtype);
    for (int64_t i = 0; i < p->view->shape[dim]; i++)
        array = copy_part(g, p, dim + 1, part + i * stride, array);
    return array;
}

const char *transfer_view(gpu *g, const tr_tensor *view, void *array, bool to_view) {
    if (g->driver->side_of(g->stream, view->data) != TR_DEV_ON_HOST ||
        g->driver->side_of(g->stream, array) != TR_DEV_ON_HOST) {
        const plan p = make_plan(view, to_view);
        copy_part(g, &p, 0, view->data, array);
        return gpu_finish(g, NULL, NULL);
    }
    if (to_view)
        view_scatter(view, array);
    else
        view_gather(view, array);
    return NULL;
}

const char *transfer_raise(gpu *g, int32_t *signal, tr_update update, int32_t value) {
    const tr_tensor view = tr_wrap(signal, TR_I32, TR_SHAPE(1));
    uint32_t word = 0;
    const char *error = update == TR_ADD ? transfer_view(g, &view, &word, false) : NULL;
    word += (uint32_t)value;
    return error ? error : transfer_view(g, &view, &word, true);
}
