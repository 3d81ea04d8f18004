/* Descriptors to and from tr_tensor, so that their views are tilerun's. */
#include "scene.h"

#include <inttypes.h>

#define DTYPE_ROW(name, carrier) {#name, carrier},
static const struct {
    const char *name;
    tr_dtype carrier;
} dtypes[] = {TR_SCENE_DTYPES(DTYPE_ROW)};

static bool is_dtype(DataType dtype) { return dtype < sizeof dtypes / sizeof *dtypes; }

/* Sizes are powers of two. */
static uint64_t elements_in(uint64_t bytes, tr_dtype dtype) {
    return bytes >> __builtin_ctzll((uint64_t)tr_dtype_size(dtype));
}

uint64_t tr_scene_dtype_size(DataType dtype) {
    return is_dtype(dtype) ? (uint64_t)tr_dtype_size(dtypes[dtype].carrier) : 0;
}

const char *tr_scene_dtype_name(DataType dtype) {
    return is_dtype(dtype) ? dtypes[dtype].name : "UNKNOWN";
}

tr_dtype descriptor_dtype(DataType dtype, const char *site) {
    if (!is_dtype(dtype))
        tr_scene_fail(site, "%d is not a DataType", dtype);
    return dtypes[dtype].carrier;
}

static void check_rank(uint32_t ndims, const char *site) {
    if (ndims < 1 || ndims > TR_MAX_RANK)
        tr_scene_fail(site, "a tensor has 1 to %d dimensions, not %u", TR_MAX_RANK, ndims);
}

tr_shape descriptor_shape(const uint32_t *sizes, uint32_t ndims, const char *site) {
    check_rank(ndims, site);
    if (!sizes)
        tr_scene_fail(site, "a list of sizes, offsets or indices is null");
    tr_shape shape = {.rank = (int)ndims};
    for (int d = 0; d < shape.rank; d++)
        shape.dim[d] = sizes[d];
    return shape;
}

void descriptor_set_layout(tr_scene_descriptor *t, const tr_tensor *view) {
    int64_t count = 1, extent = 1;
    t->ndims = (uint32_t)view->rank;
    t->is_contiguous = true;
    for (int d = view->rank - 1; d >= 0; d--) {
        t->shapes[d] = (uint32_t)view->shape[d];
        t->strides[d] = (uint32_t)view->stride[d];
        t->is_contiguous &= view->stride[d] == count || view->shape[d] == 1;
        extent += (view->shape[d] - 1) * view->stride[d];
        count *= view->shape[d];
    }
    t->is_contiguous |= count == 0;
    t->extent_elem_cache = count == 0 ? 0 : (uint64_t)extent;
}

tr_tensor descriptor_view(const tr_scene_descriptor *t, const char *site) {
    check_rank(t->ndims, site);
    tr_tensor view = {
        .dtype = descriptor_dtype(t->dtype, site), .rank = (int16_t)t->ndims, .scope = t->scope};
    const uint64_t element_bytes = (uint64_t)tr_dtype_size(view.dtype);
    uint64_t last = t->start_offset, last_byte;
    bool is_empty = false, overflows = false;
    for (int d = 0; d < view.rank; d++) {
        view.shape[d] = t->shapes[d];
        view.stride[d] = t->strides[d];
        is_empty |= t->shapes[d] == 0;
        overflows |=
            __builtin_add_overflow(last, (uint64_t)(t->shapes[d] - 1) * t->strides[d], &last);
    }
    overflows |= __builtin_mul_overflow(last, element_bytes, &last_byte);
    if (!is_empty && (overflows || last_byte + element_bytes - 1 >= t->buffer.size))
        tr_scene_fail(site,
                      "a tensor reaches element %" PRIu64 ", but its buffer has only %" PRIu64,
                      last, elements_in(t->buffer.size, view.dtype));
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): simpler keeps addresses as integers */
    view.data = (void *)(uintptr_t)(t->buffer.addr + t->start_offset * element_bytes);
    return view;
}

