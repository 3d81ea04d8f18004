/* Kernels and functions for the Python tests. */
#include <tilerun/comm.h>
#include <tilerun/sync.h>
#include <tilerun/tile.h>

#include <poll.h>
#include <stdatomic.h>

/* Python finds these by name. */
#pragma GCC diagnostic ignored "-Wmissing-prototypes"

/* The address of an element, by its position in row-major order. */
static void *element(const tr_tensor *t, int64_t position) {
    int64_t offset = 0;
    for (int d = t->rank - 1; d >= 0; position /= t->shape[d--])
        offset += position % t->shape[d] * t->stride[d];
    return (char *)t->data + offset * tr_dtype_size(t->dtype);
}

static void put(const tr_tensor *t, int64_t position, double value) {
    tr_from_double(t->dtype, element(t, position), value);
}

static double get(const tr_tensor *t, int64_t position) {
    return tr_to_double(t->dtype, element(t, position));
}

void scale(tr_ctx *k) {
    const tr_tensor *x = tr_arg_tensor(k, 0), *y = tr_arg_tensor(k, 1);
    for (int64_t i = 0; i < tr_element_count(x); i++)
        put(y, i, get(x, i) * tr_arg_f64(k, 2));
}

/* Adds the first element of one tensor to that of another. */
void tally(tr_ctx *k) {
    const tr_tensor *total = tr_arg_tensor(k, 1);
    put(total, 0, get(total, 0) + get(tr_arg_tensor(k, 0), 0));
}

void nothing(tr_ctx *k) { (void)k; }
void fail(tr_ctx *k) { tr_fail(k, "no luck: %s", "caf\xc3\xa9 \xff"); }
void nap(tr_ctx *k) { poll(NULL, 0, (int)tr_arg_i64(k, 0)); }
void await_signal(tr_ctx *k) { tr_await(k, tr_arg_tensor(k, 0)->data, TR_GE, 1); }
void raise_signal(tr_ctx *k) { tr_notify(k, tr_arg_tensor(k, 0)->data, TR_ADD, 1); }

/* Sets gate[0], and keeps its worker until the test sets gate[1]. */
void hold(tr_ctx *k) {
    _Atomic int32_t *gate = tr_arg_tensor(k, 0)->data;
    atomic_store_explicit(&gate[0], 1, memory_order_relaxed); /* the gate carries no data */
    while (!atomic_load_explicit(&gate[1], memory_order_relaxed))
        poll(NULL, 0, 1);
}

void values(tr_ctx *k) {
    const tr_tensor *out = tr_arg_tensor(k, 0);
    put(out, 0, (double)tr_arg_i64(k, 1));
    put(out, 1, tr_arg_f64(k, 2));
    put(out, 2, *tr_arg_struct(k, 3, double));
    put(out, 3, *(const double *)tr_arg_ptr(k, 4));
}

static void mark(tr_ctx *k, int column) {
    tr_tensor row = tr_select(*tr_arg_tensor(k, 0), 0, tr_block(k));
    tr_notify(k, element(&row, column), TR_ADD, tr_block_count(k));
}
static void mark_cube(tr_ctx *k) { mark(k, 0); }
void mark_vector(tr_ctx *k) { mark(k, 1 + tr_lane(k)); }
const tr_kernel cube_kernel = {.name = "cube", .fn = mark_cube, .core = TR_CUBE};
const int not_a_kernel = 7;

/* With manual sync, the add does not wait for the load. */
void twice(tr_ctx *k) {
    tr_tile *x = tr_tile_new(k, TR_UB, TR_F32, 8, 64);
    tr_load(k, x, tr_arg_tensor(k, 0), 0, 0);
    tr_add(k, x, x, x);
    tr_store(k, tr_arg_tensor(k, 1), 0, 0, x);
}

/* Takes data, the window's inbox and its signal. */
void send_right(tr_ctx *k) {
    int right = (tr_my_rank(k) + 1) % tr_my_rank_count(k);
    tr_tensor inbox = tr_peer(k, tr_arg_tensor(k, 1), right);
    tr_put(k, &inbox, tr_arg_tensor(k, 0), tr_tile_new(k, TR_UB, TR_F32, 8, 64), NULL);
    tr_notify(k, tr_peer_signal(k, tr_arg_tensor(k, 2)->data, right), TR_ADD, 1);
}

static const tr_kernel scale_kernel = {.name = "scale", .fn = scale};

tr_status scale_each(tr_runtime *rt, const tr_tensor *from, const tr_tensor *to, int64_t count,
                     double factor) {
    if (!from)
        return tr_refuse(rt, TR_ERR_ARGUMENT, "scale_each has nothing to read");
    for (int64_t i = 0; i < count; i++)
        tr_submit(rt, &(tr_task){.kernel = &scale_kernel,
                                 TR_ARGS(tr_in(&from[i]), tr_out(&to[i]), tr_f64(factor))});
    return TR_OK;
}

tr_status wait_in_c(tr_runtime *rt) { return tr_wait(rt); }
int64_t first_letter(tr_runtime *rt, const char *text) { return rt ? text[0] : 0; }
