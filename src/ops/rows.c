/* RMSNorm and SwiGLU. Each is one task, whose blocks share out the rows or the tiles. */
#include "ops/common.h"

enum { TILE_ELEMENTS = 4096 };

/* A tensor, and the tiles that it passes through. */
typedef struct operand {
    tr_tensor rows;
    tr_tile *tile, *staging;
} operand;

/* Whole rows where they fit. */
static tile_size size_for(const tr_tensor *t) {
    const int64_t cols = smaller(round_up(t->shape[1], 16), TILE_ELEMENTS);
    return (tile_size){smaller(t->shape[0], TILE_ELEMENTS / cols), cols};
}

static operand make_operand(tr_ctx *k, tr_tensor t, tile_size size) {
    return (operand){t, tr_tile_new(k, TR_UB, TR_F32, size.rows, size.cols),
                     staging_for(k, &t, size)};
}

static tr_tile *fetch(tr_ctx *k, const operand *from, int64_t row, int64_t col) {
    load_as(k, from->tile, &from->rows, row, col, from->staging);
    return from->tile;
}

/* ---- RMSNorm ---- */

static tr_tensor own_rows(tr_ctx *k, int argument) {
    const tr_tensor *t = tr_arg_tensor(k, argument);
    const index_range mine = share_of(k, t->shape[0]);
    return tr_slice(*t, 0, mine.begin, mine.end);
}

static void rms_norm(tr_ctx *k) {
    enum { OUT_ARG, IN_ARG, WEIGHT_ARG, EPSILON_ARG, ADDEND_ARG };
    const bool adds = tr_arg_count(k) > ADDEND_ARG;
    const tile_size size = size_for(tr_arg_tensor(k, IN_ARG));
    const operand out = make_operand(k, own_rows(k, OUT_ARG), size),
                  in = make_operand(k, own_rows(k, IN_ARG), size);
    const operand weight =
        make_operand(k, *tr_arg_tensor(k, WEIGHT_ARG), (tile_size){1, size.cols});
    const operand addend = adds ? make_operand(k, own_rows(k, ADDEND_ARG), size) : in;
    tr_tile *factor = tr_tile_new(k, TR_UB, TR_F32, round_up(size.rows, 8), 1);
    tr_tile *piece = tr_tile_new(k, TR_UB, TR_F32, round_up(size.rows, 8), 1);
    const int64_t cols = in.rows.shape[1];

    for (int64_t row = 0; row < in.rows.shape[0]; row += size.rows) {
        for (int64_t col = 0; col < cols; col += size.cols) {
            tr_tile *x = fetch(k, &in, row, col);
            if (adds) {
                tr_add(k, x, x, fetch(k, &addend, row, col));
                store_as(k, &in.rows, row, col, x, in.staging);
            }
            tr_mul(k, out.tile, x, x);
            tr_row_sum(k, col == 0 ? factor : piece, out.tile);
            if (col > 0)
                tr_add(k, factor, factor, piece);
        }
        tr_div_scalar(k, factor, factor, (double)cols);
        tr_add_scalar(k, factor, factor, tr_arg_f64(k, EPSILON_ARG));
        tr_rsqrt(k, factor, factor);
        for (int64_t col = 0; col < cols; col += size.cols) {
            tr_tile *x = cols > size.cols ? fetch(k, &in, row, col) : in.tile;
            tr_row_expand_mul(k, out.tile, x, factor);
            tr_col_expand_mul(k, out.tile, out.tile, fetch(k, &weight, 0, col));
            store_as(k, &out.rows, row, col, out.tile, out.staging);
        }
    }
}

static tr_status check_norm(const op_call *op, const tr_norm *n) {
    const tr_shape shape = TR_SHAPE(n->in.shape[0], n->in.shape[1]);
    const bool refused =
        check_tensor(op, "in", &n->in, FLOATS, TR_SHAPE(ANY_SIZE, ANY_SIZE)) ||
        check_tensor(op, "weight", &n->weight, FLOATS, TR_SHAPE(shape.dim[1])) ||
        check_tensor(op, "out", &n->out, FLOATS, shape) || check_epsilon(op, n->epsilon) ||
        check_output(op, "out", &n->out, "in", &n->in) ||
        check_output(op, "out", &n->out, "weight", &n->weight) ||
        (is_given(&n->addend) && (check_tensor(op, "addend", &n->addend, FLOATS, shape) ||
                                  check_output(op, "out", &n->out, "addend", &n->addend) ||
                                  check_output(op, "in", &n->in, "addend", &n->addend) ||
                                  check_output(op, "in", &n->in, "weight", &n->weight)));
    return refused ? TR_ERR_ARGUMENT : TR_OK;
}

