/* The program of docs/tutorial.md: scales each row of a matrix to a given total. */
#include <math.h>
#include <stdio.h>
#include <tilerun/tilerun.h>

static void sum(tr_ctx *k) {
    const tr_tensor *row = tr_arg_tensor(k, 0);
    const float *x = row->data;
    float total = 0;
    for (int64_t i = 0; i < row->shape[0]; i++)
        total += x[i * row->stride[0]];
    if (total == 0)
        tr_fail(k, "the row sums to zero");
    *(float *)tr_arg_tensor(k, 1)->data = total;
}
static const tr_kernel sum_kernel = {.name = "sum", .fn = sum};

static void scale(tr_ctx *k) {
    const tr_tensor *row = tr_arg_tensor(k, 0);
    float *x = row->data;
    float factor = (float)tr_arg_f64(k, 2) / *(const float *)tr_arg_tensor(k, 1)->data;
    for (int64_t i = 0; i < row->shape[0]; i++)
        x[i * row->stride[0]] *= factor;
}
static const tr_kernel scale_kernel = {.name = "scale", .fn = scale};

static void normalise(tr_runtime *rt, tr_tensor matrix, tr_arg wanted) {
    for (int64_t r = 0; r < matrix.shape[0]; r++) {
        tr_scope_begin(rt);
        tr_tensor row = tr_select(matrix, 0, r);
        tr_tensor total = tr_new(rt, TR_F32, TR_SHAPE(1));
        tr_submit(rt, &(tr_task){.kernel = &sum_kernel, TR_ARGS(tr_in(&row), tr_out(&total))});
        tr_submit(rt, &(tr_task){.kernel = &scale_kernel,
                                 TR_ARGS(tr_inout(&row), tr_in(&total), wanted)});
        tr_scope_end(rt);
    }
}

int main(void) {
    float a[2][4] = {{1, 1, 1, 1}, {1, 2, 3, 4}}, b[2][4] = {{2, 2, 4, 8}, {5, 5, 5, 5}};
    tr_tensor first = tr_wrap(a, TR_F32, TR_SHAPE(2, 4));
    tr_tensor second = tr_wrap(b, TR_F32, TR_SHAPE(2, 4));
    tr_runtime *rt;
    if (tr_open(NULL, &rt) != TR_OK) {
        fprintf(stderr, "%s\n", tr_error(NULL));
        return 1;
    }

    normalise(rt, first, tr_f64(1));

    tr_graph *graph;
    tr_record_begin(rt, TR_PARAMS(tr_inout(&first), tr_f64(1)));
    normalise(rt, first, tr_param(1));
    tr_record_end(rt, &graph);
    tr_replay(rt, graph, TR_PARAMS(tr_inout(&second), tr_f64(100)));

    tr_status status = tr_wait(rt);
    if (status != TR_OK)
        fprintf(stderr, "%s\n", tr_error(rt));
    tr_close(rt);
    printf("a[1][3] = %g, b[0][3] = %g\n", a[1][3], b[0][3]);
    return status != TR_OK || fabsf(a[1][3] - 0.4F) > 1e-6F || b[0][3] != 50;
}
