/* Puts and gets between nodes are MPI_Put and MPI_Get, where the MPI library has them for the
 * network. Adds and signals are always requests that the owner's process carries out: MPI has no
 * 16-bit floats, its atomics need not agree with those of the ranks beside the owner, and it wakes
 * nobody. */
#include "comm/requests.h"

#include "comm/launch.h"
#include "tensor/view.h"
#include "tile/math/math.h"

#include <stdlib.h>

enum { SET_SIGNAL = FAR_GET + 1, ADD_TO_SIGNAL };

typedef struct request {
    int kind;       /* a far_access, or one of the above */
    int32_t value;  /* for a signal */
    tr_tensor view; /* at the owner's own address */
    char payload[]; /* the elements of a put or an add, dense */
} request;

_Static_assert(sizeof(request) + MAX_PAYLOAD_BYTES <= MAX_REQUEST_BYTES, "a request must fit");

static size_t bytes_of(const tr_tensor *t) {
    return (size_t)(tr_element_count(t) * tr_dtype_size(t->dtype));
}

/* Sequentially consistent, like every access to a signal; see signal_table.h. */
static void update_in_place(int32_t *signal, bool adds, int32_t value) {
    if (adds)
        __atomic_fetch_add(signal, value, __ATOMIC_SEQ_CST);
    else
        __atomic_store_n(signal, value, __ATOMIC_SEQ_CST);
}

/* ---- The owner's side ---- */

/* Returns where the addends go on. */
static const char *add_rows(const tr_tensor *t, const char *addends) {
    if (t->rank > 1) {
        for (int64_t i = 0; i < t->shape[0]; i++) {
            const tr_tensor part = tr_select(*t, 0, i);
            addends = add_rows(&part, addends);
        }
        return addends;
    }
    const int64_t count = t->rank ? t->shape[0] : 1;
    const matrix operands[] = {{t->data, 1, count, 0, t->stride[0], t->dtype},
                               {(char *)addends, 1, count, 0, 1, t->dtype}};
    math_baseline[TR_TSTORE_ADD](operands, NULL); /* only a conversion needs a workspace */
    return addends + count * tr_dtype_size(t->dtype);
}

size_t request_serve(const void *bytes, void *reply) {
    const request *r = bytes;
    if (r->kind == FAR_GET)
        view_gather(&r->view, reply);
    else if (r->kind == FAR_PUT)
        view_scatter(&r->view, r->payload);
    else if (r->kind == FAR_ADD)
        add_rows(&r->view, r->payload);
    else
        update_in_place(r->view.data, r->kind == ADD_TO_SIGNAL, r->value);
    return r->kind == FAR_GET ? bytes_of(&r->view) : 0;
}

/* ---- The asker's side ---- */

static void *at_home(const window_place *place, const void *address) {
    return place->owner->home + ((const char *)address - place->owner->window);
}

tr_status notify_process(const window_place *place, int32_t *signal, tr_update update,
                         int32_t value, message *why) {
    const mpi_rank *mpi = mpi_of(place->domain->rt);
    if (!place->owner->is_far) {
        update_in_place(signal, update == TR_ADD, value);
        mpi->calls->wake(mpi->run, place->owner->rank);
        return TR_OK;
    }
    const request r = {
        update == TR_ADD ? ADD_TO_SIGNAL : SET_SIGNAL, value, {.data = at_home(place, signal)}};
    return mpi->calls->ask(mpi->run, place->owner->rank, &r, sizeof r, NULL, 0, why);
}

static bool is_dense_view(const tr_tensor *t) {
    int64_t count = 1;
    for (int d = t->rank - 1; d >= 0; count *= t->shape[d--])
        if (t->shape[d] > 1 && t->stride[d] != count)
            return false;
    return true;
}

/* MPI forbids a target whose elements overlap, so each stride must clear those before it. */
static bool suits_rma(const tr_tensor *t) {
    int64_t span = 1;
    for (int d = t->rank - 1; d >= 0; d--) {
        if (t->shape[d] > 1 && t->stride[d] < span)
            return false;
        span += (t->shape[d] - 1) * t->stride[d];
    }
    return true;
}

typedef struct far_move {
    const window_place *place;
    far_access access;
    request *request; /* with room for a piece */
    message *why;
} far_move;

static tr_status move_piece(const far_move *m, const tr_tensor *far, const tr_tensor *local) {
    const tr_domain *d = m->place->domain;
    const mpi_rank *mpi = mpi_of(d->rt);
    const bool gets = m->access == FAR_GET;
    const bool by_rma = d->has_rma && m->access != FAR_ADD && suits_rma(far);
    const bool in_place = (by_rma || gets) && is_dense_view(local);
    void *dense = in_place ? local->data : m->request->payload;
    if (!gets && !in_place)
        view_gather(local, dense);
    tr_status status;
    if (by_rma) {
        status =
            mpi->calls->copy(d, (int)(m->place->owner - d->members), !gets, far, dense, m->why);
    } else {
        *m->request = (request){(int)m->access, 0, *far};
        m->request->view.data = at_home(m->place, far->data);
        status = mpi->calls->ask(mpi->run, m->place->owner->rank, m->request,
                                 sizeof(request) + (gets ? 0 : bytes_of(far)), dense,
                                 gets ? bytes_of(far) : 0, m->why);
    }
    if (gets && !in_place && status == TR_OK)
        view_scatter(local, dense);
    return status;
}

/* Halves the views, from the outermost dimension in, until a piece is small enough. */
static tr_status move_in_pieces(const far_move *m, const tr_tensor *far, const tr_tensor *local) {
    if (bytes_of(far) <= MAX_PAYLOAD_BYTES)
        return move_piece(m, far, local);
    int dim = 0;
    while (far->shape[dim] == 1)
        dim++;
    const int64_t cuts[] = {0, far->shape[dim] / 2, far->shape[dim]};
    tr_status status = TR_OK;
    for (int half = 0; half < 2 && status == TR_OK; half++) {
        const tr_tensor far_half = tr_slice(*far, dim, cuts[half], cuts[half + 1]);
        const tr_tensor local_half = tr_slice(*local, dim, cuts[half], cuts[half + 1]);
        status = move_in_pieces(m, &far_half, &local_half);
    }
    return status;
}

tr_status window_move_far(const window_place *place, far_access access, const tr_tensor *far,
                          const tr_tensor *local, message *why) {
    const size_t bytes = bytes_of(far);
    if (bytes == 0)
        return TR_OK;
    const far_move m = {place, access, malloc(sizeof(request) + MIN(bytes, MAX_PAYLOAD_BYTES)),
                        why};
    if (!m.request) {
        message_add(why, "out of memory for a transfer to rank %d", place->owner->rank);
        return TR_ERR_MEMORY;
    }
    const tr_status status = move_in_pieces(&m, far, local);
    free(m.request);
    return status;
}