tr_status tr_rms_norm_at(tr_runtime *rt, const tr_norm *norm, const char *site) {
    static const tr_kernel kernel = {.name = "rms_norm", .fn = rms_norm, .is_brief = true};
    const op_call *op = &(op_call){rt, "tr_rms_norm", site};
    if (!norm)
        return refuse_call(op, "its arguments are NULL");
    const bool adds = is_given(&norm->addend);
    tr_status status = check_norm(op, norm);
    if (status == TR_OK && tr_element_count(&norm->out) > 0) {
        tr_task task = {.kernel = &kernel,
                        .blocks =
                            blocks_for(op, norm->out.shape[0], TILE_ELEMENTS / norm->out.shape[1]),
                        TR_ARGS(tr_out(&norm->out), (adds ? tr_inout : tr_in)(&norm->in),
                                tr_in(&norm->weight), tr_f64(norm->epsilon), tr_in(&norm->addend))};
        task.arg_count -= !adds;
        status = submit_task(op, &task);
    }
    if (adds)
        spoil_if_failed(op, status, &norm->in);
    return spoil_if_failed(op, status, &norm->out);
}

/* ---- SwiGLU ---- */

static void swiglu(tr_ctx *k) {
    const tile_size size = size_for(tr_arg_tensor(k, 0));
    const operand out = make_operand(k, *tr_arg_tensor(k, 0), size);
    const operand gate = make_operand(k, *tr_arg_tensor(k, 1), size);
    const operand up = make_operand(k, *tr_arg_tensor(k, 2), size);
    const int64_t across = count_of(out.rows.shape[1], size.cols);
    const index_range mine = share_of(k, count_of(out.rows.shape[0], size.rows) * across);
    tr_tile *x = out.tile;
    for (int64_t i = mine.begin; i < mine.end; i++) {
        const int64_t row = i / across * size.rows, col = i % across * size.cols;
        tr_neg(k, x, fetch(k, &gate, row, col));
        tr_exp(k, x, x);
        tr_add_scalar(k, x, x, 1);
        tr_div(k, x, gate.tile, x);
        tr_mul(k, x, x, fetch(k, &up, row, col));
        store_as(k, &out.rows, row, col, x, out.staging);
    }
}

/* Rows that would leave a tile ragged join into one, if there are no gaps between them. */
static tr_status submit_swiglu(const op_call *op, tr_tensor out, tr_tensor gate, tr_tensor up) {
    static const tr_kernel kernel = {.name = "swiglu", .fn = swiglu, .is_brief = true};
    tr_tensor *const all[] = {&out, &gate, &up};
    const int64_t elements = tr_element_count(&out);
    bool joins = out.shape[1] % 16 != 0;
    for (int i = 0; i < 3; i++)
        joins &= all[i]->stride[0] == out.shape[1] && all[i]->stride[1] == 1;
    for (int i = 0; i < 3 && joins; i++)
        *all[i] = tr_reshape(*all[i], TR_SHAPE(1, elements));
    return submit_task(op, &(tr_task){.kernel = &kernel,
                                      .blocks = blocks_for(op, elements, TILE_ELEMENTS),
                                      TR_ARGS(tr_out(&out), tr_in(&gate), tr_in(&up))});
}

tr_status tr_swiglu_at(tr_runtime *rt, const tr_tensor *out, const tr_tensor *gate,
                       const tr_tensor *up, const char *site) {
    const op_call *op = &(op_call){rt, "tr_swiglu", site};
    tr_status status = TR_OK;
    if (check_tensor(op, "gate", gate, FLOATS, TR_SHAPE(ANY_SIZE, ANY_SIZE)) ||
        check_tensor(op, "up", up, FLOATS, TR_SHAPE(gate->shape[0], gate->shape[1])) ||
        check_tensor(op, "out", out, FLOATS, TR_SHAPE(gate->shape[0], gate->shape[1])) ||
        check_output(op, "out", out, "gate", gate) || check_output(op, "out", out, "up", up))
        status = TR_ERR_ARGUMENT;
    else if (tr_element_count(out) > 0)
        status = submit_swiglu(op, *out, *gate, *up);
    return spoil_if_failed(op, status, out);
}
