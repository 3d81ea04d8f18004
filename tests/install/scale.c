/* A C11 user of the installed library. The names that it uses are fixed: it must always build. */
#include <tilerun/tilerun.h>

#include <stdio.h>

static void scale(tr_ctx *k) {
    const tr_tensor *x = tr_arg_tensor(k, 0), *y = tr_arg_tensor(k, 1);
    const float *in = x->data;
    float *out = y->data;
    for (int64_t i = 0; i < x->shape[1]; i++)
        out[i * y->stride[1]] = in[i * x->stride[1]] * (float)tr_arg_i64(k, 2);
}
static const tr_kernel scale_kernel = {.name = "scale", .fn = scale};

int main(void) {
    static float a[8][64];
    for (int i = 0; i < 8 * 64; i++)
        a[i / 64][i % 64] = (float)i;
    tr_runtime *rt;
    if (tr_open(&(tr_options){0}, &rt) != TR_OK) {
        fprintf(stderr, "%s\n", tr_error(NULL));
        return 1;
    }

    tr_tensor all = tr_wrap(a, TR_F32, TR_SHAPE(8, 64));
    for (int r = 0; r < 8; r++) {
        tr_scope_begin(rt);
        tr_tensor row = tr_slice(all, 0, r, r + 1);
        tr_tensor tmp = tr_new(rt, TR_F32, TR_SHAPE(1, 64));
        tr_submit(
            rt, &(tr_task){.kernel = &scale_kernel, TR_ARGS(tr_in(&row), tr_out(&tmp), tr_i64(2))});
        tr_submit(
            rt, &(tr_task){.kernel = &scale_kernel, TR_ARGS(tr_in(&tmp), tr_out(&row), tr_i64(3))});
        tr_scope_end(rt);
    }
    tr_status status = tr_wait(rt);
    if (status != TR_OK)
        fprintf(stderr, "%s\n", tr_error(rt));
    tr_close(rt);

    for (int i = 0; i < 8 * 64; i++) {
        if (a[i / 64][i % 64] != (float)(6 * i)) {
            fprintf(stderr, "element %d is %g, not %d\n", i, a[i / 64][i % 64], 6 * i);
            return 1;
        }
    }
    return status != TR_OK;
}