tr_tensor descriptor_element(const tr_scene_descriptor *t, uint32_t ndims, const uint32_t *indices,
                             const char *site) {
    tr_tensor view = descriptor_view(t, site);
    if (ndims != t->ndims)
        tr_scene_fail(site, "%u indices were given for a tensor of %u dimensions", ndims, t->ndims);
    const tr_shape at = descriptor_shape(indices, ndims, site);
    for (int d = 0; d < view.rank; d++) {
        if (at.dim[d] >= view.shape[d])
            tr_scene_fail(site, "index %u is outside dimension %d, whose size is %u", indices[d], d,
                          t->shapes[d]);
        view = tr_slice(view, d, at.dim[d], at.dim[d] + 1);
    }
    return view;
}

void descriptor_check_valid(const tr_tensor *view, const char *site) {
    char why[256];
    if (view->fault && !tr_valid(view, why, sizeof why))
        tr_scene_fail(site, "%s", why);
}

/* Makes *t describe another view of its buffer. */
static void become(tr_scene_descriptor *t, tr_tensor view, const char *site) {
    descriptor_check_valid(&view, site);
    for (int d = 0; d < view.rank; d++)
        if (view.shape[d] > 1 && view.stride[d] > UINT32_MAX)
            tr_scene_fail(site, "a stride of %" PRId64 " needs more than 32 bits", view.stride[d]);
    descriptor_set_layout(t, &view);
    if (t->extent_elem_cache > 0)
        t->start_offset = elements_in((uintptr_t)view.data - t->buffer.addr, view.dtype);
}

void tr_scene_wrap(tr_scene_descriptor *t, const void *data, DataType dtype, uint32_t ndims,
                   const uint32_t *shapes, const uint32_t *strides, const char *site) {
    const tr_dtype carrier = descriptor_dtype(dtype, site);
    const tr_shape shape = descriptor_shape(shapes, ndims, site);
    *t = (tr_scene_descriptor){
        .buffer.addr = (uintptr_t)data, .owner_task_id = {TR_SCENE_NO_TASK}, .dtype = dtype};
    become(t,
           strides ? tr_wrap_strided(data, carrier, shape, descriptor_shape(strides, ndims, site))
                   : tr_wrap(data, carrier, shape),
           site);
    t->buffer.size = t->extent_elem_cache * tr_scene_dtype_size(dtype);
}

void tr_scene_box(tr_scene_descriptor *t, const uint32_t *shapes, const uint32_t *offsets,
                  const char *site) {
    tr_tensor view = descriptor_view(t, site);
    const tr_shape size = descriptor_shape(shapes, t->ndims, site);
    const tr_shape from = descriptor_shape(offsets, t->ndims, site);
    bool is_empty = false;
    for (int d = 0; d < size.rank; d++)
        is_empty |= size.dim[d] == 0;
    for (int d = 0; d < size.rank; d++) {
        if (is_empty) /* generated code puts an empty box anywhere */
            view.shape[d] = size.dim[d];
        else
            view = tr_slice(view, d, from.dim[d], from.dim[d] + size.dim[d]);
    }
    become(t, view, site);
}

void tr_scene_slice(tr_scene_descriptor *t, uint32_t dim, uint32_t begin, uint32_t end,
                    uint32_t step, const char *site) {
    become(t, tr_slice_step(descriptor_view(t, site), (int)dim, begin, end, step), site);
}

void tr_scene_transpose(tr_scene_descriptor *t, uint32_t dim_a, uint32_t dim_b, const char *site) {
    become(t, tr_transpose(descriptor_view(t, site), (int)dim_a, (int)dim_b), site);
}

void tr_scene_permute(tr_scene_descriptor *t, const uint32_t *order, const char *site) {
    become(t, tr_permute(descriptor_view(t, site), descriptor_shape(order, t->ndims, site)), site);
}

void tr_scene_reshape(tr_scene_descriptor *t, const uint32_t *shapes, uint32_t ndims,
                      const char *site) {
    become(t, tr_reshape(descriptor_view(t, site), descriptor_shape(shapes, ndims, site)), site);
}
