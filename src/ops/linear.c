/* A linear layer: one task, whose blocks share out the outputs, so each weight is read once. */
#include "ops/cube.h"

enum { OUT_ARG, IN_ARG, WEIGHT_ARG, BIAS_ARG, COLUMN_UNIT = 16 };

static void linear(tr_ctx *k) {
    const tr_tensor *all = tr_arg_tensor(k, OUT_ARG), *in = tr_arg_tensor(k, IN_ARG);
    const index_range units = share_of(k, count_of(all->shape[1], COLUMN_UNIT));
    const int64_t begin = units.begin * COLUMN_UNIT;
    const int64_t end = smaller(units.end * COLUMN_UNIT, all->shape[1]);
    const tr_tensor out = tr_slice(*all, 1, begin, end);
    const tr_tensor weight = tr_slice(*tr_arg_tensor(k, WEIGHT_ARG), 1, begin, end);
    cube_stream cube;
    cube_begin(&cube, k, in->dtype, cube_step_for(in->shape[0], &weight));
    tr_tensor bias;
    if (tr_arg_count(k) > BIAS_ARG) {
        bias = tr_slice(*tr_arg_tensor(k, BIAS_ARG), 0, begin, end);
        cube_add_bias(&cube, &bias);
    }
    cube_multiply(&cube, &out, in, &weight);
    cube_end(&cube);
}

static const tr_kernel linear_kernel = {.name = "linear", .fn = linear, .core = TR_CUBE};

static tr_status check(const op_call *op, const tr_tensor *out, const tr_tensor *in,
                       const tr_tensor *weight, const tr_tensor *bias) {
    if (check_tensor(op, "in", in, FLOATS, TR_SHAPE(ANY_SIZE, ANY_SIZE)) ||
        check_tensor(op, "weight", weight, FLOATS, TR_SHAPE(ANY_SIZE, in->shape[1])) ||
        check_tensor(op, "out", out, FLOATS, TR_SHAPE(in->shape[0], weight->shape[0])) ||
        check_output(op, "out", out, "in", in) || check_output(op, "out", out, "weight", weight))
        return TR_ERR_ARGUMENT;
    if (bias && (check_tensor(op, "bias", bias, ONLY_F32, TR_SHAPE(weight->shape[0])) ||
                 check_output(op, "out", out, "bias", bias)))
        return TR_ERR_ARGUMENT;
    if (in->dtype != weight->dtype)
        return refuse_call(op, "in is %s, but weight is %s", tr_dtype_name(in->dtype),
                           tr_dtype_name(weight->dtype));
    return in->shape[1] == 0 ? refuse_call(op, "in has no columns") : TR_OK;
}

static tr_status submit_linear(const op_call *op, const tr_tensor *out, const tr_tensor *in,
                               const tr_tensor *weight, const tr_tensor *bias) {
    enum { BLOCK_WEIGHTS = 32 * 1024 };
    const tr_status status = check(op, out, in, weight, bias);
    if (status != TR_OK || tr_element_count(out) == 0)
        return status;
    const tr_tensor turned = tr_transpose(*weight, 0, 1);
    tr_task task = {.kernel = &linear_kernel,
                    .blocks = blocks_for(op, count_of(out->shape[1], COLUMN_UNIT),
                                         BLOCK_WEIGHTS / COLUMN_UNIT / tr_element_count(in)),
                    TR_ARGS(tr_out(out), tr_in(in), tr_in(&turned), tr_in(bias))};
    task.arg_count -= !bias;
    return submit_task(op, &task);
}

tr_status tr_linear_at(tr_runtime *rt, const tr_tensor *out, const tr_tensor *in,
                       const tr_tensor *weight, const tr_tensor *bias, const char *site) {
    const op_call *op = &(op_call){rt, "tr_linear", site};
    return spoil_if_failed(op, submit_linear(op, out, in, weight, bias), out);
}
